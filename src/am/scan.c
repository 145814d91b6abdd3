/*
 * scan.c
 *		The callbacks for an index scan, which return the rows of a ReorderState.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/query.h"
#include "platform/compat.h"

typedef struct VectorScanState
{
	MemoryContext context; /* reset at each rescan */
	const ScanLimit *limit;
	IndexQuery query;
} VectorScanState;

IndexScanDesc
vsearch_begin_scan(Relation index, int key_count, int order_by_count)
{
	IndexScanDesc scan = RelationGetIndexScan(index, key_count, order_by_count);
	VectorScanState *state = palloc0(sizeof(VectorScanState));

	state->context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch scan", ALLOCSET_DEFAULT_SIZES);
	state->limit = scan_limit_find(NULL);
	scan->opaque = state;
	return scan;
}

/* Return the filter of the scan's keys, which are all equalities on key columns. */
static KeyFilter
create_key_filter(IndexScanDesc scan)
{
	KeyFilter filter = {};

	for (int i = 0; i < scan->numberOfKeys; i++)
	{
		const ScanKeyData *key = &scan->keyData[i];
		int column = key->sk_attno - 2;
		KeyArray hashes = key_array_create(1);

		if (column < 0 || key->sk_strategy != KEY_EQUAL_STRATEGY)
			continue;
		if (!(key->sk_flags & SK_ISNULL))
			key_append_hashes(&hashes, scan->indexRelation, column, key->sk_subtype,
							  key->sk_argument, key->sk_flags & SK_SEARCHARRAY);
		key_filter_restrict(&filter, column, hashes);
	}
	return filter;
}

/* Called for the first row after a rescan, so that a scan that is never read does no work. */
static void
begin_query(IndexScanDesc scan, VectorScanState *state)
{
	Assert(!state->query.is_open);
	Assert(CurrentMemoryContext == state->context);
	if (!IsMVCCSnapshot(scan->xs_snapshot) || scan->numberOfOrderBys > 1 || scan->xs_want_itup)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "index \"%s\" supports only plain index scans with one ORDER BY key and an MVCC snapshot",
				 RelationGetRelationName(scan->indexRelation))));
	compat_count_index_search(scan);
	query_open_index(&state->query,
					 (RecheckState){scan->heapRelation, scan->indexRelation, scan->xs_snapshot,
									scan->numberOfOrderBys == 1 ? scan->orderByData : NULL},
					 (NullOrdering){0}, state->limit);
	if (key_count_columns(scan->indexRelation) > 0)
	{
		KeyFilter filter = create_key_filter(scan);

		query_select_groups(&state->query, &filter);
	}
	query_begin_search(&state->query, state->query.page_size);
}

void
vsearch_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey order_bys,
			   int order_by_count)
{
	VectorScanState *state = scan->opaque;

	query_close_index(&state->query);
	MemoryContextReset(state->context);
	if (keys != NULL && scan->numberOfKeys > 0)
		memmove(scan->keyData, keys, scan->numberOfKeys * sizeof(ScanKeyData));
	if (order_bys == NULL || scan->numberOfOrderBys == 0)
		return;
	memmove(scan->orderByData, order_bys, scan->numberOfOrderBys * sizeof(ScanKeyData));
	state->limit = scan_limit_find(order_bys);
}

bool
vsearch_get_tuple(IndexScanDesc scan, ScanDirection direction)
{
	VectorScanState *state = scan->opaque;
	MemoryContext old_context = MemoryContextSwitchTo(state->context);
	const Candidate *candidate;

	Assert(ScanDirectionIsForward(direction));
	if (!state->query.is_open)
		begin_query(scan, state);
	candidate = reorder_get_next(&state->query.reorder);
	MemoryContextSwitchTo(old_context);

	if (candidate != NULL)
		scan->xs_heaptid = candidate->heap_tid;
	else
		query_report_exhausted(&state->query);
	scan->xs_recheck = scan->numberOfKeys > 0;
	scan->xs_recheckorderby = false;
	return candidate != NULL;
}

void
vsearch_end_scan(IndexScanDesc scan)
{
	VectorScanState *state = scan->opaque;

	query_close_index(&state->query);
	MemoryContextDelete(state->context);
	pfree(state);
}
