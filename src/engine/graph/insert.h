/*
 * insert.h
 *		A heap row that is encoded as a graph node, for insertion or as a query.
 */
#ifndef VSEARCH_ENGINE_GRAPH_INSERT_H
#define VSEARCH_ENGINE_GRAPH_INSERT_H

#include "core/graph/link.h"
#include "engine/graph/engine.h"

typedef struct GraphRow
{
	ItemPointerData heap_tid;
	const float *values; /* the input vector, which the row does not own */
	TransformedVector vector;
	GraphNode *node;	  /* without edges; NULL if the row's distance is always NaN */
	bool can_deduplicate; /* true if the row may share the node of a duplicate */
} GraphRow;

extern GraphRow graph_row_encode(const VectorTransform *transform, const NodeLayout *layout,
								 Vector vector, ItemPointer heap_tid);
extern void graph_row_free(GraphRow *row);
extern bool graph_row_equals_stored_vector(const OpenIndex *open_index, const GraphRow *row,
										   const GraphNode *node);
extern bool graph_row_is_within_bound(const OpenIndex *open_index, const GraphRow *row,
									  const GraphNode *node);
extern NodeId graph_row_link(const GraphRow *row, const VectorTransform *transform,
							 NodeLinker *linker);
extern bool graph_row_insert(OpenIndex *open_index, GraphRow *row);

static inline GraphRow
graph_row_encode_for_index(const OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	return graph_row_encode(&open_index->storage.transform,
							&graph_get_store(open_index)->graph.layout, vector, heap_tid);
}

#endif
