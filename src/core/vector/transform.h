/*
 * transform.h
 *		Maps input vectors to the space in which an index works, and scores back to distances.
 *
 * A vector is normalized if its metric requires it, and the index's center is subtracted.
 * If the metric is projected, that applies to the vector's projection (projection.h).
 * A graph index then rotates it, so that all coordinates have similar variance, may apply
 * a principal basis, and uses codes of 4, 8 or 16 bits.  etar_scan depends on coordinates of
 * unequal variance, so it does not rotate, and it uses 8-bit codes.
 */
#ifndef VSEARCH_CORE_VECTOR_TRANSFORM_H
#define VSEARCH_CORE_VECTOR_TRANSFORM_H

#include "core/vector/basis.h"
#include "core/vector/metric.h"
#include "core/vector/quantizer.h"

typedef struct VectorTransform
{
	Metric metric;
	int dims;
	int dense_dims;	 /* of the center: dims, or those of a projection */
	int padded_dims; /* of a transformed vector */
	bool is_rotated;
	PrincipalBasis basis; /* applied after the rotation */
	double basis_rounding;
	Quantizer quantizer; /* for the transformed vectors */

	/* Any center gives correct results; one close to the rows gives more precise codes. */
	const float *center;
	double center_norm;

	/* The operator sums floats in at least this many lanes; 0 if it sums doubles. */
	int operator_lanes;
} VectorTransform;

typedef struct TransformedQuery
{
	TransformedVector vector;
	double center_dot; /* for inner product: <query, center>, which scores omit */
} TransformedQuery;

/* An interval that contains a distance.  As in SQL, NaN is the largest value. */
typedef struct DistanceBound
{
	double low;
	double high;
} DistanceBound;

/* Whether the operator's value for a vector can be bounded from the transformed vector. */
typedef enum VectorClass
{
	VECTOR_NORMAL,
	VECTOR_NORM_OUT_OF_RANGE, /* the operator's float norm overflows or underflows */
	VECTOR_ZERO_NORM		  /* it cannot be normalized or transformed; every distance is NaN */
} VectorClass;

extern VectorTransform transform_create_rotated(Metric metric, int dims, int code_bits,
												const float *center, int operator_lanes);
extern VectorTransform transform_create_unrotated(Metric metric, int dims, const float *center,
												  int operator_lanes);
extern int transform_get_rotated_dims(int dims);
extern void transform_set_basis(VectorTransform *transform, PrincipalBasis basis);
extern PrincipalBasis transform_train_basis(const VectorTransform *transform,
											const float *const *rows, int row_count, int head_dims);

extern VectorClass transform_vector(const VectorTransform *transform, const float *input,
									TransformedVector *vector);
extern VectorClass transform_query(const VectorTransform *transform, const float *input,
								   TransformedQuery *query);
extern void transform_row_as_query(const VectorTransform *transform, const float *input,
								   TransformedVector *vector);
extern struct ExactQuery *transform_create_link_query(const VectorTransform *transform,
													  const float *input);
extern void transform_free_exact_query(TransformedVector *vector);

extern VectorClass transform_encode_vector(const VectorTransform *transform, const float *input,
										   TransformedVector *vector, CodeScale *scale,
										   VectorCode *code);
extern void transform_decode_query(const VectorTransform *transform, const CodeScale *scale,
								   const VectorCode *code, TransformedVector *vector);

/* In distance_bound.c. */
extern DistanceBound transform_bound_distance(const VectorTransform *transform,
											  const TransformedQuery *query, const CodeScale *scale,
											  double score, bool has_duplicates);
extern DistanceBound transform_estimate_distance(const VectorTransform *transform,
												 const TransformedQuery *query,
												 const CodeScale *scale, double score,
												 bool has_duplicates, double z_score);

#endif
