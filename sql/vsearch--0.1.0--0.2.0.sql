\echo Use "ALTER EXTENSION vsearch UPDATE" to load this file. \quit

-- A new installation runs vsearch--0.1.0.sql and then this script.
-- The rules at the top of that file apply.

-- ALTER INDEX and ALTER TABLE choose their lock level from the registered options before they open
-- the index.  Without this trigger, a session's first command would run before the library has
-- registered the options that need an exclusive lock.
CREATE FUNCTION vsearch_load_library() RETURNS event_trigger AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE EVENT TRIGGER vsearch_load_library ON ddl_command_start
	WHEN TAG IN ('ALTER INDEX', 'ALTER TABLE') EXECUTE FUNCTION vsearch_load_library();
ALTER EVENT TRIGGER vsearch_load_library ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER vsearch_load_library
	IS 'registers the index options before a command chooses its lock level';

-- Append the result column row_tableoid.  ALTER FUNCTION cannot add a column, and dropping the
-- functions would lose their grants and fail on dependent views, so the catalog is updated in
-- place.  Stored queries tolerate added columns, as they must for a function that returns a
-- composite type.  The exception is WITH ORDINALITY, whose dump would name the wrong column.
DO $$
DECLARE
	dependent pg_catalog.text;
BEGIN
	SELECT pg_catalog.pg_describe_object(d.classid, d.objid, 0) INTO dependent
	FROM pg_catalog.pg_proc p
	JOIN pg_catalog.pg_depend d
		ON d.refclassid OPERATOR(pg_catalog.=) p.tableoid AND d.refobjid OPERATOR(pg_catalog.=) p.oid
	JOIN (SELECT tableoid, oid, ev_action FROM pg_catalog.pg_rewrite
		  UNION ALL SELECT tableoid, oid, prosqlbody FROM pg_catalog.pg_proc
		  UNION ALL SELECT tableoid, oid, polqual FROM pg_catalog.pg_policy
		  UNION ALL SELECT tableoid, oid, polwithcheck FROM pg_catalog.pg_policy) q (classid, objid, tree)
		ON q.classid OPERATOR(pg_catalog.=) d.classid AND q.objid OPERATOR(pg_catalog.=) d.objid
	WHERE p.proname OPERATOR(pg_catalog.=) 'vsearch_linf_nearest'
		AND q.tree::pg_catalog.text OPERATOR(pg_catalog.~) ':funcordinality true';
	IF FOUND THEN
		RAISE dependent_objects_still_exist USING
			MESSAGE = pg_catalog.format('%s uses vsearch_linf_nearest and WITH ORDINALITY', dependent),
			HINT = 'Drop it, update the extension, and create it again.';
	END IF;
END
$$;

UPDATE pg_catalog.pg_proc p
SET proallargtypes = pg_catalog.array_append(p.proallargtypes, 'pg_catalog.oid'::pg_catalog.regtype::pg_catalog.oid),
	proargmodes = pg_catalog.array_append(p.proargmodes, 't'),
	proargnames = pg_catalog.array_append(p.proargnames, 'row_tableoid')
FROM pg_catalog.pg_depend d, pg_catalog.pg_extension e
WHERE p.proname OPERATOR(pg_catalog.=) 'vsearch_linf_nearest'
	AND e.extname OPERATOR(pg_catalog.=) 'vsearch'
	AND d.deptype OPERATOR(pg_catalog.=) 'e'
	AND d.classid OPERATOR(pg_catalog.=) p.tableoid AND d.objid OPERATOR(pg_catalog.=) p.oid
	AND d.refclassid OPERATOR(pg_catalog.=) e.tableoid AND d.refobjid OPERATOR(pg_catalog.=) e.oid;

-- The function reads each index in a subtransaction, which parallel mode does not allow.
ALTER FUNCTION vsearch_index_status(pg_catalog.regclass) PARALLEL UNSAFE;

CREATE FUNCTION vsearch_index_statistics(index pg_catalog.regclass,
	OUT queries bigint, OUT sampled_queries bigint, OUT recall pg_catalog.float8,
	OUT recall_low pg_catalog.float8, OUT recall_high pg_catalog.float8, OUT nodes_read bigint,
	OUT exact_scans bigint, OUT stats_reset pg_catalog.timestamptz, OUT feedback_factor pg_catalog.float8)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION vsearch_index_statistics(pg_catalog.regclass)
	IS 'one row of the view vsearch_stat_indexes';

CREATE VIEW vsearch_stat_indexes AS
SELECT i.index, statistics.*
FROM (SELECT indexrelid::pg_catalog.regclass AS index
	  FROM pg_catalog.pg_index
	  JOIN pg_catalog.pg_class c ON c.oid OPERATOR(pg_catalog.=) indexrelid
	  JOIN pg_catalog.pg_am a ON a.oid OPERATOR(pg_catalog.=) relam
	  WHERE amname OPERATOR(pg_catalog.=) ANY
		  ('{hnsw_ps,vamana_ps,etar_scan,linf_subset}'::pg_catalog.name[])
	  OFFSET 0) i,
	vsearch_index_statistics(i.index) statistics;
GRANT SELECT ON vsearch_stat_indexes TO PUBLIC;
COMMENT ON VIEW vsearch_stat_indexes IS 'queries and their measured recall, for each vsearch index';

CREATE FUNCTION vsearch_stat_reset(index pg_catalog.regclass DEFAULT NULL) RETURNS pg_catalog.void
	AS 'MODULE_PATHNAME' LANGUAGE C;
REVOKE EXECUTE ON FUNCTION vsearch_stat_reset(pg_catalog.regclass) FROM PUBLIC;
COMMENT ON FUNCTION vsearch_stat_reset(pg_catalog.regclass)
	IS 'resets the counters in vsearch_stat_indexes, for one index or the whole database';

CREATE FUNCTION vsearch_feedback_reset(index pg_catalog.regclass) RETURNS pg_catalog.void
	AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION vsearch_feedback_reset(pg_catalog.regclass)
	IS 'discards what an index has learned from live queries';

-- The next three functions run on the nodes of a Citus cluster.  See src/functions/citus_shards.c.
-- In "call", $1 is a shard's index.  The join finds it without requiring USAGE on its schema, which
-- a monitoring role may lack.  The loop's body runs under the search path in "settings".
CREATE FUNCTION vsearch_call_on_shards(call pg_catalog.text, shards pg_catalog.jsonb, settings pg_catalog.jsonb)
	RETURNS pg_catalog.jsonb LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	shard record;
	all_rows jsonb := '[]';
	shard_rows jsonb;
	detail text;
	hint text;
BEGIN
	FOR shard IN
		SELECT c.oid::regclass AS index, index_name, is_replica
		FROM jsonb_to_recordset(shards) AS (schema_name name, index_name name, is_replica boolean)
		LEFT JOIN pg_namespace n ON nspname = schema_name
		LEFT JOIN pg_class c ON relname = index_name AND relnamespace = n.oid
	LOOP
		IF shard.index IS NULL THEN
			RAISE undefined_object USING MESSAGE = pg_catalog.format('index "%s" does not exist', shard.index_name);
		END IF;
		PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(settings);
		EXECUTE pg_catalog.format(
			'SELECT pg_catalog.jsonb_agg(r) FROM (SELECT $2 AS shard_index, $3 AS is_replica, * FROM %s) r', call)
			INTO shard_rows USING shard.index, shard.index_name, shard.is_replica;
		all_rows := pg_catalog.jsonb_concat(all_rows, coalesce(shard_rows, '[]'));
	END LOOP;
	RETURN pg_catalog.jsonb_build_object('rows', all_rows);
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
	RETURN pg_catalog.jsonb_build_object('sqlstate', SQLSTATE, 'message', SQLERRM, 'detail', detail, 'hint', hint);
END
$$;
COMMENT ON FUNCTION vsearch_call_on_shards IS 'internal: calls a function for the shards on one Citus node';

CREATE FUNCTION vsearch_measure_shard(index pg_catalog.regclass, k int, ef_search int[],
	vectors pg_catalog.text, are_stored_rows boolean, filter pg_catalog.text)
	RETURNS TABLE (ef_position int, ef_search int, distance_computations pg_catalog.float8,
		pages pg_catalog.float8, ms pg_catalog.float8, exact_ms pg_catalog.float8, is_index_chosen boolean,
		is_memory_limited boolean, exact_distances pg_catalog.float8[], result_distances pg_catalog.float8[],
		shortlist_distances pg_catalog.float8[])
	AS 'MODULE_PATHNAME' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION vsearch_measure_shard IS 'internal: the part of vsearch_recall that runs on a Citus shard';

CREATE FUNCTION vsearch_calibrate_shard(index pg_catalog.regclass, vectors pg_catalog.text)
	RETURNS pg_catalog.void AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION vsearch_calibrate_shard IS 'internal: the part of vsearch_calibrate that runs on a Citus shard';

COMMENT ON ACCESS METHOD hnsw_ps IS 'layered graph for nearest-neighbor search';
COMMENT ON ACCESS METHOD vamana_ps IS 'flat graph for nearest-neighbor search';
COMMENT ON ACCESS METHOD etar_scan IS 'partial column scan for nearest-neighbor search';
COMMENT ON ACCESS METHOD linf_subset IS 'subset embedding for L-infinity nearest-neighbor search';
COMMENT ON FUNCTION vsearch_query_lid(regclass, name, anyelement, int, text)
	IS 'local intrinsic dimensionality at one query vector';
COMMENT ON FUNCTION vsearch_scaling(regclass, float8[], int, int, boolean, regclass, bigint)
	IS 'search cost for each recall and row count';
COMMENT ON FUNCTION vsearch_scaling_report(regclass, text, float8, int, int, boolean, regclass, bigint)
	IS 'current recall and forecast search cost, as text or HTML';
COMMENT ON FUNCTION vsearch_calibrate(regclass, regclass)
	IS 'recalibrates the search parameters for each target recall';
COMMENT ON VIEW vsearch_indexes
	IS 'size, calibration and maintenance advice of each vsearch index';

-- The L1 distance on arrays, with the same operand types as the other distances.
DO $$
DECLARE
	query_types pg_catalog.text[] := '{real[],float8[],numeric[],smallint[],integer[],bigint[]}';
	operands pg_catalog.record;
	method pg_catalog.text;
BEGIN
	FOR operands IN
		SELECT 'real[]' AS l, t AS r FROM pg_catalog.unnest(query_types) AS t
		UNION ALL SELECT t, 'real[]' FROM pg_catalog.unnest(query_types[2:]) AS t
	LOOP
		EXECUTE pg_catalog.format(
			'CREATE FUNCTION vsearch_l1_distance(%1$s, %2$s) RETURNS pg_catalog.float8
				AS ''MODULE_PATHNAME'' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
			CREATE OPERATOR <+>
				(LEFTARG = %1$s, RIGHTARG = %2$s, FUNCTION = vsearch_l1_distance, COMMUTATOR = <+>)',
			operands.l, operands.r);
	END LOOP;

	FOREACH method IN ARRAY '{hnsw_ps,vamana_ps}'::pg_catalog.text[] LOOP
		EXECUTE pg_catalog.format(
			'CREATE OPERATOR CLASS l1_ops FOR TYPE real[] USING %s
				AS FUNCTION 1 vsearch_array_support(internal), %s',
			method,
			(SELECT pg_catalog.string_agg(
				pg_catalog.format('OPERATOR 5 <+> (real[], %s) FOR ORDER BY float_ops', t), ', ')
			 FROM pg_catalog.unnest(query_types) AS t));
	END LOOP;
END
$$;

-- The operator classes of key columns.  Support function 2 is a hash function, and strategy 100 is
-- equality.  The types of one family have compatible hashes.
DO $$
DECLARE
	method pg_catalog.text;
	key pg_catalog.record;
	other_type pg_catalog.text;
BEGIN
	FOREACH method IN ARRAY '{hnsw_ps,vamana_ps,etar_scan}'::pg_catalog.text[] LOOP
		EXECUTE pg_catalog.format('CREATE OPERATOR FAMILY integer_key_ops USING %s', method);
		FOR key IN SELECT * FROM (VALUES
			('int2_key_ops', 'int2', 'hashint2extended(int2, int8)', 'integer_key_ops', '{int4,int8}'),
			('int4_key_ops', 'int4', 'hashint4extended(int4, int8)', 'integer_key_ops', '{int2,int8}'),
			('int8_key_ops', 'int8', 'hashint8extended(int8, int8)', 'integer_key_ops', '{int2,int4}'),
			('bool_key_ops', 'bool', 'hashcharextended("char", int8)', NULL, '{}'),
			('uuid_key_ops', 'uuid', 'uuid_hash_extended(uuid, int8)', NULL, '{}'),
			('text_key_ops', 'text', 'hashtextextended(text, int8)', NULL, '{name}'),
			('bpchar_key_ops', 'bpchar', 'hashbpcharextended(bpchar, int8)', NULL, '{}'),
			('date_key_ops', 'date', 'hashint4extended(int4, int8)', NULL, '{}'),
			('enum_key_ops', 'anyenum', 'hashenumextended(anyenum, int8)', NULL, '{}'))
			keys (class, type, hash, family, other_types)
		LOOP
			EXECUTE pg_catalog.format(
				'CREATE OPERATOR CLASS %1$s DEFAULT FOR TYPE pg_catalog.%2$s USING %3$s %4$s
					AS OPERATOR 100 pg_catalog.=, FUNCTION 2 (pg_catalog.%2$s) pg_catalog.%5$s',
				key.class, key.type, method, pg_catalog.textcat('FAMILY ', key.family), key.hash);
			FOREACH other_type IN ARRAY key.other_types::pg_catalog.text[] LOOP
				EXECUTE pg_catalog.format(
					'ALTER OPERATOR FAMILY %s USING %s
						ADD OPERATOR 100 pg_catalog.= (pg_catalog.%s, pg_catalog.%s)',
					coalesce(key.family, key.class), method, key.type, other_type);
			END LOOP;
		END LOOP;
	END LOOP;
END
$$;
