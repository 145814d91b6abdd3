/*
 * sparse.h
 *		Norms and distances of sparse vectors, in double precision.
 */
#ifndef VSEARCH_CORE_VECTOR_SPARSE_H
#define VSEARCH_CORE_VECTOR_SPARSE_H

#include "core/vector/vector.h"

extern void sparse_set_norms(SparseVector *vector);

/* These have the signature of MetricDescriptor.compute_distance. */
extern double sparse_compute_l2_distance(const float *x, const float *y, int dims);
extern double sparse_compute_negative_dot(const float *x, const float *y, int dims);
extern double sparse_compute_cosine_distance(const float *x, const float *y, int dims);
extern double sparse_compute_l1_distance(const float *x, const float *y, int dims);

#endif
