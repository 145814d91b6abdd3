-- In one dimension, pruning reduces the graph to a path, so one missing edge stops a search.

CALL create_items(600, 'make_gaussian(i, 1)');
SELECT * FROM check_build_and_insert();

-- Excluding a node for a calibration trial must not disconnect the path, or calibration would
-- choose a full scan for every query.
CALL create_items(4000, 'make_gaussian(i, 1)');
CALL create_indexes('items', condition => $$is_graph AND metric = 'l2'$$);
SET client_min_messages = warning;
SELECT check_indexes('items'), bool_and(ef_search <= 20) AS has_low_ef, bool_and(recall > 0.99) AS has_high_recall
FROM get_indexes('items'), vsearch_recall(index);
