/*
 * vacuum.c
 *		Removes dead rows, repairs the edges to dead nodes, and frees their slots.
 *
 * Nodes are marked dead on their pages before any other step, so the next VACUUM completes an
 * interrupted one.  README.md lists the passes.
 */
#include "postgres.h"

#include "storage/indexfsm.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "core/graph/build/repair.h"
#include "engine/graph/store.h"
#include "page/slot.h"

/* In records.  The arrays grow as needed. */
constexpr size_t INITIAL_DEPENDENT_CAPACITY = 64;

typedef struct GraphVacuumState
{
	IndexFile *file;
	BulkDeleteState *bulk_delete;
	IdBitmap dead_ids;
	bool has_dead_nodes;
	VacuumCounts counts;

	/* Records that depend on a level 0 node and are deleted with it.  See MakeDependentKey(). */
	KeyArray posting_lists;
	KeyArray vector_parts;
	KeyArray upper_nodes;
} GraphVacuumState;

/* key_get_id() returns the ID of the dependent record. */
#define MakeDependentKey(owner_id, id) ((uint64) (owner_id) << 32 | (id))
#define DependentKeyGetOwner(key) ((NodeId) ((key) >> 32))

static void
record_dead_node(GraphVacuumState *state, NodeId id)
{
	idbitmap_add(&state->dead_ids, id);
	state->has_dead_nodes = true;
}

/*
 * Removes the dead inline TIDs of record id, and records it if it is dead or depends on another.
 * buffer is locked exclusively.
 */
static void
scan_record(GraphVacuumState *state, IndexPageEdit *edit, Buffer buffer, NodeId id)
{
	const GraphNode *node = page_get_record(state->file, buffer, id);

	Assert(node->kind != NODE_FREE);
	if (node->kind == RECORD_POSTING_LIST)
		key_array_append(&state->posting_lists,
						 MakeDependentKey(((const PostingList *) node)->owner_id, id));
	else if (node->kind == RECORD_VECTOR_PART)
		key_array_append(&state->vector_parts,
						 MakeDependentKey(((const VectorPart *) node)->owner_id, id));
	else if (node->kind == NODE_LIVE && node->level > 0)
		key_array_append(&state->upper_nodes, MakeDependentKey(node->upper.base, id));
	else if (node->kind > MAX_RECORD_KIND)
		file_report_corruption(state->file, RecordIdGetBlock(id),
							   "record %u has invalid kind %u, valid range is 0 to %d", id,
							   node->kind, MAX_RECORD_KIND);
	else if (node->kind == NODE_DEAD ||
			 posting_vacuum_inline_tids(edit, buffer, id, state->bulk_delete))
	{
		record_dead_node(state, id);
		state->counts.removed_node_count += node->level == 0;
	}
	else
		state->counts.live_node_count += node->kind == NODE_LIVE;
}

/* The first pass, for one block of any kind.  Its changes form one WAL record. */
static void
scan_page(GraphVacuumState *state, BlockNumber block)
{
	IndexPageEdit edit = {state->file};
	Buffer buffer = page_lock_block(state->file, block, BUFFER_LOCK_EXCLUSIVE);
	IndexPageKind kind = page_get_kind(state->file, buffer);
	bool has_free_slot = false;

	if (kind == PAGE_NODES || kind == PAGE_POSTING)
		for (int slot = 0; slot < page_get_opaque(BufferGetPage(buffer))->slot_count; slot++)
		{
			const GraphNode *node = page_get_record(state->file, buffer, MakeRecordId(block, slot));

			if (node->kind == NODE_FREE)
				has_free_slot = kind == PAGE_NODES;
			else
				scan_record(state, &edit, buffer, MakeRecordId(block, slot));
		}
	page_finish_edit(&edit);
	UnlockReleaseBuffer(buffer);

	/* The free space map is not logged, so a crash may have lost this entry. */
	if (has_free_slot)
		RecordFreeIndexPage(state->file->index, block);
}

/* If all records on the page are free or in ids, reinitializes it, which needs little WAL. */
static bool
try_free_page(IndexPageEdit *edit, Buffer buffer, const IdBitmap *ids)
{
	for (int slot = 0; slot < page_get_opaque(BufferGetPage(buffer))->slot_count; slot++)
	{
		NodeId id = MakeRecordId(BufferGetBlockNumber(buffer), slot);

		if (((const GraphNode *) page_get_record(edit->file, buffer, id))->kind != NODE_FREE &&
			!idbitmap_contains(ids, id))
			return false;
	}
	page_free_all_slots(edit, buffer);
	return true;
}

static void
free_record(IndexPageEdit *edit, Buffer buffer, NodeId id)
{
	((GraphNode *) page_modify_record(edit, buffer, id))->kind = NODE_FREE;
}

static void
mark_node_dead(IndexPageEdit *edit, Buffer buffer, NodeId id)
{
	((GraphNode *) page_modify_record(edit, buffer, id))->kind = NODE_DEAD;
}

/* Sets the kind of the records in ids. */
static void
set_record_kinds(GraphVacuumState *state, const IdBitmap *ids, NodeKind kind)
{
	Assert(kind == NODE_FREE || kind == NODE_DEAD);
	if (kind == NODE_FREE)
		page_update_records(
			state->file, (RecordUpdate){ids, RECORD_SLOT_BITS, true, free_record, try_free_page});
	else
		page_update_records(state->file,
							(RecordUpdate){ids, RECORD_SLOT_BITS, false, mark_node_dead});
}

/* Sets the kind of those records in dependents whose owner is dead. */
static void
update_dependents(GraphVacuumState *state, const KeyArray *dependents, NodeKind kind)
{
	IdBitmap ids = idbitmap_create(state->dead_ids.limit);

	for (size_t i = 0; i < dependents->count; i++)
		if (idbitmap_contains(&state->dead_ids, DependentKeyGetOwner(dependents->items[i])))
		{
			idbitmap_add(&ids, key_get_id(dependents->items[i]));
			if (kind == NODE_DEAD)
				record_dead_node(state, key_get_id(dependents->items[i]));
		}
	set_record_kinds(state, &ids, kind);
	pfree(ids.words);
}

/* If most nodes are dead, the repair gets memory for a batch build over the live ones. */
static void
repair_graph(GraphStore *store, const IdBitmap *dead_ids, VacuumCounts counts)
{
	graph_repair_edges(&store->graph, dead_ids,
					   counts.removed_node_count > counts.live_node_count
						   ? file_get_maintenance_memory(store->file)
						   : 0);
}

/* Repairs the selected group's graph, and removes its dead nodes from the key directory. */
static void
repair_group(GraphStore *store, const IdBitmap *dead_ids)
{
	NodeStore *nodes = &store->base;
	VacuumCounts counts = {};

	for (NodeId id = nodes->get_next_id(nodes, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = nodes->get_next_id(nodes, id))
		*(idbitmap_contains(dead_ids, id) ? &counts.removed_node_count : &counts.live_node_count) +=
			1;
	repair_graph(store, dead_ids, counts);
	key_directory_remove_records(store->file, graph_store_get_group_id(store), dead_ids);
}

/* Returns a hash table whose entries are the GroupId of each group that has one of dead_ids. */
static HTAB *
find_affected_groups(GraphStore *store, const IdBitmap *dead_ids)
{
	HASHCTL control = {
		.keysize = sizeof(GroupId), .entrysize = sizeof(GroupId), .hcxt = CurrentMemoryContext};
	HTAB *groups =
		hash_create("vsearch vacuumed groups", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	for (NodeId id = 1; id < dead_ids->limit; id++)
		if (idbitmap_contains(dead_ids, id))
		{
			GroupId group_id = graph_store_read_group_id(store, id);

			if (group_id == ALL_GROUPS)
				file_report_corruption(store->file, RecordIdGetBlock(id), "node %u has no group",
									   id);
			hash_search(groups, &group_id, HASH_ENTER, NULL);
		}
	return groups;
}

static void
repair_groups(GraphStore *store, const IdBitmap *dead_ids)
{
	HTAB *groups = find_affected_groups(store, dead_ids);
	MemoryContext group_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch group", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(group_context);
	HASH_SEQ_STATUS status;

	hash_seq_init(&status, groups);
	for (const GroupId *group_id; (group_id = hash_seq_search(&status)) != NULL;)
	{
		store->file->group = (KeyGroup){*group_id};
		repair_group(store, dead_ids);
		MemoryContextReset(group_context);
	}
	store->file->group = (KeyGroup){};
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(group_context);
	hash_destroy(groups);
}

/*
 * Implements ambulkdelete, for the special postings too.  Pages that are added after the start are
 * skipped, because their rows cannot be among those that VACUUM found dead.
 */
VacuumCounts
graph_store_vacuum(GraphStore *store, BulkDeleteState *bulk_delete)
{
	GraphVacuumState state = {.file = store->file,
							  .bulk_delete = bulk_delete,
							  .dead_ids = idbitmap_create(store->base.get_id_limit(&store->base)),
							  .posting_lists = key_array_create(INITIAL_DEPENDENT_CAPACITY),
							  .vector_parts = key_array_create(INITIAL_DEPENDENT_CAPACITY),
							  .upper_nodes = key_array_create(INITIAL_DEPENDENT_CAPACITY)};

	for (BlockNumber block = SPECIAL_POSTING_BLOCK; block < RecordIdGetBlock(state.dead_ids.limit);
		 block++)
	{
		file_check_interrupts(state.file);
		scan_page(&state, block);
	}
	for (size_t i = 0; i < state.posting_lists.count; i++)
	{
		NodeId owner_id = DependentKeyGetOwner(state.posting_lists.items[i]);

		if (posting_vacuum_list(state.file, owner_id, key_get_id(state.posting_lists.items[i]),
								bulk_delete))
		{
			record_dead_node(&state, owner_id);
			state.counts.removed_node_count++;
			state.counts.live_node_count--;
		}
	}

	if (state.has_dead_nodes)
	{
		update_dependents(&state, &state.posting_lists, NODE_FREE);
		update_dependents(&state, &state.vector_parts, NODE_FREE);
		update_dependents(&state, &state.upper_nodes, NODE_DEAD);
		host_wait_at_injection_point("vacuum_marked");
		store->skips_long_vectors = true;
		if (file_has_keys(store->file))
			repair_groups(store, &state.dead_ids);
		else
			repair_graph(store, &state.dead_ids, state.counts);
		store->skips_long_vectors = false;
		host_wait_at_injection_point("vacuum_repaired");
		set_record_kinds(&state, &state.dead_ids, NODE_FREE);
	}
	IndexFreeSpaceMapVacuum(state.file->index);
	return state.counts;
}
