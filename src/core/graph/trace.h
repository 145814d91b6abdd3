/*
 * trace.h
 *		Measures one query's misses at every fixed and adjusted ef, in a single search.
 *
 * The stopping rule does not change the order in which a search reads nodes.  A trace runs the
 * search in the rule's steps, and records the step that finds each node.  The nearest nodes that it
 * has found in the end serve as the ground truth.
 */
#ifndef VSEARCH_CORE_GRAPH_TRACE_H
#define VSEARCH_CORE_GRAPH_TRACE_H

#include "core/graph/stop_rule.h"
#include "core/tuning/miss_curve.h"

/* More than the steps of stop_rule_get_next_ef() up to the end of the ef grid. */
constexpr int MAX_TRACE_STEPS = 128;

/* trace_deepen_ground_truth() multiplies a search's reads by this. */
constexpr size_t DEEP_TRUTH_READ_FACTOR = 3;

typedef struct TraceStep
{
	size_t ef;
	double adjusted_efs[K_GRID_SIZE]; /* for each of SearchTrace.ks, the greatest so far */
} TraceStep;

typedef struct SearchTrace
{
	size_t ks[K_GRID_SIZE]; /* the values of k to measure, ascending */
	int k_count;
	int ef_count; /* the grid points completed */
	int step_count;
	TraceStep steps[MAX_TRACE_STEPS];
	KeyArray results; /* min-heap of scores, each packed with the index of the step that found it */
	int *found_steps; /* those indexes, for the largest k; set by trace_finish() */
	int found_count;
} SearchTrace;

/* The search's visitor must call this.  A node added after the last step counts as a miss. */
static inline void
trace_add_result(SearchTrace *trace, double score)
{
	min_heap_push(&trace->results, key_pack(score, trace->step_count));
}

extern void trace_begin(SearchTrace *trace, const size_t *ks, int k_count);
extern void trace_advance_search(SearchTrace *trace, GraphSearch *search);
extern void trace_deepen_ground_truth(GraphSearch *search);
extern void trace_finish(SearchTrace *trace);
extern void trace_end(SearchTrace *trace);

extern HitCounts trace_count_hits(const SearchTrace *trace, int k_index);
extern QueryMisses trace_get_misses_by_ef(const SearchTrace *trace, int k_index, TrialPlan plan);
extern QueryMisses trace_get_misses_by_adjusted_ef(const SearchTrace *trace, int k_index,
												   TrialPlan plan, double grid_unit);

#endif
