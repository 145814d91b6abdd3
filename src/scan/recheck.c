/*
 * recheck.c
 *		Fetches a row and applies the ORDER BY operator to it.
 *
 * The executor can do this itself (xs_recheckorderby), but in some releases its
 * reorder queue loses the ctid, which breaks FOR UPDATE and DELETE.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "storage/bufmgr.h"

#include "platform/compat.h"
#include "scan/recheck.h"

/* A query does not need the key expressions, and its user may lack the privilege to run them. */
static void
omit_key_columns(IndexInfo *index_info)
{
	bool is_vector_expression = index_info->ii_IndexAttrNumbers[0] == InvalidAttrNumber;

	index_info->ii_NumIndexAttrs = index_info->ii_NumIndexKeyAttrs = 1;
	index_info->ii_Expressions =
		list_truncate(index_info->ii_Expressions, is_vector_expression ? 1 : 0);
}

static void
initialize_fetch(RecheckState *recheck)
{
	recheck->fetch = compat_begin_index_fetch(recheck->heap);
	recheck->slot = table_slot_create(recheck->heap, NULL);
	recheck->index_info = BuildIndexInfo(recheck->index);
	if (!recheck->computes_keys)
		omit_key_columns(recheck->index_info);
	recheck->estate = CreateExecutorState();
	if (recheck->order_by != NULL)
		fmgr_info_copy(&recheck->distance_function, &recheck->order_by->sk_func,
					   CurrentMemoryContext);
	GetPerTupleExprContext(recheck->estate)->ecxt_scantuple = recheck->slot;
}

/*
 * Reports index corruption if heap_tid is beyond the end of the heap.  Fetching it would raise an
 * error that names the table's file instead of the index.
 */
void
recheck_validate_tid(RecheckState *recheck, ItemPointer heap_tid)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(heap_tid);

	if (block < recheck->known_heap_block_count ||
		recheck->heap->rd_tableam != GetHeapamTableAmRoutine())
		return;
	recheck->known_heap_block_count = RelationGetNumberOfBlocks(recheck->heap);
	if (block >= recheck->known_heap_block_count)
		ereport(ERROR, (errcode(ERRCODE_INDEX_CORRUPTED),
						errmsg("index \"%s\" refers to heap block %u, but its table has %u blocks",
							   RelationGetRelationName(recheck->index), block,
							   recheck->known_heap_block_count),
						errhint("Please REINDEX it.")));
}

/* Returns the memory context of the last fetched value, which the next fetch resets. */
MemoryContext
recheck_get_tuple_context(const RecheckState *recheck)
{
	Assert(recheck->fetch != NULL);
	return GetPerTupleMemoryContext(recheck->estate);
}

/*
 * Computes the indexed value of the visible version of a row.  Returns false if no version is
 * visible.  heap_tid is passed by value, because the table changes it to that version's TID.
 */
bool
recheck_fetch_value(RecheckState *recheck, ItemPointerData heap_tid, Datum *value, bool *is_null)
{
	bool call_again = false;

	if (recheck->fetch == NULL)
		initialize_fetch(recheck);
	recheck_validate_tid(recheck, &heap_tid);
	if (!table_index_fetch_tuple(recheck->fetch, &heap_tid, recheck->snapshot, recheck->slot,
								 &call_again, NULL))
		return false;
	ResetPerTupleExprContext(recheck->estate);
	FormIndexDatum(recheck->index_info, recheck->slot, recheck->estate, recheck->values,
				   recheck->is_null);
	*value = recheck->values[0];
	*is_null = recheck->is_null[0];
	return true;
}

/* Sets *distance to the operator's value.  Returns false if the row is invisible or NULL. */
bool
recheck_compute_distance(RecheckState *recheck, ItemPointerData heap_tid, double *distance)
{
	ScanKey key = recheck->order_by;
	Datum value;
	bool is_null;
	MemoryContext caller;

	Assert(key != NULL && !(key->sk_flags & SK_ISNULL));
	if (!recheck_fetch_value(recheck, heap_tid, &value, &is_null) || is_null)
		return false;
	recheck->distance_count++;
	value =
		toast_reader_fetch_value(&recheck->toast_reader, value, recheck_get_tuple_context(recheck));
	caller = MemoryContextSwitchTo(recheck_get_tuple_context(recheck));
	*distance = DatumGetFloat8(
		FunctionCall2Coll(&recheck->distance_function, key->sk_collation, value, key->sk_argument));
	MemoryContextSwitchTo(caller);
	return true;
}

void
recheck_free_state(RecheckState *recheck)
{
	toast_reader_close(&recheck->toast_reader);
	if (recheck->fetch == NULL)
		return;
	ExecDropSingleTupleTableSlot(recheck->slot);
	table_index_fetch_end(recheck->fetch);
	FreeExecutorState(recheck->estate);
	recheck->fetch = NULL;
}
