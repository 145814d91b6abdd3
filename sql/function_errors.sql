-- The measurement functions raise a clear error if the input cannot be measured or the caller lacks
-- a privilege.

SET client_min_messages = warning;

-- Calls each function whose name matches name_pattern on index, and groups the functions by result.
CREATE FUNCTION pg_temp.try_functions(index text, arguments text = NULL, name_pattern text = '')
RETURNS TABLE (functions text, result text) LANGUAGE sql AS $$
	SELECT string_agg(name, ' ' ORDER BY n), result
	FROM unnest(ARRAY['recall', 'calibrate', 'scaling', 'scaling_fit', 'cost_model', 'recommend_ef',
					  'advise', 'scaling_report']) WITH ORDINALITY f (name, n),
		 try_statement(format('SELECT vsearch_%s(%s)', name, concat_ws(', ', quote_nullable(index), arguments))) result
	WHERE name ~ name_pattern
	GROUP BY result ORDER BY min(n)
$$;
\pset format unaligned

-- The wrong kind of index.
CALL create_items(0, 'make_gaussian(i, 4)');
CREATE INDEX btree ON items (id);
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (m = 4, ef_construction = 8);
SELECT * FROM pg_temp.try_functions('btree');
SELECT * FROM pg_temp.try_functions('items');
SELECT * FROM pg_temp.try_functions('0');
SELECT * FROM pg_temp.try_functions(NULL);

-- Too few rows: none, one, and fewer than a scaling experiment needs.
SELECT * FROM pg_temp.try_functions('idx');
CALL add_items(1, 1, 'make_gaussian(i, 4)');
SELECT * FROM pg_temp.try_functions('idx');
CALL add_items(2, 500, 'make_gaussian(i, 4)');
SELECT * FROM pg_temp.try_functions('idx');
CALL add_items(501, 850, 'make_gaussian(i, 4)');
SELECT vsearch_scaling('idx');

-- Recalls that cannot be reached or measured, and other arguments out of range.
CALL add_items(851, 1000, 'make_gaussian(i, 4)');
SELECT t.* FROM unnest('{1, 0, 95, NaN, 0.99999}'::text[]) recall,
	 pg_temp.try_functions('idx', format('target_recall => %L', recall), 'recommend|advise|report') t;
SELECT t.* FROM unnest(ARRAY['{0.9, 1}', '{}', '{NULL}', '{0.999}']) recalls,
	 pg_temp.try_functions('idx', format('recalls => %L', recalls), 'scaling$|fit') t;
SELECT t.*
FROM (VALUES ('k => 1001', 'scaling|recommend|advise'), ('k => 500', 'scaling|recommend|advise'),
			 ('max_rows => 799', 'scaling|model|advise'), ('n_rows => 0', 'recommend|advise'),
			 ('inserts_per_query => -1', 'advise'), ('format => ''pdf''', 'report'),
			 ('m => ''{8, 8}''', 'model'), ('m => ''{1, 8}''', 'model'),
			 ('ef_construction => ''{8, 1001}''', 'model')) c (arguments, name_pattern),
	 pg_temp.try_functions('idx', arguments, name_pattern) t;
SELECT vsearch_scaling('idx', k => 101, max_rows => 800);

-- All rows are equal.  Any row is a correct result, but no scaling law can be fitted.
CALL create_items(1000, 'make_gaussian(0, 4)');
CREATE INDEX idx ON items USING hnsw_ps (v);
SELECT * FROM pg_temp.try_functions('idx');
SELECT recall FROM vsearch_recall('idx');

-- maintenance_work_mem holds too few rows.
CALL create_items(1000, 'make_gaussian(i, 2) || make_zeros(500)');
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (m = 4, ef_construction = 8);
SET maintenance_work_mem = '1MB';
SELECT vsearch_scaling('idx');
RESET maintenance_work_mem;

-- Privileges: none, on some columns, on the table, and on the queries.
CREATE TABLE restricted AS SELECT i AS id, make_gaussian(i, 8) AS v FROM generate_series(1, 2000) i;
CREATE INDEX restricted_v ON restricted USING hnsw_ps (v) WITH (m = 4, ef_construction = 8);
CREATE TABLE restricted_queries AS SELECT make_gaussian(-i, 8) AS q FROM generate_series(1, 50) i;
ANALYZE restricted;
CREATE ROLE regress_vsearch_reader;
\set status_query 'SELECT n_rows, ef_search IS NOT NULL AS has_ef_search, advice FROM vsearch_indexes WHERE index::text = ''restricted_v'''

SET ROLE regress_vsearch_reader;
SELECT * FROM pg_temp.try_functions('restricted_v');
SELECT try_statement($$SELECT vsearch_lid('restricted', 'v')$$);
SELECT try_statement($$SELECT vsearch_query_lid('restricted', 'v', make_zeros(8))$$);
:status_query;

RESET ROLE;
GRANT SELECT (id) ON restricted TO regress_vsearch_reader;
SET ROLE regress_vsearch_reader;
SELECT * FROM pg_temp.try_functions('restricted_v');

RESET ROLE;
GRANT SELECT ON restricted TO regress_vsearch_reader;
SET ROLE regress_vsearch_reader;
BEGIN READ ONLY;
SELECT * FROM pg_temp.try_functions('restricted_v');
COMMIT;
SELECT * FROM pg_temp.try_functions('restricted_v', $$queries => 'restricted_queries'$$,
									'recall|calibrate|scaling|recommend|advise');
:status_query;

-- Under row-level security, only the rows that are visible to the caller are measured.
RESET ROLE;
GRANT SELECT ON restricted_queries TO regress_vsearch_reader;
ALTER TABLE restricted ENABLE ROW LEVEL SECURITY;
CREATE POLICY even_rows ON restricted USING (id % 2 = 0);
CREATE TEMP VIEW even_rows AS SELECT * FROM restricted WHERE id % 2 = 0;
SELECT vsearch_lid('even_rows', 'v') AS lid, recall
FROM vsearch_recall('restricted_v', 10, '{10}', 'restricted_queries', 'id % 2 = 0') \gset

SET ROLE regress_vsearch_reader;
SELECT vsearch_lid('restricted', 'v')::text = :'lid' AS is_same_lid, recall = :recall AS is_same_recall,
	   recall < 1 AS is_approximate
FROM vsearch_recall('restricted_v', 10, '{10}', 'restricted_queries');
SELECT n_rows FROM vsearch_recommend_ef('restricted_v');
SELECT max(n_rows) FROM vsearch_scaling('restricted_v', queries => 'restricted_queries');
:status_query;

-- A filter is never evaluated on a hidden row.
CREATE FUNCTION pg_temp.assert_visible(id int) RETURNS boolean LANGUAGE plpgsql COST 0.0001
AS $$ BEGIN ASSERT id % 2 = 0; RETURN true; END $$;
SELECT try_statement($$SELECT vsearch_recall('restricted_v', filter => 'pg_temp.assert_visible(id)', sample => 20)$$);

-- Only the owner may calibrate.
RESET ROLE;
ALTER TABLE restricted OWNER TO regress_vsearch_reader;
SET ROLE regress_vsearch_reader;
SELECT * FROM pg_temp.try_functions('restricted_v', name_pattern => 'calibrate');

RESET ROLE;
DROP TABLE restricted, restricted_queries CASCADE;
DROP OWNED BY regress_vsearch_reader;
DROP ROLE regress_vsearch_reader;
