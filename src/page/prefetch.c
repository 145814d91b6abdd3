/*
 * prefetch.c
 *		Read-ahead for a list of blocks.
 *
 * Read-ahead starts only at the first buffer miss, because buffer_cache.c pins a cached block
 * faster than a read stream does.
 */
#include "postgres.h"

#include "executor/instrument.h"

#include "page/prefetch.h"

/* Blocks to prefetch ahead without a read stream: 256 kB, enough to overlap many reads. */
constexpr int PREFETCH_DISTANCE = 32;

static int64
get_buffer_miss_count(void)
{
	return pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read;
}

static BlockNumber
get_next_stream_block(ReadStream *, void *arg, void *)
{
	PrefetchReader *reader = arg;

	return reader->prefetch_index < reader->block_count ? reader->blocks[reader->prefetch_index++]
														: InvalidBlockNumber;
}

static void
start_read_ahead(PrefetchReader *reader)
{
	Assert(reader->stream == NULL && reader->next_index > 0);
	for (int i = reader->next_index; i < reader->block_count; i++)
		file_check_block_exists(reader->file, reader->blocks[i]);
	reader->prefetch_index = reader->next_index;
	reader->stream = compat_begin_read_stream(reader->file->index, reader->file->strategy,
											  get_next_stream_block, reader);
}

/* Returns the next block's buffer, pinned.  The caller must have no page locked. */
Buffer
prefetch_reader_pin_next(PrefetchReader *reader)
{
	int64 old_miss_count = get_buffer_miss_count();
	Buffer buffer;

	Assert(reader->next_index < reader->block_count);
	reader->next_index++;
	if (reader->stream != NULL)
		return compat_read_next_buffer(reader->stream);

	while (reader->prefetch_index > 0 &&
		   reader->prefetch_index <
			   Min(reader->next_index + PREFETCH_DISTANCE, reader->block_count))
		PrefetchBuffer(reader->file->index, MAIN_FORKNUM, reader->blocks[reader->prefetch_index++]);
	buffer = page_pin_block(reader->file, reader->blocks[reader->next_index - 1]);
	if (reader->prefetch_index == 0 && reader->next_index < reader->block_count &&
		get_buffer_miss_count() != old_miss_count)
		start_read_ahead(reader);
	return buffer;
}

void
prefetch_reader_end(PrefetchReader *reader)
{
	if (reader->stream != NULL)
		compat_end_read_stream(reader->stream);
}
