/*
 * subplan.c
 *		Reads a hashed subplan of the top-k node's filter for another purpose.
 */
#include "postgres.h"

#include "utils/array.h"

#include "topk/state.h"

/* Returns the plan of the SubPlan at expr_index in custom_exprs, or NULL if that entry is NULL. */
PlanState *
topk_get_subplan(const TopKScanState *scan, int expr_index)
{
	const PlanState *node = &scan->base.ss.ps;
	const SubPlan *subplan =
		list_nth_node(SubPlan, ((CustomScan *) node->plan)->custom_exprs, expr_index);

	return subplan != NULL ? list_nth(node->state->es_subplanstates, subplan->plan_id - 1) : NULL;
}

/*
 * Running a plan clears its chgParam, which tells the filter to rebuild its hash table.  The caller
 * must restore chgParam from this copy afterwards.
 */
Bitmapset *
topk_copy_changed_params(const PlanState *plan)
{
	MemoryContext caller = MemoryContextSwitchTo(plan->state->es_query_cxt);
	Bitmapset *changed = bms_copy(plan->chgParam);

	MemoryContextSwitchTo(caller);
	return changed;
}

/* If the prefilter looks up a subplan's values, derives the selectivities from their number. */
void
topk_count_prefilter_values(TopKScanState *scan)
{
	PlanState *plan = topk_get_subplan(scan, TOPK_EXPR_PREFILTER_VALUES);
	TableEstimates *estimates = &scan->plan.estimates;
	bool is_null;

	if (plan == NULL || (scan->has_value_count && plan->chgParam == NULL))
		return;

	Bitmapset *changed = topk_copy_changed_params(plan);
	const ArrayType *values =
		DatumGetArrayTypeP(topk_evaluate_expr(scan, TOPK_EXPR_PREFILTER_VALUES, &is_null));
	int value_count = Max(ArrayGetNItems(ARR_NDIM(values), ARR_DIMS(values)), 1);

	Assert(!is_null);
	plan->chgParam = changed;
	scan->has_value_count = true;
	estimates->bitmap_selectivity = fmin(value_count * scan->plan.value_selectivity, 1);
	estimates->filter_selectivity = estimates->bitmap_selectivity * scan->plan.other_selectivity;
}
