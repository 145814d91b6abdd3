/*
 * verify.c
 *		Validates single nodes, and computes reachability.  Modifies nothing.
 */
#include "core/graph/verify.h"

#include <math.h>

#include "core/graph/edge.h"

/* Returns a description of the first invariant that the live or dead node violates, or nullptr. */
const char *
node_find_violation(const NodeLayout *layout, const GraphNode *node)
{
	if (!quantizer_is_code_valid(&layout->quantizer, &node->scale, node_get_code(layout, node)))
		return "norm of node code does not match the stored scale";
	if (node_get_long_vector_size(layout, node) == SIZE_MAX)
		return "sparse vector has too many terms";
	if (node->level > 0 &&
		(node->upper.down == INVALID_NODE_ID || node->upper.base == INVALID_NODE_ID))
		return "upper-level node has no downlink";
	if (node->level == 0 && (node->posting.row_count == 0) != (node->kind == NODE_DEAD))
		return "live node has row count 0, or dead node has a nonzero row count";
	for (int slot = 0; slot < node->degree; slot++)
	{
		if (edge_find_slot(node, node_get_targets(node)[slot]) != slot)
			return "node has two edges with the same target";
		if (!isfinite(edge_get_length(layout, node, slot)) ||
			edge_get_length(layout, node, slot) < 0)
			return "edge length is negative or not finite";
	}
	return nullptr;
}

static void
push_if_unreached(NodeStore *store, IdBitmap *reached, KeyArray *stack, NodeId id)
{
	/* A node on a concurrently added page may be the only path to an older node. */
	if (id >= reached->limit)
		idbitmap_grow(reached, store->get_id_limit(store));
	if (!idbitmap_contains(reached, id))
	{
		idbitmap_add(reached, id);
		key_array_append(stack, id);
	}
}

/*
 * Adds the nodes that a level 0 search from the root can read to reached, which has no node of
 * graph yet.  Share-locks one node at a time.
 */
void
graph_add_reachable(const Graph *graph, IdBitmap *reached)
{
	NodeStore *store = graph->store;
	NodeId root = store->get_entry_point(store).root;
	KeyArray stack = key_array_create(1024);

	if (root != INVALID_NODE_ID)
		push_if_unreached(store, reached, &stack, root);
	while (stack.count > 0)
	{
		NodeId id = (NodeId) stack.items[--stack.count];
		const GraphNode *node = store->lock(store, id, false);

		/* The target of a stale edge may be a node of another graph in the same store. */
		if (!node_is_traversable(node, 0))
			idbitmap_remove(reached, id);
		for (int slot = 0; node_is_traversable(node, 0) && slot < node->degree; slot++)
			push_if_unreached(store, reached, &stack, node_get_targets(node)[slot]);
		store->unlock(store);
	}
	host_free(stack.items);
}
