/*
 * test_statistics.c
 *		Tests the ef grid, quantiles, confidence intervals and least-squares regression.
 */
#include "core/tuning/ef_grid.h"
#include "core/tuning/statistics.h"
#include "unit.h"

static void
test_ef_grid(void)
{
	static const int first_efs[] = {1, 2, 3, 4, 6, 8, 11, 16, 23, 32};

	for (int ef_index = 0; ef_index < EF_GRID_SIZE; ef_index++)
	{
		int ef = ef_grid_get_ef(ef_index);

		EXPECT(ef == (ef_index < lengthof(first_efs) ? first_efs[ef_index]
													 : rint(pow(2, (ef_index + 1) / 2.0))),
			   "ef_index %d has ef %d", ef_index, ef);
		EXPECT(ef_grid_count_points(ef) == ef_index + 1, "ef %d", ef);
		EXPECT(ef_index == EF_GRID_SIZE - 1 || ef_grid_count_points(ef + 0.01) == ef_index + 2,
			   "above ef %d", ef);
	}
	EXPECT(ef_grid_count_points(0) == 1 && ef_grid_count_points(INFINITY) == EF_GRID_SIZE,
		   "minimum and maximum");
	end_test("the ef grid has two points per doubling");
}

static void
test_interpolation(void)
{
	double miss_rates[EF_GRID_SIZE];
	double costs[EF_GRID_SIZE];

	for (int ef_index = 0; ef_index < EF_GRID_SIZE; ef_index++)
	{
		miss_rates[ef_index] = 0.5 * pow(ef_grid_get_ef(ef_index), -1.5);
		costs[ef_index] = 7 * pow(ef_grid_get_ef(ef_index), 0.8);
	}
	for (int i = 0; i < 40; i++)
	{
		double ef = pow(1.3, i);

		EXPECT(
			is_close(ef_grid_find_ef(miss_rates, EF_GRID_SIZE, 0.5 * pow(ef, -1.5)) / ef, 1, 1e-9),
			"ef %g", ef);
		EXPECT(is_close(ef_grid_interpolate(costs, EF_GRID_SIZE, ef) / pow(ef, 0.8), 7, 1e-9),
			   "cost at %g", ef);
	}
	EXPECT(ef_grid_find_ef(miss_rates, EF_GRID_SIZE, 0.9) == 1, "reached at the first point");
	EXPECT(isinf(ef_grid_find_ef(miss_rates, 5, miss_rates[5])), "never reached");
	EXPECT(ef_grid_interpolate(costs, 5, 1000) == costs[4], "beyond the last point");
	EXPECT(is_close(ef_grid_find_ef((double[]){0.4, 0}, 2, 0.1), pow(2, 0.75), 1e-12),
		   "miss rate of zero");
	end_test("interpolation is exact for a power law");
}

static void
test_quantiles(void)
{
	double values[] = {40, NAN, 10, 30, NAN, 20};
	double shuffled[201];
	ConfidenceInterval interval;

	EXPECT(stats_sort_without_nans(values, lengthof(values)) == 4, "NaN is omitted");
	EXPECT(stats_compute_quantile(values, 4, 0) == 10 && stats_compute_quantile(values, 4, 1) == 40,
		   "minimum and maximum");
	EXPECT(stats_compute_quantile(values, 4, 0.5) == 25 &&
			   stats_compute_quantile(values, 4, 0.25) == 17.5,
		   "interpolated");
	EXPECT(stats_compute_quantile(values, 1, 0.5) == 10 &&
			   isnan(stats_compute_quantile(values, 0, 0.5)),
		   "one value and none");
	for (int i = 0; i < lengthof(shuffled); i++)
		shuffled[i] = i * 7 % lengthof(shuffled);
	interval = stats_compute_percentile_interval(shuffled, lengthof(shuffled));
	EXPECT(is_close(interval.low, 5, 1e-9) && is_close(interval.high, 195, 1e-9), "[%g, %g]",
		   interval.low, interval.high);
	end_test("quantiles interpolate");
}

/* Wilson's bounds are the proportions from which the mean is 1.96 standard errors away. */
static void
test_wilson_interval(void)
{
	for (int hit_count = 0; hit_count <= 50; hit_count += 5)
	{
		double mean = hit_count / 50.0;
		ConfidenceInterval interval = stats_compute_wilson_interval(mean, mean, 50, 1);

		EXPECT(is_close(mean - interval.low, 1.96 * sqrt(interval.low * (1 - interval.low) / 50),
						1e-7) &&
				   is_close(interval.high - mean,
							1.96 * sqrt(interval.high * (1 - interval.high) / 50), 1e-7),
			   "%d of 50: [%g, %g]", hit_count, interval.low, interval.high);
		EXPECT(interval.high - interval.low > 0.05, "%d of 50: interval is too narrow", hit_count);
	}
	end_test("one item per sample gives the standard Wilson interval");
}

/*
 * Returns how many of 1,000 experiments with 200 queries have an interval that covers the true
 * recall of 0.9.  All misses occur in percent_hard percent of the queries.
 */
static int
count_covering_intervals(int percent_hard)
{
	int covered_count = 0;

	for (int experiment = 0; experiment < 1000; experiment++)
	{
		double mean = 0;
		double mean_square = 0;
		ConfidenceInterval interval;

		for (int q = 0; q < 200; q++)
		{
			bool is_hard = random_below(100) < percent_hard;
			int hit_count = 10;

			for (int neighbor = 0; neighbor < 10 && is_hard; neighbor++)
				hit_count -= random_below(percent_hard) < 10;
			mean += hit_count / 10.0 / 200;
			mean_square += hit_count * hit_count / 100.0 / 200;
		}
		interval = stats_compute_wilson_interval(mean, mean_square, 200, 10);
		covered_count += interval.low <= 0.9 && 0.9 <= interval.high;
	}
	return covered_count;
}

static void
test_coverage(void)
{
	static const int percents[] = {100, 30, 10};

	for (int i = 0; i < lengthof(percents); i++)
	{
		int covered_count = count_covering_intervals(percents[i]);

		EXPECT(covered_count >= 925 && covered_count <= 975, "%d%% hard: %d", percents[i],
			   covered_count);
	}
	end_test("the interval has 95%% coverage for any correlation of the misses");
}

static void
test_regression(void)
{
	static const double plane[MAX_REGRESSION_TERMS] = {3, -2, 0.5, 1e-3};
	Regression exact = {MAX_REGRESSION_TERMS};
	Regression noisy = {2};
	LinearFit fit;

	for (int i = 0; i < 30; i++)
	{
		double x[] = {1, random_normal(), 10 + random_normal(), 100 * random_normal()};

		regression_add_point(&exact, x,
							 plane[0] + plane[1] * x[1] + plane[2] * x[2] + plane[3] * x[3]);
		regression_add_point(&exact, x, i % 2 ? NAN : INFINITY);
	}
	fit = regression_solve(&exact);
	for (int i = 0; i < MAX_REGRESSION_TERMS; i++)
		EXPECT(is_close(fit.coefficients[i], plane[i], 1e-9), "%g", fit.coefficients[i]);
	EXPECT(is_close(fit.r2, 1, 1e-9), "%g", fit.r2);
	EXPECT(is_close(regression_predict(&fit, (double[]){1, 1, 2, 1000}), 3, 1e-9), "prediction");

	/* The centered sums of xx, xy and yy are 5, 4 and 5. */
	for (int i = 0; i < 4; i++)
		regression_add_point(&noisy, (double[]){1, i}, (double[]){0, 2, 1, 3}[i]);
	fit = regression_solve(&noisy);
	EXPECT(is_close(fit.coefficients[0], 0.3, 1e-12) && is_close(fit.coefficients[1], 0.8, 1e-12) &&
			   is_close(fit.r2, 0.64, 1e-12),
		   "%g + %g x, %g", fit.coefficients[0], fit.coefficients[1], fit.r2);
	end_test("least squares finds a known plane and line");
}

static void
test_singular_regression(void)
{
	Regression constant_x = {2};
	Regression constant_y = {2};

	for (int i = 0; i < 5; i++)
	{
		EXPECT(isnan(regression_solve(&constant_x).coefficients[1]), "%d points at one x", i);
		regression_add_point(&constant_x, (double[]){1, 0.1}, i);
		regression_add_point(&constant_y, (double[]){1, i}, 0.1);
	}
	EXPECT(is_close(regression_solve(&constant_y).coefficients[1], 0, 1e-12), "no slope");
	EXPECT(isnan(regression_solve(&constant_y).r2), "r2 for constant y");
	end_test("an undetermined coefficient or r2 is NaN");
}

int
main(void)
{
	test_ef_grid();
	test_interpolation();
	test_quantiles();
	test_wilson_interval();
	test_coverage();
	test_regression();
	test_singular_regression();
	return finish_tests();
}
