/*
 * test_graph.c
 *		Builds, searches and repairs complete graphs in the memory store.
 */
#include "core/graph/build/batch.h"
#include "core/graph/build/repair.h"
#include "core/graph/insert.h"
#include "core/graph/measure_query.h"
#include "core/graph/memory_store.h"
#include "core/graph/stop_rule.h"
#include "core/graph/verify.h"
#include "core/vector/center.h"
#include "graph/nodes.h"

/* Enough rows for several leaves of a batch build, and for two upper levels. */
#define ROWS 1200
#define DIMS 20
#define DEGREE 16
#define CLUSTERS 6
#define QUERIES 40
#define K 10
#define EF 40
#define MIN_RECALL 0.95

/* Small enough that a batch build misses its cache and loads a bucket in several passes. */
#define BATCH_BYTES ((size_t) 64 * 1024)

/* A graph and the rows from which it was built. */
typedef struct GraphFixture
{
	char name[64];
	float rows[ROWS][DIMS];
	float queries[QUERIES][DIMS];
	float center[DIMS];
	NodeId ids[ROWS];
	VectorTransform transform;
	MemoryStore memory;
	Graph graph;
} GraphFixture;

static void
generate_rows(GraphFixture *fixture, int count)
{
	float cluster_centers[CLUSTERS][DIMS];
	const float *sample[MAX_CENTER_SAMPLE_ROWS];

	for (int c = 0; c < CLUSTERS; c++)
		fill_normal(cluster_centers[c], DIMS, 0.5, 1);
	for (int i = 0; i < ROWS + QUERIES; i++)
	{
		float *vector = i < ROWS ? fixture->rows[i] : fixture->queries[i - ROWS];

		for (int j = 0; j < DIMS; j++)
			vector[j] = (float) (cluster_centers[i % CLUSTERS][j] + random_normal());
		if (i < MAX_CENTER_SAMPLE_ROWS)
			sample[i] = vector;
	}
	center_choose(fixture->transform.metric, sample,
				  count < MAX_CENTER_SAMPLE_ROWS ? count : MAX_CENTER_SAMPLE_ROWS, DIMS,
				  fixture->center);
}

typedef struct FixtureLoader
{
	NodeLoader loader;
	GraphFixture *fixture;
} FixtureLoader;

static void
skip_reservation(NodeLoader *, NodeId)
{
}

static void
write_node(NodeLoader *loader, NodeId id, const GraphNode *node)
{
	GraphFixture *fixture = ((FixtureLoader *) loader)->fixture;

	EXPECT(fixture->graph.store->add(fixture->graph.store, node) == id, "node %u is next", id);
	fixture->ids[node->posting.first_list] = id;
}

static void
check_progress(BatchPhase phase, size_t done_count, size_t node_count)
{
	EXPECT(done_count <= node_count, "phase %d", phase);
}

static GraphFixture *
build_fixture(Metric metric, bool is_layered, bool use_batch, int count)
{
	GraphFixture *fixture = NEW(GraphFixture, 1);
	Graph *graph = &fixture->graph;
	WorkerGroup workers = worker_group_create_serial(BATCH_BYTES, SIZE_MAX, nullptr);
	FixtureLoader loader = {{.first_id = 1,
							 .run_length = 1,
							 .run_stride = 1,
							 .reserve = skip_reservation,
							 .write_node = write_node},
							fixture};
	BuildSpooler spooler;
	NodeLinker linker;

	snprintf(fixture->name, sizeof(fixture->name), "%s, %s, %s", metric_names[metric],
			 is_layered ? "layered" : "flat", use_batch ? "batch" : "inserted");
	fixture->transform.metric = metric;
	generate_rows(fixture, count);
	fixture->transform = transform_create_rotated(metric, DIMS, MAX_CODE_BITS, fixture->center, 0);
	*graph = (Graph){
		.store = &fixture->memory.store,
		.layout = layout_create(fixture->transform.quantizer, DEGREE, 1, metric == METRIC_IP),
		.policy = {.ef_construction = 64,
				   .alpha = 1.2,
				   .keep_pruned = is_layered,
				   .is_layered = is_layered}};
	memory_store_init(&fixture->memory, &graph->layout);
	linker = linker_create(graph);
	if (use_batch)
		spooler = spooler_begin(&workers, &graph->layout);
	for (int i = 0; i < count; i++)
	{
		GraphNode *node = new_node(&fixture->transform, &graph->layout, fixture->rows[i]);

		fixture->ids[i] = fixture->memory.node_count + 1;
		node->posting.first_list = i; /* the graph code copies this field unchanged */
		if (use_batch)
			spooler_add_row(&spooler, &graph->layout, node);
		else
			EXPECT(graph_insert_node(&linker, node, true) == INVALID_NODE_ID,
				   "row %d has no duplicate", i);
		free(node);
	}
	linker_free(&linker);
	if (use_batch)
		batch_build_graph(graph, &spooler, &loader.loader, check_progress);
	free(workers.counters);
	return fixture;
}

static void
free_fixture(GraphFixture *fixture)
{
	memory_store_free(&fixture->memory);
	free(fixture);
}

static GraphNode *
get_node(const GraphFixture *fixture, NodeId id)
{
	return memory_store_get_node(&fixture->memory, id);
}

static bool
is_row_live(const GraphFixture *fixture, int row)
{
	return fixture->ids[row] != INVALID_NODE_ID &&
		   get_node(fixture, fixture->ids[row])->kind == NODE_LIVE;
}

static void
check_node(const GraphFixture *fixture, NodeId id)
{
	const GraphNode *node = get_node(fixture, id);
	const char *violation = node_find_violation(&fixture->graph.layout, node);

	EXPECT(violation == nullptr, "node %u: %s", id, violation);
	EXPECT(node->degree <= DEGREE, "node %u", id);
	for (int slot = 0; slot < node->degree; slot++)
	{
		NodeId target = node_get_targets(node)[slot];

		EXPECT(target != id && node_is_live(get_node(fixture, target), node->level), "%u to %u", id,
			   target);
	}
	if (node->level > 0)
		EXPECT(node_is_live(get_node(fixture, node->upper.down), node->level - 1), "node %u", id);
}

/* Checks that all references lead to live nodes, and that protected edges span level 0. */
static void
check_structure(const GraphFixture *fixture)
{
	GraphEntryPoint entry = fixture->memory.entry;
	NodeId count = fixture->memory.node_count;
	bool *reached = NEW(bool, count + 1);
	NodeId *queue = NEW(NodeId, count + 1);
	IdBitmap reachable = idbitmap_create(0);

	graph_add_reachable(&fixture->graph, &reachable);

	int queued = 0;

	if (entry.top != INVALID_NODE_ID)
		EXPECT(node_is_live(get_node(fixture, entry.top), entry.top_level), "top %u", entry.top);
	if (entry.root != INVALID_NODE_ID)
		reached[queue[queued++] = entry.root] = true;
	for (int i = 0; i < queued; i++)
	{
		const GraphNode *node = get_node(fixture, queue[i]);

		for (int slot = 0; slot < node->degree; slot++)
			if (edge_is_protected(&fixture->graph.layout, node, slot) &&
				!reached[node_get_targets(node)[slot]])
				reached[queue[queued++] = node_get_targets(node)[slot]] = true;
	}
	for (NodeId id = 1; id <= count; id++)
	{
		EXPECT(reached[id] == node_is_live(get_node(fixture, id), 0), "node %u", id);
		EXPECT(reached[id] == idbitmap_contains(&reachable, id), "node %u", id);
		if (get_node(fixture, id)->kind == NODE_LIVE)
			check_node(fixture, id);
	}
	free(reached);
	free(queue);
	free(reachable.words);
}

typedef struct TestQuery
{
	TransformedQuery transformed;
	GraphSearch search;
	bool *is_visited;
	double *scores; /* of the visited nodes */
	int visited_count;
} TestQuery;

static bool
record_visit(void *arg, NodeId id, const GraphNode *node, const NodeDistance *distance)
{
	TestQuery *query = arg;

	EXPECT(!query->is_visited[id] && node_is_live(node, 0), "node %u", id);
	query->is_visited[id] = true;
	query->scores[query->visited_count++] = distance->score;
	return true;
}

static void
prepare_query(TestQuery *query, const GraphFixture *fixture, const float *vector)
{
	*query = (TestQuery){.transformed = new_transformed_query(&fixture->transform, vector),
						 .is_visited = NEW(bool, fixture->memory.node_count + 1),
						 .scores = NEW(double, fixture->memory.node_count + 1)};
	graph_begin_query(&query->search, &fixture->graph, &query->transformed.vector, record_visit,
					  query);
}

static void
begin_query(TestQuery *query, const GraphFixture *fixture, const float *vector, size_t ef)
{
	prepare_query(query, fixture, vector);
	search_run_from_entry(&query->search, fixture->memory.entry, ef);
}

static void
end_query(TestQuery *query)
{
	graph_end_search(&query->search);
	free(query->transformed.vector.direction);
	free(query->is_visited);
	free(query->scores);
}

/* Counts the true nearest K rows that the search visited.  A scan reorders those exactly. */
static int
count_hits(const GraphFixture *fixture, const float *vector, const TestQuery *query)
{
	double scores[ROWS] = {0};
	int hits = 0;

	for (int i = 0; i < ROWS; i++)
	{
		for (int j = 0; j < DIMS; j++)
		{
			double x = fixture->rows[i][j];

			scores[i] += fixture->transform.metric == METRIC_IP ? -x * vector[j]
																: (x - vector[j]) * (x - vector[j]);
		}
		if (!is_row_live(fixture, i))
			scores[i] = INFINITY;
	}
	for (int rank = 0; rank < K; rank++)
	{
		int best = 0;

		for (int i = 1; i < ROWS; i++)
			best = scores[i] < scores[best] ? i : best;
		hits += query->is_visited[fixture->ids[best]];
		scores[best] = INFINITY;
	}
	return hits;
}

static void
test_recall(const GraphFixture *fixture, const char *stage)
{
	double recall = 0;
	double mean_reads = 0;

	for (int q = 0; q < QUERIES; q++)
	{
		TestQuery query;

		begin_query(&query, fixture, fixture->queries[q], EF);
		recall += (double) count_hits(fixture, fixture->queries[q], &query) / (K * QUERIES);
		mean_reads += (double) query.search.read_count / QUERIES;
		end_query(&query);
	}
	EXPECT(recall >= MIN_RECALL, "%g", recall);

	/* Limit the reads, because reading every node would also give high recall. */
	EXPECT(mean_reads < 3 * EF, "%g", mean_reads);
	end_test("%s: recall %s is %.3f in %.0f reads", fixture->name, stage, recall, mean_reads);
}

static void
check_increasing_ef(const GraphFixture *fixture)
{
	TestQuery query;
	int live_count = 0;

	for (int i = 0; i < ROWS; i++)
		live_count += is_row_live(fixture, i);
	begin_query(&query, fixture, fixture->queries[0], 1);
	for (int ef = 1; ef <= 4 * ROWS; ef *= 4)
	{
		search_run_beam(&query.search, ef);
		EXPECT(query.visited_count >= (ef < live_count ? ef : live_count), "%d at ef %d",
			   query.visited_count, ef);
		EXPECT(search_is_exhausted(&query.search) == (ef > live_count), "ef %d with %d live nodes",
			   ef, live_count);
	}
	EXPECT(query.visited_count == live_count, "%d of %d", query.visited_count, live_count);
	end_query(&query);
}

/* Compares the beam's score at rank with the visited nodes' scores, to the precision of a key. */
static void
check_score_at_rank(TestQuery *query, int rank)
{
	uint64_t key = key_pack(beam_find_score_at_rank(&query->search.beam, rank), 0);
	int lower_count = 0;
	int equal_count = 0;

	for (int i = 0; i < query->visited_count; i++)
	{
		lower_count += key_pack(query->scores[i], 0) < key;
		equal_count += key_pack(query->scores[i], 0) == key;
	}
	EXPECT(lower_count < rank && rank <= lower_count + equal_count, "rank %d: %d lower, %d equal",
		   rank, lower_count, equal_count);
}

/* The beam caches the score at K, and takes back discarded keys whenever ef grows. */
static void
check_beam_ranks(const GraphFixture *fixture)
{
	for (int q = 0; q < QUERIES; q++)
	{
		TestQuery query;

		begin_query(&query, fixture, fixture->queries[q], K);
		for (int ef = K + 1; ef < 5 * K; ef += 1 + q % 4)
		{
			search_run_beam(&query.search, ef);
			check_score_at_rank(&query, K);
			check_score_at_rank(&query, ef);
		}
		end_query(&query);
	}
}

static void
test_statistics(const GraphFixture *fixture)
{
	for (int q = 0; q < QUERIES; q++)
	{
		SearchStats stats = {};
		TestQuery baseline;
		TestQuery counted;

		begin_query(&baseline, fixture, fixture->queries[q], EF);
		prepare_query(&counted, fixture, fixture->queries[q]);
		search_instrument(&counted.search, &stats, (LeaveOneOut){});
		search_run_from_entry(&counted.search, fixture->memory.entry, EF);
		EXPECT(memcmp(baseline.is_visited, counted.is_visited, fixture->memory.node_count + 1) == 0,
			   "query %d", q);
		EXPECT(stats.read_count == baseline.search.read_count, "query %d", q);
		EXPECT(stats.distance_count > stats.read_count &&
				   stats.distance_count <= fixture->memory.node_count,
			   "query %d", q);
		end_query(&baseline);
		end_query(&counted);
	}
	end_test("%s: statistics count a search without changing it", fixture->name);
}

/* With unlimited ef, a search visits the excluded node's nearest neighbor but not that node. */
static void
test_leave_one_out(const GraphFixture *fixture)
{
	for (int row = 0; row < ROWS; row += ROWS / 10)
	{
		NodeId id = fixture->ids[row];
		const GraphNode *node = get_node(fixture, id);
		TestQuery query;

		if (id == fixture->memory.entry.root)
			continue;
		prepare_query(&query, fixture, fixture->rows[row]);
		search_instrument(&query.search, nullptr, (LeaveOneOut){true, node->hash});
		search_run_from_entry(&query.search, fixture->memory.entry, ROWS);
		EXPECT(!query.is_visited[id] && query.search.leave_one_out.excluded_count == 1 &&
				   query.search.leave_one_out.excluded_nodes[0].id == id,
			   "row %d", row);
		EXPECT(query.is_visited[node_get_targets(node)[0]], "row %d", row);
		end_query(&query);
	}
	end_test("%s: leave-one-out excludes the node of the query", fixture->name);
}

/* Dead nodes do not count toward ef, so only max_read_count can end the search. */
static void
test_read_limit(GraphFixture *fixture)
{
	TransformedQuery transformed = new_transformed_query(&fixture->transform, fixture->queries[0]);
	GraphSearch search;

	for (NodeId id = 1; id <= fixture->memory.node_count; id++)
		get_node(fixture, id)->kind = NODE_DEAD;
	graph_begin_query(&search, &fixture->graph, &transformed.vector, nullptr, nullptr);
	search.max_read_count = 300;
	search_run_from_entry(&search, fixture->memory.entry, EF);
	EXPECT(search.is_stopped && search.read_count == 300, "%zu", search.read_count);
	end_test("%s: a search among dead nodes stops at max_read_count", fixture->name);
	graph_end_search(&search);
	free(transformed.vector.direction);
	for (NodeId id = 1; id <= fixture->memory.node_count; id++)
		get_node(fixture, id)->kind = NODE_LIVE;
}

/* The search for a duplicate is approximate; a miss only creates an extra node. */
static void
test_duplicates(GraphFixture *fixture)
{
	NodeLinker linker = linker_create(&fixture->graph);
	int attempt_count = 100;
	int found_count = 0;

	for (int i = 0; i < attempt_count; i++)
	{
		int row = i * (ROWS / attempt_count - 1);
		GraphNode *node = new_node(&fixture->transform, &fixture->graph.layout, fixture->rows[row]);
		NodeId previous_count = fixture->memory.node_count;
		NodeId duplicate_id = graph_insert_node(&linker, node, true);

		EXPECT(duplicate_id == INVALID_NODE_ID || (duplicate_id == fixture->ids[row] &&
												   fixture->memory.node_count == previous_count),
			   "row %d", row);
		found_count += duplicate_id != INVALID_NODE_ID;
		free(node);
	}
	linker_free(&linker);
	EXPECT(found_count >= 0.97 * attempt_count, "%d", found_count);
	end_test("%s: %d of %d duplicates are found", fixture->name, found_count, attempt_count);
}

/* Like VACUUM, removes the root, the top node, and the given percentage of other nodes. */
static void
remove_nodes(GraphFixture *fixture, int percent, size_t relink_bytes)
{
	GraphEntryPoint entry = fixture->memory.entry;
	NodeId count = fixture->memory.node_count;
	NodeId top_base =
		entry.top != INVALID_NODE_ID ? get_node(fixture, entry.top)->upper.base : INVALID_NODE_ID;
	IdBitmap dead_ids = idbitmap_create(count + 1);

	for (NodeId id = 1; id <= count; id++)
	{
		GraphNode *node = get_node(fixture, id);

		if (node->kind == NODE_LIVE &&
			(node->level > 0 ? idbitmap_contains(&dead_ids, node->upper.base)
							 : id == entry.root || id == top_base || random_below(100) < percent))
		{
			idbitmap_add(&dead_ids, id);
			node->kind = NODE_DEAD;
			if (node->level == 0)
				node->posting.row_count = 0;
		}
	}
	graph_repair_edges(&fixture->graph, &dead_ids, relink_bytes);
	for (NodeId id = 1; id <= count; id++)
		if (idbitmap_contains(&dead_ids, id))
			memset(get_node(fixture, id), 0, fixture->graph.layout.size);
	free(dead_ids.words);
}

static void
test_graph(Metric metric, bool is_layered, bool use_batch)
{
	GraphFixture *fixture = build_fixture(metric, is_layered, use_batch, ROWS);

	check_structure(fixture);
	EXPECT(!is_layered || fixture->memory.entry.top_level >= 2, "%u",
		   fixture->memory.entry.top_level);
	end_test("%s: protected edges reach every node", fixture->name);
	test_recall(fixture, "as built");
	check_increasing_ef(fixture);
	check_beam_ranks(fixture);
	end_test("%s: a search with increasing ef visits each node once", fixture->name);
	test_statistics(fixture);
	test_leave_one_out(fixture);
	test_read_limit(fixture);
	test_duplicates(fixture);

	remove_nodes(fixture, 40, 0);
	check_structure(fixture);
	end_test("%s: after repair, every live node and no dead node is reachable", fixture->name);
	test_recall(fixture, "after repair");

	remove_nodes(fixture, 60, SIZE_MAX);
	check_structure(fixture);
	test_recall(fixture, "after relinking");

	/* relink_bytes is too small for relinking. */
	remove_nodes(fixture, 90, 4 * fixture->graph.layout.size);
	check_structure(fixture);
	remove_nodes(fixture, 100, SIZE_MAX);
	check_structure(fixture);
	end_test("%s: repair handles the removal of most nodes, and of all nodes", fixture->name);
	free_fixture(fixture);

	for (int count = 1; count <= 2 * DEGREE; count += 1 + count / 3)
	{
		fixture = build_fixture(metric, is_layered, use_batch, count);
		check_structure(fixture);
		check_increasing_ef(fixture);
		free_fixture(fixture);
	}
	end_test("the same kind of graph is valid with only a few rows");
}

/* For a row on a sphere, the row at the center occludes nearly all other candidates. */
static void
test_in_edges(void)
{
	GraphFixture *fixture = build_fixture(METRIC_L2, false, false, 1);
	NodeLinker linker = linker_create(&fixture->graph);

	for (int i = 1; i < ROWS / 4; i++)
	{
		float row[DIMS];
		GraphNode *node;
		int in_edge_count = 0;

		for (int j = 0; j < DIMS; j++)
			row[j] = fixture->rows[0][j] + (random_signed() > 0 ? 1.0F : -1.0F);
		node = new_node(&fixture->transform, &fixture->graph.layout, row);
		graph_insert_node(&linker, node, false);
		free(node);
		for (NodeId id = 1; id <= fixture->memory.node_count; id++)
			in_edge_count += edge_find_slot(get_node(fixture, id), linker.id) >= 0;
		EXPECT(i < DEGREE || in_edge_count >= DEGREE / 4, "row %d has %d", i, in_edge_count);
	}
	linker_free(&linker);
	free_fixture(fixture);
	end_test("a node that keeps few edges still gets several in-edges");
}

static void
run_stop_rule(TestQuery *query, const GraphFixture *fixture, const float *vector, size_t k,
			  double adjusted_ef)
{
	prepare_query(query, fixture, vector);
	search_descend_levels(&query->search, fixture->memory.entry);
	search_run_beam(&query->search, k);
	EXPECT(stop_rule_run_search(&query->search, k, adjusted_ef, INFINITY), "adjusted ef %g",
		   adjusted_ef);
}

/* Returns the ef at which a search for the nearest node of vector reaches an adjusted ef of 64. */
static size_t
find_final_ef(const GraphFixture *fixture, const float *vector)
{
	TestQuery query;
	size_t ef;

	run_stop_rule(&query, fixture, vector, 1, 64);
	ef = query.search.beam.ef;
	end_query(&query);
	return ef;
}

static void
test_stop_rule(void)
{
	GraphFixture *fixture = build_fixture(METRIC_L2, true, true, ROWS);
	size_t ef_sums[3] = {};

	for (int i = 0; i < QUERIES; i++)
	{
		float distant[DIMS];

		fill_normal(distant, DIMS, 0, 30);
		ef_sums[0] += find_final_ef(fixture, fixture->rows[i]);
		ef_sums[1] += find_final_ef(fixture, fixture->queries[i]);
		ef_sums[2] += find_final_ef(fixture, distant);
	}
	EXPECT(2 * ef_sums[0] < ef_sums[1] && 2 * ef_sums[1] < ef_sums[2] && ef_sums[2] <= 72 * QUERIES,
		   "%zu, %zu, %zu", ef_sums[0], ef_sums[1], ef_sums[2]);
	free_fixture(fixture);
	end_test("at equal adjusted ef, ef is small for a stored vector and large for a distant one");
}

/* Compares the adjusted ef with that of the same search if its best score were the k-th. */
static void
test_edge_credit(void)
{
	GraphFixture *fixture = build_fixture(METRIC_L2, true, true, ROWS);

	for (int i = 0; i < QUERIES; i++)
	{
		TestQuery query;
		double adjusted_ef;
		double ratio;

		run_stop_rule(&query, fixture, fixture->rows[i], K, 2 * K);
		adjusted_ef = stop_rule_compute_adjusted_ef(&query.search, K);
		query.search.best_score = beam_find_score_at_rank(&query.search.beam, K);
		ratio = adjusted_ef / stop_rule_compute_adjusted_ef(&query.search, K);
		EXPECT(fabs(ratio - 2) < 1e-6, "row %d: ratio %g", i, ratio);
		end_query(&query);
	}
	free_fixture(fixture);
	end_test("a row that is much nearer than the k-th raises the adjusted ef");
}

/* Checks the mean sample against brute force, for queries with over min_miss_rate of misses. */
static void
check_query_samples(GraphFixture *fixture, double adjusted_ef, double factor, size_t min_ef,
					double min_miss_rate)
{
	constexpr int QUERY_COUNT = 200;
	double actual = 0;
	double measured = 0;

	for (int i = 0; i < QUERY_COUNT; i++)
	{
		QuerySampleResult result = {};
		float vector[DIMS];
		TestQuery query;

		fill_normal(vector, DIMS, 0.5, 1.5);
		run_stop_rule(&query, fixture, vector, K, adjusted_ef * factor);
		search_run_beam(&query.search, min_ef);
		actual += 1 - (double) count_hits(fixture, vector, &query) / K;
		EXPECT(graph_measure_query(&fixture->graph,
								   &(GraphQuery){&query.transformed.vector, K, adjusted_ef, factor,
												 .tail_ratio = 0.55, .full_scan_ef = INFINITY,
												 .max_read_count = SIZE_MAX,
												 .min_ef = (double) min_ef},
								   &result),
			   "query %d", i);
		measured += feedback_get_miss_rate(&result.misses, factor);
		end_query(&query);
	}
	EXPECT(actual > min_miss_rate * QUERY_COUNT && fabs(measured - actual) < 0.2 * actual,
		   "factor %g: %g for %g", factor, measured, actual);
}

static void
test_query_measurement(Metric metric)
{
	GraphFixture *fixture = build_fixture(metric, true, true, ROWS);

	for (int factor = 1; factor <= 2; factor++)
		check_query_samples(fixture, 12, factor, 0, 0.02);
	free_fixture(fixture);
	end_test("%s: sampled queries have the miss rate that brute force gives", metric_names[metric]);
}

static void
test_measurement_with_min_ef(void)
{
	GraphFixture *fixture = build_fixture(METRIC_L2, true, true, ROWS);

	check_query_samples(fixture, K, 1, 16, 0.01);
	free_fixture(fixture);
	end_test("a sample counts the neighbors that a query found beyond its stopping rule");
}

int
main(void)
{
	host_init();
	for (Metric metric = METRIC_L2; metric <= METRIC_IP; metric++)
		for (int is_layered = 0; is_layered <= 1; is_layered++)
			for (int use_batch = 0; use_batch <= 1; use_batch++)
				test_graph(metric, is_layered, use_batch);
	test_in_edges();
	test_stop_rule();
	test_edge_credit();
	test_query_measurement(METRIC_L2);
	test_query_measurement(METRIC_IP);
	test_measurement_with_min_ef();
	return finish_tests();
}
