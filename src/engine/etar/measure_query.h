/*
 * measure_query.h
 *		Measures the recall of a live query on an etar_scan index.
 */
#ifndef VSEARCH_ENGINE_ETAR_MEASURE_QUERY_H
#define VSEARCH_ENGINE_ETAR_MEASURE_QUERY_H

#include "engine/etar/scan.h"

[[nodiscard]] extern bool etar_measure_query(ColumnStore *store, const EtarSearchOptions *search,
											 const TransformedVector *query, double k,
											 double tail_ratio, QuerySampleResult *result);

#endif
