/*
 * calibrate.c
 *		Runs calibration trials on a graph.
 */
#include "core/graph/calibrate.h"

#include "core/graph/trace.h"

/* Limit the reads of all nodes and of dead nodes in a trial, which an insertion may wait for. */
constexpr int MAX_TRIAL_READS = 16384;
constexpr int MAX_TRIAL_DEAD_READS = 1024;

/* The measured fraction of an L2 search's misses that the edges of the excluded node lead to. */
constexpr double KNOWN_MISS_FRACTION = 0.4;

/*
 * The query of a trial.  If it is a stored node, that node is excluded from the search, and its
 * neighbors are likely members of the ground truth.
 */
typedef struct TrialQuery
{
	TransformedVector vector;
	TransformedVector row_vector; /* as a node stores it; differs from vector for inner product */
	LeaveOneOut leave_one_out;
	int neighbor_count;
	NodeId neighbor_ids[MAX_DEGREE];
} TrialQuery;

typedef struct GraphTrial
{
	const Graph *graph;
	const TrialQuery *query;
	GraphSearch search;
	SearchTrace trace;
	DuplicateFinder finder;	   /* of the results */
	NodeDistance row_distance; /* scratch space */
} GraphTrial;

typedef struct NodeSampler
{
	const Graph *graph;
	const VectorTransform *transform;
	TrialNode copy;
	NodeId id;
} NodeSampler;

static bool
record_result(void *arg, NodeId, const GraphNode *node, const NodeDistance *distance)
{
	GraphTrial *trial = arg;

	trace_add_result(&trial->trace, distance->score);
	if (trial->graph->layout.is_inner_product)
	{
		node_compute_distance(&trial->graph->layout, DISTANCE_KIND_L2, &trial->query->row_vector,
							  node, &trial->row_distance);
		distance = &trial->row_distance;
	}
	duplicate_finder_add(&trial->finder, distance->score);
	return true;
}

static bool
record_distance(void *arg, NodeId, const GraphNode *, const NodeDistance *distance)
{
	duplicate_finder_add(arg, distance->score);
	return true;
}

/* Without neighbors to complete its ground truth, a trial needs one more ef for equal accuracy. */
static TrialPlan
plan_trial(const Graph *graph, const Calibrator *calibrator, const TrialQuery *query, int k_count)
{
	TrialPlan plan = calibrator_plan_trial(calibrator, 0, k_count);

	if (query->neighbor_count > 0 && !graph->layout.is_inner_product)
		plan.known_miss_fraction = KNOWN_MISS_FRACTION;
	else if (plan.ef_count < EF_GRID_SIZE)
		plan.ef_count++;
	return plan;
}

/* Applies the exclusions of query and the read limits, and descends to level 0. */
static void
start_search(GraphSearch *search, const TrialQuery *query)
{
	NodeStore *store = search->graph->store;

	search_instrument(search, nullptr, query->leave_one_out);
	search->max_read_count = MAX_TRIAL_READS;
	search->max_dead_read_count = MAX_TRIAL_DEAD_READS;
	search_descend_levels(search, store->get_entry_point(store));
}

static void
add_neighbor_seeds(GraphSearch *search, const TrialQuery *query)
{
	for (int i = 0; i < query->neighbor_count; i++)
		search_add_seed(search, query->neighbor_ids[i]);
}

/* Returns the duplicates of query, and adds the nodes read to *read_count. */
static DuplicateGroup
find_duplicates(const Graph *graph, const TrialQuery *query, size_t *read_count)
{
	DuplicateFinder finder = {};
	GraphSearch search;

	graph_begin_search(&search, graph, &query->row_vector, DISTANCE_KIND_L2, 0, record_distance,
					   &finder);
	start_search(&search, query);
	add_neighbor_seeds(&search, query);
	search_advance_ef(&search, ef_grid_get_ef(ef_grid_count_points(DUPLICATE_SEARCH_ROWS) - 1));
	*read_count += search.read_count;
	graph_end_search(&search);
	return duplicate_finder_get_group(&finder);
}

/* The ground truth has its own read limit, or a trial at MAX_TRIAL_READS would miss nothing. */
static void
deepen_ground_truth(GraphSearch *search)
{
	search->is_stopped = search->dead_read_count >= MAX_TRIAL_DEAD_READS;
	search->max_read_count = DEEP_TRUTH_READ_FACTOR * MAX_TRIAL_READS;

	/* Stop below the limit at which run_trial() discards the trial. */
	search->max_dead_read_count = MAX_TRIAL_DEAD_READS - 1;
	trace_deepen_ground_truth(search);
}

/*
 * Initializes trial for k_count values of k, and searches for query up to the last ef of plan.
 * end_trial() frees it.
 */
static void
begin_trial(GraphTrial *trial, const Graph *graph, const TrialQuery *query, TrialPlan plan,
			int k_count)
{
	const size_t ks[] = {k_grid_get_k(0), k_grid_get_k(1), k_grid_get_k(2)};
	GraphSearch *search = &trial->search;

	static_assert(sizeof(ks) == sizeof(trial->trace.ks));
	*trial = (GraphTrial){.graph = graph, .query = query};
	trace_begin(&trial->trace, ks, k_count);
	graph_begin_query(search, graph, &query->vector, record_result, trial);
	start_search(search, query);
	while (trial->trace.ef_count < plan.ef_count && !search->is_stopped)
		trace_advance_search(&trial->trace, search);

	/* Seed with the known neighbors, or a search in the wrong cluster would report no misses. */
	add_neighbor_seeds(search, query);
	search_advance_ef(search, search->beam.ef);
	deepen_ground_truth(search);
	trace_finish(&trial->trace);
}

static void
end_trial(GraphTrial *trial)
{
	graph_end_search(&trial->search);
	trace_end(&trial->trace);
}

/* Records the misses at each fixed ef, and those at each adjusted ef of the stopping rule. */
static void
record_trial(Calibrator *calibrator, const SearchTrace *trace, TrialPlan plan)
{
	int k_count = k_grid_count_points(trace->found_count);
	QueryMisses misses_by_ef[K_GRID_SIZE];
	QueryMisses misses_by_adjusted_ef[K_GRID_SIZE];

	for (int k_index = 0; k_index < k_count; k_index++)
	{
		misses_by_ef[k_index] = trace_get_misses_by_ef(trace, k_index, plan);
		misses_by_adjusted_ef[k_index] = trace_get_misses_by_adjusted_ef(trace, k_index, plan, 1);
	}
	calibrator_record_trial(calibrator, 0, misses_by_ef, k_count);
	calibrator_record_trial(calibrator, ADJUSTED_EF_LEVEL, misses_by_adjusted_ef, k_count);
}

/*
 * Runs a trial for query, and records the results and the cost in calibrator.  If the results
 * indicate duplicates, the trial is repeated without them.  A separate search confirms them first,
 * because the part of a cluster that a small ef reads also resembles a group of duplicates.
 */
static void
run_trial(const Graph *graph, Calibrator *calibrator, TrialQuery *query)
{
	int k_count = calibrator_choose_k_count(calibrator);
	TrialPlan plan = plan_trial(graph, calibrator, query, k_count);
	size_t read_count = 0;
	GraphTrial trial;

	/* If the largest k needs no larger ef, measure every k. */
	if (plan_trial(graph, calibrator, query, K_GRID_SIZE).ef_count == plan.ef_count)
		k_count = K_GRID_SIZE;

	begin_trial(&trial, graph, query, plan, k_count);
	if (!calibrator->has_user_queries && duplicate_finder_get_group(&trial.finder).row_count > 0)
		query->leave_one_out.squared_radius =
			find_duplicates(graph, query, &read_count).squared_radius;
	if (query->leave_one_out.squared_radius > 0)
	{
		read_count += trial.search.read_count;
		end_trial(&trial);
		begin_trial(&trial, graph, query, plan, k_count);
	}

	/* Among dead nodes, a trial can reach a read limit before it has measured enough. */
	if (trial.trace.ef_count > 2 && trial.search.dead_read_count < MAX_TRIAL_DEAD_READS)
		record_trial(calibrator, &trial.trace, plan);
	calibrator_record_cost(calibrator,
						   &(TrialCost){(double) (read_count + trial.search.read_count)});
	end_trial(&trial);
}

/* Sets the two vectors of query, whose directions are allocated. */
static void
set_query_vectors(TrialQuery *query, const Graph *graph, const VectorTransform *transform,
				  TrialNode input)
{
	const VectorCode *code = node_get_code(&graph->layout, input.node);

	if (metric_is_projected(transform->metric))
	{
		TransformedQuery transformed = {query->vector};

		transform_query(transform, input.values, &transformed);
		query->vector = transformed.vector;
		transform_row_as_query(transform, input.values, &query->row_vector);
		return;
	}
	transform_decode_query(transform, &input.node->scale, code, &query->vector);
	quantizer_decode_vector(&graph->layout.quantizer, &input.node->scale, code, &query->row_vector);
}

/* Runs one trial for the vector of input.  If that is a copy of a stored node, it is excluded. */
void
graph_run_query_trial(const Graph *graph, const VectorTransform *transform, Calibrator *calibrator,
					  TrialNode input)
{
	const GraphNode *node = input.node;
	float *floats = host_alloc(sizeof(float) * 2 * graph->layout.dims);
	TrialQuery query = {.vector.direction = floats,
						.row_vector.direction = floats + graph->layout.dims,
						.neighbor_count = node->degree};

	set_query_vectors(&query, graph, transform, input);
	query.leave_one_out = (LeaveOneOut){true, node->hash, .vector = &query.row_vector};
	memcpy(query.neighbor_ids, node_get_targets(node), node->degree * sizeof(NodeId));
	run_trial(graph, calibrator, &query);
	transform_free_exact_query(&query.vector);
	transform_free_exact_query(&query.row_vector);
	host_free(floats);
}

/* Returns space for graph_sample_node().  Freeing the result's node frees all of it. */
TrialNode
graph_create_trial_node(const Graph *graph)
{
	const NodeLayout *layout = &graph->layout;
	char *memory =
		host_alloc(layout->size + (layout->has_long_vectors ? sparse_get_size(MAX_SPARSE_TERMS)
															: layout->vector_capacity));

	return (TrialNode){(GraphNode *) memory, (float *) (memory + layout->size)};
}

/* Copies the input vector of the locked node.  Returns false if it cannot serve as a query. */
static bool
copy_vector(const NodeSampler *sampler, const GraphNode *node)
{
	const VectorTransform *transform = sampler->transform;
	VectorKind kind = metric_get_descriptor(transform->metric)->vector_kind;
	const float *values = node_get_vector(&sampler->graph->layout, node);

	if (values == nullptr ||
		metric_compute_scale_factor(transform->metric, values, transform->dims) == 0)
		return false;
	memcpy((float *) sampler->copy.values, values,
		   vector_kind_get_size(kind, values, transform->dims));
	return true;
}

/* SampleSlotCallback. */
static bool
copy_sampled_node(void *arg, uint64_t random)
{
	NodeSampler *sampler = arg;
	NodeStore *store = sampler->graph->store;
	const GraphNode *node;
	bool is_usable;

	sampler->id = store->sample_id(store, random);
	if (sampler->id == INVALID_NODE_ID)
		return false;
	node = store->lock(store, sampler->id, false);
	is_usable = node_is_live(node, 0) &&
				(!metric_is_projected(sampler->transform->metric) || copy_vector(sampler, node));
	if (is_usable)
		memcpy(sampler->copy.node, node, sampler->graph->layout.size);
	store->unlock(store);
	return is_usable;
}

/* Copies a random live node to copy and returns its ID, or INVALID_NODE_ID if none was found. */
NodeId
graph_sample_node(const Graph *graph, const VectorTransform *transform, Calibrator *calibrator,
				  TrialNode copy)
{
	NodeSampler sampler = {graph, transform, copy};

	return calibrator_sample_query(calibrator, copy_sampled_node, &sampler) ? sampler.id
																			: INVALID_NODE_ID;
}

/* Runs one trial for a random stored node.  Returns false if no live node was found. */
bool
graph_run_stored_trial(const Graph *graph, const VectorTransform *transform, Calibrator *calibrator)
{
	TrialNode copy = graph_create_trial_node(graph);
	bool is_sampled = graph_sample_node(graph, transform, calibrator, copy) != INVALID_NODE_ID;

	if (is_sampled)
		graph_run_query_trial(graph, transform, calibrator, copy);
	host_free(copy.node);
	return is_sampled;
}
