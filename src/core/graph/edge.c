/*
 * edge.c
 *		The packed form of an edge, and the distance estimates that it provides.
 */
#include "core/graph/edge.h"

#include <math.h>

#include "core/graph/exact_score.h"
#include "core/util/containers.h"

#define MAX_SKETCH_BITS (MAX_SKETCH_WORDS * KERNEL_BLOCK_SIZE)

/*
 * Step size of the optimal 16-level uniform quantizer for a normal variable, in standard
 * deviations.
 */
constexpr float BIT_PLANE_STEP = 0.335F;

/*
 * The radius of a node's cluster, as a multiple of its median edge length.  A smaller ratio
 * detects more searches that end in the wrong cluster, but causes more needless wide descents.
 */
constexpr double CLUSTER_RADIUS_RATIO = 1.5;

/* At FAR_DISTANCE_RATIO, this many short edges suffice to indicate a cluster. */
constexpr int MIN_SHORT_EDGES = 3;

/* Beyond this ratio of two norms, their distance is too imprecise to give their inner product. */
constexpr double MAX_NORM_RATIO = 256;

/* With a principal basis, this unit gives the factor field its range.  It is part of the format. */
constexpr float PRINCIPAL_FACTOR_UNIT = 1.25F;

/*
 * The head's share of an edge, relative to its share of the dimensions, up to which the head counts
 * as a random sample, and from which it counts as principal.
 */
constexpr double MAX_RANDOM_HEAD_RATIO = 1.1;
constexpr double MIN_PRINCIPAL_HEAD_RATIO = 1.5;

/* Text embeddings are searched best with a weight near 0, and image pixels with one near 1. */
constexpr double MAX_HEAD_WEIGHT = 0.6;

/* Returns |c + r|^2 for a node c of norm source_norm and its edge r. */
static inline double
compute_target_squared_norm(double source_norm, double length, uint16_t packed_flags)
{
	double squared_norm = source_norm * source_norm + length * length +
						  2 * source_norm * length * edge_unpack_cosine(packed_flags);

	return squared_norm > 0 ? squared_norm : 0;
}

/* Computes the distance from vector to node.  result->estimate_bias is left unchanged. */
void
node_compute_distance(const NodeLayout *layout, DistanceKind distance_kind,
					  const TransformedVector *vector, const GraphNode *node, NodeDistance *result)
{
	bool is_dot = distance_kind == DISTANCE_KIND_INNER_PRODUCT;

	result->vector = vector;
	result->scale = &node->scale;
	result->code = node_get_code(layout, node);
	result->score = result->code_score =
		quantizer_compute_score(&layout->quantizer, is_dot ? SCORE_NEGATIVE_DOT : SCORE_SQUARED_L2,
								vector, result->scale, result->code);
	result->squared_l2 = is_dot ? vector->norm * vector->norm : result->score;
	if (vector->exact_query != nullptr)
		node_set_exact_score(layout, node, result);
	if (distance_kind == DISTANCE_KIND_INVERTED_L2)
		result->score *= layout_get_inversion_weight(layout, code_get_norm(&node->scale));
}

/* Returns the inner product of the query and the node of an L2 distance. */
static inline double
compute_dot(const NodeLayout *layout, const NodeDistance *distance)
{
	double query_norm = distance->vector->norm;
	double node_norm = code_get_norm(distance->scale);

	if (query_norm > MAX_NORM_RATIO * node_norm || node_norm > MAX_NORM_RATIO * query_norm)
		return -quantizer_compute_score(&layout->quantizer, SCORE_NEGATIVE_DOT, distance->vector,
										distance->scale, distance->code);
	return (query_norm * query_norm + node_norm * node_norm - distance->squared_l2) / 2;
}

/*
 * Stores in head the sketched coordinates of query_weight * query - node_weight * node, and
 * returns their squared norm.  Neither term may be much longer than 1.
 */
static inline float
combine_heads(const NodeLayout *layout, const NodeDistance *distance, double query_weight,
			  double node_weight, float *head)
{
	Quantizer quantizer = quantizer_truncate(&layout->quantizer, layout_get_sketch_bits(layout));

	return quantizer_subtract_code(
		&quantizer, distance->vector->direction, (float) (query_weight * distance->vector->norm),
		distance->code,
		distance->scale->norm > 0 ? (float) (node_weight * distance->scale->step) : 0, head);
}

/* Returns F B for a sketch of B bits, divided by the value that its edge stores. */
static inline float
get_factor_unit(const NodeLayout *layout)
{
	if (layout->has_principal_head)
		return PRINCIPAL_FACTOR_UNIT * sqrtf((float) layout_get_sketch_bits(layout));
	return sqrtf((float) layout->dims);
}

/*
 * Returns the formula for the edges of distance's node.  Stores the bit planes of the residual's
 * component that is orthogonal to the node in planes.
 */
static inline EdgeScoreFormula
prepare_estimates(const NodeLayout *layout, DistanceKind distance_kind,
				  const NodeDistance *distance, uint64_t *planes)
{
	bool is_dot = distance_kind == DISTANCE_KIND_INNER_PRODUCT;
	float bits = (float) layout_get_sketch_bits(layout);
	double node_norm = code_get_norm(distance->scale);
	double inverse_norm = 1 / (node_norm + DIVISOR_EPSILON);
	double unit = distance->vector->norm + (is_dot ? 0 : node_norm) + DIVISOR_EPSILON;
	double inverse_unit = 1 / unit;
	double query_projection =
		(is_dot ? -distance->code_score : compute_dot(layout, distance)) * inverse_norm;
	alignas(CACHE_LINE_BYTES) float head[MAX_SKETCH_BITS];
	float step =
		BIT_PLANE_STEP * sqrtf(combine_heads(layout, distance, inverse_unit,
											 query_projection * inverse_norm * inverse_unit, head) /
							   bits);

	kernels->extract_bit_planes(head, step > 0 ? 1 / step : 0, layout_get_sketch_bits(layout),
								planes);
	return (EdgeScoreFormula){
		.base = is_dot ? distance->code_score : distance->squared_l2,
		.quadratic = is_dot ? 0 : 1,
		.linear = is_dot ? unit : 2 * unit,
		.radial_projection = (float) ((query_projection - (is_dot ? 0 : node_norm)) * inverse_unit),
		.gain = step * get_factor_unit(layout) / bits,
		.neutral_hamming = bits * ((1 << BIT_PLANE_COUNT) - 1) / 2 +
						   (float) distance->estimate_bias * sqrtf(bits) * (1 / BIT_PLANE_STEP)};
}

/*
 * Stores key_pack() of each edge target of node and its estimated score in keys.  distance must be
 * the result of node_compute_distance() for the same node and distance_kind.
 */
void
node_estimate_neighbors(const NodeLayout *layout, DistanceKind distance_kind, const GraphNode *node,
						const NodeDistance *distance, uint64_t *keys)
{
	if (layout->signature_kind == SIGNATURE_BITS && distance->vector->exact_query != nullptr)
	{
		node_score_neighbors(layout, node, distance->vector->exact_query, keys);
		return;
	}

	int degree = node->degree;
	uint64_t planes[BIT_PLANE_COUNT * MAX_SKETCH_WORDS];
	int32_t hamming_distances[MAX_DEGREE];
	EdgeScoreFormula formula = prepare_estimates(layout, distance_kind, distance, planes);
	EdgeArrays edges = {node_get_targets(node), node_get_lengths(layout, node),
						node_get_packed_flags(layout, node), hamming_distances};

	assert(degree <= layout->max_degree);
	if (distance->vector->exact_query != nullptr && distance_kind == DISTANCE_KIND_L2)
		node_scale_estimates(distance, &formula);
	kernels->compute_plane_hamming(planes, node_get_sketch(layout, node, 0), layout->sketch_words,
								   degree, hamming_distances);
	kernels->compute_edge_keys(&formula, &edges, degree, keys);
	if (distance->vector->exact_query != nullptr)
		node_refine_estimates(layout, distance_kind, node, distance, keys);
	if (distance_kind == DISTANCE_KIND_INVERTED_L2)
		for (int i = 0; i < degree; i++)
			keys[i] =
				key_pack(key_get_score(keys[i]) /
							 (compute_target_squared_norm(code_get_norm(&node->scale),
														  edge_unpack_length(edges.lengths[i]),
														  edges.packed_flags[i]) +
							  DIVISOR_EPSILON),
						 edges.targets[i]);
}

/* Rounds value to an integer from 0 to max_value.  NaN becomes 0. */
static uint16_t
round_and_clamp(double value, int max_value)
{
	return (uint16_t) (value > 0 ? (value < max_value ? value + 0.5 : max_value) : 0);
}

/*
 * Returns the norm that a sketch stands for.  A random sample of the coordinates stands for
 * all of them.  Principal ones stand for less, because the rest is mostly noise.  Deciding
 * this for each edge keeps the estimates unbiased for rows that the basis does not suit.
 */
static double
get_represented_norm(const NodeLayout *layout, double norm, double head_squared_norm)
{
	double ratio;
	double weight;

	if (!layout->has_principal_head)
		return norm;
	ratio = head_squared_norm * layout->dims /
			(norm * norm * layout_get_sketch_bits(layout) + DIVISOR_EPSILON);
	weight = (ratio - MAX_RANDOM_HEAD_RATIO) / (MIN_PRINCIPAL_HEAD_RATIO - MAX_RANDOM_HEAD_RATIO);
	weight = weight < 0 ? 0 : weight > 1 ? 1 : weight;
	return norm + MAX_HEAD_WEIGHT * weight * (sqrt(head_squared_norm) - norm);
}

/* Sets the length, angle, factor and sketch of the edge from the query to the node, or back. */
static void
encode_edge(const NodeLayout *layout, const NodeDistance *distance, bool is_from_query, Edge *edge)
{
	double node_norm = code_get_norm(distance->scale);
	double source_norm = is_from_query ? distance->vector->norm : node_norm;
	double inverse_norm = 1 / (source_norm + DIVISOR_EPSILON);
	double inverse_unit = 1 / (distance->vector->norm + node_norm + DIVISOR_EPSILON);
	double target_projection = compute_dot(layout, distance) * inverse_norm;
	double source_weight = target_projection * inverse_norm * inverse_unit;
	double length = distance->squared_l2 > 0 ? sqrt(distance->squared_l2) * inverse_unit : 1;
	double radial_projection = (target_projection - source_norm) * inverse_unit;
	double orthogonal_norm = sqrt(fabs(length * length - radial_projection * radial_projection));
	alignas(CACHE_LINE_BYTES) float head[MAX_SKETCH_BITS];
	int bits = layout_get_sketch_bits(layout);
	float head_squared_norm =
		is_from_query ? combine_heads(layout, distance, -source_weight, -inverse_unit, head)
					  : combine_heads(layout, distance, inverse_unit, source_weight, head);
	double factor =
		get_represented_norm(layout, orthogonal_norm, head_squared_norm) * bits /
		(get_factor_unit(layout) * kernels->extract_sign_bits(head, bits, edge->sketch) +
		 DIVISOR_EPSILON);

	edge->packed_flags =
		round_and_clamp((factor - EDGE_FACTOR_MIN) / EDGE_FACTOR_STEP,
						EDGE_FACTOR_MASK >> EDGE_FACTOR_SHIFT)
			<< EDGE_FACTOR_SHIFT |
		round_and_clamp((1 + radial_projection / (length + orthogonal_norm)) * EDGE_ANGLE_SCALE,
						2 * EDGE_ANGLE_SCALE);
	edge->squared_length = distance->squared_l2;
}

/* code is that of target, which may have another number of edge slots than layout. */
static void
set_edge_target(const NodeLayout *layout, Edge *edge, NodeId id, const GraphNode *target,
				const VectorCode *code)
{
	if (layout->signature_size > 0)
		memcpy(edge->signature, code_get_signature(layout, code), layout->signature_size);
	edge->target = id;
	edge->is_protected = false;
	edge->has_target_hash = true;
	edge->target_hash = target->hash;
	edge->tier = TIER_OCCLUDED;
	edge->target_norm = code_get_norm(&target->scale);
}

/* Builds the edge from the query of distance to its node. */
void
edge_make_forward(const NodeLayout *layout, const NodeDistance *distance, NodeId id,
				  const GraphNode *target, Edge *edge)
{
	encode_edge(layout, distance, true, edge);
	set_edge_target(layout, edge, id, target, distance->code);
}

/* Builds the edge from the node of distance to its query, which is the vector of target. */
void
edge_make_reverse(const NodeLayout *layout, const NodeDistance *distance, NodeId id,
				  const GraphNode *target, Edge *edge)
{
	assert(id != INVALID_NODE_ID);
	encode_edge(layout, distance, false, edge);
	set_edge_target(layout, edge, id, target, node_get_code(layout, target));
}

void
edge_load(const NodeLayout *layout, const GraphNode *node, int slot, Edge *edge)
{
	double length = edge_get_length(layout, node, slot);

	assert(slot < node->degree);
	edge->target = node_get_targets(node)[slot];
	edge->is_protected = edge_is_protected(layout, node, slot);
	edge->has_target_hash = false;
	edge->tier = edge_get_tier(layout, node, slot);
	edge->packed_flags =
		node_get_packed_flags(layout, node)[slot] & (EDGE_FACTOR_MASK | EDGE_ANGLE_MASK);
	edge->squared_length = length * length;
	edge->target_norm = edge_get_target_norm(layout, node, slot);
	for (int w = 0; w < layout->sketch_words; w++)
		edge->sketch[w] = node_get_sketch(layout, node, slot)[w];
	if (layout->signature_size > 0)
		memcpy(edge->signature, node_get_signature(layout, node, slot), layout->signature_size);
}

/* Overwrites the edge in slot, or appends edge if slot equals the node's degree. */
void
edge_store(const NodeLayout *layout, GraphNode *node, int slot, const Edge *edge)
{
	assert(slot >= 0 && slot <= node->degree && slot < layout->max_degree);
	assert((edge->packed_flags & ~(EDGE_FACTOR_MASK | EDGE_ANGLE_MASK)) == 0);
	node_get_targets(node)[slot] = edge->target;
	node_get_lengths(layout, node)[slot] = edge_pack_length(sqrt(edge->squared_length));
	node_get_packed_flags(layout, node)[slot] = edge->packed_flags | edge->tier << EDGE_TIER_SHIFT |
												(edge->is_protected ? EDGE_PROTECTED_FLAG : 0);

	memcpy(node_get_sketch(layout, node, slot), edge->sketch,
		   layout->sketch_words * sizeof(uint64_t));
	if (layout->signature_size > 0)
		memcpy(node_get_signature(layout, node, slot), edge->signature, layout->signature_size);
	if (slot == node->degree)
		node->degree++;
}

/* Moves the last edge into slot, so that few bytes change. */
void
edge_remove(const NodeLayout *layout, GraphNode *node, int slot)
{
	Edge last;

	assert(slot >= 0 && slot < node->degree);
	edge_load(layout, node, node->degree - 1, &last);
	edge_store(layout, node, slot, &last);
	node->degree--;
}

/* Returns the slot of the edge to target, or -1 if there is none. */
int
edge_find_slot(const GraphNode *node, NodeId target)
{
	for (int slot = 0; slot < node->degree; slot++)
		if (node_get_targets(node)[slot] == target)
			return slot;
	return -1;
}

/* Returns the norm of the edge's target for inner product, and 0 for other metrics. */
double
edge_get_target_norm(const NodeLayout *layout, const GraphNode *node, int slot)
{
	if (!layout->is_inner_product)
		return 0;
	return sqrt(compute_target_squared_norm(code_get_norm(&node->scale),
											edge_get_length(layout, node, slot),
											node_get_packed_flags(layout, node)[slot]));
}

int
node_count_protected_edges(const NodeLayout *layout, const GraphNode *node)
{
	int count = 0;

	for (int slot = 0; slot < node->degree; slot++)
		count += edge_is_protected(layout, node, slot);
	return count;
}

/*
 * Returns the length of the edge of node at the 0-based rank, or NaN if there is none.
 * Packed lengths compare as integers, so it is found by bisection on their bits.
 */
static double
find_length_at_rank(const NodeLayout *layout, const GraphNode *node, int rank)
{
	const uint16_t *lengths = node_get_lengths(layout, node);
	uint16_t length = 0;

	for (uint16_t bit = 0x4000; bit != 0; bit >>= 1)
	{
		int shorter_count = 0;

		for (int slot = 0; slot < node->degree; slot++)
			shorter_count += lengths[slot] < (length | bit);
		length |= shorter_count <= rank ? bit : 0;
	}
	return edge_unpack_length(length);
}

double
node_compute_median_length(const NodeLayout *layout, const GraphNode *node)
{
	return find_length_at_rank(layout, node, node->degree / 2);
}

/*
 * Returns the distance beyond which node_is_outside_cluster() is true, packed like an edge length.
 * The median alone would join two clusters whose hubs have mostly edges to outliers.
 */
uint16_t
node_compute_cluster_radius(const NodeLayout *layout, const GraphNode *node)
{
	return edge_pack_length(
		fmin(CLUSTER_RADIUS_RATIO * node_compute_median_length(layout, node),
			 FAR_DISTANCE_RATIO * find_length_at_rank(layout, node, MIN_SHORT_EDGES - 1)));
}

int
node_count_shorter_edges(const NodeLayout *layout, const GraphNode *node, double length)
{
	const uint16_t *lengths = node_get_lengths(layout, node);
	uint16_t limit = edge_pack_length(length);
	int shorter_count = 0;

	for (int slot = 0; slot < node->degree; slot++)
		shorter_count += lengths[slot] < limit;
	return shorter_count;
}

/*
 * Returns true if a vector at distance from node lies outside the node's cluster.  The second
 * test covers a node inserted before the rest of its cluster, which has mostly long edges and
 * only a few short ones.
 */
bool
node_is_outside_cluster(const NodeLayout *layout, const GraphNode *node, double distance)
{
	return 2 * node_count_shorter_edges(layout, node, distance / CLUSTER_RADIUS_RATIO) >
			   node->degree ||
		   node_count_shorter_edges(layout, node, distance / FAR_DISTANCE_RATIO) >= MIN_SHORT_EDGES;
}

/* Returns true if distance exceeds FAR_DISTANCE_RATIO times the median edge length of node. */
bool
node_is_far_outside_cluster(const NodeLayout *layout, const GraphNode *node, double distance)
{
	return 2 * node_count_shorter_edges(layout, node, distance / FAR_DISTANCE_RATIO) > node->degree;
}
