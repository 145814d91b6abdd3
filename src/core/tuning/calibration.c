/*
 * calibration.c
 *		Maintains the calibration history, and derives from it the ef of trials and of queries.
 */
#include "core/tuning/calibration.h"

#include <assert.h>
#include <math.h>

/*
 * A trial's weight decays by a factor of e while this fraction of the index is added or replaced.
 * A smaller value adapts faster to new data, but leaves fewer effective trials.
 */
constexpr double DECAY_SCALE = 0.55;

/*
 * A lower ef per trial allows more trials for the same cost.  A trial searches beyond the ef for
 * TRIAL_MISS_RATE: up to the ef for TRIAL_STOP_MISS_RATE, but by at most TRIAL_EF_RATIO.  Its ef is
 * also at least TRIAL_EF_RATIO * k.
 */
constexpr double TRIAL_MISS_RATE = 0.01;
constexpr double TRIAL_STOP_MISS_RATE = 0.004;
constexpr double TRIAL_EF_RATIO = 2.5;

/*
 * Beyond a trial's last ef, the miss rate is modeled as ef^-exponent.  The exponent is measured
 * from TAIL_START_MISS_RATE to TRIAL_MISS_RATE, multiplied by TAIL_EXPONENT_FACTOR because it tends
 * to decrease with ef, and clamped because it depends on few misses.
 */
constexpr double TAIL_START_MISS_RATE = 0.04;
constexpr double TAIL_EXPONENT_FACTOR = 0.85;
constexpr double MIN_TAIL_EXPONENT = 1.0;
constexpr double MAX_TAIL_EXPONENT = 3.0;

/*
 * The exponent in ef ~ node_count^exponent until it is measured, and the limits on a measured one.
 * The default is high, because an overestimate costs only time and an underestimate costs recall.
 */
constexpr double DEFAULT_GROWTH_EXPONENT = 0.6;
constexpr double MIN_GROWTH_EXPONENT = 0.1;
constexpr double MAX_GROWTH_EXPONENT = 0.9;

/*
 * To limit the noise in a measured exponent, growth points are this far apart in ln(node_count),
 * an exponent requires half that distance, and a point requires this total weight of trials.
 */
constexpr double GROWTH_POINT_SPACING = 1.2;
constexpr float MIN_GROWTH_POINT_WEIGHT = 50;

/*
 * A growth point has the geometric mean of the efs at these mid-curve, hence precise, miss rates.
 */
static const double growth_point_miss_rates[] = {0.1, 0.05, 0.025};

/* Trials that run regardless of max_reads.  With fewer, the error margin would inflate ef. */
constexpr int MIN_TRIAL_COUNT = 64;

/* Limit on the random slots read to find one live row, because most slots may be free. */
constexpr int MAX_SAMPLE_ATTEMPTS = 1024;

/* After skipping this many deleted rows, a sample accepts one.  Each costs a read of the table. */
constexpr int MAX_DELETED_DRAWS = 32;

/* Trials in the moving average of the cost: two periods, to smooth the cost of MAX_TRIAL_K. */
constexpr int COST_AVERAGE_WINDOW = 2 * MAX_K_TRIAL_PERIOD;

/* Like ef_grid_find_ef() over the whole grid, but limited to the largest ef. */
static double
find_finite_ef(const double *miss_rates, double max_miss_rate)
{
	return fmin(ef_grid_find_ef(miss_rates, EF_GRID_SIZE, max_miss_rate),
				ef_grid_get_ef(EF_GRID_SIZE - 1));
}

/*
 * Returns ln(node_count) minus its weighted mean over the trials.  The result is at least 0, so
 * that only new trials can lower ef.
 */
static double
compute_log_growth(const TrialSums *sums, double node_count)
{
	return sums->weight > 0 ? fmax(log(node_count) - sums->log_node_count / sums->weight, 0) : 0;
}

static GrowthPoint
compute_current_point(const CalibrationHistory *history)
{
	const TrialSums *sums = &history->stats.by_k[REFERENCE_K_INDEX];
	GrowthPoint point = {sums->log_node_count / sums->weight};

	for (int k_index = 0; k_index < K_GRID_SIZE - 1; k_index++)
	{
		MissCurve curve = trial_stats_estimate_miss_curve(&history->stats, k_index);

		point.log_efs[k_index] =
			(float) log(cbrt(find_finite_ef(curve.estimate, growth_point_miss_rates[0]) *
							 find_finite_ef(curve.estimate, growth_point_miss_rates[1]) *
							 find_finite_ef(curve.estimate, growth_point_miss_rates[2])));
	}
	return point;
}

/*
 * Returns the exponent in ef ~ node_count^exponent between two points.  Every k uses the exponent
 * of REFERENCE_K_INDEX, except that k = 1 uses its own if that is greater.
 */
static double
estimate_growth_exponent(const GrowthPoint *from, const GrowthPoint *to, int k_index)
{
	double log_size_ratio = to->log_node_count - from->log_node_count;
	double log_ef_ratio = to->log_efs[REFERENCE_K_INDEX] - from->log_efs[REFERENCE_K_INDEX];

	if (from->log_node_count == 0 || !(log_size_ratio >= GROWTH_POINT_SPACING / 2))
		return DEFAULT_GROWTH_EXPONENT;
	if (k_index == 0)
		log_ef_ratio = fmax(log_ef_ratio, to->log_efs[0] - from->log_efs[0]);
	return fmin(fmax(log_ef_ratio / log_size_ratio, MIN_GROWTH_EXPONENT), MAX_GROWTH_EXPONENT);
}

/*
 * Adds new_stats, after decaying the existing trials for the changed_fraction of the index that has
 * been added or replaced, and advances the growth points.
 */
void
calibration_add_trials(CalibrationHistory *history, const TrialStats *new_stats,
					   double changed_fraction)
{
	GrowthPoint current;

	if (new_stats->by_k[0].weight == 0)
		return;
	trial_stats_merge(&history->stats, new_stats, (float) exp(-changed_fraction / DECAY_SCALE));
	history->trial_count += (uint32_t) new_stats->by_k[0].weight;
	if (history->stats.by_k[REFERENCE_K_INDEX].weight < MIN_GROWTH_POINT_WEIGHT)
		return;

	/* Both points are reset if older_point is unset, is NaN, or exceeds the current size. */
	current = compute_current_point(history);
	if (history->older_point.log_node_count == 0 ||
		!(current.log_node_count >= history->older_point.log_node_count))
		history->older_point = history->newer_point = current;
	else if (current.log_node_count - history->newer_point.log_node_count > GROWTH_POINT_SPACING)
	{
		history->older_point = history->newer_point;
		history->newer_point = current;
	}
}

/* query_stats has trials of user-supplied queries.  history must be from the same index state. */
void
calibration_set_query_ef_ratios(CalibrationHistory *history, const TrialStats *query_stats)
{
	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
	{
		MissCurve query_curve = trial_stats_estimate_miss_curve(query_stats, k_index);
		MissCurve row_curve = trial_stats_estimate_miss_curve(&history->stats, k_index);

		if (query_stats->by_k[k_index].weight == 0 || history->stats.by_k[k_index].weight == 0)
			continue;
		for (int i = 0; i < RECALL_GRID_SIZE; i++)
			history->query_ef_ratios.values[k_index][i] =
				(float) (find_finite_ef(query_curve.upper_bound, recall_grid_miss_rates[i]) /
						 find_finite_ef(row_curve.upper_bound, recall_grid_miss_rates[i]));
	}
}

/* Returns sqrt(2)^-exponent, since consecutive grid points differ by a factor of sqrt(2). */
static double
estimate_tail_ratio(const MissCurve *curve)
{
	double exponent = TAIL_EXPONENT_FACTOR * log(TAIL_START_MISS_RATE / TRIAL_MISS_RATE) /
					  log(find_finite_ef(curve->estimate, TRIAL_MISS_RATE) /
						  find_finite_ef(curve->estimate, TAIL_START_MISS_RATE));

	return pow(M_SQRT1_2, fmin(fmax(exponent, MIN_TAIL_EXPONENT), MAX_TAIL_EXPONENT));
}

/*
 * Plans a trial that measures every k up to max_k_index, with an ef so large that its best results
 * approximate the ground truth.  For k = 1 it stops at TRIAL_MISS_RATE, because the remaining
 * misses are too few to justify a larger ef.  known_miss_fraction is left at 0.
 */
TrialPlan
calibration_plan_trial(const CalibrationHistory *history, int max_k_index, double node_count)
{
	double max_ef = TRIAL_EF_RATIO * k_grid_get_k(max_k_index);
	TrialPlan plan = {.tail_ratio = M_SQRT1_2};

	assert(max_k_index >= 0 && max_k_index < K_GRID_SIZE);
	for (int k_index = 0; k_index <= max_k_index; k_index++)
	{
		MissCurve curve = trial_stats_estimate_miss_curve(&history->stats, k_index);
		double log_growth = compute_log_growth(&history->stats.by_k[k_index], node_count);
		double ef = find_finite_ef(curve.estimate, TRIAL_MISS_RATE);

		if (k_index > 0)
			ef = fmin(find_finite_ef(curve.estimate, TRIAL_STOP_MISS_RATE), TRIAL_EF_RATIO * ef);
		if (k_index == REFERENCE_K_INDEX)
			plan.tail_ratio = estimate_tail_ratio(&curve);
		max_ef = fmax(max_ef, ef * exp(DEFAULT_GROWTH_EXPONENT * log_growth));
	}
	plan.ef_count = ef_grid_count_points(max_ef);
	return plan;
}

/*
 * Returns the EfTable for an index of node_count nodes.  Each entry is the ef at which the upper
 * bound of the miss curve reaches the recall, multiplied by the growth factor and the query ratio.
 */
EfTable
calibration_compute_ef_table(const CalibrationHistory *history, double node_count)
{
	GrowthPoint current = history->older_point.log_node_count > 0 ? compute_current_point(history)
																  : history->older_point;
	EfTable table = {};

	for (int k_index = 0; k_index < K_GRID_SIZE && history->stats.by_k[k_index].weight > 0;
		 k_index++)
	{
		MissCurve curve = trial_stats_estimate_miss_curve(&history->stats, k_index);
		const float *query_ratios = history->query_ef_ratios.values[k_index];
		float *efs = table.values[k_index];
		double growth_factor =
			exp(compute_log_growth(&history->stats.by_k[k_index], node_count) *
				estimate_growth_exponent(&history->older_point, &current, k_index));

		for (int i = 0; i < RECALL_GRID_SIZE; i++)
			efs[i] = (float) fmax(find_finite_ef(curve.upper_bound, recall_grid_miss_rates[i]) *
									  growth_factor * (query_ratios[i] > 0 ? query_ratios[i] : 1),
								  i > 0 ? efs[i - 1] : 1);
	}
	return table;
}

/* Returns true if a series limited to max_trials and max_reads may run another trial. */
bool
calibrator_has_budget(const Calibrator *calibrator, int max_trials, size_t max_reads)
{
	return calibrator->trial_count < max_trials &&
		   (calibrator->trial_count < MIN_TRIAL_COUNT || calibrator->read_count < max_reads);
}

/* Returns how many values of the k grid, from the smallest, the next trial must measure. */
int
calibrator_choose_k_count(const Calibrator *calibrator)
{
	bool includes_max_k =
		calibrator->histories[0].trial_count % MAX_K_TRIAL_PERIOD == MAX_K_TRIAL_PERIOD - 1;

	return includes_max_k ? K_GRID_SIZE : K_GRID_SIZE - 1;
}

/* Plans a trial at one rho level that measures the first k_count values of the k grid. */
TrialPlan
calibrator_plan_trial(const Calibrator *calibrator, int level, int k_count)
{
	assert(level >= 0 && level < RHO_LEVEL_COUNT);
	return calibration_plan_trial(&calibrator->histories[level], k_count - 1,
								  calibrator->tuning.node_count);
}

/*
 * Samples a stored row as the query of a trial.  Returns false if no live row was found.  The
 * sample must be uniform; in a graph, for example, the oldest nodes tend to be hubs.
 */
bool
calibrator_sample_query(Calibrator *calibrator, SampleSlotCallback sample_slot, void *arg)
{
	calibrator->deleted_draw_count = 0;
	for (int attempt = 0; attempt < MAX_SAMPLE_ATTEMPTS; attempt++)
	{
		uint64_t random = random_next(&calibrator->rng_state);

		if (calibrator->is_slot_deleted != nullptr &&
			calibrator->deleted_draw_count < MAX_DELETED_DRAWS &&
			calibrator->is_slot_deleted(calibrator->callback_arg, random))
			calibrator->deleted_draw_count++;
		else if (sample_slot(arg, random))
			return true;
	}
	return false;
}

/*
 * Records a trial at one level.  misses has an element for each of the first k_count values of k.
 */
void
calibrator_record_trial(Calibrator *calibrator, int level, const QueryMisses *misses, int k_count)
{
	TrialStats trial = {};

	assert(level >= 0 && level < RHO_LEVEL_COUNT && k_count <= K_GRID_SIZE);
	for (int k_index = 0; k_index < k_count; k_index++)
		trial_sums_add_query(&trial.by_k[k_index], &misses[k_index], calibrator->tuning.node_count);
	trial_stats_merge(&calibrator->new_stats[level], &trial, 1);
	calibration_add_trials(&calibrator->histories[level], &trial, 0);
}

/* Charges a finished trial to the budget, and updates the moving average of the cost. */
void
calibrator_record_cost(Calibrator *calibrator, const TrialCost *cost)
{
	TrialCost *mean = &calibrator->tuning.trial_cost;
	float weight = mean->read_count > 0 ? 1.0F / COST_AVERAGE_WINDOW : 1;

	calibrator->trial_count++;
	calibrator->read_count += (size_t) cost->read_count;
	mean->read_count += weight * (cost->read_count - mean->read_count);
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
		mean->head_fractions[level] +=
			weight * (cost->head_fractions[level] - mean->head_fractions[level]);
}
