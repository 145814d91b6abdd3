/*
 * overlap.h
 *		The minimum ef of a search over packed codes.
 *
 * Calibration measures how well a search finds the nodes with the nearest codes.  Usually those
 * are nearly the nearest rows.  In a cluster that is small relative to the codes' error, they are
 * a random sample of it, and the estimate of code_error.c is too low.  The search must then read
 * the whole cluster, which ends where the nodes' confidence intervals stop overlapping.
 */
#ifndef VSEARCH_CORE_GRAPH_OVERLAP_H
#define VSEARCH_CORE_GRAPH_OVERLAP_H

#include "core/util/containers.h"
#include "core/vector/transform.h"

typedef struct NodeInterval
{
	double score; /* by which the search ranks the node */
	double low;
	double midpoint;
} NodeInterval;

/* The confidence intervals of the nodes that a search has read. */
typedef struct OverlapCounter
{
	double z_score; /* the standard deviations on each side of an interval's midpoint */
	NodeInterval *nodes;
	size_t count;
	size_t capacity;
} OverlapCounter;

extern OverlapCounter overlap_create_counter(double target_recall);
extern void overlap_free_counter(OverlapCounter *counter);
extern void overlap_add_node(OverlapCounter *counter, double score, DistanceBound interval);
extern double overlap_compute_min_ef(const OverlapCounter *counter, double k);

#endif
