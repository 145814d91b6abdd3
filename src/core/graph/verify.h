/*
 * verify.h
 *		Checks of the graph's invariants.
 */
#ifndef VSEARCH_CORE_GRAPH_VERIFY_H
#define VSEARCH_CORE_GRAPH_VERIFY_H

#include "core/graph/graph.h"

extern const char *node_find_violation(const NodeLayout *layout, const GraphNode *node);
extern void graph_add_reachable(const Graph *graph, IdBitmap *reached);

#endif
