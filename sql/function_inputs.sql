-- The SQL functions, on relations and filters that violate their assumptions.

\pset format unaligned
SET client_min_messages = warning;

-- NULL vectors that pass IS NOT NULL: the expression is evaluated once for the condition and
-- once for the result, and the second evaluation returns NULL for odd ids.
CREATE TEMP SEQUENCE call_count;
CREATE FUNCTION pg_temp.get_vector(id int) RETURNS real[] STABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN CASE WHEN nextval('call_count') % 2 = 1 OR id % 2 = 0 THEN make_gaussian(id, 4) END;
END $$;
CALL create_items(1000, 'make_gaussian(i, 4)');
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (m = 4, ef_construction = 8);
CREATE TEMP VIEW unstable_nulls AS SELECT pg_temp.get_vector(i) AS v FROM generate_series(1, 100) i;
CREATE TEMP VIEW even_rows AS SELECT make_gaussian(i, 4) AS v FROM generate_series(2, 100, 2) i;
SELECT vsearch_lid('unstable_nulls', 'v', 5) = vsearch_lid('even_rows', 'v', 5) AS same_lid,
	   vsearch_query_lid('unstable_nulls', 'v', make_zeros(4), 5) =
		   vsearch_query_lid('even_rows', 'v', make_zeros(4), 5) AS same_query_lid,
	   (SELECT distance_computations FROM vsearch_recall('idx', queries => 'unstable_nulls')) =
		   (SELECT distance_computations FROM vsearch_recall('idx', queries => 'even_rows')) AS same_queries;
SELECT try_statement($$SELECT vsearch_calibrate('idx', 'unstable_nulls')$$);

-- Rows whose order differs on each scan, as those of a distributed table do.
CREATE TEMP VIEW shuffled AS SELECT v FROM even_rows ORDER BY random();
SELECT s.lid = e.lid AS same_lid, s.duplicate_fraction
FROM vsearch_lid('shuffled', 'v', 5) s, vsearch_lid('even_rows', 'v', 5) e;

-- Relations of the wrong kind, and unrelated types that have the names of pgvector's types.
CREATE TYPE pg_temp.vector AS (id int, v real[]);
CREATE DOMAIN pg_temp.halfvec AS text;
CREATE TEMP TABLE same_type_names (v pg_temp.vector, h pg_temp.halfvec);
SELECT split_part(try_statement(format('SELECT vsearch_lid(%s)', arguments)), ' ', 1) AS sqlstate, arguments
FROM unnest(ARRAY[$$'same_type_names', 'v'$$, $$'same_type_names', 'h'$$, $$'pg_temp.vector', 'v'$$, $$'idx', 'v'$$,
				  $$'call_count', 'last_value'$$, $$'items', 'ctid'$$, $$0, 'v'$$]) arguments;
SELECT try_statement($$SELECT vsearch_recall('idx', queries => 0)$$),
	   try_statement($$SELECT vsearch_calibrate('idx', 0)$$);
DROP TABLE same_type_names;
DROP TYPE pg_temp.vector, pg_temp.halfvec;

-- The grid size is limited, because each pair of m and ef_construction needs a scaling experiment.
SELECT try_statement($$SELECT vsearch_cost_model('idx', ARRAY(SELECT generate_series(4, 14)), ARRAY(SELECT generate_series(8, 17)))$$);

-- The view of queries runs a command between the function's own queries.
CREATE FUNCTION pg_temp.run_command() RETURNS real[] LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE current_setting('test.command');
	RETURN make_zeros(4);
END $$;
CREATE TEMP VIEW command_queries AS SELECT pg_temp.run_command() AS q OFFSET 0;
CREATE FUNCTION pg_temp.try_with_command(call text, command text) RETURNS text LANGUAGE sql AS $$
	SELECT set_config('test.command', command, true);
	SELECT regexp_replace(try_statement(format('SELECT %s(%L, queries => %L)', call, 'idx', 'command_queries')),
						  'OID \d+', 'OID N');
$$;
SELECT pg_temp.try_with_command('vsearch_recall', command)
FROM unnest(ARRAY['ALTER TABLE items RENAME v TO old_v; ALTER TABLE items RENAME id TO v',
				  'ALTER TABLE items RENAME TO old_items; CREATE TEMP TABLE items AS TABLE old_items',
				  'DROP INDEX idx']) command;
SELECT pg_temp.try_with_command('vsearch_calibrate', 'DROP INDEX idx');

-- A filter that starts a nested measurement does not change the results of the outer one.
CREATE TEMP TABLE other_items AS SELECT id, v FROM items WHERE id <= 50;
CREATE INDEX other_idx ON other_items USING hnsw_ps (v);
CREATE INDEX alternative_idx ON items USING hnsw_ps (v) WITH (ef_search = 1);
SELECT count(*) AS call_count, count(DISTINCT (ef_search, recall, distance_computations)) AS result_count
FROM unnest(ARRAY['(SELECT true)', $$(SELECT recall >= 0 FROM vsearch_recall('other_idx', sample => 1))$$]) filter,
	 vsearch_recall('idx', filter => filter, sample => 5);
DROP INDEX alternative_idx;

-- A measurement does not hide other indexes from the queries that its filter runs.
SELECT try_statement($q$SELECT vsearch_recall('idx', sample => 1, filter => $f$
	(SELECT current_setting('enable_sort') = 'on'
			OR 1 / uses_index('SELECT FROM other_items ORDER BY v <-> make_zeros(4) LIMIT 1')::int = 1)
	$f$)$q$);

-- The filter opens a cursor on the same index and vector, which stays open after the measurement.
-- The cursor's scan must not be counted in the measurement.
CREATE TEMP TABLE one_query AS SELECT make_gaussian(0, 4) AS q;
CREATE FUNCTION pg_temp.open_cursor() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	nearest refcursor := 'nearest';
BEGIN
	IF current_setting('enable_sort') = 'off' AND NOT EXISTS (SELECT FROM pg_cursors WHERE name = 'nearest') THEN
		OPEN nearest NO SCROLL FOR SELECT id FROM items ORDER BY v <-> (SELECT q FROM one_query) LIMIT 500;
		MOVE nearest;
	END IF;
	RETURN true;
END $$;
BEGIN;
SELECT count(*) AS call_count, count(DISTINCT distance_computations) AS result_count
FROM unnest(ARRAY['(SELECT true)', '(SELECT pg_temp.open_cursor())']) filter,
	 vsearch_recall('idx', 10, '{10}', 'one_query', filter);
MOVE ALL IN nearest;
\echo :ROW_COUNT
COMMIT;

-- The two partitions' first rows have the same ctid.
CREATE TEMP TABLE partitioned (id int, v real[]) PARTITION BY LIST (id);
CREATE TEMP TABLE first_part PARTITION OF partitioned FOR VALUES IN (1);
CREATE TEMP TABLE second_part PARTITION OF partitioned FOR VALUES IN (2);
INSERT INTO partitioned VALUES (1, '{0,0}'), (2, '{9,9}');
CREATE INDEX partitioned_idx ON partitioned USING linf_subset (v);
SELECT q, id, row_tableoid::regclass
FROM unnest(ARRAY['{1,1}', '{8,8}']) q, vsearch_linf_nearest('partitioned_idx', q)
JOIN partitioned p ON (p.tableoid, p.ctid) = (row_tableoid, row_ctid) ORDER BY q;
SELECT row_tableoid::regclass FROM vsearch_linf_nearest('first_part_v_idx', ARRAY[8, 8]);

-- An index does not cover its table's inheritance children, and the functions report that.
CREATE TEMP TABLE child () INHERITS (other_items);
INSERT INTO child VALUES (0, make_zeros(4));
SET client_min_messages = notice;
SELECT live FROM vsearch_check('other_idx');
SELECT n_rows, advice FROM vsearch_indexes WHERE index = 'other_idx'::regclass;
DROP TABLE child;
SELECT live FROM vsearch_check('other_idx');
