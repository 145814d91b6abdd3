-- The recall of queries for one key.  Tenants 0 and 1 are searched, and tenant 2 is scanned.  Each
-- tenant has its own clusters, whose rows have unequal norms.
SET client_min_messages = warning;
CREATE FUNCTION pg_temp.get_tenant(i int) RETURNS int IMMUTABLE
RETURN CASE WHEN i % 40 = 0 THEN 2 WHEN i % 20 < 7 THEN 1 ELSE 0 END;
CREATE FUNCTION pg_temp.make_row(i int) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT (1 + i % 7 / 7.0) * CASE WHEN n <= 12 THEN 4 * sample_normal(-1 - i % 20, n) + sample_normal(i, n)
											 ELSE 0.2 * sample_normal(i, n) END
			 FROM generate_series(1, 48) n);
CALL create_items(4000, 'pg_temp.make_row(i)', 'pg_temp.make_row(i)', 100);
UPDATE items SET tag = pg_temp.get_tenant(id);
VACUUM FULL ANALYZE items;

-- Calibration suffices for queries that resemble the rows of any tenant, also by inner product.
SET vsearch.recall_feedback = off;
CALL create_key_indexes('items', 'v ip_ops, tag');
SELECT method, tag, recall >= 0.94 - 2 * standard_error AS meets_target, unordered_count, short_count
FROM get_indexes('items') i, generate_series(0, 2) tag, measure_recall(i, 10, filter => 'tag = ' || tag)
ORDER BY 1, 2;

-- Feedback samples few queries of a key whose recall is well above the target.
RESET vsearch.recall_feedback;
CALL drop_indexes('items');
CREATE INDEX items_idx ON items USING hnsw_ps (v l2_ops, tag) WITH (target_recall = 0.8);
SELECT count(*) FROM queries, LATERAL (SELECT FROM items WHERE tag = 1 ORDER BY v <-> q LIMIT 10) s;
SELECT queries, sampled_queries BETWEEN 1 AND 30 AS is_sparse FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass;
SET vsearch.recall_feedback = off;

-- Feedback corrects for queries that lie between the clusters, and far from their subspace.  One tenant
-- now has rows of all clusters, so that no calibration trial is as hard.
CREATE FUNCTION pg_temp.make_query(i int) RETURNS real[] IMMUTABLE
RETURN make_gaussian(i, 12, 0.4) || make_gaussian(-i, 36, 2);
TRUNCATE queries;
INSERT INTO queries SELECT pg_temp.make_query(i) FROM generate_series(1, 100) i;
CREATE TEMP TABLE warmup_queries AS SELECT pg_temp.make_query(i) AS q FROM generate_series(5001, 5300) i;
CALL drop_indexes('items');
UPDATE items SET tag = 0 WHERE tag = 1 AND id % 7 > 0;
VACUUM FULL ANALYZE items;
CREATE INDEX items_idx ON items USING hnsw_ps (v l2_ops, tag);
SELECT recall < 0.9 AS misses_without_feedback FROM get_indexes('items') i, measure_recall(i, 10, filter => 'tag = 0');
RESET vsearch.recall_feedback;
SELECT count(*) FROM warmup_queries, LATERAL (SELECT FROM items WHERE tag = 0 ORDER BY v <-> q LIMIT 10) s;
SELECT feedback_factor > 1 AS is_adjusted FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass;
SELECT tag, recall >= 0.94 - 2 * standard_error AS meets_target
FROM get_indexes('items') i, generate_series(0, 2) tag, measure_recall(i, 10, filter => 'tag = ' || tag)
ORDER BY 1;

-- At 4 bits, a scanned group's confidence intervals never shorten a result, and a query that may
-- not approximate does not use them.  A low target makes them narrow.
CALL drop_indexes('items');
CREATE INDEX ON items USING hnsw_ps (v cosine_ops, tag) WITH (bits = 4, target_recall = 0.1);
SET enable_sort = off;
SET enable_seqscan = off;
SELECT clause, uses_index(query) AS is_indexed, actual.result = expected.result AS is_same, cardinality(actual.result)
FROM unnest(ARRAY['LIMIT (SELECT NULL::int)', 'LIMIT 100']) clause,
	 format('SELECT id FROM warmup_queries, LATERAL (SELECT id FROM items WHERE tag = 2 ORDER BY v <=> q %s) s', clause) query,
	 run_with_index('queries', NULL, query) actual, run_with_index('items', NULL, query) expected;
