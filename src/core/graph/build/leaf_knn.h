/*
 * leaf_knn.h
 *		Generates candidate edges by brute-force nearest neighbor search within each leaf.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_LEAF_KNN_H
#define VSEARCH_CORE_GRAPH_BUILD_LEAF_KNN_H

#include <string.h>

#include "core/graph/build/spool.h"
#include "core/graph/graph.h"
#include "core/util/bucket_file.h"

typedef struct CandidateEdge
{
	NodeId source_index; /* index of the source node within its bucket */
	NodeId target;
} CandidateEdge;

/*
 * Candidate edges, bucketed by source node.  Bucket b holds the edges of the nodes numbered from
 * b * nodes_per_bucket + 1.  An edge may occur more than once.
 *
 * With about a hundred per node, these are the largest temporary data of a build, so each is
 * packed into as few bytes as node_count allows.
 */
typedef struct EdgeBuckets
{
	BucketFile file;
	NodeId nodes_per_bucket;
	NodeId node_count;
	int index_bits; /* the number of low bits of an item that hold source_index */
} EdgeBuckets;

/* Collective: every worker must call this. */
extern EdgeBuckets edge_buckets_create(WorkerGroup *workers, NodeId node_count, NodeId run_length);

static inline void
edge_buckets_add(EdgeBuckets *edges, NodeId source, NodeId target)
{
	uint64_t item = (uint64_t) target << edges->index_bits | (source - 1) % edges->nodes_per_bucket;

	assert(source >= 1 && source <= edges->node_count && target <= edges->node_count);
	memcpy(bucket_file_append(&edges->file, (source - 1) / edges->nodes_per_bucket), &item,
		   sizeof(item));
}

/* Reads the next edge of the reader's bucket.  Returns false at the end. */
static inline bool
edge_buckets_read_next(const EdgeBuckets *edges, BucketReader *reader, CandidateEdge *edge)
{
	const void *next = bucket_reader_next(reader);
	uint64_t item;

	if (next == nullptr)
		return false;
	memcpy(&item, next, sizeof(item));
	item &= UINT64_MAX >> (64 - 8 * edges->file.item_size);
	*edge = (CandidateEdge) {item & ((1U << edges->index_bits) - 1), item >> edges->index_bits};
	return true;
}

typedef struct LeafKnn LeafKnn;

extern size_t leaf_knn_get_edges_per_node(const GraphPolicy *policy);

extern LeafKnn *leaf_knn_begin(const GraphPolicy *policy, const NodeSpool *nodes,
							   EdgeBuckets *edges, size_t memory_bytes);
extern void leaf_knn_process_group(LeafKnn *knn, NodeId *ids, size_t count, int overlap);
extern void leaf_knn_end(LeafKnn *knn);

#endif
