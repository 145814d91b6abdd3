/*
 * distant_center.h
 *		Detects that the center of an inner product graph is far outside its rows.
 */
#ifndef VSEARCH_CORE_GRAPH_DISTANT_CENTER_H
#define VSEARCH_CORE_GRAPH_DISTANT_CENTER_H

#include "core/graph/edge.h"
#include "core/graph/graph.h"

extern bool graph_is_center_distant(const Graph *graph, NodeId best_id, bool is_center_origin);

/* Returns true if most edges of node are shorter than a quarter of its distance from the center. */
static inline bool
node_is_far_from_center(const NodeLayout *layout, const GraphNode *node)
{
	return node_is_far_outside_cluster(layout, node, 2 * code_get_norm(&node->scale));
}

#endif
