/*
 * linf_search.c
 *		Searches one linf_subset segment, by its coordinate subset or by its witness tree.
 *
 * The deciding distance of row x against a set of rows is the maximum of
 * |query[j] - x[j]| over the witnesses j of x with each row of the set.  The witness
 * tree is an implicit tree whose leaves are the rows in order.  Each node selects,
 * among the rows that its children selected, the one with the smallest deciding
 * distance against all rows under the node.
 */
#include "core/column/linf_search.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/simd/dispatch.h"
#include "core/util/host.h"
#include "core/util/memory.h"

constexpr size_t FLOATS_PER_BLOCK = SEGMENT_BLOCK_SIZE / sizeof(float);
constexpr size_t WITNESSES_PER_BLOCK = SEGMENT_BLOCK_SIZE / sizeof(Witness);

typedef struct SubsetColumnScan
{
	const SubsetSegment *subset;
	const float *query;
	double *distances;
} SubsetColumnScan;

/* The computation of one deciding distance.  The indexes refer to the flattened witness matrix. */
typedef struct WitnessScan
{
	const SubsetSegment *subset;
	const float *query;
	size_t first_index;
	size_t end_index;
	size_t diagonal_index; /* the row paired with itself, which is skipped */
	double distance;
} WitnessScan;

/* Returns the size in bytes of the header and the coordinates. */
static size_t
get_header_size(const SubsetHeader *header)
{
	return sizeof(SubsetHeader) + header->coordinate_count * sizeof(uint32_t);
}

static int
count_column_blocks(const SubsetHeader *header, int row_count)
{
	return segment_count_blocks((size_t) header->coordinate_count * row_count * sizeof(float));
}

/* Returns the number of blocks that follow the segment's row list. */
int64_t
linf_count_subset_blocks(const SubsetHeader *header, int row_count)
{
	return (int64_t) segment_count_blocks(get_header_size(header)) +
		   count_column_blocks(header, row_count) +
		   (header->branching > 0 ? segment_count_blocks(sizeof(Witness) * row_count * row_count)
								  : 0);
}

static int
get_first_column_block(const SubsetSegment *subset)
{
	return subset->header_block + segment_count_blocks(get_header_size(&subset->header));
}

/*
 * Reads and validates the header and the coordinates of a segment that has max_blocks blocks.
 * Even after a failure, the caller frees subset->coordinates if it is not null.
 */
bool
linf_open_subset(SubsetSegment *subset, int64_t max_blocks)
{
	SubsetHeader *header = &subset->header;

	if (!segment_read_bytes(subset->reader, subset->header_block, header, sizeof(*header)) ||
		header->coordinate_count > (uint32_t) subset->dims || header->branching == 1 ||
		subset->header_block + linf_count_subset_blocks(header, subset->row_count) > max_blocks)
		return false;
	subset->coordinates = host_alloc(get_header_size(header));
	if (!segment_read_bytes(subset->reader, subset->header_block, subset->coordinates,
							get_header_size(header)))
		return false;
	memmove(subset->coordinates, (SubsetHeader *) subset->coordinates + 1,
			header->coordinate_count * sizeof(uint32_t));
	for (uint32_t i = 0; i < header->coordinate_count; i++)
		if (subset->coordinates[i] >= (uint32_t) subset->dims)
			return false;
	return true;
}

/* BlockVisitor that updates the distances with each column, or part of one, in a block. */
static void
scan_column_block(void *arg, int block_index, int, const char *const *blocks)
{
	const SubsetColumnScan *scan = arg;
	size_t row_count = scan->subset->row_count;
	size_t start = block_index * FLOATS_PER_BLOCK;
	size_t end =
		min_size(start + FLOATS_PER_BLOCK, row_count * scan->subset->header.coordinate_count);

	assert(start < end);
	for (size_t index = start; index < end; index += row_count - index % row_count)
		kernels->update_lower_bounds((const float *) blocks[0] + (index - start),
									 scan->query[scan->subset->coordinates[index / row_count]],
									 (int) min_size(row_count - index % row_count, end - index),
									 scan->distances + index % row_count);
}

/*
 * Sets distances[i] to row i's distance from query over the subset.  The arithmetic is that of the
 * distance operator, so each result is an exact lower bound on the operator's value.
 */
bool
linf_compute_subset_distances(const SubsetSegment *subset, const float *query, double *distances)
{
	assert(subset->coordinates != nullptr);
	memset(distances, 0, subset->row_count * sizeof(double));
	return segment_visit_blocks(subset->reader, get_first_column_block(subset),
								count_column_blocks(&subset->header, subset->row_count),
								scan_column_block, &(SubsetColumnScan){subset, query, distances});
}

/* Finds the eligible row with the smallest distance over the subset; the first, if several tie. */
bool
linf_search_subset(const SubsetSegment *subset, const float *query, const bool *eligible,
				   SegmentResult *result)
{
	double *distances = host_alloc(subset->row_count * sizeof(double));
	bool success = linf_compute_subset_distances(subset, query, distances);

	*result = (SegmentResult){.row_index = -1,
							  .approximation_factor = 2 * subset->header.distortion + 1,
							  .values_read =
								  (double) subset->row_count * subset->header.coordinate_count};
	for (int row = 0; row < subset->row_count; row++)
		if (eligible[row] && (result->row_index < 0 || distances[row] < result->lower_bound))
		{
			result->row_index = row;
			result->lower_bound = distances[row];
		}
	host_free(distances);
	return success;
}

/* BlockVisitor that updates a deciding distance.  A corrupt witness makes it infinite. */
static void
scan_witness_block(void *arg, int block_index, int, const char *const *blocks)
{
	WitnessScan *scan = arg;
	size_t start = (scan->first_index / WITNESSES_PER_BLOCK + block_index) * WITNESSES_PER_BLOCK;

	assert(start < scan->end_index);
	for (size_t index = block_index > 0 ? start : scan->first_index;
		 index < min_size(start + WITNESSES_PER_BLOCK, scan->end_index); index++)
	{
		Witness witness = ((const Witness *) blocks[0])[index - start];

		if (witness.coordinate >= (uint32_t) scan->subset->dims)
			scan->distance = INFINITY;
		else if (index != scan->diagonal_index)
			scan->distance = fmax(scan->distance,
								  fabs((double) witness.value - scan->query[witness.coordinate]));
	}
}

/* Returns row's deciding distance against rows [first_row, end_row), or infinity on failure. */
static double
compute_deciding_distance(const SubsetSegment *subset, const float *query, size_t row,
						  size_t first_row, size_t end_row)
{
	size_t start = row * subset->row_count;
	WitnessScan scan = {subset, query, start + first_row, start + end_row, start + row, 0};
	int matrix_block =
		get_first_column_block(subset) + count_column_blocks(&subset->header, subset->row_count);
	int first_block = (int) (scan.first_index / WITNESSES_PER_BLOCK);
	int last_block = (int) ((scan.end_index - 1) / WITNESSES_PER_BLOCK);

	assert(first_row <= row && row < end_row);
	if (!segment_visit_blocks(subset->reader, matrix_block + first_block,
							  last_block - first_block + 1, scan_witness_block, &scan))
		return INFINITY;
	return scan.distance;
}

/*
 * Evaluates the node over rows [first_row, end_row): keeps is_candidate set only for the candidate
 * with the smallest deciding distance, and stores that row in result.  Returns false on failure.
 */
static bool
evaluate_tree_node(const SubsetSegment *subset, const float *query, bool *is_candidate,
				   size_t first_row, size_t end_row, SegmentResult *result)
{
	assert(first_row < end_row && end_row <= (size_t) subset->row_count);
	result->row_index = -1;
	for (size_t row = first_row; row < end_row; row++)
	{
		double distance;

		if (!is_candidate[row])
			continue;
		distance = compute_deciding_distance(subset, query, row, first_row, end_row);
		if (isinf(distance))
			return false;
		result->values_read += (double) (end_row - first_row);
		is_candidate[row] = false;
		if (result->row_index < 0 || distance < result->lower_bound)
		{
			result->row_index = (int) row;
			result->lower_bound = distance;
		}
	}
	if (result->row_index >= 0)
		is_candidate[result->row_index] = true;
	return true;
}

/*
 * Evaluates the witness tree bottom-up, over the eligible rows.  Each level adds 2 to the
 * approximation factor.  The caller must have checked that header.branching is not 0.
 */
bool
linf_search_witness_tree(const SubsetSegment *subset, const float *query, const bool *eligible,
						 SegmentResult *result)
{
	size_t row_count = subset->row_count;
	bool *is_candidate = memcpy(host_alloc(row_count), eligible, row_count);
	bool success = true;

	*result = (SegmentResult){.row_index = eligible[0] ? 0 : -1, .approximation_factor = 1};
	for (size_t rows_per_node = 1; rows_per_node < row_count; result->approximation_factor += 2)
	{
		rows_per_node *= subset->header.branching;
		for (size_t first = 0; first < row_count && success; first += rows_per_node)
			success = evaluate_tree_node(subset, query, is_candidate, first,
										 min_size(first + rows_per_node, row_count), result);
	}
	host_free(is_candidate);
	return success;
}
