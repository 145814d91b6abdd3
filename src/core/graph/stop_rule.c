/*
 * stop_rule.c
 *		Computes the adjusted ef of a search, and runs a search up to a given adjusted ef.
 */
#include "core/graph/stop_rule.h"

#include <math.h>

#include "core/tuning/ef_grid.h"

/*
 * With 0, the rule is a fixed ef.  With a much larger exponent it is a threshold on the ratio
 * alone, which reads more on data of high intrinsic dimensionality.  Stored adjusted ef values
 * depend on all constants in this file, so they are part of the disk format.
 */
constexpr int RATIO_EXPONENT = 8;

/* Limits adjusted_ef / ef, so that low-dimensional data stays within the ef grid. */
constexpr double MAX_ADJUSTMENT = 256;

/*
 * If the k-th best squared distance is many times the best, the query is a variant of that row,
 * whose edges lead directly to many of the other neighbors.  They then count as up to as much ef
 * again, and at most MAX_EDGE_CREDIT.  This credit rises linearly between the two gap ratios.
 */
constexpr double MAX_EDGE_CREDIT = 64;
constexpr double MIN_GAP_RATIO = 1.5;
constexpr double FULL_GAP_RATIO = 2.5;

/*
 * Returns the step after ef.  Each step costs O(ef), and overshoots by at most 1/8.  The steps
 * include the ef grid, so that a query takes the same ones as a trace.
 */
size_t
stop_rule_get_next_ef(size_t ef)
{
	size_t next_ef = ef + 1 + ef / 8;
	size_t grid_ef = ef_grid_get_ef(ef_grid_count_points((double) ef + 1) - 1);

	return grid_ef > ef ? min_size(next_ef, grid_ef) : next_ef;
}

/*
 * Returns the value to add to a score, so that a ratio of scores is one of squared distances.  For
 * inner product, it is |query| |best node|, which makes the result exact for equal norms.
 */
static double
get_score_offset(const GraphSearch *search)
{
	if (search->distance_kind != DISTANCE_KIND_INNER_PRODUCT)
		return 0;

	/* The norms are not known here.  The best cosine of sparse vectors is typically near 1/2. */
	if (search->graph->layout.signature_kind == SIGNATURE_TERMS)
		return fmax(-2 * search->best_score, 0);
	return hypot(search->query->norm * search->best_distance, search->best_score);
}

/* gap_ratio is the k-th best squared distance divided by the best, and may be NaN. */
static double
compute_edge_credit(double ef, double gap_ratio)
{
	double weight = (gap_ratio - MIN_GAP_RATIO) / (FULL_GAP_RATIO - MIN_GAP_RATIO);

	return weight > 0 ? fmin(weight, 1) * fmin(ef, MAX_EDGE_CREDIT) : 0;
}

/* Returns the adjusted ef of search for k neighbors.  The search must have run with its ef. */
double
stop_rule_compute_adjusted_ef(GraphSearch *search, size_t k)
{
	Beam *beam = &search->beam;
	double ef = (double) beam->ef;

	assert(search->is_query);
	if (search->has_fixed_ef || beam->best.count < k)
		return ef;

	double offset = get_score_offset(search);
	double kth_distance = fmax(beam_find_score_at_rank(beam, k) + offset, 0);
	double ratio = (frontier_peek_score(&beam->frontier) + offset) / kth_distance;
	double credit = compute_edge_credit(ef, kth_distance / fmax(search->best_score + offset, 0));

	/* fmax() also replaces the NaN of 0 / 0. */
	return fmin((ef + credit) * __builtin_powi(fmax(ratio, 1), RATIO_EXPONENT),
				ef * MAX_ADJUSTMENT);
}

/*
 * Continues a query, which has run with an ef of at least k, until it reaches adjusted_ef or cannot
 * go on.  Returns false if that would require an ef of max_ef or more.
 */
bool
stop_rule_run_search(GraphSearch *search, size_t k, double adjusted_ef, double max_ef)
{
	assert(search->beam.ef >= k);
	while (!search->is_stopped && !search_is_exhausted(search))
	{
		size_t ef = stop_rule_get_next_ef(search->beam.ef);

		if (stop_rule_compute_adjusted_ef(search, k) >= adjusted_ef)
		{
			if (!search_retry_descent(search))
				break;
		}
		else if ((double) ef >= max_ef)
			return false;
		else
			search_run_beam(search, ef);
	}
	return true;
}
