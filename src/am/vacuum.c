/*
 * vacuum.c
 *		The callbacks for VACUUM and ANALYZE.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/memutils.h"

#include "am/calibrate.h"
#include "am/callbacks.h"

/* CREATE INDEX CONCURRENTLY also calls this, and needs callback to see each heap TID. */
IndexBulkDeleteResult *
vsearch_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
					IndexBulkDeleteCallback callback, void *callback_state)
{
	MemoryContext work_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch vacuum", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(work_context);
	BulkDeleteState bulk_delete = {callback, callback_state};
	OpenIndex open_index;
	VacuumCounts vacuum_counts;

	engine_open_index(
		&open_index,
		(IndexFile){.index = info->index, .in_vacuum = true, .strategy = info->strategy});
	vacuum_counts = open_index.engine->bulk_delete(&open_index, &bulk_delete);
	if (file_has_keys(&open_index.storage.file))
		key_directory_vacuum_special_rows(&open_index.storage.file, &bulk_delete);
	calibrate_after_vacuum(&open_index,
						   (IndexCounts){bulk_delete.live_row_count, vacuum_counts.live_node_count},
						   vacuum_counts.removed_node_count);
	engine_close_index(&open_index);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(work_context);

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	stats->tuples_removed += bulk_delete.removed_row_count;
	stats->num_index_tuples = bulk_delete.live_row_count;
	return stats;
}

/*
 * Run the maintenance that reads the table.  ANALYZE can, because other transactions respect
 * its snapshot, unlike that of VACUUM.  The caller holds ShareUpdateExclusiveLock on the table.
 */
static void
run_analyze_maintenance(Relation index)
{
	MemoryContext work_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch analyze", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(work_context);
	Relation heap = table_open(index->rd_index->indrelid, NoLock);
	OpenIndex open_index;

	Assert(ActiveSnapshotSet());
	engine_open_index(&open_index, (IndexFile){index});
	engine_run_maintenance(&open_index, heap);
	engine_close_index(&open_index);
	table_close(heap, NoLock);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(work_context);
}

IndexBulkDeleteResult *
vsearch_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	if (info->analyze_only && engine_get_for_index(info->index)->maintenance_reads_heap)
		run_analyze_maintenance(info->index);
	if (stats != NULL)
		stats->num_pages = RelationGetNumberOfBlocks(info->index);
	return stats;
}
