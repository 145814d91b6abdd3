# vsearch_calibrate does not deadlock with REINDEX CONCURRENTLY, whichever starts first.

setup
{
	CREATE TABLE items WITH (autovacuum_enabled = off) AS
	SELECT ARRAY[i, i % 7]::real[] AS v FROM generate_series(1, 50) i;
	CREATE TABLE queries AS SELECT v FROM items LIMIT 20;
	CREATE INDEX graph_idx ON items USING hnsw_ps (v);
	CREATE INDEX linf_idx ON items USING linf_subset (v);
}

teardown
{
	DROP TABLE items, queries;
}

session calibrator
setup					{ SET client_min_messages = warning; }
step begin				{ BEGIN; }
step read				{ SELECT count(*) FROM items; }
step calibrate_rows		{ SELECT vsearch_calibrate('graph_idx'); }
step calibrate_queries	{ SELECT vsearch_calibrate('graph_idx', 'queries'); }
step calibrate_linf		{ SELECT vsearch_calibrate('linf_idx'); }
step savepoint			{ SAVEPOINT before_error; }
step commit				{ COMMIT; }

session maintainer
setup					{ SET client_min_messages = warning; }
step reindex_graph		{ REINDEX INDEX CONCURRENTLY graph_idx; }
step reindex_linf		{ REINDEX INDEX CONCURRENTLY linf_idx; }
step calibrate_again	{ SELECT vsearch_calibrate('graph_idx', 'queries'); }
step show_indexes
{
	SELECT relname, indisvalid, reloptions IS NOT NULL AS has_option
	FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = 'items'::regclass ORDER BY 1;
}

# REINDEX has started, and waits for the calibrator's transaction.  The savepoint keeps an error from
# ending that wait, which makes the order of the output deterministic.
permutation begin read reindex_graph calibrate_rows commit show_indexes
permutation begin read savepoint reindex_graph calibrate_queries commit show_indexes
permutation begin read savepoint reindex_linf calibrate_linf commit show_indexes

# A later REINDEX waits, and preserves the option.  So does a later calibration.
permutation begin calibrate_queries reindex_graph commit show_indexes
permutation begin calibrate_queries calibrate_again commit show_indexes
