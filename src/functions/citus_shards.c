/*
 * citus_shards.c
 *		Calls a SQL function for each shard of an index on a Citus table.
 *
 * Each node receives one command, which calls vsearch_call_on_shards() for the shards that it
 * holds.  The nodes run concurrently, in new sessions of the current user, so the called function
 * makes its own privilege checks.  Results and errors return as JSON, because Citus passes on only
 * one value for a command, and no SQLSTATE.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "functions/citus_shards.h"
#include "functions/index_access.h"
#include "functions/internal_sql.h"
#include "functions/role_switch.h"
#include "functions/timescale_citus.h"

/* In bytes.  The commands for 16 nodes then fit in one array, which is limited to 1 GB. */
constexpr size_t MAX_QUERY_TEXT_BYTES = (size_t) 48 * 1024 * 1024;

/*
 * Takes the index ($1), a function ($2), its other arguments ($3) and the search path ($4).
 * Returns the rows of all shards, and the fields of one error if there is any.  The settings that
 * it sends determine the meaning of a filter and the size of a sample.
 */
static const char CALL_SQL[] =
	"WITH placements AS ("
	" SELECT nodename, nodeport::int, nspname AS schema_name,"
	"  name_parts[cardinality(name_parts)] AS index_name,"
	"  placementid > min(placementid) OVER (PARTITION BY s.shardid) AS is_replica"
	" FROM pg_index"
	" JOIN pg_class c ON c.oid = indexrelid"
	" JOIN pg_namespace n ON n.oid = relnamespace"
	" JOIN pg_dist_shard s ON logicalrelid = indrelid"
	" LEFT JOIN pg_dist_shard_placement p ON p.shardid = s.shardid AND shardstate = 1,"
	" parse_ident(shard_name($1, s.shardid)) name_parts"
	" WHERE indexrelid = $1), "
	"nodes AS ("
	" SELECT nodename, nodeport, format('SELECT %s.vsearch_call_on_shards(%L, %L, %L)', extnamespace::regnamespace,"
	"  format('%s.%I(%s)', extnamespace::regnamespace, $2, concat_ws(', ', '$1', $3)),"
	"  jsonb_agg(placements ORDER BY index_name),"
	"  jsonb_build_object('search_path', $4, 'TimeZone', current_setting('TimeZone'),"
	"   'maintenance_work_mem', current_setting('maintenance_work_mem'))) AS command"
	" FROM placements, pg_extension WHERE extname = 'vsearch' AND nodename IS NOT NULL"
	" GROUP BY nodename, nodeport, extnamespace), "
	"results AS MATERIALIZED ("
	" SELECT format('node %s:%s', node_name, node_port) AS node, CASE WHEN success THEN result::jsonb"
	"  ELSE jsonb_build_object('sqlstate', '08000', 'message', result) END AS result"
	" FROM (SELECT array_agg(nodename), array_agg(nodeport), array_agg(command) FROM nodes) a (names, ports, commands),"
	" master_run_on_worker(names, ports, commands, true)"
	" UNION ALL"
	" SELECT 'the coordinator', jsonb_build_object('sqlstate', '55000',"
	"  'message', format('index \"%s\" has no active placement', index_name))"
	" FROM placements WHERE nodename IS NULL) "
	"SELECT shard_rows, result->>'sqlstate', result->>'message', nullif(result->>'detail', ''),"
	" nullif(result->>'hint', ''), 'on ' || node "
	"FROM (SELECT jsonb_agg(shard_row) FROM results, jsonb_array_elements(result->'rows') shard_row) a (shard_rows) "
	"LEFT JOIN results ON result ? 'sqlstate' ORDER BY node LIMIT 1";

/* The columns of CALL_SQL. */
enum
{
	CALL_ROWS,
	CALL_SQLSTATE,
	CALL_MESSAGE,
	CALL_DETAIL,
	CALL_HINT,
	CALL_CONTEXT
};

/* Return true if index_oid is an index on a Citus table.  Takes no lock on either. */
bool
citus_has_shards(Oid index_oid)
{
	Oid table = IndexGetRelation(index_oid, true);

	return OidIsValid(table) && timescale_citus_is_citus_table(table);
}

/* Run sql, which names only objects in pg_catalog, and return its rows as ShardRows. */
static List *
run_catalog_query(const char *sql, int count, Oid *types, Datum *values, const char *nulls)
{
	MemoryContext caller_context = CurrentMemoryContext;
	int guc_level = NewGUCNestLevel();
	List *rows = NIL;

	sql_override_setting("search_path", "pg_catalog, pg_temp");
	sql_override_setting("jit", "off");
	SPI_connect();
	if (SPI_execute_with_args(sql, count, types, values, nulls, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	Assert(SPI_tuptable->tupdesc->natts <= MAX_RESULT_COLUMNS);
	MemoryContextSwitchTo(caller_context);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		ShardRow *row = palloc0(sizeof(ShardRow));

		heap_deform_tuple(heap_copytuple(SPI_tuptable->vals[i]), SPI_tuptable->tupdesc, row->values,
						  row->nulls);
		rows = lappend(rows, row);
	}
	SPI_finish();
	AtEOXact_GUC(true, guc_level);
	return rows;
}

static char *
get_text_column(const ShardRow *row, int column)
{
	return row->nulls[column] ? nullptr : TextDatumGetCString(row->values[column]);
}

static ErrorData *
make_error(int sqlstate, char *message)
{
	ErrorData *error = palloc(sizeof(ErrorData));

	*error = (ErrorData){.elevel = ERROR, .sqlerrcode = sqlstate, .message = message};
	return error;
}

/* Return the error in a row of CALL_SQL. */
static ErrorData *
read_error(const ShardRow *row)
{
	const char *code = get_text_column(row, CALL_SQLSTATE);

	if (strlen(code) != strlen("00000"))
		elog(ERROR, "invalid SQLSTATE \"%s\" from a shard", code);

	ErrorData *error = make_error(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]),
								  get_text_column(row, CALL_MESSAGE));

	error->detail = get_text_column(row, CALL_DETAIL);
	error->hint = get_text_column(row, CALL_HINT);
	error->context = get_text_column(row, CALL_CONTEXT);
	return error;
}

/*
 * Return true if this transaction may hold locks on the shards that block their functions.  No
 * deadlock detector would see that wait.
 */
static bool
is_locked_by_this_transaction(Relation index)
{
	Relation table = table_open(index->rd_index->indrelid, NoLock);
	bool is_locked = CheckRelationLockedByMe(table, ShareUpdateExclusiveLock, true) ||
					 CheckRelationLockedByMe(index, ShareUpdateExclusiveLock, true);

	table_close(table, NoLock);
	return is_locked;
}

/* The caller has locked index and its table. */
static ShardResult
run_shard_call(const ShardCall *call, Relation index)
{
	if (is_locked_by_this_transaction(index))
		return (ShardResult){
			.error = make_error(
				ERRCODE_ACTIVE_SQL_TRANSACTION,
				psprintf(
					"the shards of index \"%s\" cannot be read until the transaction that altered or locked them ends",
					RelationGetRelationName(index)))};

	bool has_arguments = call->arguments != nullptr;
	Oid types[] = {REGCLASSOID, TEXTOID, TEXTOID, TEXTOID};
	Datum values[] = {ObjectIdGetDatum(call->index_oid), CStringGetTextDatum(call->function),
					  has_arguments ? CStringGetTextDatum(call->arguments) : 0,
					  CStringGetTextDatum(GetConfigOption("search_path", false, false))};
	const char nulls[] = {' ', ' ', has_arguments ? ' ' : 'n', ' '};
	ShardRow *row = linitial(run_catalog_query(CALL_SQL, lengthof(types), types, values, nulls));

	if (!row->nulls[CALL_SQLSTATE])
		return (ShardResult){.error = read_error(row)};
	if (call->query == nullptr)
		return (ShardResult){};

	const char *sql = psprintf(
		"WITH shard_rows AS (SELECT * FROM jsonb_to_recordset($1) AS (shard_index text, is_replica boolean, %s)) %s",
		call->columns, call->query);

	return (ShardResult){run_catalog_query(sql, 1, (Oid[]){JSONBOID}, &row->values[CALL_ROWS],
										   row->nulls[CALL_ROWS] ? "n" : " ")};
}

/*
 * Make call for every placement of every shard, and return a shard's error instead of raising it.
 * Holds AccessShareLock on the index and its table only meanwhile, as the views require.
 */
ShardResult
citus_try_call_on_shards(ShardCall call)
{
	Relation index = target_try_open_index(call.index_oid);

	if (index == nullptr)
		return (ShardResult){
			.error = make_error(ERRCODE_UNDEFINED_OBJECT,
								psprintf("index with OID %u does not exist", call.index_oid))};

	Oid table = index->rd_index->indrelid;
	ShardResult result = run_shard_call(&call, index);

	index_close(index, AccessShareLock);
	UnlockRelationOid(table, AccessShareLock);
	return result;
}

/* Like citus_try_call_on_shards(), but raise the error, and return only the rows. */
List *
citus_call_on_shards(ShardCall call)
{
	ShardResult result = citus_try_call_on_shards(call);

	if (result.error != nullptr)
		ThrowErrorData(result.error);
	return result.rows;
}

/* Emit row, whose columns have the types of the writer's. */
void
citus_write_row(ResultWriter *writer, const ShardRow *row)
{
	for (int column = 0; column < writer->tuple_desc->natts; column++)
		result_add_datum(writer, row->values[column], row->nulls[column]);
}

/* Return the first column of SPI_tuptable's rows as a text[] literal, allocated in context. */
static ShardQueries
format_queries(MemoryContext context)
{
	ArrayBuildState *texts = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	size_t total_bytes = 0;
	uint64 count = 0;

	for (; count < SPI_processed && total_bytes < MAX_QUERY_TEXT_BYTES; count++)
	{
		const char *text = SPI_getvalue(SPI_tuptable->vals[count], SPI_tuptable->tupdesc, 1);

		CHECK_FOR_INTERRUPTS();
		if (text == nullptr)
			continue;
		accumArrayResult(texts, CStringGetTextDatum(text), false, TEXTOID, CurrentMemoryContext);
		total_bytes += strlen(text);
	}

	const char *array_text =
		OidOutputFunctionCall(F_ARRAY_OUT, makeArrayResult(texts, CurrentMemoryContext));

	return (ShardQueries){MemoryContextStrdup(context, quote_literal_cstr(array_text)),
						  count < SPI_processed};
}

/*
 * Sample count vectors of source.  Unlike a reservoir sample, this sort can be pushed down, so that
 * each shard of a Citus table sends at most count rows.  Hashing the ctid saves reading every
 * vector, but a view has no ctid.
 */
ShardQueries
citus_sample_queries(const VectorSource *source, int count, uint64 seed)
{
	MemoryContext caller_context = CurrentMemoryContext;
	const char *hash_call = source->has_row_ids ? "hashtidextended(ctid"
												: psprintf("hashtextextended((%s)::pg_catalog.text",
														   source->expression);
	const char *sql = psprintf(
		"SELECT %s FROM %s WHERE %s AND %s IS NOT NULL ORDER BY pg_catalog.%s, '" INT64_FORMAT
		"'::pg_catalog.int8), 1 LIMIT %d",
		source->expression, source->from_clause, source->condition, source->expression, hash_call,
		(int64) seed, count);
	SavedRole saved_role = role_switch_begin(source->role);
	int guc_level = NewGUCNestLevel();

	/* A shard recognizes a sampled row by its exact value. */
	sql_override_setting("extra_float_digits", "1");
	SPI_connect();
	if (SPI_execute_plan(vector_source_prepare_query(source, sql, 0, nullptr, 0), nullptr, nullptr,
						 true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);

	ShardQueries queries = format_queries(caller_context);

	SPI_finish();
	AtEOXact_GUC(true, guc_level);
	role_switch_end(saved_role);
	return queries;
}

/* On a shard, return the source of the queries in text, the value of a ShardQueries literal. */
VectorSource
citus_read_queries(const char *text, Oid type)
{
	return (VectorSource){.name = "the sample of queries",
						  .from_clause = psprintf("pg_catalog.unnest(%s::pg_catalog.text[]) query",
												  quote_literal_cstr(text)),
						  .expression = psprintf("query::%s", vector_format_cast_type(type)),
						  .condition = "true",
						  .type_oid = type};
}
