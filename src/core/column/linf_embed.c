/*
 * linf_embed.c
 *		Selects a subset of coordinates, and writes it in the format of linf_search.h.
 */
#include "core/column/linf_embed.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "core/simd/dispatch.h"
#include "core/util/memory.h"

/*
 * recheck_fraction is the mean over this many simulated searches, each for this many neighbors.
 * It is only a cost estimate, so a small sample at a typical LIMIT suffices.
 */
constexpr int RECHECK_SAMPLE_COUNT = 16;
constexpr int RECHECK_SAMPLE_K = 10;

typedef struct RowPair
{
	int x;
	int y;
	float distance; /* 0 if there is no pair */
} RowPair;

/* Divides a byte stream into blocks. */
typedef struct BlockStream
{
	BlockWriter write_block;
	void *arg;
	size_t used_bytes;
	char block[SEGMENT_BLOCK_SIZE];
} BlockStream;

static size_t
get_pair_index(const PairMatrix *matrix, int x, int y)
{
	return x < y ? (size_t) x * matrix->stride + y : (size_t) y * matrix->stride + x;
}

/* Includes a column in subset_distances.  Returns the farthest pair that remains distorted. */
static RowPair
update_subset_distances(SubsetEmbedding *embedding, const float *column)
{
	const PairMatrix *matrix = embedding->matrix;
	float distortion = (float) embedding->header.distortion;
	RowPair farthest = {};

	host_check_interrupts();
	for (int x = 0; x + 1 < matrix->row_count; x++)
	{
		size_t index = get_pair_index(matrix, x, x + 1);
		float distance = kernels->update_subset_distances(
			column + x + 1, column[x], matrix->row_count - x - 1, distortion,
			matrix->distances + index, embedding->subset_distances + index);

		if (distance > farthest.distance)
			farthest = (RowPair){x, x + 1, distance};
	}

	/* The kernel returns only the distance, so search for the y that attains it. */
	for (size_t index = get_pair_index(matrix, farthest.x, farthest.y);
		 farthest.distance > 0 &&
		 !(matrix->distances[index] == farthest.distance &&
		   distortion * embedding->subset_distances[index] < farthest.distance);
		 index++)
		farthest.y++;
	assert(farthest.y < matrix->row_count);
	return farthest;
}

/* Adds a coordinate to the subset.  Returns the farthest pair that remains distorted. */
static RowPair
add_coordinate(SubsetEmbedding *embedding, int coordinate)
{
	assert(embedding->header.coordinate_count < (uint32_t) embedding->matrix->dims);
	min_heap_push(&embedding->coordinates, coordinate);
	embedding->header.coordinate_count++;
	return update_subset_distances(embedding,
								   pair_matrix_load_columns(embedding->matrix, coordinate, 1));
}

/* The distortion of a pair whose distance overflowed is unknown, so its witness is always added. */
static void
add_overflow_witnesses(SubsetEmbedding *embedding)
{
	PairMatrix *matrix = embedding->matrix;
	IdBitmap added = idbitmap_create(matrix->dims);

	for (int x = 0; x < matrix->row_count; x++)
		for (int y = x + 1; y < matrix->row_count; y++)
			if (isinf(matrix->distances[get_pair_index(matrix, x, y)]))
			{
				int coordinate = pair_matrix_find_witness(matrix, x, y);

				host_check_interrupts();
				if (!idbitmap_contains(&added, coordinate))
					add_coordinate(embedding, coordinate);
				idbitmap_add(&added, coordinate);
			}
	host_free(added.words);
}

/*
 * Returns the fraction of rows that an exact search for the neighbors of row x would recheck:
 * those whose subset distance is below the k-th distance.  distances is scratch space.
 */
static double
compute_recheck_fraction(const SubsetEmbedding *embedding, int x, double *distances)
{
	const PairMatrix *matrix = embedding->matrix;
	int recheck_count = 0;

	assert(x < matrix->row_count);
	for (int y = 0; y < matrix->row_count; y++)
		distances[y] = y == x ? 0 : matrix->distances[get_pair_index(matrix, x, y)];
	qsort(distances, matrix->row_count, sizeof(double), compare_doubles);
	for (int y = 0; y < matrix->row_count; y++)
		recheck_count += y != x && embedding->subset_distances[get_pair_index(matrix, x, y)] <
									   distances[min_size(RECHECK_SAMPLE_K, matrix->row_count - 1)];
	return (double) recheck_count / matrix->row_count;
}

/*
 * Selects the subset for a matrix whose distances have been computed.  branching is the witness
 * tree's branching factor, or 0 for no tree.  Pass the result to linf_write_embedding().
 */
SubsetEmbedding
linf_build_embedding(PairMatrix *matrix, double distortion, int branching)
{
	SubsetEmbedding embedding = {
		.matrix = matrix,
		.header = {.distortion = distortion, .branching = branching},
		.coordinates = key_array_create(256),
		.subset_distances = host_alloc_zero(sizeof(float) * matrix->stride * matrix->stride)};
	double *scratch = host_alloc_zero(matrix->row_count * sizeof(double));

	assert(matrix->distances != nullptr);
	add_overflow_witnesses(&embedding);

	/* A column of zeros changes no subset distance, and only finds the first distorted pair. */
	for (RowPair pair = update_subset_distances(&embedding, (const float *) scratch);
		 pair.distance > 0;)
		pair = add_coordinate(&embedding, pair_matrix_find_witness(matrix, pair.x, pair.y));
	for (int i = 0; i < RECHECK_SAMPLE_COUNT; i++)
		embedding.header.recheck_fraction +=
			compute_recheck_fraction(&embedding, i * matrix->row_count / RECHECK_SAMPLE_COUNT,
									 scratch) /
			RECHECK_SAMPLE_COUNT;
	host_free(scratch);
	return embedding;
}

static void
flush_block(BlockStream *stream)
{
	assert(stream->used_bytes <= SEGMENT_BLOCK_SIZE);
	if (stream->used_bytes > 0)
		stream->write_block(stream->arg, stream->block, stream->used_bytes);
	stream->used_bytes = 0;
}

static void
append_bytes(BlockStream *stream, const void *data, size_t size)
{
	for (size_t offset = 0, chunk_size; offset < size; offset += chunk_size)
	{
		chunk_size = min_size(size - offset, SEGMENT_BLOCK_SIZE - stream->used_bytes);
		memcpy(stream->block + stream->used_bytes, (const char *) data + offset, chunk_size);
		stream->used_bytes += chunk_size;
		if (stream->used_bytes == SEGMENT_BLOCK_SIZE)
			flush_block(stream);
	}
}

/* Writes the header, the coordinates and their columns.  Empties embedding->coordinates. */
static void
write_subset(SubsetEmbedding *embedding, BlockStream *stream)
{
	size_t coordinate_count = embedding->header.coordinate_count;
	uint32_t *coordinates = host_alloc((coordinate_count + 1) * sizeof(uint32_t));

	assert(embedding->coordinates.count == coordinate_count);
	for (size_t i = 0; i < coordinate_count; i++)
	{
		coordinates[i] = key_get_id(min_heap_pop(&embedding->coordinates));
		assert(i == 0 || coordinates[i - 1] < coordinates[i]);
	}
	append_bytes(stream, &embedding->header, sizeof(SubsetHeader));
	append_bytes(stream, coordinates, coordinate_count * sizeof(uint32_t));
	flush_block(stream);
	for (size_t i = 0; i < coordinate_count; i++)
		append_bytes(stream, pair_matrix_load_columns(embedding->matrix, (int) coordinates[i], 1),
					 embedding->matrix->row_count * sizeof(float));
	flush_block(stream);
	host_free(coordinates);
}

/*
 * Finds the witness of every pair x < y, in tile order so that each tile is loaded once.  To save
 * memory, it stores the witness in witness_tiles[y][x], which is otherwise unused, and the values
 * of rows x and y at the witness in subset_distances[x][y] and subset_distances[y][x].
 */
static void
find_witnesses(SubsetEmbedding *embedding)
{
	PairMatrix *matrix = embedding->matrix;
	size_t stride = matrix->stride;

	for (uint32_t tile = 0; tile * TILE_COLUMNS < (uint32_t) matrix->dims; tile++)
		for (int x = 0; x < matrix->row_count; x++)
		{
			host_check_interrupts();
			for (int y = x + 1; y < matrix->row_count; y++)
				if (matrix->witness_tiles[x * stride + y] == tile)
				{
					int coordinate = pair_matrix_find_witness(matrix, x, y);
					const float *column = pair_matrix_load_columns(matrix, coordinate, 1);

					matrix->witness_tiles[y * stride + x] = coordinate;
					embedding->subset_distances[x * stride + y] = column[x];
					embedding->subset_distances[y * stride + x] = column[y];
				}
		}
}

/* Writes the output of find_witnesses() as a row-major matrix of Witness. */
static void
write_witnesses(const SubsetEmbedding *embedding, BlockStream *stream)
{
	const PairMatrix *matrix = embedding->matrix;
	size_t stride = matrix->stride;

	assert(stream->used_bytes == 0);
	for (int x = 0; x < matrix->row_count; x++)
		for (int y = 0; y < matrix->row_count; y++)
		{
			Witness witness = {};

			if (x != y)
				witness = (Witness){matrix->witness_tiles[x > y ? x * stride + y : y * stride + x],
									embedding->subset_distances[x * stride + y]};
			append_bytes(stream, &witness, sizeof(witness));
		}
	flush_block(stream);
}

/*
 * Passes the embedding's blocks to write_block, and frees its arrays.  It does not check for
 * interrupts after the first call of write_block, which may therefore acquire a lock.
 */
void
linf_write_embedding(SubsetEmbedding *embedding, BlockWriter write_block, void *arg)
{
	BlockStream stream = {.write_block = write_block, .arg = arg};

	if (embedding->header.branching > 0)
		find_witnesses(embedding);
	write_subset(embedding, &stream);
	if (embedding->header.branching > 0)
		write_witnesses(embedding, &stream);
	host_free(embedding->coordinates.items);
	host_free(embedding->subset_distances);
}
