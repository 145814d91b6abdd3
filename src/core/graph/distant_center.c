/*
 * distant_center.c
 *		Detects that the center of an inner product graph is far outside its rows.
 *
 * The inversion about a center among the rows makes the rows with the largest inner products easy
 * to reach.  About a distant center it does not, and all queries tend to miss the same rows, which
 * the ground truth of a calibration trial then lacks too.
 */
#include "core/graph/distant_center.h"

#include <math.h>

#include "core/util/containers.h"
#include "core/util/host.h"
#include "core/vector/center.h"

/* A node is near the best node if its distance is below this fraction of the best node's norm. */
constexpr double NEAR_DISTANCE_FRACTION = 0.25;

/* Nodes below this fraction of the best node's norm are ignored; they may precede an UPDATE. */
constexpr double MIN_NORM_FRACTION = 0.25;

/* This many near nodes, in at most MAX_SAMPLED_SLOTS, rule out several clusters of similar size. */
constexpr int MIN_NEAR_NODES = 12;
constexpr int MAX_SAMPLED_SLOTS = 96;

/* Returns false unless id is a live node.  Otherwise sets *norm, and *distance from vector. */
static bool
try_measure_node(const Graph *graph, NodeId id, const TransformedVector *vector,
				 NodeDistance *distance, double *norm)
{
	const GraphNode *node;
	bool is_live;

	if (id == INVALID_NODE_ID)
		return false;
	node = graph->store->lock(graph->store, id, false);
	is_live = node_is_live(node, 0);
	if (is_live)
	{
		node_compute_distance(&graph->layout, DISTANCE_KIND_L2, vector, node, distance);
		*norm = code_get_norm(&node->scale);
	}
	graph->store->unlock(graph->store);
	return is_live;
}

/* Returns true if a random sample has enough nodes near best, and otherwise only central ones. */
static bool
has_single_cluster(const Graph *graph, const TransformedVector *best, NodeDistance *distance,
				   bool is_center_origin)
{
	uint64_t rng_state = 0;
	int near_count = 0;

	/* The origin is the right center for rows of equal norms; see center_choose(). */
	bool is_center_suitable = is_center_origin;

	for (int i = 0; i < MAX_SAMPLED_SLOTS && near_count < MIN_NEAR_NODES; i++)
	{
		NodeId id = graph->store->sample_id(graph->store, random_next(&rng_state));
		double norm;

		if (!try_measure_node(graph, id, best, distance, &norm) ||
			norm < MIN_NORM_FRACTION * best->norm)
			continue;
		if (sqrt(distance->squared_l2) > NEAR_DISTANCE_FRACTION * best->norm)
			return false;
		near_count++;
		is_center_suitable &=
			fabs(norm - best->norm) <= EQUAL_NORM_TOLERANCE * sqrt(distance->squared_l2);
	}
	return near_count == MIN_NEAR_NODES && !is_center_suitable;
}

/*
 * Returns true if the rows form one cluster far from the center.  best_id is a search's best node,
 * for which node_is_far_from_center() held.  For other data, the first sampled node usually
 * decides. The caller must hold no node lock.
 */
bool
graph_is_center_distant(const Graph *graph, NodeId best_id, bool is_center_origin)
{
	const NodeLayout *layout = &graph->layout;
	TransformedVector best = {.direction = host_alloc(sizeof(float) * layout->dims)};
	NodeDistance distance = {};
	const GraphNode *node = graph->store->lock(graph->store, best_id, false);
	bool is_live = node_is_live(node, 0);
	bool is_distant;

	assert(layout->is_inner_product);
	if (is_live)
		quantizer_decode_vector(&layout->quantizer, &node->scale, node_get_code(layout, node),
								&best);
	graph->store->unlock(graph->store);
	is_distant = is_live && has_single_cluster(graph, &best, &distance, is_center_origin);
	host_free(best.direction);
	return is_distant;
}
