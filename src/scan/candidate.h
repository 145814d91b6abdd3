/*
 * candidate.h
 *		A row, or a posting list of rows, with bounds on its distance from the query.
 */
#ifndef VSEARCH_SCAN_CANDIDATE_H
#define VSEARCH_SCAN_CANDIDATE_H

#include <math.h>

#include "storage/itemptr.h"

#include "core/vector/transform.h"
#include "page/format.h"

#define BOUND_UNKNOWN ((DistanceBound) {-INFINITY, NAN})
#define BOUND_NAN ((DistanceBound) {NAN, NAN})

/* Orders candidates whose lower bounds are equal, for the placement of NULL and NaN. */
typedef enum TieOrder
{
	TIE_ORDER_NULL_FIRST = -2,
	TIE_ORDER_NAN_FIRST = -1,
	TIE_ORDER_NORMAL = 0,
	TIE_ORDER_NULL_LAST = 1
} TieOrder;

typedef struct Candidate
{
	DistanceBound bound;	  /* on the operator's value; NaN is the greatest */
	RecordId posting_id;	  /* INVALID_RECORD_ID for a single row */
	ItemPointerData heap_tid; /* of a single row */
	int8 tie_order;
	bool has_near_duplicates;	 /* the posting list's rows may differ in distance */
	bool is_counted;			 /* in consumed_count, or excluded from that count */
	bool is_prefetched;			 /* has been passed to the PrefetchCallback */
	bool passed_filter;			 /* the FilterCallback has accepted it */
	bool is_visible_version : 1; /* heap_tid is not a HOT root, but the visible member */
	bool has_operator_value : 1; /* bound was set by calling the operator on this row */
} Candidate;

/* Orders rows at equal distances, so that every page of a query sees them in the same order. */
static inline int64
candidate_get_tie_key(const Candidate *candidate)
{
	return candidate->tie_order * (INT64CONST(1) << 48) +
		   ((int64) ItemPointerGetBlockNumberNoCheck(&candidate->heap_tid) << 16) +
		   ItemPointerGetOffsetNumberNoCheck(&candidate->heap_tid);
}

#endif
