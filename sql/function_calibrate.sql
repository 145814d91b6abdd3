-- vsearch_calibrate, and the columns of the view vsearch_indexes.

-- Feedback would compensate for a poor calibration.
SET vsearch.recall_feedback = off;

CALL create_items(2000, $$CASE WHEN i <= 10 THEN NULL WHEN i <= 100 THEN make_gaussian(0, 16)
						  ELSE make_gaussian(i, 16) END$$, query_count => 200);
CALL create_indexes('items', 'WITH (m = 8, ef_construction = 24)', 'is_graph');
CREATE INDEX ON items (id);
CREATE TEMP VIEW index_status AS
SELECT s.* FROM vsearch_indexes s JOIN pg_class c ON c.oid = index WHERE relnamespace = pg_my_temp_schema();

SELECT index, method, operator, dimensions, n_rows, bytes = pg_relation_size(index) AS bytes, target_recall,
	   calibrated_rows, advice
FROM index_status ORDER BY index::text COLLATE "C";
CALL drop_indexes('items', kept_index => 'items_hnsw_ps_l2');

-- The column ef_search is the fixed value that gives the recall of a query in this session.
SELECT ef_search AS ef FROM index_status \gset
SELECT abs((measure_recall(i, 10, :ef)).recall - recall) < 0.01 AS is_same,
	   (measure_recall(i, 10, :ef * 2 / 3)).recall < recall - 0.01 AS is_lower_at_lower_ef
FROM get_indexes('items') i, measure_recall(i, 10);
SET vsearch.target_recall = 0.99;
SELECT target_recall, ef_search > :ef AS has_higher_ef FROM index_status;
SET vsearch.target_recall = 1;
SELECT target_recall, ef_search, advice FROM index_status;
SET vsearch.target_recall = 0.99999;
SELECT advice FROM index_status;
RESET vsearch.target_recall;
ALTER INDEX items_hnsw_ps_l2 SET (ef_search = 77);
SELECT ef_search, advice FROM index_status;
ALTER INDEX items_hnsw_ps_l2 RESET (ef_search);

-- n_rows, which includes NULLs and duplicates, is approximate after inserts, and exact after VACUUM
-- or calibration.
CALL add_items(2001, 5000,
			   'CASE i % 3 WHEN 0 THEN NULL WHEN 1 THEN make_gaussian(0, 16) ELSE make_gaussian(i, 16) END');
SELECT n_rows BETWEEN 4750 AND 5250 AS is_close, calibrated_rows BETWEEN 4500 AND n_rows AS is_recent FROM index_status;
DELETE FROM items WHERE id % 5 = 0;
VACUUM items;
SELECT n_rows, calibrated_rows FROM index_status;
CALL add_items(5001, 5100, 'make_gaussian(i, 16)');
BEGIN;
SELECT vsearch_calibrate('items_hnsw_ps_l2');
ROLLBACK;
SELECT n_rows, calibrated_rows, check_indexes('items') FROM index_status;

-- Queries that are far from the subspace of the rows need a higher ef_search than the rows do.
CALL create_items(3000, 'make_gaussian(i, 6) || make_gaussian(-i, 26, 0.1)',
				  'make_gaussian(i, 6, 0.2) || make_gaussian(-i, 26, 3)', 200);
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (m = 6, ef_construction = 24);
CREATE TEMP TABLE calibration_queries AS TABLE queries;
TRUNCATE queries;
INSERT INTO queries SELECT make_gaussian(i, 6, 0.2) || make_gaussian(-i, 26, 3)
FROM generate_series(2000001, 2000200) i;
CREATE TEMP VIEW reaches_target AS
SELECT recall > 0.94 - 2 * standard_error AS reaches_target FROM get_indexes('items') i, measure_recall(i, 10);
TABLE reaches_target;

-- The report recommends calibration with the queries, and that also holds for other queries of the
-- same distribution.
SELECT substring(vsearch_scaling_report('idx', max_rows => 800,
										queries => 'calibration_queries') FROM 'SELECT.*') AS statement \gset
\echo :statement
:statement
TABLE reaches_target;

-- The calibration remains in effect as the index grows, until the next call of vsearch_calibrate.
CALL add_items(3001, 6000, 'make_gaussian(i, 6) || make_gaussian(-i, 26, 0.1)');
TABLE reaches_target;
SELECT vsearch_calibrate('idx');
TABLE reaches_target;
DROP VIEW reaches_target;

SELECT try_statement($$SET TRANSACTION READ ONLY; SELECT vsearch_calibrate('idx')$$);
UPDATE calibration_queries SET q = q[1:3];
SELECT try_statement($$SELECT vsearch_calibrate('idx', 'calibration_queries')$$);

-- Minimal inputs: one query, with no rows and with one row.
DELETE FROM calibration_queries WHERE ctid <> (SELECT min(ctid) FROM calibration_queries);
CALL create_items(0, 'make_gaussian(i, 3)');
CREATE INDEX idx ON items USING hnsw_ps (v);
SELECT vsearch_calibrate('idx', 'calibration_queries');
SELECT dimensions, n_rows, calibrated_rows FROM index_status;
CALL add_items(1, 1, 'make_gaussian(i, 3)');
SELECT vsearch_calibrate('idx', 'calibration_queries');
SELECT dimensions, n_rows, calibrated_rows, check_indexes('items') FROM index_status;

-- The advice for an index that is mostly free space.
CALL create_items(2000, 'make_gaussian(i, 2) || make_zeros(2500)', query_count => 0);
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (m = 2, ef_construction = 4);
DELETE FROM items WHERE id > 20;
VACUUM items;
SELECT advice FROM index_status;
REINDEX INDEX idx;
SELECT advice FROM index_status;
DROP TABLE items;

-- A partitioned index reports the sums over its partitions, and their maximum ef_search.
CREATE TEMP TABLE partitioned (id int, v real[]) PARTITION BY RANGE (id);
CREATE TEMP TABLE low_part PARTITION OF partitioned FOR VALUES FROM (0) TO (100);
CREATE TEMP TABLE high_part PARTITION OF partitioned DEFAULT;
INSERT INTO partitioned SELECT i, make_gaussian(i, 4) FROM generate_series(0, 249) i;
CREATE INDEX partitioned_v ON ONLY partitioned USING vamana_ps (v);
SELECT index, n_rows, advice FROM index_status;
DROP INDEX partitioned_v;
CREATE INDEX partitioned_v ON partitioned USING vamana_ps (v);
SELECT vsearch_calibrate('partitioned_v');
ALTER INDEX low_part_v_idx SET (ef_search = 500);
SELECT index, n_rows, calibrated_rows, ef_search = 500 AS is_max_ef,
	   bytes = sum(pg_relation_size(index)) OVER () AS is_total_size
FROM index_status ORDER BY n_rows;

-- calibrated_rows changes only when a calibration trial runs, and linf_subset runs none.
CALL create_items(100, 'make_gaussian(i, 4)', query_count => 0);
CREATE INDEX idx ON items USING linf_subset (v);
CALL add_items(101, 200, 'make_gaussian(i, 4)');
DELETE FROM items WHERE id <= 50;
VACUUM items;
SELECT vsearch_calibrate('idx');
SELECT n_rows, calibrated_rows FROM vsearch_indexes WHERE index = 'idx'::regclass;

-- A graph that has only NULL rows has no node for a calibration trial.
CALL create_items(100, 'NULL::real[]', query_count => 0);
CREATE INDEX idx ON items USING hnsw_ps (v);
SELECT vsearch_calibrate('idx');
SELECT n_rows, calibrated_rows FROM vsearch_indexes WHERE index = 'idx'::regclass;
DROP TABLE items;
