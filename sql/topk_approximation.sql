-- Only a LIMIT permits approximation.  topk_random_queries covers the query forms; this test covers
-- the retry node, approximate_without_limit, volatile filters, and distance thresholds under
-- row-level security.
SET vsearch.target_recall = 0.1;
CALL create_items(2000, 'make_gaussian(i, 32)', query_count => 20);
UPDATE items SET tag = id % 10;
CREATE INDEX items_v ON items USING hnsw_ps (v) WITH (m = 4);
CREATE TEMP TABLE labels (id int PRIMARY KEY, label int);
INSERT INTO labels SELECT id, id % 200 FROM items;
VACUUM FULL ANALYZE items, labels;
ANALYZE queries;
SET enable_seqscan = off;
SET enable_sort = off;
SET enable_hashjoin = off;
\set distance '(v <-> make_gaussian(0, 32))'

CREATE FUNCTION pg_temp.explain_node(query text, name text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || query INTO plan;
	RETURN jsonb_path_query_first(plan, 'strict $.** ? (@."Custom Plan Provider" == $name)',
								  jsonb_build_object('name', name));
END $$;

-- Ten rows satisfy the join, so every query must return all of them, with or without a window function.
\set join 'FROM items JOIN labels USING (id) WHERE label = 7 ORDER BY v <-> q LIMIT 10'
SELECT min(row_count), max(row_count)
FROM queries, LATERAL (SELECT count(*) AS row_count FROM (SELECT id :join) s) c;
SELECT min(last_rank), max(last_rank)
FROM queries, LATERAL (SELECT max(rank) AS last_rank FROM (SELECT rank() OVER (ORDER BY v <-> q) :join) s) c;

-- The retry node runs its input again only if the result has fewer rows than the LIMIT.
SELECT filter, (pg_temp.explain_node(format(
	'SELECT id, rank() OVER (ORDER BY %1$s) FROM items JOIN labels USING (id) WHERE %2$s ORDER BY %1$s LIMIT 10',
	:'distance', filter), 'vsearch retry') #>> '{Plans,0,Actual Loops}')::int AS run_count
FROM unnest('{label < 100, label = -1}'::text[]) filter;

-- A LIMIT is found in a subplan that the executor attaches late.
SELECT pg_temp.explain_node('WITH RECURSIVE walk (step, q) AS (
	SELECT 1, make_gaussian(0, 32) UNION ALL
	SELECT step + 1, (SELECT v FROM items ORDER BY v <-> q LIMIT 1 OFFSET 1) FROM walk WHERE step < 3)
	SELECT step FROM walk', 'vsearch top-k') -> 'Target Recall' AS target_recall;

-- A cursor returns every row unless approximate_without_limit is on.  The setting does not apply to
-- subqueries.
BEGIN;
DECLARE exact_cursor CURSOR FOR SELECT id FROM items ORDER BY :distance;
MOVE ALL IN exact_cursor;
\echo :ROW_COUNT
SET LOCAL vsearch.approximate_without_limit = on;
DECLARE approximate_cursor CURSOR FOR SELECT id FROM items ORDER BY :distance;
MOVE ALL IN approximate_cursor;
SELECT :ROW_COUNT < 2000 AS omits_rows;
SELECT count(*) FROM (SELECT id FROM items ORDER BY :distance) s;

-- A plan that was created with the setting on is exact once the setting is off.
PREPARE sorted_ids AS SELECT id FROM items ORDER BY :distance;
SELECT uses_index('EXECUTE sorted_ids');
SET LOCAL vsearch.approximate_without_limit = off;
CREATE TEMP TABLE copied_ids AS EXECUTE sorted_ids;
SELECT uses_index('EXECUTE sorted_ids'), count(*) FROM copied_ids;
ROLLBACK;
RESET enable_seqscan;
RESET enable_sort;

-- A volatile filter that rejects every row is evaluated once per row, however it is nested.
CREATE TEMP SEQUENCE call_count;
CREATE FUNCTION pg_temp.count_calls(query text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	PERFORM setval('call_count', 1, false);
	EXECUTE query;
	RETURN currval('call_count');
END $$;
SELECT filter, uses_index(query), pg_temp.count_calls(query)
FROM unnest(ARRAY[
	'WHERE nextval(''call_count'') < 0 * id',
	'WHERE (SELECT nextval(''call_count'') + id) < 0',
	'WHERE (SELECT (SELECT nextval(''call_count'') + items.id)) < 0',
	'WHERE EXISTS (SELECT FROM (SELECT nextval(''call_count'') + id AS n) s WHERE n < 0)',
	'WHERE (WITH c AS (SELECT nextval(''call_count'') + id AS n) SELECT n FROM c) < 0',
	'JOIN labels USING (id) WHERE (SELECT nextval(''call_count'') + label + tag) < 0']) filter,
	format('SELECT id FROM items %s ORDER BY %s LIMIT 10', filter, :'distance') query;

-- The top-k node can run in a parallel worker.
CREATE TABLE shared_items AS TABLE items;
CREATE INDEX ON shared_items USING hnsw_ps (v);
ANALYZE shared_items;
SELECT make_gaussian(0, 32) AS query \gset
BEGIN;
SELECT count(set_config(name, 'on', true))
FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SET LOCAL vsearch.target_recall = 1;
SELECT id FROM shared_items WHERE tag = 3 ORDER BY v <-> :'query' LIMIT 3;
ROLLBACK;
SELECT id FROM shared_items WHERE tag = 3 ORDER BY (v <-> :'query') + 0 LIMIT 3;
DROP TABLE shared_items;

-- Under a policy, a distance threshold stops the search only at a row that is visible to the user,
-- so no EXPLAIN counter reveals how many hidden rows are within the threshold.
SET vsearch.target_recall = 1;
SET vsearch.filter_strategy = search;
CREATE ROLE regress_vsearch_reader;
GRANT SELECT ON items TO regress_vsearch_reader;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_tag ON items USING (tag = current_setting('test.tag')::int);
SELECT min(:distance) AS min_distance FROM items \gset
SELECT ARRAY(SELECT id FROM items WHERE tag = 3 AND :distance < :min_distance + 1.5 ORDER BY :distance)
	AS expected_ids \gset
SET ROLE regress_vsearch_reader;
SET test.tag = -1;
SELECT node -> 'Rows Removed by Filter' AS removed_count, node -> 'Stopped By' AS stopped_by
FROM generate_series(-1, 2) margin,
	 pg_temp.explain_node(format('SELECT id FROM items WHERE %1$s < %2$s ORDER BY %1$s LIMIT 1',
								 :'distance', :min_distance + margin), 'vsearch top-k') node;
SET test.tag = 3;
SELECT (node -> 'Rows Removed by Filter')::int < 100 AS stops_early, node -> 'Stopped By' AS stopped_by
FROM pg_temp.explain_node(format('SELECT id FROM items WHERE %1$s < 0 ORDER BY %1$s LIMIT 1', :'distance'),
						  'vsearch top-k') node;
SELECT cardinality(ids) > 1 AS has_rows, ids = :'expected_ids' AS is_same
FROM (SELECT ARRAY(SELECT id FROM items WHERE :distance < :min_distance + 1.5 ORDER BY :distance LIMIT 1000)) s (ids);
RESET ROLE;
DROP OWNED BY regress_vsearch_reader;
DROP ROLE regress_vsearch_reader;
