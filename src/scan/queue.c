/*
 * queue.c
 *		A priority queue of candidates: a pairing heap, merged with a sorter and with sorted runs.
 *
 * The heap holds the first candidate of the sorter and of each run.  Bounds are compared as float8
 * values, with NaN as the greatest.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "utils/float.h"

#include "scan/queue.h"

/* palloc() rounds an entry up to a power of two, and adds a header. */
#define ENTRY_BYTES (128 + 16)

static_assert(sizeof(QueueEntry) <= 128, "ENTRY_BYTES is too small");

/*
 * If order puts NaN or NULL first and candidate may be one, lowers its bound to -Infinity.
 * Calling this again has no effect.
 */
void
candidate_apply_null_ordering(Candidate *candidate, NullOrdering order)
{
	if (!order.nan_first || !isnan(candidate->bound.high))
		return;
	if (candidate->tie_order != TIE_ORDER_NULL_LAST)
		candidate->tie_order = TIE_ORDER_NAN_FIRST;
	else if (order.nulls_first)
		candidate->tie_order = TIE_ORDER_NULL_FIRST;
	else
		return;
	candidate->bound =
		(DistanceBound){-INFINITY, isnan(candidate->bound.low) ? -INFINITY : INFINITY};
}

/* The order is reversed, because a pairing heap returns its greatest element first. */
static int
compare_entries(const pairingheap_node *left, const pairingheap_node *right, void *arg)
{
	const Candidate *a = &((const QueueEntry *) left)->candidate;
	const Candidate *b = &((const QueueEntry *) right)->candidate;

	if (a->bound.low < b->bound.low)
		return 1;
	if (a->bound.low > b->bound.low)
		return -1;
	if (float8_ne(a->bound.low, b->bound.low))
		return isnan(a->bound.low) ? -1 : 1;
	if (a->tie_order != b->tie_order)
		return b->tie_order - a->tie_order;

	/* Single rows precede posting lists, so that a list is read only as far as necessary. */
	if (a->posting_id != b->posting_id)
		return (b->posting_id != INVALID_RECORD_ID) - (a->posting_id != INVALID_RECORD_ID);
	return (candidate_get_tie_key(a) < candidate_get_tie_key(b)) -
		   (candidate_get_tie_key(a) > candidate_get_tie_key(b));
}

CandidateQueue
candidate_queue_create(NullOrdering order)
{
	Assert(order.nan_first || !order.nulls_first);
	return (CandidateQueue){.heap.ph_compare = compare_entries, .order = order};
}

static size_t
get_entry_bytes(const QueueEntry *entry)
{
	return ENTRY_BYTES + (entry->posting_cursor != NULL ? sizeof(PostingCursor) : 0);
}

void
candidate_queue_reinsert(CandidateQueue *queue, QueueEntry *entry)
{
	candidate_apply_null_ordering(&entry->candidate, queue->order);
	pairingheap_add(&queue->heap, &entry->heap_node);
	if (entry->sorted_run == NULL)
		queue->memory_bytes += get_entry_bytes(entry);
}

static void
push_entry(CandidateQueue *queue, const Candidate *candidate, LogicalTape *run, bool is_sorter_head)
{
	QueueEntry *entry = palloc(sizeof(QueueEntry));

	*entry =
		(QueueEntry){.candidate = *candidate, .sorted_run = run, .is_sorter_head = is_sorter_head};
	candidate_queue_reinsert(queue, entry);
}

void
candidate_queue_push(CandidateQueue *queue, const Candidate *candidate)
{
	push_entry(queue, candidate, NULL, false);
}

static void
push_from_sorter(CandidateQueue *queue)
{
	Candidate candidate;

	if (queue->sorter != NULL && candidate_sorter_get_next(queue->sorter, &candidate))
		push_entry(queue, &candidate, NULL, true);
}

static void
push_from_run(CandidateQueue *queue, LogicalTape *run)
{
	Candidate candidate;

	if (LogicalTapeRead(run, &candidate, sizeof(candidate)) == sizeof(candidate))
		push_entry(queue, &candidate, run, false);
	else
		LogicalTapeClose(run);
}

/*
 * Writes entry to run and frees it.  A partly read posting list is written as its remaining rows.
 */
static void
write_entry(LogicalTape *run, QueueEntry *entry, IndexFile *file)
{
	Candidate single = {.bound = entry->candidate.bound,
						.tie_order = entry->candidate.tie_order,
						.is_counted = true};

	if (entry->posting_cursor == NULL)
		LogicalTapeWrite(run, &entry->candidate, sizeof(Candidate));
	else
	{
		while (posting_get_next_tid(file, entry->posting_cursor, &single.heap_tid))
			LogicalTapeWrite(run, &single, sizeof(single));
		pfree(entry->posting_cursor);
	}
	pfree(entry);
}

/*
 * Moves the heap's entries to a new sorted run, except the first candidates of the sorter and of
 * older runs.  Reads posting lists, so the caller must hold no page lock.
 */
void
candidate_queue_write_run(CandidateQueue *queue, IndexFile *file)
{
	List *heads = NIL;
	ListCell *cell;
	LogicalTape *run;

	if (queue->sorted_runs == NULL)
	{
		PrepareTempTablespaces();
		queue->sorted_runs = LogicalTapeSetCreate(false, NULL, -1);
	}
	run = LogicalTapeCreate(queue->sorted_runs);
	while (!pairingheap_is_empty(&queue->heap))
	{
		QueueEntry *entry = (QueueEntry *) pairingheap_remove_first(&queue->heap);

		CHECK_FOR_INTERRUPTS();
		if (entry->sorted_run != NULL || entry->is_sorter_head)
			heads = lappend(heads, entry);
		else
			write_entry(run, entry, file);
	}
	queue->memory_bytes = 0;
	foreach (cell, heads)
		candidate_queue_reinsert(queue, lfirst(cell));
	list_free(heads);
	LogicalTapeRewindForRead(run, BLCKSZ);
	push_from_run(queue, run);
}

/*
 * Sorts a filled sorter and takes ownership of it.  candidate_apply_null_ordering() must not
 * change the relative order of its candidates.
 */
void
candidate_queue_attach_sorter(CandidateQueue *queue, CandidateSorter *sorter)
{
	Assert(queue->sorter == NULL);
	queue->sorter = sorter;
	candidate_sorter_sort(sorter);
	push_from_sorter(queue);
}

void
candidate_queue_end_sorter(CandidateQueue *queue)
{
	if (queue->sorter != NULL)
		candidate_sorter_end(queue->sorter);
	queue->sorter = NULL;
}

/* Closes the temporary files.  The queue must not be used afterwards. */
void
candidate_queue_end(CandidateQueue *queue)
{
	candidate_queue_end_sorter(queue);
	if (queue->sorted_runs != NULL)
		LogicalTapeSetClose(queue->sorted_runs);
	queue->sorted_runs = NULL;
}

/* Removes the first entry of a non-empty queue.  The caller must reinsert it or pfree() it. */
QueueEntry *
candidate_queue_pop(CandidateQueue *queue)
{
	QueueEntry *entry = (QueueEntry *) pairingheap_remove_first(&queue->heap);

	Assert(entry->sorted_run != NULL || queue->memory_bytes >= get_entry_bytes(entry));
	if (entry->sorted_run != NULL)
		push_from_run(queue, entry->sorted_run);
	else
		queue->memory_bytes -= get_entry_bytes(entry);
	if (entry->is_sorter_head)
		push_from_sorter(queue);
	entry->sorted_run = NULL;
	entry->is_sorter_head = false;
	return entry;
}
