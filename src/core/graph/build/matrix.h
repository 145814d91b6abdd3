/*
 * matrix.h
 *		A set of nodes arranged as the rows of an integer matrix.
 *
 * Each row holds the leading coordinates of a node relative to the mean of the set, so the
 * precision is the same for dense and sparse clusters.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_MATRIX_H
#define VSEARCH_CORE_GRAPH_BUILD_MATRIX_H

#include "core/graph/build/spool.h"
#include "core/util/containers.h"

/* The origin and the distance unit in which a set of nodes is expressed. */
typedef struct LocalOrigin
{
	const NodeSpool *nodes;
	int dims;			 /* the number of leading coordinates that are compared */
	Quantizer quantizer; /* reads those coordinates of a node's code */
	TransformedVector mean;
	double distance_unit; /* a typical distance from mean */
	float *residual;	  /* workspace, in the allocation of mean.direction */
} LocalOrigin;

/*
 * The inner product of nodes i and j, in squared distance units, is that of rows i and j
 * multiplied by scales[i] * scales[j].
 */
typedef struct CodeMatrix
{
	int16_t *rows;
	float *scales;
	float *squared_norms; /* squared distances from the origin */
} CodeMatrix;

extern int matrix_get_dimensions(const NodeLayout *layout);

extern LocalOrigin local_origin_create(const NodeSpool *nodes);
extern void local_origin_free(LocalOrigin *origin);
extern void local_origin_move(LocalOrigin *origin, const NodeId *ids, size_t count);

extern CodeMatrix matrix_create(const LocalOrigin *origin, int capacity);
extern void matrix_free(CodeMatrix *matrix);
extern void matrix_fill(const CodeMatrix *matrix, const LocalOrigin *origin, const NodeId *ids,
						int count);

extern void matrix_sort_by_locality(const CodeMatrix *matrix, int dims, NodeId *ids, int count);

#define MAX_MATRIX_ROWS DISTANCE_KEY_INDEX_LIMIT

/* Returns the formula for the squared distances from row i of a to the rows of b. */
static inline DistanceKeyFormula
matrix_make_formula(const CodeMatrix *a, int i, const CodeMatrix *b)
{
	return (DistanceKeyFormula) {.squared_norm = a->squared_norms[i],
								 .scale = a->scales[i],
								 .squared_norms = b->squared_norms,
								 .scales = b->scales};
}

static inline int
matrix_get_key_index(uint32_t key)
{
	return (int) (key % MAX_MATRIX_ROWS);
}

/*
 * Returns the key count to pass to a kernel that selects the k smallest of count keys.  The
 * kernels are fastest on whole batches.
 */
static inline int
matrix_pad_key_count(int count, int k)
{
	return count < k ? count
					 : (count + DISTANCE_KEY_BATCH_SIZE - 1) / DISTANCE_KEY_BATCH_SIZE *
						   DISTANCE_KEY_BATCH_SIZE;
}

/* Returns a key with the score of key and the given index. */
static inline uint32_t
matrix_replace_key_index(uint32_t key, int index)
{
	return (key & -MAX_MATRIX_ROWS) | index;
}

#endif
