-- Live feedback, vsearch_stat_indexes, and a calibration with given queries.

-- Whether the planner would choose an index on so small a table does not matter here.
SET client_min_messages = warning;

-- The rows lie in 20 clusters, near a subspace of 12 dimensions.  The queries lie between the
-- clusters and far from that subspace, so calibration on the rows underestimates their difficulty.
CREATE FUNCTION pg_temp.make_row(i int) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT CASE WHEN n <= 12 THEN 4 * sample_normal(-1 - i % 20, n) + sample_normal(i, n)
						 ELSE 0.2 * sample_normal(i, n) END
			 FROM generate_series(1, 48) n);
CREATE FUNCTION pg_temp.make_query(i int) RETURNS real[] IMMUTABLE
RETURN make_gaussian(i, 12, 0.4) || make_gaussian(-i, 36, 2);
CALL create_items(3000, 'pg_temp.make_row(i)', 'pg_temp.make_query(i)', 150);
CREATE TEMP TABLE warmup_queries AS SELECT pg_temp.make_query(i) AS q FROM generate_series(5001, 5300) i;
CREATE TEMP TABLE row_queries AS SELECT pg_temp.make_row(i) AS q FROM generate_series(6001, 6300) i;
CALL create_indexes('items', 'WITH (target_recall = 0.95)', $$method <> 'linf_subset'$$);

CREATE PROCEDURE pg_temp.run_queries(i indexes, queries text, row_limit int = 10) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off AS $$
BEGIN
	CALL drop_indexes(i.tbl, i.index);
	EXECUTE format('SELECT count(*) FROM %s, LATERAL (SELECT FROM %s ORDER BY v %s q LIMIT %s) s',
				   queries, i.tbl, i.operator, row_limit);
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

CREATE FUNCTION pg_temp.get_statistics(i regclass) RETURNS vsearch_stat_indexes
RETURN (SELECT s FROM vsearch_stat_indexes s WHERE index = i);

-- The limits allow for the sampling error of 150 queries.
CREATE FUNCTION pg_temp.test_feedback(i indexes, OUT misses_without_feedback boolean, OUT meets_target boolean,
									  OUT is_reported boolean, OUT returns_to_factor_1 boolean)
LANGUAGE plpgsql AS $$
DECLARE
	m record;
BEGIN
	SET LOCAL vsearch.recall_feedback = off;
	misses_without_feedback := (measure_recall(i, 10)).recall < 0.92;
	SET LOCAL vsearch.recall_feedback = on;
	CALL pg_temp.run_queries(i, 'warmup_queries');
	PERFORM vsearch_stat_reset(i.index);
	m := measure_recall(i, 10);
	meets_target := m.recall >= 0.94 - 2 * m.standard_error;
	is_reported := abs((pg_temp.get_statistics(i.index)).recall - m.recall) <= 0.015 + 2 * m.standard_error;
	CALL pg_temp.run_queries(i, 'row_queries');
	returns_to_factor_1 := (pg_temp.get_statistics(i.index)).feedback_factor < 1.5;
END $$;

SELECT method, bool_or(misses_without_feedback) AS misses_without_feedback, bool_and(meets_target) AS meets_target,
	   bool_and(is_reported) AS is_reported, bool_and(returns_to_factor_1) AS returns_to_factor_1
FROM get_indexes('items') i, pg_temp.test_feedback(i) GROUP BY method ORDER BY method;

--
-- The counters
--
CALL drop_indexes('items');
CREATE INDEX items_idx ON items USING vamana_ps (v cosine_ops);
CREATE TEMP VIEW counters AS
SELECT queries, sampled_queries, exact_scans, nodes_read > 0 AS has_reads,
	   recall_low <= recall AND recall <= recall_high AS has_recall, feedback_factor > 1 AS is_adjusted
FROM vsearch_stat_indexes WHERE index::text = 'items_idx';
CREATE PROCEDURE pg_temp.run_hard_queries(query_count int = 40) LANGUAGE plpgsql AS $$
DECLARE
	i indexes := get_indexes('items');
BEGIN
	CALL pg_temp.run_queries(i, format('(TABLE warmup_queries LIMIT %s) w', query_count));
END $$;
TABLE counters;

-- A fixed ef_search is counted, but neither sampled nor adjusted.  An exact query has recall 1.
SET vsearch.ef_search = 10;
CALL pg_temp.run_hard_queries();
RESET vsearch.ef_search;
TABLE counters;
SET vsearch.target_recall = 1;
CALL pg_temp.run_hard_queries();
RESET vsearch.target_recall;
TABLE counters;
SELECT recall, recall_low FROM pg_temp.get_statistics('items_idx');

-- The queries of a measurement are not counted.
SELECT now() AS before_reset \gset
SELECT vsearch_stat_reset();
SELECT stats_reset >= :'before_reset' AS is_recent FROM pg_temp.get_statistics('items_idx');
SELECT recall AS initial_recall FROM vsearch_recall('items_idx', queries => 'queries') \gset
SELECT :initial_recall < 0.92 AS is_below_target;
TABLE counters;

SET vsearch.recall_feedback = frozen;
CALL pg_temp.run_hard_queries();
RESET vsearch.recall_feedback;
TABLE counters;
CALL pg_temp.run_hard_queries();
TABLE counters;
CALL pg_temp.run_hard_queries(300);

-- What has been learned survives a reset of the counters, and REINDEX.
SELECT vsearch_stat_reset('items_idx');
REINDEX INDEX items_idx;
TABLE counters;
SELECT recall > 0.92 AS is_adjusted FROM vsearch_recall('items_idx', queries => 'queries');

-- It applies neither to another target, nor to a session that turns feedback off.
SET vsearch.target_recall = 0.951;
SELECT recall > 0.92 AS is_adjusted FROM vsearch_recall('items_idx', queries => 'queries');
RESET vsearch.target_recall;
SET vsearch.recall_feedback = off;
SELECT recall > 0.92 AS is_adjusted FROM vsearch_recall('items_idx', queries => 'queries');
RESET vsearch.recall_feedback;
SELECT vsearch_feedback_reset('items_idx');
TABLE counters;

-- A partitioned index has the sum of its partitions' counters.
CREATE TEMP TABLE parts (LIKE items) PARTITION BY HASH (id);
CREATE TEMP TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TEMP TABLE parts_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts SELECT * FROM items WHERE id <= 400;
CREATE INDEX parts_idx ON parts USING linf_subset (v);
SET enable_seqscan = off;
SELECT id FROM parts ORDER BY v <|> pg_temp.make_row(7) LIMIT 1;
RESET enable_seqscan;
SELECT index, queries, recall FROM vsearch_stat_indexes WHERE index::text LIKE 'parts%' ORDER BY 1;
SELECT vsearch_stat_reset('parts_idx');
SELECT sum(queries) FROM vsearch_stat_indexes WHERE index::text LIKE 'parts%';

--
-- Privileges and errors
--
CREATE ROLE regress_feedback_user;
SET ROLE regress_feedback_user;
SELECT count(*), count(queries) FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass;
SELECT vsearch_stat_reset();
SELECT vsearch_feedback_reset('items_idx');
RESET ROLE;
GRANT pg_monitor TO regress_feedback_user;
SET ROLE regress_feedback_user;
SELECT count(*), count(queries) FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass;
RESET ROLE;
DROP ROLE regress_feedback_user;
SELECT vsearch_stat_reset('items');
SELECT vsearch_stat_reset('pg_class_oid_index');
SELECT vsearch_feedback_reset(NULL);
ALTER INDEX items_idx SET (query_calibration = 'K''); --');

--
-- A calibration with given queries survives every kind of rebuild, until the next calibration.
--
CALL drop_indexes('items');
CALL create_indexes('items', 'WITH (target_recall = 0.95)', $$metric = 'cosine'$$);
CREATE TEMP VIEW recalls AS
SELECT method, recall > 0.92 AS meets_target, reloptions::text LIKE '%query_calibration%' AS has_option
FROM get_indexes('items') JOIN pg_class ON oid = index, vsearch_recall(index, queries => 'queries') ORDER BY 1;
TABLE recalls;
SELECT count(*) FROM get_indexes('items'), vsearch_calibrate(index, 'warmup_queries');
REINDEX TABLE items;
TABLE recalls;
VACUUM FULL items;
TABLE recalls;
SELECT count(*) FROM get_indexes('items'), vsearch_calibrate(index);
REINDEX TABLE items;
TABLE recalls;

--
-- etar_scan notices harder queries whose distances and reads are the same as before.
--
-- The rows vary little in the last 24 coordinates.  A hard query is largest there, so its head omits
-- many of the coordinates that matter.  At this target, the stopping rule always reranks two tiers.
DROP VIEW recalls;
CALL create_items(3000, 'make_gaussian(i, 24) || make_gaussian(-i, 24, 0.02)',
				  'make_gaussian(i, 24, 0.1) || make_gaussian(-i, 24)', 150);
CREATE TEMP TABLE easy_queries AS
SELECT make_gaussian(i, 24) || make_gaussian(-i, 24, 0.02) AS q FROM generate_series(6001, 6300) i;

CREATE INDEX items_idx ON items USING etar_scan (v ip_ops) WITH (target_recall = 0.85);

-- Scales q so that the tenth row that the index returns has a distance between -2 and -1.
CREATE FUNCTION pg_temp.normalize_query(q real[]) RETURNS real[] LANGUAGE sql
SET enable_seqscan = off SET vsearch.recall_feedback = off AS $$
	SELECT ARRAY(SELECT x * (1 + sample_uniform(hashfloat4(q[1]), 1)) / -max(d) FROM unnest(q) x)
	FROM (SELECT v <#> q AS d FROM items ORDER BY d LIMIT 10) s
$$;
UPDATE queries SET q = pg_temp.normalize_query(q);
UPDATE easy_queries SET q = pg_temp.normalize_query(q);
CREATE PROCEDURE pg_temp.run_table(queries text) LANGUAGE plpgsql AS $$
DECLARE
	i indexes := get_indexes('items');
BEGIN
	PERFORM vsearch_stat_reset(i.index);
	CALL pg_temp.run_queries(i, queries);
END $$;

CALL pg_temp.run_table('easy_queries');
CALL pg_temp.run_table('easy_queries');
SELECT sampled_queries < 10 AS is_converged, feedback_factor FROM pg_temp.get_statistics('items_idx');
SET vsearch.recall_feedback = frozen;
SELECT recall < 0.75 AS is_below_target FROM get_indexes('items') i, measure_recall(i, 10);
RESET vsearch.recall_feedback;
CALL pg_temp.run_table('queries');
SELECT sampled_queries > 50 AS is_learning FROM pg_temp.get_statistics('items_idx');
SELECT recall >= 0.84 - 2 * standard_error AS meets_target FROM get_indexes('items') i, measure_recall(i, 10);
