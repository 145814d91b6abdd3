/*
 * eligibility.c
 *		Decides whether a query may receive approximate results.
 *
 * An approximate scan omits rows.  That is acceptable only if a LIMIT takes the first rows in
 * the scan's order, and omitting a row changes nothing but which rows those are.  Each function
 * here accepts the constructs for which that is known to hold, and rejects all others.
 * scan/limit.c then checks that the chosen plan does consume the rows in order.
 *
 * The order that the LIMIT needs is traced from the query's result, through its windows and its
 * grouping, to the scan.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "planner/planner.h"
#include "platform/compat.h"
#include "scan/limit.h"

int filter_strategy = STRATEGY_AUTO;

/*
 * Returns true if root's query, or a subquery in its FROM clause that has been planned, reads a
 * table with a vsearch index.  The hooks do nothing else for other queries.
 */
bool
eligibility_has_vector_index(const PlannerInfo *root) /* NOLINT(misc-no-recursion) */
{
	for (int relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		const RelOptInfo *rel = root->simple_rel_array[relid];

		if (rel != NULL && (planner_has_vector_index(rel) ||
							(rel->subroot != NULL && eligibility_has_vector_index(rel->subroot))))
			return true;
	}
	return false;
}

/* The planner computes min(x) as ORDER BY x LIMIT 1, in a subquery that it marks only by name. */
static bool
is_min_aggregate(const PlannerInfo *root)
{
	if (root->parent_root == NULL || !root->parent_root->parse->hasAggs ||
		root->processed_tlist == NIL)
		return false;

	const TargetEntry *target = linitial(root->processed_tlist);

	return target->resname != NULL && strcmp(target->resname, "agg_target") == 0;
}

static bool
is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

static bool
is_plain_select(const Query *query)
{
	return query->commandType == CMD_SELECT && query->setOperations == NULL;
}

/*
 * Returns true if parent, one of whose subqueries is being planned, returns every row of that
 * subquery in the subquery's order.  Sublinks and CTEs fail here, because they are planned
 * before their parent has any relations.
 */
static bool
passes_subquery_rows(const PlannerInfo *parent)
{
	const Query *query = parent->parse;
	const RelOptInfo *subquery;
	int relid;

	if (!bms_get_singleton_member(parent->all_baserels, &relid))
		return false;
	subquery = parent->simple_rel_array[relid];
	return subquery->rtekind == RTE_SUBQUERY && !parent->simple_rte_array[relid]->inh &&
		   subquery->baserestrictinfo == NIL && is_plain_select(query) && !is_grouped(query) &&
		   query->sortClause == NIL && query->distinctClause == NIL &&
		   (!query->hasWindowFuncs || window_only_numbers_rows(parent)) && !query->hasTargetSRFs;
}

/*
 * Returns true if an outer, semi or anti join tests for the presence of table's rows.  An
 * omitted row could then create or alter a result row.
 */
static bool
is_inner_side_of_special_join(const PlannerInfo *root, const RelOptInfo *table)
{
	Relids relids = IS_OTHER_REL(table) ? table->top_parent_relids : table->relids;
	ListCell *cell;

	foreach (cell, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (bms_overlap(relids, join->syn_righthand) ||
			(join->jointype == JOIN_FULL && bms_overlap(relids, join->syn_lefthand)))
			return true;
	}
	return false;
}

/*
 * Returns true if each group of root's query comes from one row of table.  Omitting a row then
 * omits whole groups, and changes no aggregate of the others.
 */
static bool
is_grouped_by_primary_key(PlannerInfo *root, const RelOptInfo *table)
{
	int relid =
		bms_singleton_member(IS_OTHER_REL(table) ? table->top_parent_relids : table->relids);
	const RangeTblEntry *entry = planner_rt_fetch(relid, root);
	List *constraints = NIL;

	return entry->rtekind == RTE_RELATION &&
		   (!entry->inh || entry->relkind == RELKIND_PARTITIONED_TABLE) &&
		   check_functional_grouping(
			   entry->relid, relid, 0,
			   get_sortgrouplist_exprs(root->parse->groupClause, root->processed_tlist),
			   &constraints);
}

/* Returns true if consumer accepts a scan of table, in order of its scan_key, that omits rows. */
bool
eligibility_allows_approximation(PlannerInfo *root, const RowConsumer *consumer,
								 const RelOptInfo *table)
{
	return consumer->scan_key != NULL && !is_inner_side_of_special_join(root, table) &&
		   (consumer->grouping != GROUPING_SORTED || !root->parse->hasAggs ||
			is_grouped_by_primary_key(root, table));
}

/* Finds what takes the first rows of root's query, if that has no sort of its own. */
static RowConsumer
find_direct_consumer(PlannerInfo *root)
{
	for (; !scan_limit_is_present(root->parse->limitCount); root = root->parent_root)
	{
		if (root->parent_root == NULL)
			return (RowConsumer){.is_client = approximate_without_limit};
		if (!passes_subquery_rows(root->parent_root))
			return (RowConsumer){};
	}
	return (RowConsumer){.limit_root = root};
}

/* Returns true if query has a clause that applies to its rows before an outer query sorts them. */
static bool
is_optimization_fence(const Query *query)
{
	return query->limitOffset != NULL || query->limitCount != NULL || query->rowMarks != NIL;
}

/* Finds the LIMIT of an outer query that sorts the rows of root, which is in its FROM clause. */
static RowConsumer
find_sorting_consumer(PlannerInfo *root) /* NOLINT(misc-no-recursion) */
{
	PlannerInfo *parent = root->parent_root;
	const RelOptInfo *subquery = parent == NULL ? NULL : subquery_find_current_rel(parent);

	if (subquery == NULL || is_optimization_fence(root->parse))
		return (RowConsumer){};

	RowConsumer outer = eligibility_find_consumer(parent);

	if (outer.limit_root == NULL || outer.needs_fallback ||
		!eligibility_allows_approximation(parent, &outer, subquery))
		return (RowConsumer){};
	return (RowConsumer){.limit_root = outer.limit_root,
						 .reads_peers = outer.reads_peers,
						 .group_conditions = subquery_translate_conditions(subquery, root),
						 .result_key =
							 subquery_translate_key(parent, subquery, root, outer.scan_key)};
}

static PathKey *
get_first_key(const List *pathkeys)
{
	return pathkeys == NIL ? NULL : linitial(pathkeys);
}

/* Returns the consumer of root's query, traced as far as its DISTINCT ON. */
static RowConsumer
find_result_consumer(PlannerInfo *root) /* NOLINT(misc-no-recursion) */
{
	RowConsumer consumer = find_direct_consumer(root);
	PathKey *own_key = get_first_key(root->sort_pathkeys);

	if (consumer.limit_root != NULL || consumer.is_client)
	{
		/* Without ORDER BY, a LIMIT takes the rows in the order of the window. */
		consumer.result_key =
			own_key == NULL && !consumer.is_client ? get_first_key(root->window_pathkeys) : own_key;
		return consumer;
	}
	consumer = find_sorting_consumer(root);
	if (consumer.result_key != NULL && !is_grouped(root->parse) &&
		group_trace_distinct(root, &consumer))
		return consumer;

	/* A condition that was not pushed down could reject most rows, and would not end the search. */
	if (consumer.group_conditions != NIL ||
		(own_key != consumer.result_key && (own_key != NULL || root->parse->distinctClause != NIL)))
		return (RowConsumer){};
	return consumer;
}

/* DISTINCT ON only constant keys returns the one nearest row of all, as min() does. */
static bool
is_distinct_on_constants(const PlannerInfo *root)
{
	return root->parse->distinctClause != NIL && root->distinct_pathkeys == NIL;
}

/*
 * Returns what takes the first rows of root's query.  This can add equivalence classes, so call it
 * only for a query that has a vsearch index.
 */
RowConsumer
eligibility_find_consumer(PlannerInfo *root) /* NOLINT(misc-no-recursion) */
{
	if (!is_plain_select(root->parse) || is_min_aggregate(root) || is_distinct_on_constants(root))
		return (RowConsumer){};

	RowConsumer consumer = find_result_consumer(root);

	if (consumer.grouping == GROUPING_DISTINCT_ON)
		return consumer;
	consumer.group_key = consumer.result_key;
	if (consumer.result_key != NULL && root->parse->hasWindowFuncs &&
		!window_only_numbers_rows(root))
		consumer.group_key = window_trace_order(root, &consumer);
	consumer.scan_key = consumer.group_key;
	if (consumer.group_key != NULL && is_grouped(root->parse))
		consumer.scan_key = group_trace_aggregate(root, &consumer);
	return consumer.scan_key != NULL ? consumer : (RowConsumer){};
}

static bool
is_heap_table(Oid oid)
{
	Relation table = table_open(oid, NoLock);
	bool result = table->rd_tableam == GetHeapamTableAmRoutine();

	table_close(table, NoLock);
	return result;
}

/* Returns true if the top-k node can scan table.  Plain index scans are then prohibited. */
bool
eligibility_allows_topk(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *table)
{
	const RangeTblEntry *entry = planner_rt_fetch(table->relid, root);

	return compat_is_scan_enabled(table, enable_indexscan, PGS_INDEXSCAN) &&
		   filter_strategy != STRATEGY_OFF && !entry->inh && entry->tablesample == NULL &&
		   bms_is_empty(table->lateral_relids) && !IS_DUMMY_REL(table) &&
		   eligibility_allows_approximation(root, consumer, table) && is_heap_table(entry->relid);
}
