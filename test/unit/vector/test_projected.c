/*
 * test_projected.c
 *		Tests the distances, exact queries, projections and signatures of bit strings and sparse
 *		vectors, against plain loops over dense arrays.
 */
#include <string.h>

#include "core/vector/exact_query.h"
#include "core/vector/projection.h"
#include "core/vector/sparse.h"
#include "unit.h"

/*
 * The dense arrays have this many values, whose indexes in a sparse vector are INDEX_STRIDE apart.
 */
constexpr int ARRAY_DIMS = 600;
constexpr uint32_t INDEX_STRIDE = MAX_SPARSE_DIMENSIONS / ARRAY_DIMS;

/* Return an array in which each value is nonzero with the probability 1 / sparsity. */
static float *
new_sparse_array(int sparsity, double offset, double stddev)
{
	float *x = new_normal_vector(ARRAY_DIMS, offset, stddev);

	for (int i = 0; i < ARRAY_DIMS; i++)
		x[i] = random_below(sparsity) == 0 ? x[i] : 0;
	return x;
}

static float *
convert_to_sparse(const float *x)
{
	SparseVector *vector = host_alloc_zero(sparse_get_size(ARRAY_DIMS));

	for (uint32_t i = 0; i < ARRAY_DIMS; i++)
		if (x[i] != 0)
			vector->terms[vector->term_count++] = (SparseTerm){i * INDEX_STRIDE, x[i]};
	sparse_set_norms(vector);
	return host_realloc(vector, sparse_get_size(vector->term_count));
}

/* Return a sparse metric's distance, with every operation rounded to the type real. */
#define DEFINE_REFERENCE(name, real) \
	static double name(Metric metric, const float *x, const float *y) \
	{ \
		real xx = 0, xy = 0, yy = 0, l1 = 0, l2 = 0; \
\
		for (int i = 0; i < ARRAY_DIMS; i++) \
		{ \
			real difference = (real) x[i] - y[i]; \
\
			xx += (real) x[i] * x[i]; \
			xy += (real) x[i] * y[i]; \
			yy += (real) y[i] * y[i]; \
			l1 += difference < 0 ? -difference : difference; \
			l2 += difference * difference; \
		} \
		if (metric == METRIC_SPARSE_COSINE) \
			return 1 - (double) xy / sqrt((double) xx * (double) yy); \
		return metric == METRIC_SPARSE_L2 ? sqrt((double) l2) \
										  : (double) (metric == METRIC_SPARSE_IP ? -xy : l1); \
	}

DEFINE_REFERENCE(compute_precise_distance, long double)
DEFINE_REFERENCE(compute_float_distance, float)

static void
check_sparse_pair(Metric metric, const float *x, const float *y)
{
	float *query = convert_to_sparse(x);
	float *row = convert_to_sparse(y);
	ExactQuery *exact_query = exact_query_create(metric, query, MAX_SPARSE_DIMENSIONS, 1, 0);
	ExactScore exact = exact_query_score_vector(exact_query, row);
	double distance = metric_compute_distance(metric, query, row, MAX_SPARSE_DIMENSIONS);
	double expected = compute_precise_distance(metric, x, y);
	double rounded = compute_float_distance(metric, x, y);
	double norms = (double) (reference_norm(x, ARRAY_DIMS) * reference_norm(y, ARRAY_DIMS));
	double scale = metric == METRIC_SPARSE_IP ? norms : metric == METRIC_SPARSE_COSINE;

	EXPECT(isnan(expected) ? isnan(distance)
						   : is_close(distance, expected, 1e-12 * (fabs(expected) + scale)),
		   "%g, expected %g", distance, expected);
	EXPECT(isnan(exact.bound.high) || (exact.bound.low <= rounded && rounded <= exact.bound.high),
		   "%.9g is not in [%.9g, %.9g]", rounded, exact.bound.low, exact.bound.high);

	/* The bounds must also be tight, unless the operator's sums leave the range of a float. */
	if (norms > 1e-20 && norms < 1e20)
		EXPECT(exact.bound.high - exact.bound.low <=
				   1e-3 * (fabs(expected) + scale) + 1e-5 * (double) reference_norm(x, ARRAY_DIMS),
			   "[%g, %g]", exact.bound.low, exact.bound.high);
	free(exact_query);
	free(query);
	free(row);
}

static void
test_sparse_distances(Metric metric)
{
	static const double magnitudes[] = {1, 1e-3, 1e6, 1e-22, 1e-42, 1e18, 1e37};
	static const int sparsities[] = {1, 3, 30, 1000};

	for (int trial = 0; trial < 50 * lengthof(magnitudes); trial++)
	{
		double magnitude = magnitudes[trial % lengthof(magnitudes)];
		float *x = new_sparse_array(sparsities[random_below(4)], trial % 2 * magnitude, magnitude);
		float *y = new_sparse_array(sparsities[random_below(4)], trial % 2 * magnitude, magnitude);

		check_sparse_pair(metric, x, y);
		check_sparse_pair(metric, x, x);
		for (int i = 0; i < ARRAY_DIMS; i++)
			y[i] = x[i] * (float) (1 + 1e-6 * random_signed());
		check_sparse_pair(metric, x, y);
		free(x);
		free(y);
	}
	end_test("sparse %s is accurate, and its bounds contain a float sum",
			 metric_get_descriptor(metric)->name);
}

static uint8_t *
new_bit_string(int dims, int sparsity)
{
	uint8_t *bytes = host_alloc_zero(vector_kind_get_size(VECTOR_KIND_BITS, nullptr, dims));

	for (int i = 0; i < dims; i++)
		bytes[i / 8] |= (random_below(sparsity) == 0) << (7 - i % 8);
	return bytes;
}

static void
check_bit_pair(int dims, int sparsity)
{
	uint8_t *x = new_bit_string(dims, sparsity);
	uint8_t *y = new_bit_string(dims, 2);
	float *x_projection = projection_create(METRIC_HAMMING, (float *) x, dims);
	float *y_projection = projection_create(METRIC_HAMMING, (float *) y, dims);
	int projected_dims = projection_get_dims(METRIC_HAMMING, dims);
	int counts[3] = {}; /* by the number of strings that have the bit */

	for (int i = 0; i < dims; i++)
		counts[(x[i / 8] >> (7 - i % 8) & 1) + (y[i / 8] >> (7 - i % 8) & 1)]++;
	EXPECT(metric_compute_distance(METRIC_HAMMING, (float *) x, (float *) y, dims) == counts[1],
		   "%d dims", dims);
	EXPECT(metric_compute_distance(METRIC_JACCARD, (float *) x, (float *) y, dims) ==
			   (counts[2] == 0 ? 1 : 1 - (double) counts[2] / (counts[1] + counts[2])),
		   "%d dims", dims);
	EXPECT(is_close(reference_squared_l2(x_projection, 1, y_projection, 1, projected_dims),
					counts[1], projected_dims < dims ? 0.1 * counts[1] : 0),
		   "projections of %d dims", dims);
	free(x);
	free(y);
	free(x_projection);
	free(y_projection);
}

static void
test_bit_distances(void)
{
	static const int lengths[] = {1, 7, 63, 64, 65, 1000, 4096, 4097, MAX_BIT_DIMENSIONS};

	for (int i = 0; i < lengthof(lengths); i++)
		for (int sparsity = 1; sparsity <= 10000; sparsity *= 10)
			check_bit_pair(lengths[i], sparsity);
	end_test("%s: Hamming and Jaccard distances are exact", kernels->name);
}

static void
test_compressed_norms(void)
{
	int dims = projection_get_dims(METRIC_SPARSE_IP, MAX_SPARSE_DIMENSIONS);

	for (int exponent = -100; exponent <= 100; exponent++)
	{
		float *x = new_sparse_array(50, 0, ldexp(1, exponent));
		float *vector = convert_to_sparse(x);
		float *projection = projection_create(METRIC_SPARSE_IP, vector, MAX_SPARSE_DIMENSIONS);
		double expected = pow((double) reference_dot(x, x, ARRAY_DIMS), 0.05);
		double norm = sqrt((double) reference_dot(projection, projection, dims));

		EXPECT(fabs(norm - expected) <= 0.07 * expected, "norm %g, expected %g", norm, expected);
		free(x);
		free(vector);
		free(projection);
	}
	end_test("for an inner product, a hashed projection has the tenth root of its vector's norm");
}

/* The vectors have about 12 terms, which their signatures cover, and share about half of them. */
static void
test_sparse_estimates(void)
{
	constexpr int trial_count = 300;
	double projection_error = 0;
	double signature_error = 0;

	for (int trial = 0; trial < trial_count; trial++)
	{
		float *x = new_sparse_array(50, trial % 2 * 3, 1);
		float *y = new_sparse_array(100, trial % 2 * 3, 1);

		for (int i = 0; i < ARRAY_DIMS / 2; i++)
			y[i] += x[i];

		float *vectors[] = {convert_to_sparse(x), convert_to_sparse(y)};
		Metric metric = METRIC_SPARSE_COSINE;
		float *a = projection_create(metric, vectors[0], MAX_SPARSE_DIMENSIONS);
		float *b = projection_create(metric, vectors[1], MAX_SPARSE_DIMENSIONS);
		TermSignature signature = signature_create(metric, sparse_get_vector(vectors[1]));
		double cosine = 1 - compute_precise_distance(metric, x, y);
		SignatureQuery query;
		double estimate;

		signature_prepare_query(metric, sparse_get_vector(vectors[0]), &query);
		estimate = signature_estimate_dot(&query, &signature);
		signature_error += fabs(estimate - cosine) / trial_count;
		projection_error +=
			fabs((double) reference_dot(a, b, projection_get_dims(metric, MAX_SPARSE_DIMENSIONS)) -
				 cosine) /
			trial_count;
		for (void **memory = (void *[]){x, y, a, b, vectors[0], vectors[1], nullptr}; *memory;
			 memory++)
			free(*memory);
	}
	EXPECT(projection_error < 0.03, "%g", projection_error);
	EXPECT(signature_error < 0.015, "%g", signature_error);
	end_test("projections and signatures estimate the cosine of sparse vectors");
}

int
main(void)
{
	for (Metric metric = METRIC_SPARSE_L2; metric <= METRIC_SPARSE_L1; metric++)
		test_sparse_distances(metric);
	test_compressed_norms();
	test_sparse_estimates();
	run_with_each_kernel_table(test_bit_distances);
	return finish_tests();
}
