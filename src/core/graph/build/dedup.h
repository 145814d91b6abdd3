/*
 * dedup.h
 *		Spools the rows of a batch build, and merges duplicates into one node.
 */
#ifndef VSEARCH_CORE_GRAPH_BUILD_DEDUP_H
#define VSEARCH_CORE_GRAPH_BUILD_DEDUP_H

#include "core/graph/build/spool.h"
#include "core/util/bucket_file.h"

/*
 * After spooler_merge_duplicates(), a row that is merged into the node of another row has kind
 * NODE_FREE in the spool, and is on the next_duplicate list that starts at that other row.
 */
typedef struct BuildSpooler
{
	WorkerGroup *workers;
	NodeSpool spool;
	SharedCounter *row_count;
	BucketFile signatures;
} BuildSpooler;

/* spooler_begin() and spooler_merge_duplicates() are collective: every worker must call them. */
extern BuildSpooler spooler_begin(WorkerGroup *workers, const NodeLayout *layout);
extern void spooler_add_row(BuildSpooler *spooler, const NodeLayout *layout, const GraphNode *node);
extern NodeId spooler_merge_duplicates(BuildSpooler *spooler);

#endif
