/*
 * heap_scan.h
 *		Reads the visible rows of a heap into a slot.
 */
#ifndef VSEARCH_TOPK_HEAP_SCAN_H
#define VSEARCH_TOPK_HEAP_SCAN_H

#include "executor/tuptable.h"
#include "utils/rel.h"

#include "topk/tid_set.h"

typedef struct TopKHeapReader
{
	Relation heap;
	Snapshot snapshot; /* must be an MVCC snapshot */
	TupleTableSlot *slot;
} TopKHeapReader;

/* Is called with the current row in the reader's slot. */
typedef void (*TupleVisitor)(void *arg);

extern void topk_prefetch_heap_block(const TopKHeapReader *reader, BlockNumber block,
									 BlockNumber block_count);
extern bool topk_fetch_heap_tuple(const TopKHeapReader *reader, ItemPointerData heap_tid,
								  bool is_visible_version);
extern void topk_scan_tid_set(const TopKHeapReader *reader, const TidSet *tids, TupleVisitor visit,
							  void *arg);
extern void topk_scan_heap(const TopKHeapReader *reader, TupleVisitor visit, void *arg);

#endif
