/*
 * test_quantizer.c
 *		Tests codes of each width against the vectors that they were made from.
 */
#include "core/vector/quantizer.h"
#include "unit.h"

constexpr int DIMS = 192;

static const int all_bits[] = {4, 8, 16};

/* The caller frees the direction. */
static TransformedVector
new_vector(double norm)
{
	float *direction = new_normal_vector(DIMS, 0, 1);
	long double direction_norm = reference_norm(direction, DIMS);

	for (int i = 0; i < DIMS; i++)
		direction[i] = (float) (direction[i] / direction_norm);
	return (TransformedVector){direction, norm};
}

static void
check_code(Quantizer quantizer, int bits, double norm)
{
	TransformedVector vector = new_vector(norm);
	TransformedVector query = new_vector(2 * norm);
	VectorCode *code = host_alloc(quantizer_get_code_size(&quantizer));
	float values[DIMS];
	float scratch[DIMS];
	CodeScale scale = quantizer_encode_vector(&quantizer, &vector, code, scratch);
	long double error;

	for (int i = 0; i < DIMS; i++)
	{
		values[i] = (float) quantizer_get_value(&quantizer, code, i);
		EXPECT(fabsf(values[i]) < 1 << (bits - 1), "%g in %d bits", values[i], bits);
	}

	/* Rounding moves each value by at most half a step, and clipping adds little. */
	error = sqrtl(reference_squared_l2(vector.direction, norm, values, scale.step, DIMS));
	EXPECT(error <= quantizer_bound_error(&quantizer, &scale, false), "%d bits", bits);
	EXPECT(error <= 0.5 * sqrt(DIMS) * scale.step, "%d bits", bits);

	EXPECT(is_close(quantizer_compute_score(&quantizer, SCORE_SQUARED_L2, &query, &scale, code),
					reference_squared_l2(query.direction, query.norm, values, scale.step, DIMS),
					1e-5 * norm * norm),
		   "%d bits, norm %g", bits, norm);
	EXPECT(is_close(quantizer_compute_score(&quantizer, SCORE_NEGATIVE_DOT, &query, &scale, code),
					-query.norm * scale.step * reference_dot(query.direction, values, DIMS),
					1e-5 * norm * norm),
		   "%d bits, norm %g", bits, norm);

	EXPECT(quantizer_is_code_valid(&quantizer, &scale, code), "%d bits", bits);
	scale.norm *= 2;
	EXPECT(!quantizer_is_code_valid(&quantizer, &scale, code), "%d bits, wrong norm", bits);
	free(vector.direction);
	free(query.direction);
	free(code);
}

static void
test_codes(void)
{
	static const double norms[] = {1e-40, 1, 1e39};

	for (int b = 0; b < lengthof(all_bits); b++)
		for (int n = 0; n < lengthof(norms); n++)
		{
			check_code(quantizer_create(DIMS, all_bits[b]), all_bits[b], norms[n]);
			check_code(quantizer_create_packed(DIMS, all_bits[b]), all_bits[b], norms[n]);
		}
	end_test("%s: codes are within their error, and give correct scores", kernels->name);
}

/* The error of a 16-bit code of a unit vector is about 3e-5; that of an 8-bit code, 7e-3. */
static void
test_duplicate_radius(void)
{
	TransformedVector vector = new_vector(1);
	float scratch[DIMS];

	for (int b = 0; b < lengthof(all_bits); b++)
	{
		Quantizer quantizer = quantizer_create(DIMS, all_bits[b]);
		VectorCode *code = host_alloc(quantizer_get_code_size(&quantizer));
		CodeScale scale = quantizer_encode_vector(&quantizer, &vector, code, scratch);

		EXPECT(quantizer_is_duplicate(&quantizer, &scale, 2e-5 * 2e-5, DUPLICATE_MERGE_RADIUS),
			   "%d bits", all_bits[b]);
		EXPECT(!quantizer_is_duplicate(&quantizer, &scale, 2e-4 * 2e-4, DUPLICATE_MERGE_RADIUS),
			   "%d bits", all_bits[b]);
		EXPECT(quantizer_bound_error(&quantizer, &scale, true) >=
				   quantizer_bound_error(&quantizer, &scale, false),
			   "%d bits", all_bits[b]);
		free(code);
	}
	free(vector.direction);
	end_test("the duplicate radius does not depend on the width of the code");
}

/*
 * Return true if an insert would merge a vector, moved by noise times its norm, with the original.
 */
static bool
is_moved_vector_merged(const Quantizer *quantizer, double noise, bool *has_same_code)
{
	TransformedVector vector = new_vector(1);
	TransformedVector moved = new_vector(1);
	size_t size = quantizer_get_code_size(quantizer);
	VectorCode *code = host_alloc(size);
	VectorCode *moved_code = host_alloc(size);
	float scratch[DIMS];
	CodeScale scale = quantizer_encode_vector(quantizer, &vector, code, scratch);
	CodeScale moved_scale;
	double squared_l2;

	for (int i = 0; i < DIMS; i++)
		moved.direction[i] = (float) (vector.direction[i] + noise * moved.direction[i]);
	moved.norm = (double) reference_norm(moved.direction, DIMS);
	for (int i = 0; i < DIMS; i++)
		moved.direction[i] = (float) (moved.direction[i] / moved.norm);
	moved_scale = quantizer_encode_vector(quantizer, &moved, moved_code, scratch);
	quantizer_decode_vector(quantizer, &moved_scale, moved_code, &moved);
	squared_l2 = quantizer_compute_score(quantizer, SCORE_SQUARED_L2, &moved, &scale, code);
	*has_same_code = memcmp(code, moved_code, size) == 0;
	free(vector.direction);
	free(moved.direction);
	free(code);
	free(moved_code);
	return quantizer_should_merge(quantizer, &scale, &moved_scale, squared_l2);
}

static void
test_packed_duplicates(void)
{
	for (int bits = MIN_CODE_BITS; bits < MAX_CODE_BITS; bits *= 2)
	{
		Quantizer quantizer = quantizer_create_packed(DIMS, bits);
		bool has_same_code;

		EXPECT(quantizer_get_code_size(&quantizer) == (size_t) DIMS * bits / 8, "%d bits", bits);
		for (int trial = 0; trial < 200; trial++)
		{
			EXPECT(is_moved_vector_merged(&quantizer, 0, &has_same_code) || !has_same_code,
				   "%d bits", bits);
			EXPECT(!is_moved_vector_merged(&quantizer, 0.003, &has_same_code) || has_same_code,
				   "%d bits", bits);
			EXPECT(!is_moved_vector_merged(&quantizer, 0.05, &has_same_code), "%d bits", bits);
		}
	}
	end_test("packed codes merge equal vectors, and never vectors with different codes");
}

/* A stored code may be split between two pages at any dimension. */
static void
test_packing(void)
{
	Quantizer quantizer = quantizer_create(DIMS, 8);
	size_t size = quantizer_get_code_size(&quantizer);
	TransformedVector vector = new_vector(1);
	VectorCode *code = host_alloc(size);
	float scratch[DIMS];

	quantizer_encode_vector(&quantizer, &vector, code, scratch);
	for (size_t split = 0; split <= DIMS; split++)
	{
		VectorCode *copy = host_alloc(size);
		int8_t bytes[DIMS];

		quantizer_pack_code(&quantizer, code, 0, split, bytes);
		quantizer_pack_code(&quantizer, code, split, DIMS - split, bytes + split);
		quantizer_unpack_code(&quantizer, bytes, 0, split, copy);
		quantizer_unpack_code(&quantizer, bytes + split, split, DIMS - split, copy);
		EXPECT(memcmp(code, copy, size) == 0, "split at %zu", split);
		free(copy);
	}
	free(vector.direction);
	free(code);
	end_test("an 8-bit code is unchanged by packing and unpacking");
}

int
main(void)
{
	run_with_each_kernel_table(test_codes);
	test_duplicate_radius();
	test_packed_duplicates();
	test_packing();
	return finish_tests();
}
