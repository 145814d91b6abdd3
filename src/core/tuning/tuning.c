/*
 * tuning.c
 *		Interpolates and extrapolates an EfTable, and sets the rate of calibration trials.
 */
#include "core/tuning/tuning.h"

#include <assert.h>
#include <math.h>

/* Limit on the amortized node reads of trials per insert: about the cost of the insert itself. */
constexpr double MAX_TRIAL_READS_PER_INSERT = 200;

/*
 * ef is proportional to a power of k, whose exponent increases toward 1 with k.  Above MAX_TRIAL_K,
 * the exponent is the one measured from k = 10 to 100, plus K_EXPONENT_INCREMENT, clamped.  It is
 * measured at K_EXPONENT_MISS_RATE, where misses are frequent and hence ef is precise.
 */
constexpr double K_EXPONENT_MISS_RATE = 0.2;
constexpr double K_EXPONENT_INCREMENT = 0.25;
constexpr double MIN_K_EXPONENT = 0.5;
constexpr double MAX_K_EXPONENT = 0.8;

/*
 * Without trials, k = 1 is assumed to need DEFAULT_EF for DEFAULT_EF_MISS_RATE, and each tenfold
 * increase of k to multiply ef by DEFAULT_EF_RATIO.
 */
constexpr double DEFAULT_EF = 20;
constexpr double DEFAULT_EF_MISS_RATE = 0.1;
constexpr double DEFAULT_EF_RATIO = 2.5;

const double recall_grid_miss_rates[RECALL_GRID_SIZE] = {0.4,	0.2,  0.1,	 0.05,
														 0.025, 0.01, 0.004, 0.001};

/*
 * Returns the ef for miss_rate at one k_index, interpolating in the logarithms.  Below the last
 * miss rate of the grid, and without trials, ef is inversely proportional to miss_rate.
 */
static double
interpolate_ef(const EfTable *table, int k_index, double miss_rate) /* NOLINT(misc-no-recursion) */
{
	assert(k_index >= 0 && k_index < K_GRID_SIZE);

	const double *grid = recall_grid_miss_rates;
	const float *efs = table->values[k_index];
	int i = 0;

	if (efs[0] == 0)
		return k_index == 0 ? DEFAULT_EF * DEFAULT_EF_MISS_RATE / miss_rate
							: DEFAULT_EF_RATIO * interpolate_ef(table, k_index - 1, miss_rate);
	while (i < RECALL_GRID_SIZE && grid[i] > miss_rate)
		i++;
	if (i == 0)
		return efs[0];
	if (i == RECALL_GRID_SIZE)
		return efs[i - 1] * grid[i - 1] / miss_rate;
	return efs[i - 1] *
		   pow(efs[i] / efs[i - 1], log(grid[i - 1] / miss_rate) / log(grid[i - 1] / grid[i]));
}

static double
estimate_large_k_exponent(const EfTable *table)
{
	double exponent = log10(interpolate_ef(table, K_GRID_SIZE - 1, K_EXPONENT_MISS_RATE) /
							interpolate_ef(table, K_GRID_SIZE - 2, K_EXPONENT_MISS_RATE));

	return fmin(fmax(exponent + K_EXPONENT_INCREMENT, MIN_K_EXPONENT), MAX_K_EXPONENT);
}

/* Returns true if each row is either all zeros, or finite, at least 1 and nondecreasing. */
bool
ef_table_is_valid(const EfTable *table)
{
	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
	{
		const float *efs = table->values[k_index];

		for (int i = 0; i < RECALL_GRID_SIZE; i++)
			if (efs[0] == 0 ? efs[i] != 0 : !isfinite(efs[i]) || efs[i] < (i > 0 ? efs[i - 1] : 1))
				return false;
	}
	return true;
}

/*
 * Returns the ef, at least k, at which the mean recall of the k nearest neighbors reaches recall.
 * The result is infinite if recall is 1 or the table is corrupt; corruption thus costs time rather
 * than recall.
 */
double
ef_table_get_ef(const EfTable *table, double recall, double k)
{
	int k_index = 0;
	double ef;

	if (recall >= 1 || !ef_table_is_valid(table))
		return INFINITY;
	k = fmax(k, 1); /* the k grid starts at 1 */
	while (k_index < K_GRID_SIZE - 1 && k_grid_get_k(k_index) < k)
		k_index++;
	ef = interpolate_ef(table, k_index, 1 - recall);
	if (k > k_grid_get_k(k_index))
		ef *= pow(k / k_grid_get_k(k_index), estimate_large_k_exponent(table));
	else if (k < k_grid_get_k(k_index))
		ef *= pow(interpolate_ef(table, k_index - 1, 1 - recall) / ef,
				  log10(k_grid_get_k(k_index) / k));
	return fmax(ceil(ef), k);
}

/* Returns the fraction of inserts that should run a trial, at index_size nodes or rows. */
double
tuning_compute_trial_rate(const Tuning *tuning, double index_size)
{
	return fmin(FULL_CALIBRATION_TRIALS / fmax(index_size, FULL_CALIBRATION_TRIALS),
				MAX_TRIAL_READS_PER_INSERT /
					fmax(tuning->trial_cost.read_count, MAX_TRIAL_READS_PER_INSERT));
}
