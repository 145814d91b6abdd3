\echo Use "ALTER EXTENSION vsearch_pgvector UPDATE" to load this file. \quit

-- A new installation runs vsearch_pgvector--0.1.0.sql and then this script.
-- The rules at the top of that file apply.

CREATE FUNCTION vsearch_bit_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION vsearch_sparsevec_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- The remaining classes of pgvector's hnsw.  A strategy number identifies a metric on one kind of
-- vector.
DO $$
DECLARE
	pgvector_schema regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
	class record;
BEGIN
	FOR class IN
		SELECT *
		FROM (VALUES ('hnsw_ps'), ('vamana_ps')) AS methods (method),
			(VALUES ('vector', 'l1', 5, '<+>'), ('halfvec', 'l1', 5, '<+>'),
				('bit', 'hamming', 6, '<~>'), ('bit', 'jaccard', 7, '<%>'),
				('sparsevec', 'l2', 8, '<->'), ('sparsevec', 'ip', 9, '<#>'),
				('sparsevec', 'cosine', 10, '<=>'), ('sparsevec', 'l1', 11, '<+>'))
				AS classes (type, metric, strategy, operator)
	LOOP
		EXECUTE pg_catalog.format(
			'CREATE OPERATOR CLASS %1$s_%3$s_ops FOR TYPE %7$s.%1$s USING %4$s AS
				OPERATOR %5$s %2$s.%6$s FOR ORDER BY float_ops,
				FUNCTION 1 vsearch_%1$s_support(internal)',
			class.type, pgvector_schema, class.metric, class.method, class.strategy, class.operator,
			CASE class.type WHEN 'bit' THEN 'pg_catalog' ELSE pgvector_schema END);
	END LOOP;
END
$$;

-- A definition of a pgvector index may qualify its class with pgvector's schema.  If that is not
-- this extension's, each class gets an alias there: a class of the same name in the same family.
DO $$
DECLARE
	statement text;
BEGIN
	FOR statement IN
		SELECT pg_catalog.format(
			'CREATE OPERATOR CLASS %1$s.%3$I FOR TYPE %4$s USING %5$I FAMILY %2$s.%3$I
				AS STORAGE %4$s',
			pgvector.extnamespace::regnamespace, c.opcnamespace::regnamespace, c.opcname,
			c.opcintype::regtype, a.amname)
		FROM pg_extension e
		JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
		JOIN pg_opclass c ON (c.tableoid, c.oid) = (d.classid, d.objid)
		JOIN pg_am a ON a.oid = c.opcmethod
		JOIN pg_extension pgvector ON pgvector.extname = 'vector'
		WHERE e.extname = 'vsearch_pgvector' AND pgvector.extnamespace <> e.extnamespace
	LOOP
		EXECUTE statement;
	END LOOP;
END
$$;

-- The aliases must move with pgvector, because a restore creates them in its schema.
CREATE FUNCTION vsearch_pgvector_move_aliases() RETURNS event_trigger
	LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	alias record;
BEGIN
	FOR alias IN
		SELECT c.opcnamespace::regnamespace AS old_schema, c.opcname, a.amname,
			pgvector.extnamespace::regnamespace AS new_schema,
			pgvector.extnamespace = e.extnamespace AS has_conflict
		FROM pg_extension e
		JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
		JOIN pg_opclass c ON (c.tableoid, c.oid) = (d.classid, d.objid)
		JOIN pg_am a ON a.oid = c.opcmethod
		JOIN pg_extension pgvector ON pgvector.extname = 'vector'
		WHERE e.extname = 'vsearch_pgvector'
			AND c.opcnamespace NOT IN (e.extnamespace, pgvector.extnamespace)
	LOOP
		IF alias.has_conflict THEN
			RAISE feature_not_supported USING
				MESSAGE = format('cannot move extension "vector" to schema %s', alias.new_schema),
				DETAIL = 'Extension "vsearch_pgvector" has operator classes of the same names in both schemas.',
				HINT = 'Drop extension "vsearch_pgvector" first, and create it again afterwards.';
		END IF;
		EXECUTE format('ALTER OPERATOR CLASS %s.%I USING %I SET SCHEMA %s',
					   alias.old_schema, alias.opcname, alias.amname, alias.new_schema);
	END LOOP;
END
$$;
CREATE EVENT TRIGGER vsearch_pgvector_move_aliases ON ddl_command_end
	WHEN TAG IN ('ALTER EXTENSION') EXECUTE FUNCTION vsearch_pgvector_move_aliases();
ALTER EVENT TRIGGER vsearch_pgvector_move_aliases ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER vsearch_pgvector_move_aliases
	IS 'keeps the aliases of operator classes in pgvector''s schema';
