/*
 * generic.h
 *		Every kernel in portable C, to be compiled once per instruction set.
 *
 * Each table's source file includes this header, and uses intrinsics only for the loops
 * that compilers vectorize badly.  Sums use explicit lanes, so that the compiler can
 * vectorize them without reassociating; the error bounds in core/vector depend on
 * those lanes.  dispatch.h specifies the kernels.
 */
#ifndef VSEARCH_CORE_SIMD_GENERIC_H
#define VSEARCH_CORE_SIMD_GENERIC_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "core/simd/code_kernels.h"
#include "core/simd/packed_edge.h"
#include "core/simd/rotation_kernels.h"
#include "core/util/containers.h"

/* Independent partial sums per loop: two AVX-512 registers, or four AVX2 registers. */
constexpr int FLOAT_LANES = 32;
constexpr int DOUBLE_LANES = 16;

/*
 * Loop over the lanes with index j.  The pragma keeps GCC from fully unrolling the loop
 * before vectorization, which often prevents it.
 */
#define EACH_LANE(lane_count) _Pragma("GCC unroll 8") for (int j = 0; j < (lane_count); j++)

static inline float
sum_float_lanes(const float *lanes)
{
	float partial_sums[8];

	for (int j = 0; j < 8; j++)
		partial_sums[j] = (lanes[j] + lanes[j + 8]) + (lanes[j + 16] + lanes[j + 24]);
	return ((partial_sums[0] + partial_sums[4]) + (partial_sums[2] + partial_sums[6])) +
		   ((partial_sums[1] + partial_sums[5]) + (partial_sums[3] + partial_sums[7]));
}

static inline double
sum_double_lanes(const double *lanes)
{
	double sum = 0;

	for (int j = 0; j < DOUBLE_LANES / 4; j++)
		sum += (lanes[j] + lanes[j + 4]) + (lanes[j + 8] + lanes[j + 12]);
	return sum;
}

static inline double
generic_compute_dot(const float *x, const float *y, int dims)
{
	double lanes[DOUBLE_LANES] = {};
	double remainder_sum = 0;

	for (; dims >= DOUBLE_LANES; dims -= DOUBLE_LANES, x += DOUBLE_LANES, y += DOUBLE_LANES)
		EACH_LANE (DOUBLE_LANES)
			lanes[j] += (double) x[j] * y[j];
	for (int j = 0; j < dims; j++)
		remainder_sum += (double) x[j] * y[j];
	return sum_double_lanes(lanes) + remainder_sum;
}

static inline DotProducts
generic_compute_dot_products(const float *x, const float *y, int dims)
{
	double xx[DOUBLE_LANES] = {};
	double xy[DOUBLE_LANES] = {};
	double yy[DOUBLE_LANES] = {};

	for (; dims >= DOUBLE_LANES; dims -= DOUBLE_LANES, x += DOUBLE_LANES, y += DOUBLE_LANES)
		EACH_LANE (DOUBLE_LANES)
		{
			xx[j] += (double) x[j] * x[j];
			xy[j] += (double) x[j] * y[j];
			yy[j] += (double) y[j] * y[j];
		}
	return (DotProducts) {sum_double_lanes(xx) + generic_compute_dot(x, x, dims),
						  sum_double_lanes(xy) + generic_compute_dot(x, y, dims),
						  sum_double_lanes(yy) + generic_compute_dot(y, y, dims)};
}

static inline double
generic_compute_squared_l2(const float *x, const float *y, double y_scale, int dims)
{
	double lanes[DOUBLE_LANES] = {};
	double remainder_sum = 0;

	for (; dims >= DOUBLE_LANES; dims -= DOUBLE_LANES, x += DOUBLE_LANES, y += DOUBLE_LANES)
		EACH_LANE (DOUBLE_LANES)
			lanes[j] += (x[j] - y_scale * y[j]) * (x[j] - y_scale * y[j]);
	for (int j = 0; j < dims; j++)
		remainder_sum += (x[j] - y_scale * y[j]) * (x[j] - y_scale * y[j]);
	return sum_double_lanes(lanes) + remainder_sum;
}

static inline double
generic_compute_l1_distance(const float *x, const float *y, int dims)
{
	double lanes[DOUBLE_LANES] = {};
	double remainder_sum = 0;

	for (; dims >= DOUBLE_LANES; dims -= DOUBLE_LANES, x += DOUBLE_LANES, y += DOUBLE_LANES)
		EACH_LANE (DOUBLE_LANES)
			lanes[j] += fabs((double) x[j] - y[j]);
	for (int j = 0; j < dims; j++)
		remainder_sum += fabs((double) x[j] - y[j]);
	return sum_double_lanes(lanes) + remainder_sum;
}

static inline BitCounts
generic_count_bits(const uint64_t *x, const uint64_t *y, int word_count)
{
	BitCounts counts = {};

	for (int w = 0; w < word_count; w++)
	{
		counts.in_both += __builtin_popcountll(x[w] & y[w]);
		counts.in_either += __builtin_popcountll(x[w] | y[w]);
	}
	return counts;
}

/* Absolute values sort like their bit patterns, and an integer maximum vectorizes. */
static inline float
generic_find_max_abs(const float *x, int dims)
{
	int32_t max_bits = 0;
	float max_abs;

	for (int i = 0; i < dims; i++)
	{
		int32_t bits;

		memcpy(&bits, &x[i], sizeof(bits));
		bits &= INT32_MAX;
		max_bits = bits > max_bits ? bits : max_bits;
	}
	memcpy(&max_abs, &max_bits, sizeof(max_abs));
	return max_abs;
}

static inline void
generic_quantize_vector(const float *restrict x, float gain, int dims, int16_t *restrict code)
{
	for (int i = 0; i < dims; i++)
		code[i] = (int16_t) (int32_t) (x[i] * gain + copysignf(0.5F, x[i]));
}

/* Gather the given bit of 64 bytes into a word.  Each multiplication gathers eight bits. */
static inline uint64_t
pack_bits(const uint8_t *bytes, int bit)
{
	uint64_t word = 0;

	for (int i = 0; i < KERNEL_BLOCK_SIZE; i += 8)
	{
		uint64_t eight_bytes;

		memcpy(&eight_bytes, bytes + i, sizeof(eight_bytes));
		word |= ((eight_bytes >> bit & 0x0101010101010101U) * 0x0102040810204080U) >> 56 << i;
	}
	return word;
}

static inline float
generic_extract_sign_bits(const float *x, int dims, uint64_t *bits)
{
	float lanes[FLOAT_LANES] = {};

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (; dims > 0; dims -= KERNEL_BLOCK_SIZE, x += KERNEL_BLOCK_SIZE)
	{
		uint8_t negative[KERNEL_BLOCK_SIZE];

		for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
			negative[j] = signbit(x[j]) != 0;
		EACH_LANE (FLOAT_LANES)
			lanes[j] += fabsf(x[j]) + fabsf(x[j + FLOAT_LANES]);
		*bits++ = pack_bits(negative, 0);
	}
	return sum_float_lanes(lanes);
}

static inline void
generic_extract_bit_planes(const float *x, float gain, int dims, uint64_t *planes)
{
	int word_count = dims / KERNEL_BLOCK_SIZE;

	assert(dims % KERNEL_BLOCK_SIZE == 0);
	for (int w = 0; w < word_count; w++, x += KERNEL_BLOCK_SIZE)
	{
		uint8_t levels[KERNEL_BLOCK_SIZE];

		for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
		{
			float level = 8 - x[j] * gain;

			level = level > 0 ? level : 0;
			levels[j] = (uint8_t) (int32_t) (level < 15 ? level : 15);
		}
		for (int p = 0; p < BIT_PLANE_COUNT; p++)
			planes[p * word_count + w] = pack_bits(levels, p);
	}
}

static inline void
generic_compute_hamming(const uint64_t *query, const uint64_t *sketches, int word_count, int count,
						int32_t *distances)
{
	for (int i = 0; i < count; i++, sketches += word_count)
	{
		int32_t sum = 0;

		for (int w = 0; w < word_count; w++)
			sum += __builtin_popcountll(query[w] ^ sketches[w]);
		distances[i] = sum;
	}
}

/* Add the weighted Hamming distance over one word of each plane and sketch to distances. */
static inline void
accumulate_word_hamming(const uint64_t *restrict planes, const uint64_t *sketches,
						ptrdiff_t word_count, int count, int32_t *restrict distances)
{
	for (int i = 0; i < count; i++, sketches += word_count)
	{
		int32_t sum = 0;

		for (int p = BIT_PLANE_COUNT - 1; p >= 0; p--)
			sum = 2 * sum + __builtin_popcountll(planes[p * word_count] ^ *sketches);
		distances[i] += sum;
	}
}

static inline void
generic_compute_plane_hamming(const uint64_t *planes, const uint64_t *sketches, int word_count,
							  int count, int32_t *distances)
{
	memset(distances, 0, count * sizeof(int32_t));
	for (int w = 0; w < word_count; w++)
		accumulate_word_hamming(planes + w, sketches + w, word_count, count, distances);
}

static inline uint64_t
compute_edge_key(const EdgeScoreFormula *formula, uint32_t target, uint32_t packed_length,
				 uint32_t packed_flags, int32_t hamming)
{
	double length = edge_unpack_length(packed_length);
	float projection = formula->radial_projection * edge_unpack_cosine(packed_flags) +
					   formula->gain * edge_unpack_sine(packed_flags) *
						   edge_unpack_factor(packed_flags) *
						   (formula->neutral_hamming - (float) hamming);

	return key_pack(formula->base +
						length * (formula->quadratic * length - formula->linear * projection),
					target);
}

/* count is small, so the last batch overlaps the previous one to avoid a scalar remainder. */
static inline void
generic_compute_edge_keys(const EdgeScoreFormula *formula, const EdgeArrays *edges, int count,
						  uint64_t *restrict keys)
{
	EdgeScoreFormula terms = *formula;
	EdgeArrays arrays = *edges;

	if (count < SIMD_FLOATS)
		for (int i = 0; i < count; i++)
			keys[i] = compute_edge_key(&terms, arrays.targets[i], arrays.lengths[i],
									   arrays.packed_flags[i], arrays.hamming[i]);
	else
		for (ptrdiff_t done = 0; done < count; done += SIMD_FLOATS)
		{
			ptrdiff_t i = done < count - SIMD_FLOATS ? done : count - SIMD_FLOATS;
			Uint32Vector lengths = simd_load_uint16(arrays.lengths + i);
			Uint32Vector packed_flags = simd_load_uint16(arrays.packed_flags + i);

#pragma GCC unroll 1
			for (int j = 0; j < SIMD_FLOATS; j++)
				keys[i + j] = compute_edge_key(&terms, arrays.targets[i + j], lengths[j],
											   packed_flags[j], arrays.hamming[i + j]);
		}
}

/* Unsigned subtraction wraps keys up to previous_key around to the largest values. */
static inline uint64_t
generic_find_next_key(const uint64_t *keys, int count, uint64_t previous_key)
{
	uint64_t lower_bound = previous_key + 1;
	uint64_t min_offset = UINT64_MAX - lower_bound;

	for (int i = 0; i < count; i++)
		min_offset = keys[i] - lower_bound < min_offset ? keys[i] - lower_bound : min_offset;
	return lower_bound + min_offset;
}

static inline void
generic_multiply_matrices(const int16_t *a, int a_count, const int16_t *b, int b_count, int dims,
						  int32_t *products, int stride)
{
	for (int i = 0; i < a_count; i++, a += dims, products += stride)
		for (int j = 0; j < b_count; j += MATRIX_TILE_SIZE)
		{
			const int16_t *tile = b + (ptrdiff_t) j * dims;
			int32_t sums[MATRIX_TILE_SIZE] = {};

			for (int k = 0; k < dims; k++)
				for (int t = 0; t < MATRIX_TILE_SIZE; t++)
					sums[t] += a[k] * tile[t * dims + k];
			memcpy(products + j, sums, sizeof(sums));
		}
}

static inline void
generic_compute_distance_keys(const DistanceKeyFormula *formula, const int32_t *products, int count,
							  uint32_t *restrict keys)
{
	DistanceKeyFormula terms = *formula;

	assert(count <= DISTANCE_KEY_INDEX_LIMIT);
	for (int j = 0; j < (count + DISTANCE_KEY_BATCH_SIZE - 1) / DISTANCE_KEY_BATCH_SIZE *
							DISTANCE_KEY_BATCH_SIZE;
		 j++)
	{
		float score = (terms.squared_norm + terms.squared_norms[j] -
					   2 * terms.scale * terms.scales[j] * (float) products[j]) /
					  (terms.divisor_base + terms.divisor_slope * terms.divisor_terms[j]);
		int32_t bits;

		memcpy(&bits, &score, sizeof(bits));
		keys[j] = ((bits > 0 ? bits : 0) & -DISTANCE_KEY_INDEX_LIMIT) | j | -(j >= count);
	}
}

/*
 * Make one branch-free pass per rank.  Unsigned subtraction wraps the keys that are already
 * selected around to the largest values.
 */
static inline void
generic_select_min_keys(const uint32_t *keys, int count, int k, uint32_t *list, int stride)
{
	uint32_t lower_bound = 0;

	for (int rank = 0; rank < k; rank++, list += stride)
	{
		uint32_t min_offset = UINT32_MAX;

		for (int j = 0; j < count; j++)
			min_offset = keys[j] - lower_bound < min_offset ? keys[j] - lower_bound : min_offset;
		*list = rank < count ? min_offset + lower_bound : UINT32_MAX;
		lower_bound = *list + 1;
	}
}

static inline void
generic_insert_keys(uint32_t *restrict keys, int count, int k, uint32_t *restrict lists, int stride)
{
	assert(count <= stride);
	for (int rank = 0; rank < k; rank++, lists += stride)
		for (int j = 0; j < count; j++)
		{
			uint32_t current = lists[j];

			lists[j] = keys[j] < current ? keys[j] : current;
			keys[j] = keys[j] < current ? current : keys[j];
		}
}

static inline void
generic_widen_code(const int8_t *restrict bytes, int count, int16_t *restrict code)
{
	for (int i = 0; i < count; i++)
		code[i] = (int16_t) bytes[i];
}

static inline void
generic_narrow_code(const int16_t *restrict code, int count, int8_t *restrict bytes)
{
	for (int i = 0; i < count; i++)
		bytes[i] = (int8_t) code[i];
}

static inline int32_t
generic_sum_at_least(const int32_t *values, int count, int32_t threshold)
{
	int32_t sum = 0;

	for (int i = 0; i < count; i++)
		sum += values[i] >= threshold ? values[i] : 0;
	return sum;
}

static inline void
generic_add_columns(const uint8_t *const *columns, const int8_t *weights, float gain, int row_count,
					float *sums)
{
	assert(row_count % COLUMN_GROUP_ROWS == 0);
	for (int offset = 0; offset < row_count / 2;
		 offset += COLUMN_GROUP_ROWS / 2, sums += COLUMN_GROUP_ROWS)
	{
		int16_t group_sums[COLUMN_GROUP_ROWS] = {};

		for (int c = 0; c < COLUMN_BATCH_SIZE; c++)
			for (int b = 0; b < COLUMN_GROUP_ROWS / 2; b++)
			{
				group_sums[b] =
					(int16_t) (group_sums[b] + weights[c] * (columns[c][offset + b] & 0x0F));
				group_sums[b + COLUMN_GROUP_ROWS / 2] =
					(int16_t) (group_sums[b + COLUMN_GROUP_ROWS / 2] +
							   weights[c] * (columns[c][offset + b] >> 4));
			}
		for (int row = 0; row < COLUMN_GROUP_ROWS; row++)
			sums[row] += gain * (float) group_sums[row];
	}
}

/* Pack two adjacent weights as the operand of a multiply-add of adjacent bytes (PMADDUBSW). */
static inline int16_t
pack_weight_pair(const int8_t *weights)
{
	return (int16_t) ((uint8_t) weights[0] | (uint8_t) weights[1] << 8);
}

/* Evaluate a RowCostFormula on floats or on SIMD vectors of floats. */
#define ROW_COST(terms, sum, scale, norm) \
	(((terms).quadratic * (norm) - (terms).linear) * (norm) - \
	 (terms).gain * (scale) * ((sum) + (terms).bias))

static inline uint64_t
generic_compute_row_costs(const RowCostFormula *formula, const float *sums, const float *scales,
						  const float *norms, float *restrict costs)
{
	uint8_t is_selected[KERNEL_BLOCK_SIZE];

	for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
	{
		costs[j] = ROW_COST(*formula, sums[j], scales[j], norms[j]);
		is_selected[j] = costs[j] <= formula->max_cost;
	}
	return pack_bits(is_selected, 0);
}

/* Unlike fmax(), this compiles to one instruction. */
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

static inline double
generic_compute_linf_distance(const float *x, const float *y, int dims)
{
	double lanes[DOUBLE_LANES] = {};
	double distance = 0;

	for (; dims >= DOUBLE_LANES; dims -= DOUBLE_LANES, x += DOUBLE_LANES, y += DOUBLE_LANES)
		EACH_LANE (DOUBLE_LANES)
			lanes[j] = MAX_OF(lanes[j], fabs((double) x[j] - y[j]));
	for (int j = 0; j < dims; j++)
		distance = MAX_OF(distance, fabs((double) x[j] - y[j]));
	for (int j = 0; j < DOUBLE_LANES; j++)
		distance = MAX_OF(distance, lanes[j]);
	return distance;
}

static inline void
generic_update_lower_bounds(const float *restrict values, float reference, int count,
							double *restrict bounds)
{
	for (int i = 0; i < count; i++)
		bounds[i] = MAX_OF(bounds[i], fabs((double) values[i] - reference));
}

/* Store each of new_distances that exceeds the stored distance, and tag those pairs. */
static inline void
update_tile_row(const float *restrict new_distances, uint32_t tag, float *restrict distances,
				uint32_t *restrict tags)
{
	EACH_LANE (PAIR_TILE_COLUMNS)
	{
		tags[j] = new_distances[j] > distances[j] ? tag : tags[j];
		distances[j] = MAX_OF(new_distances[j], distances[j]);
	}
}

static inline void
generic_update_pair_distances(const float *x, const float *y, int dims, int stride, uint32_t tag,
							  float *distances, uint32_t *tags)
{
	assert(stride >= PAIR_TILE_COLUMNS);
	for (int i = 0; i < PAIR_TILE_ROWS; i++, distances += stride, tags += stride)
	{
		float new_distances[PAIR_TILE_COLUMNS] = {};

		for (ptrdiff_t offset = 0; offset < (ptrdiff_t) dims * stride; offset += stride)
			EACH_LANE (PAIR_TILE_COLUMNS)
				new_distances[j] = MAX_OF(new_distances[j], fabsf(x[offset + i] - y[offset + j]));
		update_tile_row(new_distances, tag, distances, tags);
	}
}

/* As in generic_find_max_abs(), the maximum is taken over bit patterns. */
static inline float
generic_update_subset_distances(const float *restrict values, float reference, int count,
								float distortion, const float *restrict distances,
								float *restrict subset_distances)
{
	int32_t max_bits = 0;
	float max_distance;

	for (int i = 0; i < count; i++)
	{
		int32_t bits;

		subset_distances[i] = MAX_OF(subset_distances[i], fabsf(values[i] - reference));
		memcpy(&bits, &distances[i], sizeof(bits));
		bits &= -(int32_t) (distortion * subset_distances[i] < distances[i]);
		max_bits = MAX_OF(max_bits, bits);
	}
	memcpy(&max_distance, &max_bits, sizeof(max_distance));
	return max_distance;
}

/* The entries for which every table uses the generic kernel. */
#define GENERIC_KERNELS \
	.compute_dot = generic_compute_dot, .compute_dot_products = generic_compute_dot_products, \
	.compute_squared_l2 = generic_compute_squared_l2, .rotate_vector = generic_rotate_vector, \
	.find_max_abs = generic_find_max_abs, .quantize_vector = generic_quantize_vector, \
	.compute_code_dot = generic_compute_code_dot, .compute_residual = generic_compute_residual, \
	.compute_code_distance = generic_compute_code_distance, \
	.apply_reflections = generic_apply_reflections, .select_min_keys = generic_select_min_keys, \
	.insert_keys = generic_insert_keys, .compute_linf_distance = generic_compute_linf_distance, \
	.update_lower_bounds = generic_update_lower_bounds, \
	.update_subset_distances = generic_update_subset_distances, .widen_code = generic_widen_code, \
	.narrow_code = generic_narrow_code, .sum_at_least = generic_sum_at_least, \
	.compute_l1_distance = generic_compute_l1_distance, .count_bits = generic_count_bits, \
	.compute_distance_keys = generic_compute_distance_keys, \
	.compute_edge_keys = generic_compute_edge_keys

#endif
