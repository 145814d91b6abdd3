/*
 * slot.c
 *		Slot allocation and bulk updates, which communicate through the free space map.
 */
#include "postgres.h"

#include "storage/freespace.h"
#include "storage/indexfsm.h"
#include "storage/smgr.h"

#include "page/slot.h"

/* Returns 0 if block has no free slot, and otherwise makes it the target of further inserts. */
static uint32
find_slot_in_block(IndexFile *file, const SlotAllocator *allocator, BlockNumber block)
{
	uint32 id;

	/* The free space map is not logged, so after a crash it can list blocks that do not exist. */
	if (block == InvalidBlockNumber ||
		(block >= file->known_block_count && block >= file_refresh_block_count(file)))
		return 0;
	id = allocator->find_free_slot(allocator->arg, block);
	if (id != 0)
		RelationSetTargetBlock(file->index, block);
	return id;
}

/* Searches the pages in the free space map, and then the last group of the file. */
static uint32
find_reusable_slot(IndexFile *file, const SlotAllocator *allocator)
{
	BlockNumber block;

	Assert(!file_is_building(file));
	while ((block = GetPageWithFreeSpace(file->index, BLCKSZ / 2)) != InvalidBlockNumber)
	{
		uint32 id = find_slot_in_block(file, allocator, block);

		if (id != 0)
			return id;
		RecordUsedIndexPage(file->index, block);
	}
	return find_slot_in_block(file, allocator,
							  file_refresh_block_count(file) - allocator->pages_per_group);
}

/*
 * Returns a free slot from this backend's target block, an existing page, or a new group, in that
 * order.  The slot is not reserved: the caller must check under an exclusive lock that it is still
 * free.  The caller must have no page locked.
 */
uint32
slot_allocator_find_slot(IndexFile *file, const SlotAllocator *allocator)
{
	uint32 id = find_slot_in_block(file, allocator, RelationGetTargetBlock(file->index));
	BlockNumber block;

	Assert(allocator->pages_per_group >= 1);
	if (id == 0 && !file_is_building(file))
		id = find_reusable_slot(file, allocator);
	if (id != 0)
		return id;
	block = file_add_pages(file, allocator->pages_per_group);
	RelationSetTargetBlock(file->index, block);
	return allocator->format_group(allocator->arg, block);
}

/* Does not read block if it has no record in update->ids. */
static void
update_page_records(IndexFile *file, const RecordUpdate *update, BlockNumber block)
{
	IndexPageEdit edit = {file};
	uint32 id = block << update->slot_bits;
	Buffer buffer;

	while (!idbitmap_contains(update->ids, id))
		if (++id >> update->slot_bits != block)
			return;
	buffer = page_lock_block(file, block, BUFFER_LOCK_EXCLUSIVE);
	if (update->try_update_page == NULL || !update->try_update_page(&edit, buffer, update->ids))
		for (; id >> update->slot_bits == block; id++)
			if (idbitmap_contains(update->ids, id))
				update->update_record(&edit, buffer, id);
	page_finish_edit(&edit);
	UnlockReleaseBuffer(buffer);
	if (update->frees_slots)
		RecordFreeIndexPage(file->index, block);
}

/* Updates the records in update.ids, with one lock and WAL record per page. */
void
page_update_records(IndexFile *file, RecordUpdate update)
{
	Assert(update.update_record != NULL);
	for (BlockNumber block = 0; block < update.ids->limit >> update.slot_bits; block++)
	{
		file_check_interrupts(file);
		update_page_records(file, &update, block);
	}
}
