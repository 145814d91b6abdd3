/*
 * duplicates.c
 *		Finds the gap in a row's neighbor distances that separates its duplicates from the rest.
 *
 * A large ratio of consecutive distances does not identify the gap: in 4 dimensions, the second
 * neighbor of one row in five is 1.5 times as far as the first.  If the density is locally uniform
 * in D dimensions, however, the scaled gaps
 *
 *		i ln(distance[i + 1] / distance[i]),	i = 1, 2, ...
 *
 * are independent and exponentially distributed with mean 1 / D.  A gap is therefore compared with
 * the mean of those that follow it, which makes false positives rare for every D.
 */
#include "core/tuning/duplicates.h"

#include <assert.h>
#include <math.h>

/* The next row is at least this many times as far as the last duplicate. */
constexpr double MIN_DISTANCE_RATIO = 1.2;

/* A scaled gap is this multiple of the mean of 16 others with probability 0.0015. */
constexpr double MIN_GAP_RATIO = 8;

/*
 * Added to that multiple for each further row, so that the false positives of all group sizes sum
 * to under 1%.  The scaled gap of true duplicates grows faster, in proportion to their number.
 */
constexpr double GAP_RATIO_PER_ROW = 0.5;

/* The range of the number of scaled gaps in that mean.  Fewer would give more false positives. */
constexpr int MIN_REFERENCE_GAPS = 8;
constexpr int MAX_REFERENCE_GAPS = 16;

/* The radius extends this far into the gap, so that it also applies to quantized vectors. */
constexpr double RADIUS_GAP_FRACTION = 0.25;

/* Ignores a squared_distance that is not finite. */
void
duplicate_finder_add(DuplicateFinder *finder, double squared_distance)
{
	double *distances = finder->squared_distances;
	int index = finder->distance_count;

	if (!isfinite(squared_distance))
		return;
	if (squared_distance <= 0)
	{
		finder->exact_count++;
		return;
	}
	if (index < DUPLICATE_SEARCH_ROWS)
		finder->distance_count++;
	else if (squared_distance >= distances[--index])
		return;
	for (; index > 0 && distances[index - 1] > squared_distance; index--)
		distances[index] = distances[index - 1];
	distances[index] = squared_distance;
}

/* Returns twice the scaled gap that follows the row_count nearest rows. */
static double
compute_scaled_gap(const DuplicateFinder *finder, int row_count)
{
	assert(row_count >= 1 && row_count < finder->distance_count);
	return row_count *
		   log(finder->squared_distances[row_count] / finder->squared_distances[row_count - 1]);
}

/* Returns true if the row_count nearest rows are much nearer than the next one. */
static bool
is_group_boundary(const DuplicateFinder *finder, int row_count)
{
	const double *distances = finder->squared_distances;
	double min_gap_ratio = MIN_GAP_RATIO + GAP_RATIO_PER_ROW * (row_count - 1);
	double gap_sum = 0;
	int gap_count = 0;

	if (distances[row_count] < MIN_DISTANCE_RATIO * MIN_DISTANCE_RATIO * distances[row_count - 1])
		return false;
	for (int i = row_count + 1; i < finder->distance_count && gap_count < MAX_REFERENCE_GAPS; i++)
	{
		gap_sum += compute_scaled_gap(finder, i);
		gap_count++;
	}
	return gap_count >= MIN_REFERENCE_GAPS &&
		   compute_scaled_gap(finder, row_count) >= min_gap_ratio * gap_sum / gap_count;
}

/*
 * Returns the exact copies and the largest group of near duplicates.  The group is empty if finder
 * has only exact copies, because no row would remain to search for.
 */
DuplicateGroup
duplicate_finder_get_group(const DuplicateFinder *finder)
{
	int near_count = finder->distance_count - 1;
	double inner_distance;
	double radius;
	double squared_gap_radius;

	if (finder->distance_count == 0)
		return (DuplicateGroup){};
	while (near_count > MAX_NEAR_DUPLICATES ||
		   (near_count > 0 && !is_group_boundary(finder, near_count)))
		near_count--;
	squared_gap_radius =
		finder->squared_distances[near_count] / (MIN_DISTANCE_RATIO * MIN_DISTANCE_RATIO);
	if (finder->exact_count + near_count == 0)
		return (DuplicateGroup){.squared_gap_radius = squared_gap_radius};
	inner_distance = near_count > 0 ? sqrt(finder->squared_distances[near_count - 1]) : 0;
	radius = inner_distance +
			 RADIUS_GAP_FRACTION * (sqrt(finder->squared_distances[near_count]) - inner_distance);
	return (DuplicateGroup){finder->exact_count + near_count, radius * radius, squared_gap_radius};
}
