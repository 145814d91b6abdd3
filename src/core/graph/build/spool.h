/*
 * spool.h
 *		Nodes without edges, numbered from 1, in a shared temporary file with a private cache.
 *
 * The cache is direct-mapped.  If it has a line for every node, it is filled at once.  Otherwise
 * each miss costs one read, so performance degrades gradually with less memory.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_SPOOL_H
#define VSEARCH_CORE_GRAPH_BUILD_SPOOL_H

#include "core/graph/node.h"
#include "core/util/memory.h"
#include "core/util/worker_group.h"

/* Prefetch distance: about the number of bytes processed during one main memory access. */
#define SPOOL_PREFETCH_BYTES 3072

/* The header of a record, which is followed by the node's code and any stored vector. */
typedef struct SpoolRecord
{
	NodeId id;
	NodeId next_duplicate; /* see BuildSpooler */
	GraphNode node;
} SpoolRecord;

typedef struct NodeSpool
{
	TempFile *file;	   /* null once the cache permanently holds every record */
	NodeLayout layout; /* layout of a spooled node, which has no edge slots */
	size_t record_size;
	NodeId node_count;		/* set by spool_set_node_count() */
	size_t max_cache_bytes; /* 3/4 of the worker's memory; the rest is for buckets and groups */
	bool is_private;		/* there is only one worker */

	/* Consecutive records that are about to be written, or that have just been read. */
	char *buffer;
	size_t buffer_capacity;
	size_t buffered_count;

	/* The cache.  Each line holds the first line_size bytes of a record. */
	char *lines;
	size_t line_size;
	NodeId line_count;
} NodeSpool;

/* Collective: every worker must call this. */
extern NodeSpool spool_create(WorkerGroup *workers, const NodeLayout *layout);
extern void spool_free(NodeSpool *spool);

extern void spool_set_node_count(NodeSpool *spool, NodeId count);
extern SpoolRecord *spool_append_record(NodeSpool *spool);
extern void spool_append_node(NodeSpool *spool, const NodeLayout *layout, const GraphNode *node);
extern void spool_flush_buffer(NodeSpool *spool, NodeId first);
extern void spool_read_record(const NodeSpool *spool, NodeId id, SpoolRecord *record, size_t size);
extern void spool_read_node(const NodeSpool *spool, NodeId id, const NodeLayout *layout,
							GraphNode *node);
extern void spool_rewrite_header(const NodeSpool *spool, const SpoolRecord *record);

extern void spool_cache_all(NodeSpool *spool, int dims);
extern void spool_cache_window(NodeSpool *spool, int dims, NodeId count);
extern void spool_load_range(NodeSpool *spool, NodeId first, NodeId count);

/* Returns the size of a record that ends after dims dimensions of its code, or after all and any
 * signature. */
static inline size_t
spool_get_record_size(const NodeLayout *layout, int dims)
{
	Quantizer quantizer = quantizer_truncate(&layout->quantizer, dims);

	return sizeof(SpoolRecord) + quantizer_get_code_size(&quantizer) +
		   (dims == layout->dims ? layout->signature_size : 0);
}

static inline bool
spool_is_buffer_full(const NodeSpool *spool)
{
	return spool->buffered_count == spool->buffer_capacity;
}

static inline SpoolRecord *
spool_get_buffered_record(const NodeSpool *spool, size_t index)
{
	return (SpoolRecord *) (spool->buffer + index * spool->record_size);
}

static inline SpoolRecord *
spool_get_cache_line(const NodeSpool *spool, NodeId id)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a cache has lines before it is used */
	NodeId line = id <= spool->line_count ? id - 1 : (id - 1) % spool->line_count;

	return (SpoolRecord *) (spool->lines + line * spool->line_size);
}

/* Returns node id through the cache.  The result is valid until the next call. */
static inline const GraphNode *
spool_get_node(const NodeSpool *spool, NodeId id)
{
	SpoolRecord *line = spool_get_cache_line(spool, id);

	assert(id != INVALID_NODE_ID);
	if (line->id != id)
		spool_read_record(spool, id, line, spool->line_size);
	return &line->node;
}

/* Prefetches dims coordinates of upcoming nodes, for a loop over ids that has reached index. */
static inline void
spool_prefetch_nodes(const NodeSpool *spool, const NodeId *ids, size_t count, size_t index,
					 int dims)
{
	size_t size = spool_get_record_size(&spool->layout, dims);
	size_t end = index + SPOOL_PREFETCH_BYTES / size + 3;

	for (size_t i = index == 0 ? 0 : end - 1; i < end && i < count; i++)
		prefetch_bytes(spool_get_cache_line(spool, ids[i]), size);
}

#endif
