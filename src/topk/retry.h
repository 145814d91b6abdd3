/*
 * retry.h
 *		The plan node that keeps a LIMIT's result complete under a join.
 */
#ifndef VSEARCH_TOPK_RETRY_H
#define VSEARCH_TOPK_RETRY_H

#include "nodes/extensible.h"

#include "scan/limit.h"

/*
 * The planner's estimates for a retry node that has a second input, which joins first and then
 * sorts.  The unit is the cost of searching for one row and joining it.
 */
typedef struct RetryCosts
{
	double scan_row_count;	/* that the search can return */
	double head_start_cost; /* that the second input may incur before the search begins */
	double fixed_cost;		/* of the second input */
	double row_cost;		/* of the second input, for each row that it returns */
} RetryCosts;

extern const CustomScanMethods retry_scan_methods;

extern List *retry_serialize_costs(const RetryCosts *costs);

#endif
