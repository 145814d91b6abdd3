/*
 * tid_set.c
 *		A TID set stored as a sorted array, because a TIDBitmap has no membership test.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "platform/compat.h"
#include "scan/parameters.h"
#include "topk/tid_set.h"

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE uint64_t
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static uint64_t
pack_tid(BlockNumber block, OffsetNumber offset)
{
	return (uint64_t) block << 16 | offset;
}

/* Returns true if the set, whose array grows by doubling, has reached the scan's memory limit. */
bool
tid_set_is_full(const TidSet *set)
{
	return set->entries.count * sizeof(uint64_t) * 2 >= scan_get_memory_limit();
}

/* Adds a TID or, if offset is invalid, a whole page.  Call tid_set_sort() before a lookup. */
void
tid_set_add(TidSet *set, BlockNumber block, OffsetNumber offset)
{
	if (set->entries.items == NULL)
		set->entries = key_array_create(64);
	key_array_append(&set->entries, pack_tid(block, offset));
	set->lossy_page_count += offset == InvalidOffsetNumber;
}

void
tid_set_sort(TidSet *set)
{
	if (set->entries.count > 1)
		sort_entries(set->entries.items, set->entries.count);
}

/* Returns a sorted superset of bitmap.  Once the set is full, further pages are added whole. */
TidSet
tid_set_create_from_bitmap(TIDBitmap *bitmap)
{
	CompatBitmapIterator *iterator = compat_begin_bitmap_iteration(bitmap);
	OffsetNumber offsets[MaxHeapTuplesPerPage];
	TidSet set = {0};
	BlockNumber block;
	int count;

	while (compat_get_next_bitmap_page(iterator, &block, offsets, &count))
	{
		CHECK_FOR_INTERRUPTS();
		if (count < 0 || tid_set_is_full(&set))
			tid_set_add(&set, block, InvalidOffsetNumber);
		else
			for (int i = 0; i < count; i++)
				tid_set_add(&set, block, offsets[i]);
	}
	compat_end_bitmap_iteration(iterator);
	return set;
}

/* Returns true if the sorted set has heap_tid or its whole page.  The search is branch-free. */
bool
tid_set_contains(const TidSet *set, ItemPointerData heap_tid)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(&heap_tid);
	uint64_t key = pack_tid(block, ItemPointerGetOffsetNumberNoCheck(&heap_tid));
	const uint64_t *predecessor = set->entries.items;

	if (set->entries.count == 0)
		return false;
	for (size_t remaining_count = set->entries.count; remaining_count > 1;
		 remaining_count -= remaining_count / 2)
		predecessor += predecessor[remaining_count / 2] <= key ? remaining_count / 2 : 0;
	return *predecessor == key || *predecessor == pack_tid(block, InvalidOffsetNumber);
}
