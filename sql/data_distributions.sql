-- Distributions on which a naive graph construction has low recall.

-- Under inner product, most edges point to the vectors with the largest norms.
CALL create_items(5000, 'scale_to_norm(make_gaussian(i, 16), exp(sample_normal(i, 0)))');
SELECT * FROM check_build_and_insert(condition => $$metric = 'ip'$$, reinsert_count => 1500);

-- Grids with many tied distances, in coordinate order.
CALL create_items(1600, 'ARRAY[i / 40, i % 40]', 'ARRAY[i * 7 % 40, i * 11 % 80 / 2.0]');
SELECT * FROM check_build_and_insert();

CALL create_items(1331, 'ARRAY[i / 121 - 5, i / 11 % 11 - 5, i % 11 - 5]',
				  'ARRAY[i * 7 % 11 - 5, i * 4 % 9 - 4, i % 10 - 4.5]');
SELECT * FROM check_build_and_insert();

-- Rows sorted by one coordinate, so that the first rows are not a representative sample.
CALL create_items(1500, '(i / 50.0)::real || make_gaussian(i, 2)',
				  '(30 * sample_uniform(i, 0))::real || make_gaussian(i, 2)');
SELECT * FROM check_build_and_insert();
