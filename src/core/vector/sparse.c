/*
 * sparse.c
 *		Computes distances between sparse vectors by merging their terms.
 *
 * Searches compare one query with many vectors, which exact_query.c does faster.
 */
#include "core/vector/sparse.h"

#include <math.h>

typedef enum TermSum
{
	TERM_SUM_PRODUCTS,
	TERM_SUM_SQUARED_DIFFERENCES,
	TERM_SUM_ABSOLUTE_DIFFERENCES
} TermSum;

/* The sums are sequential and their terms exact, so that every CPU stores the same norms. */
void
sparse_set_norms(SparseVector *vector)
{
	vector->l1_norm = vector->squared_norm = 0;
	for (size_t i = 0; i < vector->term_count; i++)
	{
		double value = vector->terms[i].value;

		vector->l1_norm += fabs(value);
		vector->squared_norm += value * value;
	}
}

/* Return the sum over the dimensions in which either vector has a term. */
static inline double
sum_terms(TermSum kind, const SparseVector *x, const SparseVector *y)
{
	double sum = 0;

	for (size_t i = 0, j = 0; i < x->term_count || j < y->term_count;)
	{
		SparseTerm left = i < x->term_count ? x->terms[i] : (SparseTerm){UINT32_MAX};
		SparseTerm right = j < y->term_count ? y->terms[j] : (SparseTerm){UINT32_MAX};
		double a = left.index <= right.index ? left.value : 0;
		double b = right.index <= left.index ? right.value : 0;

		if (kind == TERM_SUM_PRODUCTS)
			sum += a * b;
		else
			sum += kind == TERM_SUM_SQUARED_DIFFERENCES ? (a - b) * (a - b) : fabs(a - b);
		i += left.index <= right.index;
		j += right.index <= left.index;
	}
	return sum;
}

double
sparse_compute_l2_distance(const float *x, const float *y, int)
{
	return sqrt(
		sum_terms(TERM_SUM_SQUARED_DIFFERENCES, sparse_get_vector(x), sparse_get_vector(y)));
}

double
sparse_compute_negative_dot(const float *x, const float *y, int)
{
	return 0 - sum_terms(TERM_SUM_PRODUCTS, sparse_get_vector(x), sparse_get_vector(y));
}

double
sparse_compute_cosine_distance(const float *x, const float *y, int dims)
{
	double norms = sqrt(sparse_get_vector(x)->squared_norm * sparse_get_vector(y)->squared_norm);

	if (norms == 0)
		return NAN;
	return fmin(fmax(1 + sparse_compute_negative_dot(x, y, dims) / norms, 0), 2);
}

double
sparse_compute_l1_distance(const float *x, const float *y, int)
{
	return sum_terms(TERM_SUM_ABSOLUTE_DIFFERENCES, sparse_get_vector(x), sparse_get_vector(y));
}
