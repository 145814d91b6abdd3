/*
 * sort_key.c
 *		Avoids computing a distance that the query sorts by but does not select.
 *
 * An ORDER BY expression is always in the plan's target list, selected or not.  When the index
 * supplies the order, nothing uses its value, yet computing it detoasts every returned vector,
 * which can take longer than the search.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "planner/planner.h"

static bool
is_vsearch_scan(const Path *path)
{
	return topk_is_own_path(path) || planner_is_index_scan_path(path);
}

/* Returns a copy of target in which the column whose sortgroupref is reference is NULL. */
static PathTarget *
replace_column_with_null(PathTarget *target, Index reference)
{
	PathTarget *result = copy_pathtarget(target);
	ListCell *cell;

	foreach (cell, result->exprs)
		if (get_pathtarget_sortgroupref(result, foreach_current_index(cell)) == reference)
			lfirst(cell) = makeNullConst(exprType(lfirst(cell)), -1, InvalidOid);
	return result;
}

/*
 * Replaces the sort key with NULL if limit directly reads a vsearch scan.  WITH TIES compares
 * keys, and so keeps it.
 */
static void
omit_sort_key(LimitPath *limit, Index reference)
{
	ProjectionPath *projection;

	if (limit->limitOption == LIMIT_OPTION_WITH_TIES || !IsA(limit->subpath, ProjectionPath) ||
		!is_vsearch_scan(((ProjectionPath *) limit->subpath)->subpath))
		return;

	/* Other paths may share the projection. */
	projection = makeNode(ProjectionPath);
	*projection = *(ProjectionPath *) limit->subpath;
	projection->path.pathtarget = replace_column_with_null(projection->path.pathtarget, reference);
	limit->subpath = &projection->path;
	limit->path.pathtarget = projection->path.pathtarget;
}

void
sort_key_omit_unselected(PlannerInfo *root, RelOptInfo *final)
{
	TargetEntry *key;
	ListCell *cell;

	if (list_length(root->parse->sortClause) != 1)
		return;
	key = get_sortgroupclause_tle(linitial(root->parse->sortClause), root->parse->targetList);
	foreach (cell, final->pathlist)
		if (key->resjunk && IsA(lfirst(cell), LimitPath))
			omit_sort_key(lfirst(cell), key->ressortgroupref);
}
