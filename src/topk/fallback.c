/*
 * fallback.c
 *		The plan node that chooses its input by whether any distance is NULL or NaN.
 *
 * Groups in order of their least distance are in descending order of similarity, except that a
 * group with only NULL or NaN distances must then be first instead of last.  The first input has
 * that order and one top-k node, which looks for such a distance before it returns any row.  Unless
 * that node reports that there is none, the result comes from the second input, which sorts.
 */
#include "postgres.h"

#include "topk/fallback.h"
#include "topk/wrapper.h"

typedef struct FallbackState
{
	CustomScanState base;
	PlanState *input; /* the chosen child, or NULL before the first row */
} FallbackState;

/* Chooses the input, and returns its first row. */
static TupleTableSlot *
read_first_row(FallbackState *state)
{
	bool *has_only_numbers = scan_limit_find(state)->has_only_numbers;

	if (has_only_numbers != NULL)
	{
		*has_only_numbers = false;
		state->input = linitial(state->base.custom_ps);

		TupleTableSlot *row = ExecProcNode(state->input);

		if (*has_only_numbers)
			return row;
	}
	state->input = lsecond(state->base.custom_ps);
	return ExecProcNode(state->input);
}

static TupleTableSlot *
execute_fallback(CustomScanState *node)
{
	FallbackState *state = (FallbackState *) node;
	TupleTableSlot *row = state->input == NULL ? read_first_row(state) : ExecProcNode(state->input);

	if (TupIsNull(row))
		return NULL;
	wrapper_store_row(node, row);
	return wrapper_project_row(node);
}

static void
rescan_fallback(CustomScanState *node)
{
	((FallbackState *) node)->input = NULL;
	wrapper_rescan_inputs(node);
}

static Node *
create_fallback_state(CustomScan *)
{
	static const CustomExecMethods methods = {.CustomName = FALLBACK_NODE_NAME,
											  .BeginCustomScan = wrapper_begin_inputs,
											  .ExecCustomScan = execute_fallback,
											  .EndCustomScan = wrapper_end_inputs,
											  .ReScanCustomScan = rescan_fallback};
	FallbackState *state = (FallbackState *) newNode(sizeof(FallbackState), T_CustomScanState);

	state->base.methods = &methods;
	return (Node *) state;
}

const CustomScanMethods fallback_scan_methods = {FALLBACK_NODE_NAME, create_fallback_state};
