/*
 * vector_type.h
 *		SIMD vectors of the native width, for the loops that compilers do not vectorize well.
 *
 * A table's source file defines SIMD_BYTES before it includes this header, unless its registers
 * have 16 bytes.
 */
#ifndef VSEARCH_CORE_SIMD_VECTOR_TYPE_H
#define VSEARCH_CORE_SIMD_VECTOR_TYPE_H

#include <string.h>

#include "core/simd/dispatch.h"

#ifndef SIMD_BYTES
#define SIMD_BYTES 16
#endif

constexpr int SIMD_FLOATS = SIMD_BYTES / sizeof(float);

/* The list of all lane indexes, each XORed with mask. */
#define FOUR_LANE_INDEXES(first, mask) \
	(first) ^ (mask), ((first) + 1) ^ (mask), ((first) + 2) ^ (mask), ((first) + 3) ^ (mask)
#define EIGHT_LANE_INDEXES(first, mask) \
	FOUR_LANE_INDEXES(first, mask), FOUR_LANE_INDEXES((first) + 4, mask)
#if SIMD_BYTES == 16
#define SIMD_LANE_INDEXES(mask) FOUR_LANE_INDEXES(0, mask)
#elif SIMD_BYTES == 32
#define SIMD_LANE_INDEXES(mask) EIGHT_LANE_INDEXES(0, mask)
#else
#define SIMD_LANE_INDEXES(mask) EIGHT_LANE_INDEXES(0, mask), EIGHT_LANE_INDEXES(8, mask)
#endif

typedef float FloatVector __attribute__((vector_size(SIMD_BYTES)));

/* GCC copies an accumulator of an intrinsic's type in every iteration, but not one of this type. */
typedef int32_t Int32Vector __attribute__((vector_size(SIMD_BYTES)));
typedef uint32_t Uint32Vector __attribute__((vector_size(SIMD_BYTES)));

static inline FloatVector
simd_load_floats(const void *address)
{
	FloatVector vector;

	memcpy(&vector, address, sizeof(vector));
	return vector;
}

/* A loop that loads 16-bit values itself is vectorized at half the width. */
static inline Uint32Vector
simd_load_uint16(const uint16_t *values)
{
	uint16_t vector __attribute__((vector_size(2 * SIMD_FLOATS)));

	memcpy(&vector, values, sizeof(vector));
	return __builtin_convertvector(vector, Uint32Vector);
}

static inline void
simd_store_floats(float *address, FloatVector vector)
{
	memcpy(address, &vector, sizeof(vector));
}

/* Add the elements pairwise, so that each is rounded at most four times. */
static inline float
simd_sum_floats(FloatVector vector)
{
	typedef float FourFloats __attribute__((vector_size(16)));
	FourFloats parts[SIMD_FLOATS / 4];

	memcpy(parts, &vector, sizeof(parts));
	for (int half = SIMD_FLOATS / 8; half > 0; half /= 2)
		for (int i = 0; i < half; i++)
			parts[i] += parts[i + half];
	return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

/* Return SIMD_FLOATS values of a code's block, from index j on.  bits must be a constant. */
[[gnu::always_inline]] static inline FloatVector
simd_load_code_values(const int8_t *block, int bits, int j)
{
	int8_t bytes __attribute__((vector_size(SIMD_FLOATS)));
	int16_t words __attribute__((vector_size(2 * SIMD_FLOATS)));
	Int32Vector values;

	if (bits == 16)
	{
		memcpy(&words, block + sizeof(int16_t) * j, sizeof(words));
		return __builtin_convertvector(__builtin_convertvector(words, Int32Vector), FloatVector);
	}
	memcpy(&bytes, block + (bits == 8 ? j : j % NIBBLE_BLOCK_BYTES), sizeof(bytes));
	values = __builtin_convertvector(bytes, Int32Vector);
	if (bits == 4)
		values = j < NIBBLE_BLOCK_BYTES ? (Int32Vector) ((Uint32Vector) values << 28) >> 28
										: values >> 4;
	return __builtin_convertvector(values, FloatVector);
}

#endif
