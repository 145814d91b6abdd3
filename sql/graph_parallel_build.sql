-- Parallel graph builds on clustered data and on duplicates.
SET max_parallel_maintenance_workers = 2;
SET min_parallel_table_scan_size = 0;
SET maintenance_work_mem = '96MB';

-- 40 well-separated clusters of 100 rows, with one query in each, and 40 outliers.
CREATE TEMP TABLE centers AS SELECT c, make_gaussian(-1 - c, 64, 100) AS center FROM generate_series(0, 39) c;
CALL create_items(4000, 'add_noise((SELECT center FROM centers WHERE c = (i - 1) / 100), i, 1)',
				  'add_noise((SELECT center FROM centers WHERE c = i % 40), i, 1)', 40,
				  persistence => 'UNLOGGED');
CALL add_items(4001, 4040, 'make_gaussian(i, 64, 10000)');
CALL create_indexes('items', condition => $$is_graph AND metric <> 'ip'$$);
SELECT check_indexes('items', ef => 40), check_indexes('items', ef => 0) AS with_default_ef, *
FROM count_entries('items');

-- Duplicates share a node even if different workers read them, so three copies of each vector use
-- the same number of pages (about 150) as one copy.
CALL create_items(1000, 'make_gaussian(i, 64)', persistence => 'UNLOGGED');
CREATE INDEX distinct_idx ON items USING hnsw_ps (v);
SELECT pg_relation_size('distinct_idx') AS distinct_bytes \gset
CALL create_items(3000, 'make_gaussian(1 + i % 1000, 64)', persistence => 'UNLOGGED');
CREATE INDEX duplicates_idx ON items USING hnsw_ps (v);
SELECT pg_relation_size('duplicates_idx') - :distinct_bytes BETWEEN -8 * 8192 AND 8 * 8192 AS is_close, *
FROM count_entries('items');
DROP TABLE items;
