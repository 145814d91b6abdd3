/*
 * batch.h
 *		Builds a whole graph without graph searches, in parallel and in bounded memory.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_BATCH_H
#define VSEARCH_CORE_GRAPH_BUILD_BATCH_H

#include "core/graph/build/dedup.h"
#include "core/graph/build/node_loader.h"
#include "core/graph/graph.h"

/* Rows are numbered with NodeId, so their count must stay below 2^32 with a margin. */
#define MAX_BATCH_ROWS 4000000000

/* Collective: every worker must call this. */
extern NodeId batch_build_graph(const Graph *graph, BuildSpooler *spooler, NodeLoader *loader,
								BatchProgressCallback report_progress);

extern size_t batch_get_bytes_per_node(const Graph *graph);
extern void batch_link_nodes(const Graph *graph);

#endif
