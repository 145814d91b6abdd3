/*
 * group_path.c
 *		Creates paths that return groups in order of distance, without reading all rows.
 *
 * Rows arrive nearest first, so the first row of each group has the group's least distance, and
 * the groups first appear in order of that distance.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "planner/planner.h"
#include "platform/compat.h"
#include "topk/fallback.h"
#include "topk/first_row.h"

/* The PlanCustomPath callback.  path's custom_private is the list of its SortGroupClauses. */
static Plan *
create_first_row_plan(PlannerInfo *, RelOptInfo *, CustomPath *path, List *target_list, List *,
					  List *children)
{
	CustomScan *scan =
		planner_create_wrapper_plan(path, target_list, children, &first_row_scan_methods);
	List *columns = NIL;
	List *operators = NIL;
	ListCell *cell;

	foreach (cell, path->custom_private)
	{
		SortGroupClause *clause = lfirst(cell);

		columns =
			lappend_int(columns, get_sortgroupclause_tle(clause, scan->custom_scan_tlist)->resno);
		operators = lappend_oid(operators, clause->eqop);
	}
	scan->custom_private = list_make2(columns, operators);
	return &scan->scan.plan;
}

static const CustomPathMethods first_row_path_methods = {FIRST_ROW_NODE_NAME,
														 create_first_row_plan};

bool
group_is_first_row_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &first_row_path_methods;
}

static Plan *
create_fallback_plan(PlannerInfo *, RelOptInfo *, CustomPath *path, List *target_list, List *,
					 List *children)
{
	return &planner_create_wrapper_plan(path, target_list, children, &fallback_scan_methods)
				->scan.plan;
}

static const CustomPathMethods fallback_path_methods = {FALLBACK_NODE_NAME, create_fallback_plan};

bool
group_is_fallback_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &fallback_path_methods;
}

/* Returns a path that has the order of ordered, and sorts unordered if that is necessary. */
static Path *
create_fallback_path(PlannerInfo *root, Path *ordered, Path *unordered)
{
	CustomPath *path = planner_create_wrapper_path(ordered, &fallback_path_methods);
	PathTarget *target = copy_pathtarget(unordered->pathtarget);

	/* A sort can compute its key only from plain columns. */
	add_new_column_to_pathtarget(target, planner_get_key_expr(linitial(ordered->pathkeys)));
	unordered = (Path *) create_projection_path(root, ordered->parent, unordered, target);
	path->path.parallel_safe &= unordered->parallel_safe;
	path->custom_paths =
		lappend(path->custom_paths,
				create_sort_path(root, ordered->parent, unordered, ordered->pathkeys, -1));
	return &path->path;
}

/* Prefers a path without parallel workers, which would restrict the plan even if never started. */
static Path *
find_unordered_input(const RelOptInfo *input)
{
	Path *path = get_cheapest_parallel_safe_total_inner(input->pathlist);

	return path != NULL ? path : input->cheapest_total_path;
}

/* Returns a path for the first row of each of input's groups. */
static Path *
create_first_row_path(Path *input, List *group_clauses, double group_count)
{
	CustomPath *path = planner_create_wrapper_path(input, &first_row_path_methods);

	path->custom_private = group_clauses;
	path->path.rows = group_count;
	path->path.total_cost += input->rows * list_length(group_clauses) * cpu_operator_cost;
	return &path->path;
}

/* Returns input, whose first key is that of pathkeys, in order of all of them. */
static Path *
complete_order(PlannerInfo *root, RelOptInfo *rel, Path *input, List *pathkeys)
{
	if (list_length(pathkeys) == 1)
		return input;
	return (Path *) create_incremental_sort_path(root, rel, input, pathkeys, 1, -1);
}

static bool
is_ordered_input(Path *path, const RowConsumer *consumer)
{
	return planner_has_first_key(path, consumer->scan_key) && path->param_info == NULL &&
		   (consumer->needs_fallback ? retry_find_topk_path(path) != NULL
									 : retry_has_approximate_scan(path));
}

static Path *
create_aggregate_path(PlannerInfo *root, RelOptInfo *grouped, Path *input, AggStrategy strategy,
					  double group_count)
{
	AggClauseCosts costs = {};

	get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
	return (Path *) create_agg_path(root, grouped, input, grouped->reltarget, strategy,
									AGGSPLIT_SIMPLE, compat_get_group_clauses(root),
									(List *) root->parse->havingQual, &costs, group_count);
}

/*
 * Adds paths for GROUP BY to grouped.  A sorted aggregation needs only that each group's rows be
 * adjacent.  For min(), it receives one row of each group.
 */
void
group_add_aggregate_paths(PlannerInfo *root, const RowConsumer *consumer, const RelOptInfo *input,
						  RelOptInfo *grouped)
{
	List *group_clauses = compat_get_group_clauses(root);
	double group_count =
		estimate_num_groups(root, get_sortgrouplist_exprs(group_clauses, root->processed_tlist),
							input->cheapest_total_path->rows, NULL, NULL);
	ListCell *cell;

	foreach (cell, input->pathlist)
	{
		Path *path = lfirst(cell);

		if (!is_ordered_input(path, consumer))
			continue;
		if (consumer->grouping == GROUPING_FIRST_VALUE)
			path = create_first_row_path(path, group_clauses, group_count);
		else
			path = complete_order(
				root, grouped, path,
				list_union_ptr(list_make1(consumer->scan_key), root->group_pathkeys));
		path = create_aggregate_path(root, grouped, path, AGG_SORTED, group_count);
		path->pathkeys = list_make1(consumer->group_key);
		if (consumer->needs_fallback)
			path = create_fallback_path(root, path,
										create_aggregate_path(root, grouped,
															  find_unordered_input(input),
															  AGG_HASHED, group_count));
		add_path(grouped, path);
	}
}

/* Returns the path that PostgreSQL has for DISTINCT ON. */
static Path *
create_distinct_path(PlannerInfo *root, RelOptInfo *rel, Path *input, double group_count)
{
	Path *sorted = (Path *) create_sort_path(root, rel, input, root->sort_pathkeys, -1);

	return (Path *) compat_create_unique_path(root, rel, sorted,
											  list_length(root->distinct_pathkeys), group_count);
}

/*
 * Adds paths for DISTINCT ON to final.  They are not in the order of the query's ORDER BY, which
 * only selects each group's row: the outer query sorts the result.
 */
void
group_add_distinct_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *final)
{
	List *order = list_copy_tail(root->sort_pathkeys, list_length(root->distinct_pathkeys));
	double group_count = ((const Path *) linitial(final->pathlist))->rows;
	const RelOptInfo *input = planner_find_joined_rel(root);
	ListCell *cell;

	foreach (cell, input->pathlist)
	{
		if (!is_ordered_input(lfirst(cell), consumer))
			continue;

		Path *path = create_first_row_path(complete_order(root, final, lfirst(cell), order),
										   root->parse->distinctClause, group_count);

		if (consumer->result_key != consumer->scan_key)
			path->pathkeys = list_make1(consumer->result_key);
		if (consumer->needs_fallback)
			path = create_fallback_path(
				root, path,
				create_distinct_path(root, final, find_unordered_input(input), group_count));
		add_path(final, (Path *) create_projection_path(root, final, path,
														root->upper_targets[UPPERREL_FINAL]));
	}
}
