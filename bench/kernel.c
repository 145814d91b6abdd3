/*
 * kernel.c
 *		Times the all-pairs kernel of linf_subset in isolation.
 *
 * Usage: kernel ROWS DIMENSIONS SEGMENT_ROWS
 *
 * Makes the kernel calls of a build with those sizes, but all on one tile of
 * columns, which stays in the CPU cache.  Prints the elapsed seconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/column/linf_pairs.h"
#include "core/simd/dispatch.h"
#include "clock.h"

#define CACHE_LINE_BYTES 64

[[noreturn]] static void
exit_with_error(const char *message)
{
	fprintf(stderr, "kernel: %s\n", message);
	exit(EXIT_FAILURE);
}

static int
get_minimum(int a, int b)
{
	return a < b ? a : b;
}

/* Returns aligned memory that is already written, so that no page fault is timed. */
static void *
allocate_zeroed(size_t size)
{
	void *memory = aligned_alloc(CACHE_LINE_BYTES, size);

	if (memory == nullptr)
		exit_with_error("out of memory");
	return memset(memory, 0, size);
}

/* Returns the seconds of the kernel calls for one segment. */
static double
time_segment(int row_count, int dims)
{
	/* An odd number of cache lines, as in the build. */
	size_t stride =
		(size_t) ((row_count + PAIR_TILE_COLUMNS - 1) / PAIR_TILE_COLUMNS | 1) * PAIR_TILE_COLUMNS;
	float *tile = allocate_zeroed(TILE_COLUMNS * stride * sizeof(float));
	float *distances = allocate_zeroed(stride * stride * sizeof(float));
	uint32_t *tile_indexes = allocate_zeroed(stride * stride * sizeof(uint32_t));
	double start;
	double seconds;

	for (size_t i = 0; i < TILE_COLUMNS * stride; i++)
		tile[i] = (float) drand48();

	start = get_monotonic_seconds();
	for (int first_column = 0; first_column < dims; first_column += TILE_COLUMNS)
		for (int x = 0; x < row_count; x += PAIR_TILE_ROWS)
			for (int y = x - x % PAIR_TILE_COLUMNS; y < row_count; y += PAIR_TILE_COLUMNS)
				kernels->update_pair_distances(
					tile + x, tile + y, get_minimum(TILE_COLUMNS, dims - first_column),
					(int) stride, first_column / TILE_COLUMNS, distances + x * stride + y,
					tile_indexes + x * stride + y);
	seconds = get_monotonic_seconds() - start;

	free(tile);
	free(distances);
	free(tile_indexes);
	return seconds;
}

static int
parse_positive_integer(const char *text)
{
	int value = (int) strtol(text, nullptr, 10);

	if (value <= 0)
		exit_with_error("ROWS, DIMENSIONS and SEGMENT_ROWS must be positive");
	return value;
}

int
main(int argc, char **argv)
{
	double seconds = 0;
	int dims;
	int segment_rows;

	if (argc != 4)
		exit_with_error("usage: kernel ROWS DIMENSIONS SEGMENT_ROWS");
	dims = parse_positive_integer(argv[2]);
	segment_rows = parse_positive_integer(argv[3]);
	kernels_select_fastest();
	for (int remaining_rows = parse_positive_integer(argv[1]); remaining_rows > 0;
		 remaining_rows -= segment_rows)
		seconds += time_segment(get_minimum(remaining_rows, segment_rows), dims);
	printf("%.9f\n", seconds);
	return EXIT_SUCCESS;
}
