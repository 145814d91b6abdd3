/*
 * search.c
 *		Queues rows by lower bounds on their distances, and refines those bounds.
 *
 * key_pack() rounds a bound down, so a key is still a lower bound.
 */
#include "postgres.h"

#include "core/column/linf_sketch.h"
#include "core/util/memory.h"
#include "engine/column/segment.h"
#include "engine/linf/search.h"

/* In candidates.  A power of two, as the scan's memory estimate assumes. */
constexpr size_t INITIAL_CANDIDATE_CAPACITY = 1024;

typedef struct SegmentTraversal
{
	LinfSearch *search;
	void (*reset)(void *arg);
	SubsetVisitor visit;
	void *arg;
} SegmentTraversal;

typedef struct RefineState
{
	LinfSearch *search;
	LinfCandidate *candidate;
	double bound;
} RefineState;

/* May reallocate search->candidates. */
void
linf_search_add_candidate(LinfSearch *search, double bound, LinfCandidate candidate)
{
	search->candidates = array_reserve(search->candidates, &search->candidate_capacity,
									   search->candidate_count + 1, sizeof(LinfCandidate));
	min_heap_push(&search->queue, key_pack(bound, search->candidate_count));
	search->candidates[search->candidate_count++] = candidate;
}

/* Return the lower bound that a row's min-max sketch gives on its distance to the query. */
double
linf_compute_sketch_bound(LinfSearch *search, CodeId id, const CodeRecord *code)
{
	ColumnStore *store = search->store;
	double bound;

	if (search->query_sketch == NULL)
		search->query_sketch = code_store_encode_vector(store, search->query).bytes;
	bound = minmax_sketch_bound_distance(code->bytes, search->query, search->query_sketch,
										 store->transform->dims);
	if (!isfinite(bound))
		file_report_corruption(store->file, CodeIdGetBlock(id), "invalid min-max sketch in slot %d",
							   CodeIdGetSlot(id));
	search->values_read += (double) store->code_size / sizeof(float);
	return bound;
}

/* CodeVisitor.  Queue a row that has no subset by its sketch's bound. */
static void
add_sketch_candidate(void *arg, CodeId id, const CodeRecord *code)
{
	if (code->header.state == CODE_LIVE)
		linf_search_add_candidate(arg, linf_compute_sketch_bound(arg, id, code),
								  (LinfCandidate){id, -1, code->header.heap_tid});
}

/* DirectoryVisitor.  Discard the previous attempt's candidates, and queue the pending list. */
static void
begin_traversal(void *arg, const SegmentDirectory *directory)
{
	SegmentTraversal *traversal = arg;
	LinfSearch *search = traversal->search;

	if (search->candidates == NULL)
	{
		search->candidate_capacity = INITIAL_CANDIDATE_CAPACITY;
		search->candidates = palloc(search->candidate_capacity * sizeof(LinfCandidate));
		search->queue = key_array_create(search->candidate_capacity);
	}
	search->candidate_count = search->queue.count = 0;
	search->values_read = 0;
	traversal->reset(traversal->arg);
	code_store_visit_ids(search->store, directory->root.pending_ids,
						 (int) directory->root.pending_count, add_sketch_candidate, search);
}

/* Queue the rows of a segment that has no subset.  Return false if it was replaced. */
static bool
add_list_segment(LinfSearch *search, Extent segment)
{
	SegmentLayout layout = column_get_segment_layout(search->store, (int) segment.item_count);
	CodeId *ids = palloc(layout.row_capacity * sizeof(CodeId));
	int count;
	bool success = column_read_live_ids(search->store, segment, ids, &count);

	Assert(!segment.has_subset);
	code_store_visit_ids(search->store, ids, count, add_sketch_candidate, search);
	pfree(ids);
	return success;
}

/* SegmentVisitor. */
static bool
visit_segment(void *arg, ExtentReader *reader)
{
	SegmentTraversal *traversal = arg;
	ColumnStore *store = traversal->search->store;
	SubsetSegment subset;
	CodeId *ids;
	bool success;

	if (!reader->extent.has_subset)
		return add_list_segment(traversal->search, reader->extent);
	if (!linf_open_subset_extent(&subset, store, reader))
		return false;
	ids = palloc(subset.row_count * sizeof(CodeId));
	success = column_read_segment_ids(store, reader->extent, ids) &&
			  traversal->visit(traversal->arg, &subset, ids);
	pfree(ids);
	pfree(subset.coordinates);
	return success;
}

/*
 * Queue every row that has no subset, and call visit for each segment that has one.  If a segment
 * is replaced concurrently, start again; each attempt empties the queue and calls reset.  Return
 * false if directory_visit_segments() reaches its limit of attempts.
 */
bool
linf_search_visit_segments(LinfSearch *search, void (*reset)(void *arg), SubsetVisitor visit,
						   void *arg)
{
	SegmentTraversal traversal = {search, reset, visit, arg};
	SegmentDirectory *directory;

	Assert(search->query != NULL && search->recheck != NULL);
	directory =
		directory_visit_segments(search->store->file, begin_traversal, visit_segment, &traversal);
	if (directory == NULL)
		return false;
	directory_free_copy(directory);
	return true;
}

/* CodeVisitor.  Leaves the candidate's heap_tid invalid if the row is dead. */
static void
refine_from_sketch(void *arg, CodeId id, const CodeRecord *code)
{
	RefineState *state = arg;

	if (code->header.state != CODE_LIVE)
		return;
	state->candidate->heap_tid = code->header.heap_tid;
	state->bound = fmax(state->bound, linf_compute_sketch_bound(state->search, id, code));
}

static RefineResult
refine_from_heap(LinfSearch *search, uint64 key, double limit, double *distance)
{
	Datum value;
	bool is_null;
	MemoryContext old_context;

	if (!recheck_fetch_value(search->recheck, search->candidates[key_get_id(key)].heap_tid, &value,
							 &is_null) ||
		is_null)
		return REFINE_NO_DISTANCE;
	old_context = MemoryContextSwitchTo(recheck_get_tuple_context(search->recheck));
	*distance =
		search->compute_distance(search->vector_type, value, search->query,
								 search->store->transform->dims, limit, &search->values_read);
	MemoryContextSwitchTo(old_context);
	if (*distance <= limit)
		return REFINE_EXACT;
	min_heap_push(&search->queue, key_pack(*distance, key_get_id(key)));
	return REFINE_EXCEEDS_LIMIT;
}

/*
 * Refine by one step the candidate of key, which the caller has popped from the queue.  Set
 * *distance unless the result is REFINE_NO_DISTANCE.  The candidate's slot may have been reused
 * since the segment was read, but only by a row that is invisible to the snapshot.
 */
RefineResult
linf_search_refine_candidate(LinfSearch *search, uint64 key, double limit, double *distance)
{
	RefineState state = {search, &search->candidates[key_get_id(key)], key_get_score(key)};

	Assert(key_get_id(key) < search->candidate_count);
	file_check_interrupts(search->store->file);

	/* The margin keeps a requeued row's key above limit although the key is rounded down. */
	if (ItemPointerIsValid(&state.candidate->heap_tid))
		return refine_from_heap(search, key, limit * (1 + KEY_RELATIVE_ERROR), distance);
	code_store_visit_ids(search->store, &state.candidate->code_id, 1, refine_from_sketch, &state);
	if (ItemPointerIsValid(&state.candidate->heap_tid))
		min_heap_push(&search->queue, key_pack(state.bound, key_get_id(key)));
	return REFINE_NO_DISTANCE;
}
