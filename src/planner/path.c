/*
 * path.c
 *		Utilities for pathkeys, and for the paths above an approximate scan.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "planner/planner.h"
#include "platform/compat.h"

/* Returns an expression that key sorts by. */
Expr *
planner_get_key_expr(const PathKey *key)
{
	return linitial_node(EquivalenceMember, key->pk_eclass->ec_members)->em_expr;
}

/* Returns true if key sorts numbers by their usual order, or by its reverse. */
bool
planner_has_default_ordering(const PathKey *key)
{
	Oid type = exprType((Node *) planner_get_key_expr(key));

	return arithmetic_is_supported_type(type) &&
		   key->pk_opfamily == lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/*
 * Translates root's newest equivalence class for every partition and UNION ALL member.  PostgreSQL
 * does that as it sizes them, which may be over.  It translates the classes in eclass_indexes.
 */
static void
add_child_members(PlannerInfo *root)
{
	const EquivalenceClass *eclass = llast(root->eq_classes);
	ListCell *cell;

	foreach (cell, root->append_rel_list)
	{
		AppendRelInfo *append = lfirst(cell);
		RelOptInfo *parent = root->simple_rel_array[append->parent_relid];
		RelOptInfo *child = root->simple_rel_array[append->child_relid];

		if (child == NULL || !bms_is_subset(child->top_parent_relids, eclass->ec_relids))
			continue;

		Bitmapset *all_indexes = parent->eclass_indexes;

		parent->eclass_indexes = bms_make_singleton(list_length(root->eq_classes) - 1);
		add_child_rel_equivalences(root, append, parent, child);
		parent->eclass_indexes = all_indexes;
	}
}

/*
 * Returns the key that sorts by the number expr, descending if NaN is first.  Returns NULL if there
 * can be none.
 */
PathKey *
planner_make_key(PlannerInfo *root, Expr *expr, NullOrdering order)
{
	Oid type = exprType((Node *) expr);
	int eclass_count = list_length(root->eq_classes);

	if (!arithmetic_is_supported_type(type) || contain_volatile_functions((Node *) expr) ||
		expression_returns_set((Node *) expr))
		return NULL;

	const TypeCacheEntry *operators =
		lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
	EquivalenceClass *eclass =
		compat_get_sort_eclass(root, expr, get_mergejoin_opfamilies(operators->eq_opr), type);

	if (eclass->ec_has_const)
		return NULL;
	if (list_length(root->eq_classes) > eclass_count)
		add_child_members(root);
	return make_canonical_pathkey(root, eclass, operators->btree_opf,
								  order.nan_first ? COMPAT_DESCENDING : COMPAT_ASCENDING,
								  order.nulls_first);
}

/* Returns the placement of NaN and NULL in the order of key. */
NullOrdering
planner_get_null_ordering(const PathKey *key)
{
	return (NullOrdering){compat_is_descending(key), key->pk_nulls_first};
}

bool
planner_has_first_key(const Path *path, const PathKey *key)
{
	return path->pathkeys != NIL && linitial(path->pathkeys) == key;
}

bool
planner_is_join_path(const Path *path)
{
	return IsA(path, NestPath) || IsA(path, HashPath) || IsA(path, MergePath);
}

/*
 * Returns true if root's query reads no subquery, which cannot be in a plan twice, no work table of
 * a recursive query, which allows only one reader, and no table that is foreign or has children.
 */
bool
planner_reads_only_tables(const PlannerInfo *root)
{
	for (int relid = -1; (relid = bms_next_member(root->all_baserels, relid)) >= 0;)
	{
		const RangeTblEntry *entry = root->simple_rte_array[relid];

		if (entry->rtekind == RTE_SUBQUERY || entry->self_reference || entry->inh ||
			root->simple_rel_array[relid]->fdwroutine != NULL)
			return false;
	}
	return true;
}

/* Returns the relation that joins all tables of root's query, once that has paths. */
RelOptInfo *
planner_find_joined_rel(PlannerInfo *root)
{
	ListCell *cell;
	int relid;

	if (bms_get_singleton_member(root->all_baserels, &relid))
		return root->simple_rel_array[relid];
	foreach (cell, root->join_rel_list)
		if (bms_is_subset(root->all_baserels, lfirst_node(RelOptInfo, cell)->relids))
			return lfirst(cell);
	elog(ERROR, "could not find the join of all relations");
}

/* Returns a custom path with the rows, order and costs of input. */
CustomPath *
planner_create_wrapper_path(Path *input, const CustomPathMethods *methods)
{
	CustomPath *path = makeNode(CustomPath);

	Assert(input->param_info == NULL);
	path->path = *input;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(input);
	path->methods = methods;
	return path;
}

/* Returns the plan of a wrapper path.  Its scan tuple is a row of its first child. */
CustomScan *
planner_create_wrapper_plan(const CustomPath *path, List *target_list, List *children,
							const CustomScanMethods *methods)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = target_list;
	scan->flags = path->flags;
	scan->custom_plans = children;
	scan->custom_scan_tlist = copyObject(((Plan *) linitial(children))->targetlist);
	scan->methods = methods;
	return scan;
}
