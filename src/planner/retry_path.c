/*
 * retry_path.c
 *		Inserts the retry node above the part of a plan that can reject an approximate scan's rows.
 *
 * Where it cannot be inserted, scan/limit.c makes the scan exact.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "planner/function.h"
#include "planner/planner.h"
#include "platform/compat.h"
#include "scan/limit.h"
#include "topk/retry.h"

/*
 * An exact join that looks up the table's rows in an index is preferred up to this multiple of the
 * cheapest one's cost, which is about the ratio if it selects all rows.
 */
constexpr double MAX_INDEXED_JOIN_COST_RATIO = 10;

/* In operator calls, as in PostgreSQL's make_sort_input_target(). */
constexpr double MAX_SORTED_EXPRESSION_COST = 10;

/* Copies of two paths of a join.  Later stages of planning free some paths of its list. */
typedef struct SavedJoins
{
	Path *exact;   /* unordered */
	Path *ordered; /* over a top-k path, or NULL */
} SavedJoins;

static Plan *
create_retry_plan(PlannerInfo *, RelOptInfo *, CustomPath *path, List *target_list, List *,
				  List *children)
{
	CustomScan *scan =
		planner_create_wrapper_plan(path, target_list, children, &retry_scan_methods);

	scan->custom_private = path->custom_private;
	return &scan->scan.plan;
}

static const CustomPathMethods retry_path_methods = {RETRY_NODE_NAME, create_retry_plan};

static bool
is_retry_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &retry_path_methods;
}

/* Returns true if join has the order of its inner scan. */
static bool
has_ordered_inner_scan(const JoinPath *join)
{
	return topk_is_own_path(join->innerjoinpath) &&
		   (((const CustomPath *) join->innerjoinpath)->flags & SCAN_ORDERS_JOIN);
}

/* Returns the address of path's input if path can stay above a retry node, and otherwise NULL. */
static Path **
get_passed_input(Path *path)
{
	switch (nodeTag(path))
	{
		case T_IncrementalSortPath:
			return &((IncrementalSortPath *) path)->spath.subpath;
		case T_LimitPath:
			return &((LimitPath *) path)->subpath;
		case T_LockRowsPath:
			return &((LockRowsPath *) path)->subpath;
		case T_ProjectionPath:
			return &((ProjectionPath *) path)->subpath;
		case T_WindowAggPath:
			return &((WindowAggPath *) path)->subpath;
		default:
			return NULL;
	}
}

/* Returns the one input whose order path keeps, or NULL. */
static Path *
get_ordered_input(Path *path)
{
	const JoinPath *join = (JoinPath *) path;

	if (get_passed_input(path) != NULL)
		return *get_passed_input(path);
	if (is_retry_path(path) || group_is_first_row_path(path) || group_is_fallback_path(path))
		return linitial(((CustomPath *) path)->custom_paths);
	switch (nodeTag(path))
	{
		case T_AggPath:
			return ((AggPath *) path)->aggstrategy == AGG_SORTED ? ((AggPath *) path)->subpath
																 : NULL;
		case T_GroupPath:
			return ((GroupPath *) path)->subpath;
		case T_NestPath:
			return has_ordered_inner_scan(join) ? join->innerjoinpath : join->outerjoinpath;
		case T_ProjectSetPath:
			return ((ProjectSetPath *) path)->subpath;
		case T_SubqueryScanPath:
			return scan_limit_is_present(path->parent->subroot->parse->limitCount)
					   ? NULL
					   : ((SubqueryScanPath *) path)->subpath;
		default:
			return path->pathtype == T_Unique ? compat_get_unique_input(path) : NULL;
	}
}

/* Returns true if path, which has an ordered input, can return fewer rows than that. */
static bool
can_reject_rows(Path *path)
{
	if (IsA(path, NestPath))
		return !has_ordered_inner_scan((JoinPath *) path) ||
			   ((JoinPath *) path)->joinrestrictinfo != NIL;
	if (IsA(path, SubqueryScanPath))
		return path->parent->baserestrictinfo != NIL || path->param_info != NULL;
	return get_passed_input(path) == NULL && !is_retry_path(path);
}

/* Returns the inputs that path merges or concatenates. */
static List *
get_appended_inputs(Path *path)
{
	if (IsA(path, AppendPath))
		return ((AppendPath *) path)->subpaths;
	if (IsA(path, MergeAppendPath))
		return ((MergeAppendPath *) path)->subpaths;
	if (IsA(path, CustomPath))
		return ((CustomPath *) path)->custom_paths;
	return NIL;
}

/*
 * Returns true if path reads an approximate scan in order, and can reject its rows.  The
 * top-k node filters before it returns a batch, but a plain index scan returns even dead rows.
 */
static bool
needs_retry(Path *path, bool is_filtered) /* NOLINT(misc-no-recursion) */
{
	ListCell *cell;

	check_stack_depth();
	if (topk_is_own_path(path))
		return is_filtered;
	if (planner_is_index_scan_path(path))
		return true;
	if (is_retry_path(path) && !is_filtered)
		return false;
	if (get_ordered_input(path) != NULL)
		return needs_retry(get_ordered_input(path), is_filtered || can_reject_rows(path));
	foreach (cell, get_appended_inputs(path))
		if (needs_retry(lfirst(cell), is_filtered))
			return true;
	return false;
}

/* Returns true if path reads an approximate scan in order. */
bool
retry_has_approximate_scan(Path *path)
{
	return needs_retry(path, true);
}

/* Returns the top-k path whose order path keeps, or NULL if there is not exactly one. */
CustomPath *
retry_find_topk_path(Path *path)
{
	while (path != NULL && !topk_is_own_path(path))
		path = get_ordered_input(path);
	return (CustomPath *) path;
}

/*
 * A second run must not show a row to a volatile function again; CTEs and initplans keep their
 * results.  EXPLAIN cannot print a window function in a custom scan's target list.
 */
static bool
can_retry(PlannerInfo *root, const Path *path)
{
	Query repeated = *root->parse;

	repeated.targetList = path->pathtarget->exprs;
	repeated.cteList = NIL;
	return !planner_is_volatile_expression(root, (Node *) &repeated) &&
		   !contain_window_function((Node *) repeated.targetList);
}

/* Returns a copy of the top node of path, or NULL if path is NULL. */
static Path *
copy_join_path(const Path *path)
{
	if (path == NULL)
		return NULL;

	size_t size = IsA(path, NestPath)	? sizeof(NestPath)
				  : IsA(path, HashPath) ? sizeof(HashPath)
										: sizeof(MergePath);

	return memcpy(palloc(size), path, size);
}

/* Returns the path of joined over a top-k path that is cheapest for the first page, or NULL. */
static Path *
find_ordered_join(const RowConsumer *consumer, const RelOptInfo *joined)
{
	double fraction = planner_estimate_page_size(consumer->limit_root) / fmax(joined->rows, 1);
	Path *best = NULL;
	ListCell *cell;

	foreach (cell, joined->pathlist)
	{
		Path *path = lfirst(cell);

		if (IsA(path, NestPath) && path->param_info == NULL &&
			planner_has_first_key(path, consumer->scan_key) && retry_find_topk_path(path) != NULL &&
			(best == NULL || compare_fractional_path_costs(path, best, fraction) < 0))
			best = path;
	}
	return best;
}

/*
 * Returns an unordered path of joined, or NULL.  It wins the race only if the join is small, and
 * should then look up table's rows in an index, whatever the estimate.
 */
static Path *
find_exact_join(const RowConsumer *consumer, const RelOptInfo *joined, const RelOptInfo *table)
{
	Path *cheapest = NULL;
	ListCell *cell;

	foreach (cell, joined->pathlist)
	{
		Path *path = lfirst(cell);

		if (!planner_is_join_path(path) || path->param_info != NULL ||
			planner_has_first_key(path, consumer->scan_key))
			continue;
		if (cheapest == NULL)
			cheapest = path;
		if (retry_has_parameterized_scan(path, table) &&
			path->total_cost <= MAX_INDEXED_JOIN_COST_RATIO * cheapest->total_cost)
			return path;
	}
	return cheapest;
}

/*
 * If joined is the join of all tables, stores its SavedJoins in fdw_private, which no foreign table
 * uses there.
 */
void
retry_save_joins(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *joined)
{
	if (!bms_is_subset(root->all_baserels, joined->relids) || !planner_reads_only_tables(root))
		return;

	Path *ordered = find_ordered_join(consumer, joined);
	Path *exact = find_exact_join(
		consumer, joined, ordered != NULL ? retry_find_topk_path(ordered)->path.parent : NULL);

	if (exact == NULL)
		return;
	if (joined->fdw_private == NULL)
		joined->fdw_private = palloc(sizeof(SavedJoins));
	*(SavedJoins *) joined->fdw_private =
		(SavedJoins){copy_join_path(exact), copy_join_path(ordered)};
}

/*
 * Returns true if scan's sort key is rounded.  The search must then not be abandoned: an
 * incremental sort would take the tied rows that it has read so far for all of them.
 */
static bool
has_rounded_key(PlannerInfo *root, const CustomPath *scan)
{
	StepFunction function =
		function_decompose_expr(&(ExprScope){root, PATH_REQ_OUTER(&scan->path)},
								list_nth(lsecond(scan->custom_private), TOPK_EXPR_SORT_KEY));

	return function_has_rounding_step(&function);
}

static bool
has_hashed_subplan(Node *node, void *context) /* NOLINT(misc-no-recursion) */
{
	return node != NULL && ((IsA(node, SubPlan) && ((const SubPlan *) node)->useHashTable) ||
							compat_expression_walker(node, has_hashed_subplan, context));
}

/*
 * Returns true if root's query has a hashed subplan that can depend on an outer query.  Only the
 * first of two interleaved inputs to evaluate it would notice that its parameters have changed.
 */
static bool
has_correlated_hash_table(PlannerInfo *root)
{
	for (const PlannerInfo *outer = root->parent_root; outer != NULL; outer = outer->parent_root)
		if (outer->plan_params != NIL || outer->hasRecursion)
			return compat_query_walker(root->parse, has_hashed_subplan, NULL, 0);
	return false;
}

/* Returns the path that can race with join, if that is a join over a top-k path, or else NULL. */
static Path *
get_racing_join(PlannerInfo *root, Path *join, bool is_parallel_safe)
{
	if (!IsA(join, NestPath) || !planner_reads_only_tables(root) ||
		join->parent->fdw_private == NULL || filter_strategy != STRATEGY_AUTO || !enable_sort)
		return NULL;

	Path *exact = ((const SavedJoins *) join->parent->fdw_private)->exact;
	const CustomPath *scan = retry_find_topk_path(join);

	if (scan == NULL || has_rounded_key(root, scan) || has_correlated_hash_table(root) ||
		(is_parallel_safe && !exact->parallel_safe))
		return NULL;
	return exact;
}

static Path *
project_join(PlannerInfo *root, Path *join, PathTarget *target)
{
	return (Path *) create_projection_path(root, join->parent, join, target);
}

/* If retry reads a join over a top-k path, adds the plan that joins first and sorts afterward. */
static void
add_exact_input(PlannerInfo *root, const RowConsumer *consumer, CustomPath *retry)
{
	Path *input = linitial(retry->custom_paths);
	Path *join = input;

	while (get_passed_input(join) != NULL || is_retry_path(join))
		join = get_ordered_input(join);

	Path *exact = get_racing_join(root, join, input->parallel_safe);

	if (exact == NULL)
		return;

	RetryCosts costs =
		retry_estimate_costs(join, exact, planner_estimate_page_size(consumer->limit_root));

	exact = (Path *) compat_create_material_path(join->parent,
												 project_join(root, exact, input->pathtarget));
	retry->custom_paths = lappend(retry->custom_paths,
								  create_sort_path(root, join->parent, exact, input->pathkeys, -1));
	retry->custom_private = retry_serialize_costs(&costs);
}

/* Returns the address of the path below those that can stay above a retry node. */
static Path **
find_lowest_input(Path **path)
{
	while (get_passed_input(*path) != NULL)
		path = get_passed_input(*path);
	return path;
}

/* Returns true if PostgreSQL would compute some expression of target only after a sort. */
static bool
has_expensive_output(PlannerInfo *root, const PathTarget *target)
{
	ListCell *cell;

	foreach (cell, target->exprs)
	{
		QualCost cost;

		cost_qual_eval_node(&cost, lfirst(cell), root);
		if (get_pathtarget_sortgroupref(target, foreach_current_index(cell)) == 0 &&
			cost.per_tuple > MAX_SORTED_EXPRESSION_COST * cpu_operator_cost)
			return true;
	}
	return false;
}

/*
 * Returns the address of the path that a retry node should read.  If that is a join with a race, it
 * includes the join's projection, so that the second input sorts distances and not whole vectors.
 */
static Path **
find_retried_input(PlannerInfo *root, Path **path)
{
	for (; get_passed_input(*path) != NULL; path = get_passed_input(*path))
		if (IsA(*path, ProjectionPath) &&
			get_racing_join(root, *get_passed_input(*path), (*path)->parallel_safe) != NULL &&
			can_retry(root, *path) && !has_expensive_output(root, (*path)->pathtarget))
			break;
	return path;
}

/* Inserts a retry node at path if it is needed and possible.  Returns it, or NULL. */
static CustomPath *
insert_retry_node(PlannerInfo *root, Path **path, bool is_filtered)
{
	if (is_retry_path(*path) || !needs_retry(*path, is_filtered) || !can_retry(root, *path))
		return NULL;
	*path = &planner_create_wrapper_path(*path, &retry_path_methods)->path;
	return (CustomPath *) *path;
}

/*
 * Other paths may share the one that is modified, and the node does not change their results.
 *
 * A paginated scan skips rows.  The top-k node completes the last page if nothing sorts or merges
 * its rows.  Otherwise a retry node does, which must then be above the incremental sort.  One
 * below that sort only counts the join's rows.
 */
static void
insert_retry_path(PlannerInfo *root, const RowConsumer *consumer, Path **path)
{
	bool has_offset = consumer->limit_root->parse->limitOffset != NULL;
	Path **lowest = find_retried_input(root, path);

	while (path != lowest && !IsA(*path, IncrementalSortPath))
		path = get_passed_input(*path);

	bool has_upper_node = has_offset && path != lowest && can_retry(root, *path);
	CustomPath *retry = insert_retry_node(root, lowest,
										  has_offset && !has_upper_node &&
											  !(path == lowest && topk_is_own_path(*path)));

	if (has_upper_node)
		retry = insert_retry_node(root, path, true);
	if (retry != NULL)
		add_exact_input(root, consumer, retry);
}

/*
 * Returns true if the ordered join should replace sort, which the planner prefers.  The join may be
 * far larger than estimated, and if it is not, a race costs little.  Without a LIMIT, no race is
 * possible, but a threshold is likely to end the search early.
 */
static bool
should_replace_sort(PlannerInfo *root, const RowConsumer *consumer, const Path *sort, Path *join)
{
	if (!enable_nestloop || (list_length(sort->pathkeys) > 1 && !enable_incremental_sort) ||
		(sort->parallel_safe && !join->parallel_safe))
		return false;
	if (consumer->is_client && root->parent_root == NULL)
		return topk_deserialize_plan(linitial(retry_find_topk_path(join)->custom_private))
				   .threshold_count > 0;
	return consumer->limit_root == root &&
		   get_racing_join(root, join, join->parallel_safe) != NULL && can_retry(root, sort) &&
		   needs_retry(join, false);
}

/* If *path sorts a join, may replace it with the join over a top-k path. */
static void
replace_sorted_join(PlannerInfo *root, const RowConsumer *consumer, Path **path)
{
	if (!IsA(*path, SortPath) || !planner_has_first_key(*path, consumer->scan_key))
		return;

	const Path *sort = *path;
	Path *join = ((SortPath *) *path)->subpath;

	if (IsA(join, ProjectionPath))
		join = ((ProjectionPath *) join)->subpath;
	if (!planner_is_join_path(join) || join->parent->fdw_private == NULL ||
		!planner_reads_only_tables(root))
		return;
	join = ((const SavedJoins *) join->parent->fdw_private)->ordered;
	if (join == NULL || !should_replace_sort(root, consumer, sort, join))
		return;
	*path = project_join(root, join, sort->pathtarget);
	if (list_length(sort->pathkeys) > 1)
		*path =
			(Path *) create_incremental_sort_path(root, sort->parent, *path, sort->pathkeys, 1, -1);
}

void
retry_insert_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *final)
{
	ListCell *cell;

	foreach (cell, final->pathlist)
	{
		replace_sorted_join(root, consumer, find_lowest_input((Path **) &lfirst(cell)));
		if (consumer->limit_root != NULL)
			insert_retry_path(root, consumer, (Path **) &lfirst(cell));
	}
}

/*
 * For a query with an OFFSET and an approximate path, keeps only the path that is cheapest for the
 * first page.  A later page with another plan could repeat rows.
 */
void
retry_choose_first_page_path(const RowConsumer *consumer, RelOptInfo *sorted)
{
	if (consumer->limit_root == NULL || consumer->limit_root->parse->limitOffset == NULL)
		return;

	double page_size = planner_estimate_page_size(consumer->limit_root);
	Path *best = linitial(sorted->pathlist);
	bool has_approximate_path = false;
	ListCell *cell;

	foreach (cell, sorted->pathlist)
	{
		Path *path = lfirst(cell);

		has_approximate_path |= retry_has_approximate_scan(path);
		if (compare_fractional_path_costs(path, best, page_size / fmax(path->rows, 1)) < 0)
			best = path;
	}
	if (has_approximate_path)
		sorted->pathlist = list_make1(best);
}
