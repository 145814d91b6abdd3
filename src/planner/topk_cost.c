/*
 * topk_cost.c
 *		Estimates the cost of the top-k node, and of the distances that alternative paths compute.
 *
 * The node switches to an exact scan where that is cheaper than searching, so its cost is the
 * lesser of the two.
 */
#include "postgres.h"

#include "access/genam.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "planner/planner.h"
#include "platform/compat.h"

/*
 * The node's exact scan costs this fraction of PostgreSQL's: it needs no full sort, and is
 * avoided if the passing rows are near the query.  Being below 1, it makes the node win ties.
 */
constexpr double EXACT_COST_FRACTION = 0.9;

/*
 * Collects the planner's estimates for index's table, of which row_count rows pass the filter.
 * bitmap is the prefilter, or NULL.
 */
TableEstimates
planner_estimate_table(PlannerInfo *root, const IndexOptInfo *index, const KeyConditions *keys,
					   double row_count, const BitmapHeapPath *bitmap)
{
	const RelOptInfo *table = index->rel;
	TableEstimates estimates = {
		.row_count = table->tuples,
		.page_count = table->pages,
		.key_selectivity = keys->selectivity,
		.group_count = keys->group_count,
		.filter_selectivity = fmin(row_count / clamp_row_est(index->tuples * keys->selectivity), 1),
		.bitmap_selectivity = 1};
	Cost unused;

	if (cpu_operator_cost > 0)
		estimates.filter_operator_calls = table->baserestrictcost.per_tuple / cpu_operator_cost;
	if (index->indexkeys[0] > 0)
		estimates.stored_vector_width = get_attavgwidth(planner_rt_fetch(table->relid, root)->relid,
														(AttrNumber) index->indexkeys[0]);
	if (bitmap != NULL)
		cost_bitmap_tree_node(bitmap->bitmapqual, &unused, &estimates.bitmap_selectivity);
	return estimates;
}

/* Returns the number of distinct values of exprs in the whole of index's table. */
double
planner_estimate_distinct_count(PlannerInfo *root, const IndexOptInfo *index, List *exprs)
{
	RelOptInfo *table = index->rel;
	double row_count = table->rows;
	double distinct_count;

	/* estimate_num_groups() would apply the selectivity of the table's whole filter. */
	table->rows = table->tuples;
	distinct_count = estimate_num_groups(root, exprs, clamp_row_est(index->tuples), NULL, NULL);
	table->rows = row_count;
	return distinct_count;
}

static bool
has_parameter(Node *node, void *context) /* NOLINT(misc-no-recursion) */
{
	return node != NULL &&
		   (IsA(node, Param) || compat_expression_walker(node, has_parameter, context));
}

/* Returns true if table's filter has a value that can change after planning, such as a tenant. */
static bool
has_variable_filter(const RelOptInfo *table)
{
	Node *filter = (Node *) extract_actual_clauses(table->baserestrictinfo, false);

	return has_parameter(filter, NULL) || contain_mutable_functions(filter);
}

/*
 * Returns the cost of table's cheapest scan.  If the filter is variable, the node takes that cost
 * and so replaces that scan, which cannot change its strategy if the estimate is wrong.
 */
static Cost
get_cheapest_scan_cost(const RelOptInfo *table)
{
	Cost cost = INFINITY;
	ListCell *cell;

	foreach (cell, table->pathlist)
		if (((const Path *) lfirst(cell))->param_info == NULL)
			cost = fmin(cost, ((const Path *) lfirst(cell))->total_cost);
	return cost;
}

/* Returns PostgreSQL's cost for the heap reads of an exact scan; infinite if none is permitted. */
static Cost
estimate_heap_read_cost(PlannerInfo *root, const CustomPath *path, const TopKPlan *plan)
{
	Cost cost = INFINITY;

	if (plan->allow_table_scan)
		cost = create_seqscan_path(root, path->path.parent, NULL, 0)->total_cost;
	if (plan->allow_bitmap_scan)
		cost = fmin(cost, ((Path *) linitial(path->custom_paths))->total_cost);
	if (plan->allow_bitmap_scan && has_variable_filter(path->path.parent))
		cost = fmin(cost, get_cheapest_scan_cost(path->path.parent));
	return cost;
}

/*
 * Returns the costs of finding the depth nearest rows, from the index's calibration.  The planner
 * has locked the index.
 */
IndexCost
planner_cost_index_search(Oid index_oid, const TableEstimates *estimates, double depth)
{
	Relation index = index_open(index_oid, NoLock);
	OpenIndex open_index;
	GroupSelection groups;
	TopKCosts costs;
	IndexCost index_cost;

	engine_open_index(&open_index, (IndexFile){index, .is_for_estimates = true});
	groups = (GroupSelection){.is_restricted = true,
							  .is_listed = true,
							  .node_count = estimates->key_selectivity *
											open_index.storage.meta.tuning.node_count,
							  .group_count = (size_t) estimates->group_count};
	costs = topk_initialize_costs(&open_index, groups.group_count > 0 ? &groups : NULL, estimates);
	index_cost = (IndexCost){topk_cost_index_search(&costs, depth) * cpu_operator_cost,
							 topk_cost_heap_fetch(&costs) * cpu_operator_cost,
							 costs.distance_cost * cpu_operator_cost};
	engine_close_index(&open_index);
	index_close(index, NoLock);
	return index_cost;
}

static bool
has_one_table(const PlannerInfo *root)
{
	return bms_membership(root->all_baserels) == BMS_SINGLETON;
}

/*
 * Returns false if a join or a sort may use the path as an unordered input, for which the node
 * reads every row.
 */
static bool
is_always_read_in_order(const PlannerInfo *root, const RowConsumer *consumer)
{
	return has_one_table(root) && list_length(root->query_pathkeys) == 1 &&
		   linitial(root->query_pathkeys) == consumer->scan_key;
}

/*
 * Returns the expected number of rows in the first batch: the LIMIT of limit_root, which may be
 * NULL, without its OFFSET.
 */
double
planner_estimate_page_size(PlannerInfo *limit_root)
{
	if (limit_root == NULL)
		return DEFAULT_SCAN_K;

	const Const *count =
		(Const *) estimate_expression_value(limit_root, limit_root->parse->limitCount);

	return IsA(count, Const) && !count->constisnull
			   ? fmax((double) DatumGetInt64(count->constvalue), 1)
			   : DEFAULT_SCAN_K;
}

/* Sets path's costs; the startup cost is that of the first batch. */
void
planner_cost_topk_path(PlannerInfo *root, const RowConsumer *consumer, CustomPath *path)
{
	TopKPlan plan = topk_deserialize_plan(linitial(path->custom_private));
	double rows = path->path.rows;
	double page_size = planner_estimate_page_size(consumer->limit_root);
	double batch = fmin(page_size, rows);
	double depth = batch / plan.estimates.filter_selectivity;
	IndexCost index_cost = planner_cost_index_search(plan.index_oid, &plan.estimates, depth);
	Cost exact = estimate_heap_read_cost(root, path, &plan) + rows * index_cost.distance_cost;
	Cost search = index_cost.search_cost + depth * index_cost.fetch_cost;

	/* Later batches have the first one's cost per row, up to the cost of an exact scan. */
	path->path.startup_cost = fmin(search, EXACT_COST_FRACTION * exact);
	path->path.total_cost = fmin(search * rows / batch, EXACT_COST_FRACTION * exact);
	if (!is_always_read_in_order(root, consumer) && isfinite(exact))
		path->path.total_cost = exact + rows * cpu_tuple_cost;
	if (plan.has_key_source)
	{
		path->path.startup_cost += ((const Path *) llast(path->custom_paths))->total_cost;
		path->path.total_cost += ((const Path *) llast(path->custom_paths))->total_cost;
	}
	path->custom_private =
		lappend(path->custom_private, makeFloat(psprintf("%g", index_cost.distance_cost)));
}

/*
 * Adds the cost of one distance per row to the unsorted paths of topk's table, for which PostgreSQL
 * counts only the operator's fixed cost.  In a join, the number of rows that reach the sort is not
 * known here, so only a threshold causes this cost.
 */
void
planner_add_distance_costs(PlannerInfo *root, const CustomPath *topk)
{
	const RelOptInfo *table = topk->path.parent;
	Cost distance = floatVal(llast(topk->custom_private));
	ListCell *cell;

	if (!has_one_table(root) &&
		topk_deserialize_plan(linitial(topk->custom_private)).threshold_count == 0)
		return;
	foreach (cell, list_concat_copy(table->pathlist, table->partial_pathlist))
	{
		Path *path = lfirst(cell);

		if (!list_member_ptr(path->pathkeys, linitial(topk->path.pathkeys)))
			path->total_cost += path->rows * distance;
	}
}
