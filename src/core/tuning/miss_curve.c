/*
 * miss_curve.c
 *		Estimates a miss curve from the sums over calibration trials.
 *
 * At high recall only a few misses are observed, so one difficult trial could
 * multiply an ef that was read directly from the mean miss rates.  Instead, the curve
 * is a product of survival ratios, ratio[i] = miss_rate[i] / miss_rate[i - 1], each
 * of which is shrunk toward a prior:
 *
 *		ratio[i] = (n * observed + PRIOR_MISS_COUNT * prior) / (n + PRIOR_MISS_COUNT)
 *		prior = w * reference_ratio[i] + (1 - w) * ratio[i - 1]
 *
 * n is the effective number of misses at point i - 1, so observations dominate where
 * misses are frequent, and the prior where they are rare.  The reference ratios are
 * those of REFERENCE_K_INDEX, and w is reference_weights[k_index].
 */
#include "core/tuning/miss_curve.h"

#include <assert.h>
#include <math.h>

/*
 * Number of final grid points from which a trial's unidentified misses are extrapolated.  With
 * fewer, a single late hit would count as several misses.
 */
constexpr int EXTRAPOLATION_POINT_COUNT = 3;

/* Weight of the prior, in misses.  More gives a smoother curve, which follows a plateau later. */
constexpr double PRIOR_MISS_COUNT = 6;

/* Reference ratio for REFERENCE_K_INDEX itself.  It is pessimistic: a miss rate near 1 / ef. */
constexpr double DEFAULT_SURVIVAL_RATIO = 0.7;

/* Weight of the reference ratio in the prior.  k = 1 has the fewest misses, and needs it most. */
static const double reference_weights[K_GRID_SIZE] = {0.7, 0.25, 0.25};

/*
 * upper_bound is the greater of two values.  One adds MIN_MARGIN_Z standard errors to the estimate.
 * The other, which applies while misses are few, adds CONFIDENCE_Z standard errors and subtracts
 * RECALL_TOLERANCE, the acceptable shortfall of recall, but at most half the estimate.
 */
constexpr double MIN_MARGIN_Z = 0.8;
constexpr double CONFIDENCE_Z = 2.1;
constexpr double RECALL_TOLERANCE = 0.01;

typedef struct SurvivalCurve
{
	double ratios[EF_GRID_SIZE];	  /* ratios[0] is the miss rate at the first point */
	double miss_counts[EF_GRID_SIZE]; /* see count_effective_misses() */
} SurvivalCurve;

/*
 * Estimates how many true neighbors a trial has not identified.  If m misses remain at its last
 * point and misses decrease by tail_ratio per point, its last p points had m (tail_ratio^-p - 1)
 * hits.  This solves for m, and excludes the known_miss_fraction.
 */
double
hits_estimate_unknown_misses(const HitCounts *hits, TrialPlan plan)
{
	int point_count =
		plan.ef_count < EXTRAPOLATION_POINT_COUNT ? plan.ef_count : EXTRAPOLATION_POINT_COUNT;
	int late_hit_count = 0;

	assert(plan.ef_count >= 1 && plan.ef_count <= EF_GRID_SIZE);
	assert(plan.known_miss_fraction >= 0 && plan.known_miss_fraction <= 1);
	for (int i = plan.ef_count - point_count; i < plan.ef_count; i++)
		late_hit_count += hits->counts[i];
	return (1 - plan.known_miss_fraction) * late_hit_count /
		   (pow(plan.tail_ratio, -point_count) - 1);
}

/* Returns the miss rates of a query that has unknown_count true neighbors besides those in hits. */
QueryMisses
hits_compute_misses(const HitCounts *hits, TrialPlan plan, double unknown_count)
{
	double missing_count = hits->k + unknown_count;
	QueryMisses misses;

	assert(hits->k >= 1 && plan.ef_count >= 0 && plan.ef_count <= EF_GRID_SIZE);
	for (int i = 0; i < EF_GRID_SIZE; i++)
	{
		missing_count = i < plan.ef_count ? fmax(missing_count - hits->counts[i], 0)
										  : missing_count * plan.tail_ratio;
		misses.rates[i] = missing_count / hits->k;
	}
	return misses;
}

/* Adds one trial with weight 1. */
void
trial_sums_add_query(TrialSums *sums, const QueryMisses *misses, double node_count)
{
	sums->weight++;
	sums->squared_weight++;
	sums->log_node_count += (float) log(node_count);
	for (int i = 0; i < EF_GRID_SIZE; i++)
	{
		sums->miss_rates[i] += (float) misses->rates[i];
		sums->squared_miss_rates[i] += (float) (misses->rates[i] * misses->rates[i]);
	}
}

/* Multiplies the weight of each trial in sums by decay, and adds new_sums. */
void
trial_sums_merge(TrialSums *sums, const TrialSums *new_sums, float decay)
{
	sums->weight = decay * sums->weight + new_sums->weight;
	sums->squared_weight = decay * decay * sums->squared_weight + new_sums->squared_weight;
	sums->log_node_count = decay * sums->log_node_count + new_sums->log_node_count;
	for (int i = 0; i < EF_GRID_SIZE; i++)
	{
		sums->miss_rates[i] = decay * sums->miss_rates[i] + new_sums->miss_rates[i];
		sums->squared_miss_rates[i] =
			decay * sums->squared_miss_rates[i] + new_sums->squared_miss_rates[i];
	}
}

/* Applies trial_sums_merge() to each k. */
void
trial_stats_merge(TrialStats *stats, const TrialStats *new_stats, float decay)
{
	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
		trial_sums_merge(&stats->by_k[k_index], &new_stats->by_k[k_index], decay);
}

/* Returns the effective sample size of the weighted trials: (sum of w)^2 / (sum of w^2). */
double
trial_sums_count_effective(const TrialSums *sums)
{
	return sums->squared_weight == 0 ? 0
									 : (double) sums->weight * sums->weight / sums->squared_weight;
}

/*
 * Returns the number of independent misses that would give the miss rate at ef_index the same
 * relative error: trials * mean^2 / variance.  Misses within a trial are correlated, so this is at
 * most their actual number, which the lower limit of mean / k on the variance ensures.
 */
static double
count_effective_misses(const TrialSums *sums, int k, int ef_index)
{
	double mean;

	if (sums->miss_rates[ef_index] == 0)
		return 0;
	mean = (double) sums->miss_rates[ef_index] / sums->weight;
	return trial_sums_count_effective(sums) * mean * mean /
		   fmax(sums->squared_miss_rates[ef_index] / sums->weight - mean * mean, mean / k);
}

/* Includes one pseudo-trial that misses everything, so that a small sample is not optimistic. */
static double
estimate_first_miss_rate(const TrialSums *sums)
{
	double trial_count = trial_sums_count_effective(sums);

	return trial_count == 0
			   ? 1
			   : (trial_count * sums->miss_rates[0] / sums->weight + 1) / (trial_count + 1);
}

/* Applies the formulas at the top of this file.  reference is null for REFERENCE_K_INDEX. */
static SurvivalCurve
estimate_survival_curve(const TrialStats *stats, int k_index, const SurvivalCurve *reference)
{
	const TrialSums *sums = &stats->by_k[k_index];
	int k = k_grid_get_k(k_index);
	double reference_weight = reference_weights[k_index];
	SurvivalCurve curve = {{estimate_first_miss_rate(sums)}, {count_effective_misses(sums, k, 0)}};

	assert((reference == nullptr) == (k_index == REFERENCE_K_INDEX));
	for (int i = 1; i < EF_GRID_SIZE; i++)
	{
		double miss_count = curve.miss_counts[i - 1];
		double observed = miss_count == 0 ? 0 : sums->miss_rates[i] / sums->miss_rates[i - 1];
		double prior =
			reference_weight * (reference ? reference->ratios[i] : DEFAULT_SURVIVAL_RATIO) +
			(1 - reference_weight) * curve.ratios[i - 1];

		curve.ratios[i] =
			(miss_count * observed + PRIOR_MISS_COUNT * prior) / (miss_count + PRIOR_MISS_COUNT);
		curve.miss_counts[i] = count_effective_misses(sums, k, i);
	}
	return curve;
}

/*
 * Returns the miss curve for one k.  Without trials, it is the prior, which overestimates misses.
 */
MissCurve
trial_stats_estimate_miss_curve(const TrialStats *stats, int k_index)
{
	assert(k_index >= 0 && k_index < K_GRID_SIZE);

	SurvivalCurve reference = estimate_survival_curve(stats, REFERENCE_K_INDEX, nullptr);
	SurvivalCurve survival = k_index == REFERENCE_K_INDEX
								 ? reference
								 : estimate_survival_curve(stats, k_index, &reference);
	MissCurve curve;
	double miss_rate = 1;

	for (int i = 0; i < EF_GRID_SIZE; i++)
	{
		/* The standard error of ln(miss_rate), for a Poisson count of misses. */
		double log_error = 1 / sqrt(survival.miss_counts[i] + PRIOR_MISS_COUNT);

		miss_rate *= survival.ratios[i];
		curve.estimate[i] = miss_rate;
		curve.upper_bound[i] =
			fmax(miss_rate * (1 + MIN_MARGIN_Z * log_error),
				 miss_rate * exp(CONFIDENCE_Z * log_error) - fmin(RECALL_TOLERANCE, miss_rate / 2));
	}
	return curve;
}
