/*
 * parallel.c
 *		Implements WorkerGroup with PostgreSQL's barriers and shared temporary files.
 *
 * This file needs no error cleanup.  An error in a worker is rethrown in the leader, whose abort
 * terminates the other workers and removes the files.
 */
#include "postgres.h"

#include <fcntl.h>

#include "access/parallel.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/barrier.h"
#include "storage/sharedfileset.h"
#include "utils/wait_event.h"

#include "platform/parallel.h"
#include "platform/temp_file.h"

struct ParallelBuildShared
{
	int worker_count; /* including the leader */
	Barrier barrier;

	pg_atomic_flag is_locked;
	ConditionVariable lock_released;

	SharedFileSet file_set;
	int created_file_count; /* protected by is_locked */

	SharedCounter counters[WORKER_GROUP_SHARED_BYTES / sizeof(SharedCounter)];
};

typedef struct SharedTempFile
{
	DiskTempFile file;
	ParallelBuildShared *shared;
	char name[16];
	SharedCounter *close_count;
} SharedTempFile;

/* A process that works alone keeps temporary files in memory, up to a third of its share. */
static ParallelBuild *
create_single_worker_build(ParallelBuildShared *shared, int process_count)
{
	ParallelBuild *build = palloc(sizeof(ParallelBuild));
	size_t memory_bytes = (size_t) maintenance_work_mem * 1024 / process_count;

	*build = (ParallelBuild){.workers = worker_group_create_serial(memory_bytes - memory_bytes / 3,
																   memory_bytes / 3,
																   temp_file_create_on_disk),
							 .shared = shared,
							 .process_count = process_count};
	return build;
}

ParallelBuild *
parallel_build_create_serial(void)
{
	return create_single_worker_build(NULL, 1);
}

/* Returns a build of this process alone, for a part of build.  Both have the same lock. */
ParallelBuild *
parallel_build_create_private(const ParallelBuild *build)
{
	return create_single_worker_build(build->shared, build->process_count);
}

void
parallel_build_free(ParallelBuild *build)
{
	if (build->shared == NULL || build->workers.counters != build->shared->counters)
		pfree((void *) build->workers.counters);
	pfree(build);
}

size_t
parallel_build_estimate_shared(void)
{
	return sizeof(ParallelBuildShared);
}

void
parallel_build_initialize_shared(ParallelBuildShared *shared, dsm_segment *segment,
								 int worker_count)
{
	Assert(worker_count >= 0 && !IsParallelWorker());
	memset(shared, 0, sizeof(ParallelBuildShared));
	shared->worker_count = worker_count + 1;
	BarrierInit(&shared->barrier, 0);
	for (int i = 0; i < shared->worker_count; i++)
		BarrierAttach(&shared->barrier);
	pg_atomic_init_flag(&shared->is_locked);
	ConditionVariableInit(&shared->lock_released);
	SharedFileSetInit(&shared->file_set, segment);
}

/*
 * Removes the workers that were not launched.  The leader has not attached yet, so no worker has
 * passed the barrier or read shared->worker_count.
 */
void
parallel_build_set_launched_count(ParallelBuildShared *shared, int worker_count)
{
	Assert(worker_count < shared->worker_count);
	for (; shared->worker_count > worker_count + 1; shared->worker_count--)
		BarrierDetach(&shared->barrier);
}

/*
 * This is a flag and a condition variable because heavyweight locks do not conflict within a lock
 * group, and a wait for an LWLock cannot be canceled.
 */
void
parallel_build_acquire_lock(ParallelBuild *build)
{
	if (build->shared == NULL)
		return;
	while (!pg_atomic_test_set_flag(&build->shared->is_locked))
		ConditionVariableSleep(&build->shared->lock_released, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
}

void
parallel_build_release_lock(ParallelBuild *build)
{
	if (build->shared == NULL)
		return;
	Assert(!pg_atomic_unlocked_test_flag(&build->shared->is_locked));
	pg_atomic_clear_flag(&build->shared->is_locked);
	ConditionVariableBroadcast(&build->shared->lock_released);
}

static void
wait_at_barrier(WorkerGroup *workers)
{
	BarrierArriveAndWait(&((ParallelBuild *) workers)->shared->barrier,
						 WAIT_EVENT_PARALLEL_CREATE_INDEX_SCAN);
}

/* The last process to close a file deletes it. */
static void
close_shared_file(TempFile *base)
{
	SharedTempFile *temp_file = (SharedTempFile *) base;

	FileClose(temp_file->file.file);
	if (atomic_fetch_add(temp_file->close_count, 1) + 1 == (uint64) temp_file->shared->worker_count)
		FileSetDelete(&temp_file->shared->file_set.fs, temp_file->name, true);
	pfree(temp_file);
}

/*
 * Opens the next shared file, and creates it if no other process has.  All processes open the files
 * in the same order, and write to disjoint ranges.
 */
static TempFile *
open_shared_file(WorkerGroup *workers)
{
	ParallelBuild *build = (ParallelBuild *) workers;
	ParallelBuildShared *shared = build->shared;
	SharedTempFile *temp_file = palloc(sizeof(SharedTempFile));
	File file;

	snprintf(temp_file->name, sizeof(temp_file->name), "%d", ++build->opened_file_count);
	parallel_build_acquire_lock(build);
	if (build->opened_file_count > shared->created_file_count)
	{
		file = FileSetCreate(&shared->file_set.fs, temp_file->name);
		shared->created_file_count++;
	}
	else
		file = FileSetOpen(&shared->file_set.fs, temp_file->name, O_RDWR);
	parallel_build_release_lock(build);
	if (file < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open shared temporary file \"%s\": %m", temp_file->name)));

	temp_file->file = temp_file_wrap_descriptor(file, close_shared_file);
	temp_file->shared = shared;
	temp_file->close_count = worker_group_alloc_counters(workers, 1);
	return &temp_file->file.base;
}

/* Returns when all processes of the build have attached. */
ParallelBuild *
parallel_build_attach(ParallelBuildShared *shared, dsm_segment *segment)
{
	ParallelBuild *build = palloc(sizeof(ParallelBuild));

	*build = (ParallelBuild){
		.workers = {.worker_index = IsParallelWorker() ? ParallelWorkerNumber + 1 : 0,
					.wait_at_barrier = wait_at_barrier,
					.open_temp_file = open_shared_file,
					.counters = shared->counters},
		.shared = shared};
	if (IsParallelWorker())
		SharedFileSetAttach(&shared->file_set, segment);
	wait_at_barrier(&build->workers);
	build->process_count = build->workers.worker_count = shared->worker_count;
	Assert(build->workers.worker_index < build->workers.worker_count);
	build->workers.memory_bytes = (size_t) maintenance_work_mem * 1024 / shared->worker_count;
	return build;
}
