/*
 * tuning.h
 *		The result of calibration: the ef that an index needs for any target recall and k.
 *
 * Throughout core/tuning, ef is the search parameter that trades time for recall:
 * ef_search for a graph, and rerank_count for etar_scan.  Tuning is stored in the
 * metapage.
 */
#ifndef VSEARCH_CORE_TUNING_TUNING_H
#define VSEARCH_CORE_TUNING_TUNING_H

#include "core/tuning/miss_curve.h"

/* Number of target recalls per k in an EfTable.  Part of the disk format. */
constexpr int RECALL_GRID_SIZE = 8;

/*
 * Number of trials at a build, and for each growth by a factor of e or replacement of all rows.
 * At k = 1 and recall 0.99, they yield about 15 misses.
 */
constexpr int FULL_CALIBRATION_TRIALS = 1500;

/*
 * etar_scan is calibrated separately for this many values of rho, called levels.  A graph uses
 * level 0 for a fixed ef, and level 1 for the adjusted ef of its stopping rule.  Part of the disk
 * format.
 */
constexpr int RHO_LEVEL_COUNT = 5;

/* The required ef by k_index and recall.  The row of a k that has no trials is all zeros. */
typedef struct EfTable
{
	float values[K_GRID_SIZE][RECALL_GRID_SIZE];
} EfTable;

/* The cost of one calibration trial, or a moving average of it. */
typedef struct TrialCost
{
	double read_count;					   /* graph nodes read, or the equivalent in time */
	float head_fractions[RHO_LEVEL_COUNT]; /* etar_scan: head size / dims */
} TrialCost;

/* The input from which a scan chooses its parameters.  All zeros means uncalibrated. */
typedef struct Tuning
{
	double row_count;			 /* exact after a build or VACUUM, and estimated in between */
	double node_count;			 /* as row_count, but duplicates that share a node count once */
	double calibrated_row_count; /* row_count at the last trial */
	TrialCost trial_cost;
	EfTable ef_tables[RHO_LEVEL_COUNT];
} Tuning;

/* 1 - recall for each column of an EfTable, in descending order. */
extern const double recall_grid_miss_rates[RECALL_GRID_SIZE];

extern bool ef_table_is_valid(const EfTable *table);
extern double ef_table_get_ef(const EfTable *table, double recall, double k);
extern double tuning_compute_trial_rate(const Tuning *tuning, double index_size);

#endif
