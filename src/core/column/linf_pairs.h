/*
 * linf_pairs.h
 *		Computes the L-infinity distances of all pairs of rows, in memory independent of dims.
 *
 * Rows are written to a temporary file.  They are read back in batches of
 * coordinates and transposed into columns, which are compared one tile at a time.
 * If there are several batches, the columns are appended to the file.
 * Differences are rounded to float, so a distance may overflow to infinity.
 */
#ifndef VSEARCH_CORE_COLUMN_LINF_PAIRS_H
#define VSEARCH_CORE_COLUMN_LINF_PAIRS_H

#include "core/util/temp_file.h"

/*
 * Coordinates per tile.  Recording a tile per pair, rather than a coordinate, keeps the inner loop
 * to a maximum operation; finding a pair's witness then takes a scan of one tile.
 */
constexpr int TILE_COLUMNS = 64;

typedef void (*PairMatrixProgressCallback)(int completed_columns, int dims);

/* Initialize file and dims, and zero the other fields. */
typedef struct PairMatrix
{
	TempFile *file;
	int dims;
	int row_count;

	/* Set by pair_matrix_compute_distances().  The pair x < y has index x * stride + y. */
	int stride;
	float *distances;
	uint32_t *witness_tiles; /* the first tile in which the pair attains its distance */

	/* The consecutive columns that are in memory, stride floats apart. */
	float *columns;
	int column_capacity;
	int first_column;
	int column_count;
} PairMatrix;

extern void pair_matrix_add_row(PairMatrix *matrix, const float *vector);
extern void pair_matrix_compute_distances(PairMatrix *matrix, size_t max_column_bytes,
										  PairMatrixProgressCallback report_progress);
extern const float *pair_matrix_load_columns(PairMatrix *matrix, int first, int count);
extern int pair_matrix_find_witness(PairMatrix *matrix, int x, int y);
extern void pair_matrix_free(PairMatrix *matrix);

#endif
