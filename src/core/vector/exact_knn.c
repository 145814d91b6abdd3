/*
 * exact_knn.c
 *		Exact k-NN search that prunes (query, row) pairs with an int16 matrix product.
 *
 * The product gives the cosine between a query and a row, both relative to the center of
 * the queries, to within the quantization error.  That yields a lower bound on their score: the
 * squared L2 distance or negative inner product by which the metric ranks rows (see ScoreKind).
 * A pair is skipped only if the bound exceeds the k-th best score, so the result is exact.
 */
#include "core/vector/exact_knn.h"

#include <math.h>
#include <stdlib.h>

#include "core/simd/dispatch.h"
#include "core/util/containers.h"
#include "core/vector/center.h"
#include "core/vector/exact_query.h"

/* One matrix product compares this many rows and queries, so that its result fits in L1 cache. */
constexpr int BLOCK_ROWS = 128;
constexpr int QUERIES_PER_PRODUCT = 16;

/*
 * A code is a centered vector, scaled to the L2 norm CODE_NORM and rounded to int16.
 * multiply_matrices() allows a norm of 2^15, and rounding adds at most sqrt(dims) / 2.  Vectors of
 * more than MAX_ENCODED_DIMS dimensions get all-zero codes.
 */
constexpr int CODE_NORM = 32000;
constexpr int MAX_ENCODED_DIMS = 1 << 20;

/* Vectors relative to the center, as quantized directions and norms. */
typedef struct EncodedVectors
{
	int16_t *codes;
	float *norms; /* divided by ExactKnn.mean_query_norm */
} EncodedVectors;

/* A query's nearest rows so far: fewer than 2 * k, unsorted. */
typedef struct NeighborList
{
	Neighbor *neighbors;
	int count;
	double max_distance; /* no farther row is among the k nearest */
	float max_score;	 /* max_distance as a score, rounded up; see truncate_to_k() */
} NeighborList;

struct ExactKnn
{
	Metric metric;
	ScoreKind score_kind;
	QueryBatch queries;
	int k;
	NeighborList *lists;
	Neighbor *neighbor_storage; /* 2 * k elements for each of lists */

	int code_dims;
	float *center;
	double mean_query_norm; /* the queries' mean distance from the center */
	float *scratch;
	EncodedVectors encoded_queries;

	/* The rows that have been added, but not yet compared. */
	int block_capacity; /* at most BLOCK_ROWS */
	int buffered_count;
	float *vectors;
	uint64_t row_ids[BLOCK_ROWS];
	EncodedVectors encoded_rows;
	int32_t dot_products[QUERIES_PER_PRODUCT * BLOCK_ROWS];
};

static EncodedVectors
create_encoded_vectors(const ExactKnn *knn, int count)
{
	size_t padded_count =
		((size_t) count + MATRIX_TILE_SIZE - 1) / MATRIX_TILE_SIZE * MATRIX_TILE_SIZE;

	return (EncodedVectors){host_alloc_zero(padded_count * knn->code_dims * sizeof(int16_t)),
							host_alloc_zero(padded_count * sizeof(float))};
}

/*
 * Return the L2 distance from *scale_factor * vector to the center.  *scale_factor is set to
 * 1 / norm if the metric normalizes vectors (0 for a zero vector), and to 1 otherwise.
 */
static double
compute_center_distance(const ExactKnn *knn, const float *vector, double *scale_factor)
{
	int dims = knn->queries.dims;

	*scale_factor = metric_compute_scale_factor(knn->metric, vector, dims);
	return *scale_factor == 0 ? 0
							  : *scale_factor * sqrt(kernels->compute_squared_l2(
													vector, knn->center, 1 / *scale_factor, dims));
}

static void
encode_vector(const ExactKnn *knn, const float *vector, const EncodedVectors *encoded, int index)
{
	double scale_factor;
	double norm = compute_center_distance(knn, vector, &scale_factor);
	double inverse_norm = norm > 0 && knn->queries.dims <= MAX_ENCODED_DIMS ? 1 / norm : 0;

	for (int i = 0; i < knn->queries.dims; i++)
		knn->scratch[i] = (float) ((scale_factor * vector[i] - knn->center[i]) * inverse_norm);
	kernels->quantize_vector(knn->scratch, CODE_NORM, knn->code_dims,
							 encoded->codes + (size_t) index * knn->code_dims);
	encoded->norms[index] = (float) (norm / knn->mean_query_norm);
}

/* The inner product is not translation-invariant, so only SCORE_SQUARED_L2 has a nonzero center. */
static void
choose_center_and_mean_norm(ExactKnn *knn)
{
	int count =
		knn->queries.count < MAX_CENTER_SAMPLE_ROWS ? knn->queries.count : MAX_CENTER_SAMPLE_ROWS;
	const float *sample[MAX_CENTER_SAMPLE_ROWS] = {};
	double scale_factor;

	for (int i = 0; i < count; i++)
		sample[i] = query_batch_get_vector(&knn->queries, i);
	if (knn->score_kind == SCORE_SQUARED_L2)
		center_choose(knn->metric, sample, count, knn->queries.dims, knn->center);
	for (int i = 0; i < count; i++)
		knn->mean_query_norm += compute_center_distance(knn, sample[i], &scale_factor) / count;
	knn->mean_query_norm = knn->mean_query_norm > 0 ? knn->mean_query_norm : 1;
}

/* Buffer fewer rows if they have many dimensions, to bound the buffer's size. */
static int
choose_block_capacity(int dims)
{
	if (dims > MAX_ENCODED_DIMS / 16)
		return 1;
	return dims > 1024 ? 4 * MATRIX_TILE_SIZE : BLOCK_ROWS;
}

size_t
exact_knn_get_bytes_per_query(Metric metric, int dims, int k)
{
	return (metric_is_projected(metric) ? 0 : kernels_pad_dims(dims) * sizeof(int16_t)) +
		   sizeof(Neighbor) * 2 * k + sizeof(NeighborList) + sizeof(float);
}

static void
encode_queries(ExactKnn *knn)
{
	int dims = knn->queries.dims;

	knn->code_dims = kernels_pad_dims(dims);
	knn->center = host_alloc_zero(dims * sizeof(float));
	knn->block_capacity = choose_block_capacity(dims);
	knn->scratch = host_alloc_zero(knn->code_dims * sizeof(float));
	knn->vectors = host_alloc(sizeof(float) * knn->block_capacity * dims);
	knn->encoded_rows = create_encoded_vectors(knn, knn->block_capacity);
	knn->encoded_queries = create_encoded_vectors(knn, knn->queries.count);
	choose_center_and_mean_norm(knn);
	for (int q = 0; q < knn->queries.count; q++)
		encode_vector(knn, query_batch_get_vector(&knn->queries, q), &knn->encoded_queries, q);
}

/* There must be at least one query, and the arrays of queries must outlive the result. */
ExactKnn *
exact_knn_create(Metric metric, QueryBatch queries, int k)
{
	ExactKnn *knn = host_alloc(sizeof(ExactKnn));

	assert(queries.count > 0 && k > 0);
	*knn = (ExactKnn){.metric = metric,
					  .score_kind = metric_is_projected(metric)
										? SCORE_NONE
										: metric_get_descriptor(metric)->score_kind,
					  .queries = queries,
					  .k = k,
					  .lists = host_alloc(queries.count * sizeof(NeighborList)),
					  .neighbor_storage = host_alloc(sizeof(Neighbor) * 2 * k * queries.count)};
	for (int q = 0; q < queries.count; q++)
		knn->lists[q] =
			(NeighborList){knn->neighbor_storage + (size_t) q * 2 * k, 0, INFINITY, INFINITY};
	if (!metric_is_projected(metric))
		encode_queries(knn);
	return knn;
}

static int
compare_neighbors(const void *left, const void *right)
{
	const Neighbor *a = left;
	const Neighbor *b = right;

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	return (a->row_id > b->row_id) - (a->row_id < b->row_id);
}

/*
 * Sort list and, if it has k entries, keep those and update max_distance and max_score.  max_score
 * is a squared L2 distance or twice a negative inner product, divided by mean_query_norm^2.
 */
static void
truncate_to_k(const ExactKnn *knn, NeighborList *list)
{
	double score;

	qsort(list->neighbors, list->count, sizeof(Neighbor), compare_neighbors);
	if (list->count < knn->k)
		return;
	list->count = knn->k;
	list->max_distance = list->neighbors[list->count - 1].distance;
	if (knn->score_kind == SCORE_NONE)
		return;
	score = metric_get_descriptor(knn->metric)->convert_to_score(list->max_distance);
	score = (knn->score_kind == SCORE_NEGATIVE_DOT ? 2 : 1) * score / knn->mean_query_norm /
			knn->mean_query_norm;
	list->max_score = (float) (score + 1e-5 * fabs(score) + 1e-30);
}

/* Compute a query's distance to a row, and add the row if it is below max_distance. */
static void
evaluate_row(ExactKnn *knn, int query_index, const float *vector, uint64_t row_id)
{
	NeighborList *list = &knn->lists[query_index];
	double distance;

	assert(list->count < 2 * knn->k);
	if (knn->queries.excluded_row_ids != nullptr &&
		knn->queries.excluded_row_ids[query_index] == row_id)
		return;
	distance = metric_compute_distance(
		knn->metric, query_batch_get_vector(&knn->queries, query_index), vector, knn->queries.dims);
	if (!(distance < list->max_distance))
		return;
	list->neighbors[list->count++] = (Neighbor){distance, row_id};
	if (list->count == 2 * knn->k)
		truncate_to_k(knn, list);
}

static void
evaluate_pair(ExactKnn *knn, int query_index, int row_index)
{
	evaluate_row(knn, query_index, knn->vectors + (size_t) row_index * knn->queries.dims,
				 knn->row_ids[row_index]);
}

/*
 * Evaluate the buffered rows whose lower bound, computed from dot_products, does not exceed the
 * query's max_score.  A float overflow cannot skip a true neighbor: it makes the bound NaN, which
 * is not skipped, or infinite, which happens only if the score is also infinite.
 */
static void
filter_block(ExactKnn *knn, int query_index, const int32_t *dot_products)
{
	float max_rounding_error = sqrtf((float) knn->queries.dims) / 2 / CODE_NORM;
	float max_cosine_error = knn->queries.dims <= MAX_ENCODED_DIMS
								 ? max_rounding_error * (2 + max_rounding_error) + 1e-5F
								 : 2;
	float norm_weight = knn->score_kind == SCORE_NEGATIVE_DOT ? 0 : 1;
	float query_norm = knn->encoded_queries.norms[query_index];
	float max_score = knn->lists[query_index].max_score;
	const float *row_norms = knn->encoded_rows.norms;
	int row_count = knn->buffered_count;
	float lower_bounds[BLOCK_ROWS];
	int processed_count = 0;

	for (int i = 0; i < row_count; i++)
	{
		float max_cosine =
			(float) dot_products[i] * (1.0F / CODE_NORM / CODE_NORM) + max_cosine_error;

		lower_bounds[i] = norm_weight * (query_norm * query_norm + row_norms[i] * row_norms[i]) -
						  2 * query_norm * row_norms[i] * max_cosine;
		processed_count += lower_bounds[i] > max_score;
	}
	for (int i = 0; i < row_count && processed_count < row_count; i++)
		if (!(lower_bounds[i] > max_score))
		{
			evaluate_pair(knn, query_index, i);
			processed_count++;
		}
}

/* For a SCORE_NONE metric, such as L-infinity, inner products give no useful lower bound. */
static void
evaluate_all_pairs(ExactKnn *knn)
{
	for (int query_index = 0; query_index < knn->queries.count; query_index++)
	{
		host_check_interrupts();
		for (int row_index = 0; row_index < knn->buffered_count; row_index++)
			evaluate_pair(knn, query_index, row_index);
	}
	knn->buffered_count = 0;
}

/* Compare all queries with the buffered rows, and empty the buffer. */
static void
flush_block(ExactKnn *knn)
{
	if (knn->score_kind == SCORE_NONE && knn->buffered_count > 0)
		evaluate_all_pairs(knn);
	for (int first = 0; first < knn->queries.count && knn->buffered_count > 0;
		 first += QUERIES_PER_PRODUCT)
	{
		int remaining_count = knn->queries.count - first;
		int count = remaining_count < QUERIES_PER_PRODUCT ? remaining_count : QUERIES_PER_PRODUCT;

		host_check_interrupts();
		kernels->multiply_matrices(knn->encoded_queries.codes + (size_t) first * knn->code_dims,
								   count, knn->encoded_rows.codes, knn->buffered_count,
								   knn->code_dims, knn->dot_products, BLOCK_ROWS);
		for (int i = 0; i < count; i++)
			filter_block(knn, first + i, knn->dot_products + (size_t) i * BLOCK_ROWS);
	}
	knn->buffered_count = 0;
}

/* Such rows may differ in size, and are not buffered.  An ExactQuery rejects most pairs quickly. */
static void
evaluate_projected_row(ExactKnn *knn, const float *vector, uint64_t row_id)
{
	ExactQuery *row = exact_query_create(knn->metric, vector, knn->queries.dims, 0, 0);

	for (int i = 0; i < knn->queries.count; i++)
	{
		const float *query = query_batch_get_vector(&knn->queries, i);

		host_check_interrupts();
		if (exact_query_score_vector(row, query).bound.low < knn->lists[i].max_distance)
			evaluate_row(knn, i, vector, row_id);
	}
	host_free(row);
}

void
exact_knn_add_row(ExactKnn *knn, const float *vector, uint64_t row_id)
{
	int dims = knn->queries.dims;

	if (metric_is_projected(knn->metric))
	{
		evaluate_projected_row(knn, vector, row_id);
		return;
	}
	assert(knn->buffered_count < knn->block_capacity);
	memcpy(knn->vectors + (size_t) knn->buffered_count * dims, vector, dims * sizeof(float));
	knn->row_ids[knn->buffered_count] = row_id;
	if (knn->score_kind != SCORE_NONE)
		encode_vector(knn, vector, &knn->encoded_rows, knn->buffered_count);
	if (++knn->buffered_count == knn->block_capacity)
		flush_block(knn);
}

/*
 * Return a query's k nearest rows so far in ascending order of distance, and set *count,
 * which is less than k if too few rows qualify.  The result is valid until the next row is
 * added.
 */
const Neighbor *
exact_knn_get_neighbors(ExactKnn *knn, int query_index, int *count)
{
	assert(query_index >= 0 && query_index < knn->queries.count);
	flush_block(knn);
	truncate_to_k(knn, &knn->lists[query_index]);
	*count = knn->lists[query_index].count;
	return knn->lists[query_index].neighbors;
}

void
exact_knn_free(ExactKnn *knn)
{
	void *allocations[] = {knn->lists,
						   knn->neighbor_storage,
						   knn->center,
						   knn->scratch,
						   knn->vectors,
						   knn->encoded_rows.codes,
						   knn->encoded_rows.norms,
						   knn->encoded_queries.codes,
						   knn->encoded_queries.norms,
						   knn};

	for (size_t i = 0; i < sizeof(allocations) / sizeof(allocations[0]); i++)
		if (allocations[i] != nullptr)
			host_free(allocations[i]);
}
