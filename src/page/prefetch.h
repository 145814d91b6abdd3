/*
 * prefetch.h
 *		Pins a list of blocks in order, with read-ahead if they are not in shared buffers.
 */
#ifndef VSEARCH_PAGE_PREFETCH_H
#define VSEARCH_PAGE_PREFETCH_H

#include "page/page.h"
#include "platform/compat.h"

/* Initialize it as {file, blocks, block_count}. */
typedef struct PrefetchReader
{
	IndexFile *file;
	const BlockNumber *blocks;
	int block_count;

	int next_index;		/* in blocks, of the next to be pinned */
	int prefetch_index; /* of the next to be prefetched; 0 until the first buffer miss */
	ReadStream *stream; /* NULL until the first miss, and before PostgreSQL 17 */
} PrefetchReader;

extern Buffer prefetch_reader_pin_next(PrefetchReader *reader);
extern void prefetch_reader_end(PrefetchReader *reader);

#endif
