/*
 * reorder.h
 *		Turns an engine's candidates into rows in the operator's exact order.
 *
 * This layer is independent of the engine and of the consumer.  An index scan fetches rows one by
 * one.  The top-k node supplies a filter, and collects a batch of passing rows before it fetches
 * any.
 */
#ifndef VSEARCH_SCAN_REORDER_H
#define VSEARCH_SCAN_REORDER_H

#include "scan/parameters.h"
#include "scan/queue.h"
#include "scan/recheck.h"

typedef struct ReorderState ReorderState;

/* An engine's search for one query. */
typedef struct CandidateSource CandidateSource;
struct CandidateSource
{
	/*
	 * Adds candidates to reorder until it probably has the scan_get_required_rank() nearest.  If
	 * reorder is empty afterwards, no rows remain.
	 */
	void (*produce_candidates)(CandidateSource *source, ReorderState *reorder, uint64 rank);

	SearchParameters parameters; /* limit may increase between calls */
	double ef;					 /* so far; 0 before the search, or if unused */
	uint64 read_count;			 /* nodes, codes or vectors read */

	/*
	 * Optional.  Repeats the search for k rows, and measures its misses; see TrialPlan for
	 * tail_ratio.  Returns false if that is impossible.  The caller zeroes *result, and resets the
	 * current memory context afterwards.
	 */
	bool (*measure_query)(CandidateSource *source, double tail_ratio, QuerySampleResult *result);
	double k; /* the whole number of rows for which the search was last sized; 0 if it was not */
	double difficulty; /* of the query, on any scale; see QuerySignals */

	/*
	 * For a partial source.  scan_group adds all rows of the selected group, and may be repeated.
	 */
	void (*scan_group)(CandidateSource *source, ReorderState *reorder);
	bool is_exhaustive; /* produce_candidates has added all rows */
};

/* If is_set, rows beyond max_distance and rows with a NULL vector cannot pass the filter. */
typedef struct DistanceThreshold
{
	bool is_set;
	bool includes_nan;
	double max_distance;
} DistanceThreshold;

/* Returns true if the row passes.  Is called at most once for each row. */
typedef bool (*FilterCallback)(void *arg, const Candidate *candidate);

/* Applies the operator to the row that has just passed.  Returns false if the result is NULL. */
typedef bool (*DistanceCallback)(void *arg, double *distance);

/* Rows per prefetch: about the number of cache misses that a core can have outstanding. */
constexpr int MAX_PREFETCH_TIDS = 16;

/* Receives the rows that will probably be filtered next. */
typedef void (*PrefetchCallback)(void *arg, const ItemPointerData *heap_tids, int count);

/* Queues some rows of posting, which is a special posting, with its bound and flags. */
typedef void (*SpecialRowCallback)(const void *arg, ReorderState *reorder,
								   const Candidate *posting);

/* The rows of the current batch that have passed the filter. */
typedef struct ResultBatch
{
	List *entries;	 /* of QueueEntry */
	double rank_sum; /* of their ranks among the source's candidates */
} ResultBatch;

struct ReorderState
{
	IndexFile *file;
	RecheckState *rechecker;

	/* Set by the consumer.  If source is NULL, queue has all remaining rows. */
	CandidateSource *source;
	FilterCallback filter;
	DistanceCallback compute_distance;
	PrefetchCallback prefetch;
	void *callback_arg;
	DistanceThreshold threshold;
	bool keeps_skipped_rows; /* for reorder_restart_order() */

	/* If set, this is called instead of queuing a whole special posting. */
	SpecialRowCallback add_special_rows;
	const void *special_row_arg;

	CandidateQueue queue;
	ResultBatch batch;
	uint64 consumed_count; /* the source's candidates processed so far */
	Candidate last_returned;
	bool added_nan_rows;
	bool added_null_rows;
	bool reached_threshold;
	bool is_exhaustive;	   /* a full scan of the index or the table has supplied the candidates */
	bool has_skipped_rows; /* that were found after a farther row had been returned */
	CandidateSorter *skipped_rows; /* those rows if keeps_skipped_rows, or NULL if there are none */
};

extern void reorder_begin_scan(ReorderState *reorder, IndexFile *file, RecheckState *recheck,
							   NullOrdering order);
extern const Candidate *reorder_get_next(ReorderState *reorder);
extern void reorder_end_scan(ReorderState *reorder);

/* For a consumer that sets the callbacks. */
extern bool reorder_fill_batch(ReorderState *reorder, int requested_count, uint64 depth);
extern int reorder_finish_batch(ReorderState *reorder);
extern const Candidate *reorder_get_next_in_batch(ReorderState *reorder);
extern void reorder_restart_order(ReorderState *reorder);
extern void reorder_replace_source(ReorderState *reorder, CandidateSorter *sorter);

/* For sources. */
extern void reorder_add_special_postings(ReorderState *reorder);

static inline void
reorder_add_candidate(ReorderState *reorder, const Candidate *candidate)
{
	candidate_queue_push(&reorder->queue, candidate);
}

/* Adds a row of a full scan to sorter, or to the queue if that is NULL.  No page may be locked. */
static inline void
reorder_add_scanned_candidate(ReorderState *reorder, CandidateSorter *sorter,
							  const Candidate *candidate)
{
	if (sorter != NULL)
	{
		candidate_sorter_put(sorter, candidate);
		return;
	}
	reorder_add_candidate(reorder, candidate);
	candidate_queue_limit_memory(&reorder->queue, reorder->file);
}

/* Takes ownership of a filled sorter.  A source may call this once. */
static inline void
reorder_add_sorter(ReorderState *reorder, CandidateSorter *sorter)
{
	reorder->is_exhaustive = true;
	candidate_queue_attach_sorter(&reorder->queue, sorter);
}

static inline bool
reorder_is_empty(const ReorderState *reorder)
{
	return candidate_queue_peek(&reorder->queue) == NULL;
}

/* Returns the least lower bound, or NaN if the queue is empty. */
static inline double
reorder_get_min_bound(const ReorderState *reorder)
{
	return reorder_is_empty(reorder) ? NAN : candidate_queue_peek(&reorder->queue)->bound.low;
}

#endif
