/*
 * search.c
 *		Beam search within one level, and the descent through the upper levels that seeds it.
 */
#include "core/graph/search.h"

#include <math.h>

#include "core/util/shortlist.h"

/*
 * ef in the upper levels, for the first descent and for the retry after that ended in the wrong
 * cluster.  Few searches retry, so the retry can afford to read many clusters.
 */
constexpr int GREEDY_DESCENT_EF = 1;
constexpr int WIDE_DESCENT_EF = 48;

/* Start nodes of search_probe_clusters().  Each costs about four reads. */
constexpr size_t PROBED_SEED_COUNT = 32;

/* Limits the nodes read so that the offset of every run in the frontier fits in 32 bits. */
#define MAX_READ_COUNT (UINT32_MAX / (2 * MAX_DEGREE))

/* The base 2 logarithms of the initial capacities of a beam, which suffice for typical searches. */
constexpr int BEAM_LOG2_CAPACITY = 10;
constexpr int UPPER_BEAM_LOG2_CAPACITY = 8;

/* Below this ef, in_wrong_cluster may be set only because the search stopped early. */
constexpr size_t MIN_RETRY_EF = 8;

/*
 * Standard errors subtracted from the estimates of a query.  Most missed neighbors had
 * overestimated scores, and a bias finds them in fewer reads than a larger ef does.
 */
constexpr double QUERY_ESTIMATE_BIAS = 0.25;

static Beam
beam_create(int level, int log2_capacity)
{
	size_t capacity = (size_t) 1 << log2_capacity;

	return (Beam){.level = level,
				  .frontier = frontier_create(log2_capacity),
				  .best = key_array_create(capacity / 8),
				  .discarded = key_array_create(capacity / 8)};
}

static void
beam_free(Beam *beam)
{
	frontier_free(&beam->frontier);
	host_free(beam->best.items);
	host_free(beam->discarded.items);
}

/* Returns the key that an estimate must be less than for its node to be expanded. */
static inline uint64_t
beam_get_bound(const Beam *beam)
{
	return beam->best.count < beam->ef ? NO_KEY : ~beam->best.items[0];
}

/* Records the key of a computed score.  Returns true if it is among the ef best. */
static bool
beam_add_key(Beam *beam, uint64_t key)
{
	assert(beam->best.count <= beam->ef);
	beam->cached_rank = key < beam->cached_key ? 0 : beam->cached_rank;
	if (key >= beam_get_bound(beam))
	{
		key_array_append(&beam->discarded, key);
		return false;
	}
	if (beam->best.count < beam->ef)
		min_heap_push(&beam->best, ~key);
	else
	{
		key_array_append(&beam->discarded, ~beam->best.items[0]);
		min_heap_replace_min(&beam->best, ~key);
	}
	return true;
}

/* Raises beam->ef to at least ef, and fills the new space with the best discarded keys. */
static void
beam_increase_ef(Beam *beam, size_t ef)
{
	KeyArray *discarded = &beam->discarded;

	if (ef <= beam->ef)
		return;
	beam->ef = ef;
	for (size_t i = beam->discarded_heap_count; i < discarded->count; i++)
		min_heap_sift_up(discarded, i, discarded->items[i]);
	while (beam->best.count < ef && discarded->count > 0)
		min_heap_push(&beam->best, ~min_heap_pop(discarded));
	beam->discarded_heap_count = discarded->count;
}

/* Returns the computed score at the 1-based rank, or the worst one if there are fewer. */
double
beam_find_score_at_rank(Beam *beam, size_t rank)
{
	size_t count = beam->best.count + (rank > beam->best.count ? beam->discarded.count : 0);
	Shortlist nearest;

	assert(rank >= 1 && beam->best.count >= 1);
	rank = min_size(rank, count);
	if (rank == beam->best.count)
		return key_get_score(~beam->best.items[0]);
	if (rank == beam->cached_rank)
		return key_get_score(beam->cached_key);

	/* The extra key makes shortlist_trim() set max_score even if rank is count. */
	nearest = (Shortlist){key_array_create(count + 1), rank};
	for (size_t i = 0; i < beam->best.count; i++)
		nearest.keys.items[i] = ~beam->best.items[i];
	for (size_t i = beam->best.count; i < count; i++)
		nearest.keys.items[i] = beam->discarded.items[i - beam->best.count];
	nearest.keys.items[count] = NO_KEY;
	nearest.keys.count = count + 1;
	shortlist_trim(&nearest);
	beam->cached_rank = rank;
	beam->cached_key = nearest.keys.items[rank - 1];
	host_free(nearest.keys.items);
	return nearest.max_score;
}

static bool
is_avoided(const GraphSearch *search, NodeId id)
{
	return search->avoided_ids != nullptr && idbitmap_contains(search->avoided_ids, id);
}

/* Queues an estimate for each neighbor of node.  search->distance must describe node. */
void
search_queue_neighbors(GraphSearch *search, Beam *beam, const GraphNode *node)
{
	const NodeId *targets = node_get_targets(node);
	int degree = node->degree;
	uint64_t *keys = frontier_open_run(&beam->frontier, degree);

	node_estimate_neighbors(&search->graph->layout, search->distance_kind, node, &search->distance,
							keys);
	for (int i = 0; search->avoided_ids != nullptr && i < degree; i++)
		keys[i] = is_avoided(search, targets[i]) ? NO_KEY : keys[i];

	frontier_close_run(&beam->frontier);
}

/*
 * Returns the distance from the query to node; for inner product, from the line through the
 * query.  search->distance must describe node.
 */
static double
compute_query_distance(const GraphSearch *search, const GraphNode *node)
{
	const NodeDistance *distance = &search->distance;
	double norm = code_get_norm(&node->scale);

	if (search->distance_kind != DISTANCE_KIND_INNER_PRODUCT || distance->squared_l2 == 0)
		return sqrt(distance->squared_l2);
	return sqrt(
		fabs(norm * norm - distance->code_score * distance->code_score / distance->squared_l2));
}

/*
 * Updates in_wrong_cluster, and the best node and best dense node.  search->distance must describe
 * node.
 *
 * If the best node is an outlier, its edges are long and no distance appears to be outside its
 * cluster.  The dense clusters that are read then indicate that the query may lie in another one.
 */
static void
detect_wrong_cluster(GraphSearch *search, const GraphNode *node)
{
	const NodeLayout *layout = &search->graph->layout;
	double score = search->distance.score;

	if (score < search->best_score)
	{
		search->best_score = score;
		search->best_distance = compute_query_distance(search, node);
		search->in_wrong_cluster = node_is_outside_cluster(layout, node, search->best_distance);
	}
	if (search->did_wide_descent)
		return;
	if (node_is_far_outside_cluster(layout, node, search->best_distance))
	{
		search->in_wrong_cluster = true;
		if (score < search->dense_score)
		{
			search->dense_score = score;
			search->dense_edge_length = node_compute_median_length(layout, node);
		}
	}
	else if (search->is_resumed && !search->in_wrong_cluster)
		search->in_wrong_cluster =
			node_is_outside_cluster(layout, node, compute_query_distance(search, node));
}

/*
 * Returns true if one of the best nodes is in a dense cluster that is far from the query.  An
 * outlier that was read after that node has cleared in_wrong_cluster.  Worse nodes are ignored,
 * or a dense cluster at the root would make every search retry.
 */
static bool
has_distant_dense_node(GraphSearch *search)
{
	Beam *beam = &search->beam;

	if (search->best_distance <= FAR_DISTANCE_RATIO * search->dense_edge_length)
		return false;

	/* The beam's keys hold truncated scores. */
	return key_get_score(key_pack(search->dense_score, INVALID_NODE_ID)) <=
		   beam_find_score_at_rank(beam, beam->ef > MIN_RETRY_EF ? beam->ef : MIN_RETRY_EF);
}

/* Calls the visitor for the locked node. */
static void
visit_node(GraphSearch *search, NodeId id, const GraphNode *node)
{
	assert(node_is_live(node, search->beam.level) || search->includes_dead);
	detect_wrong_cluster(search, node);
	search->is_stopped = !search->visit(search->visit_arg, id, node, &search->distance);
}

/*
 * Returns true if a dead node is to be added to the beam.  Otherwise counts it against
 * max_dead_read_count.
 */
static bool
admit_dead_node(GraphSearch *search, bool is_descent)
{
	if (search->includes_dead || (is_descent && search->max_dead_read_count > 0))
		return true;
	search->is_stopped |= ++search->dead_read_count == search->max_dead_read_count;
	return false;
}

/*
 * Computes search->distance for the locked, traversable node, and adds the node to beam if it is
 * live or admitted.  In an upper level, appends its downlink to downlinks; otherwise calls the
 * visitor.
 */
void
search_score_node(GraphSearch *search, Beam *beam, NodeId id, const GraphNode *node,
				  KeyArray *downlinks)
{
	const Graph *graph = search->graph;

	assert(node_is_traversable(node, beam->level));
	if (graph->store->prepare_prefetch != nullptr)
		graph->store->prepare_prefetch(graph->store, node_get_targets(node), node->degree);
	node_compute_distance(&graph->layout, search->distance_kind, search->query, node,
						  &search->distance);
	if (downlinks != nullptr)
		key_array_append(downlinks, key_pack(search->distance.score, node->upper.down));
	if (node->kind == NODE_LIVE || admit_dead_node(search, downlinks != nullptr))
	{
		bool is_among_best = beam_add_key(beam, key_pack(search->distance.score, id));

		if (downlinks == nullptr && (is_among_best || search->is_query))
			visit_node(search, id, node);
	}
}

/* The default NodeExpander. */
static void
expand_node(GraphSearch *search, Beam *beam, NodeId id, KeyArray *downlinks)
{
	NodeStore *store = search->graph->store;
	const GraphNode *node = store->lock(store, id, false);

	assert(!search->graph->policy.reference_mode);
	if (node_is_traversable(node, beam->level))
	{
		search_score_node(search, beam, id, node, downlinks);
		search_queue_neighbors(search, beam, node);
	}
	store->unlock(store);
}

/* Returns the unvisited node with the best estimate below the bound, or INVALID_NODE_ID. */
static NodeId
beam_peek(Beam *beam)
{
	return frontier_peek(&beam->frontier, beam_get_bound(beam));
}

/*
 * Expands nodes until no estimate is below the bound.  downlinks is null at the search's level.
 * In an upper level, it collects the downlink of each node read.
 */
static void
run_beam(GraphSearch *search, Beam *beam, KeyArray *downlinks)
{
	NodeStore *store = search->graph->store;
	bool is_greedy = downlinks != nullptr && beam->ef == GREEDY_DESCENT_EF;
	NodeId next_candidate = INVALID_NODE_ID;
	NodeId id;

	assert((downlinks == nullptr) == (beam == &search->beam));
	while (!search->is_stopped && (id = beam_peek(beam)) != INVALID_NODE_ID)
	{
		uint64_t bound = beam_get_bound(beam);
		NodeId prefetched_id = next_candidate;

		if (id != prefetched_id)
			store->prefetch(store, id);
		idset_add(&beam->frontier.visited, id);

		/* The second-best node is usually next, so prefetch it while this one is scored. */
		next_candidate = is_greedy ? INVALID_NODE_ID : beam_peek(beam);
		if (next_candidate != INVALID_NODE_ID && next_candidate != prefetched_id)
			store->prefetch(store, next_candidate);
		search->read_count++;
		search->expand(search, beam, id, downlinks);
		search->is_stopped |= search->read_count >= search->max_read_count;

		/*
		 * A greedy descent stops at the first node that is no improvement.  Confirming the local
		 * minimum costs more reads than it saves in the level below.
		 */
		if (is_greedy && bound != NO_KEY && beam_get_bound(beam) == bound)
			break;
	}
}

/* Queues the keys in seeds, and empties seeds. */
static void
move_seeds_to_beam(const GraphSearch *search, Beam *beam, KeyArray *seeds)
{
	for (size_t i = 0; i < seeds->count; i++)
		if (beam->level > 0 || !is_avoided(search, key_get_id(seeds->items[i])))
			frontier_add(&beam->frontier, seeds->items[i]);
	seeds->count = 0;
}

/* Searches each level above the search's level with ef, and returns the resulting downlinks. */
static KeyArray
find_downlinks(GraphSearch *search, size_t ef)
{
	KeyArray downlinks = key_array_create(32);
	Beam upper;

	if (search->entry.top == INVALID_NODE_ID || (int) search->entry.top_level < search->beam.level)
		return downlinks;
	upper = beam_create((int) search->entry.top_level, UPPER_BEAM_LOG2_CAPACITY);
	upper.ef = ef;
	key_array_append(&downlinks, key_pack(-INFINITY, search->entry.top));
	for (; upper.level > search->beam.level; upper.level--)
	{
		upper.best.count = upper.discarded.count = 0;
		frontier_clear(&upper.frontier);
		move_seeds_to_beam(search, &upper, &downlinks);
		run_beam(search, &upper, &downlinks);
	}
	beam_free(&upper);
	return downlinks;
}

/* Queues the result of find_downlinks(). */
static void
search_upper_levels(GraphSearch *search, size_t ef)
{
	KeyArray downlinks = find_downlinks(search, ef);

	move_seeds_to_beam(search, &search->beam, &downlinks);
	host_free(downlinks.items);
}

/*
 * Initializes a search of level.  graph and query must remain valid until graph_end_search().
 * The caller must hold no node lock when it runs the search.
 */
void
graph_begin_search(GraphSearch *search, const Graph *graph, const TransformedVector *query,
				   DistanceKind distance_kind, int level, NodeVisitor visit, void *visit_arg)
{
	assert(level >= 0 && level <= MAX_LEVEL);
	assert(distance_kind == DISTANCE_KIND_L2 || graph->layout.is_inner_product);
	*search = (GraphSearch){.graph = graph,
							.query = query,
							.distance_kind = distance_kind,
							.visit = visit,
							.visit_arg = visit_arg,
							.expand = expand_node,
							.beam = beam_create(level, BEAM_LOG2_CAPACITY),
							.max_read_count = MAX_READ_COUNT,
							.best_score = INFINITY,
							.dense_score = INFINITY,
							.dense_edge_length = INFINITY};
}

/* Initializes a level 0 search by the graph's own metric. */
void
graph_begin_query(GraphSearch *search, const Graph *graph, const TransformedVector *query,
				  NodeVisitor visit, void *visit_arg)
{
	graph_begin_search(search, graph, query,
					   graph->layout.is_inner_product ? DISTANCE_KIND_INNER_PRODUCT
													  : DISTANCE_KIND_L2,
					   0, visit, visit_arg);
	search->is_query = true;
	search->distance.estimate_bias = QUERY_ESTIMATE_BIAS;
}

void
graph_end_search(GraphSearch *search)
{
	beam_free(&search->beam);
	leave_one_out_free(&search->leave_one_out);
	if (search->scored_ids.words != nullptr)
		host_free(search->scored_ids.words);
}

/* Queues the start nodes: the results of a greedy descent and, with lowest priority, the root. */
void
search_descend_levels(GraphSearch *search, GraphEntryPoint entry)
{
	search->entry = entry;
	if (search->graph->policy.is_layered || search->beam.level > 0)
		search_upper_levels(search, GREEDY_DESCENT_EF);
	if (search->beam.level == 0 && entry.root != INVALID_NODE_ID)
		frontier_add(&search->beam.frontier, key_pack(INFINITY, entry.root));
}

/*
 * If search->in_wrong_cluster, repeats the upper-level search once with WIDE_DESCENT_EF, then
 * resumes at the search's level.  A greedy descent cannot choose among well-separated clusters,
 * but its failure is cheap to detect, so only the searches that fail incur the cost.
 * Returns false if there was no retry.
 */
bool
search_retry_descent(GraphSearch *search)
{
	if (search->did_wide_descent || search->is_stopped)
		return false;
	search->in_wrong_cluster |= has_distant_dense_node(search);
	if (!search->in_wrong_cluster)
		return false;
	search->did_wide_descent = true;
	search_upper_levels(search, WIDE_DESCENT_EF);
	run_beam(search, &search->beam, nullptr);
	return true;
}

/*
 * Reads node id, and then its best neighbor for as long as that seems nearer, whatever the bound.
 */
static void
descend_greedily(GraphSearch *search, NodeId id)
{
	Frontier *frontier = &search->beam.frontier;

	while (!search->is_stopped && idset_add(&frontier->visited, id))
	{
		size_t run_offset = frontier->runs.count;
		uint64_t best_key;

		search->is_stopped = ++search->read_count >= search->max_read_count;
		search->expand(search, &search->beam, id, nullptr);
		if (frontier->runs.count == run_offset)
			return;
		best_key = frontier->runs.items[run_offset + RUN_MIN_KEY];
		if (key_get_score(best_key) >= search->distance.score)
			return;
		id = key_get_id(best_key);
	}
}

/*
 * Looks for neighbors in other clusters.  The nearest rows of a query that lies between clusters
 * are at the borders of several, and a beam enters a cluster only once its bound admits the entry
 * node, which takes an ef of about half the cluster's size.  So this descends from each entry node
 * that is near, and then continues the search.  It does nothing if called again.
 */
void
search_probe_clusters(GraphSearch *search)
{
	KeyArray downlinks;
	KeyArray seeds;

	assert(search->is_query);
	if (search->did_probe_clusters || search->is_stopped)
		return;
	search->did_probe_clusters = search->did_wide_descent = true;
	downlinks = find_downlinks(search, WIDE_DESCENT_EF);
	seeds = key_array_create(downlinks.count + 1);
	for (size_t i = 0; i < downlinks.count; i++)
		if (!search_has_visited(search, key_get_id(downlinks.items[i])))
			min_heap_push(&seeds, downlinks.items[i]);
	for (size_t i = 0; i < PROBED_SEED_COUNT && seeds.count > 0; i++)
		descend_greedily(search, key_get_id(min_heap_pop(&seeds)));
	move_seeds_to_beam(search, &search->beam, &seeds);
	run_beam(search, &search->beam, nullptr);
	host_free(seeds.items);
	host_free(downlinks.items);
}

/* Runs a complete search with ef, starting from entry. */
void
search_run_from_entry(GraphSearch *search, GraphEntryPoint entry, size_t ef)
{
	search_descend_levels(search, entry);
	search_run_beam(search, ef);
	search_retry_descent(search);
}

/*
 * After the nearest cluster is exhausted, the next one is as hard to find as the first.  From
 * here on, any visited node can therefore trigger the wide descent.
 */
void
search_resume_query(GraphSearch *search, size_t ef)
{
	assert(search->is_query);
	search->is_resumed = true;
	search_run_beam(search, ef);
	search_retry_descent(search);
}

/* Continues the search with ef, which a later call may raise. */
void
search_advance_ef(GraphSearch *search, size_t ef)
{
	search_run_beam(search, ef);
	if (ef >= MIN_RETRY_EF)
		search_retry_descent(search);
}

/* Queues node id with the highest priority. */
void
search_add_seed(GraphSearch *search, NodeId id)
{
	frontier_add(&search->beam.frontier, key_pack(-INFINITY, id));
}

/* Prevents the search from reading node id. */
void
search_exclude_node(GraphSearch *search, NodeId id)
{
	assert(id != INVALID_NODE_ID);
	idset_add(&search->beam.frontier.visited, id);
}

/* Continues at the search's level with ef, or with the previous ef if that is larger. */
void
search_run_beam(GraphSearch *search, size_t ef)
{
	beam_increase_ef(&search->beam, ef);
	run_beam(search, &search->beam, nullptr);
}
