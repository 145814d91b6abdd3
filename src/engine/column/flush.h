/*
 * flush.h
 *		Creates segments from a build's rows, from the pending list, and from other segments.
 */
#ifndef VSEARCH_ENGINE_COLUMN_FLUSH_H
#define VSEARCH_ENGINE_COLUMN_FLUSH_H

#include "engine/column/directory.h"
#include "engine/column/segment.h"

extern void column_add_segment(ColumnStore *store, SegmentDirectory *directory, CodeId *ids,
							   int count);
extern void column_build_segment(ColumnStore *store, CodeId *ids, int count);
extern void column_flush_pending_list(ColumnStore *store);
extern void column_merge_segment(ColumnStore *store, SegmentDirectory *directory, int index);

extern void column_insert_code(ColumnStore *store, const CodeRecord *code);
extern void column_insert_pending_id(ColumnStore *store, CodeId id);

#endif
