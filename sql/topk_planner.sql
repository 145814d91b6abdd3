-- Nearest-neighbor queries use an index.  compare_plans also checks that the result is the same
-- without the index: with four dimensions and a high target recall, the search is exact in
-- practice.
SET vsearch.target_recall = 0.9999;

CALL create_items(3000, 'CASE WHEN i % 1000 <> 0 THEN make_gaussian(i, 4) END', 'make_gaussian(i, 4)', 20);
UPDATE items SET tag = id % 10;
VACUUM FULL ANALYZE items;
CALL create_indexes('items');

-- @ stands for the distance from a fixed vector.
SELECT name, c.*
FROM (VALUES
	('plain', 'SELECT id FROM items ORDER BY @ LIMIT 10'),
	('with distance', 'SELECT id, @ AS d FROM items ORDER BY d LIMIT 10'),
	('ctid', 'SELECT ctid, tableoid, id FROM items ORDER BY @ LIMIT 10'),
	('one row', 'SELECT id FROM items ORDER BY @ LIMIT 1'),
	('100 rows', 'SELECT id FROM items ORDER BY @ LIMIT 100'),
	('offset', 'SELECT id FROM items ORDER BY @ OFFSET 40 LIMIT 10'),
	('filter', 'SELECT id FROM items WHERE tag = 3 ORDER BY @ LIMIT 5'),
	('radius', 'SELECT id FROM items WHERE @ < 100 ORDER BY @ LIMIT 10'),
	('query from a subquery',
	 'SELECT id FROM items ORDER BY v <-> (SELECT v FROM items WHERE id = 7) LIMIT 10'),
	('NULL at run time',
	 'SELECT v <-> (SELECT v FROM items WHERE id = 0) FROM items ORDER BY 1 LIMIT 10'),
	('lateral',
	 'SELECT s.id FROM queries, LATERAL (SELECT id FROM items ORDER BY v <-> q LIMIT 3) s'),
	('lateral, some NULL',
	 'SELECT d FROM (SELECT v AS q FROM items WHERE id % 500 = 0 OFFSET 0) o,
	  LATERAL (SELECT v <-> q AS d FROM items ORDER BY 1 LIMIT 3) s'),
	('correlated', 'SELECT (SELECT id FROM items ORDER BY v <-> q LIMIT 1) FROM queries'),
	('aggregate above', 'SELECT sum(id) FROM (SELECT id FROM items ORDER BY @ LIMIT 10) s'),
	('CTE', 'WITH c AS MATERIALIZED (SELECT id, @ AS d FROM items ORDER BY d LIMIT 10)
			 SELECT * FROM c ORDER BY d DESC'),
	('row number', 'SELECT id, row_number() OVER (ORDER BY @) FROM items ORDER BY @ LIMIT 10'),
	('for update', 'SELECT ctid, id FROM items ORDER BY @ LIMIT 10 FOR UPDATE'),
	('delete', 'WITH deleted AS (DELETE FROM items WHERE ctid IN
								 (SELECT ctid FROM items ORDER BY @ LIMIT 10) RETURNING id)
				SELECT id FROM deleted ORDER BY id')) q (name, query),
	 compare_plans('items', replace(query, '@', $$(v <-> '{0.5,-1,0.25,1}')$$)) c;

-- An index supports only the operator of its operator class.
CALL drop_indexes('items', kept_index => 'items_hnsw_ps_l2');
SELECT metric, uses_index(format('SELECT id FROM items ORDER BY v %s ''{1,2,3,4}'' LIMIT 5', operator))
FROM metrics ORDER BY 1;

-- In a generic plan, the query vector and the limit are unknown.
SET plan_cache_mode = force_generic_plan;
PREPARE nearest (real[]) AS SELECT id FROM items ORDER BY v <-> $1 LIMIT 10;
PREPARE nearest_k (real[], int) AS SELECT id FROM items ORDER BY v <-> $1 LIMIT $2;
SELECT * FROM compare_plans('items', $$EXECUTE nearest('{1,2,3,4}')$$);
SELECT row_count, is_same FROM compare_plans('items', $$EXECUTE nearest_k('{1,2,3,4}', 10)$$);
RESET plan_cache_mode;

-- A selective B-tree scan is the cheaper plan.
CREATE INDEX ON items (id);
SELECT * FROM compare_plans('items', $$SELECT id FROM items WHERE id <= 20 ORDER BY v <-> '{1,2,3,4}' LIMIT 10$$);

-- With toasted vectors the heap is small, but the cost of a sequential scan must include detoasting.
CALL create_items(1000, 'make_gaussian(i, 8) || (SELECT make_gaussian(0, 600))', query_count => 1);
CALL create_indexes('items');
ANALYZE items;
SELECT pg_relation_size('items') < pg_relation_size(reltoastrelid) AS is_toasted
FROM pg_class WHERE oid = 'items'::regclass;
SELECT DISTINCT is_indexed
FROM get_indexes('items'),
	 run_with_index(tbl, index, format('SELECT id FROM items ORDER BY v %s make_gaussian(0, 608) LIMIT 10', operator));

-- Partitions are merged in order, including an empty one.
CREATE TEMP TABLE partitioned (id int, v real[]) PARTITION BY RANGE (id);
CREATE TEMP TABLE part_1 PARTITION OF partitioned FOR VALUES FROM (1) TO (1500);
CREATE TEMP TABLE part_2 (v real[], id int);
ALTER TABLE partitioned ATTACH PARTITION part_2 FOR VALUES FROM (1500) TO (4000);
CREATE TEMP TABLE part_3 PARTITION OF partitioned DEFAULT;
INSERT INTO partitioned SELECT i, make_gaussian(i, 4) FROM generate_series(1, 3000) i;
CALL create_indexes('partitioned');
ANALYZE partitioned;
SELECT * FROM compare_plans('partitioned', $$SELECT id FROM partitioned ORDER BY v <-> '{1,0,1,0}' LIMIT 20$$);
SELECT * FROM compare_plans('partitioned',
	$$SELECT id FROM partitioned WHERE id < 1500 ORDER BY v <-> '{1,0,1,0}' LIMIT 20$$);
SET enable_seqscan = off;
SELECT * FROM compare_plans('partitioned', $$SELECT id FROM partitioned ORDER BY v <-> '{1,0,1,0}'$$);
SELECT * FROM compare_plans('partitioned', $$SELECT min(v <-> '{1,0,1,0}') FROM partitioned$$);
SELECT * FROM compare_plans('partitioned', 'SELECT count(*) FROM partitioned');

-- Each partition applies the filter, the threshold and the descending order separately, and may be
-- pruned at run time.
RESET enable_seqscan;
SELECT * FROM compare_plans('partitioned',
	$$SELECT id FROM partitioned WHERE id % 3 = 0 AND id < 3500 AND 1 - (v <-> '{1,0,1,0}') > 0.2
	  ORDER BY 1 - (v <-> '{1,0,1,0}') DESC LIMIT 3$$);
SELECT * FROM compare_plans('partitioned',
	$$SELECT id FROM generate_series(0, 3000, 1000) min_id,
	  LATERAL (SELECT id FROM partitioned WHERE id > min_id ORDER BY v <-> '{1,0,1,0}' LIMIT 5) s$$);
