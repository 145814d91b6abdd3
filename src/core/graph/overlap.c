/*
 * overlap.c
 *		Derives the minimum ef of a search from the overlap of its confidence intervals.
 */
#include "core/graph/overlap.h"

#include <math.h>

/*
 * A row whose distance is below its interval may be skipped.  With this many standard deviations
 * added to the Chernoff bound, such rows use at most 1/20 of the misses that the target allows.
 */
constexpr double EXTRA_Z_SCORE = 0.5;

/* Lower targets use the intervals of this one, so that they still return the nearest row read. */
constexpr double MIN_INTERVAL_RECALL = 0.9;

/*
 * Beyond NORMAL_RANK_RATIO * k, overlapping nodes are mixed with others, and the last few that a
 * search has read may not overlap by chance.  A cluster's coarse codes can also form separate
 * parts, which only outside nodes connect.  The search then goes deeper by RANK_MARGIN of the
 * excess.
 */
constexpr double NORMAL_RANK_RATIO = 2;
constexpr double RANK_MARGIN = 1;

/*
 * A node that is more half-widths of its interval beyond the k-th may lie outside the query's
 * cluster, and so does not show that the search has read enough of that cluster.
 */
constexpr double NEAR_HALF_WIDTHS = 6;

/* In nodes; it suffices for a typical search. */
constexpr size_t INITIAL_CAPACITY = 128;

/* A target_recall of 1 gives an infinite z_score. */
OverlapCounter
overlap_create_counter(double target_recall)
{
	double miss_rate = 1 - fmax(target_recall, MIN_INTERVAL_RECALL);

	assert(target_recall <= 1);
	return (OverlapCounter){.z_score = sqrt(-2 * log(miss_rate)) + EXTRA_Z_SCORE,
							.nodes = host_alloc(INITIAL_CAPACITY * sizeof(NodeInterval)),
							.capacity = INITIAL_CAPACITY};
}

void
overlap_free_counter(OverlapCounter *counter)
{
	host_free(counter->nodes);
}

/* Ignores an interval that is not finite, since its node's rank is unknown at any depth. */
void
overlap_add_node(OverlapCounter *counter, double score, DistanceBound interval)
{
	if (!isfinite(interval.high - interval.low))
		return;
	if (counter->count == counter->capacity)
		counter->nodes = array_reserve(counter->nodes, &counter->capacity, counter->count + 1,
									   sizeof(NodeInterval));
	counter->nodes[counter->count++] =
		(NodeInterval){score, interval.low, (interval.low + interval.high) / 2};
}

/* Returns the k-th smallest midpoint, to the precision of a key. */
static double
find_kth_midpoint(const OverlapCounter *counter, size_t k)
{
	KeyArray nearest = key_array_create(k + 1);
	double midpoint;

	assert(k >= 1 && k <= counter->count);
	for (size_t i = 0; i < counter->count; i++)
	{
		uint64_t key = key_pack(counter->nodes[i].midpoint, (uint32_t) i);

		if (nearest.count < k || key < ~nearest.items[0])
			top_k_heap_add(&nearest, key, k);
	}
	midpoint = counter->nodes[key_get_id(~nearest.items[0])].midpoint;
	host_free(nearest.items);
	return midpoint;
}

/*
 * Returns the greatest rank by score of a node whose lower bound is below distance.  In a small
 * cluster, that far exceeds the number of such nodes, because a score includes the code's error.
 */
static size_t
find_last_overlapping_rank(const OverlapCounter *counter, double distance)
{
	double max_score = -INFINITY;
	size_t rank = 0;

	for (size_t i = 0; i < counter->count; i++)
		if (counter->nodes[i].low < distance && counter->nodes[i].score > max_score)
			max_score = counter->nodes[i].score;
	for (size_t i = 0; i < counter->count; i++)
		rank += counter->nodes[i].score <= max_score;
	return rank;
}

/* Returns the number of nodes within NEAR_HALF_WIDTHS of distance, or nearer. */
static size_t
count_near_nodes(const OverlapCounter *counter, double distance)
{
	size_t count = 0;

	for (size_t i = 0; i < counter->count; i++)
	{
		const NodeInterval *node = &counter->nodes[i];

		count += node->midpoint - NEAR_HALF_WIDTHS * (node->midpoint - node->low) < distance;
	}
	return count;
}

/*
 * Returns the ef that reaches beyond every node read so far that may hold one of the k nearest
 * rows, or 0 if most nodes read are beyond those already.  The result may grow as the search reads
 * more nodes.
 */
double
overlap_compute_min_ef(const OverlapCounter *counter, double k)
{
	double distance;
	double last_rank;

	if (k < 1 || k > (double) counter->count)
		return 0;
	distance = find_kth_midpoint(counter, (size_t) k);
	last_rank = (double) find_last_overlapping_rank(counter, distance);
	if (2 * last_rank <= (double) count_near_nodes(counter, distance))
		return 0;
	return last_rank + 1 + floor(RANK_MARGIN * fmax(last_rank - NORMAL_RANK_RATIO * k, 0));
}
