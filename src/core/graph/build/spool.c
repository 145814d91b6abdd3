/*
 * spool.c
 *		Transfers spool records between the temporary file and memory.
 */
#include "core/graph/build/spool.h"

#include <string.h>

#include "core/util/host.h"

/* The size of one sequential read or write; large enough to amortize the system call. */
#define BUFFER_BYTES ((size_t) 128 * 1024)

/* The number of records that the cache holds regardless of the memory limit. */
constexpr int MIN_CACHE_LINES = 8;

NodeSpool
spool_create(WorkerGroup *workers, const NodeLayout *layout)
{
	size_t size =
		spool_get_record_size(layout, layout->dims) + layout_get_stored_vector_size(layout);

	return (NodeSpool){.file = workers->open_temp_file(workers),
					   .layout = layout_resize_edges(*layout, 0, 0),
					   .record_size = size,
					   .max_cache_bytes = workers->memory_bytes / 4 * 3,
					   .is_private = workers->worker_count == 1,
					   .buffer = host_alloc(BUFFER_BYTES + size),
					   .buffer_capacity = BUFFER_BYTES / size + 1};
}

static void
close_file(NodeSpool *spool)
{
	if (spool->file != nullptr)
		spool->file->close(spool->file);
	spool->file = nullptr;
}

void
spool_free(NodeSpool *spool)
{
	close_file(spool);
	host_free(spool->buffer);
	if (spool->lines != nullptr)
		aligned_free(spool->lines);
}

/* Returns an uninitialized record at the end of the buffer, which must not be full. */
SpoolRecord *
spool_append_record(NodeSpool *spool)
{
	assert(!spool_is_buffer_full(spool));
	return spool_get_buffered_record(spool, spool->buffered_count++);
}

/* Appends node, which has the given layout, to the buffer without its edges. */
void
spool_append_node(NodeSpool *spool, const NodeLayout *layout, const GraphNode *node)
{
	SpoolRecord *record = spool_append_record(spool);

	assert(layout->dims == spool->layout.dims);
	*record = (SpoolRecord){.node = *node};
	memcpy(node_get_code(&spool->layout, &record->node), node_get_code(layout, node),
		   layout->size - layout->code_offset);
}

static uint64_t
get_record_offset(const NodeSpool *spool, NodeId id)
{
	return (uint64_t) (id - 1) * spool->record_size;
}

/* Numbers the buffered records consecutively from first, writes them, and empties the buffer. */
void
spool_flush_buffer(NodeSpool *spool, NodeId first)
{
	for (size_t i = 0; i < spool->buffered_count; i++)
		spool_get_buffered_record(spool, i)->id = first + (NodeId) i;
	if (spool->file == nullptr)
		memcpy(spool_get_cache_line(spool, first), spool->buffer,
			   spool->buffered_count * spool->record_size);
	else if (spool->buffered_count > 0)
		spool->file->write(spool->file, get_record_offset(spool, first), spool->buffer,
						   spool->buffered_count * spool->record_size);
	spool->buffered_count = 0;
}

/* Reads size bytes from the file, starting at record id and bypassing the cache. */
void
spool_read_record(const NodeSpool *spool, NodeId id, SpoolRecord *record, size_t size)
{
	assert(spool->file != nullptr && id != INVALID_NODE_ID);
	spool->file->read(spool->file, get_record_offset(spool, id), record, size);
}

/* Copies node id to node, which has the given layout, and clears its edges.  Uses the cache. */
void
spool_read_node(const NodeSpool *spool, NodeId id, const NodeLayout *layout, GraphNode *node)
{
	const GraphNode *cached = spool_get_node(spool, id);
	char *code = (char *) node_get_code(layout, node);
	size_t cached_size = spool->line_size - sizeof(SpoolRecord);

	memset(node, 0, layout->code_offset);
	*node = *cached;
	memcpy(code, node_get_code(&spool->layout, cached), cached_size);
	if (spool->line_size < spool->record_size)
		spool->file->read(spool->file, get_record_offset(spool, id) + spool->line_size,
						  code + cached_size, spool->record_size - spool->line_size);
}

/* Writes the header of record back to the file.  No worker may have cached the record yet. */
void
spool_rewrite_header(const NodeSpool *spool, const SpoolRecord *record)
{
	assert(spool->lines == nullptr);
	spool->file->write(spool->file, get_record_offset(spool, record->id), record,
					   sizeof(SpoolRecord));
}

/*
 * Divides a cache of the given size into lines of line_size bytes.  Only the first call
 * allocates memory, so later calls must not request more bytes.
 */
static void
configure_cache(NodeSpool *spool, size_t line_size, size_t bytes)
{
	if (spool->lines == nullptr)
		spool->lines = aligned_alloc_bytes(bytes);
	spool->line_size = line_size;
	spool->line_count = (NodeId) (bytes / spool->line_size);
}

static void
invalidate_cache(NodeSpool *spool)
{
	for (NodeId line = 1; line <= spool->line_count; line++)
		spool_get_cache_line(spool, line)->id = INVALID_NODE_ID;
}

/*
 * Declares the number of nodes that will be written.  If there is a single worker and all nodes
 * fit in its cache, they are written to the cache and the file is closed.
 */
void
spool_set_node_count(NodeSpool *spool, NodeId count)
{
	assert(count > 0 && spool->lines == nullptr);
	spool->node_count = count;
	if (!spool->is_private || count * spool->record_size > spool->max_cache_bytes)
		return;
	configure_cache(spool, spool->record_size, count * spool->record_size);
	close_file(spool);
}

/* Configures the cache to hold at least dims leading coordinates of as many nodes as possible. */
void
spool_cache_all(NodeSpool *spool, int dims)
{
	size_t total_bytes = spool->node_count * spool->record_size;
	size_t min_bytes = MIN_CACHE_LINES * spool->record_size;
	size_t max_bytes = spool->max_cache_bytes > min_bytes ? spool->max_cache_bytes : min_bytes;

	assert(spool->node_count > 0 && dims <= spool->layout.dims);
	if (spool->line_size >= spool_get_record_size(&spool->layout, dims))
		return;
	if (total_bytes <= max_bytes)
		configure_cache(spool, spool->record_size, total_bytes);
	else
		configure_cache(spool, spool_get_record_size(&spool->layout, dims), max_bytes);
	if (spool->line_count >= spool->node_count)
		spool_load_range(spool, 1, spool->node_count);
	else
		invalidate_cache(spool);
	if (total_bytes <= max_bytes)
		close_file(spool);
}

/* Configures the cache for sequential access to count nodes at a time. */
void
spool_cache_window(NodeSpool *spool, int dims, NodeId count)
{
	size_t line_size = spool_get_record_size(&spool->layout, dims);

	assert(spool->lines == nullptr);
	configure_cache(spool, line_size, count * line_size);
	invalidate_cache(spool);
}

/* Loads count consecutive records into the cache, which is faster than one miss for each. */
void
spool_load_range(NodeSpool *spool, NodeId first, NodeId count)
{
	assert(spool->buffered_count == 0 && count <= spool->line_count);
	for (size_t loaded_count = 0; loaded_count < count; loaded_count += spool->buffer_capacity)
	{
		size_t read_count = count - loaded_count < spool->buffer_capacity ? count - loaded_count
																		  : spool->buffer_capacity;

		host_check_interrupts();
		spool_read_record(spool, first + loaded_count, spool_get_buffered_record(spool, 0),
						  read_count * spool->record_size);
		for (size_t i = 0; i < read_count; i++)
			memcpy(spool_get_cache_line(spool, first + loaded_count + i),
				   spool_get_buffered_record(spool, i), spool->line_size);
	}
}
