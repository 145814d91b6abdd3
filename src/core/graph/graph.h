/*
 * graph.h
 *		A proximity graph over an abstract node store.
 *
 * Level 0 has one node for each distinct vector.  Each upper level holds copies of a random
 * sample of the level below, and is used only to find start nodes for a level 0 search.
 *
 * An edge may be stale: its target slot may have been freed or reused.  Code that follows an edge
 * must therefore check the kind and level in the header of the record that it finds.
 *
 * Pruning could remove every in-edge of a node.  To prevent that, each node has one protected
 * in-edge, which pruning never removes.  The protected edges span level 0 from the root.
 */
#ifndef VSEARCH_CORE_GRAPH_GRAPH_H
#define VSEARCH_CORE_GRAPH_GRAPH_H

#include "core/graph/node.h"
#include "core/util/containers.h"

/* The nodes at which searches start.  The metapage stores this struct. */
typedef struct GraphEntryPoint
{
	NodeId root; /* at level 0; INVALID_NODE_ID in an empty graph */
	NodeId top;	 /* at top_level; INVALID_NODE_ID if top_level is 0 */
	uint32_t top_level;
} GraphEntryPoint;

static_assert(offsetof(GraphEntryPoint, top) == 4);
static_assert(offsetof(GraphEntryPoint, top_level) == 8);
static_assert(sizeof(GraphEntryPoint) == 12);

/*
 * Storage and locking of nodes.  A node id identifies a fixed-size slot in the store.
 *
 * The caller holds at most one node lock at a time, and none when it calls add(), get_entry_point()
 * or compare_and_swap_entry().
 */
typedef struct NodeStore NodeStore;
struct NodeStore
{
	/* Locks slot id and returns its record, of any kind, which is valid until unlock(). */
	const GraphNode *(*lock)(NodeStore *store, NodeId id, bool exclusive);

	/* Hints that node id will be locked soon.  May be called with another node locked. */
	void (*prefetch)(NodeStore *store, NodeId id);

	/* Hints that one of ids may be prefetched soon.  The callback may be null. */
	void (*prepare_prefetch)(NodeStore *store, const NodeId *ids, int count);

	/* Returns the header and edges of the exclusively locked node, for writing. */
	GraphNode *(*modify)(NodeStore *store);
	void (*unlock)(NodeStore *store);

	/* Copies node to a free slot and returns its id. */
	NodeId (*add)(NodeStore *store, const GraphNode *node);

	/* Returns the next id in storage order.  INVALID_NODE_ID starts and ends the iteration. */
	NodeId (*get_next_id)(NodeStore *store, NodeId previous_id);

	/* Maps a random number to a uniformly chosen slot.  May return INVALID_NODE_ID. */
	NodeId (*sample_id)(NodeStore *store, uint64_t random);

	/* Returns a value greater than every id that is currently in use. */
	NodeId (*get_id_limit)(NodeStore *store);

	GraphEntryPoint (*get_entry_point)(NodeStore *store);

	/* Returns false and changes nothing if the stored entry point differs from expected. */
	bool (*compare_and_swap_entry)(NodeStore *store, GraphEntryPoint expected,
								   GraphEntryPoint entry);
};

/* The parameters that distinguish hnsw_ps from vamana_ps. */
typedef struct GraphPolicy
{
	int ef_construction;
	double alpha;		 /* pruning relaxation factor, at least 1; see prune.c */
	bool keep_pruned;	 /* fill unused edge slots with occluded candidates */
	bool is_layered;	 /* assign each node a random level, as HNSW does */
	bool reference_mode; /* score neighbors by reading them; see instrument.c */
} GraphPolicy;

typedef struct Graph
{
	NodeStore *store;
	NodeLayout layout;
	GraphPolicy policy;
	struct ConnectivityWorkspace *workspace; /* may be null; see connectivity.h */
} Graph;

static inline bool
node_is_live(const GraphNode *node, int level)
{
	return node->kind == NODE_LIVE && node->level == level;
}

/* Returns true if a search of level may read the code and edges of node. */
static inline bool
node_is_traversable(const GraphNode *node, int level)
{
	return (node->kind == NODE_LIVE || node->kind == NODE_DEAD) && node->level == level;
}

#endif
