/*
 * drift.c
 *		Two-sided CUSUM tests against a running mean and variance.
 */
#include "core/tuning/drift.h"

#include <math.h>

/*
 * In standard deviations.  Each value adds its deviation, limited to max_deviation and less
 * tolerated_deviation, until a sum reaches alarm_sum.
 */
typedef struct CusumTest
{
	double max_deviation;
	double tolerated_deviation;
	double alarm_sum;
} CusumTest;

/*
 * The first test detects a change of 0.3 after about 230 values, and the second one of 1.2 after
 * about 22.  Each has at most one false alarm per 500,000 independent normal values.
 */
static const CusumTest cusum_tests[CUSUM_TEST_COUNT] = {{3, 0.15, 35}, {2, 0.5, 13}};

/* Values that estimate the variance before the test begins, and values in the moving averages. */
constexpr float MIN_BASELINE_COUNT = 32;
constexpr float MAX_BASELINE_COUNT = 8192;

/* Returns true if either sum has reached the test's alarm_sum. */
static bool
add_deviation(CusumSums *sums, const CusumTest *test, double deviation)
{
	deviation = fmin(fmax(deviation, -test->max_deviation), test->max_deviation);
	sums->rise = (float) fmax(sums->rise + deviation - test->tolerated_deviation, 0);
	sums->fall = (float) fmax(sums->fall - deviation - test->tolerated_deviation, 0);
	return sums->rise >= test->alarm_sum || sums->fall >= test->alarm_sum;
}

/* Returns true if the mean has changed.  The caller must then reset detector. */
bool
drift_add_value(DriftDetector *detector, double value)
{
	bool has_changed = false;
	double difference = value - detector->mean;

	if (!isfinite(difference * difference))
		return false;
	if (detector->count >= MIN_BASELINE_COUNT)
	{
		double deviation = difference == 0 ? 0 : difference / sqrt(detector->variance);

		for (int i = 0; i < CUSUM_TEST_COUNT; i++)
			has_changed |= add_deviation(&detector->sums[i], &cusum_tests[i], deviation);
	}
	detector->count += detector->count < MAX_BASELINE_COUNT ? 1 : 0;
	detector->mean += difference / detector->count;
	detector->variance +=
		(difference * (value - detector->mean) - detector->variance) / detector->count;
	return has_changed;
}
