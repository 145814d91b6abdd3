-- The L1 distance on arrays, and its operator class.

SELECT '{1,-2,3}'::real[] <+> '{4,2,3.5}' AS distance,
	   '{1,-2}'::real[] <+> '{0,1}'::int[] AS with_integers,
	   '{0.5,1}'::numeric[] <+> '{1,-2}'::real[] AS commuted,
	   '{3e38,3e38}'::real[] <+> '{-3e38,-3e38}' > 1e39 AS exceeds_real;
SELECT try_statement(format($$SELECT '{1,2}'::real[] <+> %L$$, operand))
FROM unnest(ARRAY['{1}', '{}', '{1,NULL}', '{1,NaN}', '{1,Infinity}']) operand;

-- The operator equals the sum in SQL, for every remainder of the kernel's loop.
SELECT count(*) AS mismatch_count
FROM generate_series(1, 40) dims, make_gaussian(1, dims) a, make_gaussian(2, dims) b
WHERE abs((a <+> b) - (SELECT sum(abs(x::float8 - y)) FROM unnest(a, b) u (x, y))) > 1e-12;

INSERT INTO metrics VALUES ('l1', '<+>');

-- The values have heavy tails, so the nearest rows by L1 and by L2 distance differ.
CREATE FUNCTION pg_temp.make_heavy_tailed(seed int, dims int) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT x ^ 3 FROM unnest(make_gaussian(seed, dims)) x);
CALL create_items(3000, 'pg_temp.make_heavy_tailed(i, 13)');
SELECT avg(cardinality(ARRAY((SELECT id FROM items ORDER BY v <+> q LIMIT 10)
							 INTERSECT (SELECT id FROM items ORDER BY v <-> q LIMIT 10)))) < 8 AS differs_from_l2
FROM queries;
SELECT * FROM check_build_and_insert(condition => $$metric = 'l1'$$);

-- Codes only guide the search, so their width does not affect the results.
CALL create_items(2000, 'pg_temp.make_heavy_tailed(i, 13)');
CALL create_indexes('items', 'WITH (bits = 4)', $$metric = 'l1'$$);
SELECT check_indexes('items'), check_indexes('items', filter => 'id % 5 = 0') AS with_filter;

-- Only equal rows share a node.  The others differ by less than the error of any code.
CALL create_items(300, 'ARRAY[1000 * (i % 2), 1e-9 * (i % 50)]', query_count => 5);
INSERT INTO items VALUES (0, NULL), (-1, '{0,0}'), (-2, '{3e38,-3e38}');
SELECT * FROM check_build_and_insert(1000, 1, 100000, $$metric = 'l1'$$);

-- The nodes of the largest vectors take several pages.
CALL create_items(12, 'make_gaussian(i, 16000)', query_count => 2);
SELECT * FROM check_build_and_insert(1000, 1, 100000, $$metric = 'l1'$$, reinsert_count => 4);

SELECT try_statement('CREATE INDEX ON items USING etar_scan (v l1_ops)');

DROP TABLE items, queries;
DELETE FROM metrics WHERE metric = 'l1';
