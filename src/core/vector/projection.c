/*
 * projection.c
 *		Projects vectors by signed feature hashing, or copies them if they have few dimensions.
 *
 * Stored codes depend on everything in this file, so it is part of the disk format.
 */
#include "core/vector/projection.h"

#include <float.h>
#include <math.h>

#include "core/simd/dispatch.h"
#include "core/util/containers.h"

/*
 * The most dimensions of a projection.  Hashing adds an error of 1 / sqrt(dimensions) to a cosine,
 * which for sparse vectors is then below that of an edge's sketch.  Bit strings up to the length of
 * common embeddings are not hashed.
 */
constexpr int MAX_PROJECTED_SPARSE_DIMS = 1024;
constexpr int MAX_PROJECTED_BIT_DIMS = 4096;

/*
 * A term is added to one coordinate in each of this many parts of the projection.  With one part,
 * a collision between two dominant terms would make unrelated vectors look equal.
 */
constexpr int HASH_PART_COUNT = 4;
constexpr int BITS_PER_HASH_PART = 64 / HASH_PART_COUNT;

typedef struct Projection
{
	double *sums;
	int dims;
	bool is_hashed;
} Projection;

/* For a metric that is not projected, return dims. */
int
projection_get_dims(Metric metric, int dims)
{
	VectorKind kind = metric_get_descriptor(metric)->vector_kind;
	int max_dims = kind == VECTOR_KIND_BITS ? MAX_PROJECTED_BIT_DIMS : MAX_PROJECTED_SPARSE_DIMS;

	return kind == VECTOR_KIND_DENSE || dims < max_dims ? dims : max_dims;
}

/* Return the dense metric of the projections, or metric itself if it is not projected. */
Metric
projection_get_metric(Metric metric)
{
	if (!metric_is_projected(metric))
		return metric;
	return metric_ranks_by_dot(metric) ? METRIC_IP : METRIC_L2;
}

/* Return true if the norms of projections are those of projection_compress_norm(). */
bool
projection_compresses_norms(Metric metric, int dims)
{
	return metric_ranks_by_dot(metric) && projection_get_dims(metric, dims) < dims;
}

double
projection_get_compressed_norm(const SparseVector *vector)
{
	return projection_compress_norm(edge_pack_length(sqrt(vector->squared_norm)));
}

/* Return the weight with which a value of vector enters its projection. */
double
projection_get_term_weight(Metric metric, const SparseVector *vector, float value)
{
	ProjectionKind kind = metric_get_descriptor(metric)->projection_kind;

	if (kind == PROJECTION_SQUARE_ROOTS)
		return copysign(sqrt(fabs((double) value)), value);
	return kind == PROJECTION_UNIT_NORM && vector->squared_norm > 0
			   ? value / sqrt(vector->squared_norm)
			   : value;
}

/* Return the sum of the squared weights of all terms of vector. */
double
projection_get_squared_weight(Metric metric, const SparseVector *vector)
{
	ProjectionKind kind = metric_get_descriptor(metric)->projection_kind;

	if (kind == PROJECTION_UNIT_NORM)
		return 1;
	return kind == PROJECTION_SQUARE_ROOTS ? vector->l1_norm : vector->squared_norm;
}

static void
add_term(const Projection *projection, uint32_t index, double value)
{
	uint64_t part_dims = projection->dims / HASH_PART_COUNT;
	uint64_t hash;

	if (!projection->is_hashed)
	{
		/* The vector of a calibration trial comes from disk, and may have any index. */
		projection->sums[index < (uint32_t) projection->dims ? index : 0] = value;
		return;
	}
	hash = random_next(&(uint64_t){index});
	value /= sqrt(HASH_PART_COUNT);
	for (uint64_t part = 0; part < HASH_PART_COUNT; part++, hash >>= BITS_PER_HASH_PART)
		projection->sums[part * part_dims + ((uint16_t) hash * part_dims >> BITS_PER_HASH_PART)] +=
			(hash & 1 ? -1 : 1) * value;
}

static void
add_bits(const Projection *projection, const uint8_t *bytes, int dims)
{
	for (int i = 0; i < dims; i++)
	{
		int bit = bytes[i / 8] >> (7 - i % 8) & 1;

		if (!projection->is_hashed || bit != 0)
			add_term(projection, i, bit);
	}
}

static void
add_sparse_terms(const Projection *projection, Metric metric, const SparseVector *vector)
{
	for (size_t i = 0; i < vector->term_count; i++)
		add_term(projection, vector->terms[i].index,
				 projection_get_term_weight(metric, vector, vector->terms[i].value));
}

/* Return 1 / the projection's norm, or 0 if that is zero. */
static double
compute_inverse_norm(const Projection *projection)
{
	double squared_norm = 0;

	for (int i = 0; i < projection->dims; i++)
		squared_norm += projection->sums[i] * projection->sums[i];
	return squared_norm > 0 ? 1 / sqrt(squared_norm) : 0;
}

/* Return the projection_get_dims() values of vector's projection, which the caller frees. */
float *
projection_create(Metric metric, const float *vector, int dims)
{
	const MetricDescriptor *descriptor = metric_get_descriptor(metric);
	int projected_dims = projection_get_dims(metric, dims);
	float *result = host_alloc(projected_dims * sizeof(float));

	assert(metric_is_projected(metric));
	if (descriptor->vector_kind == VECTOR_KIND_DENSE)
		return memcpy(result, vector, dims * sizeof(float));

	Projection projection = {host_alloc_zero(projected_dims * sizeof(double)), projected_dims,
							 projected_dims < dims};

	if (descriptor->vector_kind == VECTOR_KIND_BITS)
		add_bits(&projection, (const uint8_t *) vector, dims);
	else
		add_sparse_terms(&projection, metric, sparse_get_vector(vector));

	double factor = 1;

	if (descriptor->projection_kind == PROJECTION_UNIT_NORM)
		factor = compute_inverse_norm(&projection);
	else if (projection_compresses_norms(metric, dims))
		factor = compute_inverse_norm(&projection) *
				 projection_get_compressed_norm(sparse_get_vector(vector));

	/* A sum of terms can exceed the range of a float. */
	for (int i = 0; i < projected_dims; i++)
	{
		double value = projection.sums[i] * factor;

		result[i] = (float) (fabs(value) < FLT_MAX ? value : copysign(FLT_MAX, value));
	}
	host_free(projection.sums);
	return result;
}
