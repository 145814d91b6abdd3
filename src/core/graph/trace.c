/*
 * trace.c
 *		Records the steps of a search, and derives the misses from them.
 */
#include "core/graph/trace.h"

#include <math.h>

/* See trace_deepen_ground_truth(). */
constexpr size_t MAX_RELIABLE_READS_PER_EF = 2;
constexpr size_t MIN_DEEP_TRUTH_READS = 4096;

/* Prepares to measure k_count values of k.  trace_end() frees the trace. */
void
trace_begin(SearchTrace *trace, const size_t *ks, int k_count)
{
	assert(k_count >= 1 && k_count <= K_GRID_SIZE);
	memcpy(trace->ks, ks, k_count * sizeof(size_t));
	trace->k_count = k_count;
	trace->ef_count = trace->step_count = trace->found_count = 0;
	trace->results = key_array_create(1024);
	trace->found_steps = host_alloc(ks[k_count - 1] * sizeof(int));
}

void
trace_end(SearchTrace *trace)
{
	host_free(trace->results.items);
	host_free(trace->found_steps);
}

static void
run_step(SearchTrace *trace, GraphSearch *search, size_t ef)
{
	TraceStep *step = &trace->steps[trace->step_count];

	assert(trace->step_count < MAX_TRACE_STEPS);
	search_advance_ef(search, ef);
	step->ef = ef;
	for (int i = 0; i < trace->k_count; i++)
		step->adjusted_efs[i] = fmax(stop_rule_compute_adjusted_ef(search, trace->ks[i]),
									 trace->step_count > 0 ? step[-1].adjusted_efs[i] : 0);
	trace->step_count++;
}

/* Continues search, which has descended to level 0, up to the next point of the ef grid. */
void
trace_advance_search(SearchTrace *trace, GraphSearch *search)
{
	size_t grid_ef = ef_grid_get_ef(trace->ef_count++);

	while (search->beam.ef < grid_ef)
		run_step(trace, search, stop_rule_get_next_ef(search->beam.ef));
}

/*
 * If a larger ef would not reveal the misses of search, continues it whatever its estimates are.
 *
 * Most sparse vectors are almost orthogonal to a query, so the ef-th best score barely grows with
 * ef.  A neighbor whose estimate exceeds that score is then missed at every ef that is less than
 * the number of reads.  Many reads per ef show that the estimates' errors are so large.
 */
void
trace_deepen_ground_truth(GraphSearch *search)
{
	size_t read_count = DEEP_TRUTH_READ_FACTOR * search->read_count;

	if (!search->graph->layout.has_long_vectors ||
		search->read_count <= MAX_RELIABLE_READS_PER_EF * search->beam.ef)
		return;
	if (read_count < MIN_DEEP_TRUTH_READS)
		read_count = MIN_DEEP_TRUTH_READS;
	search->max_read_count = min_size(search->max_read_count, read_count);
	search_run_beam(search, search->max_read_count);
}

/* Selects the ground truth.  found_count is less than the largest k if there are too few nodes. */
void
trace_finish(SearchTrace *trace)
{
	while ((size_t) trace->found_count < trace->ks[trace->k_count - 1] && trace->results.count > 0)
		trace->found_steps[trace->found_count++] = (int) key_get_id(min_heap_pop(&trace->results));
}

/* Returns the hits for ks[k_index] neighbors at each point of the ef grid. */
HitCounts
trace_count_hits(const SearchTrace *trace, int k_index)
{
	HitCounts hits = {.k = (int) trace->ks[k_index]};

	assert(hits.k <= trace->found_count);
	for (int i = 0; i < hits.k; i++)
	{
		int step = trace->found_steps[i];

		hits.counts[step < trace->step_count
						? ef_grid_count_points((double) trace->steps[step].ef) - 1
						: trace->ef_count]++;
	}
	return hits;
}

/* Returns the misses of a search for ks[k_index] neighbors at each fixed ef of the grid. */
QueryMisses
trace_get_misses_by_ef(const SearchTrace *trace, int k_index, TrialPlan plan)
{
	HitCounts hits = trace_count_hits(trace, k_index);

	plan.ef_count = trace->ef_count;
	return hits_compute_misses(&hits, plan, hits_estimate_unknown_misses(&hits, plan));
}

/* Returns the number of grid points at which the stopping rule ends before or with step. */
static int
count_reached_points(const SearchTrace *trace, int k_index, int step, double grid_unit)
{
	int count = 0;

	while (step >= 0 && count < EF_GRID_SIZE &&
		   ef_grid_get_ef(count) * grid_unit <= trace->steps[step].adjusted_efs[k_index])
		count++;
	return count;
}

/*
 * Returns the misses of a search that stops at each adjusted ef of the grid, multiplied by
 * grid_unit. plan.tail_ratio applies to ef.  Adjusted ef grows faster than ef, by an exponent that
 * is estimated from the query's own last step.
 */
QueryMisses
trace_get_misses_by_adjusted_ef(const SearchTrace *trace, int k_index, TrialPlan plan,
								double grid_unit)
{
	const TraceStep *last = &trace->steps[trace->step_count - 1];
	double k = (double) trace->ks[k_index];
	HitCounts hits = trace_count_hits(trace, k_index);
	double unknown_count;

	plan.ef_count = trace->ef_count;
	unknown_count = hits_estimate_unknown_misses(&hits, plan);

	hits = (HitCounts){.k = hits.k};
	for (int i = 0; i < hits.k; i++)
		hits.counts[count_reached_points(trace, k_index, trace->found_steps[i] - 1, grid_unit)]++;
	plan.ef_count = count_reached_points(trace, k_index, trace->step_count - 1, grid_unit);
	if ((double) last->ef > k)
		plan.tail_ratio =
			pow(plan.tail_ratio, log((double) last->ef / k) / log(last->adjusted_efs[k_index] / k));
	return hits_compute_misses(&hits, plan, unknown_count);
}
