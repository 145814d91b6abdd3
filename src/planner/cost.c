/*
 * cost.c
 *		Estimates the cost of a plain index scan, and prohibits every other use of the index.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "engine/open_index.h"
#include "planner/key_match.h"
#include "planner/planner.h"
#include "platform/compat.h"

/* Far above what enable_seqscan = off adds, yet finite, so that costs can be subtracted. */
constexpr Cost PROHIBITIVE_COST = 1e30;

/* Returns true if path supplies the order that consumer needs, and may approximate. */
static bool
is_knn_scan(PlannerInfo *root, const RowConsumer *consumer, const IndexPath *path)
{
	return list_length(path->indexorderbys) == 1 &&
		   planner_has_first_key(&path->path, consumer->scan_key) &&
		   !expression_returns_set((Node *) linitial_node(OpExpr, path->indexorderbys)) &&
		   eligibility_allows_approximation(root, consumer, path->path.parent);
}

static Cost
estimate_search_cost(PlannerInfo *root, const IndexPath *path)
{
	IndexOptInfo *info = path->indexinfo;
	KeyConditions keys = planner_match_keys(&(ExprScope){root, PATH_REQ_OUTER(&path->path)}, info,
											get_quals_from_indexclauses(path->indexclauses), NULL);
	TableEstimates estimates = planner_estimate_table(root, info, &keys, info->rel->rows, NULL);
	double depth = root->limit_tuples > 0 ? root->limit_tuples : DEFAULT_SCAN_K;

	return planner_cost_index_search(info->indexoid, &estimates, depth).search_cost;
}

/* Returns true if path is a plain scan of a vsearch index. */
bool
planner_is_index_scan_path(const Path *path)
{
	return IsA(path, IndexPath) &&
		   compat_has_cost_estimator(((const IndexPath *) path)->indexinfo, vsearch_cost_estimate);
}

bool
planner_has_vector_index(const RelOptInfo *table)
{
	ListCell *cell;

	foreach (cell, table->indexlist)
		if (compat_has_cost_estimator(lfirst_node(IndexOptInfo, cell), vsearch_cost_estimate))
			return true;
	return false;
}

/* The amcostestimate callback.  A plain scan is usable only where the top-k node is not. */
void
vsearch_cost_estimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
					  Cost *total_cost, Selectivity *selectivity, double *correlation,
					  double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	RowConsumer consumer = eligibility_find_consumer(root);
	Cost read_cost = OPERATOR_CALLS_PER_READ * cpu_operator_cost;
	Cost full_scan_cost = index->tuples * (cpu_index_tuple_cost + cpu_operator_cost);

	/* The fraction of the table's rows that the index holds; less than 1 for a partial index. */
	*selectivity = index->rel->tuples > 0 ? Min(index->tuples / index->rel->tuples, 1) : 1;
	*correlation = 0;
	*pages = index->pages;

	if (!is_knn_scan(root, &consumer, path) || eligibility_allows_topk(root, &consumer, index->rel))
	{
		*startup_cost = *total_cost = PROHIBITIVE_COST;
		compat_disable_path(&path->path);
		return;
	}
	*startup_cost = Min(estimate_search_cost(root, path), full_scan_cost);
	*total_cost = *startup_cost + index->tuples * read_cost;
}
