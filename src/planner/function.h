/*
 * function.h
 *		Decomposes an expression into arithmetic steps that are applied to one varying argument.
 */
#ifndef VSEARCH_PLANNER_FUNCTION_H
#define VSEARCH_PLANNER_FUNCTION_H

#include "nodes/pathnodes.h"

#include "topk/plan.h"

/* Where an expression is evaluated. */
typedef struct ExprScope
{
	PlannerInfo *root;
	Relids outer_relids; /* the relations whose columns are parameters there */
} ExprScope;

typedef struct StepFunction
{
	Expr *argument;
	StepSequence steps;
	List *operands; /* for each step, a fixed expression or NULL */
} StepFunction;

extern bool function_is_fixed_expr(const ExprScope *scope, Node *expr);
extern List *function_get_call(const Expr *expr, Oid *function_oid);
extern StepFunction function_decompose_expr(const ExprScope *scope, Expr *expr);
extern bool function_prepend_step(StepFunction *function, StepKind kind, Expr *operand);
extern int function_get_direction(const StepFunction *function, double min_argument);
extern bool function_has_direction(PlannerInfo *root, Expr *expr, const Expr *argument,
								   int direction);
extern bool function_has_identity_step(const StepFunction *function);
extern Expr *function_get_variable_shift(const StepFunction *function);
extern bool function_has_rounding_step(const StepFunction *function);
extern int function_find_clamp(const StepFunction *function);
extern double function_get_operand(const StepFunction *function, int step_index);

#endif
