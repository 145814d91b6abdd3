/*
 * leave_one_out.c
 *		Computes the edge that a node would have instead of its edge to an excluded node.
 */
#include "core/graph/leave_one_out.h"

#include <math.h>

#include "core/graph/edge.h"

/*
 * A leave-one-out search uses a stored vector as its query, and excludes that vector's node.  A
 * substitute edge replaces an edge to an excluded node, for that search only.
 */

/*
 * The fraction of a node's edges that must be at least as long as a substitute edge.  With this
 * value, leave-one-out and held-out queries had equal recall on real and on uniform data.
 */
constexpr double MIN_LONGER_EDGE_FRACTION = 0.25;

/*
 * If degree / max_degree is at most this value, the data near the node is assumed to have intrinsic
 * dimension 1, so that the graph is locally a path.
 */
constexpr double MAX_PATH_DEGREE_FRACTION = 0.2;

static GraphNode *
copy_node(const NodeLayout *layout, const GraphNode *node)
{
	return memcpy(host_alloc(layout->size), node, layout->size);
}

static bool
is_chain_node(const NodeLayout *layout, const GraphNode *node)
{
	return node->degree <= MAX_PATH_DEGREE_FRACTION * layout->max_degree;
}

/*
 * Returns true if the search must follow the edges of an excluded node.  Along a curve, several
 * excluded nodes in sequence would end the path, because a substitute edge bypasses only one.
 */
bool
leave_one_out_follows_edges(const LeaveOneOut *leave_one_out, const NodeLayout *layout,
							const GraphNode *excluded)
{
	return leave_one_out->squared_radius > 0 && is_chain_node(layout, excluded);
}

bool
leave_one_out_excludes_node(const LeaveOneOut *leave_one_out, const NodeLayout *layout,
							const GraphNode *node)
{
	NodeDistance distance = {};
	double max_distance;

	if (!leave_one_out->is_enabled)
		return false;
	if (node->hash == leave_one_out->hash && !node->has_near_duplicates)
		return true;
	if (leave_one_out->squared_radius == 0 && leave_one_out->squared_gap_radius == 0)
		return false;
	node_compute_distance(layout, DISTANCE_KIND_L2, leave_one_out->vector, node, &distance);
	max_distance = sqrt(distance.score) + quantizer_bound_error(&layout->quantizer, &node->scale,
																node->has_near_duplicates);
	return distance.score < leave_one_out->squared_radius ||
		   max_distance * max_distance < leave_one_out->squared_gap_radius;
}

/* Appends a copy of node to excluded_nodes.  Returns false if that array is full. */
bool
leave_one_out_record_node(LeaveOneOut *leave_one_out, const NodeLayout *layout, NodeId id,
						  const GraphNode *node)
{
	assert(leave_one_out->is_enabled);
	if (leave_one_out->excluded_count == MAX_EXCLUDED_NODES)
		return false;
	if (leave_one_out->excluded_nodes == nullptr)
		leave_one_out->excluded_nodes = host_alloc(MAX_EXCLUDED_NODES * sizeof(ExcludedNode));
	leave_one_out->excluded_nodes[leave_one_out->excluded_count++] =
		(ExcludedNode){id, copy_node(layout, node)};
	return true;
}

void
leave_one_out_free(LeaveOneOut *leave_one_out)
{
	for (int i = 0; i < leave_one_out->excluded_count; i++)
		host_free(leave_one_out->excluded_nodes[i].node);
	if (leave_one_out->excluded_nodes != nullptr)
		host_free(leave_one_out->excluded_nodes);
}

/*
 * Returns the excluded node's neighbor that is nearest to node, and neither a duplicate nor a
 * neighbor of node, or INVALID_NODE_ID.  vector is node's decoded vector; distance is scratch
 * space.
 */
static NodeId
choose_substitute_target(const LeaveOneOut *leave_one_out, const GraphNode *excluded,
						 const NodeLayout *layout, NodeId id, const GraphNode *node,
						 const TransformedVector *vector, NodeDistance *distance)
{
	uint64_t estimates[MAX_DEGREE];
	double best_score = INFINITY;
	NodeId nearest = INVALID_NODE_ID;

	node_compute_distance(layout, DISTANCE_KIND_L2, vector, excluded, distance);
	node_estimate_neighbors(layout, DISTANCE_KIND_L2, excluded, distance, estimates);
	for (int slot = 0; slot < excluded->degree; slot++)
	{
		NodeId target = node_get_targets(excluded)[slot];
		double length = edge_get_length(layout, excluded, slot);
		double score =
			key_get_score(estimates[slot]) *
			layout_get_inversion_weight(layout, edge_get_target_norm(layout, excluded, slot));

		if (score < best_score && target != id &&
			length * length >= leave_one_out->squared_radius && edge_find_slot(node, target) < 0)
		{
			best_score = score;
			nearest = target;
		}
	}
	return nearest;
}

/*
 * Returns true if pruning would probably have kept edge.  An edge as long as the node's longest
 * is one of many candidates of similar length, few of which are kept.  The exception is data of
 * intrinsic dimension 1, where degree is far below max_degree and the path needs this edge to stay
 * connected.
 *
 * In an inner product graph, lengths are compared after the inversion x -> x / |x|^2.
 */
static bool
is_kept_by_pruning(const NodeLayout *layout, const GraphNode *node, const Edge *edge)
{
	int longer_count = 0;

	for (int slot = 0; slot < node->degree; slot++)
	{
		double length = edge_get_length(layout, node, slot);

		longer_count +=
			length * length *
				layout_get_inversion_weight(layout, edge_get_target_norm(layout, node, slot)) >=
			edge->squared_length * layout_get_inversion_weight(layout, edge->target_norm);
	}
	return longer_count >= MIN_LONGER_EDGE_FRACTION * node->degree || is_chain_node(layout, node);
}

/* Builds the substitute edge of node, if it has one.  Share-locks the edge's target briefly. */
static bool
make_substitute_edge(const LeaveOneOut *leave_one_out, const GraphNode *excluded,
					 const Graph *graph, NodeId id, const GraphNode *node, Edge *edge)
{
	const NodeLayout *layout = &graph->layout;
	TransformedVector vector = {host_alloc(sizeof(float) * layout->dims), 0};
	NodeDistance distance = {};
	NodeId target;
	bool is_found = false;

	quantizer_decode_vector(&layout->quantizer, &node->scale, node_get_code(layout, node), &vector);
	target =
		choose_substitute_target(leave_one_out, excluded, layout, id, node, &vector, &distance);
	if (target != INVALID_NODE_ID)
	{
		const GraphNode *target_node = graph->store->lock(graph->store, target, false);

		is_found = node_is_live(target_node, 0);
		if (is_found)
		{
			node_compute_distance(layout, DISTANCE_KIND_L2, &vector, target_node, &distance);
			edge_make_forward(layout, &distance, target, target_node, edge);
		}
		graph->store->unlock(graph->store);
	}
	host_free(vector.direction);
	return is_found && is_kept_by_pruning(layout, node, edge);
}

/*
 * Returns an allocated copy of node id whose only edge replaces its edge to excluded, or nullptr
 * if there is no such edge.  The caller must hold no node lock.
 */
GraphNode *
leave_one_out_make_substitute_node(const LeaveOneOut *leave_one_out, const ExcludedNode *excluded,
								   const Graph *graph, NodeId id)
{
	const GraphNode *stored = graph->store->lock(graph->store, id, false);
	GraphNode *node = nullptr;
	Edge edge;

	assert(excluded->node != nullptr);
	if (node_is_traversable(stored, 0) && edge_find_slot(stored, excluded->id) >= 0)
		node = copy_node(&graph->layout, stored);
	graph->store->unlock(graph->store);
	if (node == nullptr)
		return nullptr;
	if (!make_substitute_edge(leave_one_out, excluded->node, graph, id, node, &edge))
	{
		host_free(node);
		return nullptr;
	}
	edge_store(&graph->layout, node, 0, &edge);
	node->degree = 1;
	return node;
}
