-- An index reaches its target recall for any k, and as rows are inserted and deleted.

-- Gaussian data and a low m, so that the target recall needs an ef_search much larger than k.
\set low_degree_options 'WITH (m = 8, ef_construction = 24)'
CALL create_items(6000, 'make_gaussian(i, 16)', query_count => 300);

-- The distances of each query's nearest rows, from a sequential scan.
CREATE TEMP TABLE ground_truth (metric name, q real[], distances float8[]);
CREATE PROCEDURE pg_temp.compute_ground_truth() LANGUAGE plpgsql AS $$
DECLARE
	m record;
BEGIN
	TRUNCATE ground_truth;
	FOR m IN SELECT DISTINCT metric, operator FROM get_indexes('items') LOOP
		EXECUTE format('INSERT INTO ground_truth SELECT $1, q,
							ARRAY(SELECT (v %s q) + 0 FROM items ORDER BY 1 LIMIT 150) FROM queries',
					   m.operator) USING m.metric;
	END LOOP;
END $$;

-- Returns the mean recall at k and its standard error, with the given target and ef as settings.
CREATE FUNCTION pg_temp.compute_recall(i indexes, k int, target float8 = 0, ef int = 0,
									   hide_limit boolean = false, OUT mean float8, OUT standard_error float8)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
	query text := format(
		'SELECT avg(query_recall), stddev(query_recall) / sqrt(count(*))
		 FROM ground_truth, LATERAL (SELECT count(*) FILTER (WHERE d <= distances[%1$s]) / %1$s.0 AS query_recall
									 FROM (SELECT v %2$s q AS d %3$s FROM items ORDER BY 1 LIMIT %1$s) s) s
		 WHERE metric = %4$L',
		k, i.operator, CASE WHEN hide_limit THEN ', generate_series(1, 1)' END, i.metric);
BEGIN
	CALL drop_indexes(i.tbl, i.index);
	PERFORM set_config('vsearch.target_recall', target::text, true),
			set_config('vsearch.ef_search', ef::text, true);
	ASSERT uses_index(query), format('the plan does not use %s', i.index);
	EXECUTE query INTO mean, standard_error;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- Returns 'ok', or the indexes whose recall is below target by more than the tolerance plus two
-- standard errors.
CREATE FUNCTION pg_temp.check_target(k int, target float8, hide_limit boolean = false) RETURNS text
LANGUAGE sql AS $$
	SELECT coalesce(string_agg(format('%s: %s', index, mean::numeric(4, 3)), ', '), 'ok')
	FROM get_indexes('items') i, pg_temp.compute_recall(i, k, target, 0, hide_limit)
	WHERE mean < target - least(0.01, (1 - target) / 2) - 2 * standard_error
$$;

CALL create_indexes('items', :'low_degree_options', 'is_graph');
CALL pg_temp.compute_ground_truth();

-- ef_search is calibrated for k = 1, 10 and 100, and derived from those for any other k.
SELECT k, pg_temp.check_target(k, 0.8) AS "0.8", pg_temp.check_target(k, 0.95) AS "0.95",
	   pg_temp.check_target(k, 0.99) AS "0.99"
FROM unnest('{1, 4, 10, 100, 150}'::int[]) k;

-- A scan whose LIMIT is unknown increases ef_search as rows are fetched.
SELECT k, pg_temp.check_target(k, 0.95, hide_limit => true) FROM unnest('{1, 10, 100}'::int[]) k;

-- The minimum ef_search is not sufficient for this data, and the calibrated one does not far exceed
-- the target.
SELECT bool_and((pg_temp.compute_recall(i, 10, ef => 10)).mean < 0.92) AS needs_higher_ef,
	   bool_and((pg_temp.compute_recall(i, 10, 0.8)).mean < 0.92) AS has_low_cost_at_80,
	   bool_and((pg_temp.compute_recall(i, 10, 0.95)).mean < 0.99) AS has_low_cost_at_95
FROM get_indexes('items') i;

-- An OFFSET that is not a multiple of the LIMIT is included in k.
CALL drop_indexes('items', kept_index => 'items_vamana_ps_l2');
SELECT bool_and(ARRAY(SELECT id FROM items ORDER BY v <-> q OFFSET 31 LIMIT 4) =
				(ARRAY(SELECT id FROM items ORDER BY v <-> q LIMIT 35))[32:]) AS is_same
FROM queries;

-- The first nonzero value of vsearch.ef_search, vsearch.target_recall, the option ef_search and the
-- option target_recall applies.  Each gives a different recall here, which identifies the source.
CREATE TEMP TABLE recall_by_source AS
SELECT name, (pg_temp.compute_recall(i, 10, target, ef)).mean
FROM get_indexes('items') i,
	 (VALUES ('set ef_search', 0, 12), ('set target', 0.7, 0), ('index ef_search', 0, 200),
			 ('index target', 0.9, 0), ('default', 0.95, 0)) s (name, target, ef);
CREATE FUNCTION pg_temp.get_effective_source(target float8 = 0, ef int = 0) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(name, ', ')
	FROM get_indexes('items') i, pg_temp.compute_recall(i, 10, target, ef) JOIN recall_by_source USING (mean)
$$;
SELECT pg_temp.get_effective_source();
ALTER INDEX items_vamana_ps_l2 SET (target_recall = 0.9);
SELECT pg_temp.get_effective_source();
ALTER INDEX items_vamana_ps_l2 SET (ef_search = 200);
SELECT pg_temp.get_effective_source(), pg_temp.get_effective_source(0.7), pg_temp.get_effective_source(0.7, 12),
	   pg_temp.get_effective_source(0, 12);

-- A target of 1 is exact, as a setting and as an option.
DELETE FROM ground_truth WHERE q NOT IN (SELECT q FROM queries LIMIT 30);
SELECT k, mean FROM get_indexes('items') i, unnest('{1, 150}'::int[]) k, pg_temp.compute_recall(i, k, 1);
ALTER INDEX items_vamana_ps_l2 SET (ef_search = 0, target_recall = 1);
SELECT k, mean FROM get_indexes('items') i, unnest('{1, 150}'::int[]) k, pg_temp.compute_recall(i, k);

SELECT value, string_agg(DISTINCT left(try_statement(format(
		   'CREATE INDEX ON items USING %s (v) WITH (target_recall = %L) WHERE id < 5', method, value)), 5),
		   ', ') AS option,
	   left(try_statement(format('SET vsearch.target_recall = %L', value)), 5) AS setting
FROM unnest('{-0.1, 0, 0.01, 1, 1.01, 95, NaN, high}'::text[]) WITH ORDINALITY v (value, n), methods
GROUP BY n, value ORDER BY n;

-- Indexes that are created empty maintain the target recall as they grow, without VACUUM or
-- ANALYZE, under both single-row and bulk inserts.
CALL drop_indexes('items');
TRUNCATE items;
CALL create_indexes('items', :'low_degree_options', $$is_graph AND metric <> 'cosine'$$);
DO $$ BEGIN FOR n IN 1..2000 LOOP INSERT INTO items VALUES (n, make_gaussian(n, 16)); END LOOP; END $$;
CALL pg_temp.compute_ground_truth();
SELECT k, pg_temp.check_target(k, 0.95) FROM unnest('{1, 10, 100}'::int[]) k;
CREATE TEMP TABLE initial_ef AS SELECT index, ef_search FROM vsearch_indexes JOIN get_indexes('items') USING (index);

CALL add_items(2001, 8000, 'make_gaussian(i, 16)');
CALL pg_temp.compute_ground_truth();
SELECT k, pg_temp.check_target(k, 0.95) AS "0.95", pg_temp.check_target(k, 0.99) AS "0.99"
FROM unnest('{1, 10, 100}'::int[]) k;
SELECT bool_and((pg_temp.compute_recall(i, 10, ef => ef_search)).mean < 0.945) AS is_initial_ef_too_low
FROM get_indexes('items') i JOIN initial_ef USING (index);

-- Rows of low intrinsic dimensionality are replaced by rows of high, half at a time, at a constant
-- row count.
CALL create_items(3000, 'make_gaussian(i, 3) || make_zeros(13)', 'make_gaussian(i, 16)', 300);
CALL create_indexes('items', :'low_degree_options', $$is_graph AND metric = 'l2'$$);
TRUNCATE initial_ef;
INSERT INTO initial_ef SELECT index, ef_search FROM vsearch_indexes JOIN get_indexes('items') USING (index);
DELETE FROM items WHERE id <= 1500;
VACUUM items;
CALL add_items(3001, 4500, 'make_gaussian(i, 16)');
DELETE FROM items WHERE id <= 3000;
VACUUM items;
CALL add_items(4501, 6000, 'make_gaussian(i, 16)');
CALL pg_temp.compute_ground_truth();
SELECT k, pg_temp.check_target(k, 0.95) FROM unnest('{1, 10, 100}'::int[]) k;
SELECT bool_and((pg_temp.compute_recall(i, 10, ef => ef_search)).mean < 0.93) AS is_initial_ef_too_low
FROM get_indexes('items') i JOIN initial_ef USING (index);

-- With dead rows, and after VACUUM removes them.
DELETE FROM items WHERE id % 2 = 0;
CALL pg_temp.compute_ground_truth();
SELECT pg_temp.check_target(10, 0.95);
VACUUM items;
SELECT pg_temp.check_target(10, 0.95);
