/*
 * forced_index.c
 *		Hides alternative indexes from the planner, and checks which indexes a plan uses.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/plancache.h"

#include "functions/forced_index.h"
#include "platform/compat.h"
#include "topk/plan.h"

static CompatRelationHook previous_hook;

/* NIL except during forced_index_make_plan(). */
static const List *forced_index_oids;

/* Planner hook that removes the top-level query's other indexes that can order by distance. */
static void
hide_alternative_indexes(COMPAT_RELATION_HOOK_PARAMETERS(root, relation))
{
	ListCell *cell;

	if (previous_hook != NULL)
		previous_hook(COMPAT_RELATION_HOOK_ARGUMENTS(root, relation));
	if (forced_index_oids == NIL || root->query_level > 1)
		return;
	foreach (cell, relation->indexlist)
	{
		const IndexOptInfo *index = lfirst(cell);

		if (index->amcanorderbyop && !list_member_oid(forced_index_oids, index->indexoid))
			relation->indexlist = foreach_delete_current(relation->indexlist, cell);
	}
}

void
forced_index_install_hook(void)
{
	Assert(compat_relation_hook != hide_alternative_indexes);
	previous_hook = compat_relation_hook;
	compat_relation_hook = hide_alternative_indexes;
}

/* Return true if every scan that determines the order of plan's rows uses one of index_oids. */
static bool
is_ordered_by(const Plan *plan, const List *index_oids) /* NOLINT(misc-no-recursion) */
{
	List *subplans = NIL;
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return false;
	if (IsA(plan, IndexScan))
		return ((const IndexScan *) plan)->indexorderby != NIL &&
			   list_member_oid(index_oids, ((const IndexScan *) plan)->indexid);
	if (IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &topk_scan_methods)
		return list_member_oid(
			index_oids,
			topk_deserialize_plan(((const CustomScan *) plan)->custom_private).index_oid);
	if (IsA(plan, MergeAppend))
		subplans = ((const MergeAppend *) plan)->mergeplans;
	else if (IsA(plan, Append))
		subplans = ((const Append *) plan)->appendplans;
	else if (IsA(plan, CustomScan) && ((const CustomScan *) plan)->custom_plans != NIL)
		subplans = ((const CustomScan *) plan)->custom_plans;
	else
		return !IsA(plan, Sort) && is_ordered_by(outerPlan(plan), index_oids);

	foreach (cell, subplans)
		if (!is_ordered_by(lfirst(cell), index_oids))
			return false;
	return true;
}

/* Plan the statement if necessary, and return true if its row order comes only from index_oids. */
bool
forced_index_is_used_by_plan(SPIPlanPtr plan, const List *index_oids)
{
	CachedPlan *cached_plan = SPI_plan_get_cached_plan(plan);
	bool is_ordered =
		is_ordered_by(linitial_node(PlannedStmt, cached_plan->stmt_list)->planTree, index_oids);

	/* The statement is not saved, so no resource owner tracks this reference. */
	ReleaseCachedPlan(cached_plan, NULL);
	return is_ordered;
}

/*
 * Like forced_index_is_used_by_plan(), but a new plan can order by distance only with index_oids.
 * Other indexes are hidden only during planning, so the queries that a filter executes still use
 * them.  Reentrant, because planning can call a function that starts another measurement.
 */
bool
forced_index_make_plan(SPIPlanPtr plan, const List *index_oids)
{
	const List *outer_index_oids = forced_index_oids;
	volatile bool is_ordered = false;

	PG_TRY();
	{
		forced_index_oids = index_oids;
		is_ordered = forced_index_is_used_by_plan(plan, index_oids);
	}
	PG_FINALLY();
	{
		forced_index_oids = outer_index_oids;
	}
	PG_END_TRY();
	return is_ordered;
}
