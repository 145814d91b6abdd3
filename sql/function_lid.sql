-- vsearch_lid and vsearch_query_lid, compared with the formula in plain SQL.

CALL create_items(300, 'make_gaussian(i, 8, 1, 0.5)', query_count => 10);

-- For cosine, the distance is L2 between unit vectors.  The row excluded_id is ignored.
CREATE FUNCTION pg_temp.compute_lid(q real[], k int, metric text = 'l2', excluded_id int = 0) RETURNS float8
LANGUAGE sql AS $$
	SELECT -1 / nullif(avg(ln(r / max_distance)), 0)
	FROM (SELECT r, max(r) OVER () AS max_distance
		  FROM (SELECT CASE metric WHEN 'cosine' THEN sqrt(2 * (v <=> q)) ELSE v <-> q END AS r
				FROM items WHERE id <> excluded_id ORDER BY r LIMIT k) nearest) s
	WHERE r > 1e-6 * max_distance
$$;

CREATE FUNCTION pg_temp.is_close(a float8, b float8) RETURNS boolean RETURN abs(a / b - 1) < 1e-6;

-- The sample includes the whole table, so the result is deterministic.
CREATE FUNCTION pg_temp.matches_reference(k int, metric text) RETURNS boolean LANGUAGE sql AS $$
	SELECT pg_temp.is_close(lid, quartiles[2]) AND pg_temp.is_close(p25, quartiles[1]) AND
		   pg_temp.is_close(p75, quartiles[3]) AND pg_temp.is_close(mean, average)
	FROM vsearch_lid('items', 'v', k, 1000, metric),
		 (SELECT percentile_cont('{0.25, 0.5, 0.75}'::float8[]) WITHIN GROUP (ORDER BY x) AS quartiles,
				 avg(x) AS average
		  FROM items, pg_temp.compute_lid(v, k, metric, id) x
		  WHERE v IS NOT NULL AND (metric <> 'cosine' OR v <> make_zeros(cardinality(v)))) s
$$;

SELECT metric, k, pg_temp.matches_reference(k, metric) AS matches_for_rows,
	   (SELECT bool_and(pg_temp.is_close(vsearch_query_lid('items', 'v', q, k, metric),
										 pg_temp.compute_lid(q, k, metric)))
		FROM queries) AS matches_for_queries
FROM unnest('{l2, cosine, ip}'::text[]) metric, unnest('{2, 100, 299}'::int[]) k ORDER BY 1, 2;

-- A query may be a literal or any numeric array, and a stored row is not its own neighbor.
SELECT pg_temp.is_close(vsearch_query_lid('items', 'v', '{1,2,0,0,0,0,0,1}'), lid) AS literal,
	   pg_temp.is_close(vsearch_query_lid('items', 'v', ARRAY[1,2,0,0,0,0,0,1]), lid) AS integers,
	   pg_temp.is_close(vsearch_query_lid('items', 'v', ARRAY[1.0,2,0,0,0,0,0,1]), lid) AS numerics
FROM pg_temp.compute_lid('{1,2,0,0,0,0,0,1}', 100) lid;
SELECT pg_temp.is_close(vsearch_query_lid('items', 'v', v, 21), pg_temp.compute_lid(v, 20, excluded_id => id)) AS stored
FROM items WHERE id = 7;

-- The seed determines the sample.
SELECT vsearch_lid('items', 'v', 20, 30, seed => 1) = vsearch_lid('items', 'v', 20, 30, seed => 1) AS is_same,
	   vsearch_lid('items', 'v', 20, 30, seed => 1) = vsearch_lid('items', 'v', 20, 30, seed => 2)
		   AS is_same_for_other_seed;

-- The relation may be a view, and its names may need quoting.
CREATE TEMP VIEW "odd ""view" AS SELECT v::float8[] AS "select" FROM items;
SELECT vsearch_lid('"odd ""view"', 'select') = vsearch_lid('items', 'v') AS is_same;
DROP VIEW "odd ""view";

-- Of 200 vectors, 40 form duplicate pairs and 10 are zero.  Cosine ignores the zero vectors.
CALL create_items(220, $$CASE WHEN i > 200 THEN NULL WHEN i > 190 THEN make_zeros(8)
						  WHEN i <= 40 THEN make_gaussian(-(i % 20), 8) ELSE make_gaussian(i, 8) END$$);
SELECT metric, pg_temp.matches_reference(30, metric), duplicate_fraction = expected AS is_expected_fraction
FROM (VALUES ('l2', 50 / 200::float8), ('cosine', 40 / 190::float8)) m (metric, expected),
	 vsearch_lid('items', 'v', 30, metric => metric);

-- LID is invariant under scaling and translation.
CREATE FUNCTION pg_temp.check_distribution(vector text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	CALL create_items(150, vector);
	RETURN (SELECT pg_temp.matches_reference(20, 'l2'));
END $$;
SELECT vector, pg_temp.check_distribution(vector)
FROM unnest(ARRAY['make_gaussian(i, 8, 1e30)', 'make_gaussian(i, 8, 1e-30)', 'make_gaussian(i, 8, 1, 1e5)',
				  'make_gaussian(i, 1)', 'make_gaussian(i, 1100)']) vector;

-- Points on a 3-sphere have LID 3 in any ambient dimension.  A sample of only the first rows would
-- contain only the circle that precedes them.
CALL create_items(5000, 'CASE WHEN i <= 600 THEN scale_to_norm(make_gaussian(i, 2), 1) || make_zeros(2) || 9::real
						 ELSE scale_to_norm(make_gaussian(i, 4), 1) || 0::real END || make_zeros(20)');
SELECT round(lid) AS lid FROM vsearch_lid('items', 'v');

-- The notice reports how many queries fit in maintenance_work_mem.
SET maintenance_work_mem = '1MB';
SELECT round(lid) AS lid FROM vsearch_lid('items', 'v');
RESET maintenance_work_mem;

CALL create_items(100, 'make_gaussian(i, 3)');
SELECT try_statement('SELECT vsearch_' || call) FROM unnest(ARRAY[
	$$lid('items', 'v')$$,
	$$lid('items', 'v', 1)$$,
	$$lid('items', 'v', 10, 0)$$,
	$$lid('items', 'v', NULL)$$,
	$$lid('items', 'v', metric => 'l3')$$,
	$$lid('items', 'w')$$,
	$$lid('items', 'id')$$,
	$$lid(0, 'v')$$,
	$$query_lid('items', 'v', '{1,2,3}', 101)$$,
	$$query_lid('items', 'v', '{1,2}', 10)$$,
	$$query_lid('items', 'v', '{1,2,NaN}', 10)$$,
	$$query_lid('items', 'v', '{0,0,0}', 10, 'cosine')$$,
	$$query_lid('items', 'v', 7, 10)$$]) call;

-- Equal rows, rows at equal distances, rows with different dimensions, and only NULL rows.
UPDATE items SET v = '{1,2,3}';
SELECT try_statement($$SELECT vsearch_lid('items', 'v', 10)$$);
SELECT try_statement($$SELECT vsearch_query_lid('items', 'v', '{0,0,0}', 10)$$);
INSERT INTO items VALUES (0, '{1,2}');
SELECT try_statement($$SELECT vsearch_lid('items', 'v', 10)$$);
UPDATE items SET v = NULL;
SELECT try_statement($$SELECT vsearch_lid('items', 'v', 10)$$);
