/*
 * long_vector.h
 *		Stores the part of a sparse vector that does not fit in its node.
 */
#ifndef VSEARCH_ENGINE_GRAPH_LONG_VECTOR_H
#define VSEARCH_ENGINE_GRAPH_LONG_VECTOR_H

#include "core/util/temp_file.h"
#include "engine/graph/store.h"

/*
 * The long vectors of one process's rows, until a build has written their nodes.  Initially zero.
 */
typedef struct LongVectorSpool
{
	TempFile *file; /* NULL while it is empty */
	uint64 size;
} LongVectorSpool;

extern void long_vector_set_digest(LongVectorHeader *header, const float *values, size_t size);
extern void long_vector_open_reader(GraphStore *store);
extern const GraphNode *long_vector_load(GraphStore *store, NodeId id, const GraphNode *node);
extern void long_vector_write(GraphStore *store, NodeId id, const float *values);
extern double long_vector_estimate_bytes(GraphStore *store);

extern void long_vector_spool_add(LongVectorSpool *spool, const GraphStore *store, GraphNode *node,
								  const float *values);
extern void long_vector_spool_flush(LongVectorSpool *spool, GraphStore *store);

#endif
