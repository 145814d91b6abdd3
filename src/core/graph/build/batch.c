/*
 * batch.c
 *		Runs the phases of the batch build.
 *
 * Rows are spooled and duplicates are merged (dedup.c).  The nodes are split into groups
 * (top_partition.c) and each group into leaves (partition.c).  Nearest neighbors within each leaf
 * become candidate edges (leaf_knn.c).  Finally, each node is pruned once (select_edges.c) and
 * written to the store.
 *
 * Each phase reads the buckets that the previous phase wrote, one at a time.  Any worker can
 * therefore process any bucket, and needs little memory besides a cache of codes.  Large
 * temporary files are closed just after a barrier, so that no worker waits for the one that
 * deletes them.
 */
#include "core/graph/build/batch.h"

#include "core/graph/build/leaf_knn.h"
#include "core/graph/build/partition.h"
#include "core/graph/build/select_edges.h"
#include "core/graph/build/top_partition.h"
#include "core/graph/connectivity.h"
#include "core/graph/insert.h"
#include "core/graph/memory_store.h"

/* The number of tasks for building the upper levels; enough to balance the load of the workers. */
constexpr int UPPER_LEVEL_BUCKETS = 256;

/* Memory to partition one node: its id, three pivot indexes, and an id in each pivot's list. */
constexpr int GROUP_BYTES_PER_NODE = 22;

/*
 * Nodes that a slice may hold regardless of memory.  Smaller slices would separate many
 * neighbors.
 */
constexpr int MIN_SLICE_NODES = 32768;

typedef struct BatchBuild
{
	const Graph *graph;
	WorkerGroup *workers;
	NodeLoader *loader;
	BatchProgressCallback report_progress;

	NodeId node_count;
	TopPartition partition;
	EdgeBuckets edges;
	BucketFile upper_level_nodes; /* ids of nodes whose level exceeds 0, bucketed by hash */

	/* The best choices so far for the entry, as keys of which the minimum wins. */
	uint64_t root_key;
	uint64_t top_key;
} BatchBuild;

/* Claims an unprocessed bucket and reports progress.  Returns false if none is left. */
static bool
claim_bucket(const BatchBuild *batch, BatchPhase phase, const BucketFile *buckets, size_t *bucket)
{
	if (!worker_group_claim_task(batch->workers, buckets->bucket_count, bucket))
		return false;
	batch->report_progress(phase,
						   batch->node_count * worker_group_count_claimed_tasks(batch->workers) /
							   buckets->bucket_count,
						   batch->node_count);
	return true;
}

/*
 * Finds the candidate edges within group.  A group that exceeds 1/6 of the worker's memory is
 * processed in equal slices.  Its ids are ordered by locality, so most neighbors share a slice.
 */
static void
process_group(const BatchBuild *batch, LeafKnn *knn, size_t group)
{
	size_t node_count = bucket_file_count_items(&batch->partition.groups, group);
	size_t slice_count =
		node_count / (batch->workers->memory_bytes / 6 / GROUP_BYTES_PER_NODE + MIN_SLICE_NODES) +
		1;
	size_t slice_size = node_count / slice_count + 1;
	BucketReader reader = bucket_reader_open(&batch->partition.groups, group);
	NodeId *ids = host_alloc(slice_size * sizeof(NodeId));
	size_t count = 0;

	for (const NodeId *id; (id = bucket_reader_next(&reader)) != nullptr;)
	{
		ids[count++] = *id;
		if (count == slice_size)
		{
			leaf_knn_process_group(knn, ids, count, batch->partition.overlap);
			count = 0;
		}
	}
	leaf_knn_process_group(knn, ids, count, batch->partition.overlap);
	host_free(ids);
}

static void
find_candidate_edges(BatchBuild *batch)
{
	BucketFile *groups = &batch->partition.groups;
	LeafKnn *knn = leaf_knn_begin(&batch->graph->policy, &batch->partition.nodes, &batch->edges,
								  batch->workers->memory_bytes);

	spool_cache_all(&batch->partition.nodes, matrix_get_dimensions(&batch->graph->layout));
	for (size_t group; claim_bucket(batch, BATCH_PHASE_LEAF_KNN, groups, &group);)
		process_group(batch, knn, group);
	leaf_knn_end(knn);
	bucket_file_free(groups);
}

static void
update_minimum(uint64_t *minimum, uint64_t key)
{
	*minimum = key < *minimum ? key : *minimum;
}

/*
 * NodeConsumer that writes a level 0 node.  The root is the node with the smallest norm, or the
 * largest for inner product.
 */
static void
store_node(void *arg, NodeId number, GraphNode *node)
{
	BatchBuild *batch = arg;
	NodeId id = loader_get_node_id(batch->loader, number);
	double sign = batch->graph->layout.is_inner_product ? -1 : 1;
	int level = graph_sample_level(batch->graph, node);

	assert(number <= batch->node_count);
	assert(node_is_live(node, 0));
	loader_write_node(batch->loader, number, node);
	update_minimum(&batch->root_key, key_pack(sign * code_get_norm(&node->scale), id));
	if (level > 0)
	{
		update_minimum(&batch->top_key, key_pack(-level, id));
		*(NodeId *) bucket_file_append(&batch->upper_level_nodes,
									   node->hash % UPPER_LEVEL_BUCKETS) = id;
	}
}

static void
store_nodes(BatchBuild *batch)
{
	EdgeSelector *selector = edge_selector_create(batch->graph, &batch->partition.nodes,
												  &batch->edges, batch->workers->memory_bytes);

	spool_cache_all(&batch->partition.nodes, batch->graph->layout.dims);
	for (size_t bucket; claim_bucket(batch, BATCH_PHASE_PRUNE, &batch->edges.file, &bucket);)
		edge_selector_process_bucket(selector, bucket, store_node, batch);
	edge_selector_free(selector);
	bucket_file_flush(&batch->upper_level_nodes);
}

static void
promote_node(NodeLinker *linker, NodeId id)
{
	if (linker_load_node(linker, id))
		linker_promote_node(linker, graph_sample_level(linker->graph, linker->node));
}

/*
 * Sets the root and creates the first node of every upper level.  Collective.  Only the leader
 * creates levels, because two workers that started one concurrently would leave it disconnected.
 */
static void
initialize_entry(BatchBuild *batch)
{
	NodeStore *store = batch->graph->store;

	batch->root_key = worker_group_reduce_min(batch->workers, batch->root_key);
	batch->top_key = worker_group_reduce_min(batch->workers, batch->top_key);
	if (worker_group_is_leader(batch->workers))
	{
		NodeLinker linker = linker_create(batch->graph);

		store->compare_and_swap_entry(store, store->get_entry_point(store),
									  (GraphEntryPoint){.root = key_get_id(batch->root_key)});
		if (batch->top_key != UINT64_MAX)
			promote_node(&linker, key_get_id(batch->top_key));
		linker_free(&linker);
	}
}

static void
add_duplicates(BatchBuild *batch)
{
	BucketFile *duplicates = &batch->partition.duplicates;

	for (size_t bucket; worker_group_claim_task(batch->workers, duplicates->bucket_count, &bucket);)
	{
		BucketReader reader = bucket_reader_open(duplicates, bucket);

		for (const DuplicateRow *duplicate; (duplicate = bucket_reader_next(&reader)) != nullptr;)
			batch->loader->add_duplicate(batch->loader,
										 loader_get_node_id(batch->loader, duplicate->node_number),
										 duplicate);
	}
	bucket_file_free(duplicates);
}

/*
 * Builds the upper levels by insertion.  They are small, and insertion produces the long edges
 * that a descent needs.
 */
static void
promote_nodes(BatchBuild *batch)
{
	NodeLinker linker = linker_create(batch->graph);

	for (size_t bucket;
		 claim_bucket(batch, BATCH_PHASE_CONNECT, &batch->upper_level_nodes, &bucket);)
	{
		BucketReader reader = bucket_reader_open(&batch->upper_level_nodes, bucket);

		for (const NodeId *id; (id = bucket_reader_next(&reader)) != nullptr;)
			if (*id != key_get_id(batch->top_key))
				promote_node(&linker, *id);
	}
	linker_free(&linker);
	bucket_file_free(&batch->upper_level_nodes);
}

/* Both tasks read the whole graph and are independent, so two workers can run them in parallel. */
static void
ensure_reachability(const BatchBuild *batch)
{
	static void (*const tasks[])(const Graph *graph) = {graph_restore_connectivity,
														graph_add_cluster_entry_points};

	for (size_t task;
		 worker_group_claim_task(batch->workers, sizeof(tasks) / sizeof(tasks[0]), &task);)
		tasks[task](batch->graph);
}

/*
 * Builds the graph in an empty store from the rows of spooler, and frees spooler.  Returns the
 * number of nodes.  The graph is complete after the next barrier.
 */
NodeId
batch_build_graph(const Graph *graph, BuildSpooler *spooler, NodeLoader *loader,
				  BatchProgressCallback report_progress)
{
	WorkerGroup *workers = spooler->workers;
	BatchBuild batch = {.graph = graph,
						.workers = workers,
						.loader = loader,
						.report_progress = report_progress,
						.node_count = spooler_merge_duplicates(spooler),
						.root_key = UINT64_MAX,
						.top_key = UINT64_MAX};

	if (batch.node_count == 0)
	{
		spool_free(&spooler->spool);
		return 0;
	}
	batch.partition = top_partition_create(spooler, batch.node_count, report_progress);
	if (worker_group_is_leader(workers))
		loader->reserve(loader, batch.node_count);
	batch.edges = edge_buckets_create(workers, batch.node_count, loader->run_length);
	find_candidate_edges(&batch);
	worker_group_wait_at_barrier(workers);

	batch.upper_level_nodes = bucket_file_create(workers, UPPER_LEVEL_BUCKETS, sizeof(NodeId));
	store_nodes(&batch);
	initialize_entry(&batch);
	add_duplicates(&batch);
	worker_group_wait_at_barrier(workers);

	spool_free(&batch.partition.nodes);
	bucket_file_free(&batch.edges.file);
	promote_nodes(&batch);
	worker_group_wait_at_barrier(workers);
	ensure_reachability(&batch);
	return batch.node_count;
}

/* Returns the maximum memory per node that batch_link_nodes() needs for codes and candidates. */
size_t
batch_get_bytes_per_node(const Graph *graph)
{
	return spool_get_record_size(&graph->layout, graph->layout.dims) +
		   layout_get_stored_vector_size(&graph->layout) +
		   leaf_knn_get_edges_per_node(&graph->policy) * sizeof(CandidateEdge);
}

static void
copy_to_memory_store(void *arg, NodeId number, GraphNode *node)
{
	const MemoryStore *memory = arg;

	memcpy(memory_store_get_node(memory, number), node, memory->node_size);
}

/*
 * Replaces the edges of all nodes in graph, whose store must be a nonempty MemoryStore of level 0
 * nodes.  Sets no entry and protects no edges.
 */
void
batch_link_nodes(const Graph *graph)
{
	MemoryStore *memory = (MemoryStore *) graph->store;
	WorkerGroup workers = worker_group_create_serial(
		memory->node_count * batch_get_bytes_per_node(graph) * 2, SIZE_MAX, nullptr);
	NodeSpool nodes = spool_create(&workers, &graph->layout);
	EdgeBuckets edges = edge_buckets_create(&workers, memory->node_count, 1);
	NodeId *ids = host_alloc(memory->node_count * sizeof(NodeId));
	LeafKnn *knn;
	EdgeSelector *selector;

	assert(memory->node_count > 0 && memory->node_size == graph->layout.size);
	spool_set_node_count(&nodes, memory->node_count);
	for (NodeId id = 1; id <= memory->node_count; id++)
	{
		spool_append_node(&nodes, &graph->layout, memory_store_get_node(memory, id));
		spool_flush_buffer(&nodes, id);
		ids[id - 1] = id;
	}
	spool_cache_all(&nodes, graph->layout.dims);
	knn = leaf_knn_begin(&graph->policy, &nodes, &edges, workers.memory_bytes);
	leaf_knn_process_group(knn, ids, memory->node_count, LEAF_OVERLAP);
	leaf_knn_end(knn);

	selector = edge_selector_create(graph, &nodes, &edges, workers.memory_bytes);
	for (size_t bucket = 0; bucket < edges.file.bucket_count; bucket++)
		edge_selector_process_bucket(selector, bucket, copy_to_memory_store, memory);
	edge_selector_free(selector);

	host_free(ids);
	bucket_file_free(&edges.file);
	spool_free(&nodes);
	host_free(workers.counters);
}
