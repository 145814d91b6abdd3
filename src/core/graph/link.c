/*
 * link.c
 *		Finds a node's neighbors, and writes its out-edges and in-edges.
 *
 * Each step modifies one node under that node's exclusive lock and leaves the graph valid.  Any
 * number of writers may therefore interleave, and any of them may stop between steps.
 */
#include "core/graph/link.h"

#include "core/util/memory.h"

/*
 * Limits a walk along protected edges.  The walk passes only nodes with at least two such edges,
 * so it reaches a leaf well within this many steps.
 */
constexpr int MAX_TREE_DEPTH = 64;

/*
 * Standard errors subtracted from the estimates of a neighbor search.  The value is negative,
 * which saves reads: a node needs close neighbors, but not exactly the nearest ones.
 */
constexpr double LINK_ESTIMATE_BIAS = -0.3;

/* A new node tries to obtain max_degree / SLOTS_PER_IN_EDGE in-edges; each costs a page write. */
constexpr int SLOTS_PER_IN_EDGE = 4;

/*
 * An insertion's search reads at most BASE_DEAD_READS + DEAD_READS_PER_EF * ef_construction dead
 * nodes.  Without a limit, each insertion after a mass deletion would read the whole graph.
 */
constexpr int BASE_DEAD_READS = 128;
constexpr int DEAD_READS_PER_EF = 2;

/*
 * Limits the retries to attach a node.  A retry occurs only if another writer changed the entry
 * first or VACUUM removed every candidate.
 */
constexpr int MAX_ATTACH_ATTEMPTS = 100;

NodeLinker
linker_create(const Graph *graph)
{
	return (NodeLinker){.graph = graph,
						.node = host_alloc(graph->layout.size),
						.vector.direction = aligned_alloc_bytes(sizeof(float) * graph->layout.dims),
						.candidates = candidate_list_create(),
						.merged = candidate_list_create()};
}

void
linker_free(NodeLinker *linker)
{
	host_free(linker->node);
	aligned_free(linker->vector.direction);
	candidate_list_free(&linker->candidates);
	candidate_list_free(&linker->merged);
}

/* Resets linker to work on a copy of node.  The caller may hold a lock on node. */
void
linker_set_node(NodeLinker *linker, NodeId id, const GraphNode *node)
{
	const NodeLayout *layout = &linker->graph->layout;

	memcpy(linker->node, node, layout->size);
	quantizer_decode_vector(&layout->quantizer, &node->scale, node_get_code(layout, node),
							&linker->vector);
	linker->id = id;
	linker->candidates.count = 0;
	linker->stop_at_duplicate = false;
	linker->duplicate_id = INVALID_NODE_ID;
	linker->is_stale = false;
	linker->is_truncated = false;
}

/* Calls linker_set_node() for the stored node id.  Returns false if that node is not live. */
bool
linker_load_node(NodeLinker *linker, NodeId id)
{
	NodeStore *store = linker->graph->store;
	const GraphNode *node = store->lock(store, id, false);
	bool is_live = node->kind == NODE_LIVE;

	if (is_live)
		linker_set_node(linker, id, node);
	store->unlock(store);
	return is_live;
}

/* Appends an edge to node, which the caller has locked, to the candidates. */
void
linker_add_candidate(NodeLinker *linker, NodeId id, const GraphNode *node)
{
	const NodeLayout *layout = &linker->graph->layout;

	node_compute_distance(layout, DISTANCE_KIND_L2, &linker->vector, node, &linker->distance);
	edge_make_forward(layout, &linker->distance, id, node,
					  candidate_list_append(&linker->candidates));
}

static bool
should_merge(const NodeLinker *linker, const GraphNode *node, const NodeDistance *distance)
{
	const NodeLayout *layout = &linker->graph->layout;

	if (layout->vector_capacity > 0)
		return node_has_equal_vector(layout, node, linker->node);
	return quantizer_should_merge(&layout->quantizer, &node->scale, &linker->node->scale,
								  distance->squared_l2);
}

/* NodeVisitor that builds a candidate edge from the distance that the search has just computed. */
static bool
add_visited_candidate(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	NodeLinker *linker = arg;

	if (linker->stop_at_duplicate && should_merge(linker, node, distance))
	{
		linker->duplicate_id = id;
		linker->duplicate_hash = node->hash;
		return false;
	}
	if (id != linker->id)
		edge_make_forward(&linker->graph->layout, distance, id, node,
						  candidate_list_append(&linker->candidates));
	return true;
}

/* Initializes a search of the node's level that appends the near nodes to the candidates. */
void
linker_begin_search(NodeLinker *linker, GraphSearch *search)
{
	DistanceKind distance_kind =
		linker->graph->layout.is_inner_product ? DISTANCE_KIND_INVERTED_L2 : DISTANCE_KIND_L2;

	graph_begin_search(search, linker->graph, &linker->vector, distance_kind, linker->node->level,
					   add_visited_candidate, linker);
	search_instrument(search, linker->stats, (LeaveOneOut){});
}

/* NodeVisitor that builds a candidate edge to each dead node. */
static bool
add_candidate_if_dead(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	NodeLinker *linker = arg;

	if (node->kind == NODE_DEAD)
		edge_make_forward(&linker->graph->layout, distance, id, node,
						  candidate_list_append(&linker->candidates));
	return true;
}

/*
 * Appends the nearest dead nodes to the candidates.  Edges from them lead searches to the linker's
 * node until VACUUM frees them, and edges to them make graph_repair_edges() link it again.
 */
static void
add_dead_candidates(NodeLinker *linker, GraphEntryPoint entry)
{
	GraphSearch search;

	linker_begin_search(linker, &search);
	search.visit = add_candidate_if_dead;
	search.includes_dead = true;
	search.distance.estimate_bias = LINK_ESTIMATE_BIAS;
	search_run_from_entry(&search, entry, linker->graph->policy.ef_construction);
	graph_end_search(&search);
}

/*
 * Replaces the candidates with the results of a search from entry.  Only VACUUM and builds pass
 * avoided_ids; if it is null, the number of dead nodes read is limited.
 */
void
linker_search_candidates(NodeLinker *linker, GraphEntryPoint entry, const IdBitmap *avoided_ids)
{
	GraphSearch search;

	assert(linker->graph->policy.ef_construction > 0);
	linker->candidates.count = 0;
	linker_begin_search(linker, &search);
	search.avoided_ids = avoided_ids;
	if (avoided_ids == nullptr)
		search.max_dead_read_count =
			BASE_DEAD_READS + DEAD_READS_PER_EF * (size_t) linker->graph->policy.ef_construction;
	search.distance.estimate_bias = LINK_ESTIMATE_BIAS;
	search_run_from_entry(&search, entry, linker->graph->policy.ef_construction);
	linker->is_truncated =
		avoided_ids == nullptr && search.dead_read_count == search.max_dead_read_count;
	linker->is_isolated = search.in_wrong_cluster && !linker->is_truncated;
	linker->is_stale = false;
	graph_end_search(&search);
	if (linker->is_truncated)
		add_dead_candidates(linker, entry);
}

/* Prunes the candidates and stores the selected edges in node, which must be private. */
void
linker_select_edges(NodeLinker *linker, GraphNode *node)
{
	CandidateList *candidates = &linker->candidates;

	graph_prune_candidates(linker->graph, linker->vector.norm, candidates);
	node->degree = 0;
	for (int i = 0; i < candidates->selected_count; i++)
		edge_store(&linker->graph->layout, node, i, candidate_list_get_ranked(candidates, i));
}

static void
load_edges(const NodeLayout *layout, const GraphNode *node, CandidateList *edges)
{
	edges->count = 0;
	for (int slot = 0; slot < node->degree; slot++)
		edge_load(layout, node, slot, candidate_list_append(edges));
}

/*
 * Updates node to match pruned, whose first node->degree edges are the node's own.  Retained
 * edges keep their slots where possible, so that few bytes change.
 */
static void
apply_pruning(const NodeLayout *layout, GraphNode *node, const CandidateList *pruned)
{
	int old_degree = node->degree;
	bool is_kept[MAX_DEGREE] = {0};
	int slot = 0;

	assert(pruned->count >= old_degree);
	for (int i = 0; i < pruned->selected_count; i++)
		if (pruned->ranking[i] < old_degree)
		{
			is_kept[pruned->ranking[i]] = true;
			edge_set_tier(layout, node, pruned->ranking[i],
						  candidate_list_get_ranked(pruned, i)->tier);
		}
	for (int i = 0; i < pruned->selected_count; i++)
		if (pruned->ranking[i] >= old_degree)
		{
			while (is_kept[slot])
				slot++;
			edge_store(layout, node, slot++, candidate_list_get_ranked(pruned, i));
		}
	for (int i = old_degree - 1; i >= slot; i--)
		if (!is_kept[i])
			edge_remove(layout, node, i);
	assert(node->degree == pruned->selected_count);
}

/* Removes the unprotected out-edges of the stored node, if it is still live. */
void
linker_remove_unprotected_edges(NodeLinker *linker)
{
	const Graph *graph = linker->graph;

	assert(linker->id != INVALID_NODE_ID);
	if (graph->store->lock(graph->store, linker->id, true)->kind == NODE_LIVE)
	{
		GraphNode *node = graph->store->modify(graph->store);

		for (int slot = node->degree - 1; slot >= 0; slot--)
			if (!edge_is_protected(&graph->layout, node, slot))
				edge_remove(&graph->layout, node, slot);
	}
	graph->store->unlock(graph->store);
}

/*
 * Prunes the candidates together with the stored node's edges, and stores the result if the node
 * is still live.  If dead_ids is not null, edges to its members are removed first.
 */
void
linker_merge_edges(NodeLinker *linker, const IdBitmap *dead_ids)
{
	const Graph *graph = linker->graph;
	CandidateList *merged = &linker->merged;

	assert(linker->id != INVALID_NODE_ID);
	if (graph->store->lock(graph->store, linker->id, true)->kind == NODE_LIVE)
	{
		GraphNode *node = graph->store->modify(graph->store);

		for (int slot = node->degree - 1; dead_ids != nullptr && slot >= 0; slot--)
			if (idbitmap_contains(dead_ids, node_get_targets(node)[slot]))
				edge_remove(&graph->layout, node, slot);
		load_edges(&graph->layout, node, merged);
		for (int i = 0; i < linker->candidates.count; i++)
			if (edge_find_slot(node, linker->candidates.edges[i].target) < 0)
				*candidate_list_append(merged) = linker->candidates.edges[i];
		graph_prune_candidates(graph, linker->vector.norm, merged);
		apply_pruning(&graph->layout, node, merged);
	}
	graph->store->unlock(graph->store);
}

/*
 * Returns the preferred maximum of protected out-edges.  Most slots must remain for pruning to
 * fill.
 */
int
layout_get_protected_quota(const NodeLayout *layout)
{
	return layout->max_degree < 8 ? 2 : layout->max_degree / 4;
}

/* Stores edge in the exclusively locked node.  Returns false if pruning rejects it. */
static bool
try_store_edge(const Graph *graph, const GraphNode *node, Edge *edge)
{
	int slot = edge_find_slot(node, edge->target);
	PruneResult result;
	GraphNode *writable;

	if (slot >= 0)
	{
		/* Overwrite the existing edge, which may describe an earlier node in the target's slot. */
		edge->is_protected |= edge_is_protected(&graph->layout, node, slot);
		edge->tier = edge_get_tier(&graph->layout, node, slot);
		edge_store(&graph->layout, graph->store->modify(graph->store), slot, edge);
		return true;
	}
	graph_prune_new_edge(graph, node, edge, &result);
	if (result.slot < 0)
		return false;
	writable = graph->store->modify(graph->store);
	for (slot = 0; slot < writable->degree; slot++)
		edge_set_tier(&graph->layout, writable, slot, result.tiers[slot]);
	edge_store(&graph->layout, writable, result.slot, edge);
	return true;
}

/*
 * Tries to add an edge from edge->target to the linker's node, and returns true on success.  If
 * quota is 0, the new edge is unprotected, and after a truncated search the target may be dead.
 * Otherwise the edge is protected, and the target must be live and have fewer than quota
 * protected edges.  Sets linker->is_stale if the target was removed.
 */
static bool
try_add_reverse_edge(NodeLinker *linker, const Edge *edge, int quota)
{
	const Graph *graph = linker->graph;
	const GraphNode *node = graph->store->lock(graph->store, edge->target, true);
	bool is_live = node_is_live(node, linker->node->level);
	bool is_added = false;

	assert(quota >= 0 && quota <= graph->layout.max_degree);
	if (!(linker->is_truncated ? node_is_traversable(node, linker->node->level) : is_live) ||
		edge->target == linker->id || (edge->has_target_hash && node->hash != edge->target_hash))
		linker->is_stale = true;
	else if (quota == 0 || (is_live && node_count_protected_edges(&graph->layout, node) < quota))
	{
		Edge reverse;

		node_compute_distance(&graph->layout, DISTANCE_KIND_L2, &linker->vector, node,
							  &linker->distance);
		edge_make_reverse(&graph->layout, &linker->distance, linker->id, linker->node, &reverse);
		reverse.is_protected = quota > 0;
		is_added = try_store_edge(graph, node, &reverse);
	}
	graph->store->unlock(graph->store);
	if (is_added && linker->stats != nullptr)
		linker->stats->write_count++;
	if (is_added && quota > 0)
		linker->parent_id = edge->target;
	return is_added;
}

static bool
try_candidates_as_parent(NodeLinker *linker, int quota)
{
	for (int i = 0; i < linker->candidates.count; i++)
		if (try_add_reverse_edge(linker, candidate_list_get_ranked(&linker->candidates, i), quota))
			return true;
	return false;
}

/*
 * Follows random protected edges from node id to a node that is below its quota.  On success,
 * returns true and sets the target and target hash of edge.
 */
static bool
find_descendant(NodeLinker *linker, NodeId id, Edge *edge)
{
	const Graph *graph = linker->graph;
	const NodeLayout *layout = &graph->layout;
	uint64_t rng_state = linker->id;
	bool is_found = false;

	for (int depth = 0; depth < MAX_TREE_DEPTH && id != INVALID_NODE_ID && !is_found; depth++)
	{
		const GraphNode *node = graph->store->lock(graph->store, id, false);

		if (!node_is_live(node, linker->node->level))
			id = INVALID_NODE_ID;
		else if (node_count_protected_edges(layout, node) < layout_get_protected_quota(layout))
		{
			*edge = (Edge){.target = id, .has_target_hash = true, .target_hash = node->hash};
			is_found = true;
		}
		else
		{
			int slot;

			do
				slot = (int) (random_next(&rng_state) % node->degree);
			while (!edge_is_protected(layout, node, slot));
			id = node_get_targets(node)[slot];
		}
		graph->store->unlock(graph->store);
	}
	return is_found;
}

/* Adds a protected edge from the linker's stored node to target, which may be dead. */
static bool
add_protected_edge(NodeLinker *linker, NodeId target)
{
	const Graph *graph = linker->graph;
	const GraphNode *node = graph->store->lock(graph->store, target, false);
	bool is_added = node_is_traversable(node, 0);
	Edge edge;

	if (is_added)
	{
		node_compute_distance(&graph->layout, DISTANCE_KIND_L2, &linker->vector, node,
							  &linker->distance);
		edge_make_forward(&graph->layout, &linker->distance, target, node, &edge);
		edge.is_protected = true;
	}
	graph->store->unlock(graph->store);
	if (!is_added)
		return false;
	is_added = try_store_edge(graph, graph->store->lock(graph->store, linker->id, true), &edge);
	graph->store->unlock(graph->store);
	return is_added;
}

/*
 * Makes the linker's node the root, and the old root its child.  Returns false if the entry
 * changes concurrently.
 */
static bool
replace_root(NodeLinker *linker)
{
	NodeStore *store = linker->graph->store;
	GraphEntryPoint entry = store->get_entry_point(store);

	return entry.root != INVALID_NODE_ID && add_protected_edge(linker, entry.root) &&
		   store->compare_and_swap_entry(store, entry,
										 (GraphEntryPoint){linker->id, entry.top, entry.top_level});
}

/*
 * Adds a protected in-edge to the stored node, and returns true on success.  The candidates must
 * have been pruned.
 *
 * The parent is the best-ranked candidate that is below its quota.  If there is none, as when
 * many nodes have the same few nearest neighbors, it is a descendant of the best candidate, or
 * else any candidate with an unprotected slot.  After a truncated search, the
 * node instead becomes the root, which needs no parent.
 */
bool
linker_attach_to_parent(NodeLinker *linker)
{
	const NodeLayout *layout = &linker->graph->layout;
	int quota = layout_get_protected_quota(layout);
	Edge edge;

	assert(linker->id != INVALID_NODE_ID);
	linker->parent_id = INVALID_NODE_ID;
	if (linker->candidates.count == 0)
		return false;
	if (linker->is_truncated)
		return try_candidates_as_parent(linker, quota) ||
			   (linker->node->level == 0 && replace_root(linker));
	return try_candidates_as_parent(linker, quota) ||
		   (find_descendant(linker, candidate_list_get_ranked(&linker->candidates, 0)->target,
							&edge) &&
			try_add_reverse_edge(linker, &edge, quota)) ||
		   try_candidates_as_parent(linker, layout->max_degree);
}

/*
 * Tries to add a reverse edge from each selected neighbor, and then from the other candidates
 * until the node has enough in-edges.  Later insertions miss a node with few in-edges, so it
 * never gains more, even if it is the nearest neighbor of thousands of them.
 */
void
linker_add_reverse_edges(NodeLinker *linker)
{
	const CandidateList *candidates = &linker->candidates;
	NodeStore *store = linker->graph->store;
	int missing_count = linker->graph->layout.max_degree / SLOTS_PER_IN_EDGE;

	assert(candidates->selected_count <= candidates->count);
	for (int i = 0; i < (missing_count > 0 ? candidates->count : candidates->selected_count); i++)
	{
		const Edge *edge = candidate_list_get_ranked(candidates, i);

		if (i + 1 < candidates->selected_count)
			store->prefetch(store, candidate_list_get_ranked(candidates, i + 1)->target);
		if (edge->target != linker->parent_id)
			missing_count -= try_add_reverse_edge(linker, edge, 0);
	}
}

/*
 * Stores the linker's node with its pruned edges, and adds in-edges.  Returns false if the node
 * got no protected in-edge.
 */
bool
linker_store_node(NodeLinker *linker)
{
	NodeStore *store = linker->graph->store;
	bool has_parent;

	assert(linker->id == INVALID_NODE_ID);
	linker_select_edges(linker, linker->node);
	linker->id = store->add(store, linker->node);
	host_wait_at_injection_point("insert_added");
	has_parent = linker_attach_to_parent(linker);
	linker_add_reverse_edges(linker);
	return has_parent;
}

/*
 * Connects the linker's stored level 0 node to the nodes that are not in avoided_ids, which may
 * be null.  If the search finds no such node, the linker's node becomes the root.
 */
void
linker_attach_node(NodeLinker *linker, const IdBitmap *avoided_ids)
{
	NodeStore *store = linker->graph->store;

	assert(linker->id != INVALID_NODE_ID);
	for (int attempt = 0; attempt < MAX_ATTACH_ATTEMPTS; attempt++)
	{
		GraphEntryPoint entry = store->get_entry_point(store);
		GraphEntryPoint new_entry = entry;

		if (entry.root == linker->id)
			return;
		linker_search_candidates(linker, entry, avoided_ids);

		/* If no node is live, reset the upper levels, which would lead searches to dead nodes. */
		if (avoided_ids == nullptr)
			new_entry = (GraphEntryPoint){0};
		new_entry.root = linker->id;
		if (linker->candidates.count == 0 && !linker->is_truncated &&
			store->compare_and_swap_entry(store, entry, new_entry))
			return;
		linker_merge_edges(linker, nullptr);
		graph_prune_candidates(linker->graph, linker->vector.norm, &linker->candidates);
		if (linker_attach_to_parent(linker))
		{
			linker_add_reverse_edges(linker);
			return;
		}
	}
}
