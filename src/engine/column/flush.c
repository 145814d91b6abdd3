/*
 * flush.c
 *		Flushes the pending list to a segment, and merges segments of similar size.
 *
 * Merging is logarithmic, so a row is rewritten about four times before it is in a full segment,
 * and only a few segments are not full.  Segments are computed from the rows' codes, which do not
 * move.
 */
#include "postgres.h"

#include "core/util/containers.h"
#include "engine/column/flush.h"
#include "engine/column/segment.h"

/*
 * An insert flushes the pending list at this many rows.  Every ETAR search reranks the whole list,
 * so a higher value slows searches, and a lower one adds levels of merging.
 */
constexpr int FLUSH_THRESHOLD_ROWS = MAX_SEGMENT_ROWS / 32;
static_assert(FLUSH_THRESHOLD_ROWS <= PENDING_LIST_CAPACITY);

/*
 * A new segment is merged with those that have at most this many times its rows.  A value between
 * 1 and 2 merges segments of the same level even if deletions have made their sizes differ.
 */
constexpr double MERGE_SIZE_RATIO = 1.5;

/* Rows sampled for a segment's mean and median norm, neither of which needs to be precise. */
constexpr int MAX_SAMPLE_ROWS = 128;

typedef struct SegmentBuildState
{
	const VectorTransform *transform;
	TransformedVector sample[MAX_SAMPLE_ROWS];
	int sample_count;
	SegmentBuilder *builder;
	int live_row_count;
} SegmentBuildState;

/* A segment in memory, before it is written. */
typedef struct SegmentImage
{
	char *blocks;
	int row_count;
	int dead_count;
} SegmentImage;

/* The live rows of the segments that are being merged. */
typedef struct MergeInput
{
	CodeId ids[MAX_SEGMENT_ROWS];
	int count;
} MergeInput;

#define ST_SORT sort_ids
#define ST_ELEMENT_TYPE CodeId
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/*
 * CodeVisitor.  The ETAR paper's inner product score uses uncentered rows, so for that metric only
 * the norms are sampled.
 */
static void
add_sample_row(void *arg, CodeId id, const CodeRecord *code)
{
	SegmentBuildState *state = arg;
	TransformedVector *vector = &state->sample[state->sample_count];

	Assert(state->sample_count < MAX_SAMPLE_ROWS);
	if (code->header.scale.norm == 0)
		return;
	state->sample_count++;
	vector->norm = code_get_norm(&code->header.scale);
	if (metric_ranks_by_dot(state->transform->metric))
		return;
	vector->direction = palloc(state->transform->padded_dims * sizeof(float));
	quantizer_decode_vector(&state->transform->quantizer, &code->header.scale, code->values,
							vector);
}

/*
 * Create state->builder from an evenly spaced sample of ids that fits in a quarter of the
 * maintenance memory.
 */
static void
begin_segment(SegmentBuildState *state, ColumnStore *store, const SegmentLayout *layout,
			  const CodeId *ids, int count)
{
	CodeId sample_ids[MAX_SAMPLE_ROWS];
	int sample_count =
		Min(count, Min(MAX_SAMPLE_ROWS, (int) (file_get_maintenance_memory(store->file) / 4 /
											   sizeof(float) / Max(layout->dims, 1))));

	for (int i = 0; i < sample_count; i++)
		sample_ids[i] = ids[i * count / sample_count];
	code_store_visit_ids(store, sample_ids, sample_count, add_sample_row, state);
	state->builder = segment_begin_build(layout, state->sample, state->sample_count);
	for (int i = 0; i < state->sample_count && state->sample[i].direction != NULL; i++)
		pfree(state->sample[i].direction);
}

static void
add_live_row(void *arg, CodeId id, const CodeRecord *code)
{
	SegmentBuildState *state = arg;

	if (code->header.state != CODE_LIVE)
		return;
	segment_add_row(state->builder, id, code_record_get_row_code(code));
	state->live_row_count++;
}

/* Compute a segment of the live rows among ids, which this sorts.  Needs no lock. */
static SegmentImage
build_segment_image(ColumnStore *store, CodeId *ids, int count)
{
	SegmentLayout layout = column_get_segment_layout(store, count);
	SegmentBuildState state = {store->transform};
	SegmentImage segment;

	sort_ids(ids, count);
	begin_segment(&state, store, &layout, ids, count);
	code_store_visit_ids(store, ids, count, add_live_row, &state);
	Assert(state.live_row_count <= count);
	segment = (SegmentImage){segment_end_build(state.builder), count, count - state.live_row_count};
	host_wait_at_injection_point("segment_made");
	return segment;
}

/* Write a segment to a new extent of the locked directory, and free its blocks. */
static void
write_segment(ColumnStore *store, SegmentDirectory *directory, SegmentImage segment)
{
	Extent extent = directory_allocate_extent(
		directory, column_get_segment_layout(store, segment_round_up_row_count(segment.row_count))
					   .block_count);

	extent.item_count = segment.row_count;
	extent.dead_count = segment.dead_count;
	extent_write_blocks(store->file, extent, 0, segment.blocks,
						(size_t) column_get_segment_layout(store, segment.row_count).block_count *
							SEGMENT_BLOCK_SIZE);
	directory_append_extent(directory, extent);
	pfree(segment.blocks);
}

/*
 * Add a segment of the live rows among ids, which this sorts.  The caller holds the directory lock,
 * and commits the change.
 */
void
column_add_segment(ColumnStore *store, SegmentDirectory *directory, CodeId *ids, int count)
{
	write_segment(store, directory, build_segment_image(store, ids, count));
}

/*
 * Add and commit a segment during a build.  No other process changes these rows, so the directory
 * lock is taken only for writing.
 */
void
column_build_segment(ColumnStore *store, CodeId *ids, int count)
{
	SegmentImage segment = build_segment_image(store, ids, count);
	SegmentDirectory *directory = directory_acquire_lock(store->file, true);

	Assert(file_is_building(store->file));
	write_segment(store, directory, segment);
	directory_commit_changes(directory, 0);
	directory_release_lock(directory);
}

/* Append a segment's live IDs to input, and remove the segment from the directory. */
static void
add_merge_input(MergeInput *input, ColumnStore *store, SegmentDirectory *directory, int index)
{
	int count;
	CodeId *ids = column_copy_live_ids(store, directory->extents[index], &count);

	Assert(input->count + count <= MAX_SEGMENT_ROWS);
	memcpy(input->ids + input->count, ids, count * sizeof(CodeId));
	input->count += count;
	directory_remove_extent(directory, index);
	pfree(ids);
}

/*
 * Return the index of the segment without a subset that has the fewest live rows, or -1 if it has
 * more than max_row_count.
 */
static int
find_smallest_segment(const SegmentDirectory *directory, double max_row_count)
{
	int smallest_index = -1;

	for (int i = 0; i < directory->extent_count; i++)
	{
		const Extent *extent = &directory->extents[i];

		if (extent->generation != 0 && !extent->has_subset &&
			extent->item_count - extent->dead_count <= max_row_count)
		{
			max_row_count = extent->item_count - extent->dead_count;
			smallest_index = i;
		}
	}
	return smallest_index;
}

/* Return the index of a segment to merge with one of row_count rows, or -1. */
static int
find_merge_candidate(const ColumnStore *store, const SegmentDirectory *directory, int row_count)
{
	return find_smallest_segment(directory, Min(MERGE_SIZE_RATIO * row_count,
												column_get_segment_capacity(store) - row_count));
}

/*
 * Replace the segment at index by one without its dead rows or its subset, merged with any segments
 * that find_merge_candidate() selects.  The caller holds the directory lock, and commits.
 */
void
column_merge_segment(ColumnStore *store, SegmentDirectory *directory, int index)
{
	MergeInput *input = palloc(sizeof(MergeInput));

	Assert(index >= 0 && index < directory->extent_count);
	input->count = 0;
	for (; index >= 0; index = find_merge_candidate(store, directory, input->count))
		add_merge_input(input, store, directory, index);
	if (input->count > 0)
		column_add_segment(store, directory, input->ids, input->count);
	directory->change_count++;
	pfree(input);
}

/* Set *index to the newest segment, which must exist, and return true if it should be merged. */
static bool
should_merge_newest(const ColumnStore *store, const SegmentDirectory *directory, int *index)
{
	SegmentDirectory older = *directory;

	do
		older.extent_count--;
	while (directory->extents[older.extent_count].generation == 0);
	*index = older.extent_count;
	return find_merge_candidate(store, &older,
								(int) (directory->extents[*index].item_count -
									   directory->extents[*index].dead_count)) >= 0;
}

/*
 * Flush a prefix of the locked directory's pending list, and return its length.  The flush is
 * committed before the slower merge, so that if a timeout cancels the merge, later inserts do not
 * have to repeat it.
 */
static int
flush_pending_rows(ColumnStore *store, SegmentDirectory *directory)
{
	int count = Min((int) directory->root.pending_count, column_get_segment_capacity(store));
	int index;

	Assert(directory->is_locked);
	/* Multiples of the threshold add up to a full segment despite concurrent inserts. */
	if (count > FLUSH_THRESHOLD_ROWS)
		count -= count % FLUSH_THRESHOLD_ROWS;
	column_add_segment(store, directory, directory->root.pending_ids, count);
	directory_commit_changes(directory, count);
	if (should_merge_newest(store, directory, &index))
	{
		column_merge_segment(store, directory, index);
		directory_commit_changes(directory, 0);
	}
	return count;
}

/* Flush if the list has reached the threshold, unless wait is false and the lock is taken. */
static void
flush_if_needed(ColumnStore *store, bool wait)
{
	SegmentDirectory *directory = directory_acquire_lock(store->file, wait);

	if (directory == NULL)
		return;
	if (directory->root.pending_count >= FLUSH_THRESHOLD_ROWS)
		flush_pending_rows(store, directory);
	directory_release_lock(directory);
}

/* Flush all rows that are in the pending list now.  Waits for the directory lock. */
void
column_flush_pending_list(ColumnStore *store)
{
	SegmentDirectory *directory = directory_acquire_lock(store->file, true);

	for (int remaining_count = (int) directory->root.pending_count; remaining_count > 0;)
		remaining_count -= flush_pending_rows(store, directory);
	directory_release_lock(directory);
}

/* Store a code, and flush if needed.  Waits for the directory lock only if the list is full. */
void
column_insert_code(ColumnStore *store, const CodeRecord *code)
{
	int pending_count;

	while (code_store_add_record(store, code, &pending_count) == 0)
		flush_if_needed(store, true);
	if (pending_count >= FLUSH_THRESHOLD_ROWS)
		flush_if_needed(store, false);
}

/* Like column_insert_code(), for a code that is already stored. */
void
column_insert_pending_id(ColumnStore *store, CodeId id)
{
	int pending_count;

	while (!code_store_try_add_pending_id(store, id, &pending_count))
		flush_if_needed(store, true);
	if (pending_count >= FLUSH_THRESHOLD_ROWS)
		flush_if_needed(store, false);
}
