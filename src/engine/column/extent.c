/*
 * extent.c
 *		Reads an extent's blocks in place in shared buffers, and writes them.
 */
#include "postgres.h"

#include "core/util/memory.h"
#include "engine/column/extent.h"
#include "page/buffer_cache.h"
#include "page/prefetch.h"

/* Return true if block_numbers[index] equals its predecessor in the same batch. */
static bool
is_repeated_block(const int *block_numbers, int index, int batch_size)
{
	return index % batch_size != 0 && block_numbers[index] == block_numbers[index - 1];
}

/* Return a reader of the pages to pin.  The caller frees its blocks array. */
static PrefetchReader
create_page_reader(const ExtentReader *reader, const int *block_numbers, int count, int batch_size)
{
	BlockNumber *blocks = palloc(count * sizeof(BlockNumber));
	int block_count = 0;

	for (int i = 0; i < count; i++)
		if (!is_repeated_block(block_numbers, i, batch_size))
			blocks[block_count++] = reader->extent.first_block + block_numbers[i];
	return (PrefetchReader){reader->file, blocks, block_count};
}

/* Prefetch into the CPU cache the buffer descriptors and headers of the next count pages. */
static void
prefetch_pages(const PrefetchReader *pages, int count)
{
	for (int i = pages->next_index; i < Min(pages->next_index + count, pages->block_count); i++)
	{
		Page page = buffer_cache_prefetch_descriptor(pages->file->index, pages->blocks[i]);

		if (page != NULL)
		{
			prefetch_bytes(page, offsetof(ExtentPageData, block) + COLUMN_PREFETCH_BYTES);
			__builtin_prefetch(page_get_opaque(page));
		}
	}
}

/*
 * Share-lock the pages of block_numbers[first .. first + count - 1] together, and call visit if all
 * have the extent's generation.  Return false if one does not.
 *
 * This cannot deadlock, because no writer holds two of these pages.  The exception is a build's WAL
 * logging, which overlaps other workers' calibration, and locks in ascending order too.
 */
static bool
visit_batch(const ExtentReader *reader, PrefetchReader *pages, const int *block_numbers, int first,
			int count, BlockVisitor visit, void *arg)
{
	Buffer buffers[MAX_BLOCKS_PER_VISIT];
	const char *blocks[MAX_BLOCKS_PER_VISIT];
	const ExtentPageData *page = NULL;
	int pinned_count = 0;
	bool is_current = true;

	Assert(count >= 1 && count <= MAX_BLOCKS_PER_VISIT);
	file_check_interrupts(reader->file);
	for (int i = 0; i < count; i++)
		if (!is_repeated_block(block_numbers + first, i, count))
			buffers[pinned_count++] = prefetch_reader_pin_next(pages);
	prefetch_pages(pages, count);

	for (int i = 0, locked_count = 0; i < count; i++)
	{
		if (!is_repeated_block(block_numbers + first, i, count))
		{
			Assert(reader->file->build == NULL || locked_count == 0 ||
				   BufferGetBlockNumber(buffers[locked_count - 1]) <
					   BufferGetBlockNumber(buffers[locked_count]));
			LockBuffer(buffers[locked_count], BUFFER_LOCK_SHARE);
			page = page_get_contents(reader->file, buffers[locked_count++], PAGE_EXTENT);
			is_current &= page->generation == reader->extent.generation;
		}
		blocks[i] = page->block;
	}
	if (is_current)
		visit(arg, first, count, blocks);
	while (pinned_count > 0)
		UnlockReleaseBuffer(buffers[--pinned_count]);
	return is_current;
}

/* SegmentReader callback. */
static bool
read_blocks(SegmentReader *base, const int *block_numbers, int count, int batch_size,
			BlockVisitor visit, void *arg)
{
	const ExtentReader *reader = (ExtentReader *) base;
	PrefetchReader pages = create_page_reader(reader, block_numbers, count, batch_size);
	bool is_current = true;

	for (int first = 0; first < count && is_current; first += batch_size)
		is_current = visit_batch(reader, &pages, block_numbers, first,
								 Min(batch_size, count - first), visit, arg);
	prefetch_reader_end(&pages);
	pfree((void *) pages.blocks);
	return is_current;
}

ExtentReader
extent_create_reader(IndexFile *file, Extent extent)
{
	return (ExtentReader){{read_blocks}, file, extent};
}

static void
write_blocks(IndexFile *file, Extent extent, int first, const void *data, size_t size,
			 bool is_update)
{
	ExtentPageData page = {extent.generation};
	BlockNumber block = extent.first_block + first;

	Assert(first >= 0);
	for (size_t offset = 0; offset < size; offset += SEGMENT_BLOCK_SIZE)
	{
		size_t block_size = Min(size - offset, SEGMENT_BLOCK_SIZE);

		memcpy(page.block, (const char *) data + offset, block_size);
		if (is_update)
			page_update_bytes(file, block++, PAGE_EXTENT, &page,
							  offsetof(ExtentPageData, block) + block_size);
		else
			page_write_bytes(file, block++, PAGE_EXTENT, &page,
							 offsetof(ExtentPageData, block) + block_size);
	}
}

/*
 * Write size bytes to the extent's blocks from number first, and set their generation, with one WAL
 * record per page.  The caller holds the directory lock.
 */
void
extent_write_blocks(IndexFile *file, Extent extent, int first, const void *data, size_t size)
{
	write_blocks(file, extent, first, data, size, false);
}

/* Like extent_write_blocks(), but log only the difference from the old contents. */
void
extent_update_blocks(IndexFile *file, Extent extent, int first, const void *data, size_t size)
{
	write_blocks(file, extent, first, data, size, true);
}
