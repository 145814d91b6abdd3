-- Calibration and vsearch_recall must exclude the duplicates of a stored row that serves as a query.
-- Otherwise the index misses its target on queries that have no duplicates, and reports success.

-- Compares the brute-force recall of "queries" with the target, 0.85, and with the interval that
-- vsearch_recall derives from stored rows.  The margin, 0.06, is two standard errors of the recall
-- of 150 queries at that target.
CREATE FUNCTION pg_temp.check_recall(t regclass, k int)
RETURNS TABLE (method name, metric name, meets_target boolean, is_in_interval boolean)
LANGUAGE sql AS $$
	SELECT i.method, i.metric, m.recall >= 0.85 - 0.06,
		   m.recall BETWEEN r.recall_low - 0.06 AND r.recall_high + 0.06
	FROM get_indexes(t) i, measure_recall(i, k) m, vsearch_recall(i.index, k, sample => 150) r
$$;
SET client_min_messages = warning;

-- Three near-duplicates of each vector.  A low target and a low m make misses frequent enough to
-- measure in a small table.
CALL create_items(1500, 'add_noise(make_gaussian(i % 500, 32), -i, 0.1)', 'make_gaussian(i, 32)', 150);
CALL create_indexes('items', 'WITH (m = 8, target_recall = 0.85)',
					$$(method, metric) IN (('hnsw_ps', 'l2'), ('hnsw_ps', 'ip'), ('vamana_ps', 'cosine'))$$);
SELECT * FROM pg_temp.check_recall('items', 1);

-- The same, with trials on insert, after VACUUM and on demand.
CALL drop_indexes('items', 'items_hnsw_ps_l2');
TRUNCATE items;
CALL add_items(1, 1500, 'add_noise(make_gaussian(i % 500, 32), -i, 0.1)');
SELECT * FROM pg_temp.check_recall('items', 1);
DELETE FROM items WHERE id % 500 < 200;
VACUUM items;
SELECT * FROM pg_temp.check_recall('items', 1);
SELECT FROM vsearch_calibrate('items_hnsw_ps_l2');
SELECT * FROM pg_temp.check_recall('items', 1);

-- More near-duplicates than k.  A low rho makes the recall of etar_scan depend on the rerank count.
CALL create_items(2400, 'add_noise(make_gaussian(i % 200, 64), -i, 0.01)', 'make_gaussian(i, 64)', 150);
CALL create_indexes('items', 'WITH (rho = 0.3, target_recall = 0.85)',
					$$method = 'etar_scan' AND metric = 'cosine'$$);
SELECT * FROM pg_temp.check_recall('items', 10);

-- More exact copies than the first neighbor lists of vsearch_recall allow for.
CALL create_items(2400, 'make_gaussian(i % 120, 64)', 'make_gaussian(i, 64)', 150);
CALL create_indexes('items', 'WITH (rho = 0.3, target_recall = 0.85)',
					$$method = 'etar_scan' AND metric IN ('l2', 'ip')$$);
SELECT * FROM pg_temp.check_recall('items', 10);
