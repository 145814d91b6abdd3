/*
 * rotation_kernels.h
 *		The portable kernels of the orthogonal transforms, on which stored codes depend.
 */
#ifndef VSEARCH_CORE_SIMD_ROTATION_KERNELS_H
#define VSEARCH_CORE_SIMD_ROTATION_KERNELS_H

#include <math.h>

#include "core/simd/vector_type.h"

/* Rounds of sign flips and Hadamard transforms. */
constexpr uint32_t ROTATION_ROUNDS = 4;

/* Negate pseudorandom coordinates.  A hash of the index and round replaces a table of signs. */
static inline void
flip_signs(float *x, int dims, uint32_t round)
{
	for (int i = 0; i < dims; i++)
	{
		uint32_t hash = ((uint32_t) i + (round << 16) + 1) * 0x9E3779B1U;

		hash = (hash ^ (hash >> 15)) * 0x85EBCA77U;
		hash = (hash ^ (hash >> 13)) * 0xC2B2AE3DU;
		x[i] = (hash >> 31) ? -x[i] : x[i];
	}
}

static inline void
apply_butterflies(float *low, float *high, int count, float gain)
{
	for (int i = 0; i < count; i += SIMD_FLOATS)
	{
		FloatVector a = simd_load_floats(low + i);
		FloatVector b = simd_load_floats(high + i);

		simd_store_floats(low + i, (a + b) * gain);
		simd_store_floats(high + i, (a - b) * gain);
	}
}

/* Return the butterflies between the lanes of x that are width apart, which is a literal. */
#define LANE_BUTTERFLIES(x, width) \
	(__builtin_shufflevector(x, x, SIMD_LANE_INDEXES(width)) + \
	 (x) * __builtin_convertvector((((Int32Vector) {SIMD_LANE_INDEXES(0)} & (width)) != 0) | 1, \
								   FloatVector))

/* Apply the unnormalized Hadamard transform to the lanes of x. */
static inline FloatVector
apply_lane_butterflies(FloatVector x)
{
	x = LANE_BUTTERFLIES(x, 1);
	x = LANE_BUTTERFLIES(x, 2);
#if SIMD_BYTES >= 32
	x = LANE_BUTTERFLIES(x, 4);
#endif
#if SIMD_BYTES >= 64
	x = LANE_BUTTERFLIES(x, 8);
#endif
	return x;
}

/* Apply the orthonormal Hadamard transform.  size must be a power of two, at least 64. */
static inline void
apply_hadamard(float *x, int size)
{
	float gain = 1 / sqrtf((float) size);

	assert(size >= KERNEL_BLOCK_SIZE && (size & (size - 1)) == 0);
	for (int i = 0; i < size; i += SIMD_FLOATS)
		simd_store_floats(x + i, apply_lane_butterflies(simd_load_floats(x + i)) * gain);
	for (int half = SIMD_FLOATS; half < size; half *= 2)
		for (int i = 0; i < size; i += 2 * half)
			apply_butterflies(x + i, x + i + half, half, 1);
}

/*
 * If dims is not a power of two, the Hadamard transforms alternate between the first and the
 * last block_size coordinates.  The first round transforms both ranges; otherwise part of a
 * one-hot vector could miss every transform.
 */
static inline void
generic_rotate_vector(float *x, int dims)
{
	int block_size = 1 << (31 - __builtin_clz((unsigned) dims));

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (uint32_t round = 0; round < ROTATION_ROUNDS; round++)
	{
		flip_signs(x, dims, round);
		apply_hadamard(round % 2 ? x + dims - block_size : x, block_size);
		if (block_size < dims && round == 0)
		{
			flip_signs(x, dims, ROTATION_ROUNDS);
			apply_hadamard(x + dims - block_size, block_size);
		}
		if (block_size < dims)
			apply_butterflies(x, x + dims / 2, dims / 2, (float) M_SQRT1_2);
	}
}

/* Return the second coordinates of a vector of reflection words. */
static inline FloatVector
get_second_coordinates(FloatVector words)
{
	return (FloatVector) ((Uint32Vector) words << 16);
}

/* Set dots to the inner products of x with the vectors of group, from coordinate first on. */
static inline void
compute_group_dots(const ReflectionGroup *group, const float *x, int first, int dims, float *dots)
{
	FloatVector sums[2][REFLECTION_GROUP_SIZE] = {};

	for (ptrdiff_t run = first / REFLECTION_RUN_DIMS; run < dims / REFLECTION_RUN_DIMS; run++)
		for (int j = 0; j < REFLECTION_RUN_WORDS; j += SIMD_FLOATS)
		{
			const float *values = x + run * REFLECTION_RUN_DIMS + j;

#pragma GCC unroll 4
			for (int i = 0; i < REFLECTION_GROUP_SIZE; i++)
			{
				FloatVector words = simd_load_floats(&group->runs[run][i][j]);

				sums[0][i] += words * simd_load_floats(values);
				sums[1][i] +=
					get_second_coordinates(words) * simd_load_floats(values + REFLECTION_RUN_WORDS);
			}
		}
#pragma GCC unroll 4
	for (int i = 0; i < REFLECTION_GROUP_SIZE; i++)
		dots[i] = simd_sum_floats(sums[0][i] + sums[1][i]);
}

/* Subtract multiples of the vectors of group from x, from coordinate first on. */
static inline void
subtract_group_vectors(const ReflectionGroup *group, const float *multipliers, int first, int dims,
					   float *restrict x)
{
	for (ptrdiff_t run = first / REFLECTION_RUN_DIMS; run < dims / REFLECTION_RUN_DIMS; run++)
		for (int j = 0; j < REFLECTION_RUN_WORDS; j += SIMD_FLOATS)
		{
			float *values = x + run * REFLECTION_RUN_DIMS + j;
			FloatVector low = simd_load_floats(values);
			FloatVector high = simd_load_floats(values + REFLECTION_RUN_WORDS);

#pragma GCC unroll 4
			for (int i = 0; i < REFLECTION_GROUP_SIZE; i++)
			{
				FloatVector words = simd_load_floats(&group->runs[run][i][j]);

				low -= multipliers[i] * words;
				high -= multipliers[i] * get_second_coordinates(words);
			}
			simd_store_floats(values, low);
			simd_store_floats(values + REFLECTION_RUN_WORDS, high);
		}
}

static inline void
generic_apply_reflections(const ReflectionGroup *groups, int group_count, int dims, float *x)
{
	for (int g = 0; g < group_count; g++)
	{
		const ReflectionGroup *group = reflection_get_group(groups, g, dims);
		float dots[REFLECTION_GROUP_SIZE];
		float multipliers[REFLECTION_GROUP_SIZE] = {};

		compute_group_dots(group, x, g * REFLECTION_GROUP_SIZE, dims, dots);
		for (int j = 0; j < REFLECTION_GROUP_SIZE; j++)
			for (int i = 0; i < REFLECTION_GROUP_SIZE; i++)
				multipliers[i] += group->weights[j][i] * dots[j];
		subtract_group_vectors(group, multipliers, g * REFLECTION_GROUP_SIZE, dims, x);
	}
}

#endif
