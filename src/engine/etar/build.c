/*
 * build.c
 *		Builds an etar_scan index in one pass, with one segment in memory per process.
 */
#include "postgres.h"

#include "engine/column/engine.h"
#include "engine/column/flush.h"
#include "engine/column/groups.h"
#include "engine/etar/calibrate.h"
#include "engine/etar/engine.h"

/* Nanoseconds of calibration allowed per row, so that its time grows like the build's. */
#define CALIBRATION_NS_PER_ROW(dims) (500 + 2.0 * (dims))

typedef struct EtarBuilder
{
	IndexBuilder base;
	OpenIndex *open_index;
	MemoryContext context; /* lasts for the whole build */
	int64 node_count;
	MemberWriter group_codes; /* if the index has key columns */
	bool has_segments;		  /* false for a small group */

	/* Rows whose codes are stored, but that are not in a segment yet. */
	CodeId pending_ids[MAX_SEGMENT_ROWS];
	int pending_count;
} EtarBuilder;

static void
write_pending_rows(EtarBuilder *builder)
{
	MemoryContext old_context = MemoryContextSwitchTo(builder->context);

	for (int written_count = 0; written_count < builder->pending_count;)
	{
		int count = segment_choose_row_count(builder->pending_count - written_count);

		column_build_segment(column_get_store(builder->open_index),
							 builder->pending_ids + written_count, count);
		written_count += count;
	}
	builder->pending_count = 0;
	MemoryContextSwitchTo(old_context);
}

static void
add_row(IndexBuilder *base, Vector vector, ItemPointer heap_tid)
{
	EtarBuilder *builder = (EtarBuilder *) base;
	CodeId id = column_add_build_row(builder->open_index, vector, heap_tid);

	builder->node_count++;
	if (file_has_keys(builder->group_codes.file))
		member_writer_add(&builder->group_codes, id);
	if (!builder->has_segments)
		return;
	Assert(builder->pending_count < MAX_SEGMENT_ROWS);
	builder->pending_ids[builder->pending_count++] = id;
	if (builder->pending_count ==
		column_get_segment_capacity(column_get_store(builder->open_index)))
		write_pending_rows(builder);
}

static int64
finish_build(IndexBuilder *base)
{
	EtarBuilder *builder = (EtarBuilder *) base;
	ColumnStore *store = column_get_store(builder->open_index);

	write_pending_rows(builder);
	member_writer_flush(&builder->group_codes);
	if (file_has_keys(store->file) && builder->has_segments)
		column_finish_group_segments(store);
	return (int64) worker_group_reduce_sum(&builder->open_index->storage.file.build->workers,
										   builder->node_count);
}

/* Give the selected group a root, and select it again with that root.  Collective. */
static void
create_group_root(ColumnStore *store)
{
	IndexFile *file = store->file;

	if (worker_group_is_leader(&file->build->workers))
		column_create_group_root(store);
	worker_group_wait_at_barrier(&file->build->workers);
	key_directory_find_group(file, file->group.id, &file->group);
}

IndexBuilder *
etar_create_builder(OpenIndex *open_index)
{
	EtarBuilder *builder = palloc(sizeof(EtarBuilder));
	IndexFile *file = &open_index->storage.file;

	builder->base =
		(IndexBuilder){.add_row = add_row,
					   .finish_build = finish_build,
					   .trial_reads_per_node =
						   CALIBRATION_NS_PER_ROW(open_index->storage.meta.dims) / NODE_READ_NS};
	builder->open_index = open_index;
	builder->context = CurrentMemoryContext;
	builder->node_count = builder->pending_count = 0;
	builder->group_codes = (MemberWriter){file, KEY_ENTRY_RECORDS, file->group.id};
	builder->has_segments = !file_has_keys(file) || file->group.node_count >= MIN_SEGMENTED_ROWS;
	if (file_has_keys(file) && builder->has_segments)
		create_group_root(column_get_store(open_index));
	return &builder->base;
}

/* With less memory, column_get_segment_capacity() may be smaller. */
size_t
etar_get_min_build_memory(const IndexOptions *)
{
	return 2 * MAX_SEGMENT_BYTES;
}
