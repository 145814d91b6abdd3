/*
 * ground_truth.c
 *		Computes the exact results with which a recall measurement compares an index's results.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "functions/ground_truth.h"

/* Neighbors beyond k that the first scan keeps.  They suffice for up to 16 exact copies. */
constexpr int INITIAL_EXTRA_NEIGHBORS = DUPLICATE_SEARCH_ROWS + 16;

/* If exact copies fill the neighbor lists, another scan keeps this multiple of the extra ones. */
constexpr int EXTRA_NEIGHBOR_GROWTH_FACTOR = 8;

/* The nearest rows of every query. */
typedef struct NeighborLists
{
	ExactKnn *by_metric;	/* k + extra_count rows, by the index's metric */
	ExactKnn *by_distance;	/* the same, but for inner product extra_count rows by L2 distance */
	Metric distance_metric; /* of by_distance */
	int extra_count;		/* 0 if no duplicates are excluded */
} NeighborLists;

static ExactKnn *
scan_rows(RecallEvaluation *evaluation, VectorSource *rows, Metric metric, int k)
{
	QueryBatch queries = evaluation->sample.batch;
	ExactKnn *exact_knn;

	if (!evaluation->uses_stored_rows)
		queries.excluded_row_ids = NULL;
	exact_knn = exact_knn_create(metric, queries, k);
	evaluation->row_count = vector_source_run_exact_knn(rows, exact_knn);
	return exact_knn;
}

static NeighborLists
create_neighbor_lists(RecallEvaluation *evaluation, VectorSource *rows, int extra_count)
{
	Metric metric = evaluation->target->metric;
	Metric distance_metric = metric_get_proper_distance(metric);
	ExactKnn *exact_knn = scan_rows(evaluation, rows, metric, evaluation->k + extra_count);

	if (extra_count > 0 && distance_metric != metric)
		return (NeighborLists){exact_knn, scan_rows(evaluation, rows, distance_metric, extra_count),
							   distance_metric, extra_count};
	return (NeighborLists){exact_knn, exact_knn, metric, extra_count};
}

static void
free_neighbor_lists(const NeighborLists *lists)
{
	if (lists->by_distance != lists->by_metric)
		exact_knn_free(lists->by_distance);
	exact_knn_free(lists->by_metric);
}

static double
get_squared_distance(const NeighborLists *lists, const Neighbor *neighbor)
{
	const MetricDescriptor *descriptor = metric_get_descriptor(lists->distance_metric);

	if (descriptor->score_kind == SCORE_SQUARED_L2)
		return descriptor->convert_to_score(neighbor->distance);
	return neighbor->distance * neighbor->distance;
}

static DuplicateFinder
collect_distances(const NeighborLists *lists, int query_index)
{
	DuplicateFinder finder = {};
	int count;
	const Neighbor *neighbors = exact_knn_get_neighbors(lists->by_distance, query_index, &count);

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < Min(count, lists->extra_count); i++)
		duplicate_finder_add(&finder, get_squared_distance(lists, &neighbors[i]));
	return finder;
}

/* Return true if a query has so many exact copies that its list may lack some of its duplicates. */
static bool
has_truncated_list(const NeighborLists *lists, int query_count)
{
	for (int query_index = 0; query_index < query_count; query_index++)
		if (collect_distances(lists, query_index).exact_count + DUPLICATE_SEARCH_ROWS >
			lists->extra_count)
			return true;
	return false;
}

/* Scan rows until the lists include all duplicates, or longer ones would exceed a limit. */
static NeighborLists
find_neighbors(RecallEvaluation *evaluation, VectorSource *rows)
{
	int query_count = evaluation->sample.batch.count;
	double max_extra_count = Min(MAX_EXACT_DUPLICATES, maintenance_work_mem * 1024.0 /
														   (2.0 * sizeof(Neighbor) * query_count));
	NeighborLists lists = create_neighbor_lists(
		evaluation, rows, evaluation->excludes_duplicates ? INITIAL_EXTRA_NEIGHBORS : 0);

	while (evaluation->excludes_duplicates && lists.extra_count < evaluation->row_count &&
		   EXTRA_NEIGHBOR_GROWTH_FACTOR * lists.extra_count <= max_extra_count &&
		   has_truncated_list(&lists, query_count))
	{
		free_neighbor_lists(&lists);
		lists = create_neighbor_lists(evaluation, rows,
									  EXTRA_NEIGHBOR_GROWTH_FACTOR * lists.extra_count);
	}
	return lists;
}

/* Set the duplicates and duplicate_row_ids of result. */
static void
find_duplicates(ExpectedResult *result, const NeighborLists *lists, int query_index)
{
	DuplicateFinder finder = collect_distances(lists, query_index);
	int count;
	const Neighbor *neighbors = exact_knn_get_neighbors(lists->by_distance, query_index, &count);

	result->duplicates = duplicate_finder_get_group(&finder);
	if (result->duplicates.row_count == 0)
		return;
	Assert(result->duplicates.row_count < count);
	result->duplicate_row_ids = palloc(result->duplicates.row_count * sizeof(uint64));
	for (int i = 0; i < result->duplicates.row_count; i++)
		result->duplicate_row_ids[i] = neighbors[i].row_id;
}

static bool
is_duplicate(const ExpectedResult *result, uint64 row_id)
{
	for (int i = 0; i < result->duplicates.row_count; i++)
		if (result->duplicate_row_ids[i] == row_id)
			return true;
	return false;
}

/* Return the expected result of a query, and count it in trivial_query_count if it is trivial. */
static ExpectedResult
make_expected_result(RecallEvaluation *evaluation, const NeighborLists *lists, int query_index)
{
	const float *query = query_batch_get_vector(&evaluation->sample.batch, query_index);
	double self_distance = metric_compute_distance(evaluation->target->metric, query, query,
												   evaluation->sample.batch.dims);
	ExpectedResult result = {.is_unique_vector = evaluation->uses_stored_rows};
	bool is_trivial = true;
	int count;
	const Neighbor *neighbors = exact_knn_get_neighbors(lists->by_metric, query_index, &count);

	find_duplicates(&result, lists, query_index);
	for (int i = 0; i < count && result.row_count < evaluation->k; i++)
	{
		if (is_duplicate(&result, neighbors[i].row_id))
			continue;
		if (evaluation->log.exact != nullptr)
			evaluation->log.exact[(size_t) query_index * evaluation->k + result.row_count] =
				neighbors[i].distance;
		result.row_count++;
		result.max_distance = neighbors[i].distance;
		result.is_unique_vector &= neighbors[i].distance != self_distance;
		is_trivial &= neighbors[i].distance == self_distance;
	}
	evaluation->trivial_query_count += result.row_count > 0 && is_trivial;
	return result;
}

/* Scan rows to set the evaluation's expected_results and counts. */
void
ground_truth_compute_results(RecallEvaluation *evaluation, VectorSource *rows)
{
	int query_count = evaluation->sample.batch.count;
	NeighborLists lists = find_neighbors(evaluation, rows);

	evaluation->expected_results = palloc(query_count * sizeof(ExpectedResult));
	for (int query_index = 0; query_index < query_count; query_index++)
	{
		evaluation->expected_results[query_index] =
			make_expected_result(evaluation, &lists, query_index);
		evaluation->nonempty_query_count += evaluation->expected_results[query_index].row_count > 0;
	}
	free_neighbor_lists(&lists);
}
