/*
 * embed.c
 *		Moves rows from list segments, which have no subset, to segments that have one.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"

#include "core/util/memory.h"
#include "engine/column/flush.h"
#include "engine/column/segment.h"
#include "engine/linf/embed.h"
#include "platform/temp_file.h"

/* Bytes of transposed columns in memory.  A larger batch would not stay in the CPU caches. */
constexpr size_t MAX_COLUMN_BATCH_BYTES = (size_t) 8 * 1024 * 1024;

typedef struct PendingBlock
{
	size_t size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} PendingBlock;

typedef struct PendingSegment
{
	int row_count;
	uint32 page_count;
	CodeId *ids;
	List *blocks; /* of PendingBlock */
} PendingSegment;

/* The destination of a new segment's blocks.  begin_output() sets segment or directory. */
typedef struct SubsetWriter
{
	IndexFile *file;
	SubsetBuilder *builder;
	const SubsetHeader *header;
	PendingSegment *segment;	 /* if the blocks are buffered in memory */
	SegmentDirectory *directory; /* locked, if they are written to extent */
	Extent extent;
	int written_block_count;
} SubsetWriter;

/* Half the maintenance memory is for the pair matrix, and a quarter for a batch of columns. */
SubsetBuilder
subset_builder_begin(ColumnStore *store, LinfOptions options,
					 PairMatrixProgressCallback report_progress)
{
	int capacity =
		Min(options.segment_rows, (int) sqrt((double) file_get_maintenance_memory(store->file) / 2 /
											 LINF_BYTES_PER_PAIR));

	return (SubsetBuilder){store,
						   options,
						   report_progress,
						   CurrentMemoryContext,
						   capacity,
						   {temp_file_create_on_disk(), store->transform->dims},
						   palloc(capacity * sizeof(CodeId))};
}

/* Return the maintenance memory, in bytes, that segments of options.segment_rows rows need. */
size_t
subset_builder_estimate_memory(LinfOptions options)
{
	return (size_t) 2 * LINF_BYTES_PER_PAIR * options.segment_rows * options.segment_rows;
}

/*
 * Return true if most rows of the segment are dead, or if it is less than half full and list
 * segments have rows to fill it with.
 */
static bool
should_rebuild_subset(const SubsetBuilder *builder, Extent segment, bool has_list_segments)
{
	return 2U * segment.dead_count > segment.item_count ||
		   (has_list_segments &&
			2 * (int) (segment.item_count - segment.dead_count) < builder->segment_capacity);
}

/* Convert each segment that needs a new subset to a list segment, and commit. */
static void
discard_stale_subsets(SubsetBuilder *builder, SegmentDirectory *directory)
{
	bool has_list_segments = false;

	Assert(directory->is_locked);
	for (int i = 0; i < directory->extent_count; i++)
		has_list_segments |=
			directory->extents[i].generation != 0 && !directory->extents[i].has_subset;

	/* Iterate backward, because a merge moves entries only to lower indexes. */
	for (int i = directory->extent_count - 1; i >= 0; i--)
	{
		if (i < directory->extent_count && directory->extents[i].has_subset &&
			should_rebuild_subset(builder, directory->extents[i], has_list_segments))
			column_merge_segment(builder->store, directory, i);
		if (directory->change_count >= directory_count_pages(directory))
			directory_commit_changes(directory, 0);
	}
	if (directory->change_count > 0)
		directory_commit_changes(directory, 0);
}

/*
 * Return the IDs of the rows that need a subset, and set *count.  First flushes the pending list
 * and discards stale subsets.  Takes the directory lock.
 */
CodeId *
subset_builder_collect_pending(SubsetBuilder *builder, size_t *count)
{
	CodeId *all_ids = palloc(0);
	size_t capacity = 0;
	SegmentDirectory *directory;

	column_flush_pending_list(builder->store);
	directory = directory_acquire_lock(builder->store->file, true);
	discard_stale_subsets(builder, directory);
	*count = 0;
	for (int i = 0; i < directory->extent_count; i++)
		if (directory->extents[i].generation != 0 && !directory->extents[i].has_subset)
		{
			int id_count;
			CodeId *ids = column_copy_live_ids(builder->store, directory->extents[i], &id_count);

			all_ids = array_reserve(all_ids, &capacity, *count + id_count, sizeof(CodeId));
			memcpy(all_ids + *count, ids, id_count * sizeof(CodeId));
			*count += id_count;
			pfree(ids);
		}
	directory_release_lock(directory);
	return all_ids;
}

/*
 * If the extent at index is a list segment, rewrite it without moved_ids.  Return the number of
 * rows removed.  The caller holds the directory lock, and commits.
 */
static int
remove_from_list_segment(ColumnStore *store, SegmentDirectory *directory, int index,
						 const IdSet *moved_ids)
{
	int count;
	CodeId *ids;
	int kept_count = 0;

	Assert(index >= 0 && index < directory->extent_count);
	if (directory->extents[index].generation == 0 || directory->extents[index].has_subset)
		return 0;
	ids = column_copy_live_ids(store, directory->extents[index], &count);
	for (int i = 0; i < count; i++)
		if (!idset_contains(moved_ids, ids[i]))
			ids[kept_count++] = ids[i];
	if (kept_count < count)
		directory_remove_extent(directory, index);
	if (kept_count < count && kept_count > 0)
		column_add_segment(store, directory, ids, kept_count);
	pfree(ids);
	return count - kept_count;
}

/* Return the index of the newest segment that has no subset, or -1. */
static int
find_newest_list_segment(const SegmentDirectory *directory)
{
	int index = directory->extent_count - 1;

	while (index >= 0 &&
		   (directory->extents[index].generation == 0 || directory->extents[index].has_subset))
		index--;
	return index;
}

/*
 * Remove the pending segments' rows from the list segments.  They are usually in the newest one,
 * which is the previous call's remainder, and in the oldest; but inserts may have merged those.
 */
static void
remove_from_list_segments(const SubsetBuilder *builder, SegmentDirectory *directory)
{
	int newest_index = find_newest_list_segment(directory);
	int remaining_count = 0;
	IdSet moved_ids;
	ListCell *cell;

	if (newest_index < 0)
		return;
	moved_ids = idset_create(10);
	foreach (cell, builder->pending_segments)
	{
		const PendingSegment *segment = lfirst(cell);

		for (int i = 0; i < segment->row_count; i++)
			remaining_count += idset_add(&moved_ids, segment->ids[i]);
	}
	remaining_count -=
		remove_from_list_segment(builder->store, directory, newest_index, &moved_ids);
	for (int i = 0; i < directory->extent_count && remaining_count > 0;)
	{
		int removed_count = remove_from_list_segment(builder->store, directory, i, &moved_ids);

		/* Removing the segment and allocating its replacement each shift later entries. */
		i = removed_count > 0 ? Max(i - 1, 0) : i + 1;
		remaining_count -= removed_count;
	}
	pfree(moved_ids.slots);
}

static void
write_block(SubsetWriter *writer, const void *block, size_t size)
{
	PendingBlock *copy;

	Assert(size <= SEGMENT_BLOCK_SIZE);
	Assert((writer->directory == NULL) != (writer->segment == NULL));
	if (writer->directory != NULL)
	{
		extent_write_blocks(writer->file, writer->extent, writer->written_block_count++, block,
							size);
		return;
	}
	copy = palloc(sizeof(PendingBlock) + size);
	copy->size = size;
	memcpy(copy->data, block, size);
	writer->segment->blocks = lappend(writer->segment->blocks, copy);
}

/* Round up to one of four sizes per power of two, so that a freed extent is likely to be reused. */
static uint32
round_up_page_count(uint32 page_count)
{
	uint32 step = Max(pg_prevpower2_32(page_count) / 4, 1);

	return (page_count + step - 1) / step * step;
}

/* Allocate the segment's extent in the locked directory, and write its buffered blocks. */
static Extent
write_segment(SegmentDirectory *directory, const PendingSegment *segment)
{
	IndexFile *file = directory->file;
	Extent extent = directory_allocate_extent(
		directory,
		file_is_building(file) ? segment->page_count : round_up_page_count(segment->page_count));
	ListCell *cell;

	Assert((uint32) list_length(segment->blocks) <= segment->page_count);
	extent.item_count = segment->row_count;
	extent.has_subset = true;
	foreach (cell, segment->blocks)
	{
		const PendingBlock *block = lfirst(cell);

		extent_write_blocks(file, extent, foreach_current_index(cell), block->data, block->size);
	}
	directory_append_extent(directory, extent);
	return extent;
}

/*
 * Lock the directory, add the pending segments to it, and return it.  Set *last to the extent of
 * the last segment.
 */
static SegmentDirectory *
write_pending_segments(SubsetBuilder *builder, Extent *last)
{
	SegmentDirectory *directory = directory_acquire_lock(builder->store->file, true);
	ListCell *cell;

	Assert(builder->pending_segments != NIL);
	remove_from_list_segments(builder, directory);
	foreach (cell, builder->pending_segments)
	{
		PendingSegment *segment = lfirst(cell);

		*last = write_segment(directory, segment);
		list_free_deep(segment->blocks);
		pfree(segment->ids);
	}
	list_free_deep(builder->pending_segments);
	builder->pending_segments = NIL;
	builder->pending_page_count = 0;
	builder->directory_page_count = directory_count_pages(directory);
	return directory;
}

static void
commit_and_unlock(SegmentDirectory *directory)
{
	directory_commit_changes(directory, 0);
	directory_release_lock(directory);
}

/*
 * Add the new segment to the pending ones, and write its header and RowBlocks.  If the pending
 * segments now have as many pages as the directory, lock it and write directly to the index.
 */
static void
begin_output(SubsetWriter *writer)
{
	SubsetBuilder *builder = writer->builder;
	int row_count = builder->pair_matrix.row_count;
	SegmentLayout layout = column_get_segment_layout(builder->store, row_count);
	size_t id_bytes = row_count * sizeof(CodeId);

	Assert(writer->segment == NULL && writer->directory == NULL);
	writer->segment = palloc(sizeof(PendingSegment));
	*writer->segment = (PendingSegment){
		.row_count = row_count,
		.page_count =
			(uint32) (layout.block_count + linf_count_subset_blocks(writer->header, row_count)),
		.ids = memcpy(palloc(id_bytes), builder->code_ids, id_bytes)};
	builder->pending_segments = lappend(builder->pending_segments, writer->segment);
	builder->pending_page_count += writer->segment->page_count;
	host_wait_at_injection_point("subset_chosen");
	if (builder->pending_page_count >= builder->directory_page_count)
	{
		writer->directory = write_pending_segments(builder, &writer->extent);
		writer->segment = NULL;
	}
	write_block(writer, &(SegmentHeader){0}, sizeof(SegmentHeader));
	for (int first = 0; first < layout.row_block_count * ROW_BLOCK_CAPACITY;
		 first += ROW_BLOCK_CAPACITY)
	{
		RowBlock row_block = {0};

		if (first < row_count)
			memcpy(row_block.code_ids, builder->code_ids + first,
				   Min(row_count - first, ROW_BLOCK_CAPACITY) * sizeof(CodeId));
		write_block(writer, &row_block, sizeof(row_block));
	}
}

/* BlockWriter. */
static void
receive_block(void *arg, const void *block, size_t size)
{
	SubsetWriter *writer = arg;

	if (writer->segment == NULL && writer->directory == NULL)
		begin_output(writer);

	/* Outside a build, whose file is dropped on error, a cancel would leak the extent. */
	if (file_is_building(writer->file))
		file_check_interrupts(writer->file);
	write_block(writer, block, size);
}

/* Choose a subset for the builder's rows, output their segment, and start an empty one. */
static void
build_segment(SubsetBuilder *builder)
{
	MemoryContext old_context = MemoryContextSwitchTo(builder->context);
	PairMatrix *pairs = &builder->pair_matrix;
	SubsetEmbedding embedding;
	SubsetWriter writer = {
		.file = builder->store->file, .builder = builder, .header = &embedding.header};

	Assert(pairs->row_count >= 1);
	pair_matrix_compute_distances(
		pairs, Min(file_get_maintenance_memory(writer.file) / 4, MAX_COLUMN_BATCH_BYTES),
		builder->report_progress);
	embedding =
		linf_build_embedding(pairs, builder->options.distortion, builder->options.branching);
	linf_write_embedding(&embedding, receive_block, &writer);
	if (writer.directory != NULL)
		commit_and_unlock(writer.directory);

	builder->report_progress(pairs->dims, pairs->dims);
	pair_matrix_free(pairs);
	*pairs = (PairMatrix){pairs->file, pairs->dims};
	MemoryContextSwitchTo(old_context);
}

/* Add a row whose code is already stored.  Builds a segment when there are enough rows. */
void
subset_builder_add_row(SubsetBuilder *builder, CodeId id, const float *vector)
{
	Assert(id != 0);
	Assert(builder->pair_matrix.row_count < builder->segment_capacity);
	builder->code_ids[builder->pair_matrix.row_count] = id;
	pair_matrix_add_row(&builder->pair_matrix, vector);
	if (builder->pair_matrix.row_count == builder->segment_capacity)
		build_segment(builder);
}

/* Build a segment of the remaining rows, commit the pending ones, and close the temporary file. */
void
subset_builder_end(SubsetBuilder *builder)
{
	if (builder->pair_matrix.row_count > 0)
		build_segment(builder);
	if (builder->pending_segments != NIL)
		commit_and_unlock(write_pending_segments(builder, &(Extent){0}));
	builder->pair_matrix.file->close(builder->pair_matrix.file);
}
