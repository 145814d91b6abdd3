/*
 * metric.c
 *		The metric descriptors, and exact distances between dense vectors or bit strings.
 *
 * The square of any nonzero float is a normal double, so nothing here overflows or
 * underflows.  Every distance is bit-identical when its arguments are swapped: the
 * planner commutes operators, and an index must order by the value that the query returns.
 */
#include "core/vector/metric.h"

#include <math.h>

#include "core/simd/dispatch.h"
#include "core/vector/sparse.h"

/* Below this cosine distance, 1 - cos has lost a third of its digits to cancellation. */
constexpr double MIN_DIRECT_COSINE_DISTANCE = 1e-5;

static double
compute_l2_distance(const float *x, const float *y, int dims)
{
	return sqrt(kernels->compute_squared_l2(x, y, 1, dims));
}

/* Subtracting from zero, unlike negating, never returns -0. */
static double
compute_negative_dot(const float *x, const float *y, int dims)
{
	return 0 - kernels->compute_dot(x, y, dims);
}

static double
compute_cosine_distance(const float *x, const float *y, int dims)
{
	DotProducts dots = kernels->compute_dot_products(x, y, dims);
	double xx = dots.xx;
	double yy = dots.yy;
	double distance;

	if (xx == 0 || yy == 0)
		return NAN;
	distance = 1 - dots.xy / sqrt(xx * yy);
	if (distance > MIN_DIRECT_COSINE_DISTANCE)
		return fmin(distance, 2);

	/* Half the squared L2 distance between the unit vectors is equal, and does not cancel. */
	if (xx >= yy)
		return kernels->compute_squared_l2(x, y, sqrt(xx / yy), dims) / (2 * xx);
	return kernels->compute_squared_l2(y, x, sqrt(yy / xx), dims) / (2 * yy);
}

static double
compute_linf_distance(const float *x, const float *y, int dims)
{
	return kernels->compute_linf_distance(x, y, dims);
}

static double
compute_l1_distance(const float *x, const float *y, int dims)
{
	return kernels->compute_l1_distance(x, y, dims);
}

static BitCounts
count_bits(const float *x, const float *y, int dims)
{
	return kernels->count_bits((const uint64_t *) x, (const uint64_t *) y, bits_count_words(dims));
}

static double
compute_hamming_distance(const float *x, const float *y, int dims)
{
	BitCounts counts = count_bits(x, y, dims);

	return counts.in_either - counts.in_both;
}

/* As in pgvector, a string without a set bit is at distance 1 even from itself. */
static double
compute_jaccard_distance(const float *x, const float *y, int dims)
{
	BitCounts counts = count_bits(x, y, dims);

	return counts.in_both == 0 ? 1 : 1 - (double) counts.in_both / counts.in_either;
}

/* For strings with equally many set bits, this is the squared distance of their unit vectors. */
static double
convert_jaccard_to_score(double distance)
{
	return 2 * distance / (2 - distance);
}

static double
convert_l2_to_score(double distance)
{
	return distance * distance;
}

static double
use_distance_as_score(double distance)
{
	return distance;
}

static double
convert_cosine_to_score(double distance)
{
	return 2 * distance;
}

/* strategy_number is stored in pg_amop and disk_value in indexes, so neither may change. */
const MetricDescriptor metric_descriptors[METRIC_COUNT + 1] = {
	[METRIC_L2] = {.name = "l2",
				   .operator_name = "<->",
				   .strategy_number = 1,
				   .disk_value = 1,
				   .vector_kind = VECTOR_KIND_DENSE,
				   .score_kind = SCORE_SQUARED_L2,
				   .propagates_nonfinite = true,
				   .compute_distance = compute_l2_distance,
				   .convert_to_score = convert_l2_to_score},
	[METRIC_IP] = {.name = "ip",
				   .operator_name = "<#>",
				   .strategy_number = 2,
				   .disk_value = 2,
				   .vector_kind = VECTOR_KIND_DENSE,
				   .score_kind = SCORE_NEGATIVE_DOT,
				   .propagates_nonfinite = true,
				   .compute_distance = compute_negative_dot,
				   .convert_to_score = use_distance_as_score},
	[METRIC_COSINE] = {.name = "cosine",
					   .operator_name = "<=>",
					   .strategy_number = 3,
					   .disk_value = 3,
					   .vector_kind = VECTOR_KIND_DENSE,
					   .score_kind = SCORE_SQUARED_L2,
					   .normalizes_vectors = true,
					   .propagates_nonfinite = true,
					   .compute_distance = compute_cosine_distance,
					   .convert_to_score = convert_cosine_to_score},
	[METRIC_LINF] = {.name = "linf",
					 .operator_name = "<|>",
					 .strategy_number = 4,
					 .disk_value = 4,
					 .vector_kind = VECTOR_KIND_DENSE,
					 .score_kind = SCORE_NONE,
					 .is_max_over_coordinates = true,
					 .compute_distance = compute_linf_distance},
	[METRIC_L1] = {.name = "l1",
				   .operator_name = "<+>",
				   .strategy_number = 5,
				   .disk_value = 5,
				   .vector_kind = VECTOR_KIND_DENSE,
				   .score_kind = SCORE_SQUARED_L2,
				   .projection_kind = PROJECTION_LINEAR,
				   .propagates_nonfinite = true,
				   .compute_distance = compute_l1_distance,
				   .convert_to_score = convert_l2_to_score},
	[METRIC_HAMMING] = {.name = "hamming",
						.operator_name = "<~>",
						.strategy_number = 6,
						.disk_value = 6,
						.vector_kind = VECTOR_KIND_BITS,
						.score_kind = SCORE_SQUARED_L2,
						.projection_kind = PROJECTION_LINEAR,
						.compute_distance = compute_hamming_distance,
						.convert_to_score = use_distance_as_score},
	[METRIC_JACCARD] = {.name = "jaccard",
						.operator_name = "<%>",
						.strategy_number = 7,
						.disk_value = 7,
						.vector_kind = VECTOR_KIND_BITS,
						.score_kind = SCORE_SQUARED_L2,
						.projection_kind = PROJECTION_UNIT_NORM,
						.compute_distance = compute_jaccard_distance,
						.convert_to_score = convert_jaccard_to_score},
	[METRIC_SPARSE_L2] = {.name = "l2",
						  .operator_name = "<->",
						  .strategy_number = 8,
						  .disk_value = 8,
						  .vector_kind = VECTOR_KIND_SPARSE,
						  .score_kind = SCORE_SQUARED_L2,
						  .projection_kind = PROJECTION_LINEAR,
						  .compute_distance = sparse_compute_l2_distance,
						  .convert_to_score = convert_l2_to_score},
	[METRIC_SPARSE_IP] = {.name = "ip",
						  .operator_name = "<#>",
						  .strategy_number = 9,
						  .disk_value = 9,
						  .vector_kind = VECTOR_KIND_SPARSE,
						  .score_kind = SCORE_NEGATIVE_DOT,
						  .projection_kind = PROJECTION_LINEAR,
						  .compute_distance = sparse_compute_negative_dot,
						  .convert_to_score = use_distance_as_score},
	[METRIC_SPARSE_COSINE] = {.name = "cosine",
							  .operator_name = "<=>",
							  .strategy_number = 10,
							  .disk_value = 10,
							  .vector_kind = VECTOR_KIND_SPARSE,
							  .score_kind = SCORE_SQUARED_L2,
							  .projection_kind = PROJECTION_UNIT_NORM,
							  .normalizes_vectors = true,
							  .compute_distance = sparse_compute_cosine_distance,
							  .convert_to_score = convert_cosine_to_score},
	[METRIC_SPARSE_L1] = {.name = "l1",
						  .operator_name = "<+>",
						  .strategy_number = 11,
						  .disk_value = 11,
						  .vector_kind = VECTOR_KIND_SPARSE,
						  .score_kind = SCORE_SQUARED_L2,
						  .projection_kind = PROJECTION_SQUARE_ROOTS,
						  .compute_distance = sparse_compute_l1_distance,
						  .convert_to_score = use_distance_as_score},
};

/* Set *metric to the metric with this strategy number, or return false if there is none. */
bool
metric_find_by_strategy(int strategy_number, Metric *metric)
{
	for (Metric candidate = 1; candidate <= METRIC_COUNT; candidate++)
		if (metric_descriptors[candidate].strategy_number == strategy_number)
		{
			*metric = candidate;
			return true;
		}
	return false;
}

/* Set *metric to the metric that is stored as disk_value, or return false if there is none. */
bool
metric_find_by_disk_value(uint32_t disk_value, Metric *metric)
{
	for (Metric candidate = 1; candidate <= METRIC_COUNT; candidate++)
		if (metric_descriptors[candidate].disk_value == disk_value)
		{
			*metric = candidate;
			return true;
		}
	return false;
}

/* Return metric, or if that is an inner product, the L2 distance on its kind of vector. */
Metric
metric_get_proper_distance(Metric metric)
{
	if (!metric_ranks_by_dot(metric))
		return metric;
	return metric == METRIC_SPARSE_IP ? METRIC_SPARSE_L2 : METRIC_L2;
}

/*
 * Return the factor by which vector is scaled before it is centered: 1 / norm if the
 * metric normalizes vectors, and otherwise 1.  Return 0 if it cannot be normalized.
 */
double
metric_compute_scale_factor(Metric metric, const float *vector, int dims)
{
	double squared_norm;

	if (!metric_get_descriptor(metric)->normalizes_vectors)
		return 1;
	squared_norm = metric_get_descriptor(metric)->vector_kind == VECTOR_KIND_SPARSE
					   ? sparse_get_vector(vector)->squared_norm
					   : kernels->compute_dot(vector, vector, dims);
	return squared_norm > 0 ? 1 / sqrt(squared_norm) : 0;
}
