/*
 * scan.c
 *		Produces candidates from progressively longer shortlists, and finally from a full scan.
 *
 * A shortlisted row's code gives bounds on its distance.  The row stays in this module's queue
 * until its lower bound allows it to be within the requested ranks, so few rows are passed on for
 * reordering and rechecked against the table.
 */
#include "postgres.h"

#include "core/column/etar_stop_rule.h"
#include "core/util/memory.h"
#include "engine/column/full_scan.h"
#include "engine/column/groups.h"
#include "engine/etar/engine.h"
#include "engine/etar/measure_query.h"
#include "engine/etar/scan.h"
#include "engine/etar/search.h"
#include "scan/phase.h"

/* Past the LIMIT, candidates are produced for this multiple of the rank, to batch the work. */
constexpr double RANK_GROWTH_FACTOR = 1.25;

/* A shortlist serves this multiple of its k ranks, so that a few dead rows need no new one. */
constexpr double SHORTLIST_RANK_MARGIN = 1.5;

/* Each shortlist reads the columns again, so it is at least this multiple of the previous one. */
constexpr int SHORTLIST_GROWTH_FACTOR = 4;

/*
 * If this fraction of a shortlist's rows beyond the requested count could be among the nearest,
 * the codes are too coarse to separate the nearest rows, and the shortlist is extended.
 */
constexpr double AMBIGUOUS_FRACTION = 0.4;

/*
 * A full scan, which reads codes sequentially, is faster than a shortlist of more than this
 * fraction of the rows.  A shortlist of up to CHEAP_SHORTLIST_ROWS is cheap in any index.
 */
constexpr double MAX_SHORTLIST_FRACTION = 0.25;
constexpr int CHEAP_SHORTLIST_ROWS = 2048;

/* Upper estimate of the memory for a row's keys, seen_ids entry and PendingCandidate. */
constexpr int BYTES_PER_SHORTLIST_ROW = 128;

typedef struct PendingCandidate
{
	DistanceBound bound;
	ItemPointerData heap_tid;
} PendingCandidate;

typedef struct EtarSource
{
	CandidateSource base;
	ColumnStore *store;
	ReorderState *reorder;
	ScanPhase phase;
	EtarSearchOptions search;

	TransformedQuery query;
	bool norm_out_of_range;
	CodeRecord excluded_code;		   /* for leave_one_out; otherwise its values are NULL */
	TransformedVector excluded_vector; /* excluded_code, decoded */

	double row_count;		/* in the index */
	double dead_slot_count; /* shortlist entries whose slots were dead or free */
	double covered_rank;	/* greatest rank that the current shortlist serves */
	double produced_rank;	/* greatest rank whose candidates have been produced */

	IdSet seen_ids;
	PendingCandidate *pending;
	size_t pending_capacity;
	uint32 pending_count;
	KeyArray queue; /* min-heap of (bound, index in pending) not yet produced */
} EtarSource;

/* Return true if leave_one_out applies to the row of code. */
static bool
is_excluded(const EtarSource *source, const CodeRecord *code)
{
	const VectorTransform *transform = source->store->transform;
	double squared_radius = source->base.parameters.duplicates.squared_radius;

	return code_record_is_equal(transform, code, &source->excluded_code) ||
		   (squared_radius > 0 &&
			etar_compute_row_distance(transform, &source->excluded_vector, code) < squared_radius);
}

/* Set *bound from a row's code.  Return false if the row is dead or excluded. */
static bool
compute_code_bound(EtarSource *source, const CodeRecord *code, DistanceBound *bound)
{
	const VectorTransform *transform = source->store->transform;

	if (code->header.state != CODE_LIVE ||
		(source->excluded_code.values != NULL && is_excluded(source, code)))
		return false;
	source->base.read_count++;
	if (source->base.parameters.stats != NULL)
		source->base.parameters.stats->distance_count++;
	*bound = source->norm_out_of_range
				 ? BOUND_UNKNOWN
				 : transform_bound_distance(
					   transform, &source->query, &code->header.scale,
					   etar_compute_code_distance(transform, &source->query.vector, code), false);
	return true;
}

/* CodeVisitor.  The key is the lower bound, or with rerank_from_codes the bounds' midpoint. */
static void
queue_candidate(void *arg, CodeId id, const CodeRecord *code)
{
	EtarSource *source = arg;
	DistanceBound bound;

	source->dead_slot_count -= code->header.state == CODE_LIVE;
	if (!compute_code_bound(source, code, &bound))
		return;
	Assert(source->pending_count < source->pending_capacity);
	min_heap_push(&source->queue,
				  key_pack(source->search.options.rerank_from_codes && isfinite(bound.high)
							   ? (bound.low + bound.high) / 2
							   : bound.low,
						   source->pending_count));
	source->pending[source->pending_count++] = (PendingCandidate){bound, code->header.heap_tid};
}

static Candidate
get_pending_candidate(const EtarSource *source, uint64 key)
{
	const PendingCandidate *pending = &source->pending[key_get_id(key)];

	Assert(key_get_id(key) < source->pending_count);
	return (Candidate){.bound = pending->bound, .heap_tid = pending->heap_tid};
}

static bool
compute_unseen_bound(void *arg, CodeId id, const CodeRecord *code, DistanceBound *bound)
{
	EtarSource *source = arg;

	return !idset_contains(&source->seen_ids, id) && compute_code_bound(source, code, bound);
}

/* Produce every row that has not been produced yet. */
static void
run_full_scan(EtarSource *source)
{
	CandidateSorter *sorter =
		source->base.parameters.partial_source_count > 0 ? NULL : candidate_sorter_begin();

	Assert(source->phase == SCAN_PHASE_FULL_SCAN);
	for (size_t i = 0; i < source->queue.count; i++)
	{
		Candidate candidate = get_pending_candidate(source, source->queue.items[i]);

		reorder_add_scanned_candidate(source->reorder, sorter, &candidate);
	}
	if (sorter != NULL)
		column_run_full_scan(source->store, source->reorder, sorter, compute_unseen_bound, source);
	else
		column_scan_group(source->store, source->reorder, compute_unseen_bound, source);
	source->base.is_exhaustive = true;
	source->phase = SCAN_PHASE_DONE;
}

/* See CandidateSource. */
static void
scan_group(CandidateSource *base, ReorderState *reorder)
{
	column_scan_group(((EtarSource *) base)->store, reorder, compute_unseen_bound, base);
}

/* Return the rho and rerank_count of a search that returns the k nearest rows at once. */
EtarParameters
etar_get_scan_parameters(const ColumnStore *store, const EtarSearchOptions *search, double k)
{
	const IndexMetadata *meta = store->meta;

	return etar_choose_parameters(&(EtarTuningInput){
		engine_get_group_tuning(store->file, meta), (int) meta->dims, (int) meta->column_bits,
		search->parameters.target_recall, Max(k, 1), search->options.rho,
		search->parameters.ef_search, scan_get_factor(&search->parameters, k)});
}

/*
 * Return the 1-based coordinates of the head that a search for the k nearest rows would use, or
 * NULL if the search would read no columns.  The index must have the dimensions of query.
 */
Bitmapset *
etar_get_head_coordinates(OpenIndex *open_index, const float *query, double k)
{
	const ColumnStore *store = column_get_store(open_index);
	EtarSearchOptions search = {*etar_get_options(&open_index->options),
								open_index->options.search};
	TransformedQuery transformed;
	Bitmapset *coordinates = NULL;
	QueryHead head;
	int head_size;

	Assert(engine_has_dimensions(open_index));
	if (scan_prepare_query(store->transform, query, &transformed) != SCAN_PHASE_SEARCH)
		return NULL;
	head = query_head_create(store->transform->dims);
	memcpy(head.tail, transformed.vector.direction, head.dims * sizeof(float));
	query_head_reset(&head);
	head_size = query_head_extend(&head, etar_get_scan_parameters(store, &search, k).rho,
								  search.options.hmax);
	for (int i = head_size - 1; i >= 0; i--)
		coordinates = bms_add_member(coordinates, head.added_coordinates[i] + 1);
	query_head_free(&head);
	return coordinates;
}

static bool
is_shortlist_too_large(const EtarSource *source, double row_count)
{
	return row_count * BYTES_PER_SHORTLIST_ROW *
			   Max(source->base.parameters.partial_source_count, 1) >
		   (double) scan_get_memory_limit();
}

/* Return true if a shortlist would exceed the memory limit, add no rows, or be slower. */
static bool
should_use_full_scan(const EtarSource *source, double rerank_count)
{
	return is_shortlist_too_large(source, rerank_count) ||
		   (source->base.ef > 0 && source->base.ef >= source->row_count) ||
		   (rerank_count > CHEAP_SHORTLIST_ROWS &&
			rerank_count > MAX_SHORTLIST_FRACTION * source->row_count);
}

/* Queue the unseen rows of the pending list, and those of the shortlist entries in keys. */
static void
queue_rows(EtarSource *source, const SegmentDirectory *directory, const KeyArray *keys)
{
	source->pending =
		array_reserve(source->pending, &source->pending_capacity,
					  source->pending_count + directory->root.pending_count + keys->count,
					  sizeof(PendingCandidate));

	int slot_count = etar_visit_shortlist(source->store, directory, keys, &source->seen_ids,
										  queue_candidate, source);

	source->dead_slot_count += slot_count;
}

/* Return how many of the examined nearest rows were queued from first_index of pending on. */
static size_t
count_recent_hits(const EtarSource *source, uint32 first_index)
{
	size_t examined_count = etar_get_examined_count(source->base.k);
	KeyArray nearest = key_array_create(source->queue.count + 1);
	size_t hit_count = examined_count;

	memcpy(nearest.items, source->queue.items, source->queue.count * sizeof(uint64));
	nearest.count = source->queue.count;
	for (size_t i = 0; i < examined_count && nearest.count > 0; i++)
		hit_count -= key_get_id(min_heap_pop(&nearest)) < first_index;
	pfree(nearest.items);
	return hit_count;
}

/* Queue the tiers of shortlist that the stopping rule selects, and return their total length. */
static size_t
queue_tiers(EtarSource *source, const SegmentDirectory *directory, Shortlist shortlist,
			double min_rerank_count)
{
	size_t ends[ETAR_TIER_COUNT];

	/* Trimming moves the entries that it removes to the end of the array. */
	for (int tier = ETAR_TIER_COUNT - 1; tier >= 0; tier--)
	{
		shortlist.limit = etar_get_tier_end(min_rerank_count, tier);
		shortlist_trim(&shortlist);
		ends[tier] = shortlist.keys.count;
	}
	for (int tier = 0;; tier++)
	{
		size_t start = tier > 0 ? ends[tier - 1] : 0;
		uint32 first_index = source->pending_count;

		queue_rows(source, directory,
				   &(KeyArray){shortlist.keys.items + start, ends[tier] - start});
		if (tier == 0)
			continue;

		size_t hit_count = count_recent_hits(source, first_index);

		/* The reads vary too little to show that the queries have become harder. */
		if (tier == 1)
			source->base.difficulty =
				(double) hit_count / (double) etar_get_examined_count(source->base.k);
		if (etar_should_stop(tier, hit_count, source->base.k,
							 source->base.parameters.target_recall))
			return etar_get_tier_end(min_rerank_count, tier);
	}
}

/*
 * Compute a shortlist, and queue rerank_count of its rows, or as many as the stopping rule chooses
 * if this is the first.  Return false if concurrent changes prevented reading the segments.
 */
static bool
queue_shortlist(EtarSource *source, const EtarParameters *parameters, double rerank_count)
{
	bool uses_stop_rule = source->base.ef == 0 && source->base.parameters.ef_search == 0;
	double length = (uses_stop_rule ? parameters->min_rerank_count : rerank_count) +
					source->base.parameters.duplicates.row_count;
	EtarPass pass = {parameters->rho, source->search.options.hmax,
					 shortlist_create(uses_stop_rule
										  ? etar_get_tier_end(length, ETAR_TIER_COUNT - 1)
										  : (size_t) length)};
	EtarQuery query = {source->store->transform->metric, &source->query.vector, .passes = &pass,
					   .pass_count = 1};
	SegmentDirectory *directory = etar_scan_segments(source->store, &query);

	if (directory == NULL)
		return false;
	source->row_count = query.row_count;
	source->base.ef = rerank_count;
	if (uses_stop_rule)
		source->base.ef = (double) queue_tiers(source, directory, pass.shortlist, length);
	else
		queue_rows(source, directory, &pass.shortlist.keys);
	directory_free_copy(directory);
	pfree(pass.shortlist.keys.items);
	return true;
}

/* Compute a longer shortlist that serves rank, or switch to SCAN_PHASE_FULL_SCAN. */
static void
extend_shortlist(EtarSource *source, uint64 rank)
{
	RankTarget rank_target =
		scan_compute_rank_target(&source->base.parameters, rank, SHORTLIST_RANK_MARGIN);
	EtarParameters etar_parameters =
		etar_get_scan_parameters(source->store, &source->search, rank_target.k);
	double rerank_count =
		fmax(etar_parameters.rerank_count, SHORTLIST_GROWTH_FACTOR * source->base.ef);

	Assert(source->phase == SCAN_PHASE_SEARCH);

	/* Such a k requires a full scan at any factor, and a sample would need a shortlist for it. */
	source->base.k = is_shortlist_too_large(source, rank_target.k) ? 0 : ceil(rank_target.k);
	if (should_use_full_scan(source, rerank_count) ||
		!queue_shortlist(source, &etar_parameters, rerank_count))
		source->phase = SCAN_PHASE_FULL_SCAN;
	source->covered_rank = rerank_count - source->dead_slot_count;
	if (source->base.parameters.ef_search == 0)
		source->covered_rank *=
			SHORTLIST_RANK_MARGIN * rank_target.max_rank / etar_parameters.rerank_count;
}

/* Pop and return the keys of all rows that could be among the queue's count nearest. */
static KeyArray
pop_candidates(EtarSource *source, double count)
{
	KeyArray candidates = key_array_create(64);
	KeyArray upper_bounds = key_array_create(64); /* top-k heap of the count smallest */

	Assert(count >= 1);
	while (source->queue.count > 0 && ((double) candidates.count < count ||
									   (!source->search.options.rerank_from_codes &&
										source->queue.items[0] <= ~upper_bounds.items[0])))
	{
		uint64 key = min_heap_pop(&source->queue);
		double high = source->pending[key_get_id(key)].bound.high;

		key_array_append(&candidates, key);
		top_k_heap_add(&upper_bounds, key_pack(isnan(high) ? INFINITY : high, PG_UINT32_MAX),
					   (size_t) count);
	}
	pfree(upper_bounds.items);
	return candidates;
}

/*
 * Return true if the codes are too coarse for the data.  Calibration cannot detect that, because
 * its ground truth comes from the same codes.
 */
static bool
is_ambiguous(const EtarSource *source, double candidate_count, double requested_count)
{
	return source->base.parameters.ef_search == 0 && source->base.ef < source->row_count &&
		   candidate_count >=
			   requested_count + AMBIGUOUS_FRACTION * (source->base.ef - requested_count);
}

/*
 * Pass the candidates for rank and a few later ranks on for reordering.  Return false, leaving them
 * in the queue, if the shortlist must be extended first.
 */
static bool
try_produce_candidates(EtarSource *source, uint64 rank)
{
	double max_rank =
		fmin(scan_compute_rank_target(&source->base.parameters, rank, RANK_GROWTH_FACTOR).max_rank,
			 floor(source->covered_rank));
	double requested_count = ceil(max_rank) - (double) (rank - 1);
	KeyArray candidates = pop_candidates(source, requested_count);
	bool is_sufficient =
		candidates.count > 0 && !is_ambiguous(source, (double) candidates.count, requested_count);

	for (size_t i = 0; i < candidates.count; i++)
	{
		Candidate candidate = get_pending_candidate(source, candidates.items[i]);

		if (is_sufficient)
			reorder_add_candidate(source->reorder, &candidate);
		else
			min_heap_push(&source->queue, candidates.items[i]);
		candidate_queue_limit_memory(&source->reorder->queue, source->store->file);
	}
	source->produced_rank = max_rank;
	pfree(candidates.items);
	return is_sufficient;
}

/* CandidateSource callback. */
static void
produce_candidates(CandidateSource *base, ReorderState *reorder, uint64 rank)
{
	EtarSource *source = (EtarSource *) base;
	double required_rank = scan_get_required_rank(&base->parameters, rank);

	Assert(rank >= 1);
	source->reorder = reorder;
	if (source->phase == SCAN_PHASE_SEARCH &&
		(required_rank > source->produced_rank || reorder_is_empty(reorder)))
		while (source->phase == SCAN_PHASE_SEARCH &&
			   (required_rank > source->covered_rank || !try_produce_candidates(source, rank)))
			extend_shortlist(source, rank);

	if (source->phase == SCAN_PHASE_FULL_SCAN)
		run_full_scan(source);
}

/* See CandidateSource. */
static bool
measure_query(CandidateSource *base, double tail_ratio, QuerySampleResult *result)
{
	EtarSource *source = (EtarSource *) base;

	return etar_measure_query(source->store, &source->search, &source->query.vector, base->k,
							  tail_ratio, result);
}

/* query has the store's dimensions, or is NULL to return all rows in any order. */
CandidateSource *
etar_create_source(ColumnStore *store, const float *query, EtarSearchOptions search)
{
	EtarSource *source = palloc(sizeof(EtarSource));
	const VectorTransform *transform = store->transform;

	*source =
		(EtarSource){{produce_candidates, search.parameters, .measure_query = measure_query,
					  .scan_group = scan_group},
					 store,
					 .search = search,
					 .row_count = engine_get_group_tuning(store->file, store->meta)->node_count};
	source->phase = scan_prepare_query(transform, query, &source->query);
	if (source->phase == SCAN_PHASE_UNORDERED)
		return column_create_unordered_source(store);

	source->norm_out_of_range = source->phase == SCAN_PHASE_FULL_SCAN;
	if (!column_has_segments(store->file))
		source->phase = SCAN_PHASE_FULL_SCAN;
	if (search.parameters.leave_one_out)
	{
		source->excluded_code = code_store_encode_vector(store, query);
		source->excluded_vector = etar_decode_row(transform, &source->excluded_code);
	}
	source->seen_ids = idset_create(10);
	source->pending = palloc(0);
	source->queue = key_array_create(256);
	return &source->base;
}
