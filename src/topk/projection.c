/*
 * projection.c
 *		Evaluates a target list that contains the distance, without computing that twice.
 *
 * A recheck or an exact scan has already called the operator on many returned rows.  For those, the
 * node uses a second projection, in which each such call is replaced by a reference to that value.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"

#include "topk/state.h"

/* Building the projection costs more than computing a few distances of vectors that are in line. */
constexpr int MIN_REUSABLE_ROWS = 4;

/* Returns true if node calls the scan's distance function, with its arguments in the same order. */
static bool
is_distance_call(const TopKScanState *scan, const Node *node)
{
	const List *exprs = ((CustomScan *) scan->base.ss.ps.plan)->custom_exprs;
	const List *args = NIL;

	if (IsA(node, OpExpr) && ((const OpExpr *) node)->opfuncid == scan->plan.distance_function)
		args = ((const OpExpr *) node)->args;
	else if (IsA(node, FuncExpr) &&
			 ((const FuncExpr *) node)->funcid == scan->plan.distance_function)
		args = ((const FuncExpr *) node)->args;
	return list_length(args) == 2 && equal(linitial(args), list_nth(exprs, TOPK_EXPR_OPERAND)) &&
		   equal(lsecond(args), list_nth(exprs, TOPK_EXPR_QUERY));
}

static bool
contains_distance_call(Node *node, void *scan)
{
	return node != NULL && (is_distance_call(scan, node) ||
							compat_expression_walker(node, contains_distance_call, scan));
}

/* A scan has no inner plan, so the inner tuple is free to hold the distance. */
static Node *
replace_distance_calls(Node *node, void *scan)
{
	if (node != NULL && is_distance_call(scan, node))
		return (Node *) makeVar(INNER_VAR, 1, FLOAT8OID, -1, InvalidOid, 0);
	return compat_expression_mutator(node, replace_distance_calls, scan);
}

/*
 * If the target list contains the distance, takes the projection over from ExecScan().  A list with
 * subplans is left alone, because a second projection would initialize them again.
 */
void
topk_initialize_projection(TopKScanState *scan)
{
	PlanState *state = &scan->base.ss.ps;
	Node *target_list = (Node *) state->plan->targetlist;

	if (!contains_distance_call(target_list, scan) || contain_subplans(target_list))
		return;
	Assert(state->ps_ProjInfo != NULL);
	scan->projection.original = state->ps_ProjInfo;
	state->ps_ProjInfo = NULL;
}

static void
build_reusing_projection(TopKScanState *scan)
{
	PlanState *state = &scan->base.ss.ps;
	MemoryContext caller = MemoryContextSwitchTo(state->state->es_query_cxt);
	TupleDesc columns = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(columns, 1, "distance", FLOAT8OID, -1, 0);
	compat_finalize_tuple_desc(columns);
	scan->projection.distance_slot = ExecInitExtraTupleSlot(state->state, columns, &TTSOpsVirtual);
	scan->projection.reusing = ExecBuildProjectionInfo(
		(List *) replace_distance_calls((Node *) state->plan->targetlist, scan),
		state->ps_ExprContext, state->ps_ResultTupleSlot, state,
		scan->heap_reader.slot->tts_tupleDescriptor);
	MemoryContextSwitchTo(caller);
}

/* Returns true if the operand is a column, whose value in the scan slot is a TOAST pointer. */
static bool
is_operand_toasted(TopKScanState *scan)
{
	Datum vector;
	bool is_null;

	if (!IsA(list_nth(((CustomScan *) scan->base.ss.ps.plan)->custom_exprs, TOPK_EXPR_OPERAND),
			 Var))
		return false;
	vector = topk_evaluate_expr(scan, TOPK_EXPR_OPERAND, &is_null);
	return !is_null && toast_is_on_disk(vector);
}

/*
 * Sets *distance for candidate, whose row is in the scan slot.  Returns false if the original
 * projection is as cheap.  The node also reads TOAST faster than the operator does.
 */
static bool
try_get_distance(TopKScanState *scan, const Candidate *candidate, double *distance)
{
	if (!candidate->has_operator_value || candidate->tie_order != TIE_ORDER_NORMAL)
		return is_operand_toasted(scan) && topk_compute_distance(scan, distance);
	*distance = candidate->bound.low;
	return ++scan->projection.reusable_count >= MIN_REUSABLE_ROWS || is_operand_toasted(scan);
}

/* Projects slot, which holds the row of candidate.  candidate is NULL for a row of EvalPlanQual. */
TupleTableSlot *
topk_project_row(TopKScanState *scan, TupleTableSlot *slot, const Candidate *candidate)
{
	TopKProjection *projection = &scan->projection;
	ExprContext *context = scan->base.ss.ps.ps_ExprContext;
	double distance;

	if (TupIsNull(slot))
		return ExecClearTuple(scan->base.ss.ps.ps_ResultTupleSlot);
	context->ecxt_scantuple = slot;
	if (candidate == NULL || !try_get_distance(scan, candidate, &distance))
		return ExecProject(projection->original);

	if (projection->reusing == NULL)
		build_reusing_projection(scan);
	ExecClearTuple(projection->distance_slot);
	projection->distance_slot->tts_values[0] = Float8GetDatum(distance);
	projection->distance_slot->tts_isnull[0] = false;
	context->ecxt_innertuple = ExecStoreVirtualTuple(projection->distance_slot);
	return ExecProject(projection->reusing);
}
