/*
 * match.c
 *		Recognizes a distance inside a monotonic function, such as the similarity 1 - distance.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "planner/match.h"
#include "planner/planner.h"
#include "platform/compat.h"

static Oid
get_btree_family(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* Returns "library:symbol" for a function that is written in C, and otherwise "". */
static const char *
get_function_symbol(Oid function_oid)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_oid));
	const char *symbol = "";
	bool is_null;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function_oid);
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId)
		symbol = psprintf(
			"%s:%s",
			TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_probin, &is_null)),
			TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null)));
	ReleaseSysCache(tuple);
	return symbol;
}

/* Returns true if function_oid is pgvector's inner_product(), and negated_oid is its negation. */
static bool
is_inner_product(Oid function_oid, Oid negated_oid)
{
	static const char *const symbols[][2] = {
		{"inner_product", "vector_negative_inner_product"},
		{"halfvec_inner_product", "halfvec_negative_inner_product"},
		{"sparsevec_inner_product", "sparsevec_negative_inner_product"}};
	const char *function = get_function_symbol(function_oid);
	const char *separator = strrchr(function, ':');

	for (size_t i = 0; i < lengthof(symbols) && separator != NULL; i++)
		if (strcmp(separator + 1, symbols[i][0]) == 0)
			return strcmp(get_function_symbol(negated_oid),
						  psprintf("%.*s:%s", (int) (separator - function), function,
								   symbols[i][1])) == 0;
	return false;
}

/*
 * Returns the operator of index whose value function_oid computes, with the indexed value as its
 * argument number side, or InvalidOid.  Sets *is_negated if the function computes its negation.
 */
static Oid
find_function_operator(const IndexOptInfo *index, Oid function_oid, int side, bool *is_negated)
{
	CatCList *members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(index->opfamily[0]));
	Oid result = InvalidOid;

	for (int i = 0; i < members->n_members && !OidIsValid(result); i++)
	{
		Oid opno = ((Form_pg_amop) GETSTRUCT(&members->members[i]->tuple))->amopopr;
		Oid operator_function = get_opcode(side == 0 ? opno : get_commutator(opno));

		*is_negated = operator_function != function_oid;
		if (OidIsValid(operator_function) &&
			(!*is_negated || is_inner_product(function_oid, operator_function)))
			result = opno;
	}
	ReleaseSysCacheList(members);
	return result;
}

/* Returns the least value of the ordering operator opno of index. */
static double
get_min_distance(const IndexOptInfo *index, Oid opno)
{
	HeapTuple tuple = SearchSysCache3(AMOPOPID, ObjectIdGetDatum(opno), CharGetDatum(AMOP_ORDER),
									  ObjectIdGetDatum(index->opfamily[0]));
	Metric metric;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", opno);

	bool is_known =
		metric_find_by_strategy(((Form_pg_amop) GETSTRUCT(tuple))->amopstrategy, &metric);

	ReleaseSysCache(tuple);
	return is_known && !metric_ranks_by_dot(metric) ? 0 : -INFINITY;
}

/* Returns true if expr is a function of index's distance from a fixed query vector. */
static bool
match_distance(const ExprScope *scope, IndexOptInfo *index, Expr *expr, DistanceExpr *distance)
{
	*distance = (DistanceExpr){.expr = expr, .function = function_decompose_expr(scope, expr)};

	const Expr *call = distance->function.argument;
	Oid function_oid;
	List *arguments = function_get_call(call, &function_oid);
	bool is_negated = false;

	if (list_length(arguments) != 2)
		return false;

	int side = match_index_to_operand(linitial(arguments), 0, index) ? 0 : 1;

	distance->operand = list_nth(arguments, side);
	distance->query = list_nth(arguments, 1 - side);
	if ((side == 1 && !match_index_to_operand((Node *) distance->operand, 0, index)) ||
		!function_is_fixed_expr(scope, (Node *) distance->query))
		return false;
	if (IsA(call, FuncExpr))
		distance->opno = find_function_operator(index, function_oid, side, &is_negated);
	else
		distance->opno = side == 0 ? ((const OpExpr *) call)->opno
								   : get_commutator(((const OpExpr *) call)->opno);
	if (get_op_opfamily_sortfamily(distance->opno, index->opfamily[0]) !=
			get_btree_family(FLOAT8OID) ||
		(is_negated && !function_prepend_step(&distance->function, STEP_NEGATE, NULL)))
		return false;
	distance->min_distance = get_min_distance(index, distance->opno);
	return true;
}

/*
 * Sets distance->order for key.  LEAST gives a NULL distance the greatest result, and GREATEST the
 * least.  Returns false if NULL then comes before the nearest rows and NaN does not.
 */
static bool
set_null_ordering(DistanceExpr *distance, const PathKey *key)
{
	int clamp_index = function_find_clamp(&distance->function);

	distance->order = planner_get_null_ordering(key);
	if (clamp_index >= 0)
		distance->order.nulls_first = (distance->function.steps.kinds[clamp_index] == STEP_LEAST) ==
									  distance->order.nan_first;
	return distance->order.nan_first || !distance->order.nulls_first;
}

/*
 * Returns true if rows in order of index's distance are in order of key, apart from NULL and NaN
 * in a descending key.  "distance + 0" is not matched, because it is the documented way to request
 * an exact scan.
 */
bool
planner_match_sort_key(const ExprScope *scope, IndexOptInfo *index, const PathKey *key,
					   DistanceExpr *distance_expr)
{
	Relids relids = bms_union(index->rel->relids, scope->outer_relids);
	bool is_descending = compat_is_descending(key);
	List *columns = index->rel->reltarget->exprs;

	if (key->pk_eclass->ec_has_volatile)
		return false;
	for (int relid = -1; (relid = bms_next_member(scope->outer_relids, relid)) >= 0;)
		columns = list_concat_copy(columns, find_base_rel(scope->root, relid)->reltarget->exprs);

	const EquivalenceMember *member =
		find_computable_ec_member(scope->root, key->pk_eclass, columns, relids, false);

	return member != NULL && match_distance(scope, index, member->em_expr, distance_expr) &&
		   planner_has_default_ordering(key) && set_null_ordering(distance_expr, key) &&
		   !function_has_identity_step(&distance_expr->function) &&
		   function_get_direction(&distance_expr->function, distance_expr->min_distance) ==
			   (is_descending ? -1 : 1);
}

/* Returns 1 if test is a numerical < or <=, -1 if it is > or >=, and otherwise 0. */
static int
get_comparison_direction(const OpExpr *test)
{
	if (list_length(test->args) != 2 ||
		!arithmetic_is_supported_type(exprType(linitial(test->args))) ||
		!arithmetic_is_supported_type(exprType(lsecond(test->args))))
		return 0;

	int strategy =
		get_op_opfamily_strategy(test->opno, get_btree_family(exprType(linitial(test->args))));

	if (strategy == BTLessStrategyNumber || strategy == BTLessEqualStrategyNumber)
		return 1;
	return strategy == BTGreaterStrategyNumber || strategy == BTGreaterEqualStrategyNumber ? -1 : 0;
}

/*
 * If condition is "fixed OR test", or a CASE that selects between test and a fixed value, sets
 * *bypass to the fixed condition under which test does not apply, and returns test.  Otherwise
 * returns condition.  Applications write an optional threshold in these ways.
 */
static Expr *
strip_bypass(const ExprScope *scope, Expr *condition, Expr **bypass)
{
	List *fixed_terms = NIL;
	List *tests = NIL;
	ListCell *cell;

	if (is_orclause(condition))
	{
		foreach (cell, ((BoolExpr *) condition)->args)
			if (function_is_fixed_expr(scope, lfirst(cell)))
				fixed_terms = lappend(fixed_terms, lfirst(cell));
			else
				tests = lappend(tests, lfirst(cell));
		if (list_length(tests) != 1)
			return condition;
		*bypass =
			list_length(fixed_terms) == 1 ? linitial(fixed_terms) : make_orclause(fixed_terms);
		return linitial(tests);
	}

	const CaseExpr *choice = (CaseExpr *) condition;

	if (!IsA(condition, CaseExpr) || choice->arg != NULL || list_length(choice->args) != 1)
		return condition;

	const CaseWhen *branch = linitial(choice->args);
	BooleanTest *is_selected = makeNode(BooleanTest);
	bool has_fixed_result = function_is_fixed_expr(scope, (Node *) branch->result);

	if (!function_is_fixed_expr(scope, (Node *) branch->expr))
		return condition;
	is_selected->arg = branch->expr;
	is_selected->booltesttype = has_fixed_result ? IS_TRUE : IS_NOT_TRUE;
	is_selected->location = -1;
	*bypass = (Expr *) is_selected;
	return has_fixed_result ? choice->defresult : branch->result;
}

/*
 * Returns true if condition may bound index's distance from above.  If its function has a
 * parameter, only the executor can tell whether it does.
 */
bool
planner_match_threshold(const ExprScope *scope, IndexOptInfo *index, Expr *condition,
						ThresholdExpr *threshold)
{
	DistanceExpr *distance = &threshold->distance;

	*threshold = (ThresholdExpr){};

	const OpExpr *test = (OpExpr *) strip_bypass(scope, condition, &threshold->bypass);
	int direction = IsA(test, OpExpr) ? get_comparison_direction(test) : 0;

	for (int side = 0; side < 2 && direction != 0; side++, direction = -direction)
	{
		threshold->value = list_nth(test->args, 1 - side);
		threshold->is_upper_bound = direction > 0;
		if (match_distance(scope, index, list_nth(test->args, side), distance) &&
			function_get_direction(&distance->function, distance->min_distance) != -direction &&
			function_is_fixed_expr(scope, (Node *) threshold->value))
			return true;
	}
	return false;
}
