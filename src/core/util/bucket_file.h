/*
 * bucket_file.h
 *		Fixed-size items, partitioned into numbered buckets in a temporary file.
 *
 * Every worker of a group appends items and flushes.  After the next barrier, any
 * worker may read any bucket.  It gets each worker's items in append order.
 */
#ifndef VSEARCH_CORE_UTIL_BUCKET_FILE_H
#define VSEARCH_CORE_UTIL_BUCKET_FILE_H

#include "core/util/worker_group.h"

/* Each bucket needs two shared counters, so this is bounded by WORKER_GROUP_SHARED_BYTES. */
constexpr int MAX_BUCKETS = 1024;

/* Spare bytes after a chunk's items, so that a shorter item can be accessed as a uint64_t. */
constexpr size_t BUCKET_ITEM_PADDING = sizeof(uint64_t);

/* Consecutive items of one bucket, in memory and in the file. */
typedef struct BucketChunk
{
	uint64_t previous; /* 1 + the file offset of the bucket's previous chunk; 0 if none */
	uint64_t item_count;
	char items[];
} BucketChunk;

typedef struct BucketFile
{
	TempFile *file;
	size_t bucket_count;
	size_t item_size;
	size_t chunk_capacity; /* in items */

	SharedCounter *file_size;
	SharedCounter *last_chunks; /* per bucket, encoded like BucketChunk.previous */
	SharedCounter *item_counts; /* per bucket */

	/* Per bucket, this worker's unwritten items.  A chunk is allocated on first use. */
	BucketChunk **chunks;
} BucketFile;

/* An iterator over one bucket.  Its memory is freed when it reaches the end. */
typedef struct BucketReader
{
	const BucketFile *buckets;
	uint64_t *chunk_stack; /* (item offset, item count) of each unread chunk, the next on top */
	size_t chunk_stack_size;
	char *items; /* of the current chunk */
	size_t item_count;
	size_t next_index;
} BucketReader;

/* Collective; see worker_group.h. */
extern BucketFile bucket_file_create(WorkerGroup *group, size_t bucket_count, size_t item_size);
extern void bucket_file_free(BucketFile *buckets);

extern void bucket_file_start_chunk(BucketFile *buckets, size_t bucket);
extern void bucket_file_flush(BucketFile *buckets);

extern BucketReader bucket_reader_open(const BucketFile *buckets, size_t bucket);
[[nodiscard]] extern bool bucket_reader_load_chunk(BucketReader *reader);

/* Return the address of a new item, which the caller must fill before the next call. */
static inline void *
bucket_file_append(BucketFile *buckets, size_t bucket)
{
	BucketChunk **chunk = &buckets->chunks[bucket];

	assert(bucket < buckets->bucket_count);
	if (*chunk == nullptr || (*chunk)->item_count == buckets->chunk_capacity)
		bucket_file_start_chunk(buckets, bucket);
	assert(*chunk != nullptr);
	return (*chunk)->items + (*chunk)->item_count++ * buckets->item_size;
}

/* Return the number of items that all workers have written to the bucket. */
static inline size_t
bucket_file_count_items(const BucketFile *buckets, size_t bucket)
{
	assert(bucket < buckets->bucket_count);
	return atomic_load(&buckets->item_counts[bucket]);
}

/* Return the next item, which is valid until the next call, or nullptr at the end. */
static inline const void *
bucket_reader_next(BucketReader *reader)
{
	if (reader->next_index == reader->item_count && !bucket_reader_load_chunk(reader))
		return nullptr;
	return reader->items + reader->next_index++ * reader->buckets->item_size;
}

#endif
