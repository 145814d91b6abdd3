/*
 * insert.c
 *		Insertion: search for candidates, prune them, add reverse edges, and promote the node.
 */
#include "core/graph/insert.h"

#include <math.h>

/*
 * The radius of the empty region around an isolated cluster, as a multiple of the cluster's
 * radius.
 */
constexpr int CLUSTER_MARGIN_RATIO = 4;

/*
 * An insertion checks for an entry point only while its cluster has fewer nodes than this.  Each
 * check costs a search of level 1, and by this size several insertions have made one.
 */
constexpr int MAX_SMALL_CLUSTER_NODES = 3 * MIN_CLUSTER_NODES;

/*
 * Returns the top level of node.  Each level has 1 / max_degree as many nodes as the level below.
 * The random value is the vector's hash, so that builds are repeatable.
 */
int
graph_sample_level(const Graph *graph, const GraphNode *node)
{
	double level = -log((node->hash + 1.0) / 0x1p32) / log(graph->layout.max_degree);

	return graph->policy.is_layered ? (int) fmin(level, MAX_LEVEL) : 0;
}

/*
 * Converts the linker's stored node into its copy for the next level, and searches that level for
 * candidates.  Returns the entry from which the search started.
 */
static GraphEntryPoint
search_next_level(NodeLinker *linker)
{
	GraphEntryPoint entry = linker->graph->store->get_entry_point(linker->graph->store);
	GraphNode *node = linker->node;
	NodeId base = node->level++ == 0 ? linker->id : node->upper.base;

	assert(linker->id != INVALID_NODE_ID);
	memset(&node->posting, 0, sizeof(node->posting));
	node->upper.base = base;
	node->upper.down = linker->id;
	linker->id = INVALID_NODE_ID;
	linker_search_candidates(linker, entry, nullptr);
	return entry;
}

/* Stores the copy that search_next_level() prepared.  entry is that function's result. */
static void
add_upper_copy(NodeLinker *linker, GraphEntryPoint entry)
{
	NodeStore *store = linker->graph->store;
	uint32_t level = linker->node->level;

	assert(level > 0);
	linker_store_node(linker);

	/* If another writer changed the entry first, the copy remains unused, which is harmless. */
	if (linker->candidates.count == 0 && level >= entry.top_level)
		store->compare_and_swap_entry(store, entry,
									  (GraphEntryPoint){entry.root, linker->id, level});
}

/* Copies the linker's stored level 0 node to every level up to and including level. */
void
linker_promote_node(NodeLinker *linker, int level)
{
	assert(level <= MAX_LEVEL);
	while (linker->node->level < level)
		add_upper_copy(linker, search_next_level(linker));
}

static int
count_candidates_within(const NodeLinker *linker, double distance)
{
	int count = 0;

	for (int i = 0; i < linker->candidates.count; i++)
		count += linker->candidates.edges[i].squared_length <= distance * distance;
	return count;
}

/* Returns the distance of the k-th nearest candidate, or of the farthest if there are fewer. */
static double
get_kth_distance(const NodeLinker *linker, int k)
{
	KeyArray keys = key_array_create(linker->candidates.count + 1);
	double squared_length = INFINITY;

	for (int i = 0; i < linker->candidates.count; i++)
		min_heap_push(&keys, key_pack(linker->candidates.edges[i].squared_length, i));
	for (; k > 0 && keys.count > 0; k--)
		squared_length = linker->candidates.edges[key_get_id(min_heap_pop(&keys))].squared_length;
	host_free(keys.items);
	return sqrt(squared_length);
}

/*
 * Promotes the newly inserted node to level 1 if it is the first node of a distant cluster, or if
 * it belongs to a small isolated cluster that has no level 1 node.  Isolation can be detected
 * only while the cluster is smaller than the candidate list.  See
 * graph_add_cluster_entry_points().
 */
static void
add_entry_point_if_needed(NodeLinker *linker)
{
	double radius = CLUSTER_MARGIN_RATIO * get_kth_distance(linker, MIN_CLUSTER_NODES);
	int member_count = count_candidates_within(linker, radius);

	if (linker->is_isolated)
		linker_promote_node(linker, 1);
	else if (member_count < MAX_SMALL_CLUSTER_NODES && 2 * member_count < linker->candidates.count)
	{
		GraphEntryPoint entry = search_next_level(linker);

		if (count_candidates_within(linker, radius) == 0)
			add_upper_copy(linker, entry);
	}
}

/*
 * Inserts a copy of the level 0 node and returns INVALID_NODE_ID.  If stop_at_duplicate is true
 * and the search finds a duplicate, returns its id instead and changes nothing.  The caller must
 * hold no node lock.
 */
NodeId
graph_insert_node(NodeLinker *linker, const GraphNode *node, bool stop_at_duplicate)
{
	const Graph *graph = linker->graph;
	int level = graph_sample_level(graph, node);

	assert(node_is_live(node, 0));
	linker_set_node(linker, INVALID_NODE_ID, node);
	linker->stop_at_duplicate = stop_at_duplicate;
	linker_search_candidates(linker, graph->store->get_entry_point(graph->store), nullptr);
	host_wait_at_injection_point("insert_searched");
	if (linker->duplicate_id != INVALID_NODE_ID)
		return linker->duplicate_id;

	linker->stop_at_duplicate = false;
	if (!linker_store_node(linker) || linker->is_stale)
	{
		/* The graph was empty, or VACUUM removed candidates whose slots may now be reused. */
		linker_remove_unprotected_edges(linker);
		linker_attach_node(linker, nullptr);
	}

	if (level > 0)
		linker_promote_node(linker, level);
	else
		add_entry_point_if_needed(linker);
	return INVALID_NODE_ID;
}
