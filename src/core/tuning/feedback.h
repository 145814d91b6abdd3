/*
 * feedback.h
 *		Adjusts the size of searches to the recall that is measured on a sample of live queries.
 *
 * Calibration gives the search size for queries that resemble the rows.  Feedback multiplies it by
 * a factor of at least 1, so no workload can lower the recall of such queries.
 *
 * A Feedback is either learning or converged.  While learning, it samples every query until it
 * knows their recall precisely.  Once converged it samples few, and watches two signals that every
 * query yields at no cost.  If either changes, it discards its samples and learns again.
 */
#ifndef VSEARCH_CORE_TUNING_FEEDBACK_H
#define VSEARCH_CORE_TUNING_FEEDBACK_H

#include <stddef.h>
#include <stdint.h>

#include "core/tuning/drift.h"
#include "core/tuning/miss_curve.h"

/* Samples are recorded on the ef grid, where ef stands for the factor ef / FEEDBACK_GRID_UNIT. */
constexpr double FEEDBACK_GRID_UNIT = 16;

/*
 * Above this factor, which is on the grid, a graph search also probes other clusters.  That costs
 * about 250 reads and makes the miss rate drop, so no factor is interpolated up to the next point.
 */
constexpr double MIN_PROBING_FACTOR = 16;

/* Bounds what one client's queries can cost the others. */
constexpr double MAX_FEEDBACK_FACTOR = 1024;

/* A sample measures factors up to this multiple of the current one, and extrapolates the rest. */
constexpr double MAX_MEASURED_FACTOR_RATIO = 3;

typedef struct QuerySampleResult
{
	QueryMisses misses; /* by factor */
	size_t read_count;
	bool is_discontinuous; /* the misses between two grid points cannot be interpolated */

	/* Neighbors per k that were found in the last two doublings of ef, or 0 if unknown. */
	double previous_hit_rate;
	double last_hit_rate;
} QuerySampleResult;

/* The properties of a query that show a change of the workload.  The doubles may be NaN. */
typedef struct QuerySignals
{
	double difficulty; /* the engine's measure, at the current factor */
	double last_distance;
	uint32_t hash;	  /* of the vector, to recognize a repeated query */
	double row_count; /* of the index */

	/* If not 0, learning is slow while the miss rate is below this.  See SLOW_SAMPLE_INTERVAL. */
	double slow_sampling_miss_rate;
} QuerySignals;

/* The state for the queries of one index, target recall and k_index.  It starts as all zeros. */
typedef struct Feedback
{
	TrialSums samples;		/* since learning began, decayed */
	float previous_hit_sum; /* of the samples' hit rates, decayed likewise */
	float last_hit_sum;
	uint32_t sample_count; /* since learning began */
	uint32_t query_count;  /* wraps around */
	uint32_t sample_debt;  /* samples taken while learning, less one per SAMPLE_INTERVAL queries */
	uint32_t last_hash;
	float row_count; /* when learning began; 0 before the first query */
	bool is_converged;
	bool is_discontinuous; /* as in the samples; the factor is then a grid point */

	float factor;		  /* 0 means 1 */
	float miss_rate;	  /* estimated at factor; valid if sample_count > 0 */
	float standard_error; /* of miss_rate */

	DriftDetector difficulty_drift;
	DriftDetector distance_drift;
	DriftDetector miss_rate_drift; /* of the samples, for a change that neither signal shows */
} Feedback;

/* Returns the k_index whose k is nearest to k on a logarithmic scale. */
static inline int
feedback_get_k_index(double k)
{
	return k < 4 ? 0 : k < 32 ? 1 : 2;
}

static inline double
feedback_get_factor(const Feedback *feedback)
{
	return feedback->factor > 1 ? feedback->factor : 1;
}

extern double feedback_get_miss_rate(const QueryMisses *misses, double factor);
extern double feedback_estimate_tail_ratio(const Feedback *feedback);
extern void feedback_restart_learning(Feedback *feedback);
[[nodiscard]] extern bool feedback_add_query(Feedback *feedback, QuerySignals signals);
extern void feedback_add_sample(Feedback *feedback, const QuerySampleResult *result, int k_index,
								double target_recall);

#endif
