/*
 * metric.h
 *		The distance functions, each described by a table of its properties and methods.
 *
 * Other modules should test a property of the descriptor, and not the Metric value.
 */
#ifndef VSEARCH_CORE_VECTOR_METRIC_H
#define VSEARCH_CORE_VECTOR_METRIC_H

#include <assert.h>
#include <stdint.h>

#include "core/vector/vector.h"

/* An index into metric_descriptors.  Zero is not a metric, so that it can mean "not set". */
typedef enum Metric
{
	METRIC_L2 = 1,
	METRIC_IP,
	METRIC_COSINE,
	METRIC_LINF,
	METRIC_L1,
	METRIC_HAMMING,
	METRIC_JACCARD,
	METRIC_SPARSE_L2,
	METRIC_SPARSE_IP,
	METRIC_SPARSE_COSINE,
	METRIC_SPARSE_L1
} Metric;

constexpr int METRIC_COUNT = METRIC_SPARSE_L1;

/* The quantity, computed on transformed vectors, by which an engine ranks rows. */
typedef enum ScoreKind
{
	SCORE_NONE, /* the metric is not invariant under rotation, and has no such score */
	SCORE_SQUARED_L2,
	SCORE_NEGATIVE_DOT
} ScoreKind;

/* How a vector is mapped to the dense space of a graph's edges; see projection.h. */
typedef enum ProjectionKind
{
	PROJECTION_NONE, /* the metric is computed in that space */
	PROJECTION_LINEAR,
	PROJECTION_UNIT_NORM,
	PROJECTION_SQUARE_ROOTS /* of the values, which makes squared L2 distance resemble L1 */
} ProjectionKind;

typedef struct MetricDescriptor
{
	const char *name; /* in the arguments of SQL functions */
	const char *operator_name;
	int strategy_number; /* of the operator in vsearch's operator classes */
	uint32_t disk_value; /* in the metapage */

	VectorKind vector_kind;
	ScoreKind score_kind; /* if the metric is projected, that of the projections */
	ProjectionKind projection_kind;

	/* Vectors are scaled to unit norm, so a zero vector is at distance NaN from all others. */
	bool normalizes_vectors;

	/* The distance is not finite if any coordinate of either vector is not. */
	bool propagates_nonfinite;

	/* The distance is the greatest absolute difference, so any coordinate gives a lower bound. */
	bool is_max_over_coordinates;

	double (*compute_distance)(const float *x, const float *y, int dims);

	/*
	 * Return the score that corresponds to a distance.  nullptr for SCORE_NONE.  If the metric is
	 * projected, the result is roughly proportional to the score of the projections.
	 */
	double (*convert_to_score)(double distance);
} MetricDescriptor;

extern const MetricDescriptor metric_descriptors[METRIC_COUNT + 1];

[[nodiscard]] extern bool metric_find_by_strategy(int strategy_number, Metric *metric);
[[nodiscard]] extern bool metric_find_by_disk_value(uint32_t disk_value, Metric *metric);
extern Metric metric_get_proper_distance(Metric metric);
extern double metric_compute_scale_factor(Metric metric, const float *vector, int dims);

static inline const MetricDescriptor *
metric_get_descriptor(Metric metric)
{
	assert(metric >= 1 && metric <= METRIC_COUNT);
	return &metric_descriptors[metric];
}

static inline const char *
metric_get_operator_name(Metric metric)
{
	return metric_get_descriptor(metric)->operator_name;
}

/* Return true if rows are ranked by inner product, which changes when both vectors are moved. */
static inline bool
metric_ranks_by_dot(Metric metric)
{
	return metric_get_descriptor(metric)->score_kind == SCORE_NEGATIVE_DOT;
}

static inline bool
metric_is_projected(Metric metric)
{
	return metric_get_descriptor(metric)->projection_kind != PROJECTION_NONE;
}

/* Return the value of the metric's operator, computed in double precision. */
static inline double
metric_compute_distance(Metric metric, const float *x, const float *y, int dims)
{
	return metric_get_descriptor(metric)->compute_distance(x, y, dims);
}

#endif
