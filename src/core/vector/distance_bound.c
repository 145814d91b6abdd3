/*
 * distance_bound.c
 *		Converts a score computed from a code to bounds on the value of the distance operator.
 *
 * The order of a scan's results depends on these bounds, so every error term is a worst
 * case and not an estimate.  The exceptions are basis_get_rounding(), which is over ten times any
 * error observed, and transform_estimate_distance().
 */
#include "core/vector/transform.h"

#include <math.h>

constexpr double DOUBLE_ROUNDING = DBL_EPSILON / 2.0;

/* The root mean square error of a value, from rounding and from clipping at 4 bits. */
constexpr double HEAD_ERROR_STEPS = 0.31;

/* Return the relative error of the operator's sum: one rounding per term of a lane, and a few. */
static double
get_operator_rounding(const VectorTransform *transform)
{
	if (transform->operator_lanes == 0)
		return (transform->dense_dims + 8) * DOUBLE_ROUNDING;
	return ((double) transform->dense_dims / transform->operator_lanes + 16) * FLOAT_ROUNDING;
}

/* Return the absolute error of the operator's sum that is due to underflow. */
static double
get_operator_underflow(const VectorTransform *transform)
{
	return transform->operator_lanes == 0 ? 0 : transform->dense_dims * (double) FLT_TRUE_MIN;
}

static bool
can_operator_overflow(const VectorTransform *transform, double sum)
{
	return transform->operator_lanes > 0 && sum > FLT_MAX / 2;
}

/* Return the relative error of a sum in the float kernels, which use 32 lanes. */
static double
get_kernel_rounding(const VectorTransform *transform)
{
	return (transform->padded_dims / 32.0 + 8) * FLOAT_ROUNDING;
}

/* Bound the exact squared L2 distance from the query to a vector within error of the code. */
static DistanceBound
bound_squared_l2(const VectorTransform *transform, const TransformedQuery *query, double score,
				 double error, double normalization_error)
{
	double distance = sqrt(score);
	double margin = error + query->vector.norm * TRANSFORM_ROUNDING +
					distance * get_kernel_rounding(transform) + normalization_error;
	double low = distance > margin ? distance - margin : 0;

	return (DistanceBound){low * low, (distance + margin) * (distance + margin)};
}

static DistanceBound
bound_l2_distance(const VectorTransform *transform, const TransformedQuery *query, double score,
				  double error)
{
	DistanceBound squared = bound_squared_l2(transform, query, score, error, 0);
	double rounding = get_operator_rounding(transform);
	double low = squared.low * (1 - rounding) - get_operator_underflow(transform);
	double high = squared.high * (1 + rounding) + get_operator_underflow(transform);

	return (DistanceBound){low > 0 ? sqrt(low) : 0,
						   can_operator_overflow(transform, high) ? INFINITY : sqrt(high)};
}

/* The operator's relative error counts once for the inner product, and half for each norm. */
static DistanceBound
bound_cosine_distance(const VectorTransform *transform, const TransformedQuery *query, double score,
					  double error)
{
	DistanceBound squared =
		bound_squared_l2(transform, query, score, error, transform->dense_dims * DBL_EPSILON);
	double margin = 2 * get_operator_rounding(transform);

	return (DistanceBound){squared.low / 2 - margin, squared.high / 2 + margin};
}

static DistanceBound
bound_negative_dot(const VectorTransform *transform, const TransformedQuery *query,
				   double code_norm, double score, double error)
{
	double query_norm = query->vector.norm;
	double max_abs_dot = query_norm * (code_norm + error + transform->center_norm);
	double margin =
		query_norm * (error + code_norm * (TRANSFORM_ROUNDING + get_kernel_rounding(transform))) +
		2 * max_abs_dot * get_operator_rounding(transform) + get_operator_underflow(transform);

	if (can_operator_overflow(transform, max_abs_dot))
		return (DistanceBound){-INFINITY, NAN};
	return (DistanceBound){score - query->center_dot - margin, score - query->center_dot + margin};
}

/* Bound the operator's value for a vector within error of one that has the given score. */
static inline DistanceBound
bound_operator_value(const VectorTransform *transform, const TransformedQuery *query,
					 const CodeScale *scale, double score, double error)
{
	const MetricDescriptor *metric = metric_get_descriptor(transform->metric);
	double code_norm = code_get_norm(scale);

	assert(metric->score_kind != SCORE_NONE);
	if (!isfinite(error))
		return (DistanceBound){-INFINITY, NAN};

	/* The basis rounds both the row and the query. */
	if (metric->score_kind == SCORE_NEGATIVE_DOT)
		return bound_negative_dot(transform, query, code_norm, score,
								  error + transform->basis_rounding * 2 * (code_norm + error));
	error += transform->basis_rounding * (code_norm + error + query->vector.norm);
	if (metric->normalizes_vectors)
		return bound_cosine_distance(transform, query, score, error);
	return bound_l2_distance(transform, query, score, error);
}

/*
 * Bound the operator's value for the query and a row whose code has this scale.  score is
 * the result of quantizer_compute_score().  If has_duplicates, the bound also holds for
 * every row that may have been merged with that row.
 */
DistanceBound
transform_bound_distance(const VectorTransform *transform, const TransformedQuery *query,
						 const CodeScale *scale, double score, bool has_duplicates)
{
	return bound_operator_value(
		transform, query, scale, score,
		quantizer_bound_error(&transform->quantizer, scale, has_duplicates));
}

/*
 * Like transform_bound_distance(), but return a confidence interval of z_score standard
 * deviations, for a rotated transform.
 *
 * The worst case has the code's error e parallel to the query.  After the rotation its direction
 * is random, so its component along the query has the standard deviation |e| / sqrt(dims).  With
 * m as z_score times that, the L2 distance d satisfies |d^2 + |e|^2 - score| <= 2 d m, which is
 * |d - sqrt(score - |e|^2 + m^2)| <= m.
 */
DistanceBound
transform_estimate_distance(const VectorTransform *transform, const TransformedQuery *query,
							const CodeScale *scale, double score, bool has_duplicates,
							double z_score)
{
	double error = quantizer_bound_error(&transform->quantizer, scale, has_duplicates);
	double margin = error * z_score / sqrt(transform->padded_dims);

	assert(transform->is_rotated && z_score > 0);

	/* Outside the head of a basis, values may be too small to have much error. */
	if (transform->basis.reflection_count > 0)
		margin = fmax(margin, z_score * HEAD_ERROR_STEPS * scale->step);

	/* The error of a zero code is only an upper bound. */
	if (!(margin < error) || scale->norm == 0)
		return bound_operator_value(transform, query, scale, score, error);
	if (!metric_ranks_by_dot(transform->metric))
		score = fmax(score - error * error, 0) + margin * margin;
	return bound_operator_value(transform, query, scale, score, margin);
}
