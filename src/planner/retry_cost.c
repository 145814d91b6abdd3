/*
 * retry_cost.c
 *		Estimates the costs by which a retry node divides its work between its two inputs.
 *
 * The planner's own costs are mostly those of page reads.  Like topk/cost.c, this file assumes that
 * all pages are cached.  Its constants are profiled times, in operator calls.
 */
#include "postgres.h"

#include <float.h>

#include "optimizer/optimizer.h"

#include "planner/planner.h"

constexpr double SEARCH_SETUP_COST = 1000; /* opening the index, and transforming the query */
constexpr double INDEX_LOOKUP_COST = 40;   /* restarting an index scan, and reading its first row */
constexpr double INPUT_ROW_COST = 4;	   /* reading and testing one row of a join's input */
constexpr double SORTED_ROW_COST = 4;	   /* joining, materializing and sorting one row */

/* The search's cost per row is taken at this many pages, since the race matters only if it is deep.
 */
constexpr double TYPICAL_PAGE_COUNT = 30;

/* Returns true if path reads table through an index, for each row of another relation. */
bool
retry_has_parameterized_scan(const Path *path,
							 const RelOptInfo *table) /* NOLINT(misc-no-recursion) */
{
	const JoinPath *join = (const JoinPath *) path;

	if (IsA(path, MemoizePath))
		return retry_has_parameterized_scan(((const MemoizePath *) path)->subpath, table);
	if (!planner_is_join_path(path))
		return path->parent == table && path->param_info != NULL;
	return retry_has_parameterized_scan(join->outerjoinpath, table) ||
		   retry_has_parameterized_scan(join->innerjoinpath, table);
}

/* Returns the cost of reading once each input of path that has no parameters. */
static Cost
estimate_input_cost(const Path *path) /* NOLINT(misc-no-recursion) */
{
	const RelOptInfo *rel = path->parent;

	if (path->param_info != NULL)
		return 0;
	if (planner_is_join_path(path))
		return estimate_input_cost(((const JoinPath *) path)->outerjoinpath) +
			   estimate_input_cost(((const JoinPath *) path)->innerjoinpath);
	if (path->pathtype == T_SeqScan)
		return (rel->pages * SCAN_PAGE_COST + rel->tuples * INPUT_ROW_COST) * cpu_operator_cost;

	/* The rows of an index scan vary with the size of the join, and count as part of its rows. */
	if (IsA(path, IndexPath) && ((const IndexPath *) path)->indexclauses != NIL)
		return INDEX_LOOKUP_COST * cpu_operator_cost;
	if (IsA(path, IndexPath) || IsA(path, BitmapHeapPath))
		return (INDEX_LOOKUP_COST + path->rows * INPUT_ROW_COST) * cpu_operator_cost;

	/* A node that materializes rel's rows, or makes them distinct, reads its cheapest path. */
	return path != rel->cheapest_total_path ? estimate_input_cost(rel->cheapest_total_path)
											: path->total_cost;
}

/* Returns the cost of joining one row of scan, which is below the nested loop path. */
static Cost
estimate_join_cost(const Path *path, const CustomPath *scan)
{
	Cost cost = 0;

	for (; IsA(path, NestPath); path = ((const JoinPath *) path)->outerjoinpath)
	{
		const Path *inner = ((const JoinPath *) path)->innerjoinpath;

		if (inner == &scan->path)
			break;
		if (inner->param_info != NULL)
			cost += INDEX_LOOKUP_COST * cpu_operator_cost;
		else
			cost += inner->rows * INPUT_ROW_COST * cpu_operator_cost +
					(IsA(inner, MaterialPath) ? 0 : estimate_input_cost(inner));
	}
	return cost;
}

/*
 * Compares ordered_join, which reads a top-k path, with exact_join followed by a sort.  The head
 * start is the cost of the first batch, unless a key source or a threshold may make that the last.
 */
RetryCosts
retry_estimate_costs(Path *ordered_join, const Path *exact_join, double page_size)
{
	const CustomPath *scan = retry_find_topk_path(ordered_join);
	TopKPlan plan = topk_deserialize_plan(linitial(scan->custom_private));
	double page_depth = page_size / plan.estimates.filter_selectivity;
	IndexCost first = planner_cost_index_search(plan.index_oid, &plan.estimates, page_depth);
	IndexCost deep =
		planner_cost_index_search(plan.index_oid, &plan.estimates, TYPICAL_PAGE_COUNT * page_depth);
	Cost unit = (deep.search_cost / TYPICAL_PAGE_COUNT + page_depth * deep.fetch_cost) / page_size +
				estimate_join_cost(ordered_join, scan) + DBL_EPSILON;
	const RelOptInfo *table = scan->path.parent;
	bool has_lookups = retry_has_parameterized_scan(exact_join, table);
	double lookups_per_row = has_lookups ? fmax(table->tuples / table->rows, 1) : 1;
	Cost fixed_cost = estimate_input_cost(exact_join);

	/* A threshold usually rejects nearly all rows, so finding one row may take the whole join. */
	if (plan.threshold_count > 0)
		fixed_cost +=
			first.fetch_cost * (has_lookups ? exact_join->rows * lookups_per_row : table->tuples);
	return (RetryCosts){.scan_row_count = scan->path.rows,
						.head_start_cost =
							plan.has_key_source || plan.threshold_count > 0
								? 0
								: (SEARCH_SETUP_COST * cpu_operator_cost + first.search_cost +
								   page_depth * first.fetch_cost) /
									  unit,
						.fixed_cost = fixed_cost / unit,
						.row_cost = (lookups_per_row * first.fetch_cost + first.distance_cost +
									 SORTED_ROW_COST * cpu_operator_cost) /
									unit};
}
