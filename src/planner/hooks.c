/*
 * hooks.c
 *		The planner hooks, which add and adjust paths at each stage of planning.
 *
 * The library need not be preloaded: opening a vsearch index loads it, and that precedes every
 * hook that is used here.  planner_hook would miss a session's first query.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "planner/planner.h"
#include "topk/fallback.h"
#include "topk/first_row.h"
#include "topk/retry.h"

static set_rel_pathlist_hook_type next_scan_hook;
static set_join_pathlist_hook_type next_join_hook;
static create_upper_paths_hook_type next_upper_hook;

/* The paths are added before the next hook runs, so that it can replace them like any heap scan. */
static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	if (rel->subroot != NULL ? eligibility_has_vector_index(rel->subroot)
							 : planner_has_vector_index(rel))
	{
		RowConsumer consumer = eligibility_find_consumer(root);

		if (rel->subroot != NULL)
			subquery_add_ordered_paths(root, &consumer, rel);
		else
			topk_add_paths(root, &consumer, rel);
	}
	if (next_scan_hook != NULL)
		next_scan_hook(root, rel, relid, entry);
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *result, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	if (next_join_hook != NULL)
		next_join_hook(root, result, outer, inner, type, extra);
	if (!eligibility_has_vector_index(root))
		return;

	RowConsumer consumer = eligibility_find_consumer(root);

	if (consumer.scan_key == NULL)
		return;
	join_add_ordered_paths(root, &consumer, &(JoinInput){result, outer, inner, type, extra});
	retry_save_joins(root, &consumer, result);
}

static void
finish_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *final)
{
	if (consumer->grouping == GROUPING_DISTINCT_ON)
		group_add_distinct_paths(root, consumer, final);

	/* This does not look below a retry node. */
	sort_key_omit_unselected(root, final);
	retry_insert_paths(root, consumer, final);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				void *extra)
{
	if (next_upper_hook != NULL)
		next_upper_hook(root, stage, input, output, extra);
	if (IS_OTHER_REL(output) || !eligibility_has_vector_index(root))
		return;

	RowConsumer consumer = eligibility_find_consumer(root);

	if (consumer.scan_key == NULL)
		return;
	if (stage == UPPERREL_GROUP_AGG)
		group_add_aggregate_paths(root, &consumer, input, output);
	else if (stage == UPPERREL_WINDOW)
		window_set_rank_order(root, &consumer, output);
	else if (stage == UPPERREL_ORDERED)
		retry_choose_first_page_path(&consumer, output);
	else if (stage == UPPERREL_FINAL)
		finish_paths(root, &consumer, output);
}

void
planner_install_hooks(void)
{
	topk_define_settings();
	RegisterCustomScanMethods(&topk_scan_methods);
	RegisterCustomScanMethods(&retry_scan_methods);
	RegisterCustomScanMethods(&first_row_scan_methods);
	RegisterCustomScanMethods(&fallback_scan_methods);
	next_scan_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_scan_paths;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
}
