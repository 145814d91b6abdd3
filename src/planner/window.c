/*
 * window.c
 *		Recognizes windows that need only the first rows, and sorts by the rank in such a window.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/fmgroids.h"

#include "planner/function.h"
#include "planner/planner.h"
#include "platform/compat.h"

/* Returns true if expr is a window function that never decreases from one row to the next. */
static bool
is_rank(const Expr *expr)
{
	Oid function = IsA(expr, WindowFunc) ? ((const WindowFunc *) expr)->winfnoid : InvalidOid;

	return function == F_ROW_NUMBER || function == F_RANK_ || function == F_DENSE_RANK_;
}

static bool
is_nonnegative_constant(const Const *offset)
{
	return IsA(offset, Const) && !offset->constisnull && DatumGetInt32(offset->constvalue) >= 0;
}

/*
 * Returns true if the value of function depends on no later row, apart from the next one and those
 * that tie with the current one.  Sets *reads_peers in the last case.
 */
static bool
reads_only_first_rows(const WindowFunc *function, const WindowClause *window, bool *reads_peers)
{
	switch (function->winfnoid)
	{
		case F_LAG_ANYELEMENT:
		case F_LEAD_ANYELEMENT:
			return true;
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return is_nonnegative_constant(lsecond(function->args));
		case F_FIRST_VALUE:
		case F_LAST_VALUE:
		case F_NTH_VALUE:
			break;
		default:
			if (!function->winagg)
				return is_rank((const Expr *) function);
	}
	*reads_peers |= !(window->frameOptions & FRAMEOPTION_ROWS);
	return window->frameOptions & (FRAMEOPTION_END_CURRENT_ROW | FRAMEOPTION_END_OFFSET_PRECEDING);
}

/*
 * Returns the order that all windows have, if they need only the first rows in that order, and
 * otherwise NIL.
 */
static List *
find_window_order(PlannerInfo *root, bool *reads_peers)
{
	const WindowFuncLists *functions = find_window_functions(
		(Node *) root->processed_tlist, list_length(root->parse->windowClause));
	ListCell *window_cell;

	foreach (window_cell, root->parse->windowClause)
	{
		const WindowClause *window = lfirst(window_cell);
		ListCell *cell;

		foreach (cell, functions->windowFuncs[window->winref])
			if (window->partitionClause != NIL ||
				!equal(
					make_pathkeys_for_sortclauses(root, window->orderClause, root->processed_tlist),
					root->window_pathkeys) ||
				!reads_only_first_rows(lfirst(cell), window, reads_peers))
				return NIL;
	}
	return root->window_pathkeys;
}

/* Returns true if root's window functions are all row_number() OVER (), which accepts any order. */
bool
window_only_numbers_rows(const PlannerInfo *root)
{
	ListCell *cell;

	foreach (cell, root->parse->windowClause)
		if (lfirst_node(WindowClause, cell)->partitionClause != NIL ||
			lfirst_node(WindowClause, cell)->orderClause != NIL)
			return false;
	foreach (cell, pull_var_clause((Node *) root->processed_tlist, PVC_INCLUDE_WINDOWFUNCS |
																	   PVC_RECURSE_AGGREGATES |
																	   PVC_RECURSE_PLACEHOLDERS))
		if (IsA(lfirst(cell), WindowFunc) &&
			lfirst_node(WindowFunc, cell)->winfnoid != F_ROW_NUMBER)
			return false;
	return true;
}

/* Returns true if rows in order of their rank are in order of key, as for 1 / (60 + rank) DESC. */
static bool
has_rank_order(PlannerInfo *root, const PathKey *key)
{
	StepFunction function = function_decompose_expr(&(ExprScope){root}, planner_get_key_expr(key));

	return is_rank(function.argument) && planner_has_default_ordering(key) &&
		   function_get_direction(&function, 1) == (compat_is_descending(key) ? -1 : 1);
}

/* Returns the order of the windows' input that yields consumer's result_key, or NULL. */
PathKey *
window_trace_order(PlannerInfo *root, RowConsumer *consumer)
{
	const List *order = find_window_order(root, &consumer->reads_peers);

	if (order == NIL)
		return NULL;
	return linitial(order) == consumer->result_key || has_rank_order(root, consumer->result_key)
			   ? linitial(order)
			   : NULL;
}

/* Returns path, which is in order of rank, in order of all of the query's sort keys. */
static Path *
sort_ties(PlannerInfo *root, Path *path, const WindowFunc *rank)
{
	if (IsA(rank, WindowFunc) && rank->winfnoid == F_ROW_NUMBER)
	{
		path->pathkeys = root->sort_pathkeys;
		return path;
	}

	Path *sorted =
		(Path *) create_incremental_sort_path(root, path->parent, path, root->sort_pathkeys, 1, -1);

	/* A rank refers to no column, so PostgreSQL estimates that all rows tie. */
	sorted->startup_cost = path->startup_cost;
	return sorted;
}

/* Records that the paths of windowed, the result of the windows, are in order of their rank. */
void
window_set_rank_order(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *windowed)
{
	ListCell *cell;

	if (consumer->result_key == consumer->group_key)
		return;
	foreach (cell, windowed->pathlist)
	{
		Path *path = lfirst(cell);

		path->pathkeys = list_make1(consumer->result_key);

		/* Set-returning functions run later, and add ties and possibly sort keys. */
		if (list_length(root->sort_pathkeys) > 1 && !root->parse->hasTargetSRFs &&
			retry_has_approximate_scan(path))
			lfirst(cell) =
				sort_ties(root, path, (WindowFunc *) planner_get_key_expr(consumer->result_key));
	}
}
