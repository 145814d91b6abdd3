/*
 * memory_store.c
 *		The node store for a graph that one process owns, and that therefore needs no locks.
 */
#include "core/graph/memory_store.h"
#include "core/util/memory.h"

static const GraphNode *
memory_lock_node(NodeStore *store, NodeId id, bool)
{
	MemoryStore *memory = (MemoryStore *) store;

	host_check_interrupts();
	memory->locked_node = memory_store_get_node(memory, id);
	return memory->locked_node;
}

static void
memory_prefetch_node(NodeStore *store, NodeId id)
{
	MemoryStore *memory = (MemoryStore *) store;

	prefetch_bytes(memory_store_get_node(memory, id), memory->node_size);
}

static GraphNode *
memory_modify_node(NodeStore *store)
{
	assert(((MemoryStore *) store)->locked_node != nullptr);
	return ((MemoryStore *) store)->locked_node;
}

static void
memory_unlock_node(NodeStore *store)
{
	((MemoryStore *) store)->locked_node = nullptr;
}

static NodeId
memory_add_node(NodeStore *store, const GraphNode *node)
{
	MemoryStore *memory = (MemoryStore *) store;
	size_t chunk_index = memory->node_count / MEMORY_CHUNK_NODES;

	assert(memory->locked_node == nullptr);
	memory->chunks =
		array_reserve(memory->chunks, &memory->chunk_capacity, chunk_index + 1, sizeof(char *));
	if (memory->node_count % MEMORY_CHUNK_NODES == 0)
		memory->chunks[chunk_index] = host_alloc(MEMORY_CHUNK_NODES * memory->node_size);
	memcpy(memory_store_get_node(memory, ++memory->node_count), node, memory->node_size);
	return memory->node_count;
}

static NodeId
memory_get_next_id(NodeStore *store, NodeId previous_id)
{
	return previous_id < ((MemoryStore *) store)->node_count ? previous_id + 1 : INVALID_NODE_ID;
}

static NodeId
memory_sample_id(NodeStore *store, uint64_t random)
{
	NodeId count = ((MemoryStore *) store)->node_count;

	return count > 0 ? (NodeId) (random % count) + 1 : INVALID_NODE_ID;
}

static NodeId
memory_get_id_limit(NodeStore *store)
{
	return ((MemoryStore *) store)->node_count + 1;
}

static GraphEntryPoint
memory_get_entry(NodeStore *store)
{
	return ((MemoryStore *) store)->entry;
}

/* No other process can change the entry point, so the comparison is omitted. */
static bool
memory_compare_and_swap_entry(NodeStore *store, GraphEntryPoint, GraphEntryPoint entry)
{
	((MemoryStore *) store)->entry = entry;
	return true;
}

void
memory_store_init(MemoryStore *memory, const NodeLayout *layout)
{
	*memory = (MemoryStore){.store = {.lock = memory_lock_node,
									  .prefetch = memory_prefetch_node,
									  .modify = memory_modify_node,
									  .unlock = memory_unlock_node,
									  .add = memory_add_node,
									  .get_next_id = memory_get_next_id,
									  .sample_id = memory_sample_id,
									  .get_id_limit = memory_get_id_limit,
									  .get_entry_point = memory_get_entry,
									  .compare_and_swap_entry = memory_compare_and_swap_entry},
							.node_size = layout->size,
							.chunks = host_alloc(16 * sizeof(char *)),
							.chunk_capacity = 16};
}

/*
 * Releases node id, which must not be accessed again.  Calling this for every node in id order
 * frees the store.
 */
void
memory_store_release_node(MemoryStore *memory, NodeId id)
{
	if (id % MEMORY_CHUNK_NODES == 0 || id == memory->node_count)
		host_free(memory->chunks[(id - 1) / MEMORY_CHUNK_NODES]);
	if (id == memory->node_count)
		host_free(memory->chunks);
}

void
memory_store_free(MemoryStore *memory)
{
	for (NodeId id = 1; id <= memory->node_count; id++)
		memory_store_release_node(memory, id);
	if (memory->node_count == 0)
		host_free(memory->chunks);
}
