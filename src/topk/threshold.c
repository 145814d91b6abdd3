/*
 * threshold.c
 *		Derives a maximum distance from the filter's conditions on the distance.
 *
 * The filter is still evaluated on every row, so the maximum may be too large but never too small.
 * It is computed with interval arithmetic: evaluating the conditions on the index's bounds could
 * raise an error that reveals a row which the user may not see.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "topk/state.h"

/* The bisection stops at this many units in the last place, about one part in a million. */
constexpr int64 DISTANCE_TOLERANCE = INT64CONST(1) << 32;

/* A threshold, with the values of its fixed expressions. */
typedef struct Comparison
{
	const ThresholdPlan *plan;
	double operands[MAX_STEPS];
	double value;
} Comparison;

/*
 * Returns true if the expression's value is the sort key's query vector.  Values are compared,
 * because a driver sends a separate parameter for each occurrence in a statement.
 */
static bool
is_sort_query_vector(TopKScanState *scan, int expr_index)
{
	bool is_null;
	Datum vector = topk_evaluate_expr(scan, expr_index, &is_null);

	if (scan->order_by.sk_flags & SK_ISNULL)
		return is_null;
	return !is_null && datum_image_eq(vector, scan->order_by.sk_argument, false, -1);
}

/* Evaluates a numerical entry of custom_exprs, or 0 if it has none.  Returns false for NULL. */
bool
topk_evaluate_number(TopKScanState *scan, int expr_index, double *number)
{
	const ExprState *state = list_nth(scan->expr_states, expr_index);
	bool is_null = false;

	*number = 0;
	if (state == NULL)
		return true;

	Datum value = topk_evaluate_expr(scan, expr_index, &is_null);

	if (!is_null)
		*number = arithmetic_convert_datum(value, exprType((const Node *) state->expr));
	return !is_null;
}

static bool
is_bypassed(TopKScanState *scan, int expr_index)
{
	bool is_null;

	return list_nth(scan->expr_states, expr_index) != NULL &&
		   DatumGetBool(topk_evaluate_expr(scan, expr_index, &is_null)) && !is_null;
}

/* Returns true if comparison is certainly false at min_distance and every greater distance. */
static bool
is_false_from(const Comparison *comparison, double min_distance)
{
	const StepSequence *steps = &comparison->plan->steps;
	ValueRange range = {min_distance, INFINITY};

	for (int i = 0; i < steps->count; i++)
		arithmetic_apply_step(steps->kinds[i], comparison->operands[i], &range);
	return comparison->plan->is_upper_bound ? range.low > comparison->value
											: range.high < comparison->value;
}

/* Converts between the bits of a double and an integer that has the same order, in either way. */
static int64
convert_ordered_bits(int64 bits)
{
	return bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

static int64
encode_distance(double distance)
{
	int64 bits;

	memcpy(&bits, &distance, sizeof(bits));
	return convert_ordered_bits(bits);
}

static double
decode_distance(int64 code)
{
	int64 bits = convert_ordered_bits(code);
	double distance;

	memcpy(&distance, &bits, sizeof(distance));
	return distance;
}

/* Returns a distance from which comparison is false, found by bisection, or Infinity. */
static double
find_max_distance(const Comparison *comparison, double min_distance)
{
	int64 low = encode_distance(min_distance);
	int64 high = encode_distance(INFINITY);

	if (comparison->plan->steps.count == 0)
		return isnan(comparison->value) ? INFINITY : comparison->value;
	if (is_false_from(comparison, min_distance))
		return -INFINITY;
	while (high > low + DISTANCE_TOLERANCE)
	{
		int64 middle = low / 2 + high / 2;

		*(is_false_from(comparison, decode_distance(middle)) ? &high : &low) = middle;
	}
	return decode_distance(high);
}

/* Returns true if a step after step_index turns NULL into a number. */
static bool
has_later_clamp(const ThresholdPlan *plan, int step_index)
{
	for (int i = step_index + 1; i < plan->steps.count; i++)
		if (plan->steps.kinds[i] >= STEP_GREATEST)
			return true;
	return false;
}

/*
 * Returns a distance beyond which no row passes a threshold, or Infinity if none is known.  No row
 * passes a comparison with NULL.
 */
static double
solve_threshold(TopKScanState *scan, const ThresholdPlan *plan, int first_expr_index)
{
	Comparison comparison = {.plan = plan};

	if (is_bypassed(scan, first_expr_index + THRESHOLD_EXPR_BYPASS) ||
		!is_sort_query_vector(scan, first_expr_index + THRESHOLD_EXPR_QUERY))
		return INFINITY;
	for (int i = 0; i < plan->steps.count; i++)
		if (!topk_evaluate_number(scan, first_expr_index + THRESHOLD_EXPR_FIRST_OPERAND + i,
								  &comparison.operands[i]))
			return has_later_clamp(plan, i) ? INFINITY : -INFINITY;
	if (!topk_evaluate_number(scan, first_expr_index + THRESHOLD_EXPR_VALUE, &comparison.value))
		return -INFINITY;
	return find_max_distance(&comparison, scan->plan.min_distance);
}

/*
 * Returns the tightest of the plan's thresholds.  NaN compares greater than any number, so a row
 * at distance NaN passes a lower bound on a similarity.
 */
static DistanceThreshold
compute_threshold(TopKScanState *scan)
{
	DistanceThreshold threshold = {.includes_nan = true, .max_distance = INFINITY};
	int expr_index = TOPK_EXPR_FIRST_THRESHOLD;

	for (int i = 0; i < scan->plan.threshold_count; i++)
	{
		const ThresholdPlan *plan = &scan->plan.thresholds[i];
		double distance = solve_threshold(scan, plan, expr_index);

		expr_index += THRESHOLD_EXPR_FIRST_OPERAND + plan->steps.count;
		if (distance == INFINITY)
			continue;
		threshold.is_set = true;
		threshold.includes_nan &= !plan->is_upper_bound;
		threshold.max_distance = fmin(threshold.max_distance, distance);
	}
	return threshold;
}

/* Applies to the metrics of dense and sparse vectors. */
static bool
has_zero_vector(const IndexQuery *query)
{
	if (query->vector != NULL && query->open_index.vector_type->kind == VECTOR_KIND_SPARSE)
		return sparse_get_vector(query->vector)->squared_norm == 0;
	for (int i = 0; query->vector != NULL && i < query->open_index.storage.transform.dims; i++)
		if (query->vector[i] != 0)
			return false;
	return query->vector != NULL;
}

/*
 * Sets the threshold of the loop, whose query is open.  If the query vector alone shows that no
 * row passes it, the loop ends at once, which reveals nothing about rows that a policy hides.
 */
void
topk_set_threshold(TopKScanState *scan)
{
	TopKLoopState *loop = &scan->loop;
	ReorderState *reorder = &loop->query.reorder;
	Metric metric = loop->query.open_index.storage.transform.metric;

	loop->threshold = compute_threshold(scan);
	if (scan->policy == NULL)
		reorder->threshold = loop->threshold;
	if (loop->threshold.is_set &&
		((scan->order_by.sk_flags & SK_ISNULL) ||
		 (!loop->threshold.includes_nan && metric_get_descriptor(metric)->normalizes_vectors &&
		  has_zero_vector(&loop->query))))
		loop->is_exhausted = reorder->reached_threshold = true;

	/* Every inner product is 0, so any order is correct, and a search would recheck every row. */
	loop->has_equal_distances = metric == METRIC_IP && !loop->threshold.is_set &&
								!loop->order.nan_first && has_zero_vector(&loop->query);
	if (loop->has_equal_distances)
		loop->query.vector = NULL;
}
