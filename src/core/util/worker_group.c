/*
 * worker_group.c
 *		Barriers, shared counters, reductions and task distribution.
 */
#include "core/util/worker_group.h"

#include <string.h>

/* Each barrier allocates a counter per task partition, so larger groups share partitions. */
constexpr int MAX_TASK_PARTITIONS = 32;

/* Only lock-free atomics work between processes. */
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "vsearch needs 64-bit atomics");

static void
skip_barrier(WorkerGroup *)
{
}

static TempFile *
open_private_file(WorkerGroup *group)
{
	return temp_file_create_in_memory(&group->temp_memory_bytes, group->open_spill_file);
}

/*
 * Create a group of one worker.  Its temporary files spill once they hold
 * temp_memory_bytes in total.  The caller frees the counters field.
 */
WorkerGroup
worker_group_create_serial(size_t memory_bytes, size_t temp_memory_bytes,
						   TempFileOpener open_spill_file)
{
	return (WorkerGroup){.worker_count = 1,
						 .memory_bytes = memory_bytes,
						 .wait_at_barrier = skip_barrier,
						 .open_temp_file = open_private_file,
						 .counters = host_alloc_zero(WORKER_GROUP_SHARED_BYTES),
						 .temp_memory_bytes = temp_memory_bytes,
						 .open_spill_file = open_spill_file};
}

/*
 * Return count new counters, which are zero.  Their total is bounded by constants, but an
 * overrun would corrupt shared memory, so it always traps.
 */
SharedCounter *
worker_group_alloc_counters(WorkerGroup *group, size_t count)
{
	SharedCounter *counters = group->counters + group->counter_count;

	group->counter_count += count;
	if (group->counter_count > WORKER_GROUP_SHARED_BYTES / sizeof(SharedCounter))
		host_raise_error("the shared counters of a build exceed WORKER_GROUP_SHARED_BYTES");
	return counters;
}

static int
count_task_partitions(const WorkerGroup *group)
{
	assert(group->worker_index >= 0 && group->worker_index < group->worker_count);
	return group->worker_count < MAX_TASK_PARTITIONS ? group->worker_count : MAX_TASK_PARTITIONS;
}

/* Wait for all workers, and start a new set of tasks for worker_group_claim_task(). */
void
worker_group_wait_at_barrier(WorkerGroup *group)
{
	group->wait_at_barrier(group);
	group->task_counters = worker_group_alloc_counters(group, 1 + count_task_partitions(group));
}

/* Wait at a barrier, and free the counters that were allocated after the first kept_count. */
void
worker_group_release_counters(WorkerGroup *group, size_t kept_count)
{
	assert(kept_count <= group->counter_count);
	group->wait_at_barrier(group);
	if (worker_group_is_leader(group))
		memset((void *) (group->counters + kept_count), 0,
			   (group->counter_count - kept_count) * sizeof(SharedCounter));
	group->counter_count = kept_count;
	worker_group_wait_at_barrier(group);
}

/* Wait at a barrier, and return the sum of all workers' values. */
uint64_t
worker_group_reduce_sum(WorkerGroup *group, uint64_t value)
{
	SharedCounter *sum = worker_group_alloc_counters(group, 1);

	atomic_fetch_add(sum, value);
	worker_group_wait_at_barrier(group);
	return atomic_load(sum);
}

/*
 * Wait at a barrier, and return the minimum of all workers' values.  A counter starts
 * at zero, so it holds the maximum of the complements.
 */
uint64_t
worker_group_reduce_min(WorkerGroup *group, uint64_t value)
{
	SharedCounter *complement = worker_group_alloc_counters(group, 1);
	uint64_t expected = 0;

	while (expected < ~value && !atomic_compare_exchange_weak(complement, &expected, ~value))
		;
	worker_group_wait_at_barrier(group);
	return ~atomic_load(complement);
}

/*
 * Set *task to an unclaimed task number below task_count, or return false if none is
 * left.  Between two barriers, all calls must pass the same task_count.
 *
 * Adjacent tasks read much the same data, so a worker finishes its own partition of
 * the tasks before it claims tasks from the other partitions.
 */
bool
worker_group_claim_task(WorkerGroup *group, size_t task_count, size_t *task)
{
	int partition_count = count_task_partitions(group);

	assert(group->task_counters != nullptr);
	host_check_interrupts();
	for (int i = 0; i < partition_count; i++)
	{
		int partition = (group->worker_index + i) % partition_count;

		*task = task_count * partition / partition_count +
				atomic_fetch_add(&group->task_counters[1 + partition], 1);
		if (*task < task_count * (partition + 1) / partition_count)
		{
			atomic_fetch_add(&group->task_counters[0], 1);
			return true;
		}
	}
	return false;
}

/* Return the number of tasks that all workers have claimed since the last barrier. */
size_t
worker_group_count_claimed_tasks(const WorkerGroup *group)
{
	assert(group->task_counters != nullptr);
	return atomic_load(&group->task_counters[0]);
}
