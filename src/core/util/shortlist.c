/*
 * shortlist.c
 *		Trims a shortlist by quickselect.
 */
#include "core/util/shortlist.h"

#include <math.h>

/* limit must be at least 1. */
Shortlist
shortlist_create(size_t limit)
{
	return (Shortlist){key_array_create(2 * limit), limit, INFINITY};
}

void
shortlist_clear(Shortlist *shortlist)
{
	shortlist->keys.count = 0;
	shortlist->max_score = INFINITY;
}

/* Moves the keys below keys[pivot_index] to the front, branch-free.  Returns the pivot's index. */
static size_t
partition_keys(uint64_t *keys, size_t count, size_t pivot_index)
{
	uint64_t pivot = keys[pivot_index];
	size_t smaller_count = 0;

	assert(pivot_index < count);
	keys[pivot_index] = keys[count - 1];
	for (size_t i = 0; i < count - 1; i++)
	{
		uint64_t key = keys[i];

		keys[i] = keys[smaller_count];
		keys[smaller_count] = key;
		smaller_count += key < pivot;
	}
	keys[count - 1] = keys[smaller_count];
	keys[smaller_count] = pivot;
	return smaller_count;
}

/* If there are more than limit keys, keeps the smallest limit of them and updates max_score. */
void
shortlist_trim(Shortlist *shortlist)
{
	uint64_t *keys = shortlist->keys.items;
	uint64_t rng_state = 0;
	size_t start = 0;
	size_t end = shortlist->keys.count;

	if (end <= shortlist->limit)
		return;
	while (start < shortlist->limit && start < end)
	{
		size_t pivot_index = start + partition_keys(keys + start, end - start,
													random_next(&rng_state) % (end - start));

		if (pivot_index < shortlist->limit)
			start = pivot_index + 1;
		else
			end = pivot_index;
	}

	/* The last pivot below limit was at limit - 1, so it is the greatest remaining key. */
	assert(start == shortlist->limit);
	shortlist->keys.count = shortlist->limit;
	shortlist->max_score = key_get_score(keys[shortlist->limit - 1]);
}
