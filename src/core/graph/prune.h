/*
 * prune.h
 *		Selects a node's edges from a list of candidates.
 */
#ifndef VSEARCH_CORE_GRAPH_PRUNE_H
#define VSEARCH_CORE_GRAPH_PRUNE_H

#include "core/graph/edge.h"
#include "core/graph/graph.h"

/* Candidate edges with a common source and distinct targets. */
typedef struct CandidateList
{
	Edge *edges;
	int count;
	int capacity;

	/*
	 * Indexes into edges: the selected edges in order of selection, then the others by increasing
	 * length.  graph_prune_candidates() sets these fields and the tiers of the selected edges.
	 */
	int *ranking;
	int selected_count;

	void *scratch;
} CandidateList;

extern CandidateList candidate_list_create(void);
extern Edge *candidate_list_append(CandidateList *candidates);
extern void candidate_list_free(CandidateList *candidates);

extern void graph_prune_candidates(const Graph *graph, double source_norm,
								   CandidateList *candidates);

/* The changes to a node's edges that adding one more edge requires. */
typedef struct PruneResult
{
	int slot;					/* slot for the new edge, or -1 if it is rejected */
	EdgeTier tiers[MAX_DEGREE]; /* new tier of each existing edge */
} PruneResult;

extern void graph_prune_new_edge(const Graph *graph, const GraphNode *node, Edge *edge,
								 PruneResult *result);

static inline const Edge *
candidate_list_get_ranked(const CandidateList *candidates, int rank)
{
	assert(rank >= 0 && rank < candidates->count);
	return &candidates->edges[candidates->ranking[rank]];
}

#endif
