/*
 * arithmetic.h
 *		Interval arithmetic for the functions that a query applies to a distance.
 *
 * The planner uses it to prove that a sort key is monotonic, and the executor to find the distance
 * beyond which a condition is false.
 */
#ifndef VSEARCH_TOPK_ARITHMETIC_H
#define VSEARCH_TOPK_ARITHMETIC_H

/*
 * A function of x and at most one fixed operand, c.  Each maps NULL to NULL and NaN to NaN, except
 * for the clamps.
 */
typedef enum StepKind : uint8
{
	STEP_NONE,
	STEP_ADD,			/* x + c */
	STEP_SUBTRACT,		/* x - c */
	STEP_SUBTRACT_FROM, /* c - x */
	STEP_MULTIPLY,		/* x * c */
	STEP_DIVIDE,		/* x / c */
	STEP_RECIPROCAL,	/* c / x */
	STEP_POWER,			/* x ^ c */
	STEP_EXPONENTIAL,	/* c ^ x */
	STEP_NEGATE,
	STEP_ABS,
	STEP_SQRT,
	STEP_EXP,
	STEP_LN,
	STEP_LOG10,
	STEP_TANH,
	STEP_ATAN,
	STEP_ACOS,
	STEP_ASIN,
	STEP_CBRT,
	STEP_DEGREES,
	STEP_CAST,

	/* The rounding steps come last. */
	STEP_ROUND,	   /* to c decimal digits */
	STEP_TRUNCATE, /* to c decimal digits */
	STEP_FLOOR,
	STEP_CEILING,

	/* The clamps, which count as rounding.  c is a finite constant. */
	STEP_GREATEST, /* maps NULL to c */
	STEP_LEAST	   /* maps NULL and NaN to c */
} StepKind;

/* A closed interval. */
typedef struct ValueRange
{
	double low;
	double high;
} ValueRange;

extern bool arithmetic_is_supported_type(Oid type);
extern double arithmetic_convert_datum(Datum value, Oid type);
extern int arithmetic_apply_step(StepKind kind, double operand, ValueRange *range);

#endif
