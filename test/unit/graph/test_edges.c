/*
 * test_edges.c
 *		Distance estimates from edges, and the edges that pruning selects.
 */
#include "core/graph/prune.h"
#include "graph/nodes.h"

#define DIMS 256
#define DEGREE 32
#define TRIALS 40

static const float origin[DIMS];

/* Builds the edge between two vectors with edge_make_forward() or edge_make_reverse(). */
static Edge
make_edge(const VectorTransform *transform, const NodeLayout *layout, const float *from,
		  const float *to, NodeId id, bool is_forward)
{
	GraphNode *source = new_node(transform, layout, from);
	GraphNode *target = new_node(transform, layout, to);
	TransformedVector vector = new_transformed_vector(transform, is_forward ? from : to);
	NodeDistance distance = {};
	Edge edge = {0};

	node_compute_distance(layout, DISTANCE_KIND_L2, &vector, is_forward ? target : source,
						  &distance);
	if (is_forward)
		edge_make_forward(layout, &distance, id, target, &edge);
	else
		edge_make_reverse(layout, &distance, id, target, &edge);
	free(source);
	free(target);
	free(vector.direction);
	return edge;
}

/* Sums for a linear regression of the estimates, y, on the exact values, x. */
typedef struct RegressionSums
{
	double n, x, y, xx, xy, yy;
} RegressionSums;

/*
 * Adds to sums the exact and estimated cosines between each edge of a random node and the
 * direction to a random query.  Only the cosine is estimated; comparing whole scores would
 * overstate the accuracy, because the lengths are known.
 */
static void
add_node_estimates(const VectorTransform *transform, const NodeLayout *layout, double scale,
				   RegressionSums *sums)
{
	bool is_ip = layout->is_inner_product;
	float source[DIMS], query[DIMS], query_direction[DIMS], edge_vectors[DEGREE][DIMS];
	NodeDistance distance = {};
	uint64_t keys[DEGREE];
	GraphNode *node;
	TransformedQuery transformed;

	fill_normal(source, DIMS, 0, scale);
	fill_normal(query, DIMS, 0, scale);
	node = new_node(transform, layout, source);
	transformed = new_transformed_query(transform, query);
	for (int i = 0; i < DIMS; i++)
		query_direction[i] = is_ip ? query[i] : query[i] - source[i];
	for (int slot = 0; slot < DEGREE; slot++)
	{
		double query_component = 0.3 + 0.6 * random_signed();
		float target[DIMS];
		Edge edge;

		for (int i = 0; i < DIMS; i++)
		{
			target[i] = (float) (source[i] + query_component * query_direction[i] +
								 scale * random_normal());
			edge_vectors[slot][i] = target[i] - source[i];
		}
		edge = make_edge(transform, layout, source, target, slot + 1, slot % 2);
		edge_store(layout, node, slot, &edge);
	}
	node_compute_distance(layout, get_query_distance_kind(transform), &transformed.vector, node,
						  &distance);
	node_estimate_neighbors(layout, get_query_distance_kind(transform), node, &distance, keys);
	for (int slot = 0; slot < DEGREE; slot++)
	{
		double length = reference_norm(edge_vectors[slot], DIMS);
		double query_norm = reference_norm(query_direction, DIMS);
		double x = reference_dot(edge_vectors[slot], query_direction, DIMS) / (length * query_norm);
		double y =
			(is_ip ? -reference_dot(source, query, DIMS) - key_get_score(keys[slot])
				   : (query_norm * query_norm + length * length - key_get_score(keys[slot])) / 2) /
			(length * query_norm);

		EXPECT(is_close(edge_get_length(layout, node, slot), length, length / 250), "%g", length);
		*sums = (RegressionSums){sums->n + 1,	   sums->x + x,		 sums->y + y,
								 sums->xx + x * x, sums->xy + x * y, sums->yy + y * y};
	}
	free(node);
	free(transformed.vector.direction);
}

static void
test_estimates(Metric metric, int words, double scale)
{
	VectorTransform transform = transform_create_rotated(metric, DIMS, MAX_CODE_BITS, origin, 0);
	NodeLayout layout = layout_create(transform.quantizer, DEGREE, words, metric == METRIC_IP);
	RegressionSums sums = {0};
	double bias, covariance, slope, correlation;

	for (int trial = 0; trial < TRIALS; trial++)
		add_node_estimates(&transform, &layout, scale, &sums);
	bias = (sums.y - sums.x) / sums.n;
	covariance = sums.n * sums.xy - sums.x * sums.y;
	slope = covariance / (sums.n * sums.xx - sums.x * sums.x);
	correlation = sqrt(slope * covariance / (sums.n * sums.yy - sums.y * sums.y));
	EXPECT(fabs(bias) < 0.02, "%g", bias);
	EXPECT(is_close(slope, 1, 0.06), "%g", slope);

	/* The signs of 64 of the 256 coordinates give a correlation of about 0.91 on these edges. */
	EXPECT(correlation > 1 - 0.12 / words, "%g", correlation);
	end_test("%s estimates from %d words at scale %g: bias %.3f, slope %.3f, correlation %.3f",
			 metric_names[metric], words, scale, bias, slope, correlation);
}

/*
 * The targets lie on orthogonal rays from the hub, three on each.  The nearest target on a ray
 * occludes the other two, and no other occlusion occurs.  Target t is on ray t % RAYS, and
 * distance increases with t.
 */
#define RAYS 4
#define TARGETS (3 * RAYS)
#define NEAREST_TARGETS ((1U << RAYS) - 1)

static const VectorTransform star_transform = {
	METRIC_L2, DIMS, DIMS, DIMS, .is_rotated = true, .center = origin};
static const float hub[DIMS] = {[RAYS] = 5};

static Graph
make_star_graph(int degree, bool keep_pruned)
{
	return (Graph){
		.layout = layout_create(quantizer_create(DIMS, MAX_CODE_BITS), degree, DIMS / 64, false),
		.policy = {.alpha = 1.2, .keep_pruned = keep_pruned}};
}

static Edge
make_star_edge(const Graph *graph, int t, bool is_protected)
{
	float target[DIMS];
	Edge edge;

	memcpy(target, hub, sizeof(target));
	target[t % RAYS] = 1 + 0.05F * (float) t;
	edge = make_edge(&star_transform, &graph->layout, hub, target, t + 1, true);
	edge.is_protected = is_protected;
	return edge;
}

/* protected_targets and expected are bit masks of targets. */
static void
test_prune(const char *name, int degree, bool keep_pruned, unsigned protected_targets,
		   unsigned expected)
{
	Graph graph = make_star_graph(degree, keep_pruned);
	CandidateList candidates = candidate_list_create();
	unsigned selected = 0;
	unsigned ranked = 0;

	for (int i = 0; i < TARGETS; i++)
	{
		int t = i * 5 % TARGETS;

		*candidate_list_append(&candidates) = make_star_edge(&graph, t, protected_targets >> t & 1);
	}
	graph_prune_candidates(&graph, hub[RAYS], &candidates);
	for (int rank = 0; rank < TARGETS; rank++)
	{
		const Edge *edge = candidate_list_get_ranked(&candidates, rank);
		unsigned bit = 1U << (edge->target - 1);

		ranked |= bit;
		if (rank >= candidates.selected_count)
			continue;
		selected |= bit;
		if (!edge->is_protected)
			EXPECT(edge->tier == (bit & NEAREST_TARGETS ? TIER_STRICT : TIER_OCCLUDED),
				   "target %#x", bit);
	}
	EXPECT(selected == expected, "%#x, expected %#x", selected, expected);
	EXPECT(ranked == (1U << TARGETS) - 1, "%#x", ranked);
	candidate_list_free(&candidates);
	end_test("pruning %s", name);
}

/* Adds the targets farthest first, so that each must replace an earlier one. */
static void
test_prune_new_edge(const char *name, unsigned protected_targets, unsigned expected)
{
	Graph graph = make_star_graph(RAYS, true);
	GraphNode *node = new_node(&star_transform, &graph.layout, hub);
	Edge occluded = make_star_edge(&graph, RAYS, false);
	unsigned kept = 0;
	PruneResult result = {0};

	for (int t = TARGETS - 1; t >= 0; t--)
	{
		Edge edge = make_star_edge(&graph, t, protected_targets >> t & 1);

		graph_prune_new_edge(&graph, node, &edge, &result);
		for (int slot = 0; slot < node->degree; slot++)
			edge_set_tier(&graph.layout, node, slot, result.tiers[slot]);
		if (result.slot >= 0)
			edge_store(&graph.layout, node, result.slot, &edge);
	}
	for (int slot = 0; slot < node->degree; slot++)
		kept |= 1U << (node_get_targets(node)[slot] - 1);
	EXPECT(kept == expected, "%#x, expected %#x", kept, expected);

	graph_prune_new_edge(&graph, node, &occluded, &result);
	EXPECT(result.slot == -1 && occluded.tier == TIER_OCCLUDED, "slot %d", result.slot);
	occluded.is_protected = true;
	graph_prune_new_edge(&graph, node, &occluded, &result);
	EXPECT(result.slot >= 0 && !edge_is_protected(&graph.layout, node, result.slot), "slot %d",
		   result.slot);
	free(node);
	end_test("incremental pruning %s", name);
}

int
main(void)
{
	unsigned last = 1U << (TARGETS - 1);

	host_init();
	for (Metric metric = METRIC_L2; metric <= METRIC_IP; metric++)
	{
		test_estimates(metric, 1, 1);
		test_estimates(metric, 2, 1e20);
		test_estimates(metric, 4, 1e-25);
	}
	test_prune("keeps the nearest on each ray", 8, false, 0, NEAREST_TARGETS);
	test_prune("fills unused slots nearest first", 6, true, 0, 0x3F);
	test_prune("keeps an occluded edge that is protected", 8, false, last, NEAREST_TARGETS | last);
	test_prune("reserves a slot for a protected edge", RAYS, true, last,
			   NEAREST_TARGETS >> 1 | last);
	test_prune_new_edge("ends with the nearest on each ray", 0, NEAREST_TARGETS);
	test_prune_new_edge("never drops a protected edge", last, NEAREST_TARGETS >> 1 | last);
	return finish_tests();
}
