/*
 * center.h
 *		Chooses the center of a VectorTransform from a sample of rows.
 */
#ifndef VSEARCH_CORE_VECTOR_CENTER_H
#define VSEARCH_CORE_VECTOR_CENTER_H

#include "core/vector/metric.h"

/* The mean of this many rows is off by 1/16 of their standard deviation, which is enough. */
constexpr int MAX_CENTER_SAMPLE_ROWS = 256;

/*
 * Norms count as equal if their range is at most this fraction of the rows' mean distance
 * from the center.  It admits unit vectors that were rounded to few digits.
 */
constexpr double EQUAL_NORM_TOLERANCE = 0.03;

extern int center_select_rows(Metric metric, const float *const *rows, int row_count, int dims,
							  const float **selected_rows);
extern void center_choose(Metric metric, const float *const *rows, int row_count, int dims,
						  float *center);
extern void center_choose_for_scan(Metric metric, const float *const *rows, int row_count, int dims,
								   float *center);

#endif
