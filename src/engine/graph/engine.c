/*
 * engine.c
 *		The IndexEngine callbacks of hnsw_ps and vamana_ps.
 */
#include "postgres.h"

#include "core/graph/calibrate.h"
#include "core/graph/verify.h"
#include "core/util/containers.h"
#include "core/vector/center.h"
#include "core/vector/projection.h"
#include "engine/graph/engine.h"
#include "engine/graph/insert.h"
#include "engine/graph/long_vector.h"

/*
 * The cost model: a search reads READS_PER_EF * ef nodes.  Above SUPERLINEAR_EF, a growing fraction
 * of the distance estimates is too close to the search's bound to be decided without a read, so
 * the reads are multiplied by (ef / SUPERLINEAR_EF)^SUPERLINEAR_EXPONENT.
 */
constexpr double READS_PER_EF = 2.4;
constexpr double SUPERLINEAR_EF = 100;
constexpr double SUPERLINEAR_EXPONENT = 0.25;

/* Rechecks per row returned, as measured on text embeddings. */
constexpr double RECHECKS_PER_8_BIT_ROW = 1.03;
constexpr double RECHECKS_PER_4_BIT_ROW = 1.45;

/* If DEFAULT_SCAN_K rows need a larger ef, other index options are likely to be faster. */
constexpr double MAX_ADVISABLE_EF = 1000;

static void
initialize_metadata(const IndexOptions *options, IndexMetadata *meta)
{
	meta->max_degree = options_get_max_degree(graph_get_options(options));
	meta->code_bits = graph_get_options(options)->code_bits;
}

/* Resolves the default code_bits and max_degree, and sets sketch_words, to suit meta->dims. */
static void
choose_node_layout(IndexMetadata *meta)
{
	NodeLayout layout;

	if (meta->code_bits == 0)
		meta->code_bits = graph_get_default_code_bits(meta->metric, (int) meta->dims);
	if (meta->max_degree == 0)
		meta->max_degree =
			graph_get_default_degree(meta->metric, (int) meta->dims, (int) meta->code_bits);
	layout = graph_choose_node_layout(meta->metric, (int) meta->dims, (int) meta->code_bits,
									  (int) meta->max_degree);
	meta->sketch_words = layout.sketch_words;
	meta->max_degree = layout.max_degree;
}

static void
choose_layout(const IndexFile *file, IndexMetadata *meta)
{
	choose_node_layout(meta);
	graph_reserve_group_id(file, meta);
}

static VectorTransform
create_transform(const IndexMetadata *meta, const float *center, int operator_lanes)
{
	return transform_create_rotated(meta->metric, (int) meta->dims, (int) meta->code_bits, center,
									operator_lanes);
}

static int
get_basis_sample_size(const IndexOptions *options, Metric metric, int dims)
{
	IndexMetadata meta = {.metric = metric, .dims = dims};

	initialize_metadata(options, &meta);
	choose_node_layout(&meta);
	return basis_get_sample_size(transform_get_rotated_dims(projection_get_dims(metric, dims)),
								 (int) meta.sketch_words * KERNEL_BLOCK_SIZE,
								 (size_t) maintenance_work_mem * 1024);
}

static void
open_store(OpenIndex *open_index)
{
	graph_store_open(graph_get_store(open_index), &open_index->storage,
					 graph_get_options(&open_index->options)->policy);
}

static void
close_store(OpenIndex *open_index)
{
	graph_store_unpin_buffer(graph_get_store(open_index));
}

static bool
insert_row(OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	GraphRow row = graph_row_encode_for_index(open_index, vector, heap_tid);

	return graph_row_insert(open_index, &row);
}

static VacuumCounts
delete_dead_rows(OpenIndex *open_index, BulkDeleteState *bulk_delete)
{
	return graph_store_vacuum(graph_get_store(open_index), bulk_delete);
}

/* Returns the rows that a search for k neighbors fetches from the table only to order them. */
double
graph_estimate_recheck_count(Metric metric, int code_bits, double k)
{
	if ((code_bits != MIN_CODE_BITS && code_bits != 8) || metric_is_projected(metric))
		return 0;
	return k * (code_bits == MIN_CODE_BITS ? RECHECKS_PER_4_BIT_ROW : RECHECKS_PER_8_BIT_ROW);
}

static SearchEstimate
estimate_search(const OpenIndex *open_index, double k)
{
	double ef = graph_choose_ef(&open_index->options.search, &open_index->storage.meta.tuning, k);
	double read_count = ef * READS_PER_EF * pow(fmax(ef / SUPERLINEAR_EF, 1), SUPERLINEAR_EXPONENT);

	return (SearchEstimate){ef, read_count * OPERATOR_CALLS_PER_READ,
							graph_estimate_recheck_count(open_index->storage.meta.metric,
														 (int) open_index->storage.meta.code_bits,
														 k),
							true};
}

/* Returns the advice column of vsearch_indexes, or NULL. */
static const char *
get_advice(OpenIndex *open_index)
{
	double ef = estimate_search(open_index, DEFAULT_SCAN_K).ef;
	bool is_ef_large =
		fmin(ef, open_index->storage.meta.tuning.node_count) > MAX_ADVISABLE_EF && isfinite(ef);
	bool has_packed_codes = open_index->storage.meta.code_bits < MAX_CODE_BITS;

	if (open_index->options.search.ef_search > 0)
		return "ef_search is set, so target_recall is not maintained. Set ef_search to 0 to maintain it.";
	if (is_ef_large && has_packed_codes)
		return "The target recall requires a very large ef_search. The rows may be too close together for the index's bits. See vsearch_advise.";
	if (is_ef_large)
		return "The target recall requires a very large ef_search. See vsearch_advise for better options.";
	return NULL;
}

static IndexStatus
get_status(OpenIndex *open_index)
{
	GraphStore *store = graph_get_store(open_index);
	IndexStatus status = {.advice = get_advice(open_index)};

	if (engine_has_dimensions(open_index))
		status.required_bytes =
			store->meta->tuning.node_count * graph_estimate_bytes_per_node(&store->graph.layout) +
			long_vector_estimate_bytes(store);
	return status;
}

/* Returns false unless id is a live level 0 node. */
static bool
try_decode_node(GraphStore *store, NodeId id, SampledCode *code)
{
	const NodeLayout *layout = &store->graph.layout;
	const GraphNode *node;
	bool is_live;

	if (id == INVALID_NODE_ID)
		return false;
	node = store->base.lock(&store->base, id, false);
	is_live = node_is_live(node, 0);
	if (is_live)
	{
		quantizer_decode_vector(&layout->quantizer, &node->scale, node_get_code(layout, node),
								&code->vector);
		code->scale = node->scale;
		code->has_near_duplicates = node->has_near_duplicates;
	}
	store->base.unlock(&store->base);
	return is_live;
}

/* Falls back to the root, because coarse codes can merge all rows into very few nodes. */
static bool
sample_code(OpenIndex *open_index, uint64_t *rng_state, SampledCode *code)
{
	GraphStore *store = graph_get_store(open_index);

	for (int i = 0; i < MAX_SAMPLE_ATTEMPTS; i++)
		if (try_decode_node(store, store->base.sample_id(&store->base, random_next(rng_state)),
							code))
			return true;
	return try_decode_node(store, graph_get_entry(store).root, code);
}

static bool
run_trial(OpenIndex *open_index, Calibrator *calibrator, const float *query)
{
	const VectorTransform *transform = &open_index->storage.transform;
	bool has_keys = file_has_keys(&open_index->storage.file);
	bool has_run = true;
	GraphRow row;

	if (query == NULL && has_keys)
		return graph_run_group_trial(open_index, calibrator, (TrialNode){});
	if (query == NULL)
		return graph_run_stored_trial(&graph_get_store(open_index)->graph, transform, calibrator);
	row = graph_row_encode_for_index(open_index, engine_make_vector(open_index, query), NULL);
	if (has_keys)
		has_run = graph_run_group_trial(open_index, calibrator, (TrialNode){row.node, query});
	else
		graph_run_query_trial(&graph_get_store(open_index)->graph, transform, calibrator,
							  (TrialNode){row.node, query});
	graph_row_free(&row);
	return has_run;
}

static bool
get_sampled_tid(OpenIndex *open_index, uint64_t random, ItemPointer heap_tid)
{
	NodeStore *store = &graph_get_store(open_index)->base;
	NodeId id = store->sample_id(store, random);
	const GraphNode *node;
	bool has_single_row;

	if (id == INVALID_NODE_ID)
		return false;
	node = store->lock(store, id, false);
	has_single_row =
		node_is_live(node, 0) && posting_get_single_tid(node_get_posting_header(node), heap_tid);
	store->unlock(store);
	return has_single_row;
}

static IdBitmap
find_reachable(OpenIndex *open_index)
{
	GraphStore *store = graph_get_store(open_index);
	IdBitmap reachable = idbitmap_create(store->base.get_id_limit(&store->base));
	GroupIterator groups;

	for (group_iterator_open(&groups, store->file); group_iterator_select_next(&groups);)
		graph_add_reachable(&store->graph, &reachable);
	return reachable;
}

static SlotCounts
verify_pages(OpenIndex *open_index, HeapTidVisitor visit, void *arg)
{
	return graph_store_verify(graph_get_store(open_index), visit, arg);
}

/* Returns true if vector, whose scale factor must be nonzero, may belong to node owner_id. */
static bool
record_matches_vector(OpenIndex *open_index, NodeId owner_id, Vector vector)
{
	NodeStore *store = &graph_get_store(open_index)->base;
	GraphRow row = graph_row_encode_for_index(open_index, vector, NULL);
	const GraphNode *node = store->lock(store, owner_id, false);
	bool is_match = node_is_live(node, 0) &&
					(node->has_near_duplicates || node->hash == row.node->hash) &&
					(!metric_is_projected(open_index->storage.meta.metric) ||
					 graph_row_equals_stored_vector(open_index, &row, node)) &&
					(!row.can_deduplicate || graph_row_is_within_bound(open_index, &row, node));

	store->unlock(store);
	return is_match;
}

static bool
supports_metric(Metric metric)
{
	return metric_get_descriptor(metric)->score_kind != SCORE_NONE;
}

const IndexEngine graph_engine = {
	.kind = ENGINE_GRAPH,
	.description = "an hnsw_ps or vamana_ps",
	.supports_keys = true,
	.supports_metric = supports_metric,
	.initialize_metadata = initialize_metadata,
	.choose_layout = choose_layout,
	.check_metadata = graph_check_metadata,
	.create_transform = create_transform,
	.max_dimensions = MAX_DIMENSIONS,
	.slot_bits = RECORD_SLOT_BITS,
	.open_store = open_store,
	.close_store = close_store,
	.choose_center = center_choose,
	.get_basis_sample_size = get_basis_sample_size,
	.sample_code = sample_code,
	.create_builder = graph_create_builder,
	.get_min_build_memory = graph_get_min_build_memory,
	.insert_row = insert_row,
	.bulk_delete = delete_dead_rows,
	.create_source = graph_create_source,
	.estimate_search = estimate_search,
	.get_status = get_status,
	.run_trial = run_trial,
	.get_sampled_tid = get_sampled_tid,
	.find_reachable = find_reachable,
	.verify_pages = verify_pages,
	.record_matches_vector = record_matches_vector,
};
