/*
 * etar_head.h
 *		Splits a query into its head and its tail.
 *
 * The energy of coordinate j is q[j]^2.  The head is the smallest set of
 * coordinates that has a fraction rho of the total energy; the tail is the rest.
 */
#ifndef VSEARCH_CORE_COLUMN_ETAR_HEAD_H
#define VSEARCH_CORE_COLUMN_ETAR_HEAD_H

#include <stdint.h>

typedef struct QueryHead
{
	int dims;
	float *tail;	   /* the normalized query, with 0 at each head coordinate */
	int32_t *energies; /* in fixed point, with -1 at each head coordinate */
	int32_t total_energy;
	int32_t head_energy;
	int size; /* number of coordinates in the head */

	/* Output of the last query_head_extend(), in ascending order of coordinate. */
	int *added_coordinates;
	float *added_values; /* from the normalized query */
} QueryHead;

extern QueryHead query_head_create(int dims);
extern void query_head_reset(QueryHead *head);
extern int query_head_extend(QueryHead *head, double rho, int hmax);
extern void query_head_free(QueryHead *head);

#endif
