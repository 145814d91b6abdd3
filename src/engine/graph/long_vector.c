/*
 * long_vector.c
 *		Writes and reads the chain of VectorPart records that continues a node's vector.
 *
 * A chain is written after its node, and becomes visible when the location in the node's
 * LongVectorHeader is set to its first record.  It never changes, and VACUUM frees it with the
 * node.  Until then the node is only estimated, and its rows are rechecked, so no result depends on
 * a chain's existence.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "common/sha2.h"

#include "core/util/memory.h"
#include "engine/graph/long_vector.h"
#include "platform/temp_file.h"

/*
 * During a build, a location is this flag, the index of a process shifted by WORKER_SHIFT, and an
 * offset in that process's spool.  Copies of a node in upper levels keep such locations.
 */
constexpr uint64 SPOOLED_FLAG = UINT64CONST(1) << 63;
constexpr int WORKER_SHIFT = 48;

/*
 * The slots from which the space of all chains is estimated, to within a few percent of the file.
 */
constexpr int SAMPLED_SLOT_COUNT = 256;

/* The last long vector that was loaded. */
struct LoadedVector
{
	bool is_valid;
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	char *bytes;
	size_t capacity;
};

static size_t
get_part_capacity(const GraphStore *store)
{
	return store->slot_size - sizeof(VectorPart);
}

/*
 * A parallel build compares rows that other processes have spooled, so only their nodes are at
 * hand.  The digest must therefore be one for which no collision can be constructed.
 */
void
long_vector_set_digest(LongVectorHeader *header, const float *values, size_t size)
{
	pg_cryptohash_ctx *context = pg_cryptohash_create(PG_SHA256);

	static_assert(sizeof(header->digest) == PG_SHA256_DIGEST_LENGTH);
	if (pg_cryptohash_init(context) < 0 ||
		pg_cryptohash_update(context, (const uint8 *) values, size) < 0 ||
		pg_cryptohash_final(context, header->digest, sizeof(header->digest)) < 0)
		elog(ERROR, "could not compute the SHA-256 digest of a vector: %s",
			 pg_cryptohash_error(context));
	pg_cryptohash_free(context);
}

/* A LongVectorReader. */
static const float *
get_loaded_vector(const void *arg, const LongVectorHeader *header)
{
	const LoadedVector *loaded = arg;

	if (!loaded->is_valid || memcmp(loaded->digest, header->digest, sizeof(loaded->digest)) != 0)
		return NULL;
	return (const float *) loaded->bytes;
}

/* Makes node_get_vector() return the vector of the node that store has last locked for reading. */
void
long_vector_open_reader(GraphStore *store)
{
	NodeLayout *layout = &store->graph.layout;

	Assert(layout->has_long_vectors && store->pages_per_slot == 1);
	store->loaded_vector = palloc(sizeof(LoadedVector));
	*store->loaded_vector = (LoadedVector){.bytes = palloc(1), .capacity = 1};
	layout->read_long_vector = get_loaded_vector;
	layout->reader_arg = store->loaded_vector;
}

/*
 * Copies the chain of owner, a copy of node owner_id, to bytes.  Returns false if VACUUM has freed
 * it.  One page is locked on entry, and one on return.
 */
static bool
read_chain(GraphStore *store, NodeId owner_id, const GraphNode *owner, char *bytes, size_t size)
{
	RecordId id = (RecordId) node_get_long_vector_header(&store->graph.layout, owner)->location;

	for (size_t offset = 0; offset < size; offset += get_part_capacity(store))
	{
		const VectorPart *part;

		if (id == INVALID_RECORD_ID)
			return false;
		store->base.unlock(&store->base);
		part = graph_store_lock_record(store, id, false);
		if (part->kind != RECORD_VECTOR_PART || part->owner_id != owner_id ||
			part->hash != owner->hash)
			return false;
		memcpy(bytes + offset, part->bytes, Min(get_part_capacity(store), size - offset));
		id = part->next_id;
	}
	return true;
}

/*
 * Loads the vector of node, which is share-locked, if that is long.  Returns node, or a copy of it:
 * a reader locks one page at a time, so the lock then moves to a page of the chain.
 */
const GraphNode *
long_vector_load(GraphStore *store, NodeId id, const GraphNode *node)
{
	const NodeLayout *layout = &store->graph.layout;
	size_t size = node_get_long_vector_size(layout, node);
	LoadedVector *loaded = store->loaded_vector;

	loaded->is_valid = false;
	if (size == 0 || size == SIZE_MAX || !node_is_live(node, 0) ||
		node_get_long_vector_header(layout, node)->location > PG_UINT32_MAX)
		return node;
	node = memcpy(store->node_copy, node, layout->size);
	loaded->bytes = array_reserve(loaded->bytes, &loaded->capacity, size, 1);
	memcpy(loaded->bytes, node_get_inline_vector(layout, node), layout->vector_capacity);
	memcpy(loaded->digest, node_get_long_vector_header(layout, node)->digest,
		   sizeof(loaded->digest));
	loaded->is_valid = read_chain(store, id, node, loaded->bytes + layout->vector_capacity,
								  size - layout->vector_capacity);
	return node;
}

/* Writes the last record first, so that each has its successor.  Returns the first. */
static RecordId
write_chain(GraphStore *store, NodeId owner_id, uint32 hash, const char *bytes, size_t size)
{
	size_t capacity = get_part_capacity(store);
	RecordId next_id = INVALID_RECORD_ID;

	for (size_t number = (size + capacity - 1) / capacity; number > 0; number--)
	{
		size_t offset = (number - 1) * capacity;
		RecordId id = graph_store_lock_free_slot(store);
		VectorPart *part = (VectorPart *) store->base.modify(&store->base);

		*part = (VectorPart){
			.kind = RECORD_VECTOR_PART, .owner_id = owner_id, .next_id = next_id, .hash = hash};
		memcpy(part->bytes, bytes + offset, Min(capacity, size - offset));
		store->base.unlock(&store->base);
		next_id = id;
	}
	return next_id;
}

/*
 * Completes the long vector of node id, which is values.  The node's first row is not committed, so
 * VACUUM cannot remove it.  No page may be locked.
 */
void
long_vector_write(GraphStore *store, NodeId id, const float *values)
{
	const NodeLayout *layout = &store->graph.layout;
	size_t size = sparse_get_size(sparse_get_vector(values)->term_count);
	uint32 hash = ((const GraphNode *) graph_store_lock_record(store, id, false))->hash;
	RecordId first_id;

	Assert(size > layout->vector_capacity);
	store->base.unlock(&store->base);
	first_id = write_chain(store, id, hash, (const char *) values + layout->vector_capacity,
						   size - layout->vector_capacity);
	host_wait_at_injection_point("insert_vector_written");
	graph_store_lock_record(store, id, true);
	node_get_long_vector_header(layout, store->base.modify(&store->base))->location = first_id;
	store->base.unlock(&store->base);
}

/* Estimates the space that all chains take, from a sample of the slots. */
double
long_vector_estimate_bytes(GraphStore *store)
{
	uint64_t rng_state = 0;
	int part_count = 0;

	for (int i = 0; store->graph.layout.has_long_vectors && i < SAMPLED_SLOT_COUNT; i++)
	{
		RecordId id = store->base.sample_id(&store->base, random_next(&rng_state));

		if (id == INVALID_RECORD_ID)
			continue;
		part_count += ((const VectorPart *) graph_store_lock_record(store, id, false))->kind ==
					  RECORD_VECTOR_PART;
		store->base.unlock(&store->base);
	}
	return (double) store->file->known_block_count * BLCKSZ * part_count / SAMPLED_SLOT_COUNT;
}

/* Returns the location of offset 0 in this process's spool. */
static uint64
get_spool_location(const GraphStore *store)
{
	return SPOOLED_FLAG | (uint64) store->file->build->workers.worker_index << WORKER_SHIFT;
}

/*
 * If values, the vector of node, is long, saves it in spool and records that in node.  The current
 * memory context must last until long_vector_spool_flush().
 */
void
long_vector_spool_add(LongVectorSpool *spool, const GraphStore *store, GraphNode *node,
					  const float *values)
{
	size_t size = node_get_long_vector_size(&store->graph.layout, node);

	if (size == 0)
		return;
	if (spool->file == NULL)
		spool->file = temp_file_create_on_disk();
	node_get_long_vector_header(&store->graph.layout, node)->location =
		get_spool_location(store) + spool->size;
	spool->file->write(spool->file, spool->size, values, size);
	spool->size += size;
}

/*
 * If this process's spool has the vector of record id, sets *offset and returns its size; else 0.
 */
static size_t
find_spooled_vector(GraphStore *store, RecordId id, uint64 *offset)
{
	const NodeLayout *layout = &store->graph.layout;
	const GraphNode *node = graph_store_lock_record(store, id, false);
	size_t size = 0;

	*offset = node_get_long_vector_header(layout, node)->location ^ get_spool_location(store);
	if (node_is_live(node, 0) && *offset >> WORKER_SHIFT == 0)
		size = node_get_long_vector_size(layout, node);
	store->base.unlock(&store->base);
	return size;
}

/* Writes the chains of the vectors in spool, and empties it.  All nodes must be on pages. */
void
long_vector_spool_flush(LongVectorSpool *spool, GraphStore *store)
{
	NodeStore *nodes = &store->base;
	float *values;

	if (spool->file == NULL)
		return;
	values = palloc(sparse_get_size(MAX_SPARSE_TERMS));
	for (NodeId id = nodes->get_next_id(nodes, INVALID_NODE_ID); id != INVALID_NODE_ID;
		 id = nodes->get_next_id(nodes, id))
	{
		uint64 offset;
		size_t size = find_spooled_vector(store, id, &offset);

		if (size == 0)
			continue;
		spool->file->read(spool->file, offset, values, size);
		long_vector_write(store, id, values);
	}
	pfree(values);
	spool->file->close(spool->file);
	*spool = (LongVectorSpool){};
}
