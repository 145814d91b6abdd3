/*
 * experiment.c
 *		Samples the rows and queries of a scaling experiment, and computes the exact results at
 *		each graph size.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "core/tuning/statistics.h"
#include "core/util/host.h"
#include "functions/arguments.h"
#include "functions/experiment.h"
#include "functions/largest_group.h"
#include "page/metapage.h"

/* Sizes beyond the MIN_SIZE_STEPS largest need this many rows; smaller graphs are atypical. */
constexpr int MIN_EXTRA_STEP_ROWS = 1000;

/*
 * The default sample size.  A larger sample needs less extrapolation, but takes longer to insert.
 */
constexpr int DEFAULT_MAX_ROWS = 200000;

/*
 * Queries per graph size and on the actual index.  Higher counts give narrower confidence
 * intervals, but take longer.
 */
constexpr int SAMPLE_GRAPH_QUERY_COUNT = 1500;
constexpr int EVALUATION_QUERY_COUNT = 2000;

/* At most one sampled row in this many becomes a query, so that small tables keep most rows. */
constexpr int ROWS_PER_HELD_OUT_QUERY = 8;

/* The fraction of maintenance_work_mem for the queries.  The rows and graph use the rest. */
constexpr double QUERY_MEMORY_FRACTION = 0.25;

/* A target recall is measurable only if it allows this many missed rows over all queries. */
constexpr double MIN_ALLOWED_MISSES = 2;

/* Absorbs the rounding error of 1 - recall in the comparison with MIN_ALLOWED_MISSES. */
constexpr double MISS_COUNT_TOLERANCE = 1e-9;

/* The fraction of the queries that must have neighbors at distinct distances for a useful fit. */
constexpr double MIN_USABLE_QUERY_FRACTION = 0.25;

/* Memory estimates per row: nodes of the upper levels, and bytes of the per-row arrays. */
constexpr int ROWS_PER_UPPER_NODE = 8;
constexpr int ROW_OVERHEAD_BYTES = 64;

/* Return the number of exact neighbors per query that the ground truth and LID require. */
static int
get_neighbor_count(const ExperimentOptions *experiment_options)
{
	return Max(ground_truth_get_stride(experiment_options->k), LID_NEIGHBOR_COUNT);
}

/* Return an upper bound on the step_count that choose_step_sizes() sets. */
static int
get_max_step_count(const ExperimentOptions *experiment_options)
{
	return Max((int) log2((double) experiment_options->max_rows / MIN_EXTRA_STEP_ROWS) + 1,
			   MIN_SIZE_STEPS);
}

/* SampleLimit callback: the memory for one query's exact searches and measurements. */
static size_t
get_bytes_per_query(const void *arg, int dims)
{
	const ScalingExperiment *experiment = arg;
	size_t search_count =
		lid_get_metric(experiment->target->metric) != experiment->target->metric ? 2 : 1;

	return search_count * exact_knn_get_bytes_per_query(experiment->target->metric, dims,
														get_neighbor_count(&experiment->options)) +
		   get_max_step_count(&experiment->options) *
			   (sizeof(QueryMeasurement) +
				(ground_truth_get_stride(experiment->options.k) + 1) * sizeof(int));
}

/* SampleLimit callback: the memory for one row in a sample graph, at the largest code width. */
static size_t
get_bytes_per_row(const void *arg, int dims)
{
	const ScalingExperiment *experiment = arg;
	NodeLayout layout = graph_choose_node_layout(experiment->target->metric, dims, MAX_CODE_BITS,
												 experiment->options.max_degree);

	return layout.size + layout.size / ROWS_PER_UPPER_NODE + ROW_OVERHEAD_BYTES;
}

/*
 * Return the node layout of a sample graph.  In reference mode the degree is exactly that of
 * options, whereas an index may reduce it to store longer edge sketches.
 */
NodeLayout
experiment_get_node_layout(const ScalingExperiment *experiment, const GraphOptions *options)
{
	int max_degree = options_get_max_degree(options);
	NodeLayout layout = graph_choose_node_layout(experiment->target->metric, experiment->rows.dims,
												 options->code_bits, max_degree);

	Assert(experiment->rows.dims > 0);
	if (experiment->options.reference_mode)
		return layout_resize_edges(layout, max_degree, layout.sketch_words);
	return layout;
}

/* Raise an error unless recall can be measured with query_count queries of k rows each. */
static void
check_recall(double recall, int query_count, int k)
{
	if (recall == 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("no ef_search guarantees recall 1"),
						errhint("Set vsearch.target_recall to 1, which reads the whole index.")));
	if (!(recall > 0 && recall < 1))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("target recall must be greater than 0 and less than 1, not %g", recall)));
	if ((1 - recall) * query_count * k < MIN_ALLOWED_MISSES - MISS_COUNT_TOLERANCE)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("recall %.9g is too high to measure with %d queries and k = %d",
							   recall, query_count, k),
						errhint("Lower the target recall, raise k, or pass more queries.")));
}

ExperimentOptions
experiment_make_options(const KnnIndex *target, int k, Oid query_relation, uint64 seed)
{
	Assert(k >= 1 && k <= MAX_EXPERIMENT_K);
	return (ExperimentOptions){.k = k,
							   .max_rows = DEFAULT_MAX_ROWS,
							   .max_queries = SAMPLE_GRAPH_QUERY_COUNT,
							   .query_relation = query_relation,
							   .max_degree =
								   options_get_max_degree(graph_get_options(&target->options)),
							   .seed = seed};
}

int
experiment_get_max_rows_argument(FunctionCallInfo fcinfo, int position)
{
	return argument_get_int(fcinfo, position, "max_rows", MIN_EXPERIMENT_ROWS, MAX_EXPERIMENT_ROWS);
}

/* Validate recall, and make the experiment search far enough to reach it. */
void
experiment_add_recall_target(ExperimentOptions *experiment_options, double recall)
{
	check_recall(recall, experiment_options->max_queries, experiment_options->k);
	experiment_options->max_recall = fmax(experiment_options->max_recall, recall);
}

static int
get_min_row_count(const ExperimentOptions *experiment_options)
{
	return Max(MIN_STEP_ROWS, 2 * experiment_options->k) << (MIN_SIZE_STEPS - 1);
}

/* Raise an error, with hint unless that is NULL, if row_count is too small for an experiment. */
static void
check_row_count(const KnnIndex *target, const ExperimentOptions *experiment_options,
				double row_count, const char *hint)
{
	if (row_count < get_min_row_count(experiment_options))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg(
				 "index \"%s\" has too few rows for a scaling experiment: found %.0f, at least %d are required",
				 target->index_name, row_count, get_min_row_count(experiment_options)),
			 hint != NULL ? errhint("%s", hint) : 0));
}

/* Raise an error if too few queries have neighbors at distinct distances. */
static void
check_usable_queries(const KnnIndex *target, int usable_count, int query_count)
{
	Assert(usable_count >= 0 && usable_count <= query_count);
	if (usable_count < query_count * MIN_USABLE_QUERY_FRACTION)
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg("index \"%s\" has too many duplicate vectors for a scaling experiment",
					target->index_name),
			 errdetail(
				 "For most queries, the nearest rows are duplicates or are all at the same distance.")));
}

/*
 * Create an evaluation of the actual index, and check that its data suits an experiment.
 *
 * With key columns, it queries the largest group, but has the row count of the whole index.  A
 * query without the key searches every group, and so reaches a recall at a much lower ef_search.
 */
RecallEvaluation
experiment_create_evaluation(const KnnIndex *target, const ExperimentOptions *experiment_options)
{
	LargestGroup group = largest_group_find(target);
	bool uses_group = group.row_count >= Max(MIN_STEP_ROWS, 2 * experiment_options->k);
	KnnIndex *measured = memcpy(palloc(sizeof(KnnIndex)), target, sizeof(KnnIndex));

	if (uses_group)
		measured->source.condition = group.condition;

	RecallEvaluation evaluation =
		evaluation_create(measured, experiment_options->k, experiment_options->query_relation, NULL,
						  EVALUATION_QUERY_COUNT, experiment_options->seed, false);

	if (uses_group)
		evaluation.row_count = group.total_row_count;
	check_row_count(target, experiment_options, evaluation.row_count, NULL);
	check_usable_queries(target, evaluation.sample.batch.count - evaluation.trivial_query_count,
						 evaluation.sample.batch.count);
	check_recall(experiment_options->max_recall, evaluation.sample.batch.count,
				 experiment_options->k);
	return evaluation;
}

/* Return the ef_search at which the actual index reaches max_recall. */
EfEstimate
experiment_measure_current_ef(const KnnIndex *target, const ExperimentOptions *experiment_options)
{
	RecallEvaluation evaluation = experiment_create_evaluation(target, experiment_options);
	EfEstimate ef_estimate =
		evaluation_find_required_ef(&evaluation, experiment_options->max_recall);

	evaluation_free(&evaluation);
	return ef_estimate;
}

/* Use the first sampled rows, which are in random order, as the queries. */
static void
hold_out_queries(ScalingExperiment *experiment, size_t memory_bytes)
{
	size_t capacity = memory_bytes / get_bytes_per_query(experiment, experiment->rows.dims);
	int query_count =
		Min(experiment->options.max_queries, experiment->rows.count / ROWS_PER_HELD_OUT_QUERY);

	Assert(!OidIsValid(experiment->options.query_relation));
	experiment->is_memory_limited |= capacity < (size_t) query_count;
	experiment->queries = experiment->rows;
	experiment->queries.count = (int) Min((size_t) query_count, capacity);
	if (experiment->rows.addresses != NULL)
		experiment->rows.addresses += experiment->queries.count;
	else
		experiment->rows.vectors =
			query_batch_get_vector(&experiment->rows, experiment->queries.count);
	experiment->rows.count =
		Min(experiment->rows.count - experiment->queries.count, experiment->options.max_rows);
}

/* Set the experiment's rows and queries, within maintenance_work_mem. */
static void
sample_rows_and_queries(ScalingExperiment *experiment)
{
	const ExperimentOptions *experiment_options = &experiment->options;
	double memory_bytes = (double) maintenance_work_mem * 1024;
	SampleLimit row_limit = {experiment_options->max_rows, get_bytes_per_row, experiment,
							 (size_t) (memory_bytes * (1 - QUERY_MEMORY_FRACTION))};
	SampleLimit query_limit = {experiment_options->max_queries, get_bytes_per_query, experiment,
							   (size_t) (memory_bytes * QUERY_MEMORY_FRACTION)};
	VectorSource source = experiment->target->source;
	VectorSample sample;

	if (!OidIsValid(experiment_options->query_relation))
		row_limit.requested_count +=
			Min(experiment_options->max_queries,
				experiment_options->max_rows / (ROWS_PER_HELD_OUT_QUERY - 1));
	sample = vector_source_sample_vectors(&source, experiment->target->metric, row_limit,
										  experiment_options->seed);
	experiment->rows = sample.batch;
	experiment->is_memory_limited = sample.is_memory_limited;
	if (OidIsValid(experiment_options->query_relation))
	{
		source = vector_source_create_for_queries(experiment_options->query_relation,
												  source.type_oid, source.dims);
		sample = vector_source_sample_vectors(&source, experiment->target->metric, query_limit,
											  experiment_options->seed);
		experiment->queries = sample.batch;
		experiment->is_memory_limited |= sample.is_memory_limited;
	}
	else
		hold_out_queries(experiment, query_limit.memory_bytes);
	experiment->queries.excluded_row_ids = NULL;
}

/* Return a hint that explains why the sample is smaller than the table, or NULL if it is not. */
static const char *
get_row_count_hint(const ScalingExperiment *experiment)
{
	if (experiment->rows.count == experiment->options.max_rows)
		return "Raise max_rows, or lower k.";
	if (experiment->is_memory_limited)
		return "Raise maintenance_work_mem, which limits the sample.";
	if (!OidIsValid(experiment->options.query_relation))
		return "One eighth of the rows are used as queries, and do not count.";
	return NULL;
}

/*
 * Set step_count and each step's row_count.  The last step has all rows; each other, half the next.
 */
static void
choose_step_sizes(ScalingExperiment *experiment)
{
	int row_count = experiment->rows.count;

	check_row_count(experiment->target, &experiment->options, row_count,
					get_row_count_hint(experiment));
	if (experiment->is_memory_limited)
		ereport(NOTICE,
				(errmsg("maintenance_work_mem limits the experiment to %d rows and %d queries",
						row_count, experiment->queries.count)));

	experiment->step_count = MIN_SIZE_STEPS;
	while (row_count >> experiment->step_count >=
			   Max(MIN_EXTRA_STEP_ROWS, 2 * experiment->options.k) &&
		   experiment->step_count < MAX_SIZE_STEPS)
		experiment->step_count++;
	Assert(experiment->step_count <= get_max_step_count(&experiment->options));
	for (int step_index = 0; step_index < experiment->step_count; step_index++)
		experiment->ground_truths[step_index].row_count =
			row_count >> (experiment->step_count - 1 - step_index);
}

/* Store the current results of exact_knn and lid_knn, which have seen the step's rows. */
static void
record_ground_truth(const ScalingExperiment *experiment, GroundTruth *ground_truth,
					ExactKnn *exact_knn, ExactKnn *lid_knn)
{
	int k = experiment->options.k;
	int stride = ground_truth_get_stride(k);
	int neighbor_count;

	Assert(ground_truth->row_count >= 2 * k);
	ground_truth->neighbor_indexes = palloc(sizeof(int) * stride * experiment->queries.count);
	ground_truth->lids = palloc(sizeof(float) * experiment->queries.count);
	for (int query_index = 0; query_index < experiment->queries.count; query_index++)
	{
		const Neighbor *neighbors =
			exact_knn_get_neighbors(exact_knn, query_index, &neighbor_count);

		for (int i = 0; i < stride; i++)
			ground_truth->neighbor_indexes[query_index * stride + i] =
				neighbors[i].distance <= neighbors[k - 1].distance ? (int) neighbors[i].row_id : -1;
		ground_truth->lids[query_index] = (float) lid_estimate(
			lid_get_metric(experiment->target->metric),
			exact_knn_get_neighbors(lid_knn, query_index, &neighbor_count), LID_NEIGHBOR_COUNT);
	}
}

/* Compute every step's ground truth in one pass; a step's rows are a prefix of the next step's. */
static void
compute_ground_truths(ScalingExperiment *experiment)
{
	Metric metric = experiment->target->metric;
	ExactKnn *exact_knn =
		exact_knn_create(metric, experiment->queries, get_neighbor_count(&experiment->options));
	ExactKnn *lid_knn =
		lid_get_metric(metric) == metric
			? exact_knn
			: exact_knn_create(lid_get_metric(metric), experiment->queries, LID_NEIGHBOR_COUNT);
	int row_index = 0;

	Assert(experiment->ground_truths[experiment->step_count - 1].row_count ==
		   experiment->rows.count);
	for (int step_index = 0; step_index < experiment->step_count; step_index++)
	{
		for (; row_index < experiment->ground_truths[step_index].row_count; row_index++)
		{
			const float *vector = query_batch_get_vector(&experiment->rows, row_index);

			host_report_progress("finding exact neighbours among rows", row_index,
								 experiment->rows.count);
			exact_knn_add_row(exact_knn, vector, row_index);
			if (lid_knn != exact_knn)
				exact_knn_add_row(lid_knn, vector, row_index);
		}
		record_ground_truth(experiment, &experiment->ground_truths[step_index], exact_knn, lid_knn);
	}
	if (lid_knn != exact_knn)
		exact_knn_free(lid_knn);
	exact_knn_free(exact_knn);
}

/* Return the number of queries whose LID is defined at the largest size. */
static int
count_usable_queries(const ScalingExperiment *experiment)
{
	int count = 0;

	for (int query_index = 0; query_index < experiment->queries.count; query_index++)
		count += !isnan(experiment->ground_truths[experiment->step_count - 1].lids[query_index]);
	return count;
}

/*
 * Sample the rows and queries and compute the ground truth, in the current memory context.  The
 * caller has called experiment_add_recall_target().  target must outlive the result.
 */
ScalingExperiment
experiment_create(const KnnIndex *target, ExperimentOptions experiment_options)
{
	ScalingExperiment experiment = {.target = target, .options = experiment_options};

	Assert(experiment_options.max_recall > 0);
	Assert(experiment_options.max_rows >= MIN_EXPERIMENT_ROWS);
	sample_rows_and_queries(&experiment);
	choose_step_sizes(&experiment);
	check_recall(experiment_options.max_recall, experiment.queries.count, experiment_options.k);
	compute_ground_truths(&experiment);
	check_usable_queries(target, count_usable_queries(&experiment), experiment.queries.count);
	return experiment;
}
