-- Neither deleted rows nor the trials that used them may determine ef_search or a measured recall.
SET client_min_messages = warning;

-- Compares the brute-force recall of "queries" with the target, 0.9, and with the interval that
-- vsearch_recall derives from stored rows.  The margins are about three standard errors.
CREATE FUNCTION pg_temp.check_recall(t regclass)
RETURNS TABLE (method name, metric name, meets_target boolean, is_in_interval boolean)
LANGUAGE sql AS $$
	SELECT i.method, i.metric, m.recall >= 0.9 - 0.025,
		   m.recall BETWEEN r.recall_low - 0.02 AND r.recall_high + 0.02
	FROM get_indexes(t) i, measure_recall(i, 10) m, vsearch_recall(i.index, sample => 200) r
$$;

-- An update replaces vectors of 2 intrinsic dimensions with much harder ones.  A low m makes misses
-- frequent in a small table.
CALL create_items(2500, 'make_gaussian(i, 2) || make_zeros(30)', 'make_gaussian(i, 32)', 200);
CALL create_indexes('items', 'WITH (m = 8, target_recall = 0.9)',
					$$(method, metric) IN (('hnsw_ps', 'cosine'), ('vamana_ps', 'cosine'))$$);
UPDATE items SET v = make_gaussian(id, 32);
SELECT * FROM pg_temp.check_recall('items');
SELECT FROM vsearch_calibrate('items_hnsw_ps_cosine');
SELECT * FROM pg_temp.check_recall('items');
VACUUM items;
SELECT * FROM pg_temp.check_recall('items');

-- An update moves each vector slightly.  A search for a row must not be guided by its old version.
CALL create_items(1500, 'make_gaussian(i, 32)', query_count => 200);
CREATE INDEX items_idx ON items USING hnsw_ps (v) WITH (m = 4);
UPDATE items SET v = add_noise(v, -id, 0.1);
SELECT m.recall BETWEEN r.recall_low - 0.04 AND r.recall_high + 0.04 AS is_in_interval
FROM get_indexes('items') i, measure_recall(i, 10, 10) m, vsearch_recall(i.index, ef_search => '{10}') r;

-- Repeated repairs must not thin out a graph.  It stays about as good as a new one.
CALL create_items(6000, 'add_noise(make_gaussian(i % 151, 32), -i, 0.7)', query_count => 200);
CREATE INDEX items_idx ON items USING vamana_ps (v);
SELECT format('DELETE FROM items WHERE sample_uniform(id, %s) < 0.2', round), 'VACUUM items'
FROM generate_series(1, 10) round \gexec
SELECT m.recall AS repaired_recall FROM get_indexes('items') i, measure_recall(i, 10, 10) m \gset
SELECT check_indexes('items');
REINDEX INDEX items_idx;
SELECT :repaired_recall > m.recall - 0.04 AS is_close FROM get_indexes('items') i, measure_recall(i, 10, 10) m;
