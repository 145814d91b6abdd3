/*
 * bucket_file.c
 *		Stores each bucket as a linked list of chunks, to which workers append without a lock.
 */
#include "core/util/bucket_file.h"

#include "core/util/containers.h"

/*
 * The unwritten chunks of one BucketFile use at most 1 / MEMORY_DIVISOR of a worker's
 * memory, which leaves most of it for the data that the buckets refer to.
 */
constexpr size_t MEMORY_DIVISOR = 16;

/* Smaller chunks need too many writes; larger ones than a file buffer save none. */
constexpr size_t MIN_CHUNK_BYTES = 256;
constexpr size_t MAX_CHUNK_BYTES = 8192;

/* Return a power of two, because the allocator is likely to round up to one. */
static size_t
choose_chunk_size(const WorkerGroup *group, size_t bucket_count)
{
	size_t size = MAX_CHUNK_BYTES;

	while (size > MIN_CHUNK_BYTES && size * bucket_count > group->memory_bytes / MEMORY_DIVISOR)
		size /= 2;
	return size;
}

/* Create empty buckets.  An item must fit in a chunk of MIN_CHUNK_BYTES. */
BucketFile
bucket_file_create(WorkerGroup *group, size_t bucket_count, size_t item_size)
{
	SharedCounter *counters = worker_group_alloc_counters(group, 1 + 2 * bucket_count);
	size_t item_space =
		choose_chunk_size(group, bucket_count) - sizeof(BucketChunk) - BUCKET_ITEM_PADDING;

	assert(bucket_count <= MAX_BUCKETS);
	assert(item_size > 0 && item_size <= item_space);
	return (BucketFile){.file = group->open_temp_file(group),
						.bucket_count = bucket_count,
						.item_size = item_size,
						.chunk_capacity = item_space / item_size,
						.file_size = counters,
						.last_chunks = counters + 1,
						.item_counts = counters + 1 + bucket_count,
						.chunks = host_alloc_zero(bucket_count * sizeof(BucketChunk *))};
}

/* Close the file.  The caller must have flushed the items that it appended. */
void
bucket_file_free(BucketFile *buckets)
{
	buckets->file->close(buckets->file);
	host_free(buckets->chunks);
}

static size_t
get_item_buffer_size(const BucketFile *buckets)
{
	return buckets->chunk_capacity * buckets->item_size + BUCKET_ITEM_PADDING;
}

/* Append this worker's chunk to the file, and make it the last chunk of the bucket. */
static void
write_chunk(BucketFile *buckets, size_t bucket)
{
	BucketChunk *chunk = buckets->chunks[bucket];
	size_t size = sizeof(BucketChunk) + chunk->item_count * buckets->item_size;
	uint64_t offset = atomic_fetch_add(buckets->file_size, size);

	/* bucket_reader_next() relies on there being no empty chunk. */
	assert(chunk->item_count > 0 && chunk->item_count <= buckets->chunk_capacity);
	chunk->previous = atomic_exchange(&buckets->last_chunks[bucket], offset + 1);
	atomic_fetch_add(&buckets->item_counts[bucket], chunk->item_count);
	buckets->file->write(buckets->file, offset, chunk, size);
}

/* Give the bucket an empty chunk, after writing its current chunk if it has one. */
void
bucket_file_start_chunk(BucketFile *buckets, size_t bucket)
{
	if (buckets->chunks[bucket] == nullptr)
		buckets->chunks[bucket] = host_alloc(sizeof(BucketChunk) + get_item_buffer_size(buckets));
	else
		write_chunk(buckets, bucket);
	buckets->chunks[bucket]->item_count = 0;
}

/* Write all of this worker's chunks, and free their memory. */
void
bucket_file_flush(BucketFile *buckets)
{
	for (size_t bucket = 0; bucket < buckets->bucket_count; bucket++)
		if (buckets->chunks[bucket] != nullptr)
		{
			write_chunk(buckets, bucket);
			host_free(buckets->chunks[bucket]);
			buckets->chunks[bucket] = nullptr;
		}
}

/*
 * Start reading a bucket, after all workers have flushed and passed a barrier.  The
 * list is linked from last to first, so its chunks are pushed on a stack.
 */
BucketReader
bucket_reader_open(const BucketFile *buckets, size_t bucket)
{
	KeyArray stack = key_array_create(16);
	BucketChunk chunk = {};

	assert(bucket < buckets->bucket_count);
	assert(buckets->chunks[bucket] == nullptr);
	chunk.previous = atomic_load(&buckets->last_chunks[bucket]);
	while (chunk.previous != 0)
	{
		host_check_interrupts();
		key_array_append(&stack, chunk.previous - 1 + sizeof(BucketChunk));
		buckets->file->read(buckets->file, chunk.previous - 1, &chunk, sizeof(BucketChunk));
		key_array_append(&stack, chunk.item_count);
	}
	return (BucketReader){.buckets = buckets,
						  .chunk_stack = stack.items,
						  .chunk_stack_size = stack.count,
						  .items = host_alloc(get_item_buffer_size(buckets))};
}

/* Read the next chunk and return true, or free the reader's memory and return false. */
bool
bucket_reader_load_chunk(BucketReader *reader)
{
	const BucketFile *buckets = reader->buckets;

	assert(reader->next_index == reader->item_count);
	host_check_interrupts();
	if (reader->chunk_stack_size == 0)
	{
		host_free(reader->chunk_stack);
		host_free(reader->items);
		return false;
	}
	reader->next_index = 0;
	reader->item_count = reader->chunk_stack[--reader->chunk_stack_size];
	buckets->file->read(buckets->file, reader->chunk_stack[--reader->chunk_stack_size],
						reader->items, reader->item_count * buckets->item_size);
	return true;
}
