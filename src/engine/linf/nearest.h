/*
 * nearest.h
 *		Finds an approximate nearest neighbor from the segments' subsets or witness trees.
 */
#ifndef VSEARCH_ENGINE_LINF_NEAREST_H
#define VSEARCH_ENGINE_LINF_NEAREST_H

#include "engine/engine.h"
#include "scan/recheck.h"

typedef struct LinfNearestQuery
{
	const float *vector;
	bool use_tree;		/* search the witness trees, and not the subsets' columns */
	bool is_only_index; /* no other partition's result will be compared with this one */
} LinfNearestQuery;

/* Initialize bound to INFINITY and approximation_factor to 1. */
typedef struct LinfNearestRow
{
	ItemPointerData heap_tid;	 /* root of the row's HOT chain; invalid if there is no row */
	double bound;				 /* lower bound on its distance */
	double approximation_factor; /* upper bound on its distance / the nearest row's distance */
	double values_read;
} LinfNearestRow;

extern void linf_find_nearest(OpenIndex *open_index, RecheckState *recheck, LinfNearestQuery query,
							  LinfNearestRow *nearest);

#endif
