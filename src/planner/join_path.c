/*
 * join_path.c
 *		Creates the nested loops over a top-k path that PostgreSQL does not consider.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/memutils.h"

#include "planner/key_match.h"
#include "planner/planner.h"
#include "platform/compat.h"

/* An index lookup that costs more than this many random page reads is not selective enough. */
constexpr double MAX_LOOKUP_PAGES = 3;

static bool has_at_most_one_row(PlannerInfo *root, RelOptInfo *rel);

/* Returns true if root's query, which has been planned, cannot return two rows. */
static bool
returns_at_most_one_row(PlannerInfo *root) /* NOLINT(misc-no-recursion) */
{
	const Query *query = root->parse;
	const Const *count = (Const *) query->limitCount;

	if (count != NULL && IsA(count, Const) && !count->constisnull &&
		DatumGetInt64(count->constvalue) <= 1 && query->limitOption != LIMIT_OPTION_WITH_TIES)
		return true;
	if (query->commandType != CMD_SELECT || query->setOperations != NULL || query->hasTargetSRFs ||
		query->groupingSets != NIL || root->join_info_list != NIL)
		return false;
	if (query->hasAggs && query->groupClause == NIL)
		return true;
	for (int relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		RelOptInfo *rel = root->simple_rel_array[relid];

		if (rel != NULL && rel->reloptkind == RELOPT_BASEREL && !has_at_most_one_row(root, rel))
			return false;
	}
	return true;
}

/* Returns the planner state of the CTE that entry refers to. */
static PlannerInfo *
find_cte_root(PlannerInfo *root, const RangeTblEntry *entry)
{
	ListCell *cell;

	for (Index level = 0; level < entry->ctelevelsup; level++)
		root = root->parent_root;
	foreach (cell, root->parse->cteList)
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, entry->ctename) == 0)
			return list_nth(root->glob->subroots,
							list_nth_int(root->cte_plan_ids, foreach_current_index(cell)) - 1);
	elog(ERROR, "could not find CTE \"%s\"", entry->ctename);
}

/* Returns true if the base relation rel cannot have two rows, whatever the estimate. */
static bool
has_at_most_one_row(PlannerInfo *root, RelOptInfo *rel) /* NOLINT(misc-no-recursion) */
{
	const RangeTblEntry *entry = root->simple_rte_array[rel->relid];

	check_stack_depth();
	switch (rel->rtekind)
	{
		case RTE_RELATION:
			return compat_has_unique_restriction(root, rel);
		case RTE_SUBQUERY:
			return rel->subroot != NULL && returns_at_most_one_row(rel->subroot);
		case RTE_CTE:
			return !entry->self_reference && returns_at_most_one_row(find_cte_root(root, entry));
		case RTE_FUNCTION:
			return !expression_returns_set((Node *) entry->functions);
		default:
			return rel->rtekind == RTE_RESULT;
	}
}

static void
add_nested_loop(PlannerInfo *root, const JoinInput *join, Path *outer, Path *inner, PathKey *key)
{
	JoinCostWorkspace workspace;

	if (outer->param_info != NULL || !bms_is_subset(PATH_REQ_OUTER(inner), join->outer->relids))
		return;
	compat_cost_nested_loop(root, &workspace, join->type, outer, inner, join->extra);
	add_path(join->result, (Path *) create_nestloop_path(
							   root, join->result, join->type, &workspace, join->extra, outer,
							   inner, join->extra->restrictlist, list_make1(key), NULL));
}

/*
 * Adds joins in which the outer relation's one row supplies the query vector or a key.  They have
 * the order of their inner scan.
 */
static void
add_inner_scan_paths(PlannerInfo *root, const RowConsumer *consumer, const JoinInput *join)
{
	ListCell *cell;

	if (join->type != JOIN_INNER || join->outer->reloptkind != RELOPT_BASEREL ||
		join->inner->reloptkind != RELOPT_BASEREL || !planner_has_vector_index(join->inner) ||
		(!bms_overlap(consumer->scan_key->pk_eclass->ec_relids, join->outer->relids) &&
		 !planner_has_key_condition(&(ExprScope){root, join->outer->relids}, join->inner,
									join->extra->restrictlist)) ||
		!has_at_most_one_row(root, join->outer))
		return;

	/* The table caches this, and the genetic optimizer resets the current memory context. */
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(join->inner));

	get_baserel_parampathinfo(root, join->inner, bms_copy(join->outer->relids));
	MemoryContextSwitchTo(caller);
	foreach (cell, topk_create_paths(root, consumer, join->inner, join->outer->relids, NULL))
		add_nested_loop(root, join, join->outer->cheapest_total_path, lfirst(cell),
						consumer->scan_key);
}

/* Adds the nested loops whose outer input is outer, which has the order of key. */
static void
add_ordered_loops(PlannerInfo *root, const JoinInput *join, Path *outer, PathKey *key)
{
	ListCell *cell;

	foreach (cell, join->inner->cheapest_parameterized_paths)
		add_nested_loop(root, join, outer, lfirst(cell), key);
}

/* Returns true if a second scan by rel's cheapest path is certain to return the same rows. */
static bool
can_scan_twice(PlannerInfo *root, const RelOptInfo *rel)
{
	for (int relid = -1; (relid = bms_next_member(rel->relids, relid)) >= 0;)
		if (root->simple_rte_array[relid]->tablesample != NULL)
			return false;
	return rel->cheapest_total_path->param_info == NULL && planner_reads_only_tables(root) &&
		   !retry_has_approximate_scan(rel->cheapest_total_path) &&
		   !planner_is_volatile_expression(root, (Node *) root->parse);
}

/* Adds joins whose outer scan reads only the groups of the keys that the inner relation has. */
static void
add_key_source_paths(PlannerInfo *root, const RowConsumer *consumer, const JoinInput *join)
{
	ListCell *cell;

	if ((join->type != JOIN_INNER && join->type != JOIN_SEMI) ||
		join->outer->reloptkind != RELOPT_BASEREL ||
		!planner_has_key_condition(&(ExprScope){root, join->inner->relids}, join->outer,
								   join->extra->restrictlist) ||
		!can_scan_twice(root, join->inner))
		return;
	foreach (cell, topk_create_paths(root, consumer, join->outer, NULL, join))
	{
		add_ordered_loops(root, join, lfirst(cell), consumer->scan_key);
		if (enable_material)
			add_nested_loop(
				root, join, lfirst(cell),
				(Path *) compat_create_material_path(join->inner, join->inner->cheapest_total_path),
				consumer->scan_key);
	}
}

/*
 * Adds joins that keep the order of their outer path.  PostgreSQL discards an order for which the
 * query's own clauses have no use.
 */
static void
add_outer_scan_paths(PlannerInfo *root, const RowConsumer *consumer, const JoinInput *join)
{
	ListCell *outer;

	if ((join->type != JOIN_INNER && join->type != JOIN_LEFT && join->type != JOIN_SEMI &&
		 join->type != JOIN_ANTI) ||
		truncate_useless_pathkeys(root, join->result, list_make1(consumer->scan_key)) != NIL)
		return;
	foreach (outer, join->outer->pathlist)
		if (planner_has_first_key(lfirst(outer), consumer->scan_key))
			add_ordered_loops(root, join, lfirst(outer), consumer->scan_key);
}

/*
 * If loop rescans all rows that pass the filter of its inner table, makes it look up each outer row
 * in an index instead.  That adds little to the cost of a search, whereas the filter may pass far
 * more rows than estimated.  The join keeps its clauses, so those of the lookup run twice.
 */
static void
use_inner_lookups(PlannerInfo *root, JoinPath *loop)
{
	const Path *inner = IsA(loop->innerjoinpath, MaterialPath)
							? ((MaterialPath *) loop->innerjoinpath)->subpath
							: loop->innerjoinpath;
	const RelOptInfo *table = inner->parent;
	ListCell *cell;

	if (inner != table->cheapest_total_path || table->baserestrictinfo == NIL)
		return;
	foreach (cell, table->cheapest_parameterized_paths)
	{
		Path *lookup = lfirst(cell);

		if (IsA(lookup, IndexPath) && lookup->param_info != NULL &&
			lookup->total_cost <= MAX_LOOKUP_PAGES * random_page_cost &&
			bms_is_subset(PATH_REQ_OUTER(lookup), loop->outerjoinpath->parent->relids) &&
			(lookup->parallel_safe || !loop->path.parallel_safe) &&
			!planner_is_volatile_expression(root, (Node *) lookup->param_info->ppi_clauses))
			loop->innerjoinpath = lookup;
	}
}

void
join_add_ordered_paths(PlannerInfo *root, const RowConsumer *consumer, const JoinInput *join)
{
	ListCell *cell;

	if (join->result->reloptkind != RELOPT_JOINREL || !bms_is_empty(join->result->lateral_relids))
		return;
	add_inner_scan_paths(root, consumer, join);
	add_key_source_paths(root, consumer, join);
	add_outer_scan_paths(root, consumer, join);
	foreach (cell, join->result->pathlist)
		if (IsA(lfirst(cell), NestPath) &&
			planner_has_first_key(lfirst(cell), consumer->scan_key) &&
			retry_has_approximate_scan(((JoinPath *) lfirst(cell))->outerjoinpath))
			use_inner_lookups(root, lfirst(cell));
}
