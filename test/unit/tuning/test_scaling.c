/*
 * test_scaling.c
 *		Tests fits and forecasts on a simulated graph whose costs follow known power laws.
 */
#include "core/tuning/cost_model.h"
#include "core/tuning/scaling.h"
#include "unit.h"

constexpr int K = 10;
constexpr int QUERY_COUNT = 50;
constexpr int STEP_COUNT = 5;
constexpr int MEASURED_EF_COUNT = 26;

/* miss_rate = (ef / scale)^-MISS_EXPONENT, where scale is a power of row_count. */
constexpr double MISS_EXPONENT = 1.5;

/* distance_count = 30 * row_count^SIZE_EXPONENT * ef^BETA */
constexpr double SIZE_EXPONENT = 0.05;
constexpr double BETA = 0.8;

typedef struct GraphModel
{
	double scale; /* at 1,000 rows */
	double exponent;
	double lid_growth; /* relative increase per doubling of row_count */
	double noise;	   /* maximum relative deviation of a query's miss rate */
} GraphModel;

static double
compute_required_ef(const GraphModel *model, double row_count, double recall)
{
	return model->scale * pow(row_count / 1000, model->exponent) *
		   pow(1 - recall, -1 / MISS_EXPONENT);
}

static double
compute_cost(double row_count, double ef)
{
	return 30 * pow(row_count, SIZE_EXPONENT) * pow(ef, BETA);
}

/* LID increases with the query index. */
static SizeStep
create_step(const GraphModel *model, int doublings)
{
	SizeStep step = {1000 << doublings, MEASURED_EF_COUNT, NEW(QueryMeasurement, QUERY_COUNT)};

	for (int q = 0; q < QUERY_COUNT; q++)
	{
		QueryMeasurement *measurement = &step.measurements[q];
		double noise_factor = 1 + model->noise * random_signed();

		measurement->lid = (float) ((10 + q) * pow(1 + model->lid_growth, doublings));
		measurement->first_hit_distance_count = 50;
		for (int ef_index = 0; ef_index < step.ef_count; ef_index++)
		{
			measurement->miss_rates[ef_index] =
				(float) fmin(noise_factor * pow(ef_grid_get_ef(ef_index) /
													compute_required_ef(model, step.row_count, 0),
												-MISS_EXPONENT),
							 1);
			measurement->distance_counts[ef_index] =
				(float) compute_cost(step.row_count, ef_grid_get_ef(ef_index));
			measurement->read_counts[ef_index] = (float) (2 * ef_grid_get_ef(ef_index));
		}
	}
	return step;
}

static ScalingSeries
create_series(const GraphModel *model)
{
	ScalingSeries series = {K, QUERY_COUNT, STEP_COUNT};

	for (int s = 0; s < STEP_COUNT; s++)
		series.steps[s] = create_step(model, s);
	return series;
}

static void
free_series(ScalingSeries *series)
{
	for (int s = 0; s < STEP_COUNT; s++)
		free(series->steps[s].measurements);
}

static bool
is_relatively_close(double actual, double expected)
{
	return is_close(actual, expected, 1e-4 * fmax(fabs(expected), 1));
}

static void
test_step(void)
{
	GraphModel model = {4, 0.4};
	ScalingSeries series = create_series(&model);
	SizeStep *step = &series.steps[3];
	OperatingPoint point = scaling_find_step_operating_point(&series, step, 0.95);
	double ef = compute_required_ef(&model, 8000, 0.95);

	EXPECT(is_relatively_close(point.ef_search, ef) &&
			   is_relatively_close(point.distance_count, compute_cost(8000, ef)) &&
			   is_relatively_close(point.read_count, 2 * ef),
		   "%g, %g, %g", point.ef_search, point.distance_count, point.read_count);
	EXPECT(scaling_find_step_operating_point(&series, series.steps, 0.5).ef_search == K,
		   "clamped to k");
	EXPECT(isnan(scaling_find_step_operating_point(&series, step, 1 - 1e-9).distance_count),
		   "unreachable recall");
	EXPECT(is_relatively_close(scaling_compute_untuned_recall(&series, step, 0.95),
							   1 - 0.05 * pow(8, 0.4 * MISS_EXPONENT)),
		   "untuned");
	EXPECT(is_close(scaling_compute_exploration_fraction(&series, step, ef),
					1 - 50 / point.distance_count, 1e-3),
		   "exploration fraction");
	EXPECT(scaling_compute_median_lid(step, scaling_select_all_queries(&series)) == 34.5,
		   "median LID");

	for (int q = QUERY_COUNT * 4 / 5; q < QUERY_COUNT; q++)
		for (int ef_index = 0; ef_index < step->ef_count; ef_index++)
			step->measurements[q].miss_rates[ef_index] *= 2;
	EXPECT(is_relatively_close(scaling_compute_quintile_cost(&series, step, 0.95, false),
							   point.distance_count),
		   "lowest LID quintile");
	EXPECT(is_relatively_close(scaling_compute_quintile_cost(&series, step, 0.95, true),
							   compute_cost(8000, compute_required_ef(&model, 8000, 0.975))),
		   "highest LID quintile");
	free_series(&series);
	end_test("a step gives the cost of a target recall");
}

static void
test_power_laws(void)
{
	/* At recall 0.95, these scales clamp ef to k in no step, two steps and all steps. */
	static const double scales[] = {4, 0.9, 0.3};

	for (int i = 0; i < lengthof(scales); i++)
	{
		ScalingSeries series = create_series(&(GraphModel){scales[i], 0.4});
		PowerLaw fit = scaling_fit_power_law(&series, scaling_select_all_queries(&series), 0.95);
		EfCostFit ef_cost_fit = scaling_fit_ef_cost(&series);
		bool is_clamped = i == 2;

		EXPECT(fit.includes_clamped_steps == is_clamped, "scale %g", scales[i]);
		EXPECT(is_relatively_close(fit.c, SIZE_EXPONENT + (is_clamped ? 0 : 0.4 * BETA)), "c = %g",
			   fit.c);
		EXPECT(is_relatively_close(fit.r2, 1) && fit.r2_logarithmic < fit.r2, "%g, %g", fit.r2,
			   fit.r2_logarithmic);
		EXPECT(is_relatively_close(fit.ef_exponent, 0.4), "%g", fit.ef_exponent);
		EXPECT(is_relatively_close(ef_cost_fit.beta, BETA) &&
				   is_relatively_close(ef_cost_fit.size_exponent, SIZE_EXPONENT),
			   "%g, %g", ef_cost_fit.beta, ef_cost_fit.size_exponent);
		free_series(&series);
	}
	end_test("the fits recover the exponents, and omit clamped steps");
}

static void
test_uncertainty(void)
{
	int covered_count = 0;

	for (int i = 0; i < 40; i++)
	{
		ScalingSeries series = create_series(&(GraphModel){4, 0.4, i % 2 ? 0.05 : 0, 0.9});
		ScalingUncertainty uncertainty = scaling_estimate_uncertainty(&series, 0.95, i);

		covered_count += uncertainty.c.low < SIZE_EXPONENT + 0.4 * BETA &&
						 SIZE_EXPONENT + 0.4 * BETA < uncertainty.c.high;
		EXPECT(uncertainty.c.high - uncertainty.c.low < 0.1, "[%g, %g]", uncertainty.c.low,
			   uncertainty.c.high);
		EXPECT(uncertainty.regime == (i % 2 ? REGIME_SPARSE : REGIME_DENSE), "%s",
			   scaling_get_regime_name(uncertainty.regime));
		free_series(&series);
	}
	EXPECT(covered_count >= 34, "%d of 40", covered_count);
	end_test("the bootstrap interval covers c, and the regime is classified");
}

static void
test_forecast(void)
{
	/* The index is larger than the sample graph, and needs 1.5 times its ef. */
	GraphModel index_model = {6, 0.4};
	ScalingSeries series = create_series(&(GraphModel){4, 0.4});
	EfGrowthModel growth_model = scaling_fit_ef_growth(&series, 0.95, 0);
	double ef = compute_required_ef(&index_model, 1e5, 0.95);
	EfEstimate current = {1e5, ef, {ef, ef}, compute_cost(1e5, ef)};

	for (int decades = -1; decades <= 2; decades++)
	{
		double row_count = 1e5 * pow(10, decades);
		EfEstimate forecast = scaling_forecast_ef(&growth_model, &current, row_count);
		double expected = compute_required_ef(&index_model, row_count, 0.95);

		EXPECT(forecast.ef_search > 0.999 * expected &&
				   forecast.ef_search < 1.001 * pow(1.2, abs(decades)) * expected,
			   "%g for %g", forecast.ef_search, expected);
		EXPECT(decades == 0 ||
				   (forecast.interval.low < expected && expected < forecast.interval.high),
			   "[%g, %g]", forecast.interval.low, forecast.interval.high);
		EXPECT(is_relatively_close(forecast.distance_count,
								   compute_cost(row_count, forecast.ef_search)),
			   "%g", forecast.distance_count);
	}
	EXPECT(scaling_forecast_ef(&growth_model, &current, 1).ef_search == K, "clamped to k");
	free_series(&series);
	end_test("a forecast extrapolates from the index, with an upward margin");
}

/* The exponent of ef depends on the options, and insertion cost follows the paper's Eq. 4. */
static ScalingSeries
create_series_for_options(CostModelOptions options)
{
	double log_m = log(options.max_degree);
	double log_ef = log(options.ef_construction);
	ScalingSeries series = create_series(&(GraphModel){4, 1 - 0.05 * log_ef - 0.1 * log_m});

	for (SizeStep *step = series.steps; step < series.steps + STEP_COUNT; step++)
		step->build_counts.distance_count =
			step->row_count *
			exp(3.5 + 0.7 * log_ef + (-0.03 + 0.04 * log_m) * log(step->row_count));
	return series;
}

static void
test_cost_model(void)
{
	static const CostModelOptions option_sets[] = {{16, 50}, {16, 200}, {64, 50}, {32, 100}};
	CostModelSums sums = cost_model_create_sums();
	CostModel model;

	for (int i = 0; i < lengthof(option_sets); i++)
	{
		ScalingSeries series = create_series_for_options(option_sets[i]);

		cost_model_add_series(&sums, option_sets[i], &series, (double[]){0.9, 0.99}, 2);
		free_series(&series);
	}
	model = cost_model_solve(&sums);
	EXPECT(is_relatively_close(model.c0, SIZE_EXPONENT + BETA) &&
			   is_relatively_close(model.alpha, 0) &&
			   is_relatively_close(model.gamma1, 0.05 * BETA) &&
			   is_relatively_close(model.gamma2, 0.1 * BETA),
		   "%g, %g, %g, %g", model.c0, model.alpha, model.gamma1, model.gamma2);
	EXPECT(is_relatively_close(model.beta, BETA), "%g", model.beta);
	EXPECT(is_relatively_close(model.kappa, 3.5) && is_relatively_close(model.beta_build, 0.7) &&
			   is_relatively_close(model.c0_build, -0.03) &&
			   is_relatively_close(model.gamma2_build, 0.04),
		   "%g, %g, %g, %g", model.kappa, model.beta_build, model.c0_build, model.gamma2_build);
	end_test("the cost model recovers its coefficients");
}

int
main(void)
{
	test_step();
	test_power_laws();
	test_uncertainty();
	test_forecast();
	test_cost_model();
	return finish_tests();
}
