/*
 * retry.c
 *		The retry node, which repeats its input exactly if the approximate result is short.
 *
 * To keep its order, a scan skips a row that it finds after it has returned a farther one.  If
 * a join then rejects most rows, the skipped ones can be needed to fill the LIMIT.  This node
 * buffers as many rows as the LIMIT requires before it returns any, so it can still discard them.
 *
 * Above a join, the node can have a second input for the exact result: a sort of the materialized
 * join.  No estimate tells reliably which input is cheaper, so they race.  The node reads some rows
 * of that join between the batches of the search, and switches to it if it ends first.  The race
 * counts rows and not time, so every page of a query repeats it exactly.
 *
 * A paginated query keeps its complete pages, which earlier queries have returned, and omits their
 * rows from the exact result.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "topk/retry.h"
#include "topk/wrapper.h"

/* While the search may be losing, the exact join may cost this multiple of it. */
constexpr double EXACT_COST_RATIO = 1.25;

/* An exact join that is predicted to win may cost this multiple of the break-even cost at once. */
constexpr double BREAK_EVEN_MARGIN = 1.2;

typedef struct KeptRow
{
	uint64 hash;
	uint64 count; /* of copies that the exact result has not yet repeated */
} KeptRow;

typedef struct RetryState
{
	CustomScanState base;
	PlanState *input;		   /* the child that is being read */
	RetryFlags *counted_flags; /* NULL unless this is the innermost retry node */
	Tuplestorestate *buffer;
	TupleTableSlot *buffer_slot;
	uint64 buffered_count; /* rows that remain to be returned from buffer */
	HTAB *kept_rows;	   /* of KeptRow; NULL unless the exact run follows complete pages */
	bool has_started;
	bool is_input_exhausted;

	/* For the race.  The costs have the unit of RetryCosts. */
	PlanState *exact_join; /* the Material node in the second input, or NULL */
	RetryCosts costs;
	RetryFlags *flags;
	double page_size;
	double break_even_rows;
	double exact_cost; /* of exact_join so far, and of its next row */
} RetryState;

static Float *
serialize_number(double number)
{
	return makeFloat(psprintf("%e", number));
}

/* Returns the node's custom_private. */
List *
retry_serialize_costs(const RetryCosts *costs)
{
	return list_make4(serialize_number(costs->scan_row_count),
					  serialize_number(costs->head_start_cost), serialize_number(costs->fixed_cost),
					  serialize_number(costs->row_cost));
}

static void
begin_retry(CustomScanState *node, EState *estate, int flags)
{
	RetryState *state = (RetryState *) node;
	const List *costs = ((CustomScan *) node->ss.ps.plan)->custom_private;

	wrapper_begin_inputs(node, estate, flags);
	state->input = linitial(node->custom_ps);
	state->buffer = tuplestore_begin_heap(false, false, work_mem);
	state->buffer_slot =
		ExecInitExtraTupleSlot(estate, ExecGetResultType(state->input), &TTSOpsMinimalTuple);
	if (costs == NIL)
		return;
	state->costs = (RetryCosts){floatVal(linitial(costs)), floatVal(lsecond(costs)),
								floatVal(lthird(costs)), floatVal(lfourth(costs))};

	/* A Result node may compute the sort key. */
	state->exact_join = outerPlanState(llast(node->custom_ps));
	while (!IsA(state->exact_join, MaterialState))
		state->exact_join = outerPlanState(state->exact_join);

	/* The sort has not asked its input to keep the rows. */
	((MaterialState *) state->exact_join)->eflags |= EXEC_FLAG_REWIND;
}

/* Returns NULL after the last row. */
static TupleTableSlot *
read_input_row(RetryState *state)
{
	TupleTableSlot *slot = state->is_input_exhausted ? NULL : ExecProcNode(state->input);

	state->is_input_exhausted = TupIsNull(slot);
	if (state->counted_flags != NULL)
		state->counted_flags->result_count++;
	return state->is_input_exhausted ? NULL : slot;
}

static void
clear_buffer(RetryState *state)
{
	ExecClearTuple(state->buffer_slot);
	tuplestore_clear(state->buffer);
	hash_destroy(state->kept_rows);
	state->kept_rows = NULL;
	state->buffered_count = 0;
	state->is_input_exhausted = false;
}

/* Restarts and returns the last input.  A sort that has not run would not rewind exact_join. */
static PlanState *
rewind_last_input(RetryState *state)
{
	PlanState *node = llast(state->base.custom_ps);

	ExecReScan(node);
	while (state->exact_join != NULL && node != state->exact_join)
	{
		node = outerPlanState(node);
		ExecReScan(node);
	}
	return llast(state->base.custom_ps);
}

/*
 * Discards the buffered rows after the last complete page, and restarts with exact scans.  The
 * second input's sort gets no bound, which would make the order of tied rows depend on the OFFSET.
 */
static void
begin_exact_run(RetryState *state, const ScanLimit *limit)
{
	state->buffered_count -= limit->is_direct
								 ? state->buffered_count % scan_limit_get_page_size(limit)
								 : state->buffered_count;
	limit->retry->keeps_pages = state->buffered_count > 0;
	if (limit->retry->keeps_pages)
		state->kept_rows = wrapper_create_row_table(&state->base, sizeof(KeptRow));
	state->is_input_exhausted = false;
	limit->retry->is_exact = true;
	state->input = rewind_last_input(state);
}

/*
 * Reads the second input's join until it has cost budget.  Returns true if it has ended.  This can
 * run within a call of the first input, which shares no executor state with it.
 */
static bool
advance_exact_join(RetryState *state, double budget)
{
	MemoryContext caller = MemoryContextSwitchTo(state->base.ss.ps.state->es_query_cxt);
	bool has_ended = false;

	while (!has_ended && state->exact_cost <= budget)
	{
		const TupleTableSlot *slot = ExecProcNode(state->exact_join);

		has_ended = TupIsNull(slot);
		state->exact_cost += state->costs.row_cost;
	}
	MemoryContextSwitchTo(caller);
	return has_ended;
}

/*
 * See RetryFlags.  Until the search has a result, the join could have any size, so both inputs
 * advance.  Later, the exact join advances only if the rows scanned for each result predict that it
 * costs less.  That prediction is wrong if the join's rows are many but far from the query.
 */
static bool
should_end_search(void *arg, uint64 row_count)
{
	RetryState *state = arg;
	double result_count = (double) state->flags->result_count;
	double budget = EXACT_COST_RATIO * (state->costs.head_start_cost + (double) row_count);

	if ((double) row_count > state->break_even_rows * (result_count + 1))
		budget = fmax(budget, BREAK_EVEN_MARGIN * state->break_even_rows * state->page_size);
	else if (result_count > 0)
		return false;
	return advance_exact_join(state, budget);
}

/*
 * Prepares should_end_search().  Returns true if the exact join is so small that it has ended.
 *
 * If the search takes n rows for each result, a page costs page_size * n, and the second input
 * fixed_cost + row_cost * scan_row_count / n.  break_even_rows is the n at which those are equal.
 */
static bool
begin_race(RetryState *state, const ScanLimit *limit)
{
	const RetryCosts *costs = &state->costs;
	double page_size = (double) scan_limit_get_page_size(limit);

	state->flags = limit->retry;
	state->flags->should_end_search = should_end_search;
	state->flags->callback_arg = state;
	state->page_size = page_size;
	state->break_even_rows =
		(costs->fixed_cost + sqrt(costs->fixed_cost * costs->fixed_cost +
								  4 * page_size * costs->row_cost * costs->scan_row_count)) /
		(2 * page_size);
	state->exact_cost = costs->fixed_cost;
	rewind_last_input(state);
	return advance_exact_join(state, costs->head_start_cost);
}

/* Leaves either the LIMIT's rows in the buffer, or the input restarted with exact scans. */
static void
fill_buffer(RetryState *state)
{
	const ScanLimit *limit = scan_limit_find(state);
	uint64 row_count = scan_limit_count_rows(limit);
	RetryFlags *flags = limit->retry;
	TupleTableSlot *slot;

	if (row_count == 0 && state->exact_join != NULL)
	{
		state->input = rewind_last_input(state);
		return;
	}
	if (flags != NULL && flags->innermost_node == &state->base.ss.ps)
		state->counted_flags = flags;
	if (flags == NULL || flags->outermost_node != &state->base.ss.ps)
		return;
	flags->is_exact = flags->keeps_pages = false;
	flags->execution_count++;
	flags->result_count = 0;
	flags->has_skipped_rows = state->is_input_exhausted =
		state->exact_join != NULL && begin_race(state, limit);
	for (; state->buffered_count < row_count && (slot = read_input_row(state)) != NULL;
		 state->buffered_count++)
		tuplestore_puttupleslot(state->buffer, slot);
	flags->should_end_search = NULL;
	if (state->is_input_exhausted && flags->has_skipped_rows)
		begin_exact_run(state, limit);
}

/* Returns the entry of kept_rows for the row in the scan slot, or NULL if HASH_FIND finds none. */
static KeptRow *
find_kept_row(RetryState *state, HASHACTION action)
{
	uint64 hash = wrapper_hash_row(&state->base);
	bool is_found;
	KeptRow *row = hash_search(state->kept_rows, &hash, action, &is_found);

	if (row != NULL && !is_found)
		row->count = 0;
	return row;
}

/* Stores the next row in the scan slot.  Returns false after the last row. */
static bool
fetch_next_row(RetryState *state)
{
	TupleTableSlot *slot;

	if (state->buffered_count > 0)
	{
		state->buffered_count--;
		tuplestore_gettupleslot(state->buffer, true, false, state->buffer_slot);
		wrapper_store_row(&state->base, state->buffer_slot);
		if (state->kept_rows != NULL)
			find_kept_row(state, HASH_ENTER)->count++;
		return true;
	}
	while ((slot = read_input_row(state)) != NULL)
	{
		wrapper_store_row(&state->base, slot);

		KeptRow *kept_row = state->kept_rows != NULL ? find_kept_row(state, HASH_FIND) : NULL;

		if (kept_row == NULL || kept_row->count == 0)
			return true;
		kept_row->count--;
	}
	return false;
}

static TupleTableSlot *
execute_retry(CustomScanState *node)
{
	RetryState *state = (RetryState *) node;

	if (!state->has_started)
		fill_buffer(state);
	state->has_started = true;
	return fetch_next_row(state) ? wrapper_project_row(node) : NULL;
}

static void
rescan_retry(CustomScanState *node)
{
	RetryState *state = (RetryState *) node;

	clear_buffer(state);
	state->has_started = false;
	state->input = linitial(node->custom_ps);
	wrapper_rescan_inputs(node);
}

static void
end_retry(CustomScanState *node)
{
	RetryState *state = (RetryState *) node;

	ExecClearTuple(state->buffer_slot);
	tuplestore_end(state->buffer);
	wrapper_end_inputs(node);
}

static Node *
create_retry_state(CustomScan *)
{
	static const CustomExecMethods methods = {.CustomName = RETRY_NODE_NAME,
											  .BeginCustomScan = begin_retry,
											  .ExecCustomScan = execute_retry,
											  .EndCustomScan = end_retry,
											  .ReScanCustomScan = rescan_retry};
	RetryState *state = (RetryState *) newNode(sizeof(RetryState), T_CustomScanState);

	state->base.methods = &methods;
	return (Node *) state;
}

const CustomScanMethods retry_scan_methods = {RETRY_NODE_NAME, create_retry_state};
