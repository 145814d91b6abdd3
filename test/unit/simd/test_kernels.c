/*
 * test_kernels.c
 *		Tests every kernel against a naive loop, and against the scalar table.
 */
#include "core/graph/node.h"
#include "unit.h"

#define SCALAR (&kernels_scalar)

/* Fills output elements that a kernel must not write. */
constexpr int32_t SENTINEL = 0x55555555;

static const int block_dims[] = {64,  128, 192, 256, 320, 384,	448,  512,	576,	 640,
								 704, 768, 832, 896, 960, 1024, 1536, 4096, MAX_DIMS};
static const int counts[] = {0, 1, 2, 3, 5, 8, 15, 33, MAX_DEGREE};

static void
test_dispatch(void)
{
	const char *expected = "scalar";

#if defined(__x86_64__)
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
		expected = "avx2";
	if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vpopcntdq"))
		expected = "avx512";
#elif defined(__AARCH64EL__)
	expected = "neon";
#endif
	host_init();
	EXPECT(strcmp(kernels->name, expected) == 0, "got %s", kernels->name);
	end_test("this CPU selects the %s table", expected);
}

static void
check_exact(int dims, double stddev)
{
	float *x = new_normal_vector(dims, 0, stddev);
	float *y = new_normal_vector(dims, 0, stddev);
	double b = dims % 2 ? 1 : 3 * random_signed();
	long double tolerance =
		(dims + 8) * DBL_EPSILON * (reference_dot(x, x, dims) + 9 * reference_dot(y, y, dims));
	double dot = kernels->compute_dot(x, y, dims);
	double squared_l2 = kernels->compute_squared_l2(x, y, b, dims);
	DotProducts dots = kernels->compute_dot_products(x, y, dims);

	EXPECT(is_close(dots.xx, reference_dot(x, x, dims), tolerance) &&
			   is_close(dots.xy, reference_dot(x, y, dims), tolerance) &&
			   is_close(dots.yy, reference_dot(y, y, dims), tolerance),
		   "%d dims of %g", dims, stddev);
	EXPECT(is_close(dot, reference_dot(x, y, dims), tolerance), "%d dims of %g", dims, stddev);
	EXPECT(is_close(squared_l2, reference_squared_l2(x, 1, y, b, dims), tolerance), "%d dims of %g",
		   dims, stddev);
	EXPECT(is_close(dot, SCALAR->compute_dot(x, y, dims), tolerance), "%d dims of %g", dims,
		   stddev);
	EXPECT(is_close(squared_l2, SCALAR->compute_squared_l2(x, y, b, dims), tolerance),
		   "%d dims of %g", dims, stddev);
	free(x);
	free(y);
}

static void
test_exact(void)
{
	static const double stddevs[] = {1, 1e38, 1e-25, 1e-44};

	for (int s = 0; s < lengthof(stddevs); s++)
	{
		for (int dims = 1; dims <= 70; dims++)
			check_exact(dims, stddevs[s]);
		check_exact(MAX_DIMS - 1, stddevs[s]);
	}
	end_test("%s: compute_dot, compute_dot_products and compute_squared_l2", kernels->name);
}

static float *
new_rotated(const KernelTable *table, const float *x, int dims)
{
	float *rotated = memcpy(NEW(float, dims), x, dims * sizeof(float));

	table->rotate_vector(rotated, dims);
	return rotated;
}

/* A linear map that preserves inner products is orthogonal. */
static void
check_orthogonal(int dims)
{
	float *x = new_normal_vector(dims, 0, 1);
	float *y = new_normal_vector(dims, 1, 1);
	float *rotated_x = new_rotated(kernels, x, dims);
	float *rotated_y = new_rotated(kernels, y, dims);
	float *scalar_result = new_rotated(SCALAR, x, dims);
	double tolerance = 16 * FLT_EPSILON;

	EXPECT(is_close(reference_norm(rotated_x, dims) / reference_norm(x, dims), 1, tolerance),
		   "%d dims", dims);
	EXPECT(is_close(reference_norm(rotated_y, dims) / reference_norm(y, dims), 1, tolerance),
		   "%d dims", dims);
	EXPECT(is_close(reference_dot(rotated_x, rotated_y, dims), reference_dot(x, y, dims),
					tolerance * dims),
		   "%d dims", dims);
	EXPECT(reference_squared_l2(rotated_x, 1, scalar_result, 1, dims) <=
			   tolerance * tolerance * dims,
		   "%d dims", dims);
	for (int i = 0; i < dims; i++)
		x[i] += y[i];
	kernels->rotate_vector(x, dims);
	for (int i = 0; i < dims; i++)
		EXPECT(is_close(x[i], rotated_x[i] + rotated_y[i], 4 * tolerance), "%d of %d", i, dims);
	free(x);
	free(y);
	free(rotated_x);
	free(rotated_y);
	free(scalar_result);
}

/* After a random rotation, absolute values average 0.8 standard deviations, and are below 6. */
static void
check_one_hot(int dims)
{
	for (int third = 0; third <= 3; third++)
	{
		float *x = NEW(float, dims);
		double sum = 0;

		x[third * (dims - 1) / 3] = sqrtf((float) dims);
		kernels->rotate_vector(x, dims);
		for (int i = 0; i < dims; i++)
		{
			EXPECT(fabsf(x[i]) < 6, "%g in %d dims", x[i], dims);
			sum += fabsf(x[i]);
		}
		EXPECT(sum / dims > 0.7, "%g in %d dims", sum / dims, dims);
		free(x);
	}
}

/* If these change, every existing index is unreadable. */
static void
test_rotation_stability(void)
{
	static const struct
	{
		int dims;
		double first, middle, last;
	} cases[] = {
		{64, -1.41406, 3.72656, -0.44531}, {128, -3.12500, -1.46484, -3.59375},
		{192, 6.27029, -0.33510, 4.72849}, {832, 0.86143, -2.80044, -0.22483},
		{1536, 4.54753, 5.22170, 3.75112}, {16000, 1.16009, -1.60527, -0.56773},
	};

	for (int p = 0; p < lengthof(cases); p++)
	{
		int dims = cases[p].dims;
		float *x = NEW(float, dims);

		for (int i = 0; i < dims; i++)
			x[i] = (float) (i * i % 17 - 8);
		kernels->rotate_vector(x, dims);
		EXPECT(is_close(x[0], cases[p].first, 1e-4), "%g in %d dims", x[0], dims);
		EXPECT(is_close(x[dims / 2], cases[p].middle, 1e-4), "%g in %d dims", x[dims / 2], dims);
		EXPECT(is_close(x[dims - 1], cases[p].last, 1e-4), "%g in %d dims", x[dims - 1], dims);
		free(x);
	}
	end_test("%s: the rotation matches that of stored codes", kernels->name);
}

static void
check_max_abs(int dims)
{
	static const float max_values[] = {0, -FLT_TRUE_MIN, 1, -1, FLT_MAX, -FLT_MAX};

	for (int p = 0; p < lengthof(max_values); p++)
	{
		float *x = new_normal_vector(dims, 0, max_values[p] / 4.0);

		x[p % 2 ? dims - 1 : random_below(dims)] = max_values[p];
		EXPECT(kernels->find_max_abs(x, dims) == fabsf(max_values[p]), "%g in %d dims",
			   max_values[p], dims);
		free(x);
	}
}

static void
check_quantize(int dims)
{
	float *x = new_normal_vector(dims, 0, 0.3);
	int16_t *code = NEW(int16_t, dims);
	int16_t *scalar_result = NEW(int16_t, dims);
	float gain = INT16_MAX - 1;

	x[0] = 1;
	x[1] = -0.0F;
	x[dims - 1] = -1;
	kernels->quantize_vector(x, gain, dims, code);
	SCALAR->quantize_vector(x, gain, dims, scalar_result);
	for (int i = 0; i < dims; i++)
	{
		double scaled = (double) x[i] * gain;
		double tolerance = (fabs(scaled) + 1) * FLT_EPSILON;

		/* A fused multiply-add may round a near tie in the other direction. */
		EXPECT(is_close(code[i], scaled, 0.5 + tolerance), "%d of %d", i, dims);
		EXPECT(code[i] == scalar_result[i] || is_close(fabs(scaled - code[i]), 0.5, tolerance),
			   "%d of %d", i, dims);
	}
	free(x);
	free(code);
	free(scalar_result);
}

/* Packs the values by the stored format's definition, and includes each width's whole range. */
static void
check_code_width(int dims, int bits)
{
	float *x = new_normal_vector(dims, 0, 1);
	float *values = NEW(float, dims);
	float *residual = NEW(float, dims);
	uint8_t *bytes = NEW(uint8_t, dims * bits / 8);
	float x_scale = -0.75F;
	float code_scale = 1.0F / (float) (1 << bits);
	double rounding = (dims / 32.0 + 8) * FLT_EPSILON / 2;
	float actual;

	for (int i = 0; i < dims; i++)
	{
		int value = (int) random_below(1 << bits) - (1 << (bits - 1));

		values[i] = (float) value;
		if (bits == 16)
			((int16_t *) bytes)[i] = (int16_t) value;
		else if (bits == 8)
			bytes[i] = (uint8_t) value;
		else
			bytes[i / 64 * 32 + i % 32] |= (value & 0x0F) << (i % 64 < 32 ? 0 : 4);
	}

	actual = kernels->compute_code_dot(x, bytes, bits, dims);
	EXPECT(is_close(actual, reference_dot(x, values, dims),
					rounding * reference_norm(x, dims) * reference_norm(values, dims)),
		   "%d dims of %d bits", dims, bits);

	actual = kernels->compute_code_distance(x, bytes, bits, code_scale, dims);
	EXPECT(
		is_close(actual, reference_squared_l2(x, 1, values, code_scale, dims), rounding * actual),
		"%d dims of %d bits", dims, bits);

	actual = kernels->compute_residual(x, x_scale, bytes, bits, code_scale, dims, residual);
	for (int i = 0; i < dims; i++)
		EXPECT(is_close(residual[i], (double) x_scale * x[i] - (double) code_scale * values[i],
						6 * FLT_EPSILON),
			   "%d of %d, %d bits", i, dims, bits);
	EXPECT(is_close(actual, reference_squared_l2(x, x_scale, values, code_scale, dims),
					rounding * actual),
		   "%d dims of %d bits", dims, bits);
	free(x);
	free(values);
	free(residual);
	free(bytes);
}

static void
check_code_sums(int dims)
{
	for (int bits = 4; bits <= 16; bits *= 2)
		check_code_width(dims, bits);
}

static int
get_bit(const uint64_t *words, int i)
{
	return (int) (words[i / 64] >> i % 64 & 1);
}

/* Return words with all bits set if pattern is 0, clear if it is 1, and otherwise random. */
static uint64_t *
new_words(int count, int pattern)
{
	uint64_t *words = NEW(uint64_t, count);

	for (int i = 0; i < count; i++)
		words[i] = pattern < 2 ? (uint64_t) pattern - 1 : random_next(&rng_state);
	return words;
}

static void
check_sign_bits(int dims)
{
	float *x = new_normal_vector(dims, 0, 1);
	uint64_t *bits = new_words(dims / 64, 2);
	uint64_t *scalar_result = new_words(dims / 64, 2);
	double sum = 0;
	float actual;

	x[0] = 0;
	x[1] = -0.0F;
	x[dims - 1] = -FLT_TRUE_MIN;
	actual = kernels->extract_sign_bits(x, dims, bits);
	for (int i = 0; i < dims; i++)
	{
		EXPECT(get_bit(bits, i) == (signbit(x[i]) != 0), "%d of %d", i, dims);
		sum += fabsf(x[i]);
	}
	EXPECT(is_close(actual, sum, 1e-5 * sum), "%d dims", dims);
	EXPECT(is_close(actual, SCALAR->extract_sign_bits(x, dims, scalar_result), 1e-5 * sum),
		   "%d dims", dims);
	EXPECT(memcmp(bits, scalar_result, dims / 8) == 0, "%d dims", dims);
	free(x);
	free(bits);
	free(scalar_result);
}

/* Values are multiples of 1/16, so products are exact and many equal a level boundary. */
static void
check_bit_planes(int dims)
{
	static const float gains[] = {0, 1, 3, 1e6F};
	float *x = NEW(float, dims);
	uint64_t *planes = new_words(BIT_PLANE_COUNT * dims / 64, 2);
	uint64_t *scalar_result = new_words(BIT_PLANE_COUNT * dims / 64, 2);

	for (int i = 0; i < dims; i++)
		x[i] = (float) (random_below(321) - 160) / 16;
	for (int g = 0; g < lengthof(gains); g++)
	{
		kernels->extract_bit_planes(x, gains[g], dims, planes);
		SCALAR->extract_bit_planes(x, gains[g], dims, scalar_result);
		for (int i = 0; i < dims; i++)
		{
			int expected = 0;
			int actual = 0;

			for (int threshold = -7; threshold <= 7; threshold++)
				expected += x[i] * gains[g] <= (float) threshold;
			for (int p = 0; p < BIT_PLANE_COUNT; p++)
				actual |= get_bit(planes, p * dims + i) << p;
			EXPECT(actual == expected, "%g times %g in %d dims", x[i], gains[g], dims);
		}
		EXPECT(memcmp(planes, scalar_result, BIT_PLANE_COUNT * dims / 8) == 0, "%d dims", dims);
	}
	free(x);
	free(planes);
	free(scalar_result);
}

static void
check_hamming(int word_count, int count, int pattern)
{
	uint64_t *planes = new_words(BIT_PLANE_COUNT * word_count, pattern);
	uint64_t *sketches = new_words(count * word_count, pattern < 2 ? 0 : pattern);
	int32_t *single = host_alloc(count * sizeof(int32_t));
	int32_t *weighted = host_alloc(count * sizeof(int32_t));
	int32_t *scalar_result = host_alloc(count * sizeof(int32_t));

	kernels->compute_hamming(planes, sketches, word_count, count, single);
	kernels->compute_plane_hamming(planes, sketches, word_count, count, weighted);
	for (int i = 0; i < count; i++)
	{
		int hamming[BIT_PLANE_COUNT] = {};
		int sum = 0;

		for (int p = 0; p < BIT_PLANE_COUNT; p++)
		{
			for (int j = 0; j < 64 * word_count; j++)
				hamming[p] +=
					get_bit(planes + p * word_count, j) != get_bit(sketches + i * word_count, j);
			sum += hamming[p] << p;
		}
		EXPECT(single[i] == hamming[0], "%d of %d, %d words", i, count, word_count);
		EXPECT(weighted[i] == sum, "%d of %d, %d words", i, count, word_count);
	}
	SCALAR->compute_hamming(planes, sketches, word_count, count, scalar_result);
	EXPECT(memcmp(single, scalar_result, count * sizeof(int32_t)) == 0, "%d words", word_count);
	SCALAR->compute_plane_hamming(planes, sketches, word_count, count, scalar_result);
	EXPECT(memcmp(weighted, scalar_result, count * sizeof(int32_t)) == 0, "%d words", word_count);
	free(planes);
	free(sketches);
	free(single);
	free(weighted);
	free(scalar_result);
}

/* Sketches that differ in every bit would overflow a sum that is too narrow. */
static void
test_hamming(void)
{
	for (int word_count = 1; word_count <= MAX_SKETCH_WORDS; word_count++)
	{
		check_hamming(word_count, 3, 0);
		check_hamming(word_count, 3, 1);
		for (int c = 0; c < lengthof(counts); c++)
			check_hamming(word_count, counts[c], 2);
	}
	end_test("%s: compute_hamming and compute_plane_hamming", kernels->name);
}

static int
round_up_to_tile(int count)
{
	return (count + MATRIX_TILE_SIZE - 1) / MATRIX_TILE_SIZE * MATRIX_TILE_SIZE;
}

/* The first three rows have the maximum norm: two are one-hot, and one is constant. */
static int16_t *
new_rows(int count, int dims)
{
	int16_t *rows = NEW(int16_t, round_up_to_tile(count) * dims);
	int max_value = (int) (32768 / sqrt(dims));

	rows[0] = INT16_MIN;
	rows[dims] = INT16_MAX;
	for (int i = 2 * dims; i < count * dims; i++)
		rows[i] = (int16_t) (i < 3 * dims ? -max_value : max_value * random_signed());
	return rows;
}

static void
check_products(int dims)
{
	for (int a_count = 1; a_count <= 7; a_count += 3)
	{
		int b_count = 1 + random_below(11);
		int stride = round_up_to_tile(b_count) + 3;
		int16_t *a = new_rows(a_count, dims);
		int16_t *b = new_rows(b_count, dims);
		int32_t *products = NEW(int32_t, round_up_to_tile(a_count) * stride);
		int32_t *scalar_result = NEW(int32_t, round_up_to_tile(a_count) * stride);

		for (int i = 0; i < a_count * stride; i++)
			products[i] = SENTINEL;
		kernels->multiply_matrices(a, a_count, b, b_count, dims, products, stride);
		SCALAR->multiply_matrices(a, a_count, b, b_count, dims, scalar_result, stride);
		for (int i = 0; i < a_count; i++)
		{
			for (int j = 0; j < b_count; j++)
			{
				int64_t sum = 0;

				for (int k = 0; k < dims; k++)
					sum += a[i * dims + k] * b[j * dims + k];
				EXPECT(products[i * stride + j] == sum && scalar_result[i * stride + j] == sum,
					   "%d by %d, %d dims", i, j, dims);
			}
			EXPECT(products[i * stride + round_up_to_tile(b_count)] == SENTINEL, "row %d, %d dims",
				   i, dims);
		}
		free(a);
		free(b);
		free(products);
		free(scalar_result);
	}
}

/* Return the key that is greater than exactly rank others, or UINT32_MAX. */
static uint32_t
find_key_by_rank(const uint32_t *keys, int count, int stride, int rank)
{
	for (int i = 0; i < count; i++)
	{
		int smaller_count = 0;

		for (int j = 0; j < count; j++)
			smaller_count += keys[j * stride] < keys[i * stride];
		if (smaller_count == rank)
			return keys[i * stride];
	}
	return UINT32_MAX;
}

/* The low bits make the keys distinct, and the first two are at the ends of the range. */
static uint32_t *
new_keys(int count)
{
	uint32_t *keys = NEW(uint32_t, count);

	for (int i = 0; i < count; i++)
		keys[i] =
			i < 2 ? (uint32_t) i * (UINT32_MAX - 1) : (uint32_t) random_next(&rng_state) << 12 | i;
	return keys;
}

static void
check_keys(int count, int k)
{
	int round_count = 5;
	int stride = count + 1;
	uint32_t *keys = new_keys(round_count * count);
	uint32_t *overwritten = NEW(uint32_t, count);
	uint32_t *lists = NEW(uint32_t, k * stride);

	kernels->select_min_keys(keys, count, k, lists, stride);
	for (int rank = 0; rank < k; rank++)
		EXPECT(lists[rank * stride] == find_key_by_rank(keys, count, 1, rank), "%d of %d", rank,
			   count);

	memset(lists, 0xFF, k * stride * sizeof(uint32_t));
	for (int round = 0; round < round_count; round++)
	{
		memcpy(overwritten, keys + round * count, count * sizeof(uint32_t));
		kernels->insert_keys(overwritten, count, k, lists, stride);
	}
	for (int rank = 0; rank < k; rank++)
	{
		for (int j = 0; j < count; j++)
			EXPECT(lists[rank * stride + j] == find_key_by_rank(keys + j, round_count, count, rank),
				   "rank %d in list %d of %d", rank, j, count);
		EXPECT(lists[rank * stride + count] == UINT32_MAX, "%d lists", count);
	}
	free(keys);
	free(overwritten);
	free(lists);
}

static void
check_distance_keys(int count)
{
	int padded =
		(count + DISTANCE_KEY_BATCH_SIZE - 1) / DISTANCE_KEY_BATCH_SIZE * DISTANCE_KEY_BATCH_SIZE;
	float *squared_norms = NEW(float, padded);
	float *scales = NEW(float, padded);
	float *divisor_terms = NEW(float, padded);
	int32_t *products = NEW(int32_t, padded);
	uint32_t *keys = NEW(uint32_t, padded);

	for (int j = 0; j < padded; j++)
	{
		squared_norms[j] = (float) random_below(100);
		scales[j] = (float) random_below(8) / 4;
		divisor_terms[j] = (float) random_below(10);
		products[j] = random_below(200) - 100;
	}
	kernels->compute_distance_keys(
		&(DistanceKeyFormula){7, 0.5F, 0.25F, 3, squared_norms, scales, divisor_terms}, products,
		count, keys);
	for (int j = 0; j < count; j++)
	{
		double score = fmax((7.0 + squared_norms[j] - (double) scales[j] * products[j]) /
								(0.25 + 3 * divisor_terms[j]),
							0);
		uint32_t bits = keys[j] - j;
		float key_score;

		memcpy(&key_score, &bits, sizeof(key_score));
		EXPECT(bits % DISTANCE_KEY_INDEX_LIMIT == 0 && fabs(key_score - score) <= score * 2e-4,
			   "%d of %d", j, count);
	}
	for (int j = count; j < padded; j++)
		EXPECT(keys[j] == UINT32_MAX, "%d after %d", j, count);
	free(squared_norms);
	free(scales);
	free(divisor_terms);
	free(products);
	free(keys);
}

static void
test_keys(void)
{
	for (int c = 0; c < lengthof(counts); c++)
		for (int k = 1; k <= 7; k += 3)
			check_keys(counts[c], k);
	for (int count = 0; count <= DISTANCE_KEY_INDEX_LIMIT; count += 31)
		check_distance_keys(count);
	end_test("%s: compute_distance_keys, select_min_keys and insert_keys", kernels->name);
}

static void
check_byte_codes(int count)
{
	int8_t *bytes = NEW(int8_t, count);
	int8_t *round_trip = host_alloc(count);
	int16_t *code = host_alloc(count * sizeof(int16_t));

	for (int i = 0; i < count; i++)
		bytes[i] = (int8_t) ((i * 37 + count) % 256 - 128);
	kernels->widen_code(bytes, count, code);
	kernels->narrow_code(code, count, round_trip);
	for (int i = 0; i < count; i++)
		EXPECT(code[i] == (i * 37 + count) % 256 - 128 && round_trip[i] == bytes[i], "%d of %d", i,
			   count);
	free(bytes);
	free(round_trip);
	free(code);
}

static void
check_sum_at_least(int count)
{
	int32_t *values = NEW(int32_t, count);

	for (int i = 0; i < count; i++)
		values[i] = i % 5 == 4 ? -1 : random_below(INT32_MAX / count);
	for (int trial = 0; trial < 4; trial++)
	{
		int32_t threshold = trial == 0 || count == 0 ? 0 : values[random_below(count)] + trial % 2;
		int64_t sum = 0;

		for (int i = 0; i < count; i++)
			if (values[i] >= threshold)
				sum += values[i];
		EXPECT(kernels->sum_at_least(values, count, threshold) == sum, "%d values", count);
	}
	free(values);
}

static void
check_next_key(int count)
{
	uint64_t *keys = NEW(uint64_t, count);
	uint64_t previous_key = 0;

	for (int i = 0; i < count; i++)
		keys[i] = i % 7 == 6 ? UINT64_MAX : key_pack(random_signed(), 1 + i % 3);
	for (int step = 0; step < 40 && previous_key != UINT64_MAX; step++)
	{
		uint64_t next = UINT64_MAX;

		for (int i = 0; i < count; i++)
			if (keys[i] > previous_key && keys[i] < next)
				next = keys[i];
		EXPECT(kernels->find_next_key(keys, count, previous_key) == next, "%d keys, step %d", count,
			   step);
		previous_key = next;
	}
	free(keys);
}

/* The angle field is tan((pi / 2 - angle) / 2), and a length is the high half of a float. */
static void
check_edge_keys(int count)
{
	EdgeScoreFormula formula = {3, count % 2, 1.5, 0.4F, 0.01F, 500};
	uint16_t *lengths = NEW(uint16_t, count);
	uint16_t *packed_flags = NEW(uint16_t, count);
	int32_t *hamming = NEW(int32_t, count);
	uint32_t *targets = NEW(uint32_t, count);
	uint64_t *keys = NEW(uint64_t, count);

	for (int i = 0; i < count; i++)
	{
		lengths[i] = 0x3F80 + i % 128;
		packed_flags[i] = random_below(256) << 8 | random_below(255);
		hamming[i] = random_below(1000);
		targets[i] = (uint32_t) random_next(&rng_state);
	}
	kernels->compute_edge_keys(&formula, &(EdgeArrays){targets, lengths, packed_flags, hamming},
							   count, keys);
	for (int i = 0; i < count; i++)
	{
		double length = 1 + i % 128 / 128.0;
		double angle = 2 * atan((packed_flags[i] % 256 - 127) / 127.0);
		double factor = 0.98 + 0.02 * (packed_flags[i] >> 8 & 31);
		double projection = 0.4 * sin(angle) + 0.01 * cos(angle) * factor * (500 - hamming[i]);

		EXPECT(key_get_id(keys[i]) == targets[i] &&
				   is_close(key_get_score(keys[i]),
							3 + length * (count % 2 * length - 1.5 * projection), 1e-4),
			   "edge %d of %d", i, count);
	}
	free(lengths);
	free(packed_flags);
	free(hamming);
	free(targets);
	free(keys);
}

/* Test a kernel that accepts any count, not only multiples of KERNEL_BLOCK_SIZE. */
static void
test_all_counts(void (*check)(int count), const char *name)
{
	for (int count = 0; count <= 300; count++)
		check(count);
	check(MAX_DIMS - 1);
	end_test("%s: %s", kernels->name, name);
}

static int
get_column_value(const uint8_t *column, int row)
{
	int byte = column[row / 128 * 64 + row % 64];

	return row % 128 < 64 ? byte % 16 : byte / 16;
}

/* weight 0 selects random weights.  The gain is a power of two, so the sums are exact. */
static void
check_add_columns(int row_count, int weight)
{
	uint8_t *bytes = NEW(uint8_t, 1 + COLUMN_BATCH_SIZE * row_count / 2);
	const uint8_t *columns[COLUMN_BATCH_SIZE];
	int8_t weights[COLUMN_BATCH_SIZE];
	float *sums = NEW(float, row_count);
	float *scalar_result = NEW(float, row_count);

	for (int i = 0; i <= COLUMN_BATCH_SIZE * row_count / 2; i++)
		bytes[i] = weight != 0 ? 0xFF : random_below(256);
	for (int c = 0; c < COLUMN_BATCH_SIZE; c++)
	{
		columns[c] = bytes + 1 + c * row_count / 2;
		weights[c] = (int8_t) (weight != 0 ? weight : random_below(255) - 127);
	}
	for (int row = 0; row < row_count; row++)
		sums[row] = scalar_result[row] = (float) row;
	kernels->add_columns(columns, weights, 0.25F, row_count, sums);
	SCALAR->add_columns(columns, weights, 0.25F, row_count, scalar_result);
	for (int row = 0; row < row_count; row++)
	{
		double expected = row;

		for (int c = 0; c < COLUMN_BATCH_SIZE; c++)
			expected += 0.25 * weights[c] * get_column_value(columns[c], row);
		EXPECT(sums[row] == expected && scalar_result[row] == expected, "row %d of %d", row,
			   row_count);
	}
	free(bytes);
	free(sums);
	free(scalar_result);
}

static void
test_add_columns(void)
{
	static const int group_counts[] = {1, 2, 3, 7, 126};

	for (int r = 0; r < lengthof(group_counts); r++)
		for (int weight = -INT8_MAX; weight <= INT8_MAX; weight += INT8_MAX)
			check_add_columns(group_counts[r] * COLUMN_GROUP_ROWS, weight);
	end_test("%s: add_columns", kernels->name);
}

/* Return small integers, so that arithmetic is exact and ties are frequent. */
static float *
new_integer_vector(int count, int min_value, int max_value)
{
	float *values = NEW(float, count);

	for (int i = 0; i < count; i++)
		values[i] = (float) (min_value + random_below(max_value - min_value + 1));
	return values;
}

static void
check_row_costs(float max_cost)
{
	RowCostFormula formula = {
		.quadratic = 0.5F, .linear = 3, .gain = 2, .bias = -1, .max_cost = max_cost};
	float *sums = new_integer_vector(KERNEL_BLOCK_SIZE, -3, 3);
	float *scales = new_integer_vector(KERNEL_BLOCK_SIZE, 0, 3);
	float *norms = new_integer_vector(KERNEL_BLOCK_SIZE, 0, 8);
	float *costs = NEW(float, KERNEL_BLOCK_SIZE);
	uint64_t selected_mask;

	norms[random_below(KERNEL_BLOCK_SIZE)] = NAN;
	selected_mask = kernels->compute_row_costs(&formula, sums, scales, norms, costs);
	for (int j = 0; j < KERNEL_BLOCK_SIZE; j++)
	{
		double cost = 0.5 * norms[j] * norms[j] - 3 * norms[j] - 2 * scales[j] * (sums[j] - 1);

		EXPECT(isnan(cost) ? isnan(costs[j]) : costs[j] == cost, "row %d", j);
		EXPECT(get_bit(&selected_mask, j) == (cost <= max_cost), "row %d at most %g", j, max_cost);
	}
	free(sums);
	free(scales);
	free(norms);
	free(costs);
}

static void
test_row_costs(void)
{
	check_row_costs(INFINITY);
	check_row_costs(-INFINITY);
	for (int max_cost = -20; max_cost <= 20; max_cost++)
		check_row_costs((float) max_cost);
	end_test("%s: compute_row_costs", kernels->name);
}

/* The largest difference may be at any index, and may overflow a float. */
static void
check_linf_distance(int count)
{
	float *x = new_normal_vector(count, 0, 1e37);
	float *y = new_normal_vector(count, 0, 1e37);

	EXPECT(kernels->compute_linf_distance(x, y, count) == reference_linf_distance(x, y, count),
		   "%d dims", count);
	for (int i = count > 40 ? count - 40 : 0; i < count; i++)
	{
		x[i] = i % 2 ? FLT_MAX : -FLT_MAX;
		y[i] = -x[i];
		EXPECT(kernels->compute_linf_distance(x, y, count) == 2.0 * FLT_MAX, "%d of %d", i, count);
		x[i] = y[i] = 0;
	}
	free(x);
	free(y);
}

static void
check_lower_bounds(int count)
{
	float *values = new_normal_vector(count, 0, 1e38);
	float *before = new_normal_vector(count, 1.5e38, 5e37);
	double *bounds = NEW(double, count);
	float reference = (float) (3e38 * random_signed());

	for (int i = 0; i < count; i++)
		bounds[i] = before[i];
	kernels->update_lower_bounds(values, reference, count, bounds);
	for (int i = 0; i < count; i++)
		EXPECT(bounds[i] == fmax(before[i], fabs((double) values[i] - reference)), "%d of %d", i,
			   count);
	free(values);
	free(before);
	free(bounds);
}

static float *
new_copy(const float *values, int count)
{
	return memcpy(NEW(float, count), values, count * sizeof(float));
}

/* The tag must not change for an equal distance, nor for a pair outside the tile. */
static void
check_pair_distances(int dims)
{
	int stride = PAIR_TILE_COLUMNS + dims % 5;
	float *x = new_integer_vector(dims * stride, -8, 8);
	float *y = new_integer_vector(dims * stride, -8, 8);
	float *before = new_integer_vector(PAIR_TILE_ROWS * stride, 0, 18);
	float *distances = new_copy(before, PAIR_TILE_ROWS * stride);
	uint32_t *tags = NEW(uint32_t, PAIR_TILE_ROWS * stride);

	kernels->update_pair_distances(x, y, dims, stride, 7, distances, tags);
	for (int index = 0; index < PAIR_TILE_ROWS * stride; index++)
	{
		float distance = before[index];

		for (int c = 0; c < dims && index % stride < PAIR_TILE_COLUMNS; c++)
			distance = fmaxf(
				distance, fabsf(x[c * stride + index / stride] - y[c * stride + index % stride]));
		EXPECT(distances[index] == distance, "pair %d over %d columns", index, dims);
		EXPECT(tags[index] == (distance > before[index] ? 7 : 0), "pair %d over %d columns", index,
			   dims);
	}
	free(x);
	free(y);
	free(before);
	free(distances);
	free(tags);
}

static void
check_subset_distances(int count)
{
	float distortion = 1 + (float) (count % 4) / 2;
	float *values = new_integer_vector(count, -30, 30);
	float *distances = new_integer_vector(count, 0, count % 3 ? 60 : 6);
	float *before = new_integer_vector(count, 0, 20);
	float *subset_distances = new_copy(before, count);
	float actual =
		kernels->update_subset_distances(values, 3, count, distortion, distances, subset_distances);
	float expected = 0;

	for (int i = 0; i < count; i++)
	{
		float subset_distance = fmaxf(before[i], fabsf(values[i] - 3));

		EXPECT(subset_distances[i] == subset_distance, "%d of %d", i, count);
		if (distortion * subset_distance < distances[i])
			expected = fmaxf(expected, distances[i]);
	}
	EXPECT(actual == expected, "%g, expected %g, %d pairs", actual, expected, count);
	free(values);
	free(distances);
	free(before);
	free(subset_distances);
}

static void
test_all_dims(void (*check)(int dims), const char *name)
{
	for (int d = 0; d < lengthof(block_dims); d++)
		check(block_dims[d]);
	end_test("%s: %s", kernels->name, name);
}

static void
test_kernel_table(void)
{
	test_exact();
	test_all_dims(check_orthogonal, "the rotation is orthogonal");
	test_all_dims(check_one_hot, "the rotation spreads a one-hot vector over all coordinates");
	test_rotation_stability();
	test_all_dims(check_max_abs, "find_max_abs");
	test_all_dims(check_quantize, "quantize_vector");
	test_all_dims(check_code_sums, "compute_code_dot, compute_code_distance and compute_residual");
	test_all_dims(check_sign_bits, "extract_sign_bits");
	test_all_dims(check_bit_planes, "extract_bit_planes");
	test_hamming();
	test_all_dims(check_products, "multiply_matrices");
	test_keys();
	test_all_counts(check_byte_codes, "widen_code and narrow_code");
	test_all_counts(check_sum_at_least, "sum_at_least");
	test_all_counts(check_next_key, "find_next_key");
	test_all_counts(check_edge_keys, "compute_edge_keys");
	test_add_columns();
	test_row_costs();
	test_all_counts(check_linf_distance, "compute_linf_distance");
	test_all_counts(check_lower_bounds, "update_lower_bounds");
	test_all_counts(check_pair_distances, "update_pair_distances");
	test_all_counts(check_subset_distances, "update_subset_distances");
}

int
main(void)
{
	test_dispatch();
	run_with_each_kernel_table(test_kernel_table);
	return finish_tests();
}
