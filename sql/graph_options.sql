-- The options of the graph indexes, and the setting vsearch.ef_search.

CALL create_items(50, 'make_gaussian(i, 4)');

SELECT option, string_agg(DISTINCT try_statement(format(
		   'CREATE INDEX ON items USING %s (v) WITH (%s)', method, option)), E'\n') AS result
FROM unnest(ARRAY['m = 1', 'm = 1000', 'm = many', 'ef_construction = 3', 'ef_construction = 4',
				  'ef_construction = 1000', 'ef_construction = 1001', 'ef_search = -1',
				  'ef_search = 0', 'ef_search = 100000', 'ef_search = 100001', 'build = batch',
				  'build = incremental', 'build = fast', 'fillfactor = 50'])
		 WITH ORDINALITY o (option, n), methods
WHERE is_graph GROUP BY n, option ORDER BY n;

CREATE INDEX ON items USING hnsw_ps (v) WITH (alpha = 1.2);
SELECT alpha, try_statement(format('CREATE INDEX ON items USING vamana_ps (v) WITH (alpha = %s)', alpha))
FROM unnest('{0.9, 1, 1.5, 100}'::text[]) alpha;

-- Index features that no method supports.
SELECT DISTINCT replace(try_statement(format(statement, method)), method, 'METHOD') AS result
FROM methods, unnest(ARRAY['CREATE UNIQUE INDEX ON items USING %s (v)',
						   'CREATE INDEX ON items USING %s (v) INCLUDE (id)',
						   'CREATE INDEX ON items USING %s (v DESC)',
						   'CREATE INDEX ON items USING %s ((id * 1.5))',
						   'CREATE INDEX idx ON items USING %s (v); CLUSTER items USING idx']) statement
ORDER BY 1;

SHOW vsearch.ef_search;
SELECT value, left(try_statement('SET vsearch.ef_search = ' || value), 5) AS result
FROM unnest('{-1, 0, 100000, 100001, wide}'::text[]) value;
SELECT try_statement('SET vsearch.ef_serch = 10');

-- High-dimensional data and a low m, so that only a high ef_search reaches recall 1.
CALL create_items(1500, 'make_gaussian(i, 48)', query_count => 20);
CALL create_indexes('items', 'WITH (m = 4, ef_search = 10)', $$is_graph AND metric = 'l2'$$);
CREATE TEMP VIEW exactness AS
SELECT method, (measure_recall(i, 10, 0)).recall = 1 AS by_option,
	   (measure_recall(i, 10, 10)).recall = 1 AS by_low_setting,
	   (measure_recall(i, 10, 1000)).recall = 1 AS by_high_setting
FROM get_indexes('items') i;
TABLE exactness;
ALTER INDEX items_hnsw_ps_l2 SET (ef_search = 1000);
ALTER INDEX items_vamana_ps_l2 SET (ef_search = 1000);
TABLE exactness;
DROP VIEW exactness;

-- ef_search does not limit the row count.
SELECT check_indexes('items', k => 200, recall => 0, ef => 1);

-- A change of m takes effect at the next rebuild, because m determines the node size.
ALTER INDEX items_hnsw_ps_l2 SET (m = 24);
ALTER INDEX items_vamana_ps_l2 SET (m = 48);
CALL add_items(1501, 1700, 'make_gaussian(i, 48)');
SELECT check_indexes('items', recall => 0);
REINDEX TABLE items;
SELECT check_indexes('items', ef => 150);

-- The minimum and the maximum m.  Every row is reachable even with the minimum.
CALL create_items(600, 'make_gaussian(i, 8)', query_count => 20);
SELECT * FROM check_build_and_insert(recall => 0, ef => 20, condition => $$method = 'hnsw_ps'$$,
									 clauses => 'WITH (m = 2, ef_construction = 4)');
SELECT * FROM check_build_and_insert(recall => 0, ef => 20, condition => $$method = 'vamana_ps'$$,
									 clauses => 'WITH (m = 4, ef_construction = 4)');
CALL create_items(250, 'make_gaussian(i, 8)', query_count => 20);
SELECT * FROM check_build_and_insert(ef => 20, condition => $$method = 'hnsw_ps'$$,
									 clauses => 'WITH (m = 100)');
SELECT * FROM check_build_and_insert(ef => 20, condition => $$method = 'vamana_ps'$$,
									 clauses => 'WITH (m = 200, alpha = 2)');

-- The option "build" needs an exclusive lock, because each process of a concurrent build reads it.
BEGIN;
ALTER INDEX items_vamana_ps_l2 SET (build = incremental);
SELECT mode FROM pg_locks WHERE relation = 'items_vamana_ps_l2'::regclass;
ROLLBACK;
