/*
 * query.c
 *		Opens an index for a query, and connects the engine's search to a ReorderState.
 */
#include "postgres.h"

#include "pgstat.h"
#include "tcop/pquery.h"
#include "utils/snapmgr.h"

#include "am/dimensions.h"
#include "am/monitor.h"
#include "am/query.h"

/*
 * Usually NULL.  The executor has no way to pass it from a SQL function to the scans that it runs.
 */
static ScanInstrumentation *active_instrumentation;

/* Calls may nest.  The caller must call query_clear_instrumentation(), also after an error. */
void
query_set_instrumentation(ScanInstrumentation *instrumentation)
{
	instrumentation->outer = active_instrumentation;
	active_instrumentation = instrumentation;
}

void
query_clear_instrumentation(const ScanInstrumentation *instrumentation)
{
	Assert(active_instrumentation == instrumentation);
	active_instrumentation = instrumentation->outer;
}

/*
 * Open the index and read the query vector, without starting the search.  query must not be
 * moved until query_close_index().
 *
 * recheck.snapshot must be an MVCC snapshot: heap TIDs are queued without pins on their index
 * pages, so VACUUM may make them available to new rows.
 */
void
query_open_index(IndexQuery *query, RecheckState recheck, NullOrdering null_ordering,
				 const ScanLimit *limit)
{
	OpenIndex *open_index = &query->open_index;
	ScanKey order_by = recheck.order_by;

	Assert(IsMVCCSnapshot(recheck.snapshot));
	pgstat_count_index_scan(recheck.index);
	engine_open_index(open_index,
					  (IndexFile){.index = recheck.index, .snapshot = recheck.snapshot});
	if (scan_limit_requires_exact(limit))
		options_force_target_recall(&open_index->options, 1);
	query->limit = scan_limit_count_rows(limit);
	query->page_size = scan_limit_get_page_size(limit);
	query->retry = limit->retry;
	query->vector = NULL;
	if (order_by != NULL && !(order_by->sk_flags & SK_ISNULL))
		query->vector = dimensions_read_query(open_index, recheck.heap, order_by->sk_argument);
	if (!engine_has_dimensions(open_index))
		query->vector = NULL;

	query->recheck = recheck;
	query->source = NULL;
	query->stats = (SearchStats){};
	reorder_begin_scan(&query->reorder, &open_index->storage.file, &query->recheck, null_ordering);
	query->is_open = true;
}

/*
 * Restrict query to the groups that filter allows.  Required if the index has key columns.  The
 * query may still return rows that filter does not allow.
 */
void
query_select_groups(IndexQuery *query, const KeyFilter *filter)
{
	Assert(query->is_open && query->source == NULL);
	query->groups = group_selection_create(&query->open_index, filter);
	if (!query->groups.is_restricted)
		return;
	query->reorder.add_special_rows = group_source_add_special_rows;
	query->reorder.special_row_arg = &query->groups;
}

/* Return true if query is one that the active ScanInstrumentation measures. */
static bool
is_instrumented(const IndexQuery *query)
{
	return active_instrumentation != NULL && active_instrumentation->portal == ActivePortal &&
		   query->vector != NULL &&
		   list_member_oid(active_instrumentation->index_oids,
						   RelationGetRelid(query->recheck.index)) &&
		   vector_is_equal(engine_make_vector(&query->open_index, query->vector),
						   active_instrumentation->query);
}

/* Create the candidate source, sized for rank_count rows, or for DEFAULT_SCAN_K if that is 0. */
void
query_begin_search(IndexQuery *query, uint64 rank_count)
{
	OpenIndex *open_index = &query->open_index;
	SearchParameters parameters = open_index->options.search;

	Assert(query->is_open);
	parameters.limit = rank_count;
	monitor_load_factors(query->recheck.index, &parameters);
	if (is_instrumented(query))
	{
		ScanInstrumentation *instrumentation = active_instrumentation;

		parameters.stats = instrumentation->collect_stats ? &query->stats : NULL;
		parameters.leave_one_out = instrumentation->leave_one_out;
		parameters.duplicates = instrumentation->duplicates;
		parameters.force_heap_rerank = instrumentation->force_heap_rerank;
		instrumentation->max_initial_ef =
			Max(instrumentation->max_initial_ef,
				open_index->engine->estimate_search(open_index, (double) rank_count).ef);
	}
	query->source = file_has_keys(&open_index->storage.file)
						? group_source_create(open_index, &query->groups, query->vector, parameters)
						: open_index->engine->create_source(open_index, query->vector, parameters);
	query->reorder.source = query->source;
}

/*
 * After the last row, tell the retry node if any rows were skipped.  The result of a search
 * within a distance threshold is approximate anyway, so a search that reached its threshold is
 * not repeated.
 */
void
query_report_exhausted(const IndexQuery *query)
{
	if (query->retry != NULL && query->reorder.has_skipped_rows &&
		!query->reorder.reached_threshold)
		query->retry->has_skipped_rows = true;
}

/* Release the resources of query.  This does nothing if it is not open. */
void
query_close_index(IndexQuery *query)
{
	if (!query->is_open)
		return;
	if (query->vector != NULL && !is_instrumented(query))
		monitor_record_query(query);
	reorder_end_scan(&query->reorder);
	recheck_free_state(&query->recheck);
	if (active_instrumentation != NULL)
	{
		active_instrumentation->stats.read_count += query->stats.read_count;
		active_instrumentation->stats.distance_count += query->stats.distance_count;
	}
	engine_close_index(&query->open_index);
	query->is_open = false;
}
