-- A scan's memory does not grow with the number of rows whose distance bounds overlap, and its
-- order stays exact.

-- Returns whether the scan's memory was within the limit after 10 rows, and
-- whether the first row_count distances were those of a sort.
CREATE FUNCTION pg_temp.check_scan(i indexes, query real[], row_count int,
								   OUT is_bounded boolean, OUT is_exact boolean)
LANGUAGE plpgsql SET work_mem = '1MB' SET vsearch.target_recall = 1 SET enable_seqscan = off AS $$
DECLARE
	distance_sql text := format('SELECT v %s %L AS d FROM items', i.operator, query);
	search_sql text := format('%s ORDER BY d LIMIT %s', distance_sql, row_count);
	nearest refcursor;
	distance float8;
	actual float8[];
	expected float8[];
	start_bytes numeric;
BEGIN
	CALL drop_indexes('items', i.index);
	ASSERT uses_index(search_sql);
	start_bytes := sum(total_bytes) FROM pg_backend_memory_contexts;
	OPEN nearest NO SCROLL FOR EXECUTE format('%s ORDER BY d LIMIT 10', distance_sql);
	FETCH nearest INTO distance;
	is_bounded := sum(total_bytes) - start_bytes < 32 * 1024 * 1024 FROM pg_backend_memory_contexts;
	CLOSE nearest;
	EXECUTE format('SELECT ARRAY(%s)', search_sql) INTO actual;
	EXECUTE format('SELECT ARRAY(SELECT d FROM (%s OFFSET 0) s ORDER BY d LIMIT %s)', distance_sql, row_count)
		INTO expected;
	is_exact := actual = expected;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- 260,000 rows differ by less than the quantization error.  An in-memory queue of them would use 36 MB.
CALL create_items(500, 'make_gaussian(i, 2)', query_count => 0);
CALL add_items(501, 260500, 'ARRAY[0.3 + 3e-8 * (i % 7), 0.3 + 3e-8 * (i % 11)]');
CALL add_items(260501, 260600, 'NULL::real[]');
CALL create_indexes('items', condition => $$metric = 'l2'$$);
CREATE INDEX items_linf ON items USING linf_subset (v) WITH (segment_rows = 100);
SELECT method, c.* FROM get_indexes('items') i, pg_temp.check_scan(i, '{0.31,0.31}', 1000) c;

-- The plain index scan, to the last row.
SET vsearch.filter_strategy = off;
SELECT method, c.* FROM get_indexes('items') i, pg_temp.check_scan(i, '{0.31,0.31}', 260600) c;
RESET vsearch.filter_strategy;

-- All bounds overlap for this distant query, so 5,000 posting lists are open at once.
CALL create_items(200000, 'ARRAY[i % 5000 / 70, i % 5000 % 70]', query_count => 0);
CALL create_indexes('items', condition => $$method = 'hnsw_ps' AND metric = 'l2'$$);
SELECT method, c.* FROM get_indexes('items') i, pg_temp.check_scan(i, '{1e30,1e30}', 200000) c;
DROP TABLE items;
