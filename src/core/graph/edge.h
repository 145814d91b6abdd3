/*
 * edge.h
 *		Construction and storage of edges, and distance estimation from edges.
 *
 * An edge r = n - c from node c to its neighbor n is stored as its length, the angle between r
 * and c, and a sketch of u, the component of r that is orthogonal to c.  The sketch consists of
 * the signs s of the first B coordinates of u, and the factor F = |u| / sum |u_j| over those
 * coordinates.  For any t orthogonal to c, |u| F <s, t> estimates <u, t>.  This is RaBitQ's
 * estimator, stored on edges as in SymphonyQG.  If the first coordinates are the head of a
 * principal basis, they are no random sample of u, and F may have their norm in place of |u|.
 *
 * In high dimensions, all edges and query residuals have a large component from c toward the
 * center.  Storing that component separately, as the angle, improves the estimates up to as much
 * as doubling B would.
 */
#ifndef VSEARCH_CORE_GRAPH_EDGE_H
#define VSEARCH_CORE_GRAPH_EDGE_H

#include "core/graph/node.h"
#include "core/simd/packed_edge.h"

/* A distance is far outside a cluster if it is this multiple of the cluster's edge lengths. */
constexpr int FAR_DISTANCE_RATIO = 8;

/* The distance from a query vector to a node.  The pointers are valid while the node is locked. */
typedef struct NodeDistance
{
	double score; /* the value that the search minimizes; see DistanceKind */

	const TransformedVector *vector;
	const CodeScale *scale;
	const VectorCode *code;
	double
		code_score; /* before any inversion, and from the code even if vector has an exact_query */
	double squared_l2; /* of the residual: query minus node, or for inner product, the query */

	/* Set only if vector has an exact_query; see ExactScore. */
	DistanceBound exact_bound;
	bool is_disjoint;

	double estimate_bias; /* input: standard errors to subtract from each neighbor estimate */
} NodeDistance;

/* How strongly the shorter edges of the same node occlude an edge; see prune.c. */
typedef enum EdgeTier
{
	TIER_STRICT,  /* not occluded with alpha = 1 */
	TIER_RELAXED, /* not occluded with GraphPolicy.alpha */
	TIER_OCCLUDED
} EdgeTier;

/* An edge's packed flags store these values. */
static_assert(TIER_STRICT == 0 && TIER_RELAXED == 1 && TIER_OCCLUDED == 2);
static_assert(TIER_OCCLUDED <= EDGE_TIER_MASK >> EDGE_TIER_SHIFT);

/* An edge in unpacked form. */
typedef struct Edge
{
	NodeId target;
	bool is_protected;
	bool has_target_hash; /* built from the target node, whose hash was then target_hash */
	uint32_t target_hash;
	EdgeTier tier;
	uint16_t packed_flags; /* sketch factor and angle only */
	double squared_length;
	double target_norm; /* relative to the center; valid for inner product only */
	uint64_t sketch[MAX_SKETCH_WORDS];
	uint64_t signature[MAX_SIGNATURE_WORDS]; /* of the target, if the layout has signatures */
} Edge;

/* The score that a search minimizes. */
typedef enum DistanceKind
{
	DISTANCE_KIND_L2,			 /* squared */
	DISTANCE_KIND_INNER_PRODUCT, /* negated */
	DISTANCE_KIND_INVERTED_L2	 /* see layout_get_inversion_weight() */
} DistanceKind;

/*
 * An inner product graph links nodes that are close after the inversion x -> x / |x|^2.  The
 * inversion moves the vectors with large norms, which are the results of most queries, to the
 * middle of the graph.  The squared distance after inversion is the ordinary squared distance
 * multiplied by the weights of both vectors.
 *
 * Returns the weight of a vector with the given norm, which is 1 for other metrics.
 */
static inline double
layout_get_inversion_weight(const NodeLayout *layout, double norm)
{
	return layout->is_inner_product ? 1 / (norm * norm + DIVISOR_EPSILON) : 1;
}

extern void node_compute_distance(const NodeLayout *layout, DistanceKind distance_kind,
								  const TransformedVector *vector, const GraphNode *node,
								  NodeDistance *result);
extern void node_estimate_neighbors(const NodeLayout *layout, DistanceKind distance_kind,
									const GraphNode *node, const NodeDistance *distance,
									uint64_t *keys);

/*
 * In both functions, distance is a DISTANCE_KIND_L2 result, and id and target are the edge's end.
 */
extern void edge_make_forward(const NodeLayout *layout, const NodeDistance *distance, NodeId id,
							  const GraphNode *target, Edge *edge);
extern void edge_make_reverse(const NodeLayout *layout, const NodeDistance *distance, NodeId id,
							  const GraphNode *target, Edge *edge);

extern void edge_load(const NodeLayout *layout, const GraphNode *node, int slot, Edge *edge);
extern void edge_store(const NodeLayout *layout, GraphNode *node, int slot, const Edge *edge);
extern void edge_remove(const NodeLayout *layout, GraphNode *node, int slot);
extern int edge_find_slot(const GraphNode *node, NodeId target);
extern double edge_get_target_norm(const NodeLayout *layout, const GraphNode *node, int slot);

extern int node_count_protected_edges(const NodeLayout *layout, const GraphNode *node);
extern int node_count_shorter_edges(const NodeLayout *layout, const GraphNode *node, double length);
extern double node_compute_median_length(const NodeLayout *layout, const GraphNode *node);
extern uint16_t node_compute_cluster_radius(const NodeLayout *layout, const GraphNode *node);
extern bool node_is_outside_cluster(const NodeLayout *layout, const GraphNode *node,
									double distance);
extern bool node_is_far_outside_cluster(const NodeLayout *layout, const GraphNode *node,
										double distance);

static inline double
edge_get_length(const NodeLayout *layout, const GraphNode *node, int slot)
{
	assert(slot >= 0 && slot < layout->max_degree);
	return edge_unpack_length(node_get_lengths(layout, node)[slot]);
}

static inline EdgeTier
edge_get_tier(const NodeLayout *layout, const GraphNode *node, int slot)
{
	return (node_get_packed_flags(layout, node)[slot] & EDGE_TIER_MASK) >> EDGE_TIER_SHIFT;
}

static inline void
edge_set_tier(const NodeLayout *layout, GraphNode *node, int slot, EdgeTier tier)
{
	uint16_t *packed_flags = &node_get_packed_flags(layout, node)[slot];

	assert(slot >= 0 && slot < node->degree);
	*packed_flags = (*packed_flags & ~EDGE_TIER_MASK) | tier << EDGE_TIER_SHIFT;
}

static inline bool
edge_is_protected(const NodeLayout *layout, const GraphNode *node, int slot)
{
	return (node_get_packed_flags(layout, node)[slot] & EDGE_PROTECTED_FLAG) != 0;
}

static inline void
edge_set_protected(const NodeLayout *layout, GraphNode *node, int slot)
{
	assert(slot >= 0 && slot < node->degree);
	node_get_packed_flags(layout, node)[slot] |= EDGE_PROTECTED_FLAG;
}

#endif
