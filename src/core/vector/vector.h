/*
 * vector.h
 *		The kinds of input vector, and the form in which the engines hold a vector in memory.
 *
 * An input vector of any kind is passed as a pointer to 4-byte words and its dimensions.  Only the
 * words of a dense vector are floats.  Graph nodes store these forms, so they are part of the disk
 * format.
 */
#ifndef VSEARCH_CORE_VECTOR_VECTOR_H
#define VSEARCH_CORE_VECTOR_VECTOR_H

#include <stddef.h>
#include <stdint.h>

/* How an input vector represents its coordinates.  Each metric accepts one kind. */
typedef enum VectorKind
{
	VECTOR_KIND_DENSE, /* an array of floats, one per dimension */
	VECTOR_KIND_BITS,  /* the bytes of a bit string, padded with zeros to 64-bit words */
	VECTOR_KIND_SPARSE /* a SparseVector */
} VectorKind;

/* The limits of pgvector's indexes on bit, and of its type sparsevec. */
constexpr int MAX_BIT_DIMENSIONS = 64000;
constexpr int MAX_SPARSE_DIMENSIONS = 1000000000;
constexpr uint32_t MAX_SPARSE_TERMS = 16000;

typedef struct SparseTerm
{
	uint32_t index; /* of the dimension, from 0 */
	float value;
} SparseTerm;

typedef struct SparseVector
{
	uint64_t term_count;
	double l1_norm;
	double squared_norm;
	SparseTerm terms[]; /* by ascending index */
} SparseVector;

static_assert(sizeof(SparseTerm) == 8 && sizeof(SparseVector) == 24);

/*
 * A vector after its index's VectorTransform.  The norm is kept separately, as a double,
 * so that the float kernels see values near 1 whatever the magnitude of the data.
 */
typedef struct TransformedVector
{
	float *direction; /* padded_dims values: a unit vector, or all zero */
	double norm;

	/* For a query by a projected metric, this computes the scores.  Otherwise it is nullptr. */
	struct ExactQuery *exact_query;
} TransformedVector;

static inline const SparseVector *
sparse_get_vector(const float *values)
{
	return (const SparseVector *) values;
}

static inline size_t
sparse_get_size(size_t term_count)
{
	return sizeof(SparseVector) + term_count * sizeof(SparseTerm);
}

static inline int
bits_count_words(int dims)
{
	return (int) (((int64_t) dims + 63) / 64);
}

/* Return the bytes at values.  Only a sparse vector's are read. */
static inline size_t
vector_kind_get_size(VectorKind kind, const float *values, int dims)
{
	if (kind == VECTOR_KIND_SPARSE)
		return sparse_get_size(sparse_get_vector(values)->term_count);
	return kind == VECTOR_KIND_BITS ? bits_count_words(dims) * sizeof(uint64_t)
									: dims * sizeof(float);
}

#endif
