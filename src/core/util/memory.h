/*
 * memory.h
 *		Aligned allocation, array growth and cache prefetching, on top of the host's allocator.
 */
#ifndef VSEARCH_CORE_UTIL_MEMORY_H
#define VSEARCH_CORE_UTIL_MEMORY_H

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>

#include "core/util/host.h"

/* The cache line size of x86-64 and most Arm CPUs, which is also one AVX-512 register. */
constexpr int CACHE_LINE_BYTES = 64;

/*
 * The most bytes worth prefetching at once.  A core tracks a limited number of
 * outstanding cache misses, and drops prefetches beyond about this size.
 */
constexpr int MAX_PREFETCH_BYTES = 2048;

/*
 * Return the first cache line boundary after the start of allocation.  The byte
 * before the boundary records the offset, from 1 to CACHE_LINE_BYTES.
 */
static inline void *
aligned_mark_allocation(uint8_t *allocation)
{
	size_t offset = CACHE_LINE_BYTES - (uintptr_t) allocation % CACHE_LINE_BYTES;

	allocation[offset - 1] = (uint8_t) offset;
	return allocation + offset;
}

/* Allocate size bytes that start at a cache line boundary.  Free them with aligned_free(). */
[[nodiscard]] static inline void *
aligned_alloc_bytes(size_t size)
{
	return aligned_mark_allocation(host_alloc(size + CACHE_LINE_BYTES));
}

[[nodiscard]] static inline void *
aligned_alloc_zero(size_t size)
{
	return aligned_mark_allocation(host_alloc_zero(size + CACHE_LINE_BYTES));
}

static inline void
aligned_free(void *pointer)
{
	uint8_t *aligned = pointer;

	assert((uintptr_t) aligned % CACHE_LINE_BYTES == 0);
	assert(aligned[-1] >= 1 && aligned[-1] <= CACHE_LINE_BYTES);
	host_free(aligned - aligned[-1]);
}

/* Return the next capacity of a full array.  Doubling makes appends amortized constant time. */
static inline size_t
array_grow_capacity(size_t capacity, size_t required_count)
{
	assert(required_count > capacity);
	return required_count > 2 * capacity ? required_count : 2 * capacity;
}

/*
 * Return items, reallocated if *capacity is less than required_count, and update
 * *capacity.  items may be nullptr if *capacity is 0.
 */
[[nodiscard]] static inline void *
array_reserve(void *items, size_t *capacity, size_t required_count, size_t item_size)
{
	size_t new_capacity;
	size_t size;

	assert(items != nullptr || *capacity == 0);
	if (required_count <= *capacity)
		return items;
	new_capacity = array_grow_capacity(*capacity, required_count);
	if (ckd_mul(&size, new_capacity, item_size))
		size = SIZE_MAX; /* The host rejects this size. */
	items = items == nullptr ? host_alloc(size) : host_realloc(items, size);
	*capacity = new_capacity;
	return items;
}

/* Prefetch all cache lines of a range at once, so that their misses overlap. */
static inline void
prefetch_bytes(const void *start, size_t size)
{
	for (size_t offset = 0; offset < size; offset += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *) start + offset);
}

static inline size_t
min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

#endif
