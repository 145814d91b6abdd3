/*
 * subplan.c
 *		Recognizes "column IN (subquery)" in a filter, and builds a prefilter for it.
 *
 * PostgreSQL does not turn the subquery of a row security policy into a join, nor one below an OR.
 * If it does not depend on the row, it becomes a hashed SubPlan, which no index scan can use.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "planner/planner.h"
#include "platform/compat.h"

/*
 * Returns the hashed subplan that is equivalent to clause, if it can run twice, and otherwise NULL.
 * An EXISTS has that as its last alternative.
 */
SubPlan *
subplan_find_hashed(PlannerInfo *root, Expr *clause)
{
	SubPlan *subplan = IsA(clause, AlternativeSubPlan)
						   ? llast(((AlternativeSubPlan *) clause)->subplans)
						   : (SubPlan *) clause;

	return IsA(subplan, SubPlan) && subplan->useHashTable &&
				   !planner_is_volatile_expression(root, (Node *) subplan)
			   ? subplan
			   : NULL;
}

/*
 * Returns the test of the hashed subplan whose right operand is its output column, counted from 1,
 * or NULL if that column is converted first.
 */
OpExpr *
subplan_get_column_test(const SubPlan *subplan, int column)
{
	OpExpr *test =
		list_nth_node(OpExpr, make_ands_implicit((Expr *) subplan->testexpr), column - 1);
	const Param *value = lsecond(test->args);

	if (IsA(value, RelabelType))
		value = (const Param *) ((const RelabelType *) value)->arg;
	return IsA(value, Param) && value->paramkind == PARAM_EXEC &&
				   value->paramid == list_nth_int(subplan->paramIds, column - 1)
			   ? test
			   : NULL;
}

/*
 * Returns an expression for subplan, which shares its plan with clause.  The planner discards the
 * plan of an alternative unless some AlternativeSubPlan chooses it.
 */
Expr *
subplan_make_reference(const Expr *clause, SubPlan *subplan)
{
	if (!IsA(clause, AlternativeSubPlan))
		return (Expr *) subplan;

	AlternativeSubPlan *reference = makeNode(AlternativeSubPlan);

	reference->subplans = list_make1(subplan);
	return (Expr *) reference;
}

/* Returns "operand = ANY (ARRAY(subquery))" for the test of the first column of clause's subplan.
 */
static ScalarArrayOpExpr *
make_array_test(const Expr *clause, const SubPlan *hashed, OpExpr *test)
{
	SubPlan *array = memcpy(palloc(sizeof(SubPlan)), hashed, sizeof(SubPlan));
	ScalarArrayOpExpr *array_test = makeNode(ScalarArrayOpExpr);

	array->subLinkType = ARRAY_SUBLINK;
	array->testexpr = NULL;
	array->paramIds = NIL;
	array->useHashTable = false;
	array_test->opno = test->opno;
	array_test->opfuncid = get_opcode(test->opno);
	array_test->useOr = true;
	array_test->inputcollid = test->inputcollid;
	array_test->args = list_make2(linitial(test->args), subplan_make_reference(clause, array));
	array_test->location = -1;
	return array_test;
}

/* Returns an index of table that can look up an array of values for test, or NULL. */
static IndexOptInfo *
find_array_index(const RelOptInfo *table, const OpExpr *test)
{
	ListCell *cell;

	foreach (cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index->amhasgetbitmap && !index->hypothetical && index->indpred == NIL &&
			match_index_to_operand(linitial(test->args), 0, index) &&
			op_in_opfamily(test->opno, index->opfamily[0]) &&
			(!OidIsValid(index->indexcollations[0]) ||
			 index->indexcollations[0] == test->inputcollid))
			return index;
	}
	return NULL;
}

static BitmapHeapPath *
create_array_path(PlannerInfo *root, IndexOptInfo *index, ScalarArrayOpExpr *array_test)
{
	IndexClause *clause = makeNode(IndexClause);

	clause->rinfo = make_simple_restrictinfo(root, (Expr *) array_test);
	clause->indexquals = list_make1(clause->rinfo);

	IndexPath *scan = create_index_path(root, index, list_make1(clause), NIL, NIL, NIL,
										ForwardScanDirection, false, NULL, 1, false);

	return create_bitmap_heap_path(root, index->rel, &scan->path, NULL, 1, 0);
}

/* Returns a prefilter for the first hashed subplan in table's filter that an index supports. */
SubplanPrefilter
subplan_create_prefilter(PlannerInfo *root, RelOptInfo *table)
{
	ListCell *cell;

	foreach (cell, table->baserestrictinfo)
	{
		RestrictInfo *clause = lfirst(cell);
		const SubPlan *subplan = subplan_find_hashed(root, clause->clause);
		OpExpr *test = subplan != NULL ? subplan_get_column_test(subplan, 1) : NULL;
		IndexOptInfo *index = test != NULL ? find_array_index(table, test) : NULL;

		if (index == NULL || !restriction_is_securely_promotable(clause, table) ||
			!OidIsValid(get_array_type(subplan->firstColType)) ||
			type_is_array_domain(subplan->firstColType))
			continue;

		ScalarArrayOpExpr *array_test = make_array_test(clause->clause, subplan, test);

		return (SubplanPrefilter){
			create_array_path(root, index, array_test), lsecond(array_test->args),
			1 / planner_estimate_distinct_count(root, index, list_make1(linitial(test->args))),
			clause_selectivity(root, (Node *) clause, 0, JOIN_INNER, NULL)};
	}
	return (SubplanPrefilter){};
}
