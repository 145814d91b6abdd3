/*
 * explain.c
 *		Adds the top-k node's properties to EXPLAIN.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "platform/compat.h"
#include "topk/state.h"

static void
explain_order(const TopKScanState *scan, List *ancestors, ExplainState *explain)
{
	CustomScan *plan = (CustomScan *) scan->base.ss.ps.plan;
	NullOrdering order = scan->plan.order;
	List *context = set_deparse_context_plan(explain->deparse_cxt, &plan->scan.plan, ancestors);
	char *key = deparse_expression(list_nth(plan->custom_exprs, TOPK_EXPR_SORT_KEY), context,
								   explain->verbose, false);

	ExplainPropertyText("Index Name", get_rel_name(scan->plan.index_oid), explain);
	ExplainPropertyText("Order By",
						psprintf("%s%s%s", key, order.nan_first ? " DESC" : "",
								 order.nan_first && !order.nulls_first ? " NULLS LAST" : ""),
						explain);
}

/* Prints the list of those names[i] for which counts[i] is not zero. */
static void
explain_events(const char *label, const char *const *names, const uint64 *counts, int name_count,
			   ExplainState *explain)
{
	List *events = NIL;

	for (int i = 0; i < name_count; i++)
		if (counts[i] > 0)
			events = lappend(events, (void *) names[i]);
	ExplainPropertyList(label, events, explain);
}

/* Prints count as an average over loops, as PostgreSQL does.  The text format omits a zero. */
static void
explain_count(const char *label, uint64 count, double loops, ExplainState *explain)
{
	if (count > 0 || explain->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyFloat(label, NULL, (double) count / loops, 0, explain);
}

void
topk_explain_node(const TopKScanState *scan, const TopKInstrumentation *counts, List *ancestors,
				  ExplainState *explain)
{
	static const char *const strategy_names[] = {"search", "prefilter", "compare listed rows",
												 "scan table"};
	static const char *const stop_names[] = {"enough rows", "threshold", "no more rows"};
	uint64 strategy_counts[] = {counts->search_count, counts->prefilter_count,
								counts->bitmap_scan_count, counts->table_scan_count};
	double loops = 0;

	static_assert(lengthof(stop_names) == TOPK_STOP_REASON_COUNT);
	explain_order(scan, ancestors, explain);
	for (int i = 0; i < TOPK_STOP_REASON_COUNT; i++)
		loops += (double) counts->stop_counts[i];
	if (!explain->analyze || loops == 0)
		return;

	explain_events("Strategy", strategy_names, strategy_counts, lengthof(strategy_names), explain);
	if (counts->target_recall > 0)
		ExplainPropertyFloat("Target Recall", NULL, counts->target_recall, 3, explain);
	explain_count("ef_search", (uint64) counts->max_ef, 1, explain);
	if (key_count_columns(scan->index) > 0)
		explain_count("Key Groups", counts->group_count, loops, explain);
	explain_count("Nodes Read", counts->read_count, loops, explain);
	ExplainPropertyFloat("Rechecks", NULL, (double) counts->recheck_count / loops, 0, explain);
	explain_count("Rows Removed by Prefilter", counts->prefilter_removed_count, loops, explain);
	explain_count("Rows Compared", counts->compared_count, loops, explain);
	explain_events("Stopped By", stop_names, counts->stop_counts, TOPK_STOP_REASON_COUNT, explain);
}
