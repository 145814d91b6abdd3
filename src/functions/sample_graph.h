/*
 * sample_graph.h
 *		Builds a graph in memory from an experiment's rows, and measures its searches at each
 *		size.
 */
#ifndef VSEARCH_FUNCTIONS_SAMPLE_GRAPH_H
#define VSEARCH_FUNCTIONS_SAMPLE_GRAPH_H

#include "functions/experiment.h"

extern ScalingSeries sample_graph_measure_series(const ScalingExperiment *experiment,
												 const GraphOptions *options);
extern void sample_graph_free_series(ScalingSeries *series);

#endif
