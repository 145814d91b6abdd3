-- Relations, argument values and generated calls for the TAP test function_arguments.

CREATE ROLE caller;
CREATE FOREIGN DATA WRAPPER no_handler;
CREATE SERVER no_server FOREIGN DATA WRAPPER no_handler;
CREATE FOREIGN TABLE foreign_items (v real[]) SERVER no_server;
CREATE TABLE forbidden AS SELECT make_vector(0, 4) AS v;
CREATE INDEX forbidden_idx ON forbidden USING hnsw_ps (v);
GRANT ALL ON SCHEMA public TO caller;
GRANT SELECT ON foreign_items TO caller;
SET ROLE caller;

-- Only "large" has enough rows for the scaling functions, which are slow.
CREATE TABLE large AS SELECT make_vector(i, 4) AS v FROM generate_series(1, 920) i;
CREATE INDEX large_idx ON large USING hnsw_ps (v) WITH (m = 4, ef_construction = 8);
CREATE TABLE small AS SELECT make_vector(get_row_seed(i), 4) AS v, i AS id FROM generate_series(1, 45) i;
CREATE INDEX hnsw_idx ON small USING hnsw_ps (v);
CREATE INDEX vamana_idx ON small USING vamana_ps (v cosine_ops);
CREATE INDEX etar_idx ON small USING etar_scan (v ip_ops);
CREATE INDEX linf_idx ON small USING linf_subset (v) WITH (branching = 2);
CREATE INDEX expression_idx ON small USING hnsw_ps ((v[1:2])) WHERE id > 5;
CREATE INDEX btree_idx ON small (v);
CREATE TABLE empty (v real[]);
CREATE INDEX empty_hnsw_idx ON empty USING hnsw_ps (v);
CREATE INDEX empty_etar_idx ON empty USING etar_scan (v);
CREATE INDEX empty_linf_idx ON empty USING linf_subset (v);
CREATE TABLE parted (v real[], id int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
INSERT INTO parted TABLE small;
CREATE INDEX parted_idx ON parted USING linf_subset (v);
CREATE INDEX invalid_idx ON ONLY parted USING hnsw_ps (v);
CREATE TABLE childless (v real[], id int) PARTITION BY LIST (id);
CREATE INDEX childless_idx ON childless USING hnsw_ps (v);
CREATE TABLE extreme AS
SELECT ARRAY[x, -x, i * 1e-45, i]::real[] AS v FROM unnest('{0, 1e-45, 3.4e38}'::real[]) x, generate_series(0, 9) i;
CREATE INDEX extreme_idx ON extreme USING hnsw_ps (v ip_ops);
CREATE TABLE malformed AS SELECT v::real[] FROM unnest(ARRAY['{1,2,3,4}', '{1}', '{}', '{NaN}', '{NULL}']) v;
CREATE TABLE columnless ();
CREATE VIEW small_view AS SELECT v::numeric[] FROM small;
CREATE MATERIALIZED VIEW unpopulated AS TABLE small WITH NO DATA;
CREATE INDEX unpopulated_idx ON unpopulated USING hnsw_ps (v);
CREATE TYPE composite AS (v real[]);
CREATE SEQUENCE sequence;
RESET ROLE;

-- Each value is a SQL expression.
CREATE TABLE argument_values (type regtype, value text);
CREATE FUNCTION add_values(type_name text, VARIADIC literals text[]) RETURNS void LANGUAGE sql AS $$
	INSERT INTO argument_values
	SELECT type, format('%L::%s', literal, type)
	FROM to_regtype(type_name) type, unnest(literals || NULL::text) literal WHERE type IS NOT NULL
$$;

SELECT add_values('boolean', 'true', 'false');
SELECT add_values('integer', '-2147483648', '-1', '0', '1', '2', '1000', '10000', '100000', '100000000', '2147483647');
SELECT add_values('bigint', '-9223372036854775808', '0', '1', '9223372036854775807');
SELECT add_values('float8', '-Infinity', '-1', '0', '5e-324', '0.9999999999999999', '1', '1.7e308', 'Infinity', 'NaN');
SELECT add_values('jsonb', 'null', '{}', '[]', '[{"schema_name": "public", "index_name": "hnsw_idx"}]');
SELECT add_values('name', '', 'id', 'ctid', 'V', 'v"; --', '........pg.dropped.1........');
SELECT add_values('text', '', 'cosine', 'linf', 'ip', 'html', 'tree', '%s%n', $$'$$, 'true', 'false', 'NULL', '1/0 = 1',
				'$1 IS NULL', 'id > 0) OR (true', 'count(*) > 0', 'generate_series(1, 2) > 0',
				'{1,2,3,4}', '[1,2,3,4]', '{}', '{NULL}', '{1e39}', repeat('(', 20000));
SELECT add_values(type || '[]', '{1,2,3,4}', '{0,0,0,0}', '{}', '{1}', '{1,NULL,3,4}', '{{1,2},{3,4}}',
				  '{{1,2,3,4}}', '[2147483643:2147483646]={1,2,3,4}', '{-32768,32767,0,1}')
FROM unnest(ARRAY['real', 'float8', 'numeric', 'smallint', 'integer', 'bigint']) type;
SELECT add_values('real[]', '{NaN,1,1,1}', '{Infinity,1,1,1}', '{3.4e38,-3.4e38,3.4e38,1e-45}');
SELECT add_values('float8[]', '{NaN}', '{1e308,1,1,1}', '{5e-324,0.5}', array_fill(0.9, '{64}')::text);
SELECT add_values('numeric[]', '{NaN,1,1,1}', '{1e1000,1e-1000,1,1}', '{Infinity,1,1,1}');
SELECT add_values('integer[]', '{-2147483648,2147483647}', '{100000}', '{4,1000}', array_fill(8, '{65}')::text);
SELECT add_values('bigint[]', '{-9223372036854775808,9223372036854775807,0,0}');
SELECT add_values('vector', '[1,2,3,4]', '[0,0,0,0]', '[1]', '[3.4e38,-3.4e38,0,1e-45]');
SELECT add_values('halfvec', '[1,2,3,4]', '[0,0,0,0]', '[1]', '[65504,-65504,0,6e-8]');
SELECT add_values('regclass', '0', '4294967295', 'pg_class', 'pg_authid', 'pg_class_oid_index',
				(SELECT reltoastrelid::text FROM pg_class WHERE relname = 'small'));
INSERT INTO argument_values
SELECT 'regclass', format('%L::regclass', relname) FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relname NOT IN ('large', 'large_idx');
INSERT INTO argument_values VALUES
	('real[]', 'array_fill(1::real, ''{1000000}'')'),
	('internal', 'NULL'), ('internal', 'NULL::internal'), ('internal', '''0''');
INSERT INTO argument_values
SELECT DISTINCT 'anyelement'::regtype, value FROM argument_values WHERE type::text ~ '\[\]|vec'
UNION ALL SELECT 'anyelement', unnest(ARRAY['1', 'ROW(1, 2)', 'ARRAY[''a'']', '''1 2 3 4''::int2vector',
	'point(1, 2)']);

CREATE TABLE mistyped_values AS SELECT unnest(ARRAY['NULL', '''x''', '1.5', 'true', 'ARRAY[''x'']']) AS value;

CREATE VIEW functions AS
SELECT p.* FROM pg_proc p
JOIN pg_depend ON (classid, objid, deptype) = (p.tableoid, p.oid, 'e')
JOIN pg_extension e ON e.oid = refobjid AND extname LIKE 'vsearch%';

-- Each argument with a valid value.  target_index is the index to pass, if the function takes one.
CREATE VIEW arguments AS
SELECT f.oid AS function, proname, target_index, position, type::regtype,
	   coalesce(CASE proargnames[position]
					WHEN 'index' THEN quote_literal(target_index) WHEN 'tbl' THEN '''small''' WHEN 'col' THEN '''v'''
					WHEN 'query' THEN CASE type WHEN 'text'::regtype THEN '''{1,2,3,4}''' ELSE 'ARRAY[1,2,3,4]' END
					WHEN 'queries' THEN '''small''' WHEN 'k' THEN '10' WHEN 'sample' THEN '3'
					WHEN 'max_rows' THEN '800' WHEN 'seed' THEN '0' WHEN 'textbook' THEN 'false'
					WHEN 'heap' THEN 'true' WHEN 'target_recall' THEN '0.9' WHEN 'recalls' THEN '''{0.9}'''
					WHEN 'inserts_per_query' THEN '0' WHEN 'm' THEN '''{4,5}''' WHEN 'ef_construction' THEN '''{8,9}'''
					WHEN 'vectors' THEN '''{"{1,2,3,4}"}''' WHEN 'are_stored_rows' THEN 'true'
					WHEN 'metric' THEN '''l2''' WHEN 'format' THEN '''text''' WHEN 'method' THEN '''subset'''
				END,
				CASE WHEN proargnames IS NULL THEN format('ARRAY[1,2,3,4]::%s', type::regtype) END,
				'NULL') AS valid_value
FROM functions f, unnest(proargtypes::oid[]) WITH ORDINALITY a (type, position),
	 unnest(CASE proargnames[1] WHEN 'index' THEN ARRAY['hnsw_idx', 'etar_idx', 'linf_idx', 'large_idx']
			ELSE ARRAY[''] END) target_index;

CREATE VIEW candidates AS
SELECT a.*, value FROM arguments a JOIN argument_values USING (type)
WHERE target_index <> 'large_idx' OR type <> 'regclass'::regtype
UNION ALL
SELECT a.*, value FROM arguments a, mistyped_values WHERE target_index <> 'large_idx';

-- Each value in each position, with the other arguments valid.
CREATE VIEW single_value_calls AS
SELECT DISTINCT c.function,
	   format('%I(%s)', c.proname,
			  string_agg(CASE a.position WHEN c.position THEN c.value ELSE a.valid_value END, ', '
						 ORDER BY a.position)) AS call
FROM (SELECT function, proname, target_index, position, value FROM candidates
	  UNION SELECT function, proname, target_index, 0, NULL FROM arguments) c
JOIN arguments a USING (function, target_index)
GROUP BY c.function, c.proname, target_index, c.position, c.value
UNION ALL
SELECT oid, format('%I()', proname) FROM functions WHERE pronargs = 0;

-- Combinations of values, in which each argument is valid with probability one half.
CREATE FUNCTION generate_random_calls(seed int, call_count int) RETURNS TABLE (function oid, call text)
LANGUAGE sql AS $$
	SELECT DISTINCT function, format('%I(%s)', proname, string_agg(value, ', ' ORDER BY position))
	FROM (SELECT function, proname, target_index, position, n,
				 CASE WHEN hash % 2 = 0 THEN valid_value ELSE choices[1 + hash / 2 % cardinality(choices)] END AS value
		  FROM (SELECT function, proname, target_index, position, valid_value,
			array_agg(value ORDER BY value) AS choices
				FROM candidates WHERE target_index <> 'large_idx' GROUP BY 1, 2, 3, 4, 5) a,
			   generate_series(1, call_count) n,
			   abs(hashtextextended(concat(function::regprocedure, target_index, position, n),
				seed) % 1000000) hash) chosen
	GROUP BY function, proname, target_index, n
$$;

-- The SQLSTATE, which is 00000 for success.
CREATE FUNCTION run_call(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT ' || call;
	RETURN '00000';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE;
END $$;
