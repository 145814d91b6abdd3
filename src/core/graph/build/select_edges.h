/*
 * select_edges.h
 *		Prunes the candidate edges of each node once, and outputs the node with its edges.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_SELECT_EDGES_H
#define VSEARCH_CORE_GRAPH_BUILD_SELECT_EDGES_H

#include "core/graph/build/leaf_knn.h"
#include "core/graph/build/spool.h"
#include "core/graph/graph.h"

/* Receives a finished node.  number and the node's edge targets are spool record numbers. */
typedef void (*NodeConsumer)(void *arg, NodeId number, GraphNode *node);

typedef struct EdgeSelector EdgeSelector;

extern EdgeSelector *edge_selector_create(const Graph *graph, const NodeSpool *nodes,
										  const EdgeBuckets *edges, size_t memory_bytes);
extern void edge_selector_process_bucket(EdgeSelector *selector, size_t bucket,
										 NodeConsumer consume, void *arg);
extern void edge_selector_free(EdgeSelector *selector);

#endif
