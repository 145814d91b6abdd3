\echo Use "CREATE EXTENSION vsearch" to load this file. \quit

-- This script runs as a superuser, and another role may own the target schema.  pg_catalog is
-- searched first, but an overload that matches the argument types better would take precedence.  So
-- every call to a built-in function is qualified, and every operator has operands of exactly its
-- declared types.

CREATE FUNCTION vsearch_hnsw_ps_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE ACCESS METHOD hnsw_ps TYPE INDEX HANDLER vsearch_hnsw_ps_handler;

CREATE FUNCTION vsearch_vamana_ps_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE ACCESS METHOD vamana_ps TYPE INDEX HANDLER vsearch_vamana_ps_handler;

CREATE FUNCTION vsearch_etar_scan_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE ACCESS METHOD etar_scan TYPE INDEX HANDLER vsearch_etar_scan_handler;

CREATE FUNCTION vsearch_linf_subset_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE ACCESS METHOD linf_subset TYPE INDEX HANDLER vsearch_linf_subset_handler;

-- Support function 1 of an operator class tells the index how to read its type.
CREATE FUNCTION vsearch_array_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Drivers send a query as an array of any numeric type.  Some of these types have no implicit cast
-- to real[], and defining operators for only those would make the others ambiguous.  So each type
-- has its own operators, as the left and as the right operand.
DO $$
DECLARE
	query_types text[] :=
		ARRAY['real[]', 'float8[]', 'numeric[]', 'smallint[]', 'integer[]', 'bigint[]'];
	metric record;
	operands record;
	method text;
BEGIN
	FOR metric IN
		SELECT * FROM (VALUES
			(1, '<->', 'vsearch_l2_distance', 'l2_ops DEFAULT'),
			(2, '<#>', 'vsearch_negative_inner_product', 'ip_ops'),
			(3, '<=>', 'vsearch_cosine_distance', 'cosine_ops'),
			(4, '<|>', 'vsearch_linf_distance', 'linf_ops DEFAULT')
		) AS metrics (strategy, operator, function, class)
	LOOP
		FOR operands IN
			SELECT 'real[]' AS l, t AS r FROM pg_catalog.unnest(query_types) AS t
			UNION ALL SELECT t, 'real[]' FROM pg_catalog.unnest(query_types[2:]) AS t
		LOOP
			EXECUTE pg_catalog.format(
				'CREATE FUNCTION %1$s(%3$s, %4$s) RETURNS float8
					AS ''MODULE_PATHNAME'' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
				CREATE OPERATOR %2$s
					(LEFTARG = %3$s, RIGHTARG = %4$s, FUNCTION = %1$s, COMMUTATOR = %2$s)',
				metric.function, metric.operator, operands.l, operands.r);
		END LOOP;

		FOREACH method IN ARRAY CASE metric.operator
			WHEN '<|>' THEN ARRAY['linf_subset']
			ELSE ARRAY['hnsw_ps', 'vamana_ps', 'etar_scan'] END
		LOOP
			EXECUTE pg_catalog.format(
				'CREATE OPERATOR CLASS %s FOR TYPE real[] USING %s
					AS FUNCTION 1 vsearch_array_support(internal), %s',
				metric.class, method,
				(SELECT pg_catalog.string_agg(
					pg_catalog.format('OPERATOR %s %s (real[], %s) FOR ORDER BY float_ops',
									  metric.strategy, metric.operator, t), ', ')
				 FROM pg_catalog.unnest(query_types) AS t));
		END LOOP;
	END LOOP;
END
$$;

CREATE FUNCTION vsearch_check(index regclass, heap boolean DEFAULT true,
	OUT live bigint, OUT dead bigint, OUT free bigint, OUT unreachable bigint, OUT missing bigint)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION vsearch_check IS 'checks an index against its invariants and its table';

-- The functions below run queries and change settings while they do, so they keep the default of
-- PARALLEL UNSAFE.

CREATE FUNCTION vsearch_lid(tbl regclass, col name, k int DEFAULT 100, sample int DEFAULT 500,
	metric text DEFAULT 'l2', seed bigint DEFAULT 0,
	OUT lid float8, OUT p25 float8, OUT p75 float8, OUT mean float8, OUT duplicate_fraction float8)
	AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION vsearch_lid IS 'local intrinsic dimensionality of a column of vectors';

-- An untyped literal cannot resolve anyelement, so it selects the overload for text.
CREATE FUNCTION vsearch_query_lid(tbl regclass, col name, query anyelement, k int DEFAULT 100,
	metric text DEFAULT 'l2') RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION vsearch_query_lid(tbl regclass, col name, query text, k int DEFAULT 100,
	metric text DEFAULT 'l2') RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION vsearch_recall(index regclass, k int DEFAULT 10, ef_search int[] DEFAULT NULL,
	queries regclass DEFAULT NULL, filter text DEFAULT NULL, sample int DEFAULT 300,
	seed bigint DEFAULT 0)
	RETURNS TABLE (ef_search int, recall float8, recall_low float8, recall_high float8,
		recall_min float8, short_queries int, distance_computations float8, pages float8,
		ms float8, exact_ms float8, optimistic boolean, coverage float8)
	AS 'MODULE_PATHNAME' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION vsearch_recall IS 'measures an index against exact answers';

CREATE FUNCTION vsearch_scaling(index regclass, recalls float8[] DEFAULT '{0.9,0.95,0.975,0.99}',
	k int DEFAULT 10, max_rows int DEFAULT 200000, textbook boolean DEFAULT false,
	queries regclass DEFAULT NULL, seed bigint DEFAULT 0)
	RETURNS TABLE (n_rows bigint, recall float8, ef_search float8, distance_computations float8,
		nodes_read float8, exploration_share float8, lid float8, easy_cost float8,
		hard_cost float8, recall_at_fixed_ef float8, build_distance_computations float8)
	AS 'MODULE_PATHNAME' LANGUAGE C ROWS 32;

CREATE FUNCTION vsearch_scaling_fit(index regclass,
	recalls float8[] DEFAULT '{0.9,0.95,0.975,0.99}', k int DEFAULT 10,
	max_rows int DEFAULT 200000, textbook boolean DEFAULT false, queries regclass DEFAULT NULL,
	seed bigint DEFAULT 0)
	RETURNS TABLE (recall float8, c float8, c_low float8, c_high float8, beta float8, r2 float8,
		r2_logarithmic float8, regime text)
	AS 'MODULE_PATHNAME' LANGUAGE C ROWS 4;
COMMENT ON FUNCTION vsearch_scaling_fit IS 'the power law of cost in size, for each recall';

CREATE FUNCTION vsearch_recommend_ef(index regclass, target_recall float8 DEFAULT 0.95,
	n_rows bigint DEFAULT NULL, k int DEFAULT 10, queries regclass DEFAULT NULL,
	seed bigint DEFAULT 0,
	OUT n_rows bigint, OUT ef_search int, OUT ef_low int, OUT ef_high int,
	OUT distance_computations float8, OUT basis text, OUT statement text)
	AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION vsearch_recommend_ef IS 'the ef_search that a recall needs at some size';

CREATE FUNCTION vsearch_cost_model(index regclass, m int[] DEFAULT NULL,
	ef_construction int[] DEFAULT NULL, max_rows int DEFAULT 16000, textbook boolean DEFAULT false,
	seed bigint DEFAULT 0,
	OUT c0 float8, OUT alpha float8, OUT gamma1 float8, OUT gamma2 float8, OUT beta float8,
	OUT kappa float8, OUT beta_build float8, OUT c0_build float8, OUT gamma2_build float8,
	OUT r2_c float8, OUT r2_beta float8, OUT r2_build float8)
	AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION vsearch_cost_model IS 'how query and build costs depend on the options';

CREATE FUNCTION vsearch_advise(index regclass, n_rows bigint DEFAULT NULL,
	target_recall float8 DEFAULT 0.95, inserts_per_query float8 DEFAULT 0, k int DEFAULT 10,
	max_rows int DEFAULT 16000, queries regclass DEFAULT NULL, seed bigint DEFAULT 0)
	RETURNS TABLE (m int, ef_construction int, ef_search int, query_cost float8,
		insertion_cost float8, total_cost float8, bytes bigint, statement text)
	AS 'MODULE_PATHNAME' LANGUAGE C ROWS 9;
COMMENT ON FUNCTION vsearch_advise IS 'index options for a size and a workload, best first';

CREATE FUNCTION vsearch_scaling_report(index regclass, format text DEFAULT 'text',
	target_recall float8 DEFAULT NULL, k int DEFAULT 10, max_rows int DEFAULT 200000,
	textbook boolean DEFAULT false, queries regclass DEFAULT NULL, seed bigint DEFAULT 0)
	RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION vsearch_calibrate(index regclass, queries regclass DEFAULT NULL) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION vsearch_etar_head(index regclass, query anyelement) RETURNS int[]
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
CREATE FUNCTION vsearch_etar_head(index regclass, query text) RETURNS int[]
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION vsearch_etar_head(regclass, anyelement)
	IS 'the coordinates that an etar_scan index reads for a query';

CREATE FUNCTION vsearch_linf_coordinates(index regclass) RETURNS int[]
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION vsearch_linf_coordinates IS 'the coordinates in the subsets of a linf_subset index';

CREATE FUNCTION vsearch_linf_nearest(index regclass, query anyelement, method text DEFAULT 'subset')
	RETURNS TABLE (row_ctid tid, distance_lower_bound float8, guarantee float8,
		coordinates_read bigint)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 1;
CREATE FUNCTION vsearch_linf_nearest(index regclass, query text, method text DEFAULT 'subset')
	RETURNS TABLE (row_ctid tid, distance_lower_bound float8, guarantee float8,
		coordinates_read bigint)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION vsearch_linf_nearest(regclass, anyelement, text)
	IS 'a row within a known factor of the nearest, from few coordinates';

CREATE FUNCTION vsearch_index_status(index regclass,
	OUT dimensions int, OUT n_rows bigint, OUT bytes bigint, OUT target_recall float8,
	OUT ef_search int, OUT calibrated_rows bigint, OUT advice text)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION vsearch_index_status IS 'one row of the view vsearch_indexes';

-- OFFSET 0 prevents calls of vsearch_index_status for the indexes of other access methods.
CREATE VIEW vsearch_indexes AS
SELECT i.*, status.*
FROM (SELECT indexrelid::regclass AS index, amname::text AS method, oprname::text AS operator
	  FROM pg_index
	  JOIN pg_opclass c ON c.oid = indclass[0]
	  JOIN pg_am a ON a.oid = opcmethod
	  JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype) = (opcfamily, opcintype, opcintype)
	  JOIN pg_operator o ON o.oid = amopopr
	  WHERE amname IN ('hnsw_ps', 'vamana_ps', 'etar_scan', 'linf_subset')
	  OFFSET 0) i,
	vsearch_index_status(i.index) status;
GRANT SELECT ON vsearch_indexes TO PUBLIC;
