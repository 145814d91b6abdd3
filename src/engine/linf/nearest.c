/*
 * nearest.c
 *		Finds an approximate nearest neighbor from the segments' subsets or witness trees.
 *
 * Each segment that has a subset yields one candidate, and every row without a subset is a
 * candidate.  Vectors are read only if there are several candidates to compare.
 */
#include "postgres.h"

#include "engine/linf/engine.h"
#include "engine/linf/nearest.h"
#include "engine/linf/search.h"

typedef struct NearestSearch
{
	LinfSearch search;
	bool use_tree;

	/* The last segment's candidate, with the greatest factor and the total values_read of all. */
	LinfNearestRow segment_result;
	int segment_result_count;
} NearestSearch;

/* The visibility of a segment's rows to the snapshot.  The arrays have an element per row. */
typedef struct VisibleRows
{
	RecheckState *recheck;
	int row_index;
	bool *eligible;
	ItemPointerData *heap_tids;
} VisibleRows;

static void
reset_segment_results(void *arg)
{
	NearestSearch *state = arg;

	state->segment_result = (LinfNearestRow){.approximation_factor = 1};
	state->segment_result_count = 0;
}

/* CodeVisitor.  Fetches the heap tuple, but does not detoast its vector. */
static void
record_visibility(void *arg, CodeId, const CodeRecord *code)
{
	VisibleRows *visible = arg;
	Datum value;
	bool is_null;

	visible->heap_tids[visible->row_index] = code->header.heap_tid;
	visible->eligible[visible->row_index] =
		code->header.state == CODE_LIVE &&
		recheck_fetch_value(visible->recheck, code->header.heap_tid, &value, &is_null);
}

/* SubsetVisitor.  Add the segment's approximate nearest visible row to the candidates. */
static bool
search_subset(void *arg, const SubsetSegment *subset, const CodeId *ids)
{
	NearestSearch *state = arg;
	LinfSearch *search = &state->search;
	VisibleRows visible = {search->recheck, 0, palloc0(subset->row_count * sizeof(bool)),
						   palloc(subset->row_count * sizeof(ItemPointerData))};
	LinfNearestRow *total = &state->segment_result;
	SegmentResult result;

	if (state->use_tree && subset->header.branching == 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("index \"%s\" has no witness tree",
							   RelationGetRelationName(search->recheck->index)),
						errhint("Set its option branching, and REINDEX it.")));
	for (; visible.row_index < subset->row_count; visible.row_index++)
		code_store_visit_ids(search->store, ids + visible.row_index, ids[visible.row_index] != 0,
							 record_visibility, &visible);
	if (!(state->use_tree ? linf_search_witness_tree
						  : linf_search_subset)(subset, search->query, visible.eligible, &result))
		return false;
	total->values_read += result.values_read;
	if (result.row_index >= 0)
	{
		Assert(result.row_index < subset->row_count);
		*total = (LinfNearestRow){visible.heap_tids[result.row_index], result.lower_bound,
								  fmax(total->approximation_factor, result.approximation_factor),
								  total->values_read};
		linf_search_add_candidate(search, result.lower_bound,
								  (LinfCandidate){ids[result.row_index], -1, total->heap_tid});
		state->segment_result_count++;
	}
	pfree(visible.eligible);
	pfree(visible.heap_tids);
	return true;
}

/* Update *nearest if a candidate's exact distance is less than nearest->bound. */
static void
compare_exact_distances(LinfSearch *search, LinfNearestRow *nearest)
{
	while (linf_search_get_min_bound(search) < nearest->bound)
	{
		uint64 key = min_heap_pop(&search->queue);
		double distance;

		if (linf_search_refine_candidate(search, key, nearest->bound, &distance) == REFINE_EXACT &&
			distance < nearest->bound)
		{
			nearest->heap_tid = search->candidates[key_get_id(key)].heap_tid;
			nearest->bound = distance;
		}
	}
}

/*
 * Search the index among the rows that recheck's snapshot sees, and merge the result into
 * *nearest, whose bound decreases if the index has a nearer row.  The index must have the
 * dimensions of query.vector.
 */
void
linf_find_nearest(OpenIndex *open_index, RecheckState *recheck, LinfNearestQuery query,
				  LinfNearestRow *nearest)
{
	NearestSearch state = {{column_get_store(open_index), recheck, query.vector,
							vector_compute_linf_distance, open_index->vector_type},
						   query.use_tree};

	Assert(engine_has_dimensions(open_index));
	while (!linf_search_visit_segments(&state.search, reset_segment_results, search_subset, &state))
		file_check_interrupts(state.search.store->file);

	if (query.is_only_index && state.segment_result_count == 1 && state.search.candidate_count == 1)
	{
		*nearest = state.segment_result;
		return;
	}
	compare_exact_distances(&state.search, nearest);
	nearest->approximation_factor =
		fmax(nearest->approximation_factor, state.segment_result.approximation_factor);
	nearest->values_read += state.segment_result.values_read + state.search.values_read;
}
