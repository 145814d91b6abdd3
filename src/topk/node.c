/*
 * node.c
 *		The executor callbacks of the top-k scan node.
 *
 * A loop is one execution of the node, from its start or a rescan to the next rescan or its end.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "platform/compat.h"
#include "topk/state.h"
#include "topk/wrapper.h"

List *
topk_serialize_plan(const TopKPlan *plan)
{
	TopKPlan *copy = memcpy(palloc(sizeof(TopKPlan)), plan, sizeof(TopKPlan));

	SET_VARSIZE(copy, sizeof(TopKPlan));
	return list_make1(makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(copy), false, false));
}

TopKPlan
topk_deserialize_plan(const List *custom_private)
{
	const void *bytes = DatumGetPointer(linitial_node(Const, custom_private)->constvalue);
	TopKPlan plan;

	Assert(VARSIZE(bytes) == sizeof(plan));
	memcpy(&plan, bytes, sizeof(plan));
	return plan;
}

static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	TopKScanState *scan = (TopKScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	ListCell *cell;

	Assert(scan->plan.policy_clause_count <= list_length(plan->scan.plan.qual));
	compat_init_custom_scan_slot(node);

	/* The filter runs while a batch is collected, so ExecScan() must not run it again. */
	scan->filter = node->ss.ps.qual;
	node->ss.ps.qual = NULL;
	scan->policy = ExecInitQual(
		list_copy_head(plan->scan.plan.qual, scan->plan.policy_clause_count), &node->ss.ps);
	foreach (cell, plan->custom_exprs)
		scan->expr_states =
			lappend(scan->expr_states, foreach_current_index(cell) == TOPK_EXPR_SORT_KEY
										   ? NULL
										   : ExecInitExpr(lfirst(cell), &node->ss.ps));
	wrapper_begin_inputs(node, estate, flags & ~EXEC_FLAG_REWIND);
	scan->bitmap_plan = scan->plan.has_prefilter ? linitial(node->custom_ps) : NULL;
	scan->key_source = scan->plan.has_key_source ? llast(node->custom_ps) : NULL;
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	scan->index =
		index_open(scan->plan.index_oid, exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode);
	scan->loop_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch top-k", ALLOCSET_DEFAULT_SIZES);
	scan->heap_reader = (TopKHeapReader){node->ss.ss_currentRelation, estate->es_snapshot,
										 node->ss.ss_ScanTupleSlot};
	fmgr_info(scan->plan.distance_function, &scan->order_by.sk_func);
	topk_initialize_projection(scan);
}

/* Stores a detoasted copy of the query vector, in the current memory context, in order_by. */
static void
evaluate_query(TopKScanState *scan)
{
	bool is_null;
	Datum vector = topk_evaluate_expr(scan, TOPK_EXPR_QUERY, &is_null);

	scan->order_by.sk_flags = SK_ORDER_BY | (is_null ? SK_ISNULL : 0);
	if (!is_null)
		scan->order_by.sk_argument = PointerGetDatum(PG_DETOAST_DATUM_COPY(vector));
}

/* Returns true if the sort key is "distance + 0", with the 0 as a parameter. */
static bool
requests_exact_scan(TopKScanState *scan)
{
	double shift;

	return list_nth(scan->expr_states, TOPK_EXPR_SHIFT) != NULL &&
		   topk_evaluate_number(scan, TOPK_EXPR_SHIFT, &shift) && shift == 0;
}

/* Opens the index for the current parameters.  The caller has switched to loop_context. */
static void
begin_loop(TopKScanState *scan)
{
	TopKLoopState *loop = &scan->loop;
	ReorderState *reorder = &loop->query.reorder;
	Snapshot snapshot = scan->heap_reader.snapshot;
	const GroupSelection *groups = NULL;

	Assert(IsMVCCSnapshot(snapshot));
	PredicateLockRelation(scan->index, snapshot);
	evaluate_query(scan);
	loop->limit = scan_limit_find(requests_exact_scan(scan) ? NULL : scan);
	loop->order =
		loop->limit->has_only_numbers != NULL ? (NullOrdering){true, true} : scan->plan.order;
	query_open_index(&loop->query,
					 (RecheckState){scan->heap_reader.heap, scan->index, snapshot, &scan->order_by},
					 loop->order, loop->limit);
	reorder->keeps_skipped_rows =
		loop->limit->is_direct && loop->query.page_size < loop->query.limit;
	reorder->added_null_rows = scan->plan.rejects_null_vectors;
	reorder->filter = topk_filter_tid;
	reorder->compute_distance = topk_compute_distance;
	reorder->prefetch = topk_prefetch_tids;
	reorder->callback_arg = scan;
	topk_set_threshold(scan);
	if (key_count_columns(scan->index) > 0)
	{
		KeyFilter filter = topk_evaluate_key_filter(scan);

		query_select_groups(&loop->query, &filter);
		groups = &loop->query.groups;
	}
	topk_count_prefilter_values(scan);
	loop->costs = topk_initialize_costs(&loop->query.open_index, groups, &scan->plan.estimates);
	if (loop->query.page_size > 0)
		loop->costs.max_result_count = (double) loop->query.page_size;
}

/* Adds the counts of loop, if it has begun, to counts. */
static void
accumulate_loop_counts(TopKInstrumentation *counts, const TopKLoopState *loop)
{
	const IndexQuery *query = &loop->query;
	const SearchParameters *parameters = &query->open_index.options.search;

	if (!query->is_open)
		return;
	counts->target_recall = parameters->ef_search > 0 ? 0 : parameters->target_recall;
	counts->recheck_count += query->recheck.distance_count;
	counts->stop_counts[query->reorder.reached_threshold ? TOPK_STOP_THRESHOLD
						: loop->is_exhausted			 ? TOPK_STOP_EXHAUSTED
														 : TOPK_STOP_LIMIT]++;
	if (query->source == NULL)
		return;
	counts->search_count++;
	counts->group_count += query->groups.group_count;
	counts->read_count += query->source->read_count;
	counts->max_ef = Max(counts->max_ef, query->source->ef);
}

static void
end_loop(TopKScanState *scan)
{
	if (!scan->loop.query.is_open)
		return;
	accumulate_loop_counts(&scan->instrumentation, &scan->loop);
	query_close_index(&scan->loop.query);
	memset(&scan->loop, 0, sizeof(TopKLoopState));
	MemoryContextReset(scan->loop_context);
}

/* Counts a returned row, and stores its TID if a later exact scan may have to exclude it. */
static void
record_returned_row(TopKScanState *scan, ItemPointer heap_tid)
{
	TopKLoopState *loop = &scan->loop;

	loop->returned_count++;
	if (loop->is_truncated || (!loop->is_exact && !tid_set_is_full(&loop->returned_tids)))
		tid_set_add(&loop->returned_tids, ItemPointerGetBlockNumber(heap_tid),
					ItemPointerGetOffsetNumber(heap_tid));
}

/* Returns the next row in order, collecting a new batch if necessary, or NULL after the last. */
static const Candidate *
get_next_candidate(TopKScanState *scan)
{
	TopKLoopState *loop = &scan->loop;
	const Candidate *next = NULL;

	Assert(loop->batch_remaining_count >= 0);
	while (next == NULL && !loop->is_exhausted)
	{
		if (loop->batch_remaining_count == 0)
			loop->batch_remaining_count = topk_collect_batch(scan);
		loop->is_exhausted = loop->batch_remaining_count == 0;
		if (loop->is_exhausted)
			break;
		next = reorder_get_next_in_batch(&loop->query.reorder);
		loop->batch_remaining_count = next == NULL ? 0 : loop->batch_remaining_count - 1;
	}
	return next;
}

/* Tells the fallback node if all distances are numbers.  If not, ends the loop and returns NULL. */
static const Candidate *
check_first_row(TopKLoopState *loop, const Candidate *first)
{
	if (first != NULL && first->tie_order != TIE_ORDER_NORMAL)
	{
		loop->is_exhausted = true;
		return NULL;
	}
	*loop->limit->has_only_numbers = true;
	return first;
}

static TupleTableSlot *
get_next_row(ScanState *node)
{
	TopKScanState *scan = (TopKScanState *) node;
	TupleTableSlot *slot = node->ss_ScanTupleSlot;
	MemoryContext caller = MemoryContextSwitchTo(scan->loop_context);
	const Candidate *next;

	if (!scan->loop.query.is_open)
		begin_loop(scan);
	next = get_next_candidate(scan);
	if (scan->loop.limit->has_only_numbers != NULL && scan->loop.returned_count == 0)
		next = check_first_row(&scan->loop, next);
	scan->fetched_candidate = next;
	if (next == NULL)
	{
		query_report_exhausted(&scan->loop.query);
		ExecClearTuple(slot);
	}
	else
	{
		topk_fetch_candidate(scan, next);
		record_returned_row(scan, &slot->tts_tid);
	}
	MemoryContextSwitchTo(caller);
	return slot;
}

/* Evaluates the filter on the row that EvalPlanQual supplies. */
static bool
recheck_filter(ScanState *node, TupleTableSlot *slot)
{
	node->ps.ps_ExprContext->ecxt_scantuple = slot;
	return ExecQualAndReset(((TopKScanState *) node)->filter, node->ps.ps_ExprContext);
}

static TupleTableSlot *
exec_scan(CustomScanState *node)
{
	TopKScanState *scan = (TopKScanState *) node;
	TupleTableSlot *slot;

	scan->fetched_candidate = NULL;
	slot = ExecScan(&node->ss, get_next_row, recheck_filter);
	return scan->projection.original == NULL
			   ? slot
			   : topk_project_row(scan, slot, scan->fetched_candidate);
}

static void
restart_scan(CustomScanState *node)
{
	TopKScanState *scan = (TopKScanState *) node;
	ListCell *cell;

	end_loop(scan);
	ExecScanReScan(&node->ss);
	if (node->ss.ps.chgParam != NULL)
		foreach (cell, node->custom_ps)
			UpdateChangedParamSet(lfirst(cell), node->ss.ps.chgParam);
}

static void
end_scan(CustomScanState *node)
{
	TopKScanState *scan = (TopKScanState *) node;

	wrapper_end_inputs(node);
	if (scan->index == NULL)
		return;
	query_close_index(&scan->loop.query);
	index_close(scan->index, NoLock);
}

static void
explain_scan(CustomScanState *node, List *ancestors, struct ExplainState *explain)
{
	TopKScanState *scan = (TopKScanState *) node;
	TopKInstrumentation counts = scan->instrumentation;

	accumulate_loop_counts(&counts, &scan->loop);
	topk_explain_node(scan, &counts, ancestors, explain);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "vsearch top-k",
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = exec_scan,
											  .EndCustomScan = end_scan,
											  .ReScanCustomScan = restart_scan,
											  .ExplainCustomScan = explain_scan};
	TopKScanState *scan = (TopKScanState *) newNode(sizeof(TopKScanState), T_CustomScanState);

	scan->base.methods = &methods;
	scan->plan = topk_deserialize_plan(plan->custom_private);
	compat_set_custom_scan_slot_ops(&scan->base);
	return (Node *) scan;
}

const CustomScanMethods topk_scan_methods = {"vsearch top-k", create_state};
