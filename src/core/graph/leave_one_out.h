/*
 * leave_one_out.h
 *		Excludes a stored vector and its duplicates from a search, to simulate an unseen query.
 *
 * Skipping the vector's node is not sufficient.  Its neighbors pruned their edges to each other
 * in favor of edges to it, so the graph would be sparse exactly around the true results, which
 * doubles the miss rate of the nearest row.  For this search only, each edge to an excluded node
 * is therefore replaced by the edge that it most likely occluded.
 */
#ifndef VSEARCH_CORE_GRAPH_LEAVE_ONE_OUT_H
#define VSEARCH_CORE_GRAPH_LEAVE_ONE_OUT_H

#include "core/graph/graph.h"
#include "core/tuning/duplicates.h"

/* Edges to any further excluded nodes get no substitute. */
constexpr int MAX_EXCLUDED_NODES = MAX_NEAR_DUPLICATES + 1;

typedef struct ExcludedNode
{
	NodeId id;
	GraphNode *node; /* a private copy */
} ExcludedNode;

typedef struct LeaveOneOut
{
	bool is_enabled;
	uint32_t hash; /* of the vector to exclude */

	/* If not 0, nodes at a smaller squared L2 distance from vector are excluded too. */
	double squared_radius;
	const TransformedVector *vector;

	/*
	 * If not 0, so are nodes whose rows are certainly within this squared distance.  No visible row
	 * is, so these hold deleted rows, such as the query's previous version.
	 */
	double squared_gap_radius;

	/* The excluded nodes that the search has read at level 0. */
	ExcludedNode *excluded_nodes;
	int excluded_count;
} LeaveOneOut;

extern bool leave_one_out_excludes_node(const LeaveOneOut *leave_one_out, const NodeLayout *layout,
										const GraphNode *node);
extern bool leave_one_out_follows_edges(const LeaveOneOut *leave_one_out, const NodeLayout *layout,
										const GraphNode *excluded);
extern bool leave_one_out_record_node(LeaveOneOut *leave_one_out, const NodeLayout *layout,
									  NodeId id, const GraphNode *node);
extern GraphNode *leave_one_out_make_substitute_node(const LeaveOneOut *leave_one_out,
													 const ExcludedNode *excluded,
													 const Graph *graph, NodeId id);
extern void leave_one_out_free(LeaveOneOut *leave_one_out);

#endif
