/*
 * cost.h
 *		The cost model of the top-k node, shared by the planner and the executor.
 *
 * Costs are in operator calls, and assume that all pages are cached.
 */
#ifndef VSEARCH_TOPK_COST_H
#define VSEARCH_TOPK_COST_H

#include "engine/group_selection.h"

/* Pinning and locking a heap page in page order. */
constexpr double SCAN_PAGE_COST = 8;

/* The planner's estimates for a table and its filter. */
typedef struct TableEstimates
{
	double row_count;
	double page_count;
	double key_selectivity;		  /* fraction of the index's rows in the selected groups */
	double group_count;			  /* selected; 0 if the index has no key columns */
	double filter_selectivity;	  /* fraction of the rows in those groups that pass */
	double bitmap_selectivity;	  /* fraction of the table's rows in the prefilter */
	double filter_operator_calls; /* cost of the filter for one row */
	int filter_distance_count;	  /* distances that the filter computes for one row */
	int stored_vector_width;	  /* bytes of the vector in its heap tuple; 0 if unknown */
} TableEstimates;

typedef struct TopKCosts
{
	const OpenIndex *index;
	const GroupSelection *groups; /* NULL if the index has no key columns */
	double row_count;
	double selected_row_count; /* in groups, or else row_count */
	double page_count;
	double filter_selectivity;
	double max_result_count; /* the LIMIT without any OFFSET, or infinity if that is unknown */
	double distance_cost;	 /* for one row, detoasting included */
	double filter_cost;		 /* for one row */
} TopKCosts;

extern TopKCosts topk_initialize_costs(const OpenIndex *index, const GroupSelection *groups,
									   const TableEstimates *estimates);

extern double topk_limit_depth(const TopKCosts *costs, double depth);
extern double topk_cost_heap_fetch(const TopKCosts *costs);
extern double topk_cost_index_search(const TopKCosts *costs, double depth);
extern double topk_cost_table_scan(const TopKCosts *costs, double passing_count);
extern double topk_cost_prefilter(double prefilter_count);
extern double topk_cost_bitmap_scan(const TopKCosts *costs, double prefilter_count,
									double passing_count);

#endif
