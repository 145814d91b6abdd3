/*
 * node_loader.h
 *		The callbacks through which a build writes its nodes and reports its progress.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_NODE_LOADER_H
#define VSEARCH_CORE_GRAPH_BUILD_NODE_LOADER_H

#include "core/graph/node.h"

/* A row that is stored in the node of another row. */
typedef struct DuplicateRow
{
	NodeId node_number;
	uint32_t node_hash;
	uint32_t hash; /* of this row's vector */
	NodePosting posting;
} DuplicateRow;

/*
 * Writes nodes to predetermined slots of an empty store.  A build numbers its nodes consecutively
 * from 1, and loader_get_node_id() maps a number to a node id.
 */
typedef struct NodeLoader NodeLoader;
struct NodeLoader
{
	/* The first leading_count nodes have consecutive ids from leading_id. */
	NodeId leading_id;
	NodeId leading_count;

	/* The other ids form runs of run_length consecutive values, which start run_stride apart. */
	NodeId first_id;
	NodeId run_length;
	NodeId run_stride;

	/* Allocates count slots.  The leader calls this first.  If alone, it may change the ids. */
	void (*reserve)(NodeLoader *loader, NodeId count);

	/* Writes one node.  A single worker writes all nodes of a run, in id order. */
	void (*write_node)(NodeLoader *loader, NodeId id, const GraphNode *node);

	/* Adds a duplicate row to node id.  Called after all nodes have been written. */
	void (*add_duplicate)(NodeLoader *loader, NodeId id, const DuplicateRow *duplicate);
};

static inline NodeId
loader_get_node_id(const NodeLoader *loader, NodeId number)
{
	assert(number >= 1 && loader->run_length <= loader->run_stride);
	if (number <= loader->leading_count)
		return loader->leading_id + number - 1;
	number -= loader->leading_count;
	return loader->first_id + (number - 1) / loader->run_length * loader->run_stride +
		   (number - 1) % loader->run_length;
}

/* Converts the edge targets of node from numbers to ids in place, and writes the node. */
static inline void
loader_write_node(NodeLoader *loader, NodeId number, GraphNode *node)
{
	for (int slot = 0; slot < node->degree; slot++)
		node_get_targets(node)[slot] = loader_get_node_id(loader, node_get_targets(node)[slot]);
	loader->write_node(loader, loader_get_node_id(loader, number), node);
}

typedef enum BatchPhase
{
	BATCH_PHASE_PARTITION,
	BATCH_PHASE_LEAF_KNN,
	BATCH_PHASE_PRUNE,
	BATCH_PHASE_CONNECT
} BatchPhase;

/* Reports that all workers together have completed phase for done_count of node_count nodes. */
typedef void (*BatchProgressCallback)(BatchPhase phase, size_t done_count, size_t node_count);

#endif
