/*
 * basis.h
 *		An orthogonal map that moves the principal components of the rows to the first coordinates.
 *
 * An edge's sketch has one bit for each of the first coordinates, which are called the head.  The
 * more of the rows' variance the head has, the more precise are a search's estimates.
 *
 * The map is a product of Householder reflections, and then a fixed rotation of the head.  Any
 * vector defines an exact reflection, so the vectors can be stored in 16 bits, and no choice of
 * them changes a distance.
 */
#ifndef VSEARCH_CORE_VECTOR_BASIS_H
#define VSEARCH_CORE_VECTOR_BASIS_H

#include <stddef.h>
#include <stdint.h>

#include "core/simd/dispatch.h"

/* The range of a training sample.  Principal components of fewer rows fit other rows poorly. */
constexpr int MIN_BASIS_SAMPLE_ROWS = 2048;
constexpr int MAX_BASIS_SAMPLE_ROWS = 4096;

/* With 0 reflections, a basis is the identity. */
typedef struct PrincipalBasis
{
	int dims;
	int head_dims;
	int reflection_count; /* at most head_dims, and a multiple of REFLECTION_GROUP_SIZE */
	const ReflectionGroup
		*entries; /* of basis_get_size() bytes, as apply_reflections() takes them */
} PrincipalBasis;

extern size_t basis_get_size(int dims, int reflection_count);
extern void basis_apply(const PrincipalBasis *basis, float *x);
extern double basis_get_rounding(const PrincipalBasis *basis);

/* In basis_training.c. */
extern int basis_get_sample_size(int dims, int head_dims, size_t memory_bytes);
extern PrincipalBasis basis_train(float *directions, int row_count, int dims, int head_dims);

#endif
