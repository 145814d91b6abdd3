# etar_scan's flush, merge and VACUUM, concurrent with scans and inserts.
#
# A backend waits at the pause point vsearch.pause_at while the controller holds advisory lock 1.
# Row i is at distance i from the query, and rows inserted later are between those distances.  The
# index starts with segments of 2,400 and 504 rows, between which the nearest rows alternate, and a
# pending list of 96 rows.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);

	CREATE FUNCTION make_point(i int, shift float8) RETURNS real[]
	RETURN ARRAY[(i + shift) * cos(i), (i + shift) * sin(i)];

	CREATE PROCEDURE add_items(n int) LANGUAGE sql AS $$
		INSERT INTO items SELECT -i, make_point(i, 0.5) FROM generate_series(1, n) i
	$$;

	INSERT INTO items SELECT i, make_point(i, 0) FROM generate_series(1, 3000) i WHERE i % 2 = 0 OR i > 1200;
	CREATE INDEX idx ON items USING etar_scan (v) WITH (bits = 8);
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

	CREATE FUNCTION finds_nearest() RETURNS boolean LANGUAGE sql
	SET enable_seqscan = off SET jit = off AS $$
		SELECT ARRAY(SELECT v <-> ARRAY[0, 0] FROM items ORDER BY 1 LIMIT 100) =
			   (ARRAY(SELECT (v <-> ARRAY[0, 0]) + 0 FROM items ORDER BY 1))[:100]
	$$;
}

teardown
{
	DROP TABLE items;
	DROP ROUTINE make_point, add_items, summarize_ids, fetch_ids, finds_nearest;
}

session controller
step lock_pause		{ SELECT pg_advisory_lock(1); }
step unlock_pause	{ SELECT pg_advisory_unlock(1); }
step cancel			{ SELECT pg_cancel_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted; }
step delete_ranges	{ DELETE FROM items WHERE id BETWEEN 11 AND 30 OR id > 1000; }
step delete_all		{ DELETE FROM items; }
step verify			{ SELECT live, dead, unreachable, missing, finds_nearest() FROM vsearch_check('idx'); }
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
					  RESET vsearch.pause_at; RESET vsearch.ef_search; }
step pause_at_read	{ SET vsearch.pause_at = 'directory_read'; }
step set_ef			{ SET vsearch.ef_search = 1000; }
step search			{ SELECT * FROM summarize_ids(ARRAY(SELECT id FROM items ORDER BY v <-> ARRAY[0, 0] LIMIT 300)); }
step declare		{ BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT id FROM items ORDER BY v <-> ARRAY[0, 0]; }
step fetch_few		{ SELECT * FROM summarize_ids(fetch_ids('c', 5)); }
step fetch_rest		{ SELECT * FROM summarize_ids(fetch_ids('c', 10000)); }
step commit			{ COMMIT; }

session flusher
setup					{ RESET vsearch.pause_at; }
step pause_at_segment	{ SET vsearch.pause_at = 'segment_made'; }
step flush				{ CALL add_items(408); }
step insert_one			{ CALL add_items(1); }

session writer
step insert_some		{ CALL add_items(600); }
step insert_many		{ CALL add_items(2100); }
step insert_far			{ INSERT INTO items SELECT i, make_point(i, 0) FROM generate_series(3001, 3000 + 2016) i; }
step fill_pending_list	{ CALL add_items(2016 - 504); }

session vacuumer
setup						{ RESET vsearch.pause_at; }
step pause_at_marked		{ SET vsearch.pause_at = 'vacuum_marked'; }
step pause_at_repaired		{ SET vsearch.pause_at = 'vacuum_repaired'; }
step pause_at_compaction	{ SET vsearch.pause_at = 'segment_made'; }
step vacuum					{ VACUUM (INDEX_CLEANUP on, TRUNCATE off) items; }

# A scan's segments are merged or compacted, so their extents are free or reused.
permutation lock_pause pause_at_read search flush unlock_pause
permutation lock_pause pause_at_read search insert_many unlock_pause
permutation delete_ranges lock_pause pause_at_read search vacuum unlock_pause
permutation delete_ranges lock_pause pause_at_read search vacuum insert_many unlock_pause

# That happens in every pass of the scan, until it falls back to a full scan.  Distant rows and a
# fixed ef_search exclude any other reason for another pass.
permutation lock_pause pause_at_read set_ef search
	insert_far relay_lock unlock_pause relay_wait
	insert_far lock_pause relay_unlock wait_for_lock
	insert_far relay_lock unlock_pause relay_wait
	insert_far relay_unlock

# The same with a cursor: between two candidate batches, and during one.
permutation declare fetch_few insert_many fetch_rest commit
permutation delete_ranges declare fetch_few vacuum insert_many fetch_rest commit
permutation delete_ranges declare fetch_few lock_pause pause_at_read fetch_rest vacuum insert_many unlock_pause
	commit

# Scans and inserts proceed while a segment is built.  An insert waits only if the pending list is full.
permutation lock_pause pause_at_segment flush search fill_pending_list search verify insert_some(flush)
	unlock_pause(insert_some) verify

# The flush is canceled, and the backend that waited for it flushes instead.
permutation lock_pause pause_at_segment flush fill_pending_list insert_some(flush) cancel(insert_some) unlock_pause
	verify

# The flush completes before the merge that is canceled, so the next insert does neither.
permutation lock_pause pause_at_segment flush relay_lock unlock_pause relay_wait cancel(flush) wait_for_lock
	insert_one relay_unlock verify

# VACUUM waits for a segment that was built before VACUUM marked the rows.
permutation delete_ranges lock_pause pause_at_segment flush vacuum(flush) insert_some unlock_pause(vacuum) verify
	insert_many verify

# Inserts flush and merge rows that are marked dead, and rows whose slots are about to be freed.
permutation delete_ranges lock_pause pause_at_marked vacuum insert_many verify unlock_pause verify insert_many
	verify
permutation delete_ranges lock_pause pause_at_repaired vacuum insert_many verify unlock_pause verify insert_many
	verify
permutation delete_all lock_pause pause_at_marked vacuum insert_some unlock_pause verify
permutation delete_all lock_pause pause_at_repaired vacuum insert_some unlock_pause verify

# Inserts reuse the slots of the rows that a compaction is removing.
permutation delete_ranges lock_pause pause_at_compaction vacuum search insert_some verify unlock_pause verify

# A canceled VACUUM leaves a valid index, and the next VACUUM completes the removal.
permutation delete_ranges lock_pause pause_at_marked vacuum cancel(vacuum) unlock_pause insert_many verify vacuum
	verify
permutation delete_ranges lock_pause pause_at_repaired vacuum cancel(vacuum) unlock_pause insert_many verify vacuum
	verify
permutation delete_ranges lock_pause pause_at_compaction vacuum cancel(vacuum) unlock_pause insert_many verify
	vacuum verify
