/*
 * sample_graph.c
 *		Builds a graph in memory from an experiment's rows, and measures its searches at each
 *		size.
 */
#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "core/graph/memory_store.h"
#include "core/util/host.h"
#include "core/vector/center.h"
#include "engine/graph/insert.h"
#include "functions/sample_graph.h"

/*
 * Searches continue until the miss rate is this fraction of the allowed rate, so that bootstrap
 * resamples of the queries reach the target recall too.
 */
constexpr double MISS_RATE_MARGIN = 0.6;

/* Grid points to add when a pass over the queries does not reach the target recall. */
constexpr int EF_RETRY_STEP = 2;

typedef struct SampleGraph
{
	const ScalingExperiment *experiment;
	VectorTransform transform;
	MemoryStore memory_store;
	Graph graph;
	SearchStats build_stats;
	NodeLinker linker;
	int row_count;
	NodeId *node_ids; /* per row; duplicate rows have the same node */
} SampleGraph;

/* The state of one query's search as ef increases. */
typedef struct QueryProgress
{
	SearchStats stats;
	uint16 *true_neighbor_counts; /* per node, how many of its rows are true neighbors */
	int found_count;
	float first_hit_distance_count;
} QueryProgress;

/* Return policy as published: pruned edges are not kept, and HNSW prunes with alpha = 1. */
static GraphPolicy
make_reference_policy(GraphPolicy policy)
{
	policy.reference_mode = true;
	policy.keep_pruned = false;
	policy.alpha = policy.is_layered ? 1 : policy.alpha;
	return policy;
}

/* Give the empty graph the basis that CREATE INDEX would train.  The rows are in random order. */
static void
train_basis(SampleGraph *sample_graph)
{
	const QueryBatch *rows = &sample_graph->experiment->rows;
	NodeLayout *layout = &sample_graph->graph.layout;
	int row_count =
		Min(rows->count, basis_get_sample_size(layout->dims, layout_get_sketch_bits(layout),
											   (size_t) maintenance_work_mem * 1024));
	const float **sample = palloc(row_count * sizeof(float *));

	for (int i = 0; i < row_count; i++)
		sample[i] = query_batch_get_vector(rows, i);
	transform_set_basis(&sample_graph->transform,
						transform_train_basis(&sample_graph->transform, sample, row_count,
											  layout_get_sketch_bits(layout)));
	layout->has_principal_head = sample_graph->transform.basis.reflection_count > 0;
	pfree(sample);
}

/* Return the center of the first MIN_STEP_ROWS rows. */
static const float *
choose_center(Metric metric, const QueryBatch *rows)
{
	const float *sample[MIN_STEP_ROWS];
	float *center;

	Assert(rows->count >= MIN_STEP_ROWS);
	for (int i = 0; i < MIN_STEP_ROWS; i++)
		sample[i] = query_batch_get_vector(rows, i);
	if (metric_is_projected(metric))
		return engine_compute_input_center(&graph_engine, metric, sample, MIN_STEP_ROWS,
										   rows->dims);
	center = palloc(rows->dims * sizeof(float));
	center_choose(metric, sample, MIN_STEP_ROWS, rows->dims, center);
	return center;
}

/* A LongVectorReader.  arg is a QueryBatch, and a location is 1 more than a row's index in it. */
static const float *
get_row_vector(const void *arg, const LongVectorHeader *header)
{
	return query_batch_get_vector(arg, (int) header->location - 1);
}

/* Initialize an empty graph. */
static void
init_sample_graph(SampleGraph *sample_graph, const ScalingExperiment *experiment,
				  const GraphOptions *options)
{
	const QueryBatch *rows = &experiment->rows;
	const float *center = choose_center(experiment->target->metric, rows);

	*sample_graph =
		(SampleGraph){.experiment = experiment,
					  .transform = transform_create_rotated(experiment->target->metric, rows->dims,
															options->code_bits, center, 0),
					  .graph = {.store = &sample_graph->memory_store.store,
								.layout = experiment_get_node_layout(experiment, options),
								.policy = experiment->options.reference_mode
											  ? make_reference_policy(options->policy)
											  : options->policy},
					  .node_ids = host_alloc(rows->count * sizeof(NodeId))};
	sample_graph->graph.layout.read_long_vector = get_row_vector;
	sample_graph->graph.layout.reader_arg = rows;
	if (!experiment->options.reference_mode)
		train_basis(sample_graph);
	memory_store_init(&sample_graph->memory_store, &sample_graph->graph.layout);
	sample_graph->linker = linker_create(&sample_graph->graph);
	sample_graph->linker.stats = &sample_graph->build_stats;
}

/* Insert the experiment's next rows until the graph has row_count rows. */
static void
insert_rows(SampleGraph *sample_graph, int row_count)
{
	const QueryBatch *rows = &sample_graph->experiment->rows;

	Assert(row_count >= sample_graph->row_count && row_count <= rows->count);
	for (; sample_graph->row_count < row_count; sample_graph->row_count++)
	{
		Vector vector = vector_create_for_metric(
			sample_graph->transform.metric, query_batch_get_vector(rows, sample_graph->row_count),
			rows->dims);
		GraphRow encoded =
			graph_row_encode(&sample_graph->transform, &sample_graph->graph.layout, vector, NULL);
		NodeId new_id = sample_graph->memory_store.node_count + 1;
		NodeId duplicate_id;

		if (sample_graph->graph.layout.has_long_vectors)
			node_get_long_vector_header(&sample_graph->graph.layout, encoded.node)->location =
				sample_graph->row_count + 1;
		duplicate_id = graph_row_link(&encoded, &sample_graph->transform, &sample_graph->linker);
		sample_graph->node_ids[sample_graph->row_count] =
			duplicate_id != INVALID_NODE_ID ? duplicate_id : new_id;
		graph_row_free(&encoded);
		host_report_progress("growing a scratch graph by rows", sample_graph->row_count,
							 rows->count);
	}
}

/* Search callback that adds the true neighbors in node id to arg, a QueryProgress. */
static bool
count_true_neighbors(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	QueryProgress *progress = arg;

	if (progress->found_count == 0)
		progress->first_hit_distance_count = (float) progress->stats.distance_count;
	progress->found_count += progress->true_neighbor_counts[id];
	return true;
}

/* Add delta to the count of the node of each row in neighbor_indexes. */
static void
adjust_true_neighbor_counts(const SampleGraph *sample_graph, const int *neighbor_indexes,
							uint16 *true_neighbor_counts, int delta)
{
	Assert(delta == 1 || delta == -1);
	for (int i = 0; i < ground_truth_get_stride(sample_graph->experiment->options.k) &&
					neighbor_indexes[i] >= 0;
		 i++)
		true_neighbor_counts[sample_graph->node_ids[neighbor_indexes[i]]] += delta;
}

/* Search at each of the first ef_count grid points, and return the miss rate and cost at each. */
static QueryMeasurement
run_query(const SampleGraph *sample_graph, const TransformedVector *transformed_vector,
		  uint16 *true_neighbor_counts, int ef_count)
{
	int k = sample_graph->experiment->options.k;
	QueryProgress progress = {.true_neighbor_counts = true_neighbor_counts};
	Graph graph = sample_graph->graph;
	QueryMeasurement measurement = {0};
	GraphSearch search;

	Assert(ef_count > 0 && ef_count <= EF_GRID_SIZE);
	graph_begin_query(&search, &graph, transformed_vector, count_true_neighbors, &progress);
	search_instrument(&search, &progress.stats, (LeaveOneOut){});
	search_descend_levels(&search, sample_graph->memory_store.entry);
	for (int ef_index = 0; ef_index < ef_count; ef_index++)
	{
		search_advance_ef(&search, ef_grid_get_ef(ef_index));
		measurement.miss_rates[ef_index] = (float) Max(k - progress.found_count, 0) / (float) k;
		measurement.distance_counts[ef_index] = (float) progress.stats.distance_count;
		measurement.read_counts[ef_index] =
			(float) (graph.policy.reference_mode ? progress.stats.distance_count
												 : progress.stats.read_count);
	}
	graph_end_search(&search);
	measurement.first_hit_distance_count = progress.first_hit_distance_count;
	return measurement;
}

/* Set step->measurements by running every query up to step->ef_count. */
static void
run_queries(const SampleGraph *sample_graph, const GroundTruth *ground_truth, SizeStep *step)
{
	const QueryBatch *queries = &sample_graph->experiment->queries;
	uint16 *true_neighbor_counts =
		host_alloc_zero((sample_graph->memory_store.node_count + 1) * sizeof(uint16));
	TransformedQuery transformed_query = {
		.vector.direction = palloc(sample_graph->graph.layout.dims * sizeof(float))};

	Assert(ground_truth->row_count == sample_graph->row_count);
	for (int i = 0; i < queries->count; i++)
	{
		const int *neighbor_indexes =
			ground_truth->neighbor_indexes +
			(size_t) i * ground_truth_get_stride(sample_graph->experiment->options.k);

		transform_query(&sample_graph->transform, query_batch_get_vector(queries, i),
						&transformed_query);
		adjust_true_neighbor_counts(sample_graph, neighbor_indexes, true_neighbor_counts, 1);
		step->measurements[i] = run_query(sample_graph, &transformed_query.vector,
										  true_neighbor_counts, step->ef_count);
		transform_free_exact_query(&transformed_query.vector);
		step->measurements[i].lid = ground_truth->lids[i];
		adjust_true_neighbor_counts(sample_graph, neighbor_indexes, true_neighbor_counts, -1);
		host_report_progress("searching a scratch graph with queries", i, queries->count);
	}
	pfree(transformed_query.vector.direction);
	pfree(true_neighbor_counts);
}

/*
 * Return the ef at which all queries together reach recall with MISS_RATE_MARGIN, and the lowest
 * and highest LID quintiles each reach it.  Returns infinity if no measured ef does.
 */
static double
find_required_ef(const ScalingSeries *series, const SizeStep *step, double recall)
{
	MeanCurves curves = scaling_average_curves(step, scaling_select_all_queries(series));
	double ef =
		ef_grid_find_ef(curves.miss_rates, curves.ef_count, MISS_RATE_MARGIN * (1 - recall));

	for (int highest_lid = 0; highest_lid <= 1; highest_lid++)
	{
		QuerySample quintile = scaling_select_lid_quintile(series, step, highest_lid);

		curves = scaling_average_curves(step, quintile);
		ef = fmax(ef, ef_grid_find_ef(curves.miss_rates, curves.ef_count, 1 - recall));
		pfree(quintile.query_indexes);
	}
	return fmax(ef, series->k);
}

/*
 * Measure the graph at its current size.  ef is the previous step's required ef; the searches go up
 * to twice that, and further if necessary.  Returns this step's required ef, or the row count if no
 * ef suffices.
 */
static double
measure_step(const SampleGraph *sample_graph, const GroundTruth *ground_truth,
			 const ScalingSeries *series, SizeStep *step, double ef)
{
	step->row_count = sample_graph->row_count;
	step->build_counts = (BuildCounts){(double) sample_graph->build_stats.distance_count,
									   (double) sample_graph->build_stats.read_count,
									   (double) sample_graph->build_stats.write_count};
	for (step->ef_count = ef_grid_count_points(2 * ef);;
		 step->ef_count = Min(step->ef_count + EF_RETRY_STEP, EF_GRID_SIZE))
	{
		run_queries(sample_graph, ground_truth, step);
		ef = find_required_ef(series, step, sample_graph->experiment->options.max_recall);
		if (!isinf(ef))
			return ef;
		if (step->ef_count == EF_GRID_SIZE ||
			ef_grid_get_ef(step->ef_count - 1) > sample_graph->row_count)
			return sample_graph->row_count;
	}
}

/*
 * Build a graph with options and measure it at each of the experiment's sizes.  The graph is freed;
 * free the result with sample_graph_free_series().
 */
ScalingSeries
sample_graph_measure_series(const ScalingExperiment *experiment, const GraphOptions *options)
{
	ScalingSeries series = {experiment->options.k, experiment->queries.count,
							experiment->step_count};
	MemoryContext old_context = CurrentMemoryContext;
	double ef = experiment->options.k;
	SampleGraph sample_graph;

	Assert(series.step_count >= MIN_SIZE_STEPS && series.step_count <= MAX_SIZE_STEPS);
	for (int i = 0; i < series.step_count; i++)
		series.steps[i].measurements = palloc(series.query_count * sizeof(QueryMeasurement));

	MemoryContextSwitchTo(
		AllocSetContextCreate(old_context, "vsearch sample graph", ALLOCSET_DEFAULT_SIZES));
	init_sample_graph(&sample_graph, experiment, options);
	for (int i = 0; i < series.step_count; i++)
	{
		insert_rows(&sample_graph, experiment->ground_truths[i].row_count);
		ef = measure_step(&sample_graph, &experiment->ground_truths[i], &series, &series.steps[i],
						  ef);
	}
	MemoryContextDelete(MemoryContextSwitchTo(old_context));
	return series;
}

void
sample_graph_free_series(ScalingSeries *series)
{
	for (int i = 0; i < series->step_count; i++)
		pfree(series->steps[i].measurements);
}
