/*
 * segment.c
 *		Computes the sizes of a column index's segments, and reads their rows' code IDs.
 */
#include "postgres.h"

#include "engine/column/segment.h"

typedef struct CodeIdArray
{
	int row_count;
	CodeId *ids;
} CodeIdArray;

/* Return the layout of a segment.  Validates row_count, which may come from the directory. */
SegmentLayout
column_get_segment_layout(const ColumnStore *store, int row_count)
{
	if (row_count < 1 || row_count > MAX_SEGMENT_ROWS)
		file_report_corruption(store->file, COLUMN_ROOT_BLOCK,
							   "invalid segment row count %d, expected 1 to %d", row_count,
							   MAX_SEGMENT_ROWS);
	return segment_compute_layout(store->column_dims, (int) store->meta->column_bits, row_count);
}

/* Return the disk space of a row's slot, plus its part of a full segment without a subset. */
double
column_estimate_bytes_per_row(const ColumnStore *store)
{
	return BLCKSZ * ((double) store->pages_per_group / store->slots_per_group +
					 (double) column_get_segment_layout(store, MAX_SEGMENT_ROWS).block_count /
						 MAX_SEGMENT_ROWS);
}

/* Return the maximum row count of a new segment, which must fit in half the maintenance memory. */
int
column_get_segment_capacity(const ColumnStore *store)
{
	return segment_compute_capacity(
		store->column_dims, (int) store->meta->column_bits,
		Min(file_get_maintenance_memory(store->file) / 2, MAX_SEGMENT_BYTES));
}

/* BlockVisitor, for one RowBlock at a time. */
static void
copy_row_block_ids(void *arg, int first, [[maybe_unused]] int count, const char *const *blocks)
{
	CodeIdArray *array = arg;
	const RowBlock *row_block = (const RowBlock *) blocks[0];

	Assert(count == 1);
	memcpy(array->ids + (size_t) first * ROW_BLOCK_CAPACITY, row_block->code_ids,
		   Min(ROW_BLOCK_CAPACITY, array->row_count - first * ROW_BLOCK_CAPACITY) * sizeof(CodeId));
}

/*
 * Set ids[0 .. segment.item_count - 1] to the rows' code IDs, with 0 for a deleted row.  Return
 * false if the segment was replaced.  Does not need the directory lock.
 */
bool
column_read_segment_ids(ColumnStore *store, Extent segment, CodeId *ids)
{
	SegmentLayout layout = column_get_segment_layout(store, (int) segment.item_count);
	ExtentReader reader = extent_create_reader(store->file, segment);

	return segment_visit_blocks(&reader.base, layout.first_row_block, layout.row_block_count,
								copy_row_block_ids, &(CodeIdArray){(int) segment.item_count, ids});
}

/* Like column_read_segment_ids(), but omit the deleted rows, and set *count. */
bool
column_read_live_ids(ColumnStore *store, Extent segment, CodeId *ids, int *count)
{
	*count = 0;
	if (!column_read_segment_ids(store, segment, ids))
		return false;
	for (uint32 i = 0; i < segment.item_count; i++)
		if (ids[i] != 0)
			ids[(*count)++] = ids[i];
	return true;
}

/*
 * Return a newly allocated array of the live IDs, and set *count.  The caller holds the directory
 * lock, so the segment cannot have been replaced.
 */
CodeId *
column_copy_live_ids(ColumnStore *store, Extent segment, int *count)
{
	CodeId *ids = palloc(column_get_segment_layout(store, (int) segment.item_count).row_capacity *
						 sizeof(CodeId));

	if (!column_read_live_ids(store, segment, ids, count))
		file_report_corruption(store->file, segment.first_block,
							   "segment page does not have the expected generation %u",
							   segment.generation);
	if (*count > (int) (segment.item_count - segment.dead_count))
		file_report_corruption(store->file, segment.first_block,
							   "segment has %d live rows, expected at most %u", *count,
							   segment.item_count - segment.dead_count);
	return ids;
}
