/*
 * match.h
 *		Finds an index's distance in a sort key, and in conditions.
 */
#ifndef VSEARCH_PLANNER_MATCH_H
#define VSEARCH_PLANNER_MATCH_H

#include "planner/function.h"

/* An expression that is a function of the distance operand <op> query. */
typedef struct DistanceExpr
{
	Expr *expr;
	StepFunction function;
	Expr *operand;
	Expr *query;
	Oid opno;			 /* with the operand on its left */
	double min_distance; /* the least value of that operator */
	NullOrdering order;	 /* for a sort key, the placement of the distances NULL and NaN */
} DistanceExpr;

/* A condition that compares a function of the distance with a fixed value. */
typedef struct ThresholdExpr
{
	DistanceExpr distance;
	bool is_upper_bound; /* on the function */
	Expr *value;
	Expr *bypass; /* a fixed condition under which the comparison does not apply, or NULL */
} ThresholdExpr;

extern bool planner_match_sort_key(const ExprScope *scope, IndexOptInfo *index, const PathKey *key,
								   DistanceExpr *distance_expr);
extern bool planner_match_threshold(const ExprScope *scope, IndexOptInfo *index, Expr *condition,
									ThresholdExpr *threshold);

#endif
