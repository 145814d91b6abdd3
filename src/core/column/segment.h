/*
 * segment.h
 *		The format of a segment, which stores thousands of rows in column-major order.
 *
 * A segment is an array of fixed-size blocks, one per index page.  It consists of a
 * SegmentHeader, RowBlocks and columns, each part starting at a block boundary.  A
 * column holds four bits of one coordinate of every row, so an 8-bit coordinate takes
 * two columns.  All values describe a row's residual: the row minus the segment's mean.
 *
 * A segment with dims = 0 has no columns and only lists its rows.  A linf_subset
 * segment starts with such a list; see linf_search.h.
 */
#ifndef VSEARCH_CORE_COLUMN_SEGMENT_H
#define VSEARCH_CORE_COLUMN_SEGMENT_H

#include <stddef.h>

#include "core/column/segment.h"
#include "core/simd/dispatch.h"
#include "core/vector/transform.h"

/* Bytes of segment data in one index page.  Part of the disk format. */
constexpr int SEGMENT_BLOCK_SIZE = 8064;

/* At this many rows, one column fills a block. */
constexpr int MAX_SEGMENT_ROWS = 2 * SEGMENT_BLOCK_SIZE;
static_assert(MAX_SEGMENT_ROWS % COLUMN_GROUP_ROWS == 0);

/*
 * Rows per RowBlock: the largest multiple of KERNEL_BLOCK_SIZE that fits.  Part of the disk format.
 */
constexpr int ROW_BLOCK_CAPACITY = 640;

/* The 4-bit column value that represents zero.  Part of the disk format. */
constexpr int COLUMN_ZERO_POINT = 8;

/* Followed by float energies[kernels_pad_dims(dims)], and then by the code of the mean. */
typedef struct SegmentHeader
{
	CodeScale mean_scale;
	double norm_unit;		 /* unit of RowBlock's scales and norms: the median sampled norm */
	double energy_row_count; /* live rows with a nonzero residual */
} SegmentHeader;

static_assert(sizeof(SegmentHeader) == 32);
static_assert(offsetof(SegmentHeader, mean_scale) == 0);
static_assert(offsetof(SegmentHeader, norm_unit) == 16);
static_assert(offsetof(SegmentHeader, energy_row_count) == 24);

/* Per-row data.  A deleted or unused entry has code ID 0 and norm NaN. */
typedef struct RowBlock
{
	float scales[ROW_BLOCK_CAPACITY]; /* quantization step of the residual */
	float norms[ROW_BLOCK_CAPACITY];  /* L2 norm of the residual */
	uint32_t code_ids[ROW_BLOCK_CAPACITY];
} RowBlock;

static_assert(sizeof(RowBlock) == 7680);
static_assert(offsetof(RowBlock, scales) == 0);
static_assert(offsetof(RowBlock, norms) == 2560);
static_assert(offsetof(RowBlock, code_ids) == 5120);
static_assert(sizeof(RowBlock) <= SEGMENT_BLOCK_SIZE);
static_assert(ROW_BLOCK_CAPACITY % KERNEL_BLOCK_SIZE == 0);

/* The position of each part of a segment.  It is computed, not stored. */
typedef struct SegmentLayout
{
	int dims;
	int bits;			/* per coordinate: 4 or 8 */
	int row_capacity;	/* the row count, rounded up to a multiple of COLUMN_GROUP_ROWS */
	size_t header_size; /* in bytes, including the energies and the mean's code */
	int first_row_block;
	int row_block_count;
	int first_column_block;
	int columns_per_block;
	int block_count;
} SegmentLayout;

/* A row's quantized vector, as the index stores it outside the segments. */
typedef struct RowCode
{
	const CodeScale *scale;
	const VectorCode *code;
} RowCode;

typedef struct SegmentBuilder SegmentBuilder;

extern SegmentLayout segment_compute_layout(int dims, int bits, int row_count);
extern int segment_compute_capacity(int dims, int bits, size_t max_bytes);
extern int segment_choose_row_count(int row_count);
extern int segment_round_up_row_count(int row_count);

extern SegmentBuilder *segment_begin_build(const SegmentLayout *layout,
										   const TransformedVector *sample, int sample_count);
extern void segment_add_row(SegmentBuilder *builder, uint32_t code_id, RowCode row);
extern char *segment_end_build(SegmentBuilder *builder);

extern void segment_remove_row_energy(SegmentHeader *header, int dims, RowCode row);

/* Element j is the sum of x[j]^2 / |x|^2 over the nonzero residuals x of live rows. */
static inline float *
segment_get_energies(const SegmentHeader *header)
{
	return (float *) (header + 1);
}

/* Returns the quantizer of the mean's code.  It can also read the narrower code of a RowCode. */
static inline Quantizer
segment_get_quantizer(int dims)
{
	return quantizer_create(kernels_pad_dims(dims), MAX_CODE_BITS);
}

static inline VectorCode *
segment_get_mean_code(const SegmentHeader *header, int dims)
{
	return (VectorCode *) (segment_get_energies(header) + kernels_pad_dims(dims));
}

static inline int
segment_get_column_block(const SegmentLayout *layout, int column)
{
	return layout->first_column_block + column / layout->columns_per_block;
}

/* Returns the byte offset of a column within its block. */
static inline int
segment_get_column_offset(const SegmentLayout *layout, int column)
{
	return column % layout->columns_per_block * (layout->row_capacity / 2);
}

/* Maximum number of blocks in one BlockVisitor call, and hence of pages locked together. */
constexpr int MAX_BLOCKS_PER_VISIT = 8;

/*
 * Receives the blocks numbered block_numbers[first .. first + count - 1] in a read_blocks() call.
 * The pointers are valid only during the call.  It runs with the pages locked, so it must be short.
 */
typedef void (*BlockVisitor)(void *arg, int first, int count, const char *const *blocks);

typedef struct SegmentReader SegmentReader;
struct SegmentReader
{
	/*
	 * Passes the blocks in block_numbers, which is sorted in ascending order, to visit in batches
	 * of batch_size.  Returns false if a concurrent backend has removed the segment.
	 */
	bool (*read_blocks)(SegmentReader *reader, const int *block_numbers, int count, int batch_size,
						BlockVisitor visit, void *arg);
};

[[nodiscard]] extern bool segment_visit_blocks(SegmentReader *reader, int first_block,
											   int block_count, BlockVisitor visit, void *arg);
[[nodiscard]] extern bool segment_read_bytes(SegmentReader *reader, int first_block, void *data,
											 size_t size);

/* Returns the number of blocks that size bytes occupy. */
static inline int
segment_count_blocks(size_t size)
{
	return (int) ((size + SEGMENT_BLOCK_SIZE - 1) / SEGMENT_BLOCK_SIZE);
}

#endif
