/*
 * cost_model.c
 *		Fits query and insertion costs to max_degree, ef_construction and the row count.
 *
 * The input is one ScalingSeries per graph, whose steps are measurements at doubling row counts.
 * cost_model.h gives the equations that define c0, alpha, beta, gamma1, gamma2 and kappa.
 */
#include "core/tuning/cost_model.h"

#include <assert.h>
#include <math.h>

/* The regression terms of an OperationCostModel: the intercept and three logarithms. */
constexpr int OPERATION_TERM_COUNT = 4;

/*
 * An OperationCostModel is fitted to this many steps, those with the largest row counts.  With
 * fewer rows, a graph with a high max_degree has recall 1 at the lowest ef_search, which does not
 * predict its cost with more rows.
 */
constexpr int FITTED_STEP_COUNT = 2;

CostModelSums
cost_model_create_sums(void)
{
	return (CostModelSums){.query_exponent.term_count = 4, .build_cost.term_count = 4};
}

/*
 * Adds the series of a graph built with options.  query_exponent gets one data point per element of
 * recalls: the exponent c in distance_count ~ row_count^c.  build_cost gets one per step.
 */
void
cost_model_add_series(CostModelSums *sums, CostModelOptions options, const ScalingSeries *series,
					  const double *recalls, int recall_count)
{
	double log_max_degree = log(options.max_degree);
	double log_ef_construction = log(options.ef_construction);
	EfCostFit ef_cost_fit = scaling_fit_ef_cost(series);

	for (int i = 0; i < recall_count; i++)
		regression_add_point(
			&sums->query_exponent,
			(double[]){1, -log(1 - recalls[i]), -log_ef_construction, -log_max_degree},
			scaling_fit_power_law(series, scaling_select_all_queries(series), recalls[i]).c);
	for (int i = 0; i < series->step_count; i++)
	{
		const SizeStep *step = &series->steps[i];
		double log_row_count = log(step->row_count);

		regression_add_point(
			&sums->build_cost,
			(double[]){1, log_ef_construction, log_row_count, log_max_degree * log_row_count},
			log(step->build_counts.distance_count / step->row_count));
	}
	sums->beta_sum += ef_cost_fit.beta;
	sums->beta_r2_sum += ef_cost_fit.r2;
	sums->graph_count++;
}

CostModel
cost_model_solve(const CostModelSums *sums)
{
	LinearFit exponent_fit = regression_solve(&sums->query_exponent);
	LinearFit build_fit = regression_solve(&sums->build_cost);

	assert(sums->graph_count > 0);
	return (CostModel){.c0 = exponent_fit.coefficients[0],
					   .alpha = exponent_fit.coefficients[1],
					   .gamma1 = exponent_fit.coefficients[2],
					   .gamma2 = exponent_fit.coefficients[3],
					   .r2_c = exponent_fit.r2,
					   .beta = sums->beta_sum / sums->graph_count,
					   .r2_beta = sums->beta_r2_sum / sums->graph_count,
					   .kappa = build_fit.coefficients[0],
					   .beta_build = build_fit.coefficients[1],
					   .c0_build = build_fit.coefficients[2],
					   .gamma2_build = build_fit.coefficients[3],
					   .r2_build = build_fit.r2};
}

/* Writes per insert do not depend on the row count, so their regression omits ln(row_count). */
OperationCostModel
operation_cost_create_model(void)
{
	return (OperationCostModel){.ef.term_count = OPERATION_TERM_COUNT,
								.query_reads.term_count = OPERATION_TERM_COUNT,
								.insert_reads.term_count = OPERATION_TERM_COUNT,
								.insert_writes.term_count = OPERATION_TERM_COUNT - 1};
}

static void
compute_regression_terms(CostModelOptions options, double row_count,
						 double terms[OPERATION_TERM_COUNT])
{
	terms[0] = 1;
	terms[1] = log(options.max_degree);
	terms[2] = log(options.ef_construction);
	terms[3] = log(row_count);
}

/* Adds the last FITTED_STEP_COUNT steps of the series of a graph built with options. */
void
operation_cost_add_series(OperationCostModel *model, CostModelOptions options,
						  const ScalingSeries *series, double recall)
{
	assert(series->step_count > FITTED_STEP_COUNT);
	for (int i = series->step_count - FITTED_STEP_COUNT; i < series->step_count; i++)
	{
		const SizeStep *step = &series->steps[i];
		const SizeStep *previous = step - 1;
		double insert_count = step->row_count - previous->row_count;
		double read_count = step->build_counts.read_count - previous->build_counts.read_count;
		double write_count = step->build_counts.write_count - previous->build_counts.write_count;
		MeanCurves curves = scaling_average_curves(step, scaling_select_all_queries(series));
		OperatingPoint point = scaling_find_operating_point(&curves, 1, recall);
		double terms[OPERATION_TERM_COUNT];

		compute_regression_terms(options, step->row_count, terms);
		regression_add_point(&model->ef, terms, log(point.unclamped_ef));
		regression_add_point(&model->query_reads, terms, log(point.read_count));

		/* Insertion costs are averaged between two steps: use their geometric mean row count. */
		compute_regression_terms(options, sqrt(step->row_count * previous->row_count), terms);
		regression_add_point(&model->insert_reads, terms, log(read_count / insert_count));
		regression_add_point(&model->insert_writes, terms, log(write_count / insert_count));
	}
}

static double
solve_and_predict(const Regression *regression, const double *terms)
{
	LinearFit fit = regression_solve(regression);

	return exp(regression_predict(&fit, terms));
}

OperationCosts
operation_cost_predict(const OperationCostModel *model, CostModelOptions options, double row_count)
{
	double terms[OPERATION_TERM_COUNT];

	compute_regression_terms(options, row_count, terms);
	return (OperationCosts){solve_and_predict(&model->ef, terms),
							solve_and_predict(&model->query_reads, terms),
							solve_and_predict(&model->insert_reads, terms),
							solve_and_predict(&model->insert_writes, terms)};
}
