/*
 * ef_grid.c
 *		Defines the ef grid, and interpolates curves on it.
 *
 * Both cost and miss rate are approximately powers of ef, so interpolation is linear
 * in the logarithms.  A value that is not positive is interpolated linearly instead.
 */
#include "core/tuning/ef_grid.h"

#include <assert.h>
#include <math.h>

/* The grid is 1, 2, 3, 4, and then increases by factors of sqrt(2): 6, 8, 11, 16, ... */
int
ef_grid_get_ef(int ef_index)
{
	assert(ef_index < EF_GRID_SIZE);
	if (ef_index < 4)
		return ef_index + 1;
	return ef_index % 2 ? 2 << ef_index / 2 : (int) ((1 << ef_index / 2) * M_SQRT2 + 0.5);
}

/* Returns the length of the shortest grid prefix that reaches ef, from 1 to EF_GRID_SIZE. */
int
ef_grid_count_points(double ef)
{
	int ef_count = 1;

	while (ef_count < EF_GRID_SIZE && ef_grid_get_ef(ef_count - 1) < ef)
		ef_count++;
	return ef_count;
}

static double
interpolate_value(double from, double to, double fraction)
{
	return from > 0 && to > 0 ? from * pow(to / from, fraction) : from + fraction * (to - from);
}

/* The inverse of interpolate_value(). */
static double
find_fraction(double from, double to, double value)
{
	return from > 0 && to > 0 ? log(value / from) / log(to / from) : (value - from) / (to - from);
}

/* Returns the smallest ef at which miss_rates falls to max_miss_rate, or infinity if none. */
double
ef_grid_find_ef(const double *miss_rates, int ef_count, double max_miss_rate)
{
	assert(ef_count <= EF_GRID_SIZE);
	if (miss_rates[0] <= max_miss_rate)
		return ef_grid_get_ef(0);
	for (int i = 1; i < ef_count; i++)
		if (miss_rates[i] <= max_miss_rate)
			return interpolate_value(
				ef_grid_get_ef(i - 1), ef_grid_get_ef(i),
				find_fraction(miss_rates[i - 1], miss_rates[i], max_miss_rate));
	return INFINITY;
}

/* Returns the curve's value at ef.  Beyond the first ef_count points, that is the last value. */
double
ef_grid_interpolate(const double *values, int ef_count, double ef)
{
	int ef_index = ef_grid_count_points(ef) - 1;

	assert(ef_count >= 1 && ef_count <= EF_GRID_SIZE);
	if (ef_index >= ef_count)
		return values[ef_count - 1];
	if (ef_index == 0)
		return values[0];
	return interpolate_value(
		values[ef_index - 1], values[ef_index],
		find_fraction(ef_grid_get_ef(ef_index - 1), ef_grid_get_ef(ef_index), ef));
}
