/*
 * strategy.c
 *		Chooses, for each batch, between a deeper index search and an exact scan.
 *
 * The depth of a search is the number of nearest rows that it covers, before filtering.  The
 * planner estimates how many rows pass the filter, but not whether those rows are near the query.
 * So the node begins with a short search even under a selective filter, and continues while the
 * observed pass rate predicts a lower cost than an exact scan.
 */
#include "postgres.h"

#include "utils/float.h"

#include "topk/state.h"

/*
 * A search that costs at most this fraction of an exact scan is run whatever the pass rate
 * predicts.  The fraction bounds the loss if the rows that pass are far from the query.
 */
constexpr double FIRST_BUDGET_FRACTION = 0.2;
constexpr double LATER_BUDGET_FRACTION = 0.03;

/* A search is abandoned once it has cost this many exact scans, which bounds the worst case. */
constexpr double MAX_SEARCH_COST_RATIO = 1.5;

/*
 * A step may multiply the search's cost by this factor, so an overestimated depth wastes at
 * most half.  The first step rests on the planner's estimate alone, and gets less.
 */
constexpr double STEP_COST_RATIO = 2;
constexpr double FIRST_STEP_COST_RATIO = 1.15;

/* A step multiplies the depth by at least this factor, so the number of steps is logarithmic. */
constexpr double MIN_DEPTH_GROWTH = 1.2;

/* A depth whose cost exceeds the step's budget is multiplied by this until it fits. */
constexpr double DEPTH_REDUCTION = 0.7;

/*
 * Under a threshold, a step looks for at most this multiple of the rows found so far.  The number
 * of rows within the threshold is unknown, and is often far below the LIMIT.
 */
constexpr int THRESHOLD_ROW_GROWTH = 3;

/* The memory that one row of a batch takes, as a QueueEntry. */
constexpr size_t BYTES_PER_ROW = 128;

typedef enum TopKStrategy
{
	TOPK_STRATEGY_SEARCH,
	TOPK_STRATEGY_PREFILTER,
	TOPK_STRATEGY_BITMAP_SCAN,
	TOPK_STRATEGY_TABLE_SCAN
} TopKStrategy;

typedef struct StrategyCost
{
	TopKStrategy strategy;
	double cost;
} StrategyCost;

/* Returns the largest batch that fits in memory, in whole pages if one fits. */
static uint64
get_max_batch_size(const TopKLoopState *loop)
{
	uint64 size = Min(scan_get_memory_limit(), MaxAllocSize) / BYTES_PER_ROW;
	uint64 page_size = loop->query.page_size;

	return page_size > 0 && page_size < size ? size - size % page_size : size;
}

/*
 * Returns the size of the next batch.  The first is one page, or the whole LIMIT.  A later one has
 * about half the rows returned so far, in whole pages.  The sizes do not depend on the OFFSET of a
 * paginated query, so each page's query repeats the searches of the one before.
 */
static int
get_batch_size(const TopKLoopState *loop)
{
	uint64 page_size = loop->query.page_size;
	uint64 size = Max(loop->returned_count / 2, DEFAULT_SCAN_K);

	if (page_size > loop->returned_count)
		size = page_size - loop->returned_count;
	else if (page_size > 0)
		size = (size + page_size - 1) / page_size * page_size;
	return (int) Min(size, get_max_batch_size(loop));
}

/*
 * Returns how many rows an exact scan must keep: those that the LIMIT still requires, or 0 for all.
 * A consumer that is not direct and has requested a second batch probably rejects rows.
 */
static int
get_exact_row_count(const TopKLoopState *loop)
{
	if (loop->returned_count >= loop->query.limit ||
		(loop->returned_count > 0 && !loop->limit->is_direct))
		return 0;
	return (int) Min(loop->query.limit - loop->returned_count, get_max_batch_size(loop));
}

/*
 * Returns the planner's estimate of the prefilter's rows.  The prefilter may have the conditions on
 * the key, so it grows if the selected groups are larger than expected.
 */
static double
get_planned_prefilter_count(const TopKScanState *scan)
{
	const TableEstimates *estimates = &scan->plan.estimates;
	const TopKCosts *costs = &scan->loop.costs;

	return fmin(estimates->bitmap_selectivity *
					fmax(costs->row_count, costs->selected_row_count / estimates->key_selectivity),
				costs->row_count);
}

/* Returns the number of rows in the prefilter, or the planner's estimate if it is not built. */
static double
estimate_prefilter_count(const TopKScanState *scan)
{
	const TopKLoopState *loop = &scan->loop;

	if (!loop->has_prefilter)
		return get_planned_prefilter_count(scan);
	return (double) (loop->prefilter_tids.entries.count - loop->prefilter_tids.lossy_page_count) +
		   (double) loop->prefilter_tids.lossy_page_count * loop->costs.row_count /
			   fmax(loop->costs.page_count, 1);
}

/* Returns the planner's filter selectivity, corrected by the prefilter's actual size. */
static double
estimate_selectivity(const TopKScanState *scan)
{
	double correction = 1;

	if (scan->loop.has_prefilter)
		correction = (estimate_prefilter_count(scan) + 1) / (get_planned_prefilter_count(scan) + 1);
	return fmin(scan->plan.estimates.filter_selectivity * correction, 1);
}

/*
 * Returns the depth at which the batch is expected to have requested_count rows.  The planner's
 * selectivity is a prior with the weight of one passing row, and is ignored once the observed pass
 * rate clearly exceeds it.
 */
static double
estimate_required_depth(const TopKScanState *scan, int requested_count)
{
	const ReorderState *reorder = &scan->loop.query.reorder;
	double consumed_count = (double) reorder->consumed_count;
	double passed_count = (double) scan->loop.passed_count;
	double pass_rate = (passed_count + 1) / (consumed_count + 1 / estimate_selectivity(scan));

	pass_rate = fmin(fmax(pass_rate, (passed_count - 1) / fmax(consumed_count, 1)), 1);
	return consumed_count +
		   ceil((requested_count - list_length(reorder->batch.entries)) / pass_rate);
}

/* Returns the depth of the next step: expected_depth, reduced to fit the step's cost budget. */
static uint64
choose_next_depth(const TopKScanState *scan, int requested_count, double expected_depth)
{
	const TopKLoopState *loop = &scan->loop;
	double min_depth = fmax(ceil((double) loop->search_depth * MIN_DEPTH_GROWTH),
							(double) loop->query.reorder.consumed_count + requested_count -
								list_length(loop->query.reorder.batch.entries));
	double depth = fmin(expected_depth, 2 * loop->costs.row_count);

	if (expected_depth <= (double) loop->search_depth)
		return loop->search_depth;
	if (depth > min_depth)
	{
		double budget =
			loop->search_depth == 0
				? FIRST_STEP_COST_RATIO * topk_cost_index_search(&loop->costs, min_depth)
				: STEP_COST_RATIO *
					  topk_cost_index_search(&loop->costs, (double) loop->search_depth);

		while (depth > min_depth && topk_cost_index_search(&loop->costs, depth) > budget)
			depth *= DEPTH_REDUCTION;
	}
	return (uint64) fmax(depth, min_depth);
}

/*
 * Returns the first step of the cheapest permitted exact scan, with the cost of the whole scan.
 * If none is permitted, returns TOPK_STRATEGY_SEARCH with infinite cost.
 */
static StrategyCost
choose_exact_strategy(const TopKScanState *scan)
{
	const TopKLoopState *loop = &scan->loop;
	double prefilter_count = estimate_prefilter_count(scan);
	double passing_count = estimate_selectivity(scan) * loop->costs.selected_row_count;
	StrategyCost choice = {TOPK_STRATEGY_SEARCH, INFINITY};

	if (scan->plan.allow_table_scan)
		choice = (StrategyCost){TOPK_STRATEGY_TABLE_SCAN,
								topk_cost_table_scan(&loop->costs, passing_count)};
	if (scan->plan.allow_bitmap_scan)
	{
		double cost = topk_cost_bitmap_scan(&loop->costs, prefilter_count,
											fmin(passing_count, prefilter_count)) +
					  (loop->has_prefilter ? 0 : topk_cost_prefilter(prefilter_count));

		if (cost < choice.cost)
			choice = (StrategyCost){
				loop->has_prefilter ? TOPK_STRATEGY_BITMAP_SCAN : TOPK_STRATEGY_PREFILTER, cost};
	}
	return choice;
}

/* Returns the total cost of searching to depth and filtering the rows found. */
static double
estimate_search_cost(const TopKScanState *scan, double depth)
{
	const TopKLoopState *loop = &scan->loop;
	double fetched_fraction = loop->has_prefilter ? estimate_prefilter_count(scan) /
														fmax(loop->costs.selected_row_count, 1)
												  : 1;

	if (depth == 0)
		return 0;
	depth = topk_limit_depth(&loop->costs, depth);
	return topk_cost_index_search(&loop->costs, depth) +
		   depth * fmin(fetched_fraction, 1) * topk_cost_heap_fetch(&loop->costs);
}

/*
 * Returns the further cost of reaching expected_depth, when spent_cost has been spent.  An engine
 * that restarts its search at each step repeats that work, and intermediate steps double its cost.
 */
static double
estimate_remaining_cost(const TopKScanState *scan, double step_depth, double expected_depth,
						double spent_cost)
{
	if (!scan->loop.query.open_index.engine->restarts_search)
		return estimate_search_cost(scan, expected_depth) - spent_cost;
	return estimate_search_cost(scan, expected_depth) * (expected_depth > step_depth ? 2 : 1);
}

/*
 * Returns true if the prefilter is forced or, after the first search, costs less than the
 * heap fetches that it avoids up to depth.
 */
static bool
should_build_prefilter(const TopKScanState *scan, double depth)
{
	const TopKLoopState *loop = &scan->loop;
	double avoided_fetch_count =
		(topk_limit_depth(&loop->costs, depth) - (double) loop->query.reorder.consumed_count) *
		(1 - scan->plan.estimates.bitmap_selectivity);

	if (scan->bitmap_plan == NULL || loop->has_prefilter)
		return false;
	return scan->plan.force_prefilter ||
		   (loop->search_depth > 0 && avoided_fetch_count * topk_cost_heap_fetch(&loop->costs) >
										  topk_cost_prefilter(estimate_prefilter_count(scan)));
}

/*
 * Returns the strategy for the next step.  An exact scan must exclude the rows already returned,
 * so it is not possible once returned_tids is full.  Nor can its distances follow NaN.
 */
static TopKStrategy
choose_strategy(const TopKScanState *scan, double step_depth, double expected_depth)
{
	const TopKLoopState *loop = &scan->loop;
	StrategyCost exact = choose_exact_strategy(scan);

	if (!scan->plan.force_search && !tid_set_is_full(&loop->returned_tids) &&
		!(loop->has_equal_distances && loop->returned_count > 0) &&
		exact.strategy != TOPK_STRATEGY_SEARCH)
	{
		double spent_cost = estimate_search_cost(scan, (double) loop->search_depth);
		double budget_fraction =
			loop->search_depth == 0 ? FIRST_BUDGET_FRACTION : LATER_BUDGET_FRACTION;

		if (scan->plan.force_exact || spent_cost > MAX_SEARCH_COST_RATIO * exact.cost ||
			(estimate_search_cost(scan, step_depth) > budget_fraction * exact.cost &&
			 estimate_remaining_cost(scan, step_depth, expected_depth, spent_cost) > exact.cost))
			return exact.strategy;
	}
	return should_build_prefilter(scan, fmin(expected_depth, 2 * step_depth))
			   ? TOPK_STRATEGY_PREFILTER
			   : TOPK_STRATEGY_SEARCH;
}

/* Searches to depth.  Returns false if the batch is incomplete and a greater depth could help. */
static bool
search_to_depth(TopKScanState *scan, int requested_count, uint64 depth)
{
	TopKLoopState *loop = &scan->loop;

	Assert(depth > 0 && !loop->is_exact);
	if (loop->query.source == NULL)
		query_begin_search(&loop->query, depth);
	loop->search_depth = depth;
	return reorder_fill_batch(&loop->query.reorder, requested_count, depth);
}

/*
 * Returns the depth at which the batch's rows meet the target recall.  The target is a mean over
 * all ranks up to the depth, and the last ranks are missed most often, so the mean rank of the
 * batch must be at most half the depth.
 */
static double
compute_sufficient_depth(const ReorderState *reorder)
{
	return ceil(2 * reorder->batch.rank_sum / Max(list_length(reorder->batch.entries), 1)) - 1;
}

/* Returns the number of rows, out of the batch's requested_count, that the next step aims for. */
static int
get_step_row_count(const TopKLoopState *loop, int requested_count)
{
	int found_count = list_length(loop->query.reorder.batch.entries);

	if (!loop->threshold.is_set)
		return requested_count;
	return Min(requested_count, Max(THRESHOLD_ROW_GROWTH * found_count, DEFAULT_SCAN_K));
}

/* Runs one step of one strategy.  Returns true if the batch needs no further step. */
static bool
run_step(TopKScanState *scan, int requested_count)
{
	TopKLoopState *loop = &scan->loop;
	const ReorderState *reorder = &loop->query.reorder;
	bool is_full = list_length(reorder->batch.entries) == requested_count;
	int row_count = get_step_row_count(loop, requested_count);
	double expected_depth =
		is_full ? compute_sufficient_depth(reorder) : estimate_required_depth(scan, row_count);
	uint64 step_depth =
		is_full ? (uint64) expected_depth : choose_next_depth(scan, row_count, expected_depth);
	TopKStrategy strategy = choose_strategy(scan, (double) step_depth, expected_depth);

	Assert(list_length(reorder->batch.entries) <= requested_count);
	if (strategy == TOPK_STRATEGY_PREFILTER)
		topk_build_prefilter(scan);
	else if (strategy != TOPK_STRATEGY_SEARCH)
		topk_run_exact_scan(scan, strategy == TOPK_STRATEGY_BITMAP_SCAN, get_exact_row_count(loop));
	else if (search_to_depth(scan, requested_count, step_depth))
		return list_length(reorder->batch.entries) < requested_count || reorder->source == NULL ||
			   compute_sufficient_depth(reorder) <= (double) loop->search_depth;
	return loop->is_exact;
}

/*
 * Finishes the batch of a paginated query that has run out of rows in order, but skipped some on
 * earlier pages.  Whole pages are returned in order.  The OFFSET discards all rows before an
 * incomplete page, so that page starts a new order, which includes the skipped rows.
 */
static int
finish_short_batch(TopKLoopState *loop, int requested_count)
{
	ReorderState *reorder = &loop->query.reorder;
	uint64 row_count = list_length(reorder->batch.entries);
	uint64 excess_count = (loop->returned_count + row_count) % loop->query.page_size;

	if (row_count > excess_count)
		return reorder_finish_batch(reorder) - (int) excess_count;
	if (row_count == excess_count)
	{
		reorder_restart_order(reorder);
		reorder_fill_batch(reorder, requested_count, 0);
	}
	return reorder_finish_batch(reorder);
}

/*
 * Returns true if a retry node has an exact result that makes further batches unnecessary.  Rows
 * that tie are returned first, because an incremental sort must receive all of them.
 */
static bool
should_abandon_search(const TopKLoopState *loop)
{
	const RetryFlags *retry = loop->query.retry;
	const ReorderState *reorder = &loop->query.reorder;

	return retry != NULL && retry->should_end_search != NULL && loop->returned_count > 0 &&
		   !loop->is_exact && reorder->source != NULL &&
		   float8_gt(reorder_get_min_bound(reorder), reorder->last_returned.bound.high) &&
		   retry->should_end_search(retry->callback_arg, loop->returned_count);
}

/* Collects the next batch and returns its row count, which is 0 if no rows remain. */
int
topk_collect_batch(TopKScanState *scan)
{
	TopKLoopState *loop = &scan->loop;
	ReorderState *reorder = &loop->query.reorder;
	int requested_count = get_batch_size(loop);

	Assert(requested_count > 0 && reorder->batch.entries == NIL);
	if (should_abandon_search(loop))
	{
		reorder->has_skipped_rows = true;
		return 0;
	}
	if (loop->is_truncated)
		topk_run_exact_scan(scan, loop->has_prefilter && scan->plan.allow_bitmap_scan, 0);
	if (!loop->is_exact && !reorder->reached_threshold)
		while (!run_step(scan, requested_count))
			;
	if (loop->is_truncated)
		requested_count = get_exact_row_count(loop);
	if (reorder->source == NULL)
		reorder_fill_batch(reorder, requested_count, 0);
	if (reorder->skipped_rows != NULL && !reorder->reached_threshold &&
		loop->returned_count < loop->query.limit &&
		list_length(reorder->batch.entries) < requested_count)
		return finish_short_batch(loop, requested_count);
	return reorder_finish_batch(reorder);
}
