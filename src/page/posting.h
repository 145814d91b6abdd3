/*
 * posting.h
 *		Postings: the heap TIDs of an owner, which is a graph node or a special posting.
 *
 * An owner stores a few TIDs in its header and the rest in a chain of posting lists.  A TID never
 * moves to another record, and no list leaves the chain while its owner is live, so a reader needs
 * no lock between records.
 */
#ifndef VSEARCH_PAGE_POSTING_H
#define VSEARCH_PAGE_POSTING_H

#include "access/genam.h"

#include "page/slot.h"

/* Iterates over the TIDs of one owner.  It holds a copy of one record, and no pin or lock. */
typedef struct PostingCursor
{
	RecordId owner_id;
	RecordId next_record_id;
	uint32 read_record_count;
	int tid_count;
	int next_index;
	ItemPointerData heap_tids[PostingListCapacity(PAGE_USABLE_BYTES)];
} PostingCursor;

/* A node as a search saw it.  Its slot may since have been reused. */
typedef struct PostingOwner
{
	RecordId id;
	uint32 hash;
	GroupId group_id; /* ALL_GROUPS if the record has none */
} PostingOwner;

/* The size of an index.  A node is a live graph node at level 0, or a live code. */
typedef struct IndexCounts
{
	double row_count;
	double node_count;
} IndexCounts;

/* The callback of ambulkdelete, and counts of its results. */
typedef struct BulkDeleteState
{
	IndexBulkDeleteCallback is_dead;
	void *callback_state;
	double removed_row_count;
	double live_row_count;
} BulkDeleteState;

/* The node counts after a bulk delete. */
typedef struct VacuumCounts
{
	double removed_node_count;
	double live_node_count;
} VacuumCounts;

extern void posting_initialize_header(PostingHeader *header, ItemPointer heap_tid);
extern bool posting_get_single_tid(const PostingHeader *header, ItemPointer heap_tid);
extern bool posting_add_to_node(IndexFile *file, const SlotAllocator *allocator, PostingOwner owner,
								ItemPointer heap_tid, uint32 row_hash);
extern void posting_add_to_special(IndexFile *file, RecordId posting_id, ItemPointer heap_tid);

extern void posting_open_cursor(PostingCursor *cursor, RecordId owner_id);
extern bool posting_get_next_tid(IndexFile *file, PostingCursor *cursor, ItemPointer heap_tid);

extern bool bulk_delete_check_tid(BulkDeleteState *bulk_delete, ItemPointerData heap_tid);
extern bool posting_vacuum_inline_tids(IndexPageEdit *edit, Buffer buffer, RecordId owner_id,
									   BulkDeleteState *bulk_delete);
extern bool posting_vacuum_list(IndexFile *file, RecordId owner_id, RecordId list_id,
								BulkDeleteState *bulk_delete);
extern void posting_vacuum_special(IndexFile *file, RecordId posting_id,
								   BulkDeleteState *bulk_delete);

#endif
