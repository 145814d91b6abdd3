/*
 * parallel.h
 *		The processes of one index build, as a WorkerGroup.
 */
#ifndef VSEARCH_PLATFORM_PARALLEL_H
#define VSEARCH_PLATFORM_PARALLEL_H

#include "storage/dsm.h"

#include "core/util/worker_group.h"

typedef struct ParallelBuildShared ParallelBuildShared;

typedef struct ParallelBuild
{
	WorkerGroup workers;
	ParallelBuildShared *shared; /* NULL in a serial build */
	int opened_file_count;		 /* by this process */
	int process_count;			 /* that share maintenance_work_mem */
} ParallelBuild;

extern ParallelBuild *parallel_build_create_serial(void);
extern ParallelBuild *parallel_build_create_private(const ParallelBuild *build);
extern void parallel_build_free(ParallelBuild *build);

/*
 * The leader initializes the shared state, launches the workers and sets the launched count.  Then
 * every process attaches.  worker_count excludes the leader.
 */
extern size_t parallel_build_estimate_shared(void);
extern void parallel_build_initialize_shared(ParallelBuildShared *shared, dsm_segment *segment,
											 int worker_count);
extern void parallel_build_set_launched_count(ParallelBuildShared *shared, int worker_count);
extern ParallelBuild *parallel_build_attach(ParallelBuildShared *shared, dsm_segment *segment);

/* One lock for the whole build.  The caller must have no page locked. */
extern void parallel_build_acquire_lock(ParallelBuild *build);
extern void parallel_build_release_lock(ParallelBuild *build);

#endif
