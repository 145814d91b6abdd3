/*
 * exact_query.h
 *		Compares one query with many vectors by a projected metric.
 *
 * The scores are those of the metric itself, so a search ranks the nodes that it has read as the
 * operator does, and calibration and feedback measure the true recall.
 */
#ifndef VSEARCH_CORE_VECTOR_EXACT_QUERY_H
#define VSEARCH_CORE_VECTOR_EXACT_QUERY_H

#include "core/vector/term_signature.h"
#include "core/vector/transform.h"

typedef struct ExactQuery ExactQuery;

/* The norms that sparse vectors have in the scores of a query. */
typedef enum NormScale
{
	NORM_SCALE_ORIGINAL,
	NORM_SCALE_UNIT,
	NORM_SCALE_COMPRESSED /* see projection_compress_norm() */
} NormScale;

typedef struct ExactScore
{
	double score;		 /* see MetricDescriptor.convert_to_score */
	DistanceBound bound; /* on the operator's value, which has rounding errors of its own */
	bool is_disjoint;	 /* the vectors are sparse, and have no term in common */
} ExactScore;

extern ExactQuery *exact_query_create(Metric metric, const float *vector, int dims,
									  int operator_lanes, double score_offset);
extern ExactQuery *exact_query_create_compressed(const float *vector, int dims);
extern Metric exact_query_get_metric(const ExactQuery *query);
extern int exact_query_get_dims(const ExactQuery *query);
extern const float *exact_query_get_vector(const ExactQuery *query);
extern const SignatureQuery *exact_query_get_signature_query(const ExactQuery *query);
extern NormScale exact_query_get_norm_scale(const ExactQuery *query);
extern double exact_query_get_compressed_norm(const ExactQuery *query);
extern double exact_query_get_score_offset(const ExactQuery *query);
extern ExactScore exact_query_score_vector(const ExactQuery *query, const float *vector);

#endif
