/*
 * linf_search.h
 *		The format and the searches of a linf_subset segment.
 *
 * The segment starts with the row list of segment.h.  Three parts follow, each
 * starting at a block boundary:
 *
 * 1. A SubsetHeader, and the subset's coordinates as ascending uint32_t values.
 * 2. For each of those coordinates, a column of row_count floats, without padding.
 * 3. If branching > 0, a row-major matrix of row_count * row_count Witness entries.
 */
#ifndef VSEARCH_CORE_COLUMN_LINF_SEARCH_H
#define VSEARCH_CORE_COLUMN_LINF_SEARCH_H

#include <stddef.h>
#include <stdint.h>

#include "core/column/segment.h"

typedef struct SubsetHeader
{
	double distortion; /* maximum ratio of a pair's distance to its distance over the subset */
	uint32_t coordinate_count;
	uint32_t branching;		 /* branching factor of the witness tree, or 0 for no tree */
	double recheck_fraction; /* estimated fraction of rows that an exact top-10 search rechecks */
} SubsetHeader;

static_assert(sizeof(SubsetHeader) == 24);
static_assert(offsetof(SubsetHeader, distortion) == 0);
static_assert(offsetof(SubsetHeader, coordinate_count) == 8);
static_assert(offsetof(SubsetHeader, branching) == 12);
static_assert(offsetof(SubsetHeader, recheck_fraction) == 16);

/* Entry (x, y) has the coordinate at which rows x and y differ most, and row x's value there. */
typedef struct Witness
{
	uint32_t coordinate;
	float value;
} Witness;

static_assert(sizeof(Witness) == 8);
static_assert(offsetof(Witness, coordinate) == 0);
static_assert(offsetof(Witness, value) == 4);
static_assert(SEGMENT_BLOCK_SIZE % sizeof(Witness) == 0, "no entry may span two blocks");

typedef struct SubsetSegment
{
	/* Set by the caller. */
	SegmentReader *reader;
	int row_count;
	int dims;
	int header_block; /* block number of the SubsetHeader */

	/* Set by linf_open_subset(). */
	SubsetHeader header;
	uint32_t *coordinates;
} SubsetSegment;

/* The approximate nearest neighbor in one segment. */
typedef struct SegmentResult
{
	int row_index;				 /* -1 if no row is eligible */
	double lower_bound;			 /* on the row's distance */
	double approximation_factor; /* upper bound on its distance / the nearest row's distance */
	double values_read;
} SegmentResult;

extern int64_t linf_count_subset_blocks(const SubsetHeader *header, int row_count);

/* These return false if the segment was removed concurrently or is corrupt. */
[[nodiscard]] extern bool linf_open_subset(SubsetSegment *subset, int64_t max_blocks);
[[nodiscard]] extern bool linf_compute_subset_distances(const SubsetSegment *subset,
														const float *query, double *distances);
[[nodiscard]] extern bool linf_search_subset(const SubsetSegment *subset, const float *query,
											 const bool *eligible, SegmentResult *result);
[[nodiscard]] extern bool linf_search_witness_tree(const SubsetSegment *subset, const float *query,
												   const bool *eligible, SegmentResult *result);

#endif
