/*
 * avx2.c
 *		The kernels for x86-64 with AVX2, FMA and POPCNT.
 */
#include "core/simd/dispatch.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,popcnt"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,popcnt")
#endif

#define SIMD_BYTES 32
#include "core/simd/generic.h"

static inline __m256i
load_vector(const void *address)
{
	return _mm256_loadu_si256((const __m256i *) address);
}

static float
avx2_extract_sign_bits(const float *x, int dims, uint64_t *bits)
{
	const __m256 sign = _mm256_set1_ps(-0.0F);
	__m256 sum = _mm256_setzero_ps();
	uint8_t *bytes = (uint8_t *) bits;

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (int i = 0; i < dims; i += 16)
	{
		__m256 low = _mm256_loadu_ps(x + i);
		__m256 high = _mm256_loadu_ps(x + i + 8);

		*bytes++ = (uint8_t) _mm256_movemask_ps(low);
		*bytes++ = (uint8_t) _mm256_movemask_ps(high);
		sum += _mm256_andnot_ps(sign, low) + _mm256_andnot_ps(sign, high);
	}
	return ((sum[0] + sum[4]) + (sum[2] + sum[6])) + ((sum[1] + sum[5]) + (sum[3] + sum[7]));
}

/* Return the levels of 32 coordinates, one per byte.  Packing saturates negative levels to 0. */
static inline __m256i
quantize_to_levels(const float *x, float gain)
{
	__m256i parts[4];
	__m256i bytes;

	for (int i = 0; i < 4; i++, x += 8)
		parts[i] = _mm256_cvttps_epi32(8 - _mm256_loadu_ps(x) * gain);
	bytes = _mm256_packus_epi16(_mm256_packs_epi32(parts[0], parts[1]),
								_mm256_packs_epi32(parts[2], parts[3]));
	bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
	return _mm256_min_epu8(bytes, _mm256_set1_epi8(15));
}

static void
avx2_extract_bit_planes(const float *x, float gain, int dims, uint64_t *planes)
{
	int word_count = dims / KERNEL_BLOCK_SIZE;

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (int w = 0; w < word_count; w++, x += KERNEL_BLOCK_SIZE)
	{
		__m256i low = quantize_to_levels(x, gain);
		__m256i high = quantize_to_levels(x + 32, gain);

		for (int p = 0; p < BIT_PLANE_COUNT; p++)
			planes[p * word_count + w] =
				(uint32_t) _mm256_movemask_epi8(_mm256_slli_epi16(low, 7 - p)) |
				(uint64_t) _mm256_movemask_epi8(_mm256_slli_epi16(high, 7 - p)) << 32;
	}
}

/* Return the horizontal sum of each of four vectors. */
static inline __m128i
reduce_four_vectors(const Int32Vector *vectors)
{
	__m256i sums = _mm256_hadd_epi32(_mm256_hadd_epi32((__m256i) vectors[0], (__m256i) vectors[1]),
									 _mm256_hadd_epi32((__m256i) vectors[2], (__m256i) vectors[3]));

	return _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
}

/* Return the popcount of each byte, which must be below 16, times 2^shift. */
static inline __m256i
count_nibble_bits(__m256i nibbles, int shift)
{
	const __m256i counts =
		_mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));

	return _mm256_shuffle_epi8(_mm256_slli_epi16(counts, shift), nibbles);
}

/* Add the weighted Hamming distance over four words of each plane and sketch to distances. */
static inline void
accumulate_four_word_hamming(const uint64_t *planes, const uint64_t *sketches, ptrdiff_t word_count,
							 int count, int32_t *distances)
{
	const __m256i mask = _mm256_set1_epi8(0x0F);
	__m256i low[BIT_PLANE_COUNT];
	__m256i high[BIT_PLANE_COUNT];

	for (int p = 0; p < BIT_PLANE_COUNT; p++)
	{
		low[p] = load_vector(planes + p * word_count) & mask;
		high[p] = _mm256_srli_epi16(load_vector(planes + p * word_count), 4) & mask;
	}
	for (int i = 0; i < count; i++, sketches += word_count)
	{
		__m256i sketch_low = load_vector(sketches) & mask;
		__m256i sketch_high = _mm256_srli_epi16(load_vector(sketches), 4) & mask;
		__m256i sum = _mm256_setzero_si256();
		__m128i half;

		/* No byte exceeds 120, so the two 128-bit halves can still be added as bytes. */
		for (int p = 0; p < BIT_PLANE_COUNT; p++)
			sum =
				_mm256_add_epi8(sum, _mm256_add_epi8(count_nibble_bits(sketch_low ^ low[p], p),
													 count_nibble_bits(sketch_high ^ high[p], p)));
		half = _mm_sad_epu8(
			_mm_add_epi8(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1)),
			_mm_setzero_si128());
		distances[i] += (int32_t) (half[0] + half[1]);
	}
}

static void
avx2_compute_plane_hamming(const uint64_t *planes, const uint64_t *sketches, int word_count,
						   int count, int32_t *distances)
{
	int w = 0;

	memset(distances, 0, count * sizeof(int32_t));
	for (; w + 4 <= word_count; w += 4)
		accumulate_four_word_hamming(planes + w, sketches + w, word_count, count, distances);
	for (; w < word_count; w++)
		accumulate_word_hamming(planes + w, sketches + w, word_count, count, distances);
}

static inline __m256i
get_signed_min(__m256i a, __m256i b)
{
	return _mm256_blendv_epi8(a, b, _mm256_cmpgt_epi64(a, b));
}

/*
 * As in the generic kernel, keys up to previous_key wrap around.  The offset also makes the order
 * a signed one, and the last load overlaps the previous one.
 */
static uint64_t
avx2_find_next_key(const uint64_t *keys, int count, uint64_t previous_key)
{
	uint64_t offset = previous_key + 1 + (UINT64_C(1) << 63);
	__m256i offsets = _mm256_set1_epi64x((int64_t) offset);
	__m256i low = _mm256_set1_epi64x((int64_t) (UINT64_MAX - offset));
	__m256i high = low;

	if (count < 8)
		return generic_find_next_key(keys, count, previous_key);
	for (int done = 0; done < count; done += 8)
	{
		const uint64_t *batch = keys + (done < count - 8 ? done : count - 8);

		low = get_signed_min(low, _mm256_sub_epi64(load_vector(batch), offsets));
		high = get_signed_min(high, _mm256_sub_epi64(load_vector(batch + 4), offsets));
	}
	low = get_signed_min(low, high);
	low = get_signed_min(low, _mm256_permute4x64_epi64(low, _MM_SHUFFLE(1, 0, 3, 2)));
	return (uint64_t) (low[0] < low[1] ? low[0] : low[1]) + offset;
}

/*
 * Multiply two rows of a by four rows of b.  That fills the registers, and needs fewer loads
 * than multiplications.
 */
static inline void
multiply_tile(const int16_t *a, const int16_t *b, ptrdiff_t dims, int32_t *products, int stride)
{
	Int32Vector upper[MATRIX_TILE_SIZE] = {};
	Int32Vector lower[MATRIX_TILE_SIZE] = {};

	for (ptrdiff_t k = 0; k < dims; k += 16)
	{
		__m256i first = load_vector(a + k);
		__m256i second = load_vector(a + dims + k);

		for (int t = 0; t < MATRIX_TILE_SIZE; t++)
		{
			__m256i column = load_vector(b + t * dims + k);

			upper[t] += (Int32Vector) _mm256_madd_epi16(first, column);
			lower[t] += (Int32Vector) _mm256_madd_epi16(second, column);
		}
	}
	_mm_storeu_si128((__m128i *) products, reduce_four_vectors(upper));
	_mm_storeu_si128((__m128i *) (products + stride), reduce_four_vectors(lower));
}

static void
avx2_multiply_matrices(const int16_t *a, int a_count, const int16_t *b, int b_count, int dims,
					   int32_t *products, int stride)
{
	assert(dims > 0 && dims % KERNEL_BLOCK_SIZE == 0);
	for (ptrdiff_t j = 0; j < b_count; j += MATRIX_TILE_SIZE)
		for (ptrdiff_t i = 0; i < a_count; i += 2)
			multiply_tile(a + i * dims, b + j * dims, dims, products + i * stride + j, stride);
}

typedef int16_t Int16Vector __attribute__((vector_size(32)));

static inline void
add_eight_sums(__m128i values, float gain, float *sums)
{
	_mm256_storeu_ps(sums, _mm256_fmadd_ps(_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(values)),
										   _mm256_set1_ps(gain), _mm256_loadu_ps(sums)));
}

/* Add gain times the sums of 32 rows to sums, and undo the permutation from unpacking. */
static inline void
add_unpacked_sums(Int16Vector low, Int16Vector high, float gain, float *sums)
{
	add_eight_sums(_mm256_castsi256_si128((__m256i) low), gain, sums);
	add_eight_sums(_mm256_castsi256_si128((__m256i) high), gain, sums + 8);
	add_eight_sums(_mm256_extracti128_si256((__m256i) low, 1), gain, sums + 16);
	add_eight_sums(_mm256_extracti128_si256((__m256i) high, 1), gain, sums + 24);
}

/* Interleave pairs of columns, so that one instruction multiplies and adds both. */
static inline void
add_half_group(const uint8_t *const *columns, const __m256i *weight_pairs, float gain, int offset,
			   float *sums)
{
	const __m256i mask = _mm256_set1_epi8(0x0F);
	Int16Vector parts[4] = {};

	for (int c = 0; c < COLUMN_BATCH_SIZE; c += 2)
	{
		__m256i first = load_vector(columns[c] + offset);
		__m256i second = load_vector(columns[c + 1] + offset);
		__m256i low = _mm256_unpacklo_epi8(first, second);
		__m256i high = _mm256_unpackhi_epi8(first, second);

		parts[0] += (Int16Vector) _mm256_maddubs_epi16(low & mask, weight_pairs[c / 2]);
		parts[1] += (Int16Vector) _mm256_maddubs_epi16(high & mask, weight_pairs[c / 2]);
		parts[2] += (Int16Vector) _mm256_maddubs_epi16(_mm256_srli_epi16(low, 4) & mask,
													   weight_pairs[c / 2]);
		parts[3] += (Int16Vector) _mm256_maddubs_epi16(_mm256_srli_epi16(high, 4) & mask,
													   weight_pairs[c / 2]);
	}
	add_unpacked_sums(parts[0], parts[1], gain, sums);
	add_unpacked_sums(parts[2], parts[3], gain, sums + COLUMN_GROUP_ROWS / 2);
}

static void
avx2_add_columns(const uint8_t *const *columns, const int8_t *weights, float gain, int row_count,
				 float *sums)
{
	const uint8_t *local_columns[COLUMN_BATCH_SIZE];
	__m256i weight_pairs[COLUMN_BATCH_SIZE / 2];

	assert(row_count % COLUMN_GROUP_ROWS == 0);
	memcpy(local_columns, columns, sizeof(local_columns));
	for (int c = 0; c < COLUMN_BATCH_SIZE; c += 2)
		weight_pairs[c / 2] = _mm256_set1_epi16(pack_weight_pair(weights + c));
	for (int offset = 0; offset < row_count / 2;
		 offset += COLUMN_GROUP_ROWS / 2, sums += COLUMN_GROUP_ROWS)
	{
		for (int c = 0; c < COLUMN_BATCH_SIZE; c++)
			__builtin_prefetch(local_columns[c] + offset + COLUMN_PREFETCH_BYTES);
		add_half_group(local_columns, weight_pairs, gain, offset, sums);
		add_half_group(local_columns, weight_pairs, gain, offset + 32, sums + 32);
	}
}

static uint64_t
avx2_compute_row_costs(const RowCostFormula *formula, const float *sums, const float *scales,
					   const float *norms, float *costs)
{
	RowCostFormula terms = *formula;
	uint64_t selected_mask = 0;

	for (int j = 0; j < KERNEL_BLOCK_SIZE; j += 8)
	{
		__m256 cost = ROW_COST(terms, _mm256_loadu_ps(sums + j), _mm256_loadu_ps(scales + j),
							   _mm256_loadu_ps(norms + j));

		_mm256_storeu_ps(costs + j, cost);
		selected_mask |= (uint64_t) _mm256_movemask_ps(
							 _mm256_cmp_ps(cost, _mm256_set1_ps(terms.max_cost), _CMP_LE_OQ))
						 << j;
	}
	return selected_mask;
}

static void
avx2_update_pair_distances(const float *x, const float *y, int dims, int stride, uint32_t tag,
						   float *distances, uint32_t *tags)
{
	const __m256 sign = _mm256_set1_ps(-0.0F);
	__m256 low[PAIR_TILE_ROWS] = {};
	__m256 high[PAIR_TILE_ROWS] = {};

	assert(stride >= PAIR_TILE_COLUMNS);
	for (; dims > 0; dims--, x += stride, y += stride)
		for (int i = 0; i < PAIR_TILE_ROWS; i++)
		{
			low[i] = _mm256_max_ps(low[i], _mm256_andnot_ps(sign, x[i] - _mm256_loadu_ps(y)));
			high[i] = _mm256_max_ps(high[i], _mm256_andnot_ps(sign, x[i] - _mm256_loadu_ps(y + 8)));
		}
	_Pragma("GCC unroll 4") for (int i = 0; i < PAIR_TILE_ROWS;
								 i++, distances += stride, tags += stride)
	{
		float new_distances[PAIR_TILE_COLUMNS];

		_mm256_storeu_ps(new_distances, low[i]);
		_mm256_storeu_ps(new_distances + 8, high[i]);
		update_tile_row(new_distances, tag, distances, tags);
	}
}

#ifdef __clang__
#pragma clang attribute pop
#endif

const KernelTable kernels_avx2 = {
	.name = "avx2",
	GENERIC_KERNELS,
	.extract_sign_bits = avx2_extract_sign_bits,
	.extract_bit_planes = avx2_extract_bit_planes,
	.compute_hamming = generic_compute_hamming,
	.compute_plane_hamming = avx2_compute_plane_hamming,
	.find_next_key = avx2_find_next_key,
	.multiply_matrices = avx2_multiply_matrices,
	.add_columns = avx2_add_columns,
	.compute_row_costs = avx2_compute_row_costs,
	.update_pair_distances = avx2_update_pair_distances,
};

#endif
