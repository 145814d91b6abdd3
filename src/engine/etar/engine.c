/*
 * engine.c
 *		The engine of etar_scan.
 */
#include "postgres.h"

#include "core/util/containers.h"
#include "core/vector/center.h"
#include "engine/column/engine.h"
#include "engine/column/flush.h"
#include "engine/column/groups.h"
#include "engine/etar/calibrate.h"
#include "engine/etar/engine.h"

/* Multiple of a code's error bound that vsearch_check() accepts, to allow for float rounding. */
constexpr double VERIFY_ERROR_MARGIN = 1.01;

static void
initialize_metadata(const IndexOptions *options, IndexMetadata *meta)
{
	meta->column_bits = etar_get_options(options)->bits;
}

static void
check_metadata(const IndexFile *file, const IndexMetadata *meta)
{
	if (meta->column_bits != 4 && meta->column_bits != 8)
		file_report_corruption(file, META_BLOCK, "invalid column_bits %u, valid values are 4 and 8",
							   meta->column_bits);
}

static void
clear_recall_limits(IndexOptions *options)
{
	EtarOptions *etar_options = (EtarOptions *) options->engine_options;

	etar_options->rho = 0;
	etar_options->rerank_from_codes = false;
}

static bool
is_reranked_from_codes(const IndexOptions *options)
{
	return etar_get_options(options)->rerank_from_codes;
}

static void
quantize_vector(const VectorTransform *transform, const float *vector, CodeRecord *code)
{
	TransformedVector transformed;
	[[maybe_unused]] VectorClass vector_class =
		transform_encode_vector(transform, vector, &transformed, &code->header.scale, code->values);

	Assert(vector_class != VECTOR_ZERO_NORM);
	pfree(transformed.direction);
}

static const ColumnMethods column_methods = {.encode_vector = quantize_vector};

/* A code has one byte per dimension, and a segment has one column per dimension. */
static void
open_store(OpenIndex *open_index)
{
	int dims = (int) open_index->storage.meta.dims;

	column_store_open(column_get_store(open_index), &open_index->storage, &column_methods, dims,
					  dims);
}

/* GroupVisitor. */
static void
flush_pending_list(void *, ColumnStore *store)
{
	column_flush_pending_list(store);
}

static void
run_maintenance(OpenIndex *open_index, RecheckState *)
{
	column_visit_directories(column_get_store(open_index), flush_pending_list, NULL);
}

static CandidateSource *
create_source(OpenIndex *open_index, const float *query, SearchParameters parameters)
{
	EtarSearchOptions search = {*etar_get_options(&open_index->options), parameters};

	search.options.rerank_from_codes &= !parameters.force_heap_rerank;
	return etar_create_source(column_get_store(open_index), query, search);
}

static SearchEstimate
estimate_search(const OpenIndex *open_index, double k)
{
	EtarParameters etar_parameters = etar_get_scan_parameters(
		column_get_store(open_index),
		&(EtarSearchOptions){*etar_get_options(&open_index->options), open_index->options.search},
		k);

	const IndexMetadata *meta = &open_index->storage.meta;
	double row_ns =
		ETAR_COLUMN_SCAN_NS(etar_parameters.head_fraction * meta->dims * meta->column_bits, 1);

	return (SearchEstimate){etar_parameters.rerank_count,
							etar_parameters.time_ns / NODE_READ_NS * OPERATOR_CALLS_PER_READ,
							.calls_per_node = row_ns / NODE_READ_NS * OPERATOR_CALLS_PER_READ};
}

static const char *
get_advice(OpenIndex *open_index)
{
	if (open_index->options.search.ef_search == 0)
		return NULL;
	return "rerank or vsearch.ef_search is set, so target_recall is not maintained. Set both to 0 to maintain it.";
}

static IndexStatus
get_status(OpenIndex *open_index)
{
	double bytes_per_row = engine_has_dimensions(open_index)
							   ? column_estimate_bytes_per_row(column_get_store(open_index))
							   : 0;

	return (IndexStatus){open_index->storage.meta.tuning.node_count * bytes_per_row,
						 get_advice(open_index)};
}

static bool
sample_code(OpenIndex *open_index, uint64_t *rng_state, SampledCode *code)
{
	ColumnStore *store = column_get_store(open_index);

	for (int i = 0; i < MAX_SAMPLE_ATTEMPTS; i++)
	{
		CodeRecord record;

		if (code_store_sample_live_record(store, random_next(rng_state), &record) == 0)
			continue;
		code->scale = record.header.scale;
		quantizer_decode_vector(&store->transform->quantizer, &code->scale, record.values,
								&code->vector);
		return true;
	}
	return false;
}

static bool
run_trial(OpenIndex *open_index, Calibrator *calibrator, const float *query)
{
	ColumnStore *store = column_get_store(open_index);
	KeyGroup selected_group = store->file->group;
	double index_node_count = calibrator->tuning.node_count;
	bool has_run;

	/* The query need not be in the group, as in a graph; see engine/graph/group_trial.c. */
	if (file_has_keys(store->file))
	{
		store->file->group = column_draw_large_group(store, &calibrator->rng_state);
		calibrator->tuning.node_count = store->file->group.node_count;
	}
	has_run = column_has_segments(store->file) &&
			  etar_run_calibration_trial(store, etar_get_options(&open_index->options), calibrator,
										 query);
	store->file->group = selected_group;
	calibrator->tuning.node_count = index_node_count;
	return has_run;
}

static bool
get_sampled_tid(OpenIndex *open_index, uint64_t random, ItemPointer heap_tid)
{
	CodeRecord record;

	if (code_store_sample_live_record(column_get_store(open_index), random, &record) == 0)
		return false;
	*heap_tid = record.header.heap_tid;
	pfree(record.values);
	return true;
}

/* Another CPU may round a code differently, so check only the error bound that scans rely on. */
static bool
record_matches_vector(OpenIndex *open_index, RecordId owner_id, Vector vector)
{
	const VectorTransform *transform = &open_index->storage.transform;
	TransformedVector transformed = {palloc(transform->padded_dims * sizeof(float))};
	CodeRecord code = code_store_read_record(column_get_store(open_index), owner_id);
	const CodeScale *scale = &code.header.scale;
	double squared_l2;

	if (code.header.state == CODE_FREE)
		return false;
	transform_vector(transform, vector.values, &transformed);
	squared_l2 = quantizer_compute_score(&transform->quantizer, SCORE_SQUARED_L2, &transformed,
										 scale, code.values);
	return isinf(scale->error) || code_is_within_error(scale, squared_l2, VERIFY_ERROR_MARGIN);
}

static VectorTransform
create_transform(const IndexMetadata *meta, const float *center, int operator_lanes)
{
	return transform_create_unrotated(meta->metric, (int) meta->dims, center, operator_lanes);
}

static bool
supports_metric(Metric metric)
{
	return metric_get_descriptor(metric)->score_kind != SCORE_NONE && !metric_is_projected(metric);
}

const IndexEngine etar_engine = {
	.kind = ENGINE_ETAR,
	.description = "an etar_scan",
	.supports_keys = true,
	.supports_metric = supports_metric,
	.initialize_metadata = initialize_metadata,
	.check_metadata = check_metadata,
	.create_transform = create_transform,
	.max_dimensions = MAX_DIMENSIONS,
	.clear_recall_limits = clear_recall_limits,
	.reranks_from_codes = is_reranked_from_codes,
	.open_store = open_store,
	COLUMN_ENGINE_CALLBACKS,
	.choose_center = center_choose_for_scan,
	.sample_code = sample_code,
	.create_builder = etar_create_builder,
	.get_min_build_memory = etar_get_min_build_memory,
	.run_maintenance = run_maintenance,
	.create_source = create_source,
	.estimate_search = estimate_search,
	.restarts_search = true,
	.get_status = get_status,
	.run_trial = run_trial,
	.get_sampled_tid = get_sampled_tid,
	.record_matches_vector = record_matches_vector,
};
