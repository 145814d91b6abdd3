/*
 * incremental_build.c
 *		Builds a graph by inserting one row at a time.
 *
 * Rows are inserted into an in-memory graph.  If that exceeds maintenance_work_mem, it is written
 * to pages, and the remaining rows are inserted there.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/graph/memory_store.h"
#include "engine/graph/build.h"
#include "engine/graph/insert.h"
#include "engine/graph/long_vector.h"
#include "engine/progress.h"

/* In rows.  It must be at least 4, because the array grows by a quarter. */
constexpr size_t INITIAL_DUPLICATE_CAPACITY = 64;

typedef struct InMemoryGraph
{
	MemoryContext context;
	MemoryStore memory_store;
	Graph graph;
	NodeLinker linker;
	LongVectorSpool long_vectors;

	/* Rows that share a node.  They are added to its posting when the graph is written. */
	DuplicateRow *duplicates;
	size_t duplicate_count;
	size_t duplicate_capacity;
} InMemoryGraph;

typedef struct IncrementalBuilder
{
	IndexBuilder base;
	OpenIndex *open_index;
	int64 node_count;
	InMemoryGraph *memory_graph; /* NULL once it has been written */
} IncrementalBuilder;

static InMemoryGraph *
create_memory_graph(const Graph *graph)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "vsearch in-memory graph",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(context);
	InMemoryGraph *memory_graph = palloc0(sizeof(InMemoryGraph));

	memory_graph->context = context;
	memory_graph->graph = *graph;
	memory_graph->graph.store = &memory_graph->memory_store.store;
	memory_store_init(&memory_graph->memory_store, &memory_graph->graph.layout);
	memory_graph->linker = linker_create(&memory_graph->graph);
	memory_graph->duplicate_capacity = INITIAL_DUPLICATE_CAPACITY;
	memory_graph->duplicates = palloc(memory_graph->duplicate_capacity * sizeof(DuplicateRow));
	MemoryContextSwitchTo(old_context);
	return memory_graph;
}

/* Returns true if row got a new node. */
static bool
insert_in_memory(InMemoryGraph *memory_graph, const GraphStore *store, const GraphRow *row)
{
	MemoryContext old_context = MemoryContextSwitchTo(memory_graph->context);
	NodeId duplicate_id;

	long_vector_spool_add(&memory_graph->long_vectors, store, row->node, row->values);
	duplicate_id = graph_row_link(row, store->transform, &memory_graph->linker);
	MemoryContextSwitchTo(old_context);
	if (duplicate_id == INVALID_NODE_ID)
		return true;
	if (memory_graph->duplicate_count == memory_graph->duplicate_capacity)
	{
		/* Doubling, as in array_reserve(), could far exceed maintenance_work_mem. */
		memory_graph->duplicate_capacity += memory_graph->duplicate_capacity / 4;
		memory_graph->duplicates = repalloc_huge(
			memory_graph->duplicates, memory_graph->duplicate_capacity * sizeof(DuplicateRow));
	}
	memory_graph->duplicates[memory_graph->duplicate_count++] = (DuplicateRow){
		duplicate_id, memory_graph->linker.duplicate_hash, row->node->hash, row->node->posting};
	return false;
}

/* Writes node, with its in-memory node numbers converted to IDs on pages. */
static void
load_node(NodeLoader *loader, NodeId node_number, GraphNode *node)
{
	Assert(node->kind == NODE_LIVE);
	if (node->level > 0)
	{
		node->upper.down = loader_get_node_id(loader, node->upper.down);
		node->upper.base = loader_get_node_id(loader, node->upper.base);
	}
	loader_write_node(loader, node_number, node);
}

/* Writes memory_graph, which must not be empty, to store's pages, releasing nodes as it goes. */
static void
write_memory_graph(InMemoryGraph *memory_graph, GraphStore *store)
{
	NodeLoader *loader = graph_create_page_loader(store);
	GraphEntryPoint entry = memory_graph->memory_store.entry;

	Assert(entry.root != INVALID_NODE_ID);
	loader->reserve(loader, memory_graph->memory_store.node_count);
	for (NodeId node_number = 1; node_number <= memory_graph->memory_store.node_count;
		 node_number++)
	{
		load_node(loader, node_number,
				  memory_store_get_node(&memory_graph->memory_store, node_number));
		memory_store_release_node(&memory_graph->memory_store, node_number);
	}
	entry.root = loader_get_node_id(loader, entry.root);
	if (entry.top != INVALID_NODE_ID)
		entry.top = loader_get_node_id(loader, entry.top);
	store->base.compare_and_swap_entry(&store->base, graph_get_entry(store), entry);

	for (size_t i = 0; i < memory_graph->duplicate_count; i++)
		loader->add_duplicate(loader,
							  loader_get_node_id(loader, memory_graph->duplicates[i].node_number),
							  &memory_graph->duplicates[i]);
	long_vector_spool_flush(&memory_graph->long_vectors, store);
}

static void
flush_memory_graph(IncrementalBuilder *build)
{
	Assert(build->memory_graph != NULL);
	if (!file_has_keys(&build->open_index->storage.file))
		build_report_progress(BUILD_PHASE_WRITE_PAGES, build->node_count);
	if (build->node_count > 0)
		write_memory_graph(build->memory_graph, graph_get_store(build->open_index));
	MemoryContextDelete(build->memory_graph->context);
	build->memory_graph = NULL;
}

static void
add_row(IndexBuilder *builder, Vector vector, ItemPointer heap_tid)
{
	IncrementalBuilder *build = (IncrementalBuilder *) builder;
	IndexFile *file = &build->open_index->storage.file;
	GraphRow row = graph_row_encode_for_index(build->open_index, vector, heap_tid);

	Assert(row.node != NULL);
	if (build->memory_graph != NULL &&
		MemoryContextMemAllocated(build->memory_graph->context, false) >
			file_get_maintenance_memory(file))
	{
		ereport(NOTICE,
				(errmsg("the graph of index \"%s\" exceeds maintenance_work_mem after %lld rows",
						RelationGetRelationName(file->index), (long long) builder->row_count),
				 errdetail("The remaining rows are inserted on pages, which is slower."),
				 errhint("Increase maintenance_work_mem, or use build = batch.")));
		flush_memory_graph(build);
		build_report_progress(BUILD_PHASE_INSERT_ROWS, builder->row_count);
	}
	build->node_count +=
		build->memory_graph != NULL
			? insert_in_memory(build->memory_graph, graph_get_store(build->open_index), &row)
			: graph_row_insert(build->open_index, &row);
}

static int64
finish_build(IndexBuilder *builder)
{
	IncrementalBuilder *build = (IncrementalBuilder *) builder;

	if (build->memory_graph != NULL)
		flush_memory_graph(build);
	return build->node_count;
}

IndexBuilder *
graph_create_incremental_builder(OpenIndex *open_index)
{
	IncrementalBuilder *build = palloc(sizeof(IncrementalBuilder));

	*build = (IncrementalBuilder){{.add_row = add_row, .finish_build = finish_build},
								  open_index,
								  .memory_graph =
									  create_memory_graph(&graph_get_store(open_index)->graph)};
	return &build->base;
}
