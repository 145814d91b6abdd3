/*
 * callbacks.h
 *		The callbacks of the index access methods.
 */
#ifndef VSEARCH_AM_CALLBACKS_H
#define VSEARCH_AM_CALLBACKS_H

#include "access/amapi.h"
#include "nodes/execnodes.h"

/* build.c */
extern IndexBuildResult *vsearch_build(Relation heap, Relation index, IndexInfo *index_info);
extern void vsearch_build_empty(Relation index);
extern char *vsearch_get_build_phase_name(int64 phase);

/* insert.c */
extern bool vsearch_insert(Relation index, Datum *values, bool *is_null, ItemPointer heap_tid,
						   Relation heap, IndexUniqueCheck check_unique, bool is_unchanged,
						   IndexInfo *index_info);

/* scan.c */
extern IndexScanDesc vsearch_begin_scan(Relation index, int key_count, int order_by_count);
extern void vsearch_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey order_bys,
						   int order_by_count);
extern bool vsearch_get_tuple(IndexScanDesc scan, ScanDirection direction);
extern void vsearch_end_scan(IndexScanDesc scan);

/* vacuum.c */
extern IndexBulkDeleteResult *vsearch_bulk_delete(IndexVacuumInfo *info,
												  IndexBulkDeleteResult *stats,
												  IndexBulkDeleteCallback callback,
												  void *callback_state);
extern IndexBulkDeleteResult *vsearch_vacuum_cleanup(IndexVacuumInfo *info,
													 IndexBulkDeleteResult *stats);

#endif
