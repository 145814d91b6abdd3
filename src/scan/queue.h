/*
 * queue.h
 *		A queue of candidates in order of their lower bounds, with bounded memory.
 */
#ifndef VSEARCH_SCAN_QUEUE_H
#define VSEARCH_SCAN_QUEUE_H

#include "lib/pairingheap.h"
#include "utils/logtape.h"

#include "page/posting.h"
#include "scan/parameters.h"
#include "scan/sorter.h"

/* The position of NaN distances and NULL vectors.  A similarity sorted DESC has NaN first. */
typedef struct NullOrdering
{
	bool nan_first;
	bool nulls_first; /* requires nan_first */
} NullOrdering;

typedef struct QueueEntry
{
	pairingheap_node heap_node;
	Candidate candidate;
	PostingCursor *posting_cursor; /* if the posting list is partly read */
	LogicalTape *sorted_run;	   /* the run that this entry is the head of */
	bool is_sorter_head;
} QueueEntry;

typedef struct CandidateQueue
{
	pairingheap heap;
	NullOrdering order;
	CandidateSorter *sorter; /* or NULL; its first candidate is in heap */

	/* The heap overflows into sorted runs on disk, and keeps the first candidate of each. */
	size_t memory_bytes; /* of the heap's other entries */
	LogicalTapeSet *sorted_runs;
} CandidateQueue;

extern void candidate_apply_null_ordering(Candidate *candidate, NullOrdering order);

extern CandidateQueue candidate_queue_create(NullOrdering order);
extern void candidate_queue_push(CandidateQueue *queue, const Candidate *candidate);
extern void candidate_queue_attach_sorter(CandidateQueue *queue, CandidateSorter *sorter);
extern void candidate_queue_end_sorter(CandidateQueue *queue);
extern void candidate_queue_write_run(CandidateQueue *queue, IndexFile *file);
extern void candidate_queue_end(CandidateQueue *queue);

extern QueueEntry *candidate_queue_pop(CandidateQueue *queue);
extern void candidate_queue_reinsert(CandidateQueue *queue, QueueEntry *entry);

/* Writes a run if the heap exceeds its memory limit.  The caller must hold no page lock. */
static inline void
candidate_queue_limit_memory(CandidateQueue *queue, IndexFile *file)
{
	if (unlikely(queue->memory_bytes > scan_get_queue_memory_limit()))
		candidate_queue_write_run(queue, file);
}

/* Returns the first candidate, or NULL if the queue is empty. */
static inline const Candidate *
candidate_queue_peek(const CandidateQueue *queue)
{
	const QueueEntry *first = (const QueueEntry *) queue->heap.ph_root;

	return first == NULL ? NULL : &first->candidate;
}

#endif
