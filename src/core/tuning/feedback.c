/*
 * feedback.c
 *		Schedules the samples of live queries, and chooses the factor from them.
 *
 * A new factor changes the results of all queries, and so lets the pages of a paginated one
 * overlap.  The factor therefore changes only if the miss rate differs significantly from the
 * target's, and except for a large shortfall while learning, only at a few sample counts.
 */
#include "core/tuning/feedback.h"

#include <assert.h>
#include <math.h>

#include "core/util/containers.h"

/* Queries per sample, once converged.  A sample costs about six searches, so this adds 2%. */
constexpr uint32_t SAMPLE_INTERVAL = 256;

/* Repetitions per sample while learning.  They add little, but may be the whole workload. */
constexpr uint32_t REPEAT_SAMPLE_INTERVAL = 16;

/*
 * With key columns, each burst of queries for another key restarts learning.  If its first samples
 * show excess recall at a factor of 1, only one query in this many is sampled until that changes.
 */
constexpr uint32_t SLOW_SAMPLE_INTERVAL = 64;
constexpr uint32_t SLOW_SAMPLING_MIN_SAMPLES = 6;

/*
 * Learning ends when the standard error of the miss rate is at most MAX_ERROR.  If the factor
 * exceeds 1, an error also costs reads, and the limit is the smaller of MAX_ADJUSTED_ERROR and a
 * fraction MAX_RELATIVE_ERROR of the target's miss rate.
 */
constexpr double MAX_ERROR = 0.006;
constexpr double MAX_ADJUSTED_ERROR = 0.004;
constexpr double MAX_RELATIVE_ERROR = 0.15;

/* The minimum exposes a rare kind of query.  The maximum limits the cost of learning at k = 1. */
constexpr uint32_t MIN_LEARNING_SAMPLES = 96;
constexpr uint32_t MAX_LEARNING_SAMPLES = 750;

/*
 * Learning does not restart above this sample_debt.  A workload that never stops changing is
 * therefore sampled at most twice per SAMPLE_INTERVAL in the long run.
 */
constexpr uint32_t MAX_SAMPLE_DEBT = 16 * MAX_LEARNING_SAMPLES;

/*
 * Learning restarts when the row count has changed by this factor.  The distances then shift by too
 * little for the drift detectors to react within a thousand queries.
 */
constexpr double MAX_SIZE_RATIO = 1.5;

/* Once converged, the total weight of the samples, and the samples between two decisions. */
constexpr float MAX_SAMPLE_WEIGHT = 1500;
constexpr uint32_t CONVERGED_DECISION_INTERVAL = 32;

/* While learning, decisions are made at each power of 2 from this sample count. */
constexpr uint32_t FIRST_DECISION_SAMPLES = 8;

/* The factor changes if the miss rate plus its margin is this many standard errors off target. */
constexpr double LEARNING_Z = 2.5;
constexpr double FINAL_Z = 1;
constexpr double CONVERGED_Z = 2;

/* The standard errors in is_far_below_target(), which applies to each sample while learning. */
constexpr double EARLY_INCREASE_Z = 2.5;

/*
 * The factor aims this many standard errors above the target recall, by k_index.  At k = 1,
 * learning ends with twice the standard error of other k, so an error of the same odds is a larger
 * shortfall.
 */
static const double margin_z_values[K_GRID_SIZE] = {1.2, 0.7, 0.7};

/*
 * The decline of the hits per doubling of ef before any sample, and its weight as a sum of hit
 * rates.  The decline steepens with ef, by about TAIL_STEEPENING in the exponent on text and image
 * embeddings.  The limits on the ratio correspond to miss rates of ef^-2.3 and ef^-0.65.
 */
constexpr double DEFAULT_HIT_DECLINE = 0.42;
constexpr double DEFAULT_DECLINE_WEIGHT = 5;
constexpr double TAIL_STEEPENING = 1.2;
constexpr double MIN_TAIL_RATIO = 0.45;
constexpr double MAX_TAIL_RATIO = 0.8;

/* The mean of the samples at each point of the grid. */
typedef struct MeanMisses
{
	double rates[EF_GRID_SIZE];
	double standard_errors[EF_GRID_SIZE];
	double margin_z;
} MeanMisses;

/* The variance includes one imaginary miss, so that a sample without misses is not exact. */
static MeanMisses
compute_mean_misses(const TrialSums *samples, int k_index)
{
	double count = trial_sums_count_effective(samples);
	MeanMisses mean = {.margin_z = margin_z_values[k_index]};

	assert(samples->weight > 0);
	for (int i = 0; i < EF_GRID_SIZE; i++)
	{
		double rate = samples->miss_rates[i] / samples->weight;
		double variance = fmax(samples->squared_miss_rates[i] / samples->weight - rate * rate, 0);

		mean.rates[i] = rate;
		mean.standard_errors[i] = sqrt((variance + 1 / (k_grid_get_k(k_index) * count)) / count);
	}
	return mean;
}

static void
update_estimate(Feedback *feedback, const MeanMisses *mean)
{
	double ef = feedback_get_factor(feedback) * FEEDBACK_GRID_UNIT;

	feedback->miss_rate = (float) ef_grid_interpolate(mean->rates, EF_GRID_SIZE, ef);
	feedback->standard_error = (float) ef_grid_interpolate(mean->standard_errors, EF_GRID_SIZE, ef);
}

/* Returns the factor at which miss_rates falls to max_miss_rate, within the limits. */
static double
find_factor(const double *miss_rates, double max_miss_rate, bool is_discontinuous)
{
	double ef = ef_grid_find_ef(miss_rates, EF_GRID_SIZE, max_miss_rate);

	if (is_discontinuous)
		ef = ef_grid_get_ef(ef_grid_count_points(ef) - 1);
	else if (ef > MIN_PROBING_FACTOR * FEEDBACK_GRID_UNIT)
		ef =
			fmax(ef, ef_grid_get_ef(ef_grid_count_points(MIN_PROBING_FACTOR * FEEDBACK_GRID_UNIT)));
	return fmin(fmax(ef / FEEDBACK_GRID_UNIT, 1), MAX_FEEDBACK_FACTOR);
}

static double
add_margin(double miss_rate, double standard_error, double margin_z)
{
	return miss_rate + fmin(margin_z * standard_error, miss_rate / 4);
}

/* Moves the factor to the target, if the current miss rate is over z standard errors from it. */
static void
adjust_factor(Feedback *feedback, const MeanMisses *mean, double max_miss_rate, double z)
{
	double upper_bound = add_margin(feedback->miss_rate, feedback->standard_error, mean->margin_z);
	double upper_bounds[EF_GRID_SIZE];
	double old_factor = feedback_get_factor(feedback);
	float factor;

	if (fabs(upper_bound - max_miss_rate) <= z * feedback->standard_error)
		return;
	for (int i = 0; i < EF_GRID_SIZE; i++)
		upper_bounds[i] = add_margin(mean->rates[i], mean->standard_errors[i], mean->margin_z);
	factor = (float) find_factor(upper_bounds, max_miss_rate, feedback->is_discontinuous);
	if (factor == old_factor)
		return;
	feedback->factor = factor;
	feedback->difficulty_drift = feedback->miss_rate_drift = (DriftDetector){};
	update_estimate(feedback, mean);

	/* The samples searched too little to have seen the misses that remain at the new factor. */
	if (factor > MAX_MEASURED_FACTOR_RATIO * old_factor)
		feedback_restart_learning(feedback);
}

static bool
is_precise(const Feedback *feedback, double max_miss_rate)
{
	double max_error = feedback->factor > 1
						   ? fmin(MAX_ADJUSTED_ERROR, MAX_RELATIVE_ERROR * max_miss_rate)
						   : MAX_ERROR;

	return feedback->sample_count >= MAX_LEARNING_SAMPLES ||
		   (feedback->sample_count >= MIN_LEARNING_SAMPLES &&
			feedback->standard_error <= max_error);
}

/*
 * Returns true if the samples have too many misses to be those of a workload that meets the target.
 * The variance is the greatest that such a workload can have.  The samples' own grows with their
 * misses, and would at k = 1 take four times as many samples to show a miss rate of 0.2 for 0.05.
 */
static bool
is_far_below_target(const Feedback *feedback, double max_miss_rate)
{
	double count = feedback->sample_count;

	/* 0.5 is the continuity correction of the binomial distribution. */
	return count * (feedback->miss_rate - max_miss_rate) - 0.5 >
		   EARLY_INCREASE_Z * sqrt(count * max_miss_rate * (1 - max_miss_rate));
}

/*
 * Returns one query's miss rate at factor.  That falls in steps, so the geometric interpolation
 * that suits a mean would underestimate it.
 */
double
feedback_get_miss_rate(const QueryMisses *misses, double factor)
{
	double ef = factor * FEEDBACK_GRID_UNIT;
	int i = ef_grid_count_points(ef) - 1;

	assert(factor >= 1 && factor <= MAX_FEEDBACK_FACTOR);
	return misses->rates[i] + (misses->rates[i - 1] - misses->rates[i]) *
								  log(ef_grid_get_ef(i) / ef) /
								  log((double) ef_grid_get_ef(i) / ef_grid_get_ef(i - 1));
}

/*
 * Returns the ratio of the misses at consecutive grid points beyond a sample's last.  It continues
 * the decline of the samples' hits from one doubling of ef, which is two points, to the next.
 */
double
feedback_estimate_tail_ratio(const Feedback *feedback)
{
	double decline = (feedback->last_hit_sum + DEFAULT_DECLINE_WEIGHT * DEFAULT_HIT_DECLINE) /
					 (feedback->previous_hit_sum + DEFAULT_DECLINE_WEIGHT);

	return fmin(fmax(pow(decline, TAIL_STEEPENING / 2), MIN_TAIL_RATIO), MAX_TAIL_RATIO);
}

/* Discards the samples.  The factor remains in use until new ones contradict it. */
void
feedback_restart_learning(Feedback *feedback)
{
	*feedback = (Feedback){.query_count = feedback->query_count,
						   .sample_debt = feedback->sample_debt,
						   .factor = feedback->factor};
}

static void
handle_drift(Feedback *feedback)
{
	if (feedback->sample_debt <= MAX_SAMPLE_DEBT)
		feedback_restart_learning(feedback);
	feedback->difficulty_drift = feedback->distance_drift = feedback->miss_rate_drift =
		(DriftDetector){};
	feedback->row_count = 0;
}

static bool
has_size_changed(const Feedback *feedback, double row_count)
{
	return feedback->row_count > 0 && (row_count > MAX_SIZE_RATIO * feedback->row_count ||
									   row_count * MAX_SIZE_RATIO < feedback->row_count);
}

static void
accumulate_sample(Feedback *feedback, const QuerySampleResult *result)
{
	float decay = fminf((MAX_SAMPLE_WEIGHT - 1) / fmaxf(feedback->samples.weight, 1), 1);
	TrialSums sample = {};

	trial_sums_add_query(&sample, &result->misses, 1);
	trial_sums_merge(&feedback->samples, &sample, decay);
	feedback->previous_hit_sum =
		decay * feedback->previous_hit_sum + (float) result->previous_hit_rate;
	feedback->last_hit_sum = decay * feedback->last_hit_sum + (float) result->last_hit_rate;
	feedback->sample_count++;
	feedback->is_discontinuous = result->is_discontinuous;
}

/* Records a sampled query, and may change the factor. */
void
feedback_add_sample(Feedback *feedback, const QuerySampleResult *result, int k_index,
					double target_recall)
{
	double max_miss_rate = 1 - target_recall;

	assert(target_recall > 0 && target_recall < 1);
	if (drift_add_value(&feedback->miss_rate_drift,
						feedback_get_miss_rate(&result->misses, feedback_get_factor(feedback))))
		handle_drift(feedback);
	accumulate_sample(feedback, result);

	uint32_t count = feedback->sample_count;
	MeanMisses mean = compute_mean_misses(&feedback->samples, k_index);

	update_estimate(feedback, &mean);
	if (feedback->is_converged)
	{
		if (count % CONVERGED_DECISION_INTERVAL == 0)
			adjust_factor(feedback, &mean, max_miss_rate, CONVERGED_Z);
		return;
	}
	feedback->sample_debt++;
	if (is_precise(feedback, max_miss_rate))
	{
		adjust_factor(feedback, &mean, max_miss_rate, FINAL_Z);
		feedback->is_converged = is_precise(feedback, max_miss_rate);
	}
	else if (is_far_below_target(feedback, max_miss_rate))
		adjust_factor(feedback, &mean, max_miss_rate, 0);
	else if (count >= FIRST_DECISION_SAMPLES && (count & (count - 1)) == 0)
		adjust_factor(feedback, &mean, max_miss_rate, LEARNING_Z);
}

/*
 * Records a query that has run with the current factor.  Returns true if it must be sampled.  A
 * repetition of the previous query, such as its next page, would look like drift.
 */
bool
feedback_add_query(Feedback *feedback, QuerySignals signals)
{
	/* A random choice cannot coincide with a period of the workload. */
	uint64_t random = random_next(&(uint64_t){feedback->query_count++});
	bool is_selected = random % SAMPLE_INTERVAL == 0;
	bool is_repeated = signals.hash == feedback->last_hash;

	if (has_size_changed(feedback, signals.row_count))
		handle_drift(feedback);
	if (feedback->row_count == 0)
		feedback->row_count = (float) signals.row_count;
	if (!is_repeated && (drift_add_value(&feedback->difficulty_drift, signals.difficulty) ||
						 drift_add_value(&feedback->distance_drift, signals.last_distance)))
		handle_drift(feedback);
	feedback->last_hash = signals.hash;
	if (is_selected && feedback->sample_debt > 0)
		feedback->sample_debt--;
	if (feedback->sample_count >= SLOW_SAMPLING_MIN_SAMPLES && feedback->factor <= 1 &&
		feedback->miss_rate < signals.slow_sampling_miss_rate && !feedback->is_converged)
		return random % SLOW_SAMPLE_INTERVAL == 0;
	return is_selected ||
		   (!feedback->is_converged && (!is_repeated || random % REPEAT_SAMPLE_INTERVAL == 0));
}
