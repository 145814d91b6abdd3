/*
 * dedup.c
 *		Detects duplicates by hashing, because a batch build has no graph to search for them.
 */
#include "core/graph/build/dedup.h"

#include <math.h>

#include "core/util/containers.h"

/* The number of matching tasks: one for each value of the top byte of a coarse signature. */
constexpr int SIGNATURE_BUCKETS = 256;

/*
 * The merge radius, in multiples of the owner's duplicate radius.  Only the row's code is
 * available here, so its own error is added to the distance.  The margin below
 * DUPLICATE_MAX_RADIUS allows for rounding differences between CPUs.
 */
#define CODE_MERGE_RADIUS (DUPLICATE_MAX_RADIUS - 0.2)

/* The two signatures by which a row is matched: its vector's hash and its coarse signature. */
typedef struct RowSignature
{
	uint32_t signatures[2];
	NodeId id;
} RowSignature;

/* The most recent node with a given signature. */
typedef struct SignatureEntry
{
	uint32_t signature;
	NodeId id;
} SignatureEntry;

typedef struct DuplicateMatcher
{
	const NodeSpool *spool;
	SignatureEntry *table; /* hash table with linear probing */
	size_t capacity;	   /* a power of 2 */
	size_t used_count;

	SpoolRecord *row;	/* the row that is being matched */
	SpoolRecord *owner; /* an earlier row, into whose node it may be merged */
	TransformedVector vector;
} DuplicateMatcher;

BuildSpooler
spooler_begin(WorkerGroup *workers, const NodeLayout *layout)
{
	BuildSpooler spooler = {.workers = workers};

	spooler.spool = spool_create(workers, layout);
	spooler.row_count = worker_group_alloc_counters(workers, 1);
	spooler.signatures = bucket_file_create(workers, SIGNATURE_BUCKETS, sizeof(RowSignature));
	return spooler;
}

/*
 * Hashes the top 20 bits of the code's step, and the high bits of its first
 * coordinates.  Duplicates nearly always agree on these.
 */
static uint32_t
compute_coarse_signature(const NodeLayout *layout, const GraphNode *node)
{
	uint64_t hash = quantizer_hash_code(&layout->quantizer, node_get_code(layout, node),
										key_pack(node->scale.step, 0) >> 44);

	return (uint32_t) random_next(&hash);
}

/* Assigns numbers to the buffered rows, and writes them and their signatures. */
static void
flush_rows(BuildSpooler *spooler)
{
	NodeSpool *spool = &spooler->spool;
	uint64_t first = atomic_fetch_add(spooler->row_count, spool->buffered_count) + 1;

	for (size_t i = 0; i < spool->buffered_count; i++)
	{
		const GraphNode *node = &spool_get_buffered_record(spool, i)->node;
		uint32_t coarse = compute_coarse_signature(&spool->layout, node);

		*(RowSignature *) bucket_file_append(&spooler->signatures,
											 (coarse >> 24) % SIGNATURE_BUCKETS) =
			(RowSignature){{node->hash, coarse}, (NodeId) (first + i)};
	}
	spool_flush_buffer(spool, (NodeId) first);
}

void
spooler_add_row(BuildSpooler *spooler, const NodeLayout *layout, const GraphNode *node)
{
	spool_append_node(&spooler->spool, layout, node);
	if (spool_is_buffer_full(&spooler->spool))
		flush_rows(spooler);
}

/* Returns the entry for signature, or the empty entry in which it would be stored. */
static SignatureEntry *
find_signature(const DuplicateMatcher *matcher, uint32_t signature)
{
	size_t index = signature & (matcher->capacity - 1);

	assert(matcher->used_count < matcher->capacity);
	while (matcher->table[index].id != INVALID_NODE_ID &&
		   matcher->table[index].signature != signature)
		index = (index + 1) & (matcher->capacity - 1);
	return &matcher->table[index];
}

static void
clear_signatures(DuplicateMatcher *matcher)
{
	memset(matcher->table, 0, matcher->capacity * sizeof(SignatureEntry));
	matcher->used_count = 0;
}

/*
 * Maps signature to node id.  The table is cleared when half full.  Duplicates that are missed as
 * a result get separate nodes, which is harmless.
 */
static void
record_signature(DuplicateMatcher *matcher, uint32_t signature, NodeId id)
{
	SignatureEntry *entry;

	if (2 * matcher->used_count >= matcher->capacity)
		clear_signatures(matcher);
	entry = find_signature(matcher, signature);
	matcher->used_count += entry->id == INVALID_NODE_ID;
	*entry = (SignatureEntry){signature, id};
}

static bool
is_duplicate(DuplicateMatcher *matcher, const GraphNode *row, const GraphNode *owner)
{
	const NodeLayout *layout = &matcher->spool->layout;
	double distance;

	if (layout->vector_capacity > 0)
		return node_has_equal_vector(layout, owner, row);
	quantizer_decode_vector(&layout->quantizer, &row->scale, node_get_code(layout, row),
							&matcher->vector);
	distance = sqrt(quantizer_compute_score(&layout->quantizer, SCORE_SQUARED_L2, &matcher->vector,
											&owner->scale, node_get_code(layout, owner))) +
			   quantizer_get_merge_error(&layout->quantizer, &owner->scale, &row->scale);
	return quantizer_is_duplicate(&layout->quantizer, &owner->scale, distance * distance,
								  CODE_MERGE_RADIUS);
}

/* Merges row id into the node of row owner if they are duplicates, and returns true if so. */
static bool
try_merge_row(DuplicateMatcher *matcher, NodeId id, NodeId owner)
{
	const NodeSpool *spool = matcher->spool;

	assert(id != owner);
	if (owner == INVALID_NODE_ID)
		return false;
	if (matcher->row->id != id)
		spool_read_record(spool, id, matcher->row, spool->record_size);
	if (matcher->owner->id != owner)
		spool_read_record(spool, owner, matcher->owner, spool->record_size);
	if (!is_duplicate(matcher, &matcher->row->node, &matcher->owner->node))
		return false;

	matcher->row->node.kind = NODE_FREE;
	matcher->row->next_duplicate = matcher->owner->next_duplicate;
	matcher->owner->next_duplicate = id;
	spool_rewrite_header(spool, matcher->row);
	spool_rewrite_header(spool, matcher->owner);
	return true;
}

/* Merges the duplicates within bucket, and returns the number of rows that need their own node. */
static size_t
merge_bucket(DuplicateMatcher *matcher, const BuildSpooler *spooler, size_t bucket)
{
	BucketReader reader = bucket_reader_open(&spooler->signatures, bucket);
	size_t node_count = 0;

	matcher->capacity = 8;
	while (matcher->capacity < 4 * bucket_file_count_items(&spooler->signatures, bucket) &&
		   4 * matcher->capacity * sizeof(SignatureEntry) <= spooler->workers->memory_bytes)
		matcher->capacity *= 2;
	matcher->table = host_alloc(matcher->capacity * sizeof(SignatureEntry));
	clear_signatures(matcher);

	for (const RowSignature *row; (row = bucket_reader_next(&reader)) != nullptr;)
	{
		if (try_merge_row(matcher, row->id, find_signature(matcher, row->signatures[0])->id) ||
			try_merge_row(matcher, row->id, find_signature(matcher, row->signatures[1])->id))
			continue;
		record_signature(matcher, row->signatures[0], row->id);
		record_signature(matcher, row->signatures[1], row->id);
		node_count++;
	}
	host_free(matcher->table);
	return node_count;
}

/*
 * Ends the input, merges duplicates, and returns the total node count.  The caller frees the
 * spool.
 */
NodeId
spooler_merge_duplicates(BuildSpooler *spooler)
{
	const NodeSpool *spool = &spooler->spool;
	DuplicateMatcher matcher = {.spool = spool,
								.row = host_alloc_zero(spool->record_size),
								.owner = host_alloc_zero(spool->record_size),
								.vector.direction = host_alloc(spool->layout.dims * sizeof(float))};
	size_t node_count = 0;

	flush_rows(spooler);
	bucket_file_flush(&spooler->signatures);
	worker_group_wait_at_barrier(spooler->workers);
	for (size_t bucket; worker_group_claim_task(spooler->workers, SIGNATURE_BUCKETS, &bucket);)
		node_count += merge_bucket(&matcher, spooler, bucket);

	bucket_file_free(&spooler->signatures);
	host_free(matcher.row);
	host_free(matcher.owner);
	host_free(matcher.vector.direction);
	return (NodeId) worker_group_reduce_sum(spooler->workers, node_count);
}
