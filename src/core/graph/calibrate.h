/*
 * calibrate.h
 *		Measures a graph's recall without reading the table.
 *
 * A calibration trial searches for the vector of a stored node with that node and its duplicates
 * excluded, and increases ef well beyond any value in use.  The best results at the end serve as
 * the ground truth.  A trial writes nothing.
 */
#ifndef VSEARCH_CORE_GRAPH_CALIBRATE_H
#define VSEARCH_CORE_GRAPH_CALIBRATE_H

#include "core/graph/graph.h"
#include "core/tuning/calibration.h"

/* The query of a trial. */
typedef struct TrialNode
{
	GraphNode *node;
	const float *values; /* its input vector; used only if the metric is projected */
} TrialNode;

extern TrialNode graph_create_trial_node(const Graph *graph);
extern NodeId graph_sample_node(const Graph *graph, const VectorTransform *transform,
								Calibrator *calibrator, TrialNode copy);
extern bool graph_run_stored_trial(const Graph *graph, const VectorTransform *transform,
								   Calibrator *calibrator);
extern void graph_run_query_trial(const Graph *graph, const VectorTransform *transform,
								  Calibrator *calibrator, TrialNode input);

#endif
