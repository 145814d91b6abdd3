/*
 * group_order.c
 *		Finds the order of rows that yields a query's groups in the order that its LIMIT needs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "planner/function.h"
#include "planner/planner.h"
#include "platform/compat.h"

/*
 * Returns true if groups in order of value, as row_key sorts, are in order of group_key.  Sets
 * needs_fallback if the keys place NULL or NaN differently.
 */
static bool
has_group_order(PlannerInfo *root, RowConsumer *consumer, const Expr *value, const PathKey *row_key)
{
	const PathKey *key = consumer->group_key;
	bool is_reversed = compat_is_descending(key) != compat_is_descending(row_key);

	if (!planner_has_default_ordering(key) || !planner_has_default_ordering(row_key) ||
		!function_has_direction(root, planner_get_key_expr(key), value, is_reversed ? -1 : 1))
		return false;
	consumer->needs_fallback = is_reversed || key->pk_nulls_first != row_key->pk_nulls_first;

	/* The fallback reads rows again. */
	return !consumer->needs_fallback ||
		   (planner_reads_only_tables(root) &&
			!planner_is_volatile_expression(root, (Node *) root->parse));
}

/*
 * Returns true if root's query has DISTINCT ON (x) ... ORDER BY x, key, and rows in order of that
 * key yield consumer's result_key.  Then completes consumer.
 */
bool
group_trace_distinct(PlannerInfo *root, RowConsumer *consumer)
{
	const Query *query = root->parse;
	int key_count = list_length(root->distinct_pathkeys);
	RowConsumer traced = *consumer;

	if (!query->hasDistinctOn || query->hasWindowFuncs || query->hasTargetSRFs ||
		list_length(root->sort_pathkeys) <= key_count ||
		!pathkeys_contained_in(root->distinct_pathkeys, root->sort_pathkeys) ||
		!grouping_is_hashable(query->distinctClause))
		return false;
	traced.grouping = GROUPING_DISTINCT_ON;
	traced.group_key = consumer->result_key;
	traced.scan_key = list_nth(root->sort_pathkeys, key_count);
	if (!has_group_order(root, &traced, planner_get_key_expr(traced.scan_key), traced.scan_key))
		return false;
	*consumer = traced;
	return true;
}

/*
 * Returns -1 if aggregate is a plain numerical min(), 1 if it is such a max(), and otherwise 0. The
 * fallback's hash aggregation supports neither DISTINCT nor ORDER BY in an aggregate.
 */
static int
get_extremum_sign(const Aggref *aggregate)
{
	Oid function = aggregate->aggfnoid;

	if (aggregate->aggfilter != NULL || aggregate->aggdistinct != NIL || aggregate->aggorder != NIL)
		return 0;
	if (function == F_MAX_FLOAT8 || function == F_MAX_FLOAT4 || function == F_MAX_NUMERIC)
		return 1;
	return -(function == F_MIN_FLOAT8 || function == F_MIN_FLOAT4 || function == F_MIN_NUMERIC);
}

static bool
has_other_aggregate(Node *node, void *aggregate) /* NOLINT(misc-no-recursion) */
{
	if (node != NULL && IsA(node, Aggref))
		return !equal(node, aggregate);
	return compat_expression_walker(node, has_other_aggregate, aggregate);
}

static Node *
replace_aggregates(Node *node, void *argument) /* NOLINT(misc-no-recursion) */
{
	if (node != NULL && IsA(node, Aggref))
		return argument;
	return compat_expression_mutator(node, replace_aggregates, argument);
}

/* Returns the scan order that yields the groups in order of consumer's group_key, or NULL. */
PathKey *
group_trace_aggregate(PlannerInfo *root, RowConsumer *consumer)
{
	const Query *query = root->parse;
	Expr *key_expr = planner_get_key_expr(consumer->group_key);
	Aggref *aggregate = (Aggref *) function_decompose_expr(&(ExprScope){root}, key_expr).argument;

	/* GROUP BY only constants returns the one nearest row of all, as a plain min() does. */
	if (consumer->limit_root == NULL || query->groupClause == NIL || root->group_pathkeys == NIL ||
		query->groupingSets != NIL || query->hasTargetSRFs)
		return NULL;
	if (!IsA(aggregate, Aggref))
	{
		consumer->grouping = GROUPING_SORTED;
		return consumer->group_key;
	}
	if (get_extremum_sign(aggregate) == 0 || !grouping_is_hashable(query->groupClause) ||
		has_other_aggregate((Node *) list_make2(root->processed_tlist, query->havingQual),
							aggregate))
		return NULL;

	/* The aggregate ignores NULL. */
	Expr *argument = linitial_node(TargetEntry, aggregate->args)->expr;
	PathKey *key = planner_make_key(root, argument,
									(NullOrdering){.nan_first = get_extremum_sign(aggregate) > 0});

	if (key == NULL || !has_group_order(root, consumer, (Expr *) aggregate, key))
		return NULL;
	consumer->grouping = GROUPING_FIRST_VALUE;
	consumer->group_conditions = (List *) replace_aggregates(query->havingQual, argument);
	return key;
}
