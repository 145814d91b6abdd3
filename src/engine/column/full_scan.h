/*
 * full_scan.h
 *		Reads a column index's codes in page order, without using its segments.
 */
#ifndef VSEARCH_ENGINE_COLUMN_FULL_SCAN_H
#define VSEARCH_ENGINE_COLUMN_FULL_SCAN_H

#include "engine/column/code_store.h"
#include "scan/reorder.h"

/* Sets *bound for a live row, or returns false to skip the row. */
typedef bool (*CodeBoundCallback)(void *arg, CodeId id, const CodeRecord *code,
								  DistanceBound *bound);

extern void column_run_full_scan(ColumnStore *store, ReorderState *reorder, CandidateSorter *sorter,
								 CodeBoundCallback compute_bound, void *arg);
extern void column_scan_group(ColumnStore *store, ReorderState *reorder,
							  CodeBoundCallback compute_bound, void *arg);
extern CandidateSource *column_create_unordered_source(ColumnStore *store);

#endif
