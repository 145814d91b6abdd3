-- An index scan may omit rows, so a query whose result depends on all rows never uses the index,
-- even if the alternative plans are disabled.

CALL create_items(500, 'CASE WHEN i % 100 <> 0 THEN make_gaussian(i, 4) END');
UPDATE items SET tag = id % 10;
VACUUM FULL ANALYZE items;
CALL create_indexes('items');
SET enable_seqscan = off;
SET enable_sort = off;

-- @ stands for the distance from a fixed vector.
SELECT name, is_indexed, is_same
FROM (VALUES
	('no limit', 'SELECT @ FROM items ORDER BY 1'),
	('limit all', 'SELECT @ FROM items ORDER BY 1 LIMIT ALL'),
	('limit null', 'SELECT @ FROM items ORDER BY 1 LIMIT NULL'),
	('offset only', 'SELECT @ FROM items ORDER BY 1 OFFSET 490'),
	('count', 'SELECT count(*) FROM items'),
	('no columns', 'SELECT FROM items LIMIT 3'),
	('exists', 'SELECT EXISTS (SELECT FROM items)'),
	('min', 'SELECT min(@) FROM items'),
	('max', 'SELECT max(@) FROM items'),
	('ordered aggregate', 'SELECT (array_agg(id ORDER BY @))[:5] FROM items LIMIT 1'),
	('radius', 'SELECT id FROM items WHERE @ < 0.5'),
	('sorted radius', 'SELECT id FROM items WHERE @ < 0.5 ORDER BY @'),
	('descending', 'SELECT @ FROM items ORDER BY 1 DESC LIMIT 10'),
	('nulls first', 'SELECT @ FROM items ORDER BY 1 NULLS FIRST LIMIT 10'),
	('second key', 'SELECT id FROM items ORDER BY tag, @ LIMIT 10'),
	('window count', 'SELECT id, count(*) OVER () FROM items ORDER BY @ LIMIT 10'),
	('window cume_dist', 'SELECT id, cume_dist() OVER (ORDER BY @) FROM items ORDER BY @ LIMIT 10'),
	('window ntile', 'SELECT id, ntile(1000) OVER (ORDER BY @) FROM items ORDER BY @ LIMIT 10'),
	('grouped', 'SELECT @, count(*) FROM items GROUP BY 1 ORDER BY 1 LIMIT 10'),
	('sorted subquery', 'SELECT count(*) FROM (SELECT id FROM items ORDER BY @) s'),
	('sorted subquery, aggregated',
	 'SELECT count(*) FROM (SELECT id FROM items ORDER BY @) s LIMIT 1'),
	('sorted subquery, sorted again',
	 'SELECT id FROM (SELECT id FROM items ORDER BY @) s ORDER BY id LIMIT 5'),
	('sorted subquery, counted by window',
	 'SELECT count(*) OVER () FROM (SELECT id FROM items ORDER BY @) s LIMIT 5'),
	('sorted subquery of EXISTS',
	 'SELECT EXISTS (SELECT FROM (SELECT id FROM items ORDER BY @) s WHERE id + 0 = 77)'),
	('sorted CTE', 'WITH c AS MATERIALIZED (SELECT id FROM items ORDER BY @) SELECT count(*) FROM c'),
	('sorted ANY', 'SELECT 77 = ANY (SELECT id FROM items ORDER BY @)')) q (name, query),
	 LATERAL (SELECT bool_or(is_indexed) AS is_indexed, bool_and(is_same) AS is_same
			  FROM compare_plans('items', replace(query, '@', $$(v <-> '{0.5,-1,0.25,1}')$$))) c;

-- With a partial index, the planner also considers an unordered index scan.
CALL drop_indexes('items');
CALL create_indexes('items', 'WHERE tag = 1');
SELECT * FROM compare_plans('items', 'SELECT id FROM items WHERE tag = 1');
SELECT * FROM compare_plans('items', 'SELECT id FROM items WHERE tag = 1 LIMIT 3');
SELECT * FROM compare_plans('items', 'SELECT count(*) FROM items WHERE tag = 1');
