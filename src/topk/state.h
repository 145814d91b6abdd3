/*
 * state.h
 *		The execution state of the top-k scan node.
 *
 * The node returns the rows of one table that pass its filter, nearest first.  It collects a whole
 * batch before it returns any row of it; the first batch is the LIMIT.  A batch comes from an
 * index search or from an exact scan of the rows that pass the filter.
 */
#ifndef VSEARCH_TOPK_STATE_H
#define VSEARCH_TOPK_STATE_H

#include "executor/executor.h"

#include "am/query.h"
#include "topk/heap_scan.h"
#include "topk/plan.h"

typedef enum TopKStopReason
{
	TOPK_STOP_LIMIT,
	TOPK_STOP_THRESHOLD,
	TOPK_STOP_EXHAUSTED,
	TOPK_STOP_REASON_COUNT
} TopKStopReason;

/* For EXPLAIN ANALYZE: totals over all loops. */
typedef struct TopKInstrumentation
{
	uint64 search_count;
	uint64 prefilter_count;
	uint64 table_scan_count;
	uint64 bitmap_scan_count;
	uint64 read_count;
	uint64 recheck_count;
	uint64 prefilter_removed_count;
	uint64 compared_count;
	uint64 group_count;
	uint64 stop_counts[TOPK_STOP_REASON_COUNT];
	double target_recall; /* 0 if ef_search is set */
	double max_ef;
} TopKInstrumentation;

/* The state of one execution, which a rescan resets. */
typedef struct TopKLoopState
{
	IndexQuery query;
	TopKCosts costs;
	const ScanLimit *limit;
	NullOrdering order; /* below a fallback node, NULL and NaN come first */
	uint64 returned_count;
	int batch_remaining_count;
	bool is_exhausted;
	bool has_equal_distances; /* the index returns the rows unordered, as if each distance were NaN
							   */

	uint64 search_depth; /* the number of nearest rows that the search covers */
	uint64 passed_count; /* those of them that passed the filter */

	/* If there is a policy, copied to query.reorder only when a permitted row exceeds it. */
	DistanceThreshold threshold;

	bool has_prefilter;
	TidSet prefilter_tids;
	TidSet returned_tids; /* to be excluded from a later exact scan */
	bool is_exact;		  /* an exact scan has replaced the search */
	bool is_truncated;	  /* that scan kept only one batch of rows */
} TopKLoopState;

/* The state of projection.c.  All zero if the target list does not contain the distance. */
typedef struct TopKProjection
{
	ProjectionInfo *original;
	ProjectionInfo *reusing; /* reads the distance from distance_slot; built on first use */
	TupleTableSlot *distance_slot;
	uint64 reusable_count; /* returned rows whose distance was already computed */
} TopKProjection;

typedef struct TopKScanState
{
	CustomScanState base;
	TopKPlan plan;
	Relation index;
	PlanState *bitmap_plan; /* the prefilter, or NULL */
	PlanState *key_source;	/* or NULL */
	KeyArray
		*plan_hashes;	  /* by index in custom_exprs, those that a key term's plan last returned */
	bool has_value_count; /* plan.estimates reflects TOPK_EXPR_PREFILTER_VALUES */
	ExprState *filter;
	ExprState *policy; /* the first policy_clause_count clauses of filter, or NULL */
	List *expr_states; /* the states of custom_exprs */
	ScanKeyData order_by;
	TopKHeapReader heap_reader;
	TopKProjection projection;
	const Candidate *fetched_candidate; /* of the row that the current call has fetched, or NULL */

	MemoryContext loop_context; /* holds the allocations of loop */
	TopKLoopState loop;
	TopKInstrumentation instrumentation;
} TopKScanState;

/* filter.c */
extern void topk_prefetch_tids(void *arg, const ItemPointerData *heap_tids, int count);
extern bool topk_filter_tid(void *arg, const Candidate *candidate);
extern void topk_fetch_candidate(TopKScanState *scan, const Candidate *candidate);
extern bool topk_compute_distance(void *arg, double *distance);
extern void topk_build_prefilter(TopKScanState *scan);
extern void topk_run_exact_scan(TopKScanState *scan, bool uses_prefilter, int requested_count);

/* key_filter.c */
extern KeyFilter topk_evaluate_key_filter(TopKScanState *scan);

/* subplan.c */
extern PlanState *topk_get_subplan(const TopKScanState *scan, int expr_index);
extern Bitmapset *topk_copy_changed_params(const PlanState *plan);
extern void topk_count_prefilter_values(TopKScanState *scan);

/* projection.c */
extern void topk_initialize_projection(TopKScanState *scan);
extern TupleTableSlot *topk_project_row(TopKScanState *scan, TupleTableSlot *slot,
										const Candidate *candidate);

/* strategy.c */
extern int topk_collect_batch(TopKScanState *scan);

/* threshold.c */
extern bool topk_evaluate_number(TopKScanState *scan, int expr_index, double *number);
extern void topk_set_threshold(TopKScanState *scan);

/* explain.c */
extern void topk_explain_node(const TopKScanState *scan, const TopKInstrumentation *counts,
							  List *ancestors, struct ExplainState *explain);

/* Evaluates an entry of custom_exprs in the per-tuple memory context. */
static inline Datum
topk_evaluate_expr(TopKScanState *scan, int expr_index, bool *is_null)
{
	Assert(expr_index != TOPK_EXPR_SORT_KEY);
	return ExecEvalExprSwitchContext(list_nth(scan->expr_states, expr_index),
									 scan->base.ss.ps.ps_ExprContext, is_null);
}

#endif
