/*
 * segment.c
 *		Computes the layout of a segment, builds one in memory, and reads its blocks.
 */
#include "core/column/segment.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "core/util/containers.h"
#include "core/util/memory.h"

/* Bytes that a group of COLUMN_GROUP_ROWS rows occupies in one column. */
constexpr int GROUP_BYTES = COLUMN_GROUP_ROWS / 2;

/* A row whose norm exceeds this multiple of the median would dominate the mean, and is omitted. */
constexpr double OUTLIER_NORM_RATIO = 8;

/* Upper limit of stored scales and norms, in norm_units, so that their squares fit in a float. */
constexpr double MAX_RELATIVE_NORM = 1e18;

/* A residual whose max_abs does not exceed this is rounding error, and is treated as zero. */
constexpr float MIN_RESIDUAL_MAX_ABS = 1e-12F;

/* The residual of one row.  Only quantizer and mean are kept from one row to the next. */
typedef struct RowResidual
{
	Quantizer quantizer;
	TransformedVector mean;
	float *negated_values; /* (mean - row) / unit */
	double unit;
	double norm;
	float max_abs; /* of negated_values */
} RowResidual;

struct SegmentBuilder
{
	SegmentLayout layout;
	char *blocks;
	int row_count;

	RowResidual residual;
	Quantizer column_quantizer; /* of layout.bits bits */
	VectorCode *negated_code;	/* the quantized residual.negated_values */

	/* The current group in row-major order, which flush_group() transposes. */
	uint8_t *group;
	int group_stride; /* not a power of two, to avoid cache conflicts during transposition */
};

typedef struct ReadBuffer
{
	char *data;
	size_t size;
} ReadBuffer;

static int
round_up_to_group(int row_count)
{
	return (row_count + COLUMN_GROUP_ROWS - 1) / COLUMN_GROUP_ROWS * COLUMN_GROUP_ROWS;
}

/* row_count must be between 1 and MAX_SEGMENT_ROWS. */
SegmentLayout
segment_compute_layout(int dims, int bits, int row_count)
{
	Quantizer quantizer = segment_get_quantizer(dims);
	SegmentLayout layout = {
		.dims = dims, .bits = bits, .row_capacity = round_up_to_group(row_count)};

	layout.header_size = sizeof(SegmentHeader) + quantizer.dims * sizeof(float) +
						 quantizer_get_code_size(&quantizer);
	layout.first_row_block = segment_count_blocks(layout.header_size);
	layout.row_block_count = (layout.row_capacity + ROW_BLOCK_CAPACITY - 1) / ROW_BLOCK_CAPACITY;
	layout.first_column_block = layout.first_row_block + layout.row_block_count;
	layout.columns_per_block = MAX_SEGMENT_ROWS / layout.row_capacity;
	layout.block_count =
		segment_get_column_block(&layout, dims * bits / 4 + layout.columns_per_block - 1);
	return layout;
}

/* Returns the largest row count that has the same columns_per_block as row_count. */
int
segment_round_up_row_count(int row_count)
{
	return MAX_SEGMENT_ROWS / (MAX_SEGMENT_ROWS / round_up_to_group(row_count)) /
		   COLUMN_GROUP_ROWS * COLUMN_GROUP_ROWS;
}

/*
 * Returns how many of row_count rows to put in the next segment.  If each column would have
 * its own block and fill less than 3/4 of it, this is the maximum for two columns per block.
 */
int
segment_choose_row_count(int row_count)
{
	int capacity = segment_round_up_row_count(row_count);

	return capacity == MAX_SEGMENT_ROWS && 4 * row_count < 3 * capacity ? capacity / 2 : row_count;
}

/* Returns the largest row count whose columns fit in max_bytes, but at least COLUMN_GROUP_ROWS. */
int
segment_compute_capacity(int dims, int bits, size_t max_bytes)
{
	assert(max_bytes > 0);

	int columns_per_block = (int) ((size_t) dims * bits / 4 * SEGMENT_BLOCK_SIZE / max_bytes) + 1;
	int row_count = MAX_SEGMENT_ROWS / columns_per_block / COLUMN_GROUP_ROWS * COLUMN_GROUP_ROWS;

	return row_count > 0 ? row_count : COLUMN_GROUP_ROWS;
}

/* Makes one allocation, which the caller frees through mean.direction. */
static RowResidual
create_residual(const SegmentHeader *header, int dims)
{
	int padded_dims = kernels_pad_dims(dims);
	float *buffer = host_alloc(sizeof(float) * 2 * padded_dims);
	RowResidual residual = {.quantizer = segment_get_quantizer(dims),
							.mean.direction = buffer,
							.negated_values = buffer + padded_dims};

	quantizer_decode_vector(&residual.quantizer, &header->mean_scale,
							segment_get_mean_code(header, dims), &residual.mean);
	return residual;
}

/* Computes the row's residual, and adds it to (sign = 1) or removes it from (-1) the energies. */
static void
accumulate_residual(RowResidual *residual, RowCode row, SegmentHeader *header, float sign)
{
	float *restrict energies = segment_get_energies(header);
	const float *restrict values = residual->negated_values;
	float normalizer;

	assert(sign == 1 || sign == -1);
	residual->norm =
		sqrt(quantizer_compute_squared_l2(&residual->quantizer, &residual->mean, row.scale,
										  row.code, residual->negated_values, &residual->unit));
	residual->max_abs = kernels->find_max_abs(values, residual->quantizer.dims);
	if (!(residual->max_abs > MIN_RESIDUAL_MAX_ABS))
	{
		residual->max_abs = 0;
		return;
	}
	normalizer = (float) (residual->unit / residual->norm);
	for (int j = 0; j < residual->quantizer.dims; j++)
		energies[j] += sign * (normalizer * values[j]) * (normalizer * values[j]);
	header->energy_row_count += sign;
}

/* Subtracts a deleted row from the energies.  header must include the arrays that follow it. */
void
segment_remove_row_energy(SegmentHeader *header, int dims, RowCode row)
{
	RowResidual residual = create_residual(header, dims);

	accumulate_residual(&residual, row, header, -1);
	host_free(residual.mean.direction);
}

static double
compute_median_norm(const TransformedVector *sample, int sample_count)
{
	double *norms = host_alloc(sample_count * sizeof(double));
	double median;

	assert(sample_count > 0);
	for (int i = 0; i < sample_count; i++)
		norms[i] = sample[i].norm;
	qsort(norms, sample_count, sizeof(double), compare_doubles);
	median = norms[sample_count / 2];
	host_free(norms);
	return median;
}

/* Encodes the mean of the sample, without its outliers, into header.  norm_unit must be set. */
static void
encode_mean(SegmentHeader *header, int dims, const TransformedVector *sample, int sample_count)
{
	int padded_dims = kernels_pad_dims(dims);
	Quantizer quantizer = segment_get_quantizer(dims);
	float *sum = host_alloc_zero(sizeof(float) * 2 * padded_dims);
	int inlier_count = 0;
	double norm;

	for (int i = 0; i < sample_count; i++)
		if (sample[i].norm <= OUTLIER_NORM_RATIO * header->norm_unit)
		{
			float weight = (float) (sample[i].norm / header->norm_unit);

			for (int j = 0; j < padded_dims; j++)
				sum[j] += weight * sample[i].direction[j];
			inlier_count++;
		}
	norm = sqrt(kernels->compute_dot(sum, sum, padded_dims));
	for (int j = 0; j < padded_dims && norm > 0; j++)
		sum[j] = (float) (sum[j] / norm);
	header->mean_scale = quantizer_encode_vector(
		&quantizer, &(TransformedVector){sum, norm * header->norm_unit / inlier_count},
		segment_get_mean_code(header, dims), sum + padded_dims);
	host_free(sum);
}

/*
 * Starts building a segment.  The sample of its rows determines norm_unit and the mean.  If the
 * sample's direction pointers are null, the mean is zero, as inner product requires.
 */
SegmentBuilder *
segment_begin_build(const SegmentLayout *layout, const TransformedVector *sample, int sample_count)
{
	SegmentBuilder *builder = host_alloc_zero(sizeof(SegmentBuilder));
	int padded_dims = kernels_pad_dims(layout->dims);
	SegmentHeader *header;

	assert(layout->row_capacity % COLUMN_GROUP_ROWS == 0);
	builder->layout = *layout;
	builder->blocks = host_alloc_zero((size_t) layout->block_count * SEGMENT_BLOCK_SIZE);
	header = (SegmentHeader *) builder->blocks;
	header->norm_unit = sample_count > 0 ? compute_median_norm(sample, sample_count) : 0;
	if (header->norm_unit == 0)
		header->norm_unit = 1;
	else if (sample[0].direction != nullptr)
		encode_mean(header, layout->dims, sample, sample_count);

	builder->residual = create_residual(header, layout->dims);
	builder->column_quantizer = quantizer_create(padded_dims, layout->bits == 4 ? 4 : 8);
	builder->negated_code = host_alloc(quantizer_get_code_size(&builder->column_quantizer));
	builder->group_stride = (padded_dims * layout->bits / 4) | KERNEL_BLOCK_SIZE;
	builder->group = host_alloc_zero((size_t) GROUP_BYTES * builder->group_stride);
	return builder;
}

static RowBlock *
get_row_block(SegmentBuilder *builder, int row_index)
{
	int block_number = builder->layout.first_row_block + row_index / ROW_BLOCK_CAPACITY;

	assert(block_number < builder->layout.first_column_block);
	return (RowBlock *) (builder->blocks + (size_t) block_number * SEGMENT_BLOCK_SIZE);
}

/* Transposes the group that contains the last added row into the columns, and clears it. */
static void
flush_group(SegmentBuilder *builder)
{
	const SegmentLayout *layout = &builder->layout;
	const uint8_t *group = builder->group;
	size_t stride = builder->group_stride;
	int group_offset = (builder->row_count - 1) / COLUMN_GROUP_ROWS * GROUP_BYTES;

	assert(builder->row_count > 0);
	for (int column = 0; column < layout->dims * layout->bits / 4; column++)
	{
		uint8_t *bytes = (uint8_t *) builder->blocks +
						 (size_t) segment_get_column_block(layout, column) * SEGMENT_BLOCK_SIZE +
						 segment_get_column_offset(layout, column) + group_offset;

		for (size_t i = 0; i < GROUP_BYTES; i++)
			bytes[i] = group[i * stride + column];
	}
	memset(builder->group, 0, GROUP_BYTES * stride);
}

/*
 * Packs the negation of negated_code into the group.  A 4-bit value v is stored as v + 8.  An 8-bit
 * value v is stored in two columns, such that v = 16 * first + second - 128.
 */
static void
pack_code(SegmentBuilder *builder)
{
	const VectorCode *restrict negated = builder->negated_code;
	uint8_t *restrict bytes =
		builder->group + (size_t) (builder->row_count % GROUP_BYTES) * builder->group_stride;
	int shift = builder->row_count % COLUMN_GROUP_ROWS / GROUP_BYTES * 4;
	size_t dims = builder->layout.dims;

	if (builder->layout.bits == 4)
		for (size_t j = 0; j < dims; j++)
			bytes[j] |= (COLUMN_ZERO_POINT - code_get_value(negated, j)) << shift;
	else
		for (size_t j = 0; j < dims; j++)
		{
			bytes[2 * j] |= (16 * COLUMN_ZERO_POINT - code_get_value(negated, j)) >> 4 << shift;
			bytes[2 * j + 1] |= (-code_get_value(negated, j) & 0x0F) << shift;
		}
}

/* Quantizes the row's residual to layout.bits bits per coordinate, and appends it. */
void
segment_add_row(SegmentBuilder *builder, uint32_t code_id, RowCode row)
{
	SegmentHeader *header = (SegmentHeader *) builder->blocks;
	RowResidual *residual = &builder->residual;
	RowBlock *block = get_row_block(builder, builder->row_count);
	int index = builder->row_count % ROW_BLOCK_CAPACITY;
	float max_code = (float) builder->column_quantizer.max_value;

	assert(builder->row_count < builder->layout.row_capacity);
	accumulate_residual(residual, row, header, 1);
	quantizer_round_values(&builder->column_quantizer, residual->negated_values, residual->max_abs,
						   builder->negated_code);
	pack_code(builder);
	block->scales[index] = (float) fmin(
		residual->unit * residual->max_abs / max_code / header->norm_unit, MAX_RELATIVE_NORM);
	block->norms[index] = (float) fmin(residual->norm / header->norm_unit, MAX_RELATIVE_NORM);
	block->code_ids[index] = code_id;
	if (++builder->row_count % COLUMN_GROUP_ROWS == 0)
		flush_group(builder);
}

/*
 * Frees the builder and returns the segment's blocks, which the caller frees.  Fewer rows than
 * layout.row_capacity may have been added.
 */
char *
segment_end_build(SegmentBuilder *builder)
{
	char *blocks = builder->blocks;
	int entry_count = builder->layout.row_block_count * ROW_BLOCK_CAPACITY;

	if (builder->row_count % COLUMN_GROUP_ROWS != 0)
		flush_group(builder);
	for (int i = builder->row_count; i < entry_count; i++)
		get_row_block(builder, i)->norms[i % ROW_BLOCK_CAPACITY] = NAN;
	host_free(builder->residual.mean.direction);
	host_free(builder->negated_code);
	host_free(builder->group);
	host_free(builder);
	return blocks;
}

/* Passes consecutive blocks to visit, one per call.  Returns false if the segment was removed. */
bool
segment_visit_blocks(SegmentReader *reader, int first_block, int block_count, BlockVisitor visit,
					 void *arg)
{
	int *block_numbers = host_alloc(block_count * sizeof(int));
	bool success;

	for (int i = 0; i < block_count; i++)
		block_numbers[i] = first_block + i;
	success = reader->read_blocks(reader, block_numbers, block_count, 1, visit, arg);
	host_free(block_numbers);
	return success;
}

static void
copy_block(void *arg, int block_index, int, const char *const *blocks)
{
	const ReadBuffer *buffer = arg;
	size_t offset = (size_t) block_index * SEGMENT_BLOCK_SIZE;

	assert(offset < buffer->size);
	memcpy(buffer->data + offset, blocks[0], min_size(buffer->size - offset, SEGMENT_BLOCK_SIZE));
}

/* Copies size bytes, starting at first_block.  Returns false if the segment was removed. */
bool
segment_read_bytes(SegmentReader *reader, int first_block, void *data, size_t size)
{
	return segment_visit_blocks(reader, first_block, segment_count_blocks(size), copy_block,
								&(ReadBuffer){data, size});
}
