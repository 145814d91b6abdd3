/*
 * buffer_cache.c
 *		Pins and prefetches blocks through a direct-mapped cache of buffer numbers.
 *
 * ReadBuffer() incurs four dependent CPU cache misses: two in the buffer mapping table, the buffer
 * descriptor, and the page.  A cache entry avoids the first two, and allows the others to be
 * prefetched.  ReadRecentBuffer() verifies the entry, so a stale or colliding one costs only time,
 * and the cache never needs invalidation.  See platform/README.md.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"

#include "core/util/memory.h"
#include "page/buffer_cache.h"
#include "platform/compat.h"

/* One entry per block for 4 GB of blocks.  The kernel allocates the 2 MB as they are touched. */
constexpr uint32 CACHE_ENTRY_COUNT = 1 << 19;

/* 2^32 divided by the golden ratio, which spreads consecutive OIDs evenly over the entries. */
constexpr uint32 OID_HASH_MULTIPLIER = 0x9E3779B1;

/*
 * Before PostgreSQL 19, ReadRecentBuffer() does not increment the usage count.  A buffer whose
 * count is below this is pinned by ReadBuffer(), so that the clock sweep does not evict it.
 */
constexpr uint32 MIN_USAGE_COUNT = 2;

static Buffer cache_entries[CACHE_ENTRY_COUNT];

static Buffer *
get_cache_entry(Relation relation, BlockNumber block)
{
	return &cache_entries[(RelationGetRelid(relation) * OID_HASH_MULTIPLIER + block) %
						  CACHE_ENTRY_COUNT];
}

static bool
has_min_usage_count(Buffer buffer)
{
	Assert(buffer > 0 && buffer <= NBuffers);
	return BUF_STATE_GET_USAGECOUNT(compat_read_buffer_state(GetBufferDescriptor(buffer - 1))) >=
		   MIN_USAGE_COUNT;
}

/* A pin without a strategy must keep the usage count up, and one with a strategy must not. */
static bool
can_pin_as_recent(Buffer buffer, BufferAccessStrategy strategy)
{
	if (COMPAT_RECENT_BUFFER_COUNTS_USAGE)
		return strategy == NULL;
	return strategy != NULL || has_min_usage_count(buffer);
}

/* Equivalent to ReadBufferExtended() on the main fork, also in EXPLAIN and pg_statio counts. */
Buffer
buffer_cache_pin_block(Relation relation, BlockNumber block, BufferAccessStrategy strategy)
{
	Buffer *entry = get_cache_entry(relation, block);

	/* A temporary relation can have the same file number as a shared one. */
	if (*entry > 0 && !RelationUsesLocalBuffers(relation) && can_pin_as_recent(*entry, strategy) &&
		ReadRecentBuffer(compat_get_file_locator(relation), MAIN_FORKNUM, block, *entry))
	{
		pgstat_count_buffer_read(relation);
		pgstat_count_buffer_hit(relation);
		if (VacuumCostActive)
			VacuumCostBalance += VacuumCostPageHit;
	}
	else
		*entry = ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
	return *entry;
}

/*
 * Starts an asynchronous read of block if it has no cache entry, or if the relation exceeds
 * shared_buffers.  Does nothing unless block < block_count, a lower bound of the relation's size.
 * If the block is in a buffer already, its cache entry is updated.
 */
void
buffer_cache_prefetch_from_disk(Relation relation, BlockNumber block, BlockNumber block_count)
{
	Buffer *entry = get_cache_entry(relation, block);

	if ((*entry == InvalidBuffer || block_count > (BlockNumber) NBuffers) && block < block_count &&
		effective_io_concurrency > 0)
		*entry = PrefetchBuffer(relation, MAIN_FORKNUM, block).recent_buffer;
}

/* Prefetches the cache entries for the blocks of ids, whose low slot_bits are slot numbers. */
void
buffer_cache_prefetch_entries(Relation relation, const uint32 *ids, int id_count, int slot_bits)
{
	for (int i = 0; i < id_count; i++)
		__builtin_prefetch(get_cache_entry(relation, ids[i] >> slot_bits));
}

/*
 * Prefetches the descriptor of the buffer that probably holds block, and returns that buffer's
 * page, or NULL.  The page is not pinned, so the caller may use it only as a prefetch address.
 */
Page
buffer_cache_prefetch_descriptor(Relation relation, BlockNumber block)
{
	Buffer buffer = *get_cache_entry(relation, block);

	if (buffer <= 0)
		return NULL;
	__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	return BufferGetPage(buffer);
}

/* Like buffer_cache_prefetch_descriptor(), and also prefetches both ends of the page. */
void
buffer_cache_prefetch_page(Relation relation, BlockNumber block)
{
	Page page = buffer_cache_prefetch_descriptor(relation, block);

	if (page == NULL)
		return;
	__builtin_prefetch(page);
	__builtin_prefetch(page + BLCKSZ - 1);
}

/*
 * Prefetches a tuple of a pinned heap page, or only both its ends.  The page need not
 * be locked, so the line pointer may be invalid, which is harmless in a prefetch.
 */
void
buffer_cache_prefetch_tuple(Buffer buffer, OffsetNumber offset, bool is_whole_tuple)
{
	Page page = BufferGetPage(buffer);

	if (offset < FirstOffsetNumber || offset > MaxHeapTuplesPerPage)
		return;

	ItemIdData item = *PageGetItemId(page, offset);
	const char *start = (const char *) page + item.lp_off;

	prefetch_bytes(start, is_whole_tuple ? item.lp_len : 1);
	__builtin_prefetch(start + item.lp_len - 1);
}
