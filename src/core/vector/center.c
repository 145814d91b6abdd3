/*
 * center.c
 *		Computes the center as a trimmed mean.
 *
 * An outlier would move an ordinary mean away from all other rows, and make their codes
 * less precise.
 */
#include "core/vector/center.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/simd/dispatch.h"
#include "core/util/containers.h"

/* The fewest rows that leave a value after trimming one from each end. */
constexpr int MIN_TRIMMED_ROWS = 3;

/*
 * An offset dominates a row if its norm is this many times the row's distance from it.  The
 * row's uncentered code would then spend about two bits or more on the offset.
 */
constexpr double MIN_OFFSET_RATIO = 4;

/*
 * A row is an outlier if its distance from a typical row is this multiple of the median distance.
 * Nearer rows cannot move the center far enough to cost a code more than a few bits.
 */
constexpr double OUTLIER_DISTANCE_RATIO = 32;

/* The rows tried as the typical row.  It suffices that one of them is not an outlier. */
constexpr int MAX_TYPICAL_ROW_CANDIDATES = 16;

/* Return how many of count values a trimmed mean omits at each end: an eighth. */
static int
get_trim_count(int count)
{
	return count < MIN_TRIMMED_ROWS ? 0 : (count + 7) / 8;
}

/* Sort values, and return their trimmed mean. */
static float
compute_trimmed_mean(double *values, int count)
{
	int trim_count = get_trim_count(count);
	double sum = 0;

	assert(count > 2 * trim_count);
	qsort(values, count, sizeof(double), compare_doubles);
	for (int i = trim_count; i < count - trim_count; i++)
		sum += values[i];
	return (float) (sum / (count - 2 * trim_count));
}

/* Replace each coordinate of center by the mean of all coordinates. */
static void
equalize_coordinates(float *center, int dims)
{
	double sum = 0;

	for (int j = 0; j < dims; j++)
		sum += center[j];
	for (int j = 0; j < dims; j++)
		center[j] = (float) (sum / dims);
}

/* Return true if all rows have about the same norm.  A single row is compared with norm 1. */
static bool
has_equal_norms(const float *const *rows, int row_count, int dims, const float *center)
{
	double min_norm = row_count > 1 ? INFINITY : 1;
	double max_norm = row_count > 1 ? 0 : 1;
	double mean_distance = row_count > 1 ? 0 : 1;

	for (int i = 0; i < row_count; i++)
	{
		double norm = sqrt(kernels->compute_dot(rows[i], rows[i], dims));

		min_norm = fmin(min_norm, norm);
		max_norm = fmax(max_norm, norm);
		mean_distance += sqrt(kernels->compute_squared_l2(rows[i], center, 1, dims)) / row_count;
	}
	return max_norm - min_norm <= EQUAL_NORM_TOLERANCE * mean_distance;
}

/* Return the distance between two rows after metric has scaled them. */
static double
compute_scaled_distance(Metric metric, const float *a, const float *b, int dims)
{
	double a_scale = metric_compute_scale_factor(metric, a, dims);
	double b_scale = metric_compute_scale_factor(metric, b, dims);

	if (a_scale == 0 || b_scale == 0)
		return a_scale == b_scale ? 0 : 1;
	return a_scale * sqrt(kernels->compute_squared_l2(a, b, b_scale / a_scale, dims));
}

/* Store one of each set of equal rows in distinct_rows, and return their number. */
static int
find_distinct_rows(const float *const *rows, int row_count, int dims, const float **distinct_rows)
{
	int count = 0;

	for (int i = 0; i < row_count; i++)
	{
		int j = 0;

		while (j < count && memcmp(rows[i], distinct_rows[j], dims * sizeof(float)) != 0)
			j++;
		if (j == count)
			distinct_rows[count++] = rows[i];
	}
	return count;
}

/* Return a row whose median distance from rows is small, and set *median_distance to it. */
static const float *
find_typical_row(Metric metric, const float *const *rows, int row_count, int dims,
				 double *median_distance)
{
	const float *typical_row = rows[0];
	double distances[MAX_CENTER_SAMPLE_ROWS];

	*median_distance = INFINITY;
	for (int i = 0; i < row_count; i += 1 + row_count / MAX_TYPICAL_ROW_CANDIDATES)
	{
		for (int j = 0; j < row_count; j++)
			distances[j] = compute_scaled_distance(metric, rows[i], rows[j], dims);
		qsort(distances, row_count, sizeof(double), compare_doubles);
		if (distances[row_count / 2] < *median_distance)
		{
			*median_distance = distances[row_count / 2];
			typical_row = rows[i];
		}
	}
	return typical_row;
}

static bool
has_equal_coordinates(const float *row, int dims)
{
	for (int j = 1; j < dims; j++)
		if (row[j] != row[0])
			return false;
	return dims > 1;
}

/*
 * Store the rows that should determine the center in selected_rows, and return their number.
 * Outliers are omitted if they are too many for the trimmed mean.  Equal rows count once in the
 * definition of an outlier, so copies of a placeholder are omitted even if they are the majority.
 *
 * Return 0 if the only distinct row has equal coordinates.  That is almost certainly a
 * placeholder, and the origin is a better center for the rows that follow.
 */
int
center_select_rows(Metric metric, const float *const *rows, int row_count, int dims,
				   const float **selected_rows)
{
	int distinct_count = find_distinct_rows(rows, row_count, dims, selected_rows);
	double median_distance;
	const float *typical_row;
	int count = 0;

	assert(row_count >= 1 && row_count <= MAX_CENTER_SAMPLE_ROWS);
	if (distinct_count == 1 && has_equal_coordinates(rows[0], dims))
		return 0;
	typical_row = find_typical_row(metric, selected_rows, distinct_count, dims, &median_distance);
	for (int i = 0; i < row_count; i++)
		if (compute_scaled_distance(metric, typical_row, rows[i], dims) <=
			OUTLIER_DISTANCE_RATIO * median_distance)
			selected_rows[count++] = rows[i];
	if (row_count - count > get_trim_count(row_count))
		return count;
	for (int i = 0; i < row_count; i++)
		selected_rows[i] = rows[i];
	return row_count;
}

/* Choose the center of a graph index from 1 to MAX_CENTER_SAMPLE_ROWS rows. */
void
center_choose(Metric metric, const float *const *rows, int row_count, int dims, float *center)
{
	double scale_factors[MAX_CENTER_SAMPLE_ROWS];
	double column[MAX_CENTER_SAMPLE_ROWS];

	assert(row_count >= 1 && row_count <= MAX_CENTER_SAMPLE_ROWS);
	for (int i = 0; i < row_count; i++)
		scale_factors[i] = metric_compute_scale_factor(metric, rows[i], dims);
	for (int j = 0; j < dims; j++)
	{
		for (int i = 0; i < row_count; i++)
			column[i] = scale_factors[i] * rows[i][j];
		center[j] = compute_trimmed_mean(column, row_count);
	}

	/*
	 * An inner product graph inverts the space about the center, so the center must not
	 * coincide with a row.
	 */
	if (metric_ranks_by_dot(metric) && row_count < MIN_TRIMMED_ROWS)
		equalize_coordinates(center, dims);

	/*
	 * If all rows lie on a sphere about the origin, inner product search works as well as L2
	 * search, provided that the center stays at the origin.
	 */
	if (metric_ranks_by_dot(metric) && has_equal_norms(rows, row_count, dims, center))
		memset(center, 0, dims * sizeof(float));
}

/*
 * Like center_choose(), for etar_scan.  As in the ETAR paper, inner product is not centered,
 * unless a common offset dominates most rows and hence their codes.
 */
void
center_choose_for_scan(Metric metric, const float *const *rows, int row_count, int dims,
					   float *center)
{
	double center_norm;
	int close_row_count = 0;

	center_choose(metric_ranks_by_dot(metric) ? METRIC_L2 : metric, rows, row_count, dims, center);
	if (!metric_ranks_by_dot(metric))
		return;
	if (row_count < MIN_TRIMMED_ROWS)
		equalize_coordinates(center, dims);
	center_norm = sqrt(kernels->compute_dot(center, center, dims));
	for (int i = 0; i < row_count; i++)
		close_row_count +=
			MIN_OFFSET_RATIO * sqrt(kernels->compute_squared_l2(rows[i], center, 1, dims)) <
			center_norm;
	if (2 * close_row_count <= row_count)
		memset(center, 0, dims * sizeof(float));
}
