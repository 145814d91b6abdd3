/*
 * engine.c
 *		The engine of linf_subset.
 */
#include "postgres.h"

#include "core/column/linf_sketch.h"
#include "engine/column/engine.h"
#include "engine/column/segment.h"
#include "engine/linf/engine.h"
#include "engine/linf/scan.h"

/* For the planner: vectors that a search typically reads per row returned. */
constexpr int RECHECKS_PER_ROW = 3;

/* For the planner: the cost, in operator calls, of computing and queueing one row's bound. */
constexpr int OPERATOR_CALLS_PER_BOUND = 4;

/* Above this fraction of rows rechecked, a search has little advantage over a sequential scan. */
constexpr double MAX_USEFUL_RECHECK_FRACTION = 0.25;

/* In a segment with fewer rows, the recheck fraction is high merely because k is a large part. */
constexpr int MIN_EVALUATED_SEGMENT_ROWS = 200;

/* Sums over the pending list and all segments.  The row counts exclude dead rows. */
typedef struct SegmentTotals
{
	ColumnStore *store;
	double pending_row_count; /* without a subset */
	double subset_row_count;  /* with a subset */
	double
		evaluated_row_count;  /* with a subset, in segments of MIN_EVALUATED_SEGMENT_ROWS or more */
	double recheck_row_count; /* evaluated rows that a search is expected to recheck */
	double page_count;		  /* of the segments with a subset */
} SegmentTotals;

static bool
supports_metric(Metric metric)
{
	return metric_get_descriptor(metric)->is_max_over_coordinates;
}

static void
encode_vector(const VectorTransform *transform, const float *vector, CodeRecord *code)
{
	minmax_sketch_build(vector, transform->dims, code->bytes);
}

static const ColumnMethods column_methods = {encode_vector, linf_count_extent_subset_blocks};

/* A code is a min-max sketch, and a flushed segment has no columns. */
static void
open_store(OpenIndex *open_index)
{
	column_store_open(column_get_store(open_index), &open_index->storage, &column_methods,
					  minmax_sketch_get_size((int) open_index->storage.meta.dims), 0);
}

static CandidateSource *
create_source(OpenIndex *open_index, const float *query, SearchParameters parameters)
{
	return linf_create_source((LinfSearch){column_get_store(open_index), NULL, query,
										   vector_compute_linf_distance, open_index->vector_type},
							  parameters);
}

/* A search has no ef. */
static SearchEstimate
estimate_search(const OpenIndex *open_index, double k)
{
	return (SearchEstimate){NAN,
							open_index->storage.meta.tuning.node_count * OPERATOR_CALLS_PER_BOUND,
							k * RECHECKS_PER_ROW};
}

static void
reset_totals(void *arg, const SegmentDirectory *directory)
{
	SegmentTotals *totals = arg;

	*totals = (SegmentTotals){totals->store, directory->root.pending_count};
}

static bool
add_to_totals(void *arg, ExtentReader *reader)
{
	SegmentTotals *totals = arg;
	double row_count = reader->extent.item_count - reader->extent.dead_count;
	SubsetSegment subset;

	*(reader->extent.has_subset ? &totals->subset_row_count : &totals->pending_row_count) +=
		row_count;
	if (!reader->extent.has_subset)
		return true;
	if (!linf_open_subset_extent(&subset, totals->store, reader))
		return false;
	totals->page_count += reader->extent.page_count;
	if (subset.row_count >= MIN_EVALUATED_SEGMENT_ROWS)
	{
		totals->evaluated_row_count += row_count;
		totals->recheck_row_count += row_count * subset.header.recheck_fraction;
	}
	pfree(subset.coordinates);
	return true;
}

static const char *
get_advice(SegmentTotals totals)
{
	if (totals.recheck_row_count > MAX_USEFUL_RECHECK_FRACTION * totals.evaluated_row_count)
		return psprintf(
			"Subsets cannot help much with this data: they leave about %.0f%% of the rows to check.",
			100 * totals.recheck_row_count / totals.evaluated_row_count);
	if (totals.pending_row_count > totals.subset_row_count)
		return "Most rows have no subset yet. ANALYZE gives them one.";
	return NULL;
}

static IndexStatus
get_status(OpenIndex *open_index)
{
	SegmentTotals totals = {column_get_store(open_index)};

	/* The index may have segments by now, but reading them requires its dimensions. */
	if (!engine_has_dimensions(open_index))
		return (IndexStatus){0};
	directory_visit_segments(&open_index->storage.file, reset_totals, add_to_totals, &totals);
	return (IndexStatus){open_index->storage.meta.tuning.node_count *
								 column_estimate_bytes_per_row(column_get_store(open_index)) +
							 totals.page_count * BLCKSZ,
						 get_advice(totals)};
}

static bool
record_matches_vector(OpenIndex *open_index, RecordId owner_id, Vector vector)
{
	CodeRecord code = code_store_read_record(column_get_store(open_index), owner_id);

	return code.header.state != CODE_FREE &&
		   memcmp(code.bytes,
				  code_store_encode_vector(column_get_store(open_index), vector.values).bytes,
				  column_get_store(open_index)->code_size) == 0;
}

const IndexEngine linf_engine = {
	.kind = ENGINE_LINF,
	.description = "a linf_subset",
	.supports_metric = supports_metric,
	.max_dimensions = MAX_LINF_DIMENSIONS,
	.open_store = open_store,
	COLUMN_ENGINE_CALLBACKS,
	.create_builder = linf_create_builder,
	.get_min_build_memory = linf_get_min_build_memory,
	.run_maintenance = linf_run_maintenance,
	.maintenance_reads_heap = true,
	.create_source = create_source,
	.estimate_search = estimate_search,
	.get_status = get_status,
	.record_matches_vector = record_matches_vector,
};
