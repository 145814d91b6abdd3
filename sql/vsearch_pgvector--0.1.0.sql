\echo Use "CREATE EXTENSION vsearch_pgvector CASCADE" to load this file. \quit

-- The rules at the top of vsearch--0.1.0.sql apply.  The target schema also precedes pgvector's on
-- the search path, so pgvector's types and operators are qualified.

CREATE FUNCTION vsearch_vector_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION vsearch_halfvec_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

DO $$
DECLARE
	target_schema regnamespace :=
		(SELECT extnamespace FROM pg_extension WHERE extname = 'vsearch_pgvector');
	pgvector_schema regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
	type text;
	class record;
BEGIN
	FOREACH type IN ARRAY ARRAY['vector', 'halfvec'] LOOP
		EXECUTE pg_catalog.format(
			'CREATE FUNCTION vsearch_%1$s_linf_distance(%2$s.%1$s, %2$s.%1$s) RETURNS float8
				AS ''MODULE_PATHNAME'' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
			CREATE OPERATOR <|> (LEFTARG = %2$s.%1$s, RIGHTARG = %2$s.%1$s,
				FUNCTION = vsearch_%1$s_linf_distance, COMMUTATOR = OPERATOR(%3$s.<|>));
			CREATE OPERATOR CLASS %1$s_linf_ops FOR TYPE %2$s.%1$s USING linf_subset AS
				OPERATOR 4 <|> FOR ORDER BY float_ops,
				FUNCTION 1 vsearch_%1$s_support(internal)',
			type, pgvector_schema, target_schema);

		FOR class IN
			SELECT *
			FROM (VALUES ('hnsw_ps'), ('vamana_ps'), ('etar_scan')) AS methods (method),
				(VALUES (1, '<->', 'l2'), (2, '<#>', 'ip'), (3, '<=>', 'cosine'))
					AS metrics (strategy, operator, metric)
		LOOP
			EXECUTE pg_catalog.format(
				'CREATE OPERATOR CLASS %1$s_%3$s_ops FOR TYPE %2$s.%1$s USING %4$s AS
					OPERATOR %5$s %2$s.%6$s FOR ORDER BY float_ops,
					FUNCTION 1 vsearch_%1$s_support(internal)',
				type, pgvector_schema, class.metric, class.method, class.strategy, class.operator);
		END LOOP;
	END LOOP;
END
$$;
