/*
 * lid.c
 *		vsearch_lid() and vsearch_query_lid(), which estimate local intrinsic dimensionality
 *		(LID).
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/tuning/statistics.h"
#include "core/vector/transform.h"
#include "functions/arguments.h"
#include "functions/result.h"
#include "functions/sampler.h"

/* The estimate compares the distances of the nearer neighbors with that of the k-th. */
constexpr int MIN_LID_K = 2;

static VectorSource
get_column_argument(FunctionCallInfo fcinfo)
{
	return vector_source_create_for_column(
		argument_get_oid(fcinfo, 0, "tbl"),
		NameStr(*DatumGetName(argument_get_required(fcinfo, 1, "col"))));
}

/* Return the metric in which to estimate LID for the metric name at position. */
static Metric
get_metric_argument(FunctionCallInfo fcinfo, int position, const VectorSource *source)
{
	static const char *const metric_names[] = {
		[VECTOR_KIND_DENSE] = "\"l2\", \"cosine\", \"ip\", \"l1\" and \"linf\"",
		[VECTOR_KIND_BITS] = "\"hamming\" and \"jaccard\"",
		[VECTOR_KIND_SPARSE] = "\"l2\", \"cosine\", \"ip\" and \"l1\""};
	VectorKind kind = vector_lookup_type(source->type_oid)->kind;
	const char *name = TextDatumGetCString(argument_get_required(fcinfo, position, "metric"));

	for (Metric metric = 1; metric <= METRIC_COUNT; metric++)
		if (pg_strcasecmp(name, metric_get_descriptor(metric)->name) == 0 &&
			metric_get_descriptor(metric)->vector_kind == kind)
			return lid_get_metric(metric);
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown metric \"%s\"", name),
					errhint("The metrics for type %s are %s.", format_type_be(source->type_oid),
							metric_names[kind])));
}

/*
 * Return the k neighbors that follow the nearest skip_count, or raise an error if there are fewer.
 */
static const Neighbor *
get_neighbors(ExactKnn *exact_knn, int query_index, int skip_count, int k,
			  const VectorSource *source)
{
	int count;
	const Neighbor *neighbors = exact_knn_get_neighbors(exact_knn, query_index, &count);

	Assert(k >= MIN_LID_K && skip_count >= 0);
	if (count < skip_count + k)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s has too few rows: LID requires %d neighbors, found %d",
							   source->name, k, Max(count - skip_count, 0)),
						errhint("Lower k, or add rows.")));
	return neighbors + skip_count;
}

[[noreturn]] static void
report_undefined_lid(const VectorSource *source, int k)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_EXCEPTION),
		 errmsg(
			 "LID of %s is undefined: the %d nearest rows are duplicates, or all at equal distances",
			 source->name, k),
		 errhint("Raise k above the number of duplicates, or pass a view that excludes them.")));
}

PG_FUNCTION_INFO_V1(vsearch_lid);

Datum
vsearch_lid(PG_FUNCTION_ARGS)
{
	VectorSource source = get_column_argument(fcinfo);
	int k = argument_get_int(fcinfo, 2, "k", MIN_LID_K, MAX_K);
	int requested_count = argument_get_int(fcinfo, 3, "sample", 1, MAX_QUERIES);
	Metric metric = get_metric_argument(fcinfo, 4, &source);
	QueryBatch queries = vector_source_sample_queries(&source, metric, requested_count, k,
													  argument_get_seed(fcinfo, 5))
							 .batch;

	/*
	 * Each query is a stored row, so its nearest neighbor is itself and is skipped.  Its scan
	 * position cannot identify it, because shards and foreign tables may return rows in a different
	 * order each time.
	 */
	queries.excluded_row_ids = nullptr;

	ExactKnn *exact_knn = exact_knn_create(metric, queries, k + 1);
	double *lids = palloc(queries.count * sizeof(double));
	double duplicate_count = 0;
	double lid_sum = 0;
	int lid_count;
	ResultWriter writer = result_begin_rows(fcinfo);

	vector_source_run_exact_knn(&source, exact_knn);
	for (int i = 0; i < queries.count; i++)
	{
		const Neighbor *neighbors = get_neighbors(exact_knn, i, 1, k, &source);

		duplicate_count += lid_is_duplicate(metric, &neighbors[0]);
		lids[i] = lid_estimate(metric, neighbors, k);
		lid_sum += isnan(lids[i]) ? 0 : lids[i];
	}
	lid_count = stats_sort_without_nans(lids, queries.count);
	if (lid_count == 0)
		report_undefined_lid(&source, k);
	RESULT_ADD_NUMBERS(&writer, stats_compute_quantile(lids, lid_count, 0.5),
					   stats_compute_quantile(lids, lid_count, 0.25),
					   stats_compute_quantile(lids, lid_count, 0.75), lid_sum / lid_count,
					   duplicate_count / queries.count);
	return writer.return_value;
}

PG_FUNCTION_INFO_V1(vsearch_query_lid);

Datum
vsearch_query_lid(PG_FUNCTION_ARGS)
{
	VectorSource source = get_column_argument(fcinfo);
	Vector query = argument_get_query_vector(fcinfo, 2, source.type_oid);
	int k = argument_get_int(fcinfo, 3, "k", MIN_LID_K, MAX_K);
	Metric metric = get_metric_argument(fcinfo, 4, &source);
	ExactKnn *exact_knn;
	double lid;

	if (metric_compute_scale_factor(metric, query.values, query.dims) == 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION),
						errmsg("query is a zero vector, which has no cosine distance")));
	source.dims = query.dims;
	exact_knn = exact_knn_create(metric, (QueryBatch){query.values, NULL, 1, query.dims}, k);
	vector_source_run_exact_knn(&source, exact_knn);
	lid = lid_estimate(metric, get_neighbors(exact_knn, 0, 0, k, &source), k);
	if (isnan(lid))
		report_undefined_lid(&source, k);
	PG_RETURN_FLOAT8(lid);
}
