/*
 * advise.c
 *		vsearch_cost_model() and vsearch_advise(), which measure one sample graph for each
 *		combination of m and ef_construction.  vsearch_advise() also chooses bits for each.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "utils/float.h"

#include "core/tuning/cost_model.h"
#include "engine/graph/store.h"
#include "functions/arguments.h"
#include "functions/result.h"
#include "functions/sample_graph.h"

/* Values per option by default: half the index's value, that value, and twice that value. */
constexpr int DEFAULT_VALUE_COUNT = 3;

/* Combinations of option values.  Bounds the run time, because each builds a sample graph. */
constexpr int MAX_GRID_SIZE = 100;

/* The cost of modifying and WAL-logging a page, in node reads. */
constexpr double READS_PER_WRITE = 10;

/* The cost of fetching a row and computing its distance, in node reads. */
constexpr double READS_PER_RECHECK = 2;

/* The cost of reading a page from an SSD, in reads of a cached node. */
constexpr double READS_PER_CACHE_MISS = 40;

/* The values of the option bits. */
static const int code_widths[] = {MAX_CODE_BITS, 8, MIN_CODE_BITS};

/* Subtracted from ef before ceil(), so that rounding error does not raise an integer by 1. */
constexpr double EF_ROUNDING_TOLERANCE = 1e-6;

/* The k at which vsearch_cost_model() measures recall; the default k of the other functions. */
constexpr int COST_MODEL_K = 10;

/* The position of an argument that the SQL function does not have. */
constexpr int NO_ARGUMENT = -1;

/* The values to measure for one option. */
typedef struct OptionValues
{
	int *values;
	int count;
} OptionValues;

typedef struct OptionGrid
{
	GraphOptions current_options;
	OptionValues m;
	OptionValues ef_construction;
} OptionGrid;

typedef struct Advice
{
	GraphOptions options;
	double ef_search;
	double query_cost;
	double insertion_cost;
	double total_cost;
	double bytes;
} Advice;

/* Return the distinct values among half, once and twice current_value, clamped to the range. */
static OptionValues
make_default_values(int current_value, int min_value, int max_value)
{
	OptionValues option_values = {palloc(DEFAULT_VALUE_COUNT * sizeof(int))};
	int candidates[DEFAULT_VALUE_COUNT] = {Max(current_value / 2, min_value), current_value,
										   Min(current_value * 2, max_value)};

	Assert(min_value <= max_value);
	for (int i = 0; i < DEFAULT_VALUE_COUNT; i++)
		if (i == 0 || candidates[i] != candidates[i - 1])
			option_values.values[option_values.count++] = candidates[i];
	return option_values;
}

/* Return the values in the array argument at position, or the defaults if it is NULL or absent. */
static OptionValues
get_option_values(FunctionCallInfo fcinfo, int position, const char *name, int current_value,
				  int min_value, int max_value)
{
	OptionValues option_values = {0};

	if (position != NO_ARGUMENT)
		option_values.count = argument_get_int_array(fcinfo, position, name, min_value, max_value,
													 &option_values.values);
	if (option_values.count == 0)
		return make_default_values(current_value, min_value, max_value);
	for (int i = 1; i < option_values.count; i++)
		if (option_values.values[i] != option_values.values[0])
			return option_values;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must contain at least two distinct values", name)));
}

/*
 * Create the grid from the arguments at m_position and ef_position.  Also adjusts
 * experiment_options: max_degree becomes the largest in the grid, and max_queries is halved
 * because every graph of the grid runs all queries.
 */
static OptionGrid
create_grid(FunctionCallInfo fcinfo, int m_position, int ef_position, GraphOptions current,
			ExperimentOptions *experiment_options)
{
	OptionGrid grid = {
		current,
		get_option_values(fcinfo, m_position, "m", current.m, MIN_DEGREE / current.edges_per_m,
						  MAX_DEGREE / current.edges_per_m),
		get_option_values(fcinfo, ef_position, "ef_construction", current.policy.ef_construction,
						  MIN_EF_CONSTRUCTION, MAX_EF_CONSTRUCTION)};

	if (grid.m.count * grid.ef_construction.count > MAX_GRID_SIZE)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("m and ef_construction give %d combinations, at most %d are allowed",
							   grid.m.count * grid.ef_construction.count, MAX_GRID_SIZE)));
	for (int i = 0; i < grid.m.count; i++)
		experiment_options->max_degree =
			Max(experiment_options->max_degree, grid.m.values[i] * current.edges_per_m);
	experiment_options->max_queries /= 2;
	return grid;
}

static int
get_grid_size(const OptionGrid *grid)
{
	return grid->m.count * grid->ef_construction.count;
}

/* Return the index's options with m and ef_construction set to combination grid_index. */
static GraphOptions
get_grid_options(const OptionGrid *grid, int grid_index)
{
	GraphOptions options = grid->current_options;

	Assert(grid_index >= 0 && grid_index < get_grid_size(grid));
	options.m = grid->m.values[grid_index / grid->ef_construction.count];
	options.policy.ef_construction =
		grid->ef_construction.values[grid_index % grid->ef_construction.count];
	return options;
}

static CostModelOptions
make_cost_model_options(const GraphOptions *options)
{
	return (CostModelOptions){options_get_max_degree(options), options->policy.ef_construction};
}

PG_FUNCTION_INFO_V1(vsearch_cost_model);

Datum
vsearch_cost_model(PG_FUNCTION_ARGS)
{
	static const double recalls[] = {0.9, 0.95, 0.975, 0.99};
	KnnIndex target = knn_open_graph_index(argument_get_oid(fcinfo, 0, "index"));
	ExperimentOptions experiment_options =
		experiment_make_options(&target, COST_MODEL_K, InvalidOid, argument_get_seed(fcinfo, 5));
	OptionGrid grid =
		create_grid(fcinfo, 1, 2, *graph_get_options(&target.options), &experiment_options);
	CostModelSums sums = cost_model_create_sums();
	ResultWriter writer = result_begin_rows(fcinfo);
	CostModel model;
	ScalingExperiment experiment;

	experiment_options.max_rows = experiment_get_max_rows_argument(fcinfo, 3);
	experiment_options.reference_mode = DatumGetBool(argument_get_required(fcinfo, 4, "textbook"));
	experiment_add_recall_target(&experiment_options, recalls[lengthof(recalls) - 1]);
	experiment = experiment_create(&target, experiment_options);
	for (int i = 0; i < get_grid_size(&grid); i++)
	{
		GraphOptions options = get_grid_options(&grid, i);
		ScalingSeries series = sample_graph_measure_series(&experiment, &options);

		cost_model_add_series(&sums, make_cost_model_options(&options), &series, recalls,
							  lengthof(recalls));
		sample_graph_free_series(&series);
	}
	model = cost_model_solve(&sums);
	RESULT_ADD_NUMBERS(&writer, model.c0, model.alpha, model.gamma1, model.gamma2, model.beta,
					   model.kappa, model.beta_build, model.c0_build, model.gamma2_build,
					   model.r2_c, model.r2_beta, model.r2_build);
	return writer.return_value;
}

/* The fitted models and the workload from which an Advice is computed. */
typedef struct AdviceInput
{
	const ScalingExperiment *experiment;
	OperationCostModel cost_model;
	double ef_ratio; /* ef of the index / ef of a sample graph of the same size */
	double beta;	 /* in cost ~ ef^beta; the mean over the grid */
	double row_count;
	double inserts_per_query;

	/* The work at each of code_widths, at the index's m and ef_construction. */
	OperatingPoint width_points[lengthof(code_widths)];
	OperatingPoint current_point; /* the one for the index's width */
} AdviceInput;

/* Return the work that the largest graph of series needs to reach recall. */
static OperatingPoint
find_last_operating_point(const ScalingSeries *series, double recall)
{
	MeanCurves curves = scaling_average_curves(&series->steps[series->step_count - 1],
											   scaling_select_all_queries(series));

	return scaling_find_operating_point(&curves, 1, recall);
}

/* Set input's width_points.  measure_grid() must have set current_point. */
static void
measure_code_widths(AdviceInput *input, const GraphOptions *current_options, double recall)
{
	for (size_t i = 0; i < lengthof(code_widths); i++)
	{
		GraphOptions options = *current_options;
		ScalingSeries series;

		input->width_points[i] = input->current_point;
		if (code_widths[i] == current_options->code_bits)
			continue;
		options.code_bits = code_widths[i];
		series = sample_graph_measure_series(input->experiment, &options);
		input->width_points[i] = find_last_operating_point(&series, recall);
		sample_graph_free_series(&series);
	}
}

/*
 * Measure a sample graph for each combination in grid, and set input's cost_model, beta,
 * current_point and ef_ratio.  current is the measured ef at which the index reaches recall.
 */
static void
measure_grid(AdviceInput *input, const OptionGrid *grid, const EfEstimate *current, double recall)
{
	const ScalingExperiment *experiment = input->experiment;
	double predicted_ef;

	Assert(input->beta == 0);
	for (int i = 0; i < get_grid_size(grid); i++)
	{
		GraphOptions options = get_grid_options(grid, i);
		ScalingSeries series = sample_graph_measure_series(experiment, &options);

		operation_cost_add_series(&input->cost_model, make_cost_model_options(&options), &series,
								  recall);
		input->beta += scaling_fit_ef_cost(&series).beta / get_grid_size(grid);
		if (options.m == grid->current_options.m &&
			options.policy.ef_construction == grid->current_options.policy.ef_construction)
			input->current_point = find_last_operating_point(&series, recall);
		sample_graph_free_series(&series);
	}
	predicted_ef =
		operation_cost_predict(&input->cost_model, make_cost_model_options(&grid->current_options),
							   current->row_count)
			.ef;
	input->ef_ratio = current->ef_search / (current->ef_search > experiment->options.k
												? predicted_ef
												: fmax(predicted_ef, experiment->options.k));
}

/* Return the mean cost of the cache misses of one page access, in an index of the given size. */
static double
estimate_miss_cost(double bytes)
{
	return READS_PER_CACHE_MISS * fmax(1 - (double) effective_cache_size * BLCKSZ / bytes, 0);
}

/*
 * Predict the costs and size of the index with options, whose code width has width_point.  The unit
 * of cost is a read of one cached node of the existing index.  Half of the time of such a read is
 * assumed to be proportional to the node size.
 */
static Advice
compute_advice(const AdviceInput *input, GraphOptions options, const OperatingPoint *width_point)
{
	const ScalingExperiment *experiment = input->experiment;
	NodeLayout layout = experiment_get_node_layout(experiment, &options);
	NodeLayout current_layout =
		experiment_get_node_layout(experiment, graph_get_options(&experiment->target->options));
	double bytes = input->row_count * graph_estimate_bytes_per_node(&layout) *
				   (options.policy.is_layered ? layout.max_degree / (layout.max_degree - 1.0) : 1);
	double miss_cost = estimate_miss_cost(bytes);
	double read_cost = (1 + (double) layout.size / (double) current_layout.size) / 2 + miss_cost;
	OperationCosts costs = operation_cost_predict(
		&input->cost_model, make_cost_model_options(&options), input->row_count);
	Advice advice = {.options = options, .bytes = bytes};

	if (options.code_bits != current_layout.quantizer.storage_bits)
	{
		costs.ef *= width_point->unclamped_ef / input->current_point.unclamped_ef;
		costs.query_reads *= width_point->read_count / input->current_point.read_count;
	}
	advice.ef_search =
		ceil(fmax(costs.ef * input->ef_ratio - EF_ROUNDING_TOLERANCE, experiment->options.k));
	advice.query_cost =
		read_cost * fmin(costs.query_reads * pow(advice.ef_search / costs.ef, input->beta),
						 input->row_count) +
		(READS_PER_RECHECK + miss_cost) * graph_estimate_recheck_count(experiment->target->metric,
																	   options.code_bits,
																	   experiment->options.k);
	advice.insertion_cost =
		read_cost * costs.insert_reads + READS_PER_WRITE * (costs.insert_writes + 1);
	advice.total_cost = advice.query_cost + input->inserts_per_query * advice.insertion_cost;
	return advice;
}

/* Return the advice for options with the code width that costs least.  A NaN cost never wins. */
static Advice
choose_code_width(const AdviceInput *input, GraphOptions options)
{
	Advice best = compute_advice(input, options, &input->current_point);

	for (size_t i = 0; i < lengthof(code_widths); i++)
	{
		Advice advice;

		options.code_bits = code_widths[i];
		advice = compute_advice(input, options, &input->width_points[i]);
		if (advice.total_cost < best.total_cost)
			best = advice;
	}
	return best;
}

static int
compare_advice(const void *left, const void *right)
{
	return float8_cmp_internal(((const Advice *) left)->total_cost,
							   ((const Advice *) right)->total_cost);
}

static void
add_advice_row(ResultWriter *writer, const ScalingExperiment *experiment, const Advice *advice,
			   double recall)
{
	const KnnIndex *target = experiment->target;
	const GraphOptions *options = &advice->options;
	const char *bits_clause =
		options->code_bits == graph_get_options(&target->options)->code_bits &&
				options->code_bits ==
					graph_get_default_code_bits(target->metric, experiment->rows.dims)
			? ""
			: psprintf("bits = %d, ", options->code_bits);

	RESULT_ADD_NUMBERS(writer, options->m, options->policy.ef_construction, advice->ef_search,
					   advice->query_cost, advice->insertion_cost, advice->total_cost,
					   advice->bytes);
	result_add_text(
		writer, knn_build_alter_sql(
					target,
					psprintf("%sm = %d, ef_construction = %d, target_recall = %.9g, ef_search = 0",
							 bits_clause, options->m, options->policy.ef_construction, recall),
					true));
}

PG_FUNCTION_INFO_V1(vsearch_advise);

Datum
vsearch_advise(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_graph_index(argument_get_oid(fcinfo, 0, "index"));
	double recall = DatumGetFloat8(argument_get_required(fcinfo, 2, "target_recall"));
	ExperimentOptions experiment_options =
		experiment_make_options(&target, argument_get_int(fcinfo, 4, "k", 1, MAX_EXPERIMENT_K),
								argument_get_relation(fcinfo, 6), argument_get_seed(fcinfo, 7));
	OptionGrid grid = create_grid(fcinfo, NO_ARGUMENT, NO_ARGUMENT,
								  *graph_get_options(&target.options), &experiment_options);
	Advice advice[DEFAULT_VALUE_COUNT * DEFAULT_VALUE_COUNT];
	ScalingExperiment experiment;
	AdviceInput input = {.experiment = &experiment,
						 .cost_model = operation_cost_create_model(),
						 .row_count = argument_get_row_count(fcinfo, 1),
						 .inserts_per_query =
							 DatumGetFloat8(argument_get_required(fcinfo, 3, "inserts_per_query"))};
	ResultWriter writer = result_begin_rows(fcinfo);
	EfEstimate current;

	if (!(input.inserts_per_query >= 0) || isinf(input.inserts_per_query))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("inserts_per_query must be finite and not negative")));
	experiment_options.max_rows = experiment_get_max_rows_argument(fcinfo, 5);
	experiment_add_recall_target(&experiment_options, recall);
	current = experiment_measure_current_ef(&target, &experiment_options);
	input.row_count = input.row_count > 0 ? input.row_count : current.row_count;
	experiment = experiment_create(&target, experiment_options);
	Assert((size_t) get_grid_size(&grid) <= lengthof(advice));
	measure_grid(&input, &grid, &current, recall);
	measure_code_widths(&input, &grid.current_options, recall);

	for (int i = 0; i < get_grid_size(&grid); i++)
		advice[i] = choose_code_width(&input, get_grid_options(&grid, i));
	qsort(advice, get_grid_size(&grid), sizeof(Advice), compare_advice);
	for (int i = 0; i < get_grid_size(&grid); i++)
		add_advice_row(&writer, &experiment, &advice[i], recall);
	return writer.return_value;
}
