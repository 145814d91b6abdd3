/*
 * verify.c
 *		Checks the invariants of the directory, the segments and the codes.
 *
 * The checks take only share locks on pages, so they run concurrently with writers and on a
 * standby.
 */
#include "postgres.h"

#include "engine/column/directory.h"
#include "engine/column/engine.h"
#include "engine/column/groups.h"
#include "engine/column/segment.h"

typedef struct ColumnVerifyState
{
	HeapTidVisitor visit;
	void *visit_arg;
	SlotCounts counts;
} ColumnVerifyState;

static void
mark_extent_blocks(IndexFile *file, IdBitmap *used_blocks, Extent extent)
{
	for (BlockNumber block = extent.first_block; block < extent.first_block + extent.page_count;
		 block++)
	{
		if (idbitmap_contains(used_blocks, block))
			file_report_corruption(file, block, "extent at block %u overlaps another extent",
								   extent.first_block);
		idbitmap_add(used_blocks, block);
	}
}

/* Check that no two extents overlap. */
static void
verify_extents(const SegmentDirectory *directory)
{
	IdBitmap used_blocks = idbitmap_create(file_refresh_block_count(directory->file));

	mark_extent_blocks(directory->file, &used_blocks, directory->root.directory);
	for (int i = 0; i < directory->extent_count; i++)
		mark_extent_blocks(directory->file, &used_blocks, directory->extents[i]);
	pfree(used_blocks.words);
}

static void
ignore_block(void *, int, int, const char *const *)
{
}

static void
ignore_code(void *, CodeId, const CodeRecord *)
{
}

/*
 * Validate ids by reading their codes, and add them to reachable.  A repeated ID is not an error:
 * its slot can be freed and reused between the reads of two lists.
 */
static void
add_reachable_ids(ColumnStore *store, IdBitmap *reachable, const CodeId *ids, int count)
{
	code_store_visit_ids(store, ids, count, ignore_code, NULL);
	for (int i = 0; i < count; i++)
		idbitmap_add(reachable, ids[i]);
}

/* Return true if every block of the segment has the extent's generation. */
static bool
verify_generations(ColumnStore *store, ExtentReader *reader)
{
	int64 block_count =
		column_get_segment_layout(store, (int) reader->extent.item_count).block_count;
	int64 subset_block_count = 0;

	if (reader->extent.has_subset)
	{
		if (store->methods->count_subset_blocks == NULL)
			file_report_corruption(store->file, reader->extent.first_block,
								   "invalid has_subset %u, expected 0", reader->extent.has_subset);
		if (!store->methods->count_subset_blocks(store, reader, &subset_block_count))
			return false;
	}
	return segment_visit_blocks(&reader->base, 0, (int) (block_count + subset_block_count),
								ignore_block, NULL);
}

/* Add a segment's live rows to reachable.  Return false if it was replaced or is corrupt. */
static bool
verify_segment(ColumnStore *store, IdBitmap *reachable, Extent segment)
{
	SegmentLayout layout = column_get_segment_layout(store, (int) segment.item_count);
	ExtentReader reader = extent_create_reader(store->file, segment);
	CodeId *ids = palloc(segment.item_count * sizeof(CodeId));
	int count;
	bool is_current;

	if ((uint32) layout.block_count > segment.page_count)
		file_report_corruption(store->file, segment.first_block,
							   "segment of %u rows needs %d pages, but its extent has %u",
							   segment.item_count, layout.block_count, segment.page_count);
	is_current =
		column_read_live_ids(store, segment, ids, &count) && verify_generations(store, &reader);
	if (is_current)
		add_reachable_ids(store, reachable, ids, count);
	pfree(ids);
	return is_current;
}

/*
 * Add the rows of the current pending list and of the segments not in verified_generations, newest
 * first because those are the most likely to be replaced.  Return false if one was.
 */
static bool
verify_directory(ColumnStore *store, IdBitmap *reachable, IdSet *verified_generations)
{
	SegmentDirectory *directory = directory_read_copy(store->file);
	bool is_complete = true;

	verify_extents(directory);
	add_reachable_ids(store, reachable, directory->root.pending_ids,
					  (int) directory->root.pending_count);
	for (int i = directory->extent_count - 1; i >= 0; i--)
	{
		Extent segment = directory->extents[i];

		if (segment.generation == 0 || idset_contains(verified_generations, segment.generation))
			continue;
		if (verify_segment(store, reachable, segment))
			idset_add(verified_generations, segment.generation);
		else
		{
			directory_check_replaced(directory, segment);
			is_complete = false;
		}
	}
	directory_free_copy(directory);
	return is_complete;
}

static void
add_reachable_code(void *reachable, CodeId id, const CodeRecord *)
{
	idbitmap_add(reachable, id);
}

/* Add the slots that a search of the selected group, or of an index without keys, can find. */
static void
add_searchable_ids(ColumnStore *store, IdBitmap *reachable)
{
	IdSet verified_generations;

	if (!column_has_segments(store->file))
	{
		column_visit_group_codes(store, add_reachable_code, reachable);
		return;
	}
	verified_generations = idset_create(6);
	while (!verify_directory(store, reachable, &verified_generations))
		file_check_interrupts(store->file);
	pfree(verified_generations.slots);
}

/*
 * Return the slots that the pending list or a segment refers to.  In a valid index they include
 * every slot that was live before the call.
 */
IdBitmap
column_engine_find_reachable(OpenIndex *open_index)
{
	ColumnStore *store = column_get_store(open_index);
	IdBitmap reachable = idbitmap_create(MakeCodeId(file_refresh_block_count(store->file), 0));
	GroupIterator groups;

	for (group_iterator_open(&groups, store->file); group_iterator_select_next(&groups);)
		add_searchable_ids(store, &reachable);
	return reachable;
}

static void
count_code(void *arg, CodeId id, const CodeRecord *code)
{
	ColumnVerifyState *state = arg;
	ItemPointerData heap_tid = code->header.heap_tid;

	state->counts.dead_node_count += code->header.state == CODE_DEAD;
	if (code->header.state != CODE_LIVE)
		return;
	state->counts.row_count = ++state->counts.live_node_count;
	if (state->visit != NULL)
		state->visit(state->visit_arg, id, &heap_tid);
}

/* Validate and count all slots.  Call visit, unless it is NULL, for each live row. */
SlotCounts
column_engine_verify(OpenIndex *open_index, HeapTidVisitor visit, void *arg)
{
	ColumnStore *store = column_get_store(open_index);
	ColumnVerifyState state = {visit, arg};
	int64 group_count = code_store_visit_pages(
		store, COLUMN_ROOT_BLOCK + 1, file_refresh_block_count(store->file), count_code, &state);

	state.counts.free_slot_count = group_count * store->slots_per_group -
								   state.counts.live_node_count - state.counts.dead_node_count;
	return state.counts;
}
