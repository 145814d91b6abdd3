/*
 * instrument.c
 *		The variant of node expansion that measurements use.
 *
 * An instrumented search can count its work, exclude vectors (leave_one_out.h), and run in
 * reference mode.  In that mode it reads each neighbor to score it, as the published HNSW and
 * Vamana algorithms do.  Other searches execute none of this code.
 */
#include "core/graph/search.h"

/* Counts the first score of node id in this search.  Returns false if it was scored before. */
static bool
record_scored_node(GraphSearch *search, NodeId id)
{
	bool is_new = !idbitmap_contains(&search->scored_ids, id);

	idbitmap_add(&search->scored_ids, id);
	if (search->stats != nullptr)
		search->stats->distance_count += is_new;
	return is_new;
}

static void
queue_estimated_neighbors(GraphSearch *search, Beam *beam, const GraphNode *node)
{
	search_queue_neighbors(search, beam, node);
	for (int slot = 0; search->stats != nullptr && slot < node->degree; slot++)
		record_scored_node(search, node_get_targets(node)[slot]);
}

/*
 * Reads each neighbor that has no score yet, and queues its computed score.  The store must be a
 * MemoryStore, in which node remains valid while other nodes are locked.
 */
static void
queue_computed_neighbors(GraphSearch *search, Beam *beam, const GraphNode *node)
{
	NodeStore *store = search->graph->store;

	for (int slot = 0; slot < node->degree; slot++)
	{
		NodeId target = node_get_targets(node)[slot];

		if (!record_scored_node(search, target))
			continue;
		node_compute_distance(&search->graph->layout, search->distance_kind, search->query,
							  store->lock(store, target, false), &search->distance);
		frontier_add(&beam->frontier, key_pack(search->distance.score, target));
	}
}

/*
 * Given the locked level 0 node that was just read, returns a bit for each of excluded_nodes whose
 * edge from last_read_id is now known and needs a substitute.  Such an edge has the best estimate,
 * so when an excluded node itself is read, the previous node was the source of the edge.
 */
static uint64_t
find_removed_edges(GraphSearch *search, NodeId id, const GraphNode *node, bool is_excluded)
{
	LeaveOneOut *leave_one_out = &search->leave_one_out;
	uint64_t removed_edges = 0;

	static_assert(MAX_EXCLUDED_NODES <= 64);
	if (is_excluded)
	{
		int index = leave_one_out->excluded_count;

		if (!leave_one_out_record_node(leave_one_out, &search->graph->layout, id, node) ||
			search->last_read_id == INVALID_NODE_ID)
			return 0;
		return UINT64_C(1) << index;
	}
	search->last_read_id = id;
	for (int i = 0; i < leave_one_out->excluded_count; i++)
		if (edge_find_slot(node, leave_one_out->excluded_nodes[i].id) >= 0)
			removed_edges |= UINT64_C(1) << i;
	return removed_edges;
}

/* Queues the neighbors of node, which does not become a result itself. */
static void
follow_edges(GraphSearch *search, const GraphNode *node)
{
	node_compute_distance(&search->graph->layout, search->distance_kind, search->query, node,
						  &search->distance);
	queue_estimated_neighbors(search, &search->beam, node);
}

/* Queues the edge that last_read_id would have without excluded.  No node may be locked. */
static void
queue_substitute_edge(GraphSearch *search, const ExcludedNode *excluded)
{
	GraphNode *node = leave_one_out_make_substitute_node(&search->leave_one_out, excluded,
														 search->graph, search->last_read_id);

	if (node == nullptr)
		return;
	follow_edges(search, node);
	host_free(node);
}

/* The NodeExpander of an instrumented search. */
static void
expand_instrumented_node(GraphSearch *search, Beam *beam, NodeId id, KeyArray *downlinks)
{
	const Graph *graph = search->graph;
	const GraphNode *node = graph->store->lock(graph->store, id, false);
	bool is_traversable = node_is_traversable(node, beam->level);
	bool is_excluded =
		is_traversable && leave_one_out_excludes_node(&search->leave_one_out, &graph->layout, node);
	uint64_t removed_edges = 0;

	if (search->stats != nullptr)
	{
		search->stats->read_count++;
		record_scored_node(search, id);
	}
	if (is_traversable && !is_excluded)
	{
		search_score_node(search, beam, id, node, downlinks);
		if (graph->policy.reference_mode)
			queue_computed_neighbors(search, beam, node);
		else
			queue_estimated_neighbors(search, beam, node);
	}
	if (is_excluded && beam->level == 0 &&
		leave_one_out_follows_edges(&search->leave_one_out, &graph->layout, node))
		follow_edges(search, node);
	else if (search->leave_one_out.is_enabled && beam->level == 0 && is_traversable)
		removed_edges = find_removed_edges(search, id, node, is_excluded);
	graph->store->unlock(graph->store);
	for (int i = 0; removed_edges >> i != 0; i++)
		if (removed_edges >> i & 1)
			queue_substitute_edge(search, &search->leave_one_out.excluded_nodes[i]);
}

/*
 * Makes search add its work to stats, if that is not null, and apply leave_one_out, if that is
 * enabled.  Must be called before the search runs, and is required for a graph in reference mode.
 * If there is nothing to measure, the search keeps its default NodeExpander.
 */
void
search_instrument(GraphSearch *search, SearchStats *stats, LeaveOneOut leave_one_out)
{
	const Graph *graph = search->graph;
	bool tracks_scores = stats != nullptr || graph->policy.reference_mode;

	assert(search->read_count == 0 && search->scored_ids.words == nullptr);
	assert(leave_one_out.excluded_count == 0);
	search->stats = stats;
	search->leave_one_out = leave_one_out;
	if (tracks_scores)
		search->scored_ids = idbitmap_create(graph->store->get_id_limit(graph->store));
	if (tracks_scores || leave_one_out.is_enabled)
		search->expand = expand_instrumented_node;
}
