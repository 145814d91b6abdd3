# A scan returns the rows of its snapshot, regardless of concurrent changes.
#
# Row i is at distance i from the query.  Some rows are dead before the scan starts, so VACUUM can
# free slots that an open scan has read, and new rows can reuse those slots and their heap TIDs.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);
	INSERT INTO items SELECT i, ARRAY[i, 0] FROM generate_series(1, 2000) i;

	-- Fetches the next n rows of cursor c, and returns their ids as ranges.
	CREATE FUNCTION fetch_ids(c refcursor, n int, OUT ids int4multirange, OUT count int, OUT is_ordered boolean)
	LANGUAGE plpgsql AS $$
	DECLARE
		id int;
	BEGIN
		SELECT int4multirange(), 0, true INTO ids, count, is_ordered;
		WHILE count < n LOOP
			FETCH c INTO id;
			EXIT WHEN NOT FOUND;
			is_ordered := is_ordered AND id >= coalesce(upper(ids), id);
			ids := ids + int4multirange(int4range(id, id + 1));
			count := count + 1;
		END LOOP;
	END $$;
}

teardown
{
	DROP TABLE items;
	DROP FUNCTION fetch_ids;
}

session reader
setup				{ SET enable_seqscan = off; SET enable_sort = off; SET vsearch.approximate_without_limit = on;
					  SET vsearch.ef_search = 32; }
step begin			{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step declare		{ DECLARE c NO SCROLL CURSOR FOR SELECT id FROM items ORDER BY v <-> ARRAY[0, 0]; }
step declare_null	{ DECLARE c NO SCROLL CURSOR FOR SELECT id FROM items ORDER BY v <-> (SELECT NULL::real[]); }
step fetch_few		{ SELECT * FROM fetch_ids('c', 5); }
step fetch_many		{ SELECT * FROM fetch_ids('c', 600); }
step fetch_rest		{ SELECT * FROM fetch_ids('c', 10000); }
step skip_few		{ MOVE 5 IN c; }
step count_rest		{ SELECT count FROM fetch_ids('c', 10000); }
step search			{ SELECT ARRAY(SELECT id FROM items ORDER BY v <-> ARRAY[0, 0] LIMIT 4); }
step lock_rows		{ SELECT id FROM items ORDER BY v <-> ARRAY[0, 0] LIMIT 3 FOR UPDATE; }
step skip_locked	{ SELECT id FROM items ORDER BY v <-> ARRAY[0, 0] LIMIT 3 FOR UPDATE SKIP LOCKED; }
step commit			{ COMMIT; }

session writer
step create_hnsw	{ CREATE INDEX ON items USING hnsw_ps (v); }
step create_vamana	{ CREATE INDEX ON items USING vamana_ps (v); }
step create_etar	{ CREATE INDEX ON items USING etar_scan (v); }
step delete_ranges	{ DELETE FROM items WHERE id BETWEEN 11 AND 30 OR id BETWEEN 701 AND 1000; }
step delete			{ DELETE FROM items WHERE id % 2 = 0; }
step vacuum			{ VACUUM (INDEX_CLEANUP on, TRUNCATE off) items; }
step insert			{ INSERT INTO items SELECT -i, ARRAY[i * 1.5 + 0.25, 0] FROM generate_series(1, 400) i; }
step w_begin		{ BEGIN; }
step w_modify		{ DELETE FROM items WHERE id = 1; UPDATE items SET id = -2 WHERE id = 2; }
step w_commit		{ COMMIT; }

# A cursor that is open during an index search, a full scan, and a scan in page order.
permutation create_hnsw delete_ranges begin declare fetch_few delete vacuum insert fetch_rest commit
permutation create_vamana delete_ranges begin declare fetch_few delete vacuum insert fetch_rest commit
permutation create_etar delete_ranges begin declare fetch_few delete vacuum insert fetch_rest commit
permutation create_hnsw delete_ranges begin declare fetch_many delete vacuum insert fetch_rest commit
permutation create_vamana delete_ranges begin declare fetch_many delete vacuum insert fetch_rest commit
permutation create_etar delete_ranges begin declare fetch_many delete vacuum insert fetch_rest commit
permutation create_hnsw delete_ranges begin declare_null skip_few delete vacuum insert count_rest commit
permutation create_vamana delete_ranges begin declare_null skip_few delete vacuum insert count_rest commit
permutation create_etar delete_ranges begin declare_null skip_few delete vacuum insert count_rest commit

# New scans under an old snapshot.
permutation create_hnsw begin search delete vacuum insert search commit search
permutation create_vamana begin search delete vacuum insert search commit search
permutation create_etar begin search delete vacuum insert search commit search

# Changes are invisible until they commit, and a row lock follows the update chain.
permutation create_hnsw w_begin w_modify search skip_locked lock_rows w_commit
permutation create_vamana w_begin w_modify search skip_locked lock_rows w_commit
permutation create_etar w_begin w_modify search skip_locked lock_rows w_commit
