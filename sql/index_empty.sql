-- Indexes with few rows or none, and tables that are truncated.

CALL create_items(0, 'make_gaussian(i, 3)', query_count => 3);
CALL create_indexes('items');
VACUUM ANALYZE items;
SELECT check_full_scan('items'), * FROM count_entries('items');

-- A NULL does not set the index's dimensions.
INSERT INTO items VALUES (1, NULL), (2, NULL);
SELECT check_full_scan('items'), * FROM count_entries('items');
REINDEX TABLE items;
INSERT INTO items VALUES (3, make_zeros(3));
SELECT check_full_scan('items'), * FROM count_entries('items');
INSERT INTO items VALUES (4, '{1,2,2}'), (5, '{{1,2,2}}'), (6, '[0:2]={-2,-4,-4}'), (7, '{0,3,4}');
SELECT check_full_scan('items'), * FROM count_entries('items');

SET enable_seqscan = off;
SELECT metric, result
FROM get_indexes('items'), run_with_index(tbl, index, format(
	'SELECT round(d::numeric, 3) FROM (SELECT v %s ''{1,2,2}'' AS d FROM items ORDER BY 1 LIMIT 9) s',
	operator))
WHERE is_indexed GROUP BY 1, 2 ORDER BY 1;
RESET enable_seqscan;

-- Builds at the row counts where the first edges are created.
CREATE FUNCTION pg_temp.check_small_table(n int, OUT after_build text, OUT after_insert text) LANGUAGE plpgsql AS $$
BEGIN
	CALL create_items(n, 'make_gaussian(i, 3)', query_count => 3);
	SELECT * INTO after_build, after_insert FROM check_build_and_insert(k => 1000, recall => 1, ef => 1000);
END $$;
SELECT * FROM unnest('{1, 2, 3, 33, 257}'::int[]) n, pg_temp.check_small_table(n);

-- TRUNCATE resets the dimensions, and its rollback restores them.
BEGIN;
TRUNCATE items;
CALL add_items(1, 10, 'make_gaussian(i, 7)');
SELECT * FROM count_entries('items');
ROLLBACK;
CALL add_items(258, 260, 'make_gaussian(i, 3)');
SELECT check_full_scan('items'), * FROM count_entries('items');

CALL create_items(100, 'make_gaussian(i, 3)', 'make_gaussian(i, 5)', 10, persistence => 'UNLOGGED');
CALL create_indexes('items');
SELECT bool_and(pg_relation_size(index, 'init') > 0) AS has_init_fork FROM get_indexes('items');
TRUNCATE items;
CALL add_items(1, 400, 'make_gaussian(i, 5)');
SELECT check_indexes('items'), * FROM count_entries('items');
DROP TABLE items;

-- These tables are truncated in place, so no new relation file invalidates the cached metadata.
CREATE TEMP TABLE items (id int, v real[]) ON COMMIT DELETE ROWS;
CALL create_indexes('items');
BEGIN;
CALL add_items(1, 100, 'make_gaussian(i, 40)');
SELECT * FROM count_entries('items');
COMMIT;
SELECT * FROM count_entries('items');
BEGIN;
CALL add_items(1, 60, 'make_gaussian(i, 5)');
SELECT check_full_scan('items'), * FROM count_entries('items');
COMMIT;

BEGIN;
DROP TABLE items;
CREATE TABLE items (id int, v real[]);
CALL create_indexes('items');
CALL add_items(1, 100, 'make_gaussian(i, 2)');
TRUNCATE items;
CALL add_items(1, 100, 'make_gaussian(i, 5)');
SELECT check_full_scan('items'), * FROM count_entries('items');
ROLLBACK;
