/*
 * engine.c
 *		Creates the root of a column index, and adds rows to it.
 */
#include "postgres.h"

#include "engine/column/directory.h"
#include "engine/column/engine.h"
#include "engine/column/flush.h"
#include "engine/column/groups.h"

void
column_engine_create_root(Relation index, ForkNumber fork)
{
	static const ColumnRoot empty_root;

	page_create_block(index, fork, PAGE_COLUMN_ROOT, 1, sizeof(empty_root), &empty_root);
}

void
column_engine_check_directory(OpenIndex *open_index)
{
	directory_free_copy(directory_read_copy(&open_index->storage.file));
}

static CodeRecord
encode_row(OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	CodeRecord code = code_store_encode_vector(column_get_store(open_index), vector.values);

	code.header.heap_tid = *heap_tid;
	return code;
}

/* Always returns true, because a column index does not merge duplicates. */
bool
column_engine_insert(OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	CodeRecord code = encode_row(open_index, vector, heap_tid);

	if (file_has_keys(&open_index->storage.file))
		column_insert_group_code(column_get_store(open_index), &code);
	else
		column_insert_code(column_get_store(open_index), &code);
	return true;
}

/* Store a row's code during a build.  The caller must add the returned ID to a segment. */
CodeId
column_add_build_row(OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	CodeRecord code = encode_row(open_index, vector, heap_tid);

	return code_store_add_record(column_get_store(open_index), &code, NULL);
}
