/*
 * exact_score.h
 *		The parts of node_compute_distance() and node_estimate_neighbors() for an ExactQuery.
 */
#ifndef VSEARCH_CORE_GRAPH_EXACT_SCORE_H
#define VSEARCH_CORE_GRAPH_EXACT_SCORE_H

#include "core/graph/edge.h"

extern void node_set_exact_score(const NodeLayout *layout, const GraphNode *node,
								 NodeDistance *distance);
extern void node_score_neighbors(const NodeLayout *layout, const GraphNode *node,
								 const struct ExactQuery *query, uint64_t *keys);
extern void node_scale_estimates(const NodeDistance *distance, EdgeScoreFormula *formula);
extern void node_refine_estimates(const NodeLayout *layout, DistanceKind distance_kind,
								  const GraphNode *node, const NodeDistance *distance,
								  uint64_t *keys);

#endif
