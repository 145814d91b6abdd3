/*
 * neon.c
 *		The kernels for 64-bit Arm.
 *
 * NEON is part of the base instruction set, so the compiler already vectorizes the generic
 * kernels.  However, NEON counts bits per byte, so __builtin_popcountll() needs a
 * horizontal sum per word.  The Hamming kernels here need one per sketch.
 */
#include "core/simd/dispatch.h"

#if defined(__aarch64__) && defined(__AARCH64EL__)

#include <arm_neon.h>

#include "core/simd/generic.h"

/* Return the Hamming distance between x and y as 16 partial sums, each of which fits a byte. */
static inline uint8x16_t
compute_byte_hamming(const uint64_t *x, const uint64_t *y, int word_count)
{
	uint8x16_t counts = vdupq_n_u8(0);
	int w = 0;

	assert(word_count <= 62);
	for (; w + 2 <= word_count; w += 2)
		counts = vaddq_u8(
			counts, vcntq_u8(vreinterpretq_u8_u64(veorq_u64(vld1q_u64(x + w), vld1q_u64(y + w)))));
	if (w < word_count)
		counts = vaddq_u8(counts, vcombine_u8(vcnt_u8(vcreate_u8(x[w] ^ y[w])), vdup_n_u8(0)));
	return counts;
}

static void
neon_compute_hamming(const uint64_t *query, const uint64_t *sketches, int word_count, int count,
					 int32_t *distances)
{
	for (int i = 0; i < count; i++, sketches += word_count)
		distances[i] = vaddlvq_u8(compute_byte_hamming(query, sketches, word_count));
}

static void
neon_compute_plane_hamming(const uint64_t *planes, const uint64_t *sketches, int word_count,
						   int count, int32_t *distances)
{
	for (int i = 0; i < count; i++, sketches += word_count)
	{
		uint16x8_t sum = vdupq_n_u16(0);

		for (int p = BIT_PLANE_COUNT - 1; p >= 0; p--)
			sum = vpadalq_u8(
				vaddq_u16(sum, sum),
				compute_byte_hamming(planes + (ptrdiff_t) p * word_count, sketches, word_count));
		distances[i] = (int32_t) vaddlvq_u16(sum);
	}
}

const KernelTable kernels_neon = {
	.name = "neon",
	GENERIC_KERNELS,
	.extract_sign_bits = generic_extract_sign_bits,
	.extract_bit_planes = generic_extract_bit_planes,
	.compute_hamming = neon_compute_hamming,
	.compute_plane_hamming = neon_compute_plane_hamming,
	.find_next_key = generic_find_next_key,
	.multiply_matrices = generic_multiply_matrices,
	.add_columns = generic_add_columns,
	.compute_row_costs = generic_compute_row_costs,
	.update_pair_distances = generic_update_pair_distances,
};

#endif
