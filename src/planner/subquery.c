/*
 * subquery.c
 *		Passes a query's order down to a subquery in its FROM clause, such as an arm of UNION ALL.
 *
 * PostgreSQL plans such a subquery without regard to the outer query's ORDER BY.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "planner/planner.h"
#include "platform/compat.h"

typedef struct TranslationContext
{
	List *target_list; /* of the subquery */
	bool has_failed;
} TranslationContext;

/* Such a view's hidden rows must not reach an expression of the outer query. */
static bool
has_security_barrier(const PlannerInfo *root)
{
	ListCell *cell;

	foreach (cell, root->parse->rtable)
		if (lfirst_node(RangeTblEntry, cell)->security_barrier)
			return true;
	return false;
}

/*
 * Returns the relation of parent that is, or that appends, the subquery being planned.  Returns
 * NULL if there is none that may receive parent's order.  Relations are sized in order, and one
 * that is not proven empty then has at least one row.
 */
RelOptInfo *
subquery_find_current_rel(const PlannerInfo *parent)
{
	for (int relid = 1; relid < parent->simple_rel_array_size; relid++)
	{
		RelOptInfo *rel = parent->simple_rel_array[relid];

		if (rel == NULL || rel->reloptkind != RELOPT_BASEREL || rel->rows > 0 || IS_DUMMY_REL(rel))
			continue;
		return rel->rtekind == RTE_SUBQUERY && bms_is_empty(rel->lateral_relids) &&
					   !has_security_barrier(parent)
				   ? rel
				   : NULL;
	}
	return NULL;
}

/* Replaces each column with its expression in the subquery. */
static Node *
translate_columns(Node *node, void *arg) /* NOLINT(misc-no-recursion) */
{
	TranslationContext *context = arg;

	if (node == NULL)
		return NULL;
	context->has_failed |= IsA(node, PlaceHolderVar) || IsA(node, SubPlan);
	if (!IsA(node, Var))
		return compat_expression_mutator(node, translate_columns, context);

	const TargetEntry *column = get_tle_by_resno(context->target_list, ((Var *) node)->varattno);

	if (column != NULL && exprType((Node *) column->expr) == exprType(node))
		return (Node *) column->expr;
	context->has_failed = true;
	return node;
}

/*
 * Returns false if root's partitions could not be merged by expr.  They are merged after their
 * projection, by an output column or by an expression of plain output columns.
 */
static bool
can_merge_partitions(const PlannerInfo *root, Expr *expr)
{
	if (root->append_rel_list == NIL || tlist_member(expr, root->processed_tlist) != NULL)
		return true;
	return list_difference(pull_var_clause((Node *) expr, PVC_INCLUDE_AGGREGATES |
															  PVC_INCLUDE_WINDOWFUNCS |
															  PVC_INCLUDE_PLACEHOLDERS),
						   get_tlist_exprs(root->processed_tlist, true)) == NIL;
}

/*
 * Returns the key of subroot that is equivalent to root's key, or NULL.  subroot belongs to rel,
 * or to a member of rel, whose columns have the same numbers.
 */
PathKey *
subquery_translate_key(PlannerInfo *root, const RelOptInfo *rel, PlannerInfo *subroot,
					   const PathKey *key)
{
	const EquivalenceMember *member =
		find_computable_ec_member(root, key->pk_eclass, rel->reltarget->exprs, rel->relids, false);
	TranslationContext context = {subroot->processed_tlist};

	if (member == NULL || key->pk_eclass->ec_has_volatile || !planner_has_default_ordering(key))
		return NULL;

	Expr *expr = (Expr *) translate_columns((Node *) member->em_expr, &context);

	return context.has_failed || !can_merge_partitions(subroot, expr)
			   ? NULL
			   : planner_make_key(subroot, expr, planner_get_null_ordering(key));
}

/*
 * Returns the conditions on rel that were not pushed down to subroot, in terms of subroot.  One
 * that cannot be translated is replaced with true.
 */
List *
subquery_translate_conditions(const RelOptInfo *rel, PlannerInfo *subroot)
{
	List *conditions = NIL;
	ListCell *cell;

	/* The members of a UNION ALL have their own copies, which are usually pushed down. */
	if (planner_rt_fetch(rel->relid, subroot->parent_root)->inh)
		return NIL;
	foreach (cell, rel->baserestrictinfo)
	{
		TranslationContext context = {subroot->processed_tlist};
		Node *condition =
			translate_columns((Node *) lfirst_node(RestrictInfo, cell)->clause, &context);

		conditions =
			lappend(conditions, context.has_failed ? makeBoolConst(true, false) : condition);
	}
	return conditions;
}

/*
 * Adds a path for each plan of the subquery rel that is in the order that consumer needs.
 * PostgreSQL finds that order only if the subquery returns the sort key as a column.
 */
void
subquery_add_ordered_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *rel)
{
	ListCell *cell;

	if (consumer->scan_key == NULL || !bms_is_empty(rel->lateral_relids) || IS_DUMMY_REL(rel))
		return;

	const PathKey *key = subquery_translate_key(root, rel, rel->subroot, consumer->scan_key);

	foreach (cell, fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL)->pathlist)
		if (planner_has_first_key(lfirst(cell), key))
			add_path(rel, (Path *) compat_create_subquery_path(root, rel, lfirst(cell),
															   list_make1(consumer->scan_key)));
}
