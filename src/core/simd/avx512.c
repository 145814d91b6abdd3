/*
 * avx512.c
 *		The kernels for x86-64 with AVX-512, as of Ice Lake and Zen 4.
 */
#include "core/simd/dispatch.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push( \
	__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vpopcntdq,fma"))), \
	apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vpopcntdq,fma")
#pragma GCC target("prefer-vector-width=512")
#endif

#define SIMD_BYTES 64
#include "core/simd/generic.h"

/* The 64-bit words in one register. */
constexpr int VECTOR_WORDS = 8;

static float
avx512_extract_sign_bits(const float *x, int dims, uint64_t *bits)
{
	__m512 sum = _mm512_setzero_ps();

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (; dims > 0; dims -= KERNEL_BLOCK_SIZE)
	{
		uint64_t word = 0;

		for (int i = 0; i < KERNEL_BLOCK_SIZE; i += 32, x += 32)
		{
			__m512 low = _mm512_loadu_ps(x);
			__m512 high = _mm512_loadu_ps(x + 16);

			word |= (uint64_t) _mm512_movepi32_mask((__m512i) low) << i |
					(uint64_t) _mm512_movepi32_mask((__m512i) high) << (i + 16);
			sum += _mm512_abs_ps(low) + _mm512_abs_ps(high);
		}
		*bits++ = word;
	}
	return _mm512_reduce_add_ps(sum);
}

/* Packing saturates negative levels to 0, and interleaves the parts; order undoes that. */
static void
avx512_extract_bit_planes(const float *x, float gain, int dims, uint64_t *planes)
{
	const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
	int word_count = dims / KERNEL_BLOCK_SIZE;

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (int w = 0; w < word_count; w++)
	{
		__m512i parts[4];
		__m512i levels;

		for (int i = 0; i < 4; i++, x += 16)
			parts[i] = _mm512_cvttps_epi32(8 - _mm512_loadu_ps(x) * gain);
		levels = _mm512_packus_epi16(_mm512_packs_epi32(parts[0], parts[1]),
									 _mm512_packs_epi32(parts[2], parts[3]));
		levels = _mm512_min_epu8(_mm512_permutexvar_epi32(order, levels), _mm512_set1_epi8(15));
		for (int p = 0; p < BIT_PLANE_COUNT; p++)
			planes[p * word_count + w] =
				_mm512_test_epi8_mask(levels, _mm512_set1_epi8((char) (1 << p)));
	}
}

/* Return the Hamming distance per word, summed over the planes with weight 2^p for plane p. */
static inline __m512i
compute_word_hamming(const __m512i *planes, int plane_count, __m512i sketch)
{
	__m512i sum = _mm512_popcnt_epi64(planes[plane_count - 1] ^ sketch);

	for (int p = plane_count - 2; p >= 0; p--)
		sum += sum + _mm512_popcnt_epi64(planes[p] ^ sketch);
	return sum;
}

static inline __mmask8
make_prefix_mask(ptrdiff_t count)
{
	return count >= VECTOR_WORDS ? 0xFF : count > 0 ? (1 << count) - 1 : 0;
}

/* Sum each group of group_size lanes into the first lane of the group. */
static inline __m512i
reduce_lane_groups(__m512i words, int group_size)
{
	words += _mm512_shuffle_epi32(words, _MM_PERM_BADC);
	if (group_size > 2)
		words += _mm512_shuffle_i64x2(words, words, _MM_SHUFFLE(2, 3, 0, 1));
	if (group_size > 4)
		words += _mm512_shuffle_i64x2(words, words, _MM_SHUFFLE(1, 0, 3, 2));
	return words;
}

/*
 * Compute the weighted Hamming distance over the first min(word_count, group_size) words of
 * each sketch, which occupy one group of lanes.  Store it in distances if is_first, and
 * otherwise add it.  A distance fits in 16 bits, so four vectors share one reduction.
 */
[[gnu::always_inline]] static inline void
accumulate_hamming(const uint64_t *planes, int plane_count, const uint64_t *sketches,
				   ptrdiff_t stride, ptrdiff_t word_count, int group_size, int count, bool is_first,
				   int32_t *distances)
{
	const __m512i lane_index = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
	const __v16si output_index = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
	int sketches_per_vector = VECTOR_WORDS / group_size;
	__m512i word_index = lane_index & (group_size - 1);
	__m512i source_index = lane_index / group_size * stride + word_index;
	__m512i order = (__m512i) (output_index % sketches_per_vector * group_size * 4 +
							   output_index / sketches_per_vector);
	__mmask8 used_lanes = _mm512_cmplt_epi64_mask(word_index, _mm512_set1_epi64(word_count));
	ptrdiff_t end = (count - 1) * stride + word_count;
	__m512i plane_vectors[BIT_PLANE_COUNT];

	for (int p = 0; p < plane_count; p++)
		plane_vectors[p] = _mm512_permutexvar_epi64(
			word_index,
			_mm512_maskz_loadu_epi64(make_prefix_mask(word_count), planes + p * stride));
	for (int i = 0; i < count; i += 4 * sketches_per_vector)
	{
		__mmask16 output_mask =
			(1 << (count - i < 4 * sketches_per_vector ? count - i : 4 * sketches_per_vector)) - 1;
		__m512i sums = _mm512_setzero_si512();

		for (int j = 3; j >= 0; j--)
		{
			ptrdiff_t offset = (i + j * sketches_per_vector) * stride;
			__m512i loaded =
				_mm512_maskz_loadu_epi64(make_prefix_mask(end - offset), sketches + offset);

			if (sketches_per_vector > 1)
				loaded = _mm512_permutexvar_epi64(source_index, loaded);
			sums = sums << 16 | compute_word_hamming(plane_vectors, plane_count, loaded);
		}
		sums = _mm512_maskz_permutexvar_epi16(
			0x55555555, order,
			reduce_lane_groups(_mm512_maskz_mov_epi64(used_lanes, sums), group_size));
		if (!is_first)
			sums = _mm512_add_epi32(sums, _mm512_maskz_loadu_epi32(output_mask, distances + i));
		_mm512_mask_storeu_epi32(distances + i, output_mask, sums);
	}
}

[[gnu::always_inline]] static inline void
compute_weighted_hamming(const uint64_t *planes, int plane_count, const uint64_t *sketches,
						 int word_count, int count, int32_t *distances)
{
	if (word_count <= 2)
		accumulate_hamming(planes, plane_count, sketches, word_count, word_count, 2, count, true,
						   distances);
	else if (word_count <= 4)
		accumulate_hamming(planes, plane_count, sketches, word_count, word_count, 4, count, true,
						   distances);
	else
		for (int w = 0; w < word_count; w += VECTOR_WORDS)
			accumulate_hamming(planes + w, plane_count, sketches + w, word_count, word_count - w,
							   VECTOR_WORDS, count, w == 0, distances);
}

static void
avx512_compute_hamming(const uint64_t *query, const uint64_t *sketches, int word_count, int count,
					   int32_t *distances)
{
	compute_weighted_hamming(query, 1, sketches, word_count, count, distances);
}

static void
avx512_compute_plane_hamming(const uint64_t *planes, const uint64_t *sketches, int word_count,
							 int count, int32_t *distances)
{
	compute_weighted_hamming(planes, BIT_PLANE_COUNT, sketches, word_count, count, distances);
}

static uint64_t
avx512_find_next_key(const uint64_t *keys, int count, uint64_t previous_key)
{
	__m512i max_keys = _mm512_set1_epi64(-1);
	__m512i min_keys = max_keys;

	for (int i = 0; i < count; i += VECTOR_WORDS)
	{
		__m512i loaded = _mm512_mask_loadu_epi64(max_keys, make_prefix_mask(count - i), keys + i);

		min_keys = _mm512_mask_min_epu64(
			min_keys, _mm512_cmpgt_epu64_mask(loaded, _mm512_set1_epi64((int64_t) previous_key)),
			min_keys, loaded);
	}
	return _mm512_reduce_min_epu64(min_keys);
}

static inline __m512i
add_interleaved(Int32Vector a, Int32Vector b)
{
	return _mm512_add_epi32(_mm512_unpacklo_epi32((__m512i) a, (__m512i) b),
							_mm512_unpackhi_epi32((__m512i) a, (__m512i) b));
}

/* Return the horizontal sum of each of four vectors. */
static inline __m128i
reduce_four_vectors(const Int32Vector *vectors)
{
	__m512i first = add_interleaved(vectors[0], vectors[1]);
	__m512i second = add_interleaved(vectors[2], vectors[3]);
	__m512i all = _mm512_add_epi32(_mm512_unpacklo_epi64(first, second),
								   _mm512_unpackhi_epi64(first, second));
	__m256i half = _mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1));

	return _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
}

static inline void
multiply_tile(const int16_t *a, const int16_t *b, ptrdiff_t dims, int32_t *products,
			  ptrdiff_t stride)
{
	Int32Vector sums[MATRIX_TILE_SIZE][MATRIX_TILE_SIZE] = {};
	ptrdiff_t k = 0;

	do
		for (int i = 0; i < MATRIX_TILE_SIZE; i++)
			for (int j = 0; j < MATRIX_TILE_SIZE; j++)
				sums[i][j] = (Int32Vector) _mm512_dpwssd_epi32(
					(__m512i) sums[i][j], _mm512_loadu_si512(a + i * dims + k),
					_mm512_loadu_si512(b + j * dims + k));
	while ((k += 32) < dims);

	/* Unless this loop is unrolled, GCC keeps the sums in memory. */
#pragma GCC unroll 4
	for (int i = 0; i < MATRIX_TILE_SIZE; i++)
		_mm_storeu_si128((__m128i *) (products + i * stride), reduce_four_vectors(sums[i]));
}

static void
avx512_multiply_matrices(const int16_t *a, int a_count, const int16_t *b, int b_count, int dims,
						 int32_t *products, int stride)
{
	assert(dims > 0 && dims % KERNEL_BLOCK_SIZE == 0);
	for (ptrdiff_t j = 0; j < b_count; j += MATRIX_TILE_SIZE)
		for (ptrdiff_t i = 0; i < a_count; i += MATRIX_TILE_SIZE)
			multiply_tile(a + i * dims, b + j * dims, dims, products + i * stride + j, stride);
}

typedef int16_t Int16Vector __attribute__((vector_size(64)));

static inline void
add_sixteen_sums(__m256i values, float gain, float *sums)
{
	_mm512_storeu_ps(sums, _mm512_fmadd_ps(_mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(values)),
										   _mm512_set1_ps(gain), _mm512_loadu_ps(sums)));
}

/* Add gain times the sums of 64 rows to sums, and undo the permutation from unpacking. */
static inline void
add_unpacked_sums(Int16Vector low, Int16Vector high, float gain, float *sums)
{
	const __m512i order = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);

	for (int half = 0; half < 2; half++, sums += 32)
	{
		__m512i rows = _mm512_permutex2var_epi64((__m512i) low, order + 4 * half, (__m512i) high);

		add_sixteen_sums(_mm512_castsi512_si256(rows), gain, sums);
		add_sixteen_sums(_mm512_extracti64x4_epi64(rows, 1), gain, sums + 16);
	}
}

/* Interleave pairs of columns, so that one instruction multiplies and adds both. */
static void
avx512_add_columns(const uint8_t *const *columns, const int8_t *weights, float gain, int row_count,
				   float *sums)
{
	const __m512i mask = _mm512_set1_epi8(0x0F);
	const uint8_t *local_columns[COLUMN_BATCH_SIZE];
	__m512i weight_pairs[COLUMN_BATCH_SIZE / 2];

	assert(row_count % COLUMN_GROUP_ROWS == 0);
	memcpy(local_columns, columns, sizeof(local_columns));
	for (int c = 0; c < COLUMN_BATCH_SIZE; c += 2)
		weight_pairs[c / 2] = _mm512_set1_epi16(pack_weight_pair(weights + c));
	for (int offset = 0; offset < row_count / 2;
		 offset += COLUMN_GROUP_ROWS / 2, sums += COLUMN_GROUP_ROWS)
	{
		Int16Vector parts[2][2] = {};

		for (int c = 0; c < COLUMN_BATCH_SIZE; c += 2)
		{
			__m512i first = _mm512_loadu_si512(local_columns[c] + offset);
			__m512i second = _mm512_loadu_si512(local_columns[c + 1] + offset);
			__m512i interleaved[] = {_mm512_unpacklo_epi8(first, second),
									 _mm512_unpackhi_epi8(first, second)};

			__builtin_prefetch(local_columns[c] + offset + COLUMN_PREFETCH_BYTES);
			__builtin_prefetch(local_columns[c + 1] + offset + COLUMN_PREFETCH_BYTES);
			for (int i = 0; i < 2; i++)
			{
				parts[0][i] +=
					(Int16Vector) _mm512_maddubs_epi16(interleaved[i] & mask, weight_pairs[c / 2]);
				parts[1][i] += (Int16Vector) _mm512_maddubs_epi16(
					_mm512_srli_epi16(interleaved[i], 4) & mask, weight_pairs[c / 2]);
			}
		}
		add_unpacked_sums(parts[0][0], parts[0][1], gain, sums);
		add_unpacked_sums(parts[1][0], parts[1][1], gain, sums + COLUMN_GROUP_ROWS / 2);
	}
}

static uint64_t
avx512_compute_row_costs(const RowCostFormula *formula, const float *sums, const float *scales,
						 const float *norms, float *costs)
{
	RowCostFormula terms = *formula;
	uint64_t selected_mask = 0;

	for (int j = 0; j < KERNEL_BLOCK_SIZE; j += 16)
	{
		__m512 cost = ROW_COST(terms, _mm512_loadu_ps(sums + j), _mm512_loadu_ps(scales + j),
							   _mm512_loadu_ps(norms + j));

		_mm512_storeu_ps(costs + j, cost);
		selected_mask |=
			(uint64_t) _mm512_cmp_ps_mask(cost, _mm512_set1_ps(terms.max_cost), _CMP_LE_OQ) << j;
	}
	return selected_mask;
}

/* The immediate operand of _mm512_range_ps() that selects the larger absolute value. */
#define RANGE_MAX_ABS 0x0B

static void
avx512_update_pair_distances(const float *x, const float *y, int dims, int stride, uint32_t tag,
							 float *distances, uint32_t *tags)
{
	__m512 new_distances[PAIR_TILE_ROWS] = {};

	assert(stride >= PAIR_TILE_COLUMNS);
	for (; dims > 0; dims--, x += stride, y += stride)
		for (int i = 0; i < PAIR_TILE_ROWS; i++)
			new_distances[i] =
				_mm512_range_ps(new_distances[i], x[i] - _mm512_loadu_ps(y), RANGE_MAX_ABS);
	for (int i = 0; i < PAIR_TILE_ROWS; i++, distances += stride, tags += stride)
	{
		__mmask16 is_greater =
			_mm512_cmp_ps_mask(new_distances[i], _mm512_loadu_ps(distances), _CMP_GT_OQ);

		_mm512_mask_storeu_epi32(tags, is_greater, _mm512_set1_epi32((int) tag));
		_mm512_mask_storeu_ps(distances, is_greater, new_distances[i]);
	}
}

#ifdef __clang__
#pragma clang attribute pop
#endif

const KernelTable kernels_avx512 = {
	.name = "avx512",
	GENERIC_KERNELS,
	.extract_sign_bits = avx512_extract_sign_bits,
	.extract_bit_planes = avx512_extract_bit_planes,
	.compute_hamming = avx512_compute_hamming,
	.compute_plane_hamming = avx512_compute_plane_hamming,
	.find_next_key = avx512_find_next_key,
	.multiply_matrices = avx512_multiply_matrices,
	.add_columns = avx512_add_columns,
	.compute_row_costs = avx512_compute_row_costs,
	.update_pair_distances = avx512_update_pair_distances,
};

#endif
