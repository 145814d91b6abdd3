/*
 * scaling.c
 *		Computes the cost of a target recall at each graph size, and fits and extrapolates it.
 */
#include "core/tuning/scaling.h"

#include <assert.h>
#include <math.h>

#include "core/util/containers.h"

/* Bootstrap resamples.  This leaves five beyond each end of a 95% interval. */
constexpr int BOOTSTRAP_SAMPLE_COUNT = 200;

/*
 * Small graphs deviate from the power laws, so ef_exponent is fitted to the last
 * EF_EXPONENT_STEP_COUNT steps only, and beta and LID growth to the last FINAL_STEP_COUNT.
 */
constexpr int EF_EXPONENT_STEP_COUNT = 5;
constexpr int FINAL_STEP_COUNT = 3;

/* A line fits two points exactly, so r2 requires at least three. */
constexpr int MIN_FITTED_STEP_COUNT = 3;

/* Increase of ln(LID) per doubling of row_count that separates the sparse from the dense regime. */
constexpr double SPARSE_LID_GROWTH = 0.015;

/*
 * The ef for a high recall depends on few misses, so it is averaged over these multiples of the
 * miss rate.  Each resulting miss rate is limited to MAX_SMOOTHING_MISS_RATE, to keep it below 1.
 */
constexpr int SMOOTHING_POINT_COUNT = 3;
static const double smoothing_factors[SMOOTHING_POINT_COUNT] = {1, 1.4, 2};
constexpr double MAX_SMOOTHING_MISS_RATE = 0.9;

/*
 * Uncertainty of the exponent from curvature beyond the measured sizes, which no bootstrap shows.
 */
constexpr double EXPONENT_MODEL_ERROR = 0.08;

/*
 * A forecast for a larger index increases the exponent by this fraction, and by at least this
 * amount.  An ef_search that is too low misses the target recall, whereas one that is too high
 * costs only time; and the larger the exponent, the more a small graph underestimates it.
 */
constexpr double EXPONENT_MARGIN_FRACTION = 0.15;
constexpr double MIN_EXPONENT_MARGIN = 0.06;

static const QueryMeasurement *
get_measurement(const SizeStep *step, QuerySample sample, int index)
{
	return &step->measurements[sample.query_indexes != nullptr ? sample.query_indexes[index]
															   : index];
}

/* Selects the 20% of queries with the highest or lowest LID.  The caller frees query_indexes. */
QuerySample
scaling_select_lid_quintile(const ScalingSeries *series, const SizeStep *step, bool highest_lid)
{
	KeyArray ranking = key_array_create(series->query_count);
	QuerySample quintile;

	for (int i = 0; i < series->query_count; i++)
		if (!isnan(step->measurements[i].lid))
			min_heap_push(&ranking,
						  key_pack((highest_lid ? -1.0 : 1.0) * step->measurements[i].lid, i));
	quintile.count = (int) (ranking.count + 4) / 5;
	quintile.query_indexes = host_alloc(quintile.count * sizeof(int));
	for (int i = 0; i < quintile.count; i++)
		quintile.query_indexes[i] = (int) key_get_id(min_heap_pop(&ranking));
	host_free(ranking.items);
	return quintile;
}

MeanCurves
scaling_average_curves(const SizeStep *step, QuerySample sample)
{
	MeanCurves curves = {step->ef_count};
	double weight = 1.0 / sample.count;

	assert(step->ef_count <= EF_GRID_SIZE);
	host_check_interrupts();
	for (int i = 0; i < sample.count; i++)
	{
		const QueryMeasurement *measurement = get_measurement(step, sample, i);

		for (int ef_index = 0; ef_index < step->ef_count; ef_index++)
		{
			curves.miss_rates[ef_index] += weight * measurement->miss_rates[ef_index];
			curves.distance_counts[ef_index] += weight * measurement->distance_counts[ef_index];
			curves.read_counts[ef_index] += weight * measurement->read_counts[ef_index];
		}
	}
	return curves;
}

/* Every field of the result is NaN if the curves do not reach recall. */
OperatingPoint
scaling_find_operating_point(const MeanCurves *curves, int k, double recall)
{
	double ef = ef_grid_find_ef(curves->miss_rates, curves->ef_count, 1 - recall);
	double ef_search = fmax(ef, k);

	if (isinf(ef))
		return (OperatingPoint){NAN, NAN, NAN, NAN};
	return (OperatingPoint){
		ef, ef_search, ef_grid_interpolate(curves->distance_counts, curves->ef_count, ef_search),
		ef_grid_interpolate(curves->read_counts, curves->ef_count, ef_search)};
}

/* Returns the operating point of all queries at one step. */
OperatingPoint
scaling_find_step_operating_point(const ScalingSeries *series, const SizeStep *step, double recall)
{
	MeanCurves curves = scaling_average_curves(step, scaling_select_all_queries(series));

	return scaling_find_operating_point(&curves, series->k, recall);
}

/* Returns the distance_count at which one LID quintile reaches recall, or NaN if it is empty. */
double
scaling_compute_quintile_cost(const ScalingSeries *series, const SizeStep *step, double recall,
							  bool highest_lid)
{
	QuerySample quintile = scaling_select_lid_quintile(series, step, highest_lid);
	MeanCurves curves = scaling_average_curves(step, quintile);

	host_free(quintile.query_indexes);
	return quintile.count > 0
			   ? scaling_find_operating_point(&curves, series->k, recall).distance_count
			   : NAN;
}

double
scaling_compute_median_lid(const SizeStep *step, QuerySample sample)
{
	double *lids = host_alloc(sample.count * sizeof(double));
	double median;

	for (int i = 0; i < sample.count; i++)
		lids[i] = get_measurement(step, sample, i)->lid;
	median = stats_compute_quantile(lids, stats_sort_without_nans(lids, sample.count), 0.5);
	host_free(lids);
	return median;
}

/* Returns the fraction of the distance computations at ef that follow the first true neighbor. */
double
scaling_compute_exploration_fraction(const ScalingSeries *series, const SizeStep *step, double ef)
{
	MeanCurves curves = scaling_average_curves(step, scaling_select_all_queries(series));
	double exploration_counts[EF_GRID_SIZE] = {};

	if (isnan(ef))
		return NAN;
	for (int i = 0; i < series->query_count; i++)
	{
		const QueryMeasurement *measurement = &step->measurements[i];

		for (int ef_index = 0; ef_index < step->ef_count; ef_index++)
			exploration_counts[ef_index] += fmaxf(
				measurement->distance_counts[ef_index] - measurement->first_hit_distance_count, 0);
	}
	return ef_grid_interpolate(exploration_counts, step->ef_count, ef) / series->query_count /
		   ef_grid_interpolate(curves.distance_counts, step->ef_count, ef);
}

/* Returns the recall at step with the ef_search that reaches recall at the first step. */
double
scaling_compute_untuned_recall(const ScalingSeries *series, const SizeStep *step, double recall)
{
	double ef = scaling_find_step_operating_point(series, series->steps, recall).ef_search;
	MeanCurves curves = scaling_average_curves(step, scaling_select_all_queries(series));

	return isnan(ef) ? NAN : 1 - ef_grid_interpolate(curves.miss_rates, curves.ef_count, ef);
}

static double
compute_smoothed_log_ef(const MeanCurves *curves, double recall)
{
	double sum = 0;

	for (int i = 0; i < SMOOTHING_POINT_COUNT; i++)
		sum += log(
			ef_grid_find_ef(curves->miss_rates, curves->ef_count,
							fmin((1 - recall) * smoothing_factors[i], MAX_SMOOTHING_MISS_RATE)));
	return sum / SMOOTHING_POINT_COUNT;
}

/*
 * Fits the cost of recall against row_count.  A step whose ef is clamped to k exceeds recall, so it
 * is omitted unless fewer than MIN_FITTED_STEP_COUNT steps would remain.
 */
PowerLaw
scaling_fit_power_law(const ScalingSeries *series, QuerySample sample, double recall)
{
	/* Element 0 has the unclamped steps, and element 1 has all steps. */
	Regression power[2] = {{.term_count = 2}, {.term_count = 2}};
	Regression logarithmic[2] = {{.term_count = 2}, {.term_count = 2}};
	Regression log_ef = {.term_count = 2};
	bool includes_clamped_steps;
	LinearFit fit;

	assert(series->step_count <= MAX_SIZE_STEPS);
	for (int i = 0; i < series->step_count; i++)
	{
		MeanCurves curves = scaling_average_curves(&series->steps[i], sample);
		OperatingPoint point = scaling_find_operating_point(&curves, series->k, recall);
		double x[] = {1, log(series->steps[i].row_count)};

		for (int j = point.unclamped_ef > series->k ? 0 : 1; j <= 1; j++)
		{
			regression_add_point(&power[j], x, log(point.distance_count));
			regression_add_point(&logarithmic[j], x, point.distance_count);
		}
		if (i >= series->step_count - EF_EXPONENT_STEP_COUNT)
			regression_add_point(&log_ef, x, compute_smoothed_log_ef(&curves, recall));
	}
	includes_clamped_steps = power[0].point_count < MIN_FITTED_STEP_COUNT;
	fit = regression_solve(&power[includes_clamped_steps]);
	return (PowerLaw){.intercept = fit.coefficients[0],
					  .c = fit.coefficients[1],
					  .r2 = fit.r2,
					  .r2_logarithmic = regression_solve(&logarithmic[includes_clamped_steps]).r2,
					  .ef_exponent = regression_solve(&log_ef).coefficients[1],
					  .includes_clamped_steps = includes_clamped_steps};
}

/* Fits distance_count over the last FINAL_STEP_COUNT steps, at every measured ef >= k. */
EfCostFit
scaling_fit_ef_cost(const ScalingSeries *series)
{
	Regression regression = {.term_count = 3};
	LinearFit fit;

	assert(series->step_count >= FINAL_STEP_COUNT);
	for (int i = series->step_count - FINAL_STEP_COUNT; i < series->step_count; i++)
	{
		const SizeStep *step = &series->steps[i];
		MeanCurves curves = scaling_average_curves(step, scaling_select_all_queries(series));

		for (int ef_index = ef_grid_count_points(series->k) - 1; ef_index < step->ef_count;
			 ef_index++)
			regression_add_point(&regression,
								 (double[]){1, log(ef_grid_get_ef(ef_index)), log(step->row_count)},
								 log(curves.distance_counts[ef_index]));
	}
	fit = regression_solve(&regression);
	return (EfCostFit){fit.coefficients[1], fit.coefficients[2], fit.r2};
}

/* Returns the mean increase of ln(median LID) per doubling, over the final steps. */
static double
compute_lid_growth(const ScalingSeries *series, QuerySample sample)
{
	const SizeStep *last = &series->steps[series->step_count - 1];

	assert(series->step_count >= FINAL_STEP_COUNT);
	return log(scaling_compute_median_lid(last, sample) /
			   scaling_compute_median_lid(last - (FINAL_STEP_COUNT - 1), sample)) /
		   (FINAL_STEP_COUNT - 1);
}

static Regime
classify_regime(ConfidenceInterval lid_growth)
{
	if (lid_growth.low > SPARSE_LID_GROWTH)
		return REGIME_SPARSE;
	return lid_growth.high < SPARSE_LID_GROWTH ? REGIME_DENSE : REGIME_UNDECIDED;
}

/* Computes bootstrap percentile intervals, by resampling the queries with replacement. */
ScalingUncertainty
scaling_estimate_uncertainty(const ScalingSeries *series, double recall, uint64_t seed)
{
	QuerySample sample = {host_alloc(series->query_count * sizeof(int)), series->query_count};
	double cost_exponents[BOOTSTRAP_SAMPLE_COUNT];
	double ef_exponents[BOOTSTRAP_SAMPLE_COUNT];
	double lid_growths[BOOTSTRAP_SAMPLE_COUNT];

	for (int i = 0; i < BOOTSTRAP_SAMPLE_COUNT; i++)
	{
		PowerLaw law;

		for (int j = 0; j < sample.count; j++)
			sample.query_indexes[j] = (int) (random_next(&seed) % series->query_count);
		law = scaling_fit_power_law(series, sample, recall);
		cost_exponents[i] = law.c;
		ef_exponents[i] = law.ef_exponent;
		lid_growths[i] = compute_lid_growth(series, sample);
	}
	host_free(sample.query_indexes);
	return (ScalingUncertainty){
		stats_compute_percentile_interval(cost_exponents, BOOTSTRAP_SAMPLE_COUNT),
		stats_compute_percentile_interval(ef_exponents, BOOTSTRAP_SAMPLE_COUNT),
		classify_regime(stats_compute_percentile_interval(lid_growths, BOOTSTRAP_SAMPLE_COUNT))};
}

const char *
scaling_get_regime_name(Regime regime)
{
	static const char *const names[] = {
		[REGIME_UNDECIDED] = "undecided", [REGIME_SPARSE] = "sparse", [REGIME_DENSE] = "dense"};

	assert(regime <= REGIME_DENSE);
	return names[regime];
}

/* seed is for the bootstrap that gives exponent_interval. */
EfGrowthModel
scaling_fit_ef_growth(const ScalingSeries *series, double recall, uint64_t seed)
{
	assert(series->step_count > 0);

	const SizeStep *last = &series->steps[series->step_count - 1];
	PowerLaw law = scaling_fit_power_law(series, scaling_select_all_queries(series), recall);

	return (EfGrowthModel){
		.k = series->k,
		.row_count = last->row_count,
		.unclamped_ef = scaling_find_step_operating_point(series, last, recall).unclamped_ef,
		.exponent = law.ef_exponent,
		.exponent_interval = scaling_estimate_uncertainty(series, recall, seed).ef_exponent,
		.ef_cost_fit = scaling_fit_ef_cost(series)};
}

/* An index scan cannot measure an ef below k, so that case extrapolates from the sample graph. */
static double
estimate_current_unclamped_ef(const EfGrowthModel *model, const EfEstimate *current)
{
	if (current->ef_search > model->k)
		return current->ef_search;
	return fmin(model->unclamped_ef *
					pow(current->row_count / model->row_count, fmax(model->exponent, 0)),
				model->k);
}

/*
 * Extrapolates current, a measurement of the index, to row_count.  The interval combines, as
 * independent errors in ln(ef), those of current, of the fitted exponent and of the model.
 */
EfEstimate
scaling_forecast_ef(const EfGrowthModel *model, const EfEstimate *current, double row_count)
{
	double log_growth = log(row_count / current->row_count);
	double margin = fmax(EXPONENT_MARGIN_FRACTION * model->exponent, MIN_EXPONENT_MARGIN);
	double exponent = fmin(fmax(model->exponent, 0) + (log_growth > 0 ? margin : 0), 1);
	double ef = estimate_current_unclamped_ef(model, current) * exp(log_growth * exponent);
	double fit_error = (model->exponent_interval.high - model->exponent_interval.low) / 2;
	double growth_error = log_growth * hypot(fit_error, EXPONENT_MODEL_ERROR);
	double low_error = hypot(growth_error, log(current->ef_search / current->interval.low));
	double high_error = hypot(growth_error, log(current->interval.high / current->ef_search));
	EfEstimate estimate = {
		.row_count = row_count,
		.ef_search = fmax(ef, model->k),
		.interval = {fmax(ef * exp(-low_error), model->k), fmax(ef * exp(high_error), model->k)}};

	estimate.distance_count =
		fmin(current->distance_count * exp(log_growth * fmax(model->ef_cost_fit.size_exponent, 0)) *
				 pow(estimate.ef_search / current->ef_search, model->ef_cost_fit.beta),
			 row_count);
	return estimate;
}
