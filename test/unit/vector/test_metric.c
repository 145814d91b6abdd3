/*
 * test_metric.c
 *		Tests exact distances over the whole range of float, and the metric descriptors.
 */
#include "unit.h"

static const int all_dims[] = {1, 2, 3, 15, 16, 17, 100, 769};

static void
check_pair(Metric metric, const float *x, const float *y, int dims)
{
	double actual = metric_compute_distance(metric, x, y, dims);
	double swapped = metric_compute_distance(metric, y, x, dims);
	long double x_norm = reference_norm(x, dims);
	long double y_norm = reference_norm(y, dims);
	long double rounding = (dims + 8) * DBL_EPSILON;
	long double expected;
	long double tolerance;

	if (metric == METRIC_COSINE && x_norm * y_norm == 0)
	{
		EXPECT(isnan(actual) && isnan(swapped), "%a and %a", actual, swapped);
		return;
	}
	if (metric == METRIC_L2)
	{
		expected = sqrtl(reference_squared_l2(x, 1, y, 1, dims));
		tolerance = rounding * expected;
	}
	else if (metric == METRIC_LINF)
	{
		expected = reference_linf_distance(x, y, dims);
		tolerance = 0;
	}
	else if (metric == METRIC_L1)
	{
		expected = 0;
		for (int i = 0; i < dims; i++)
			expected += fabsl((long double) x[i] - y[i]);
		tolerance = rounding * expected;
	}
	else if (metric == METRIC_IP)
	{
		expected = -reference_dot(x, y, dims);
		tolerance = rounding * x_norm * y_norm;
	}
	else
	{
		/* The result for a small angle must keep the digits that 1 - cos would lose. */
		expected = reference_squared_l2(x, 1 / x_norm, y, 1 / y_norm, dims) / 2;
		tolerance = expected < 1e-6 ? rounding * (sqrtl(expected) + rounding) : rounding;
		EXPECT(actual >= 0 && actual <= 2, "%a", actual);
	}
	EXPECT(is_close(actual, expected, tolerance), "%a, expected %La, %d dims", actual, expected,
		   dims);
	EXPECT(actual == swapped && !signbit(actual) == !signbit(swapped), "%a and %a in %d dims",
		   actual, swapped, dims);
	EXPECT(actual != 0 || !signbit(actual), "%d dims", dims);
}

/* Return a power of two with a uniform exponent. */
static double
random_magnitude(void)
{
	return ldexp(1, random_below(276) - 150);
}

static void
check_dims(Metric metric, int dims)
{
	float *x = NEW(float, dims);
	float *y = NEW(float, dims);

	for (int trial = 0; trial < 4 + 1000 / dims; trial++)
	{
		double stddev = random_magnitude();

		fill_normal(x, dims, 0, stddev);
		fill_normal(y, dims, 0, trial % 2 ? stddev : random_magnitude());
		check_pair(metric, x, y, dims);

		for (int i = 0; i < dims; i++)
			y[i] = x[i] * (trial % 2 ? 0.7F : -1);
		check_pair(metric, x, y, dims);

		/* The vectors are nearly parallel, and have equal norms. */
		fill_normal(x, dims, stddev, stddev * 1e-4);
		for (int i = 0; i < dims; i++)
			y[i] = x[dims - 1 - i];
		check_pair(metric, x, y, dims);

		for (int i = 0; i < dims; i++)
			fill_normal(&x[i], 1, 0, random_magnitude());
		check_pair(metric, x, y, dims);
		check_pair(metric, x, x, dims);
	}
	for (int i = 0; i < 25; i++)
	{
		static const float extremes[] = {0, FLT_TRUE_MIN, -FLT_MIN, FLT_MAX, -FLT_MAX};

		fill_normal(x, dims, extremes[i / 5], 0);
		fill_normal(y, dims, extremes[i % 5], 0);
		check_pair(metric, x, y, dims);
	}
	free(x);
	free(y);
}

static void
test_distances(void)
{
	for (Metric metric = METRIC_L2; metric <= LAST_DENSE_METRIC; metric++)
	{
		for (int d = 0; d < lengthof(all_dims); d++)
			check_dims(metric, all_dims[d]);
		end_test("%s: %s is accurate, and exactly symmetric", kernels->name, metric_names[metric]);
	}
}

/* Existing indexes and operator classes depend on these numbers. */
static void
test_stored_numbers(void)
{
	static const char *const operators[] = {nullptr, "<->", "<#>", "<=>", "<|>", "<+>",	 "<~>",
											"<%>",	 "<->", "<#>", "<=>", "<+>", nullptr};

	for (int number = 0; number < lengthof(operators); number++)
	{
		Metric by_strategy = METRIC_L2;
		Metric by_disk_value = METRIC_L2;
		bool is_valid = operators[number] != nullptr;

		EXPECT(metric_find_by_strategy(number, &by_strategy) == is_valid, "%d", number);
		EXPECT(metric_find_by_disk_value(number, &by_disk_value) == is_valid, "%d", number);
		EXPECT(by_strategy == by_disk_value, "%d", number);
		if (is_valid)
			EXPECT(strcmp(metric_get_operator_name(by_strategy), operators[number]) == 0, "%d",
				   number);
	}
	end_test("strategy numbers and disk values map to their metrics");
}

static void
test_descriptor(Metric metric)
{
	const MetricDescriptor *descriptor = metric_get_descriptor(metric);
	float x[] = {3, 4};
	float y[] = {12, 5};
	long double x_scale = descriptor->normalizes_vectors ? 1 / 5.0L : 1;
	long double y_scale = descriptor->normalizes_vectors ? 1 / 13.0L : 1;
	double distance = metric_compute_distance(metric, x, y, 2);

	if (descriptor->score_kind != SCORE_NONE && !metric_is_projected(metric))
		EXPECT(is_close(descriptor->convert_to_score(distance),
						metric_ranks_by_dot(metric)
							? -56
							: reference_squared_l2(x, x_scale, y, y_scale, 2),
						1e-12),
			   "distance %g", distance);
	EXPECT(is_close(metric_compute_scale_factor(metric, x, 2), x_scale, 1e-15), "scale factor");

	x[0] = NAN;
	distance = metric_compute_distance(metric, x, y, 2);
	EXPECT(!isfinite(distance) == descriptor->propagates_nonfinite, "%g from NaN", distance);
	end_test("the descriptor of %s matches its distance", metric_names[metric]);
}

int
main(void)
{
	test_stored_numbers();
	for (Metric metric = METRIC_L2; metric <= LAST_DENSE_METRIC; metric++)
		test_descriptor(metric);
	run_with_each_kernel_table(test_distances);
	return finish_tests();
}
