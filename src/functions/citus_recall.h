/*
 * citus_recall.h
 *		Measures the recall of an index on a Citus table.
 */
#ifndef VSEARCH_FUNCTIONS_CITUS_RECALL_H
#define VSEARCH_FUNCTIONS_CITUS_RECALL_H

#include "functions/recall.h"

extern RecallReport citus_measure_recall(const KnnIndex *target, const RecallArguments *arguments);

#endif
