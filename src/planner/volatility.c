/*
 * volatility.c
 *		Finds volatile functions in an expression, including those in its subplans.
 *
 * contain_volatile_functions() does not look into a sublink once that has been planned.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "planner/planner.h"
#include "platform/compat.h"

static bool
has_volatile_subplan(Node *node, void *root) /* NOLINT(misc-no-recursion) */
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return compat_query_walker((Query *) node, has_volatile_subplan, root, 0);
	if (IsA(node, RestrictInfo))
		return has_volatile_subplan((Node *) ((RestrictInfo *) node)->clause, root);
	if (IsA(node, SubPlan))
	{
		const PlannerInfo *subroot =
			list_nth(((PlannerInfo *) root)->glob->subroots, ((SubPlan *) node)->plan_id - 1);

		/* The subplan's own initplans can run again each time that it does. */
		if (planner_is_volatile_expression(
				root, (Node *) list_make2(subroot->parse, subroot->init_plans)))
			return true;
	}
	return compat_expression_walker(node, has_volatile_subplan, root);
}

/* node is a planned expression, a RestrictInfo or a Query, or a list of those. */
bool
planner_is_volatile_expression(PlannerInfo *root, Node *node) /* NOLINT(misc-no-recursion) */
{
	return contain_volatile_functions(node) || has_volatile_subplan(node, root);
}
