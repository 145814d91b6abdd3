/*
 * parameters.h
 *		The parameters that determine a search's size, and its memory limit.
 */
#ifndef VSEARCH_SCAN_PARAMETERS_H
#define VSEARCH_SCAN_PARAMETERS_H

#include <math.h>

#include "miscadmin.h"

#include "core/tuning/duplicates.h"
#include "core/tuning/feedback.h"
#include "core/util/search_stats.h"

/* The k that a scan assumes if its LIMIT is unknown; 10 is the most common LIMIT. */
#define DEFAULT_SCAN_K 10

/*
 * A search may use this much memory even if work_mem is lower, because reaching the limit forces a
 * full scan of the index.
 */
#define MIN_SEARCH_MEMORY_KB (64 * 1024)

typedef struct SearchParameters
{
	int ef_search; /* 0 to derive it from target_recall */
	double target_recall;
	uint64 limit;						 /* rows expected to be fetched; 0 if unknown */
	float feedback_factors[K_GRID_SIZE]; /* from feedback, by k_index; 0 means 1 */

	/*
	 * If not 0, the source is one of this many that share a query's memory limit.  It reads only
	 * the selected group, and adds neither a sorter nor the special postings.
	 */
	int partial_source_count;

	/* Set only when a SQL function measures this scan. */
	SearchStats *stats;		   /* receives the scan's counts; may be NULL */
	bool leave_one_out;		   /* ignore the stored vector that equals the query */
	DuplicateGroup duplicates; /* with leave_one_out, rows that the search may also ignore */
	bool force_heap_rerank;	   /* override rerank_from = codes */
} SearchParameters;

/* Returns the factor by which feedback enlarges a search for k rows. */
static inline double
scan_get_factor(const SearchParameters *parameters, double k)
{
	return Max(parameters->feedback_factors[feedback_get_k_index(k)], 1);
}

/* Returns the number of nearest rows that a search must cover to return the row at rank. */
static inline double
scan_get_required_rank(const SearchParameters *parameters, uint64 rank)
{
	return (double) Max(rank, parameters->limit);
}

/* A search that has the ef for the k nearest rows is valid up to max_rank. */
typedef struct RankTarget
{
	double max_rank;
	double k;
} RankTarget;

/*
 * Returns the target of a search that must return the row at rank.  Beyond the LIMIT it covers
 * factor * rank rows, and each row is returned before a larger search could find a nearer one.
 * Each rank must then meet the target recall by itself, which the middle rank of a search for
 * twice as many rows does.
 */
static inline RankTarget
scan_compute_rank_target(const SearchParameters *parameters, uint64 rank, double factor)
{
	double max_rank = fmax((double) rank * factor, DEFAULT_SCAN_K);

	Assert(factor >= 1);
	if (rank <= parameters->limit)
		return (RankTarget) {(double) parameters->limit, (double) parameters->limit};
	return (RankTarget) {max_rank, parameters->ef_search > 0 ? max_rank : 2 * max_rank};
}

/* Returns the bytes that one search may use. */
static inline size_t
scan_get_memory_limit(void)
{
	return (size_t) Max(work_mem, MIN_SEARCH_MEMORY_KB) * 1024;
}

/* Returns the part of that limit which the candidate queue may use. */
static inline size_t
scan_get_queue_memory_limit(void)
{
	return scan_get_memory_limit() / 4;
}

#endif
