/*
 * cost.c
 *		Computes the costs of the top-k node's strategies.
 *
 * The unit is one operator call, about 25 ns.  The constants are profiled times in that unit.
 */
#include "postgres.h"

#include "access/heaptoast.h"

#include "topk/cost.h"

constexpr double SCAN_ROW_COST = 1;		 /* checking the visibility of a row on that page */
constexpr double FETCH_ROW_COST = 16;	 /* fetching a row out of page order */
constexpr double PREFILTER_ROW_COST = 2; /* obtaining one TID from a bitmap index scan */

/* A distance and a detoasting each have a fixed cost, plus one unit for this many bytes. */
constexpr double DISTANCE_CALL_COST = 3;
constexpr double DISTANCE_BYTES_PER_UNIT = 256;
constexpr double DETOAST_CALL_COST = 100;
constexpr double DETOAST_BYTES_PER_UNIT = 64;

/*
 * Returns the cost of one distance.  stored_width is the column's average width, or 0 if unknown.
 */
static double
estimate_distance_cost(const OpenIndex *index, int stored_width)
{
	size_t bytes = vector_estimate_datum_size(index->vector_type, (int) index->storage.meta.dims,
											  stored_width);
	bool is_toasted =
		stored_width > 0 ? (size_t) stored_width < bytes : bytes > TOAST_TUPLE_THRESHOLD;

	return DISTANCE_CALL_COST + (double) bytes / DISTANCE_BYTES_PER_UNIT +
		   (is_toasted ? DETOAST_CALL_COST + (double) bytes / DETOAST_BYTES_PER_UNIT : 0);
}

/* The estimates of a cached plan can be stale, so the index's row count is a lower bound. */
TopKCosts
topk_initialize_costs(const OpenIndex *index, const GroupSelection *groups,
					  const TableEstimates *estimates)
{
	double selected_fraction =
		groups != NULL && groups->is_restricted
			? fmin((groups->node_count + 1) / (index->storage.meta.tuning.node_count + 1), 1)
			: 1;
	double row_count = fmax(estimates->row_count, index->storage.meta.tuning.row_count);
	double distance = estimate_distance_cost(index, estimates->stored_vector_width);

	return (TopKCosts){.index = index,
					   .groups = groups,
					   .row_count = row_count,
					   .selected_row_count = selected_fraction * row_count,
					   .page_count =
						   fmin(estimates->page_count * row_count / fmax(estimates->row_count, 1),
								fmax(estimates->page_count, row_count)),
					   .filter_selectivity = estimates->filter_selectivity,
					   .max_result_count = INFINITY,
					   .distance_cost = distance,
					   .filter_cost = estimates->filter_operator_calls +
									  estimates->filter_distance_count * distance};
}

/* Returns depth, or the rows of the selected groups if a search ends with those. */
double
topk_limit_depth(const TopKCosts *costs, double depth)
{
	return costs->groups != NULL ? fmin(depth, fmax(costs->selected_row_count, 1)) : depth;
}

/* Returns the cost of fetching one row out of page order and filtering it. */
double
topk_cost_heap_fetch(const TopKCosts *costs)
{
	return FETCH_ROW_COST + costs->filter_cost;
}

/* Returns the cost of finding the depth nearest rows in the index. */
double
topk_cost_index_search(const TopKCosts *costs, double depth)
{
	const OpenIndex *index = costs->index;
	SearchEstimate estimate = costs->groups != NULL
								  ? group_selection_estimate_search(index, costs->groups, depth)
								  : index->engine->estimate_search(index, depth);
	double full_scan_cost =
		OPERATOR_CALLS_PER_SCANNED_NODE * fmax(index->storage.meta.tuning.node_count, depth);

	if (estimate.rechecks_only_results)
		estimate.recheck_count *=
			fmin(costs->filter_selectivity, costs->max_result_count / fmax(depth, 1));
	return fmin(estimate.operator_calls, full_scan_cost) +
		   estimate.recheck_count * (FETCH_ROW_COST + costs->distance_cost);
}

/* Returns the cost of filtering every row and computing passing_count distances. */
double
topk_cost_table_scan(const TopKCosts *costs, double passing_count)
{
	return costs->page_count * SCAN_PAGE_COST +
		   costs->row_count * (SCAN_ROW_COST + costs->filter_cost) +
		   passing_count * costs->distance_cost;
}

/* Returns the cost of a bitmap index scan that yields prefilter_count TIDs. */
double
topk_cost_prefilter(double prefilter_count)
{
	return prefilter_count * PREFILTER_ROW_COST;
}

/* Returns the cost of filtering the prefilter's rows and computing passing_count distances. */
double
topk_cost_bitmap_scan(const TopKCosts *costs, double prefilter_count, double passing_count)
{
	Assert(!(passing_count > prefilter_count));
	return fmin(prefilter_count, costs->page_count) * SCAN_PAGE_COST +
		   prefilter_count * (SCAN_ROW_COST + costs->filter_cost) +
		   passing_count * costs->distance_cost;
}
