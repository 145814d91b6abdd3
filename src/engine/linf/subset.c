/*
 * subset.c
 *		Reads the subset headers of a linf_subset index's segments.
 */
#include "postgres.h"

#include "engine/column/segment.h"
#include "engine/linf/engine.h"
#include "engine/linf/subset.h"

typedef struct CoordinateUnion
{
	const ColumnStore *store;
	Bitmapset *coordinates;
} CoordinateUnion;

/*
 * Read the subset header and coordinates of reader's extent into *subset.  Return false if the
 * segment was replaced or is corrupt.  Otherwise the caller frees subset->coordinates.
 */
bool
linf_open_subset_extent(SubsetSegment *subset, const ColumnStore *store, ExtentReader *reader)
{
	int row_count = (int) reader->extent.item_count;

	Assert(reader->extent.has_subset);
	*subset = (SubsetSegment){&reader->base, row_count, store->transform->dims,
							  column_get_segment_layout(store, row_count).block_count};
	return linf_open_subset(subset, reader->extent.page_count);
}

/* ColumnMethods callback. */
bool
linf_count_extent_subset_blocks(const ColumnStore *store, ExtentReader *reader, int64 *block_count)
{
	SubsetSegment subset;

	if (!linf_open_subset_extent(&subset, store, reader))
		return false;
	*block_count = linf_count_subset_blocks(&subset.header, subset.row_count);
	pfree(subset.coordinates);
	return true;
}

static void
reset_coordinates(void *arg, const SegmentDirectory *)
{
	((CoordinateUnion *) arg)->coordinates = NULL;
}

static bool
add_coordinates(void *arg, ExtentReader *reader)
{
	CoordinateUnion *state = arg;
	SubsetSegment subset;

	if (!reader->extent.has_subset)
		return true;
	if (!linf_open_subset_extent(&subset, state->store, reader))
		return false;

	/* Adding the greatest coordinate first enlarges the set only once. */
	for (uint32 i = subset.header.coordinate_count; i > 0; i--)
		state->coordinates =
			bms_add_member(state->coordinates, (int) subset.coordinates[i - 1] + 1);
	pfree(subset.coordinates);
	return true;
}

/* Return the union of all segments' subsets, as 1-based coordinates.  The index has dimensions. */
Bitmapset *
linf_get_subset_coordinates(OpenIndex *open_index)
{
	CoordinateUnion state = {column_get_store(open_index)};
	IndexFile *file = state.store->file;

	Assert(engine_has_dimensions(open_index));
	while (directory_visit_segments(file, reset_coordinates, add_coordinates, &state) == NULL)
		file_check_interrupts(file);
	return state.coordinates;
}
