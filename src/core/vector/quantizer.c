/*
 * quantizer.c
 *		Encodes and decodes vectors, and compares distances with a code's error.
 */
#include "core/vector/quantizer.h"

#include <math.h>
#include <string.h>

/* One less than the type allows, so that rounding a scaled float cannot overflow. */
constexpr int MAX_16_BIT_VALUE = INT16_MAX - 1;

/* A stored error is this factor above the computed one, which covers its float rounding. */
constexpr float ERROR_MARGIN = 1.001F;

/*
 * The step of the optimal 15-level uniform quantizer for a normal variable, in standard
 * deviations.  It clips the largest values, and lowers a 4-bit code's error by a fifth.
 */
constexpr float OPTIMAL_4_BIT_STEP = 0.353F;

/*
 * A code's hash reads its first HASH_DIMS values, which at 16 bits are divided by
 * HASH_VALUE_DIVISOR.  More dimensions or bits would make it likelier that two duplicates differ.
 */
constexpr int HASH_DIMS = 32;
constexpr int HASH_VALUE_DIVISOR = 512;

/* Create a quantizer of plain codes, with dims values that each fit in the given bits. */
Quantizer
quantizer_create(int dims, int bits)
{
	assert(dims >= 0 && dims % KERNEL_BLOCK_SIZE == 0);
	assert(bits >= 2 && bits <= MAX_CODE_BITS);
	return (Quantizer){.dims = dims,
					   .max_value = bits == 16 ? MAX_16_BIT_VALUE : (1 << (bits - 1)) - 1,
					   .storage_bits = MAX_CODE_BITS};
}

/* Create a quantizer whose codes occupy the given bits per value.  At 16 bits they are plain. */
Quantizer
quantizer_create_packed(int dims, int bits)
{
	Quantizer quantizer = quantizer_create(dims, bits);

	assert(quantizer_supports_bits(bits));
	quantizer.storage_bits = bits;
	return quantizer;
}

static size_t
get_block_offset(const Quantizer *quantizer, int first_dimension)
{
	assert(first_dimension % KERNEL_BLOCK_SIZE == 0 && first_dimension < quantizer->dims);
	return (size_t) first_dimension * quantizer->storage_bits / 8;
}

/*
 * Return the KERNEL_BLOCK_SIZE values of code that start at first_dimension.  The result points
 * into code, or into buffer if the code is packed.
 */
static const int16_t *
read_block(const Quantizer *quantizer, const VectorCode *code, int first_dimension,
		   int16_t *restrict buffer)
{
	const int8_t *block = (const int8_t *) code + get_block_offset(quantizer, first_dimension);
	int bits = quantizer->storage_bits;

	if (!quantizer_is_packed(quantizer))
		return (const int16_t *) code + first_dimension;
	for (int j = 0; j < NIBBLE_BLOCK_BYTES; j++)
	{
		buffer[j] = (int16_t) packed_block_get_value(block, bits, 0, j);
		buffer[j + NIBBLE_BLOCK_BYTES] = (int16_t) packed_block_get_value(block, bits, 1, j);
	}
	return buffer;
}

/* Return a code's value in one dimension, in steps.  This is slow for a packed code. */
int
quantizer_get_value(const Quantizer *quantizer, const VectorCode *code, int dimension)
{
	int16_t buffer[KERNEL_BLOCK_SIZE];
	int j = dimension % KERNEL_BLOCK_SIZE;

	return read_block(quantizer, code, dimension - j, buffer)[j];
}

/* Store round(gain * x), clamped to the quantizer's range, as a packed code. */
static void
pack_values(const Quantizer *quantizer, const float *x, float gain, VectorCode *code)
{
	int16_t limit = (int16_t) quantizer->max_value;

	for (int first = 0; first < quantizer->dims; first += KERNEL_BLOCK_SIZE)
	{
		uint8_t *block = (uint8_t *) code + get_block_offset(quantizer, first);
		int16_t values[KERNEL_BLOCK_SIZE];

		kernels->quantize_vector(x + first, gain, KERNEL_BLOCK_SIZE, values);
		for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
			values[j] = (int16_t) (values[j] > limit	? limit
								   : values[j] < -limit ? -limit
														: values[j]);
		if (quantizer->storage_bits == 8)
			kernels->narrow_code(values, KERNEL_BLOCK_SIZE, (int8_t *) block);
		else
			for (int j = 0; j < NIBBLE_BLOCK_BYTES; j++)
				block[j] = (values[j] & 0x0F) | (values[j + NIBBLE_BLOCK_BYTES] & 0x0F) << 4;
	}
}

/* Return the norm of code, in steps.  The sum is exact, so all CPUs get the same result. */
static double
compute_code_norm(const Quantizer *quantizer, const VectorCode *code)
{
	int64_t squared_norm = 0;

	for (int first = 0; first < quantizer->dims; first += KERNEL_BLOCK_SIZE)
	{
		int16_t buffer[KERNEL_BLOCK_SIZE];
		const int16_t *values = read_block(quantizer, code, first, buffer);

		for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
			squared_norm += (int32_t) (values[j] * values[j]);
	}
	return sqrt((double) squared_norm);
}

/* Return 1 over the standard deviation of the coordinates that a code's range must cover. */
static float
get_inverse_deviation(const Quantizer *quantizer, const float *direction)
{
	float inverse_variance = (float) quantizer->dims;

	if (quantizer->head_dims > 0)
		inverse_variance =
			fminf(inverse_variance,
				  (float) (quantizer->head_dims /
						   kernels->compute_dot(direction, direction, quantizer->head_dims)));
	return sqrtf(inverse_variance);
}

/*
 * Write the code of the unit vector direction, and return the gain: the code approximates
 * gain * direction.  A packed code's gain makes its error orthogonal to direction, so that
 * inner products with the code are unbiased.
 */
static float
encode_direction(const Quantizer *quantizer, const float *direction, VectorCode *code)
{
	float gain = (float) quantizer->max_value / kernels->find_max_abs(direction, quantizer->dims);

	if (!quantizer_is_packed(quantizer))
	{
		kernels->quantize_vector(direction, gain, quantizer->dims, (int16_t *) code);
		return gain;
	}
	if (quantizer->storage_bits == 4)
		gain = fmaxf(gain, get_inverse_deviation(quantizer, direction) / OPTIMAL_4_BIT_STEP);
	pack_values(quantizer, direction, gain, code);
	return quantizer_compute_unscaled_dot(quantizer, direction, code);
}

/* Write the code of vector, and return its scale.  scratch must hold dims floats. */
CodeScale
quantizer_encode_vector(const Quantizer *quantizer, const TransformedVector *vector,
						VectorCode *code, float *scratch)
{
	float gain;
	float squared_error;

	assert(scratch != vector->direction || quantizer->dims == 0);
	if (vector->norm == 0)
	{
		memset(code, 0, quantizer_get_code_size(quantizer));
		return (CodeScale){};
	}
	gain = encode_direction(quantizer, vector->direction, code);
	squared_error = quantizer_subtract_code(quantizer, vector->direction, gain, code, 1, scratch);
	return (CodeScale){
		.step = vector->norm / gain,
		.norm = quantizer_is_packed(quantizer) ? (float) compute_code_norm(quantizer, code) : gain,
		.error = sqrtf(squared_error) * ERROR_MARGIN + gain * (float) TRANSFORM_ROUNDING};
}

/* Write the zero code, and return a scale whose error covers all vectors of norm up to radius. */
CodeScale
quantizer_encode_zero(const Quantizer *quantizer, double radius, VectorCode *code)
{
	memset(code, 0, quantizer_get_code_size(quantizer));
	return (CodeScale){.step = radius, .error = ERROR_MARGIN};
}

/* Reconstruct a vector from its code.  The caller allocates vector->direction. */
void
quantizer_decode_vector(const Quantizer *quantizer, const CodeScale *scale, const VectorCode *code,
						TransformedVector *vector)
{
	float inverse_norm = scale->norm > 0 ? 1 / scale->norm : 0;

	for (int first = 0; first < quantizer->dims; first += KERNEL_BLOCK_SIZE)
	{
		int16_t buffer[KERNEL_BLOCK_SIZE];
		const int16_t *values = read_block(quantizer, code, first, buffer);

		for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
			vector->direction[first + j] = (float) values[j] * inverse_norm;
	}
	vector->norm = code_get_norm(scale);
}

/* Add weight * code to sums. */
void
quantizer_add_code(const Quantizer *quantizer, const VectorCode *code, float weight, float *sums)
{
	for (int first = 0; first < quantizer->dims; first += KERNEL_BLOCK_SIZE)
	{
		int16_t buffer[KERNEL_BLOCK_SIZE];
		const int16_t *values = read_block(quantizer, code, first, buffer);

		for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
			sums[first + j] += weight * (float) values[j];
	}
}

/*
 * Return the squared L2 distance between vector and a code.  Store their difference,
 * vector - code, in residual as multiples of *residual_unit, the larger of the two norms.
 */
double
quantizer_compute_squared_l2(const Quantizer *quantizer, const TransformedVector *vector,
							 const CodeScale *scale, const VectorCode *code, float *residual,
							 double *residual_unit)
{
	double unit = vector->norm > code_get_norm(scale) ? vector->norm : code_get_norm(scale);
	double inverse_unit = unit > 0 ? 1 / unit : 0;

	assert(residual != vector->direction || quantizer->dims == 0);
	*residual_unit = unit;
	return unit * unit *
		   quantizer_subtract_code(
			   quantizer, vector->direction, (float) (vector->norm * inverse_unit), code,
			   scale->norm > 0 ? (float) (scale->step * inverse_unit) : 0, residual);
}

/* Hash the high bits of a code's first values, on which duplicates nearly always agree. */
uint64_t
quantizer_hash_code(const Quantizer *quantizer, const VectorCode *code, uint64_t seed)
{
	int16_t buffer[KERNEL_BLOCK_SIZE];
	const int16_t *values = read_block(quantizer, code, 0, buffer);
	bool is_packed = quantizer_is_packed(quantizer);
	uint64_t hash = seed;

	assert(is_packed || quantizer->max_value == MAX_16_BIT_VALUE);
	for (int i = 0; i < HASH_DIMS; i++)
		hash = hash * 1000003 + (uint8_t) (is_packed ? values[i] : values[i] / HASH_VALUE_DIVISOR);
	return hash;
}

/* Return true if step is finite and not negative, and the code's norm matches its scale. */
bool
quantizer_is_code_valid(const Quantizer *quantizer, const CodeScale *scale, const VectorCode *code)
{
	double norm = compute_code_norm(quantizer, code);

	return isfinite(scale->step) && scale->step >= 0 &&
		   (quantizer_is_packed(quantizer) ? (float) norm == scale->norm && scale->error >= 0
										   : fabs(norm - scale->norm) <= scale->error);
}

/* Return true if squared_l2 is within error_count times a code's finite quantization error. */
bool
code_is_within_error(const CodeScale *scale, double squared_l2, double error_count)
{
	double radius = error_count * scale->step * scale->error;

	return squared_l2 <= radius * radius && isfinite(scale->error);
}

/*
 * Return the duplicate radius as a fraction of the quantization error.  The radius is the
 * error that a 16-bit code of the vector would have, so coarser codes do not widen it.
 */
static double
get_duplicate_radius_fraction(const Quantizer *quantizer)
{
	assert(quantizer->max_value > 0);
	return quantizer->max_value == MAX_16_BIT_VALUE
			   ? 1
			   : (double) quantizer->max_value / MAX_16_BIT_VALUE;
}

/* Return true if squared_l2 is within radius_count times a code's duplicate radius. */
bool
quantizer_is_duplicate(const Quantizer *quantizer, const CodeScale *scale, double squared_l2,
					   double radius_count)
{
	assert(radius_count <= DUPLICATE_MAX_RADIUS);
	return code_is_within_error(scale, squared_l2,
								radius_count * get_duplicate_radius_fraction(quantizer));
}

/* Return the L2 distance from a code within which rows are merged with it. */
double
quantizer_get_merge_radius(const Quantizer *quantizer, const CodeScale *scale)
{
	return DUPLICATE_MERGE_RADIUS * get_duplicate_radius_fraction(quantizer) * scale->step *
		   scale->error;
}

/*
 * Return the length to add to the distance between a row's code and a node's, before comparing it
 * with the node's duplicate radius.  scale is the node's.
 */
double
quantizer_get_merge_error(const Quantizer *quantizer, const CodeScale *scale,
						  const CodeScale *row_scale)
{
	double row_error = row_scale->step * row_scale->error;

	return quantizer_is_packed(quantizer) ? fabs(row_error - scale->step * scale->error)
										  : row_error;
}

/*
 * Return true if a row may join the node with scale, whose code is at squared_l2 from the row's.
 * Rows with the same packed code can be far apart, but then differ in their steps or errors.
 */
bool
quantizer_should_merge(const Quantizer *quantizer, const CodeScale *scale,
					   const CodeScale *row_scale, double squared_l2)
{
	if (quantizer_is_packed(quantizer))
	{
		double distance = sqrt(squared_l2) + quantizer_get_merge_error(quantizer, scale, row_scale);

		squared_l2 = distance * distance;
	}
	return quantizer_is_duplicate(quantizer, scale, squared_l2, DUPLICATE_MERGE_RADIUS);
}

/*
 * Return an upper bound on the L2 distance from a code to its vector and, if
 * has_duplicates, to every vector that may have been merged with it.
 */
double
quantizer_bound_error(const Quantizer *quantizer, const CodeScale *scale, bool has_duplicates)
{
	double error_count = 1;

	if (has_duplicates)
		error_count = quantizer->max_value == MAX_16_BIT_VALUE
						  ? DUPLICATE_MAX_RADIUS
						  : 1 + DUPLICATE_MAX_RADIUS * get_duplicate_radius_fraction(quantizer);
	return scale->step * scale->error * error_count;
}
