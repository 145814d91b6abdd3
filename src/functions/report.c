/*
 * report.c
 *		vsearch_scaling_report(), which presents recall and scaling measurements as text or HTML.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "catalog/index.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"

#include "am/live_stats.h"
#include "core/tuning/statistics.h"
#include "functions/arguments.h"
#include "functions/document.h"
#include "functions/index_access.h"
#include "functions/internal_sql.h"
#include "functions/sample_graph.h"

/* The default target recall if the index's own is 1, which no ef_search guarantees. */
constexpr double DEFAULT_RECALL_IF_EXACT = 0.99;

/* The table sizes of the forecast, as multiples of the current row count. */
static const int size_multipliers[] = {1, 10, 100};

static_assert(MAX_SIZE_STEPS <= MAX_SERIES_POINTS);
static_assert((MAX_SIZE_STEPS + 1) * MAX_TABLE_COLUMNS <= MAX_TABLE_CELLS);

typedef struct ScalingReport
{
	const DocumentFormat *format;
	StringInfoData out;

	const KnnIndex *target;
	double recall;
	RecallEvaluation evaluation;
	RecallMetrics metrics;
	RecallMetrics metrics_at_required_ef; /* that of ef_estimates[0] */
	ScalingExperiment experiment;
	ScalingSeries series;
	PowerLaw law;
	ScalingUncertainty uncertainty;
	EfEstimate ef_estimates[lengthof(size_multipliers)];
} ScalingReport;

#define WRITE_HEADING(report, text) (report)->format->write_heading(&(report)->out, text)
#define WRITE_PARAGRAPH(report, ...) \
	(report)->format->write_paragraph(&(report)->out, psprintf(__VA_ARGS__))

static const SizeStep *
get_last_step(const ScalingReport *report)
{
	Assert(report->series.step_count >= MIN_SIZE_STEPS);
	return &report->series.steps[report->series.step_count - 1];
}

/* Measure the actual index and then a sample graph, and fit the models that the report presents. */
static void
collect_measurements(ScalingReport *report, ExperimentOptions experiment_options)
{
	EfGrowthModel ef_model;

	report->evaluation = experiment_create_evaluation(report->target, &experiment_options);
	report->metrics = evaluation_measure_recall(&report->evaluation, 0, true);
	report->ef_estimates[0] = evaluation_find_required_ef(&report->evaluation, report->recall);
	report->metrics_at_required_ef = evaluation_measure_recall(
		&report->evaluation, (int) ceil(report->ef_estimates[0].ef_search), true);
	evaluation_free(&report->evaluation);

	report->experiment = experiment_create(report->target, experiment_options);
	report->series = sample_graph_measure_series(&report->experiment,
												 graph_get_options(&report->target->options));
	report->law = scaling_fit_power_law(
		&report->series, scaling_select_all_queries(&report->series), report->recall);
	report->uncertainty =
		scaling_estimate_uncertainty(&report->series, report->recall, experiment_options.seed);
	ef_model = scaling_fit_ef_growth(&report->series, report->recall, experiment_options.seed);
	for (size_t i = 1; i < lengthof(size_multipliers); i++)
		report->ef_estimates[i] =
			scaling_forecast_ef(&ef_model, &report->ef_estimates[0],
								report->evaluation.row_count * size_multipliers[i]);
}

/* Return true if the whole confidence interval of the measured recall is below the target. */
static bool
is_below_target(const ScalingReport *report)
{
	return report->metrics.recall_interval.high < report->recall;
}

static char *
format_median_lid(const ScalingSeries *series, const SizeStep *step)
{
	return document_format_fixed(
		scaling_compute_median_lid(step, scaling_select_all_queries(series)), 1);
}

/* Return true if a logarithm of the row count does not describe the cost better. */
static bool
is_power_law_better(const ScalingReport *report)
{
	return report->law.r2 >= report->law.r2_logarithmic;
}

static void
write_live_recall(ScalingReport *report)
{
	if (!target_can_read_statistics(IndexGetRelation(report->target->index_oid, false)))
		return;

	LiveStatsTotals totals = live_stats_sum_indexes(report->target->leaf_oids);
	RecallEstimate estimate = live_stats_estimate_recall(&totals.counters);

	if (isnan(estimate.recall))
		WRITE_PARAGRAPH(
			report,
			"Live recall is unknown, because no query has been sampled on this server since the last reset.");
	else
		WRITE_PARAGRAPH(
			report,
			"Live recall is %.3f (95%% interval %.3f to %.3f), over the %s queries that this server has run "
			"since the last reset, at any LIMIT and target. %s of them were sampled.",
			estimate.recall, estimate.interval.low, estimate.interval.high,
			document_format_count((double) totals.counters.query_count),
			document_format_count((double) totals.counters.sample_count));
}

static void
write_summary(ScalingReport *report)
{
	const KnnIndex *target = report->target;
	const RecallMetrics *metrics = &report->metrics;

	WRITE_PARAGRAPH(
		report, "%s on %s (%s), by %s: %s rows of %d dimensions.", target->method_name,
		target->table_name, target->source.expression, metric_get_operator_name(target->metric),
		document_format_count(report->evaluation.row_count), report->experiment.rows.dims);
	WRITE_HEADING(report, "Current recall");
	WRITE_PARAGRAPH(
		report,
		"Recall@%d is %.3f (95%% interval %.3f to %.3f), which %s the target of %.9g. "
		"A query %s, reads %.0f pages and takes %.2f ms. Measured with %s %s, compared with exact results.",
		report->evaluation.k, metrics->recall, metrics->recall_interval.low,
		metrics->recall_interval.high,
		is_below_target(report)			   ? "is below"
		: metrics->recall < report->recall ? "is consistent with"
										   : "meets",
		report->recall,
		isfinite(metrics->ef_search) ? psprintf("runs at ef_search %.0f", metrics->ef_search)
									 : "is exact",
		metrics->page_count, metrics->latency_ms,
		document_format_count(report->evaluation.sample.batch.count),
		report->evaluation.uses_stored_rows
			? "indexed rows as queries, each excluded from its own search"
			: "supplied queries");
	write_live_recall(report);
	WRITE_PARAGRAPH(
		report,
		"The plots below are for an in-memory graph with the same options, grown from %s to %s rows%s.%s",
		document_format_count(report->series.steps[0].row_count),
		document_format_count(get_last_step(report)->row_count),
		report->experiment.options.reference_mode ? " with the textbook algorithm" : "",
		report->experiment.is_memory_limited || report->evaluation.sample.is_memory_limited
			? " maintenance_work_mem limited the sample; raise it for a more precise forecast."
			: "");
}

static void
write_lid_section(ScalingReport *report)
{
	const ScalingSeries *series = &report->series;
	Plot plot = {"rows", "median LID"};
	PlotSeries *lids = plot_add_series(&plot, "LID", '*', false);

	for (const SizeStep *step = series->steps; step <= get_last_step(report); step++)
		plot_add_point(lids, step->row_count,
					   scaling_compute_median_lid(step, scaling_select_all_queries(series)));
	WRITE_HEADING(report, "LID against size");
	WRITE_PARAGRAPH(
		report,
		"Local intrinsic dimensionality (LID) estimates how many dimensions the %d rows nearest "
		"to a query span. Its median goes from %s to %s.",
		LID_NEIGHBOR_COUNT, format_median_lid(series, series->steps),
		format_median_lid(series, get_last_step(report)));
	report->format->write_plot(&report->out, &plot);
}

static void
write_cost_plot(ScalingReport *report)
{
	const ScalingSeries *series = &report->series;
	Plot plot = {"rows", "distance computations per query (log-log)", true};
	PlotSeries *fitted = plot_add_series(&plot, "fitted power law", '.', true);
	PlotSeries *easy = plot_add_series(&plot, "easiest 20%", 'e', false);
	PlotSeries *hard = plot_add_series(&plot, "hardest 20%", 'h', false);
	PlotSeries *all = plot_add_series(&plot, "all queries", '*', false);

	for (const SizeStep *step = series->steps; step <= get_last_step(report); step++)
	{
		plot_add_point(fitted, step->row_count,
					   exp(report->law.intercept) * pow(step->row_count, report->law.c));
		plot_add_point(easy, step->row_count,
					   scaling_compute_quintile_cost(series, step, report->recall, false));
		plot_add_point(hard, step->row_count,
					   scaling_compute_quintile_cost(series, step, report->recall, true));
		plot_add_point(
			all, step->row_count,
			scaling_find_step_operating_point(series, step, report->recall).distance_count);
	}
	report->format->write_plot(&report->out, &plot);
}

static void
write_cost_table(ScalingReport *report)
{
	const ScalingSeries *series = &report->series;
	DocumentTable table = {
		6, 6, {"rows", "LID", "ef_search", "computations", "reads", "recall if untuned"}};

	for (const SizeStep *step = series->steps; step <= get_last_step(report); step++)
	{
		OperatingPoint point = scaling_find_step_operating_point(series, step, report->recall);

		document_add_cell(&table, document_format_count(step->row_count));
		document_add_cell(&table, format_median_lid(series, step));
		document_add_cell(&table, document_format_fixed(point.ef_search, 1));
		document_add_cell(&table, document_format_count(point.distance_count));
		document_add_cell(&table, document_format_count(point.read_count));
		document_add_cell(
			&table,
			document_format_fixed(scaling_compute_untuned_recall(series, step, report->recall), 3));
	}
	report->format->write_table(&report->out, &table);
}

static void
write_cost_section(ScalingReport *report)
{
	const PowerLaw *law = &report->law;
	char *exponent = psprintf("c = %s (%s to %s)", document_format_fixed(law->c, 2),
							  document_format_fixed(report->uncertainty.c.low, 2),
							  document_format_fixed(report->uncertainty.c.high, 2));
	char *r2 = document_format_fixed(law->r2, 3);
	char *r2_logarithmic = document_format_fixed(law->r2_logarithmic, 3);
	const char *caveat =
		law->includes_clamped_steps
			? " Too few sizes need an ef_search above k, so c underestimates future growth."
			: "";

	WRITE_HEADING(report, "Cost against size");
	if (is_power_law_better(report))
		WRITE_PARAGRAPH(
			report,
			"At recall %.9g, cost follows the power law N^c with %s, so ten times the rows "
			"cost %s times as much. R^2 is %s, against %s for a logarithmic law.%s",
			report->recall, exponent, document_format_fixed(pow(10, law->c), 1), r2, r2_logarithmic,
			caveat);
	else
		WRITE_PARAGRAPH(
			report,
			"At recall %.9g, cost is better described by a logarithm of N than by a power: R^2 is %s, against %s for "
			"N^c with %s. The forecast uses a power, which grows faster.%s",
			report->recall, r2_logarithmic, r2, exponent, caveat);
	write_cost_plot(report);
	write_cost_table(report);
}

static void
write_difficulty_section(ScalingReport *report)
{
	double easy_cost = scaling_compute_quintile_cost(&report->series, get_last_step(report),
													 report->recall, false);
	double hard_cost =
		scaling_compute_quintile_cost(&report->series, get_last_step(report), report->recall, true);

	WRITE_HEADING(report, "Easy against hard queries");
	WRITE_PARAGRAPH(
		report,
		"At %s rows, the 20%% of queries with the lowest LID need %s distance computations to reach "
		"the target, and the 20%% with the highest need %s: %s times as many. The target applies to the mean over all queries.",
		document_format_count(get_last_step(report)->row_count), document_format_count(easy_cost),
		document_format_count(hard_cost), document_format_fixed(hard_cost / easy_cost, 1));
}

static void
write_regime_section(ScalingReport *report)
{
	static const char *const descriptions[] = {
		[REGIME_SPARSE] =
			"Sparse. LID still grows with log N, so expect cost to keep growing as forecast.",
		[REGIME_DENSE] =
			"Dense. LID has stopped growing, so cost should grow more slowly than a power of N, and the forecast is an overestimate.",
		[REGIME_UNDECIDED] =
			"Undecided. These sizes do not show whether LID still grows. If it has stopped, the forecast is an overestimate."};

	Assert(report->uncertainty.regime < lengthof(descriptions));
	WRITE_HEADING(report, "Regime");
	WRITE_PARAGRAPH(report, "%s", descriptions[report->uncertainty.regime]);
}

static const char *
format_size_multiplier(size_t index)
{
	return index == 0 ? "today" : psprintf("%dx", size_multipliers[index]);
}

static double
sum_leaf_sizes(const KnnIndex *target)
{
	double bytes = 0;
	ListCell *cell;

	foreach (cell, target->leaf_oids)
	{
		Relation index = target_open_index(lfirst_oid(cell));

		bytes += (double) RelationGetNumberOfBlocks(index) * BLCKSZ;
		index_close(index, NoLock);
	}
	return bytes;
}

static void
write_resource_forecast(ScalingReport *report)
{
	DocumentTable table = {3, 3, {"size", "index size", "query time"}};
	double bytes = sum_leaf_sizes(report->target);

	for (size_t i = 0; i < lengthof(size_multipliers); i++)
	{
		Datum size = Int64GetDatum((int64) bytes * size_multipliers[i]);

		document_add_cell(&table, format_size_multiplier(i));
		document_add_cell(&table, TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, size)));
		document_add_cell(&table, psprintf("%.2f ms", report->metrics_at_required_ef.latency_ms *
														  report->ef_estimates[i].distance_count /
														  report->ef_estimates[0].distance_count));
	}
	WRITE_PARAGRAPH(
		report,
		"Index size is proportional to the rows, and query time to the computations. The times assume that the index stays cached.");
	report->format->write_table(&report->out, &table);
}

static void
write_forecast_section(ScalingReport *report)
{
	DocumentTable table = {5, 5, {"size", "rows", "ef_search", "95% interval", "computations"}};

	for (size_t i = 0; i < lengthof(size_multipliers); i++)
	{
		const EfEstimate *ef_estimate = &report->ef_estimates[i];

		document_add_cell(&table, format_size_multiplier(i));
		document_add_cell(&table, document_format_count(ef_estimate->row_count));
		document_add_cell(&table, document_format_count(ceil(ef_estimate->ef_search)));
		document_add_cell(
			&table, psprintf("%s to %s", document_format_count(floor(ef_estimate->interval.low)),
							 document_format_count(ceil(ef_estimate->interval.high))));
		document_add_cell(&table, document_format_count(ef_estimate->distance_count));
	}
	WRITE_HEADING(report, "Forecast");
	WRITE_PARAGRAPH(
		report,
		"The smallest ef_search that reaches recall %.9g, measured on the current index and extrapolated to larger sizes.",
		report->recall);
	report->format->write_table(&report->out, &table);
	write_resource_forecast(report);
}

/* Recommend a statement: recalibrate if the index misses its own target, or else set the target. */
static void
write_advice_section(ScalingReport *report)
{
	const KnnIndex *target = report->target;
	const SearchParameters *parameters = &target->options.search;
	Oid query_relation = report->experiment.options.query_relation;
	bool uses_target = !target->has_session_override && parameters->ef_search == 0 &&
					   parameters->target_recall == report->recall;
	char *statement =
		knn_build_alter_sql(target,
							psprintf("target_recall = %.9g%s", report->recall,
									 parameters->ef_search > 0 ? ", ef_search = 0" : ""),
							false);

	WRITE_HEADING(report, "What to run");
	if (uses_target && is_below_target(report))
	{
		WRITE_PARAGRAPH(
			report,
			"The index's calibration overestimates recall for these queries. This statement recalibrates it:");
		statement = psprintf("SELECT vsearch_calibrate(%s, %s);",
							 quote_literal_cstr(sql_get_display_name(target->index_oid)),
							 OidIsValid(query_relation)
								 ? quote_literal_cstr(sql_get_display_name(query_relation))
								 : "NULL");
	}
	else if (uses_target)
		WRITE_PARAGRAPH(
			report,
			"Nothing needs to change: the index raises ef_search automatically as it grows. This statement makes the target explicit:");
	else
		WRITE_PARAGRAPH(
			report,
			"This statement makes the index maintain the target recall as it grows, in sessions that set neither vsearch.ef_search nor vsearch.target_recall:");
	report->format->write_sql(&report->out, statement);
}

static const DocumentFormat *
get_format_argument(FunctionCallInfo fcinfo, int position)
{
	const char *name = TextDatumGetCString(argument_get_required(fcinfo, position, "format"));

	if (pg_strcasecmp(name, "text") == 0)
		return &document_text_format;
	if (pg_strcasecmp(name, "html") == 0)
		return &document_html_format;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown format \"%s\"", name),
					errhint("The formats are \"text\" and \"html\".")));
}

PG_FUNCTION_INFO_V1(vsearch_scaling_report);

Datum
vsearch_scaling_report(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_graph_index(argument_get_oid(fcinfo, 0, "index"));
	ScalingReport report = {.format = get_format_argument(fcinfo, 1), .target = &target};
	ExperimentOptions experiment_options =
		experiment_make_options(&target, argument_get_int(fcinfo, 3, "k", 1, MAX_EXPERIMENT_K),
								argument_get_relation(fcinfo, 6), argument_get_seed(fcinfo, 7));

	experiment_options.max_rows = experiment_get_max_rows_argument(fcinfo, 4);
	experiment_options.reference_mode = DatumGetBool(argument_get_required(fcinfo, 5, "textbook"));
	report.recall = target.options.search.target_recall < 1 ? target.options.search.target_recall
															: DEFAULT_RECALL_IF_EXACT;
	if (!PG_ARGISNULL(2))
		report.recall = PG_GETARG_FLOAT8(2);
	experiment_add_recall_target(&experiment_options, report.recall);
	collect_measurements(&report, experiment_options);

	initStringInfo(&report.out);
	report.format->begin_document(
		&report.out, psprintf("Scaling report for %s", quote_identifier(target.index_name)));
	write_summary(&report);
	write_lid_section(&report);
	write_cost_section(&report);
	write_difficulty_section(&report);
	write_regime_section(&report);
	write_forecast_section(&report);
	write_advice_section(&report);
	report.format->end_document(&report.out);
	PG_RETURN_TEXT_P(cstring_to_text(report.out.data));
}
