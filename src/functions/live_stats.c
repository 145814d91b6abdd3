/*
 * live_stats.c
 *		The functions behind the view vsearch_stat_indexes, and those that reset it.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "utils/timestamp.h"

#include "am/live_stats.h"
#include "functions/arguments.h"
#include "functions/citus_shards.h"
#include "functions/index_access.h"
#include "functions/result.h"
#include "functions/timescale_citus.h"

/* Return index_oid and the corresponding indexes of its table's partitions or chunks. */
static List *
list_index_tree(Oid index_oid)
{
	return list_concat(find_all_inheritors(index_oid, NoLock, NULL),
					   timescale_citus_list_chunk_indexes(index_oid));
}

/*
 * Emit the totals of a Citus table's shards, or return false if they cannot be read.  The mean of
 * the shards' intervals is valid even though their errors are correlated, by the shared queries.
 */
static bool
write_shard_statistics(ResultWriter *writer, Oid index_oid)
{
	ShardResult shards = citus_try_call_on_shards((ShardCall){
		index_oid, "vsearch_index_statistics", nullptr,
		"SELECT sum(queries)::bigint, sum(sampled_queries)::bigint, sum(weight * recall) / sum(weight),"
		" sum(weight * recall_low) / sum(weight), sum(weight * recall_high) / sum(weight),"
		" sum(nodes_read)::bigint, sum(exact_scans)::bigint, max(stats_reset), max(feedback_factor) "
		"FROM (SELECT *, CASE WHEN recall IS NOT NULL THEN nullif(queries, 0)::float8 END AS weight FROM shard_rows) shards",
		"queries bigint, sampled_queries bigint, recall float8, recall_low float8, recall_high float8, "
		"nodes_read bigint, exact_scans bigint, stats_reset timestamptz, feedback_factor float8"});

	if (shards.error != nullptr)
	{
		/* An error would hide the view's other rows. */
		shards.error->elevel = WARNING;
		ThrowErrorData(shards.error);
		return false;
	}
	citus_write_row(writer, linitial(shards.rows));
	return true;
}

PG_FUNCTION_INFO_V1(vsearch_index_statistics);

/*
 * Except for a hypertable or a Citus table this takes no lock, so a monitoring query does not wait
 * for a REINDEX.
 */
Datum
vsearch_index_statistics(PG_FUNCTION_ARGS)
{
	Oid index_oid = PG_GETARG_OID(0);
	Oid table = IndexGetRelation(index_oid, true);
	ResultWriter writer = result_begin_rows(fcinfo);
	LiveStatsTotals totals;
	const QueryCounters *counters = &totals.counters;
	RecallEstimate estimate;

	if (!OidIsValid(table) || !target_can_read_statistics(table))
		PG_RETURN_NULL();
	if (citus_has_shards(index_oid))
	{
		fcinfo->isnull = !write_shard_statistics(&writer, index_oid);
		return writer.return_value;
	}
	totals = live_stats_sum_indexes(list_index_tree(index_oid));
	estimate = live_stats_estimate_recall(counters);
	RESULT_ADD_NUMBERS(&writer, (double) counters->query_count, (double) counters->sample_count,
					   estimate.recall, estimate.interval.low, estimate.interval.high,
					   (double) counters->read_count, (double) counters->exact_scan_count);
	result_add_datum(&writer, TimestampTzGetDatum(totals.reset_time), totals.reset_time == 0);
	RESULT_ADD_NUMBERS(&writer, fmax(totals.max_factor, 1));
	return writer.return_value;
}

/*
 * Call reset for the index in argument 0 and its partitions or chunks, and the SQL function
 * function_name for its shards.  Raise an error unless the index is vsearch's.
 */
static void
reset_index_argument(FunctionCallInfo fcinfo, void (*reset)(Oid index_oid),
					 const char *function_name)
{
	Oid index_oid = argument_get_oid(fcinfo, 0, "index");
	Relation index = target_open_index(index_oid);
	ListCell *cell;

	target_check_vsearch_index(index);
	index_close(index, NoLock);
	if (citus_has_shards(index_oid))
		citus_call_on_shards((ShardCall){index_oid, function_name});
	foreach (cell, list_index_tree(index_oid))
		reset(lfirst_oid(cell));
}

PG_FUNCTION_INFO_V1(vsearch_stat_reset);

/* As for pg_stat_reset(), the EXECUTE privilege alone controls access. */
Datum
vsearch_stat_reset(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		live_stats_reset_counters(InvalidOid);
	else
		reset_index_argument(fcinfo, live_stats_reset_counters, "vsearch_stat_reset");
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(vsearch_feedback_reset);

Datum
vsearch_feedback_reset(PG_FUNCTION_ARGS)
{
	target_check_owner(argument_get_oid(fcinfo, 0, "index"));
	reset_index_argument(fcinfo, live_stats_reset_feedback, "vsearch_feedback_reset");
	PG_RETURN_VOID();
}
