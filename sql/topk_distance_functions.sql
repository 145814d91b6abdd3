-- Monotonic functions of the distance, as sort keys and as thresholds.  With four dimensions and a
-- high target recall, the search is exact in practice.  @ stands for the distance from a fixed vector.
SET vsearch.target_recall = 0.999;
CALL create_items(3000, 'CASE WHEN i % 1000 <> 0 THEN make_gaussian(i, 4) END');
CALL create_indexes('items', condition => $$method = 'hnsw_ps' AND metric IN ('l2', 'ip')$$);
ANALYZE items;

CREATE FUNCTION pg_temp.expand_query(query text, operator text = '<->') RETURNS text
RETURN replace(query, '@', format($$(v %s '{0.5,-1,0.25,1}'::real[])$$, operator));

-- Returns the top-k node's instrumentation, and whether the result is the same without the index.
CREATE FUNCTION pg_temp.run_query(query text, OUT node jsonb, OUT row_count int, OUT is_same boolean)
LANGUAGE plpgsql AS $$
DECLARE
	actual text[] := (run_with_index('queries', NULL, query)).result;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO node;
	node := jsonb_path_query_first(node, 'strict $.** ? (@."Custom Plan Provider" == "vsearch top-k")');
	row_count := cardinality(actual);
	is_same := actual = (run_with_index('items', NULL, query)).result;
END $$;

-- An inner product can be negative, so fewer functions of it are monotonic.
SELECT sort_key, l2.node IS NOT NULL AS is_l2_indexed, ip.node IS NOT NULL AS is_ip_indexed,
	   l2.is_same AND coalesce(ip.is_same, true) AS is_same
FROM unnest(ARRAY['1 + @', '@ - 1', '2 * @', '(@ + 1) / 2 + 3', '-(1 - @)', '@::real', '@::numeric(9, 2)',
				  '(100 * @)::int', 'round(@::numeric, 1)', 'floor(10 * @)', 'exp(@)', '@ ^ 2', 'abs(@)',
				  '1 / (1 + @) DESC', 'exp(-@) DESC NULLS LAST', 'round((1 - @)::numeric, 2) * 100 DESC',
				  '2 ^ -@ DESC', 'tanh(@)', '100 - (100 * @)::int DESC', '@ + (SELECT 1)',
				  'cbrt(@)', 'degrees(asin(tanh(@)))', 'sqrt(exp(@::numeric))', '@::real * 2::real', '(100 * @)::smallint',
				  'least(@, 0.3)', 'greatest(0.7, 1 - @) DESC', '2 * least(0.7, 1 - @) DESC NULLS LAST',
				  'least(0.8, greatest(0, 1 - @)) DESC', 'greatest(0, least(0.8, 1 - @)) DESC',
				  'greatest(@, 0.3)', '-least(@, 0.3) DESC', 'greatest(exp(-@), -5) ^ 2 DESC', 'least(@, ''NaN'')',
				  '@ + 0', '0 + @', '@ * 1', '(1 - @) + 0 DESC', '@ * 0', '1 / (@ - 1) DESC', 'abs(@ - 1)',
				  '(@ - 1) ^ 2', '1 / (1 + @)', '@ * (SELECT -1)', '@ + id', '2 ^ -@', 'sin(@)',
				  '1 + @ NULLS FIRST']) sort_key,
	 format('SELECT id FROM items ORDER BY %s, id LIMIT 10', sort_key) query,
	 pg_temp.run_query(pg_temp.expand_query(query)) l2, pg_temp.run_query(pg_temp.expand_query(query, '<#>')) ip;

-- The function that implements an operator is equivalent to it.
SELECT sort_key, node ->> 'Index Name' AS index, is_same
FROM unnest(ARRAY['vsearch_l2_distance(v, ARRAY[1, 2, 0, 1]::real[])', 'vsearch_l2_distance(ARRAY[1, 2, 0, 1], v)',
				  '-vsearch_negative_inner_product(v, ARRAY[1.5, 2, 0, 1]) DESC NULLS LAST',
				  'vsearch_cosine_distance(v, ARRAY[1, 2, 0, 1])']) sort_key,
	 pg_temp.run_query(format('SELECT id FROM items ORDER BY %s LIMIT 10', sort_key));

-- A parameter that is 0 also requests an exact scan.
SELECT node -> 'Target Recall' AS target_recall, is_same
FROM pg_temp.run_query(pg_temp.expand_query('SELECT id FROM items ORDER BY @ + (SELECT 0) LIMIT 10'));

-- The work of a threshold query follows the rows within the threshold, and not the LIMIT.
SELECT filter, node -> 'Stopped By' AS stopped_by, row_count, is_same,
	   (node -> 'Nodes Read')::int < 400 AND node -> 'Strategy' = '["search"]' AS is_short_search
FROM unnest(ARRAY['@ < 0.5', 'round(@::numeric, 8) <= 0.5', 'round(@::numeric, 1) <= 0.4', 'trunc(@::numeric, 1) <= 0.4',
				  '@::numeric(5, 1) <= 0.4', '(10 * @)::int <= 4', 'ceil(10 * @) <= 5', 'floor(-10 * @) >= -5',
				  '@::real < 0.5::real', '1 / (1 + @) > 0.67', '(2 - @) / 2 >= 0.75', '@ ^ 2 < 0.25', 'sqrt(@) < 0.7',
				  'log(@) < -0.3', 'atan(@) < 0.5', '0.5 ^ @ > 0.7', 'acos(1 - tanh(@)) < 1',
				  'ln(@) < -0.7', 'exp(-@) > 0.6', 'abs(@ - 0.4) < 0.1', '(@ + 1e6) - 1e6 < 0.5',
				  '@ * (SELECT 2) < 1', '@ * (SELECT -2) > -1', '@ + (SELECT NULL::int) < 1', '@ < -1',
				  'greatest(0, 1 - @) > 0.5', 'least(@, 1) < 0.5', '1 - least(@, 1) > 0.5', 'cbrt(@) < 0.8',
				  '(@::real + 8::real) - 8::real < 0.5',
				  '(SELECT 0.5) IS NULL OR @ < (SELECT 0.5)',
				  'CASE WHEN (SELECT false) THEN true ELSE @ < 0.5 END',
				  'CASE WHEN (SELECT true) THEN @ < 0.5 ELSE true END']) filter,
	 pg_temp.run_query(pg_temp.expand_query(format('SELECT id FROM items WHERE %s ORDER BY @ LIMIT 2000', filter)));

-- These conditions do not bound the distance.
SET vsearch.filter_strategy = search;
SELECT filter, node -> 'Stopped By' AS stopped_by, row_count, is_same
FROM unnest(ARRAY['@ * (SELECT -2) < -1', '1 / (@ - 0.5) < 1', '@ * (SELECT 0) < 1', '@ < 0.3 OR id % 2 = 0',
				  'least(1 - @, 1) > 0.8', 'greatest(@, 0) < 0.2', 'greatest(@ - (SELECT NULL::float8), 0) < 0.3',
				  '(SELECT NULL::float8) IS NULL OR @ < (SELECT NULL::float8)',
				  'CASE WHEN (SELECT true) THEN true ELSE @ < 0.1 END',
				  'CASE WHEN (SELECT NULL::boolean) THEN @ < 0.1 ELSE true END']) filter,
	 pg_temp.run_query(pg_temp.expand_query(format('SELECT id FROM items WHERE %s ORDER BY @ LIMIT 50', filter)));
RESET vsearch.filter_strategy;

-- A radius without a LIMIT uses the index on request.
SET vsearch.approximate_without_limit = on;
SELECT node -> 'Stopped By' AS stopped_by, row_count, is_same
FROM pg_temp.run_query(pg_temp.expand_query('SELECT id FROM items WHERE @ < 0.5 ORDER BY @'));
SELECT node -> 'Stopped By' AS stopped_by, node -> 'Target Recall' AS target_recall, row_count, is_same
FROM pg_temp.run_query(pg_temp.expand_query(
	'SELECT id FROM items JOIN generate_series(1, 3000) id USING (id) WHERE @ < 0.5 ORDER BY @'));
RESET vsearch.approximate_without_limit;

-- A NULL or zero query vector needs no pass over the table, with or without a threshold.
CREATE INDEX ON items USING hnsw_ps (v cosine_ops);
SELECT vector, filter, row_count, is_same, node -> 'Rows Compared' = '0' AND (node -> 'Nodes Read')::int < 100 AND
	   (node -> 'Rows Removed by Filter')::int IS DISTINCT FROM 3000 AS is_short_search
FROM unnest(ARRAY['NULL::real[]', 'make_zeros(4)']) vector, unnest('{true, @ < 0.5, 1 - @ > 0.5}'::text[]) filter,
	 pg_temp.run_query(replace(format('SELECT @ FROM items WHERE %s ORDER BY 1 LIMIT 10', filter),
							   '@', format('(v <=> (SELECT %s))', vector)))
ORDER BY vector COLLATE "C", filter COLLATE "C";

-- Every inner product with a zero vector is 0.  The NULL vectors still come last.
SELECT clauses, row_count, is_same, node -> 'Rechecks' AS rechecks
FROM unnest(ARRAY['ORDER BY 1 LIMIT 10', 'ORDER BY 1 LIMIT 10 OFFSET 2990', 'WHERE id % 100 = 0 ORDER BY 1 LIMIT 4 OFFSET 24']) clauses,
	 pg_temp.run_query('SELECT v <#> make_zeros(4) FROM items ' || clauses);

-- NULL vectors sort first in descending order, but are not fetched if the filter rejects them.
CALL add_items(3001, 3500, 'NULL');
SELECT filter, coalesce(node -> 'Rows Removed by Filter', '0') AS removed_count, is_same
FROM unnest(ARRAY['v IS NOT NULL', '@ IS NOT NULL']) filter,
	 pg_temp.run_query(pg_temp.expand_query(format('SELECT id FROM items WHERE %s ORDER BY 1 - @ DESC LIMIT 10', filter)));
