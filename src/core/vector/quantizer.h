/*
 * quantizer.h
 *		Scalar quantization of transformed vectors, and arithmetic on the resulting codes.
 *
 * A code has one signed integer per dimension, and a CodeScale.  Only this module knows
 * the type of those integers; other modules allocate quantizer_get_code_size() bytes and
 * pass a VectorCode pointer.  A code's prefix is a valid code of fewer dimensions.
 *
 * A plain code has 16 bits of storage per value, whatever the range of its values.  A packed
 * code has 8 or 4, and its error is too large to order the nearest rows.
 */
#ifndef VSEARCH_CORE_VECTOR_QUANTIZER_H
#define VSEARCH_CORE_VECTOR_QUANTIZER_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>

#include "core/simd/dispatch.h"
#include "core/vector/metric.h"
#include "core/vector/vector.h"

/* The largest relative error of one float operation. */
constexpr double FLOAT_ROUNDING = FLT_EPSILON / 2.0;

/*
 * How far rounding can move a transformed vector, as a fraction of its norm: five Hadamard
 * transforms of at most 13 butterflies and 5 scalings, the conversion, and the residual.
 */
constexpr double TRANSFORM_ROUNDING = 100 * FLOAT_ROUNDING;

/* Bits per dimension of the most precise codes, and of the storage of a plain code. */
constexpr int MAX_CODE_BITS = 16;

/* Bits per dimension of the smallest packed codes.  With fewer, a graph search is much slower. */
constexpr int MIN_CODE_BITS = 4;

/*
 * Rows that are almost equal share a graph node.  In units of the node's duplicate radius,
 * a row is merged if it is within DUPLICATE_MERGE_RADIUS of the node's code, and distance
 * bounds assume DUPLICATE_MAX_RADIUS.  The difference allows for the error of the row's
 * own code, and for another CPU's rounding.  With packed codes, the radius is far below the
 * error, and applies to the differences between the two rows' codes and between their errors.
 */
constexpr int DUPLICATE_MERGE_RADIUS = 2;
constexpr int DUPLICATE_MAX_RADIUS = 3;

typedef struct VectorCode VectorCode;

/* Stored with each code.  The vector is within step * error of step * code. */
typedef struct CodeScale
{
	double step;
	float norm;	 /* of the vector, in steps; if the code is packed, of the code */
	float error; /* in steps; infinite if the operator's value for the row has no bound */
} CodeScale;

static_assert(sizeof(CodeScale) == 16);
static_assert(offsetof(CodeScale, step) == 0);
static_assert(offsetof(CodeScale, norm) == 8);
static_assert(offsetof(CodeScale, error) == 12);

typedef struct Quantizer
{
	int dims;		  /* a multiple of KERNEL_BLOCK_SIZE */
	int max_value;	  /* the largest absolute value in a code */
	int storage_bits; /* per value */
	int head_dims;	  /* if not 0, this many first dimensions have the greatest variance */
} Quantizer;

extern Quantizer quantizer_create(int dims, int bits);
extern Quantizer quantizer_create_packed(int dims, int bits);

extern CodeScale quantizer_encode_vector(const Quantizer *quantizer,
										 const TransformedVector *vector, VectorCode *code,
										 float *scratch);
extern CodeScale quantizer_encode_zero(const Quantizer *quantizer, double radius, VectorCode *code);
extern void quantizer_decode_vector(const Quantizer *quantizer, const CodeScale *scale,
									const VectorCode *code, TransformedVector *vector);
extern int quantizer_get_value(const Quantizer *quantizer, const VectorCode *code, int dimension);
extern void quantizer_add_code(const Quantizer *quantizer, const VectorCode *code, float weight,
							   float *sums);

extern double quantizer_compute_squared_l2(const Quantizer *quantizer,
										   const TransformedVector *vector, const CodeScale *scale,
										   const VectorCode *code, float *residual,
										   double *residual_unit);

extern uint64_t quantizer_hash_code(const Quantizer *quantizer, const VectorCode *code,
									uint64_t seed);
extern bool quantizer_is_code_valid(const Quantizer *quantizer, const CodeScale *scale,
									const VectorCode *code);
extern bool quantizer_is_duplicate(const Quantizer *quantizer, const CodeScale *scale,
								   double squared_l2, double radius_count);
extern double quantizer_get_merge_radius(const Quantizer *quantizer, const CodeScale *scale);
extern double quantizer_get_merge_error(const Quantizer *quantizer, const CodeScale *scale,
										const CodeScale *row_scale);
extern bool quantizer_should_merge(const Quantizer *quantizer, const CodeScale *scale,
								   const CodeScale *row_scale, double squared_l2);
extern double quantizer_bound_error(const Quantizer *quantizer, const CodeScale *scale,
									bool has_duplicates);
extern bool code_is_within_error(const CodeScale *scale, double squared_l2, double error_count);

static inline double
code_get_norm(const CodeScale *scale)
{
	return scale->step * scale->norm;
}

/* Return true if quantizer_create_packed() accepts bits. */
static inline bool
quantizer_supports_bits(int64_t bits)
{
	return bits == MIN_CODE_BITS || bits == 8 || bits == MAX_CODE_BITS;
}

static inline bool
quantizer_is_packed(const Quantizer *quantizer)
{
	return quantizer->storage_bits < MAX_CODE_BITS;
}

static inline size_t
quantizer_get_code_size(const Quantizer *quantizer)
{
	return (size_t) quantizer->dims * quantizer->storage_bits / 8;
}

/* Return a plain code's value in one dimension, in steps. */
static inline int
code_get_value(const VectorCode *code, size_t dimension)
{
	return ((const int16_t *) code)[dimension];
}

/* Return the quantizer that reads only the first dims dimensions of each code. */
static inline Quantizer
quantizer_truncate(const Quantizer *quantizer, int dims)
{
	assert(dims <= quantizer->dims && dims % KERNEL_BLOCK_SIZE == 0);
	return (Quantizer) {dims, quantizer->max_value, quantizer->storage_bits};
}

/* Round x to a plain code, with max_abs mapped to max_value.  max_abs 0 gives a zero code. */
static inline void
quantizer_round_values(const Quantizer *quantizer, const float *x, float max_abs, VectorCode *code)
{
	assert(!quantizer_is_packed(quantizer));
	kernels->quantize_vector(x, max_abs > 0 ? (float) quantizer->max_value / max_abs : 0,
							 quantizer->dims, (int16_t *) code);
}

/* Store count values of a plain 8-bit code, from dimension first, as one byte each. */
static inline void
quantizer_pack_code([[maybe_unused]] const Quantizer *quantizer, const VectorCode *code,
					size_t first, size_t count, int8_t *bytes)
{
	assert(quantizer->max_value <= INT8_MAX && first + count <= (size_t) quantizer->dims);
	kernels->narrow_code((const int16_t *) code + first, (int) count, bytes);
}

/* The inverse of quantizer_pack_code(). */
static inline void
quantizer_unpack_code([[maybe_unused]] const Quantizer *quantizer, const int8_t *bytes,
					  size_t first, size_t count, VectorCode *code)
{
	assert(quantizer->max_value <= INT8_MAX && first + count <= (size_t) quantizer->dims);
	kernels->widen_code(bytes, (int) count, (int16_t *) code + first);
}

/* Return <x, code>, in steps. */
static inline float
quantizer_compute_unscaled_dot(const Quantizer *quantizer, const float *x, const VectorCode *code)
{
	return kernels->compute_code_dot(x, code, quantizer->storage_bits, quantizer->dims);
}

/* Set residual = x_scale * x - code_scale * code, and return its squared norm. */
static inline float
quantizer_subtract_code(const Quantizer *quantizer, const float *x, float x_scale,
						const VectorCode *code, float code_scale, float *residual)
{
	return kernels->compute_residual(x, x_scale, code, quantizer->storage_bits, code_scale,
									 quantizer->dims, residual);
}

/* Return the score between vector and a code. */
static inline double
quantizer_compute_score(const Quantizer *quantizer, ScoreKind kind, const TransformedVector *vector,
						const CodeScale *scale, const VectorCode *code)
{
	/*
	 * A vector that is this much shorter than the code changes the distance by less than rounding.
	 */
	constexpr double negligible_norm_ratio = 1e-9;
	double code_norm = code_get_norm(scale);

	assert(kind != SCORE_NONE);
	if (kind == SCORE_NEGATIVE_DOT)
		return -(vector->norm * scale->step *
				 quantizer_compute_unscaled_dot(quantizer, vector->direction, code));
	if (vector->norm <= negligible_norm_ratio * code_norm)
		return code_norm * code_norm;
	return vector->norm * vector->norm *
		   kernels->compute_code_distance(
			   vector->direction, code, quantizer->storage_bits,
			   scale->norm > 0 ? (float) (scale->step / vector->norm) : 0, quantizer->dims);
}

#endif
