-- Vectors with 2 to 16,000 dimensions.  data_one_dimension.sql covers 1.

CALL create_items(600, 'make_gaussian(i, 2)');
SELECT * FROM check_build_and_insert();

-- Repeats an 8-dimensional vector, which is fast to generate and needs only a small ef_search.
CREATE FUNCTION pg_temp.make_repeated(seed int, dims int) RETURNS real[] LANGUAGE sql AS $$
	SELECT ('{' || substr(repeat(',' || array_to_string(make_gaussian(seed, 8), ','), dims / 8), 2) || '}')::real[]
$$;

CALL create_items(150, 'pg_temp.make_repeated(i, 3072)', query_count => 5);
SELECT * FROM check_build_and_insert(k => 5, recall => 0.9, ef => 12);

CALL create_items(150, 'pg_temp.make_repeated(i, 4096)', query_count => 5);
SELECT * FROM check_build_and_insert(k => 5, recall => 0.9, ef => 12);

-- At 16,000 dimensions a node is larger than a page.
CALL create_items(60, 'pg_temp.make_repeated(i % 50, 16000)', 'pg_temp.make_repeated(i, 16000)', 3, persistence => '');
SELECT * FROM check_build_and_insert(k => 3, recall => 0.75, ef => 5);
DELETE FROM items WHERE id % 3 = 0;
VACUUM items;
CALL add_items(61, 80, 'pg_temp.make_repeated(i, 16000)');
SELECT check_full_scan('items');
DROP TABLE items;
