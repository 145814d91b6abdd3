/*
 * code_kernels.h
 *		The portable kernels that compare a float vector with a code of 4, 8 or 16 bits.
 *
 * Every sum has CODE_LANES lanes; the error bounds in core/vector depend on that.
 */
#ifndef VSEARCH_CORE_SIMD_CODE_KERNELS_H
#define VSEARCH_CORE_SIMD_CODE_KERNELS_H

#include "core/simd/vector_type.h"

constexpr int CODE_LANES = 32;

typedef enum CodeSum
{
	CODE_SUM_DOT,
	CODE_SUM_DISTANCE,
	CODE_SUM_RESIDUAL
} CodeSum;

typedef struct CodeOperands
{
	const float *x;
	const int8_t *code;
	int dims;
	float code_scale; /* unused for CODE_SUM_DOT */
	float x_scale;	  /* these two are for CODE_SUM_RESIDUAL */
	float *residual;
} CodeOperands;

/* kind and bits must be constants. */
[[gnu::always_inline]] static inline float
sum_code_terms(CodeSum kind, int bits, CodeOperands operands)
{
	constexpr int sum_count = CODE_LANES / SIMD_FLOATS;
	FloatVector sums[sum_count] = {};
	const int8_t *block = operands.code;

	assert(operands.dims % KERNEL_BLOCK_SIZE == 0);
	for (ptrdiff_t first = 0; first < operands.dims; first += KERNEL_BLOCK_SIZE)
	{
#pragma GCC unroll 16
		for (int j = 0; j < KERNEL_BLOCK_SIZE; j += SIMD_FLOATS)
		{
			FloatVector x = simd_load_floats(operands.x + first + j);
			FloatVector values = simd_load_code_values(block, bits, j);

			if (kind == CODE_SUM_RESIDUAL)
				x *= operands.x_scale;
			if (kind != CODE_SUM_DOT)
				x = values = x - operands.code_scale * values;
			if (kind == CODE_SUM_RESIDUAL)
				simd_store_floats(operands.residual + first + j, x);
			sums[j / SIMD_FLOATS % sum_count] += x * values;
		}
		block += KERNEL_BLOCK_SIZE * bits / 8;
	}
#pragma GCC unroll 4
	for (int half = sum_count / 2; half > 0; half /= 2)
		for (int i = 0; i < half; i++)
			sums[i] += sums[i + half];
	return simd_sum_floats(sums[0]);
}

/* Give each width a loop of its own. */
[[gnu::always_inline]] static inline float
sum_code_terms_by_width(CodeSum kind, int bits, CodeOperands operands)
{
	assert(bits == 4 || bits == 8 || bits == 16);
	if (bits == 8)
		return sum_code_terms(kind, 8, operands);
	return bits == 4 ? sum_code_terms(kind, 4, operands) : sum_code_terms(kind, 16, operands);
}

static inline float
generic_compute_code_dot(const float *x, const void *code, int bits, int dims)
{
	return sum_code_terms_by_width(CODE_SUM_DOT, bits, (CodeOperands) {x, code, dims});
}

static inline float
generic_compute_code_distance(const float *x, const void *code, int bits, float code_scale,
							  int dims)
{
	return sum_code_terms_by_width(CODE_SUM_DISTANCE, bits,
								   (CodeOperands) {x, code, dims, code_scale});
}

static inline float
generic_compute_residual(const float *x, float x_scale, const void *code, int bits,
						 float code_scale, int dims, float *residual)
{
	return sum_code_terms_by_width(CODE_SUM_RESIDUAL, bits,
								   (CodeOperands) {x, code, dims, code_scale, x_scale, residual});
}

#endif
