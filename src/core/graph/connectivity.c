/*
 * connectivity.c
 *		Keeps every node and every cluster reachable, after a batch build or deletions.
 */
#include "core/graph/connectivity.h"

#include "core/graph/insert.h"

/*
 * A set of nodes to visit, which are returned in cyclic storage order.  A stack would cause
 * random reads, which are slow once the graph exceeds the cache, and would use more memory.
 */
typedef struct NodeWorklist
{
	IdBitmap ids;
	IdBitmap nonzero_words; /* indexes of the words of ids that are not zero */
	size_t count;
	size_t current_word; /* index of the word of ids that is being emptied */
} NodeWorklist;

/* Between uses, pending_ids and worklist are empty. */
struct ConnectivityWorkspace
{
	IdBitmap pending_ids;	/* live level 0 nodes that have not been reached */
	KeyArray pending_words; /* indexes of the words of pending_ids that have been used, ascending */
	NodeWorklist worklist;

	/* Only the elements of the current graph's nodes are meaningful. */
	IdBitmap has_parent;	 /* targets of protected edges */
	uint16_t *cluster_radii; /* packed radius plus one of each live level 0 node, by id */
	size_t radius_capacity;
};

ConnectivityWorkspace *
connectivity_workspace_create(void)
{
	ConnectivityWorkspace *workspace = host_alloc(sizeof(ConnectivityWorkspace));

	*workspace = (ConnectivityWorkspace){.pending_ids = idbitmap_create(0),
										 .pending_words = key_array_create(64),
										 .worklist = {idbitmap_create(0), idbitmap_create(0)},
										 .has_parent = idbitmap_create(0),
										 .cluster_radii = host_alloc(sizeof(uint16_t)),
										 .radius_capacity = 1};
	return workspace;
}

/* Returns the workspace of graph, or a new one, sized for all ids that are in use. */
static ConnectivityWorkspace *
acquire_workspace(const Graph *graph)
{
	ConnectivityWorkspace *workspace =
		graph->workspace != nullptr ? graph->workspace : connectivity_workspace_create();
	NodeId limit = graph->store->get_id_limit(graph->store);

	if (limit > workspace->pending_ids.limit)
	{
		/* Growing by a constant factor keeps the total time linear. */
		limit += min_size(workspace->pending_ids.limit / 2, UINT32_MAX - limit);
		idbitmap_grow(&workspace->pending_ids, limit);
		idbitmap_grow(&workspace->has_parent, limit);
		idbitmap_grow(&workspace->worklist.ids, limit);
		idbitmap_grow(&workspace->worklist.nonzero_words, limit / 64 + 1);
	}
	workspace->pending_words.count = 0;
	return workspace;
}

static void
release_workspace(const Graph *graph, ConnectivityWorkspace *workspace)
{
	assert(workspace->worklist.count == 0);
	if (workspace == graph->workspace)
		return;
	host_free(workspace->pending_ids.words);
	host_free(workspace->pending_words.items);
	host_free(workspace->worklist.ids.words);
	host_free(workspace->worklist.nonzero_words.words);
	host_free(workspace->has_parent.words);
	host_free(workspace->cluster_radii);
	host_free(workspace);
}

/* Must be called in ascending order of id. */
static void
add_pending_id(ConnectivityWorkspace *workspace, NodeId id)
{
	KeyArray *words = &workspace->pending_words;

	idbitmap_add(&workspace->pending_ids, id);
	if (words->count == 0 || words->items[words->count - 1] != id / 64)
		key_array_append(words, id / 64);
}

/*
 * Returns the next id that is still pending, or INVALID_NODE_ID after the last.  *position is 0 at
 * the start of the iteration.
 */
static NodeId
get_next_pending_id(const ConnectivityWorkspace *workspace, size_t *position)
{
	while (*position < workspace->pending_words.count * 64)
	{
		NodeId id = (NodeId) (workspace->pending_words.items[*position / 64] * 64 + *position % 64);

		++*position;
		if (idbitmap_contains(&workspace->pending_ids, id))
			return id;
	}
	return INVALID_NODE_ID;
}

static void
worklist_add(NodeWorklist *worklist, NodeId id)
{
	assert(id < worklist->ids.limit && !idbitmap_contains(&worklist->ids, id));
	idbitmap_add(&worklist->ids, id);
	idbitmap_add(&worklist->nonzero_words, id / 64);
	if (worklist->count++ == 0)
		worklist->current_word = id / 64;
}

/* Removes and returns the next id, or returns INVALID_NODE_ID if the worklist is empty. */
static NodeId
worklist_pop(NodeWorklist *worklist)
{
	size_t summary_index = worklist->current_word / 64;
	uint64_t remaining_bits =
		worklist->nonzero_words.words[summary_index] & UINT64_MAX << worklist->current_word % 64;
	NodeId id;

	if (worklist->count == 0)
		return INVALID_NODE_ID;
	while (remaining_bits == 0)
	{
		summary_index = summary_index < worklist->nonzero_words.limit / 64 ? summary_index + 1 : 0;
		remaining_bits = worklist->nonzero_words.words[summary_index];
	}
	worklist->current_word = summary_index * 64 + __builtin_ctzll(remaining_bits);
	id = (NodeId) (worklist->current_word * 64 +
				   __builtin_ctzll(worklist->ids.words[worklist->current_word]));
	idbitmap_remove(&worklist->ids, id);
	if (worklist->ids.words[worklist->current_word] == 0)
		idbitmap_remove(&worklist->nonzero_words, worklist->current_word);
	worklist->count--;
	return id;
}

typedef struct Traversal
{
	const Graph *graph;
	ConnectivityWorkspace *workspace;
	NodeLinker linker;
} Traversal;

/* Initializes pending_ids and has_parent from all live level 0 nodes. */
static void
scan_protected_edges(Traversal *traversal)
{
	NodeStore *store = traversal->graph->store;

	for (NodeId id = store->get_next_id(store, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = store->get_next_id(store, id))
	{
		const GraphNode *node = store->lock(store, id, false);

		if (node_is_live(node, 0))
		{
			add_pending_id(traversal->workspace, id);
			for (int slot = 0; slot < node->degree; slot++)
				if (edge_is_protected(&traversal->graph->layout, node, slot))
					idbitmap_add(&traversal->workspace->has_parent, node_get_targets(node)[slot]);
		}
		store->unlock(store);
	}
}

static void
mark_reached(Traversal *traversal, NodeId id)
{
	idbitmap_remove(&traversal->workspace->pending_ids, id);
	worklist_add(&traversal->workspace->worklist, id);
}

/*
 * Queues the unreached targets of the protected edges of node id.  Within the node's quota, also
 * protects and follows edges to unreached nodes that have no parent.  Locks the node exclusively.
 */
static void
follow_edges(Traversal *traversal, NodeId id)
{
	const NodeLayout *layout = &traversal->graph->layout;
	NodeStore *store = traversal->graph->store;
	const GraphNode *node = store->lock(store, id, true);
	int degree = node_is_traversable(node, 0) ? node->degree : 0;
	int remaining_quota =
		degree > 0 ? layout_get_protected_quota(layout) - node_count_protected_edges(layout, node)
				   : 0;

	for (int slot = 0; slot < degree; slot++)
	{
		NodeId target = node_get_targets(node)[slot];

		if (!idbitmap_contains(&traversal->workspace->pending_ids, target))
			continue;
		if (edge_is_protected(layout, node, slot))
			mark_reached(traversal, target);
		else if (!idbitmap_contains(&traversal->workspace->has_parent, target) &&
				 remaining_quota-- > 0)
		{
			edge_set_protected(layout, store->modify(store), slot);
			mark_reached(traversal, target);
		}
	}
	store->unlock(store);
}

static void
traverse_from(Traversal *traversal, NodeId id)
{
	idbitmap_remove(&traversal->workspace->pending_ids, id);
	for (; id != INVALID_NODE_ID; id = worklist_pop(&traversal->workspace->worklist))
		follow_edges(traversal, id);
}

/* Tries to make a reached neighbor the parent of the linker's node, which avoids most searches. */
static bool
try_attach_to_neighbor(Traversal *traversal)
{
	NodeLinker *linker = &traversal->linker;

	for (int slot = 0; slot < linker->node->degree; slot++)
		if (!idbitmap_contains(&traversal->workspace->pending_ids,
							   node_get_targets(linker->node)[slot]))
			edge_load(&traversal->graph->layout, linker->node, slot,
					  candidate_list_append(&linker->candidates));
	graph_prune_candidates(traversal->graph, linker->vector.norm, &linker->candidates);
	return linker_attach_to_parent(linker);
}

/* Attaches each unreached node for which the workspace's has_parent equals has_parent. */
static void
attach_unreached_nodes(Traversal *traversal, bool has_parent)
{
	size_t position = 0;

	for (NodeId id; (id = get_next_pending_id(traversal->workspace, &position)) != INVALID_NODE_ID;)
		if (idbitmap_contains(&traversal->workspace->has_parent, id) == has_parent &&
			linker_load_node(&traversal->linker, id))
		{
			if (!try_attach_to_neighbor(traversal))
				linker_attach_node(&traversal->linker, &traversal->workspace->pending_ids);
			traverse_from(traversal, id);
		}
}

/*
 * Makes the protected edges span level 0: traverses them from the root, and attaches every node
 * that was not reached.  No other process may be removing nodes.  Concurrent insertions attach
 * their own nodes; at worst, such a node gets a second parent.
 */
void
graph_restore_connectivity(const Graph *graph)
{
	Traversal traversal = {graph, acquire_workspace(graph), linker_create(graph)};
	NodeId root;

	scan_protected_edges(&traversal);
	root = graph->store->get_entry_point(graph->store).root;
	if (root != INVALID_NODE_ID)
		traverse_from(&traversal, root);

	/* Once the nodes without parents are attached, only cycles of protected edges remain. */
	attach_unreached_nodes(&traversal, false);
	attach_unreached_nodes(&traversal, true);

	release_workspace(graph, traversal.workspace);
	linker_free(&traversal.linker);
}

typedef struct ClusterScan
{
	const Graph *graph;
	ConnectivityWorkspace *workspace;
} ClusterScan;

static void
queue_if_unvisited(ClusterScan *scan, NodeId id)
{
	if (idbitmap_contains(&scan->workspace->pending_ids, id))
	{
		idbitmap_remove(&scan->workspace->pending_ids, id);
		worklist_add(&scan->workspace->worklist, id);
	}
}

/* Visits every unvisited node in the clusters of the queued nodes.  Returns the number visited. */
static size_t
visit_clusters(ClusterScan *scan)
{
	NodeStore *store = scan->graph->store;
	size_t node_count = 0;

	for (NodeId id; (id = worklist_pop(&scan->workspace->worklist)) != INVALID_NODE_ID;
		 node_count++)
	{
		const GraphNode *node = store->lock(store, id, false);
		const uint16_t *lengths = node_get_lengths(&scan->graph->layout, node);

		for (int slot = 0; slot < node->degree; slot++)
		{
			NodeId target = node_get_targets(node)[slot];

			if (idbitmap_contains(&scan->workspace->pending_ids, target) &&
				lengths[slot] < scan->workspace->cluster_radii[target] &&
				lengths[slot] < scan->workspace->cluster_radii[id])
				queue_if_unvisited(scan, target);
		}
		store->unlock(store);
	}
	return node_count;
}

/* Records the cluster radius of every node, and queues the nodes at which a search can start. */
static void
scan_cluster_radii(ClusterScan *scan)
{
	NodeStore *store = scan->graph->store;
	KeyArray base_ids = key_array_create(1024);

	for (NodeId id = store->get_next_id(store, INVALID_NODE_ID);
		 id != INVALID_NODE_ID && id < scan->workspace->pending_ids.limit;
		 id = store->get_next_id(store, id))
	{
		const GraphNode *node = store->lock(store, id, false);

		if (node_is_live(node, 0))
		{
			scan->workspace->cluster_radii[id] =
				node_compute_cluster_radius(&scan->graph->layout, node) + 1;
			add_pending_id(scan->workspace, id);
		}
		else if (node_is_live(node, 1))
			key_array_append(&base_ids, node->upper.base);
		store->unlock(store);
	}

	/* A layered search reads the root only when no other node is queued. */
	if (!scan->graph->policy.is_layered)
		queue_if_unvisited(scan, store->get_entry_point(store).root);
	for (size_t i = 0; i < base_ids.count; i++)
		queue_if_unvisited(scan, key_get_id(base_ids.items[i]));
	host_free(base_ids.items);
}

/*
 * Promotes to level 1 one node of each cluster that has no upper-level node.  No other process
 * may be removing nodes.
 *
 * Few edges enter a dense cluster that is far from the others, and a level 0 search seldom finds
 * them.  A search that ends in the wrong cluster retries with a wide descent instead, which
 * requires an upper-level node in each cluster.  A cluster is the set of nodes connected by edges
 * that are shorter than the cluster radii of both endpoints.
 */
void
graph_add_cluster_entry_points(const Graph *graph)
{
	ConnectivityWorkspace *workspace = acquire_workspace(graph);
	ClusterScan scan = {graph, workspace};
	NodeLinker linker = linker_create(graph);
	size_t position = 0;

	workspace->cluster_radii = array_reserve(workspace->cluster_radii, &workspace->radius_capacity,
											 workspace->pending_ids.limit, sizeof(uint16_t));
	scan_cluster_radii(&scan);
	visit_clusters(&scan);
	for (NodeId id; (id = get_next_pending_id(workspace, &position)) != INVALID_NODE_ID;)
	{
		queue_if_unvisited(&scan, id);
		if (visit_clusters(&scan) >= MIN_CLUSTER_NODES && linker_load_node(&linker, id))
			linker_promote_node(&linker, 1);
	}
	linker_free(&linker);
	release_workspace(graph, workspace);
}
