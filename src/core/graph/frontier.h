/*
 * frontier.h
 *		The priority queue of a search: estimated scores of nodes that have not been visited.
 *
 * Few of a node's neighbor estimates ever reach the front of the queue, so they are not pushed
 * individually.  They are stored together as an unsorted run, and the heap holds only the minimum
 * key of each run.
 */
#ifndef VSEARCH_CORE_GRAPH_FRONTIER_H
#define VSEARCH_CORE_GRAPH_FRONTIER_H

#include <assert.h>
#include <math.h>

#include "core/simd/dispatch.h"
#include "core/util/containers.h"

/* Sorts after every valid key. */
#define NO_KEY UINT64_MAX

/* Offsets of the fields of a run within Frontier.runs. */
enum
{
	RUN_MIN_KEY, /* all smaller keys of the run belong to visited nodes */
	RUN_LENGTH,
	RUN_KEYS
};

typedef struct Frontier
{
	KeyArray runs;
	KeyArray heap; /* score of each run's minimum key, packed with the run's offset */
	IdSet visited;
} Frontier;

static inline Frontier
frontier_create(int log2_capacity)
{
	size_t capacity = (size_t) 1 << log2_capacity;

	return (Frontier) {key_array_create(2 * capacity), key_array_create(capacity / 8),
					   idset_create(log2_capacity)};
}

static inline void
frontier_clear(Frontier *frontier)
{
	frontier->runs.count = frontier->heap.count = 0;
	idset_clear(&frontier->visited);
}

static inline void
frontier_free(Frontier *frontier)
{
	host_free(frontier->runs.items);
	host_free(frontier->heap.items);
	host_free(frontier->visited.slots);
}

/*
 * Advances the minimum key of the run at run_offset to the next unvisited node.  Returns the
 * run's new heap entry, or NO_KEY if the run is exhausted.
 */
static inline uint64_t
frontier_advance_run(Frontier *frontier, uint32_t run_offset)
{
	uint64_t *run = frontier->runs.items + run_offset;
	uint64_t min_key = run[RUN_MIN_KEY];

	do
		min_key = kernels->find_next_key(run + RUN_KEYS, (int) run[RUN_LENGTH], min_key);
	while (min_key != NO_KEY && idset_contains(&frontier->visited, key_get_id(min_key)));
	run[RUN_MIN_KEY] = min_key;
	return min_key == NO_KEY ? NO_KEY : min_key - key_get_id(min_key) + run_offset;
}

/* Returns space for length keys, which the caller fills before frontier_close_run(). */
static inline uint64_t *
frontier_open_run(Frontier *frontier, size_t length)
{
	uint64_t *run;

	key_array_reserve(&frontier->runs, RUN_KEYS + length);
	run = frontier->runs.items + frontier->runs.count;
	run[RUN_MIN_KEY] = 0;
	run[RUN_LENGTH] = length;
	return run + RUN_KEYS;
}

/* Queues the open run, or discards it if all its nodes have been visited. */
static inline void
frontier_close_run(Frontier *frontier)
{
	size_t run_offset = frontier->runs.count;
	uint64_t entry = frontier_advance_run(frontier, (uint32_t) run_offset);

	assert(run_offset <= UINT32_MAX);
	if (entry == NO_KEY)
		return;
	frontier->runs.count += RUN_KEYS + frontier->runs.items[run_offset + RUN_LENGTH];
	min_heap_push(&frontier->heap, entry);
}

static inline void
frontier_add(Frontier *frontier, uint64_t key)
{
	*frontier_open_run(frontier, 1) = key;
	frontier_close_run(frontier);
}

/* Returns the unvisited node with the smallest key if that key is below bound, and 0 otherwise. */
static inline uint32_t
frontier_peek(Frontier *frontier, uint64_t bound)
{
	while (frontier->heap.count > 0)
	{
		uint32_t run_offset = key_get_id(frontier->heap.items[0]);
		uint64_t min_key = frontier->runs.items[run_offset + RUN_MIN_KEY];
		uint64_t entry;

		if (min_key >= bound)
			break;
		if (!idset_contains(&frontier->visited, key_get_id(min_key)))
			return key_get_id(min_key);
		entry = frontier_advance_run(frontier, run_offset);
		if (entry == NO_KEY)
			min_heap_pop(&frontier->heap);
		else
			min_heap_replace_min(&frontier->heap, entry);
	}
	return 0;
}

/* Returns the best estimate of an unvisited node, or infinity if there is none. */
static inline double
frontier_peek_score(Frontier *frontier)
{
	return frontier_peek(frontier, NO_KEY) != 0 ? key_get_score(frontier->heap.items[0]) : INFINITY;
}

#endif
