/*
 * recall.c
 *		vsearch_recall(), which compares an index's results with those of an exact search.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "functions/arguments.h"
#include "functions/citus_recall.h"
#include "functions/citus_shards.h"
#include "functions/recall.h"
#include "functions/result.h"

/* Emit a NOTICE for each reason why the results may not represent the user's queries. */
static void
report_measurement_limits(const KnnIndex *target, bool is_optimistic, bool is_index_chosen)
{
	if (is_optimistic)
		ereport(
			NOTICE,
			(errmsg("the recall of index \"%s\" is optimistic", target->index_name),
			 errdetail(
				 "The queries are indexed rows, and the access method cannot exclude a row from its own search."),
			 errhint("Pass vectors that are not in the index as queries.")));
	if (!is_index_chosen)
		ereport(NOTICE, (errmsg("the planner does not choose index \"%s\" for such queries",
								target->index_name),
						 errdetail("This measurement forces the planner to use the index.")));
}

static RecallArguments
read_arguments(FunctionCallInfo fcinfo)
{
	RecallArguments arguments = {
		.k = argument_get_int(fcinfo, 1, "k", 1, MAX_K),
		.query_relation = argument_get_relation(fcinfo, 3),
		.filter = PG_ARGISNULL(4) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(4)),
		.query_count = argument_get_int(fcinfo, 5, "sample", 1, MAX_QUERIES),
		.seed = argument_get_seed(fcinfo, 6)};

	arguments.ef_count =
		argument_get_int_array(fcinfo, 2, "ef_search", 1, MAX_EF_SEARCH, &arguments.ef_values);
	if (arguments.ef_count == 0)
	{
		arguments.ef_values = palloc0(sizeof(int));
		arguments.ef_count = 1;
	}
	return arguments;
}

static RecallReport
measure_local_recall(const KnnIndex *target, const RecallArguments *arguments)
{
	RecallEvaluation evaluation =
		evaluation_create(target, arguments->k, arguments->query_relation, arguments->filter,
						  arguments->query_count, arguments->seed, true);
	RecallReport report = {palloc(arguments->ef_count * sizeof(RecallMetrics))};

	report.exact_ms = evaluation_time_exact_search(&evaluation);
	report.is_index_chosen = evaluation_is_index_chosen(&evaluation);
	for (int i = 0; i < arguments->ef_count; i++)
		report.metrics[i] = evaluation_measure_recall(&evaluation, arguments->ef_values[i], true);
	return report;
}

PG_FUNCTION_INFO_V1(vsearch_recall);

Datum
vsearch_recall(PG_FUNCTION_ARGS)
{
	Oid index_oid = argument_get_oid(fcinfo, 0, "index");
	bool has_shards = citus_has_shards(index_oid);
	KnnIndex target = has_shards ? knn_open_citus_index(index_oid) : knn_open_index(index_oid);
	RecallArguments arguments = read_arguments(fcinfo);
	RecallReport report = has_shards ? citus_measure_recall(&target, &arguments)
									 : measure_local_recall(&target, &arguments);
	bool is_optimistic = !OidIsValid(arguments.query_relation) && !target.is_vsearch;
	ResultWriter writer = result_begin_rows(fcinfo);

	report_measurement_limits(&target, is_optimistic, report.is_index_chosen);
	for (int i = 0; i < arguments.ef_count; i++)
	{
		RecallMetrics metrics = report.metrics[i];

		RESULT_ADD_NUMBERS(&writer, metrics.ef_search, metrics.recall, metrics.recall_interval.low,
						   metrics.recall_interval.high, metrics.recall_min,
						   metrics.short_result_count, metrics.distance_count, metrics.page_count,
						   metrics.latency_ms, report.exact_ms);
		result_add_bool(&writer, is_optimistic);
		RESULT_ADD_NUMBERS(&writer, metrics.shortlist_recall);
	}
	return writer.return_value;
}
