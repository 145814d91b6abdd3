/*
 * heap_scan.c
 *		Reads heap rows as a bitmap heap scan does, with CPU prefetching.
 *
 * A page holds few rows that contain vectors, so PostgreSQL's own scans spend most of their time
 * in consecutive cache misses: on the buffer table, the page header, each tuple header and each
 * vector.  These scans pin several pages ahead, so that the misses overlap.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "pgstat.h"
#include "storage/predicate.h"

#include "page/buffer_cache.h"
#include "platform/compat.h"
#include "topk/heap_scan.h"

/*
 * A page's header is prefetched this many pages before it is pinned, and the page is pinned this
 * many before it is read.  More pages would hide more latency, but hold more pins.
 */
#define PAGES_AHEAD 4

/* Rows per page.  The hardware prefetcher handles denser pages. */
#define MAX_PREFETCHED_ROWS 24

/* A pinned page, and the range of the scan's entries that are on it. */
typedef struct PinnedPage
{
	Buffer buffer;
	size_t first_index;
	size_t end_index;
} PinnedPage;

typedef struct HeapPageScan
{
	const TopKHeapReader *reader;
	const TidSet *tids; /* NULL to read every block, with one entry for each */
	size_t entry_count;
	BlockNumber block_count;
	size_t next_index;
} HeapPageScan;

static HeapTupleData
get_heap_tuple(const TopKHeapReader *reader, Buffer buffer, OffsetNumber offset)
{
	Page page = BufferGetPage(buffer);
	ItemId item = PageGetItemId(page, offset);
	HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
						   .t_tableOid = RelationGetRelid(reader->heap),
						   .t_data = (HeapTupleHeader) PageGetItem(page, item)};

	Assert(ItemIdIsNormal(item));
	ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), offset);
	return tuple;
}

/*
 * Stores a visible row in the slot.  The caller must have locked buffer at least once under its
 * current pin; the row cannot move after that.
 */
static void
store_row(const TopKHeapReader *reader, Buffer buffer, OffsetNumber offset)
{
	HeapTuple tuple = &((HeapTupleTableSlot *) reader->slot)->tupdata;

	*tuple = get_heap_tuple(reader, buffer, offset);
	ExecStoreBufferHeapTuple(tuple, reader->slot, buffer);
}

/* Prunes the pinned page if that is worthwhile, and takes a share lock on it. */
static void
lock_page(const TopKHeapReader *reader, Buffer buffer)
{
	compat_prune_heap_page(reader->heap, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	compat_test_old_snapshot(reader->snapshot, reader->heap, BufferGetPage(buffer));
}

/*
 * Returns the offset of the visible member of the HOT chain at root, or InvalidOffsetNumber.  The
 * caller holds a lock on buffer.
 */
static OffsetNumber
find_visible_version(const TopKHeapReader *reader, Buffer buffer, OffsetNumber root)
{
	ItemPointerData heap_tid;
	HeapTupleData tuple;

	ItemPointerSet(&heap_tid, BufferGetBlockNumber(buffer), root);
	if (!heap_hot_search_buffer(&heap_tid, reader->heap, buffer, reader->snapshot, &tuple, NULL,
								true))
		return InvalidOffsetNumber;
	return ItemPointerGetOffsetNumber(&heap_tid);
}

/*
 * Prefetches a page that will be read soon into the CPU's cache.  Also starts a disk read if block
 * is less than block_count, which must not exceed the relation's size.  A sequential scan passes
 * 0, and relies on the kernel's read-ahead.
 */
void
topk_prefetch_heap_block(const TopKHeapReader *reader, BlockNumber block, BlockNumber block_count)
{
	buffer_cache_prefetch_from_disk(reader->heap, block, block_count);
	buffer_cache_prefetch_page(reader->heap, block);
}

/*
 * Stores the visible version of a row in the slot, and returns false if there is none.  heap_tid
 * is the root of a HOT chain unless is_visible_version.  The page is locked in both cases, because
 * it can be pinned while another backend compacts it.
 */
bool
topk_fetch_heap_tuple(const TopKHeapReader *reader, ItemPointerData heap_tid,
					  bool is_visible_version)
{
	Buffer buffer =
		buffer_cache_pin_block(reader->heap, ItemPointerGetBlockNumber(&heap_tid), NULL);
	OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(&heap_tid);

	lock_page(reader, buffer);
	if (!is_visible_version)
		offset = find_visible_version(reader, buffer, offset);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (offset != InvalidOffsetNumber)
		store_row(reader, buffer, offset);
	ReleaseBuffer(buffer);
	return offset != InvalidOffsetNumber;
}

/* Returns true if every row of the page must be read. */
static bool
is_whole_page(const HeapPageScan *scan, const PinnedPage *pinned)
{
	return scan->tids == NULL ||
		   tid_set_get_offset(scan->tids, pinned->first_index) == InvalidOffsetNumber;
}

static BlockNumber
get_entry_block(const HeapPageScan *scan, size_t entry_index)
{
	Assert(entry_index < scan->entry_count);
	return scan->tids == NULL ? (BlockNumber) entry_index
							  : tid_set_get_block(scan->tids, entry_index);
}

/*
 * Prefetches the rows to be read.  A row in the TID set will probably pass the filter, so its
 * vector is prefetched too.
 */
static void
prefetch_rows(const HeapPageScan *scan, const PinnedPage *pinned)
{
	Page page = BufferGetPage(pinned->buffer);

	if (is_whole_page(scan, pinned))
		for (int offset = Min(PageGetMaxOffsetNumber(page), MAX_PREFETCHED_ROWS); offset > 0;
			 offset--)
			buffer_cache_prefetch_tuple(pinned->buffer, offset, false);
	else
		for (size_t entry_index = pinned->first_index; entry_index < pinned->end_index;
			 entry_index++)
			buffer_cache_prefetch_tuple(pinned->buffer, tid_set_get_offset(scan->tids, entry_index),
										true);
}

/* Pins and prefetches the next page.  After the last page, returns an invalid buffer. */
static PinnedPage
pin_next_page(HeapPageScan *scan)
{
	PinnedPage pinned = {InvalidBuffer, scan->next_index};

	/* A BRIN bitmap can include blocks beyond the table's end. */
	if (pinned.first_index == scan->entry_count ||
		get_entry_block(scan, pinned.first_index) >= scan->block_count)
		return pinned;
	for (pinned.end_index = pinned.first_index;
		 pinned.end_index < scan->entry_count &&
		 get_entry_block(scan, pinned.end_index) == get_entry_block(scan, pinned.first_index);)
		pinned.end_index++;
	scan->next_index = pinned.end_index;
	for (size_t entry_index = pinned.first_index + PAGES_AHEAD;
		 entry_index < Min(pinned.end_index + PAGES_AHEAD, scan->entry_count); entry_index++)
		topk_prefetch_heap_block(scan->reader, get_entry_block(scan, entry_index),
								 scan->tids == NULL ? 0 : scan->block_count);
	pinned.buffer =
		buffer_cache_pin_block(scan->reader->heap, get_entry_block(scan, pinned.first_index), NULL);
	prefetch_rows(scan, &pinned);
	return pinned;
}

/*
 * Stores the offsets of all visible rows of a locked page in visible, and returns their count.  On
 * a standby, PD_ALL_VISIBLE can be newer than the snapshot, and is ignored.
 */
static int
find_all_visible_rows(const TopKHeapReader *reader, Buffer buffer, OffsetNumber *visible)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	bool is_all_visible = PageIsAllVisible(page) && !reader->snapshot->takenDuringRecovery;
	bool is_serializable = CheckForSerializableConflictOutNeeded(reader->heap, reader->snapshot);
	int count = 0;

	if (is_serializable)
		PredicateLockRelation(reader->heap, reader->snapshot);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		bool is_visible = ItemIdIsNormal(PageGetItemId(page, offset));

		if (is_visible && (!is_all_visible || is_serializable))
		{
			HeapTupleData tuple = get_heap_tuple(reader, buffer, offset);

			is_visible = HeapTupleSatisfiesVisibility(&tuple, reader->snapshot, buffer);
			HeapCheckForSerializableConflictOut(is_visible, reader->heap, &tuple, buffer,
												reader->snapshot);
		}
		if (is_visible)
			visible[count++] = offset;
	}
	return count;
}

/* Locks a pinned page, stores the offsets of the scan's visible rows, and returns their count. */
static int
find_visible_rows(const HeapPageScan *scan, const PinnedPage *pinned, OffsetNumber *visible)
{
	int count = 0;

	lock_page(scan->reader, pinned->buffer);
	if (is_whole_page(scan, pinned))
		count = find_all_visible_rows(scan->reader, pinned->buffer, visible);
	else
		for (size_t entry_index = pinned->first_index; entry_index < pinned->end_index;
			 entry_index++)
		{
			visible[count] = find_visible_version(scan->reader, pinned->buffer,
												  tid_set_get_offset(scan->tids, entry_index));
			count += visible[count] != InvalidOffsetNumber;
		}
	LockBuffer(pinned->buffer, BUFFER_LOCK_UNLOCK);
	return count;
}

/* Calls visit for each visible row, with its page pinned but not locked. */
static void
scan_pages(HeapPageScan *scan, TupleVisitor visit, void *arg)
{
	PinnedPage pinned_pages[PAGES_AHEAD];

	for (int i = 0; i < PAGES_AHEAD; i++)
		pinned_pages[i] = pin_next_page(scan);
	for (int i = 0; BufferIsValid(pinned_pages[i].buffer); i = (i + 1) % PAGES_AHEAD)
	{
		OffsetNumber visible[MaxOffsetNumber];
		int count = find_visible_rows(scan, &pinned_pages[i], visible);

		for (int row = 0; row < count; row++)
		{
			CHECK_FOR_INTERRUPTS();
			store_row(scan->reader, pinned_pages[i].buffer, visible[row]);
			pgstat_count_heap_getnext(scan->reader->heap);
			visit(arg);
		}
		ReleaseBuffer(pinned_pages[i].buffer);
		CHECK_FOR_INTERRUPTS();
		pinned_pages[i] = pin_next_page(scan);
	}
}

/* Calls visit for each visible row in tids, which is sorted and contains HOT chain roots. */
void
topk_scan_tid_set(const TopKHeapReader *reader, const TidSet *tids, TupleVisitor visit, void *arg)
{
	scan_pages(
		&(HeapPageScan){reader, tids, tids->entries.count, RelationGetNumberOfBlocks(reader->heap)},
		visit, arg);
}

/*
 * Calls visit for each visible row.  A table larger than a quarter of shared_buffers is read by
 * PostgreSQL's sequential scan, which reads ahead and uses a ring buffer.
 */
void
topk_scan_heap(const TopKHeapReader *reader, TupleVisitor visit, void *arg)
{
	BlockNumber block_count = RelationGetNumberOfBlocks(reader->heap);
	TableScanDesc scan;

	if (block_count <= (BlockNumber) NBuffers / 4)
	{
		PredicateLockRelation(reader->heap, reader->snapshot);
		pgstat_count_heap_scan(reader->heap);
		scan_pages(&(HeapPageScan){reader, NULL, block_count, block_count}, visit, arg);
		return;
	}
	scan = compat_begin_table_scan(reader->heap, reader->snapshot);
	while (table_scan_getnextslot(scan, ForwardScanDirection, reader->slot))
		visit(arg);
	ExecClearTuple(reader->slot);
	table_endscan(scan);
}
