-- The query forms that applications use.  compare_plans checks that each uses the index and has the
-- same result without it: with four dimensions and a high target recall, the search is exact in
-- practice.  @ stands for the distance from a fixed vector.
SET vsearch.target_recall = 0.999;

CALL create_items(3000, 'CASE WHEN i % 1000 = 0 THEN NULL WHEN i % 1000 = 1 THEN make_zeros(4)
						 ELSE make_gaussian(i, 4) END', 'make_gaussian(i, 4)', 100);
UPDATE items SET tag = id % 100;
VACUUM FULL ANALYZE items;
CALL create_indexes('items');
CREATE TEMP TABLE tags AS SELECT i AS tag, i % 10 AS kind FROM generate_series(0, 99) i;
ALTER TABLE tags ADD PRIMARY KEY (tag);
ANALYZE tags, queries;

CREATE TEMP TABLE query_forms (name text, query text);
INSERT INTO query_forms VALUES
	('1000 rows', 'SELECT @ FROM items ORDER BY 1 LIMIT 1000'),
	('no rows', 'SELECT id FROM items WHERE tag < 50 ORDER BY @ LIMIT 0'),
	('offset', 'SELECT id FROM items WHERE tag > 90 ORDER BY @ OFFSET 40 LIMIT 10'),
	('every match', 'SELECT @ FROM items WHERE tag < 2 ORDER BY 1 LIMIT 100'),
	('ties by id', 'SELECT id FROM items WHERE id % 1000 <> 0 ORDER BY v <-> make_zeros(4), id DESC LIMIT 10'),
	('with ties', 'SELECT @ FROM items WHERE id % 1000 < 3 ORDER BY 1 FETCH FIRST 4 ROWS WITH TIES'),
	('subquery in the filter',
	 'SELECT id FROM items WHERE tag NOT IN (SELECT tag FROM tags WHERE kind > 0) ORDER BY @ LIMIT 10'),
	('subquery in the output',
	 'SELECT (SELECT kind FROM tags WHERE tags.tag = items.tag), id FROM items WHERE tag > 50
	  ORDER BY @ LIMIT 10'),
	('constant filter', 'SELECT id FROM items WHERE now() IS NOT NULL AND tag = 5 ORDER BY @ LIMIT 10'),
	('join', 'SELECT id FROM items JOIN tags USING (tag) WHERE kind = 3 ORDER BY @ LIMIT 10'),
	('join and filter',
	 'SELECT id FROM items JOIN tags USING (tag) WHERE kind > 2 AND id > 1500 ORDER BY @ LIMIT 10'),
	('lateral with tenants',
	 'SELECT id FROM queries, LATERAL (SELECT id FROM items WHERE tag = 2 + (10 * abs(q[1]))::int
									   ORDER BY v <-> q LIMIT 10) s'),
	('lateral with limits',
	 'SELECT id FROM tags, LATERAL (SELECT id FROM items WHERE items.tag % 10 = 5 ORDER BY @ LIMIT kind) s'),
	('locked', 'SELECT ctid, id FROM items WHERE tag = 7 ORDER BY @ LIMIT 10 FOR UPDATE'),
	('radius', 'SELECT @ FROM items WHERE @ < (SELECT @ FROM items WHERE id > 0 ORDER BY @ + 0 OFFSET 6 LIMIT 1)
				ORDER BY 1 LIMIT 10'),
	('radius, inclusive',
	 'SELECT @ FROM items WHERE (SELECT @ FROM items ORDER BY @ + 0 OFFSET 40 LIMIT 1) >= @
	  ORDER BY 1 LIMIT 100'),
	('radius with no match', 'SELECT id FROM items WHERE @ < -100 ORDER BY @ LIMIT 10'),
	('radius of NULL', 'SELECT id FROM items WHERE @ < (SELECT NULL::float8) ORDER BY @ LIMIT 10'),
	('radius of NaN', 'SELECT @ FROM items WHERE @ <= ''NaN'' AND tag < 2 ORDER BY 1 LIMIT 100'),
	('distance range', 'SELECT id FROM items WHERE @ BETWEEN 0.5 AND 0.9 ORDER BY @ LIMIT 10'),
	('similarity', 'SELECT @ FROM items WHERE 1 - @ > 100 ORDER BY 1 LIMIT 10'),
	('similarity, a real', 'SELECT @ FROM items WHERE @ * -2 >= 100::real ORDER BY 1 LIMIT 10'),
	('similarity of another vector',
	 'SELECT id FROM items WHERE v <-> ''{-2,1,1,-1}'' < 0.9 ORDER BY @ LIMIT 10'),
	('dissimilarity', 'SELECT id FROM items WHERE 1 - @ < 0.5 AND tag > 1 ORDER BY @ LIMIT 10'),
	('descending', 'SELECT 1 - @ FROM items ORDER BY 1 DESC LIMIT 10'),
	('descending, NULL last', 'SELECT -@ FROM items WHERE tag < 2 ORDER BY 1 DESC NULLS LAST LIMIT 100'),
	('descending, filtered', 'SELECT (2 - @) / 2 FROM items WHERE tag < 9 ORDER BY 1 DESC LIMIT 10'),
	('descending, threshold', 'SELECT 1 - @ FROM items WHERE 1 - @ > 100 ORDER BY 1 DESC LIMIT 10'),
	('descending from zero', 'SELECT 1 - (v <-> make_zeros(4)) FROM items ORDER BY 1 DESC LIMIT 10'),
	('descending from NULL',
	 'SELECT 1 - (v <-> (SELECT v FROM items WHERE id = 0)) FROM items ORDER BY 1 DESC LIMIT 10');

CREATE FUNCTION pg_temp.compare_with_strategy(strategy text, query text)
RETURNS TABLE (is_indexed boolean, row_count int, is_same boolean) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('vsearch.filter_strategy', strategy, true);
	RETURN QUERY SELECT * FROM compare_plans('items', replace(query, '@', $q$(v <-> '{0.5,-1,0.25,1}')$q$));
END $$;

-- Row counts differ between metrics where only cosine has NaN distances, or only inner product is
-- negative.
SELECT name, bool_and(is_indexed) AS is_indexed, array_agg(DISTINCT row_count) AS row_count,
	   bool_and(is_same) AS is_same
FROM query_forms, unnest('{auto, search, exact}'::text[]) strategy, pg_temp.compare_with_strategy(strategy, query)
GROUP BY query_forms.ctid, name ORDER BY query_forms.ctid;

-- These queries request the farthest rows, an exact scan, or a table sample.
SELECT query, c.*
FROM unnest(ARRAY['SELECT 1 - @ FROM items ORDER BY 1 LIMIT 10',
				  'SELECT @ + 0 FROM items ORDER BY 1 LIMIT 10',
				  'SELECT 2 * @ FROM items ORDER BY 1 DESC LIMIT 10',
				  'SELECT @ FROM items ORDER BY 1 NULLS FIRST LIMIT 10',
				  'SELECT 1 - @ FROM items ORDER BY 1 DESC',
				  'SELECT @ FROM items TABLESAMPLE BERNOULLI (50) REPEATABLE (1) ORDER BY 1 LIMIT 10']) query,
	 pg_temp.compare_with_strategy('auto', query) c;

-- In a generic plan, the filter's value, the limit and the constant in 1 - distance are all unknown.
SET plan_cache_mode = force_generic_plan;
PREPARE similar_rows (real[], real[], int, float8, int, int) AS
SELECT $3 - (v <=> $1) FROM items WHERE $3 - (v <=> $2) > $4 AND tag < $5 ORDER BY 1 DESC LIMIT $6;
CALL drop_indexes('items', kept_index => 'items_hnsw_ps_cosine');
SELECT * FROM compare_plans('items', $$EXECUTE similar_rows('{1,2,3,4}', '{1,2,3,4}', 1, 0.99, 50, 100)$$);
SELECT * FROM compare_plans('items', $$EXECUTE similar_rows('{1,2,3,4}', '{4,-3,2,1}', 1, 0.99, 50, 100)$$);
RESET plan_cache_mode;

-- A volatile filter is evaluated at most once per row.
CREATE TEMP SEQUENCE call_count;
SELECT count(*) FROM (SELECT FROM items WHERE nextval('call_count') < 0 * id
					  ORDER BY v <=> '{1,2,3,4}' LIMIT 10) s;
SELECT currval('call_count');

-- A cursor continues after its first batches, and supports WHERE CURRENT OF.
BEGIN;
SET LOCAL vsearch.approximate_without_limit = on;
DECLARE nearest CURSOR FOR
SELECT id FROM items WHERE tag = 42 ORDER BY v <=> '{1,2,3,4}' FOR UPDATE;
MOVE 24 IN nearest;
UPDATE items SET tag = -1 WHERE CURRENT OF nearest;
MOVE ALL IN nearest;
\echo :ROW_COUNT
SELECT count(*) AS nearer_count FROM items
WHERE tag = 42 AND v <=> '{1,2,3,4}' < (SELECT v <=> '{1,2,3,4}' FROM items WHERE tag = -1);
ROLLBACK;

-- A row-level security policy acts as a filter, and the user's filter is evaluated only on rows
-- that satisfy the policy.
CREATE ROLE regress_vsearch_tenant;
GRANT SELECT ON items TO regress_vsearch_tenant;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON items USING (tag = 42);
CREATE FUNCTION pg_temp.assert_visible(tag int) RETURNS boolean STABLE COST 0.001 LANGUAGE plpgsql AS $$
BEGIN
	ASSERT tag = 42, 'the filter was evaluated on a hidden row';
	RETURN true;
END $$;
SELECT ARRAY(SELECT id FROM items WHERE tag = 42 ORDER BY (v <=> '{1,2,3,4}') + 0 LIMIT 10) AS expected_ids \gset
\set query 'SELECT id FROM items WHERE pg_temp.assert_visible(tag) ORDER BY v <=> ARRAY[1,2,3,4] LIMIT 10'
SET ROLE regress_vsearch_tenant;
SELECT ARRAY(:query) = :'expected_ids' AS is_same;
SET vsearch.filter_strategy = search;
SELECT ARRAY(:query) = :'expected_ids' AS is_same;
EXPLAIN (COSTS OFF) :query;
RESET ROLE;
DROP OWNED BY regress_vsearch_tenant;
DROP ROLE regress_vsearch_tenant;

-- The remaining tests use 24 dimensions and a low target recall, so that searches find rows out of
-- order.
SET vsearch.target_recall = 0.5;
SET vsearch.filter_strategy = search;
CALL create_items(3000, 'CASE WHEN i % 1000 <> 0 THEN make_gaussian(i, 24) END', query_count => 8);
CALL create_indexes('items', condition => $$metric = 'cosine'$$);
ANALYZE queries;
SET enable_sort = off;
SET plan_cache_mode = force_generic_plan;
PREPARE unlimited (int) AS
SELECT (SELECT count(*) FROM (SELECT FROM items ORDER BY v <=> q LIMIT $1) s) FROM queries;
SELECT name, c.*
FROM (VALUES
	('NULL last after NaN', 'SELECT 1 - (v <=> make_zeros(24)) FROM items ORDER BY 1 DESC NULLS LAST LIMIT 5'),
	('every match, ranked',
	 'SELECT (SELECT max(rank) || '' '' || count(*)
			  FROM (SELECT rank() OVER (ORDER BY v <=> q) FROM items WHERE id % 2 = 1
					ORDER BY v <=> q LIMIT 1500) s) FROM queries'),
	('every match, twice',
	 'SELECT (SELECT count(n) FROM (SELECT generate_series(1, 2) AS n FROM items WHERE id % 2 = 1
									ORDER BY v <=> q LIMIT 3000) s) FROM queries'),
	('LIMIT NULL', 'EXECUTE unlimited(NULL)'),
	('a set of queries',
	 'SELECT id FROM items ORDER BY v <=> array_fill(2 * generate_series(0, 1) - 1, ''{24}'') LIMIT 3'))
	 q (name, query), compare_plans('items', query) c;
SET vsearch.filter_strategy = off;
DISCARD PLANS;
SELECT * FROM compare_plans('items', 'EXECUTE unlimited(NULL)');
RESET enable_sort;

-- Only the join implies the predicate of the partial index, and the rows outside the index have
-- other dimensions.
SET vsearch.filter_strategy = exact;
CALL create_items(3000, 'make_gaussian(i, 3 + i % 2)');
UPDATE items SET tag = CASE WHEN id % 2 = 1 THEN id % 100 END;
ANALYZE items;
CALL create_indexes('items', 'WHERE tag IS NOT NULL');
SELECT * FROM compare_plans('items', $$SELECT id FROM items JOIN tags USING (tag) ORDER BY v <-> '{1,1,1,1}' LIMIT 3$$);
