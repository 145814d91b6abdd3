/*
 * basis_training.c
 *		Finds the principal subspace of a sample by subspace iteration, and its reflections.
 *
 * A sketch describes the difference between two near rows, so the subspace is that of the
 * differences between each row and its nearest in the sample.  The directions that only separate
 * distant clusters then do not take up the head.
 *
 * The large matrix products use 16-bit integers.  Precision affects only how much of the variance
 * the basis captures.
 */
#include <math.h>
#include <string.h>

#include "core/util/memory.h"
#include "core/vector/basis.h"

/* Each costs a query or an insert four operations per dimension, and more rarely repay that. */
constexpr int MAX_REFLECTION_COUNT = 256;

/*
 * KERNEL_BLOCK_SIZE reflections must move this fraction of the variance into the head.  They then
 * save a search on text embeddings as much time as they take.
 */
constexpr double MIN_BLOCK_GAIN = 0.04;

/* Further iterations add less than 1% to the captured variance of text embeddings. */
constexpr int ITERATION_COUNT = 3;

/* Rows that are left out of training, and determine the number of reflections. */
constexpr int TEST_ROW_COUNT = 256;

/*
 * The fraction of a vector that an iteration adds to its product with the covariance.  It keeps the
 * vectors independent if the sample has a low rank.
 */
constexpr float SHIFT_FRACTION = 0.01F;

/* Smaller coordinates of a reflection's vector, whose norm is about 1, are not stored. */
constexpr float MIN_REFLECTION_VALUE = 1e-9F;

/* The coordinates of all rows that are processed together: one cache line of each. */
constexpr int TILE_COLUMNS = CACHE_LINE_BYTES / sizeof(float);

/* A sample has at most this many floats, which limits a basis to 1,536 dimensions. */
constexpr size_t MAX_SAMPLE_VALUES = (size_t) 1536 * MIN_BASIS_SAMPLE_ROWS;

/* For the rows, their directions, the transposed directions and the covariance. */
constexpr size_t BYTES_PER_SAMPLE_VALUE = 16;

/* Row i of the matrix is scales[i] times row i of values. */
typedef struct IntegerMatrix
{
	int row_count;
	int column_count;
	int16_t *values;
	float *scales;
} IntegerMatrix;

static IntegerMatrix
create_matrix(int row_count, int column_count)
{
	return (IntegerMatrix){row_count, column_count,
						   aligned_alloc_bytes(sizeof(int16_t) * row_count * column_count),
						   host_alloc(sizeof(float) * row_count)};
}

static void
free_matrix(IntegerMatrix *matrix)
{
	aligned_free(matrix->values);
	host_free(matrix->scales);
}

static void
set_matrix_row(IntegerMatrix *matrix, int row, const float *x)
{
	double norm = sqrt(kernels->compute_dot(x, x, matrix->column_count));

	matrix->scales[row] = (float) (norm / MATRIX_ROW_NORM);
	kernels->quantize_vector(x, norm > 1e-20 ? (float) (MATRIX_ROW_NORM / norm) : 0,
							 matrix->column_count,
							 matrix->values + (size_t) row * matrix->column_count);
}

/*
 * Store the inner products of KERNEL_BLOCK_SIZE rows of a, from first_row on, with all rows of b.
 */
static void
multiply_block(const IntegerMatrix *a, int first_row, const IntegerMatrix *b, float *result)
{
	int32_t *products = host_alloc(sizeof(int32_t) * KERNEL_BLOCK_SIZE * b->row_count);

	assert(a->column_count == b->column_count);
	host_check_interrupts();
	kernels->multiply_matrices(a->values + (size_t) first_row * a->column_count, KERNEL_BLOCK_SIZE,
							   b->values, b->row_count, b->column_count, products, b->row_count);
	for (int i = 0; i < KERNEL_BLOCK_SIZE; i++)
		for (int j = 0; j < b->row_count; j++)
			result[i * b->row_count + j] =
				(float) products[i * b->row_count + j] * a->scales[first_row + i] * b->scales[j];
	host_free(products);
}

/* Return the transpose of the first row_count directions. */
static IntegerMatrix
transpose_directions(const float *directions, int row_count, int dims)
{
	IntegerMatrix transposed = create_matrix(dims, row_count);
	size_t stride = row_count + TILE_COLUMNS; /* keeps the columns in different cache sets */
	float *columns = host_alloc(sizeof(float) * stride * TILE_COLUMNS);

	for (int first = 0; first < dims; first += TILE_COLUMNS)
	{
		for (size_t i = 0; i < (size_t) row_count; i++)
			for (int j = 0; j < TILE_COLUMNS; j++)
				columns[j * stride + i] = directions[i * dims + first + j];
		for (int j = 0; j < TILE_COLUMNS; j++)
			set_matrix_row(&transposed, first + j, columns + j * stride);
	}
	host_free(columns);
	return transposed;
}

/* Return the second moments of directions, whose mean eigenvalue is row_count / dims. */
static IntegerMatrix
compute_covariance(const float *directions, int row_count, int dims)
{
	IntegerMatrix transposed = transpose_directions(directions, row_count, dims);
	IntegerMatrix covariance = create_matrix(dims, dims);
	float *block = host_alloc(sizeof(float) * KERNEL_BLOCK_SIZE * dims);

	for (int first = 0; first < dims; first += KERNEL_BLOCK_SIZE)
	{
		multiply_block(&transposed, first, &transposed, block);
		for (int i = 0; i < KERNEL_BLOCK_SIZE; i++)
			set_matrix_row(&covariance, first + i, block + (size_t) i * dims);
	}
	host_free(block);
	free_matrix(&transposed);
	return covariance;
}

/* A vector whose norm is negligible becomes zero. */
static void
normalize_vector(float *x, int dims)
{
	double norm = sqrt(kernels->compute_dot(x, x, dims));
	float gain = norm > 1e-20 ? (float) (1 / norm) : 0;

	for (int j = 0; j < dims; j++)
		x[j] *= gain;
}

/* Make count vectors orthonormal, by the modified Gram-Schmidt process. */
static void
orthonormalize_vectors(float *vectors, int count, int dims)
{
	for (int i = 0; i < count; i++)
	{
		float *vector = vectors + (size_t) i * dims;

		for (const float *other = vectors; other < vector; other += dims)
		{
			float projection = (float) kernels->compute_dot(vector, other, dims);

			for (int j = 0; j < dims; j++)
				vector[j] -= projection * other[j];
		}
		normalize_vector(vector, dims);
	}
}

/* Return count orthonormal vectors that approximately span the principal subspace. */
static float *
find_principal_subspace(const float *directions, int row_count, int dims, int count)
{
	IntegerMatrix covariance = compute_covariance(directions, row_count, dims);
	IntegerMatrix rounded = create_matrix(count, dims);
	float *vectors = host_alloc_zero(sizeof(float) * count * dims);
	float *block = host_alloc(sizeof(float) * KERNEL_BLOCK_SIZE * dims);
	float shift = SHIFT_FRACTION * (float) row_count / (float) dims;

	/* The directions have been rotated, so the coordinate axes are a random start. */
	for (int i = 0; i < count; i++)
		vectors[(size_t) i * dims + i] = 1;
	for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
	{
		for (int i = 0; i < count; i++)
			set_matrix_row(&rounded, i, vectors + (size_t) i * dims);
		for (int first = 0; first < count; first += KERNEL_BLOCK_SIZE)
		{
			float *values = vectors + (size_t) first * dims;

			multiply_block(&rounded, first, &covariance, block);
			for (int j = 0; j < KERNEL_BLOCK_SIZE * dims; j++)
				values[j] = block[j] + shift * values[j];
		}
		orthonormalize_vectors(vectors, count, dims);
	}
	host_free(block);
	free_matrix(&rounded);
	free_matrix(&covariance);
	return vectors;
}

/* Return value rounded to a bfloat16, in the high half of a word.  Tiny values would be slow. */
static uint32_t
round_to_bfloat16(float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return fabsf(value) < MIN_REFLECTION_VALUE ? 0 : (bits + 0x8000) & 0xFFFF0000;
}

/* Store vector as vector index of group, and replace its values by the stored ones. */
static void
store_reflection_vector(float *vector, int dims, int index, ReflectionGroup *group)
{
	for (int run = 0; run < dims / REFLECTION_RUN_DIMS; run++, vector += REFLECTION_RUN_DIMS)
		for (int j = 0; j < REFLECTION_RUN_WORDS; j++)
		{
			uint32_t second = round_to_bfloat16(vector[j + REFLECTION_RUN_WORDS]);
			uint32_t first = round_to_bfloat16(vector[j]);

			/* With a zero exponent, the low half would make the word a slow subnormal number. */
			uint32_t word =
				(first != 0 ? first : round_to_bfloat16(MIN_REFLECTION_VALUE)) | second >> 16;

			group->runs[run][index][j] = word;
			memcpy(&vector[j], &word, sizeof(word));
			memcpy(&vector[j + REFLECTION_RUN_WORDS], &second, sizeof(second));
		}
}

/*
 * Append the reflection that maps the coordinates of x from axis on to that axis, and replace x by
 * its vector.  The vectors of the group's earlier reflections directly precede x.
 */
static void
append_reflection(ReflectionGroup *group, float *x, int axis, int dims)
{
	int index = axis % REFLECTION_GROUP_SIZE;
	int first = axis / REFLECTION_RUN_DIMS * REFLECTION_RUN_DIMS;
	double weights[REFLECTION_GROUP_SIZE] = {};
	double scale;
	float norm;

	memset(x, 0, sizeof(float) * axis);
	norm = (float) sqrt(kernels->compute_dot(x, x, dims));
	x[axis] += copysignf(norm > 0.5F ? norm : 1, x[axis]);
	store_reflection_vector(x, dims, index, group);
	scale = 2 / kernels->compute_dot(x + first, x + first, dims - first);
	weights[index] = scale;
	for (int i = 0; i < index; i++)
	{
		double dot = kernels->compute_dot(x + first, x + first - (ptrdiff_t) (index - i) * dims,
										  dims - first);

		for (int j = 0; j <= i; j++)
			weights[j] -= scale * dot * group->weights[j][i];
	}
	for (int j = 0; j <= index; j++)
		group->weights[j][index] = (float) weights[j];
}

/* Return the reflections of the QR decomposition of count vectors, which this overwrites. */
static ReflectionGroup *
compute_reflections(float *vectors, int count, int dims)
{
	ReflectionGroup *groups = host_alloc_zero(basis_get_size(dims, count));

	for (int i = 0; i < count; i++)
	{
		int group_index = i / REFLECTION_GROUP_SIZE;
		float *vector = vectors + (size_t) i * dims;

		kernels->apply_reflections(groups, group_index + 1, dims, vector);
		append_reflection(reflection_get_group(groups, group_index, dims), vector, i, dims);
	}
	return groups;
}

/* Return the index of the nearest other row for each of row_count directions. */
static int *
find_nearest_rows(const float *directions, int row_count, int dims)
{
	IntegerMatrix rows = create_matrix(row_count, dims);
	float *block = host_alloc(sizeof(float) * KERNEL_BLOCK_SIZE * row_count);
	int *nearest = host_alloc(sizeof(int) * row_count);

	for (int i = 0; i < row_count; i++)
		set_matrix_row(&rows, i, directions + (size_t) i * dims);
	for (int i = 0; i < row_count; i++)
	{
		const float *cosines = block + (size_t) (i % KERNEL_BLOCK_SIZE) * row_count;
		float max_cosine = -INFINITY;

		if (i % KERNEL_BLOCK_SIZE == 0)
			multiply_block(&rows, i, &rows, block);
		for (int j = 0; j < row_count; j++)
			if (cosines[j] > max_cosine && j != i)
			{
				max_cosine = cosines[j];
				nearest[i] = j;
			}
	}
	host_free(block);
	free_matrix(&rows);
	return nearest;
}

/* Replace each direction by that of its difference from the nearest other one. */
static void
subtract_nearest_rows(float *directions, int row_count, int dims)
{
	int *nearest = find_nearest_rows(directions, row_count, dims);
	float *tile = host_alloc(sizeof(float) * row_count * TILE_COLUMNS);

	for (int first = 0; first < dims; first += TILE_COLUMNS)
	{
		for (size_t i = 0; i < (size_t) row_count; i++)
			memcpy(tile + i * TILE_COLUMNS, directions + i * dims + first,
				   sizeof(float) * TILE_COLUMNS);
		for (size_t i = 0; i < (size_t) row_count; i++)
			for (int j = 0; j < TILE_COLUMNS; j++)
				directions[i * dims + first + j] -= tile[nearest[i] * TILE_COLUMNS + j];
	}
	for (size_t i = 0; i < (size_t) row_count; i++)
		normalize_vector(directions + i * dims, dims);
	host_free(tile);
	host_free(nearest);
}

/* Return the mean squared norm that basis leaves outside the head of TEST_ROW_COUNT directions. */
static double
measure_tail_variance(const PrincipalBasis *basis, const float *directions)
{
	float *x = host_alloc(sizeof(float) * basis->dims);
	const float *tail = x + basis->head_dims;
	double variance = 0;

	for (size_t i = 0; i < TEST_ROW_COUNT; i++)
	{
		memcpy(x, directions + i * basis->dims, sizeof(float) * basis->dims);
		basis_apply(basis, x);
		variance +=
			kernels->compute_dot(tail, tail, basis->dims - basis->head_dims) / TEST_ROW_COUNT;
	}
	host_free(x);
	return variance;
}

/* Return how many reflections of basis to keep.  They are ordered by decreasing variance. */
static int
choose_reflection_count(PrincipalBasis basis, const float *test_directions)
{
	double min_cost = INFINITY;
	int best_count = 0;

	for (; basis.reflection_count >= 0; basis.reflection_count -= KERNEL_BLOCK_SIZE)
	{
		double cost = measure_tail_variance(&basis, test_directions) +
					  MIN_BLOCK_GAIN * basis.reflection_count / KERNEL_BLOCK_SIZE;

		if (cost < min_cost)
		{
			min_cost = cost;
			best_count = basis.reflection_count;
		}
	}
	return best_count;
}

/*
 * Return the rows on which to train a basis with at most memory_bytes, or 0 if there can be none.
 * That includes the caller's copy of the rows.
 */
int
basis_get_sample_size(int dims, int head_dims, size_t memory_bytes)
{
	size_t value_count = min_size(memory_bytes / BYTES_PER_SAMPLE_VALUE, MAX_SAMPLE_VALUES);
	size_t row_count = min_size(value_count / dims, MAX_BASIS_SAMPLE_ROWS);

	assert(head_dims <= dims && head_dims % KERNEL_BLOCK_SIZE == 0);
	return head_dims < dims && row_count >= MIN_BASIS_SAMPLE_ROWS ? (int) row_count : 0;
}

/*
 * Return a basis for row_count adjacent unit or zero vectors, which this overwrites.  They must be
 * in random order and have been rotated.  The result has no reflections if they would gain little;
 * otherwise the caller frees its entries.
 */
PrincipalBasis
basis_train(float *directions, int row_count, int dims, int head_dims)
{
	PrincipalBasis basis = {dims, head_dims,
							head_dims < MAX_REFLECTION_COUNT ? head_dims : MAX_REFLECTION_COUNT};
	int training_count = row_count / KERNEL_BLOCK_SIZE * KERNEL_BLOCK_SIZE - TEST_ROW_COUNT;
	float *test_directions = directions + (size_t) training_count * dims;
	ReflectionGroup *entries;
	float *vectors;

	assert(row_count >= MIN_BASIS_SAMPLE_ROWS && head_dims < dims);
	subtract_nearest_rows(directions, training_count, dims);
	subtract_nearest_rows(test_directions, TEST_ROW_COUNT, dims);
	vectors = find_principal_subspace(directions, training_count, dims, basis.reflection_count);
	basis.entries = entries = compute_reflections(vectors, basis.reflection_count, dims);
	host_free(vectors);
	basis.reflection_count = choose_reflection_count(basis, test_directions);
	if (basis.reflection_count > 0)
		return basis;
	host_free(entries);
	return (PrincipalBasis){};
}
