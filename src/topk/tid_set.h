/*
 * tid_set.h
 *		A set of heap TIDs and whole pages, in block order.
 */
#ifndef VSEARCH_TOPK_TID_SET_H
#define VSEARCH_TOPK_TID_SET_H

#include "nodes/tidbitmap.h"

#include "core/util/containers.h"

/* A zeroed TidSet is empty. */
typedef struct TidSet
{
	KeyArray entries;		 /* block << 16 | offset; offset 0 means the whole page */
	size_t lossy_page_count; /* entries that are whole pages */
} TidSet;

extern TidSet tid_set_create_from_bitmap(TIDBitmap *bitmap);
extern bool tid_set_is_full(const TidSet *set);
extern void tid_set_add(TidSet *set, BlockNumber block, OffsetNumber offset);
extern void tid_set_sort(TidSet *set);
extern bool tid_set_contains(const TidSet *set, ItemPointerData heap_tid);

static inline BlockNumber
tid_set_get_block(const TidSet *set, size_t entry_index)
{
	Assert(entry_index < set->entries.count);
	return (BlockNumber) (set->entries.items[entry_index] >> 16);
}

static inline OffsetNumber
tid_set_get_offset(const TidSet *set, size_t entry_index)
{
	Assert(entry_index < set->entries.count);
	return (OffsetNumber) set->entries.items[entry_index];
}

#endif
