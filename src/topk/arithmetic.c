/*
 * arithmetic.c
 *		Interval arithmetic for the functions that a query applies to a distance.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "fmgr.h"
#include "utils/fmgrprotos.h"

#include "topk/arithmetic.h"

/* A relative margin, far above the rounding error of one float8 or numeric operation. */
constexpr double ROUNDING_MARGIN = 1e-9;

/* The relative margin of a cast.  The least precise, from float4 to numeric, keeps six digits. */
constexpr double CAST_MARGIN = 1e-5;

bool
arithmetic_is_supported_type(Oid type)
{
	return type == FLOAT8OID || type == FLOAT4OID || type == NUMERICOID || type == INT8OID ||
		   type == INT4OID || type == INT2OID;
}

/* Converts a non-NULL value of a supported type.  Raises no error. */
double
arithmetic_convert_datum(Datum value, Oid type)
{
	switch (type)
	{
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case NUMERICOID:
			return strtod(DatumGetCString(DirectFunctionCall1(numeric_out, value)), NULL);
		case INT8OID:
			return (double) DatumGetInt64(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT2OID:
			return DatumGetInt16(value);
		default:
			Assert(type == FLOAT8OID);
			return DatumGetFloat8(value);
	}
}

/* Returns 0 for zero, NaN and infinity. */
static int
get_sign(double value)
{
	return isfinite(value) ? (value > 0) - (value < 0) : 0;
}

/* Returns 1 if the step never decreases within range, -1 if it never increases, and otherwise 0. */
static int
get_direction(StepKind kind, double operand, ValueRange range)
{
	switch (kind)
	{
		case STEP_SUBTRACT_FROM:
		case STEP_NEGATE:
		case STEP_ACOS:
			return -1;
		case STEP_MULTIPLY:
		case STEP_DIVIDE:
			return get_sign(operand);
		case STEP_RECIPROCAL:
			return range.low >= 0 || range.high < 0 ? -get_sign(operand) : 0;
		case STEP_POWER:
			return range.low >= 0 ? get_sign(operand) : 0;
		case STEP_EXPONENTIAL:
			return operand > 0 ? get_sign(operand - 1) : 0;
		case STEP_ABS:
			return range.low >= 0 ? 1 : -(range.high <= 0);
		default:
			return 1;
	}
}

/* An x outside the function's domain, where SQL raises an error, is moved to the domain's edge. */
static double
evaluate_step(StepKind kind, double operand, double x)
{
	switch (kind)
	{
		case STEP_ADD:
			return x + operand;
		case STEP_SUBTRACT:
			return x - operand;
		case STEP_SUBTRACT_FROM:
			return operand - x;
		case STEP_MULTIPLY:
			return x * operand;
		case STEP_DIVIDE:
			return x / operand;
		case STEP_RECIPROCAL:
			return operand / (x + 0.0); /* the addition changes -0 to 0 */
		case STEP_POWER:
			return pow(fabs(x), operand);
		case STEP_EXPONENTIAL:
			return pow(operand, x);
		case STEP_NEGATE:
			return -x;
		case STEP_ABS:
			return fabs(x);
		case STEP_SQRT:
			return sqrt(fmax(x, 0));
		case STEP_EXP:
			return exp(x);
		case STEP_LN:
			return log(fmax(x, 0));
		case STEP_LOG10:
			return log10(fmax(x, 0));
		case STEP_TANH:
			return tanh(x);
		case STEP_ATAN:
			return atan(x);
		case STEP_ACOS:
			return acos(fmin(fmax(x, -1), 1));
		case STEP_ASIN:
			return asin(fmin(fmax(x, -1), 1));
		case STEP_CBRT:
			return cbrt(x);
		case STEP_DEGREES:
			return x * (180 / M_PI);
		case STEP_GREATEST:
			return fmax(x, operand);
		case STEP_LEAST:
			return fmin(x, operand);
		case STEP_ROUND:
			return round(x * pow(10, operand)) / pow(10, operand);
		case STEP_TRUNCATE:
			return trunc(x * pow(10, operand)) / pow(10, operand);
		case STEP_FLOOR:
			return floor(x);
		case STEP_CEILING:
			return ceil(x);
		default:
			Assert(kind == STEP_CAST);
			return x;
	}
}

/* The bounds keep their signs. */
static ValueRange
widen_range(ValueRange range, double margin)
{
	return (ValueRange){range.low * (1 - copysign(margin, range.low)),
						range.high * (1 + copysign(margin, range.high))};
}

/*
 * Replaces *range with one that contains the step's result for every value in it, rounding errors
 * included.  operand is NaN if it is unknown.  Returns the step's direction; see get_direction().
 */
int
arithmetic_apply_step(StepKind kind, double operand, ValueRange *range)
{
	ValueRange input = widen_range(*range, kind == STEP_CAST ? CAST_MARGIN : ROUNDING_MARGIN);
	int direction = get_direction(kind, operand, input);
	double first = evaluate_step(kind, operand, input.low);
	double last = evaluate_step(kind, operand, input.high);

	/* A clamp's range also contains its result for NULL. */
	if (kind == STEP_GREATEST)
		first = operand;
	else if (kind == STEP_LEAST)
		last = operand;
	if (direction == 0 || isnan(first) || isnan(last))
		*range = (ValueRange){-INFINITY, INFINITY};
	else
		*range = widen_range((ValueRange){fmin(first, last), fmax(first, last)}, ROUNDING_MARGIN);
	return direction;
}
