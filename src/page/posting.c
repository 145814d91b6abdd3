/*
 * posting.c
 *		Adds, reads and removes the heap TIDs of an owner.
 *
 * A posting list changes only in the same WAL record as its owner, whose row_count covers all its
 * TIDs.  A node is therefore marked dead, under its own lock, exactly when it loses its last row.
 */
#include "postgres.h"

#include "page/posting.h"

/* An owner and a list, both locked exclusively.  They may share a page, or be the same record. */
typedef struct RecordPair
{
	RecordId owner_id;
	RecordId list_id;
	Buffer owner_buffer;
	Buffer list_buffer;
	const PostingHeader *owner;
	const PostingList *list;
	IndexPageEdit edit;
} RecordPair;

/* Like strchr(), this drops const so that readers and writers can both use it. */
static ItemPointer
get_inline_tid(const PostingHeader *header, int index)
{
	Assert(index >= 0 && index < POSTING_INLINE_TIDS);
	return (ItemPointer) &header->inline_tids[index];
}

static bool
is_live_owner(const PostingHeader *header)
{
	return header->kind == RECORD_POSTING_HEADER ||
		   (header->kind == RECORD_LIVE_NODE && header->level == 0);
}

/* Returns the capacity of list, which is in the locked buffer, and checks its tid_count. */
static int
get_list_capacity(const IndexFile *file, Buffer buffer, const PostingList *list)
{
	int capacity = PostingListCapacity(page_get_opaque(BufferGetPage(buffer))->slot_size);

	if (list->tid_count > capacity)
		file_report_corruption(file, BufferGetBlockNumber(buffer),
							   "invalid posting list tid_count %u, valid range is 0 to %d",
							   list->tid_count, capacity);
	return capacity;
}

static ItemPointerData
get_list_tid(const IndexFile *file, Buffer buffer, const PostingList *list, int index)
{
	if (!ItemPointerIsValid(&list->heap_tids[index]))
		file_report_corruption(file, BufferGetBlockNumber(buffer),
							   "posting list of record %u has an invalid heap TID at index %d",
							   list->owner_id, index);
	return list->heap_tids[index];
}

/* Makes heap_tid the only row of a new node. */
void
posting_initialize_header(PostingHeader *header, ItemPointer heap_tid)
{
	memset(&header->row_count, 0, sizeof(PostingHeader) - offsetof(PostingHeader, row_count));
	header->row_count = 1;
	*get_inline_tid(header, 0) = *heap_tid;
}

/* If the owner has exactly one row and that is inline, sets *heap_tid and returns true. */
bool
posting_get_single_tid(const PostingHeader *header, ItemPointer heap_tid)
{
	for (int i = 0; i < POSTING_INLINE_TIDS && header->row_count == 1; i++)
		if (ItemPointerIsValid(get_inline_tid(header, i)))
		{
			*heap_tid = *get_inline_tid(header, i);
			return true;
		}
	return false;
}

/* Locks the lower block first, to avoid deadlock.  The caller must have no page locked. */
static RecordPair
lock_pair(IndexFile *file, RecordId owner_id, RecordId list_id)
{
	RecordPair pair = {.owner_id = owner_id, .list_id = list_id, .edit.file = file};
	BlockNumber low_block = RecordIdGetBlock(Min(owner_id, list_id));
	BlockNumber high_block = RecordIdGetBlock(Max(owner_id, list_id));
	Buffer low_buffer;
	Buffer high_buffer;

	file_check_interrupts(file);
	low_buffer = page_lock_block(file, low_block, BUFFER_LOCK_EXCLUSIVE);
	high_buffer = high_block == low_block
					  ? low_buffer
					  : page_lock_block(file, high_block, BUFFER_LOCK_EXCLUSIVE);
	pair.owner_buffer = owner_id < list_id ? low_buffer : high_buffer;
	pair.list_buffer = owner_id < list_id ? high_buffer : low_buffer;
	pair.owner = page_get_record(file, pair.owner_buffer, owner_id);
	pair.list = page_get_record(file, pair.list_buffer, list_id);
	return pair;
}

/* Logs the changes to both records in one WAL record, and releases their buffers. */
static void
unlock_pair(RecordPair *pair)
{
	page_finish_edit(&pair->edit);
	UnlockReleaseBuffer(pair->owner_buffer);
	if (pair->list_buffer != pair->owner_buffer)
		UnlockReleaseBuffer(pair->list_buffer);
}

static PostingHeader *
modify_owner(RecordPair *pair)
{
	return page_modify_record(&pair->edit, pair->owner_buffer, pair->owner_id);
}

static PostingList *
modify_list(RecordPair *pair)
{
	return page_modify_record(&pair->edit, pair->list_buffer, pair->list_id);
}

/* Returns false if all inline TIDs are in use.  The caller updates row_count. */
static bool
try_add_inline(RecordPair *pair, ItemPointer heap_tid)
{
	for (int i = 0; i < POSTING_INLINE_TIDS; i++)
		if (!ItemPointerIsValid(get_inline_tid(pair->owner, i)))
		{
			*get_inline_tid(modify_owner(pair), i) = *heap_tid;
			return true;
		}
	return false;
}

/*
 * Adds heap_tid to the pair's list if that is the owner's insert_list, or a free slot, which then
 * becomes the insert_list.  Otherwise returns false.  The caller updates row_count.
 */
static bool
try_add_to_list(RecordPair *pair, ItemPointer heap_tid)
{
	const IndexFile *file = pair->edit.file;
	bool is_new = pair->list->kind == RECORD_FREE;
	PostingHeader *owner;
	PostingList *list;
	int capacity;

	Assert(pair->list_id != pair->owner_id);
	if (!is_new && pair->owner->insert_list != pair->list_id)
		return false;
	owner = modify_owner(pair);
	list = modify_list(pair);
	if (is_new)
	{
		memset(list, 0, sizeof(PostingList));
		list->kind = RECORD_POSTING_LIST;
		list->owner_id = pair->owner_id;
		list->next_id = owner->first_list;
		list->next_nonfull_id = owner->insert_list;
		owner->first_list = owner->insert_list = pair->list_id;
	}
	capacity = get_list_capacity(file, pair->list_buffer, list);
	if (list->kind != RECORD_POSTING_LIST || list->owner_id != pair->owner_id ||
		list->tid_count == capacity)
		file_report_corruption(
			file, RecordIdGetBlock(pair->list_id),
			"invalid insert_list %u of record %u: kind %u, owner_id %u, tid_count %u of %d",
			pair->list_id, pair->owner_id, list->kind, list->owner_id, list->tid_count, capacity);

	list->heap_tids[list->tid_count++] = *heap_tid;
	if (list->tid_count == capacity)
		owner->insert_list = list->next_nonfull_id;
	return true;
}

/*
 * Returns a free slot for a new list.  A list of a special posting, for which allocator is NULL,
 * takes a whole page, because the index may not have dimensions or a slot size yet.
 */
static RecordId
find_list_slot(IndexFile *file, const SlotAllocator *allocator)
{
	BlockNumber block;

	if (allocator != NULL)
		return slot_allocator_find_slot(file, allocator);
	block = file_add_pages(file, 1);
	page_format_block(file, block, PAGE_POSTING, 1, PAGE_USABLE_BYTES);
	return MakeRecordId(block, 0);
}

static bool
is_expected_owner(const RecordPair *pair, PostingOwner expected)
{
	size_t slot_size = page_get_opaque(BufferGetPage(pair->owner_buffer))->slot_size;

	return is_live_owner(pair->owner) && pair->owner->hash == expected.hash &&
		   (expected.group_id == ALL_GROUPS ||
			*record_get_group_id(pair->owner, slot_size) == expected.group_id);
}

/*
 * Implements posting_add_to_node().  The first iteration locks only the owner.  If its inline TIDs
 * are in use, the next locks a list too, and retries if that list has changed in the meantime.
 */
static bool
add_tid(IndexFile *file, const SlotAllocator *allocator, PostingOwner expected,
		ItemPointer heap_tid, uint32 row_hash)
{
	RecordId owner_id = expected.id;
	RecordId list_id = owner_id;

	Assert(ItemPointerIsValid(heap_tid));
	for (;;)
	{
		RecordPair pair = lock_pair(file, owner_id, list_id);
		bool is_live = is_expected_owner(&pair, expected);
		bool is_added = is_live && ((list_id != owner_id && try_add_to_list(&pair, heap_tid)) ||
									try_add_inline(&pair, heap_tid));

		list_id = pair.owner->insert_list;
		if (is_live && list_id == owner_id)
			file_report_corruption(file, RecordIdGetBlock(owner_id),
								   "record %u is its own insert_list", owner_id);
		if (is_added)
		{
			PostingHeader *owner = modify_owner(&pair);

			owner->row_count++;
			owner->has_near_duplicates |= row_hash != expected.hash;
		}
		unlock_pair(&pair);
		if (is_added || !is_live)
			return is_added;
		if (list_id == INVALID_RECORD_ID)
			list_id = find_list_slot(file, allocator);
	}
}

/*
 * Adds heap_tid, whose vector has row_hash, to the node owner.  Returns false if the node has been
 * deleted since the caller saw it.  The caller must have no page locked.
 */
bool
posting_add_to_node(IndexFile *file, const SlotAllocator *allocator, PostingOwner owner,
					ItemPointer heap_tid, uint32 row_hash)
{
	Assert(allocator != NULL);
	return add_tid(file, allocator, owner, heap_tid, row_hash);
}

/* Adds heap_tid to the NaN or NULL posting.  The caller must have no page locked. */
void
posting_add_to_special(IndexFile *file, RecordId posting_id, ItemPointer heap_tid)
{
	Assert(posting_id == NAN_POSTING_ID || posting_id == NULL_POSTING_ID);
	if (!add_tid(file, NULL, (PostingOwner){posting_id}, heap_tid, 0))
		file_report_corruption(file, SPECIAL_POSTING_BLOCK,
							   "NULL or NaN posting list header %u is missing", posting_id);
}

void
posting_open_cursor(PostingCursor *cursor, RecordId owner_id)
{
	cursor->owner_id = cursor->next_record_id = owner_id;
	cursor->read_record_count = cursor->tid_count = cursor->next_index = 0;
}

/*
 * Copies the TIDs of the next record into cursor.  If the record no longer belongs to the owner,
 * the owner has been deleted, and the iteration ends.  If a new node has reused the owner's slot,
 * its rows are invisible to the reader's snapshot.
 */
static void
read_next_record(IndexFile *file, PostingCursor *cursor)
{
	RecordId id = cursor->next_record_id;
	Buffer buffer = page_lock_block(file, RecordIdGetBlock(id), BUFFER_LOCK_SHARE);
	const PostingHeader *header = page_get_record(file, buffer, id);
	const PostingList *list = (const PostingList *) header;

	Assert(id != INVALID_RECORD_ID);
	cursor->tid_count = cursor->next_index = 0;
	cursor->next_record_id = INVALID_RECORD_ID;
	if (cursor->read_record_count++ == 0 && is_live_owner(header))
	{
		for (int i = 0; i < POSTING_INLINE_TIDS; i++)
			if (ItemPointerIsValid(get_inline_tid(header, i)))
				cursor->heap_tids[cursor->tid_count++] = *get_inline_tid(header, i);
		cursor->next_record_id = header->first_list;
	}
	else if (list->kind == RECORD_POSTING_LIST && list->owner_id == cursor->owner_id)
	{
		cursor->tid_count = Min(list->tid_count, get_list_capacity(file, buffer, list));
		for (int i = 0; i < cursor->tid_count; i++)
			cursor->heap_tids[i] = get_list_tid(file, buffer, list, i);
		cursor->next_record_id = list->next_id;
	}
	UnlockReleaseBuffer(buffer);

	if (cursor->read_record_count / MAX_SLOTS_PER_PAGE > file->known_block_count)
		file_report_corruption(file, RecordIdGetBlock(id), "posting list of record %u has a cycle",
							   cursor->owner_id);
}

/* Sets *heap_tid, or returns false at the end.  The caller must have no page locked. */
bool
posting_get_next_tid(IndexFile *file, PostingCursor *cursor, ItemPointer heap_tid)
{
	Assert(cursor->next_index <= cursor->tid_count);
	while (cursor->next_index == cursor->tid_count)
	{
		if (cursor->next_record_id == INVALID_RECORD_ID)
			return false;
		file_check_interrupts(file);
		read_next_record(file, cursor);
	}
	*heap_tid = cursor->heap_tids[cursor->next_index++];
	return true;
}

/* Returns true if VACUUM's callback reports heap_tid as dead, and counts the result. */
bool
bulk_delete_check_tid(BulkDeleteState *bulk_delete, ItemPointerData heap_tid)
{
	bool is_dead = bulk_delete->is_dead(&heap_tid, bulk_delete->callback_state);

	*(is_dead ? &bulk_delete->removed_row_count : &bulk_delete->live_row_count) += 1;
	return is_dead;
}

/* Marks a node dead if it has no rows left.  Returns true if owner is then dead. */
static bool
decrement_row_count(PostingHeader *owner)
{
	if (--owner->row_count == 0 && owner->kind == RECORD_LIVE_NODE)
		owner->kind = RECORD_DEAD_NODE;
	return owner->kind == RECORD_DEAD_NODE;
}

/*
 * Removes the dead inline TIDs of owner_id, whose buffer is locked exclusively, as part of edit.
 * Returns true if that removed the last row of a node.
 */
bool
posting_vacuum_inline_tids(IndexPageEdit *edit, Buffer buffer, RecordId owner_id,
						   BulkDeleteState *bulk_delete)
{
	const PostingHeader *header = page_get_record(edit->file, buffer, owner_id);
	bool is_node_dead = false;

	for (int i = 0; i < POSTING_INLINE_TIDS; i++)
		if (ItemPointerIsValid(get_inline_tid(header, i)) &&
			bulk_delete_check_tid(bulk_delete, *get_inline_tid(header, i)))
		{
			PostingHeader *new_header = page_modify_record(edit, buffer, owner_id);

			ItemPointerSetInvalid(get_inline_tid(new_header, i));
			is_node_dead = decrement_row_count(new_header);
		}
	return is_node_dead;
}

/*
 * Removes the dead TIDs of list_id, which belongs to owner_id.  Returns true if that removed the
 * last row of a node.  The caller must have no page locked.
 */
bool
posting_vacuum_list(IndexFile *file, RecordId owner_id, RecordId list_id,
					BulkDeleteState *bulk_delete)
{
	RecordPair pair = lock_pair(file, owner_id, list_id);
	int capacity = get_list_capacity(file, pair.list_buffer, pair.list);
	bool is_node_dead = false;

	for (int i = pair.list->tid_count - 1; i >= 0; i--)
		if (bulk_delete_check_tid(bulk_delete, get_list_tid(file, pair.list_buffer, pair.list, i)))
		{
			PostingHeader *owner = modify_owner(&pair);
			PostingList *new_list = modify_list(&pair);

			if (!is_live_owner(owner))
				file_report_corruption(file, RecordIdGetBlock(list_id),
									   "posting list %u has owner_id %u, which is not live",
									   list_id, owner_id);
			if (new_list->tid_count == capacity)
			{
				new_list->next_nonfull_id = owner->insert_list;
				owner->insert_list = list_id;
			}
			new_list->heap_tids[i] = new_list->heap_tids[--new_list->tid_count];
			is_node_dead = decrement_row_count(owner);
		}
	unlock_pair(&pair);
	return is_node_dead;
}

/*
 * Removes all dead TIDs of the NaN or NULL posting.  Lists that are added concurrently are skipped,
 * and have no dead TIDs.  The caller must have no page locked.
 */
void
posting_vacuum_special(IndexFile *file, RecordId posting_id, BulkDeleteState *bulk_delete)
{
	RecordPair pair = lock_pair(file, posting_id, posting_id);
	PostingCursor *cursor = palloc(sizeof(PostingCursor));

	Assert(posting_id == NAN_POSTING_ID || posting_id == NULL_POSTING_ID);
	posting_vacuum_inline_tids(&pair.edit, pair.owner_buffer, posting_id, bulk_delete);
	unlock_pair(&pair);
	posting_open_cursor(cursor, posting_id);
	for (read_next_record(file, cursor); cursor->next_record_id != INVALID_RECORD_ID;
		 read_next_record(file, cursor))
		posting_vacuum_list(file, posting_id, cursor->next_record_id, bulk_delete);
	pfree(cursor);
}
