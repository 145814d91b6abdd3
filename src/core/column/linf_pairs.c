/*
 * linf_pairs.c
 *		Transposes rows through a temporary file, and computes their pairwise distances.
 */
#include "core/column/linf_pairs.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/simd/dispatch.h"
#include "core/util/host.h"
#include "core/util/memory.h"

/* Rows transposed together, so that each write to a column fills a cache line. */
constexpr int TRANSPOSE_ROWS = PAIR_TILE_COLUMNS;

void
pair_matrix_add_row(PairMatrix *matrix, const float *vector)
{
	size_t size = matrix->dims * sizeof(float);

	assert(matrix->distances == nullptr);
	matrix->file->write(matrix->file, matrix->row_count++ * size, vector, size);
}

/* In the file, the columns follow the rows. */
static uint64_t
get_column_file_offset(const PairMatrix *matrix, int column)
{
	return ((uint64_t) matrix->row_count * matrix->dims + (uint64_t) column * matrix->stride) *
		   sizeof(float);
}

static void
read_row_slice(const PairMatrix *matrix, int row_index, int first, int count, float *values)
{
	assert(row_index < matrix->row_count && first + count <= matrix->dims);
	matrix->file->read(matrix->file, ((uint64_t) row_index * matrix->dims + first) * sizeof(float),
					   values, count * sizeof(float));
}

/* Fills matrix->columns from the rows.  Rows in buffer are padded to avoid cache conflicts. */
static void
transpose_columns(PairMatrix *matrix, float *buffer)
{
	size_t column_count = matrix->column_count;
	size_t buffer_stride = column_count + TRANSPOSE_ROWS;

	assert(matrix->column_count <= matrix->column_capacity);
	for (int first_row = 0; first_row < matrix->row_count; first_row += TRANSPOSE_ROWS)
	{
		for (int i = 0; i < TRANSPOSE_ROWS && first_row + i < matrix->row_count; i++)
			read_row_slice(matrix, first_row + i, matrix->first_column, matrix->column_count,
						   buffer + i * buffer_stride);
		for (size_t j = 0; j < column_count; j++)
			for (size_t i = 0; i < TRANSPOSE_ROWS; i++)
				matrix->columns[j * matrix->stride + first_row + i] = buffer[i * buffer_stride + j];
	}
}

/*
 * Updates distances and witness_tiles with the count columns from first, which must be in memory.
 * Entries with x >= y or y >= row_count receive unspecified values.
 */
static void
compare_tile(PairMatrix *matrix, int first, int count)
{
	const float *columns =
		matrix->columns + (size_t) (first - matrix->first_column) * matrix->stride;

	assert(first % TILE_COLUMNS == 0 && count <= TILE_COLUMNS);
	for (int x = 0; x < matrix->row_count; x += PAIR_TILE_ROWS)
	{
		host_check_interrupts();
		for (int y = x - x % PAIR_TILE_COLUMNS; y < matrix->row_count; y += PAIR_TILE_COLUMNS)
		{
			size_t index = (size_t) x * matrix->stride + y;

			kernels->update_pair_distances(columns + x, columns + y, count, matrix->stride,
										   first / TILE_COLUMNS, matrix->distances + index,
										   matrix->witness_tiles + index);
		}
	}
}

static void
allocate_arrays(PairMatrix *matrix, size_t max_column_bytes)
{
	/* An odd number of cache lines, so that adjacent columns map to different cache sets. */
	size_t stride =
		((matrix->row_count + TRANSPOSE_ROWS - 1) / TRANSPOSE_ROWS | 1) * (size_t) TRANSPOSE_ROWS;
	size_t tile_count = min_size(max_column_bytes / ((stride + TRANSPOSE_ROWS) * sizeof(float)),
								 matrix->dims + TILE_COLUMNS - 1) /
						TILE_COLUMNS;

	matrix->stride = (int) stride;
	matrix->distances = host_alloc_zero(stride * stride * sizeof(float));
	matrix->witness_tiles = host_alloc_zero(stride * stride * sizeof(uint32_t));
	matrix->column_capacity = (int) (tile_count > 0 ? tile_count : 1) * TILE_COLUMNS;
	matrix->columns = host_alloc_zero(matrix->column_capacity * stride * sizeof(float));
}

/* Finds the witness tile of rows x and y in double precision.  buffer holds two row slices. */
static uint32_t
find_exact_witness_tile(const PairMatrix *matrix, int x, int y, float *buffer)
{
	float *x_values = buffer;
	float *y_values = buffer + matrix->column_capacity;
	double max_distance = 0;
	uint32_t tile = 0;

	for (int first = 0; first < matrix->dims; first += matrix->column_capacity)
	{
		int count = (int) min_size(matrix->column_capacity, matrix->dims - first);

		host_check_interrupts();
		read_row_slice(matrix, x, first, count, x_values);
		read_row_slice(matrix, y, first, count, y_values);
		for (int offset = 0; offset < count; offset += TILE_COLUMNS)
		{
			double distance = kernels->compute_linf_distance(
				x_values + offset, y_values + offset, (int) min_size(TILE_COLUMNS, count - offset));

			tile = distance > max_distance ? (uint32_t) (first + offset) / TILE_COLUMNS : tile;
			max_distance = fmax(max_distance, distance);
		}
	}
	return tile;
}

/* Differences that overflow float compare as equal, so compare_tile() may record the wrong tile. */
static void
correct_overflowed_tiles(PairMatrix *matrix, float *buffer)
{
	for (int x = 0; x < matrix->row_count; x++)
		for (int y = x + 1; y < matrix->row_count; y++)
			if (isinf(matrix->distances[(size_t) x * matrix->stride + y]))
				matrix->witness_tiles[(size_t) x * matrix->stride + y] =
					find_exact_witness_tile(matrix, x, y, buffer);
}

/*
 * Computes distances and witness_tiles.  Call it once, after adding all rows and at least one.
 * The column buffers take at most max_column_bytes, but hold at least one tile.
 */
void
pair_matrix_compute_distances(PairMatrix *matrix, size_t max_column_bytes,
							  PairMatrixProgressCallback report_progress)
{
	float *buffer;

	assert(matrix->row_count > 0 && matrix->distances == nullptr);
	allocate_arrays(matrix, max_column_bytes);
	buffer = host_alloc_zero(sizeof(float) * TRANSPOSE_ROWS *
							 (matrix->column_capacity + TRANSPOSE_ROWS));
	for (int first = 0; first < matrix->dims; first += matrix->column_capacity)
	{
		int count = (int) min_size(matrix->column_capacity, matrix->dims - first);

		report_progress(first, matrix->dims);
		matrix->first_column = first;
		matrix->column_count = count;
		transpose_columns(matrix, buffer);
		for (int column = first; column < first + count; column += TILE_COLUMNS)
			compare_tile(matrix, column, (int) min_size(TILE_COLUMNS, first + count - column));
		if (count < matrix->dims)
			matrix->file->write(matrix->file, get_column_file_offset(matrix, first),
								matrix->columns, sizeof(float) * count * matrix->stride);
	}
	correct_overflowed_tiles(matrix, buffer);
	host_free(buffer);
}

/* Returns count columns from first, stride floats apart.  They are valid until the next call. */
const float *
pair_matrix_load_columns(PairMatrix *matrix, int first, int count)
{
	assert(count >= 1 && count <= TILE_COLUMNS && first + count <= matrix->dims);
	if (first < matrix->first_column || first + count > matrix->first_column + matrix->column_count)
	{
		matrix->file->read(matrix->file, get_column_file_offset(matrix, first), matrix->columns,
						   sizeof(float) * count * matrix->stride);
		matrix->first_column = first;
		matrix->column_count = count;
	}
	return matrix->columns + (size_t) (first - matrix->first_column) * matrix->stride;
}

/*
 * Returns the witness of rows x < y: the lowest coordinate at which their difference is greatest.
 * Its tile remains in memory.
 */
int
pair_matrix_find_witness(PairMatrix *matrix, int x, int y)
{
	assert(x >= 0 && x < y && y < matrix->row_count);

	int first = (int) matrix->witness_tiles[(size_t) x * matrix->stride + y] * TILE_COLUMNS;
	int count = (int) min_size(TILE_COLUMNS, matrix->dims - first);
	const float *column = pair_matrix_load_columns(matrix, first, count);
	double max_difference = 0;
	int witness = first;

	for (int j = 0; j < count; j++, column += matrix->stride)
		if (fabs((double) column[x] - column[y]) > max_difference)
		{
			max_difference = fabs((double) column[x] - column[y]);
			witness = first + j;
		}
	return witness;
}

/* Does not close matrix->file. */
void
pair_matrix_free(PairMatrix *matrix)
{
	host_free(matrix->distances);
	host_free(matrix->witness_tiles);
	host_free(matrix->columns);
}
