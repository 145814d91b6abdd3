-- amvalidate accepts the extension's operator classes, and reports the errors in invalid ones.

SELECT bool_and(amvalidate(class)) FROM opclasses;
SELECT method, metric FROM opclasses JOIN pg_opclass ON oid = class WHERE opcdefault ORDER BY 1;

BEGIN;
CREATE FUNCTION get_float4_distance(real[], real[]) RETURNS real RETURN 0;
CREATE OPERATOR <~> (LEFTARG = real[], RIGHTARG = real[], FUNCTION = get_float4_distance);

CREATE FUNCTION validate_opclass(members text) RETURNS boolean[] LANGUAGE plpgsql AS $$
DECLARE
	am name;
	results boolean[];
BEGIN
	FOR am IN SELECT method FROM methods WHERE is_graph ORDER BY 1 LOOP
		EXECUTE format('CREATE OPERATOR CLASS %s_test_ops FOR TYPE real[] USING %1$s AS %s', am, members);
		results := results || (SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = am || '_test_ops');
		EXECUTE format('DROP OPERATOR FAMILY %s_test_ops USING %1$s', am);
	END LOOP;
	RETURN results;
END $$;

\set support 'FUNCTION 1 vsearch_array_support(internal)'
\set l2 'OPERATOR 1 <-> (real[], real[]) FOR ORDER BY float_ops'
SELECT validate_opclass(:'support' || ', ' || :'l2');
SELECT validate_opclass(:'support');
SELECT validate_opclass(:'l2');
SELECT validate_opclass(:'l2' || ', FUNCTION 1 (real[], real[]) get_float4_distance(real[], real[])');
SELECT validate_opclass(:'support' || ', OPERATOR 1 <~> (real[], real[]) FOR ORDER BY float_ops');
SELECT validate_opclass(:'support' || ', OPERATOR 1 <-> (real[], real[]) FOR ORDER BY integer_ops');
SELECT validate_opclass(:'support' || ', ' || :'l2' || ', OPERATOR 3 <=> (real[], real[]) FOR ORDER BY float_ops');

-- Calling amvalidate is optional, so a build with an invalid class must also raise an error.
CREATE TABLE items AS SELECT '{1,2}'::real[] AS v;
CREATE OPERATOR CLASS no_operator FOR TYPE real[] USING hnsw_ps AS :support;
CREATE OPERATOR CLASS no_support FOR TYPE real[] USING hnsw_ps AS :l2;
SELECT try_statement('CREATE INDEX idx ON items USING hnsw_ps (v no_operator)');
SELECT try_statement('CREATE INDEX idx ON items USING hnsw_ps (v no_support)') <> 'ok' AS is_rejected;
ROLLBACK;
