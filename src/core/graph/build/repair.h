/*
 * repair.h
 *		Removes the edges to dead nodes, so that their slots can be freed.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_REPAIR_H
#define VSEARCH_CORE_GRAPH_BUILD_REPAIR_H

#include "core/graph/graph.h"

extern void graph_repair_edges(const Graph *graph, const IdBitmap *dead_ids, size_t relink_bytes);

#endif
