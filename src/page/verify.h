/*
 * verify.h
 *		Checks postings, concurrently with writers and on a standby.
 */
#ifndef VSEARCH_PAGE_VERIFY_H
#define VSEARCH_PAGE_VERIFY_H

#include "page/posting.h"

typedef struct SlotCounts
{
	int64 row_count;
	int64 live_node_count; /* at level 0 */
	int64 dead_node_count;
	int64 free_slot_count;
} SlotCounts;

/* Called for each heap TID, with no page locked.  Wherever one is passed, it may be NULL. */
typedef void (*HeapTidVisitor)(void *arg, RecordId owner_id, ItemPointer heap_tid);

extern uint32 posting_verify_owner(IndexFile *file, RecordId owner_id, const PostingHeader *header,
								   HeapTidVisitor visit, void *arg);
extern int64 posting_verify_special(IndexFile *file, HeapTidVisitor visit, void *arg);

#endif
