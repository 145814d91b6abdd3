/*
 * engine.h
 *		The IndexEngine callbacks that etar_scan and linf_subset have in common.
 */
#ifndef VSEARCH_ENGINE_COLUMN_ENGINE_H
#define VSEARCH_ENGINE_COLUMN_ENGINE_H

#include "engine/column/code_store.h"
#include "engine/open_index.h"

#define COLUMN_ENGINE_CALLBACKS \
	.slot_bits = CODE_SLOT_BITS, .create_root = column_engine_create_root, \
	.check_directory = column_engine_check_directory, .insert_row = column_engine_insert, \
	.bulk_delete = column_engine_bulk_delete, .find_reachable = column_engine_find_reachable, \
	.verify_pages = column_engine_verify

extern void column_engine_create_root(Relation index, ForkNumber fork);
extern void column_engine_check_directory(OpenIndex *open_index);
extern bool column_engine_insert(OpenIndex *open_index, Vector vector, ItemPointer heap_tid);
extern VacuumCounts column_engine_bulk_delete(OpenIndex *open_index, BulkDeleteState *bulk_delete);
extern IdBitmap column_engine_find_reachable(OpenIndex *open_index);
extern SlotCounts column_engine_verify(OpenIndex *open_index, HeapTidVisitor visit, void *arg);

extern CodeId column_add_build_row(OpenIndex *open_index, Vector vector, ItemPointer heap_tid);

static_assert(sizeof(ColumnStore) <= ENGINE_STATE_SIZE);

static inline ColumnStore *
column_get_store(const OpenIndex *open_index)
{
	return (ColumnStore *) open_index->engine_state;
}

#endif
