/*
 * filter.c
 *		Evaluates the filter and the distance on heap rows, for an index search or an exact scan.
 *
 * The filter sees only visible rows, and the distance operator only rows that pass the filter.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "pgstat.h"
#include "utils/float.h"

#include "topk/state.h"

/* An exact scan: computes the distance of every row that passes the filter. */
typedef struct ExactScanState
{
	TopKScanState *scan;
	CandidateSorter *sorter;
	size_t requested_count; /* or 0 for all */
	KeyArray nearest;		/* the requested_count least distances; see top_k_heap_add() */
} ExactScanState;

/* Evaluates clauses on the row in the scan slot. */
static bool
passes_clauses(TopKScanState *scan, ExprState *clauses)
{
	ExprContext *context = scan->base.ss.ps.ps_ExprContext;

	ResetExprContext(context);
	context->ecxt_scantuple = scan->heap_reader.slot;
	return ExecQual(clauses, context);
}

static bool
passes_filter(TopKScanState *scan)
{
	if (passes_clauses(scan, scan->filter))
		return true;
	InstrCountFiltered1(scan, 1);
	return false;
}

/*
 * Rejects the row in the scan slot, which is beyond the threshold, and ends the search if the user
 * may see it.  Ending at a hidden row would let EXPLAIN ANALYZE count those within any distance.
 */
static void
reject_beyond_threshold(TopKScanState *scan)
{
	if (passes_clauses(scan, scan->policy))
		scan->loop.query.reorder.threshold = scan->loop.threshold;
	InstrCountFiltered1(scan, 1);
}

/* Returns false if there is a prefilter and it excludes heap_tid. */
static bool
passes_prefilter(const TopKLoopState *loop, ItemPointerData heap_tid)
{
	return !loop->has_prefilter || tid_set_contains(&loop->prefilter_tids, heap_tid);
}

/* The node's PrefetchCallback. */
void
topk_prefetch_tids(void *arg, const ItemPointerData *heap_tids, int count)
{
	TopKScanState *scan = arg;
	RecheckState *recheck = &scan->loop.query.recheck;

	for (int i = 0; i < count; i++)
		if (passes_prefilter(&scan->loop, heap_tids[i]))
			topk_prefetch_heap_block(&scan->heap_reader,
									 ItemPointerGetBlockNumberNoCheck(&heap_tids[i]),
									 recheck->known_heap_block_count);
}

/*
 * The node's FilterCallback: returns true if the candidate's row is visible and passes the filter.
 */
bool
topk_filter_tid(void *arg, const Candidate *candidate)
{
	TopKScanState *scan = arg;
	ItemPointerData heap_tid = candidate->heap_tid;

	pgstat_count_index_tuples(scan->index, 1);
	if (!passes_prefilter(&scan->loop, heap_tid))
	{
		scan->instrumentation.prefilter_removed_count++;
		return false;
	}
	if (!topk_fetch_heap_tuple(&scan->heap_reader, heap_tid, false))
		return false;
	pgstat_count_heap_fetch(scan->index);
	if (scan->policy != NULL && candidate->bound.low > scan->loop.threshold.max_distance)
	{
		reject_beyond_threshold(scan);
		return false;
	}
	if (!passes_filter(scan))
		return false;
	scan->loop.passed_count++;
	return true;
}

/* Stores candidate's row, which has passed the filter, in the scan slot. */
void
topk_fetch_candidate(TopKScanState *scan, const Candidate *candidate)
{
	Assert(candidate->passed_filter);
	if (!topk_fetch_heap_tuple(&scan->heap_reader, candidate->heap_tid,
							   candidate->is_visible_version))
		elog(ERROR, "tuple (%u,%u) of \"%s\" is no longer visible",
			 ItemPointerGetBlockNumberNoCheck(&candidate->heap_tid),
			 ItemPointerGetOffsetNumberNoCheck(&candidate->heap_tid),
			 RelationGetRelationName(scan->heap_reader.heap));
}

/*
 * Runs the bitmap index scans of the filter, and stores their TIDs as the prefilter.  They run in
 * the query's memory context, because their state outlives the loop.
 */
void
topk_build_prefilter(TopKScanState *scan)
{
	MemoryContext loop_context = MemoryContextSwitchTo(scan->base.ss.ps.state->es_query_cxt);
	PlanState *subplan = topk_get_subplan(scan, TOPK_EXPR_PREFILTER_VALUES);
	Bitmapset *changed = subplan != NULL ? topk_copy_changed_params(subplan) : NULL;
	TIDBitmap *bitmap;

	Assert(scan->bitmap_plan != NULL && !scan->loop.has_prefilter);
	if (scan->instrumentation.prefilter_count++ > 0)
		ExecReScan(scan->bitmap_plan);
	bitmap = (TIDBitmap *) MultiExecProcNode(scan->bitmap_plan);
	if (subplan != NULL)
		subplan->chgParam = changed;
	MemoryContextSwitchTo(loop_context);
	scan->loop.prefilter_tids = tid_set_create_from_bitmap(bitmap);
	scan->loop.has_prefilter = true;
	tbm_free(bitmap);
}

/* The node's DistanceCallback, which calls the operator on the row in the scan slot. */
bool
topk_compute_distance(void *arg, double *distance)
{
	TopKScanState *scan = arg;
	ScanKey key = &scan->order_by;
	MemoryContext tuple_context = scan->base.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	MemoryContext caller;
	bool is_null;
	Datum vector = topk_evaluate_expr(scan, TOPK_EXPR_OPERAND, &is_null);

	if (is_null || (key->sk_flags & SK_ISNULL))
		return false;
	caller = MemoryContextSwitchTo(scan->loop_context);
	vector =
		toast_reader_fetch_value(&scan->loop.query.recheck.toast_reader, vector, tuple_context);
	MemoryContextSwitchTo(tuple_context);
	*distance = DatumGetFloat8(
		FunctionCall2Coll(&key->sk_func, key->sk_collation, vector, key->sk_argument));
	MemoryContextSwitchTo(caller);
	return true;
}

/* Returns a candidate with the exact distance of the row in the scan slot. */
static Candidate
compute_exact_candidate(TopKScanState *scan)
{
	Candidate candidate = {.bound = BOUND_NAN,
						   .heap_tid = scan->heap_reader.slot->tts_tid,
						   .tie_order = TIE_ORDER_NULL_LAST,
						   .is_counted = true,
						   .passed_filter = true,
						   .is_visible_version = true};

	if (topk_compute_distance(scan, &candidate.bound.low))
	{
		candidate.bound.high = candidate.bound.low;
		candidate.tie_order = TIE_ORDER_NORMAL;
		candidate.has_operator_value = true;
	}
	candidate_apply_null_ordering(&candidate, scan->loop.order);
	scan->instrumentation.compared_count++;
	return candidate;
}

/*
 * Returns true if candidate may be among the requested_count nearest rows, and then records its
 * distance.  Keys are rounded, so a candidate that ties with the farthest is kept.  So is one that
 * may be out of order, which must not displace another.
 */
static bool
is_among_nearest(ExactScanState *state, const Candidate *candidate)
{
	KeyArray *nearest = &state->nearest;
	double distance = isnan(candidate->bound.low) ? INFINITY : candidate->bound.low + 0.0;
	uint64 key = key_pack(distance, 0);

	if (state->requested_count == 0 ||
		(state->scan->loop.returned_count > 0 &&
		 float8_lt(candidate->bound.low, state->scan->loop.query.reorder.last_returned.bound.high)))
		return true;
	if (nearest->count == state->requested_count && key > ~nearest->items[0])
		return false;
	top_k_heap_add(nearest, key, state->requested_count);
	return true;
}

/* The TupleVisitor of an exact scan. */
static void
visit_exact_row(void *arg)
{
	ExactScanState *state = arg;
	TopKScanState *scan = state->scan;
	Candidate candidate;

	if (!passes_filter(scan) ||
		tid_set_contains(&scan->loop.returned_tids, scan->heap_reader.slot->tts_tid))
		return;
	candidate = compute_exact_candidate(scan);
	if (is_among_nearest(state, &candidate))
		candidate_sorter_put(state->sorter, &candidate);
	else
		scan->loop.is_truncated = true;
}

/*
 * Replaces the index search with the exact distances of all passing rows that have not been
 * returned.  Reads the prefilter's rows if uses_prefilter, and otherwise the whole table.
 *
 * Unless requested_count is 0, only that many nearest rows are certain to be kept; if others were
 * dropped, is_truncated is set.
 */
void
topk_run_exact_scan(TopKScanState *scan, bool uses_prefilter, int requested_count)
{
	ExactScanState state = {scan, candidate_sorter_begin(), requested_count, key_array_create(16)};

	Assert(!uses_prefilter || scan->loop.has_prefilter);
	tid_set_sort(&scan->loop.returned_tids);
	scan->loop.is_exact = true;
	scan->loop.is_truncated = false;
	if (uses_prefilter)
		topk_scan_tid_set(&scan->heap_reader, &scan->loop.prefilter_tids, visit_exact_row, &state);
	else
		topk_scan_heap(&scan->heap_reader, visit_exact_row, &state);
	*(uses_prefilter ? &scan->instrumentation.bitmap_scan_count
					 : &scan->instrumentation.table_scan_count) += 1;
	reorder_replace_source(&scan->loop.query.reorder, state.sorter);
}
