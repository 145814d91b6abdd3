/*
 * first_row.c
 *		The plan node that returns the first row of each group, in the order of its input.
 *
 * It remembers the grouping columns of the rows that it has returned, which a LIMIT bounds.
 *
 * If a retry node repeats a paginated query with an exact scan, a group can have a nearer row than
 * the one on an earlier page.  The group keeps that earlier row, so that it is not on two pages.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "platform/compat.h"
#include "topk/first_row.h"
#include "topk/wrapper.h"

/* The hash table's initial size, which suffices for most LIMITs. */
constexpr int INITIAL_GROUP_COUNT = 64;

typedef struct FirstRowState
{
	CustomScanState base;
	TupleHashTable groups;
	MemoryContext group_context; /* holds the tuples of groups */
	ProjectionInfo *key_projection;
	bool has_started;

	/* The hashes of the rows of a paginated query's approximate run, or NULL. */
	HTAB *chosen_rows;
	uint64 execution_number; /* the retry node's execution_count for that run */
	bool repeats_chosen_rows;
} FirstRowState;

/* Returns the grouping columns of the scan tuple, so that no vector is stored in the hash table. */
static List *
make_key_target_list(const CustomScan *plan)
{
	List *target_list = NIL;
	ListCell *cell;

	foreach (cell, (List *) linitial(plan->custom_private))
	{
		Var *column = makeVarFromTargetEntry(
			INDEX_VAR, list_nth(plan->custom_scan_tlist, lfirst_int(cell) - 1));

		target_list = lappend(
			target_list, makeTargetEntry((Expr *) column,
										 (AttrNumber) (list_length(target_list) + 1), NULL, false));
	}
	return target_list;
}

static void
create_group_table(FirstRowState *state, TupleDesc keys, const List *operator_list)
{
	Oid *operators = palloc(keys->natts * sizeof(Oid));
	Oid *collations = palloc(keys->natts * sizeof(Oid));
	AttrNumber *columns = palloc(keys->natts * sizeof(AttrNumber));
	Oid *equality_functions;
	FmgrInfo *hash_functions;

	for (int i = 0; i < keys->natts; i++)
	{
		operators[i] = list_nth_oid(operator_list, i);
		collations[i] = TupleDescAttr(keys, i)->attcollation;
		columns[i] = (AttrNumber) (i + 1);
	}
	execTuplesHashPrepare(keys->natts, operators, &equality_functions, &hash_functions);
	state->group_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch groups", ALLOCSET_DEFAULT_SIZES);
	state->groups = compat_build_tuple_hash_table(
		&state->base.ss.ps, keys, keys->natts, columns, equality_functions, hash_functions,
		collations, INITIAL_GROUP_COUNT, 0, CurrentMemoryContext, state->group_context,
		state->base.ss.ps.ps_ExprContext->ecxt_per_tuple_memory, false);
}

static void
begin_first_row(CustomScanState *node, EState *estate, int flags)
{
	FirstRowState *state = (FirstRowState *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List *key_target_list = make_key_target_list(plan);
	TupleDesc keys = ExecTypeFromTL(key_target_list);

	wrapper_begin_inputs(node, estate, flags);
	state->key_projection = ExecBuildProjectionInfo(
		key_target_list, node->ss.ps.ps_ExprContext,
		ExecInitExtraTupleSlot(estate, keys, &TTSOpsVirtual), &node->ss.ps, NULL);
	create_group_table(state, keys, lsecond(plan->custom_private));
}

/* Forgets all groups, unless this run must repeat the rows of the previous one. */
static void
begin_run(FirstRowState *state)
{
	const ScanLimit *limit = scan_limit_find(state);

	state->has_started = true;
	state->repeats_chosen_rows = state->chosen_rows != NULL && limit->retry->keeps_pages &&
								 state->execution_number == limit->retry->execution_count;
	if (state->repeats_chosen_rows)
		return;
	ResetTupleHashTable(state->groups);
	MemoryContextReset(state->group_context);
	hash_destroy(state->chosen_rows);
	state->chosen_rows = NULL;
	if (limit->retry != NULL && scan_limit_get_page_size(limit) < scan_limit_count_rows(limit))
	{
		state->chosen_rows = wrapper_create_row_table(&state->base, sizeof(uint64));
		state->execution_number = limit->retry->execution_count;
	}
}

/* Returns true if the row in the scan slot represents its group. */
static bool
is_chosen_row(FirstRowState *state)
{
	bool is_new;

	LookupTupleHashEntry(state->groups, ExecProject(state->key_projection), &is_new, NULL);

	/* The first run records the row of each new group, and the second looks for it. */
	if (state->chosen_rows == NULL || is_new == state->repeats_chosen_rows)
		return is_new;

	uint64 hash = wrapper_hash_row(&state->base);

	return hash_search(state->chosen_rows, &hash, is_new ? HASH_ENTER : HASH_REMOVE, NULL) != NULL;
}

static TupleTableSlot *
execute_first_row(CustomScanState *node)
{
	FirstRowState *state = (FirstRowState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;

	if (!state->has_started)
		begin_run(state);
	do
	{
		TupleTableSlot *row = ExecProcNode(linitial(node->custom_ps));

		if (TupIsNull(row))
			return NULL;
		ResetExprContext(context);
		context->ecxt_scantuple = wrapper_store_row(node, row);
	} while (!is_chosen_row(state));
	return wrapper_project_row(node);
}

static void
rescan_first_row(CustomScanState *node)
{
	((FirstRowState *) node)->has_started = false;
	wrapper_rescan_inputs(node);
}

static Node *
create_first_row_state(CustomScan *)
{
	static const CustomExecMethods methods = {.CustomName = FIRST_ROW_NODE_NAME,
											  .BeginCustomScan = begin_first_row,
											  .ExecCustomScan = execute_first_row,
											  .EndCustomScan = wrapper_end_inputs,
											  .ReScanCustomScan = rescan_first_row};
	FirstRowState *state = (FirstRowState *) newNode(sizeof(FirstRowState), T_CustomScanState);

	state->base.methods = &methods;
	return (Node *) state;
}

const CustomScanMethods first_row_scan_methods = {FIRST_ROW_NODE_NAME, create_first_row_state};
