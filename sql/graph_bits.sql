-- The option "bits" of the graph indexes.  Narrow codes change the size of an index and the number
-- of rechecks, but not the order or the recall of its results.

CALL create_items(50, 'make_gaussian(i, 4)');
SELECT bits, string_agg(DISTINCT try_statement(format(
		   'CREATE INDEX ON items USING %s (v) WITH (bits = %s)', method, bits)), E'\n') AS result
FROM unnest('{0, 2, 4, 6, 8, 16, 32}'::int[]) bits, methods
WHERE is_graph GROUP BY bits ORDER BY bits;

CREATE FUNCTION pg_temp.check_widths(k int = 10, recall float8 = 0.95, ef int = NULL, reinsert_count int = 600)
RETURNS TABLE (bits int, after_build text, after_insert text, full_scan text) LANGUAGE plpgsql AS $$
BEGIN
	CREATE TEMP TABLE all_items AS TABLE items;
	FOREACH bits IN ARRAY '{4, 8}'::int[] LOOP
		CALL drop_indexes('items');
		TRUNCATE items;
		INSERT INTO items TABLE all_items;
		SELECT * INTO after_build, after_insert
		FROM check_build_and_insert(k, recall, ef, 'is_graph', format('WITH (bits = %s)', bits), reinsert_count);
		full_scan := check_full_scan('items');
		RETURN NEXT;
	END LOOP;
	DROP TABLE all_items;
END $$;

-- Returns the mean of an EXPLAIN ANALYZE property of the top-k node over "queries".
CREATE FUNCTION pg_temp.explain_mean(property text, k int) RETURNS float8 LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE format('EXPLAIN (ANALYZE, FORMAT JSON)
		SELECT id FROM queries, LATERAL (SELECT id FROM items ORDER BY v <-> q LIMIT %s) s', k) INTO plan;
	RETURN jsonb_path_query_first(plan, format('strict $.**.%s', to_json(property))::jsonpath);
END $$;

CALL create_items(2000, 'make_gaussian(i, 16)', query_count => 30);
SELECT * FROM pg_temp.check_widths();

-- In three dimensions, many rows are closer to each other than to their codes.  Calibration
-- must find the larger ef_search that this requires.
CALL create_items(2000, 'make_gaussian(i, 3)', query_count => 30);
CALL create_indexes('items', 'WITH (bits = 4)', 'is_graph');
SELECT DISTINCT find_violations(i, 10, 0.95, 0, 'true') FROM get_indexes('items') i;

-- Clusters whose radius ranges from above the error of a 4-bit code to below that of an 8-bit code.
-- In the smaller ones the codes say nothing about the order, and many distinct rows have equal codes.
CREATE TEMP TABLE centers AS
SELECT c, make_gaussian(-1 - c, 32) AS center, 0.3 / 5 ^ c AS radius FROM generate_series(0, 5) c;
CALL create_items(2400, '(SELECT add_noise(center, i, radius) FROM centers WHERE c = i % 6)', query_count => 36);
SELECT * FROM pg_temp.check_widths(reinsert_count => 1200);

-- The same for one cluster that has too few rows to affect calibration.
CALL create_items(4000, $$CASE WHEN i > 1000000 OR i % 25 = 0 THEN add_noise(make_gaussian(-1, 16), i, 0.01)
							   ELSE make_gaussian(i, 16) END$$, query_count => 30);
CALL create_indexes('items', 'WITH (bits = 4)', 'is_graph');
SELECT check_indexes('items');

-- Duplicates, rows that differ in the last bit, zero vectors and NULLs.
CALL create_items(1500, $$CASE WHEN i > 1000000 OR i % 2 = 0 THEN make_gaussian(i, 16)
							   WHEN i % 101 = 0 THEN NULL
							   WHEN i % 103 = 0 THEN make_zeros(16)
							   ELSE add_noise(make_gaussian(-1 - i % 7, 16), i, 1e-7 * (i % 3)) END$$,
				  query_count => 30);
SELECT * FROM pg_temp.check_widths();

-- Magnitudes from 1e-35 to 1e35.
CALL create_items(300, 'make_gaussian(i, 8, 10::float8 ^ (i % 71 - 35))', query_count => 10);
SELECT * FROM pg_temp.check_widths(recall => 0, ef => 20);

-- Filters, a large k, a high target, the plain index scan, and VACUUM.
CALL create_items(3000, 'make_gaussian(i, 16)', query_count => 30);
CALL create_indexes('items', 'WITH (bits = 4)', 'is_graph');
SELECT check_indexes('items', filter => 'id % 5 = 0'), check_indexes('items', k => 100, recall => 0.95, ef => 200);
SET vsearch.target_recall = 0.99;
SELECT method, metric, recall FROM get_indexes('items') i, measure_recall(i, 10)
WHERE recall < 0.98 - 2 * standard_error;
RESET vsearch.target_recall;
SET vsearch.filter_strategy = off;
SELECT check_indexes('items');
RESET vsearch.filter_strategy;
DELETE FROM items WHERE id % 3 = 0;
VACUUM items;
SELECT check_indexes('items'), * FROM count_entries('items');

-- A target of 1 uses the worst-case bounds, and so misses no row.
SET vsearch.target_recall = 1;
SELECT DISTINCT recall, unordered_count FROM get_indexes('items') i, measure_recall(i, 100);
RESET vsearch.target_recall;

-- The default is 16 bits up to 256 dimensions and 8 above, also if the index is created empty.
CREATE TEMP TABLE sizes (dims int, bits text, size bigint);
DO $$
DECLARE
	c record;
BEGIN
	FOR c IN SELECT * FROM unnest('{256, 257}'::int[]) dims, unnest('{"", "WITH (bits = 8)", "WITH (bits = 16)"}'::text[]) bits LOOP
		CALL create_items(0, 'NULL', query_count => 0);
		CALL create_indexes('items', c.bits, $c$method = 'vamana_ps' AND metric = 'l2'$c$);
		CALL add_items(1, 60, format('make_gaussian(i, %s)', c.dims));
		INSERT INTO sizes VALUES (c.dims, c.bits, pg_relation_size('items_vamana_ps_l2'));
	END LOOP;
END $$;
SELECT dims, s.bits FROM sizes d JOIN sizes s USING (dims, size) WHERE d.bits = '' AND s.bits <> '' ORDER BY dims;

-- A change of bits takes effect at the next rebuild.  Few rows besides the results are rechecked.
CALL create_items(2000, 'make_gaussian(i, 16) || make_zeros(368)', query_count => 20);
CALL create_indexes('items', 'WITH (bits = 16)', $$method = 'hnsw_ps' AND metric = 'l2'$$);
SELECT pg_relation_size('items_hnsw_ps_l2') AS size_at_16_bits \gset
ALTER INDEX items_hnsw_ps_l2 SET (bits = 8);
SELECT pg_temp.explain_mean('Rechecks', 10) < 5 AS has_16_bits;
REINDEX TABLE items;
SELECT round(pg_relation_size('items_hnsw_ps_l2') / :size_at_16_bits.0, 1) AS relative_size,
	   pg_temp.explain_mean('Rechecks', 10) BETWEEN 10 AND 12 AS has_few_rechecks;
ALTER INDEX items_hnsw_ps_l2 SET (bits = 4);
CALL add_items(2001, 2020, 'make_gaussian(i, 16) || make_zeros(368)');
SELECT check_indexes('items');
REINDEX TABLE items;
SELECT round(pg_relation_size('items_hnsw_ps_l2') / :size_at_16_bits.0, 1) AS relative_size,
	   pg_temp.explain_mean('Rechecks', 10) BETWEEN 10 AND 20 AS has_few_rechecks;

-- vsearch_advise recommends narrow codes only if the index would otherwise exceed the cache, and
-- predicts their size.
ALTER INDEX items_hnsw_ps_l2 SET (bits = 16);
REINDEX TABLE items;
SET effective_cache_size = '1GB';
SELECT statement !~ 'bits = 16, ' AS changes_bits FROM vsearch_advise('items_hnsw_ps_l2', max_rows => 1000) LIMIT 1;
SET effective_cache_size = '2200kB';
SELECT statement, bytes FROM vsearch_advise('items_hnsw_ps_l2', max_rows => 1000)
WHERE (m, ef_construction) = (16, 64) \gset
RESET effective_cache_size;
SELECT :'statement' ~ 'bits = (4|8), ' AS changes_bits;
:statement
SELECT abs(pg_relation_size('items_hnsw_ps_l2') / :bytes.0 - 1) < 0.1 AS is_predicted_size, advice
FROM vsearch_index_status('items_hnsw_ps_l2');

-- vsearch_indexes names the option if the codes are too coarse for the rows.
CALL create_items(6000, 'add_noise(make_gaussian(-1 - i % 2, 16), i, 0.05)', query_count => 1);
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (bits = 4, m = 2, target_recall = 0.99);
SELECT advice FROM vsearch_index_status('idx');

-- Equal vectors still share a node.
CALL create_items(3000, 'make_gaussian(i % 10, 64)', query_count => 10);
CALL create_indexes('items', 'WITH (bits = 4)', 'is_graph');
CALL add_items(3001, 4000, 'make_gaussian(i % 10, 64)');
SELECT max(pg_relation_size(index)) < 100000 AS is_small, check_indexes('items') FROM get_indexes('items');
