/*
 * limit.h
 *		Tells a scan whether it may approximate, and how many rows its LIMIT will take.
 */
#ifndef VSEARCH_SCAN_LIMIT_H
#define VSEARCH_SCAN_LIMIT_H

#include "nodes/execnodes.h"

#define RETRY_NODE_NAME "vsearch retry"
#define FALLBACK_NODE_NAME "vsearch fallback"
#define FIRST_ROW_NODE_NAME "vsearch first row per group"

/* In the flags of a CustomScan: it is the inner input of a join whose outer has at most one row. */
constexpr uint32 SCAN_ORDERS_JOIN = 1U << 30;

/* Shared by a retry node and the scans below it. */
typedef struct RetryFlags
{
	bool has_skipped_rows;	/* a scan reached its end without returning every row */
	bool is_exact;			/* the scans must not approximate */
	bool keeps_pages;		/* the exact run must repeat the approximate run's rows */
	uint64 execution_count; /* of the retry node; its two runs are one execution */

	/* Of nested retry nodes, only the outermost buffers rows, and the innermost counts them. */
	const PlanState *outermost_node;
	const PlanState *innermost_node;
	uint64 result_count; /* the rows that the innermost node has read in this execution */

	/* If set, a scan that has returned row_count rows ends early when this returns true. */
	bool (*should_end_search)(void *arg, uint64 row_count);
	void *callback_arg;
} RetryFlags;

/* What consumes the rows of a plan node.  Lives as long as the plan's state. */
typedef struct ScanLimit
{
	bool allows_approximation;
	const LimitState *limit; /* NULL if vsearch.approximate_without_limit allows it */
	List *offsets;			 /* of LimitState: those below limit that have only an OFFSET */
	bool is_direct;			 /* no node up to limit sorts, merges or rejects rows */
	RetryFlags *retry;		 /* of the retry node below limit, or NULL */

	/* Below a fallback node, the scan sets this if no distance is NULL or NaN.  Otherwise NULL. */
	bool *has_only_numbers;
} ScanLimit;

extern bool approximate_without_limit;

extern void scan_limit_install_hook(void);
extern bool scan_limit_is_present(const Node *limit_count);
extern const ScanLimit *scan_limit_find(const void *key);
extern bool scan_limit_requires_exact(const ScanLimit *limit);
extern uint64 scan_limit_count_rows(const ScanLimit *limit);
extern uint64 scan_limit_get_page_size(const ScanLimit *limit);

#endif
