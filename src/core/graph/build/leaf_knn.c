/*
 * leaf_knn.c
 *		Finds the k nearest neighbors of each node within every leaf that contains it.
 *
 * Each neighbor yields a candidate edge in both directions.  A node's leaves differ enough that
 * its candidates include farther neighbors as well as the nearest, which pruning needs.
 */
#include "core/graph/build/leaf_knn.h"

#include "core/graph/build/partition.h"
#include "core/graph/edge.h"

/* Rows per matrix multiplication.  A small block keeps the products in the CPU cache. */
constexpr int PRODUCT_BLOCK_ROWS = 32;

/*
 * The range of the base 2 logarithm of the entries in recent_pairs: 8 kB to 512 kB.  Within that
 * range, the cache uses at most 1 / RECENT_MEMORY_DIVISOR of the worker's memory.
 */
constexpr int MIN_RECENT_BITS = 10;
constexpr int MAX_RECENT_BITS = 16;
constexpr int RECENT_MEMORY_DIVISOR = 32;

/* Limits a relative inversion weight, so that a distance divided by it fits in float4. */
constexpr double MAX_INVERSE_WEIGHT = 1e15;
constexpr double MIN_INVERSE_WEIGHT = 1e-15;

/* Minimum source nodes per bucket.  Each bucket costs every worker a write buffer. */
constexpr int MIN_BUCKET_NODES = 256;

struct LeafKnn
{
	const NodeSpool *nodes;
	EdgeBuckets *edges;
	int neighbors_per_leaf;

	/* A direct-mapped cache that filters repeated pairs, most of which recur in nearby leaves. */
	uint64_t *recent_pairs;
	int recent_bits;

	LocalOrigin origin;
	PivotSet pivots;
	CodeMatrix leaf;
	float inverse_weights[MAX_LEAF_NODES];
	int32_t *products;
	uint32_t *nearest; /* nearest[rank * MAX_LEAF_NODES + i] is a neighbor key of node i */
};

static int
count_bits(NodeId max_value)
{
	return 32 - __builtin_clz(max_value);
}

/* Creates empty buckets whose nodes_per_bucket is a multiple of run_length. */
EdgeBuckets
edge_buckets_create(WorkerGroup *workers, NodeId node_count, NodeId run_length)
{
	NodeId min_nodes = node_count / MAX_BUCKETS + 1 > MIN_BUCKET_NODES
						   ? node_count / MAX_BUCKETS + 1
						   : MIN_BUCKET_NODES;
	NodeId nodes_per_bucket = (min_nodes + run_length - 1) / run_length * run_length;
	int index_bits = count_bits(nodes_per_bucket - 1);
	size_t item_size = (index_bits + count_bits(node_count) + 7) / 8;

	assert(node_count > 0);
	assert(item_size <= sizeof(uint64_t));
	return (EdgeBuckets){
		bucket_file_create(workers, (node_count - 1) / nodes_per_bucket + 1, item_size),
		nodes_per_bucket, node_count, index_bits};
}

/* Chooses k so that a node finds about ef_construction neighbors over all its leaves. */
static int
get_neighbors_per_leaf(const GraphPolicy *policy)
{
	return (policy->ef_construction + LEAF_OVERLAP - 1) / LEAF_OVERLAP;
}

/* Returns an upper bound on the average number of candidate edges per node. */
size_t
leaf_knn_get_edges_per_node(const GraphPolicy *policy)
{
	return (size_t) 2 * LEAF_OVERLAP * get_neighbors_per_leaf(policy);
}

/* Adds candidate edges between nodes a and b in both directions, unless recently added. */
static void
add_pair(const LeafKnn *knn, NodeId a, NodeId b)
{
	uint64_t pair = a < b ? (uint64_t) a << 32 | b : (uint64_t) b << 32 | a;
	uint64_t *entry =
		&knn->recent_pairs[pair * UINT64_C(0x9E3779B97F4A7C15) >> (64 - knn->recent_bits)];

	assert(a != b);
	if (*entry == pair)
		return;
	*entry = pair;
	edge_buckets_add(knn->edges, a, b);
	edge_buckets_add(knn->edges, b, a);
}

/* Computes the reciprocal inversion weight of each node in a leaf, relative to the first node. */
static void
compute_inverse_weights(LeafKnn *knn, const NodeId *ids, int count)
{
	const NodeLayout *layout = &knn->nodes->layout;
	double first = layout_get_inversion_weight(
		layout, code_get_norm(&spool_get_node(knn->nodes, ids[0])->scale));

	for (int i = 0; i < count; i++)
	{
		double inverse_weight =
			first / layout_get_inversion_weight(
						layout, code_get_norm(&spool_get_node(knn->nodes, ids[i])->scale));

		knn->inverse_weights[i] =
			(float) (inverse_weight > MAX_INVERSE_WEIGHT   ? MAX_INVERSE_WEIGHT
					 : inverse_weight > MIN_INVERSE_WEIGHT ? inverse_weight
														   : MIN_INVERSE_WEIGHT);
	}
}

/* Compares node i with nodes 0 to i - 1, and updates the k nearest keys of all of them. */
static void
update_nearest_keys(LeafKnn *knn, int i, const int32_t *products, int k)
{
	DistanceKeyFormula formula = matrix_make_formula(&knn->leaf, i, &knn->leaf);
	uint32_t keys[MAX_LEAF_NODES];

	formula.divisor_slope = knn->inverse_weights[i];
	formula.divisor_terms = knn->inverse_weights;
	kernels->compute_distance_keys(&formula, products, i, keys);
	kernels->select_min_keys(keys, matrix_pad_key_count(i, k), k, knn->nearest + i, MAX_LEAF_NODES);
	for (int j = 0; j < i; j++)
		keys[j] = matrix_replace_key_index(keys[j], i);
	kernels->insert_keys(keys, matrix_pad_key_count(i, k), k, knn->nearest, MAX_LEAF_NODES);
}

/* LeafVisitor that adds candidate edges between each node and its nearest neighbors in the leaf. */
static void
process_leaf(void *arg, const NodeId *ids, int count, int overlap)
{
	LeafKnn *knn = arg;
	int dims = knn->origin.dims;
	int k =
		overlap * knn->neighbors_per_leaf < count ? overlap * knn->neighbors_per_leaf : count - 1;

	assert(count >= 1 && count <= MAX_LEAF_NODES);
	assert(overlap >= 1 && overlap <= LEAF_OVERLAP);
	host_check_interrupts();
	local_origin_move(&knn->origin, ids, count);
	matrix_fill(&knn->leaf, &knn->origin, ids, count);
	compute_inverse_weights(knn, ids, count);

	for (int first = 0; first < count; first += PRODUCT_BLOCK_ROWS)
	{
		int end = first + PRODUCT_BLOCK_ROWS < count ? first + PRODUCT_BLOCK_ROWS : count;

		kernels->multiply_matrices(knn->leaf.rows + (size_t) first * dims, end - first,
								   knn->leaf.rows, end, dims, knn->products, MAX_LEAF_NODES);
		for (int i = first; i < end; i++)
			update_nearest_keys(knn, i, knn->products + (size_t) (i - first) * MAX_LEAF_NODES, k);
	}

	for (int i = 0; i < count; i++)
		for (int rank = 0; rank < k; rank++)
			add_pair(knn, ids[i],
					 ids[matrix_get_key_index(knn->nearest[rank * MAX_LEAF_NODES + i])]);
}

/*
 * The cache of nodes must hold matrix_get_dimensions() coordinates of each code.  memory_bytes is
 * the worker's total budget.
 */
LeafKnn *
leaf_knn_begin(const GraphPolicy *policy, const NodeSpool *nodes, EdgeBuckets *edges,
			   size_t memory_bytes)
{
	LeafKnn *knn = host_alloc(sizeof(LeafKnn));
	int max_k = get_neighbors_per_leaf(policy) * LEAF_OVERLAP;

	*knn = (LeafKnn){.nodes = nodes,
					 .edges = edges,
					 .neighbors_per_leaf = get_neighbors_per_leaf(policy),
					 .recent_bits = MAX_RECENT_BITS,
					 .origin = local_origin_create(nodes)};
	while (knn->recent_bits > MIN_RECENT_BITS &&
		   (sizeof(uint64_t) << knn->recent_bits) > memory_bytes / RECENT_MEMORY_DIVISOR)
		knn->recent_bits--;
	knn->recent_pairs = host_alloc_zero(sizeof(uint64_t) << knn->recent_bits);
	knn->pivots = pivot_set_create(&knn->origin);
	knn->leaf = matrix_create(&knn->origin, MAX_LEAF_NODES);
	knn->products = host_alloc_zero(sizeof(int32_t) * PRODUCT_BLOCK_ROWS * MAX_LEAF_NODES);
	knn->nearest = host_alloc_zero(sizeof(uint32_t) * MAX_LEAF_NODES * max_k);
	return knn;
}

/* Adds the candidate edges for a set of nodes; see partition_visit_leaves().  Reorders ids. */
void
leaf_knn_process_group(LeafKnn *knn, NodeId *ids, size_t count, int overlap)
{
	partition_visit_leaves(&knn->pivots, ids, count, overlap, process_leaf, knn);
}

void
leaf_knn_end(LeafKnn *knn)
{
	bucket_file_flush(&knn->edges->file);
	local_origin_free(&knn->origin);
	pivot_set_free(&knn->pivots);
	matrix_free(&knn->leaf);
	host_free(knn->recent_pairs);
	host_free(knn->products);
	host_free(knn->nearest);
	host_free(knn);
}
