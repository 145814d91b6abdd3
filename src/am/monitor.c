/*
 * monitor.c
 *		Connects each query to its index's LiveStats.
 *
 * A query is sampled after it has returned its rows, so sampling never changes its result.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "am/live_stats.h"
#include "am/monitor.h"

typedef enum FeedbackMode
{
	FEEDBACK_OFF,
	FEEDBACK_FROZEN, /* use the factors, but do not sample */
	FEEDBACK_ON
} FeedbackMode;

/* With key columns, few queries are sampled below this fraction of the target's miss rate. */
constexpr double SLOW_SAMPLING_MISS_FRACTION = 0.7;

static int feedback_mode = FEEDBACK_ON;

void
monitor_define_settings(void)
{
	static const struct config_enum_entry modes[] = {
		{"on", FEEDBACK_ON},		 {"frozen", FEEDBACK_FROZEN},	{"off", FEEDBACK_OFF},
		{"true", FEEDBACK_ON, true}, {"false", FEEDBACK_OFF, true}, {NULL}};

	DefineCustomEnumVariable("vsearch.recall_feedback",
							 "Adjusts searches to the recall that is measured on live queries.",
							 "\"frozen\" keeps the current adjustment and samples no queries.",
							 &feedback_mode, FEEDBACK_ON, modes, PGC_USERSET, GUC_EXPLAIN, NULL,
							 NULL, NULL);
}

/* Return the key of the LiveStats: 0 if the search size is fixed, and 1 if the search is exact. */
static double
get_target_recall(const SearchParameters *parameters)
{
	return parameters->ef_search > 0 ? 0 : parameters->target_recall;
}

static bool
uses_feedback(const SearchParameters *parameters)
{
	return feedback_mode != FEEDBACK_OFF && parameters->ef_search == 0 &&
		   parameters->target_recall < 1;
}

/* Set parameters->feedback_factors, if feedback applies. */
void
monitor_load_factors(Relation index, SearchParameters *parameters)
{
	const LiveStats *stats;
	LWLock *lock;

	if (!uses_feedback(parameters) ||
		(stats = live_stats_lock(index, parameters->target_recall, &lock)) == NULL)
		return;
	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
		parameters->feedback_factors[k_index] = stats->feedback[k_index].factor;
	LWLockRelease(lock);
}

/*
 * Return true if the query's search can be sampled.  That includes one that feedback has enlarged
 * into a full scan, since only samples can lower the factor again.
 */
static bool
is_measurable(const IndexQuery *query)
{
	const CandidateSource *source = query->source;

	return source != NULL && source->measure_query != NULL && source->k > 0 &&
		   uses_feedback(&source->parameters) &&
		   (!query->reorder.is_exhaustive || scan_get_factor(&source->parameters, source->k) > 1);
}

static bool
is_exact(const IndexQuery *query)
{
	return query->reorder.is_exhaustive ||
		   get_target_recall(&query->open_index.options.search) >= 1;
}

static uint32
hash_query(const IndexQuery *query)
{
	return vector_compute_hash(engine_make_vector(&query->open_index, query->vector));
}

static void
count_estimate(QueryCounters *counters, const Feedback *feedback)
{
	if (feedback->sample_count == 0)
		return;
	counters->measured_count++;
	counters->miss_rate_sum += feedback->miss_rate;
	counters->estimate_error_sum += feedback->standard_error;
}

static void
count_measurement(QueryCounters *counters, double miss_rate)
{
	counters->measured_count++;
	counters->miss_rate_sum += miss_rate;
	counters->squared_sample_sum += miss_rate * miss_rate;
}

/* Measure the query's recall, and record it.  No lock may be held. */
static void
sample_query(const IndexQuery *query, double tail_ratio)
{
	CandidateSource *source = query->source;
	double target_recall = source->parameters.target_recall;
	int k_index = feedback_get_k_index(source->k);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch sample", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(context);
	QuerySampleResult sample = {};
	bool is_measured = source->measure_query(source, tail_ratio, &sample);
	LiveStats *stats;
	LWLock *lock;

	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
	if (!is_measured ||
		(stats = live_stats_lock(query->recheck.index, target_recall, &lock)) == NULL)
		return;
	stats->counters.sample_count++;
	stats->counters.read_count += (int64) sample.read_count;
	count_measurement(
		&stats->counters,
		feedback_get_miss_rate(&sample.misses, scan_get_factor(&source->parameters, source->k)));
	feedback_add_sample(&stats->feedback[k_index], &sample, k_index, target_recall);
	LWLockRelease(lock);
}

/* Record a query that is ending, and sample it if that is due.  Its index must still be open. */
void
monitor_record_query(const IndexQuery *query)
{
	const CandidateSource *source = query->source;
	uint32 hash = is_measurable(query) ? hash_query(query) : 0;
	bool must_sample = false;
	double tail_ratio = 0;
	LWLock *lock;
	LiveStats *stats;

	/* A client can close a portal in an aborted subtransaction, which allows only cleanup. */
	if (!IsTransactionState())
		return;
	stats = live_stats_lock(query->recheck.index,
							get_target_recall(&query->open_index.options.search), &lock);
	if (stats == NULL)
		return;
	stats->counters.query_count++;
	stats->counters.read_count += source != NULL ? (int64) source->read_count : 0;
	stats->counters.exact_scan_count += query->reorder.is_exhaustive;
	if (is_measurable(query))
	{
		Feedback *feedback = &stats->feedback[feedback_get_k_index(source->k)];
		QuerySignals signals = {source->difficulty, query->reorder.last_returned.bound.low, hash,
								query->open_index.storage.meta.tuning.row_count};

		if (file_has_keys(&query->open_index.storage.file))
			signals.slow_sampling_miss_rate =
				SLOW_SAMPLING_MISS_FRACTION * (1 - source->parameters.target_recall);
		must_sample = feedback_mode == FEEDBACK_ON && feedback_add_query(feedback, signals);
		if (must_sample)
			tail_ratio = feedback_estimate_tail_ratio(feedback);
		else
			count_estimate(&stats->counters, feedback);
	}
	else if (is_exact(query))
		count_measurement(&stats->counters, 0);
	LWLockRelease(lock);
	if (must_sample)
		sample_query(query, tail_ratio);
}
