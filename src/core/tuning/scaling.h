/*
 * scaling.h
 *		Fits power laws to the search cost of one graph, measured at a series of sizes.
 *
 * A distance_count is a number of nodes whose distance from the query was computed,
 * and a read_count a number of nodes read.  LID is local intrinsic dimensionality.
 */
#ifndef VSEARCH_CORE_TUNING_SCALING_H
#define VSEARCH_CORE_TUNING_SCALING_H

#include <stdint.h>

#include "core/tuning/ef_grid.h"
#include "core/tuning/statistics.h"

constexpr int MAX_SIZE_STEPS = 20;

/* One query's results at one graph size.  The arrays are indexed by ef_index. */
typedef struct QueryMeasurement
{
	float miss_rates[EF_GRID_SIZE]; /* 1 - recall */
	float distance_counts[EF_GRID_SIZE];
	float read_counts[EF_GRID_SIZE];
	float first_hit_distance_count; /* before the search read its first true neighbor */
	float lid;						/* may be NaN */
} QueryMeasurement;

/* Totals over all insertions up to some size. */
typedef struct BuildCounts
{
	double distance_count;
	double read_count;
	double write_count;
} BuildCounts;

/* The measurements at one graph size. */
typedef struct SizeStep
{
	double row_count;
	int ef_count;					/* number of grid points measured */
	QueryMeasurement *measurements; /* one per query */
	BuildCounts build_counts;
} SizeStep;

/* Each step has twice the rows of the previous one, and the same queries. */
typedef struct ScalingSeries
{
	int k;
	int query_count;
	int step_count;
	SizeStep steps[MAX_SIZE_STEPS];
} ScalingSeries;

/* A multiset of a series' queries. */
typedef struct QuerySample
{
	int *query_indexes; /* null means 0 .. count - 1 */
	int count;
} QuerySample;

/* The means of the measurements of a QuerySample, indexed by ef_index. */
typedef struct MeanCurves
{
	int ef_count;
	double miss_rates[EF_GRID_SIZE];
	double distance_counts[EF_GRID_SIZE];
	double read_counts[EF_GRID_SIZE];
} MeanCurves;

/* The ef that reaches a target recall, and the cost of a search at ef_search. */
typedef struct OperatingPoint
{
	double unclamped_ef; /* may be below k */
	double ef_search;	 /* max(unclamped_ef, k), as in an index scan */
	double distance_count;
	double read_count;
} OperatingPoint;

/* LID increases with ln(row_count) in the sparse regime, and is constant in the dense regime. */
typedef enum Regime
{
	REGIME_UNDECIDED,
	REGIME_SPARSE,
	REGIME_DENSE
} Regime;

/* ln(distance_count) = intercept + c ln(row_count), at one target recall. */
typedef struct PowerLaw
{
	double intercept;
	double c;
	double r2;
	double r2_logarithmic; /* of the alternative model, distance_count = a + b ln(row_count) */
	double ef_exponent;	   /* in unclamped_ef ~ row_count^ef_exponent */

	/* Too few steps need an ef above k, so the fit also includes those with ef_search = k. */
	bool includes_clamped_steps;
} PowerLaw;

/* The result of bootstrap resampling of the queries. */
typedef struct ScalingUncertainty
{
	ConfidenceInterval c;
	ConfidenceInterval ef_exponent;
	Regime regime;
} ScalingUncertainty;

/* distance_count ~ ef_search^beta * row_count^size_exponent */
typedef struct EfCostFit
{
	double beta;
	double size_exponent;
	double r2;
} EfCostFit;

static inline QuerySample
scaling_select_all_queries(const ScalingSeries *series)
{
	return (QuerySample) {nullptr, series->query_count};
}

extern QuerySample scaling_select_lid_quintile(const ScalingSeries *series, const SizeStep *step,
											   bool highest_lid);
extern MeanCurves scaling_average_curves(const SizeStep *step, QuerySample sample);
extern OperatingPoint scaling_find_operating_point(const MeanCurves *curves, int k, double recall);
extern OperatingPoint scaling_find_step_operating_point(const ScalingSeries *series,
														const SizeStep *step, double recall);
extern double scaling_compute_quintile_cost(const ScalingSeries *series, const SizeStep *step,
											double recall, bool highest_lid);
extern double scaling_compute_median_lid(const SizeStep *step, QuerySample sample);
extern double scaling_compute_exploration_fraction(const ScalingSeries *series,
												   const SizeStep *step, double ef);
extern double scaling_compute_untuned_recall(const ScalingSeries *series, const SizeStep *step,
											 double recall);

extern PowerLaw scaling_fit_power_law(const ScalingSeries *series, QuerySample sample,
									  double recall);
extern EfCostFit scaling_fit_ef_cost(const ScalingSeries *series);
extern ScalingUncertainty scaling_estimate_uncertainty(const ScalingSeries *series, double recall,
													   uint64_t seed);
extern const char *scaling_get_regime_name(Regime regime);

/* The smallest ef_search that reaches a target recall at row_count, and its cost. */
typedef struct EfEstimate
{
	double row_count;
	double ef_search;
	ConfidenceInterval interval; /* of ef_search */
	double distance_count;
} EfEstimate;

/* ef ~ row_count^exponent, fitted on a graph that was built from a sample of the rows. */
typedef struct EfGrowthModel
{
	int k;
	double row_count;	 /* at the sample graph's last step */
	double unclamped_ef; /* at that step */
	double exponent;
	ConfidenceInterval exponent_interval;
	EfCostFit ef_cost_fit;
} EfGrowthModel;

extern EfGrowthModel scaling_fit_ef_growth(const ScalingSeries *series, double recall,
										   uint64_t seed);
extern EfEstimate scaling_forecast_ef(const EfGrowthModel *model, const EfEstimate *current,
									  double row_count);

#endif
