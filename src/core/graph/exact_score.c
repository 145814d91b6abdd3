/*
 * exact_score.c
 *		Scores a node by its stored vector, and converts its edges' estimates to the same scale.
 */
#include "core/graph/exact_score.h"

#include <math.h>

#include "core/util/containers.h"
#include "core/vector/exact_query.h"
#include "core/vector/projection.h"

/*
 * A sketch's error is proportional to the lengths of the edge and of the query's residual, and a
 * signature's to the norms of the two vectors.  This is the squared ratio of those two products at
 * which the errors are equal.
 */
constexpr double EQUAL_ERROR_RATIO = 0.04;

/*
 * In few dimensions, the ratio of L1 to L2 distance depends strongly on the direction.  Estimates
 * are divided by 1 + L1_MARGIN_DIMS / dimensions, so that few of them are too high.
 */
constexpr double L1_MARGIN_DIMS = 4;

/*
 * Replaces the score of the projections in distance by that of the vectors, if that is available.
 */
void
node_set_exact_score(const NodeLayout *layout, const GraphNode *node, NodeDistance *distance)
{
	const ExactQuery *query = distance->vector->exact_query;
	const float *values = node_get_vector(layout, node);
	ExactScore exact = {distance->score, {-INFINITY, NAN}};

	if (values != nullptr)
		exact = exact_query_score_vector(query, values);
	distance->score = exact.score;
	distance->exact_bound = exact.bound;
	distance->is_disjoint = exact.is_disjoint;
}

/* Like node_estimate_neighbors(), but the edges have their targets' bit strings. */
void
node_score_neighbors(const NodeLayout *layout, const GraphNode *node, const ExactQuery *query,
					 uint64_t *keys)
{
	static const uint64_t zeros[MAX_SIGNATURE_WORDS];
	const uint64_t *strings = node_get_signature(layout, node, 0);
	const uint64_t *query_string = (const uint64_t *) exact_query_get_vector(query);
	int word_count = (int) (layout->signature_size / sizeof(uint64_t));
	int32_t distances[MAX_DEGREE];
	int32_t bit_counts[MAX_DEGREE];
	int query_bit_count;

	static_assert(MAX_SIGNATURE_WORDS <= MAX_SKETCH_WORDS);
	kernels->compute_hamming(query_string, strings, word_count, node->degree, distances);
	if (exact_query_get_metric(query) == METRIC_HAMMING)
	{
		for (int i = 0; i < node->degree; i++)
			keys[i] = key_pack(distances[i], node_get_targets(node)[i]);
		return;
	}

	/* The score of a Jaccard distance is 2 |q xor x| / (|q| + |x|). */
	query_bit_count = kernels->count_bits(query_string, zeros, word_count).in_either;
	kernels->compute_hamming(zeros, strings, word_count, node->degree, bit_counts);
	for (int i = 0; i < node->degree; i++)
		keys[i] = key_pack(
			query_bit_count > 0 ? 2.0 * distances[i] / (query_bit_count + bit_counts[i]) : 2,
			node_get_targets(node)[i]);
}

/* Returns the estimate for a neighbor whose projection is as far as that of distance's node. */
static double
get_reference_score(const NodeDistance *distance)
{
	const ExactQuery *query = distance->vector->exact_query;
	Metric metric = exact_query_get_metric(query);
	bool is_l1 = metric == METRIC_L1 || metric == METRIC_SPARSE_L1;

	return distance->score / (is_l1 ? 1 + L1_MARGIN_DIMS / exact_query_get_dims(query) : 1);
}

/* Multiplies the estimates of formula by the ratio of the exact score to the projection's. */
void
node_scale_estimates(const NodeDistance *distance, EdgeScoreFormula *formula)
{
	double error = distance->scale->step * distance->scale->error;
	double ratio = get_reference_score(distance) /
				   (fmax(distance->squared_l2, error * error) + DIVISOR_EPSILON);

	formula->base *= ratio;
	formula->quadratic *= ratio;
	formula->linear *= ratio;
}

/*
 * Between vectors that have the same terms, L1 distance grows only as the square root of the
 * squared distance of their square roots.  Makes the estimates that exceed the node's score follow
 * that slower growth.
 */
static void
compress_estimates(const GraphNode *node, const NodeDistance *distance, uint64_t *keys)
{
	double score = get_reference_score(distance);

	for (int i = 0; i < node->degree; i++)
		if (key_get_score(keys[i]) > score)
			keys[i] = key_pack(sqrt(score * key_get_score(keys[i])), key_get_id(keys[i]));
}

/*
 * Returns the weight of a signature's correction to an estimate.  squared_error is the square of
 * the first product of EQUAL_ERROR_RATIO, divided by the query's squared norm.
 */
static inline double
compute_signature_weight(double squared_error, double squared_norm)
{
	return squared_error / (squared_error + EQUAL_ERROR_RATIO * squared_norm + DIVISOR_EPSILON);
}

static inline double
get_coverage(const TermSignature *signature)
{
	return signature->coverage * (1.0 / UINT8_MAX);
}

static inline double
scale_norm(NormScale norm_scale, uint16_t packed_norm)
{
	if (norm_scale == NORM_SCALE_ORIGINAL)
		return edge_unpack_length(packed_norm);
	return norm_scale == NORM_SCALE_COMPRESSED ? projection_compress_norm(packed_norm) : 1;
}

/*
 * Corrects squared distances for the terms in the edges' signatures.  A sketch remains in use for
 * the part of its target that the signature does not cover.
 */
static void
refine_squared_distances(const NodeLayout *layout, const GraphNode *node,
						 const NodeDistance *distance, uint64_t *keys)
{
	const ExactQuery *query = distance->vector->exact_query;
	const SignatureQuery *terms = exact_query_get_signature_query(query);
	NormScale norm_scale = exact_query_get_norm_scale(query);
	double scale = norm_scale == NORM_SCALE_COMPRESSED ? exact_query_get_compressed_norm(query) : 1;
	double squared_norm = scale * scale * terms->squared_norm;
	double residual_ratio = distance->squared_l2 / (squared_norm + DIVISOR_EPSILON);

	for (int i = 0; i < node->degree; i++)
	{
		const TermSignature *signature = node_get_signature(layout, node, i);
		double norm = scale_norm(norm_scale, signature->packed_norm);
		double length = edge_get_length(layout, node, i);
		double estimate = key_get_score(keys[i]);
		double correction = get_coverage(signature) * (squared_norm + norm * norm - estimate) -
							2 * norm * scale * signature_estimate_dot(terms, signature);

		estimate +=
			correction * compute_signature_weight(length * length * residual_ratio, norm * norm);
		keys[i] = key_pack(estimate, key_get_id(keys[i]));
	}
}

/* Like refine_squared_distances(), for negative inner products.  It also restores the norms. */
static void
refine_dots(const NodeLayout *layout, const GraphNode *node, const ExactQuery *query,
			uint64_t *keys)
{
	const SignatureQuery *terms = exact_query_get_signature_query(query);
	double score_offset = exact_query_get_score_offset(query);
	double query_scale = sqrt(terms->squared_norm) / exact_query_get_compressed_norm(query);

	for (int i = 0; i < node->degree; i++)
	{
		const TermSignature *signature = node_get_signature(layout, node, i);
		double inverse_norm = 1 / projection_compress_norm(signature->packed_norm);
		double length = edge_get_length(layout, node, i) * inverse_norm;
		double dot = (score_offset - key_get_score(keys[i])) * query_scale * inverse_norm;

		dot += (signature_estimate_dot(terms, signature) - get_coverage(signature) * dot) *
			   compute_signature_weight(length * length, 1);
		keys[i] =
			key_pack(0 - dot * edge_unpack_length(signature->packed_norm), key_get_id(keys[i]));
	}
}

/* Corrects keys for the terms of sparse vectors.  L2 estimates must have been scaled. */
void
node_refine_estimates(const NodeLayout *layout, DistanceKind distance_kind, const GraphNode *node,
					  const NodeDistance *distance, uint64_t *keys)
{
	const ExactQuery *query = distance->vector->exact_query;

	if (layout->signature_kind != SIGNATURE_TERMS)
	{
		if (exact_query_get_metric(query) == METRIC_SPARSE_L1)
			compress_estimates(node, distance, keys);
	}
	else if (distance_kind == DISTANCE_KIND_INNER_PRODUCT)
		refine_dots(layout, node, query, keys);
	else
		refine_squared_distances(layout, node, distance, keys);
}
