/*
 * measure_query.c
 *		Repeats a query's search, and continues it far past the point at which the query stopped.
 */
#include "core/graph/measure_query.h"

#include <math.h>

#include "core/graph/trace.h"

/*
 * The search continues to this multiple of the ef at which the query stopped, and at least to
 * MIN_SAMPLE_EF.  It then has found most of the query's misses, and the rest are extrapolated.
 */
constexpr int SAMPLE_EF_RATIO = 4;
constexpr int MIN_SAMPLE_EF = 45;

/*
 * A sample also probes other clusters if the query, at this multiple of its distance, would be
 * outside the cluster of its nearest node.  That holds for few queries that resemble the rows.
 */
constexpr double PROBING_DISTANCE_RATIO = 1.4;

/*
 * A true neighbor that the sample has not found takes the place of one that it has.  If the query
 * missed that one too, the miss is already counted.  This is the measured fraction of such cases,
 * by k_index.
 */
static const double counted_miss_fractions[K_GRID_SIZE] = {0.5, 0.3, 0.3};

/* Marks the results of the probing, which belongs to no step. */
constexpr int PROBING_STEP = MAX_TRACE_STEPS;

typedef struct GraphMeasurer
{
	SearchTrace trace;
	GraphSearch search;
	bool is_between_clusters;
	bool is_probing;
} GraphMeasurer;

static bool
add_result(void *arg, NodeId, const GraphNode *node, const NodeDistance *distance)
{
	GraphMeasurer *measurer = arg;
	const GraphSearch *search = &measurer->search;

	if (measurer->is_probing)
		min_heap_push(&measurer->trace.results, key_pack(distance->score, PROBING_STEP));
	else
		trace_add_result(&measurer->trace, distance->score);
	if (distance->score == search->best_score)
		measurer->is_between_clusters = node_is_outside_cluster(
			&search->graph->layout, node, PROBING_DISTANCE_RATIO * search->best_distance);
	return true;
}

/* Returns true if trace has passed the ef at which the query stops by SAMPLE_EF_RATIO. */
static bool
is_deep_enough(const SearchTrace *trace, const GraphQuery *query)
{
	size_t ef = trace->steps[trace->step_count - 1].ef;

	for (int step = 0; step < trace->step_count; step++)
		if (trace->steps[step].adjusted_efs[0] >= query->adjusted_ef * query->factor)
			return ef >= MIN_SAMPLE_EF && ef >= SAMPLE_EF_RATIO * trace->steps[step].ef;
	return false;
}

static void
probe_clusters(GraphMeasurer *measurer)
{
	measurer->is_probing = true;
	search_probe_clusters(&measurer->search);
	measurer->is_probing = false;
}

static void
run_search(GraphMeasurer *measurer, const GraphQuery *query)
{
	SearchTrace *trace = &measurer->trace;
	GraphSearch *search = &measurer->search;
	NodeStore *store = search->graph->store;

	search->max_read_count = query->max_read_count;
	search->has_fixed_ef = query->has_fixed_ef;
	search_descend_levels(search, store->get_entry_point(store));
	do
	{
		trace_advance_search(trace, search);
		if (trace->steps[trace->step_count - 1].adjusted_efs[0] >=
				MIN_PROBING_FACTOR * query->adjusted_ef &&
			(measurer->is_between_clusters || query->factor > MIN_PROBING_FACTOR))
			probe_clusters(measurer);
	} while (trace->ef_count < EF_GRID_SIZE && !search->is_stopped &&
			 !is_deep_enough(trace, query));
	if (measurer->is_between_clusters)
		probe_clusters(measurer);
	trace_deepen_ground_truth(search);
}

/* Returns the adjusted ef above which the query becomes a full scan; infinity if unknown. */
static double
find_full_scan_adjusted_ef(const SearchTrace *trace, const GraphQuery *query)
{
	for (int step = 1; step < trace->step_count; step++)
		if ((double) trace->steps[step].ef >= query->full_scan_ef)
			return trace->steps[step - 1].adjusted_efs[0];
	return INFINITY;
}

/*
 * Returns the fraction of the neighbors that the probing found, and moves them to the first step.
 */
static double
remove_probed_neighbors(SearchTrace *trace)
{
	int probed_count = 0;

	for (int i = 0; i < trace->found_count; i++)
		if (trace->found_steps[i] == PROBING_STEP)
		{
			trace->found_steps[i] = 0;
			probed_count++;
		}
	return (double) probed_count / trace->found_count;
}

/* Moves the neighbors that a search with min_ef finds to the first step. */
static void
apply_min_ef(SearchTrace *trace, double min_ef)
{
	for (int i = 0; i < trace->found_count; i++)
		if (trace->found_steps[i] < trace->step_count &&
			(double) trace->steps[trace->found_steps[i]].ef <= min_ef)
			trace->found_steps[i] = 0;
}

static void
summarize_trace(SearchTrace *trace, const GraphQuery *query, QuerySampleResult *result)
{
	double probed_fraction = remove_probed_neighbors(trace);
	HitCounts hits = trace_count_hits(trace, 0);
	const int *end = hits.counts + trace->ef_count;
	double grid_unit = query->adjusted_ef / FEEDBACK_GRID_UNIT;
	double full_scan_adjusted_ef = find_full_scan_adjusted_ef(trace, query);
	TrialPlan plan = {.tail_ratio = query->tail_ratio,
					  .known_miss_fraction = counted_miss_fractions[feedback_get_k_index(hits.k)]};

	apply_min_ef(trace, query->min_ef);
	result->misses = trace_get_misses_by_adjusted_ef(trace, 0, plan, grid_unit);
	for (int i = 0; i < EF_GRID_SIZE; i++)
		if (ef_grid_get_ef(i) * grid_unit > full_scan_adjusted_ef)
			result->misses.rates[i] = 0;
		else if (ef_grid_get_ef(i) <= MIN_PROBING_FACTOR * FEEDBACK_GRID_UNIT)
			result->misses.rates[i] += probed_fraction;
	if (trace->ef_count < 4)
		return;
	result->previous_hit_rate = (double) (end[-4] + end[-3]) / hits.k;
	result->last_hit_rate = (double) (end[-2] + end[-1]) / hits.k;
}

/*
 * Measures query at each factor of the feedback grid.  Returns false if under k nodes were found.
 */
bool
graph_measure_query(const Graph *graph, const GraphQuery *query, QuerySampleResult *result)
{
	GraphMeasurer measurer = {};
	SearchTrace *trace = &measurer.trace;
	bool is_complete;

	trace_begin(trace, &query->k, 1);
	graph_begin_query(&measurer.search, graph, query->vector, add_result, &measurer);
	run_search(&measurer, query);
	trace_finish(trace);
	is_complete = (size_t) trace->found_count == query->k;
	if (is_complete)
		summarize_trace(trace, query, result);
	result->read_count = measurer.search.read_count;
	graph_end_search(&measurer.search);
	trace_end(trace);
	return is_complete;
}
