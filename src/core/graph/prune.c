/*
 * prune.c
 *		The sparse neighborhood pruning rule, evaluated from edge sketches.
 *
 * Candidates are processed by increasing distance.  A candidate is occluded if an already
 * selected neighbor is closer to it than the source node is, by a factor of alpha.  The distance
 * between two candidates is derived from the lengths, angles and sketches of their edges: two
 * sketches that differ in h of B bits are about pi h / B radians apart.  Pruning therefore reads
 * no other node, and its accuracy does not depend on the scale of a cluster.
 */
#include "core/graph/prune.h"

#include <math.h>

/* Each insertion grows a new list, and a factor of 2 would add 2% to its instruction count. */
constexpr int CANDIDATE_GROWTH_FACTOR = 4;

/* Replaces the occlusion ratio of a selected candidate.  Real ratios are not negative. */
constexpr double SELECTED = -1.0;

/*
 * The number of nearest candidates per edge slot that are tested for occlusion.  Outliers do not
 * occlude each other, so without a limit the thousands that link to a hub could occupy all its
 * slots.  Inversion produces larger hubs, so its limit is lower.
 */
constexpr int CANDIDATES_PER_SLOT = 4;
constexpr int INVERTED_CANDIDATES_PER_SLOT = 2;

/* The candidates sorted by distance, as a structure of arrays so that loops vectorize. */
typedef struct CandidateArrays
{
	int tested_count; /* later candidates can only fill unused slots */
	uint64_t *keys;
	uint64_t *sketches;
	double *inverse_length;

	/*
	 * Minimum squared distance to a selected neighbor, divided by the squared distance to the
	 * source node; or SELECTED.
	 */
	double *occlusion_ratio;
	int32_t *hamming_distances;
	int *edge_index; /* into CandidateList.edges */
	float *cosine;	 /* of the angle between the edge and the source node */
	float *sine;
} CandidateArrays;

#define SCRATCH_BYTES_PER_CANDIDATE \
	((1 + MAX_SKETCH_WORDS + 2) * sizeof(uint64_t) + 4 * sizeof(int32_t))

CandidateList
candidate_list_create(void)
{
	int capacity = 48; /* one step of growth then covers the default ef_construction */

	return (CandidateList){.edges = host_alloc(capacity * sizeof(Edge)),
						   .capacity = capacity,
						   .ranking = host_alloc(capacity * sizeof(int)),
						   .scratch = host_alloc(capacity * SCRATCH_BYTES_PER_CANDIDATE)};
}

/* Returns an uninitialized edge at the end of the list.  Invalidates pointers into the list. */
Edge *
candidate_list_append(CandidateList *candidates)
{
	if (candidates->count == candidates->capacity)
	{
		size_t capacity = candidates->capacity *= CANDIDATE_GROWTH_FACTOR;

		candidates->edges = host_realloc(candidates->edges, capacity * sizeof(Edge));
		candidates->ranking = host_realloc(candidates->ranking, capacity * sizeof(int));
		candidates->scratch =
			host_realloc(candidates->scratch, capacity * SCRATCH_BYTES_PER_CANDIDATE);
	}
	return &candidates->edges[candidates->count++];
}

void
candidate_list_free(CandidateList *candidates)
{
	host_free(candidates->edges);
	host_free(candidates->ranking);
	host_free(candidates->scratch);
}

/* Builds the sorted arrays in candidates->scratch. */
static CandidateArrays
sort_candidates(const NodeLayout *layout, const CandidateList *candidates)
{
	size_t count = candidates->count;
	int max_tested = layout->max_degree * (layout->is_inner_product ? INVERTED_CANDIDATES_PER_SLOT
																	: CANDIDATES_PER_SLOT);
	CandidateArrays arrays = {.tested_count =
								  candidates->count < max_tested ? candidates->count : max_tested,
							  .keys = candidates->scratch};
	KeyArray heap = {arrays.keys, 0, count};

	arrays.sketches = arrays.keys + count;
	arrays.inverse_length = (double *) (arrays.sketches + count * layout->sketch_words);
	arrays.occlusion_ratio = arrays.inverse_length + count;
	arrays.hamming_distances = (int32_t *) (arrays.occlusion_ratio + count);
	arrays.edge_index = arrays.hamming_distances + count;
	arrays.cosine = (float *) (arrays.edge_index + count);
	arrays.sine = arrays.cosine + count;

	for (size_t i = 0; i < count; i++)
	{
		const Edge *edge = &candidates->edges[i];

		min_heap_push(&heap, key_pack(edge->squared_length *
										  layout_get_inversion_weight(layout, edge->target_norm),
									  i));
	}
	for (size_t i = 0; i < count; i++)
	{
		const Edge *edge;

		arrays.edge_index[i] = (int) key_get_id(min_heap_pop(&heap));
		edge = &candidates->edges[arrays.edge_index[i]];
		arrays.inverse_length[i] = 1 / (sqrt(edge->squared_length) + DIVISOR_EPSILON);
		arrays.occlusion_ratio[i] = (int) i < arrays.tested_count ? INFINITY : 0;
		arrays.cosine[i] = edge_unpack_cosine(edge->packed_flags);
		arrays.sine[i] = edge_unpack_sine(edge->packed_flags);
		for (int w = 0; w < layout->sketch_words; w++)
			arrays.sketches[i * layout->sketch_words + w] = edge->sketch[w];
	}
	return arrays;
}

/*
 * Estimates the cosine between two edges of one node.  packed_flags holds the angle of the first
 * edge, cosine and sine describe the angle of the second, and hamming_fraction is the fraction of
 * sketch bits that differ.
 */
static inline float
estimate_edge_cosine(uint16_t packed_flags, float cosine, float sine, float hamming_fraction)
{
	/* The polynomial approximates cos(pi (1/2 - x)) to within 0.003. */
	float x = 0.5F - hamming_fraction;

	return edge_unpack_cosine(packed_flags) * cosine +
		   edge_unpack_sine(packed_flags) * sine * x * (3.1275F - 4.515F * x * x);
}

/*
 * Returns the squared distance between the targets of two edges, divided by the squared length of
 * the second edge.  length_ratio is the first length divided by the second, and weight is the
 * inversion weight of the first target divided by that of the source node.
 */
static inline double
compute_occlusion_ratio(double length_ratio, double cosine, double weight)
{
	double occlusion_ratio = (1 + length_ratio * (length_ratio - 2 * cosine)) * weight;

	return occlusion_ratio > 0 ? occlusion_ratio : 0;
}

/* Returns the smallest occlusion ratio that an edge in tier may have. */
static double
get_min_occlusion_ratio(const GraphPolicy *policy, EdgeTier tier)
{
	if (tier == TIER_OCCLUDED)
		return 0;
	return tier == TIER_STRICT ? 1 : 1 / (policy->alpha * policy->alpha);
}

/* Updates the occlusion ratios of candidates index + 1 to count - 1 after selecting index. */
static void
update_occlusion_ratios(const NodeLayout *layout, CandidateArrays *arrays, int index, int count,
						uint16_t packed_flags, double weight)
{
	const uint64_t *sketch = arrays->sketches + (size_t) index * layout->sketch_words;
	double length = 1 / arrays->inverse_length[index];
	float inverse_bits = 1 / (float) layout_get_sketch_bits(layout);
	CandidateArrays local = *arrays; /* a copy that no store can alias, so the loop vectorizes */

	assert(index >= 0 && index < count);
	kernels->compute_hamming(sketch, sketch + layout->sketch_words, layout->sketch_words,
							 count - index - 1, local.hamming_distances + index + 1);
	for (int j = index + 1; j < count; j++)
	{
		float cosine = estimate_edge_cosine(packed_flags, local.cosine[j], local.sine[j],
											(float) local.hamming_distances[j] * inverse_bits);
		double occlusion_ratio =
			compute_occlusion_ratio(length * local.inverse_length[j], cosine, weight);

		local.occlusion_ratio[j] =
			occlusion_ratio < local.occlusion_ratio[j] ? occlusion_ratio : local.occlusion_ratio[j];
	}
}

/*
 * Selects, by increasing distance, each candidate whose occlusion ratio is at least min_ratio,
 * and assigns it to tier.  Protected edges are always selected; *reserved_slots is the number of
 * them that remain.
 */
static void
select_tier(const Graph *graph, double source_norm, CandidateList *candidates,
			CandidateArrays *arrays, EdgeTier tier, double min_ratio, int *reserved_slots)
{
	const NodeLayout *layout = &graph->layout;

	for (int i = 0; i < candidates->count && candidates->selected_count < layout->max_degree; i++)
	{
		Edge *edge = &candidates->edges[arrays->edge_index[i]];

		if (edge->is_protected && arrays->occlusion_ratio[i] != SELECTED)
			(*reserved_slots)--;
		else if (arrays->occlusion_ratio[i] < min_ratio ||
				 candidates->selected_count + *reserved_slots == layout->max_degree)
			continue;
		candidates->ranking[candidates->selected_count++] = arrays->edge_index[i];
		arrays->occlusion_ratio[i] = SELECTED;
		edge->tier = tier;
		if (tier != TIER_OCCLUDED && i < arrays->tested_count)
			update_occlusion_ratios(layout, arrays, i, arrays->tested_count, edge->packed_flags,
									layout_get_inversion_weight(layout, edge->target_norm) /
										layout_get_inversion_weight(layout, source_norm));
	}
}

/*
 * Selects at most max_degree candidates, and ranks all of them.  source_norm is the norm of the
 * vector at which the edges start.  At most max_degree candidates may be protected.
 */
void
graph_prune_candidates(const Graph *graph, double source_norm, CandidateList *candidates)
{
	CandidateArrays arrays = sort_candidates(&graph->layout, candidates);
	int reserved_slots = 0;
	int rank;

	for (int i = 0; i < candidates->count; i++)
		reserved_slots += candidates->edges[i].is_protected;

	/* Increase alpha in steps.  Otherwise near candidates would fill the slots before far ones. */
	candidates->selected_count = 0;
	select_tier(graph, source_norm, candidates, &arrays, TIER_STRICT, 1, &reserved_slots);
	for (int divisor = 4; divisor >= 1; divisor /= 2)
	{
		double alpha = 1 + (graph->policy.alpha - 1) / divisor;

		select_tier(graph, source_norm, candidates, &arrays, TIER_RELAXED, 1 / (alpha * alpha),
					&reserved_slots);
	}
	if (graph->policy.keep_pruned)
		select_tier(graph, source_norm, candidates, &arrays, TIER_OCCLUDED, 0, &reserved_slots);

	rank = candidates->selected_count;
	for (int i = 0; i < candidates->count; i++)
		if (arrays.occlusion_ratio[i] != SELECTED)
			candidates->ranking[rank++] = arrays.edge_index[i];
	assert(rank == candidates->count);
	assert(candidates->selected_count <= graph->layout.max_degree);
}

/* Returns the tier of an edge after a shorter edge in occluder_tier occludes it at this ratio. */
static EdgeTier
demote_tier(const GraphPolicy *policy, EdgeTier tier, EdgeTier occluder_tier,
			double occlusion_ratio)
{
	while (tier >= occluder_tier && occluder_tier < TIER_OCCLUDED && tier < TIER_OCCLUDED &&
		   occlusion_ratio < get_min_occlusion_ratio(policy, tier))
		tier++;
	return tier;
}

/*
 * Returns the slot of the longest unprotected edge in the most occluded tier.  The result is
 * node->degree for the new edge, and -1 if all edges are protected.
 */
static int
find_worst_edge(const NodeLayout *layout, const GraphNode *node, const Edge *edge,
				const EdgeTier *tiers, const double *sort_keys)
{
	int worst = edge->is_protected ? -1 : node->degree;
	EdgeTier worst_tier = edge->tier;

	for (int slot = 0; slot < node->degree; slot++)
		if (!edge_is_protected(layout, node, slot) &&
			(worst < 0 || tiers[slot] > worst_tier ||
			 (tiers[slot] == worst_tier && sort_keys[slot] > sort_keys[worst])))
		{
			worst = slot;
			worst_tier = tiers[slot];
		}
	return worst;
}

/*
 * For each slot of node, stores the occlusion ratio of the longer of its edge and the new one, and
 * its sort key.  The new edge's key follows the last slot's.  The main loop has no branch.
 */
static void
compare_with_new_edge(const NodeLayout *layout, const GraphNode *node, const Edge *edge,
					  double *restrict sort_keys, double *restrict occlusion_ratios)
{
	int degree = node->degree;
	const uint16_t *lengths = node_get_lengths(layout, node);
	const uint16_t *packed_flags = node_get_packed_flags(layout, node);
	uint16_t new_flags = edge->packed_flags;
	double source_weight = layout_get_inversion_weight(layout, code_get_norm(&node->scale));
	double weight = layout_get_inversion_weight(layout, edge->target_norm);
	double length = sqrt(edge->squared_length) + DIVISOR_EPSILON;
	double new_key = edge->squared_length * weight;
	float inverse_bits = 1 / (float) layout_get_sketch_bits(layout);
	double weights[MAX_DEGREE];
	int32_t hamming_distances[MAX_DEGREE];

	kernels->compute_hamming(edge->sketch, node_get_sketch(layout, node, 0), layout->sketch_words,
							 degree, hamming_distances);
	for (int slot = 0; slot < degree; slot++)
		weights[slot] =
			layout->is_inner_product
				? layout_get_inversion_weight(layout, edge_get_target_norm(layout, node, slot))
				: 1;
	for (int slot = 0; slot < degree; slot++)
	{
		double other_length = edge_unpack_length(lengths[slot]) + DIVISOR_EPSILON;
		double other_weight = weights[slot];
		float cosine = estimate_edge_cosine(new_flags, edge_unpack_cosine(packed_flags[slot]),
											edge_unpack_sine(packed_flags[slot]),
											(float) hamming_distances[slot] * inverse_bits);
		double key = other_length * other_length * other_weight;
		bool is_nearer = key <= new_key;

		sort_keys[slot] = key;
		occlusion_ratios[slot] = compute_occlusion_ratio(
			(is_nearer ? other_length : length) / (is_nearer ? length : other_length), cosine,
			(is_nearer ? other_weight : weight) / source_weight);
	}
	sort_keys[degree] = new_key;
}

/*
 * Applies the pruning rule to one new edge of node, and sets edge->tier.  Does not modify node.
 * The stored tiers summarize all pairs of existing edges, so the time is linear in the degree.
 */
void
graph_prune_new_edge(const Graph *graph, const GraphNode *node, Edge *edge, PruneResult *result)
{
	const NodeLayout *layout = &graph->layout;
	int degree = node->degree;
	double sort_keys[MAX_DEGREE + 1];
	double occlusion_ratios[MAX_DEGREE];

	assert(degree <= layout->max_degree);
	compare_with_new_edge(layout, node, edge, sort_keys, occlusion_ratios);
	edge->tier = TIER_STRICT;
	for (int slot = 0; slot < degree; slot++)
		result->tiers[slot] = edge_get_tier(layout, node, slot);

	/* No ratio of 1 or more demotes an edge.  That test is the most predictable, so it is first. */
	for (EdgeTier tier = TIER_STRICT; tier < TIER_OCCLUDED; tier++)
		for (int slot = 0; slot < degree; slot++)
			if (occlusion_ratios[slot] < 1 && sort_keys[slot] <= sort_keys[degree] &&
				result->tiers[slot] == tier)
				edge->tier = demote_tier(&graph->policy, edge->tier, tier, occlusion_ratios[slot]);
	for (int slot = 0; slot < degree; slot++)
		if (occlusion_ratios[slot] < 1 && sort_keys[slot] > sort_keys[degree])
			result->tiers[slot] = demote_tier(&graph->policy, result->tiers[slot], edge->tier,
											  occlusion_ratios[slot]);

	result->slot = degree;
	if (degree == layout->max_degree)
	{
		int worst = find_worst_edge(layout, node, edge, result->tiers, sort_keys);

		/* Replacing an edge by one of the same lower tier gains little, and costs a page write. */
		bool is_improvement = edge->is_protected || edge->tier == TIER_STRICT ||
							  (worst < degree && edge->tier < result->tiers[worst]);

		result->slot = worst < degree && is_improvement ? worst : -1;
	}
}
