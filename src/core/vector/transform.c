/*
 * transform.c
 *		Normalizes, centers and rotates vectors.
 */
#include "core/vector/transform.h"

#include <math.h>

#include "core/util/memory.h"
#include "core/vector/exact_query.h"
#include "core/vector/projection.h"

/*
 * A sketch has at most one bit per rotated dimension.  With fewer than MIN_ROTATED_DIMS bits
 * its estimates are too noisy, unless the input has at most MAX_SMALL_DIMS dimensions.
 */
constexpr int MIN_ROTATED_DIMS = 128;
constexpr int MAX_SMALL_DIMS = 32;

/* Bits per dimension of an unrotated vector's code, which is stored as one byte each. */
constexpr int UNROTATED_CODE_BITS = 8;

/*
 * The range of 1 / norm within which a squared norm, summed in floats, neither overflows
 * nor loses precision to underflow.
 */
constexpr double MIN_SCALE_FACTOR = 1e-19;
constexpr double MAX_SCALE_FACTOR = 1e15;

/* Vectors within this fraction of the center's norm of the center differ only by rounding. */
constexpr double ZERO_RADIUS_FRACTION = 64 * FLOAT_ROUNDING;

int
transform_get_rotated_dims(int dims)
{
	int padded_dims = kernels_pad_dims(dims);

	return dims > MAX_SMALL_DIMS && padded_dims < MIN_ROTATED_DIMS ? MIN_ROTATED_DIMS : padded_dims;
}

static VectorTransform
create_transform(Metric metric, int dims, const float *center, int operator_lanes,
				 Quantizer quantizer, bool is_rotated)
{
	int dense_dims = projection_get_dims(metric, dims);

	assert(dense_dims <= quantizer.dims && operator_lanes >= 0);
	return (VectorTransform){.metric = metric,
							 .dims = dims,
							 .dense_dims = dense_dims,
							 .padded_dims = quantizer.dims,
							 .is_rotated = is_rotated,
							 .quantizer = quantizer,
							 .center = center,
							 .center_norm = sqrt(kernels->compute_dot(center, center, dense_dims)),
							 .operator_lanes = operator_lanes};
}

/* center has projection_get_dims() values, and must outlive the result. */
VectorTransform
transform_create_rotated(Metric metric, int dims, int code_bits, const float *center,
						 int operator_lanes)
{
	int rotated_dims = transform_get_rotated_dims(projection_get_dims(metric, dims));

	return create_transform(metric, dims, center, operator_lanes,
							quantizer_create_packed(rotated_dims, code_bits), true);
}

/* center has dims values, and must outlive the result. */
VectorTransform
transform_create_unrotated(Metric metric, int dims, const float *center, int operator_lanes)
{
	return create_transform(metric, dims, center, operator_lanes,
							quantizer_create(kernels_pad_dims(dims), UNROTATED_CODE_BITS), false);
}

/* The entries of basis must outlive transform. */
void
transform_set_basis(VectorTransform *transform, PrincipalBasis basis)
{
	assert(basis.reflection_count == 0 ||
		   (transform->is_rotated && basis.dims == transform->padded_dims));
	transform->basis = basis;
	transform->quantizer.head_dims = basis.head_dims;
	transform->basis_rounding = basis_get_rounding(&basis);
}

/* Set vector to scale_factor * (input - center_weight * center), padded and rotated. */
static void
apply_transform(const VectorTransform *transform, const float *input, double scale_factor,
				double center_weight, TransformedVector *vector)
{
	const float *center = transform->center;
	int dims = transform->dense_dims;
	double norm = sqrt(kernels->compute_squared_l2(input, center, center_weight, dims));
	double inverse_norm = norm > 0 ? 1 / norm : 0;

	assert(dims <= transform->padded_dims);
	for (int i = 0; i < dims; i++)
		vector->direction[i] = (float) ((input[i] - center_weight * center[i]) * inverse_norm);
	for (int i = dims; i < transform->padded_dims; i++)
		vector->direction[i] = 0;
	if (transform->is_rotated)
		kernels->rotate_vector(vector->direction, transform->padded_dims);
	basis_apply(&transform->basis, vector->direction);
	vector->norm = norm * scale_factor;
}

/*
 * Transform a row's vector, and return its class.  The caller allocates vector->direction.
 * For VECTOR_ZERO_NORM, *vector is unchanged.
 */
VectorClass
transform_vector(const VectorTransform *transform, const float *input, TransformedVector *vector)
{
	double scale_factor = metric_compute_scale_factor(transform->metric, input, transform->dims);

	if (scale_factor == 0)
		return VECTOR_ZERO_NORM;
	if (metric_is_projected(transform->metric))
	{
		float *projection = projection_create(transform->metric, input, transform->dims);

		apply_transform(transform, projection, 1, 1, vector);
		host_free(projection);
	}
	else
		apply_transform(transform, input, scale_factor, 1 / scale_factor, vector);
	if (transform->operator_lanes > 0 &&
		(scale_factor > MAX_SCALE_FACTOR || scale_factor < MIN_SCALE_FACTOR))
		return VECTOR_NORM_OUT_OF_RANGE;
	return VECTOR_NORMAL;
}

/*
 * Return the result of basis_train() for rows, which are in random order.  transform must have no
 * basis yet.  Only the rows' directions count, so an outlier has no extra weight.
 */
PrincipalBasis
transform_train_basis(const VectorTransform *transform, const float *const *rows, int row_count,
					  int head_dims)
{
	size_t dims = transform->padded_dims;
	float *directions;
	PrincipalBasis basis;

	assert(transform->is_rotated && transform->basis.reflection_count == 0);
	row_count = (int) min_size(row_count, basis_get_sample_size((int) dims, head_dims, SIZE_MAX));
	if (row_count < MIN_BASIS_SAMPLE_ROWS)
		return (PrincipalBasis){};
	directions = host_alloc_zero(sizeof(float) * dims * row_count);
	for (int i = 0; i < row_count; i++)
		transform_vector(transform, rows[i],
						 &(TransformedVector){.direction = directions + i * dims});
	basis = basis_train(directions, row_count, (int) dims, head_dims);
	host_free(directions);
	return basis;
}

/*
 * An inner product query is not centered: centering only the rows changes all of its inner products
 * by the same constant, center_dot.
 */
static void
transform_dot_query(const VectorTransform *transform, const float *input, TransformedQuery *query)
{
	float *projection = nullptr;

	if (metric_is_projected(transform->metric))
		input = projection = projection_create(transform->metric, input, transform->dims);
	apply_transform(transform, input, 1, 0, &query->vector);
	query->center_dot = kernels->compute_dot(input, transform->center, transform->dense_dims);
	if (projection != nullptr)
		host_free(projection);
}

static ExactQuery *
create_exact_query(const VectorTransform *transform, Metric metric, const float *input,
				   double score_offset)
{
	if (!metric_is_projected(metric))
		return nullptr;
	return exact_query_create(metric, input, transform->dims, transform->operator_lanes,
							  score_offset);
}

/* Like transform_vector(), for a query.  transform_free_exact_query() frees what it allocates. */
VectorClass
transform_query(const VectorTransform *transform, const float *input, TransformedQuery *query)
{
	VectorClass vector_class = VECTOR_NORMAL;

	query->center_dot = 0;
	if (metric_ranks_by_dot(transform->metric))
		transform_dot_query(transform, input, query);
	else
		vector_class = transform_vector(transform, input, &query->vector);
	query->vector.exact_query =
		create_exact_query(transform, transform->metric, input, query->center_dot);
	return vector_class;
}

/* Return an exact_query for the distance that the codes of a projected metric approximate. */
ExactQuery *
transform_create_link_query(const VectorTransform *transform, const float *input)
{
	if (projection_compresses_norms(transform->metric, transform->dims))
		return exact_query_create_compressed(input, transform->dims);
	return create_exact_query(transform, metric_get_proper_distance(transform->metric), input, 0);
}

/* Like transform_query(), but for an inner product the result is a query for L2 distances. */
void
transform_row_as_query(const VectorTransform *transform, const float *input,
					   TransformedVector *vector)
{
	transform_vector(transform, input, vector);
	vector->exact_query =
		create_exact_query(transform, metric_get_proper_distance(transform->metric), input, 0);
}

void
transform_free_exact_query(TransformedVector *vector)
{
	if (vector->exact_query != nullptr)
		host_free(vector->exact_query);
	vector->exact_query = nullptr;
}

/*
 * Transform input to *vector, and return its class.  Unless that is VECTOR_ZERO_NORM, also write
 * its code and *scale.  The caller frees vector->direction with host_free().
 *
 * The step shrinks with the distance from the center, and the center may be one of a set
 * of duplicates.  So that those share a node like any other duplicates, every vector that
 * differs from the center only by rounding gets the zero code.
 */
VectorClass
transform_encode_vector(const VectorTransform *transform, const float *input,
						TransformedVector *vector, CodeScale *scale, VectorCode *code)
{
	double zero_radius = ZERO_RADIUS_FRACTION * transform->center_norm;
	float *direction = host_alloc(sizeof(float) * 2 * transform->padded_dims);
	float *scratch = direction + transform->padded_dims;
	VectorClass vector_class;

	*vector = (TransformedVector){.direction = direction};
	vector_class = transform_vector(transform, input, vector);
	if (vector_class == VECTOR_ZERO_NORM)
		return vector_class;

	*scale = vector->norm > zero_radius
				 ? quantizer_encode_vector(&transform->quantizer, vector, code, scratch)
				 : quantizer_encode_zero(&transform->quantizer, zero_radius, code);
	if (vector_class == VECTOR_NORM_OUT_OF_RANGE)
		scale->error = INFINITY;
	return vector_class;
}

/* Set vector to what transform_query() would produce for the input that a code approximates. */
void
transform_decode_query(const VectorTransform *transform, const CodeScale *scale,
					   const VectorCode *code, TransformedVector *vector)
{
	float *direction = vector->direction;
	double unit;
	float norm;

	if (!metric_ranks_by_dot(transform->metric) || transform->center_norm == 0)
	{
		quantizer_decode_vector(&transform->quantizer, scale, code, vector);
		return;
	}

	/* Add the transformed center back, in a unit that keeps the floats near 1. */
	apply_transform(transform, transform->center, 1, 0, vector);
	unit = fmax(vector->norm, code_get_norm(scale));
	for (int i = 0; i < transform->padded_dims; i++)
		direction[i] =
			(float) ((direction[i] * vector->norm +
					  quantizer_get_value(&transform->quantizer, code, i) * scale->step) /
					 unit);
	norm = (float) sqrt(kernels->compute_dot(direction, direction, transform->padded_dims));
	for (int i = 0; i < transform->padded_dims; i++)
		direction[i] /= norm > 0 ? norm : 1;
	vector->norm = unit * norm;
}
