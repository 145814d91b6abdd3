/*
 * containers.h
 *		The min-heap, hash set, bitmap and random number generator of the inner loops.
 *
 * PostgreSQL has all four, but src/core builds without PostgreSQL.
 */
#ifndef VSEARCH_CORE_UTIL_CONTAINERS_H
#define VSEARCH_CORE_UTIL_CONTAINERS_H

#include <stdint.h>
#include <string.h>

#include "core/util/memory.h"

/* A growable array of integers.  The min_heap_ functions keep it in binary heap order. */
typedef struct KeyArray
{
	uint64_t *items;
	size_t count;
	size_t capacity;
} KeyArray;

/* The caller frees the items field. */
static inline KeyArray
key_array_create(size_t capacity)
{
	return (KeyArray) {host_alloc(capacity * sizeof(uint64_t)), 0, capacity};
}

static inline void
key_array_reserve(KeyArray *keys, size_t additional_count)
{
	assert(keys->count <= keys->capacity);
	if (keys->count + additional_count > keys->capacity)
		keys->items = array_reserve(keys->items, &keys->capacity, keys->count + additional_count,
									sizeof(uint64_t));
}

static inline void
key_array_append(KeyArray *keys, uint64_t key)
{
	key_array_reserve(keys, 1);
	keys->items[keys->count++] = key;
}

/* Store key at index, which must be vacant, or at the ancestor where it restores heap order. */
static inline void
min_heap_sift_up(KeyArray *heap, size_t index, uint64_t key)
{
	assert(index < heap->capacity);
	for (; index > 0 && heap->items[(index - 1) / 2] > key; index = (index - 1) / 2)
		heap->items[index] = heap->items[(index - 1) / 2];
	heap->items[index] = key;
}

static inline void
min_heap_push(KeyArray *heap, uint64_t key)
{
	key_array_reserve(heap, 1);
	min_heap_sift_up(heap, heap->count++, key);
}

/*
 * Replace the minimum with key.  The vacancy first moves down to a leaf, which needs
 * no branch that depends on the keys, and key then sifts up from there.
 */
static inline void
min_heap_replace_min(KeyArray *heap, uint64_t key)
{
	size_t index = 0;

	for (size_t child = 1; child < heap->count; child = 2 * index + 1)
	{
		child += heap->items[child + (child + 1 < heap->count)] < heap->items[child];
		heap->items[index] = heap->items[child];
		index = child;
	}
	min_heap_sift_up(heap, index, key);
}

static inline uint64_t
min_heap_pop(KeyArray *heap)
{
	uint64_t min_key;

	assert(heap->count > 0);
	min_key = heap->items[0];
	heap->count--;
	min_heap_replace_min(heap, heap->items[heap->count]);
	return min_key;
}

/*
 * Add key to a heap that retains the k smallest keys.  The heap stores their bitwise
 * complements, so that the largest retained key is at the root.
 */
static inline void
top_k_heap_add(KeyArray *heap, uint64_t key, size_t k)
{
	min_heap_push(heap, ~key);
	if (heap->count > k)
		min_heap_pop(heap);
}

/* A key keeps 20 mantissa bits, so it underestimates its score by less than this fraction. */
constexpr double KEY_RELATIVE_ERROR = 0x1p-19;

/* Return an integer that sorts by score, truncated to about six digits, and then by id. */
static inline uint64_t
key_pack(double score, uint32_t id)
{
	uint64_t bits;

	memcpy(&bits, &score, sizeof(bits));
	bits ^= (uint64_t) ((int64_t) bits >> 63) | (UINT64_C(1) << 63);
	return (bits & ~(uint64_t) UINT32_MAX) | id;
}

/* Return the score passed to key_pack(), rounded down by at most KEY_RELATIVE_ERROR. */
static inline double
key_get_score(uint64_t key)
{
	uint64_t bits = key & ~(uint64_t) UINT32_MAX;
	double score;

	bits = bits >> 63 ? bits ^ UINT64_C(1) << 63 : ~bits;
	memcpy(&score, &bits, sizeof(score));
	return score;
}

static inline uint32_t
key_get_id(uint64_t key)
{
	return (uint32_t) key;
}

/* A hash set of nonzero ids, with linear probing and a load factor of at most 1/4. */
typedef struct IdSet
{
	uint32_t *slots; /* 0 marks an empty slot */
	int log2_capacity;
	size_t count;
} IdSet;

/* The caller frees the slots field. */
static inline IdSet
idset_create(int log2_capacity)
{
	assert(log2_capacity >= 2);
	return (IdSet) {host_alloc_zero(sizeof(uint32_t) << log2_capacity), log2_capacity, 0};
}

static inline void
idset_clear(IdSet *set)
{
	if (set->count > 0)
		memset(set->slots, 0, sizeof(uint32_t) << set->log2_capacity);
	set->count = 0;
}

/* Return the slot that holds id, or the empty slot for it.  This uses Fibonacci hashing. */
static inline uint32_t *
idset_find_slot(const IdSet *set, uint32_t id)
{
	size_t index = (id * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - set->log2_capacity);

	while (set->slots[index] != 0 && set->slots[index] != id)
		index = (index + 1) & (((size_t) 1 << set->log2_capacity) - 1);
	return &set->slots[index];
}

static inline bool
idset_contains(const IdSet *set, uint32_t id)
{
	return *idset_find_slot(set, id) != 0;
}

/* Add id, and return true if the set did not contain it. */
static inline bool
idset_add(IdSet *set, uint32_t id)
{
	uint32_t *slot = idset_find_slot(set, id);

	if (*slot != 0)
		return false;
	*slot = id;
	if (++set->count > (size_t) 1 << (set->log2_capacity - 2))
	{
		IdSet old = *set;

		*set = idset_create(old.log2_capacity + 1);
		set->count = old.count;
		for (size_t i = 0; i < (size_t) 1 << old.log2_capacity; i++)
			if (old.slots[i] != 0)
				*idset_find_slot(set, old.slots[i]) = old.slots[i];
		host_free(old.slots);
	}
	return true;
}

/* A set of ids below limit.  Adding or removing a larger id has no effect. */
typedef struct IdBitmap
{
	uint64_t *words;
	uint32_t limit;
} IdBitmap;

/* The caller frees the words field. */
static inline IdBitmap
idbitmap_create(uint32_t limit)
{
	return (IdBitmap) {host_alloc_zero((limit / 64 + 1) * sizeof(uint64_t)), limit};
}

/* Raise the bitmap's limit to at least limit, and keep its members. */
static inline void
idbitmap_grow(IdBitmap *bitmap, uint32_t limit)
{
	size_t old_word_count = bitmap->limit / 64 + 1;
	size_t word_count = limit / 64 + 1;

	if (limit <= bitmap->limit)
		return;
	bitmap->words = host_realloc(bitmap->words, word_count * sizeof(uint64_t));
	memset(bitmap->words + old_word_count, 0, (word_count - old_word_count) * sizeof(uint64_t));
	bitmap->limit = limit;
}

static inline bool
idbitmap_contains(const IdBitmap *bitmap, uint32_t id)
{
	return id < bitmap->limit && (bitmap->words[id / 64] >> id % 64 & 1);
}

static inline void
idbitmap_add(IdBitmap *bitmap, uint32_t id)
{
	if (id < bitmap->limit)
		bitmap->words[id / 64] |= UINT64_C(1) << id % 64;
}

static inline void
idbitmap_remove(IdBitmap *bitmap, uint32_t id)
{
	if (id < bitmap->limit)
		bitmap->words[id / 64] &= ~(UINT64_C(1) << id % 64);
}

/* A qsort() comparator for ascending order.  Neither value may be NaN. */
static inline int
compare_doubles(const void *left, const void *right)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

/* A qsort() comparator for the items of a KeyArray, in ascending order. */
static inline int
compare_keys(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *) left;
	uint64_t b = *(const uint64_t *) right;

	return (a > b) - (a < b);
}

/* Advance *state, and return the next value of SplitMix64.  Stored projections depend on it. */
static inline uint64_t
random_next(uint64_t *state)
{
	uint64_t z = *state += UINT64_C(0x9E3779B97F4A7C15);

	z = (z ^ (z >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
	z = (z ^ (z >> 27)) * UINT64_C(0x94D049BB133111EB);
	return z ^ (z >> 31);
}

#endif
