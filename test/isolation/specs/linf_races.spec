# linf_subset's ANALYZE and VACUUM, concurrent with scans and inserts.
#
# A backend waits at the pause point vsearch.pause_at while the controller holds advisory lock 1.
# Row i is at distance i from the query, and rows inserted later are between those distances.  The
# index starts with subset segments of 500 and 100 even rows, a segment of 504 odd rows without a
# subset, and a pending list of 96 rows.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);

	CREATE FUNCTION make_point(i int, shift float8) RETURNS real[]
	RETURN CASE WHEN i % 3 = 0 THEN ARRAY[i + shift, i * sin(i)] ELSE ARRAY[i * cos(i), -i - shift] END;

	CREATE PROCEDURE add_items(n int) LANGUAGE sql AS $$
		INSERT INTO items SELECT -i, make_point(i, 0.5) FROM generate_series(1, n) i
	$$;

	INSERT INTO items SELECT i, make_point(i, 0) FROM generate_series(2, 1200, 2) i;
	CREATE INDEX idx ON items USING linf_subset (v) WITH (segment_rows = 500);
	INSERT INTO items SELECT i, make_point(i, 0) FROM generate_series(1199, 1, -2) i;

	CREATE FUNCTION summarize_ids(ids int[], OUT ids int4multirange, OUT count int, OUT is_ordered boolean)
	BEGIN ATOMIC
		SELECT range_agg(int4range(id, id + 1)), count(*), ids = array_agg(id ORDER BY abs(id), id DESC)
		FROM unnest(ids) id;
	END;

	CREATE FUNCTION fetch_ids(c refcursor, n int) RETURNS int[] LANGUAGE plpgsql AS $$
	DECLARE
		id int;
		ids int[];
	BEGIN
		FOR i IN 1..n LOOP
			FETCH c INTO id;
			EXIT WHEN NOT FOUND;
			ids := ids || id;
		END LOOP;
		RETURN ids;
	END $$;

	-- A row that is in two segments would be returned twice.
	CREATE FUNCTION finds_all() RETURNS boolean LANGUAGE sql
	SET enable_seqscan = off SET jit = off AS $$
		SELECT ARRAY(SELECT v <|> ARRAY[0, 0] FROM items ORDER BY 1 LIMIT 100000) =
			   ARRAY(SELECT (v <|> ARRAY[0, 0]) + 0 FROM items ORDER BY 1)
	$$;
}

teardown
{
	DROP TABLE items;
	DROP ROUTINE make_point, add_items, summarize_ids, fetch_ids, finds_all;
}

session controller
step lock_pause		{ SELECT pg_advisory_lock(1); }
step unlock_pause	{ SELECT pg_advisory_unlock(1); }
step cancel			{ SELECT pg_cancel_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted; }
step delete_ranges	{ DELETE FROM items WHERE id BETWEEN 11 AND 30 OR id > 400; }
step verify			{ SELECT live, dead, unreachable, missing, finds_all() FROM vsearch_check('idx'); }
step get_advice		{ SELECT advice FROM vsearch_indexes WHERE index = 'idx'::regclass; }
step wait_for_lock	{ }

# To let a backend pass its pause point exactly once, the controller or this session queues for the
# lock behind the backend before the other unlocks.  An empty step then waits until the lock is
# granted.
session lock_relay
step relay_lock		{ SELECT pg_advisory_lock(1); }
step relay_unlock	{ SELECT pg_advisory_unlock(1); }
step relay_wait		{ }

session reader
setup				{ SET enable_seqscan = off; SET enable_sort = off; SET vsearch.approximate_without_limit = on;
					  RESET vsearch.pause_at; }
step pause_at_read	{ SET vsearch.pause_at = 'directory_read'; }
step search			{ SELECT * FROM summarize_ids(ARRAY(SELECT id FROM items ORDER BY v <|> ARRAY[0, 0] LIMIT 300)); }
step begin			{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step declare		{ DECLARE c NO SCROLL CURSOR FOR SELECT id FROM items ORDER BY v <|> ARRAY[0, 0]; }
step fetch_few		{ SELECT * FROM summarize_ids(fetch_ids('c', 5)); }
step fetch_rest		{ SELECT * FROM summarize_ids(fetch_ids('c', 10000)); }
step r_analyze		{ ANALYZE items (id); }
step commit			{ COMMIT; }

# The query equals row 20, so any guarantee requires that row while it is visible.
step find_nearest
{
	SELECT (SELECT id = 20 FROM items WHERE ctid = row_ctid) AS is_20, guarantee
	FROM vsearch_linf_nearest('idx', make_point(20, 0));
}

session analyzer
setup					{ RESET vsearch.pause_at; }
step pause_at_subset	{ SET vsearch.pause_at = 'subset_chosen'; }
step analyze			{ ANALYZE items (id); }

session writer
step w_begin			{ BEGIN; }
step insert_some		{ CALL add_items(600); }
step insert_many		{ CALL add_items(2100); }
step insert_far			{ INSERT INTO items SELECT i, make_point(i, 0) FROM generate_series(3001, 3000 + 2016) i; }
step w_delete_ranges	{ DELETE FROM items WHERE id BETWEEN 11 AND 30 OR id > 400; }
step delete_20			{ DELETE FROM items WHERE id = 20; }
step w_commit			{ COMMIT; }

session vacuumer
setup					{ RESET vsearch.pause_at; }
step pause_at_marked	{ SET vsearch.pause_at = 'vacuum_marked'; }
step vacuum				{ VACUUM (INDEX_CLEANUP on, TRUNCATE off) items; }
step calibrate			{ SELECT vsearch_calibrate('idx'); }

# While ANALYZE chooses a subset, scans proceed, and inserts merge its input segments with new ones.
permutation lock_pause pause_at_subset analyze search find_nearest insert_many verify unlock_pause verify get_advice
permutation lock_pause pause_at_subset analyze insert_some relay_lock unlock_pause relay_wait insert_many verify
	relay_unlock verify calibrate verify get_advice

# The input rows are deleted meanwhile.  VACUUM waits, as does any other backend that would choose a
# subset for them.  The deleting transaction is the older one; otherwise a snapshot that the
# isolation tester took while polling could outlast ANALYZE, and prevent VACUUM from removing the
# rows.
permutation w_begin w_delete_ranges lock_pause pause_at_subset analyze w_commit vacuum(analyze) unlock_pause verify
	insert_some verify
permutation lock_pause pause_at_subset analyze calibrate(analyze) unlock_pause verify

# A canceled ANALYZE keeps the segments that it has completed.
permutation lock_pause pause_at_subset analyze relay_lock unlock_pause relay_wait cancel(analyze) wait_for_lock
	relay_unlock verify get_advice

# ANALYZE runs after a VACUUM that was canceled when it had only marked the rows.
permutation delete_ranges lock_pause pause_at_marked vacuum cancel(vacuum) unlock_pause analyze verify vacuum
	insert_some analyze verify

# Rows that are invisible to ANALYZE's snapshot stay in the index for other snapshots.
permutation w_begin insert_many delete_20 analyze search find_nearest w_commit find_nearest verify get_advice
permutation begin search delete_ranges analyze search find_nearest commit verify
permutation begin search insert_many r_analyze commit verify get_advice

# A search's segments are replaced, and their extents are reused.
permutation lock_pause pause_at_read search analyze insert_many unlock_pause
permutation lock_pause pause_at_read find_nearest analyze insert_many unlock_pause
permutation delete_ranges lock_pause pause_at_read search vacuum analyze insert_many unlock_pause

# That happens in every pass of the search, until it falls back to a full scan of the sketches.
# Subset segments allocate more extents than the segments that they replace free, so after two
# rounds every old segment is overwritten.
permutation lock_pause pause_at_read search
	analyze insert_far analyze insert_far relay_lock unlock_pause relay_wait
	analyze insert_far analyze insert_far lock_pause relay_unlock wait_for_lock
	analyze insert_far analyze insert_far relay_lock unlock_pause relay_wait
	analyze insert_far analyze insert_far relay_unlock

# A cursor refers to slots that are freed, and then reused by rows that get a subset.
permutation delete_ranges begin declare fetch_few vacuum insert_some analyze fetch_rest commit
