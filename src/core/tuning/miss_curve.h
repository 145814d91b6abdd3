/*
 * miss_curve.h
 *		Accumulates calibration trials, and estimates the miss rate as a function of ef.
 *
 * A calibration trial is a search that records the ef at which it first finds each
 * of the k nearest neighbors.  The miss rate at an ef is the fraction of those
 * neighbors not yet found, that is, 1 - recall.  TrialStats is stored in the metapage.
 */
#ifndef VSEARCH_CORE_TUNING_MISS_CURVE_H
#define VSEARCH_CORE_TUNING_MISS_CURVE_H

#include "core/tuning/ef_grid.h"

/* Recall is measured at k = 1, 10 and 100, which have k_index 0, 1 and 2. */
constexpr int K_GRID_SIZE = 3;
constexpr int MAX_TRIAL_K = 100;

/*
 * The k_index with the most precise estimates: k = 10 yields many more misses than k = 1, and is
 * measured in many more trials than k = 100.
 */
constexpr int REFERENCE_K_INDEX = 1;

/* Weighted sums over the trials for one k.  A trial's weight w starts at 1 and decays. */
typedef struct TrialSums
{
	float weight;							/* w */
	float squared_weight;					/* w^2 */
	float log_node_count;					/* w ln(node count at the time of the trial) */
	float miss_rates[EF_GRID_SIZE];			/* w miss_rate */
	float squared_miss_rates[EF_GRID_SIZE]; /* w miss_rate^2 */
} TrialSums;

typedef struct TrialStats
{
	TrialSums by_k[K_GRID_SIZE];
} TrialStats;

/* How far a trial searches, and how its results are extrapolated beyond that. */
typedef struct TrialPlan
{
	int ef_count;	   /* number of grid points that the trial measures */
	double tail_ratio; /* assumed ratio of the miss rates at consecutive later grid points */

	/* Fraction of the neighbors missed at the last point that the trial identifies separately. */
	double known_miss_fraction;
} TrialPlan;

/* The number of a query's k nearest known neighbors that its search first found at each point. */
typedef struct HitCounts
{
	int k;
	int counts[EF_GRID_SIZE + 1]; /* the missed ones are at the TrialPlan's ef_count */
} HitCounts;

/* The miss rate of one query at each grid point. */
typedef struct QueryMisses
{
	double rates[EF_GRID_SIZE];
} QueryMisses;

/* The mean miss rate of queries at each grid point. */
typedef struct MissCurve
{
	double estimate[EF_GRID_SIZE];
	double upper_bound[EF_GRID_SIZE]; /* estimate plus a margin for sampling error */
} MissCurve;

static inline int
k_grid_get_k(int k_index)
{
	return k_index == 0 ? 1 : k_index == 1 ? 10 : MAX_TRIAL_K;
}

/* Returns the number of values in the k grid that are at most neighbor_count. */
static inline int
k_grid_count_points(int neighbor_count)
{
	int k_count = 0;

	while (k_count < K_GRID_SIZE && k_grid_get_k(k_count) <= neighbor_count)
		k_count++;
	return k_count;
}

extern double hits_estimate_unknown_misses(const HitCounts *hits, TrialPlan plan);
extern QueryMisses hits_compute_misses(const HitCounts *hits, TrialPlan plan, double unknown_count);

extern void trial_sums_add_query(TrialSums *sums, const QueryMisses *misses, double node_count);
extern void trial_sums_merge(TrialSums *sums, const TrialSums *new_sums, float decay);
extern double trial_sums_count_effective(const TrialSums *sums);

extern void trial_stats_merge(TrialStats *stats, const TrialStats *new_stats, float decay);
extern MissCurve trial_stats_estimate_miss_curve(const TrialStats *stats, int k_index);

#endif
