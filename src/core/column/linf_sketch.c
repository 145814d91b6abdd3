/*
 * linf_sketch.c
 *		Builds and compares min-max sketches.
 */
#include "core/column/linf_sketch.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/simd/dispatch.h"

/* Ranges per sketch, such that four row records fill a page.  Part of the disk format. */
constexpr int SKETCH_RANGE_COUNT = 126;

typedef struct SketchRange
{
	float min;
	float max;
	uint32_t min_coordinate;
	uint32_t max_coordinate;
} SketchRange;

static_assert(sizeof(SketchRange) == 16);
static_assert(offsetof(SketchRange, min) == 0);
static_assert(offsetof(SketchRange, max) == 4);
static_assert(offsetof(SketchRange, min_coordinate) == 8);
static_assert(offsetof(SketchRange, max_coordinate) == 12);

static bool
is_stored_unchanged(int dims)
{
	return dims * sizeof(float) <= SKETCH_RANGE_COUNT * sizeof(SketchRange);
}

/* Returns the size of a sketch in bytes. */
size_t
minmax_sketch_get_size(int dims)
{
	return is_stored_unchanged(dims) ? dims * sizeof(float)
									 : SKETCH_RANGE_COUNT * sizeof(SketchRange);
}

static SketchRange
find_extremes(const float *vector, uint32_t first, uint32_t end)
{
	SketchRange range = {vector[first], vector[first], first, first};

	assert(first < end);
	for (uint32_t j = first + 1; j < end; j++)
	{
		range.min_coordinate = vector[j] < range.min ? j : range.min_coordinate;
		range.min = vector[j] < range.min ? vector[j] : range.min;
		range.max_coordinate = vector[j] > range.max ? j : range.max_coordinate;
		range.max = vector[j] > range.max ? vector[j] : range.max;
	}
	return range;
}

/* sketch must have minmax_sketch_get_size(dims) bytes. */
void
minmax_sketch_build(const float *vector, int dims, void *sketch)
{
	if (is_stored_unchanged(dims))
		memcpy(sketch, vector, minmax_sketch_get_size(dims));
	else
		for (uint64_t i = 0; i < SKETCH_RANGE_COUNT; i++)
			((SketchRange *) sketch)[i] =
				find_extremes(vector, (uint32_t) (i * dims / SKETCH_RANGE_COUNT),
							  (uint32_t) ((i + 1) * dims / SKETCH_RANGE_COUNT));
}

/* Unlike fmax(), this compiles to one instruction. */
static double
select_max(double a, double b)
{
	return b > a ? b : a;
}

/*
 * Returns a lower bound on the L-infinity distance between a row and query, or NaN if row_sketch
 * has a coordinate out of range.  At the coordinates of the row's extremes, the difference is
 * exact.  At those of the query's extremes, the row's value lies between its min and max.
 */
double
minmax_sketch_bound_distance(const void *row_sketch, const float *query, const void *query_sketch,
							 int dims)
{
	const SketchRange *row_ranges = row_sketch;
	const SketchRange *query_ranges = query_sketch;
	double bound = 0;

	if (is_stored_unchanged(dims))
		return kernels->compute_linf_distance(row_sketch, query, dims);
	for (int i = 0; i < SKETCH_RANGE_COUNT; i++)
	{
		const SketchRange *row = &row_ranges[i];

		if (row->min_coordinate >= (uint32_t) dims || row->max_coordinate >= (uint32_t) dims)
			return NAN;

		double at_row_extremes = select_max(fabs((double) row->min - query[row->min_coordinate]),
											fabs((double) row->max - query[row->max_coordinate]));
		double at_query_extremes = select_max((double) query_ranges[i].max - row->max,
											  (double) row->min - query_ranges[i].min);

		bound = select_max(bound, select_max(at_row_extremes, at_query_extremes));
	}
	return bound;
}
