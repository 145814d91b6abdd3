/*
 * select_edges.c
 *		Groups a bucket of candidate edges by source node, and prunes those of each node.
 */
#include "core/graph/build/select_edges.h"

#include "core/graph/link.h"

/*
 * When a hub has this many candidates per edge slot, the worse half is discarded to bound memory.
 * Pruning tests fewer than the remaining half for occlusion.
 */
constexpr int MAX_CANDIDATES_PER_SLOT = 12;

/* The base 2 logarithm of the initial capacity of EdgeSelector.seen; enough except for hubs. */
constexpr int SEEN_LOG2_CAPACITY = 9;

/* One pass loads targets into this part of the worker's memory; the spool's cache has 3/4. */
constexpr int TARGET_MEMORY_DIVISOR = 16;

struct EdgeSelector
{
	const NodeSpool *nodes;
	const EdgeBuckets *edges;
	size_t max_edges_per_pass; /* the number of candidate edges to load at a time */

	NodeLinker linker;
	GraphNode *node;
	IdSet seen;
	size_t *counts; /* number of candidate edges of each node in the bucket */
};

/* The cache of nodes must hold complete codes.  memory_bytes is the worker's total budget. */
EdgeSelector *
edge_selector_create(const Graph *graph, const NodeSpool *nodes, const EdgeBuckets *edges,
					 size_t memory_bytes)
{
	EdgeSelector *selector = host_alloc(sizeof(EdgeSelector));

	*selector =
		(EdgeSelector){.nodes = nodes,
					   .edges = edges,
					   .max_edges_per_pass = memory_bytes / TARGET_MEMORY_DIVISOR / sizeof(NodeId),
					   .linker = linker_create(graph),
					   .node = host_alloc(graph->layout.size),
					   .seen = idset_create(SEEN_LOG2_CAPACITY),
					   .counts = host_alloc(edges->nodes_per_bucket * sizeof(size_t))};
	return selector;
}

void
edge_selector_free(EdgeSelector *selector)
{
	linker_free(&selector->linker);
	host_free(selector->node);
	host_free(selector->seen.slots);
	host_free(selector->counts);
	host_free(selector);
}

/* Removes repeated values from ids in place, and returns the number that remain. */
static size_t
remove_repeated_ids(EdgeSelector *selector, NodeId *ids, size_t count)
{
	size_t distinct_count = 0;

	for (size_t i = 0; i < count; i++)
		if (idset_add(&selector->seen, ids[i]))
			ids[distinct_count++] = ids[i];

	/* Shrink the set after a hub, or clearing it would slow down every later node. */
	if (selector->seen.log2_capacity > SEEN_LOG2_CAPACITY)
	{
		host_free(selector->seen.slots);
		selector->seen = idset_create(SEEN_LOG2_CAPACITY);
	}
	idset_clear(&selector->seen);
	return distinct_count;
}

/* Keeps the better-ranked half of the linker's candidates. */
static void
halve_candidates(NodeLinker *linker)
{
	CandidateList all;

	graph_prune_candidates(linker->graph, linker->vector.norm, &linker->candidates);
	all = linker->candidates;
	linker->candidates = linker->merged;
	linker->merged = all;
	linker->candidates.count = 0;
	for (int rank = 0; rank < all.count / 2; rank++)
		*candidate_list_append(&linker->candidates) = *candidate_list_get_ranked(&all, rank);
}

static void
add_candidate(EdgeSelector *selector, NodeId id)
{
	NodeLinker *linker = &selector->linker;
	const NodeLayout *layout = &linker->graph->layout;
	const GraphNode *node = spool_get_node(selector->nodes, id);

	assert(id != linker->id);
	assert(linker->candidates.count <= MAX_CANDIDATES_PER_SLOT * layout->max_degree);
	if (linker->candidates.count == MAX_CANDIDATES_PER_SLOT * layout->max_degree)
		halve_candidates(linker);
	node_compute_distance(&selector->nodes->layout, DISTANCE_KIND_L2, &linker->vector, node,
						  &linker->distance);
	edge_make_forward(layout, &linker->distance, id, node,
					  candidate_list_append(&linker->candidates));
}

/* Builds node id in selector->node, with edges selected from the count targets in ids. */
static void
select_node_edges(EdgeSelector *selector, NodeId id, NodeId *ids, size_t count)
{
	const NodeLayout *layout = &selector->linker.graph->layout;

	host_check_interrupts();
	spool_read_node(selector->nodes, id, layout, selector->node);
	linker_set_node(&selector->linker, id, selector->node);

	count = remove_repeated_ids(selector, ids, count);
	for (size_t i = 0; i < count; i++)
	{
		spool_prefetch_nodes(selector->nodes, ids, count, i, layout->dims);
		add_candidate(selector, ids[i]);
	}
	linker_select_edges(&selector->linker, selector->node);
}

static void
count_edges(const EdgeSelector *selector, size_t bucket)
{
	BucketReader reader = bucket_reader_open(&selector->edges->file, bucket);

	memset(selector->counts, 0, selector->edges->nodes_per_bucket * sizeof(size_t));
	for (CandidateEdge edge; edge_buckets_read_next(selector->edges, &reader, &edge);)
		selector->counts[edge.source_index]++;
}

/*
 * Returns an allocated array of the candidate targets, grouped by source node, for the nodes of
 * bucket from index first up to *end.  Lowers *end if memory does not suffice.  The count of each
 * loaded node is replaced by the end offset of its targets in the array.
 */
static NodeId *
load_targets(const EdgeSelector *selector, size_t bucket, NodeId first, NodeId *end)
{
	BucketReader reader = bucket_reader_open(&selector->edges->file, bucket);
	size_t *counts = selector->counts;
	NodeId index = first;
	size_t total = 0;
	NodeId *ids;

	assert(first < *end && *end <= selector->edges->nodes_per_bucket);
	for (; index < *end && total <= selector->max_edges_per_pass; index++)
	{
		total += counts[index];
		counts[index] = total - counts[index];
	}
	*end = index;
	ids = host_alloc((total + 1) * sizeof(NodeId));
	for (CandidateEdge edge; edge_buckets_read_next(selector->edges, &reader, &edge);)
		if (edge.source_index >= first && edge.source_index < index)
			ids[counts[edge.source_index]++] = edge.target;
	return ids;
}

/* Calls consume for each node of bucket, in order of node number. */
void
edge_selector_process_bucket(EdgeSelector *selector, size_t bucket, NodeConsumer consume, void *arg)
{
	const EdgeBuckets *edges = selector->edges;
	NodeId first_id = (NodeId) bucket * edges->nodes_per_bucket + 1;
	NodeId node_count = bucket + 1 < edges->file.bucket_count ? edges->nodes_per_bucket
															  : edges->node_count + 1 - first_id;

	assert(bucket < edges->file.bucket_count);
	count_edges(selector, bucket);
	for (NodeId index = 0; index < node_count;)
	{
		NodeId end = node_count;
		NodeId *ids = load_targets(selector, bucket, index, &end);

		for (size_t start = 0; index < end; start = selector->counts[index++])
		{
			select_node_edges(selector, first_id + index, ids + start,
							  selector->counts[index] - start);
			consume(arg, first_id + index, selector->node);
		}
		host_free(ids);
	}
}
