/*
 * recall.h
 *		The arguments and results of vsearch_recall().
 */
#ifndef VSEARCH_FUNCTIONS_RECALL_H
#define VSEARCH_FUNCTIONS_RECALL_H

#include "functions/evaluation.h"

typedef struct RecallArguments
{
	int k;
	int *ef_values; /* 0 stands for the current settings */
	int ef_count;	/* at least 1 */
	Oid query_relation;
	const char *filter; /* or NULL */
	int query_count;
	uint64 seed;
} RecallArguments;

typedef struct RecallReport
{
	RecallMetrics *metrics; /* one for each of ef_values */
	double exact_ms;
	bool is_index_chosen; /* by the planner, when it is not forced */
} RecallReport;

#endif
