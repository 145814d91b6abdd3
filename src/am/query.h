/*
 * query.h
 *		One query on one index.  The index scan and the top-k node both use it.
 */
#ifndef VSEARCH_AM_QUERY_H
#define VSEARCH_AM_QUERY_H

#include "engine/group_selection.h"
#include "scan/limit.h"

/* Lets a SQL function control and measure the index scans of the queries that it runs. */
typedef struct ScanInstrumentation
{
	/* Only scans of these indexes for this vector are instrumented; a filter may run others. */
	const List *index_oids;
	Vector query;

	/* A scan in another portal, such as a cursor that a filter opens, could outlive this struct. */
	const struct PortalData *portal;

	bool leave_one_out;		   /* see SearchParameters */
	DuplicateGroup duplicates; /* see SearchParameters */
	bool force_heap_rerank;	   /* see SearchParameters */
	bool collect_stats;
	SearchStats stats;	   /* a scan adds its counts when it ends */
	double max_initial_ef; /* the largest ef with which a scan started */

	struct ScanInstrumentation *outer; /* private to query.c */
} ScanInstrumentation;

typedef struct IndexQuery
{
	bool is_open;
	OpenIndex open_index;
	SearchStats stats;	 /* of an instrumented scan, which may outlive its ScanInstrumentation */
	const float *vector; /* NULL if every row's distance is NULL */
	RetryFlags *retry;	 /* may be NULL */
	uint64 limit;		 /* in rows; 0 if unknown */
	uint64 page_size;	 /* see scan_limit_get_page_size() */
	RecheckState recheck;
	GroupSelection groups;	 /* if the index has key columns */
	CandidateSource *source; /* NULL until query_begin_search() */
	ReorderState reorder;
} IndexQuery;

extern void query_open_index(IndexQuery *query, RecheckState recheck, NullOrdering null_ordering,
							 const ScanLimit *limit);
extern void query_select_groups(IndexQuery *query, const KeyFilter *filter);
extern void query_begin_search(IndexQuery *query, uint64 rank_count);
extern void query_report_exhausted(const IndexQuery *query);
extern void query_close_index(IndexQuery *query);

extern void query_set_instrumentation(ScanInstrumentation *instrumentation);
extern void query_clear_instrumentation(const ScanInstrumentation *instrumentation);

#endif
