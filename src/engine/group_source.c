/*
 * group_source.c
 *		Produces the candidates of the selected groups of an index with key columns.
 *
 * Each large group has its own search, which covers as many ranks as the whole query needs.  The
 * nearest rows of several groups are among the nearest of each, so they meet the target recall too.
 * All rows of the other groups become candidates at once.
 */
#include "postgres.h"

#include "engine/group_selection.h"
#include "page/key_directory.h"

/* The least share of the memory limit that a search gets.  Further groups are scanned. */
constexpr size_t MIN_SEARCH_BYTES = (size_t) 256 * 1024;

typedef struct GroupSource
{
	CandidateSource base;
	OpenIndex *open_index;
	const GroupSelection *selection;
	const float *query; /* NULL if the rows have no order */

	/* The first search_count groups are searched, and the others scanned. */
	size_t search_count;
	CandidateSource **searches;
	CandidateSource *scanner; /* created on first use */
	size_t next_scanned_index;
} GroupSource;

/* The SpecialRowCallback.  Queues the selected groups' rows of the NaN or NULL posting. */
void
group_source_add_special_rows(const void *selection, ReorderState *reorder,
							  const Candidate *posting)
{
	const GroupSelection *selected = selection;
	Candidate row = *posting;
	MemberCursor cursor;

	row.posting_id = INVALID_RECORD_ID;
	for (size_t i = 0; i < selected->group_count; i++)
	{
		member_cursor_open(&cursor, key_directory_get_special_kind(posting->posting_id),
						   selected->groups[i].id);
		for (uint64 member; member_cursor_get_next(reorder->file, &cursor, &member);)
		{
			row.heap_tid = member_get_tid(reorder->file, member);
			reorder_add_scanned_candidate(reorder, NULL, &row);
		}
	}
}

/* Makes the engine access the group at index, or the whole index if that is out of range. */
static void
select_group(GroupSource *source, size_t index)
{
	source->open_index->storage.file.group =
		index < source->selection->group_count ? source->selection->groups[index] : (KeyGroup){};
}

/* Returns a source for the group that is selected. */
static CandidateSource *
create_partial_source(const GroupSource *source)
{
	SearchParameters parameters = source->base.parameters;

	parameters.partial_source_count = (int) Max(source->search_count, 1);
	return source->open_index->engine->create_source(source->open_index, source->query, parameters);
}

static void
run_search(GroupSource *source, size_t index, ReorderState *reorder, uint64 rank)
{
	CandidateSource **search = &source->searches[index];

	select_group(source, index);
	if (*search == NULL)
		*search = create_partial_source(source);
	(*search)->parameters.limit = source->base.parameters.limit;
	(*search)->produce_candidates(*search, reorder, rank);
	candidate_queue_limit_memory(&reorder->queue, reorder->file);
}

static void
scan_groups(GroupSource *source, ReorderState *reorder)
{
	while (source->next_scanned_index < source->selection->group_count)
	{
		select_group(source, source->next_scanned_index++);
		if (source->scanner == NULL)
			source->scanner = create_partial_source(source);
		source->scanner->parameters.limit = source->base.parameters.limit;
		source->scanner->scan_group(source->scanner, reorder);
	}
}

/* For a scan without an order, reads one group after another until there is a candidate. */
static void
add_next_unordered_rows(GroupSource *source, ReorderState *reorder, uint64 rank)
{
	while (reorder_is_empty(reorder) && source->next_scanned_index < source->selection->group_count)
	{
		select_group(source, source->next_scanned_index);
		if (source->scanner == NULL)
			source->scanner = create_partial_source(source);
		source->scanner->produce_candidates(source->scanner, reorder, rank);
		if (source->scanner->is_exhaustive)
		{
			pfree(source->scanner);
			source->scanner = NULL;
			source->next_scanned_index++;
		}
	}
}

/* Sets the counts of source from those of its parts.  Returns true if all rows are candidates. */
static bool
update_progress(GroupSource *source)
{
	CandidateSource *base = &source->base;
	bool is_exhaustive = source->next_scanned_index == source->selection->group_count;

	base->read_count = source->scanner != NULL ? source->scanner->read_count : 0;
	for (size_t i = 0; i < source->search_count; i++)
	{
		base->read_count += source->searches[i]->read_count;
		base->ef = fmax(base->ef, source->searches[i]->ef);
		is_exhaustive &= source->searches[i]->is_exhaustive;
	}
	if (base->measure_query != NULL)
	{
		base->k = source->searches[0]->k;
		base->difficulty = source->searches[0]->difficulty;
	}
	return is_exhaustive;
}

/* See CandidateSource.  A search that leaves the queue empty has produced all rows of its group. */
static void
produce_candidates(CandidateSource *base, ReorderState *reorder, uint64 rank)
{
	GroupSource *source = (GroupSource *) base;

	for (size_t i = 0; i < source->search_count; i++)
		run_search(source, i, reorder, rank);
	if (source->query != NULL)
		scan_groups(source, reorder);
	else
		add_next_unordered_rows(source, reorder, rank);
	select_group(source, SIZE_MAX);
	reorder->is_exhaustive = update_progress(source);
	if (reorder_is_empty(reorder))
		reorder_add_special_postings(reorder);
}

/* See CandidateSource.  The query has one group, which is searched. */
static bool
measure_query(CandidateSource *base, double tail_ratio, QuerySampleResult *result)
{
	GroupSource *source = (GroupSource *) base;
	CandidateSource *search = source->searches[0];

	select_group(source, 0);
	return search->measure_query(search, tail_ratio, result);
}

/* Returns how many of the selection's groups are cheaper to search than to scan. */
static size_t
count_searched_groups(const OpenIndex *open_index, const GroupSelection *selection, uint64 limit)
{
	size_t max_count = Min(selection->group_count, scan_get_memory_limit() / MIN_SEARCH_BYTES);
	SearchEstimate estimate = open_index->engine->estimate_search(
		open_index, limit > 0 ? (double) limit : DEFAULT_SCAN_K);
	size_t count = 0;

	while (
		count < max_count &&
		(double) selection->groups[count].node_count * OPERATOR_CALLS_PER_SCANNED_NODE >
			group_estimate_search_cost(open_index, &estimate, selection->groups[count].node_count))
		count++;
	return count;
}

/* Like the engine's create_source.  selection must remain valid while the source is used. */
CandidateSource *
group_source_create(OpenIndex *open_index, const GroupSelection *selection, const float *query,
					SearchParameters parameters)
{
	const VectorTransform *transform = &open_index->storage.transform;
	GroupSource *source;
	size_t search_count;

	Assert(open_index->storage.file.group.id == ALL_GROUPS);
	if (!selection->is_listed || !engine_has_dimensions(open_index))
		return open_index->engine->create_source(open_index, query, parameters);

	/* Every distance from such a query is NaN. */
	if (query != NULL &&
		metric_compute_scale_factor(transform->metric, query, transform->dims) == 0)
		query = NULL;
	search_count =
		query != NULL ? count_searched_groups(open_index, selection, parameters.limit) : 0;
	source = palloc(sizeof(GroupSource));
	*source = (GroupSource){.base = {produce_candidates, parameters},
							.open_index = open_index,
							.selection = selection,
							.query = query,
							.search_count = search_count,
							.searches = palloc0(search_count * sizeof(CandidateSource *)),
							.next_scanned_index = search_count};

	/* The misses of one search do not measure those of a query that reads further groups. */
	if (search_count == 1 && selection->group_count == 1)
		source->base.measure_query = measure_query;
	return &source->base;
}
