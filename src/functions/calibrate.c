/*
 * calibrate.c
 *		vsearch_calibrate(), which runs an index's deferred maintenance and recalibrates it.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/calibrate.h"
#include "am/live_stats.h"
#include "core/util/host.h"
#include "functions/arguments.h"
#include "functions/citus_shards.h"
#include "functions/index_access.h"
#include "functions/knn_query.h"
#include "functions/role_switch.h"

/* Queries to sample.  Each is one calibration trial, so this trades precision for run time. */
constexpr int MAX_CALIBRATION_QUERIES = 2 * FULL_CALIBRATION_TRIALS;

/* Return the query_calibration option, which is empty if it is not set. */
static const char *
get_query_calibration(Relation index)
{
	const char *value = options_get_effective(index).query_calibration;

	return value != NULL ? value : "";
}

/*
 * Set the query_calibration option, or reset it if value is empty.  It outlasts the metapage:
 * REINDEX and pg_dump preserve it.  An ALTER INDEX statement would fire event triggers, and fail
 * if this session has an open scan of the index.
 */
static void
store_query_calibration(Relation index, char *value)
{
	if (strcmp(get_query_calibration(index), value) == 0)
		return;

	AlterTableCmd *command = makeNode(AlterTableCmd);
	AlterTableStmt *statement = makeNode(AlterTableStmt);
	bool is_reset = value[0] == '\0';

	/* A partition may have another owner than the index that the caller owns. */
	SavedRole saved_role = role_switch_begin(index->rd_rel->relowner);

	command->subtype = is_reset ? AT_ResetRelOptions : AT_SetRelOptions;
	command->def = (Node *) list_make1(
		makeDefElem("query_calibration", is_reset ? NULL : (Node *) makeString(value), -1));
	statement->relation = makeRangeVar(get_namespace_name(RelationGetNamespace(index)),
									   pstrdup(RelationGetRelationName(index)), -1);
	statement->objtype = OBJECT_INDEX;
	statement->cmds = list_make1(command);

	/* An enclosing DDL command may be collecting its subcommands for an event trigger. */
	EventTriggerAlterTableStart((Node *) statement);
	AlterTableInternal(RelationGetRelid(index), statement->cmds, false);
	EventTriggerAlterTableEnd();
	role_switch_end(saved_role);
}

/* Return true if ShareUpdateExclusiveLock on relation could be acquired without waiting. */
static bool
can_lock_immediately(Relation relation)
{
	if (!ConditionalLockRelation(relation, ShareUpdateExclusiveLock))
		return false;
	UnlockRelation(relation, ShareUpdateExclusiveLock);
	return true;
}

/*
 * Take RowExclusiveLock on index.  Also take ShareUpdateExclusiveLock on index if its option may
 * change, and on heap if the engine's maintenance reads the table.
 *
 * REINDEX CONCURRENTLY holds the latter two locks while it waits for this transaction, so waiting
 * for either would deadlock.  One that starts later waits for them, which is harmless.
 */
static void
acquire_calibration_locks(Relation heap, Relation index, bool has_queries)
{
	bool locks_heap = engine_get_for_index(index)->maintenance_reads_heap;
	bool locks_index = has_queries || get_query_calibration(index)[0] != '\0';

	if ((locks_heap || locks_index) && !can_lock_immediately(index) && !can_lock_immediately(heap))
		ereport(ERROR,
				(errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				 errmsg("cannot calibrate index \"%s\" while another session is changing it",
						RelationGetRelationName(index)),
				 errhint("Wait until REINDEX CONCURRENTLY or the other command has finished.")));
	if (locks_heap)
		LockRelation(heap, ShareUpdateExclusiveLock);
	if (locks_index)
		LockRelation(index, ShareUpdateExclusiveLock);
	LockRelation(index, RowExclusiveLock);
}

/*
 * LeafIndexVisitor that maintains, verifies and calibrates index.  arg is a QueryBatch; if that is
 * empty, stored vectors are the queries.
 */
static void
calibrate_leaf(void *arg, Relation heap, Relation index)
{
	const QueryBatch *queries = arg;
	MemoryContext leaf_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch calibration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(leaf_context);
	OpenIndex open_index;
	SlotCounts counts;
	char *query_calibration;

	acquire_calibration_locks(heap, index, queries->count > 0);
	engine_open_index(&open_index, (IndexFile){index});
	if (queries->count > 0 && engine_has_dimensions(&open_index))
		engine_check_dimensions(&open_index, queries->dims, open_index.storage.transform.dims);
	engine_run_maintenance(&open_index, heap);
	counts = engine_verify_index(&open_index, NULL, NULL);
	query_calibration = calibrate_on_demand(
		&open_index, (IndexCounts){(double) counts.row_count, (double) counts.live_node_count},
		queries);
	engine_close_index(&open_index);
	live_stats_reset_feedback(RelationGetRelid(index));
	store_query_calibration(index, query_calibration);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(leaf_context);
}

/* Check that the user may calibrate the index in argument 0, and open it with open_index. */
static KnnIndex
open_target(FunctionCallInfo fcinfo, KnnIndex (*open_index)(Oid index_oid))
{
	Oid index_oid = argument_get_oid(fcinfo, 0, "index");

	PreventCommandIfReadOnly("vsearch_calibrate()");
	target_check_owner(index_oid);

	KnnIndex target = open_index(index_oid);

	target_check_owner(index_oid); /* the owner may have changed during the lock wait */
	return target;
}

/* Calibrate for the queries of source, or for stored vectors if that is NULL. */
static void
calibrate_leaves(const KnnIndex *target, VectorSource *source)
{
	QueryBatch queries = {};
	ListCell *cell;

	if (source != nullptr)
		queries =
			vector_source_sample_queries(source, target->metric, MAX_CALIBRATION_QUERIES, 1, 0)
				.batch;
	foreach (cell, target->leaf_oids)
	{
		host_report_progress("calibrating partitions", foreach_current_index(cell),
							 list_length(target->leaf_oids));
		target_visit_leaf(lfirst_oid(cell), calibrate_leaf, &queries);
	}
}

/* Like calibrate_leaves(), for a Citus table. */
static void
calibrate_shards(const KnnIndex *target, const VectorSource *source)
{
	if (source == nullptr)
		citus_call_on_shards((ShardCall){target->index_oid, "vsearch_calibrate"});
	else
		citus_call_on_shards(
			(ShardCall){target->index_oid, "vsearch_calibrate_shard",
						citus_sample_queries(source, MAX_CALIBRATION_QUERIES, 0).literal});
}

PG_FUNCTION_INFO_V1(vsearch_calibrate);

Datum
vsearch_calibrate(PG_FUNCTION_ARGS)
{
	bool has_shards = citus_has_shards(argument_get_oid(fcinfo, 0, "index"));
	KnnIndex target =
		open_target(fcinfo, has_shards ? knn_open_citus_index : knn_open_vsearch_index);
	VectorSource source;

	if (!PG_ARGISNULL(1))
		source = vector_source_create_for_queries(PG_GETARG_OID(1), target.source.type_oid, 0);
	if (has_shards)
		calibrate_shards(&target, PG_ARGISNULL(1) ? nullptr : &source);
	else
		calibrate_leaves(&target, PG_ARGISNULL(1) ? nullptr : &source);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(vsearch_calibrate_shard);

Datum
vsearch_calibrate_shard(PG_FUNCTION_ARGS)
{
	KnnIndex target = open_target(fcinfo, knn_open_vsearch_index);
	VectorSource source = citus_read_queries(
		TextDatumGetCString(argument_get_required(fcinfo, 1, "vectors")), target.source.type_oid);

	calibrate_leaves(&target, &source);
	PG_RETURN_VOID();
}
