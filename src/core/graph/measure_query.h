/*
 * measure_query.h
 *		Measures the recall of a live query on a graph.
 */
#ifndef VSEARCH_CORE_GRAPH_MEASURE_QUERY_H
#define VSEARCH_CORE_GRAPH_MEASURE_QUERY_H

#include "core/graph/graph.h"
#include "core/tuning/feedback.h"
#include "core/vector/quantizer.h"

typedef struct GraphQuery
{
	const TransformedVector *vector;
	size_t k;
	double adjusted_ef;	 /* from calibration */
	double factor;		 /* from feedback; the query stopped at adjusted_ef * factor */
	bool has_fixed_ef;	 /* see GraphSearch */
	double tail_ratio;	 /* see TrialPlan */
	double full_scan_ef; /* a query that needs this ef reads every node instead */
	size_t max_read_count;
	double min_ef; /* the codes' errors make the query reach this ef at any factor */
} GraphQuery;

[[nodiscard]] extern bool graph_measure_query(const Graph *graph, const GraphQuery *query,
											  QuerySampleResult *result);

#endif
