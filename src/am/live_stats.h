/*
 * live_stats.h
 *		The table in shared memory that holds the query counters and the feedback of each index.
 */
#ifndef VSEARCH_AM_LIVE_STATS_H
#define VSEARCH_AM_LIVE_STATS_H

#include "datatype/timestamp.h"
#include "storage/lwlock.h"
#include "utils/rel.h"

#include "core/tuning/feedback.h"
#include "core/tuning/statistics.h"

typedef struct QueryCounters
{
	int64 query_count;
	int64 sample_count;
	int64 read_count;
	int64 exact_scan_count;

	/* Sums over the queries whose miss rate was measured or could be estimated. */
	int64 measured_count;
	double miss_rate_sum;
	double estimate_error_sum; /* standard errors of the estimates, which are correlated */
	double squared_sample_sum; /* squares of the measurements, which are independent */
} QueryCounters;

/* The state for one index and target recall.  It holds no vector. */
typedef struct LiveStats
{
	QueryCounters counters;
	Feedback feedback[K_GRID_SIZE];
} LiveStats;

/* The sum of several LiveStats. */
typedef struct LiveStatsTotals
{
	QueryCounters counters;
	double max_factor;		/* 0 if no query has run */
	TimestampTz reset_time; /* 0 if never */
} LiveStatsTotals;

typedef struct RecallEstimate
{
	double recall;
	ConfidenceInterval interval;
} RecallEstimate;

extern LiveStats *live_stats_lock(Relation index, double target_recall, LWLock **lock);
extern LiveStatsTotals live_stats_sum_indexes(const List *index_oids);
extern RecallEstimate live_stats_estimate_recall(const QueryCounters *counters);
extern void live_stats_reset_counters(Oid index_oid);
extern void live_stats_reset_feedback(Oid index_oid);

#endif
