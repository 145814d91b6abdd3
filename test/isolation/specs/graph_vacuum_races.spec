# Inserts and scans concurrent with VACUUM, with one or both stopped at a pause point.
#
# A backend waits at the pause point vsearch.pause_at while the controller holds advisory lock 1.
# Rows are deleted before the insert begins, because its snapshot would otherwise prevent VACUUM
# from removing them.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);

	-- Rows form a grid with 40 columns.
	CREATE PROCEDURE add_items(first int, last int) LANGUAGE sql AS $$
		INSERT INTO items SELECT i, ARRAY[i / 40, i % 40] FROM generate_series(first, last) i
	$$;
	CALL add_items(0, 799);

	-- Counts the rows that a search for their own vector with ef_search = 16 does not find, and the
	-- rows that a full scan does not return.
	CREATE FUNCTION count_missing(OUT missing_in_search bigint, OUT missing_in_full_scan bigint) LANGUAGE plpgsql
	SET enable_seqscan = off SET enable_sort = off SET jit = off SET vsearch.ef_search = 16 AS $$
	BEGIN
		SELECT count(*) INTO missing_in_search FROM items o
		WHERE (SELECT v <-> o.v FROM items ORDER BY 1 LIMIT 1) IS DISTINCT FROM 0;
		SET vsearch.ef_search = 10000;
		SELECT (SELECT count(*) FROM items) - count(*) INTO missing_in_full_scan
		FROM (SELECT FROM items ORDER BY v <-> ARRAY[0, 0] LIMIT 10000) s;
		RESET vsearch.ef_search;
	END $$;
}

teardown
{
	DROP TABLE items;
	DROP ROUTINE add_items, count_missing;
}

session controller
step create_hnsw		{ CREATE INDEX idx ON items USING hnsw_ps (v); }
step create_vamana		{ CREATE INDEX idx ON items USING vamana_ps (v); }
step delete_duplicate	{ DELETE FROM items WHERE id = 410; }
step delete_near		{ DELETE FROM items WHERE v <-> ARRAY[10, 10] < 9; }
step delete_all			{ DELETE FROM items; }
step lock_pause			{ SELECT pg_advisory_lock(1); }
step unlock_pause		{ SELECT pg_advisory_unlock(1); }
step insert_many		{ CALL add_items(1000, 1799); }
step cancel				{ SELECT pg_cancel_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted; }
step verify				{ SELECT live, dead > 0 AS dead, unreachable, missing, count_missing.*
						  FROM vsearch_check('idx'), count_missing(); }
step search				{ SELECT * FROM count_missing(); }

session inserter
setup					{ RESET vsearch.pause_at; }
step pause_at_searched	{ SET vsearch.pause_at = 'insert_searched'; }
step pause_at_added		{ SET vsearch.pause_at = 'insert_added'; }
step insert_duplicate	{ INSERT INTO items VALUES (-1, ARRAY[10, 10]); }
step insert_new			{ INSERT INTO items VALUES (-2, ARRAY[10.5, 10.5]); }

session vacuumer
setup					{ RESET vsearch.pause_at; }
step pause_at_marked	{ SET vsearch.pause_at = 'vacuum_marked'; }
step pause_at_repaired	{ SET vsearch.pause_at = 'vacuum_repaired'; }
step vacuum				{ VACUUM (INDEX_CLEANUP on, TRUNCATE off) items; }

# The duplicate that an insert found is removed, and then its slot is reused.
permutation create_hnsw delete_duplicate lock_pause pause_at_searched insert_duplicate vacuum unlock_pause verify
permutation create_vamana delete_duplicate lock_pause pause_at_searched insert_duplicate vacuum unlock_pause verify
permutation create_hnsw delete_duplicate lock_pause pause_at_searched insert_duplicate vacuum insert_many
	unlock_pause verify
permutation create_vamana delete_duplicate lock_pause pause_at_searched insert_duplicate vacuum insert_many
	unlock_pause verify

# Every neighbor that the insert found is removed, and then their slots are reused.
permutation create_hnsw delete_near lock_pause pause_at_searched insert_new vacuum unlock_pause verify
permutation create_vamana delete_near lock_pause pause_at_searched insert_new vacuum unlock_pause verify
permutation create_hnsw delete_near lock_pause pause_at_searched insert_new vacuum insert_many unlock_pause verify
permutation create_vamana delete_near lock_pause pause_at_searched insert_new vacuum insert_many unlock_pause verify

# The entry point is also removed.
permutation create_hnsw delete_all lock_pause pause_at_searched insert_new vacuum unlock_pause verify insert_many
	verify
permutation create_vamana delete_all lock_pause pause_at_searched insert_new vacuum unlock_pause verify insert_many
	verify
permutation create_hnsw delete_all lock_pause pause_at_searched insert_new vacuum insert_many unlock_pause verify
permutation create_vamana delete_all lock_pause pause_at_searched insert_new vacuum insert_many unlock_pause verify

# VACUUM finds a node that has no in-edges yet, and whose neighbors are all dead.
permutation create_hnsw delete_near lock_pause pause_at_added insert_new vacuum unlock_pause verify
permutation create_vamana delete_near lock_pause pause_at_added insert_new vacuum unlock_pause verify
permutation create_hnsw delete_all lock_pause pause_at_added insert_new vacuum unlock_pause verify insert_many
	verify
permutation create_vamana delete_all lock_pause pause_at_added insert_new vacuum unlock_pause verify insert_many
	verify
permutation create_hnsw delete_all lock_pause pause_at_added insert_new vacuum insert_many unlock_pause verify
permutation create_vamana delete_all lock_pause pause_at_added insert_new vacuum insert_many unlock_pause verify

# Inserts and scans run while nodes are marked dead.
permutation create_hnsw delete_near lock_pause pause_at_marked vacuum insert_duplicate insert_new search
	unlock_pause verify
permutation create_vamana delete_near lock_pause pause_at_marked vacuum insert_duplicate insert_new search
	unlock_pause verify
permutation create_hnsw delete_all lock_pause pause_at_marked vacuum insert_duplicate insert_new insert_many search
	unlock_pause verify
permutation create_vamana delete_all lock_pause pause_at_marked vacuum insert_duplicate insert_new insert_many
	search unlock_pause verify

# The same, after the repair and before the slots are freed.
permutation create_hnsw delete_near lock_pause pause_at_repaired vacuum insert_duplicate insert_new search
	unlock_pause verify insert_many verify
permutation create_vamana delete_near lock_pause pause_at_repaired vacuum insert_duplicate insert_new search
	unlock_pause verify insert_many verify
permutation create_hnsw delete_all lock_pause pause_at_repaired vacuum insert_duplicate insert_new search
	unlock_pause verify insert_many verify
permutation create_vamana delete_all lock_pause pause_at_repaired vacuum insert_duplicate insert_new search
	unlock_pause verify insert_many verify

# A canceled VACUUM leaves a valid index, and the next VACUUM completes the removal.
permutation create_hnsw delete_near lock_pause pause_at_marked vacuum cancel(vacuum) unlock_pause insert_duplicate
	verify vacuum verify
permutation create_vamana delete_near lock_pause pause_at_marked vacuum cancel(vacuum) unlock_pause insert_duplicate
	verify vacuum verify
permutation create_hnsw delete_all lock_pause pause_at_marked vacuum cancel(vacuum) unlock_pause insert_many verify
	vacuum verify
permutation create_vamana delete_all lock_pause pause_at_marked vacuum cancel(vacuum) unlock_pause insert_many
	verify vacuum verify
permutation create_hnsw delete_near lock_pause pause_at_repaired vacuum cancel(vacuum) unlock_pause insert_duplicate
	verify vacuum verify
permutation create_vamana delete_near lock_pause pause_at_repaired vacuum cancel(vacuum) unlock_pause
	insert_duplicate verify vacuum verify
