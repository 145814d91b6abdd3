/*
 * scan.c
 *		Refines candidates until the nearest exact distance is no greater than any lower bound.
 *
 * With target_recall below 1, only that fraction of the LIMIT's rows is proven to be the nearest.
 * For the rest, the scan reads at most the best LIMIT rows of each segment, which preserves the
 * subset's approximation guarantee.
 */
#include "postgres.h"

#include "engine/column/full_scan.h"
#include "engine/linf/scan.h"
#include "scan/phase.h"

/* A candidate and its key in the queue. */
constexpr size_t BYTES_PER_CANDIDATE = sizeof(LinfCandidate) + sizeof(uint64);

/* The metapage's row count is an estimate, so the memory check assumes this multiple of it. */
constexpr double ROW_COUNT_MARGIN = 1.5;

typedef struct LinfSource
{
	CandidateSource base;
	LinfSearch search;
	ScanPhase phase;

	KeyArray nearest_keys; /* top-k heap of the LIMIT smallest exact distances */

	int segment_count;
	uint64 *segment_read_counts; /* vectors read per segment; NULL before the first call */
	KeyArray deferred;			 /* keys that should_defer() removed from the queue */
	uint64 deferred_limit;		 /* the LIMIT at which they were deferred */
} LinfSource;

static void
reset_segment_count(void *arg)
{
	((LinfSource *) arg)->segment_count = 0;
}

/* SubsetVisitor.  Queue the segment's rows by their distances over its subset. */
static bool
add_subset_candidates(void *arg, const SubsetSegment *subset, const CodeId *ids)
{
	LinfSource *source = arg;
	LinfSearch *search = &source->search;
	double *bounds = palloc(subset->row_count * sizeof(double));
	bool success = linf_compute_subset_distances(subset, search->query, bounds);

	for (int row = 0; row < subset->row_count && success; row++)
	{
		success = isfinite(bounds[row]);
		if (ids[row] != 0)
			linf_search_add_candidate(search, bounds[row],
									  (LinfCandidate){ids[row], source->segment_count});
	}
	source->segment_count++;
	pfree(bounds);
	return success;
}

/* CodeBoundCallback. */
static bool
compute_sketch_bound(void *arg, CodeId id, const CodeRecord *code, DistanceBound *bound)
{
	LinfSource *source = arg;

	*bound = (DistanceBound){linf_compute_sketch_bound(&source->search, id, code), INFINITY};
	return !source->base.parameters.leave_one_out ||
		   memcmp(code->bytes, source->search.query_sketch, source->search.store->code_size) != 0;
}

/* The capacities of the candidate array and of the queue are powers of two. */
static bool
can_queue_all_rows(const ColumnStore *store)
{
	double capacity = exp2(ceil(log2(fmax(ROW_COUNT_MARGIN * store->meta->tuning.node_count, 1))));

	return capacity * BYTES_PER_CANDIDATE <=
		   (double) (scan_get_memory_limit() - scan_get_queue_memory_limit());
}

/*
 * Queue all rows.  If they would not fit in memory, or concurrent changes prevent reading the
 * segments, sort them by their sketches' bounds instead, and let reorder recheck them.
 */
static void
begin_search(LinfSource *source, ReorderState *reorder)
{
	ColumnStore *store = source->search.store;

	Assert(source->phase == SCAN_PHASE_SEARCH);
	source->search.recheck = reorder->rechecker;
	if (!can_queue_all_rows(store) ||
		!linf_search_visit_segments(&source->search, reset_segment_count, add_subset_candidates,
									source))
	{
		column_run_full_scan(store, reorder, candidate_sorter_begin(), compute_sketch_bound,
							 source);
		source->phase = SCAN_PHASE_DONE;
		return;
	}
	source->segment_read_counts = palloc0(source->segment_count * sizeof(uint64));
	reorder_add_special_postings(reorder);
}

/*
 * Return the distance beyond which no row can be within the LIMIT, or INFINITY if that is not known
 * or rank is past the LIMIT.
 */
static double
get_distance_limit(const LinfSource *source, uint64 rank)
{
	if (rank > source->base.parameters.limit ||
		source->nearest_keys.count < source->base.parameters.limit)
		return INFINITY;
	return key_get_score(~source->nearest_keys.items[0]) * (1 + KEY_RELATIVE_ERROR);
}

static void
produce_exact_candidate(LinfSource *source, ReorderState *reorder, ItemPointerData heap_tid,
						double distance)
{
	reorder_add_candidate(reorder,
						  &(Candidate){.bound = {distance, distance}, .heap_tid = heap_tid});
	candidate_queue_limit_memory(&reorder->queue, reorder->file);
	top_k_heap_add(&source->nearest_keys, key_pack(distance, 0), source->base.parameters.limit);
}

/*
 * Return true if the ranks before rank already meet target_recall, the best LIMIT rows of the
 * candidate's segment have been read, and the candidate's code has not.
 */
static bool
should_defer(const LinfSource *source, const LinfCandidate *candidate, uint64 rank)
{
	uint64 limit = source->base.parameters.limit;

	Assert(candidate->segment_index < source->segment_count);
	return rank <= limit &&
		   (double) (rank - 1) >= source->base.parameters.target_recall * (double) limit &&
		   candidate->segment_index >= 0 &&
		   source->segment_read_counts[candidate->segment_index] >= limit &&
		   !ItemPointerIsValid(&candidate->heap_tid);
}

/* Pop the candidate with the smallest bound, and defer it or refine it by one step. */
static void
refine_next_candidate(LinfSource *source, ReorderState *reorder, uint64 rank)
{
	LinfSearch *search = &source->search;
	uint64 key = min_heap_pop(&search->queue);
	const LinfCandidate *candidate = &search->candidates[key_get_id(key)];
	double distance;
	RefineResult result;

	if (should_defer(source, candidate, rank))
	{
		key_array_append(&source->deferred, key);
		source->deferred_limit = source->base.parameters.limit;
		return;
	}
	result = linf_search_refine_candidate(search, key, get_distance_limit(source, rank), &distance);
	if (result == REFINE_NO_DISTANCE || (source->base.parameters.leave_one_out && distance == 0))
		return;
	if (candidate->segment_index >= 0)
		source->segment_read_counts[candidate->segment_index]++;
	source->base.read_count++;
	if (source->base.parameters.stats != NULL)
		source->base.parameters.stats->distance_count++;
	if (result == REFINE_EXACT)
		produce_exact_candidate(source, reorder, candidate->heap_tid, distance);
}

/*
 * CandidateSource callback.  The NULL and NaN posting lists are added at the start with bound NaN,
 * so they are returned only once the queue is empty.
 */
static void
produce_candidates(CandidateSource *base, ReorderState *reorder, uint64 rank)
{
	LinfSource *source = (LinfSource *) base;
	LinfSearch *search = &source->search;

	Assert(rank >= 1);
	if (source->phase == SCAN_PHASE_SEARCH && source->segment_read_counts == NULL)
		begin_search(source, reorder);
	if (source->phase == SCAN_PHASE_DONE)
		return;
	while (source->deferred.count > 0 &&
		   scan_get_required_rank(&base->parameters, rank) > (double) source->deferred_limit)
		min_heap_push(&search->queue, source->deferred.items[--source->deferred.count]);
	while (search->queue.count > 0 &&
		   !(reorder_get_min_bound(reorder) <= linf_search_get_min_bound(search)))
		refine_next_candidate(source, reorder, rank);
}

/*
 * The caller sets the input fields of search except recheck.  search.query is NULL to return all
 * rows in any order.
 */
CandidateSource *
linf_create_source(LinfSearch search, SearchParameters parameters)
{
	LinfSource *source;

	if (search.query == NULL)
		return column_create_unordered_source(search.store);
	source = palloc(sizeof(LinfSource));
	*source = (LinfSource){{produce_candidates, parameters},
						   search,
						   SCAN_PHASE_SEARCH,
						   .nearest_keys = key_array_create(64),
						   .deferred = key_array_create(64)};
	return &source->base;
}
