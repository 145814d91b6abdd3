/*
 * key_filter.c
 *		Evaluates the top-k node's conditions on key columns, to select the groups that it reads.
 *
 * The conditions remain part of the node's filter, or of the join above it.
 */
#include "postgres.h"

#include "topk/state.h"

/* A plan that returns this many values, which take 8 MB as hashes, selects all groups. */
constexpr size_t MAX_PLAN_ROWS = 1 << 20;

/* Returns term as a list that copyObject() can copy. */
List *
topk_serialize_key_term(KeyTerm term)
{
	return list_make5_int(term.kind, term.column, (int) term.type, term.is_last, term.plan_column);
}

static KeyTerm
deserialize_key_term(const List *fields)
{
	return (KeyTerm){linitial_int(fields), lsecond_int(fields), (Oid) lthird_int(fields),
					 lfourth_int(fields), llast_int(fields)};
}

/* Replaces hashes with those of plan's values.  The query's memory context must be current. */
static void
read_plan_hashes(TopKScanState *scan, KeyTerm term, PlanState *plan, KeyArray *hashes)
{
	ExprContext *context = scan->base.ss.ps.ps_ExprContext;

	if (hashes->items == NULL)
		*hashes = key_array_create(16);
	hashes->count = 0;
	ExecReScan(plan);
	while (hashes->count < MAX_PLAN_ROWS)
	{
		TupleTableSlot *slot = ExecProcNode(plan);

		if (TupIsNull(slot))
			break;

		bool is_null;
		Datum value = slot_getattr(slot, term.plan_column, &is_null);

		MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		if (!is_null)
			key_append_hashes(hashes, scan->index, term.column, term.type, value, false);
		MemoryContextSwitchTo(plan->state->es_query_cxt);
		ResetExprContext(context);
	}
}

/*
 * Like evaluate_term(), for a term whose values a plan returns.  The plan runs again only if its
 * parameters have changed.
 */
static bool
evaluate_plan_term(TopKScanState *scan, KeyTerm term, int expr_index, KeyArray *hashes)
{
	PlanState *plan =
		term.kind == KEY_TERM_IN_SOURCE ? scan->key_source : topk_get_subplan(scan, expr_index);
	MemoryContext caller = MemoryContextSwitchTo(plan->state->es_query_cxt);

	if (scan->plan_hashes == NULL)
		scan->plan_hashes = palloc0(list_length(scan->expr_states) * sizeof(KeyArray));

	KeyArray *plan_hashes = &scan->plan_hashes[expr_index];

	if (plan_hashes->items == NULL || plan->chgParam != NULL)
	{
		Bitmapset *changed =
			term.kind == KEY_TERM_IN_SUBPLAN ? topk_copy_changed_params(plan) : NULL;

		read_plan_hashes(scan, term, plan, plan_hashes);
		plan->chgParam = changed;
	}
	MemoryContextSwitchTo(caller);
	if (plan_hashes->count == MAX_PLAN_ROWS)
		return false;
	for (size_t i = 0; i < plan_hashes->count; i++)
		key_array_append(hashes, plan_hashes->items[i]);
	return true;
}

/* Appends the hashes for which term can be true.  Returns false if it is true for every row. */
static bool
evaluate_term(TopKScanState *scan, KeyTerm term, int expr_index, KeyArray *hashes)
{
	if (term.kind == KEY_TERM_IN_SUBPLAN || term.kind == KEY_TERM_IN_SOURCE)
		return evaluate_plan_term(scan, term, expr_index, hashes);

	bool is_null;
	Datum value = topk_evaluate_expr(scan, expr_index, &is_null);

	if (term.kind == KEY_TERM_BYPASS)
		return is_null || !DatumGetBool(value);
	if (!is_null)
		key_append_hashes(hashes, scan->index, term.column, term.type, value,
						  term.kind == KEY_TERM_EQUAL_ANY);
	else if (term.kind == KEY_TERM_NOT_DISTINCT)
		key_array_append(hashes, NULL_KEY_HASH);
	return true;
}

/* Like OR, this does not evaluate the terms after one that is true for every row. */
KeyFilter
topk_evaluate_key_filter(TopKScanState *scan)
{
	const List *terms = lsecond(((CustomScan *) scan->base.ss.ps.plan)->custom_private);
	int expr_index = list_length(scan->expr_states) - list_length(terms);
	KeyArray hashes = key_array_create(1);
	bool is_restrictive = true;
	KeyFilter filter = {};
	ListCell *cell;

	foreach (cell, terms)
	{
		KeyTerm term = deserialize_key_term(lfirst(cell));

		is_restrictive = is_restrictive && evaluate_term(scan, term, expr_index, &hashes);
		expr_index++;
		if (!term.is_last)
			continue;
		if (is_restrictive)
			key_filter_restrict(&filter, term.column, hashes);
		hashes = key_array_create(1);
		is_restrictive = true;
	}
	return filter;
}
