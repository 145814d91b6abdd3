/*
 * statistics.h
 *		Quantiles, confidence intervals, regression and local intrinsic dimensionality (LID).
 */
#ifndef VSEARCH_CORE_TUNING_STATISTICS_H
#define VSEARCH_CORE_TUNING_STATISTICS_H

#include "core/vector/exact_knn.h"

/* Half-width of a 95% confidence interval, in standard errors.  All intervals are at 95%. */
constexpr double Z_SCORE_95 = 1.96;

constexpr int MAX_REGRESSION_TERMS = 4;

typedef struct ConfidenceInterval
{
	double low;
	double high;
} ConfidenceInterval;

/*
 * The sums for a linear regression of y on x[0 .. term_count - 1].  Initialize term_count and zero
 * the other fields.  For an intercept, pass a term that is always 1.
 */
typedef struct Regression
{
	int term_count;
	int point_count;
	double sum_xx[MAX_REGRESSION_TERMS][MAX_REGRESSION_TERMS];
	double sum_xy[MAX_REGRESSION_TERMS];
	double sum_y;
	double sum_yy;
} Regression;

typedef struct LinearFit
{
	int term_count;
	double coefficients[MAX_REGRESSION_TERMS];
	double r2; /* coefficient of determination */
} LinearFit;

extern int stats_sort_without_nans(double *values, int count);
extern double stats_compute_quantile(const double *sorted, int count, double fraction);
extern ConfidenceInterval stats_compute_percentile_interval(double *values, int count);
extern ConfidenceInterval stats_compute_wilson_interval(double mean, double mean_square,
														int sample_count, int items_per_sample);

extern void regression_add_point(Regression *regression, const double *x, double y);
extern LinearFit regression_solve(const Regression *regression);
extern double regression_predict(const LinearFit *fit, const double *x);

/* Neighbors per LID estimate.  The relative standard error is 1 / sqrt(k), here 10%. */
constexpr int LID_NEIGHBOR_COUNT = 100;

/* Returns the metric in which to find the neighbors.  Inner product is not a distance. */
static inline Metric
lid_get_metric(Metric metric)
{
	return metric_get_proper_distance(metric);
}

extern bool lid_is_duplicate(Metric metric, const Neighbor *neighbor);
extern double lid_estimate(Metric metric, const Neighbor *neighbors, int k);

#endif
