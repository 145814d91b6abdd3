/*
 * partition.c
 *		Recursive partitioning around random pivots, following PiPNN.
 *
 * A node is assigned to its 8 nearest pivots in the first split, to 3 in the second, and to 1
 * thereafter.  The distance from node x to pivot p is |x - p|^2 / (|x|^2 + |p|^2), relative to
 * the mean of the set.  For close pairs this ranks like L2 distance.  With L2 distance itself, in
 * high dimensions, the pivot nearest the mean would be nearest to every node, and the set would
 * not split.
 */
#include "core/graph/build/partition.h"

/* Nodes per matrix multiplication.  A small block keeps the products in the CPU cache. */
constexpr int BLOCK_NODES = 32;

/*
 * Added to the divisor of the distance, in squared distance units.  Without it, close neighbors
 * near the mean would be assigned to different pivots.
 */
constexpr float DIVISOR_OFFSET = 0.005F;

typedef struct PartitionContext
{
	PivotSet *pivots;
	LeafVisitor visit;
	void *visit_arg;
	uint64_t rng_state;
} PartitionContext;

PivotSet
pivot_set_create(LocalOrigin *origin)
{
	return (PivotSet){.origin = origin,
					  .matrix = matrix_create(origin, MAX_PIVOTS),
					  .block = matrix_create(origin, BLOCK_NODES),
					  .products = host_alloc_zero(sizeof(int32_t) * BLOCK_NODES * MAX_PIVOTS)};
}

void
pivot_set_free(PivotSet *pivots)
{
	matrix_free(&pivots->matrix);
	matrix_free(&pivots->block);
	host_free(pivots->products);
}

/* Returns the pivot count, at most MAX_PIVOTS, that gives each pivot half a leaf of nodes. */
int
partition_get_pivot_count(size_t node_count, int fanout)
{
	size_t pivot_count = node_count * fanout / (MAX_LEAF_NODES / 2) + 1;

	return pivot_count < MAX_PIVOTS ? (int) pivot_count : MAX_PIVOTS;
}

/*
 * Makes the nodes in ids the pivots, and moves pivots->origin to their mean.  The origin must not
 * move again until all nodes are assigned.
 */
void
pivot_set_load(PivotSet *pivots, const NodeId *ids, int count)
{
	assert(count >= 1 && count <= MAX_PIVOTS);
	pivots->count = count;
	local_origin_move(pivots->origin, ids, count);
	matrix_fill(&pivots->matrix, pivots->origin, ids, count);
}

static void
find_nearest_pivots(const PivotSet *pivots, int row, int fanout, uint16_t *pivot_indexes)
{
	const int32_t *products = pivots->products + (size_t) row * MAX_PIVOTS;
	DistanceKeyFormula formula = matrix_make_formula(&pivots->block, row, &pivots->matrix);
	uint32_t keys[MAX_PIVOTS];
	uint32_t nearest_keys[MAX_FANOUT];

	formula.divisor_base = formula.squared_norm + DIVISOR_OFFSET;
	formula.divisor_slope = 1;
	formula.divisor_terms = formula.squared_norms;
	kernels->compute_distance_keys(&formula, products, pivots->count, keys);
	kernels->select_min_keys(keys, matrix_pad_key_count(pivots->count, fanout), fanout,
							 nearest_keys, 1);
	for (int f = 0; f < fanout; f++)
		pivot_indexes[f] = (uint16_t) matrix_get_key_index(nearest_keys[f]);
}

/*
 * Stores in pivot_indexes, for each node in ids, its fanout nearest pivots by increasing
 * distance.
 */
void
pivot_set_assign_nodes(const PivotSet *pivots, const NodeId *ids, size_t count, int fanout,
					   uint16_t *pivot_indexes)
{
	assert(fanout >= 1 && fanout <= MAX_FANOUT && fanout <= pivots->count);
	for (size_t first = 0; first < count; first += BLOCK_NODES)
	{
		int row_count = count - first < BLOCK_NODES ? (int) (count - first) : BLOCK_NODES;

		host_check_interrupts();
		matrix_fill(&pivots->block, pivots->origin, ids + first, row_count);
		kernels->multiply_matrices(pivots->block.rows, row_count, pivots->matrix.rows,
								   pivots->count, pivots->origin->dims, pivots->products,
								   MAX_PIVOTS);
		for (int row = 0; row < row_count; row++)
			find_nearest_pivots(pivots, row, fanout, pivot_indexes + (first + row) * fanout);
	}
}

static int
get_fanout(int overlap)
{
	if (overlap == LEAF_OVERLAP)
		return MAX_FANOUT;
	return overlap;
}

/* Moves a random sample of pivot_count ids to the front of ids. */
static void
sample_pivots(PartitionContext *state, NodeId *ids, size_t count, int pivot_count)
{
	assert((size_t) pivot_count <= count);
	for (int i = 0; i < pivot_count; i++)
	{
		size_t other = i + random_next(&state->rng_state) % (count - i);
		NodeId id = ids[other];

		ids[other] = ids[i];
		ids[i] = id;
	}
}

/*
 * Returns an allocated array of the ids grouped by pivot.  ends must be zeroed, and receives the
 * end offset of each pivot's group.
 */
static NodeId *
group_by_pivot(const NodeId *ids, size_t count, const uint16_t *pivot_indexes, int fanout,
			   int pivot_count, size_t *ends)
{
	NodeId *grouped_ids = host_alloc(count * fanout * sizeof(NodeId));
	size_t start = 0;

	for (size_t i = 0; i < count * fanout; i++)
		ends[pivot_indexes[i]]++;
	for (int pivot = 0; pivot < pivot_count; pivot++)
	{
		start += ends[pivot];
		ends[pivot] = start - ends[pivot];
	}
	for (size_t i = 0; i < count; i++)
		for (int f = 0; f < fanout; f++)
			grouped_ids[ends[pivot_indexes[i * fanout + f]]++] = ids[i];
	return grouped_ids;
}

/*
 * Splits ids until each part fits in a leaf.  Below the first two levels, each call receives at
 * most 9/10 of its caller's nodes, which bounds the recursion depth.
 */
static void
/* NOLINTNEXTLINE(misc-no-recursion) */
split_nodes(PartitionContext *state, NodeId *ids, size_t count, int overlap)
{
	int fanout = get_fanout(overlap);
	int pivot_count = partition_get_pivot_count(count, fanout);
	uint16_t *pivot_indexes;
	size_t *ends;
	NodeId *grouped_ids;

	assert(overlap >= 1 && overlap % fanout == 0);
	assert(fanout <= MAX_FANOUT);
	if (count <= MAX_LEAF_NODES)
	{
		if (count > 0)
			state->visit(state->visit_arg, ids, (int) count, overlap);
		return;
	}
	sample_pivots(state, ids, count, pivot_count);
	pivot_set_load(state->pivots, ids, pivot_count);
	pivot_indexes = host_alloc(count * fanout * sizeof(uint16_t));
	pivot_set_assign_nodes(state->pivots, ids, count, fanout, pivot_indexes);
	ends = host_alloc_zero(pivot_count * sizeof(size_t));
	grouped_ids = group_by_pivot(ids, count, pivot_indexes, fanout, pivot_count, ends);
	host_free(pivot_indexes);

	for (size_t pivot = 0, start = 0; pivot < (size_t) pivot_count; start = ends[pivot++])
	{
		size_t size = ends[pivot] - start;

		/* If the pivots fail to separate the nodes, bisect them in their current order. */
		size_t half = fanout == 1 && size > count / 10 * 9 ? size / 2 : 0;

		split_nodes(state, grouped_ids + start, half, overlap / fanout);
		split_nodes(state, grouped_ids + start + half, size - half, overlap / fanout);
	}
	host_free(grouped_ids);
	host_free(ends);
}

/*
 * Partitions the nodes in ids, and calls visit for each leaf.  The set accounts for overlap of
 * the LEAF_OVERLAP leaves of each node.  Reorders ids.  visit may move pivots->origin.
 */
void
partition_visit_leaves(PivotSet *pivots, NodeId *ids, size_t count, int overlap, LeafVisitor visit,
					   void *arg)
{
	split_nodes(&(PartitionContext){pivots, visit, arg, count}, ids, count, overlap);
}
