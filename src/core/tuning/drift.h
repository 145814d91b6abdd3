/*
 * drift.h
 *		Detects a lasting change in the mean of a sequence, by Page's cumulative sum (CUSUM) test.
 */
#ifndef VSEARCH_CORE_TUNING_DRIFT_H
#define VSEARCH_CORE_TUNING_DRIFT_H

/* One test is for small changes, and one detects large ones sooner. */
constexpr int CUSUM_TEST_COUNT = 2;

/* The cumulative increase and decrease, in standard deviations. */
typedef struct CusumSums
{
	float rise;
	float fall;
} CusumSums;

/* All zeros is the initial state. */
typedef struct DriftDetector
{
	double mean;
	double variance;
	float count; /* of the values in mean and variance */
	CusumSums sums[CUSUM_TEST_COUNT];
} DriftDetector;

[[nodiscard]] extern bool drift_add_value(DriftDetector *detector, double value);

#endif
