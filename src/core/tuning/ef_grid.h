/*
 * ef_grid.h
 *		The values of ef at which searches are measured, and interpolation between them.
 *
 * A search reads nodes in the same order for every ef; ef only determines when it
 * stops.  One search that is resumed at each grid point therefore measures them all.
 * An ef_index is a position in this grid, and an ef_count the length of a prefix.
 */
#ifndef VSEARCH_CORE_TUNING_EF_GRID_H
#define VSEARCH_CORE_TUNING_EF_GRID_H

/* The grid spans ef = 1 to 65536.  Part of the disk format. */
constexpr int EF_GRID_SIZE = 32;

extern int ef_grid_get_ef(int ef_index);
extern int ef_grid_count_points(double ef);

extern double ef_grid_find_ef(const double *miss_rates, int ef_count, double max_miss_rate);
extern double ef_grid_interpolate(const double *values, int ef_count, double ef);

#endif
