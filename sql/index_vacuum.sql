-- Searches with dead rows in the index, before and after VACUUM.

CALL create_items(5000, 'make_gaussian(i, 16)');
CREATE INDEX ON items (tag);
CALL create_indexes('items');

-- Updating an indexed column adds an index entry each time, with the same vector.
CREATE TEMP TABLE initial_sizes AS SELECT index, pg_relation_size(index) AS size FROM get_indexes('items');
INSERT INTO queries SELECT v FROM items WHERE id <= 10;
UPDATE items SET tag = 1 WHERE id <= 10;
DO $$ BEGIN FOR n IN 1..999 LOOP UPDATE items SET tag = n + 1 WHERE tag = n; END LOOP; END $$;
SELECT check_indexes('items');
SELECT bool_and(pg_relation_size(index) < 1.2 * size) AS is_size_bounded
FROM initial_sizes JOIN indexes USING (index) WHERE is_graph;
VACUUM (INDEX_CLEANUP on) items;
SELECT check_indexes('items'), * FROM count_entries('items');

DELETE FROM items WHERE id % 100 = 0;
VACUUM (INDEX_CLEANUP on) items;
SELECT check_indexes('items'), * FROM count_entries('items');

-- The remaining rows are still too many for a search to become a full scan.
DELETE FROM items WHERE id % 10 <> 1;
SELECT check_indexes('items');
VACUUM (INDEX_CLEANUP off) items;
SELECT check_indexes('items');
VACUUM (INDEX_CLEANUP on) items;
SELECT check_indexes('items'), * FROM count_entries('items');

-- New rows reuse the freed slots.
UPDATE initial_sizes SET size = pg_relation_size(index);
CALL add_items(5001, 5600, 'make_gaussian(i, 16)');
SELECT check_indexes('items'), * FROM count_entries('items');
SELECT bool_and(pg_relation_size(index) < 1.05 * size) AS is_size_bounded
FROM initial_sizes JOIN indexes USING (index) WHERE is_graph;

-- All rows of one region are deleted, and then all other rows.
DELETE FROM items WHERE abs(v[1]) < 0.7;
VACUUM (INDEX_CLEANUP on) items;
SELECT check_indexes('items');
DELETE FROM items;
SELECT check_full_scan('items');
VACUUM (INDEX_CLEANUP on) items;
SELECT check_full_scan('items'), * FROM count_entries('items');
CALL add_items(1, 400, 'make_gaussian(i, 16)');
SELECT check_indexes('items'), * FROM count_entries('items');

-- If most nodes are dead, VACUUM relinks the live nodes in memory.  Here they exceed
-- maintenance_work_mem.
CALL create_items(4000, 'make_gaussian(i, 16) || make_zeros(500)');
CALL create_indexes('items', condition => $$metric = 'l2'$$);
DELETE FROM items WHERE id % 3 <> 0;
SET maintenance_work_mem = '1MB';
VACUUM (INDEX_CLEANUP on) items;
RESET maintenance_work_mem;
SELECT check_indexes('items'), * FROM count_entries('items');

-- Replacing all rows twice, a fifth at a time, neither lowers the recall nor bloats the graph.
CALL create_items(600, 'make_gaussian(i, 16)');
CALL create_indexes('items');
TRUNCATE initial_sizes;
INSERT INTO initial_sizes SELECT index, pg_relation_size(index) FROM get_indexes('items');
\set ECHO none
SELECT format('DELETE FROM items WHERE id <= %s', 120 * n), 'VACUUM (INDEX_CLEANUP on) items',
	   format('CALL add_items(%s, %s, ''make_gaussian(i, 16)'')', 481 + 120 * n, 600 + 120 * n)
FROM generate_series(1, 10) n \gexec
\set ECHO all
SELECT check_indexes('items'), * FROM count_entries('items');
SELECT bool_and(pg_relation_size(index) < 1.3 * size) AS is_size_bounded
FROM initial_sizes JOIN indexes USING (index) WHERE is_graph;

-- The index points to the root of a HOT chain, and the filter must be evaluated on the visible
-- version.  Nearly equal distances make the scan also fetch rows for rechecks.
CALL create_items(0, 'make_gaussian(i, 8)');
ALTER TABLE items SET (fillfactor = 25);
CALL add_items(1, 1000, 'add_noise(make_gaussian(i / 2, 8), i, 1e-6)');
CALL create_indexes('items');
UPDATE items SET tag = 1 WHERE id % 3 = 0;
UPDATE items SET tag = 2 WHERE id % 3 = 0;
SELECT check_indexes('items', filter => 'tag = 2'), * FROM count_entries('items');
VACUUM items;
SELECT check_indexes('items', filter => 'tag = 2'), * FROM count_entries('items');

-- Long posting lists of duplicate, zero and NULL vectors lose their first rows, then most rows,
-- then all rows.
\set posting_vector 'CASE i % 3 WHEN 0 THEN NULL WHEN 1 THEN make_zeros(4) ELSE make_gaussian(0, 4) END'
CALL create_items(6000, :'posting_vector', 'make_gaussian(i, 4)', 1);
CALL create_indexes('items');
DELETE FROM items WHERE id <= 3000;
VACUUM (INDEX_CLEANUP on) items;
CALL add_items(6001, 6300, :'posting_vector');
SELECT check_full_scan('items'), * FROM count_entries('items');
DELETE FROM items WHERE id % 100 <> 0;
VACUUM (INDEX_CLEANUP on) items;
SELECT check_full_scan('items'), * FROM count_entries('items');
DELETE FROM items;
VACUUM (INDEX_CLEANUP on) items;
CALL add_items(1, 30, :'posting_vector');
SELECT check_full_scan('items'), * FROM count_entries('items');
