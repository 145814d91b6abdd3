-- 100 well-separated clusters of 100 rows, loaded in cluster order, with one query in each.
CREATE TEMP TABLE centers AS SELECT c, make_gaussian(-1 - c, 128, 100) AS center FROM generate_series(0, 99) c;
CALL create_items(10000, 'add_noise((SELECT center FROM centers WHERE c = (i - 1) / 100), i, 1)',
				  'add_noise((SELECT center FROM centers WHERE c = i % 100), i, 1)', 100);
SELECT * FROM check_build_and_insert(reinsert_count => 10000);

-- The filter excludes the query's cluster.  A plain index scan may skip rows that it finds out of
-- order, but must still return ten rows in order.
TRUNCATE queries;
INSERT INTO queries SELECT add_noise(make_gaussian(-1, 128, 100), -i, 1) FROM generate_series(1, 5) i;
SELECT check_indexes('items', recall => 0, filter => 'id > 100');

-- Among outliers, every query must still reach its cluster.  With L2 distance, the outliers link to
-- the same few rows of each cluster, whose edges are then mostly long.
\set member 'add_noise((SELECT center[1:64] FROM centers WHERE c = i % 40), i, 1)'
CALL create_items(4400, format('CASE i %% 11 WHEN 0 THEN make_gaussian(i, 64, 10000) ELSE %s END', :'member'),
				  :'member', 200);
CALL create_indexes('items', condition => $$is_graph AND metric = 'l2'$$);
SELECT check_indexes('items', ef => 20);

-- With cosine distance, an outlier is often nearer to the query than the other clusters are, and is
-- the last node that a short search reads.
CALL drop_indexes('items');
DELETE FROM items WHERE id % 11 = 0 AND id > 440;
CREATE INDEX ON items USING vamana_ps (v cosine_ops);
SET vsearch.ef_search = 1;
SET enable_seqscan = off;
SELECT count(*) FILTER (WHERE distance < 0.01) AS in_cluster, count(*)
FROM queries, LATERAL (SELECT v <=> q AS distance FROM items ORDER BY distance LIMIT 1) nearest;
