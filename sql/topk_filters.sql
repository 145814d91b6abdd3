-- For any filter and any filter_strategy, a query returns min(k, matching rows) rows, in order, at
-- the target recall.

-- Returns 'ok', or the violations of each strategy with filter on each index of "items".
CREATE FUNCTION pg_temp.check_strategies(filter text, k int = 10,
										 strategies text[] = '{auto, search, prefilter, exact}')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	i indexes;
	strategy text;
	m record;
	report text;
BEGIN
	FOR i IN SELECT * FROM get_indexes('items') LOOP
		FOREACH strategy IN ARRAY strategies LOOP
			PERFORM set_config('vsearch.filter_strategy', strategy, true);
			m := measure_recall(i, k, 0, filter, allows_exact_scan => true);
			IF m.recall < 0.94 - 2 * m.standard_error OR m.unordered_count + m.duplicate_count + m.short_count > 0 THEN
				report := concat_ws(E'\n', report, format('%s %s: %s', i.index, strategy, m));
			END IF;
		END LOOP;
	END LOOP;
	RETURN coalesce(report, 'ok');
END $$;

CALL create_items(4000, 'make_gaussian(i, 12)', query_count => 20);
UPDATE items SET tag = 1000 * sample_uniform(7, id);
VACUUM FULL ANALYZE items;
CALL create_indexes('items', condition => $$metric IN ('l2', 'linf')$$);

CREATE TEMP TABLE filters (name text, filter text);
INSERT INTO filters VALUES
	('50%', 'tag < 500'), ('10%', 'tag < 100'), ('1%', 'tag < 10'),
	('fewer than k', 'tag = 3'), ('none', 'tag = -1'),
	('near the query', 'tag < 100 AND v[1] * q[1] > 0'),
	('far from the query', 'v[1] * q[1] < -0.5 AND v[2] * q[2] < 0');
SELECT name, pg_temp.check_strategies(filter, strategies => '{auto, search}') FROM filters;

-- With indexes on the filter's columns: B-tree, two combined, partial, GIN, and BRIN, which is lossy.
CREATE INDEX items_tag ON items (tag);
CREATE INDEX items_id ON items (id) WHERE id % 50 = 0;
CREATE INDEX items_gin ON items USING gin ((ARRAY[tag % 97]));
CREATE INDEX items_brin ON items USING brin ((id + 0)) WITH (pages_per_range = 2);
ANALYZE items;
SELECT filter, pg_temp.check_strategies(filter, strategies => '{auto, prefilter, exact}')
FROM unnest(ARRAY['tag < 100', 'tag = 3', 'tag = 5 OR id % 50 = 0', 'ARRAY[tag % 97] @> ''{5}''',
				  'id + 0 BETWEEN 1000 AND 1300', 'tag = (100 * abs(q[1]))::int']) filter;
SELECT k, pg_temp.check_strategies('tag < 100', k, '{auto, prefilter}') FROM unnest('{1, 100, 1000}'::int[]) k;

-- Rows with HOT updates are also found through the filter's index.
ALTER TABLE items ADD revision int;
DELETE FROM items WHERE id % 3 = 0;
VACUUM items;
UPDATE items SET revision = 1 WHERE id % 7 = 0;
UPDATE items SET revision = 2 WHERE id % 7 = 0;
ANALYZE items;
SELECT pg_temp.check_strategies('tag < 300 AND revision = 2');

-- 90% of the rows are dead.
DELETE FROM items WHERE id % 10 <> 1;
SELECT pg_temp.check_strategies('true', strategies => '{auto, search}');

-- The filter excludes the query's cluster, and the other clusters are about equally distant.
CALL create_items(5000, 'add_noise(make_gaussian(-1 - i / 50, 64, 100), i, 1)',
				  'add_noise(make_gaussian(-1 - i % 100, 64, 100), i, 1)', 60);
UPDATE items SET tag = id / 50;
VACUUM FULL ANALYZE items;
CALL create_indexes('items', condition => $$metric IN ('l2', 'linf')$$);
SELECT pg_temp.check_strategies('abs(v[1] - q[1]) + abs(v[2] - q[2]) + abs(v[3] - q[3]) > 15',
								strategies => '{auto, search}');

-- The plain index scan uses the same reordering code.  Each vector has 40 duplicate rows.
CALL create_items(4000, 'make_gaussian(i % 100, 12)', query_count => 10);
CALL create_indexes('items');
SELECT k, pg_temp.check_strategies('id % 3 > 0', k, '{off, search}') FROM unnest('{10, 100}'::int[]) k;

-- A table larger than a quarter of shared_buffers is read by PostgreSQL's sequential scan.
CALL create_items(0, 'NULL', 'make_gaussian(i, 12)', 3);
ALTER TABLE items SET (fillfactor = 10), ADD padding text DEFAULT repeat('x', 500);
CALL add_items(1, 4500, 'make_gaussian(i, 12)');
CALL create_indexes('items', condition => $$method = 'etar_scan' AND metric = 'l2'$$);
ANALYZE items;
SELECT pg_relation_size('items') > pg_size_bytes(current_setting('shared_buffers')) / 4 AS is_large,
	   pg_temp.check_strategies('id % 100 = 0', strategies => '{exact}');
