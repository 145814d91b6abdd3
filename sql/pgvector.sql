-- The operator classes for pgvector's types must order rows as pgvector's operators do.

SET client_min_messages = warning;
CREATE EXTENSION vsearch_pgvector CASCADE;
RESET client_min_messages;

SELECT type, count(*) = (SELECT count(*) FROM opclasses WHERE type = 'real[]'::regtype) AS is_complete,
	   bool_and(amvalidate(class)) AS is_valid
FROM opclasses WHERE type <> 'sparsevec'::regtype GROUP BY type ORDER BY type::text;

-- Checks index searches after a build and after inserts, and a full scan.
CREATE FUNCTION pg_temp.check_type(type text, n int, vector text, query text = NULL, recall float8 = 0.95,
								   OUT after_build text, OUT after_insert text, OUT full_scan text)
LANGUAGE plpgsql AS $$
BEGIN
	CALL create_items(n, vector, query, 20, type);
	SELECT * INTO after_build, after_insert FROM check_build_and_insert(recall => recall, reinsert_count => 400);
	DELETE FROM queries WHERE ctid > '(0,5)';
	full_scan := check_full_scan('items');
END $$;

SELECT * FROM unnest('{halfvec, vector}'::text[]) type, pg_temp.check_type(type, 1000,
	'CASE i % 50 WHEN 0 THEN NULL WHEN 1 THEN make_zeros(16) ELSE make_gaussian(i % 900, 16) END',
	'make_gaussian(i, 16)');

CALL create_items(2000, 'make_gaussian(i, 16)', type => 'vector');
CALL create_indexes('items', condition => $$metric = 'l2'$$);
SELECT * FROM compare_plans('items', 'SELECT v <-> (SELECT q FROM queries LIMIT 1) FROM items ORDER BY 1 LIMIT 1');
SELECT * FROM compare_plans('items', 'SELECT v <-> make_gaussian(0, 16)::vector FROM items ORDER BY 1');
CALL drop_indexes('items', kept_index => 'items_hnsw_ps_l2');
SELECT try_statement($$INSERT INTO items VALUES (0, '[1,2]')$$);
SELECT try_statement($$SELECT id FROM items ORDER BY v <-> '[1,2]' LIMIT 1$$);

-- pgvector sums in float4, so its order differs from the exact order among nearly equal distances.
-- data_near_duplicates.sql tests the recall on such data.
SELECT * FROM pg_temp.check_type('vector', 600, 'add_noise(make_gaussian(i % 20, 100), i, 1e-6)',
								 'make_gaussian(i, 100)', 0);
SELECT * FROM pg_temp.check_type('halfvec', 600, 'add_noise(make_gaussian(i % 20, 100), i, 1e-4)',
								 'make_gaussian(i, 100)', 0);

-- pgvector's sums lose precision, overflow to infinity or NaN, and underflow to zero.  Rounding
-- error then dominates the distances, so the order is checked and the recall is not.
SELECT name, t.*
FROM (VALUES ('offset', 'vector', 'make_gaussian(i, 16, 1, 1e4)'),
			 ('some overflow', 'vector', 'make_gaussian(i, 16, 4e18)'),
			 ('all overflow', 'vector', 'make_gaussian(i, 16, 1e30)'),
			 ('some underflow', 'vector', 'make_gaussian(i, 16, 2e-23)'),
			 ('all underflow', 'vector', 'make_gaussian(i, 16, 1e-30)'),
			 ('every magnitude', 'vector', 'make_gaussian(i, 16, 10::float8 ^ (i * 7 % 71 - 35))'),
			 ('maximum halfvec', 'halfvec', 'make_gaussian(i, 16, 1e4)'),
			 ('subnormal halfvec', 'halfvec', 'make_gaussian(i, 16, 1e-6)')) c (name, type, vector),
	 pg_temp.check_type(type, 300, vector, recall => 0) t;

-- The L-infinity operator belongs to vsearch, and is exact.  A vector that is stored out of line is
-- read in slices, and a halfvec is read completely.
SELECT '[1,-2,3]'::vector <|> '[0.5,4.25,3]' AS vector, '[1,-2,3]'::halfvec <|> '[0.5,4.25,3]' AS halfvec,
	   '[3e38]'::vector <|> '[-3e38]' = 2 * 3e38::real::float8 AS max_vector,
	   '[6e-8]'::halfvec <|> '[0]' = 2::float8 ^ -24 AS min_halfvec;
SELECT try_statement($$SELECT '[1,2]'::vector <|> '[1]'$$), try_statement($$SELECT '[1,2]'::halfvec <|> '[1]'$$);
CREATE FUNCTION pg_temp.check_linf(type text, OUT is_same boolean, OUT is_exact boolean, OUT meets_guarantee boolean)
LANGUAGE plpgsql AS $$
BEGIN
	CALL create_items(20, 'make_gaussian(i, 5000)', query_count => 3, type => type);
	CALL create_indexes('items', condition => $c$metric = 'linf'$c$);
	is_exact := (SELECT (measure_recall(i, 3)).recall = 1 FROM get_indexes(to_regclass('items')) i);
	EXECUTE $q$SELECT bool_and(v <|> q = (SELECT max(abs(x::float8 - y))
										  FROM unnest(v::real[], q::real[]) u (x, y))),
					  bool_and(v <|> q BETWEEN distance_lower_bound
							   AND guarantee * (SELECT min(v <|> q) FROM items))
			   FROM queries, vsearch_linf_nearest('items_linf_subset_linf', q), items
			   WHERE items.ctid = row_ctid$q$ INTO is_same, meets_guarantee;
END $$;
SELECT * FROM unnest('{halfvec, vector}'::text[]) type, pg_temp.check_linf(type);

-- More dimensions than pgvector's indexes support.
CALL create_items(20, 'make_gaussian(i, 16000)', query_count => 2, type => 'halfvec(16000)');
SELECT * FROM check_build_and_insert(k => 20, recall => 1);

-- An index on a cast.
CALL create_items(2000, 'make_gaussian(i, 4)', type => 'vector');
CREATE INDEX ON items USING hnsw_ps ((v::halfvec(4)) halfvec_l2_ops);
SELECT * FROM compare_plans('items', $$SELECT v::halfvec(4) <-> '[1,0,1,0]' FROM items ORDER BY 1 LIMIT 10$$);

-- Dropping the operator classes does not drop the data.
SET client_min_messages = warning;
DROP EXTENSION vsearch_pgvector CASCADE;
SELECT count(*) FROM items;
DROP TABLE items, queries;
DROP EXTENSION vector;
