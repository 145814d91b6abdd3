/*
 * calibration.h
 *		Plans and records calibration trials, and derives from them the ef for the current size.
 *
 * The weight of a trial decays as the index changes.  In a growing index, the trials
 * are on average older than the current size, so their ef is extrapolated by a power
 * law, ef ~ node_count^exponent, whose exponent is measured as the index grows.
 * CalibrationHistory is stored in the metapage.
 */
#ifndef VSEARCH_CORE_TUNING_CALIBRATION_H
#define VSEARCH_CORE_TUNING_CALIBRATION_H

#include <stddef.h>
#include <stdint.h>

#include "core/tuning/tuning.h"
#include "core/util/containers.h"

/* A point on the curve of ef against index size.  k = 100 has too few trials to be included. */
typedef struct GrowthPoint
{
	float log_node_count; /* 0 if the point is unset */
	float log_efs[K_GRID_SIZE - 1];
} GrowthPoint;

typedef struct CalibrationHistory
{
	TrialStats stats;
	uint32_t trial_count;	 /* without decay */
	GrowthPoint older_point; /* the exponent is measured from here to the present */
	GrowthPoint newer_point; /* the next older_point */

	/* ef for user-supplied queries / ef for stored rows; all zeros if none were supplied. */
	EfTable query_ef_ratios;
} CalibrationHistory;

extern void calibration_add_trials(CalibrationHistory *history, const TrialStats *new_stats,
								   double changed_fraction);
extern void calibration_set_query_ef_ratios(CalibrationHistory *history,
											const TrialStats *query_stats);
extern TrialPlan calibration_plan_trial(const CalibrationHistory *history, int max_k_index,
										double node_count);
extern EfTable calibration_compute_ef_table(const CalibrationHistory *history, double node_count);

/* One in this many trials measures MAX_TRIAL_K, which is expensive but yields many misses. */
constexpr int MAX_K_TRIAL_PERIOD = 12;

/* Returns true if the slot that random selects has only deleted rows, which await VACUUM. */
typedef bool (*DeletedSlotCallback)(void *arg, uint64_t random);

/* The engine-independent state of a series of trials. */
typedef struct Calibrator
{
	uint64_t rng_state;
	bool has_user_queries; /* the queries are not rows, so trials exclude no duplicates of them */

	/* If not null, keeps deleted rows from becoming queries. */
	DeletedSlotCallback is_slot_deleted;
	void *callback_arg;
	int deleted_draw_count; /* the deleted rows that the last sample skipped */

	/* Private copies, updated after each trial because they determine the next trial's ef. */
	Tuning tuning;
	CalibrationHistory histories[RHO_LEVEL_COUNT];

	/* Totals of this series alone, which the caller merges into the metapage. */
	TrialStats new_stats[RHO_LEVEL_COUNT];
	int trial_count;
	size_t read_count;
} Calibrator;

/* If the slot that random selects holds a live row, makes it the trial's query and returns true. */
typedef bool (*SampleSlotCallback)(void *arg, uint64_t random);

extern bool calibrator_has_budget(const Calibrator *calibrator, int max_trials, size_t max_reads);
extern int calibrator_choose_k_count(const Calibrator *calibrator);
extern TrialPlan calibrator_plan_trial(const Calibrator *calibrator, int level, int k_count);
extern bool calibrator_sample_query(Calibrator *calibrator, SampleSlotCallback sample_slot,
									void *arg);
extern void calibrator_record_trial(Calibrator *calibrator, int level, const QueryMisses *misses,
									int k_count);
extern void calibrator_record_cost(Calibrator *calibrator, const TrialCost *cost);

#endif
