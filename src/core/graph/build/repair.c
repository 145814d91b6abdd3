/*
 * repair.c
 *		Replaces each edge to a dead node with an edge to a live node near it.
 *
 * When most nodes are dead, so are most neighbors of a dead node.  The live nodes are then
 * relinked by a batch build in memory, which is faster and gives better edges.
 */
#include "core/graph/build/repair.h"

#include <math.h>

#include "core/graph/build/batch.h"
#include "core/graph/connectivity.h"
#include "core/graph/link.h"
#include "core/graph/memory_store.h"

/* Copies of the live level 0 nodes, linked to each other. */
typedef struct LiveNodes
{
	MemoryStore memory;
	KeyArray ids;	   /* ids of the original nodes, in storage order */
	size_t next_index; /* index in ids of the first node that repair has not passed */
	bool is_complete;  /* every node that was live when the repair began has a copy */
} LiveNodes;

/* Copies and links the live level 0 nodes.  Leaves ids empty if there are more than max_count. */
static void
relink_live_nodes(LiveNodes *live_nodes, const Graph *graph, size_t max_count)
{
	NodeStore *store = graph->store;
	Graph copy = *graph;

	copy.store = &live_nodes->memory.store;
	for (NodeId id = store->get_next_id(store, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = store->get_next_id(store, id))
	{
		const GraphNode *node = store->lock(store, id, false);

		if (node_is_live(node, 0) && live_nodes->ids.count <= max_count)
		{
			copy.store->add(copy.store, node);
			key_array_append(&live_nodes->ids, id);
		}
		store->unlock(store);
	}
	live_nodes->is_complete = live_nodes->ids.count <= max_count;
	if (!live_nodes->is_complete)
		live_nodes->ids.count = 0;
	if (live_nodes->ids.count > 0)
		batch_link_nodes(&copy);
}

/*
 * Appends the edges of the copy of the linker's node to the candidates.  Returns false if there
 * is no copy.  Must be called for nodes in storage order.
 */
static bool
add_relinked_candidates(LiveNodes *live_nodes, NodeLinker *linker)
{
	const KeyArray *ids = &live_nodes->ids;
	const GraphNode *copy;

	while (live_nodes->next_index < ids->count && ids->items[live_nodes->next_index] < linker->id)
		live_nodes->next_index++;
	if (live_nodes->next_index == ids->count || ids->items[live_nodes->next_index] != linker->id)
		return false;
	copy = memory_store_get_node(&live_nodes->memory, live_nodes->next_index + 1);
	for (int slot = 0; slot < copy->degree; slot++)
	{
		Edge *edge = candidate_list_append(&linker->candidates);

		edge_load(&linker->graph->layout, copy, slot, edge);
		edge->target = key_get_id(ids->items[edge->target - 1]);
	}
	return true;
}

static int
count_dead_edges(const GraphNode *node, const IdBitmap *dead_ids)
{
	int count = 0;

	for (int slot = 0; slot < node->degree; slot++)
		count += idbitmap_contains(dead_ids, node_get_targets(node)[slot]);
	return count;
}

static bool
is_new_neighbor(const NodeLinker *linker, NodeId id)
{
	for (int i = 0; i < linker->candidates.count; i++)
		if (linker->candidates.edges[i].target == id)
			return false;
	return id != linker->id && edge_find_slot(linker->node, id) < 0;
}

/*
 * Returns the neighbor of the locked dead node that is nearest to the midpoint of the edge from
 * the linker's node, or INVALID_NODE_ID.  Choosing the nearest to either endpoint would eliminate
 * the long or the short edges over repeated repairs.
 */
static NodeId
choose_replacement(NodeLinker *linker, const GraphNode *node, const IdBitmap *dead_ids)
{
	const NodeLayout *layout = &linker->graph->layout;
	double source_weight = layout_get_inversion_weight(layout, linker->vector.norm);
	double dead_weight = layout_get_inversion_weight(layout, code_get_norm(&node->scale));
	uint64_t estimates[MAX_DEGREE];
	double best_score = INFINITY;
	NodeId replacement_id = INVALID_NODE_ID;

	node_compute_distance(layout, DISTANCE_KIND_L2, &linker->vector, node, &linker->distance);
	node_estimate_neighbors(layout, DISTANCE_KIND_L2, node, &linker->distance, estimates);
	for (int slot = 0; slot < node->degree; slot++)
	{
		NodeId target = node_get_targets(node)[slot];
		double length = edge_get_length(layout, node, slot);
		double score =
			(source_weight * key_get_score(estimates[slot]) + dead_weight * length * length) *
			layout_get_inversion_weight(layout, edge_get_target_norm(layout, node, slot));

		if (score < best_score && !idbitmap_contains(dead_ids, target) &&
			is_new_neighbor(linker, target))
		{
			best_score = score;
			replacement_id = target;
		}
	}
	return replacement_id;
}

/* Appends a candidate that replaces the edge to dead node id, if one is found. */
static void
add_replacement_candidate(NodeLinker *linker, NodeId id, const IdBitmap *dead_ids)
{
	NodeStore *store = linker->graph->store;
	const GraphNode *node = store->lock(store, id, false);
	NodeId replacement_id = node_is_traversable(node, linker->node->level)
								? choose_replacement(linker, node, dead_ids)
								: INVALID_NODE_ID;

	store->unlock(store);
	if (replacement_id == INVALID_NODE_ID)
		return;
	store->prefetch(store, replacement_id);
	node = store->lock(store, replacement_id, false);
	if (node_is_live(node, linker->node->level))
		linker_add_candidate(linker, replacement_id, node);
	store->unlock(store);
}

/* Finds candidates by a search that starts at the dead neighbors of the linker's node. */
static void
search_through_dead_nodes(NodeLinker *linker)
{
	GraphSearch search;

	assert(linker->node->degree > 0);
	linker_begin_search(linker, &search);
	search_exclude_node(&search, linker->id);
	for (int slot = 0; slot < linker->node->degree; slot++)
		search_add_seed(&search, node_get_targets(linker->node)[slot]);
	search_run_beam(&search, linker->node->degree);
	graph_end_search(&search);
}

/* Appends replacement candidates for the dead_edge_count edges that lead to dead nodes. */
static void
add_nearby_candidates(NodeLinker *linker, const IdBitmap *dead_ids, int dead_edge_count)
{
	assert(dead_edge_count > 0 && dead_edge_count <= linker->node->degree);
	for (int slot = 0; slot < linker->node->degree; slot++)
		if (idbitmap_contains(dead_ids, node_get_targets(linker->node)[slot]))
			add_replacement_candidate(linker, node_get_targets(linker->node)[slot], dead_ids);

	/* A search is expensive, so run one only if the node would otherwise have no edges. */
	if (linker->candidates.count == 0 && dead_edge_count == linker->node->degree)
		search_through_dead_nodes(linker);
}

/*
 * Tries to add the reverse of each replacement that linker_merge_edges() found to be unoccluded.
 * Otherwise a node that loses in-edges gains none, and searches increasingly miss it.
 */
static void
add_reverse_replacements(NodeLinker *linker)
{
	const CandidateList *merged = &linker->merged;

	linker->candidates.count = 0;
	for (int i = 0; i < merged->selected_count; i++)
	{
		const Edge *edge = candidate_list_get_ranked(merged, i);

		if (edge->tier == TIER_STRICT && edge_find_slot(linker->node, edge->target) < 0)
			*candidate_list_append(&linker->candidates) = *edge;
	}
	graph_prune_candidates(linker->graph, linker->vector.norm, &linker->candidates);
	linker_add_reverse_edges(linker);
}

/* Replaces the root and the top node of the entry from replacements, if they are dead. */
static void
replace_entry(NodeStore *store, const IdBitmap *dead_ids, GraphEntryPoint replacements)
{
	GraphEntryPoint old;
	GraphEntryPoint entry;

	do
	{
		entry = old = store->get_entry_point(store);
		if (idbitmap_contains(dead_ids, old.root))
			entry.root = replacements.root;
		if (idbitmap_contains(dead_ids, old.top))
		{
			entry.top = replacements.top;
			entry.top_level = replacements.top_level;
		}
	} while (!store->compare_and_swap_entry(store, old, entry));
}

/* Searches the repaired graph for each node that a concurrent insertion linked to dead nodes. */
static void
relink_new_nodes(const Graph *graph, const IdBitmap *dead_ids)
{
	NodeStore *store = graph->store;
	NodeLinker linker = linker_create(graph);

	for (NodeId id = store->get_next_id(store, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = store->get_next_id(store, id))
	{
		const GraphNode *node;
		bool has_dead_edges;

		if (idbitmap_contains(dead_ids, id))
			continue;
		node = store->lock(store, id, false);
		has_dead_edges = node->kind == NODE_LIVE && count_dead_edges(node, dead_ids) > 0;
		store->unlock(store);
		if (!has_dead_edges || !linker_load_node(&linker, id))
			continue;
		linker_search_candidates(&linker, store->get_entry_point(store), dead_ids);
		linker_merge_edges(&linker, dead_ids);
		graph_prune_candidates(graph, linker.vector.norm, &linker.candidates);
		linker_add_reverse_edges(&linker);
	}
	linker_free(&linker);
}

/*
 * Removes all references to dead_ids from the entry and the live nodes, except for edges that
 * concurrent insertions add, and restores connectivity.  No other process may be removing nodes.
 * Relinking may use up to relink_bytes of memory; pass 0 unless most nodes are dead.
 */
void
graph_repair_edges(const Graph *graph, const IdBitmap *dead_ids, size_t relink_bytes)
{
	NodeStore *store = graph->store;
	Graph repaired_graph = *graph;
	NodeLinker linker = linker_create(&repaired_graph);
	GraphEntryPoint replacements = {0};
	LiveNodes live_nodes = {.ids = key_array_create(1024)};

	memory_store_init(&live_nodes.memory, &graph->layout);
	if (relink_bytes > 0)
		relink_live_nodes(&live_nodes, graph,
						  relink_bytes / (graph->layout.size + batch_get_bytes_per_node(graph)));
	host_wait_at_injection_point("vacuum_copied");

	for (NodeId id = store->get_next_id(store, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = store->get_next_id(store, id))
	{
		const GraphNode *node = store->lock(store, id, false);
		int dead_edge_count = 0;
		bool is_relinked;

		if (node->kind == NODE_LIVE)
		{
			if (node->level == 0 && replacements.root == INVALID_NODE_ID)
				replacements.root = id;
			if (node->level > replacements.top_level)
				replacements = (GraphEntryPoint){replacements.root, id, node->level};
			dead_edge_count = count_dead_edges(node, dead_ids);
			if (dead_edge_count > 0)
				linker_set_node(&linker, id, node);
		}
		store->unlock(store);
		if (dead_edge_count == 0)
			continue;

		/*
		 * A dead edge has only one replacement.  If pruning could discard it, degrees would shrink
		 * with every repair.
		 */
		is_relinked = add_relinked_candidates(&live_nodes, &linker);
		repaired_graph.policy.keep_pruned = graph->policy.keep_pruned || !is_relinked;
		if (!is_relinked)
		{
			/* relink_new_nodes() handles a node that is known to be newer than dead_ids. */
			if (linker.node->level == 0 && (live_nodes.is_complete || id >= dead_ids->limit))
				continue;
			add_nearby_candidates(&linker, dead_ids, dead_edge_count);
		}
		linker_merge_edges(&linker, dead_ids);
		if (!is_relinked)
			add_reverse_replacements(&linker);
	}
	linker_free(&linker);
	memory_store_free(&live_nodes.memory);
	host_free(live_nodes.ids.items);

	replace_entry(store, dead_ids, replacements);
	graph_restore_connectivity(graph);
	relink_new_nodes(graph, dead_ids);
	graph_add_cluster_entry_points(graph);
}
