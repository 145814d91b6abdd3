/*
 * build.c
 *		Selects the builder of a graph, runs the batch build, and loads built nodes into pages.
 */
#include "postgres.h"

#include "pgstat.h"
#include "storage/smgr.h"

#include "core/graph/build/batch.h"
#include "engine/graph/build.h"
#include "engine/graph/insert.h"
#include "engine/graph/long_vector.h"
#include "engine/progress.h"

/*
 * The node reads that calibration may use per node built.  Linking a node takes as long as about 55
 * reads, so calibration adds about 7% at most.
 */
constexpr double TRIAL_READS_PER_NODE = 4;

/* The memory per process that covers the batch build's fixed-size buffers. */
constexpr size_t MIN_BATCH_MEMORY_BYTES = (size_t) 8 * 1024 * 1024;

/* For a group with fewer rows, inserting them is faster than setting up a batch build. */
constexpr uint32 MIN_BATCH_GROUP_ROWS = 24;

/* Reserves the pages of all nodes at once, so that any process of the build can write any. */
typedef struct GraphPageLoader
{
	NodeLoader base;
	GraphStore *store;
} GraphPageLoader;

typedef struct BatchBuilder
{
	IndexBuilder base;
	OpenIndex *open_index;
	MemoryContext context; /* for the spooler; add_row() is called in a per-row context */
	BuildSpooler spooler;
	LongVectorSpool long_vectors;
} BatchBuilder;

static BlockNumber
count_node_pages(const GraphStore *store, NodeId node_count)
{
	return (BlockNumber) Min(((uint64) node_count + store->slots_per_page - 1) /
								 store->slots_per_page * store->pages_per_slot,
							 MAX_INDEX_BLOCKS);
}

/*
 * Allocates the slots of a group that one process builds while others may extend the file.  The
 * group starts in the free slots at the end of the page that this process used last.
 */
static void
allocate_private_slots(NodeLoader *loader, GraphStore *store, NodeId node_count)
{
	BlockNumber block = RelationGetTargetBlock(store->file->index);

	if (block != InvalidBlockNumber)
		loader->leading_id = graph_store_find_free_slot(store, block);
	if (loader->leading_id != INVALID_NODE_ID)
		loader->leading_count = store->slots_per_page - RecordIdGetSlot(loader->leading_id);
	if (node_count > loader->leading_count)
		loader->first_id = MakeRecordId(
			file_add_pages(store->file,
						   (int) count_node_pages(store, node_count - loader->leading_count)),
			0);
}

static void
list_nodes_in_group(const NodeLoader *loader, GraphStore *store, NodeId node_count)
{
	MemberWriter writer = {store->file, KEY_ENTRY_RECORDS, graph_store_get_group_id(store)};

	for (NodeId number = 1; number <= node_count; number++)
		member_writer_add(&writer, loader_get_node_id(loader, number));
	member_writer_flush(&writer);
}

static void
reserve_pages(NodeLoader *loader, NodeId node_count)
{
	GraphStore *store = ((GraphPageLoader *) loader)->store;

	if (file_has_keys(store->file) && store->file->build->workers.worker_count == 1)
		allocate_private_slots(loader, store, node_count);
	else
		file_reserve_pages(store->file, count_node_pages(store, node_count));
	if (file_has_keys(store->file))
		list_nodes_in_group(loader, store, node_count);

	/* Nodes and posting lists that are added later use the rest of the last page. */
	RelationSetTargetBlock(store->file->index,
						   RecordIdGetBlock(loader_get_node_id(loader, node_count)));
}

/* Each page is written by one process, in slot order, so slot 0 formats the page. */
static void
write_node(NodeLoader *loader, NodeId id, const GraphNode *node)
{
	GraphStore *store = ((GraphPageLoader *) loader)->store;

	if (RecordIdGetSlot(id) == 0)
	{
		file_zero_reserved_buffers(store->file, RecordIdGetBlock(id), store->pages_per_slot);
		graph_store_format_slots(store, RecordIdGetBlock(id));
	}
	if (!graph_store_try_write_node(store, id, node))
		elog(ERROR, "could not write node %u: its slot is in use", id);
}

static void
add_duplicate(NodeLoader *loader, NodeId id, const DuplicateRow *duplicate)
{
	ItemPointerData heap_tid;

	if (!posting_get_single_tid(
			node_get_posting_header(&(GraphNode){.posting = duplicate->posting}), &heap_tid) ||
		!graph_store_add_duplicate(((GraphPageLoader *) loader)->store, id, duplicate->node_hash,
								   &heap_tid, duplicate->hash))
		elog(ERROR, "could not add a duplicate row to node %u", id);
}

/*
 * Returns a loader for an index or a group that is being built and has no nodes.  If several
 * processes build it, none may extend the file between this call and the loader's reserve().
 */
NodeLoader *
graph_create_page_loader(GraphStore *store)
{
	GraphPageLoader *loader = palloc(sizeof(GraphPageLoader));

	Assert(file_is_building(store->file));
	*loader = (GraphPageLoader){{.first_id = MakeRecordId(file_refresh_block_count(store->file), 0),
								 .run_length = store->slots_per_page,
								 .run_stride = MakeRecordId(store->pages_per_slot, 0),
								 .reserve = reserve_pages,
								 .write_node = write_node,
								 .add_duplicate = add_duplicate},
								store};
	return &loader->base;
}

static void
report_progress(BatchPhase phase, size_t done_count, size_t node_count)
{
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, (int64) node_count);
	static_assert(BUILD_PHASE_PARTITION + BATCH_PHASE_CONNECT == BUILD_PHASE_CONNECT);
	build_report_progress(BUILD_PHASE_PARTITION + (int) phase, (int64) done_count);
}

/* The build of an index with key columns reports its progress through the groups instead. */
static void
ignore_progress(BatchPhase, size_t, size_t)
{
}

static void
add_row(IndexBuilder *builder, Vector vector, ItemPointer heap_tid)
{
	BatchBuilder *batch = (BatchBuilder *) builder;
	GraphRow row = graph_row_encode_for_index(batch->open_index, vector, heap_tid);
	MemoryContext old_context = MemoryContextSwitchTo(batch->context);

	Assert(row.node != NULL);
	if (builder->row_count > MAX_BATCH_ROWS)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("index \"%s\" cannot be built over more than %lld rows",
							   RelationGetRelationName(batch->open_index->storage.file.index),
							   (long long) MAX_BATCH_ROWS),
						errhint("Partition the table.")));
	long_vector_spool_add(&batch->long_vectors, graph_get_store(batch->open_index), row.node,
						  vector.values);
	spooler_add_row(&batch->spooler, &graph_get_store(batch->open_index)->graph.layout, row.node);
	MemoryContextSwitchTo(old_context);
}

static int64
finish_build(IndexBuilder *builder)
{
	BatchBuilder *batch = (BatchBuilder *) builder;
	GraphStore *store = graph_get_store(batch->open_index);
	NodeId node_count =
		batch_build_graph(&store->graph, &batch->spooler, graph_create_page_loader(store),
						  file_has_keys(store->file) ? ignore_progress : report_progress);

	long_vector_spool_flush(&batch->long_vectors, store);
	return node_count;
}

static IndexBuilder *
create_batch_builder(OpenIndex *open_index)
{
	BatchBuilder *batch = palloc(sizeof(BatchBuilder));

	*batch = (BatchBuilder){{.add_row = add_row, .finish_build = finish_build},
							open_index,
							CurrentMemoryContext,
							spooler_begin(&open_index->storage.file.build->workers,
										  &graph_get_store(open_index)->graph.layout)};
	return &batch->base;
}

IndexBuilder *
graph_create_builder(OpenIndex *open_index)
{
	const IndexStorage *storage = &open_index->storage;
	bool is_batch =
		graph_get_options(&open_index->options)->build_method == BUILD_BATCH &&
		(!file_has_keys(&storage->file) || storage->file.group.node_count >= MIN_BATCH_GROUP_ROWS);
	IndexBuilder *builder =
		is_batch ? create_batch_builder(open_index) : graph_create_incremental_builder(open_index);

	builder->trial_reads_per_node = TRIAL_READS_PER_NODE;
	return builder;
}

/* An incremental build inserts rows sequentially, so SIZE_MAX prevents a parallel one. */
size_t
graph_get_min_build_memory(const IndexOptions *options)
{
	return graph_get_options(options)->build_method == BUILD_BATCH ? MIN_BATCH_MEMORY_BYTES
																   : SIZE_MAX;
}
