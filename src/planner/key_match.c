/*
 * key_match.c
 *		Recognizes conditions that limit a key column to values which are fixed for a scan.
 *
 * A clause is matched to terms whose disjunction it implies.  The clause itself remains in the
 * filter, so the terms may allow more rows than it does.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "planner/key_match.h"
#include "platform/compat.h"

/* The elements of an array that is not constant, as PostgreSQL assumes. */
constexpr double DEFAULT_ARRAY_LENGTH = 10;

typedef struct KeyColumn
{
	const ExprScope *scope;
	IndexOptInfo *index;
	int column;
} KeyColumn;

typedef struct MatchedTerm
{
	KeyTerm term;
	Expr *value;
} MatchedTerm;

static List *
make_term(const KeyColumn *key, KeyTermKind kind, Oid type, void *value)
{
	MatchedTerm *matched = palloc(sizeof(MatchedTerm));

	*matched = (MatchedTerm){{kind, key->column, type}, value};
	return list_make1(matched);
}

static bool
is_key_operand(const KeyColumn *key, void *expr)
{
	return match_index_to_operand(expr, key->column + 1, key->index);
}

/* All deterministic collations have the same equality. */
static bool
is_collation_compatible(const KeyColumn *key, Oid collation)
{
	Oid column_collation = key->index->indexcollations[key->column + 1];

	return !OidIsValid(column_collation) || column_collation == collation ||
		   (OidIsValid(collation) && get_collation_isdeterministic(collation) &&
			get_collation_isdeterministic(column_collation));
}

/* Returns the term of kind for "operand opno value", or NIL if that is no equality of the key. */
static List *
match_comparison(const KeyColumn *key, KeyTermKind kind, Oid opno, Oid collation, Node *operand,
				 Node *value)
{
	Oid left_type;
	Oid right_type;

	if (!is_key_operand(key, operand) || !function_is_fixed_expr(key->scope, value) ||
		get_op_opfamily_strategy(opno, key->index->opfamily[key->column + 1]) !=
			KEY_EQUAL_STRATEGY ||
		!is_collation_compatible(key, collation))
		return NIL;
	op_input_types(opno, &left_type, &right_type);
	return make_term(key, kind, right_type, value);
}

/* Like match_comparison(), with the key on either side of test. */
static List *
match_operator(const KeyColumn *key, KeyTermKind kind, const OpExpr *test)
{
	List *terms;

	if (list_length(test->args) != 2)
		return NIL;
	terms = match_comparison(key, kind, test->opno, test->inputcollid, linitial(test->args),
							 lsecond(test->args));
	return terms != NIL ? terms
						: match_comparison(key, kind, get_commutator(test->opno), test->inputcollid,
										   lsecond(test->args), linitial(test->args));
}

/* Returns the term for a test of operand against the boolean constant value or NULL, or NIL. */
static List *
match_constant(const KeyColumn *key, void *operand, bool value, bool is_null)
{
	if (!is_key_operand(key, operand))
		return NIL;
	return make_term(key, KEY_TERM_NOT_DISTINCT, BOOLOID, makeBoolConst(value, is_null));
}

static List *
match_boolean_test(const KeyColumn *key, const BooleanTest *test)
{
	BoolTestType type = test->booltesttype;
	List *terms = NIL;

	if (type == IS_TRUE || type == IS_NOT_FALSE)
		terms = match_constant(key, test->arg, true, false);
	else if (type == IS_FALSE || type == IS_NOT_TRUE)
		terms = match_constant(key, test->arg, false, false);
	if (type == IS_NOT_TRUE || type == IS_NOT_FALSE || type == IS_UNKNOWN)
		terms = list_concat(terms, match_constant(key, test->arg, false, true));
	return terms;
}

/* Returns the term for a clause that implies "key IN (subquery)", or NIL. */
static List *
match_subplan(const KeyColumn *key, Expr *clause)
{
	SubPlan *subplan = subplan_find_hashed(key->scope->root, clause);

	for (int column = 1; subplan != NULL && column <= list_length(subplan->paramIds); column++)
	{
		const OpExpr *test = subplan_get_column_test(subplan, column);
		List *terms = test != NULL ? match_operator(key, KEY_TERM_IN_SUBPLAN, test) : NIL;

		if (terms == NIL)
			continue;
		((MatchedTerm *) linitial(terms))->term.plan_column = column;
		((MatchedTerm *) linitial(terms))->value = subplan_make_reference(clause, subplan);
		return terms;
	}
	return NIL;
}

static List *match_clause(const KeyColumn *key, Expr *clause);

/* An alternative that does not depend on the row, as in "$1 IS NULL OR key = $1", is a bypass. */
static List *
match_disjunction(const KeyColumn *key, const List *alternatives) /* NOLINT(misc-no-recursion) */
{
	List *terms = NIL;
	bool has_key_term = false;
	ListCell *cell;

	foreach (cell, alternatives)
	{
		bool is_fixed = function_is_fixed_expr(key->scope, lfirst(cell));
		List *matched = is_fixed ? make_term(key, KEY_TERM_BYPASS, BOOLOID, lfirst(cell))
								 : match_clause(key, lfirst(cell));

		if (matched == NIL)
			return NIL;
		terms = list_concat(terms, matched);
		has_key_term |= !is_fixed;
	}
	return has_key_term ? terms : NIL;
}

/* A fixed operand ends the matching, because it may guard the computation of a later value. */
static List *
match_conjunction(const KeyColumn *key, const List *operands) /* NOLINT(misc-no-recursion) */
{
	List *terms = NIL;
	ListCell *cell;

	foreach (cell, operands)
	{
		if (function_is_fixed_expr(key->scope, lfirst(cell)) ||
			(terms = match_clause(key, lfirst(cell))) != NIL)
			break;
	}
	return terms;
}

static List *
match_boolean_expr(const KeyColumn *key, const BoolExpr *expr) /* NOLINT(misc-no-recursion) */
{
	if (expr->boolop == OR_EXPR)
		return match_disjunction(key, expr->args);
	if (expr->boolop == AND_EXPR)
		return match_conjunction(key, expr->args);
	if (IsA(linitial(expr->args), DistinctExpr))
		return match_operator(key, KEY_TERM_NOT_DISTINCT, linitial(expr->args));
	return match_constant(key, linitial(expr->args), false, false);
}

/* Returns the MatchedTerms of which one is true if clause is, or NIL. */
static List *
match_clause(const KeyColumn *key, Expr *clause) /* NOLINT(misc-no-recursion) */
{
	const ScalarArrayOpExpr *array_test = (ScalarArrayOpExpr *) clause;
	const NullTest *null_test = (NullTest *) clause;

	check_stack_depth();
	if (is_key_operand(key, clause))
		return match_constant(key, clause, true, false);
	switch (nodeTag(clause))
	{
		case T_OpExpr:
			return match_operator(key, KEY_TERM_EQUAL, (OpExpr *) clause);
		case T_ScalarArrayOpExpr:
			return array_test->useOr
					   ? match_comparison(key, KEY_TERM_EQUAL_ANY, array_test->opno,
										  array_test->inputcollid, linitial(array_test->args),
										  lsecond(array_test->args))
					   : NIL;
		case T_NullTest:
			return null_test->nulltesttype == IS_NULL && !null_test->argisrow
					   ? match_constant(key, null_test->arg, false, true)
					   : NIL;
		case T_BooleanTest:
			return match_boolean_test(key, (BooleanTest *) clause);
		case T_BoolExpr:
			return match_boolean_expr(key, (BoolExpr *) clause);
		case T_SubPlan:
		case T_AlternativeSubPlan:
			return match_subplan(key, clause);
		default:
			return NIL;
	}
}

static double
estimate_value_count(PlannerInfo *root, const MatchedTerm *matched)
{
	const Const *array = (Const *) matched->value;

	if (matched->term.kind == KEY_TERM_IN_SUBPLAN)
		return planner_subplan_get_plan(root, subplan_find_hashed(root, matched->value))->plan_rows;
	if (matched->term.kind != KEY_TERM_EQUAL_ANY)
		return matched->term.kind != KEY_TERM_BYPASS;
	if (IsA(matched->value, ArrayExpr))
		return list_length(((const ArrayExpr *) matched->value)->elements);
	if (!IsA(array, Const) || array->constisnull)
		return DEFAULT_ARRAY_LENGTH;

	const ArrayType *values = DatumGetArrayTypeP(array->constvalue);

	return ArrayGetNItems(ARR_NDIM(values), ARR_DIMS(values));
}

/*
 * Appends the terms of clause for key to conditions.  Returns their number of values, or infinity.
 */
static double
add_condition(KeyConditions *conditions, const KeyColumn *key, const RestrictInfo *clause)
{
	List *terms = match_clause(key, clause->clause);
	double value_count = 0;
	ListCell *cell;

	foreach (cell, terms)
	{
		MatchedTerm *matched = lfirst(cell);

		matched->term.is_last = matched == llast(terms);
		conditions->terms = lappend(conditions->terms, topk_serialize_key_term(matched->term));
		conditions->values = lappend(conditions->values, matched->value);
		value_count += estimate_value_count(key->scope->root, matched);
	}
	return terms != NIL ? value_count : INFINITY;
}

/*
 * If a clause of join equates a key column with an expression of the inner relation, makes that
 * relation the key source, and adds its term to conditions.  value_counts is as below.
 */
static void
add_join_condition(KeyConditions *conditions, PlannerInfo *root, IndexOptInfo *index,
				   const JoinInput *join, double *value_counts)
{
	const ExprScope scope = {root, join->inner->relids};
	ListCell *cell;

	foreach (cell, join->extra->restrictlist)
		for (int column = 0; column < index->nkeycolumns - 1; column++)
		{
			RestrictInfo *clause = lfirst(cell);
			List *terms = IsA(clause->clause, OpExpr) &&
								  restriction_is_securely_promotable(clause, index->rel)
							  ? match_operator(&(KeyColumn){&scope, index, column},
											   KEY_TERM_IN_SOURCE, (OpExpr *) clause->clause)
							  : NIL;

			if (terms == NIL || value_counts[column] <= 1)
				continue;

			MatchedTerm *matched = linitial(terms);
			PathTarget *target = create_empty_pathtarget();
			List *key_exprs =
				list_make1(list_nth_node(TargetEntry, index->indextlist, column + 1)->expr);

			matched->term.is_last = true;
			matched->term.plan_column = 1;
			conditions->terms = lappend(conditions->terms, topk_serialize_key_term(matched->term));
			conditions->values = lappend(conditions->values, NULL);
			add_column_to_pathtarget(target, matched->value, 0);
			conditions->source =
				(Path *) create_projection_path(root, join->inner, join->inner->cheapest_total_path,
												set_pathtarget_cost_width(root, target));

			double key_count = planner_estimate_distinct_count(root, index, key_exprs);

			value_counts[column] =
				fmin(fmin(value_counts[column], key_count),
					 estimate_num_groups(root, target->exprs, join->inner->rows, NULL, NULL));
			conditions->source_selectivity = value_counts[column] / key_count;
			return;
		}
}

/* value_counts has the number of values that each key column may have, or infinity. */
static double
estimate_group_count(PlannerInfo *root, const IndexOptInfo *index, const double *value_counts,
					 double selectivity)
{
	List *unrestricted_exprs = NIL;
	double group_count = 1;

	for (int column = 0; column < index->nkeycolumns - 1; column++)
		if (isfinite(value_counts[column]))
			group_count *= value_counts[column];
		else
			unrestricted_exprs =
				lappend(unrestricted_exprs,
						list_nth_node(TargetEntry, index->indextlist, column + 1)->expr);
	if (unrestricted_exprs != NIL)
		group_count *= planner_estimate_distinct_count(root, index, unrestricted_exprs);
	return clamp_row_est(fmin(group_count, index->tuples * selectivity));
}

/*
 * Returns the conditions on index's key columns among the RestrictInfos in clauses.  As for any
 * index, a clause is used only if it may run before the table's row security policies.  join is
 * NULL, or an inner join or semijoin that has the table as its outer relation.
 */
KeyConditions
planner_match_keys(const ExprScope *scope, IndexOptInfo *index, List *clauses,
				   const JoinInput *join)
{
	KeyConditions conditions = {.selectivity = 1, .source_selectivity = 1};
	List *matched_clauses = NIL;
	double value_counts[MAX_KEY_COLUMNS];
	ListCell *cell;

	if (index->nkeycolumns == 1)
		return conditions;
	for (int column = 0; column < MAX_KEY_COLUMNS; column++)
		value_counts[column] = INFINITY;
	foreach (cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		if (clause->pseudoconstant || !restriction_is_securely_promotable(clause, index->rel))
			continue;
		for (int column = 0; column < index->nkeycolumns - 1; column++)
		{
			double value_count =
				add_condition(&conditions, &(KeyColumn){scope, index, column}, clause);

			if (isfinite(value_count))
				matched_clauses = list_append_unique_ptr(matched_clauses, clause);
			value_counts[column] = fmin(value_counts[column], value_count);
		}
	}
	if (join != NULL)
		add_join_condition(&conditions, scope->root, index, join, value_counts);
	conditions.selectivity =
		fmax(conditions.source_selectivity * clauselist_selectivity(scope->root, matched_clauses,
																	(int) index->rel->relid,
																	JOIN_INNER, NULL),
			 1 / clamp_row_est(index->tuples));
	conditions.group_count =
		estimate_group_count(scope->root, index, value_counts, conditions.selectivity);
	return conditions;
}

/* Returns true if one of clauses is a condition on a key column of a vsearch index of table. */
bool
planner_has_key_condition(const ExprScope *scope, const RelOptInfo *table, List *clauses)
{
	ListCell *cell;

	foreach (cell, table->indexlist)
		if (compat_has_cost_estimator(lfirst_node(IndexOptInfo, cell), vsearch_cost_estimate) &&
			planner_match_keys(scope, lfirst(cell), clauses, NULL).terms != NIL)
			return true;
	return false;
}
