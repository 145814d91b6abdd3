/*
 * insert.h
 *		Inserts one node into a graph that other processes may be reading and modifying.
 */
#ifndef VSEARCH_CORE_GRAPH_INSERT_H
#define VSEARCH_CORE_GRAPH_INSERT_H

#include "core/graph/link.h"

/*
 * The smallest cluster, in nodes, that needs an entry point.  The nodes of a smaller one have
 * unused slots for edges to other clusters, and get the reverse edges.
 */
constexpr int MIN_CLUSTER_NODES = 8;

extern int graph_sample_level(const Graph *graph, const GraphNode *node);
extern void linker_promote_node(NodeLinker *linker, int level);

extern NodeId graph_insert_node(NodeLinker *linker, const GraphNode *node, bool stop_at_duplicate);

#endif
