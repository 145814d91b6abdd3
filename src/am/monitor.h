/*
 * monitor.h
 *		Counts and samples the queries on an index, and applies the resulting feedback.
 */
#ifndef VSEARCH_AM_MONITOR_H
#define VSEARCH_AM_MONITOR_H

#include "am/query.h"

extern void monitor_define_settings(void);
extern void monitor_load_factors(Relation index, SearchParameters *parameters);
extern void monitor_record_query(const IndexQuery *query);

#endif
