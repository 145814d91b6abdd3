/*
 * citus_recall.c
 *		Measures the recall of an index on a Citus table.
 *
 * The mean of the shards' recalls would understate it, because a distributed query keeps only the
 * nearest few rows of each shard, which are the least often missed.  Every shard therefore runs the
 * same queries, and returns the distances of its exact and its actual results.  The coordinator
 * merges those, as Citus merges the rows.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "functions/arguments.h"
#include "functions/citus_recall.h"
#include "functions/citus_shards.h"

static const char SHARD_COLUMNS[] =
	"ef_position int, ef_search float8, distance_computations float8, pages float8, ms float8, "
	"exact_ms float8, is_index_chosen boolean, is_memory_limited boolean, "
	"exact_distances float8[], result_distances float8[], shortlist_distances float8[]";

/* Returns a row for each ef_search.  Its arrays have one row for each shard. */
static const char TOTALS_SQL[] =
	"SELECT max(ef_search), sum(distance_computations), sum(pages), sum(ms), sum(exact_ms),"
	" bool_and(is_index_chosen), bool_or(is_memory_limited),"
	" array_agg(exact_distances), array_agg(result_distances),"
	" array_agg(shortlist_distances) FILTER (WHERE shortlist_distances IS NOT NULL) "
	"FROM shard_rows WHERE NOT is_replica GROUP BY ef_position ORDER BY ef_position";

/* The columns of TOTALS_SQL. */
enum
{
	TOTAL_EF_SEARCH,
	TOTAL_DISTANCE_COUNT,
	TOTAL_PAGE_COUNT,
	TOTAL_LATENCY_MS,
	TOTAL_EXACT_MS,
	TOTAL_IS_INDEX_CHOSEN,
	TOTAL_IS_MEMORY_LIMITED,
	TOTAL_EXACT_DISTANCES,
	TOTAL_RESULT_DISTANCES,
	TOTAL_SHORTLIST_DISTANCES
};

/* A DistanceLog array of each shard. */
typedef struct ShardDistances
{
	const double *values;
	int shard_count;
	int query_count;
	int k;
} ShardDistances;

static void
add_distances(ResultWriter *writer, const double *distances, int count)
{
	ArrayBuildState *array = initArrayResult(FLOAT8OID, CurrentMemoryContext, false);

	for (int i = 0; i < count; i++)
		accumArrayResult(array, Float8GetDatum(distances[i]), false, FLOAT8OID,
						 CurrentMemoryContext);
	result_add_datum(writer, makeArrayResult(array, CurrentMemoryContext), count == 0);
}

PG_FUNCTION_INFO_V1(vsearch_measure_shard);

/* A shard with no matching rows runs no query and has no cost, since Citus would usually skip it.
 */
Datum
vsearch_measure_shard(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_index(argument_get_oid(fcinfo, 0, "index"));
	int k = argument_get_int(fcinfo, 1, "k", 1, MAX_K);
	int *ef_values = nullptr;
	int ef_count = argument_get_int_array(fcinfo, 2, "ef_search", 0, MAX_EF_SEARCH, &ef_values);
	VectorSource queries = citus_read_queries(
		TextDatumGetCString(argument_get_required(fcinfo, 3, "vectors")), target.source.type_oid);
	RecallEvaluation evaluation = evaluation_create_for_shard(
		&target, k, &queries, DatumGetBool(argument_get_required(fcinfo, 4, "are_stored_rows")),
		PG_ARGISNULL(5) ? nullptr : text_to_cstring(PG_GETARG_TEXT_PP(5)));
	bool has_rows = evaluation.nonempty_query_count > 0;
	double exact_ms = has_rows ? evaluation_time_exact_search(&evaluation) : NAN;
	bool is_index_chosen = !has_rows || evaluation_is_index_chosen(&evaluation);
	int distance_count = evaluation.sample.batch.count * k;
	ResultWriter writer = result_begin_rows(fcinfo);

	for (int i = 0; i < ef_count; i++)
	{
		RecallMetrics metrics =
			has_rows
				? evaluation_measure_recall(&evaluation, ef_values[i], true)
				: (RecallMetrics){.ef_search = NAN, .distance_count = NAN, .shortlist_recall = NAN};

		RESULT_ADD_NUMBERS(&writer, i, metrics.ef_search, metrics.distance_count,
						   metrics.page_count, metrics.latency_ms, exact_ms);
		result_add_bool(&writer, is_index_chosen);
		result_add_bool(&writer, evaluation.sample.is_memory_limited);
		add_distances(&writer, evaluation.log.exact, distance_count);
		add_distances(&writer, evaluation.log.result, distance_count);
		add_distances(&writer, evaluation.log.shortlist,
					  isnan(metrics.shortlist_recall) ? 0 : distance_count);
	}
	return writer.return_value;
}

static double
get_number(const ShardRow *row, int column)
{
	return row->nulls[column] ? NAN : DatumGetFloat8(row->values[column]);
}

static ShardDistances
read_distances(const ShardRow *row, int column, int k)
{
	const ArrayType *array = DatumGetArrayTypeP(row->values[column]);

	if (ARR_NDIM(array) != 2 || ARR_HASNULL(array))
		elog(ERROR, "a shard returned a malformed array of distances");
	return (ShardDistances){(const double *) ARR_DATA_PTR(array), ARR_DIMS(array)[0],
							ARR_DIMS(array)[1] / k, k};
}

/* Store the k smallest finite distances of a query in merged, in order, and return their number. */
static int
merge_distances(const ShardDistances *distances, int query_index, double *merged)
{
	int *positions = palloc0(distances->shard_count * sizeof(int));
	int count = 0;

	for (; count < distances->k; count++)
	{
		int nearest_shard = -1;

		CHECK_FOR_INTERRUPTS();
		merged[count] = INFINITY;
		for (int shard = 0; shard < distances->shard_count; shard++)
		{
			size_t list = (size_t) shard * distances->query_count + query_index;
			double distance = distances->values[list * distances->k + positions[shard]];

			if (distance < merged[count])
			{
				merged[count] = distance;
				nearest_shard = shard;
			}
		}
		if (nearest_shard < 0)
			break;
		positions[nearest_shard]++;
	}
	pfree(positions);
	return count;
}

/* Return the recall of the distances in a column of row, which is one of TOTALS_SQL. */
static RecallMetrics
compare_distances(const KnnIndex *target, const ShardRow *row, int column, int k)
{
	ShardDistances exact = read_distances(row, TOTAL_EXACT_DISTANCES, k);
	ShardDistances actual = read_distances(row, column, k);
	double *merged = palloc(k * sizeof(double));
	RecallSums sums = {};
	RecallMetrics metrics = {};

	for (int query_index = 0; query_index < Min(exact.query_count, actual.query_count);
		 query_index++)
	{
		int expected_count = merge_distances(&exact, query_index, merged);

		if (expected_count == 0)
			continue;

		double max_distance = merged[expected_count - 1];
		int row_count = merge_distances(&actual, query_index, merged);
		int hit_count = 0;

		for (int i = 0; i < row_count; i++)
			hit_count += merged[i] <= max_distance;
		evaluation_add_query(&sums, hit_count, row_count, expected_count);
	}
	if (sums.query_count == 0)
		evaluation_report_no_rows(target);
	evaluation_set_recall(&metrics, &sums, k);
	return metrics;
}

static RecallMetrics
compute_metrics(const KnnIndex *target, const ShardRow *row, int k)
{
	RecallMetrics metrics = compare_distances(target, row, TOTAL_RESULT_DISTANCES, k);

	metrics.ef_search = get_number(row, TOTAL_EF_SEARCH);
	metrics.distance_count = get_number(row, TOTAL_DISTANCE_COUNT);
	metrics.page_count = get_number(row, TOTAL_PAGE_COUNT);
	metrics.latency_ms = get_number(row, TOTAL_LATENCY_MS);
	metrics.shortlist_recall =
		row->nulls[TOTAL_SHORTLIST_DISTANCES]
			? NAN
			: compare_distances(target, row, TOTAL_SHORTLIST_DISTANCES, k).recall;
	return metrics;
}

static ShardQueries
sample_queries(const KnnIndex *target, const RecallArguments *arguments)
{
	VectorSource source = target->source;

	source.has_row_ids = true;
	if (OidIsValid(arguments->query_relation))
		source = vector_source_create_for_queries(arguments->query_relation, source.type_oid, 0);
	return citus_sample_queries(&source, arguments->query_count, arguments->seed);
}

/* Return the arguments of vsearch_measure_shard() that follow the index. */
static char *
format_arguments(const RecallArguments *arguments, const ShardQueries *queries)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%d, ARRAY[", arguments->k);
	for (int i = 0; i < arguments->ef_count; i++)
		appendStringInfo(&sql, "%s%d", i > 0 ? ", " : "", arguments->ef_values[i]);
	appendStringInfo(&sql, "], %s, %s, %s", queries->literal,
					 OidIsValid(arguments->query_relation) ? "false" : "true",
					 arguments->filter != nullptr ? quote_literal_cstr(arguments->filter) : "NULL");
	return sql.data;
}

/* The costs in the result are totals over the shards, and exclude the network. */
RecallReport
citus_measure_recall(const KnnIndex *target, const RecallArguments *arguments)
{
	ShardQueries queries = sample_queries(target, arguments);
	List *rows = citus_call_on_shards((ShardCall){target->index_oid, "vsearch_measure_shard",
												  format_arguments(arguments, &queries), TOTALS_SQL,
												  SHARD_COLUMNS});

	if (list_length(rows) != arguments->ef_count)
		evaluation_report_no_rows(target);

	const ShardRow *first_row = linitial(rows);
	RecallReport report = {palloc(arguments->ef_count * sizeof(RecallMetrics)),
						   get_number(first_row, TOTAL_EXACT_MS),
						   DatumGetBool(first_row->values[TOTAL_IS_INDEX_CHOSEN])};

	if (queries.is_truncated || DatumGetBool(first_row->values[TOTAL_IS_MEMORY_LIMITED]))
		ereport(NOTICE,
				(errmsg("memory limits the sample to %d of the %d queries requested",
						read_distances(first_row, TOTAL_EXACT_DISTANCES, arguments->k).query_count,
						arguments->query_count)));
	for (int i = 0; i < arguments->ef_count; i++)
		report.metrics[i] = compute_metrics(target, list_nth(rows, i), arguments->k);
	return report;
}
