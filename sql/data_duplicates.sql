-- Equal and nearly equal vectors, which can form a local minimum for a graph search.

-- All duplicates are returned, even with ef_search = 1.
CALL create_items(5000, '(SELECT make_gaussian(0, 16))', query_count => 1);
SELECT * FROM check_build_and_insert(k => 5000, recall => 1, ef => 1, reinsert_count => 5000);

-- 5 vectors with 600 duplicates each, among 10,000 rows.  All vectors have the same norm, so that a
-- duplicate is also the nearest neighbor under inner product.
CREATE FUNCTION pg_temp.make_row_vector(i int, noise float8) RETURNS real[]
RETURN CASE WHEN i % 10 < 3 THEN add_noise(scale_to_norm(make_gaussian(-(i / 10 % 5), 16), 4), i, noise)
			ELSE scale_to_norm(make_gaussian(i, 16), 4) END;

-- A query for one of the 5 vectors finds all its duplicates.  Other queries keep their recall.
CALL create_items(10000, 'pg_temp.make_row_vector(i, 0)', 'pg_temp.make_row_vector(10 * i, 0)', 5);
CALL create_indexes('items');
SELECT check_indexes('items', k => 600, recall => 1);
INSERT INTO queries SELECT make_gaussian(-i, 16) FROM generate_series(11, 40) i;
SELECT check_indexes('items');

CALL create_items(10000, 'pg_temp.make_row_vector(i, 1e-6)', 'pg_temp.make_row_vector(10 * i, 0)', 5);
CALL create_indexes('items');
SELECT check_indexes('items', k => 600, recall => 1);
INSERT INTO queries SELECT make_gaussian(-i, 16) FROM generate_series(11, 40) i;
SELECT check_indexes('items');

-- The same distribution with 1,000 rows, added by INSERT.
TRUNCATE items;
CALL add_items(1, 1000, 'pg_temp.make_row_vector(i, 1e-6)');
SELECT check_indexes('items');
DELETE FROM queries WHERE ctid > '(0,5)';
SELECT check_indexes('items', k => 60, recall => 1, ef => 10);

-- Under L2, a unit vector is nearer to the zero vector than to most other unit vectors.
CALL create_items(10000, 'CASE WHEN i % 10 < 3 THEN make_zeros(32) ELSE scale_to_norm(make_gaussian(i, 32), 1) END',
				  'scale_to_norm(make_gaussian(i, 32), 1)');
SELECT * FROM check_build_and_insert(condition => $$metric = 'l2'$$, reinsert_count => 1500);
SELECT check_indexes('items', filter => 'id % 10 >= 3') AS without_zero_vectors;

-- Multiples of one vector are duplicates only under cosine.
CALL create_items(2000, 'make_gaussian(i / 4, 8, 1 + i % 4)', 'make_gaussian(i, 8)');
SELECT * FROM check_build_and_insert();

-- Finite distances come first, then NaN, then NULL, also if the scan starts as a graph search.
CALL create_items(1000, $$CASE i % 10 WHEN 0 THEN NULL WHEN 1 THEN make_zeros(4) ELSE make_gaussian(i, 4) END$$,
				  'make_gaussian(i, 4)', 3);
INSERT INTO queries VALUES (make_zeros(4)), (NULL);
SELECT * FROM check_build_and_insert(k => 2000, recall => 1, ef => 40);
