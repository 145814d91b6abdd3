-- Every way of building an index produces a valid index.

CALL create_items(1200, $$CASE WHEN i % 100 = 0 THEN NULL WHEN i % 100 = 1 THEN make_zeros(16)
						  ELSE make_gaussian(i % 1000, 16) END$$, 'make_gaussian(i, 16)');

CALL create_indexes('items');
SELECT check_indexes('items');
SELECT * FROM count_entries('items');

CALL drop_indexes('items');
CALL create_indexes('items', 'WITH (build = incremental)', 'is_graph');
SELECT check_indexes('items');
SELECT * FROM count_entries('items');

-- Partial indexes.
CALL drop_indexes('items');
CALL create_indexes('items', 'WHERE id % 2 = 0');
CALL add_items(1201, 1300, 'make_gaussian(i, 16)');
SELECT check_indexes('items', filter => 'id % 2 = 0');
SELECT * FROM count_entries('items');
SELECT * FROM compare_plans('items', 'SELECT id FROM items ORDER BY v <-> make_gaussian(0, 16) LIMIT 5');

-- Expression indexes.  The scan must evaluate the expression to recheck nearly equal distances.
CALL create_items(1000, 'add_noise(make_gaussian(i % 250, 8), i, 1e-6)');
SELECT format('CREATE INDEX ON items USING %s ((v[2:4]) %s_ops)', method, metric)
FROM opclasses WHERE type = 'real[]'::regtype ORDER BY method, metric \gexec
CALL add_items(1001, 1100, 'make_gaussian(i, 8)');
SELECT * FROM compare_plans('items', $$SELECT v[2:4] <-> '{1,0,-1}' FROM items ORDER BY 1 LIMIT 10$$);
SELECT * FROM count_entries('items');

-- CREATE INDEX CONCURRENTLY, which needs a permanent table, must not index a row twice.
CALL create_items(1000, $$CASE i % 10 WHEN 0 THEN NULL WHEN 1 THEN make_zeros(8) WHEN 2 THEN make_gaussian(0, 8)
						  ELSE make_gaussian(i, 8) END$$, 'make_gaussian(i, 8)', 10, persistence => '');
SELECT format('CREATE INDEX CONCURRENTLY ON items USING %s (v %s_ops)', method, metric)
FROM opclasses WHERE type = 'real[]'::regtype ORDER BY method, metric \gexec
SELECT * FROM count_entries('items');
REINDEX TABLE CONCURRENTLY items;
SELECT * FROM count_entries('items');
SELECT check_indexes('items');

-- A table rewrite changes every heap TID.
DELETE FROM items WHERE id <= 200;
VACUUM FULL items;
SELECT check_indexes('items');
ALTER TABLE items SET UNLOGGED;
CALL add_items(1001, 1100, 'make_gaussian(i, 8)');
SELECT check_indexes('items');
DROP TABLE items;

-- An index too large for maintenance_work_mem.
CALL create_items(1200, 'CASE WHEN i % 100 <> 0 THEN make_gaussian(i % 1100, 8) || make_zeros(500) END',
				  'make_gaussian(i, 8) || make_zeros(500)', 10);
SET maintenance_work_mem = '1MB';
CALL create_indexes('items');
SELECT bool_and(pg_relation_size(index) > 1024 * 1024) AS exceeds_memory FROM get_indexes('items');
SELECT check_indexes('items'), * FROM count_entries('items');

-- The notice of an incremental build is suppressed, because its row count depends on the node size.
SET client_min_messages = warning;
CALL drop_indexes('items');
CALL create_indexes('items', 'WITH (build = incremental)', 'is_graph');
SELECT check_indexes('items'), * FROM count_entries('items');
