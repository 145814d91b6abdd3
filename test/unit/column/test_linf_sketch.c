/*
 * test_linf_sketch.c
 *		Tests that the min-max sketch gives a lower bound on the distance, and where it is tight.
 */
#include "core/column/linf_sketch.h"
#include "unit.h"

/* Up to this many dimensions, the sketch is the vector itself. */
constexpr int MAX_UNCHANGED_DIMS = 504;

static const int all_dims[] = {1, 17, MAX_UNCHANGED_DIMS, MAX_UNCHANGED_DIMS + 1, 630, 1001, 5000};

static void *
create_sketch(const float *vector, int dims)
{
	void *sketch = host_alloc(minmax_sketch_get_size(dims));

	minmax_sketch_build(vector, dims, sketch);
	return sketch;
}

static double
compute_bound(const float *row, const float *query, int dims)
{
	void *sketch = create_sketch(row, dims);
	void *query_sketch = create_sketch(query, dims);
	double bound = minmax_sketch_bound_distance(sketch, query, query_sketch, dims);

	free(sketch);
	free(query_sketch);
	return bound;
}

static void
check_bound(const float *row, const float *query, int dims)
{
	double bound = compute_bound(row, query, dims);
	double distance = reference_linf_distance(row, query, dims);

	EXPECT(dims <= MAX_UNCHANGED_DIMS ? bound == distance : bound >= 0 && bound <= distance,
		   "%a for %a in %d dims", bound, distance, dims);
}

static void
check_random_vectors(int dims)
{
	for (int trial = 0; trial < 60; trial++)
	{
		double stddev = ldexp(1, random_below(274) - 149);
		float *row = new_normal_vector(dims, stddev * (trial % 3), stddev);
		float *query = new_normal_vector(dims, 0, trial % 2 ? stddev : 1);

		check_bound(row, query, dims);
		check_bound(row, row, dims);

		/* A rotated copy has the row's extreme values at different coordinates. */
		for (int j = 0; j < dims; j++)
			query[j] = row[(j + 1) % dims];
		check_bound(row, query, dims);
		free(row);
		free(query);
	}
}

/* The bound is exact for a single spike in either vector, at any position within a range. */
static void
check_spikes(int dims)
{
	float *constant = new_normal_vector(dims, -1e38, 0);
	float *spiked = new_normal_vector(dims, -1e38, 0);

	for (int j = 0; j < dims; j += dims > 1001 ? 7 : 1)
	{
		double distance;

		spiked[j] = j % 2 ? FLT_MAX : -FLT_MAX;
		distance = fabs((double) spiked[j] - constant[j]);
		EXPECT(compute_bound(spiked, constant, dims) == distance, "spike in the row at %d of %d", j,
			   dims);
		EXPECT(compute_bound(constant, spiked, dims) == distance, "spike in the query at %d of %d",
			   j, dims);
		spiked[j] = constant[j];
	}
	free(constant);
	free(spiked);
}

static void
test_bounds(void)
{
	for (int d = 0; d < lengthof(all_dims); d++)
		check_random_vectors(all_dims[d]);
	end_test("%s: a sketch gives a lower bound on the distance", kernels->name);
	for (int d = 0; d < lengthof(all_dims); d++)
		check_spikes(all_dims[d]);
	end_test("%s: the bound is exact for a single spike", kernels->name);
}

static void
test_corruption(void)
{
	float *query = new_normal_vector(1000, 0, 1);
	void *query_sketch = create_sketch(query, 1000);
	void *corrupt_sketch = host_alloc(minmax_sketch_get_size(1000));

	EXPECT(isnan(minmax_sketch_bound_distance(corrupt_sketch, query, query_sketch, 1000)),
		   "corrupt sketch");
	end_test("a coordinate out of range gives NaN");
	free(query);
	free(query_sketch);
	free(corrupt_sketch);
}

int
main(void)
{
	run_with_each_kernel_table(test_bounds);
	test_corruption();
	return finish_tests();
}
