/*
 * verify.c
 *		Checks every slot of a graph index.
 *
 * Only invariants that hold after every WAL record are checked, with one node locked at a time, so
 * a valid index passes regardless of concurrent activity.
 */
#include "postgres.h"

#include "core/graph/verify.h"
#include "engine/graph/store.h"

/* Checks the record in slot id, and returns a copy of its header. */
static GraphNode
verify_record(GraphStore *store, NodeId id)
{
	const GraphNode *node = store->base.lock(&store->base, id, false);
	GraphNode header = *node;
	const char *violation = NULL;

	if (header.kind == NODE_LIVE || header.kind == NODE_DEAD)
		violation = node_find_violation(&store->graph.layout, node);
	store->base.unlock(&store->base);

	if (violation != NULL)
		file_report_corruption(store->file, RecordIdGetBlock(id), "node %u: %s", id, violation);
	if (header.kind > RECORD_POSTING_LIST &&
		!(header.kind == RECORD_VECTOR_PART && store->graph.layout.has_long_vectors))
		file_report_corruption(store->file, RecordIdGetBlock(id),
							   "record %u has invalid kind %u, valid range is 0 to %d", id,
							   header.kind, RECORD_POSTING_LIST);
	return header;
}

/* Visits the heap TIDs of all live nodes, and counts the slots.  Omits the special postings. */
SlotCounts
graph_store_verify(GraphStore *store, HeapTidVisitor visit, void *arg)
{
	NodeStore *nodes = &store->base;
	SlotCounts counts = {};

	for (NodeId id = nodes->get_next_id(nodes, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = nodes->get_next_id(nodes, id))
	{
		GraphNode header = verify_record(store, id);

		counts.free_slot_count += header.kind == NODE_FREE;
		counts.dead_node_count += header.kind == NODE_DEAD;
		if (node_is_live(&header, 0))
		{
			counts.live_node_count++;
			counts.row_count +=
				posting_verify_owner(store->file, id, node_get_posting_header(&header), visit, arg);
		}
	}
	return counts;
}
