/*
 * statistics.c
 *		Statistical routines for the recall and scaling reports.
 */
#include "core/tuning/statistics.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "core/util/containers.h"

/* A sum of squares that cancels to below this fraction of its initial value is rounding error. */
constexpr double SINGULARITY_TOLERANCE = 1e-11;

/* A variance of proportions that does not exceed this is rounding error. */
constexpr double MIN_VARIANCE = 1e-12;

/* The cosine distance that rounding to float can cause between a vector and a multiple of it. */
constexpr double MAX_DUPLICATE_COSINE_DISTANCE = 1e-13;

/* A mean log ratio of distances up to this is float rounding error, so the distances are equal. */
constexpr double MIN_MEAN_LOG_RATIO = 1e-7;

/* Moves the values that are not NaN to the front, sorts them, and returns their number. */
int
stats_sort_without_nans(double *values, int count)
{
	int valid_count = 0;

	for (int i = 0; i < count; i++)
		if (!isnan(values[i]))
			values[valid_count++] = values[i];
	qsort(values, valid_count, sizeof(double), compare_doubles);
	return valid_count;
}

/* Interpolates linearly, like percentile_cont.  Returns NaN if count is 0. */
double
stats_compute_quantile(const double *sorted, int count, double fraction)
{
	double position = fraction * (count - 1);
	int index = (int) position;

	assert(fraction >= 0 && fraction <= 1);
	if (count == 0)
		return NAN;
	if (index == count - 1)
		return sorted[index];
	assert(sorted[index] <= sorted[index + 1]);
	return sorted[index] + (position - index) * (sorted[index + 1] - sorted[index]);
}

/* Returns the 2.5th and 97.5th percentiles of the values that are not NaN.  Reorders values. */
ConfidenceInterval
stats_compute_percentile_interval(double *values, int count)
{
	count = stats_sort_without_nans(values, count);
	return (ConfidenceInterval){stats_compute_quantile(values, count, 0.025),
								stats_compute_quantile(values, count, 0.975)};
}

/*
 * Returns the Wilson interval for the mean of sample_count proportions, each over items_per_sample
 * items, such as the recalls of queries for k neighbors.  The items of a sample are correlated, so
 * it counts as the number of independent items that would have the observed variance.
 */
ConfidenceInterval
stats_compute_wilson_interval(double mean, double mean_square, int sample_count,
							  int items_per_sample)
{
	double variance = mean_square - mean * mean;
	double effective_items =
		variance > MIN_VARIANCE ? fmin(fmax(mean * (1 - mean) / variance, 1), items_per_sample) : 1;
	double z2_over_n = Z_SCORE_95 * Z_SCORE_95 / (sample_count * effective_items);
	double half_width = sqrt(z2_over_n * mean * (1 - mean) + z2_over_n * z2_over_n / 4);

	return (ConfidenceInterval){
		fmax(fmin((mean + z2_over_n / 2 - half_width) / (1 + z2_over_n), mean), 0),
		fmin(fmax((mean + z2_over_n / 2 + half_width) / (1 + z2_over_n), mean), 1)};
}

/* Ignores the point if y is not finite. */
void
regression_add_point(Regression *regression, const double *x, double y)
{
	assert(regression->term_count >= 1 && regression->term_count <= MAX_REGRESSION_TERMS);
	if (!isfinite(y))
		return;
	for (int i = 0; i < regression->term_count; i++)
	{
		for (int j = 0; j < regression->term_count; j++)
			regression->sum_xx[i][j] += x[i] * x[j];
		regression->sum_xy[i] += x[i] * y;
	}
	regression->sum_y += y;
	regression->sum_yy += y * y;
	regression->point_count++;
}

/*
 * Diagonalizes the normal equations in system, a copy of original, by Gauss-Jordan elimination.
 * sum_xx is positive semidefinite, so pivoting is unnecessary.  Returns false if it is singular.
 */
static bool
diagonalize_system(Regression *system, const Regression *original)
{
	for (int pivot = 0; pivot < system->term_count; pivot++)
	{
		if (!(system->sum_xx[pivot][pivot] >
			  SINGULARITY_TOLERANCE * original->sum_xx[pivot][pivot]))
			return false;
		for (int row = 0; row < system->term_count; row++)
		{
			double factor =
				row == pivot ? 0 : system->sum_xx[row][pivot] / system->sum_xx[pivot][pivot];

			for (int column = 0; column < system->term_count; column++)
				system->sum_xx[row][column] -= factor * system->sum_xx[pivot][column];
			system->sum_xy[row] -= factor * system->sum_xy[pivot];
		}
	}
	return true;
}

/* The coefficients and r2 are NaN if the system is singular, and r2 is NaN if y is constant. */
LinearFit
regression_solve(const Regression *regression)
{
	Regression system = *regression;
	bool is_solved = regression->point_count >= regression->term_count &&
					 diagonalize_system(&system, regression);
	double total_squares =
		regression->sum_yy - regression->sum_y * regression->sum_y / regression->point_count;
	double residual_squares = regression->sum_yy;
	LinearFit fit = {regression->term_count};

	for (int i = 0; i < fit.term_count; i++)
	{
		fit.coefficients[i] = is_solved ? system.sum_xy[i] / system.sum_xx[i][i] : NAN;
		residual_squares -= fit.coefficients[i] * regression->sum_xy[i];
	}
	fit.r2 = is_solved && total_squares > SINGULARITY_TOLERANCE * regression->sum_yy
				 ? fmin(1 - residual_squares / total_squares, 1)
				 : NAN;
	return fit;
}

double
regression_predict(const LinearFit *fit, const double *x)
{
	double y = 0;

	for (int i = 0; i < fit->term_count; i++)
		y += fit->coefficients[i] * x[i];
	return y;
}

bool
lid_is_duplicate(Metric metric, const Neighbor *neighbor)
{
	return neighbor->distance <=
		   (metric_get_descriptor(metric)->normalizes_vectors ? MAX_DUPLICATE_COSINE_DISTANCE : 0);
}

/*
 * Returns the maximum-likelihood estimate of LID, -1 / mean(ln(r[i] / r[k - 1])), where r has the
 * distances of the k neighbors in ascending order.  Duplicates of the query are omitted.  Returns
 * NaN if the other distances are all equal.
 */
double
lid_estimate(Metric metric, const Neighbor *neighbors, int k)
{
	/* Cosine distance is half the squared L2 distance of unit vectors, so take its square root. */
	double exponent = metric_get_descriptor(metric)->normalizes_vectors ? 0.5 : 1;
	double log_ratio_sum = 0;
	int count = 0;

	for (int i = 0; i < k; i++)
		if (!lid_is_duplicate(metric, &neighbors[i]))
		{
			log_ratio_sum -= exponent * log(neighbors[i].distance / neighbors[k - 1].distance);
			count++;
		}
	return log_ratio_sum > MIN_MEAN_LOG_RATIO * count ? count / log_ratio_sum : NAN;
}
