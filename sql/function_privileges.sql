-- A table owner's expressions never run with the privileges of a function's caller.

\pset format unaligned
SET client_min_messages = warning;
CREATE ROLE regress_vsearch_owner;
CREATE ROLE regress_vsearch_member IN ROLE regress_vsearch_owner;
CREATE ROLE regress_vsearch_reader;
CREATE SCHEMA owned AUTHORIZATION regress_vsearch_owner;
GRANT USAGE ON SCHEMA owned TO PUBLIC;
ALTER DEFAULT PRIVILEGES FOR ROLE regress_vsearch_owner IN SCHEMA owned GRANT SELECT ON TABLES TO PUBLIC;

SET ROLE regress_vsearch_owner;
CREATE FUNCTION owned.assert_owner(value anyelement) RETURNS anyelement IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
	IF current_user <> 'regress_vsearch_owner' THEN
		RAISE 'runs as another role';
	END IF;
	RETURN value;
END $$;
CREATE DOMAIN owned.checked_int AS int CHECK (owned.assert_owner(true));
CREATE DOMAIN owned.checked_vector AS real[] CHECK (owned.assert_owner(true));
CREATE TYPE owned.state AS ENUM ('active', 'deleted');
CREATE TABLE owned.items AS
SELECT i AS id, 'active'::owned.state AS state, make_gaussian(i, 4)::owned.checked_vector AS v
FROM generate_series(1, 1000) i;
CREATE VIEW owned.vectors AS SELECT v FROM owned.items;
CREATE TABLE owned.partitioned (id int, v real[]) PARTITION BY LIST (id);
CREATE TABLE owned.part PARTITION OF owned.partitioned DEFAULT;
INSERT INTO owned.partitioned SELECT id, v FROM owned.items;
RESET ROLE;

-- Runs ddl as the owner and then each call as caller, or as the superuser if caller is NULL.  ddl
-- is repeated for each call, so that the relation cache has no constant-folded expression.
CREATE FUNCTION pg_temp.try_calls(ddl text, caller name, calls text[])
RETURNS TABLE (functions text, result text) LANGUAGE sql AS $$
	SELECT string_agg(split_part(call, '(', 1), ' ' ORDER BY n), result
	FROM unnest(calls) WITH ORDINALITY c (call, n),
		 try_statement(format('SET ROLE regress_vsearch_owner; %s; SET ROLE %s; SELECT vsearch_%s',
							  ddl, coalesce(caller, 'NONE'), call)) result
	GROUP BY result ORDER BY min(n)
$$;
CREATE FUNCTION pg_temp.try_all_functions(ddl text, caller name = NULL)
RETURNS TABLE (functions text, result text) LANGUAGE sql AS $f$
	SELECT * FROM pg_temp.try_calls(ddl, caller, ARRAY[
		$$check('owned.idx')$$, $$calibrate('owned.idx')$$, $$index_status('owned.idx')$$,
		$$recall('owned.idx', sample => 3)$$, $$scaling('owned.idx', '{0.9}', max_rows => 800)$$,
		$$lid('owned.items', 'v', 5, 3)$$, $$query_lid('owned.items', 'v', '{0,0,0,0}', 5)$$])
$f$;
\set index 'CREATE INDEX idx ON owned.items USING hnsw_ps (v) WITH (m = 4, ef_construction = 8)'
\set predicate :index ' WHERE id > owned.assert_owner(0)'

-- A caller who has the owner's privileges reads the table as the owner: for a predicate, a key,
-- a constant of a domain, another index, and a statistics object.
SELECT * FROM pg_temp.try_all_functions(:'predicate');
SELECT * FROM pg_temp.try_all_functions(:'predicate', 'regress_vsearch_member');
SELECT * FROM pg_temp.try_all_functions(replace(:'index', '(v)', '(owned.assert_owner(v))'));
SELECT * FROM pg_temp.try_all_functions(:'index' || $$ WHERE id <> ALL ('{0}'::owned.checked_int[])$$);
SELECT * FROM pg_temp.try_all_functions(:'index' || '; CREATE INDEX ON owned.items ((id + owned.assert_owner(0)))');
SELECT * FROM pg_temp.try_all_functions(:'index' || '; CREATE STATISTICS owned.s ON (id + owned.assert_owner(0)) FROM owned.items');
SELECT * FROM pg_temp.try_calls(replace(:'predicate', 'hnsw_ps (v) WITH (m = 4, ef_construction = 8)', 'etar_scan (v)'),
	NULL, ARRAY[$$etar_head('owned.idx', '{1,0,0,0}')$$]);
SELECT * FROM pg_temp.try_calls('CREATE INDEX idx ON owned.items USING linf_subset (v) WHERE id > owned.assert_owner(0)',
	NULL, ARRAY[$$linf_nearest('owned.idx', '{1,0,0,0}')$$, $$linf_coordinates('owned.idx')$$,
				$$calibrate('owned.idx')$$]);

-- The expression is only on a partition, or on the table of queries.
SELECT * FROM pg_temp.try_calls(
	'CREATE INDEX idx ON owned.partitioned USING hnsw_ps (v); CREATE INDEX ON owned.part ((id + owned.assert_owner(0)));
	 ALTER TABLE owned.items DROP id, DROP state; CREATE INDEX ON owned.items ((v[owned.assert_owner(1)]))',
	NULL, ARRAY[$$recall('owned.idx', queries => 'owned.items', sample => 3)$$,
				$$lid('owned.partitioned', 'v', 5, 3)$$]);

-- Any other caller is rejected, because it would gain the owner's privileges.
SELECT * FROM pg_temp.try_all_functions(:'predicate', 'regress_vsearch_reader');

-- Neither a filter nor a view runs as the table's owner, and another role's row-level security
-- policies are never applied.
SELECT * FROM pg_temp.try_calls(:'predicate', NULL,
	ARRAY[$$recall('owned.idx', filter => 'true')$$, $$lid('owned.vectors', 'v')$$,
		  $$calibrate('owned.idx', 'owned.vectors')$$]);
SELECT * FROM pg_temp.try_calls(
	:'predicate' || '; ALTER TABLE owned.items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY',
	NULL, ARRAY[$$recall('owned.idx')$$]);

-- The queries are read as the caller, although the table is read as its owner.
CREATE TABLE private_queries AS SELECT make_gaussian(0, 4) AS q;
GRANT SELECT ON private_queries TO regress_vsearch_member;
SELECT * FROM pg_temp.try_calls(:'predicate', 'regress_vsearch_member',
	ARRAY[$$recall('owned.idx', queries => 'private_queries')$$]);

-- The owner may pass a filter.  So may any role, if the index expressions use only enums and
-- functions that a superuser owns.
SELECT * FROM pg_temp.try_calls(:'predicate', 'regress_vsearch_owner',
	ARRAY[$$recall('owned.idx', filter => 'id > 5', sample => 3)$$]);
SELECT * FROM pg_temp.try_calls(:'index' || $$ WHERE state = 'active' AND public.sample_uniform(0, id) > 0$$,
								'regress_vsearch_reader',
	ARRAY[$$recall('owned.idx', filter => 'id > 5', sample => 3)$$, $$lid('owned.vectors', 'v', 5, 3)$$]);

-- Members of pg_read_all_stats see the statistics of a table that they cannot read.
CREATE INDEX private_idx ON private_queries USING hnsw_ps (q);
\set status_query 'SELECT n_rows, bytes = pg_relation_size(index) AS is_size FROM vsearch_indexes WHERE index::text = ''private_idx'''
SET ROLE regress_vsearch_reader;
:status_query;
RESET ROLE;
GRANT pg_monitor TO regress_vsearch_reader;
SET ROLE regress_vsearch_reader;
:status_query;
RESET ROLE;

-- Planning also folds partition keys, those of ancestors included, and the partitions' constraints.
-- Each call has a new session, since the relation cache keeps a folded key.
SET ROLE regress_vsearch_owner;
CREATE TABLE owned.root (id int, v real[]) PARTITION BY LIST ((id + owned.assert_owner(0)));
CREATE TABLE owned.branch PARTITION OF owned.root FOR VALUES IN (1) PARTITION BY LIST (id);
CREATE TABLE owned.leaf PARTITION OF owned.branch DEFAULT;
INSERT INTO owned.leaf SELECT 1, v FROM owned.items WHERE id <= 20;
ALTER TABLE owned.part ADD CHECK (id > owned.assert_owner(0));
\connect
SELECT lid > 0 AS has_result FROM vsearch_lid('owned.root', 'v', 5, 3);
\connect
SELECT lid > 0 AS has_result FROM vsearch_lid('owned.branch', 'v', 5, 3);
\connect
SELECT lid > 0 AS has_result FROM vsearch_lid('owned.partitioned', 'v', 5, 3);

SET client_min_messages = warning;
DROP TABLE private_queries;
DROP OWNED BY regress_vsearch_owner CASCADE;
DROP ROLE regress_vsearch_member, regress_vsearch_owner, regress_vsearch_reader;
