/*
 * store.h
 *		The NodeStore of a graph index on pages.
 */
#ifndef VSEARCH_ENGINE_GRAPH_STORE_H
#define VSEARCH_ENGINE_GRAPH_STORE_H

#include "core/graph/graph.h"
#include "page/key_directory.h"
#include "page/metapage.h"
#include "page/record_edit.h"
#include "page/verify.h"

typedef struct LoadedVector LoadedVector;

typedef struct GraphStore
{
	NodeStore base;
	IndexFile *file;
	const IndexMetadata *meta;
	const VectorTransform *transform;
	MemberCursor *node_cursor; /* of get_next_id(); NULL if the index has no key columns */

	/* Valid if meta->dims is not 0. */
	Graph graph;
	int slots_per_page;
	int pages_per_slot;
	uint32 slot_size;
	uint32 first_page_bytes; /* of a node.  Its group ID, if any, takes the rest of the slot */

	/* The page of the last locked node stays pinned, since a sequential pass reads it again. */
	Buffer buffer;
	NodeId locked_id;			 /* the last locked slot, or any slot of buffer */
	NodeId deferred_prefetch_id; /* requested, but its buffer was not known then */
	RecordEdit edit;
	GraphNode *node_copy; /* of the locked node; NULL unless a node can exceed its slot */

	/* If the layout has long vectors, a shared lock on a node loads its vector, unless skipped. */
	LoadedVector *loaded_vector;
	bool skips_long_vectors;
} GraphStore;

extern NodeLayout graph_choose_node_layout(Metric metric, int dims, int code_bits, int max_degree);
extern void graph_reserve_group_id(const IndexFile *file, IndexMetadata *meta);
extern void graph_check_metadata(const IndexFile *file, const IndexMetadata *meta);

extern void graph_store_open(GraphStore *store, IndexStorage *storage, GraphPolicy policy);
extern void graph_store_unpin_buffer(GraphStore *store);
extern double graph_estimate_bytes_per_node(const NodeLayout *layout);
extern double graph_store_estimate_slot_count(const GraphStore *store);

extern NodeId graph_store_find_free_slot(void *arg, BlockNumber block);
extern const void *graph_store_lock_record(GraphStore *store, RecordId id, bool exclusive);
extern RecordId graph_store_lock_free_slot(GraphStore *store);
extern void graph_store_format_slots(GraphStore *store, BlockNumber block);
extern bool graph_store_try_write_node(GraphStore *store, NodeId id, const GraphNode *node);
extern bool graph_store_add_duplicate(GraphStore *store, NodeId id, uint32 node_hash,
									  ItemPointer heap_tid, uint32 row_hash);

extern GroupId graph_store_read_group_id(GraphStore *store, NodeId id);

/* In vacuum.c and verify.c. */
extern VacuumCounts graph_store_vacuum(GraphStore *store, BulkDeleteState *bulk_delete);
extern SlotCounts graph_store_verify(GraphStore *store, HeapTidVisitor visit, void *arg);

/* store.c asserts that the two structs have the same layout.  Like strchr(), this drops const. */
static inline PostingHeader *
node_get_posting_header(const GraphNode *node)
{
	return (PostingHeader *) node;
}

static inline GroupId
graph_store_get_group_id(const GraphStore *store)
{
	return store->file->group.id;
}

static inline GraphEntryPoint
graph_convert_entry(IndexEntryPoint entry)
{
	return (GraphEntryPoint) {entry.root_id, entry.top_id, entry.top_level};
}

/* Returns the entry point as of when the index was opened, or the group was selected. */
static inline GraphEntryPoint
graph_get_entry(const GraphStore *store)
{
	return graph_convert_entry(file_has_keys(store->file) ? store->file->group.entry
														  : store->meta->entry);
}

#endif
