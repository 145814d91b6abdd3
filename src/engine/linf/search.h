/*
 * search.h
 *		A priority queue of rows, ordered by lower bounds on their L-infinity distances.
 *
 * A row's bound is refined in up to three steps: from its segment's subset, from its min-max
 * sketch, and from its vector, which is read only until the distance exceeds a limit.
 */
#ifndef VSEARCH_ENGINE_LINF_SEARCH_H
#define VSEARCH_ENGINE_LINF_SEARCH_H

#include <math.h>

#include "engine/linf/subset.h"
#include "scan/recheck.h"

/*
 * Returns the distance from query to a table's value, or any lower bound on it that exceeds limit.
 * Adds the number of coordinates read to *values_read.
 */
typedef double (*LinfDistanceCallback)(const void *type, Datum value, const float *query, int dims,
									   double limit, double *values_read);

/*
 * Receives a segment that has a subset, and each row's code ID, or 0 for a deleted row.  No page
 * is locked.  Returns false if the segment was replaced or is corrupt.
 */
typedef bool (*SubsetVisitor)(void *arg, const SubsetSegment *subset, const CodeId *ids);

typedef struct LinfCandidate
{
	CodeId code_id;
	int segment_index;		  /* assigned by the caller, or -1 */
	ItemPointerData heap_tid; /* invalid until the code has been read */
} LinfCandidate;

typedef struct LinfSearch
{
	/* Set by the caller, which zeroes the other fields. */
	ColumnStore *store;
	RecheckState *recheck;
	const float *query;
	LinfDistanceCallback compute_distance;
	const void *vector_type;

	void *query_sketch; /* computed on first use */
	LinfCandidate *candidates;
	size_t candidate_capacity;
	size_t candidate_count;
	KeyArray queue; /* min-heap of (bound, index in candidates) */
	double values_read;
} LinfSearch;

typedef enum RefineResult
{
	REFINE_NO_DISTANCE,	  /* the row is invisible, or was requeued with its sketch's bound */
	REFINE_EXCEEDS_LIMIT, /* the row was requeued with a bound above the limit */
	REFINE_EXACT		  /* the distance is exact, and the row was not requeued */
} RefineResult;

[[nodiscard]] extern bool linf_search_visit_segments(LinfSearch *search, void (*reset)(void *arg),
													 SubsetVisitor visit, void *arg);
extern void linf_search_add_candidate(LinfSearch *search, double bound, LinfCandidate candidate);
extern double linf_compute_sketch_bound(LinfSearch *search, CodeId id, const CodeRecord *code);
extern RefineResult linf_search_refine_candidate(LinfSearch *search, uint64 key, double limit,
												 double *distance);

/* Return a lower bound on the distance of every row in the queue. */
static inline double
linf_search_get_min_bound(const LinfSearch *search)
{
	return search->queue.count > 0 ? key_get_score(search->queue.items[0]) : INFINITY;
}

#endif
