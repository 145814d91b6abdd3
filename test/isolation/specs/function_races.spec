# A SQL function that waits for a table lock sees the DDL that commits during the wait.

setup
{
	CREATE TABLE items AS
	SELECT ARRAY[i, i % 7]::real[] AS v, i::bigint AS id FROM generate_series(1, 50) i;
	CREATE INDEX idx ON items USING hnsw_ps (v);

	CREATE FUNCTION run_call(call text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		result text;
	BEGIN
		EXECUTE 'SELECT ' || call INTO result;
		RETURN result;
	EXCEPTION WHEN OTHERS THEN
		RETURN SQLSTATE || ' ' || regexp_replace(SQLERRM, 'OID \d+', 'OID N');
	END $$;
}

teardown
{
	DROP TABLE IF EXISTS items;
	DROP FUNCTION run_call;
}

session migration
setup				{ BEGIN; }
step swap_columns	{ ALTER TABLE items RENAME v TO old_v; ALTER TABLE items RENAME id TO v; }
step drop_index		{ DROP INDEX idx; }
step drop_table		{ DROP TABLE items; }
step commit			{ COMMIT; }

session caller
setup			{ SET client_min_messages = warning; }
step lid		{ SELECT run_call($$vsearch_lid('items', 'v', 5)$$); }
step query_lid	{ SELECT run_call($$vsearch_query_lid('items', 'v', ARRAY[1, 1], 5)$$); }
step recall		{ SELECT run_call($$recall FROM vsearch_recall('idx')$$); }
step check		{ SELECT run_call($$vsearch_check('idx')$$); }
step calibrate	{ SELECT run_call($$vsearch_calibrate('idx')$$); }
step view		{ SELECT run_call($$n_rows FROM vsearch_indexes WHERE index = 'idx'::regclass$$); }

permutation swap_columns lid commit
permutation swap_columns query_lid commit
permutation swap_columns recall commit
permutation drop_table lid commit
permutation drop_table check commit
permutation drop_table view commit
permutation drop_index check commit
permutation drop_index recall commit
permutation drop_index calibrate commit
permutation drop_index view commit
