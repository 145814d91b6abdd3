/*
 * worker_group.h
 *		One or more processes that run the same code, and divide its tasks among themselves.
 *
 * The workers share only counters and temporary files.  Every worker must call each
 * "collective" function, and all workers must make those calls in the same order.
 * A worker's writes are visible to the others after the next barrier.
 */
#ifndef VSEARCH_CORE_UTIL_WORKER_GROUP_H
#define VSEARCH_CORE_UTIL_WORKER_GROUP_H

#include <stdatomic.h>

#include "core/util/host.h"
#include "core/util/temp_file.h"

/* The group's shared memory.  The number of counters does not depend on the number of rows. */
constexpr size_t WORKER_GROUP_SHARED_BYTES = (size_t) 96 * 1024;

typedef _Atomic uint64_t SharedCounter;

/* One worker's private handle on the group. */
typedef struct WorkerGroup WorkerGroup;
struct WorkerGroup
{
	int worker_count;
	int worker_index;	 /* 0 is the leader */
	size_t memory_bytes; /* each worker's budget of private memory */

	/* Both are collective, but only the first waits for the other workers. */
	void (*wait_at_barrier)(WorkerGroup *group);
	TempFile *(*open_temp_file)(WorkerGroup *group);

	SharedCounter *counters; /* WORKER_GROUP_SHARED_BYTES, initially zero */
	size_t counter_count;	 /* allocated so far */

	/* Tasks claimed since the last barrier: the total, and then the count per partition. */
	SharedCounter *task_counters;

	/* For a serial group, whose temporary files start in memory. */
	size_t temp_memory_bytes;
	TempFileOpener open_spill_file;
};

extern WorkerGroup worker_group_create_serial(size_t memory_bytes, size_t temp_memory_bytes,
											  TempFileOpener open_spill_file);

/* Collective. */
extern SharedCounter *worker_group_alloc_counters(WorkerGroup *group, size_t count);
extern void worker_group_release_counters(WorkerGroup *group, size_t kept_count);
extern void worker_group_wait_at_barrier(WorkerGroup *group);
extern uint64_t worker_group_reduce_sum(WorkerGroup *group, uint64_t value);
extern uint64_t worker_group_reduce_min(WorkerGroup *group, uint64_t value);

[[nodiscard]] extern bool worker_group_claim_task(WorkerGroup *group, size_t task_count,
												  size_t *task);
extern size_t worker_group_count_claimed_tasks(const WorkerGroup *group);

static inline bool
worker_group_is_leader(const WorkerGroup *group)
{
	return group->worker_index == 0;
}

#endif
