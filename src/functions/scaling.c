/*
 * scaling.c
 *		vsearch_scaling(), vsearch_scaling_fit() and vsearch_recommend_ef(), which measure and
 *		extrapolate how the search cost of a graph index grows with its row count.
 */
#include "postgres.h"

#include <math.h>

#include "functions/arguments.h"
#include "functions/result.h"
#include "functions/sample_graph.h"

typedef struct ScalingResult
{
	double *recalls;
	int recall_count;
	uint64 seed;
	ScalingSeries series;
} ScalingResult;

/*
 * Run the experiment for vsearch_scaling() or vsearch_scaling_fit(), whose arguments are the same.
 */
static ScalingResult
run_experiment(FunctionCallInfo fcinfo)
{
	KnnIndex target = knn_open_graph_index(argument_get_oid(fcinfo, 0, "index"));
	ExperimentOptions experiment_options =
		experiment_make_options(&target, argument_get_int(fcinfo, 2, "k", 1, MAX_EXPERIMENT_K),
								argument_get_relation(fcinfo, 5), argument_get_seed(fcinfo, 6));
	ScalingResult result = {.seed = experiment_options.seed};
	ScalingExperiment experiment;

	experiment_options.max_rows = experiment_get_max_rows_argument(fcinfo, 3);
	experiment_options.reference_mode = DatumGetBool(argument_get_required(fcinfo, 4, "textbook"));
	result.recall_count = argument_get_float_array(fcinfo, 1, "recalls", &result.recalls);
	for (int i = 0; i < result.recall_count; i++)
		experiment_add_recall_target(&experiment_options, result.recalls[i]);
	experiment = experiment_create(&target, experiment_options);
	result.series = sample_graph_measure_series(&experiment, graph_get_options(&target.options));
	return result;
}

PG_FUNCTION_INFO_V1(vsearch_scaling);

Datum
vsearch_scaling(PG_FUNCTION_ARGS)
{
	ScalingResult result = run_experiment(fcinfo);
	const ScalingSeries *series = &result.series;
	ResultWriter writer = result_begin_rows(fcinfo);

	for (const SizeStep *step = series->steps; step < series->steps + series->step_count; step++)
		for (int i = 0; i < result.recall_count; i++)
		{
			double recall = result.recalls[i];
			OperatingPoint point = scaling_find_step_operating_point(series, step, recall);

			RESULT_ADD_NUMBERS(&writer, step->row_count, recall, point.ef_search,
							   point.distance_count, point.read_count,
							   scaling_compute_exploration_fraction(series, step, point.ef_search),
							   scaling_compute_median_lid(step, scaling_select_all_queries(series)),
							   scaling_compute_quintile_cost(series, step, recall, false),
							   scaling_compute_quintile_cost(series, step, recall, true),
							   scaling_compute_untuned_recall(series, step, recall),
							   step->build_counts.distance_count);
		}
	return writer.return_value;
}

PG_FUNCTION_INFO_V1(vsearch_scaling_fit);

Datum
vsearch_scaling_fit(PG_FUNCTION_ARGS)
{
	ScalingResult result = run_experiment(fcinfo);
	const ScalingSeries *series = &result.series;
	ResultWriter writer = result_begin_rows(fcinfo);

	for (int i = 0; i < result.recall_count; i++)
	{
		double recall = result.recalls[i];
		PowerLaw law = scaling_fit_power_law(series, scaling_select_all_queries(series), recall);
		ScalingUncertainty uncertainty = scaling_estimate_uncertainty(series, recall, result.seed);

		if (law.includes_clamped_steps)
			ereport(
				NOTICE,
				(errmsg("recall %g needs more than ef_search = k at too few sizes", recall),
				 errdetail(
					 "The exponent c is fitted to all sizes, and underestimates future growth.")));
		RESULT_ADD_NUMBERS(&writer, recall, law.c, fmin(uncertainty.c.low, law.c),
						   fmax(uncertainty.c.high, law.c), scaling_fit_ef_cost(series).beta,
						   law.r2, law.r2_logarithmic);
		result_add_text(&writer, scaling_get_regime_name(uncertainty.regime));
	}
	return writer.return_value;
}

PG_FUNCTION_INFO_V1(vsearch_recommend_ef);

Datum
vsearch_recommend_ef(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_graph_index(argument_get_oid(fcinfo, 0, "index"));
	double recall = DatumGetFloat8(argument_get_required(fcinfo, 1, "target_recall"));
	double row_count = argument_get_row_count(fcinfo, 2);
	ExperimentOptions experiment_options =
		experiment_make_options(&target, argument_get_int(fcinfo, 3, "k", 1, MAX_EXPERIMENT_K),
								argument_get_relation(fcinfo, 4), argument_get_seed(fcinfo, 5));
	ResultWriter writer = result_begin_rows(fcinfo);
	EfEstimate ef_estimate;
	bool is_measured;

	experiment_add_recall_target(&experiment_options, recall);
	ef_estimate = experiment_measure_current_ef(&target, &experiment_options);
	is_measured = row_count == 0 || row_count == ef_estimate.row_count;
	if (!is_measured)
	{
		ScalingExperiment experiment = experiment_create(&target, experiment_options);
		ScalingSeries series =
			sample_graph_measure_series(&experiment, graph_get_options(&target.options));
		EfGrowthModel ef_model = scaling_fit_ef_growth(&series, recall, experiment_options.seed);

		is_measured = row_count >= series.steps[0].row_count && row_count <= ef_estimate.row_count;
		ef_estimate = scaling_forecast_ef(&ef_model, &ef_estimate, row_count);
	}
	RESULT_ADD_NUMBERS(&writer, ef_estimate.row_count, ceil(ef_estimate.ef_search),
					   floor(ef_estimate.interval.low), ceil(ef_estimate.interval.high),
					   ef_estimate.distance_count);
	result_add_text(&writer, is_measured ? "measured" : "extrapolated");
	result_add_text(&writer,
					ef_estimate.ef_search <= MAX_EF_SEARCH
						? psprintf("SET vsearch.ef_search = %.0f;", ceil(ef_estimate.ef_search))
						: psprintf("SET vsearch.target_recall = %.9g;", recall));
	return writer.return_value;
}
