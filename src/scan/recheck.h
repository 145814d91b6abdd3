/*
 * recheck.h
 *		Computes a row's exact distance from the table.
 */
#ifndef VSEARCH_SCAN_RECHECK_H
#define VSEARCH_SCAN_RECHECK_H

#include "access/relscan.h"
#include "access/skey.h"
#include "nodes/execnodes.h"

#include "page/format.h"
#include "scan/toast.h"

typedef struct RecheckState
{
	Relation heap;
	Relation index;
	Snapshot snapshot;
	ScanKey order_by;	/* NULL if rows are only fetched */
	bool computes_keys; /* otherwise a fetch computes only the vector */

	BlockNumber known_heap_block_count; /* a lower bound on the heap's size */

	uint64 distance_count; /* distances computed so far */

	/* Initialized by the first fetch, which most scans never need. */
	struct IndexFetchTableData *fetch;
	TupleTableSlot *slot;
	IndexInfo *index_info;
	FmgrInfo distance_function; /* a copy, so that its cache is freed with this state */
	EState *estate;
	Datum values[1 + MAX_KEY_COLUMNS]; /* the indexed columns of the last row fetched */
	bool is_null[1 + MAX_KEY_COLUMNS];
	ToastReader toast_reader;
} RecheckState;

extern void recheck_validate_tid(RecheckState *recheck, ItemPointer heap_tid);
extern bool recheck_fetch_value(RecheckState *recheck, ItemPointerData heap_tid, Datum *value,
								bool *is_null);
extern MemoryContext recheck_get_tuple_context(const RecheckState *recheck);
extern bool recheck_compute_distance(RecheckState *recheck, ItemPointerData heap_tid,
									 double *distance);
extern void recheck_free_state(RecheckState *recheck);

#endif
