/*
 * connectivity.h
 *		Keeps every node and every cluster reachable, after a batch build or deletions.
 */
#ifndef VSEARCH_CORE_GRAPH_CONNECTIVITY_H
#define VSEARCH_CORE_GRAPH_CONNECTIVITY_H

#include "core/graph/graph.h"

/*
 * Memory that is proportional to the store's id limit.  If one store holds many graphs, they share
 * a workspace, so that the functions below take time in proportion to each graph's own size.  Each
 * graph may use it once per function.  It is reallocated as the store grows.
 */
typedef struct ConnectivityWorkspace ConnectivityWorkspace;

extern ConnectivityWorkspace *connectivity_workspace_create(void);

extern void graph_restore_connectivity(const Graph *graph);
extern void graph_add_cluster_entry_points(const Graph *graph);

#endif
