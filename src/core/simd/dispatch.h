/*
 * dispatch.h
 *		The SIMD kernels, behind a table of function pointers that is selected once for the CPU.
 *
 * All tables agree exactly on integer results, and to within rounding on floating-point
 * results, so an index written with one table can be read with any other.
 */
#ifndef VSEARCH_CORE_SIMD_DISPATCH_H
#define VSEARCH_CORE_SIMD_DISPATCH_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Transformed vectors, codes and sketches are padded to a multiple of this many
 * dimensions: one bit for each fills a uint64_t, and no loop has a scalar remainder.
 */
constexpr int KERNEL_BLOCK_SIZE = 64;

/*
 * A packed code has signed values of 8 or 4 bits.  At 4 bits, byte b of each block of dimensions
 * has dimension b in its low nibble, and dimension b + NIBBLE_BLOCK_BYTES in its high nibble.
 */
constexpr int NIBBLE_BLOCK_BYTES = KERNEL_BLOCK_SIZE / 2;

/* Bits per coordinate from extract_bit_planes().  Each costs a popcount per sketch word. */
constexpr int BIT_PLANE_COUNT = 4;

/* multiply_matrices() works on tiles of this many rows, whose sums fit in registers. */
constexpr int MATRIX_TILE_SIZE = 4;

/* The norm to scale its rows to.  Rounding adds at most sqrt(dims) / 2, and the limit is 2^15. */
constexpr int MATRIX_ROW_NORM = 32000;

/*
 * A stored column has four bits per row, in groups of this many rows: one cache line.
 * Byte b of a group has row b in its low nibble, and row b + 64 in its high nibble.
 */
constexpr int COLUMN_GROUP_ROWS = 128;

/* Columns per add_columns() call.  Their weighted sum must fit in an int16_t. */
constexpr int COLUMN_BATCH_SIZE = 8;

/* The prefetch distance of add_columns().  The caller prefetches the bytes before it. */
constexpr int COLUMN_PREFETCH_BYTES = 768;

/* update_pair_distances() works on a tile of the pair matrix that fits in registers. */
constexpr int PAIR_TILE_ROWS = 4;
constexpr int PAIR_TILE_COLUMNS = 16;

/*
 * A distance key is a float score whose low 10 bits are replaced by an array index
 * below this limit.  That leaves about four decimal digits of the score.
 */
constexpr int DISTANCE_KEY_INDEX_LIMIT = 1024;

/* compute_distance_keys() rounds its count up to a multiple of this: one AVX-512 register. */
constexpr int DISTANCE_KEY_BATCH_SIZE = 16;

/*
 * The score between one vector and vector j of a batch is their squared distance,
 *		squared_norm + squared_norms[j] - 2 * scale * scales[j] * products[j],
 * divided by divisor_base + divisor_slope * divisor_terms[j], and at least 0.
 */
typedef struct DistanceKeyFormula
{
	float squared_norm;
	float scale;
	float divisor_base;
	float divisor_slope;
	const float *squared_norms;
	const float *scales;
	const float *divisor_terms;
} DistanceKeyFormula;

/* A row's cost is (quadratic * norm - linear) * norm - gain * scale * (sum + bias). */
typedef struct RowCostFormula
{
	float quadratic;
	float linear;
	float gain;
	float bias;
	float max_cost; /* rows that cost more are not reported */
} RowCostFormula;

/*
 * An edge's score is base + length * (quadratic * length - linear * projection), where
 * projection = radial_projection * cosine + gain * sine * factor * (neutral_hamming - hamming)
 * estimates the query residual's component along the edge.  See packed_edge.h.
 */
typedef struct EdgeScoreFormula
{
	double base;
	double quadratic;
	double linear;
	float radial_projection; /* the residual's component along the node's own vector */
	float gain;
	float neutral_hamming; /* the Hamming distance that adds nothing to the projection */
} EdgeScoreFormula;

/* The fields of a node's edges, and the results of compute_plane_hamming() for their sketches. */
typedef struct EdgeArrays
{
	const uint32_t *targets;
	const uint16_t *lengths;
	const uint16_t *packed_flags;
	const int32_t *hamming;
} EdgeArrays;

/* The reflections in a group, and the coordinates in a run: the words of one AVX-512 register. */
constexpr int REFLECTION_GROUP_SIZE = 4;
constexpr int REFLECTION_RUN_WORDS = 16;
constexpr int REFLECTION_RUN_DIMS = 2 * REFLECTION_RUN_WORDS;

/*
 * A product of reflections, as the map x -> x - sum over i and j of weights[j][i] <v_j, x> v_i.
 * This struct is part of the disk format.
 *
 * Word j of a run defines two coordinates of a vector.  Coordinate j is the word as a float, and
 * coordinate j + REFLECTION_RUN_WORDS is its low half as a bfloat16.
 */
typedef struct ReflectionGroup
{
	float weights[REFLECTION_GROUP_SIZE][REFLECTION_GROUP_SIZE];
	uint32_t runs[][REFLECTION_GROUP_SIZE][REFLECTION_RUN_WORDS];
} ReflectionGroup;

typedef struct DotProducts
{
	double xx;
	double xy;
	double yy;
} DotProducts;

/* The numbers of positions at which two bit strings have set bits. */
typedef struct BitCounts
{
	int in_both;
	int in_either;
} BitCounts;

/*
 * The first five kernels compute in double precision and accept any dims.  In the other
 * kernels that read floats or codes, dims must be a multiple of KERNEL_BLOCK_SIZE.
 */
typedef struct KernelTable
{
	const char *name;

	/* Return <x, y>. */
	double (*compute_dot)(const float *x, const float *y, int dims);

	/* Return |x - y_scale * y|^2. */
	double (*compute_squared_l2)(const float *x, const float *y, double y_scale, int dims);

	/* Return <x, x>, <x, y> and <y, y> from one pass. */
	DotProducts (*compute_dot_products)(const float *x, const float *y, int dims);

	/* Return the maximum of |x[j] - y[j]|, which is bit-identical for all tables. */
	double (*compute_linf_distance)(const float *x, const float *y, int dims);

	/* Return the sum of |x[j] - y[j]|. */
	double (*compute_l1_distance)(const float *x, const float *y, int dims);

	/* Count the set bits of x & y and of x | y. */
	BitCounts (*count_bits)(const uint64_t *x, const uint64_t *y, int word_count);

	/* Apply a fixed orthogonal transform in place.  Stored codes depend on that transform. */
	void (*rotate_vector)(float *x, int dims);

	/*
	 * Apply adjacent groups of reflections to x, in order.  The vector of the i-th reflection is
	 * taken as zero in the runs before that of coordinate i.
	 */
	void (*apply_reflections)(const ReflectionGroup *groups, int group_count, int dims, float *x);

	/* Return the maximum of |x[j]|. */
	float (*find_max_abs)(const float *x, int dims);

	/* Set code[j] = round(gain * x[j]), which must fit in an int16_t. */
	void (*quantize_vector)(const float *x, float gain, int dims, int16_t *code);

	/* Return <x, code>.  In these three kernels, a code has 4, 8 or 16 bits per value. */
	float (*compute_code_dot)(const float *x, const void *code, int bits, int dims);

	/* Return |x - code_scale * code|^2. */
	float (*compute_code_distance)(const float *x, const void *code, int bits, float code_scale,
								   int dims);

	/* Set residual = x_scale * x - code_scale * code, and return its squared norm. */
	float (*compute_residual)(const float *x, float x_scale, const void *code, int bits,
							  float code_scale, int dims, float *residual);

	/* Set bit j to the sign bit of x[j], and return the L1 norm of x. */
	float (*extract_sign_bits)(const float *x, int dims, uint64_t *bits);

	/*
	 * Quantize gain * x to 16 unit-width levels centered on zero.  Levels are numbered in
	 * descending order, so that a set bit means a lower value, as a sign bit does.  Word w
	 * of bit plane p is planes[p * dims / 64 + w].
	 */
	void (*extract_bit_planes)(const float *x, float gain, int dims, uint64_t *planes);

	/* Set distances[i] to the Hamming distance from query to sketch i of count adjacent ones. */
	void (*compute_hamming)(const uint64_t *query, const uint64_t *sketches, int word_count,
							int count, int32_t *distances);

	/* Like compute_hamming(), but sum over the bit planes, with weight 2^p for plane p. */
	void (*compute_plane_hamming)(const uint64_t *planes, const uint64_t *sketches, int word_count,
								  int count, int32_t *distances);

	/* Evaluate formula for count edges, and store key_pack() of each score and target. */
	void (*compute_edge_keys)(const EdgeScoreFormula *formula, const EdgeArrays *edges, int count,
							  uint64_t *keys);

	/* Return the smallest key that is greater than previous_key, or UINT64_MAX if none is. */
	uint64_t (*find_next_key)(const uint64_t *keys, int count, uint64_t previous_key);

	/*
	 * Set products[i * stride + j] = <row i of a, row j of b>.  No row's norm may exceed
	 * 2^15.  All three arrays need space for counts rounded up to MATRIX_TILE_SIZE.
	 */
	void (*multiply_matrices)(const int16_t *a, int a_count, const int16_t *b, int b_count,
							  int dims, int32_t *products, int stride);

	/* Set keys[j] to the distance key of vector j.  Pad the last batch with UINT32_MAX. */
	void (*compute_distance_keys)(const DistanceKeyFormula *formula, const int32_t *products,
								  int count, uint32_t *keys);

	/*
	 * Store the k smallest of count distinct keys at list[0], list[stride], ... in
	 * ascending order.  Pad with UINT32_MAX if count < k.
	 */
	void (*select_min_keys)(const uint32_t *keys, int count, int k, uint32_t *list, int stride);

	/*
	 * Insert each keys[j] into the list of k keys that starts at lists[j], laid out as by
	 * select_min_keys(), and drop that list's largest key.  This overwrites keys.
	 */
	void (*insert_keys)(uint32_t *keys, int count, int k, uint32_t *lists, int stride);

	/* Convert any number of code values between 8 and 16 bits. */
	void (*widen_code)(const int8_t *bytes, int count, int16_t *code);
	void (*narrow_code)(const int16_t *code, int count, int8_t *bytes);

	/* Return the sum of the values that are at least threshold.  It must fit in an int32_t. */
	int32_t (*sum_at_least)(const int32_t *values, int count, int32_t threshold);

	/*
	 * Add gain times the weighted sum of COLUMN_BATCH_SIZE columns to each row's sum.
	 * row_count must be a multiple of COLUMN_GROUP_ROWS.
	 */
	void (*add_columns)(const uint8_t *const *columns, const int8_t *weights, float gain,
						int row_count, float *sums);

	/*
	 * Evaluate formula for KERNEL_BLOCK_SIZE rows.  Return a mask of the rows whose cost is
	 * at most max_cost, which excludes NaN.
	 */
	uint64_t (*compute_row_costs)(const RowCostFormula *formula, const float *sums,
								  const float *scales, const float *norms, float *costs);

	/* Set bounds[i] = max(bounds[i], |values[i] - reference|), in double precision. */
	void (*update_lower_bounds)(const float *values, float reference, int count, double *bounds);

	/*
	 * For each pair (i, j) of a tile, find the maximum of |x[i] - y[j]| over dims
	 * coordinates.  If it exceeds the pair's entry in distances, store it there, and store
	 * tag in tags.  Successive coordinates, and rows of both outputs, are stride apart.
	 */
	void (*update_pair_distances)(const float *x, const float *y, int dims, int stride,
								  uint32_t tag, float *distances, uint32_t *tags);

	/*
	 * Set subset_distances[i] = max(subset_distances[i], |values[i] - reference|).  Return
	 * the largest distances[i] that exceeds distortion * subset_distances[i], or 0.
	 */
	float (*update_subset_distances)(const float *values, float reference, int count,
									 float distortion, const float *distances,
									 float *subset_distances);
} KernelTable;

/* The table in use: kernels_scalar until kernels_select_fastest() has run. */
extern const KernelTable *kernels;

extern const KernelTable kernels_scalar;
extern const KernelTable kernels_avx2;
extern const KernelTable kernels_avx512;
extern const KernelTable kernels_neon;

/* The most tables that one CPU supports: scalar, AVX2 and AVX-512. */
constexpr int MAX_KERNEL_TABLES = 3;

extern int kernels_list_supported(const KernelTable *tables[MAX_KERNEL_TABLES]);
extern void kernels_select_fastest(void);

/* Return value j, which is below NIBBLE_BLOCK_BYTES, of the first or second half of a block. */
static inline int32_t
packed_block_get_value(const int8_t *block, int bits, int half, int j)
{
	if (bits == 8)
		return block[half * NIBBLE_BLOCK_BYTES + j];
	return half == 0 ? (int32_t) ((uint32_t) block[j] << 28) >> 28 : block[j] >> 4;
}

static inline size_t
reflection_get_group_size(int dims)
{
	return sizeof(ReflectionGroup) + sizeof(uint16_t) * REFLECTION_GROUP_SIZE * dims;
}

/* Like strchr(), this drops const. */
static inline ReflectionGroup *
reflection_get_group(const ReflectionGroup *groups, int index, int dims)
{
	return (ReflectionGroup *) ((const char *) groups + index * reflection_get_group_size(dims));
}

static inline int
kernels_pad_dims(int dims)
{
	return (dims + KERNEL_BLOCK_SIZE - 1) / KERNEL_BLOCK_SIZE * KERNEL_BLOCK_SIZE;
}

#endif
