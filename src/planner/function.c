/*
 * function.c
 *		Decomposes an expression into arithmetic steps that are applied to one varying argument.
 *
 * Rounding is monotonic, so a step keeps its direction in floating-point arithmetic.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "planner/function.h"

/*
 * Returns true if expr has one value for a whole scan.  A subplan, unlike an initplan, may call a
 * volatile function for each row.
 */
bool
function_is_fixed_expr(const ExprScope *scope, Node *expr)
{
	if (IsA(expr, Const))
		return true;
	return (!contain_var_clause(expr) ||
			(scope->outer_relids != NULL &&
			 bms_is_subset(pull_varnos(scope->root, expr), scope->outer_relids))) &&
		   !contain_subplans(expr) && !contain_agg_clause(expr) && !contain_window_function(expr) &&
		   !contain_volatile_functions(expr) && !expression_returns_set(expr);
}

/* If expr calls an operator or a function, sets *function_oid and returns the arguments. */
List *
function_get_call(const Expr *expr, Oid *function_oid)
{
	*function_oid = InvalidOid;
	if (IsA(expr, FuncExpr))
	{
		*function_oid = ((const FuncExpr *) expr)->funcid;
		return ((const FuncExpr *) expr)->args;
	}
	if (!IsA(expr, OpExpr))
		return NIL;
	set_opfuncid((OpExpr *) expr);
	*function_oid = ((const OpExpr *) expr)->opfuncid;
	return ((const OpExpr *) expr)->args;
}

/* Returns the step that a built-in function applies to its first argument, or STEP_NONE. */
static StepKind
find_step_kind(Oid function_oid)
{
	/* clang-format off */
	switch (function_oid)
	{
		case F_FLOAT8PL: case F_FLOAT48PL: case F_FLOAT84PL: case F_NUMERIC_ADD: case F_FLOAT4PL:
		case F_INT4PL: case F_INT8PL:
		case F_INT48PL: case F_INT84PL: case F_INT28PL: case F_INT82PL:
			return STEP_ADD;
		case F_FLOAT8MI: case F_FLOAT48MI: case F_FLOAT84MI: case F_NUMERIC_SUB: case F_INT4MI:
		case F_FLOAT4MI: case F_INT8MI: case F_INT48MI: case F_INT84MI:
			return STEP_SUBTRACT;
		case F_FLOAT8MUL: case F_FLOAT48MUL: case F_FLOAT84MUL: case F_NUMERIC_MUL: case F_FLOAT4MUL:
			return STEP_MULTIPLY;
		case F_FLOAT8DIV: case F_FLOAT48DIV: case F_FLOAT84DIV: case F_NUMERIC_DIV: case F_FLOAT4DIV:
			return STEP_DIVIDE;
		case F_DPOW: case F_POW_FLOAT8_FLOAT8: case F_POWER_FLOAT8_FLOAT8:
		case F_NUMERIC_POWER: case F_POW_NUMERIC_NUMERIC: case F_POWER_NUMERIC_NUMERIC:
			return STEP_POWER;
		case F_FLOAT8UM: case F_FLOAT4UM: case F_NUMERIC_UMINUS:
			return STEP_NEGATE;
		case F_FLOAT8ABS: case F_ABS_FLOAT8: case F_ABS_NUMERIC: case F_ABS_FLOAT4:
			return STEP_ABS;
		case F_DSQRT: case F_SQRT_FLOAT8: case F_SQRT_NUMERIC:
			return STEP_SQRT;
		case F_EXP_FLOAT8: case F_EXP_NUMERIC:
			return STEP_EXP;
		case F_LN_FLOAT8: case F_LN_NUMERIC:
			return STEP_LN;
		case F_LOG_FLOAT8: case F_LOG10_FLOAT8:
			return STEP_LOG10;
		case F_TANH:
			return STEP_TANH;
		case F_ATAN:
			return STEP_ATAN;
		case F_ACOS:
			return STEP_ACOS;
		case F_ASIN:
			return STEP_ASIN;
		case F_CBRT: case F_DCBRT:
			return STEP_CBRT;
		case F_DEGREES:
			return STEP_DEGREES;
		case F_FLOAT4_FLOAT8: case F_FLOAT4_NUMERIC:
		case F_FLOAT8_FLOAT4: case F_FLOAT8_NUMERIC: case F_FLOAT8_INT4: case F_FLOAT8_INT8:
		case F_NUMERIC_FLOAT4: case F_NUMERIC_FLOAT8: case F_NUMERIC_INT4: case F_NUMERIC_INT8:
			return STEP_CAST;
		case F_ROUND_FLOAT8: case F_ROUND_NUMERIC: case F_ROUND_NUMERIC_INT4:
		case F_INT4_FLOAT8: case F_INT4_NUMERIC: case F_INT4_INT8:
		case F_INT8_FLOAT8: case F_INT8_NUMERIC: case F_NUMERIC_NUMERIC_INT4:
		case F_INT2_FLOAT8: case F_INT2_NUMERIC: case F_INT4_FLOAT4: case F_INT8_FLOAT4:
			return STEP_ROUND;
		case F_TRUNC_FLOAT8: case F_TRUNC_NUMERIC: case F_TRUNC_NUMERIC_INT4:
			return STEP_TRUNCATE;
		case F_FLOOR_FLOAT8: case F_FLOOR_NUMERIC:
			return STEP_FLOOR;
		case F_CEIL_FLOAT8: case F_CEIL_NUMERIC: case F_CEILING_FLOAT8: case F_CEILING_NUMERIC:
			return STEP_CEILING;
		default:
			return STEP_NONE;
	}
	/* clang-format on */
}

/* Returns the step that the function of kind applies to its second argument, or STEP_NONE. */
static StepKind
commute_step_kind(StepKind kind)
{
	if (kind == STEP_SUBTRACT)
		return STEP_SUBTRACT_FROM;
	if (kind == STEP_DIVIDE)
		return STEP_RECIPROCAL;
	if (kind == STEP_POWER)
		return STEP_EXPONENTIAL;
	return kind == STEP_ADD || kind == STEP_MULTIPLY ? kind : STEP_NONE;
}

/* Adds a step that is applied before the others.  Returns false if there are too many. */
bool
function_prepend_step(StepFunction *function, StepKind kind, Expr *operand)
{
	StepSequence *steps = &function->steps;

	if (steps->count == MAX_STEPS)
		return false;
	memmove(steps->kinds + 1, steps->kinds, steps->count++ * sizeof(StepKind));
	steps->kinds[0] = kind;
	function->operands = lcons(operand, function->operands);
	return true;
}

/*
 * Returns the scale in the type modifier of a cast to numeric, or NULL if it has no constant one.
 */
static Expr *
make_scale_expr(const Expr *cast)
{
	int32 typmod = exprTypmod((const Node *) cast);

	/* The scale is the low 11 bits, in two's complement. */
	int32 scale = (((typmod - (int32) sizeof(int32)) & 0x7ff) ^ 0x400) - 0x400;

	return typmod < 0 ? NULL
					  : (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
										   Int32GetDatum(scale), false, true);
}

/* Like strip_step(), for GREATEST or LEAST. */
static bool
strip_clamp(StepFunction *function)
{
	const MinMaxExpr *clamp = (MinMaxExpr *) function->argument;

	if (list_length(clamp->args) != 2 || !arithmetic_is_supported_type(clamp->minmaxtype))
		return false;

	int side = IsA(linitial(clamp->args), Const) ? 0 : 1;
	Const *bound = list_nth(clamp->args, side);

	if (!IsA(bound, Const) || bound->constisnull ||
		!isfinite(arithmetic_convert_datum(bound->constvalue, bound->consttype)) ||
		!function_prepend_step(function, clamp->op == IS_GREATEST ? STEP_GREATEST : STEP_LEAST,
							   (Expr *) bound))
		return false;
	function->argument = list_nth(clamp->args, 1 - side);
	return true;
}

/* Moves the outermost call of function's argument into its steps, or returns false. */
static bool
strip_step(const ExprScope *scope, StepFunction *function)
{
	if (IsA(function->argument, MinMaxExpr))
		return strip_clamp(function);

	Oid function_oid;
	List *arguments = function_get_call(function->argument, &function_oid);
	StepKind kind = find_step_kind(function_oid);

	if (kind == STEP_NONE)
		return false;

	Expr *argument = linitial(arguments);
	Expr *operand = list_length(arguments) == 2 ? lsecond(arguments) : NULL;

	if (function_oid == F_NUMERIC_NUMERIC_INT4)
	{
		operand = make_scale_expr(function->argument);
		kind = operand == NULL ? STEP_NONE : kind;
	}
	else if (operand != NULL && !function_is_fixed_expr(scope, (Node *) operand))
	{
		argument = operand;
		operand = linitial(arguments);
		kind =
			function_is_fixed_expr(scope, (Node *) operand) ? commute_step_kind(kind) : STEP_NONE;
	}

	/* Arithmetic in float4 has the rounding error of a cast. */
	if (kind != STEP_NONE && operand != NULL && exprType((Node *) function->argument) == FLOAT4OID)
		function_prepend_step(function, STEP_CAST, NULL);
	if (kind == STEP_NONE || !function_prepend_step(function, kind, operand))
		return false;
	function->argument = argument;
	return true;
}

/* The result has no steps if the outermost call of expr is not one. */
StepFunction
function_decompose_expr(const ExprScope *scope, Expr *expr)
{
	StepFunction function = {.argument = expr};

	while (strip_step(scope, &function))
		;
	return function;
}

/*
 * Returns true if expr is a function of argument with the given direction, keeps NULL and NaN, and
 * does not request an exact scan.
 */
bool
function_has_direction(PlannerInfo *root, Expr *expr, const Expr *argument, int direction)
{
	StepFunction function = {.argument = expr};

	while (!equal(function.argument, argument))
		if (!strip_step(&(ExprScope){root}, &function))
			return false;
	return function_get_direction(&function, -INFINITY) == direction &&
		   function_find_clamp(&function) < 0 && !function_has_identity_step(&function) &&
		   function_get_variable_shift(&function) == NULL;
}

/* Returns true if function can map many distinct arguments to one value. */
bool
function_has_rounding_step(const StepFunction *function)
{
	for (int i = 0; i < function->steps.count; i++)
		if (function->steps.kinds[i] >= STEP_ROUND)
			return true;
	return false;
}

/* Returns the index of function's first clamp, or -1. */
int
function_find_clamp(const StepFunction *function)
{
	for (int i = 0; i < function->steps.count; i++)
		if (function->steps.kinds[i] >= STEP_GREATEST)
			return i;
	return -1;
}

/* Returns the value of a step's operand: 0 if it has none, and NaN if it is not a constant. */
double
function_get_operand(const StepFunction *function, int step_index)
{
	const Const *operand = list_nth(function->operands, step_index);

	if (operand == NULL)
		return 0;
	return IsA(operand, Const) && !operand->constisnull
			   ? arithmetic_convert_datum(operand->constvalue, operand->consttype)
			   : NAN;
}

/*
 * Returns 1 if function never decreases for arguments of at least min_argument, -1 if it never
 * increases, and 0 if neither is proven.  No step after a clamp may reverse the direction, so that
 * NaN still has the greatest result.
 */
int
function_get_direction(const StepFunction *function, double min_argument)
{
	ValueRange range = {min_argument, INFINITY};
	int clamp_index = function_find_clamp(function);
	int direction = 1;

	for (int i = 0; i < function->steps.count; i++)
	{
		int step_direction = arithmetic_apply_step(function->steps.kinds[i],
												   function_get_operand(function, i), &range);

		direction *= clamp_index >= 0 && i > clamp_index ? Max(step_direction, 0) : step_direction;
	}
	return direction;
}

static bool
is_shift(StepKind kind)
{
	return kind == STEP_ADD || kind == STEP_SUBTRACT;
}

/* Returns true if function has a step that changes nothing, such as + 0. */
bool
function_has_identity_step(const StepFunction *function)
{
	for (int i = 0; i < function->steps.count; i++)
	{
		StepKind kind = function->steps.kinds[i];

		if ((is_shift(kind) && function_get_operand(function, i) == 0) ||
			(kind == STEP_MULTIPLY && function_get_operand(function, i) == 1))
			return true;
	}
	return false;
}

/*
 * Returns the value that function adds last, if it is not known until the query runs, and otherwise
 * NULL.  Drivers send the 0 of "distance + 0" as a parameter.
 */
Expr *
function_get_variable_shift(const StepFunction *function)
{
	int last = function->steps.count - 1;

	if (last < 0 || !is_shift(function->steps.kinds[last]) || IsA(llast(function->operands), Const))
		return NULL;
	return llast(function->operands);
}
