/*
 * build_workers.h
 *		Plans, starts and stops the parallel workers of a build.
 */
#ifndef VSEARCH_AM_BUILD_WORKERS_H
#define VSEARCH_AM_BUILD_WORKERS_H

#include "access/genam.h"
#include "access/relscan.h"
#include "nodes/execnodes.h"
#include "storage/shm_toc.h"

#include "am/build_sample.h"
#include "platform/parallel.h"

/* The input of one process of a build. */
typedef struct BuildInput
{
	Relation heap;
	Relation index;
	IndexInfo *index_info;
	TableScanDesc heap_scan; /* the parallel scan, or NULL in a serial build */
	ParallelBuild *build;
	const BuildSample *table_sample; /* NULL in a worker, or if the table was not sampled */
	bool has_omitted_rows;			 /* output: dead rows of other dimensions were omitted */
} BuildInput;

typedef struct ParallelState ParallelState;

extern ParallelState *build_launch_workers(BuildInput *input, size_t min_bytes,
										   const char *worker_main);
extern void build_wait_for_workers(ParallelState *state);
extern void build_run_worker(dsm_segment *segment, shm_toc *toc,
							 IndexBuildResult (*run_build)(BuildInput *input));

#endif
