-- Conditions on key columns select groups, and never change a query's rows.

SELECT method, bool_and(amvalidate(c.oid)) AS is_valid, count(*) AS class_count
FROM key_methods JOIN pg_am a ON amname = method JOIN pg_opclass c ON opcmethod = a.oid
WHERE opcname LIKE '%\_key\_ops' GROUP BY 1 ORDER BY 1;

-- Returns the number of groups that each method reads for query, or NULL if that is unknown, and
-- whether the result equals that without an index.  "@" is the distance.
CREATE FUNCTION pg_temp.check_query(query text)
RETURNS TABLE (groups int, row_count int, is_same boolean) LANGUAGE plpgsql AS $$
DECLARE
	statement text := replace(query, '@', format('(v <=> %L::real[])', make_gaussian(-1, 8)));
	i indexes;
	plan jsonb;
	results jsonb := '[]';
	actual text[];
	expected text[] := (run_with_index('docs', NULL, statement)).result;
BEGIN
	FOR i IN SELECT * FROM get_indexes('docs') LOOP
		BEGIN
			CALL drop_indexes('docs', i.index);
			SET LOCAL vsearch.target_recall = 1;
			SET LOCAL enable_sort = off;
			EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || statement INTO plan;
			actual := (run_with_index('docs', i.index, statement)).result;
			RAISE SQLSTATE 'UNDO0';
		EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
		END;
		results := results || jsonb_build_object(
			'groups', jsonb_path_query_first(plan, 'strict $.**."Key Groups"'),
			'row_count', cardinality(actual), 'is_same', actual = expected);
	END LOOP;
	RETURN QUERY SELECT DISTINCT * FROM jsonb_to_recordset(results) r (groups int, row_count int, is_same boolean);
END $$;

-- The filters' results have at most one row whose distance is NULL, and one whose distance is NaN.
CREATE FUNCTION pg_temp.check_filters(VARIADIC filters text[])
RETURNS TABLE (filter text, groups int, row_count int, is_same boolean)
BEGIN ATOMIC
	SELECT filter, c.* FROM unnest(filters) WITH ORDINALITY f (filter, n),
		pg_temp.check_query(format('SELECT id FROM docs WHERE %s ORDER BY @ LIMIT 30', filter)) c
	ORDER BY n;
END;

CREATE TYPE pg_temp.color AS ENUM ('red', 'green', 'blue');
CREATE DOMAIN pg_temp.tenant_id AS int;
CREATE TEMP TABLE docs AS
SELECT i AS id, CASE i WHEN 7 THEN NULL WHEN 8 THEN make_zeros(8) ELSE make_gaussian(i, 8) END AS v,
	   tenant, tenant::int2 - 3::int2 AS small, tenant * 5000000000 AS big, tenant::pg_temp.tenant_id AS domain_key,
	   nullif(i % 3, 2) = 0 AS flag, md5(tenant::text)::uuid AS uuid_key, date '2020-01-01' + tenant AS day,
	   (enum_range(NULL::pg_temp.color))[i % 4] AS color, 'user ' || tenant AS owner,
	   ('user ' || tenant)::varchar(10) AS short_owner, ('user ' || tenant)::char(10) AS padded_owner,
	   CASE tenant WHEN 1 THEN (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)
				   WHEN 2 THEN repeat('x', 20000) END AS long_text
FROM generate_series(1, 900) i, nullif(floor(log(2, i))::int, 4) tenant;
ANALYZE docs;

-- Tenant t has 2^t rows, except that 4 is NULL.  Tenant 2 has the NULL vector, and 3 the zero vector.
CALL create_key_indexes('docs', 'v cosine_ops, tenant');
SELECT * FROM pg_temp.check_filters(
	'tenant = 9', 'tenant = 2', 'tenant = 3', '0 = tenant', 'tenant = 77', 'tenant IS NULL', 'tenant IN (2, 3, 77, 2)',
	'tenant = ANY (''{8, NULL, 9}'')', 'tenant = ANY (ARRAY(SELECT 5))', 'tenant = ANY (ARRAY(SELECT 5 WHERE false))',
	'tenant = (SELECT NULL::int)', 'tenant = ANY ((SELECT NULL::int[])::int[])', 'tenant = 9::int8', 'tenant = 9::int2',
	'tenant = 4294967305', 'tenant = 1 OR tenant IS NULL', 'tenant IS NOT DISTINCT FROM (SELECT NULL::int)',
	'tenant IS NOT DISTINCT FROM (SELECT 5)', 'tenant IN (5, 6) AND tenant IN (6, 7)', 'tenant = 9 AND id % 50 = 0',
	'(tenant = 5 AND id > 60) OR (id < 70 AND tenant = 6)', '(SELECT true) OR tenant = 1 / (SELECT 0)',
	'(SELECT false) OR tenant = 5', 'tenant = length(current_setting(''transaction_read_only''))');

-- These select no groups, so all are read.
SELECT * FROM pg_temp.check_filters(
	'true', 'tenant > 7', 'tenant <> ALL (''{9}'')', 'tenant = ALL (''{5}'')', 'tenant IS NOT NULL', 'tenant = 5 OR id = 1',
	'tenant = id', 'tenant = 5.0', 'NOT tenant = 9');

SELECT label, c.* FROM (VALUES
	('NULL and NaN first', 'SELECT id FROM docs WHERE tenant IN (2, 3, 9) ORDER BY 1 - @ DESC LIMIT 5'),
	('those of other keys', 'SELECT id FROM docs WHERE tenant = 9 ORDER BY 1 - @ DESC LIMIT 5'),
	('threshold', 'SELECT id FROM docs WHERE tenant IN (3, 9) AND @ < 0.3 ORDER BY @ LIMIT 100'),
	('offset', 'SELECT id FROM docs WHERE tenant IN (5, 9) ORDER BY @ LIMIT 10 OFFSET 20'),
	('NULL query', 'SELECT sum(id) FROM (SELECT id FROM docs WHERE tenant IN (2, 3, 8)
		ORDER BY v <=> (SELECT NULL::real[]) LIMIT 500) s'),
	('zero query', 'SELECT sum(id) FROM (SELECT id FROM docs WHERE tenant IN (2, 3, 8)
		ORDER BY v <=> make_zeros(8) LIMIT 500) s'),
	('lateral', 'SELECT t, id FROM generate_series(1, 9, 4) t,
		LATERAL (SELECT id FROM docs WHERE tenant = t ORDER BY @ LIMIT 3) s')) q (label, query),
	pg_temp.check_query(query) c;

-- The one row of a join supplies the key.
CREATE TEMP TABLE tenants AS SELECT n AS id, 'name ' || n AS name FROM generate_series(0, 500) n;
CREATE UNIQUE INDEX ON tenants (name);
ANALYZE tenants;
SELECT * FROM pg_temp.check_query($$SELECT d.id FROM docs d JOIN tenants t ON t.id = d.tenant
									WHERE t.name = 'name 8' ORDER BY @ LIMIT 10$$);

-- A subquery or a join supplies several keys.  User n belongs to the tenants n and n + 3, twice.
CREATE TEMP TABLE members AS SELECT n AS user_id, n + step AS tenant_id, (n + step)::int8 AS wide_id
FROM generate_series(0, 2000) n, unnest('{0, 3, 3, NULL}'::int[]) step;
CREATE INDEX ON members (user_id, tenant_id);
ANALYZE members;
SELECT * FROM pg_temp.check_filters(
	'tenant IN (SELECT tenant_id FROM members WHERE user_id = 5)',
	'tenant IN (SELECT wide_id - 1 FROM members WHERE user_id = 3)',
	'tenant IN (SELECT tenant_id FROM members WHERE user_id = (SELECT -1))',
	'EXISTS (SELECT FROM members JOIN tenants t ON t.id = user_id WHERE tenant_id = tenant AND name = ''name 6'')',
	'tenant IS NULL OR tenant IN (SELECT wide_id FROM members WHERE user_id = 5)',
	'tenant IS NULL OR (0, tenant) IN (SELECT user_id % 2, tenant_id FROM members WHERE user_id IN (2, 3))',
	'tenant = 0 OR EXISTS (SELECT FROM members WHERE user_id = 5 AND tenant_id = tenant)');
SELECT label, c.* FROM (VALUES
	('join', 'SELECT id FROM docs JOIN members ON tenant_id = tenant WHERE user_id = 5 ORDER BY @ LIMIT 30'),
	('rescanned join', 'SELECT n, id FROM generate_series(2, 6) n, LATERAL (SELECT id FROM docs WHERE tenant IN
		(SELECT tenant_id FROM members WHERE user_id = n AND tenant_id > n) ORDER BY @ LIMIT 3) s'),
	('rescanned subplan', 'SELECT n, id FROM generate_series(2, 6) n, LATERAL (SELECT id FROM docs WHERE tenant = 77 OR
		tenant IN (SELECT tenant_id FROM members WHERE user_id = n AND tenant_id > n) ORDER BY @ LIMIT 3) s'),
	('cached subplan', 'SELECT n, id FROM generate_series(2, 6) n, LATERAL (SELECT id FROM docs WHERE id % n = 0 AND
		(tenant = 77 OR tenant IN (SELECT tenant_id FROM members WHERE user_id = 5)) ORDER BY @ LIMIT 3) s')) q (label, query),
	pg_temp.check_query(query) c;

-- These keep rows that have no match, or may match other rows when they are repeated.
SELECT label, c.* FROM (VALUES
	('left join', 'SELECT id FROM docs LEFT JOIN members ON tenant_id = tenant AND user_id = 5 ORDER BY @ LIMIT 30'),
	('antijoin', 'SELECT id FROM docs WHERE NOT EXISTS (SELECT FROM members WHERE tenant_id = tenant AND user_id = 5)
		ORDER BY @ LIMIT 30'),
	('NOT IN', 'SELECT id FROM docs WHERE tenant NOT IN (SELECT id FROM tenants WHERE id > 8) ORDER BY @ LIMIT 30'),
	('sample', 'SELECT id FROM docs WHERE tenant IN (SELECT id FROM tenants TABLESAMPLE BERNOULLI (100) WHERE id > 8)
		ORDER BY @ LIMIT 30'),
	('volatile', 'SELECT id FROM docs WHERE tenant = 77 OR tenant IN (SELECT id FROM tenants WHERE id + random() < 9)
		ORDER BY @ LIMIT 30')) q (label, query),
	pg_temp.check_query(query) c;

-- The work table of a recursive query cannot be read twice.
SELECT row_count, is_same FROM pg_temp.check_query(
	'WITH RECURSIVE levels (id, tenant, depth) AS (
		SELECT 0, 2, 0 UNION ALL
		(SELECT d.id, d.tenant, depth + 1 FROM levels l JOIN docs d USING (tenant) WHERE depth IN (0, 1) ORDER BY @ LIMIT 5))
	 SELECT id, depth FROM levels');

-- A plain index scan selects groups too, and so fetches few rows.
BEGIN;
SET LOCAL vsearch.filter_strategy = off;
SELECT * FROM pg_temp.check_filters('tenant = 2', 'tenant = 9::int8', 'tenant IN (3, 8)', 'tenant IS NULL',
									'tenant = (SELECT NULL::int)');
CALL drop_indexes('docs', 'docs_hnsw_ps');
SET LOCAL enable_sort = off;
SELECT pg_stat_get_xact_tuples_returned('docs_hnsw_ps'::regclass) AS returned_count \gset
SELECT id FROM docs WHERE tenant = 1 ORDER BY v <=> make_gaussian(2, 8) LIMIT 5;
SELECT pg_stat_get_xact_tuples_returned('docs_hnsw_ps'::regclass) - :returned_count AS fetched_count;
ROLLBACK;

-- A generic plan reads the group of each parameter, and a policy that of its setting.
BEGIN;
CREATE ROLE regress_key_reader;
GRANT SELECT ON docs TO regress_key_reader;
CALL drop_indexes('docs', 'docs_hnsw_ps');
CREATE INDEX ON docs (tenant);
CREATE FUNCTION pg_temp.explain_groups(query text, OUT strategy jsonb, OUT groups jsonb, OUT removed_count jsonb)
LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
	SELECT n -> 'Strategy', n -> 'Key Groups', n -> 'Rows Removed by Filter' INTO strategy, groups, removed_count
	FROM jsonb_path_query(plan, 'strict $.** ? (exists(@."Key Groups"))') n;
END $$;
SET LOCAL plan_cache_mode = force_generic_plan;
PREPARE nearest(int) AS SELECT id FROM docs WHERE tenant = $1 ORDER BY v <=> make_gaussian(2, 8) LIMIT 3;
SELECT t, e.* FROM unnest('{1, 5, 77}'::int[]) t, pg_temp.explain_groups(format('EXECUTE nearest(%s)', t)) e;
DEALLOCATE nearest;

ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON docs USING (tenant = current_setting('test.tenant')::int);
SET LOCAL test.tenant = 1;
SET LOCAL ROLE regress_key_reader;
SELECT id FROM docs ORDER BY v <=> make_gaussian(2, 8) LIMIT 5;
SELECT * FROM pg_temp.explain_groups('SELECT id FROM docs ORDER BY v <=> make_gaussian(2, 8) LIMIT 5');
SELECT * FROM pg_temp.explain_groups('SELECT id FROM docs WHERE tenant IN (8, 9) ORDER BY v <=> make_gaussian(2, 8) LIMIT 5');
RESET ROLE;
GRANT SELECT ON members TO regress_key_reader;
ALTER POLICY own_tenant ON docs USING (tenant IN (SELECT tenant_id FROM members WHERE user_id = 2));
SET LOCAL ROLE regress_key_reader;
SELECT * FROM pg_temp.explain_groups('SELECT id FROM docs ORDER BY v <=> make_gaussian(2, 8) LIMIT 5');
ROLLBACK;

-- The other types, in any subset of the columns.
CALL create_key_indexes('docs', 'v cosine_ops, small, big, domain_key, uuid_key');
SELECT * FROM pg_temp.check_filters(
	'small = -1', 'small = -1::int8', 'big = 25000000000', 'big = 0', 'domain_key = 5', 'domain_key IN (5, 6)',
	'uuid_key = md5(''5'')::uuid', 'small IN (2, 3) AND domain_key IN (6, 7)',
	'small = 2 AND big = 25000000000 AND domain_key = 5 AND uuid_key = md5(''5'')::uuid');
CALL create_key_indexes('docs', 'v cosine_ops, flag, color, day');
SELECT * FROM pg_temp.check_filters(
	'day = ''2020-01-10''', 'day = ''2020-01-10'' AND flag', 'day = ''2020-01-10'' AND NOT flag AND color = ''red''',
	'day = ''2020-01-10'' AND flag IS NOT TRUE', 'day = ''2020-01-10'' AND flag IS NOT FALSE',
	'day = ''2020-01-10'' AND flag IS UNKNOWN AND color IS NULL', 'color IN (''green'', ''blue'') AND flag = (SELECT true)',
	'day = timestamp ''2020-01-10''');
CALL create_key_indexes('docs', 'v cosine_ops, owner, short_owner, padded_owner, long_text');
SELECT * FROM pg_temp.check_filters(
	'owner = ''user 5''', 'owner = ''user 5'' COLLATE "POSIX"', 'owner = ''user 5''::name', 'short_owner IN (''user 5'', ''x'')',
	'padded_owner = ''user 5  ''', 'long_text = repeat(''x'', 20000)', 'long_text = (SELECT long_text FROM docs WHERE id = 2)');
CALL create_key_indexes('docs', 'v cosine_ops, upper(owner)');
SELECT * FROM pg_temp.check_filters('upper(owner) = ''USER 5''', 'owner = ''user 5''');

-- A query does not compute key expressions, so it needs no privilege on their functions.
BEGIN;
CREATE FUNCTION get_parity(value int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN value % 2; END';
REVOKE EXECUTE ON FUNCTION get_parity FROM PUBLIC;
CREATE ROLE regress_key_reader;
GRANT SELECT ON docs TO regress_key_reader;
CALL drop_indexes('docs');
CREATE INDEX ON docs USING hnsw_ps (v cosine_ops, get_parity(id)) WITH (bits = 4);
CREATE INDEX ON docs USING hnsw_ps ((v[1:4]) cosine_ops, get_parity(id)) WITH (bits = 4);
SELECT c.missing FROM get_indexes('docs'), vsearch_check(index) c;
SET LOCAL enable_sort = off;
SET LOCAL ROLE regress_key_reader;
SELECT strategy, try_statement(format('SET LOCAL vsearch.filter_strategy = %s; SELECT id FROM docs ORDER BY %s LIMIT 100',
									  strategy, distance))
FROM unnest('{auto, off}'::text[]) strategy,
	 unnest('{"v <=> make_gaussian(2, 8)", "v[1:4] <=> make_gaussian(2, 4)"}'::text[]) distance
ORDER BY 1;
ROLLBACK;

-- Keys with equal hashes share a group, and the condition separates their rows.
BEGIN;
CREATE FUNCTION hash_parity(value int, seed int8) RETURNS int8 IMMUTABLE RETURN value % 2;
CREATE OPERATOR CLASS parity_ops FOR TYPE int USING hnsw_ps AS OPERATOR 100 =, FUNCTION 2 hash_parity(int, int8);
CALL drop_indexes('docs');
CREATE INDEX ON docs USING hnsw_ps (v cosine_ops, tenant parity_ops);
SELECT * FROM pg_temp.check_filters('tenant = 3', 'tenant IN (1, 3)');
SET LOCAL vsearch.filter_strategy = off;
SELECT * FROM pg_temp.check_filters('tenant = 3');
ROLLBACK;

-- Invalid definitions.
SELECT DISTINCT columns, replace(try_statement(format('CREATE INDEX idx ON docs USING %I (%s)', method, columns)),
								 method, 'METHOD')
FROM key_methods, unnest('{"tenant", "tenant, v", "v, v", "v, tenant, small, big, flag, day", "v, (id * 1.5)"}'::text[]) columns
ORDER BY 1;
SELECT method, try_statement(format('CREATE INDEX idx ON docs USING %I (v, v)', method))
FROM (SELECT method FROM methods EXCEPT TABLE key_methods) m ORDER BY 1;
