/*
 * memory_store.h
 *		A NodeStore in private memory, whose node ids are consecutive from 1.
 */
#ifndef VSEARCH_CORE_GRAPH_MEMORY_STORE_H
#define VSEARCH_CORE_GRAPH_MEMORY_STORE_H

#include "core/graph/graph.h"

/* Nodes per allocation.  Chunks keep nodes at fixed addresses, and can be freed one at a time. */
#define MEMORY_CHUNK_NODES 64

typedef struct MemoryStore
{
	NodeStore store;
	size_t node_size;
	char **chunks;
	size_t chunk_capacity;
	NodeId node_count;
	GraphEntryPoint entry;
	GraphNode *locked_node;
} MemoryStore;

extern void memory_store_init(MemoryStore *memory, const NodeLayout *layout);
extern void memory_store_release_node(MemoryStore *memory, NodeId id);
extern void memory_store_free(MemoryStore *memory);

static inline GraphNode *
memory_store_get_node(const MemoryStore *memory, NodeId id)
{
	assert(id != INVALID_NODE_ID && id <= memory->node_count);
	return (GraphNode *) (memory->chunks[(id - 1) / MEMORY_CHUNK_NODES] +
						  (id - 1) % MEMORY_CHUNK_NODES * memory->node_size);
}

#endif
