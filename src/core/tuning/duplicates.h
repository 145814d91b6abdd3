/*
 * duplicates.h
 *		Decides which rows are duplicates of a stored row that serves as a query.
 *
 * An unseen query has no copies in the index.  A stored row that does would find them at once, and
 * overstate the recall, so a measurement excludes them together with the row.  All distances here
 * are squared L2 distances from the row, also for inner product, which is not a distance.
 */
#ifndef VSEARCH_CORE_TUNING_DUPLICATES_H
#define VSEARCH_CORE_TUNING_DUPLICATES_H

/* In rows, not counting exact copies.  More near rows are a cluster, which queries can be in. */
constexpr int MAX_NEAR_DUPLICATES = 32;

/* The number of nearest rows, not counting exact copies, that determine the group. */
constexpr int DUPLICATE_SEARCH_ROWS = MAX_NEAR_DUPLICATES + 16;

/* In rows.  It bounds the time and memory of a search for the end of a run of exact copies. */
constexpr int MAX_EXACT_DUPLICATES = 4096;

/* Collects the distances of the other rows, in any order.  All zeros is the initial state. */
typedef struct DuplicateFinder
{
	int exact_count; /* rows at distance 0 */
	int distance_count;
	double squared_distances[DUPLICATE_SEARCH_ROWS]; /* the smallest positive ones, ascending */
} DuplicateFinder;

/* The duplicates are the rows whose squared distance is less than squared_radius. */
typedef struct DuplicateGroup
{
	int row_count;
	double squared_radius; /* 0 if row_count is 0 */

	/* An index entry within this distance is a duplicate, or else a row that the finder lacks. */
	double squared_gap_radius;
} DuplicateGroup;

extern void duplicate_finder_add(DuplicateFinder *finder, double squared_distance);
extern DuplicateGroup duplicate_finder_get_group(const DuplicateFinder *finder);

#endif
