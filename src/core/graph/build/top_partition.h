/*
 * top_partition.h
 *		The first partitioning step of a batch build, and the only one that uses temporary files.
 *
 * Each node is assigned to its nearest pivots.  The group of a pivot consists of all nodes
 * assigned to it, and its cell consists of those for which it is the nearest pivot.  Nodes are
 * renumbered cell by cell, so that nodes that are accessed together are adjacent in the spool, in
 * its cache, and finally on index pages.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_TOP_PARTITION_H
#define VSEARCH_CORE_GRAPH_BUILD_TOP_PARTITION_H

#include "core/graph/build/dedup.h"
#include "core/graph/build/node_loader.h"

typedef struct TopPartition
{
	NodeSpool nodes;
	BucketFile groups;	   /* node numbers, in one bucket for each group */
	int overlap;		   /* the part of each node's LEAF_OVERLAP that one group accounts for */
	BucketFile duplicates; /* DuplicateRow items; those of one node are in one bucket */
} TopPartition;

/* Collective: every worker must call this.  Frees the spool of spooler. */
extern TopPartition top_partition_create(BuildSpooler *spooler, NodeId node_count,
										 BatchProgressCallback report_progress);

#endif
