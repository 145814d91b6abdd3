-- The planner replaces a sort key with NULL if no upper node uses it.  That must never change a
-- result, so each query here has a construct that might use the key.

CALL create_items(3000, 'make_gaussian(i % 1000, 4)');
UPDATE items SET tag = id % 1000;
VACUUM FULL ANALYZE items;
CALL create_indexes('items');

-- Each vector has three rows with the same tag.  @ stands for a distance.
SELECT name, c.*
FROM (VALUES
	('unused', 'SELECT tag FROM items ORDER BY @ LIMIT 10'),
	('selected', 'SELECT tag, @ FROM items ORDER BY @ LIMIT 10'),
	('selected twice', 'SELECT @, @ FROM items ORDER BY 2 LIMIT 10'),
	('within an expression', 'SELECT 1 - @ FROM items ORDER BY @ LIMIT 10'),
	('with ties', 'SELECT tag FROM items ORDER BY @ FETCH FIRST 4 ROWS WITH TIES'),
	('with ties, offset', 'SELECT tag FROM items ORDER BY @ OFFSET 2 FETCH FIRST 5 ROWS WITH TIES'),
	('volatile column', 'SELECT tag, @ + 0 * random() FROM items ORDER BY @ LIMIT 10'),
	('set-returning column', 'SELECT generate_series(1, 2), @ + 1 FROM items ORDER BY @ LIMIT 10'),
	('distinct on', 'SELECT DISTINCT ON (@) tag FROM items ORDER BY @ LIMIT 5'),
	('rank', 'SELECT tag, rank() OVER (ORDER BY @) FROM items ORDER BY @ LIMIT 10'),
	('locked', 'SELECT tag, @ + 1 FROM items ORDER BY @ LIMIT 10 FOR SHARE'),
	('computed above', 'SELECT @ FROM (SELECT v FROM items ORDER BY @ LIMIT 10) s'),
	('sorted again', 'SELECT tag FROM (SELECT * FROM items ORDER BY @ LIMIT 9) s ORDER BY @'),
	('reversed', 'SELECT tag FROM (SELECT * FROM items ORDER BY @ LIMIT 9) s ORDER BY @ DESC'),
	('ties above', 'SELECT tag FROM (SELECT * FROM items ORDER BY @ LIMIT 30) s
					ORDER BY @ FETCH FIRST 4 ROWS WITH TIES'),
	('grouped above', 'SELECT d, count(*) FROM (SELECT @ AS d FROM items ORDER BY d LIMIT 9) s
					   GROUP BY d ORDER BY d'),
	('unused above', 'SELECT tag FROM (SELECT tag, @ AS d FROM items ORDER BY d LIMIT 9) s ORDER BY d'),
	('whole row', 'SELECT s FROM (SELECT tag FROM items ORDER BY @ LIMIT 10) s'),
	('array', 'SELECT ARRAY(SELECT tag FROM items ORDER BY @ LIMIT 10)'),
	('merged', '(SELECT tag, @ FROM items ORDER BY @ LIMIT 6) UNION ALL
				(SELECT tag, @ FROM items ORDER BY @ LIMIT 9) ORDER BY 2'),
	('merged on a recomputed key',
	 'SELECT tag FROM ((SELECT * FROM items ORDER BY @ LIMIT 6) UNION ALL
					   (SELECT * FROM items ORDER BY @ LIMIT 9)) s ORDER BY @'),
	('joined', 'SELECT count(*) FROM (SELECT * FROM items ORDER BY @ LIMIT 9) a
				JOIN (SELECT @ AS d FROM items ORDER BY d LIMIT 6) b ON @ = d'),
	('inserted', 'INSERT INTO items (v, tag) SELECT v, tag FROM items ORDER BY @ LIMIT 6
				  RETURNING tag, @')) q (name, query),
	 compare_plans('items', replace(query, '@', $$(v <-> '{0.5,-1,0.25,1}')$$)) c;

-- The plan does not compute the unused sort key.
CREATE FUNCTION pg_temp.get_scan_output(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
	RETURN plan #> '{0, Plan, Plans, 0, Output}';
END $$;
SELECT pg_temp.get_scan_output($$SELECT id FROM items ORDER BY v <-> '{1,2,3,4}' LIMIT 3$$);
