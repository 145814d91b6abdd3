/*
 * reference_head.h
 *		Computes the head of a query by sorting, as the ETAR paper defines it.
 */
#ifndef VSEARCH_UNIT_COLUMN_REFERENCE_HEAD_H
#define VSEARCH_UNIT_COLUMN_REFERENCE_HEAD_H

#include "unit.h"

typedef struct Coordinate
{
	double energy;
	int index;
} Coordinate;

static inline int
compare_coordinates(const void *left, const void *right)
{
	const Coordinate *a = left;
	const Coordinate *b = right;

	return a->energy != b->energy ? (a->energy < b->energy ? 1 : -1) : a->index - b->index;
}

/* Sets is_head for each coordinate of the head, and returns their number. */
static inline int
compute_reference_head(const double *query, int dims, double rho, int hmax, bool *is_head)
{
	Coordinate *sorted = NEW(Coordinate, dims);
	long double total_energy = 0;
	long double head_energy = 0;
	int size = 0;

	for (int j = 0; j < dims; j++)
	{
		sorted[j] = (Coordinate) {query[j] * query[j], j};
		is_head[j] = false;
	}
	qsort(sorted, dims, sizeof(Coordinate), compare_coordinates);
	for (int j = 0; j < dims; j++)
		total_energy += sorted[j].energy;
	for (; size < (hmax > 0 && hmax < dims ? hmax : dims) && head_energy < rho * total_energy;
		 size++)
	{
		head_energy += sorted[size].energy;
		is_head[sorted[size].index] = true;
	}
	free(sorted);
	return size;
}

#endif
