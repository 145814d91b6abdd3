/*
 * reorder.c
 *		Returns candidates in the exact order of the operator's value.
 *
 * The candidate with the least lower bound is returned if its interval overlaps neither that of
 * the next candidate nor that of the last row returned.  Otherwise it is rechecked, which makes
 * its interval a point, and is queued again.
 *
 * A candidate that arrives after a farther row has been returned is out of order and is skipped,
 * which lowers recall.  No candidate arrives while a batch is being returned.
 *
 * A candidate whose upper bound is +Infinity is always rechecked, so its lower bound may be an
 * estimate.  If that is too high, the row may be skipped, but is never returned out of order.
 *
 * Bounds are compared as float8 values, with NaN as the greatest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/float.h"

#include "scan/reorder.h"

/* The rows of a posting list that are queued at a time, so that a small LIMIT reads few. */
constexpr int POSTING_STEP_ROWS = 16;

static void
add_special_posting(ReorderState *reorder, RecordId posting_id, bool *is_added, TieOrder tie_order)
{
	Candidate posting = {.bound = BOUND_NAN,
						 .posting_id = posting_id,
						 .tie_order = (int8) tie_order,
						 .is_counted = true};

	if (*is_added)
		return;
	if (reorder->add_special_rows != NULL)
		reorder->add_special_rows(reorder->special_row_arg, reorder, &posting);
	else
		reorder_add_candidate(reorder, &posting);
	*is_added = true;
}

/* Queues each requested special posting list once, unless the threshold excludes its rows. */
static void
add_special_postings(ReorderState *reorder, bool adds_nan_rows, bool adds_null_rows)
{
	if (adds_nan_rows && (!reorder->threshold.is_set || reorder->threshold.includes_nan))
		add_special_posting(reorder, NAN_POSTING_ID, &reorder->added_nan_rows, TIE_ORDER_NORMAL);
	if (adds_null_rows && !reorder->threshold.is_set)
		add_special_posting(reorder, NULL_POSTING_ID, &reorder->added_null_rows,
							TIE_ORDER_NULL_LAST);
}

/* Queues the rows at distance NaN and those with a NULL vector.  Every source must call this. */
void
reorder_add_special_postings(ReorderState *reorder)
{
	add_special_postings(reorder, true, true);
}

static bool
is_exact(const Candidate *candidate)
{
	return float8_eq(candidate->bound.low, candidate->bound.high);
}

static void
count_consumed(ReorderState *reorder, Candidate *candidate)
{
	reorder->consumed_count += !candidate->is_counted;
	candidate->is_counted = true;
}

static void
discard_entry(ReorderState *reorder, QueueEntry *entry)
{
	count_consumed(reorder, &entry->candidate);
	if (entry->posting_cursor != NULL)
		pfree(entry->posting_cursor);
	pfree(entry);
}

/* Records that candidate is out of order, and stores it if the consumer may restart the order. */
static void
skip_candidate(ReorderState *reorder, Candidate *candidate)
{
	reorder->has_skipped_rows = true;
	if (!reorder->keeps_skipped_rows)
		return;
	if (reorder->skipped_rows == NULL)
		reorder->skipped_rows = candidate_sorter_begin();
	count_consumed(reorder, candidate);
	candidate_sorter_put(reorder->skipped_rows, candidate);
}

static void
set_operator_value(const ReorderState *reorder, Candidate *candidate, double distance)
{
	candidate->bound = (DistanceBound){distance, distance};
	candidate->has_operator_value = true;
	candidate->tie_order = TIE_ORDER_NORMAL;
	candidate_apply_null_ordering(candidate, reorder->queue.order);
}

/* Sets candidate's bound to the exact distance of heap_tid.  Returns false if that is invisible. */
static bool
recheck_candidate(ReorderState *reorder, Candidate *candidate, ItemPointerData heap_tid)
{
	double distance;

	if (!recheck_compute_distance(reorder->rechecker, heap_tid, &distance))
		return false;
	set_operator_value(reorder, candidate, distance);
	return true;
}

/*
 * Queues the next POSTING_STEP_ROWS rows of a posting list individually, and reinserts or frees
 * its entry.  Their intervals all overlap, so in a long list of equal vectors one recheck gives
 * the distance of all remaining rows.
 */
static void
expand_posting(ReorderState *reorder, QueueEntry *entry)
{
	Candidate *posting = &entry->candidate;
	bool is_continued = entry->posting_cursor != NULL;

	Assert(posting->posting_id != INVALID_RECORD_ID);
	count_consumed(reorder, posting);
	if (entry->posting_cursor == NULL)
	{
		entry->posting_cursor = palloc(sizeof(PostingCursor));
		posting_open_cursor(entry->posting_cursor, posting->posting_id);
	}
	for (int i = 0; i < POSTING_STEP_ROWS; i++)
	{
		Candidate row = {.is_counted = true};

		if (!posting_get_next_tid(reorder->file, entry->posting_cursor, &row.heap_tid))
		{
			discard_entry(reorder, entry);
			return;
		}
		if (is_continued && !posting->has_near_duplicates && !is_exact(posting) &&
			!recheck_candidate(reorder, posting, row.heap_tid))
			continue;
		row.bound = posting->bound;
		row.tie_order = posting->tie_order;
		reorder_add_candidate(reorder, &row);
	}
	candidate_queue_reinsert(&reorder->queue, entry);
}

/* Returns true if candidate's interval overlaps that of the previous row or the next candidate. */
static bool
is_ambiguous(const ReorderState *reorder, const Candidate *candidate)
{
	return !is_exact(candidate) &&
		   (candidate->bound.high == INFINITY ||
			float8_lt(candidate->bound.low, reorder->last_returned.bound.high) ||
			float8_lt(reorder_get_min_bound(reorder), candidate->bound.high));
}

/* Filters candidate once.  If it is ambiguous, this also rechecks it, which saves a heap fetch. */
static bool
passes_filter(ReorderState *reorder, Candidate *candidate)
{
	double distance;

	if (candidate->passed_filter)
		return true;
	recheck_validate_tid(reorder->rechecker, &candidate->heap_tid);
	if (reorder->filter == NULL)
		return candidate->passed_filter = true;
	candidate->passed_filter = reorder->filter(reorder->callback_arg, candidate);
	if (candidate->passed_filter && is_ambiguous(reorder, candidate) &&
		reorder->compute_distance(reorder->callback_arg, &distance))
	{
		reorder->rechecker->distance_count++;
		set_operator_value(reorder, candidate, distance);
	}
	return candidate->passed_filter;
}

/* Pops the first entry.  Returns NULL if that was a posting list, out of order, or filtered out. */
static QueueEntry *
pop_row(ReorderState *reorder)
{
	QueueEntry *entry = candidate_queue_pop(&reorder->queue);
	Candidate *candidate = &entry->candidate;
	bool is_certainly_out_of_order =
		float8_lt(candidate->bound.high, reorder->last_returned.bound.low);

	Assert(candidate->posting_id != INVALID_RECORD_ID || entry->posting_cursor == NULL);
	CHECK_FOR_INTERRUPTS();
	candidate_queue_limit_memory(&reorder->queue, reorder->file);
	if (candidate->posting_id != INVALID_RECORD_ID &&
		(!is_certainly_out_of_order || reorder->keeps_skipped_rows))
	{
		expand_posting(reorder, entry);
		return NULL;
	}
	if (is_certainly_out_of_order)
		skip_candidate(reorder, candidate);
	else if (passes_filter(reorder, candidate))
		return entry;
	discard_entry(reorder, entry);
	return NULL;
}

/* Returns true if candidate, which is not ambiguous, sorts before the last row returned. */
static bool
is_out_of_order(ReorderState *reorder, const Candidate *candidate)
{
	Candidate *last = &reorder->last_returned;

	/* If the last row is invisible, only its upper bound is known to cover the rows before it. */
	if (float8_lt(candidate->bound.low, last->bound.high) && !is_exact(last) &&
		!recheck_candidate(reorder, last, last->heap_tid))
		last->bound.low = last->bound.high;
	return float8_lt(candidate->bound.low, last->bound.high) ||
		   (float8_eq(candidate->bound.low, last->bound.high) &&
			candidate->tie_order < last->tie_order);
}

/* Processes the first candidate.  Returns true if it has become last_returned. */
static bool
process_first_candidate(ReorderState *reorder)
{
	bool was_exact = is_exact(candidate_queue_peek(&reorder->queue));
	QueueEntry *entry = pop_row(reorder);
	bool is_next = false;

	if (entry == NULL)
		return false;
	if (was_exact == is_exact(&entry->candidate) && !is_ambiguous(reorder, &entry->candidate))
	{
		is_next = !is_out_of_order(reorder, &entry->candidate);
		if (!is_next)
			skip_candidate(reorder, &entry->candidate);
	}
	else if (is_exact(&entry->candidate) ||
			 recheck_candidate(reorder, &entry->candidate, entry->candidate.heap_tid))
	{
		candidate_queue_reinsert(&reorder->queue, entry);
		return false;
	}
	if (is_next)
		reorder->last_returned = entry->candidate;
	discard_entry(reorder, entry);
	return is_next;
}

/* Lets the next row be nearer than those returned so far. */
static void
reset_order(ReorderState *reorder)
{
	reorder->last_returned =
		(Candidate){.bound = {-INFINITY, -INFINITY}, .tie_order = TIE_ORDER_NULL_FIRST};
	reorder->has_skipped_rows = false;
}

/* Each later call allocates in the memory context that is then current. */
void
reorder_begin_scan(ReorderState *reorder, IndexFile *file, RecheckState *recheck,
				   NullOrdering order)
{
	*reorder =
		(ReorderState){.file = file, .rechecker = recheck, .queue = candidate_queue_create(order)};
	reset_order(reorder);
}

/* Returns the next row, which may be invisible to the snapshot, or NULL after the last. */
const Candidate *
reorder_get_next(ReorderState *reorder)
{
	Assert(reorder->source != NULL && reorder->filter == NULL);
	for (;;)
	{
		reorder->source->produce_candidates(reorder->source, reorder, reorder->consumed_count + 1);
		if (reorder_is_empty(reorder))
			return NULL;
		if (process_first_candidate(reorder))
			return &reorder->last_returned;
	}
}

/* Detaches the source, and discards every candidate except those at distance NaN. */
static void
stop_at_threshold(ReorderState *reorder)
{
	candidate_queue_end_sorter(&reorder->queue);
	while (!isnan(reorder_get_min_bound(reorder)))
		pfree(candidate_queue_pop(&reorder->queue));
	reorder_add_special_postings(reorder);
	reorder->source = NULL;
	reorder->reached_threshold = true;
}

/* Returns true if candidate, which is visible, sorts before the last row of an earlier batch. */
static bool
precedes_earlier_batch(ReorderState *reorder, Candidate *candidate)
{
	if (!ItemPointerIsValid(&reorder->last_returned.heap_tid) ||
		float8_gt(candidate->bound.low, reorder->last_returned.bound.high))
		return false;
	if (!is_exact(candidate))
		recheck_candidate(reorder, candidate, candidate->heap_tid);
	return is_out_of_order(reorder, candidate);
}

/* Adds entry unless it is out of order, so that every row of the batch will be returned. */
static void
add_to_batch(ReorderState *reorder, QueueEntry *entry)
{
	Assert(entry->candidate.passed_filter && entry->candidate.posting_id == INVALID_RECORD_ID);
	if (precedes_earlier_batch(reorder, &entry->candidate))
	{
		skip_candidate(reorder, &entry->candidate);
		discard_entry(reorder, entry);
		return;
	}
	count_consumed(reorder, &entry->candidate);
	reorder->batch.entries = lappend(reorder->batch.entries, entry);
	reorder->batch.rank_sum += (double) reorder->consumed_count;
}

/*
 * Returns true if the next candidate can be filtered without a deeper search.  That includes the
 * remaining rows of a posting list, which counts as one candidate.
 */
static bool
is_within_depth(const ReorderState *reorder)
{
	return reorder->source == NULL || reorder->consumed_count < reorder->source->parameters.limit ||
		   (!isnan(reorder_get_min_bound(reorder)) &&
			candidate_queue_peek(&reorder->queue)->is_counted);
}

static void
produce_within_depth(ReorderState *reorder)
{
	if (reorder->source != NULL && reorder->consumed_count < reorder->source->parameters.limit)
		reorder->source->produce_candidates(reorder->source, reorder, reorder->consumed_count + 1);
}

/* Prefetches up to max_count of the next rows, so that their cache misses or reads overlap. */
static void
prefetch_rows(ReorderState *reorder, int max_count)
{
	QueueEntry *entries[MAX_PREFETCH_TIDS];
	ItemPointerData heap_tids[MAX_PREFETCH_TIDS];
	int count = 0;

	Assert(max_count <= MAX_PREFETCH_TIDS);
	while (count < max_count && !reorder_is_empty(reorder) &&
		   candidate_queue_peek(&reorder->queue)->posting_id == INVALID_RECORD_ID)
	{
		entries[count] = candidate_queue_pop(&reorder->queue);
		heap_tids[count] = entries[count]->candidate.heap_tid;
		entries[count++]->candidate.is_prefetched = true;
	}
	for (int i = 0; i < count; i++)
		recheck_validate_tid(reorder->rechecker, &heap_tids[i]);
	reorder->prefetch(reorder->callback_arg, heap_tids, count);

	/* Reinserting in reverse order leaves the heap sorted. */
	while (count > 0)
		candidate_queue_reinsert(&reorder->queue, entries[--count]);
}

/*
 * Filters the depth nearest candidates until the batch has requested_count rows.  Returns false if
 * it has fewer and a greater depth could add some.
 */
bool
reorder_fill_batch(ReorderState *reorder, int requested_count, uint64 depth)
{
	add_special_postings(reorder, reorder->queue.order.nan_first, reorder->queue.order.nulls_first);
	if (reorder->source != NULL)
		reorder->source->parameters.limit = depth;
	if (list_length(reorder->batch.entries) == requested_count)
		produce_within_depth(reorder);
	while (list_length(reorder->batch.entries) < requested_count)
	{
		QueueEntry *entry;

		produce_within_depth(reorder);
		if (!is_within_depth(reorder))
			return false;
		if (reorder_is_empty(reorder))
			break;
		if (reorder->source != NULL && reorder->threshold.is_set &&
			reorder_get_min_bound(reorder) > reorder->threshold.max_distance)
		{
			stop_at_threshold(reorder);
			continue;
		}
		if (reorder->source != NULL && !candidate_queue_peek(&reorder->queue)->is_prefetched)
			prefetch_rows(reorder, (int) Min(depth - reorder->consumed_count, MAX_PREFETCH_TIDS));
		if ((entry = pop_row(reorder)) != NULL)
			add_to_batch(reorder, entry);
	}
	return true;
}

/* Requeues the batch's rows, and returns how many to fetch before collecting another batch. */
int
reorder_finish_batch(ReorderState *reorder)
{
	int count = list_length(reorder->batch.entries);
	ListCell *cell;

	foreach (cell, reorder->batch.entries)
		candidate_queue_reinsert(&reorder->queue, lfirst(cell));
	list_free(reorder->batch.entries);
	reorder->batch = (ResultBatch){NIL};
	return count;
}

/* Returns the next queued row that passes the filter, or NULL.  Does not call the source. */
const Candidate *
reorder_get_next_in_batch(ReorderState *reorder)
{
	Assert(reorder->batch.entries == NIL);
	while (!reorder_is_empty(reorder))
		if (process_first_candidate(reorder))
			return &reorder->last_returned;
	return NULL;
}

/* Discards the source and its candidates.  sorter must hold every row not yet returned. */
void
reorder_replace_source(ReorderState *reorder, CandidateSorter *sorter)
{
	reorder_end_scan(reorder);
	reorder->queue = candidate_queue_create(reorder->queue.order);
	reorder->batch = (ResultBatch){NIL};
	reorder->source = NULL;
	reorder->added_nan_rows = reorder->added_null_rows = true;
	reorder_add_sorter(reorder, sorter);
}

/* After the last candidate, queues the batch's rows and the skipped rows again, in a new order. */
void
reorder_restart_order(ReorderState *reorder)
{
	CandidateSorter *sorter = reorder->skipped_rows;
	ListCell *cell;

	Assert(sorter != NULL && reorder_is_empty(reorder));
	foreach (cell, reorder->batch.entries)
		candidate_sorter_put(sorter, &((QueueEntry *) lfirst(cell))->candidate);
	reorder->skipped_rows = NULL;
	reorder_replace_source(reorder, sorter);
	reset_order(reorder);
}

void
reorder_end_scan(ReorderState *reorder)
{
	if (reorder->skipped_rows != NULL)
		candidate_sorter_end(reorder->skipped_rows);
	reorder->skipped_rows = NULL;
	candidate_queue_end(&reorder->queue);
}
