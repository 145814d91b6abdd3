/*
 * partition.h
 *		Partitions nodes into leaves: small, overlapping sets of near neighbors.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_PARTITION_H
#define VSEARCH_CORE_GRAPH_BUILD_PARTITION_H

#include "core/graph/build/matrix.h"

/* Maximum nodes per leaf.  The time to search a leaf is quadratic in its size. */
#define MAX_LEAF_NODES 384

/* Maximum number of leaves that contain one node: the product of the fanouts 8 and 3. */
#define LEAF_OVERLAP 24

/* Maximum pivots in one split, and maximum pivots to which one node is assigned. */
#define MAX_PIVOTS MAX_MATRIX_ROWS
#define MAX_FANOUT 8

/* The pivots of one split, and workspace for comparing a block of nodes with them. */
typedef struct PivotSet
{
	LocalOrigin *origin;
	int count;
	CodeMatrix matrix;
	CodeMatrix block;
	int32_t *products;
} PivotSet;

extern PivotSet pivot_set_create(LocalOrigin *origin);
extern void pivot_set_free(PivotSet *pivots);
extern int partition_get_pivot_count(size_t node_count, int fanout);
extern void pivot_set_load(PivotSet *pivots, const NodeId *ids, int count);
extern void pivot_set_assign_nodes(const PivotSet *pivots, const NodeId *ids, size_t count,
								   int fanout, uint16_t *pivot_indexes);

/* Receives a leaf, which accounts for overlap of the LEAF_OVERLAP leaves of each of its nodes. */
typedef void (*LeafVisitor)(void *arg, const NodeId *ids, int count, int overlap);

extern void partition_visit_leaves(PivotSet *pivots, NodeId *ids, size_t count, int overlap,
								   LeafVisitor visit, void *arg);

#endif
