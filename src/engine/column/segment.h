/*
 * segment.h
 *		Computes the sizes of a column index's segments, and reads their rows' code IDs.
 */
#ifndef VSEARCH_ENGINE_COLUMN_SEGMENT_H
#define VSEARCH_ENGINE_COLUMN_SEGMENT_H

#include "engine/column/code_store.h"

/* Bytes of columns per segment.  Bounds the time that one insert can spend merging. */
constexpr size_t MAX_SEGMENT_BYTES = (size_t) 16 * 1024 * 1024;

extern SegmentLayout column_get_segment_layout(const ColumnStore *store, int row_count);
extern int column_get_segment_capacity(const ColumnStore *store);
extern double column_estimate_bytes_per_row(const ColumnStore *store);

[[nodiscard]] extern bool column_read_segment_ids(ColumnStore *store, Extent segment, CodeId *ids);
[[nodiscard]] extern bool column_read_live_ids(ColumnStore *store, Extent segment, CodeId *ids,
											   int *count);
extern CodeId *column_copy_live_ids(ColumnStore *store, Extent segment, int *count);

#endif
