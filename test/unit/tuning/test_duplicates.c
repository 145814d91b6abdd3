/*
 * test_duplicates.c
 *		Tests the rule that separates a row's duplicates from its other neighbors.
 */
#include "core/tuning/duplicates.h"
#include "unit.h"

/* Adds count distances from first upward, in steps of 1% of first.  The order is descending. */
static void
add_distances(DuplicateFinder *finder, int count, double first)
{
	for (int i = count - 1; i >= 0; i--)
		duplicate_finder_add(finder, pow(first * (1 + 0.01 * i), 2));
}

static void
test_near_duplicates(void)
{
	static const double distances[] = {1e-9, 1e-3, 0.1, 0.4};

	for (int count = 0; count <= 2 * MAX_NEAR_DUPLICATES; count++)
		for (size_t i = 0; i < sizeof(distances) / sizeof(distances[0]); i++)
		{
			DuplicateFinder finder = {};
			DuplicateGroup group;

			add_distances(&finder, 100, 2);
			add_distances(&finder, count, distances[i]);
			group = duplicate_finder_get_group(&finder);
			EXPECT(group.row_count == (count <= MAX_NEAR_DUPLICATES ? count : 0), "%d rows at %g",
				   count, distances[i]);
			EXPECT(group.row_count == 0
					   ? group.squared_radius == 0
					   : group.squared_radius > pow(distances[i] * (1 + 0.01 * count), 2) &&
							 group.squared_radius < 4,
				   "radius of %d rows at %g", count, distances[i]);
		}
	end_test("near rows are duplicates unless they are as many as a cluster");
}

static void
test_exact_copies(void)
{
	DuplicateFinder finder = {};

	add_distances(&finder, 500, 0);
	duplicate_finder_add(&finder, NAN);
	duplicate_finder_add(&finder, INFINITY);
	EXPECT(duplicate_finder_get_group(&finder).row_count == 0, "no other row");
	add_distances(&finder, 100, 1);
	EXPECT(duplicate_finder_get_group(&finder).row_count == 500, "exact copies");
	add_distances(&finder, 3, 1e-2);
	add_distances(&finder, 2, 1e-6);
	EXPECT(duplicate_finder_get_group(&finder).row_count == 505, "nested groups");
	end_test("any number of exact copies are duplicates, and the outermost group counts");
}

/*
 * At uniform density, the volumes of the balls that reach consecutive neighbors differ by Exp(1).
 */
static void
test_false_positives(void)
{
	constexpr int sample_count = 5000;

	for (int dims = 1; dims <= 128; dims *= 2)
	{
		int group_count = 0;

		for (int sample = 0; sample < sample_count; sample++)
		{
			DuplicateFinder finder = {};
			double volume = 0;

			for (int i = 0; i < DUPLICATE_SEARCH_ROWS; i++)
			{
				volume -= log((random_below(1000000) + 0.5) / 1000000);
				duplicate_finder_add(&finder, pow(volume, 2.0 / dims));
			}
			group_count += duplicate_finder_get_group(&finder).row_count > 0;
		}
		EXPECT(group_count <= 0.01 * sample_count, "%d groups in %d dimensions", group_count, dims);
	}
	end_test("independent rows rarely have duplicates, in any dimension");
}

int
main(void)
{
	test_near_duplicates();
	test_exact_copies();
	test_false_positives();
	return finish_tests();
}
