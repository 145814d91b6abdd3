-- Creates the extension and the helpers that the other tests share.
--
-- A test creates one index for each method and metric on a table, and the helpers check each index
-- separately.  They return 'ok' or list the violations, so a new row in "methods" or "metrics" is
-- tested without changing any expected output.
CREATE EXTENSION vsearch;

-- Tests prefer temporary tables: autovacuum skips them, and no other session's snapshot can prevent
-- VACUUM from removing their dead rows.
ALTER DATABASE :"DBNAME" SET temp_buffers = '256MB';

-- The planner overestimates the cost of the helpers' queries, so JIT would take seconds.
ALTER DATABASE :"DBNAME" SET jit = off;
SET jit = off;

-- Whether a function runs long enough to report its progress depends on the machine.
ALTER DATABASE :"DBNAME" SET vsearch.progress_interval = 0;

CREATE TABLE methods (method name PRIMARY KEY, is_graph boolean NOT NULL);
INSERT INTO methods VALUES ('hnsw_ps', true), ('vamana_ps', true), ('etar_scan', false),
	('linf_subset', false);

CREATE TABLE metrics (metric name PRIMARY KEY, operator text NOT NULL);
INSERT INTO metrics VALUES ('l2', '<->'), ('cosine', '<=>'), ('ip', '<#>'), ('linf', '<|>');

CREATE VIEW opclasses AS
SELECT method, is_graph, metric, operator, c.oid AS class, opcintype::regtype AS type
FROM methods
JOIN pg_am a ON amname = method
JOIN pg_opclass c ON opcmethod = a.oid
JOIN metrics ON opcname ~ ('(^|_)' || metric || '_ops$');

CREATE VIEW indexes AS
SELECT indrelid::regclass AS tbl, indexrelid::regclass AS index, method, metric, operator, is_graph
FROM pg_index JOIN opclasses ON class = indclass[0];

SELECT method, metric FROM methods LEFT JOIN opclasses USING (method) ORDER BY 1, 2;

--
-- Test data.  Values are computed from hashes, so they depend on neither the server nor the plan.
--

-- Returns the n-th value of the sequence for seed, uniformly distributed in (0, 1).
CREATE FUNCTION sample_uniform(seed int, n int) RETURNS float8 IMMUTABLE
RETURN ((hashint4extended(n, seed) & 2147483647) + 0.5::float8) / 2147483648;

CREATE FUNCTION sample_normal(seed int, n int) RETURNS float8 IMMUTABLE
RETURN sqrt(-2 * ln(sample_uniform(seed, 2 * n))) * cos(2 * pi() * sample_uniform(seed, 2 * n + 1));

CREATE FUNCTION make_gaussian(seed int, dims int, scale float8 = 1, shift float8 = 0)
RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT shift + scale * sample_normal(seed, n) FROM generate_series(1, dims) n);

CREATE FUNCTION add_noise(v real[], seed int, noise_scale float8) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT x + noise_scale * sample_normal(seed, n::int) FROM unnest(v) WITH ORDINALITY u (x, n));

CREATE FUNCTION scale_to_norm(v real[], norm float8) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT x * norm / sqrt(sum(x::float8 * x) OVER ()) FROM unnest(v) x);

CREATE FUNCTION make_zeros(dims int) RETURNS real[] IMMUTABLE
RETURN array_fill(0::real, ARRAY[dims]);

-- Inserts the ids first_id to last_id into "items".  vector is an expression in the id, i.
CREATE PROCEDURE add_items(first_id int, last_id int, vector text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO items (id, v) SELECT i, %s FROM generate_series($1, $2) i', vector)
		USING first_id, last_id;
END $$;

-- Recreates "items" with row_count rows, and "queries" with query_count rows.  The queries evaluate
-- the expression query, or vector if that is NULL, at ids that no row has.
CREATE PROCEDURE create_items(row_count int, vector text, query text = NULL, query_count int = 50,
							  type text = 'real[]', persistence text = 'TEMP')
LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
	DROP TABLE IF EXISTS items, queries;
	EXECUTE format('CREATE %s TABLE items (id int, v %s, tag int DEFAULT 0)
					WITH (autovacuum_enabled = off)', persistence, type);
	CALL add_items(1, row_count, vector);
	ANALYZE items (id, tag);
	EXECUTE format('CREATE TEMP TABLE queries AS
					SELECT (%s)::%s AS q FROM generate_series(1000001, 1000000 + %s) i',
				   coalesce(query, vector), type, query_count);
END $$;

-- Creates an index on tbl.v for each operator class that satisfies condition.
CREATE PROCEDURE create_indexes(tbl regclass, clauses text = '', condition text = 'true')
LANGUAGE plpgsql AS $$
DECLARE
	c record;
BEGIN
	FOR c IN EXECUTE format(
		'SELECT DISTINCT ON (method, metric)
			method, metric, opcnamespace::regnamespace AS schema, opcname
		 FROM opclasses JOIN pg_opclass ON oid = class
		 JOIN pg_attribute ON attrelid = $1 AND attname = ''v'' AND atttypid = type
		 WHERE %s ORDER BY method, metric', condition) USING tbl
	LOOP
		EXECUTE format('CREATE INDEX %I ON %s USING %I (v %s.%I) %s',
					   concat_ws('_', tbl, c.method, c.metric), tbl, c.method, c.schema, c.opcname,
					   clauses);
	END LOOP;
END $$;

-- Returns the vector indexes of t.  Fails if there are none, so that no check passes vacuously.
CREATE FUNCTION get_indexes(t regclass) RETURNS SETOF indexes LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT * FROM indexes WHERE tbl = t ORDER BY method, metric;
	ASSERT FOUND, 'the table has no vector index';
END $$;

CREATE PROCEDURE drop_indexes(t regclass, kept_index regclass = NULL) LANGUAGE plpgsql AS $$
DECLARE
	dropped_index regclass;
BEGIN
	FOR dropped_index IN SELECT index FROM indexes WHERE tbl = t AND index IS DISTINCT FROM kept_index LOOP
		EXECUTE format('DROP INDEX %s', dropped_index);
	END LOOP;
END $$;

CREATE VIEW key_methods AS
SELECT method FROM methods JOIN pg_am a ON amname = method WHERE pg_indexam_has_property(a.oid, 'can_multi_col');

-- Replaces the vector indexes of tbl by one for each method that supports key columns.
CREATE PROCEDURE create_key_indexes(tbl regclass, columns text) LANGUAGE plpgsql AS $$
DECLARE
	am name;
BEGIN
	CALL drop_indexes(tbl);
	FOR am IN TABLE key_methods LOOP
		EXECUTE format('CREATE INDEX %I ON %s USING %I (%s)', concat_ws('_', tbl, am), tbl, am, columns);
	END LOOP;
END $$;

--
-- Running statements
--

-- Returns 'ok', or the SQLSTATE and message of the error.  Always rolls the statement back.
CREATE FUNCTION try_statement(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION
	WHEN SQLSTATE 'UNDO0' THEN RETURN 'ok';
	WHEN OTHERS THEN RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

CREATE FUNCTION uses_index(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	RETURN EXISTS (SELECT FROM jsonb_path_query(plan, 'strict $.**."Index Name"') name
				   JOIN indexes ON index::text = name #>> '{}');
END $$;

-- Runs query with kept_index as the only vector index of tbl (none if NULL), and rolls back.
CREATE FUNCTION run_with_index(tbl regclass, kept_index regclass, query text,
							   OUT is_indexed boolean, OUT result text[])
LANGUAGE plpgsql AS $$
DECLARE
	r record;
BEGIN
	CALL drop_indexes(tbl, kept_index);
	is_indexed := uses_index(query);
	result := '{}';
	FOR r IN EXECUTE query LOOP
		result := result || r::text;
	END LOOP;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- Returns whether query uses each index of t, and whether its result equals the result without an
-- index.  "<->" in query is replaced by the index's operator.
CREATE FUNCTION compare_plans(t regclass, query text)
RETURNS TABLE (is_indexed boolean, row_count int, is_same boolean)
BEGIN ATOMIC
	SELECT DISTINCT actual.is_indexed, cardinality(actual.result), actual.result = exact.result
	FROM get_indexes(t), replace(query, '<->', operator) q,
		 run_with_index(t, index, q) actual, run_with_index(t, NULL, q) exact;
END;

--
-- Comparing an index with an exact scan
--

-- Measures index i on "queries".  Recall compares distances rather than ids, because tied rows are
-- interchangeable.  standard_error is that of recall, and each count is a number of queries.
-- Unless allows_exact_scan is true, the top-k node must search the index.
CREATE FUNCTION measure_recall(i indexes, k int, ef int = 0, filter text = 'true', allows_exact_scan boolean = false,
							   OUT recall float8, OUT standard_error float8, OUT zero_recall_count int,
							   OUT unordered_count int, OUT duplicate_count int, OUT short_count int)
LANGUAGE plpgsql AS $$
DECLARE
	distance_query text := format('SELECT id, v %s q AS d FROM %s WHERE %s', i.operator, i.tbl, filter);
	query text := format($q$
		SELECT coalesce(sum(hit_count) / nullif(sum(cardinality(exact)), 0), 1),
			   coalesce(stddev(hit_count::float8 / nullif(cardinality(exact), 0)) / sqrt(count(*)), 0),
			   count(*) FILTER (WHERE hit_count = 0 AND exact <> '{}'),
			   count(*) FILTER (WHERE actual <> ARRAY(SELECT unnest(actual) ORDER BY 1)),
			   count(*) FILTER (WHERE cardinality(ids) > (SELECT count(DISTINCT x) FROM unnest(ids) x)),
			   count(*) FILTER (WHERE cardinality(actual) <> cardinality(exact))
		FROM queries,
			 LATERAL (SELECT array_agg(id) AS ids, coalesce(array_agg(d), '{}') AS actual
					  FROM (%1$s ORDER BY d LIMIT %2$s) s) g,
			 LATERAL (SELECT coalesce(array_agg(d), '{}') AS exact
					  FROM (SELECT d FROM (%1$s OFFSET 0) s ORDER BY d LIMIT %2$s) s) e,
			 LATERAL (SELECT count(*) AS hit_count
					  FROM (SELECT unnest(actual) INTERSECT ALL SELECT unnest(exact)) s) h
		$q$, distance_query, k);
BEGIN
	CALL drop_indexes(i.tbl, i.index);
	PERFORM set_config('vsearch.ef_search', ef::text, true),
			set_config('enable_seqscan', allows_exact_scan::text, true),
			set_config('enable_sort', allows_exact_scan::text, true);
	ASSERT uses_index(query), format('the plan does not use %s', i.index);
	EXECUTE query INTO recall, standard_error, zero_recall_count, unordered_count, duplicate_count, short_count;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- The ef_search at which each graph method and metric reaches recall 0.95 on Gaussian data.
CALL create_items(5000, 'make_gaussian(i, 16)');
CALL create_indexes('items', condition => 'is_graph');
CREATE TABLE baseline_ef AS
SELECT method, metric,
	   (SELECT ef FROM unnest('{10, 12, 16, 20, 24, 32, 40, 48, 64}'::int[]) ef
		WHERE (measure_recall(i, 10, ef)).recall >= 0.95 LIMIT 1) AS ef
FROM get_indexes('items') i;
SELECT * FROM baseline_ef WHERE ef IS NULL;

-- Returns the violations in the results of index i for "queries", or NULL.  If ef is 0, the index
-- is tuned to just reach its target recall, so the bound allows for sampling error, and at k = 1 a
-- query may have zero recall.
CREATE FUNCTION find_violations(i indexes, k int, recall float8, ef int, filter text) RETURNS text
BEGIN ATOMIC
	SELECT nullif(concat_ws(', ',
		CASE WHEN m.recall < find_violations.recall - CASE ef WHEN 0 THEN 0.01 + 2 * standard_error ELSE 0 END
			 THEN 'recall ' || m.recall::numeric(4, 3) END,
		CASE WHEN find_violations.recall >= 0.95 AND (k > 1 OR ef > 0)
			 THEN nullif(zero_recall_count, 0) || ' queries with zero recall' END,
		nullif(unordered_count, 0) || ' queries out of order',
		nullif(duplicate_count, 0) || ' queries with a duplicate row',
		nullif(short_count, 0) || ' queries with a wrong row count'), '') || ' at ef_search ' || ef
	FROM measure_recall(i, k, ef, filter) m;
END;

-- Checks the structure and the query results of each index of t, and returns 'ok' or the violations.
--
-- If ef is NULL, each index must reach its target recall with default settings.  Calibration would
-- compensate for a poor graph by raising ef_search, so a graph must also reach recall at twice its
-- baseline_ef.
--
-- A search becomes a full scan if the index has fewer than 8 * ef_search slots, so the graph is
-- tested only with many hundreds of rows or a small ef.  The other methods ignore an ef below 1000
-- and keep their default settings.
CREATE FUNCTION check_indexes(t regclass, k int = 10, recall float8 = 0.95, ef int = NULL,
							  filter text = 'true')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	i indexes;
	graph_ef int;
	c record;
	violations text;
	report text;
BEGIN
	FOR i IN SELECT * FROM get_indexes(t) LOOP
		graph_ef := coalesce(ef, (SELECT 2 * o.ef FROM baseline_ef o
								  WHERE (o.method, o.metric) = (i.method, i.metric)));
		IF NOT i.is_graph AND graph_ef < 1000 THEN
			graph_ef := NULL;
		END IF;
		SELECT * INTO STRICT c FROM vsearch_check(i.index);
		violations := concat_ws(', ',
			CASE WHEN ef IS NULL OR graph_ef IS NULL THEN find_violations(i, k, least(recall, 0.95), 0, filter) END,
			CASE WHEN graph_ef IS NOT NULL THEN find_violations(i, k, recall, graph_ef, filter) END,
			nullif(c.unreachable, 0) || ' rows unreachable',
			nullif(c.missing, 0) || ' rows missing');
		IF violations <> '' THEN
			report := concat_ws(E'\n', report, format('%s %s: %s', i.method, i.metric, violations));
		END IF;
	END LOOP;
	RETURN coalesce(report, 'ok');
END $$;

-- The maximum ef_search forces a full scan of the index, which must return every row in order.
CREATE FUNCTION check_full_scan(t regclass, filter text = 'true') RETURNS text
RETURN check_indexes(t, k => 1000000, recall => 1, ef => 100000, filter => filter);

-- Runs check_indexes after CREATE INDEX on "items", and again after TRUNCATE and INSERT.  Inserts
-- take ten times as long, so only the ids up to reinsert_count are inserted again.
CREATE FUNCTION check_build_and_insert(k int = 10, recall float8 = 0.95, ef int = NULL,
									   condition text = 'true', clauses text = '', reinsert_count int = 600,
									   OUT after_build text, OUT after_insert text)
LANGUAGE plpgsql AS $$
BEGIN
	CALL drop_indexes('items');
	CALL create_indexes('items', clauses, condition);
	after_build := check_indexes('items', k, recall, ef);
	CREATE TEMP TABLE saved_items AS SELECT * FROM items WHERE id <= reinsert_count;
	TRUNCATE items;
	INSERT INTO items TABLE saved_items;
	DROP TABLE saved_items;
	after_insert := check_indexes('items', k, recall, ef);
END $$;

-- Returns the distinct results of vsearch_check: one row if all indexes of t have equal counts.
CREATE FUNCTION count_entries(t regclass)
RETURNS TABLE (live bigint, dead bigint, unreachable bigint, missing bigint)
BEGIN ATOMIC
	SELECT DISTINCT live, dead, unreachable, missing FROM get_indexes(t), vsearch_check(index);
END;
