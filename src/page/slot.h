/*
 * slot.h
 *		Finds a free slot for a new record, and updates or frees the slots in a set.
 */
#ifndef VSEARCH_PAGE_SLOT_H
#define VSEARCH_PAGE_SLOT_H

#include "core/util/containers.h"
#include "page/page.h"

/* The callbacks return the ID of a slot, which is never 0, and leave no page locked. */
typedef struct SlotAllocator
{
	/* The number of adjacent pages added at a time.  The first of them has the slots. */
	int pages_per_group;

	/* Returns 0 if block, which may be of any kind, has no free slot. */
	uint32 (*find_free_slot)(void *arg, BlockNumber block);

	/* Formats the new group that starts at block, and returns its first slot. */
	uint32 (*format_group)(void *arg, BlockNumber block);
	void *arg;
} SlotAllocator;

extern uint32 slot_allocator_find_slot(IndexFile *file, const SlotAllocator *allocator);

typedef struct RecordUpdate
{
	const IdBitmap *ids;
	int slot_bits;	  /* the low bits of an ID; the others are its block number */
	bool frees_slots; /* if true, updated pages are entered in the free space map */

	/* Modifies one record.  buffer is locked exclusively. */
	void (*update_record)(IndexPageEdit *edit, Buffer buffer, uint32 id);

	/* May be NULL.  Called first, and returns true if it has updated the whole page. */
	bool (*try_update_page)(IndexPageEdit *edit, Buffer buffer, const IdBitmap *ids);
} RecordUpdate;

extern void page_update_records(IndexFile *file, RecordUpdate update);

#endif
