/*
 * evaluation.c
 *		Measures the recall and cost of an index by running queries through the executor.
 *
 * A returned row is a hit if its distance does not exceed that of the exact k-th neighbor.  Both
 * distances are computed by the same function, so a row that ties with the k-th is a hit.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "am/query.h"
#include "core/util/host.h"
#include "functions/evaluation.h"
#include "functions/forced_index.h"
#include "functions/ground_truth.h"
#include "functions/internal_sql.h"
#include "functions/role_switch.h"

/* Timing of the exact plan stops at this many queries or milliseconds: each scans the table. */
constexpr int MAX_EXACT_QUERIES = 20;
constexpr double MAX_EXACT_TIME_MS = 20;

/* The ef grid starts with the consecutive integers from 1 to this value. */
constexpr int MAX_DENSE_GRID_EF = 4;

/*
 * Excludes the query's own row and its duplicates, given their ctids ($2) and, to distinguish
 * partitions, their labels ($3).  A label is the low 16 bits of the table's OID, then the ctid.
 */
#define EXCLUDE_ROWS_SQL \
	"(ctid OPERATOR(pg_catalog.<>) ALL ($2) OR " \
	"pg_catalog.concat(tableoid::pg_catalog.int8 OPERATOR(pg_catalog.&) 65535, ctid) OPERATOR(pg_catalog.<>) ALL ($3))"

/* The state of one measurement of all queries at one ef_search. */
typedef struct EvaluationRun
{
	const RecallEvaluation *evaluation;
	ScanInstrumentation instrumentation;
	MemoryContext query_context;
	RecallMetrics metrics;
} EvaluationRun;

/* Curves of the miss rate by ef: the estimate, and the bounds of its confidence interval. */
enum
{
	CURVE_ESTIMATE,
	CURVE_LOWER_BOUND,
	CURVE_UPPER_BOUND,
	CURVE_COUNT
};

/* Set the fields of evaluation that describe filter, and return the rows that satisfy it. */
static VectorSource
apply_filter(RecallEvaluation *evaluation, const char *filter)
{
	VectorSource rows = evaluation->target->source;

	if (filter != nullptr)
	{
		/* A filter is the caller's code, so it must not run as the table's owner. */
		rows.role = InvalidOid;
		rows.condition = psprintf("%s AND %s", rows.condition, knn_build_filter_sql(filter));
	}
	rows.has_row_ids = evaluation->uses_stored_rows;
	evaluation->role = rows.role;
	evaluation->has_filter = filter != nullptr;
	evaluation->condition = rows.condition;
	return rows;
}

static void
sample_queries(RecallEvaluation *evaluation, VectorSource *source, int query_count, uint64 seed)
{
	evaluation->sample = vector_source_sample_queries(
		source, evaluation->target->metric, query_count,
		evaluation->k + (evaluation->excludes_duplicates ? DUPLICATE_SEARCH_ROWS : 0), seed);
}

void
evaluation_report_no_rows(const KnnIndex *target)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("%s has too few rows to measure recall: the exact result of every query is empty",
				target->source.name)));
}

/*
 * Sample up to query_count queries, and compute their exact k nearest rows among those that
 * satisfy filter, which may be NULL.  The queries come from query_relation, or from the indexed
 * rows if that is InvalidOid.  exclude_duplicates applies only to such rows, and only for a vsearch
 * index.  target must outlive the result.
 */
RecallEvaluation
evaluation_create(const KnnIndex *target, int k, Oid query_relation, const char *filter,
				  int query_count, uint64 seed, bool exclude_duplicates)
{
	RecallEvaluation evaluation = {
		.target = target, .k = k, .uses_stored_rows = !OidIsValid(query_relation)};
	VectorSource rows = apply_filter(&evaluation, filter);
	VectorSource query_source =
		evaluation.uses_stored_rows
			? rows
			: vector_source_create_for_queries(query_relation, rows.type_oid, 0);

	Assert(k > 0 && query_count > 0);
	evaluation.excludes_duplicates =
		exclude_duplicates && evaluation.uses_stored_rows && target->is_vsearch;
	if (evaluation.uses_stored_rows)
		query_source.condition = target->source.condition;
	sample_queries(&evaluation, &query_source, query_count, seed);
	rows.dims = query_source.dims;
	ground_truth_compute_results(&evaluation, &rows);
	if (evaluation.nonempty_query_count == 0)
		evaluation_report_no_rows(target);
	return evaluation;
}

static double *
create_distance_log(const RecallEvaluation *evaluation)
{
	size_t count = (size_t) evaluation->sample.batch.count * evaluation->k;
	double *distances = palloc(count * sizeof(double));

	for (size_t i = 0; i < count; i++)
		distances[i] = INFINITY;
	return distances;
}

/*
 * Like evaluation_create(), but keep a DistanceLog, and accept a shard with no matching rows. Every
 * shard puts the same queries in the same order.  Stored rows come from any shard and have no row
 * ID here, so a query's own row is excluded as one of its duplicates.
 */
RecallEvaluation
evaluation_create_for_shard(const KnnIndex *target, int k, VectorSource *queries,
							bool are_stored_rows, const char *filter)
{
	RecallEvaluation evaluation = {.target = target,
								   .k = k,
								   .uses_stored_rows = are_stored_rows,
								   .excludes_duplicates = are_stored_rows};
	VectorSource rows = apply_filter(&evaluation, filter);

	sample_queries(&evaluation, queries, MAX_QUERIES, 0);
	rows.dims = queries->dims;
	evaluation.log =
		(DistanceLog){create_distance_log(&evaluation), create_distance_log(&evaluation),
					  create_distance_log(&evaluation)};
	ground_truth_compute_results(&evaluation, &rows);
	return evaluation;
}

/* Free the queries and expected results.  The counts in evaluation remain valid. */
void
evaluation_free(RecallEvaluation *evaluation)
{
	vector_sample_free(&evaluation->sample);
	for (int i = 0; i < evaluation->sample.batch.count; i++)
		if (evaluation->expected_results[i].duplicate_row_ids != NULL)
			pfree(evaluation->expected_results[i].duplicate_row_ids);
	pfree(evaluation->expected_results);
}

/*
 * Prepare the nearest-neighbor query with select_list, which may be empty.  The caller has switched
 * to evaluation->role and connected to SPI.
 */
static SPIPlanPtr
prepare_knn_query(const RecallEvaluation *evaluation, const char *select_list)
{
	const KnnIndex *target = evaluation->target;
	Oid type = target->source.type_oid;
	Oid types[] = {vector_lookup_type(type)->make_datum != NULL ? type : FLOAT4ARRAYOID,
				   TIDARRAYOID, TEXTARRAYOID};
	char *sql = psprintf(
		"SELECT %s FROM %s WHERE %s AND %s ORDER BY %s %s (SELECT $1::%s) LIMIT %d", select_list,
		target->source.from_clause, evaluation->condition,
		evaluation->uses_stored_rows ? EXCLUDE_ROWS_SQL : "true", target->source.expression,
		target->operator_name, vector_format_cast_type(type), evaluation->k);

	Assert(!OidIsValid(evaluation->role) || evaluation->role == GetUserId());
	return vector_source_prepare_query(&target->source, sql, lengthof(types), types,
									   CURSOR_OPT_GENERIC_PLAN | CURSOR_OPT_PARALLEL_OK);
}

static Vector
get_query(const RecallEvaluation *evaluation, int query_index)
{
	const QueryBatch *queries = &evaluation->sample.batch;

	Assert(query_index >= 0 && query_index < queries->count);
	return vector_create_for_metric(evaluation->target->metric,
									query_batch_get_vector(queries, query_index), queries->dims);
}

/* Return the first parameter of prepare_knn_query(). */
static Datum
make_query_datum(const RecallEvaluation *evaluation, int query_index)
{
	const VectorType *type = vector_lookup_type(evaluation->target->source.type_oid);
	Vector query = get_query(evaluation, query_index);

	if (type->make_datum != NULL)
		return type->make_datum(query);

	Datum *values = palloc(query.dims * sizeof(Datum));

	for (int i = 0; i < query.dims; i++)
		values[i] = Float4GetDatum(query.values[i]);
	return PointerGetDatum(
		construct_array(values, query.dims, FLOAT4OID, sizeof(float), true, TYPALIGN_INT));
}

/* Set the two arrays that EXCLUDE_ROWS_SQL takes for a query. */
static void
make_exclusion_arrays(const RecallEvaluation *evaluation, int query_index, Datum *ctid_array,
					  Datum *label_array)
{
	const ExpectedResult *expected = &evaluation->expected_results[query_index];
	ArrayBuildState *ctids = initArrayResult(TIDOID, CurrentMemoryContext, false);
	ArrayBuildState *labels = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	for (int i = 0; i <= expected->duplicates.row_count; i++)
	{
		uint64 row_id = i < expected->duplicates.row_count
							? expected->duplicate_row_ids[i]
							: evaluation->sample.batch.excluded_row_ids[query_index];
		ItemPointerData ctid = row_id_get_ctid(row_id);
		char *label = psprintf("%u(%u,%u)", row_id_get_table_tag(row_id),
							   ItemPointerGetBlockNumberNoCheck(&ctid),
							   ItemPointerGetOffsetNumberNoCheck(&ctid));

		accumArrayResult(ctids, PointerGetDatum(&ctid), false, TIDOID, CurrentMemoryContext);
		accumArrayResult(labels, CStringGetTextDatum(label), false, TEXTOID, CurrentMemoryContext);
	}
	*ctid_array = makeArrayResult(ctids, CurrentMemoryContext);
	*label_array = makeArrayResult(labels, CurrentMemoryContext);
}

/*
 * Execute plan for one query, and return the elapsed milliseconds.  The rows are in SPI_tuptable.
 */
static double
run_query(const RecallEvaluation *evaluation, SPIPlanPtr plan, int query_index)
{
	MemoryContext parameter_context = AllocSetContextCreate(
		CurrentMemoryContext, "vsearch query parameters", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(parameter_context);
	Datum values[3] = {make_query_datum(evaluation, query_index)};
	instr_time start;
	instr_time end;

	make_exclusion_arrays(evaluation, query_index, &values[1], &values[2]);
	MemoryContextSwitchTo(old_context);
	host_report_progress("running queries", query_index, evaluation->sample.batch.count);
	INSTR_TIME_SET_CURRENT(start);
	if (SPI_execute_plan(plan, values, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not execute the nearest-neighbor query");
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	MemoryContextDelete(parameter_context);
	return INSTR_TIME_GET_MILLISEC(end);
}

/* Log the distance of a query's row at rank.  A pass with forced reranking follows the normal one.
 */
static void
log_distance(const EvaluationRun *run, int query_index, int rank, double distance)
{
	const DistanceLog *log = &run->evaluation->log;
	size_t position = (size_t) query_index * run->evaluation->k + rank;

	if (log->exact == nullptr)
		return;
	log->shortlist[position] = distance;
	if (!run->instrumentation.force_heap_rerank)
		log->result[position] = distance;
}

/* Return the number of hits in SPI_tuptable, whose first column is the indexed vector. */
static int
count_hits(EvaluationRun *run, int query_index)
{
	const RecallEvaluation *evaluation = run->evaluation;
	const VectorType *type = vector_lookup_type(evaluation->target->source.type_oid);
	int hit_count = 0;

	Assert(evaluation->expected_results[query_index].row_count > 0);
	vector_source_check_result_type(&evaluation->target->source, SPI_tuptable->tupdesc);

	MemoryContext old_context = MemoryContextSwitchTo(run->query_context);

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool is_null;
		Datum value = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &is_null);
		Vector vector = is_null ? (Vector){0} : type->read_datum(value);
		double distance = vector.dims != evaluation->sample.batch.dims
							  ? INFINITY
							  : metric_compute_distance(
									evaluation->target->metric,
									query_batch_get_vector(&evaluation->sample.batch, query_index),
									vector.values, vector.dims);

		hit_count += distance <= evaluation->expected_results[query_index].max_distance;
		log_distance(run, query_index, (int) i, distance);
		MemoryContextReset(run->query_context);
	}
	for (int rank = (int) SPI_processed; rank < evaluation->k; rank++)
		log_distance(run, query_index, rank, INFINITY);
	MemoryContextSwitchTo(old_context);
	return hit_count;
}

/* Add a query that returned row_count rows, and whose exact result has expected_count. */
void
evaluation_add_query(RecallSums *sums, int hit_count, int row_count, int expected_count)
{
	double recall = fmin((double) hit_count / expected_count, 1);

	sums->recall_min = sums->query_count == 0 ? recall : fmin(sums->recall_min, recall);
	sums->query_count++;
	sums->short_result_count += row_count < expected_count;
	sums->recall_sum += recall;
	sums->squared_recall_sum += recall * recall;
}

/* Set the fields of metrics that describe the recall. */
void
evaluation_set_recall(RecallMetrics *metrics, const RecallSums *sums, int k)
{
	Assert(sums->query_count > 0);
	metrics->recall = sums->recall_sum / sums->query_count;
	metrics->recall_interval = stats_compute_wilson_interval(
		metrics->recall, sums->squared_recall_sum / sums->query_count, sums->query_count, k);
	metrics->recall_min = sums->recall_min;
	metrics->short_result_count = sums->short_result_count;
}

/*
 * Like run_query(), but raise an error unless the plan uses the target index.  The check is
 * repeated for each query, because any cache invalidation causes replanning.
 */
static double
run_index_query(EvaluationRun *run, SPIPlanPtr plan, int query_index)
{
	const RecallEvaluation *evaluation = run->evaluation;

	if (!forced_index_make_plan(plan, evaluation->target->leaf_oids))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("index \"%s\" cannot be used for the measurement query",
					evaluation->target->index_name),
			 errdetail(
				 "The index may be too new for the transaction's snapshot, or the filter may require a join.")));
	run->instrumentation.query = get_query(evaluation, query_index);
	run->instrumentation.leave_one_out = evaluation->expected_results[query_index].is_unique_vector;
	run->instrumentation.duplicates = evaluation->expected_results[query_index].duplicates;

	/*
	 * The gap may hold visible rows that fail the filter, and checking it would add to the latency.
	 */
	if (evaluation->has_filter || !run->instrumentation.collect_stats)
		run->instrumentation.duplicates.squared_gap_radius = 0;
	return run_query(evaluation, plan, query_index);
}

/* Run each query that has a nonempty expected result, and set the recall fields of run->metrics. */
static void
measure_recall(EvaluationRun *run)
{
	const RecallEvaluation *evaluation = run->evaluation;
	SPIPlanPtr plan = prepare_knn_query(evaluation, evaluation->target->source.expression);
	RecallMetrics *metrics = &run->metrics;
	RecallSums sums = {};

	for (int query_index = 0; query_index < evaluation->sample.batch.count; query_index++)
	{
		int expected_count = evaluation->expected_results[query_index].row_count;

		if (expected_count == 0)
			continue;
		run_index_query(run, plan, query_index);

		int row_count = (int) SPI_processed;

		evaluation_add_query(&sums, count_hits(run, query_index), row_count, expected_count);
		SPI_freetuptable(SPI_tuptable);
	}
	evaluation_set_recall(metrics, &sums, evaluation->k);
	metrics->distance_count =
		evaluation->target->is_vsearch
			? (double) run->instrumentation.stats.distance_count / sums.query_count
			: NAN;
}

/*
 * Return the fraction of the true neighbors that are among the candidates.  That equals the recall
 * with exact reranking, so the queries are repeated if the index reranks from codes.
 */
static double
measure_shortlist_recall(EvaluationRun *run)
{
	RecallMetrics saved_metrics = run->metrics;
	double shortlist_recall;

	Assert(!run->instrumentation.force_heap_rerank);
	if (!run->evaluation->target->options.engine->reranks_from_codes(
			&run->evaluation->target->options))
		return saved_metrics.recall;
	run->instrumentation.force_heap_rerank = true;
	measure_recall(run);
	shortlist_recall = run->metrics.recall;
	run->instrumentation.force_heap_rerank = false;
	run->metrics = saved_metrics;
	return shortlist_recall;
}

static double
get_buffer_access_count(void)
{
	return (double) (pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
					 pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read);
}

/*
 * Run the queries again to set latency_ms and page_count.  This pass has a warm cache, and neither
 * fetches vectors nor collects search statistics.
 */
static void
measure_latency_and_pages(EvaluationRun *run)
{
	int query_count = run->evaluation->sample.batch.count;
	SPIPlanPtr plan = prepare_knn_query(run->evaluation, "");
	double initial_buffer_count;

	run->instrumentation.collect_stats = false;

	/* Plan now, so that the planner's buffer accesses are not counted. */
	forced_index_make_plan(plan, run->evaluation->target->leaf_oids);
	initial_buffer_count = get_buffer_access_count();
	run->metrics.latency_ms = 0;
	for (int query_index = 0; query_index < query_count; query_index++)
	{
		run->metrics.latency_ms += run_index_query(run, plan, query_index) / query_count;
		SPI_freetuptable(SPI_tuptable);
	}
	run->metrics.page_count = (get_buffer_access_count() - initial_buffer_count) / query_count;
}

/*
 * Run all passes over the queries with instrumentation active.  The previous instrumentation is
 * restored afterwards, because a filter can call a function that starts a nested measurement.
 */
static void
run_measurements(EvaluationRun *run, bool measure_latency)
{
	const KnnIndex *target = run->evaluation->target;

	SPI_connect();
	run->query_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch query result", ALLOCSET_DEFAULT_SIZES);
	query_set_instrumentation(&run->instrumentation);
	PG_TRY();
	{
		measure_recall(run);
		if (target->is_vsearch && target->options.engine->reranks_from_codes != NULL)
			run->metrics.shortlist_recall = measure_shortlist_recall(run);
		if (measure_latency)
			measure_latency_and_pages(run);
	}
	PG_FINALLY();
	{
		query_clear_instrumentation(&run->instrumentation);
	}
	PG_END_TRY();
	SPI_finish();
}

/*
 * Measure the target index at ef_search, or with the current settings if that is 0.  latency_ms and
 * page_count are measured only if measure_latency is set.
 */
RecallMetrics
evaluation_measure_recall(const RecallEvaluation *evaluation, int ef_search, bool measure_latency)
{
	const char *setting_name = evaluation->target->ef_setting_name;
	EvaluationRun run = {
		.evaluation = evaluation,
		.instrumentation = {.index_oids = evaluation->target->leaf_oids,
							.portal = ActivePortal,
							.collect_stats = true},
		.metrics = {.page_count = NAN, .latency_ms = NAN, .shortlist_recall = NAN}};
	SavedRole saved_role = role_switch_begin(evaluation->role);
	int guc_level = NewGUCNestLevel();

	Assert(ef_search >= 0);
	sql_override_setting("enable_indexscan", "on");
	sql_override_setting("enable_seqscan", "off");
	sql_override_setting("enable_sort", "off");
	sql_override_setting("max_parallel_workers_per_gather", "0");
	sql_override_setting("jit", "off");
	if (ef_search > 0)
		sql_override_setting(setting_name, psprintf("%d", ef_search));
	run_measurements(&run, measure_latency);
	run.metrics.ef_search = evaluation->target->is_vsearch && ef_search == 0
								? run.instrumentation.max_initial_ef
								: strtod(GetConfigOption(setting_name, false, false), NULL);
	/* ivfflat.probes = -1 lets the index choose, so the value is unknown. */
	if (run.metrics.ef_search < 0)
		run.metrics.ef_search = NAN;
	AtEOXact_GUC(true, guc_level);
	role_switch_end(saved_role);
	return run.metrics;
}

/* Return the mean latency in milliseconds of the query when it scans and sorts the table. */
double
evaluation_time_exact_search(const RecallEvaluation *evaluation)
{
	SavedRole saved_role = role_switch_begin(evaluation->role);
	int guc_level = NewGUCNestLevel();
	SPIPlanPtr plan;
	double total_ms = 0;
	int query_count = 0;

	sql_override_setting("enable_indexscan", "off");
	sql_override_setting("enable_seqscan", "on");
	sql_override_setting("enable_sort", "on");
	SPI_connect();
	plan = prepare_knn_query(evaluation, "");
	forced_index_is_used_by_plan(plan, NIL); /* plan now, outside the timed calls */
	while (query_count < Min(evaluation->sample.batch.count, MAX_EXACT_QUERIES) &&
		   total_ms < MAX_EXACT_TIME_MS)
		total_ms += run_query(evaluation, plan, query_count++);
	SPI_finish();
	AtEOXact_GUC(true, guc_level);
	role_switch_end(saved_role);
	return total_ms / query_count;
}

/* Return true if the planner chooses the target index under the session's settings. */
bool
evaluation_is_index_chosen(const RecallEvaluation *evaluation)
{
	SavedRole saved_role = role_switch_begin(evaluation->role);
	bool is_chosen;

	SPI_connect();
	is_chosen = forced_index_is_used_by_plan(prepare_knn_query(evaluation, ""),
											 evaluation->target->leaf_oids);
	SPI_finish();
	role_switch_end(saved_role);
	return is_chosen;
}

/*
 * Return the smallest ef_search that reaches recall, with its confidence interval, or raise an
 * error if there is none.  The values measured are those of the ef grid from first_index on, scaled
 * so that the first is k; earlier grid points repeat the first measurement.
 */
EfEstimate
evaluation_find_required_ef(const RecallEvaluation *evaluation, double recall)
{
	int first_index = ef_grid_count_points(Min(evaluation->k, MAX_DENSE_GRID_EF)) - 1;
	double ef_scale = (double) evaluation->k / ef_grid_get_ef(first_index);
	double miss_rates[CURVE_COUNT][EF_GRID_SIZE];
	double distance_counts[EF_GRID_SIZE];
	double grid_efs[CURVE_COUNT];
	int ef_count = 0;

	Assert(recall > 0 && recall < 1);
	while (ef_count < EF_GRID_SIZE &&
		   (ef_count == 0 || miss_rates[CURVE_UPPER_BOUND][ef_count - 1] > 1 - recall))
	{
		double ef_search =
			fmin(rint(ef_scale * ef_grid_get_ef(Max(ef_count, first_index))), MAX_EF_SEARCH);
		RecallMetrics metrics = evaluation_measure_recall(evaluation, (int) ef_search, false);

		do
		{
			miss_rates[CURVE_ESTIMATE][ef_count] = 1 - metrics.recall;
			miss_rates[CURVE_LOWER_BOUND][ef_count] = 1 - metrics.recall_interval.high;
			miss_rates[CURVE_UPPER_BOUND][ef_count] =
				metrics.recall < 1 ? 1 - metrics.recall_interval.low : 0;
			distance_counts[ef_count] = metrics.distance_count;
		} while (ef_count++ < first_index);
	}
	for (int i = 0; i < CURVE_COUNT; i++)
		grid_efs[i] =
			fmax(ef_grid_find_ef(miss_rates[i], ef_count, 1 - recall), ef_grid_get_ef(first_index));
	if (isinf(grid_efs[CURVE_UPPER_BOUND]))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("index \"%s\" does not reach recall %g at any ef_search",
							   evaluation->target->index_name, recall),
						errhint("Set vsearch.target_recall to 1 for exact results.")));
	return (EfEstimate){
		.row_count = evaluation->row_count,
		.ef_search = ef_scale * grid_efs[CURVE_ESTIMATE],
		.interval = {ef_scale * grid_efs[CURVE_LOWER_BOUND],
					 ef_scale * grid_efs[CURVE_UPPER_BOUND]},
		.distance_count = ef_grid_interpolate(distance_counts, ef_count, grid_efs[CURVE_ESTIMATE])};
}
