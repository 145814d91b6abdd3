-- The values of the distance operators on arrays.

SELECT a, b, a <-> b AS l2, a <#> b AS ip, round((a <=> b)::numeric, 12) AS cosine
FROM (VALUES ('{3,4}'::real[], '{3,4}'::real[]), ('{3,4}', '{-3,-4}'), ('{3,4}', '{6,8}'),
			 ('{3,4}', '{3,1}'), ('{1,2,2}', '{3,0,1}'), ('{-2}', '{5}'), ('{1,2}', NULL)) p (a, b);

SELECT pg_typeof('{1}'::real[] <-> '{1}'), pg_typeof('{1}'::real[] <#> '{1}'),
	   pg_typeof('{1}'::real[] <=> '{1}');

-- Cosine distance from a zero vector is undefined.
SELECT make_zeros(2) <=> '{1,2}' AS "left", '{1,2}' <=> make_zeros(2) AS "right",
	   make_zeros(2) <=> make_zeros(2) AS "both", '{-0,0}'::real[] <=> '{1,2}' AS negative_zero;

-- Every query type, as either operand, gives the same result as real[] and can use an index.
CALL create_items(100, 'make_gaussian(i, 3, 5)');
CALL create_indexes('items');
SET enable_seqscan = off;
SELECT query, c.*
FROM unnest(ARRAY['''{1,-2,3}''', 'ARRAY[1,-2,3]', 'ARRAY[1.0,-2,3]', '''{1,-2,3}''::real[]',
				  '''{1,-2,3}''::float8[]', '''{1,-2,3}''::numeric[]', '''{1,-2,3}''::smallint[]',
				  '''{1,-2,3}''::int[]', '''{1,-2,3}''::bigint[]', '''{{1,-2,3}}''::real[]',
				  '''[-4:-2]={1,-2,3}''::float8[]']) WITH ORDINALITY q (query, n),
	 LATERAL (SELECT DISTINCT c.*
			  FROM (VALUES ('v <-> ' || query), (query || ' <-> v')) s (distance),
				   compare_plans('items', format(
					   'SELECT id FROM items WHERE %1$s = v <-> ''{1,-2,3}''::real[]
						ORDER BY %1$s LIMIT 5', distance)) c) c
ORDER BY n;
RESET enable_seqscan;

-- A query is rounded to float4, and a value that underflows becomes zero.
SELECT '{0.1}'::real[] <-> '{0.1}'::float8[] AS float8,
	   '{0.1}'::real[] <-> '{0.1}'::numeric[] AS numeric,
	   '{16777216}'::real[] <-> '{16777217}'::int[] AS int,
	   '{9223372036854775807}'::real[] <-> '{9223372036854775807}'::bigint[] AS bigint,
	   '{0}'::real[] <-> '{1e-60}'::float8[] AS tiny_float8,
	   '{0}'::real[] <-> '{1e-60}'::numeric[] AS tiny_numeric;

-- A converted operand is cached, and the cache must not be used for a different value.
SELECT q, '{0,0}'::real[] <-> q AS l2
FROM (VALUES ('{3,4}'::int[]), ('{3,4}'), ('{6,8}'), ('{{5,12}}'), ('{3,4}')) s (q);

-- The number of dimensions and the lower bounds of a one-row array do not affect the result.
SELECT a, a <-> '{4,6}' AS l2, a <#> '{4,6}' AS ip, a <=> '{4,6}' = '{1,2}'::real[] <=> '{4,6}' AS cosine
FROM (VALUES ('{{1,2}}'::real[]), ('[0:1]={1,2}'), ('[-7:-6]={1,2}'), ('[5:5][3:4]={{1,2}}')) s (a);

-- Comparison with float8 arithmetic, over the whole float4 range and with large offsets, at
-- dimensions on both sides of every SIMD width.
SELECT scale, shift,
	   bool_and(abs((a <-> b) - l2) <= 1e-12 * l2) AS l2,
	   bool_and(abs((a <#> b) + dot) <= 1e-12 * norm_product) AS ip,
	   bool_and(abs((a <=> b) - (1 - dot / norm_product)) <= 1e-12) AS cosine
FROM (VALUES (1::float8, 0::float8), (1e20, 0), (1e-25, 0), (5e37, 0), (1e-40, 0),
			 (1, 1e4), (1, 1e6), (1e31, 3e38)) s (scale, shift),
	 unnest('{1,2,3,4,7,8,9,15,16,17,31,32,33,63,64,65,1000}'::int[]) dims,
	 make_gaussian(1, dims, scale, shift) a, make_gaussian(2, dims, scale, shift) b,
	 LATERAL (SELECT sqrt(sum((x - y) ^ 2)) AS l2, sum(x * y) AS dot,
					 sqrt(sum(x * x)) * sqrt(sum(y * y)) AS norm_product
			  FROM unnest(a::float8[], b::float8[]) u (x, y)) exact
GROUP BY scale, shift ORDER BY shift, scale;

SELECT x, ARRAY[x] <-> ARRAY[-x] = 2 * x::float8 AS l2,
	   ARRAY[x] <#> ARRAY[-x] = x::float8 * x AS ip, ARRAY[x] <=> ARRAY[-x] AS cosine
FROM unnest('{3.4028235e38, 1e-45}'::real[]) x;

-- Rounding must not move cosine distance outside [0, 2].
SELECT min(d) >= 0 AND min(d) < 1e-12 AS is_min_valid, max(d) <= 2 AND max(d) > 2 - 1e-12 AS is_max_valid
FROM generate_series(1, 500) i, unnest('{1, 3, -1, -7, 1e-20}'::float8[]) scale,
	 LATERAL (SELECT make_gaussian(i, 1 + i % 9) <=> make_gaussian(i, 1 + i % 9, scale)) s (d);

-- Only an index limits the dimensions.
SELECT make_zeros(40000) <-> array_fill(1, '{40000}') AS l2;
