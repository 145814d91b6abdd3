/*
 * vacuum.c
 *		Removes dead rows from a column index.
 *
 * VACUUM marks codes dead, removes their IDs from the pending list and the segments, frees their
 * slots, and compacts segments.  Because marking comes first, no segment created afterwards lists a
 * dead code, and the next VACUUM completes an interrupted one.
 */
#include "postgres.h"

#include <math.h>

#include "storage/indexfsm.h"

#include "engine/column/engine.h"
#include "engine/column/flush.h"
#include "engine/column/groups.h"
#include "page/slot.h"

/*
 * Segments are compacted once their dead rows reach both this fraction and this count.  Searches
 * still read dead rows' columns, but compaction rewrites and logs whole segments.
 */
constexpr double COMPACTION_DEAD_FRACTION = 0.1;
constexpr int COMPACTION_MIN_DEAD_ROWS = 1024;

typedef struct ColumnVacuumState
{
	ColumnStore *store;
	BulkDeleteState *bulk_delete;
	IdBitmap dead_ids;
	VacuumCounts counts;
} ColumnVacuumState;

/* Processes the segment at index in the locked directory.  The caller commits the changes. */
typedef void (*SegmentOperation)(ColumnVacuumState *state, SegmentDirectory *directory, int index);

/* Mark a page's dead codes in one WAL record, and add them to state->dead_ids. */
static void
mark_dead_codes(ColumnVacuumState *state, BlockNumber block)
{
	IndexPageEdit edit = {state->store->file};
	Buffer buffer = page_lock_block(state->store->file, block, BUFFER_LOCK_EXCLUSIVE);
	const CodeHeader *headers = code_store_get_headers(state->store, buffer);
	bool has_free_slot = false;

	for (int slot = 0; headers != NULL && slot < state->store->slots_per_group; slot++)
	{
		if (headers[slot].state == CODE_FREE)
		{
			has_free_slot = true;
			continue;
		}
		code_store_check_header(state->store, MakeCodeId(block, slot), &headers[slot]);
		if (headers[slot].state == CODE_LIVE &&
			!bulk_delete_check_tid(state->bulk_delete, headers[slot].heap_tid))
			state->counts.live_node_count++;
		else
		{
			((CodeHeader *) page_modify_contents(&edit, buffer))[slot].state = CODE_DEAD;
			idbitmap_add(&state->dead_ids, MakeCodeId(block, slot));
			state->counts.removed_node_count++;
		}
	}
	page_finish_edit(&edit);
	UnlockReleaseBuffer(buffer);

	/* The free space map is not logged, so a crash may have lost this entry. */
	if (has_free_slot)
		RecordFreeIndexPage(state->store->file->index, block);
}

static void
mark_all_pages(ColumnVacuumState *state)
{
	for (BlockNumber block = COLUMN_ROOT_BLOCK + 1; block < CodeIdGetBlock(state->dead_ids.limit);
		 block++)
	{
		file_check_interrupts(state->store->file);
		mark_dead_codes(state, block);
	}
}

static void
free_slot(IndexPageEdit *edit, Buffer buffer, CodeId id)
{
	((CodeHeader *) page_modify_contents(edit, buffer))[CodeIdGetSlot(id)].state = CODE_FREE;
}

/* The caller holds the directory lock, because a flush relies on the positions of the IDs. */
static void
remove_from_pending_list(ColumnVacuumState *state)
{
	IndexPageEdit edit = {state->store->file};
	Buffer buffer;
	ColumnRoot *root;
	uint32 kept_count = 0;

	directory_lock_root(state->store->file, BUFFER_LOCK_EXCLUSIVE, &buffer);
	root = page_modify_contents(&edit, buffer);
	for (uint32 i = 0; i < root->pending_count; i++)
		if (!idbitmap_contains(&state->dead_ids, root->pending_ids[i]))
			root->pending_ids[kept_count++] = root->pending_ids[i];
	root->pending_count = kept_count;
	page_finish_edit(&edit);
	UnlockReleaseBuffer(buffer);
}

/* The caller holds the directory lock, so the segment cannot have been replaced. */
static void
read_segment_bytes(ExtentReader *reader, int block_number, void *data, size_t size)
{
	if (!segment_read_bytes(&reader->base, block_number, data, size))
		file_report_corruption(reader->file, reader->extent.first_block + block_number,
							   "segment page does not have the expected generation %u",
							   reader->extent.generation);
}

typedef struct EnergyUpdate
{
	int dims;
	SegmentHeader *header;
} EnergyUpdate;

static void
remove_row_energy(void *arg, CodeId id, const CodeRecord *code)
{
	EnergyUpdate *update = arg;

	segment_remove_row_energy(update->header, update->dims, code_record_get_row_code(code));
}

/*
 * Remove the dead rows from a RowBlock in place, and subtract their energies from update->header.
 * Return the number of live rows.  The caller holds the directory lock.
 */
static int
remove_from_row_block(ColumnVacuumState *state, ExtentReader *reader, int block_number,
					  EnergyUpdate *update)
{
	RowBlock row_block;
	CodeId removed_ids[ROW_BLOCK_CAPACITY];
	int removed_count = 0;
	int live_count = 0;

	read_segment_bytes(reader, block_number, &row_block, sizeof(row_block));
	for (int i = 0; i < ROW_BLOCK_CAPACITY; i++)
	{
		if (idbitmap_contains(&state->dead_ids, row_block.code_ids[i]))
		{
			removed_ids[removed_count++] = row_block.code_ids[i];
			row_block.code_ids[i] = 0;
			row_block.norms[i] = NAN;
		}
		live_count += row_block.code_ids[i] != 0;
	}
	if (removed_count > 0)
	{
		extent_update_blocks(reader->file, reader->extent, block_number, &row_block,
							 sizeof(row_block));
		code_store_visit_ids(state->store, removed_ids, removed_count, remove_row_energy, update);
	}
	return live_count;
}

/* SegmentOperation.  Remove the dead rows in place, and the whole segment if none is live. */
static void
remove_from_segment(ColumnVacuumState *state, SegmentDirectory *directory, int index)
{
	Extent *segment = &directory->extents[index];
	SegmentLayout layout = column_get_segment_layout(state->store, (int) segment->item_count);
	ExtentReader reader = extent_create_reader(directory->file, *segment);
	EnergyUpdate update = {layout.dims, palloc(layout.header_size)};
	uint32 live_count = 0;

	Assert(directory->is_locked);
	read_segment_bytes(&reader, 0, update.header, layout.header_size);
	for (int i = 0; i < layout.row_block_count; i++)
		live_count += remove_from_row_block(state, &reader, layout.first_row_block + i, &update);
	if (live_count < segment->item_count - segment->dead_count || live_count == 0)
	{
		extent_update_blocks(reader.file, *segment, 0, update.header, layout.header_size);
		segment->dead_count = segment->item_count - live_count;
		if (live_count == 0)
			directory_remove_extent(directory, index);
		directory->change_count++;
	}
	pfree(update.header);
}

/*
 * SegmentOperation.  Skips a segment with a subset: choosing a new subset reads the table, which
 * VACUUM may not do.
 */
static void
compact_segment(ColumnVacuumState *state, SegmentDirectory *directory, int index)
{
	if (!directory->extents[index].has_subset &&
		directory->extents[index].dead_count >=
			COMPACTION_DEAD_FRACTION * directory->extents[index].item_count)
		column_merge_segment(state->store, directory, index);
}

/* Return the index of the segment with this generation, or -1.  Searches from start_index. */
static int
find_segment(const SegmentDirectory *directory, uint32 generation, int start_index)
{
	Assert(generation != 0);
	for (int i = 0; i < directory->extent_count; i++)
	{
		int index = (start_index + i) % directory->extent_count;

		if (directory->extents[index].generation == generation)
			return index;
	}
	return -1;
}

/*
 * Under the directory lock, apply operation to snapshot's segments from index first, up to as many
 * as the directory has pages, and commit.  Return the index at which to continue.
 */
static int
process_batch(ColumnVacuumState *state, const SegmentDirectory *snapshot, int first,
			  SegmentOperation operation)
{
	SegmentDirectory *directory = directory_acquire_lock(state->store->file, true);
	uint32 remaining_count = directory_count_pages(directory);
	int previous_index = 0;
	int next = first;

	Assert(first < snapshot->extent_count);
	Assert(!state->store->file->in_vacuum);
	for (; next < snapshot->extent_count && remaining_count > 0; next++)
	{
		uint32 generation = snapshot->extents[next].generation;
		int index = generation != 0 ? find_segment(directory, generation, previous_index) : -1;

		if (index < 0)
			continue;
		operation(state, directory, index);
		previous_index = index;
		remaining_count--;
	}
	if (directory->change_count > 0)
		directory_commit_changes(directory, 0);
	directory_release_lock(directory);
	return next;
}

/*
 * Apply operation to each segment of snapshot that still exists.  The cost delay is deferred until
 * after each batch, because inserts may be waiting for the directory lock.
 */
static void
process_segments(ColumnVacuumState *state, const SegmentDirectory *snapshot,
				 SegmentOperation operation)
{
	IndexFile *file = state->store->file;
	bool was_vacuuming = file->in_vacuum;

	for (int next = 0; next < snapshot->extent_count;)
	{
		file_check_interrupts(file);
		file->in_vacuum = false;
		next = process_batch(state, snapshot, next, operation);
		file->in_vacuum = was_vacuuming;
	}
}

/*
 * GroupVisitor.  Remove the dead_ids of arg from the pending list and all segments.  Taking the
 * directory lock also waits for any segment that was started before marking ended.
 */
static void
remove_dead_ids(void *arg, ColumnStore *store)
{
	ColumnVacuumState *state = arg;
	SegmentDirectory *snapshot;
	SegmentDirectory *locked = directory_acquire_lock(store->file, true);

	remove_from_pending_list(state);
	directory_release_lock(locked);
	snapshot = directory_read_copy(state->store->file);
	process_segments(state, snapshot, remove_from_segment);
	directory_free_copy(snapshot);
}

/* GroupVisitor. */
static void
compact_segments(void *state, ColumnStore *store)
{
	SegmentDirectory *snapshot = directory_read_copy(store->file);
	double dead_count = 0;

	for (int i = 0; i < snapshot->extent_count; i++)
		dead_count += snapshot->extents[i].dead_count;
	if (dead_count >= COMPACTION_MIN_DEAD_ROWS &&
		dead_count >= COMPACTION_DEAD_FRACTION * (dead_count + directory_count_live_rows(snapshot)))
		process_segments(state, snapshot, compact_segment);
	directory_free_copy(snapshot);
}

/* GroupVisitor.  If the group has shrunk, lets other groups use its free extents. */
static void
release_surplus_extents(void *, ColumnStore *store)
{
	SegmentDirectory *snapshot = directory_read_copy(store->file);

	if (directory_has_surplus_extents(snapshot))
		directory_pool_free_extents(store->file);
	directory_free_copy(snapshot);
}

/*
 * Remove the rows that bulk_delete reports as dead.  Pages added after the start hold only rows
 * that are too recent to be dead, so they are not read.
 */
VacuumCounts
column_engine_bulk_delete(OpenIndex *open_index, BulkDeleteState *bulk_delete)
{
	ColumnStore *store = column_get_store(open_index);
	BlockNumber block_count =
		Min(file_refresh_block_count(store->file), PG_UINT32_MAX >> CODE_SLOT_BITS);
	ColumnVacuumState state = {store, bulk_delete, idbitmap_create(MakeCodeId(block_count, 0))};

	posting_vacuum_special(store->file, NAN_POSTING_ID, bulk_delete);
	posting_vacuum_special(store->file, NULL_POSTING_ID, bulk_delete);
	if (store->meta->dims == 0)
		return state.counts;

	mark_all_pages(&state);
	if (state.counts.removed_node_count > 0)
	{
		host_wait_at_injection_point("vacuum_marked");
		if (file_has_keys(store->file))
			key_directory_remove_records(store->file, ALL_GROUPS, &state.dead_ids);
		column_visit_directories(store, remove_dead_ids, &state);
		host_wait_at_injection_point("vacuum_repaired");
		page_update_records(store->file,
							(RecordUpdate){&state.dead_ids, CODE_SLOT_BITS, true, free_slot});
	}
	IndexFreeSpaceMapVacuum(store->file->index);
	column_visit_directories(store, compact_segments, &state);
	if (file_has_keys(store->file))
		column_visit_directories(store, release_surplus_extents, NULL);
	return state.counts;
}
