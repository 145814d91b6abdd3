/*
 * store.c
 *		Stores graph nodes in the slots of pages.
 *
 * A node that is larger than a page continues on overflow pages, which directly follow its first
 * page and belong to its slot permanently.  The lock on the first page covers them.
 * core/graph/graph.h specifies the NodeStore callbacks.
 *
 * In an index with key columns, the store is that of the selected group's graph: the nodes of other
 * groups appear as free slots.
 */
#include "postgres.h"

#include "core/graph/connectivity.h"
#include "core/util/memory.h"
#include "engine/graph/long_vector.h"
#include "engine/graph/store.h"
#include "page/buffer_cache.h"
#include "page/posting.h"

/* page/ accesses a node through PostingHeader, and core/graph through GraphNode. */
static_assert(sizeof(GraphNode) == sizeof(PostingHeader));
ASSERT_OFFSET(GraphNode, kind, offsetof(PostingHeader, kind));
ASSERT_OFFSET(GraphNode, level, offsetof(PostingHeader, level));
ASSERT_OFFSET(GraphNode, has_near_duplicates, offsetof(PostingHeader, has_near_duplicates));
ASSERT_OFFSET(GraphNode, hash, offsetof(PostingHeader, hash));
ASSERT_OFFSET(GraphNode, posting, offsetof(PostingHeader, row_count));
static_assert(NODE_FREE == RECORD_FREE && NODE_LIVE == RECORD_LIVE_NODE &&
			  NODE_DEAD == RECORD_DEAD_NODE);
static_assert(sizeof(NodeId) == sizeof(RecordId) && INVALID_NODE_ID == INVALID_RECORD_ID);
static_assert(MAX_LEVEL == MAX_GROUP_LEVEL);

/* sample_id() chooses among this many of a group's nodes, which one leaf usually lists. */
constexpr uint64 MAX_SAMPLED_MEMBERS = 1024;

/* Returns the layout that an index would choose.  It may reduce max_degree, to fill pages. */
NodeLayout
graph_choose_node_layout(Metric metric, int dims, int code_bits, int max_degree)
{
	return layout_fit_to_page(layout_create_for_metric(metric, dims, code_bits, max_degree, 1),
							  PAGE_USABLE_BYTES, MAX_SLOTS_PER_PAGE);
}

static NodeLayout
get_node_layout(const IndexMetadata *meta)
{
	NodeLayout layout =
		layout_create_for_metric(meta->metric, (int) meta->dims, (int) meta->code_bits,
								 (int) meta->max_degree, (int) meta->sketch_words);

	layout.has_principal_head = meta->reflection_count > 0;
	return layout;
}

static size_t
get_group_id_size(const IndexFile *file)
{
	return file_has_keys(file) ? sizeof(GroupId) : 0;
}

static int
compute_slots_per_page(size_t record_size)
{
	Assert(record_size > sizeof(GraphNode));
	return (int) Min(Max(PAGE_USABLE_BYTES / record_size, 1), MAX_SLOTS_PER_PAGE);
}

static int
compute_pages_per_slot(size_t record_size)
{
	return (int) ((record_size + PAGE_USABLE_BYTES - 1) / PAGE_USABLE_BYTES);
}

static double
compute_bytes_per_record(size_t record_size)
{
	return (double) BLCKSZ * compute_pages_per_slot(record_size) /
		   compute_slots_per_page(record_size);
}

double
graph_estimate_bytes_per_node(const NodeLayout *layout)
{
	return compute_bytes_per_record(layout->size);
}

/* If the group ID does not fit in the unused space of meta's nodes, gives it that of one edge. */
void
graph_reserve_group_id(const IndexFile *file, IndexMetadata *meta)
{
	NodeLayout layout = get_node_layout(meta);
	size_t id_size = get_group_id_size(file);

	if (meta->max_degree > MIN_DEGREE &&
		(compute_bytes_per_record(layout.size + id_size) > compute_bytes_per_record(layout.size) ||
		 layout_get_mutable_size(&layout) + id_size > PAGE_USABLE_BYTES))
		meta->max_degree--;
}

/* Raises index_corrupted unless meta describes a valid graph.  The caller has checked dims. */
void
graph_check_metadata(const IndexFile *file, const IndexMetadata *meta)
{
	if (meta->dims != 0 || meta->max_degree != 0)
		meta_check_range(file, "max_degree", meta->max_degree, MIN_DEGREE, MAX_DEGREE);
	meta_check_range(file, "top_level", meta->entry.top_level, 0, MAX_LEVEL);
	if ((meta->dims != 0 || meta->code_bits != 0) && !quantizer_supports_bits(meta->code_bits))
		file_report_corruption(file, META_BLOCK,
							   "invalid code_bits %u, valid values are 4, 8 and 16",
							   meta->code_bits);
	if (meta->dims == 0)
		return;

	NodeLayout layout = get_node_layout(meta);

	meta_check_range(file, "sketch_words", meta->sketch_words, 1,
					 Min(layout.dims / KERNEL_BLOCK_SIZE, MAX_SKETCH_WORDS));
	meta_check_range(file, "reflection_count", meta->reflection_count, 0,
					 meta->sketch_words * KERNEL_BLOCK_SIZE);

	/* A node's header and edges must be on its first page. */
	meta_check_range(file, "code offset", layout_get_mutable_size(&layout), sizeof(GraphNode),
					 PAGE_USABLE_BYTES - get_group_id_size(file));
}

/* No node may be locked. */
void
graph_store_unpin_buffer(GraphStore *store)
{
	Assert(store->edit.copy == NULL);
	if (BufferIsValid(store->buffer))
		ReleaseBuffer(store->buffer);
	store->buffer = InvalidBuffer;
}

/* Makes block the one that store keeps pinned.  No page may be locked. */
static void
pin_block(GraphStore *store, BlockNumber block)
{
	file_check_interrupts(store->file);
	if (BufferIsValid(store->buffer) && RecordIdGetBlock(store->locked_id) == block)
		return;
	graph_store_unpin_buffer(store);
	store->buffer = page_pin_block(store->file, block);
	store->locked_id = MakeRecordId(block, 0);
}

/*
 * Prefetches a node from page, which need not be pinned.  Omits the sketches of a large node, which
 * a search reads last.
 */
static void
prefetch_slot(const GraphStore *store, Page page, NodeId id)
{
	const NodeLayout *layout = &store->graph.layout;
	const char *slot = page_get_slot(page, RecordIdGetSlot(id), store->slot_size);

	__builtin_prefetch(page);
	__builtin_prefetch(page_get_opaque(page));
	prefetch_bytes(slot, store->slot_size > MAX_PREFETCH_BYTES ? layout->sketch_offset
															   : layout->code_offset);
	prefetch_bytes(slot + layout->code_offset, store->slot_size - layout->code_offset);
}

/* If the node's buffer is not known yet, lock_slot() does the prefetching instead. */
static void
prefetch_node(NodeStore *base, NodeId id)
{
	GraphStore *store = (GraphStore *) base;
	Page page = page_prefetch_block(store->file, RecordIdGetBlock(id));

	if (page != NULL)
		prefetch_slot(store, page, id);
	else
		store->deferred_prefetch_id = id;
}

static void
prepare_prefetch(NodeStore *base, const NodeId *ids, int id_count)
{
	buffer_cache_prefetch_entries(((GraphStore *) base)->file->index, ids, id_count,
								  RECORD_SLOT_BITS);
}

/* Locks slot id, and returns the part of its record that is on the first page. */
static const GraphNode *
lock_slot(GraphStore *store, NodeId id, bool exclusive)
{
	const GraphNode *node;
	Page page;

	Assert(store->edit.copy == NULL);
	pin_block(store, RecordIdGetBlock(id));
	page = BufferGetPage(store->buffer);
	if (id == store->deferred_prefetch_id)
		prefetch_slot(store, page, id);
	if (store->slot_size > MAX_PREFETCH_BYTES)
		prefetch_bytes(page_get_slot(page, RecordIdGetSlot(id), store->slot_size),
					   store->slot_size);
	LockBuffer(store->buffer, exclusive ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
	store->locked_id = id;

	node = page_get_record(store->file, store->buffer, id);
	if (page_get_opaque(page)->slot_size != store->slot_size)
		file_report_corruption(store->file, RecordIdGetBlock(id),
							   "page has slot_size %u, expected %u",
							   page_get_opaque(page)->slot_size, store->slot_size);
	return node;
}

/* Like NodeStore.lock, for a record of any kind and group.  Returns only its first page. */
const void *
graph_store_lock_record(GraphStore *store, RecordId id, bool exclusive)
{
	return lock_slot(store, id, exclusive);
}

static bool
is_in_other_group(const GraphStore *store, const GraphNode *node)
{
	GroupId group_id = graph_store_get_group_id(store);

	return group_id != ALL_GROUPS && *record_get_group_id(node, store->slot_size) != group_id;
}

static const GraphNode *
lock_node(NodeStore *base, NodeId id, bool exclusive)
{
	static const GraphNode free_node = {.kind = NODE_FREE};
	GraphStore *store = (GraphStore *) base;
	const NodeLayout *layout = &store->graph.layout;
	const GraphNode *node = lock_slot(store, id, exclusive);

	if (node->kind != NODE_LIVE && node->kind != NODE_DEAD)
		return node;
	if (is_in_other_group(store, node))
		return &free_node;
	if (node->degree > layout->max_degree || node->level > MAX_LEVEL)
		file_report_corruption(store->file, RecordIdGetBlock(id),
							   "node %u has degree %u and level %u, the maximums are %d and %d", id,
							   node->degree, node->level, layout->max_degree, MAX_LEVEL);
	if (store->node_copy == NULL)
		return node;
	if (layout->has_long_vectors)
		return exclusive || store->skips_long_vectors ? node : long_vector_load(store, id, node);

	memcpy(store->node_copy, node, store->first_page_bytes);
	page_read_bytes(store->file, RecordIdGetBlock(id) + 1, PAGE_OVERFLOW,
					(char *) store->node_copy + store->first_page_bytes,
					layout->size - store->first_page_bytes);
	return store->node_copy;
}

static GraphNode *
modify_node(NodeStore *base)
{
	GraphStore *store = (GraphStore *) base;

	Assert(BufferIsValid(store->buffer));
	return record_edit_modify(&store->edit, store->buffer, store->locked_id);
}

static void
unlock_node(NodeStore *base)
{
	GraphStore *store = (GraphStore *) base;

	Assert(BufferIsValid(store->buffer));
	record_edit_finish(&store->edit);
	LockBuffer(store->buffer, BUFFER_LOCK_UNLOCK);
}

/* Returns the group of the live or dead node id, or ALL_GROUPS if the slot has no node. */
GroupId
graph_store_read_group_id(GraphStore *store, NodeId id)
{
	const GraphNode *node = lock_slot(store, id, false);
	GroupId group_id = node->kind == NODE_LIVE || node->kind == NODE_DEAD
						   ? *record_get_group_id(node, store->slot_size)
						   : ALL_GROUPS;

	Assert(file_has_keys(store->file));
	unlock_node(&store->base);
	return group_id;
}

/* Returns the first free slot of block, or INVALID_NODE_ID.  The page is unlocked on return. */
NodeId
graph_store_find_free_slot(void *arg, BlockNumber block)
{
	GraphStore *store = arg;
	NodeId free_id = INVALID_NODE_ID;

	pin_block(store, block);
	LockBuffer(store->buffer, BUFFER_LOCK_SHARE);
	if (page_get_kind(store->file, store->buffer) == PAGE_NODES)
		for (int slot = store->slots_per_page - 1; slot >= 0; slot--)
		{
			const GraphNode *node =
				page_get_record(store->file, store->buffer, MakeRecordId(block, slot));

			if (node->kind == NODE_FREE)
				free_id = MakeRecordId(block, slot);
		}
	LockBuffer(store->buffer, BUFFER_LOCK_UNLOCK);
	return free_id;
}

/*
 * Formats the pages_per_slot new pages from block on.  The overflow pages are logged first, so that
 * no crash leaves a slot without them.
 */
void
graph_store_format_slots(GraphStore *store, BlockNumber block)
{
	Assert(store->slots_per_page >= 1);
	Assert(store->slots_per_page == 1 || store->pages_per_slot == 1);
	for (int i = 1; i < store->pages_per_slot; i++)
		page_format_block(store->file, block + i, PAGE_OVERFLOW, 0, 0);
	page_format_block(store->file, block, PAGE_NODES, store->slots_per_page, store->slot_size);
}

static NodeId
format_group(void *arg, BlockNumber block)
{
	graph_store_format_slots(arg, block);
	return MakeRecordId(block, 0);
}

static SlotAllocator
get_slot_allocator(GraphStore *store)
{
	return (SlotAllocator){store->pages_per_slot, graph_store_find_free_slot, format_group, store};
}

/* Finds a free slot, and returns it with its page locked exclusively.  No page may be locked. */
RecordId
graph_store_lock_free_slot(GraphStore *store)
{
	SlotAllocator allocator = get_slot_allocator(store);

	for (;;)
	{
		RecordId id = slot_allocator_find_slot(store->file, &allocator);

		if (lock_slot(store, id, true)->kind == NODE_FREE)
			return id;
		unlock_node(&store->base);
	}
}

/* If a group is selected, adds node id to its records. */
static void
list_in_group(GraphStore *store, NodeId id)
{
	if (file_has_keys(store->file))
		key_directory_add_member(store->file, KEY_ENTRY_RECORDS, graph_store_get_group_id(store),
								 id);
}

/*
 * See posting_add_to_node().  The insert that wrote the node may have failed before listing it, and
 * a stale edge can lead to it nevertheless.
 */
bool
graph_store_add_duplicate(GraphStore *store, NodeId id, uint32 node_hash, ItemPointer heap_tid,
						  uint32 row_hash)
{
	SlotAllocator allocator = get_slot_allocator(store);

	if (!posting_add_to_node(store->file, &allocator,
							 (PostingOwner){id, node_hash, graph_store_get_group_id(store)},
							 heap_tid, row_hash))
		return false;
	list_in_group(store, id);
	return true;
}

/*
 * Writes node to slot id and returns true, unless the slot is in use.  The overflow pages are
 * written first, so the slot is still free if a crash intervenes.  No page may be locked.
 */
bool
graph_store_try_write_node(GraphStore *store, NodeId id, const GraphNode *node)
{
	bool is_free = lock_slot(store, id, true)->kind == NODE_FREE;

	if (is_free)
	{
		GraphNode *slot;

		page_write_bytes(store->file, RecordIdGetBlock(id) + 1, PAGE_OVERFLOW,
						 (const char *) node + store->first_page_bytes,
						 store->graph.layout.size - store->first_page_bytes);
		slot = memcpy(modify_node(&store->base), node, store->first_page_bytes);
		if (file_has_keys(store->file))
			*record_get_group_id(slot, store->slot_size) = graph_store_get_group_id(store);
	}
	unlock_node(&store->base);
	return is_free;
}

static NodeId
add_node(NodeStore *base, const GraphNode *node)
{
	GraphStore *store = (GraphStore *) base;
	SlotAllocator allocator = get_slot_allocator(store);
	NodeId id;

	do
		id = slot_allocator_find_slot(store->file, &allocator);
	while (!graph_store_try_write_node(store, id, node));
	if (file_has_keys(store->file))
		host_wait_at_injection_point("insert_unlisted");
	list_in_group(store, id);
	return id;
}

static bool
is_node_page(GraphStore *store, BlockNumber block)
{
	IndexPageKind kind;

	pin_block(store, block);
	LockBuffer(store->buffer, BUFFER_LOCK_SHARE);
	kind = page_get_kind(store->file, store->buffer);
	LockBuffer(store->buffer, BUFFER_LOCK_UNLOCK);
	return kind == PAGE_NODES;
}

/* Only one iteration over a group's nodes can be in progress. */
static NodeId
get_next_id(NodeStore *base, NodeId previous_id)
{
	GraphStore *store = (GraphStore *) base;
	BlockNumber block = RecordIdGetBlock(previous_id);

	/* If the index had no dimensions on opening, all its nodes were inserted since then. */
	if (store->meta->dims == 0)
		return INVALID_NODE_ID;
	if (graph_store_get_group_id(store) != ALL_GROUPS)
	{
		if (previous_id == INVALID_NODE_ID)
			member_cursor_open(store->node_cursor, KEY_ENTRY_RECORDS,
							   graph_store_get_group_id(store));
		return member_cursor_get_next_record(store->file, store->node_cursor);
	}
	if (previous_id == INVALID_NODE_ID)
		file_refresh_block_count(store->file);
	else if (RecordIdGetSlot(previous_id) + 1 < store->slots_per_page)
		return previous_id + 1;
	while (++block < store->file->known_block_count)
		if (is_node_page(store, block))
			return MakeRecordId(block, 0);
	return INVALID_NODE_ID;
}

/* Returns one of the selected group's first nodes.  Only calibration needs a uniform sample. */
static NodeId
sample_member(GraphStore *store, uint64 random)
{
	uint64 count = Max(Min(store->file->group.node_count, MAX_SAMPLED_MEMBERS), 1);
	NodeId id = INVALID_NODE_ID;
	MemberCursor cursor;

	member_cursor_open(&cursor, KEY_ENTRY_RECORDS, graph_store_get_group_id(store));
	for (uint64 i = 0; i <= random % count; i++)
		id = member_cursor_get_next_record(store->file, &cursor);
	return id;
}

static NodeId
sample_id(NodeStore *base, uint64 random)
{
	GraphStore *store = (GraphStore *) base;
	BlockNumber block;

	if (graph_store_get_group_id(store) != ALL_GROUPS)
		return sample_member(store, random);
	block = (uint32) random % file_refresh_block_count(store->file);
	if (!is_node_page(store, block))
		return INVALID_NODE_ID;
	return MakeRecordId(block, (random >> 32) % store->slots_per_page);
}

static NodeId
get_id_limit(NodeStore *base)
{
	return MakeRecordId(
		Min(file_refresh_block_count(((GraphStore *) base)->file), MAX_INDEX_BLOCKS), 0);
}

static GraphEntryPoint
get_entry_point(NodeStore *base)
{
	GraphStore *store = (GraphStore *) base;
	KeyGroup group;

	if (file_has_keys(store->file))
		key_directory_find_group(store->file, graph_store_get_group_id(store), &group);
	else
		group.entry = meta_read_metadata(store->file).entry;
	meta_check_range(store->file, "top_level", group.entry.top_level, 0, MAX_LEVEL);
	return graph_convert_entry(group.entry);
}

static bool
compare_and_swap_entry(NodeStore *base, GraphEntryPoint expected, GraphEntryPoint entry)
{
	GraphStore *store = (GraphStore *) base;
	IndexEntryPoint old_entry = {expected.root, expected.top, expected.top_level};
	IndexEntryPoint new_entry = {entry.root, entry.top, entry.top_level};

	if (file_has_keys(store->file))
		return key_directory_compare_and_swap_entry(store->file, graph_store_get_group_id(store),
													old_entry, new_entry);
	return meta_compare_and_swap_entry(store->file, old_entry, new_entry);
}

static void
initialize_layout(GraphStore *store)
{
	NodeLayout *layout = &store->graph.layout;
	size_t record_size;

	*layout = get_node_layout(store->meta);
	record_size = layout->size + get_group_id_size(store->file);
	store->slot_size = Min(record_size, PAGE_USABLE_BYTES);
	store->first_page_bytes = store->slot_size - get_group_id_size(store->file);
	store->slots_per_page = compute_slots_per_page(record_size);
	store->pages_per_slot = compute_pages_per_slot(record_size);
	if (store->pages_per_slot > 1 || layout->has_long_vectors)
		store->node_copy = palloc(layout->size);
	if (layout->has_long_vectors)
		long_vector_open_reader(store);
}

/*
 * Initializes store, which keeps pointers into storage, and allocates in the current memory
 * context.  Call graph_store_unpin_buffer() before discarding it.
 */
void
graph_store_open(GraphStore *store, IndexStorage *storage, GraphPolicy policy)
{
	*store = (GraphStore){.base = {.lock = lock_node,
								   .prefetch = prefetch_node,
								   .prepare_prefetch = prepare_prefetch,
								   .modify = modify_node,
								   .unlock = unlock_node,
								   .add = add_node,
								   .get_next_id = get_next_id,
								   .sample_id = sample_id,
								   .get_id_limit = get_id_limit,
								   .get_entry_point = get_entry_point,
								   .compare_and_swap_entry = compare_and_swap_entry},
						  .file = &storage->file,
						  .meta = &storage->meta,
						  .transform = &storage->transform,
						  .graph = {.store = &store->base, .policy = policy},
						  .edit.file = &storage->file};
	if (storage->meta.dims != 0)
		initialize_layout(store);
	if (!file_has_keys(store->file))
		return;
	store->node_cursor = palloc(sizeof(MemberCursor));
	if (file_is_building(store->file) || store->file->in_vacuum)
		store->graph.workspace = connectivity_workspace_create();
}

/* Unless a group is selected, estimates from known_block_count, as if all pages held nodes. */
double
graph_store_estimate_slot_count(const GraphStore *store)
{
	if (graph_store_get_group_id(store) != ALL_GROUPS)
		return store->file->group.node_count;
	return (double) store->file->known_block_count * store->slots_per_page / store->pages_per_slot;
}
