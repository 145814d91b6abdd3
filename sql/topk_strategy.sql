-- The strategy that the top-k node chooses, as reported by EXPLAIN ANALYZE.
CALL create_items(30000, 'make_gaussian(i, 8)', query_count => 1);
UPDATE items SET tag = 10000 * sample_uniform(7, id);
VACUUM FULL ANALYZE items;
CREATE INDEX items_v ON items USING hnsw_ps (v);

CREATE FUNCTION pg_temp.explain_node(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || replace(query, '@', $q$(v <-> '{1,1,0,0,0,0,0,0}')$q$)
		INTO plan;
	RETURN jsonb_path_query_first(plan, 'strict $.** ? (@."Index Name" == "items_v")');
END $$;

CREATE FUNCTION pg_temp.explain_strategy(filter text, k int = 10, OUT strategy jsonb, OUT stopped_by jsonb,
										 OUT row_count int, OUT has_few_reads boolean)
BEGIN ATOMIC
	SELECT n -> 'Strategy', n -> 'Stopped By', (n -> 'Actual Rows')::int, (n -> 'Nodes Read')::int < 1500
	FROM pg_temp.explain_node(format('SELECT id FROM items WHERE %s ORDER BY @ LIMIT %s', filter, k)) n;
END;

-- With a selective filter the node abandons the index search early, unless the matching rows are
-- near the query.
SELECT filter, c.*
FROM unnest(ARRAY['true', 'tag < 2000', 'tag < 10', 'tag = -1', 'v[1] < -2.5',
				  'floor(v[1] + 0.5) = 1 AND floor(v[2] + 0.5) = 1', '@ < 0.1', '1 - @ > 0.9']) filter,
	 pg_temp.explain_strategy(filter) c;
SELECT * FROM pg_temp.explain_strategy('true', 20000);

CREATE INDEX items_tag ON items (tag);
SELECT filter, c.* FROM unnest(ARRAY['tag < 5000', 'tag < 30']) filter, pg_temp.explain_strategy(filter) c;
EXPLAIN (COSTS OFF)
SELECT id FROM items WHERE tag < 30 ORDER BY 1 - (v <-> '{1,1,0,0,0,0,0,0}') DESC LIMIT 10;

-- The prefilter avoids heap fetches for rows that fail the filter.
SET vsearch.filter_strategy = prefilter;
SELECT n -> 'Strategy' AS strategy, (n -> 'Rows Removed by Prefilter')::int > 100 AS is_prefiltered,
	   n -> 'Rows Removed by Filter' AS removed_by_filter
FROM pg_temp.explain_node('SELECT id FROM items WHERE tag < 200 ORDER BY @ LIMIT 10') n;
RESET vsearch.filter_strategy;

-- The EXPLAIN counters.  An explicit ef_search replaces the target recall.
SELECT n -> 'Target Recall' AS target, (n -> 'ef_search')::int BETWEEN 10 AND 50 AS is_ef_in_range,
	   (n -> 'Rechecks')::int < 5 AS has_few_rechecks, n -> 'Output' AS output
FROM pg_temp.explain_node('SELECT id FROM items ORDER BY @ LIMIT 10') n;
SET vsearch.ef_search = 77;
SELECT n -> 'Target Recall' AS target, n -> 'ef_search' AS ef, (n -> 'Nodes Read')::int >= 77 AS reads_ef_nodes
FROM pg_temp.explain_node('SELECT id FROM items ORDER BY @ LIMIT 10') n;
RESET vsearch.ef_search;
SET vsearch.filter_strategy = exact;
SELECT (n -> 'Rows Compared')::int = (SELECT count(*) FROM items WHERE tag % 7 = 0) AS compares_all_matches,
	   (n -> 'Rows Compared')::int + (n -> 'Rows Removed by Filter')::int AS scanned_count
FROM pg_temp.explain_node('SELECT id FROM items WHERE tag % 7 = 0 ORDER BY @ LIMIT 10') n;

SET vsearch.filter_strategy = off;
SELECT pg_temp.explain_node('SELECT id FROM items ORDER BY @ LIMIT 10') -> 'Node Type' AS node_type;
RESET vsearch.filter_strategy;
SET enable_indexscan = off;
SELECT pg_temp.explain_node('SELECT id FROM items ORDER BY @ LIMIT 10') IS NULL AS is_index_unused;
RESET enable_indexscan;

-- Memory usage is constant across rescans, for any strategy.
CREATE FUNCTION pg_temp.get_memory_bytes(dependency int) RETURNS numeric VOLATILE
RETURN (SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE dependency IS NOT NULL);
SELECT max(bytes) - min(bytes) < 300000 AS is_constant, sum(n) AS row_count
FROM (SELECT CASE WHEN i % 100 = 0 THEN pg_temp.get_memory_bytes(n) END AS bytes, n
	  FROM generate_series(1, 2000) i,
		   LATERAL (SELECT count(*)::int AS n
					FROM (SELECT FROM items WHERE tag BETWEEN i AND i + 20 + i % 2 * 5000
						  ORDER BY v <-> make_gaussian(i, 8) LIMIT 10) s) found) s;
