/*
 * code_error.c
 *		Computes the rank, in the order of the codes, down to which the k nearest rows are spread.
 *
 * A search finds the nodes with the nearest codes, and calibration measures only how well it does
 * that.  A code's error is proportional to the distance from the center.  Where it approaches the
 * distances between neighboring rows, the search must be sized for more than k nodes:
 *
 * - Quantization adds noise with standard deviation s to each distance.  If the number of nodes
 *   within distance d grows as exp(g d), the noise multiplies a row's mean rank by exp((g s)^2).
 *   This is of second order in s, so noise that only swaps adjacent ranks costs nothing.
 * - Near duplicates share a code.  The merge radius can then span a whole neighborhood, so if
 *   merged rows are common, the search must cover every node that may hold one of the nearest.
 */
#include "core/graph/code_error.h"

#include <math.h>

#include "core/graph/distant_center.h"

/*
 * An error is significant if its node has an edge shorter than this multiple of it.  Smaller errors
 * change ranks by under 10%.  The test also keeps tied distances from being mistaken for noise.
 */
constexpr double SIGNIFICANT_EDGE_RATIO = 32;

/*
 * g is measured from the nodes within WINDOW_STANDARD_DEVIATIONS of the one at rank k, or at
 * MIN_WINDOW_RANK if that is larger, because the first ranks give too small a sample.
 */
constexpr double WINDOW_STANDARD_DEVIATIONS = 2;
constexpr double MIN_WINDOW_RANK = 10;

/*
 * The offset of a merged row is assumed to reduce its distance by at most this fraction of the
 * merge radius.  A larger reduction requires an offset that points almost at the query.
 */
constexpr double MERGE_RADIUS_FRACTION = 0.5;

/* A smaller factor on k is ignored, because it is within the sampling error of g. */
constexpr double MIN_RANK_FACTOR = 1.15;

static bool
is_error_significant(const NodeLayout *layout, const GraphNode *node, double error)
{
	return isfinite(error) &&
		   node_count_shorter_edges(layout, node, SIGNIFICANT_EDGE_RATIO * error) > 0;
}

/* node must be locked, and search->distance must describe it. */
void
code_errors_record_node(CodeErrors *errors, const GraphSearch *search, NodeId id,
						const GraphNode *node)
{
	const NodeLayout *layout = &search->graph->layout;

	assert(search->is_query);
	if (search->distance.score == search->best_score)
	{
		double error = quantizer_bound_error(&layout->quantizer, &node->scale, false);

		errors->best_node_error = is_error_significant(layout, node, error) ? error : 0;
		errors->distant_best_id = layout->is_inner_product && node_is_far_from_center(layout, node)
									  ? id
									  : INVALID_NODE_ID;
	}
	if (node->has_near_duplicates && node->posting.row_count > 0)
	{
		double radius = quantizer_get_merge_radius(&layout->quantizer, &node->scale);

		if (!is_error_significant(layout, node, radius))
			return;
		errors->merge_radius = fmax(errors->merge_radius, radius);
		errors->merged_row_count += node->posting.row_count - 1;
	}
}

/* Returns the number of visited nodes whose score is at most score, moved by offset. */
static double
count_nodes_within(const GraphSearch *search, double score, double offset)
{
	const Beam *beam = &search->beam;
	size_t count = 0;
	uint64_t max_key;

	if (search->distance_kind == DISTANCE_KIND_INNER_PRODUCT)
		score += offset * search->query->norm;
	else
		score = pow(fmax(sqrt(score) + offset, 0), 2);
	max_key = key_pack(score, UINT32_MAX);
	for (size_t i = 0; i < beam->best.count; i++)
		count += ~beam->best.items[i] <= max_key;
	for (size_t i = 0; i < beam->discarded.count; i++)
		count += beam->discarded.items[i] <= max_key;
	return (double) count;
}

/*
 * Returns the rank that covers k rows despite a quantization error.  The error is isotropic, so s
 * is 1 / sqrt(dims) of its norm.  The linear term is for swaps across rank k, which dominate at k
 * = 1.
 */
static double
estimate_noisy_rank(GraphSearch *search, double k, double error)
{
	double score = beam_find_score_at_rank(&search->beam, (size_t) fmax(k, MIN_WINDOW_RANK));
	double window = WINDOW_STANDARD_DEVIATIONS * error / sqrt(search->graph->layout.dims);
	double count_ratio = fmax(count_nodes_within(search, score, window), 1) /
						 (count_nodes_within(search, score, -window) + 1);
	double relative_noise = fmax(log(count_ratio), 0) / (2 * WINDOW_STANDARD_DEVIATIONS);

	return k * exp(relative_noise * relative_noise) + relative_noise;
}

/* Returns true if missing all merged rows would lose more than target_recall allows. */
static bool
has_many_merged_rows(const CodeErrors *errors, const Beam *beam, double target_recall)
{
	size_t row_count = beam->best.count + beam->discarded.count + errors->merged_row_count;

	return (double) errors->merged_row_count > (1 - target_recall) * (double) row_count;
}

/*
 * Returns the number of nearest nodes that search must be sized for to find the k nearest rows,
 * which is k unless the codes are coarse.  The result may grow as the search visits more nodes.
 * It is infinite if the graph's edges are unreliable.  The caller must hold no node lock.
 */
double
code_errors_compute_rank(const CodeErrors *errors, GraphSearch *search,
						 const VectorTransform *transform, double k, double target_recall)
{
	double rank = k;

	assert(k >= 1 && search->beam.best.count > 0);
	if (errors->distant_best_id != INVALID_NODE_ID &&
		graph_is_center_distant(search->graph, errors->distant_best_id,
								transform->center_norm == 0))
		return INFINITY;
	if (errors->best_node_error > 0)
		rank = estimate_noisy_rank(search, k, errors->best_node_error);
	if (has_many_merged_rows(errors, &search->beam, target_recall))
		rank = fmax(rank,
					count_nodes_within(search, beam_find_score_at_rank(&search->beam, (size_t) k),
									   MERGE_RADIUS_FRACTION * errors->merge_radius));
	return rank >= MIN_RANK_FACTOR * k ? rank : k;
}
