-- Clusters of near-duplicates, each with more rows than ef_search, and queries between the
-- clusters.  The search must not terminate in the first cluster that it reaches.

CALL create_items(1000, 'add_noise(make_gaussian(i % 20, 16), i, 1e-3)', 'make_gaussian(i, 16)');
SELECT * FROM check_build_and_insert();
