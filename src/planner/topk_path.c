/*
 * topk_path.c
 *		Creates paths and plans for the top-k scan node.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "planner/key_match.h"
#include "planner/match.h"
#include "planner/planner.h"
#include "platform/compat.h"
#include "scan/limit.h"

/* With conditions on the key, a prefilter must have less than this fraction of their rows. */
constexpr double MAX_PREFILTER_FRACTION = 0.5;

/* Returns the bitmap input of a BitmapHeapScan, which may be below a gating Result. */
static Plan *
get_bitmap_plan(Plan *plan)
{
	for (; !IsA(plan, BitmapHeapScan); plan = outerPlan(plan))
		Assert(IsA(plan, Result));
	return outerPlan(plan);
}

/* Returns how many leading clauses include all those below security_level. */
static int
count_policy_clauses(List *clauses, Index security_level)
{
	int clause_count = 0;
	int policy_count = 0;
	ListCell *cell;

	foreach (cell, clauses)
	{
		const RestrictInfo *clause = lfirst(cell);

		if (clause->pseudoconstant)
			continue;
		clause_count++;
		if (clause->security_level < security_level)
			policy_count = clause_count;
	}
	return policy_count;
}

/* The PlanCustomPath callback.  clauses are ordered by security level, and keep that order. */
static Plan *
create_plan(PlannerInfo *root, RelOptInfo *table, CustomPath *path, List *target_list,
			List *clauses, List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	TopKPlan plan = topk_deserialize_plan(linitial(path->custom_private));

	plan.policy_clause_count = count_policy_clauses(clauses, plan.threshold_security_level);
	scan->scan.plan.targetlist = target_list;
	scan->scan.plan.qual =
		list_concat(extract_actual_clauses(clauses, false), lthird(path->custom_private));
	scan->scan.scanrelid = table->relid;
	scan->flags = path->flags;
	scan->custom_private = lappend(topk_serialize_plan(&plan), lfourth(path->custom_private));
	scan->custom_exprs = lsecond(path->custom_private);
	scan->custom_plans = children;
	if (plan.has_prefilter)
		linitial(children) = get_bitmap_plan(linitial(children));
	scan->methods = &topk_scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods topk_path_methods = {"vsearch top-k", create_plan};

bool
topk_is_own_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &topk_path_methods;
}

/*
 * Returns the cheapest bitmap path for table's filter and its join clauses with outer_relids, or
 * NULL if no index supports them.
 */
static BitmapHeapPath *
find_prefilter_path(PlannerInfo *root, RelOptInfo *table, Relids outer_relids)
{
	ListCell *cell;

	if (!compat_is_scan_enabled(table, enable_bitmapscan, PGS_BITMAPSCAN))
		return NULL;
	foreach (cell, table->pathlist)
	{
		Path *path = lfirst(cell);
		const IndexPath *scan = (IndexPath *) path;

		if (!bms_is_subset(PATH_REQ_OUTER(path), outer_relids))
			continue;
		if (IsA(path, BitmapHeapPath))
			return (BitmapHeapPath *) path;
		if (IsA(path, IndexPath) && scan->indexinfo->amhasgetbitmap && scan->indexorderbys == NIL &&
			(scan->indexclauses != NIL || scan->indexinfo->indpred != NIL))
			return create_bitmap_heap_path(root, table, path, PATH_REQ_OUTER(path), 1, 0);
	}
	return NULL;
}

/*
 * A volatile filter rules out exact scans, which would evaluate it again on the rows that the
 * search has rejected.
 */
static void
set_allowed_strategies(PlannerInfo *root, TopKPlan *plan, const RelOptInfo *table, List *clauses,
					   bool has_bitmap)
{
	bool allows_exact_scan = enable_sort && !planner_is_volatile_expression(root, (Node *) clauses);

	plan->allow_table_scan =
		allows_exact_scan && compat_is_scan_enabled(table, enable_seqscan, PGS_SEQSCAN);
	plan->allow_bitmap_scan = allows_exact_scan && has_bitmap;
	plan->force_prefilter = filter_strategy == STRATEGY_PREFILTER;
	plan->force_search = plan->force_prefilter || filter_strategy == STRATEGY_SEARCH;
	plan->force_exact = filter_strategy == STRATEGY_EXACT;
}

/* Records the filter's thresholds on key's operator in plan, and returns their custom_exprs. */
static List *
find_thresholds(const ExprScope *scope, TopKPlan *plan, IndexOptInfo *index,
				const DistanceExpr *key, List *clauses)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach (cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		ThresholdExpr threshold;

		if (plan->threshold_count == MAX_THRESHOLDS ||
			!planner_match_threshold(scope, index, clause->clause, &threshold) ||
			threshold.distance.opno != key->opno)
			continue;
		if (!restriction_is_securely_promotable(clause, index->rel))
			plan->threshold_security_level =
				Max(plan->threshold_security_level, clause->security_level);
		plan->thresholds[plan->threshold_count++] =
			(ThresholdPlan){threshold.distance.function.steps, threshold.is_upper_bound};
		exprs = list_concat(
			exprs, list_make3(threshold.distance.query, threshold.bypass, threshold.value));
		exprs = list_concat(exprs, threshold.distance.function.operands);
	}
	return exprs;
}

/*
 * Returns RestrictInfos for the upper bounds on a group's least distance.  They are not part of the
 * filter, but can end the search: a farther row only represents a group that they reject.
 */
static List *
find_group_thresholds(const ExprScope *scope, const RowConsumer *consumer, IndexOptInfo *index,
					  const DistanceExpr *key)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach (cell, consumer->group_conditions)
	{
		ThresholdExpr threshold;

		if (key->function.steps.count > 0 ||
			!planner_match_threshold(scope, index, lfirst(cell), &threshold) ||
			!threshold.is_upper_bound)
			continue;

		RestrictInfo *clause = makeNode(RestrictInfo);

		clause->clause = lfirst(cell);
		clause->security_level = scope->root->qual_security_level;
		clauses = lappend(clauses, clause);
	}
	return clauses;
}

static NullTest *
make_not_null_test(Expr *expr)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return test;
}

/* Returns true if no row with a NULL vector passes table's filter. */
static bool
rejects_null_vectors(const RelOptInfo *table, const DistanceExpr *key)
{
	List *tests =
		list_make2(make_not_null_test(key->operand), make_not_null_test(key->function.argument));

	if (function_find_clamp(&key->function) < 0)
		tests = lappend(tests, make_not_null_test(key->expr));
	return predicate_implied_by(list_make1(make_orclause(tests)), table->baserestrictinfo, false);
}

/*
 * Returns index's predicate if only join clauses imply it.  The node must then check it, because
 * rows outside the index may have other dimensions.
 */
static List *
get_unproven_predicate(const IndexOptInfo *index)
{
	return predicate_implied_by(index->indpred, index->rel->baserestrictinfo, false)
			   ? NIL
			   : index->indpred;
}

/* Returns true if index can supply the order that consumer needs, and sets *key. */
static bool
match_index(const ExprScope *scope, const RowConsumer *consumer, IndexOptInfo *index,
			DistanceExpr *key)
{
	/* After rounding, the peers of one row could be the whole table. */
	return compat_has_cost_estimator(index, vsearch_cost_estimate) && !index->hypothetical &&
		   (index->indpred == NIL || index->predOK) &&
		   planner_match_sort_key(scope, index, consumer->scan_key, key) &&
		   !(consumer->reads_peers && function_has_rounding_step(&key->function));
}

/*
 * Returns true if the prefilter bitmap is worth having beside keys.  The index finds the rows of a
 * key faster than a bitmap does.
 */
static bool
is_prefilter_useful(const BitmapHeapPath *bitmap, const KeyConditions *keys)
{
	Cost unused;
	Selectivity selectivity;

	if (keys->terms == NIL || filter_strategy != STRATEGY_AUTO)
		return true;
	cost_bitmap_tree_node(bitmap->bitmapqual, &unused, &selectivity);
	return selectivity < MAX_PREFILTER_FRACTION * keys->selectivity;
}

/* Returns a path without costs, or NULL if join is given and supplies no key. */
static CustomPath *
create_path(const ExprScope *scope, const RowConsumer *consumer, IndexOptInfo *index,
			const DistanceExpr *key, BitmapHeapPath *bitmap, const JoinInput *join)
{
	PlannerInfo *root = scope->root;
	PathKey *sort_key = consumer->scan_key;
	RelOptInfo *table = index->rel;
	ParamPathInfo *parameters = get_baserel_parampathinfo(root, table, scope->outer_relids);
	List *clauses = list_concat_copy(table->baserestrictinfo,
									 parameters != NULL ? parameters->ppi_clauses : NIL);
	KeyConditions keys = planner_match_keys(scope, index, clauses, join);
	double row_count = clamp_row_est((parameters != NULL ? parameters->ppi_rows : table->rows) *
									 keys.source_selectivity);

	if (join != NULL && keys.source == NULL)
		return NULL;
	if (bitmap != NULL && !is_prefilter_useful(bitmap, &keys))
		bitmap = NULL;

	SubplanPrefilter subplan = {};

	if (bitmap == NULL && keys.terms == NIL && filter_strategy != STRATEGY_SEARCH &&
		compat_is_scan_enabled(table, enable_bitmapscan, PGS_BITMAPSCAN))
	{
		subplan = subplan_create_prefilter(root, table);
		bitmap = subplan.path;
	}

	CustomPath *path = makeNode(CustomPath);
	TopKPlan plan = {.index_oid = index->indexoid,
					 .distance_function = get_opcode(key->opno),
					 .order = key->order,
					 .rejects_null_vectors = (key->order.nulls_first || consumer->needs_fallback) &&
											 rejects_null_vectors(table, key),
					 .has_prefilter = bitmap != NULL,
					 .has_key_source = keys.source != NULL,
					 .estimates = planner_estimate_table(root, index, &keys, row_count, bitmap),
					 .min_distance = key->min_distance};
	List *exprs = list_concat(
		list_make5(key->operand, key->query, key->expr, function_get_variable_shift(&key->function),
				   subplan.values),
		find_thresholds(scope, &plan, index, key,
						list_concat(find_group_thresholds(scope, consumer, index, key), clauses)));

	exprs = list_concat(exprs, keys.values);
	set_allowed_strategies(root, &plan, table, clauses, bitmap != NULL);
	path->path.pathtype = T_CustomScan;
	path->path.parent = table;
	path->path.pathtarget = table->reltarget;
	path->path.param_info = parameters;
	path->path.rows = row_count;
	plan.estimates.filter_distance_count = plan.threshold_count;
	if (subplan.path != NULL)
	{
		plan.value_selectivity = subplan.value_selectivity;
		plan.other_selectivity =
			fmin(plan.estimates.filter_selectivity / subplan.clause_selectivity, 1);
	}

	/* TimescaleDB puts a chunk's cheapest path in a parallel append without checking this. */
	path->path.parallel_safe = table->consider_parallel && is_parallel_safe(root, (Node *) exprs) &&
							   (keys.source == NULL || keys.source->parallel_safe);
	path->path.pathkeys = list_make1(sort_key);
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION | (parameters != NULL ? SCAN_ORDERS_JOIN : 0);
	path->custom_paths = bitmap == NULL ? NIL : list_make1(bitmap);
	if (keys.source != NULL)
		path->custom_paths = lappend(path->custom_paths, keys.source);
	path->custom_private =
		list_make4(topk_serialize_plan(&plan), exprs, get_unproven_predicate(index), keys.terms);
	path->methods = &topk_path_methods;
	return path;
}

/*
 * The node reads only the heap.  An extension that keeps some of a relation's rows elsewhere
 * must replace PostgreSQL's own scan paths, so one that remains shows that the heap has them all.
 */
static bool
has_heap_scan_path(const RelOptInfo *table)
{
	ListCell *cell;

	foreach (cell, table->pathlist)
	{
		const Path *path = lfirst(cell);

		if (path->pathtype == T_SeqScan || IsA(path, IndexPath) || IsA(path, BitmapHeapPath))
			return true;
	}
	return false;
}

/*
 * Returns a path for each index of table that can supply the order that consumer needs.
 * outer_relids is NULL, or a relation with at most one row, whose columns the paths may use.
 *
 * If join is not NULL, its inner relation is each path's key source.  The paths then omit rows that
 * join would reject, and are valid only as its outer input.
 */
List *
topk_create_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *table,
				  Relids outer_relids, const JoinInput *join)
{
	const ExprScope scope = {root, outer_relids};
	BitmapHeapPath *bitmap = NULL;
	List *paths = NIL;
	ListCell *cell;

	if (!eligibility_allows_topk(root, consumer, table) || !has_heap_scan_path(table))
		return NIL;
	if (filter_strategy != STRATEGY_SEARCH)
		bitmap = find_prefilter_path(root, table, outer_relids);

	/* add_path() frees dominated paths other than index paths, so keep a copy. */
	if (bitmap != NULL)
		bitmap = memcpy(palloc(sizeof(BitmapHeapPath)), bitmap, sizeof(BitmapHeapPath));
	foreach (cell, table->indexlist)
	{
		DistanceExpr key;
		CustomPath *path = match_index(&scope, consumer, lfirst(cell), &key)
							   ? create_path(&scope, consumer, lfirst(cell), &key, bitmap, join)
							   : NULL;

		if (path == NULL)
			continue;
		planner_cost_topk_path(root, consumer, path);
		paths = lappend(paths, path);
	}
	return paths;
}

void
topk_add_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *table)
{
	List *paths = topk_create_paths(root, consumer, table, NULL, NULL);
	ListCell *cell;

	if (paths == NIL)
		return;

	/* PostgreSQL assumes that a query which sorts a subquery's rows reads all of them. */
	if (consumer->limit_root != NULL && root->tuple_fraction == 0)
		root->tuple_fraction = planner_estimate_page_size(consumer->limit_root);
	planner_add_distance_costs(root, llast(paths));
	foreach (cell, paths)
		add_path(table, lfirst(cell));
}

void
topk_define_settings(void)
{
	static const struct config_enum_entry strategies[] = {
		{"auto", STRATEGY_AUTO},   {"search", STRATEGY_SEARCH}, {"prefilter", STRATEGY_PREFILTER},
		{"exact", STRATEGY_EXACT}, {"off", STRATEGY_OFF},		{NULL}};

	DefineCustomEnumVariable("vsearch.filter_strategy",
							 "Forces a strategy for finding the nearest rows that pass a filter.",
							 "\"off\" plans a plain index scan.", &filter_strategy, STRATEGY_AUTO,
							 strategies, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}
