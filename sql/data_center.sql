-- Neither the physical order of the rows nor a first placeholder row moves an index's center away
-- from the data.  A distant center makes the codes coarse, so that a query rechecks many rows.
CREATE FUNCTION pg_temp.count_rechecks(i indexes, OUT recheck_count int) LANGUAGE plpgsql
SET vsearch.filter_strategy = search AS $$
DECLARE
	plan jsonb;
BEGIN
	CALL drop_indexes(i.tbl, i.index);
	EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM items ORDER BY v <-> make_gaussian(0, 16, 0.1) LIMIT 10
		INTO plan;
	recheck_count := plan #>> '{0,Plan,Plans,0,Rechecks}';
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;
\set rechecks 'SELECT index, pg_temp.count_rechecks(i) < 40 AS has_few_rechecks FROM get_indexes(''items'') i'
\set l2_indexes 'metric = ''l2'''

-- The first 30% of the rows are distinct outliers.
CALL create_items(3000, 'make_gaussian(i, 16, 0.1, CASE WHEN i <= 900 THEN -9999 ELSE 0 END)',
				  persistence => 'UNLOGGED');
CALL create_indexes('items', condition => :'l2_indexes');
:rechecks;

CALL drop_indexes('items');
ALTER TABLE items SET (parallel_workers = 1);
CREATE INDEX items_parallel ON items USING hnsw_ps (v l2_ops);
CREATE INDEX CONCURRENTLY items_concurrent ON items USING etar_scan (v l2_ops);
:rechecks;

-- The first 60% of the rows are copies of a placeholder.
CALL create_items(2000, 'CASE WHEN i <= 1200 THEN array_fill(-9999::real, ''{16}'') ELSE make_gaussian(i, 16, 0.1) END');
CALL create_indexes('items', condition => :'l2_indexes');
:rechecks;

-- The first insert into an empty index is a placeholder that is rolled back.
CALL create_items(0, 'make_gaussian(i, 16, 0.1)');
CALL create_indexes('items', condition => :'l2_indexes');
BEGIN;
CALL add_items(0, 0, 'array_fill(-9999::real, ''{16}'')');
ROLLBACK;
CALL add_items(1, 1500, 'make_gaussian(i, 16, 0.1)');
:rechecks;
SELECT check_indexes('items');

--
-- If the center is far from the rows nevertheless, queries reach the target recall, and the advice
-- names REINDEX.
--
CREATE FUNCTION pg_temp.list_distant_centers(t regclass) RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(string_agg(i.method || ' ' || metric, ', ' ORDER BY i.method, metric), 'none')
	FROM get_indexes(t) i JOIN vsearch_indexes USING (index)
	WHERE advice LIKE '%REINDEX would choose a new center%'
$$;
CREATE FUNCTION pg_temp.check_recall(t regclass) RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(string_agg(format('%s %s, k = %s: %s', method, metric, k, violations), E'\n'), 'ok')
	FROM get_indexes(t) i, unnest('{1, 10}'::int[]) k, find_violations(i, k, 0.95, 0, 'true') violations
	WHERE violations IS NOT NULL
$$;
SELECT pg_temp.list_distant_centers('items');

-- The first insert is an outlier, so that many rows are within the error of another row's code.
CALL create_items(0, 'make_gaussian(i, 32)', query_count => 30);
CALL create_indexes('items', condition => :'l2_indexes');
BEGIN;
CALL add_items(0, 0, 'make_gaussian(i, 32, shift => -17000)');
ROLLBACK;
CALL add_items(1, 2000, 'make_gaussian(i, 32)');
SELECT pg_temp.check_recall('items');
SELECT pg_temp.list_distant_centers('items');
REINDEX TABLE items;
SELECT pg_temp.list_distant_centers('items');

-- An update shifts every row.
CALL create_items(1200, 'make_gaussian(i, 32)', 'make_gaussian(i, 32, shift => 17000)', 20);
CALL create_indexes('items', condition => 'method IN (''hnsw_ps'', ''etar_scan'')');
UPDATE items SET v = make_gaussian(id, 32, shift => 17000);
VACUUM items;
SELECT pg_temp.check_recall('items');
SELECT pg_temp.list_distant_centers('items');
REINDEX TABLE items;
SELECT pg_temp.list_distant_centers('items');

-- An update rescales every row.
CALL create_items(1200, 'make_gaussian(i, 32)', 'make_gaussian(i, 32, 3e-6)', 20);
CALL create_indexes('items', condition => 'method = ''vamana_ps'' AND metric <> ''cosine''');
UPDATE items SET v = make_gaussian(id, 32, 3e-6);
SELECT pg_temp.check_recall('items');
VACUUM items;
SELECT pg_temp.check_recall('items');
SELECT pg_temp.list_distant_centers('items');

-- Tight clusters are far from any center, so REINDEX would not help.  Their codes are precise
-- enough, so a search with the calibrated ef_search reads as much as one with that value fixed.
CALL create_items(2000, 'add_noise(make_gaussian(i % 5, 32), i, 1e-3)');
CALL create_indexes('items', condition => 'method <> ''linf_subset''');
SELECT pg_temp.list_distant_centers('items');
CALL drop_indexes('items', 'items_hnsw_ps_l2');
SET client_min_messages = warning;
SELECT calibrated.distance_computations <= 1.05 * fixed.distance_computations AS is_search_not_extended
FROM vsearch_recall('items_hnsw_ps_l2', queries => 'queries') calibrated,
	 vsearch_recall('items_hnsw_ps_l2', queries => 'queries',
					ef_search => ARRAY[calibrated.ef_search]) fixed;
