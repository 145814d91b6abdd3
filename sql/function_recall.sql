-- vsearch_recall, compared with the recall computed in plain SQL.

-- Graphs with a low m, which have low recall at a small ef_search.
\set low_degree_options 'WITH (m = 4, ef_construction = 8)'
CALL create_items(3000, 'make_gaussian(i, 16)', query_count => 40);
UPDATE items SET tag = id % 4;
VACUUM FULL ANALYZE items;
CALL create_indexes('items', :'low_degree_options', 'is_graph');

-- Suppress the notice that names the index the planner prefers, which is arbitrary among equivalent
-- indexes.
SET client_min_messages = warning;

-- Each index is measured while the other indexes on the same column exist.
SELECT k, filter, bool_and(abs(r.recall - m.recall) < 1e-9) AS is_same, bool_and(r.recall < 1) AS is_approximate,
	   bool_and(recall_low < r.recall AND r.recall < recall_high AND recall_min < r.recall) AS is_in_interval,
	   sum(short_queries) AS short_count
FROM (VALUES (1, 'true'), (10, 'true'), (50, 'true'), (10, 'tag = 1')) c (k, filter),
	 get_indexes('items') i, vsearch_recall(index, k, '{10}', 'queries', filter) r, measure_recall(i, k, 10, filter) m
GROUP BY 1, 2 ORDER BY 1, 2;

CALL drop_indexes('items', kept_index => 'items_hnsw_ps_l2');

-- The minimum recall, and the normal confidence interval of the mean.
SET vsearch.ef_search = 10;
CREATE TEMP TABLE query_recalls AS
SELECT (SELECT count(*) / 10.0 FROM (
			(SELECT id FROM items ORDER BY v <-> q LIMIT 10)
			INTERSECT (SELECT id FROM items ORDER BY (v <-> q) + 0 LIMIT 10)) s)::float8 AS query_recall
FROM queries;
SELECT ef_search, abs(recall - mean) < 1e-9 AS is_same, recall_min = min_recall AS is_same_min,
	   abs((recall_high - recall_low) / (2 * 1.96 * standard_error) - 1) < 0.1 AS is_same_interval, optimistic
FROM vsearch_recall('items_hnsw_ps_l2', queries => 'queries'),
	 (SELECT avg(query_recall) AS mean, min(query_recall) AS min_recall,
			 stddev(query_recall) / sqrt(count(*)) AS standard_error FROM query_recalls) s;

-- The column ef_search is the requested value, or by default the value that a query uses.
SET vsearch.ef_search = 3;
SELECT ef_search FROM vsearch_recall('items_hnsw_ps_l2', sample => 5);
SELECT ef_search FROM vsearch_recall('items_hnsw_ps_l2', ef_search => '{7, 20}', sample => 5);
SHOW vsearch.ef_search;
RESET vsearch.ef_search;
SELECT r.ef_search = s.ef_search AS matches_view, abs(recall - m) < 1e-9 AS is_same
FROM vsearch_recall('items_hnsw_ps_l2', queries => 'queries') r,
	 (SELECT (measure_recall(i, 10)).recall AS m FROM get_indexes('items') i) i,
	 vsearch_indexes s WHERE index = 'items_hnsw_ps_l2'::regclass;

-- Recall and cost increase with ef_search, until the search becomes a full scan.
SELECT ef_search, recall > lag(recall) OVER w AS recall_increases, pages > lag(pages) OVER w AS pages_increase,
	   distance_computations = 3000 AS is_full_scan, recall = 1 AS is_exact, ms + exact_ms IS NOT NULL AS has_timings
FROM vsearch_recall('items_hnsw_ps_l2', 10, '{10, 40, 1000}', 'queries') WINDOW w AS ();

-- Stored rows are excluded from their own searches, so their recall matches that of held-out queries.
CREATE TEMP TABLE held_out AS SELECT make_gaussian(-i, 16) AS q FROM generate_series(1, 1000) i;
SELECT k, abs(held_out.recall - stored.recall) < 0.06 AS is_close, stored.recall < 0.8 AS is_approximate,
	   stored.optimistic
FROM unnest('{1, 10}'::int[]) k, vsearch_recall('items_hnsw_ps_l2', k, '{10}', sample => 1000) stored,
	 vsearch_recall('items_hnsw_ps_l2', k, '{10}', 'held_out', sample => 1000) held_out;

SELECT seed, count(DISTINCT (recall, distance_computations)) AS result_count,
	   min(recall) = lag(min(recall)) OVER (ORDER BY seed) AS equals_previous_seed
FROM unnest('{1, 1, 2, 2}'::int[]) seed, vsearch_recall('items_hnsw_ps_l2', 10, '{10}', seed => seed)
GROUP BY seed;

-- Settings that disable the index are overridden during the call, and restored afterwards.
SET enable_indexscan = off;
SET client_min_messages = notice;
SELECT abs(recall - (SELECT avg(query_recall) FROM query_recalls)) < 1e-9 AS is_same
FROM vsearch_recall('items_hnsw_ps_l2', 10, '{10}', 'queries');
SELECT current_setting('enable_indexscan') AS indexscan, current_setting('enable_seqscan') AS seqscan;
RESET enable_indexscan;
SET client_min_messages = warning;

-- A prepared call measures the index in its argument, and other indexes stay usable, even after an
-- error.
CREATE INDEX alternative_idx ON items USING hnsw_ps (v) WITH (m = 32);
SET plan_cache_mode = force_generic_plan;
PREPARE check_recall (regclass) AS
SELECT recall > 0.9 AS is_high FROM vsearch_recall($1, 10, '{10}', 'queries');
EXECUTE check_recall('items_hnsw_ps_l2');
EXECUTE check_recall('alternative_idx');
ALTER INDEX items_hnsw_ps_l2 SET (m = 32, ef_construction = 64);
REINDEX INDEX items_hnsw_ps_l2;
EXECUTE check_recall('items_hnsw_ps_l2');
RESET plan_cache_mode;
CREATE FUNCTION pg_temp.fail_during_measurement() RETURNS boolean LANGUAGE plpgsql
AS $$ BEGIN RETURN 1 / (current_setting('vsearch.ef_search')::int - 11) < 1; END $$;
SELECT try_statement($$SELECT vsearch_recall('alternative_idx', 10, '{11}', filter => 'pg_temp.fail_during_measurement()', sample => 3)$$);
DROP INDEX alternative_idx;
SELECT uses_index('SELECT id FROM items ORDER BY v <-> make_gaussian(0, 16) LIMIT 10');

-- A filter must be a single expression, and cannot alter the rest of the query.
SELECT filter, try_statement(format('SELECT vsearch_recall(%L, filter => %L, sample => 3)', 'items_hnsw_ps_l2', filter))
FROM unnest(ARRAY['tag = 1 -- a comment', 'tag = 1 OR tag = 2', 'items.tag IN (SELECT 1)', $$tag::text <> ')'$$,
				  'false', '', 'tag', 'tga = 1', 'id = $1', 'true) OR (true', 'true /*', $$tag = '$$, 'true;',
				  'true; DROP TABLE items', 'true UNION SELECT', 'true ORDER BY 1', 'true LIMIT 1',
				  'true LIMIT ALL', 'true GROUP BY id', 'true FOR UPDATE', 'CURRENT OF c']) filter;

-- If fewer than k rows match, the expected result is all matching rows.
SELECT recall, short_queries FROM vsearch_recall('items_hnsw_ps_l2', 10, '{1000}', filter => 'id <= 4', sample => 20);

-- An index search within the filter is not counted in the measurement.
CREATE TEMP TABLE other_items AS SELECT id, v FROM items;
CREATE INDEX ON other_items USING hnsw_ps (v) WITH (ef_search = 50);
SELECT count(DISTINCT (ef_search, recall, distance_computations)) AS result_count
FROM unnest(ARRAY['true', '(SELECT id FROM other_items ORDER BY v <-> make_gaussian(0, 16) LIMIT 1) > 0',
				  '(SELECT min(id) FROM (SELECT id FROM items ORDER BY v <-> make_gaussian(0, 16) LIMIT 50) s) > 0']) filter,
	 vsearch_recall('items_hnsw_ps_l2', queries => 'queries', filter => filter);

-- Returns whether vsearch_recall equals the recall of a query on source that is ordered by
-- distance, an expression in the query vector q.
CREATE FUNCTION pg_temp.matches_reference(index regclass, source text, distance text, filter text = NULL)
RETURNS boolean LANGUAGE plpgsql SET vsearch.ef_search = 10 AS $$
DECLARE
	expected float8;
BEGIN
	EXECUTE format('SELECT avg((SELECT count(*) / 10.0 FROM (
						(SELECT id FROM %1$s ORDER BY %2$s LIMIT 10)
						INTERSECT (SELECT id FROM %1$s ORDER BY (%2$s) + 0 LIMIT 10)) s)) FROM queries',
				   source, distance) INTO expected;
	ASSERT expected < 1, 'recall is 1, so the query may not have used the index';
	RETURN abs(expected - recall) < 1e-9 FROM vsearch_recall(index, 10, NULL, 'queries', filter);
END $$;

-- Partial and expression indexes.  An OR in the filter does not bypass the index predicate.
CALL drop_indexes('items');
CREATE INDEX partial_idx ON items USING hnsw_ps (v) :low_degree_options WHERE tag < 2;
CREATE INDEX "the slice" ON items USING vamana_ps ((v[1:8] || v[1:8]) cosine_ops) :low_degree_options;
SELECT pg_temp.matches_reference('partial_idx', 'items WHERE tag < 2', 'v <-> q') AS partial,
	   pg_temp.matches_reference('partial_idx', 'items WHERE tag < 2 AND (tag = 1 OR tag = 3)', 'v <-> q',
								 'tag = 1 OR tag = 3') AS filtered,
	   pg_temp.matches_reference('"the slice"', 'items', '(v[1:8] || v[1:8]) <=> q') AS expression;

-- An index does not cover its table's inheritance children.
CREATE TEMP TABLE child () INHERITS (items);
INSERT INTO child SELECT 0, q, 0 FROM queries;
SELECT pg_temp.matches_reference('partial_idx', 'ONLY items WHERE tag < 2', 'v <-> q') AS parent;
DROP TABLE child;

-- Partitions: nested, empty, pruned, and with the columns in another order.
CREATE TEMP TABLE partitioned (id int, v real[]) PARTITION BY RANGE (id);
CREATE TEMP TABLE low_part (v real[], id int);
ALTER TABLE partitioned ATTACH PARTITION low_part FOR VALUES FROM (1) TO (1501);
CREATE TEMP TABLE high_part PARTITION OF partitioned FOR VALUES FROM (1501) TO (3001) PARTITION BY HASH (id);
CREATE TEMP TABLE high_leaf PARTITION OF high_part FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TEMP TABLE default_part PARTITION OF partitioned DEFAULT;
INSERT INTO partitioned SELECT id, v FROM items;
CREATE INDEX partitioned_v ON partitioned USING hnsw_ps (v) :low_degree_options;
ANALYZE partitioned;
SELECT pg_temp.matches_reference('partitioned_v', 'partitioned', 'v <-> q') AS all_partitions,
	   pg_temp.matches_reference('partitioned_v', 'partitioned WHERE id < 1000', 'v <-> q', 'id < 1000') AS pruned,
	   pg_temp.matches_reference('low_part_v_idx', 'low_part', 'v <-> q') AS partition;

-- Rows of two partitions have the same ctid, and only the query's own row may be excluded.
SELECT recall, short_queries FROM vsearch_recall('partitioned_v', 2999, '{1000}', sample => 3);

-- Tied rows are interchangeable, and the duplicates of a stored row are excluded with it.
CALL create_items(3000, 'CASE WHEN i % 100 <> 0 THEN make_gaussian(i % 750, 4) END');
CREATE INDEX duplicates_idx ON items USING hnsw_ps (v);
ANALYZE items;
SELECT k, recall FROM unnest('{1, 3, 5}'::int[]) k, vsearch_recall('duplicates_idx', k, '{40}');

-- Query tables: empty; of another type, with NULLs and a dropped column; and with other dimensions.
CREATE TEMP TABLE int_queries (dropped int, q int[], label text);
ALTER TABLE int_queries DROP COLUMN dropped;
SELECT try_statement($$SELECT vsearch_recall('duplicates_idx', queries => 'int_queries')$$);
INSERT INTO int_queries VALUES ('{1,0,0,1}'), (NULL);
SELECT recall FROM vsearch_recall('duplicates_idx', 10, '{1000}', 'int_queries');
UPDATE int_queries SET q = '{1,0}';
SELECT try_statement($$SELECT vsearch_recall('duplicates_idx', queries => 'int_queries')$$);
SELECT try_statement($$SELECT vsearch_recall('duplicates_idx', queries => 'items')$$);

SELECT try_statement(format('SELECT vsearch_recall(%s)', arguments))
FROM unnest(ARRAY[$$NULL$$, $$'duplicates_idx', 0$$, $$'duplicates_idx', 10, '{0}'$$, $$'duplicates_idx', 10, '{}'$$,
				  $$'duplicates_idx', 10, '{10, NULL}'$$, $$'duplicates_idx', sample => 0$$,
				  $$'duplicates_idx', seed => NULL$$]) arguments;
