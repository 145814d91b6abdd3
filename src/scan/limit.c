/*
 * limit.c
 *		Pairs each ordered scan in a starting plan with the LIMIT that consumes its rows.
 *
 * The planner offers a scan only to a query whose LIMIT permits approximation, but it may
 * then use the path as the input of a sort or a hash table, and a parameter can make the
 * LIMIT NULL.  So the finished plan is checked here, and a scan that is not paired is exact.
 *
 * PostgreSQL does not tell an access method its plan node.  It does pass the node's own
 * array of ORDER BY keys, which identifies the node.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "common/int.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "utils/guc.h"

#include "platform/compat.h"
#include "scan/limit.h"

typedef struct LimitedScan
{
	dlist_node link;
	MemoryContextCallback on_free;
	const void *key;
	ScanLimit limit;
} LimitedScan;

/* A plan node, and what consumes the rows of its input. */
typedef struct WalkContext
{
	const PlanState *node; /* NULL above the root */
	ScanLimit limit;
} WalkContext;

bool approximate_without_limit;

static dlist_head limited_scans = DLIST_STATIC_INIT(limited_scans);
static ExecutorStart_hook_type next_hook;

/* False if limit_count is absent, or is the constant of LIMIT ALL or LIMIT NULL. */
bool
scan_limit_is_present(const Node *limit_count)
{
	return limit_count != NULL &&
		   !(IsA(limit_count, Const) && ((const Const *) limit_count)->constisnull);
}

static void
unregister_scan(void *arg)
{
	dlist_delete(&((LimitedScan *) arg)->link);
}

static void
register_scan(const PlanState *scan, const void *key, const ScanLimit *limit)
{
	MemoryContext context = scan->state->es_query_cxt;
	LimitedScan *entry = MemoryContextAlloc(context, sizeof(LimitedScan));

	*entry = (LimitedScan){.on_free = {unregister_scan, entry}, .key = key, .limit = *limit};
	MemoryContextRegisterResetCallback(context, &entry->on_free);
	dlist_push_head(&limited_scans, &entry->link);
}

static bool
has_ordered_inner_scan(const PlanState *node)
{
	const Plan *inner = innerPlan(node->plan);

	return inner != NULL && IsA(inner, CustomScan) &&
		   (((const CustomScan *) inner)->flags & SCAN_ORDERS_JOIN);
}

/* The inner input of a join is read repeatedly or completely, unless the outer has one row. */
static bool
is_ordered_input(const PlanState *node, const PlanState *parent)
{
	return parent == NULL || (node == innerPlanState(parent)) == has_ordered_inner_scan(parent);
}

static bool
is_custom_node(const PlanState *node, const char *name)
{
	return IsA(node, CustomScanState) &&
		   strcmp(((const CustomScan *) node->plan)->methods->CustomName, name) == 0;
}

/*
 * A scan skips a row that it finds after it has returned a farther one.  If a node can reject
 * rows, a skipped row may be missing from the LIMIT's count, which only a retry node repairs.
 */
static bool
allows_rejection(const ScanLimit *limit)
{
	return limit->limit == NULL || limit->retry != NULL;
}

/* A retry node cannot go above LockRows: WHERE CURRENT OF uses the row that was locked last. */
static bool
skips_locked_rows(const LockRows *plan)
{
	ListCell *cell;

	foreach (cell, plan->rowMarks)
		if (lfirst_node(PlanRowMark, cell)->waitPolicy == LockWaitSkip)
			return true;
	return false;
}

/*
 * Returns true if node passes on the rows of its ordered input as it reads them.  The
 * planner's check of the query ensures that any aggregate needs only the first rows.
 */
static bool
preserves_limit(const PlanState *node, const ScanLimit *limit)
{
	switch (nodeTag(node))
	{
		case T_AppendState:
		case T_IncrementalSortState:
		case T_LimitState:
		case T_MaterialState:
		case T_MergeAppendState:
			return true;
		case T_AggState:
			return ((const Agg *) node->plan)->aggstrategy == AGG_SORTED && limit->retry != NULL;
		case T_GroupState:
			return limit->retry != NULL;
		case T_CustomScanState:
			return !is_custom_node(node, FIRST_ROW_NODE_NAME) || allows_rejection(limit);
		case T_NestLoopState:
			return allows_rejection(limit) ||
				   (has_ordered_inner_scan(node) && ((const Join *) node->plan)->joinqual == NIL);
		case T_LockRowsState:
			return limit->limit == NULL || !skips_locked_rows((const LockRows *) node->plan);
		case T_SubqueryScanState:
			return node->plan->qual == NIL || limit->retry != NULL;
		case T_ResultState:
		case T_WindowAggState:
			return node->plan->qual == NIL;
		case T_IndexScanState:
		case T_ProjectSetState:
		case T_UniqueState:
			return allows_rejection(limit);
		default:
			return false;
	}
}

static void
add_retry_node(const PlanState *node, ScanLimit *limit)
{
	if (limit->retry == NULL)
	{
		limit->retry = palloc(sizeof(RetryFlags));
		*limit->retry = (RetryFlags){.outermost_node = node};
	}
	limit->retry->innermost_node = node;
}

/* Updates limit, which allows approximation, for node and its input. */
static void
apply_node(const PlanState *node, ScanLimit *limit)
{
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);

	if (!preserves_limit(node, limit))
		*limit = (ScanLimit){};
	else if (IsA(node, LimitState))
		limit->offsets = lappend(list_copy(limit->offsets), (void *) node);
	else if (IsA(node, IndexScanState) && ((const IndexScanState *) node)->iss_NumOrderByKeys > 0)
		register_scan(node, ((const IndexScanState *) node)->iss_OrderByKeys, limit);
	else if (IsA(node, CustomScanState))
	{
		if (is_custom_node(node, RETRY_NODE_NAME))
			add_retry_node(node, limit);
		else if (is_custom_node(node, FALLBACK_NODE_NAME))
			limit->has_only_numbers = palloc0(sizeof(bool));
		register_scan(node, node, limit);
	}
	limit->is_direct &= IsA(node, ResultState) || IsA(node, SubqueryScanState) ||
						IsA(node, LockRowsState) || IsA(node, WindowAggState);
	MemoryContextSwitchTo(caller);
}

static bool
pair_scans(PlanState *node, void *arg) /* NOLINT(misc-no-recursion) */
{
	const WalkContext *parent = arg;
	WalkContext context = {.node = node};

	/* Subplans are walked separately, and inherit no LIMIT. */
	if (parent->node != NULL && list_member_ptr(node->state->es_subplanstates, node))
		return false;
	if (IsA(node, LimitState) && scan_limit_is_present(((const Limit *) node->plan)->limitCount))
		context.limit = (ScanLimit){
			.allows_approximation = true, .is_direct = true, .limit = (LimitState *) node};
	else if (parent->limit.allows_approximation && is_ordered_input(node, parent->node))
	{
		context.limit = parent->limit;
		apply_node(node, &context.limit);
	}
	return compat_planstate_walker(node, pair_scans, &context);
}

static void
start_executor(QueryDesc *query, int flags)
{
	ListCell *cell;

	(next_hook != NULL ? next_hook : standard_ExecutorStart)(query, flags);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	/* The root of a parallel worker's plan does not return the statement's result. */
	pair_scans(query->planstate,
			   &(WalkContext){.limit.allows_approximation =
								  approximate_without_limit && !IsParallelWorker()});

	/* A WorkTable Scan does not link to its target list's subplans until it first runs. */
	foreach (cell, query->estate->es_subplanstates)
		if (lfirst(cell) != NULL)
			pair_scans(lfirst(cell), &(WalkContext){});
}

void
scan_limit_install_hook(void)
{
	DefineCustomBoolVariable("vsearch.approximate_without_limit",
							 "Lets a sort by distance with no LIMIT use an index.",
							 "Such a query may then omit rows.", &approximate_without_limit, false,
							 PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	next_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

/*
 * key is the array of ORDER BY keys that amrescan received, or a custom scan's state.  Never
 * returns NULL.  The result is valid only after ExecutorStart() has returned.
 */
const ScanLimit *
scan_limit_find(const void *key)
{
	static const ScanLimit unpaired = {};
	dlist_iter iterator;

	dlist_foreach (iterator, &limited_scans)
	{
		const LimitedScan *entry = dlist_container(LimitedScan, link, iterator.cur);

		if (entry->key == key)
			return &entry->limit;
	}
	return &unpaired;
}

/* Valid once the Limit node has requested a row, and so has evaluated its parameters. */
bool
scan_limit_requires_exact(const ScanLimit *limit)
{
	return !limit->allows_approximation || (limit->limit != NULL && limit->limit->noCount) ||
		   (limit->retry != NULL && limit->retry->is_exact);
}

static uint64
add_saturating(uint64 left, uint64 right)
{
	uint64 sum;

	return pg_add_u64_overflow(left, right, &sum) ? PG_UINT64_MAX : sum;
}

/*
 * Returns the number of rows that the LIMIT requires, OFFSETs included, or 0 if there is no
 * bound.  More may be requested.  Valid once the Limit node has requested a row.
 */
uint64
scan_limit_count_rows(const ScanLimit *limit)
{
	const LimitState *node = limit->limit;
	uint64 row_count;
	ListCell *cell;

	if (node == NULL || node->noCount)
		return 0;

	/* WITH TIES reads one more row, to see that it does not tie. */
	row_count = (uint64) node->count + (uint64) node->offset +
				(node->limitOption == LIMIT_OPTION_WITH_TIES && node->count > 0);
	foreach (cell, limit->offsets)
		row_count = add_saturating(row_count, lfirst_node(LimitState, cell)->offset);
	return row_count;
}

/*
 * Returns the number of rows that the first search must find: n if the query is LIMIT n OFFSET m,
 * with m a multiple of n, and otherwise scan_limit_count_rows().  The scan then finds each earlier
 * page exactly as the query for that page did, so that pages do not overlap.  That skips rows
 * between pages, which requires a way to complete the last one: a retry node, or a direct consumer
 * (see topk/strategy.c).
 */
uint64
scan_limit_get_page_size(const ScanLimit *limit)
{
	const LimitState *node = limit->limit;

	if (node == NULL || scan_limit_requires_exact(limit) || limit->offsets != NIL ||
		node->limitOption == LIMIT_OPTION_WITH_TIES ||
		(limit->retry == NULL && !limit->is_direct) || node->count == 0 ||
		node->offset % node->count != 0)
		return scan_limit_count_rows(limit);
	return node->count;
}
