/*
 * ground_truth.h
 *		Computes the exact results with which a recall measurement compares an index's results.
 */
#ifndef VSEARCH_FUNCTIONS_GROUND_TRUTH_H
#define VSEARCH_FUNCTIONS_GROUND_TRUTH_H

#include "functions/evaluation.h"

extern void ground_truth_compute_results(RecallEvaluation *evaluation, VectorSource *rows);

#endif
