/*
 * insert.c
 *		The callback for INSERT, UPDATE and COPY.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "am/calibrate.h"
#include "am/callbacks.h"
#include "am/dimensions.h"
#include "page/posting.h"

/* Return true if the row got a new node, which then counts toward the selected group's size. */
static bool
insert_node(OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	IndexStorage *storage = &open_index->storage;
	bool is_new_node = open_index->engine->insert_row(open_index, vector, heap_tid);

	if (is_new_node && file_has_keys(&storage->file))
		key_directory_count_new_node(
			&storage->file, &storage->file.group,
			hash_bytes((const unsigned char *) heap_tid, sizeof(*heap_tid)));
	return is_new_node;
}

/*
 * is_unchanged means that an UPDATE kept the vector.  The index already contains it then, so it
 * cannot serve as the query of a calibration trial.
 */
static void
insert_vector(OpenIndex *open_index, Vector vector, ItemPointer heap_tid, bool is_unchanged,
			  IndexInfo *index_info)
{
	bool is_zero_vector;
	InsertCalibration calibration;

	if (!engine_has_dimensions(open_index))
		engine_set_dimensions(open_index, &vector.values, 1, vector.dims);
	is_zero_vector = engine_try_insert_zero_vector(open_index, vector, heap_tid);
	calibration = calibrate_before_insert(open_index, index_info, heap_tid,
										  is_unchanged || is_zero_vector ? NULL : vector.values);
	calibrate_after_insert(open_index, &calibration,
						   !is_zero_vector && insert_node(open_index, vector, heap_tid));
}

static void
insert_null(OpenIndex *open_index, ItemPointer heap_tid, IndexInfo *index_info)
{
	InsertCalibration calibration = calibrate_before_insert(open_index, index_info, heap_tid, NULL);

	engine_insert_special_row(open_index, NULL_POSTING_ID, heap_tid);
	calibrate_after_insert(open_index, &calibration, false);
}

bool
vsearch_insert(Relation index, Datum *values, bool *is_null, ItemPointer heap_tid, Relation heap,
			   IndexUniqueCheck check_unique, bool is_unchanged, IndexInfo *index_info)
{
	MemoryContext insert_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(insert_context);
	OpenIndex open_index;
	Vector vector = {};

	engine_open_index(&open_index, (IndexFile){index});

	/* This can replace the index's file, so it precedes any write. */
	if (!is_null[0])
		vector = dimensions_read_new_vector(&open_index, heap, heap_tid, values[0]);
	engine_select_row_group(&open_index, values, is_null);
	if (is_null[0])
		insert_null(&open_index, heap_tid, index_info);
	else
		insert_vector(&open_index, vector, heap_tid, is_unchanged, index_info);
	engine_close_index(&open_index);

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(insert_context);
	return false;
}
