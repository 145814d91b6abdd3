-- VACUUM makes a few passes over an index and repairs edges locally.  A search for each node that
-- lost an edge would read hundreds of pages per row.

CALL create_items(4000, 'make_gaussian(i, 16)', persistence => 'UNLOGGED');
CALL create_indexes('items');

CREATE TEMP VIEW page_reads AS
SELECT index, pg_stat_get_blocks_fetched(index) AS pages FROM get_indexes('items');

DELETE FROM items WHERE id % 100 = 0;
SELECT FROM pg_stat_force_next_flush();
CREATE TEMP TABLE initial_reads AS TABLE page_reads;
VACUUM (INDEX_CLEANUP on, PARALLEL 0) items;
SELECT FROM pg_stat_force_next_flush();
SELECT bool_and((r.pages - b.pages) BETWEEN 1 AND 25 * 4000) AS is_bounded
FROM page_reads r JOIN initial_reads b USING (index);

DELETE FROM items WHERE id % 10 <> 1;
SELECT FROM pg_stat_force_next_flush();
DROP TABLE initial_reads;
CREATE TEMP TABLE initial_reads AS TABLE page_reads;
VACUUM (INDEX_CLEANUP on, PARALLEL 0) items;
SELECT FROM pg_stat_force_next_flush();
SELECT bool_and((r.pages - b.pages) BETWEEN 1 AND 25 * 4000) AS is_bounded
FROM page_reads r JOIN initial_reads b USING (index);

-- Each parallel worker vacuums one index at a time.
CALL add_items(4001, 4200, 'make_gaussian(i, 16)');
DELETE FROM items WHERE id % 3 = 0;
SET min_parallel_index_scan_size = 0;
VACUUM (INDEX_CLEANUP on, PARALLEL 2) items;
SELECT check_indexes('items');

DROP VIEW page_reads;
DROP TABLE items;
