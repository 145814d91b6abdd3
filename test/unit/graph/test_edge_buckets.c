/*
 * test_edge_buckets.c
 *		Candidate edges are read from their buckets as they were written, for every item size.
 */
#include "unit.h"

#include "core/graph/build/leaf_knn.h"

#define EDGE_COUNT 5000

/* Uses 7 nodes, including the first and the last, so that their buckets span several chunks. */
static NodeId
get_source(int i, NodeId node_count)
{
	return (NodeId) ((uint64_t) (node_count - 1) * (i % 7) / 6) + 1;
}

static NodeId
get_target(int i, NodeId node_count)
{
	return node_count - (NodeId) (i * UINT64_C(0x9E3779B1) % node_count);
}

static int
check_bucket(const EdgeBuckets *edges, size_t bucket)
{
	BucketReader reader = bucket_reader_open(&edges->file, bucket);
	int count = 0;
	int i = 0;

	for (CandidateEdge edge; edge_buckets_read_next(edges, &reader, &edge); i++, count++)
	{
		while (i < EDGE_COUNT &&
			   (get_source(i, edges->node_count) - 1) / edges->nodes_per_bucket != bucket)
			i++;
		EXPECT(bucket * edges->nodes_per_bucket + edge.source_index + 1 ==
					   get_source(i, edges->node_count) &&
				   edge.target == get_target(i, edges->node_count),
			   "edge %d with %u nodes", i, edges->node_count);
	}
	return count;
}

static void
test_round_trip(NodeId node_count, size_t item_size)
{
	WorkerGroup workers = worker_group_create_serial(1 << 20, SIZE_MAX, nullptr);
	EdgeBuckets edges = edge_buckets_create(&workers, node_count, 7);
	int count = 0;

	EXPECT(edges.file.item_size == item_size, "%zu bytes", edges.file.item_size);
	for (int i = 0; i < EDGE_COUNT; i++)
		edge_buckets_add(&edges, get_source(i, node_count), get_target(i, node_count));
	bucket_file_flush(&edges.file);
	for (size_t bucket = 0; bucket < edges.file.bucket_count; bucket++)
		count += check_bucket(&edges, bucket);
	EXPECT(count == EDGE_COUNT, "%d edges with %u nodes", count, node_count);
	bucket_file_free(&edges.file);
	free(workers.counters);
	end_test("the candidate edges of %u nodes occupy %zu bytes each", node_count, item_size);
}

int
main(void)
{
	test_round_trip(1, 2);
	test_round_trip(30000, 3);
	test_round_trip(2000000, 4);
	test_round_trip(5000000, 5);
	test_round_trip(100000000, 6);
	test_round_trip(4000000000, 7);
	return finish_tests();
}
