/*
 * status.c
 *		vsearch_index_status(), which computes one row of the view vsearch_indexes.
 */
#include "postgres.h"

#include <math.h>

#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "engine/center_check.h"
#include "engine/open_index.h"
#include "functions/citus_shards.h"
#include "functions/index_access.h"
#include "functions/result.h"
#include "functions/timescale_citus.h"
#include "platform/subtransaction.h"

/* The k for which the view shows ef_search; a typical LIMIT. */
constexpr int STATUS_K = 10;

/*
 * REINDEX is advised above this multiple of the required size plus this many bytes.  The constant
 * term exempts small indexes, where little space can be reclaimed.
 */
constexpr double MAX_BLOAT_RATIO = 3;
constexpr double BLOAT_ALLOWANCE_BYTES = 8 * 1024 * 1024;

#define NO_ADVICE "Nothing to do."

/* Aggregates over the leaf indexes.  NaN means unknown. */
typedef struct StatusTotals
{
	double dims;
	double row_count;
	double bytes;
	double required_bytes;
	double target_recall;
	double ef;
	double calibrated_row_count;
	const char *advice; /* the first advice that an engine returned */
	bool has_invalid_calibration;
	bool has_distant_center;
	bool has_unindexed_children;
	const char *unavailable_reason; /* if not NULL, why the statistics cannot be shown */
} StatusTotals;

/* Add the statistics of a leaf index to status.  The caller holds AccessShareLock on index. */
static void
add_leaf(StatusTotals *status, Relation index)
{
	OpenIndex open_index;
	const Tuning *tuning = &open_index.storage.meta.tuning;
	IndexStatus index_status;

	Assert(index->rd_rel->relkind == RELKIND_INDEX);
	Assert(status->unavailable_reason == NULL);
	engine_open_index(&open_index, (IndexFile){index, .is_for_estimates = true});
	index_status = open_index.engine->get_status(&open_index);
	status->row_count += tuning->row_count;
	status->calibrated_row_count += tuning->calibrated_row_count;
	status->bytes += (double) file_refresh_block_count(&open_index.storage.file) * BLCKSZ;
	status->ef = fmax(status->ef, open_index.engine->estimate_search(&open_index, STATUS_K).ef);
	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
		status->has_invalid_calibration |= !ef_table_is_valid(&tuning->ef_tables[rho_level]);
	if (engine_has_dimensions(&open_index))
	{
		if (open_index.engine->check_directory != NULL)
			open_index.engine->check_directory(&open_index);
		status->dims = open_index.storage.meta.dims;
		status->required_bytes +=
			index_status.required_bytes + tuning->row_count * sizeof(ItemPointerData);
	}
	status->has_distant_center =
		status->has_distant_center || engine_has_distant_center(&open_index);
	if (status->advice == NULL)
		status->advice = index_status.advice;
	engine_close_index(&open_index);
}

/*
 * Return true for errors caused by the index's file, unlike cancellations and recovery conflicts.
 */
static bool
is_storage_error(int sqlstate)
{
	return sqlstate == ERRCODE_INDEX_CORRUPTED || sqlstate == ERRCODE_DATA_CORRUPTED ||
		   sqlstate == ERRCODE_FEATURE_NOT_SUPPORTED ||	 /* the format version */
		   sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE || /* the file's mode */
		   ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYSTEM_ERROR;
}

typedef struct LeafArguments
{
	StatusTotals *status;
	Relation index;
} LeafArguments;

static void
call_add_leaf(void *arg)
{
	add_leaf(((LeafArguments *) arg)->status, ((LeafArguments *) arg)->index);
}

/* Like add_leaf(), but record a storage error in unavailable_reason, so that the view works. */
static void
add_leaf_or_error(StatusTotals *status, Relation index)
{
	const ErrorData *error =
		subtransaction_try(call_add_leaf, &(LeafArguments){status, index}, is_storage_error);

	if (error != nullptr)
		status->unavailable_reason =
			psprintf("The index cannot be read: %s. %s", error->message,
					 error->hint != nullptr ? error->hint : "Please REINDEX it.");
}

/* Return why this session cannot read index, or NULL if it can. */
static const char *
get_unavailable_reason(Relation index)
{
	if (!index->rd_index->indisvalid)
		return "The index is not valid. Unless it is being built, REINDEX or drop it.";
	if (RELATION_IS_OTHER_TEMP(index))
		return "The index belongs to another session.";
	if (!RelationIsPermanent(index) && RecoveryInProgress())
		return "An unlogged index cannot be read on a standby.";
	return NULL;
}

/* Return the corresponding indexes of the table's partitions or chunks, without locking them. */
static List *
list_child_indexes(StatusTotals *status, Relation index)
{
	ExternalStorage storage = timescale_citus_find_storage(index, false);

	if (storage.error != nullptr && status->unavailable_reason == nullptr)
		status->unavailable_reason =
			psprintf("Statistics are unavailable, because %s. %s", storage.error, storage.hint);
	if (storage.error != nullptr || storage.chunk_indexes != NIL)
		return storage.chunk_indexes;
	status->has_unindexed_children |= target_has_unindexed_children(index);
	return find_inheritance_children(RelationGetRelid(index), NoLock);
}

/*
 * Add the index and its descendants to status, or return false if it does not exist.  Each index
 * and its table are locked only while they are read, because a database can have more indexes than
 * the lock table has entries.
 */
static bool
add_index(StatusTotals *status, Oid index_oid) /* NOLINT(misc-no-recursion) */
{
	Relation index = target_try_open_index(index_oid);
	ListCell *cell;

	if (index == nullptr)
		return false;
	check_stack_depth();
	target_check_vsearch_index(index);
	if (status->unavailable_reason == NULL)
		status->unavailable_reason = get_unavailable_reason(index);

	Oid table = index->rd_index->indrelid;
	List *children = list_child_indexes(status, index);

	if (children == NIL && index->rd_rel->relkind == RELKIND_INDEX &&
		status->unavailable_reason == NULL)
		add_leaf_or_error(status, index);
	if (children == NIL)
		status->target_recall =
			fmin(status->target_recall, options_get_effective(index).search.target_recall);
	index_close(index, AccessShareLock);
	UnlockRelationOid(table, AccessShareLock);

	foreach (cell, children)
		add_index(status, lfirst_oid(cell));
	return true;
}

/* Return the most urgent advice. */
static const char *
choose_advice(const StatusTotals *status)
{
	Assert(status->unavailable_reason == NULL);
	if (status->has_invalid_calibration)
		return "The calibration data is invalid, so scans may read the whole index. Run vsearch_calibrate.";
	if (status->has_distant_center)
		return "The rows are far from the index's center, so queries are slow. REINDEX would choose a new center.";
	if (status->advice != NULL)
		return status->advice;
	if (status->bytes > MAX_BLOAT_RATIO * status->required_bytes + BLOAT_ALLOWANCE_BYTES)
		return "Most of the index is free space. REINDEX would reclaim it.";
	if (status->has_unindexed_children)
		return "The index does not cover the table's inheritance children or foreign partitions. Each needs its own index.";
	return NO_ADVICE;
}

/* Combine the shards of a Citus table as add_leaf() combines partitions. */
static ShardResult
read_shard_status(Oid index_oid)
{
	return citus_try_call_on_shards((ShardCall){
		index_oid, "vsearch_index_status", nullptr,
		"SELECT max(dimensions) FILTER (WHERE is_complete), sum(n_rows) FILTER (WHERE is_complete)::bigint,"
		" sum(bytes) FILTER (WHERE is_complete)::bigint, min(target_recall),"
		" max(ef_search) FILTER (WHERE is_complete), sum(calibrated_rows) FILTER (WHERE is_complete)::bigint,"
		" coalesce((array_agg(format('Shard index %I: %s', shard_index, advice) ORDER BY n_rows IS NOT NULL, shard_index)"
		"  FILTER (WHERE advice <> '" NO_ADVICE "'))[1], '" NO_ADVICE "') "
		"FROM (SELECT *, bool_and(n_rows IS NOT NULL) OVER () AS is_complete FROM shard_rows WHERE NOT is_replica) shards",
		"dimensions int, n_rows bigint, bytes bigint, target_recall float8, ef_search int, calibrated_rows bigint, advice text"});
}

PG_FUNCTION_INFO_V1(vsearch_index_status);

Datum
vsearch_index_status(PG_FUNCTION_ARGS)
{
	Oid index_oid = PG_GETARG_OID(0);
	Oid table = IndexGetRelation(index_oid, true);
	StatusTotals status = {.dims = NAN, .target_recall = NAN, .ef = NAN};
	ResultWriter writer = result_begin_rows(fcinfo);

	if (!OidIsValid(table))
		PG_RETURN_NULL();
	if (!target_can_read_statistics(table))
		status.unavailable_reason =
			"Statistics require SELECT on the table, without row-level security.";
	else if (citus_has_shards(index_oid))
	{
		ShardResult shards = read_shard_status(index_oid);

		if (shards.error == nullptr)
		{
			citus_write_row(&writer, linitial(shards.rows));
			return writer.return_value;
		}
		status.unavailable_reason =
			psprintf("The shards cannot be read: %s.", shards.error->message);
	}
	if (!add_index(&status, index_oid))
		PG_RETURN_NULL();
	if (status.unavailable_reason != NULL)
		RESULT_ADD_NUMBERS(&writer, NAN, NAN, NAN, status.target_recall, NAN, NAN);
	else
		RESULT_ADD_NUMBERS(&writer, status.dims, status.row_count, status.bytes,
						   status.target_recall, status.ef, status.calibrated_row_count);
	result_add_text(&writer, status.unavailable_reason != NULL ? status.unavailable_reason
															   : choose_advice(&status));
	return writer.return_value;
}
