/*
 * etar_tuning.c
 *		Finds the rho level that reaches a target recall in the least time.
 */
#include "core/column/etar_tuning.h"

#include <assert.h>
#include <math.h>

/* Stored calibration results are indexed by level, so these are part of the disk format. */
static const double level_rhos[RHO_LEVEL_COUNT] = {0.55, 0.72, 0.85, 0.93, 0.99};

/*
 * An uncalibrated index uses rho = 0.93 and reranks max(200, 20 k) rows.  That is assumed to miss
 * at most DEFAULT_MISS_RATE of the neighbors, and to read DEFAULT_HEAD_FRACTION of the coordinates.
 * For a lower miss rate, rerank_count increases in inverse proportion.
 */
constexpr int DEFAULT_RHO_LEVEL = 3;
constexpr double MIN_DEFAULT_RERANK_COUNT = 200;
constexpr double DEFAULT_RERANKS_PER_NEIGHBOR = 20;
constexpr double DEFAULT_MISS_RATE = 0.006;
constexpr double DEFAULT_HEAD_FRACTION = 0.5;

/*
 * Reranking is cheap relative to the column scan, so a safety margin costs little: a search aims
 * at this fraction of the allowed miss rate, and reranks at least 2 k + 80 rows.
 */
constexpr double MISS_BUDGET_FRACTION = 0.5;
constexpr double MIN_RERANKS_PER_NEIGHBOR = 2;
constexpr double MIN_EXTRA_RERANK_COUNT = 80;

/*
 * A higher rho is more robust to queries that differ from the calibration trials, so it is chosen
 * if its time is at most this multiple of the minimum, plus this many nanoseconds.
 */
constexpr double HIGHER_RHO_TIME_RATIO = 1.03;
constexpr double HIGHER_RHO_EXTRA_NS = 3e3;

/*
 * Returns the rho at which calibration measures a level.  configured_rho is the index's rho
 * option, or 0 if unset; if it is below the lowest level, it replaces that level's rho.
 */
double
etar_get_level_rho(int level, double configured_rho)
{
	assert(level >= 0 && level < RHO_LEVEL_COUNT);
	return level == 0 && configured_rho > 0 ? fmin(level_rhos[0], configured_rho)
											: level_rhos[level];
}

/* Every trial measures every level, so it suffices to test level 0. */
static bool
is_calibrated(const Tuning *tuning)
{
	return tuning->ef_tables[0].values[REFERENCE_K_INDEX][0] >= 1;
}

static double
estimate_time_ns(const EtarTuningInput *input, double head_fraction, double rerank_count)
{
	double row_count = input->tuning->node_count;

	return ETAR_COLUMN_SCAN_NS(head_fraction * input->dims * input->bits * row_count, row_count) +
		   rerank_count * ETAR_RERANK_NS(input->dims);
}

/* Returns the parameters that reach target_recall at one level. */
static EtarParameters
compute_level_parameters(const EtarTuningInput *input, int level)
{
	const Tuning *tuning = input->tuning;
	double miss_rate = MISS_BUDGET_FRACTION * (1 - input->target_recall);
	double rerank_count = fmax(MIN_DEFAULT_RERANK_COUNT, DEFAULT_RERANKS_PER_NEIGHBOR * input->k) *
						  fmax(DEFAULT_MISS_RATE / miss_rate, 1);
	double head_fraction = DEFAULT_HEAD_FRACTION;
	double factor = fmax(input->factor, 1);

	assert(level >= 0 && level < RHO_LEVEL_COUNT);
	if (is_calibrated(tuning))
	{
		rerank_count = ef_table_get_ef(&tuning->ef_tables[level], 1 - miss_rate, input->k);
		head_fraction = tuning->trial_cost.head_fractions[level];
	}
	rerank_count = ceil(
		fmax(rerank_count * factor, MIN_RERANKS_PER_NEIGHBOR * input->k + MIN_EXTRA_RERANK_COUNT));
	return (EtarParameters){level_rhos[level], rerank_count, head_fraction,
							estimate_time_ns(input, head_fraction, rerank_count), level};
}

/* Uses the rerank_count of the highest level that does not exceed input->rho, or of level 0. */
static EtarParameters
choose_for_fixed_rho(const EtarTuningInput *input)
{
	int level = 0;
	EtarParameters parameters;

	while (level + 1 < RHO_LEVEL_COUNT && level_rhos[level + 1] <= input->rho)
		level++;
	parameters = compute_level_parameters(input, level);
	parameters.rho = input->rho;
	return parameters;
}

/* Uses the lowest level that reaches target_recall with input->rerank_count, or the highest. */
static EtarParameters
choose_for_fixed_rerank_count(const EtarTuningInput *input)
{
	int level = 0;

	while (level + 1 < RHO_LEVEL_COUNT &&
		   compute_level_parameters(input, level).rerank_count > input->rerank_count)
		level++;
	return compute_level_parameters(input, level);
}

static EtarParameters
choose_fastest_level(const EtarTuningInput *input)
{
	EtarParameters best = compute_level_parameters(input, 0);
	double min_time_ns = best.time_ns;

	for (int level = 1; level < RHO_LEVEL_COUNT; level++)
	{
		EtarParameters candidate = compute_level_parameters(input, level);

		min_time_ns = fmin(min_time_ns, candidate.time_ns);
		if (candidate.time_ns <= HIGHER_RHO_TIME_RATIO * min_time_ns + HIGHER_RHO_EXTRA_NS)
			best = candidate;
	}
	return best;
}

static double
compute_min_rerank_count(const EtarTuningInput *input, const EtarParameters *parameters)
{
	if (!is_calibrated(input->tuning))
		return parameters->rerank_count;

	double count = ef_table_get_ef(&input->tuning->ef_tables[parameters->level],
								   input->target_recall, input->k);

	return ceil(fmax(count * fmax(input->factor, 1), parameters->rerank_count / 2));
}

/*
 * Chooses whichever of rho and rerank_count the input leaves at 0.  A chosen rerank_count is
 * infinite if target_recall is 1, and a given one is raised to at least k.
 */
EtarParameters
etar_choose_parameters(const EtarTuningInput *input)
{
	EtarParameters parameters;

	if (input->rho > 0)
		parameters = choose_for_fixed_rho(input);
	else if (!is_calibrated(input->tuning))
		parameters = compute_level_parameters(input, DEFAULT_RHO_LEVEL);
	else if (input->rerank_count > 0)
		parameters = choose_for_fixed_rerank_count(input);
	else
		parameters = choose_fastest_level(input);
	if (input->rerank_count > 0)
		parameters.rerank_count = fmax(input->rerank_count, input->k);
	parameters.time_ns = estimate_time_ns(input, parameters.head_fraction, parameters.rerank_count);
	parameters.min_rerank_count = compute_min_rerank_count(input, &parameters);
	return parameters;
}
