-- The functions that run scaling experiments on sample graphs, compared with real indexes and plain
-- SQL.

\set low_degree_options 'WITH (m = 8, ef_construction = 24, build = incremental)'
CALL create_items(4000, 'make_gaussian(i, 24)', query_count => 300);
CREATE INDEX idx ON items USING hnsw_ps (v) :low_degree_options;
SET client_min_messages = warning;

CREATE TEMP TABLE measurements AS SELECT * FROM vsearch_scaling('idx', queries => 'queries');
SELECT n_rows, array_agg(recall ORDER BY recall) AS recalls FROM measurements GROUP BY 1 ORDER BY 1;

-- Invariants of every scaling experiment.
SELECT bool_and(ef_search > 10 AND nodes_read > ef_search AND distance_computations > nodes_read AND
				distance_computations < n_rows) AS are_costs_valid,
	   bool_and(exploration_share BETWEEN 0.5 AND 1) AS is_exploration_valid,
	   sum(hard_cost) > 1.1 * sum(easy_cost) AS are_quintiles_ordered,
	   bool_and(abs(recall_at_fixed_ef - recall) < 1e-6) FILTER (WHERE n_rows = 1000) AS is_tuned_at_min_size
FROM measurements;
SELECT bool_and(b.ef_search > a.ef_search AND b.distance_computations > a.distance_computations) AS cost_increases,
	   bool_and(b.lid > a.lid AND b.recall_at_fixed_ef < a.recall_at_fixed_ef AND
				b.build_distance_computations > 2 * a.build_distance_computations)
		   FILTER (WHERE b.n_rows > a.n_rows AND b.recall = a.recall) AS scales_with_size
FROM measurements a JOIN measurements b ON b.n_rows >= a.n_rows AND b.recall >= a.recall AND b <> a;

-- The largest size includes every row, so its LID equals the table's, and its recall and cost must
-- match the index's.
SELECT DISTINCT abs(lid / (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY vsearch_query_lid('items', 'v', q))
						   FROM queries) - 1) < 1e-6 AS is_same_lid
FROM measurements WHERE n_rows = 4000;
SELECT s.recall, abs(r.recall - s.recall) < recall_high - recall_low AS is_same_recall,
	   abs(r.distance_computations / s.distance_computations - 1) < 0.1 AS is_same_cost
FROM measurements s, vsearch_recall('idx', 10, ARRAY[round(s.ef_search)::int], 'queries') r
WHERE n_rows = 4000 ORDER BY 1;

-- The fits are least-squares regressions over those measurements.
SELECT recall, abs(c - slope) < 1e-6 AS c, abs(r2 - power_r2) < 1e-6 AS r2,
	   abs(r2_logarithmic - logarithmic_r2) < 1e-6 AS r2_logarithmic,
	   0 < c_low AND c_low < c AND c < c_high AND c_high < 1 AS is_in_interval,
	   abs(beta - (SELECT regr_slope(ln(distance_computations), ln(ef_search))
				   FROM measurements WHERE n_rows = 2000)) < 0.1 AS beta, regime
FROM vsearch_scaling_fit('idx', queries => 'queries')
JOIN (SELECT recall, regr_slope(ln(distance_computations), ln(n_rows)) AS slope,
			 regr_r2(ln(distance_computations), ln(n_rows)) AS power_r2,
			 regr_r2(distance_computations, ln(n_rows)) AS logarithmic_r2
	  FROM measurements GROUP BY 1) s USING (recall)
ORDER BY 1;

-- Without queries, an eighth of the rows are held out.  max_rows and maintenance_work_mem limit the
-- rest.
SELECT max_rows, array_agg(n_rows ORDER BY n_rows) AS sizes
FROM unnest('{800, 2000, 200000}'::int[]) max_rows, vsearch_scaling('idx', '{0.9}', max_rows => max_rows)
GROUP BY 1 ORDER BY 1;
SET maintenance_work_mem = '1MB';
SELECT max(n_rows) * pg_relation_size('idx') / 4000 BETWEEN 256 * 1024 AND 1024 * 1024 AS fits_in_memory
FROM vsearch_scaling('idx', '{0.9}');
RESET maintenance_work_mem;

SELECT count(DISTINCT s) AS result_count
FROM unnest('{1, 1, 2}'::int[]) seed, vsearch_scaling_fit('idx', '{0.9}', max_rows => 800, seed => seed) s;

-- With textbook => true, the search reads every node for which it computes a distance.
SELECT bool_and(nodes_read = distance_computations) AS reads_every_node
FROM vsearch_scaling('idx', max_rows => 800, textbook => true);

-- The recommended ef_search is the minimum that reaches the recall, within interpolation error.
SELECT target, k, n_rows, basis, ef_low <= ef_search AND ef_search <= ef_high AS is_in_interval,
	   (measure_recall(i, k, ef_search)).recall >= target - 0.005 AS is_sufficient,
	   (measure_recall(i, k, (0.8 * ef_search)::int)).recall < target AS is_necessary,
	   statement = format('SET vsearch.ef_search = %s;', ef_search) AS statement
FROM get_indexes('items') i, (VALUES (0.95, 10), (0.98, 50)) c (target, k),
	 vsearch_recommend_ef(index, target, k => k, queries => 'queries');

-- Forecasts for a smaller and a larger table, compared with real indexes of those sizes.
CREATE TEMP TABLE forecasts AS
SELECT r.* FROM unnest('{1000, 16000}'::int[]) n, vsearch_recommend_ef('idx', n_rows => n, queries => 'queries') r;
CREATE TEMP TABLE resized AS SELECT i AS id, make_gaussian(i, 24) AS v FROM generate_series(1, 16000) i;
CREATE INDEX resized_1000 ON resized USING hnsw_ps (v) :low_degree_options WHERE id <= 1000;
CREATE INDEX resized_16000 ON resized USING hnsw_ps (v) :low_degree_options;
SELECT n_rows, basis, abs(recall - 0.95) < 0.02 AS reaches_target,
	   abs(f.distance_computations / r.distance_computations - 1) < 0.2 AS is_same_cost
FROM forecasts f, vsearch_recall(('resized_' || n_rows)::regclass, 10, ARRAY[f.ef_search], 'queries') r;

-- This n_rows needs more than the maximum ef_search.
SELECT basis, statement FROM vsearch_recommend_ef('idx', n_rows => 9e18::bigint, queries => 'queries');

-- The cost model is fitted to experiments on a grid of options, so it must be reproducible from them.
CREATE INDEX grid_4_12 ON resized USING hnsw_ps (v) WITH (m = 4, ef_construction = 12) WHERE id <= 2400;
CREATE INDEX grid_4_48 ON resized USING hnsw_ps (v) WITH (m = 4, ef_construction = 48) WHERE id <= 2400;
CREATE INDEX grid_8_12 ON resized USING hnsw_ps (v) WITH (m = 8, ef_construction = 12) WHERE id <= 2400;
CREATE INDEX grid_8_48 ON resized USING hnsw_ps (v) WITH (m = 8, ef_construction = 48) WHERE id <= 2400;
CREATE TEMP TABLE model AS SELECT * FROM vsearch_cost_model('grid_4_12', '{4, 8}', '{12, 48}');
CREATE TEMP VIEW grid AS
SELECT format('grid_%s_%s', m, ef)::regclass AS index, ln(2 * m) AS log_m, ln(ef) AS log_ef
FROM unnest('{4, 8}'::int[]) m, unnest('{12, 48}'::int[]) ef;

-- The grid is balanced, so each coefficient is a simple slope.
SELECT abs(alpha - regr_slope(c, -ln(1 - recall))) < 1e-6 AS alpha,
	   abs(gamma1 + regr_slope(c, log_ef)) < 1e-6 AS gamma1,
	   abs(gamma2 + regr_slope(c, log_m)) < 1e-6 AS gamma2,
	   abs(avg(c0 - alpha * ln(1 - recall) - gamma1 * log_ef - gamma2 * log_m - c)) < 1e-6 AS c0,
	   abs(r2_c - regr_r2(c, -alpha * ln(1 - recall) - gamma1 * log_ef - gamma2 * log_m)) < 1e-6 AS r2_c,
	   abs(model.beta - avg(f.beta)) < 1e-6 AS beta
FROM model, grid, vsearch_scaling_fit(index) f
GROUP BY alpha, gamma1, gamma2, r2_c, model.beta;
SELECT abs(avg(cost - fitted)) < 1e-6 AS is_unbiased, abs(min(r2_build) - regr_r2(cost, fitted)) < 1e-6 AS r2_build,
	   min(r2_build) > 0.9 AS is_close_fit
FROM model, grid, vsearch_scaling(index, '{0.9}'), ln(build_distance_computations / n_rows) cost,
	 LATERAL (SELECT kappa + beta_build * log_ef + (c0_build + gamma2_build * log_m) * ln(n_rows)) f (fitted);
DROP VIEW grid;

-- Advice is ordered by total_cost, and an insert-heavy workload favors a graph that is cheaper to
-- build.
CREATE TEMP TABLE advice AS
SELECT inserts, a.*
FROM unnest('{0, 100}'::int[]) inserts,
	 vsearch_advise('idx', inserts_per_query => inserts, max_rows => 2000, queries => 'queries')
	 WITH ORDINALITY a;
SELECT inserts, array_agg(DISTINCT m) AS m, array_agg(DISTINCT ef_construction) AS ef_construction, count(*),
	   array_agg(ordinality ORDER BY total_cost) = '{1,2,3,4,5,6,7,8,9}' AS is_ordered,
	   bool_and(abs(total_cost / (query_cost + inserts * insertion_cost) - 1) < 1e-9) AS is_total_consistent,
	   min(m) FILTER (WHERE ordinality = 1) AS best_m
FROM advice GROUP BY 1 ORDER BY 1;

-- The recommended statement builds an index of the predicted size, which reaches the target recall
-- at the predicted ef_search.
SELECT statement, bytes, ef_search FROM advice WHERE (inserts, m, ef_construction) = (0, 16, 24) \gset
\echo :statement
:statement
SELECT abs(pg_relation_size(index) / :bytes.0 - 1) < 0.1 AS is_same_size,
	   (measure_recall(i, 10, :ef_search)).recall BETWEEN 0.93 AND 0.985 AS reaches_target
FROM get_indexes('items') i;

-- On a circle LID is constant, and no search needs an ef_search above k.
RESET client_min_messages;
CALL create_items(4000, 'scale_to_norm(make_gaussian(i, 2), 1)');
CREATE INDEX idx ON items USING vamana_ps (v cosine_ops);
SELECT DISTINCT ef_search, round(lid) AS lid FROM vsearch_scaling('idx', '{0.8}');
SELECT regime FROM vsearch_scaling_fit('idx', '{0.8}');
SELECT DISTINCT ef_search FROM vsearch_advise('idx', target_recall => 0.8, max_rows => 800);

-- Inner product has the same LID as L2, and NULL rows are ignored.
CALL create_items(1000, 'CASE WHEN i % 10 <> 0 THEN make_gaussian(i, 8, 1, 1) END', 'make_gaussian(i, 8)');
CREATE INDEX idx ON items USING hnsw_ps (v ip_ops);
SELECT n_rows, abs(lid / (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY vsearch_query_lid('items', 'v', q))
						  FROM queries) - 1) < 1e-6 AS is_same_lid
FROM vsearch_scaling('idx', '{0.9}', queries => 'queries') ORDER BY 1 DESC LIMIT 1;
