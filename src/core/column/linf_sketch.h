/*
 * linf_sketch.h
 *		The min-max sketch of a vector, which gives a lower bound on L-infinity distances.
 *
 * The coordinates are divided into ranges, and the sketch stores the minimum and
 * maximum of each range with their coordinates.  It depends on no other row, so it
 * is usable as soon as the row is inserted.  A vector that is no larger than a
 * sketch is stored unchanged.
 */
#ifndef VSEARCH_CORE_COLUMN_LINF_SKETCH_H
#define VSEARCH_CORE_COLUMN_LINF_SKETCH_H

#include <stddef.h>

extern size_t minmax_sketch_get_size(int dims);
extern void minmax_sketch_build(const float *vector, int dims, void *sketch);
extern double minmax_sketch_bound_distance(const void *row_sketch, const float *query,
										   const void *query_sketch, int dims);

#endif
