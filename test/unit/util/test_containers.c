/*
 * test_containers.c
 *		Tests the containers, the memory helpers and the search frontier against simple arrays.
 */
#include "core/graph/frontier.h"
#include "unit.h"

constexpr int ITEM_COUNT = 2000;

static void
test_heap(void)
{
	KeyArray heap = key_array_create(1);
	uint64_t expected_keys[ITEM_COUNT];
	int count = 0;

	for (int push_count = 0; push_count < ITEM_COUNT || count > 0;)
	{
		if (push_count < ITEM_COUNT && (count == 0 || random_below(3) > 0))
		{
			/* Shifting makes many keys equal. */
			expected_keys[count] = random_next(&rng_state);
			expected_keys[count] >>= random_below(64);
			min_heap_push(&heap, expected_keys[count++]);
			push_count++;
		}
		else
		{
			int min_index = 0;

			for (int i = 1; i < count; i++)
				min_index = expected_keys[i] < expected_keys[min_index] ? i : min_index;
			EXPECT(min_heap_pop(&heap) == expected_keys[min_index], "%d keys", count);
			expected_keys[min_index] = expected_keys[--count];
		}
		EXPECT(heap.count == (size_t) count, "count %zu, expected %d", heap.count, count);
	}
	free(heap.items);
	end_test("the heap grows, and pops its minimum key");
}

static void
test_key_order(void)
{
	static const double scores[] = {-INFINITY, -DBL_MAX, -1.00001, -1,	 -1e-300, 0,	   1e-300,
									1e-90,	   1,		 1.00001,  1e80, DBL_MAX, INFINITY};

	for (int i = 0; i < lengthof(scores); i++)
	{
		uint64_t last_key = key_pack(scores[i], UINT32_MAX);

		EXPECT(key_get_id(last_key) == UINT32_MAX && key_get_id(key_pack(scores[i], 7)) == 7, "%g",
			   scores[i]);
		EXPECT(key_pack(scores[i], 1) < key_pack(scores[i], 2), "%g", scores[i]);
		for (int j = i + 1; j < lengthof(scores); j++)
			EXPECT(last_key < key_pack(scores[j], 0), "%g and %g", scores[i], scores[j]);
	}
	end_test("keys sort by score and then by id");
}

static void
test_id_set(void)
{
	static const uint32_t strides[] = {1, 16, 1 << 20, UINT32_MAX};
	IdSet set = idset_create(2);

	for (int s = 0; s < lengthof(strides); s++)
	{
		bool is_member[ITEM_COUNT] = {};
		size_t count = 0;

		for (int step = 0; step < ITEM_COUNT; step++)
		{
			int i = random_below(ITEM_COUNT);

			EXPECT(idset_add(&set, (i + 1) * strides[s]) == !is_member[i], "id %d, stride %u", i,
				   strides[s]);
			count += !is_member[i];
			is_member[i] = true;
		}
		for (int i = 0; i < ITEM_COUNT; i++)
			EXPECT(idset_contains(&set, (i + 1) * strides[s]) == is_member[i], "id %d, stride %u",
				   i, strides[s]);
		EXPECT(set.count == count, "count %zu, expected %zu", set.count, count);
		idset_clear(&set);
	}
	free(set.slots);
	end_test("the id set grows and clears");
}

static void
test_bitmap(void)
{
	static const uint32_t limits[] = {0, 1, 63, 64, 65, 10, 128, 199};
	IdBitmap bitmap = idbitmap_create(0);
	bool is_member[256] = {};
	uint32_t limit = 0;

	for (int l = 0; l < lengthof(limits); l++)
	{
		idbitmap_grow(&bitmap, limits[l]);
		limit = limits[l] > limit ? limits[l] : limit;
		for (int step = 0; step < 300; step++)
		{
			uint32_t id = random_below(lengthof(is_member));

			if (step % 3)
				idbitmap_add(&bitmap, id);
			else
				idbitmap_remove(&bitmap, id);
			is_member[id] = step % 3 && id < limit;
		}
		for (int id = 0; id < lengthof(is_member); id++)
			EXPECT(idbitmap_contains(&bitmap, id) == is_member[id], "%d with limit %u", id, limit);
		EXPECT(!idbitmap_contains(&bitmap, UINT32_MAX), "limit %u", limit);
	}
	free(bitmap.words);
	end_test("the bitmap grows, and ignores ids past its limit");
}

static uint64_t
find_min_unvisited_key(const Frontier *frontier, const uint64_t *keys, int count)
{
	uint64_t min_key = NO_KEY;

	for (int i = 0; i < count; i++)
		if (keys[i] < min_key && !idset_contains(&frontier->visited, key_get_id(keys[i])))
			min_key = keys[i];
	return min_key;
}

/* Scores are distinct, but each node has several. */
static void
test_frontier(void)
{
	Frontier frontier = frontier_create(3);
	uint64_t keys[ITEM_COUNT];
	uint64_t min_key;
	int count = 0;

	do
	{
		int length = count < ITEM_COUNT - 40 ? random_below(40) + (count == 0) : 0;

		for (int i = count; i < count + length; i++)
			keys[i] =
				i % 9 == 8 ? NO_KEY : key_pack(i * 997 % ITEM_COUNT - 500, 1 + random_below(400));
		memcpy(frontier_open_run(&frontier, length), keys + count, length * sizeof(uint64_t));
		frontier_close_run(&frontier);
		count += length;

		min_key = find_min_unvisited_key(&frontier, keys, count);
		EXPECT(frontier_peek(&frontier, min_key) == 0, "at the bound, %d keys", count);
		if (min_key == NO_KEY)
			break;
		EXPECT(frontier_peek(&frontier, min_key + 1) == key_get_id(min_key),
			   "below the bound, %d keys", count);
	} while (idset_add(&frontier.visited, key_get_id(min_key)));
	EXPECT(count >= ITEM_COUNT - 40, "exhausted after %d keys", count);
	frontier_free(&frontier);
	end_test("the frontier returns the minimum key of an unvisited node");
}

static void
test_aligned_allocation(void)
{
	for (size_t size = 0; size <= 300; size++)
	{
		char *bytes = memset(aligned_alloc_bytes(size), 1, size);
		char *zeros = aligned_alloc_zero(size);

		EXPECT((uintptr_t) bytes % 64 == 0 && (uintptr_t) zeros % 64 == 0, "%zu bytes", size);
		for (size_t i = 0; i < size; i++)
			EXPECT(zeros[i] == 0, "byte %zu of %zu", i, size);
		aligned_free(bytes);
		aligned_free(zeros);
	}
	end_test("aligned allocations start at a cache line boundary");
}

static void
test_array_growth(void)
{
	int *items = nullptr;
	size_t capacity = 0;

	for (int i = 0; i < ITEM_COUNT; i++)
	{
		items = array_reserve(items, &capacity, i + 1, sizeof(int));
		items[i] = i;
	}
	EXPECT(capacity == 2048, "capacity %zu after doubling", capacity);
	items = array_reserve(items, &capacity, 5000, sizeof(int));
	EXPECT(capacity == 5000, "capacity %zu after a large request", capacity);
	for (int i = 0; i < ITEM_COUNT; i++)
		EXPECT(items[i] == i, "item %d", i);
	free(items);
	end_test("an array grows geometrically, and keeps its items");
}

int
main(void)
{
	test_aligned_allocation();
	test_array_growth();
	test_heap();
	test_key_order();
	test_id_set();
	test_bitmap();
	test_frontier();
	return finish_tests();
}
