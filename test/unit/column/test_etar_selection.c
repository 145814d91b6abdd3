/*
 * test_etar_selection.c
 *		Tests query heads and shortlists against sorting, and the choice of rho and rerank_count.
 */
#include "column/reference_head.h"
#include "core/column/etar_head.h"
#include "core/column/etar_tuning.h"
#include "core/util/shortlist.h"

typedef enum Distribution
{
	DENSE,
	SPARSE,
	HEAVY_TAILED,
	MANY_TIES,
	EQUAL_MAGNITUDE,
	ZERO,
	DISTRIBUTION_COUNT
} Distribution;

static float
sample_value(Distribution distribution)
{
	switch (distribution)
	{
		case DENSE:
			return (float) random_normal();
		case SPARSE:
			return random_below(10) == 0 ? (float) random_normal() : 0;
		case HEAVY_TAILED:
			return (float) pow(random_normal(), 5);
		case MANY_TIES:
			return (float) (random_below(7) - 3);
		case EQUAL_MAGNITUDE:
			return (float) (2 * random_below(2) - 1);
		default:
			return 0;
	}
}

/* Energies are in fixed point, so rho is effectively rounded by up to this amount. */
#define RHO_TOLERANCE(dims) (1e-7 + (dims) * 0x1p-30)

static void
check_against_sorting(const double *query, int dims, double rho, int hmax, const bool *is_selected,
					  int size)
{
	bool *is_head = NEW(bool, dims);

	EXPECT(size >= compute_reference_head(query, dims, rho - RHO_TOLERANCE(dims), hmax, is_head) &&
			   size <= compute_reference_head(query, dims, fmin(rho + RHO_TOLERANCE(dims), 1), hmax,
											  is_head),
		   "%d of %d at rho %g, hmax %d", size, dims, rho, hmax);
	compute_reference_head(query, dims, size > 0 ? 2 : 0, size, is_head);
	EXPECT(memcmp(is_selected, is_head, dims) == 0, "%d dims at rho %g, hmax %d", dims, rho, hmax);
	free(is_head);
}

/* Extends one head through ascending values of rho, as a calibration trial does. */
static void
check_head(int dims, Distribution distribution, int hmax, float scale)
{
	static const double rhos[] = {0.01, 0.5, 0.5, 0.9, 0.99, 1};
	QueryHead head = query_head_create(dims);
	double *query = NEW(double, dims);
	bool *is_selected = NEW(bool, dims);
	double norm;

	for (int j = 0; j < dims; j++)
		query[j] = head.tail[j] = scale * sample_value(distribution);
	norm = fmax((double) reference_norm(head.tail, dims), DBL_MIN);
	query_head_reset(&head);
	for (int r = 0; r < lengthof(rhos); r++)
	{
		int added_count = query_head_extend(&head, rhos[r], hmax);

		for (int i = 0; i < added_count; i++)
		{
			int j = head.added_coordinates[i];

			EXPECT(!is_selected[j] && (i == 0 || j > head.added_coordinates[i - 1]), "%d of %d", j,
				   dims);
			EXPECT(is_close(head.added_values[i], query[j] / norm, FLT_EPSILON), "%d of %d", j,
				   dims);
			is_selected[j] = true;
		}
		for (int j = 0; j < dims; j++)
			EXPECT(is_close(head.tail[j], is_selected[j] ? 0 : query[j] / norm, FLT_EPSILON),
				   "%d of %d", j, dims);
		check_against_sorting(query, dims, rhos[r], hmax, is_selected, head.size);
	}
	query_head_free(&head);
	free(query);
	free(is_selected);
}

static void
test_heads(void)
{
	static const int dims[] = {1, 2, 3, 63, 64, 65, 256, 1000, MAX_DIMS};
	static const int hmax_values[] = {0, 1, 40, MAX_DIMS};
	static const float scales[] = {1, 1e30F, 1e-30F, 3};

	for (int d = 0; d < lengthof(dims); d++)
		for (Distribution distribution = 0; distribution < DISTRIBUTION_COUNT; distribution++)
			for (int c = 0; c < lengthof(hmax_values); c++)
				check_head(dims[d], distribution, hmax_values[c],
						   scales[(d + c) % lengthof(scales)]);
	end_test("%s: a head is the shortest prefix of the sorted coordinates", kernels->name);
}

/* order selects random (0), ascending (1), descending (2) or equal (3) scores. */
static void
check_shortlist(Shortlist *shortlist, size_t count, int order)
{
	uint64_t *all_keys = NEW(uint64_t, count);
	size_t expected_count = count < shortlist->limit ? count : shortlist->limit;

	shortlist_clear(shortlist);
	for (size_t i = 0; i < count; i++)
	{
		double scores[] = {random_below(2001) - 1000, (double) i, -(double) i, 7};

		all_keys[i] = key_pack(scores[order], i + 1);
		if (scores[order] <= shortlist->max_score)
			shortlist_add(shortlist, scores[order], i + 1);
	}
	shortlist_trim(shortlist);
	qsort(all_keys, count, sizeof(uint64_t), compare_keys);
	qsort(shortlist->keys.items, shortlist->keys.count, sizeof(uint64_t), compare_keys);
	EXPECT(shortlist->keys.count == expected_count &&
			   memcmp(shortlist->keys.items, all_keys, expected_count * sizeof(uint64_t)) == 0,
		   "%zu of %zu in order %d", shortlist->limit, count, order);
	EXPECT(count > shortlist->limit || shortlist->max_score == INFINITY, "%zu of %zu",
		   shortlist->limit, count);
	free(all_keys);
}

static void
test_shortlists(void)
{
	static const size_t limits[] = {1, 2, 3, 10, 100, 1000};

	for (int i = 0; i < lengthof(limits); i++)
	{
		size_t limit = limits[i];
		size_t counts[] = {5000, 0, limit - 1, limit, limit + 1, 2 * limit, 2 * limit + 1};
		Shortlist shortlist = shortlist_create(limit);

		for (int c = 0; c < lengthof(counts); c++)
			for (int order = 0; order < 4; order++)
				check_shortlist(&shortlist, counts[c], order);
		free(shortlist.keys.items);
	}
	end_test("a shortlist keeps the smallest keys");
}

/*
 * Each level needs rerank_counts[level] for every recall and k.  Higher levels have larger heads.
 */
static Tuning
create_calibrated_tuning(double row_count, const float *rerank_counts)
{
	Tuning tuning = {.row_count = row_count, .node_count = row_count};

	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
	{
		tuning.trial_cost.head_fractions[level] = 0.1F + 0.15F * (float) level;
		for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
			for (int i = 0; i < RECALL_GRID_SIZE; i++)
				tuning.ef_tables[level].values[k_index][i] = rerank_counts[level];
	}
	return tuning;
}

static EtarParameters
choose_parameters(const Tuning *tuning, double recall, double k, double rho, double rerank_count)
{
	return etar_choose_parameters(&(EtarTuningInput){tuning, 256, 4, recall, k, rho, rerank_count});
}

static void
test_default_parameters(void)
{
	static const Tuning uncalibrated = {.row_count = 1e5, .node_count = 1e5};

	EXPECT(choose_parameters(&uncalibrated, 0.95, 10, 0, 0).rho == 0.93, "the default rho");
	EXPECT(choose_parameters(&uncalibrated, 0.95, 1, 0, 0).rerank_count == 200,
		   "the minimum default rerank_count");
	EXPECT(choose_parameters(&uncalibrated, 0.95, 100, 0, 0).rerank_count == 2000, "20 k");
	EXPECT(choose_parameters(&uncalibrated, 0.999, 10, 0, 0).rerank_count >
			   choose_parameters(&uncalibrated, 0.99, 10, 0, 0).rerank_count,
		   "a higher target");
	EXPECT(isinf(choose_parameters(&uncalibrated, 1, 10, 0, 0).rerank_count), "recall 1");
	end_test("an uncalibrated index uses the default parameters");
}

static void
test_fixed_parameters(void)
{
	Tuning tuning = create_calibrated_tuning(1e6, (float[]){16000, 4000, 1000, 400, 200});
	EtarParameters fixed = choose_parameters(&tuning, 0.99, 10, 0.8, 50);

	EXPECT(fixed.rho == 0.8 && fixed.rerank_count == 50, "%g and %g", fixed.rho,
		   fixed.rerank_count);
	EXPECT(choose_parameters(&tuning, 0.99, 70, 0.8, 50).rerank_count == 70,
		   "rerank_count is at least k");
	EXPECT(isinf(choose_parameters(&tuning, 1, 10, 0.8, 0).rerank_count), "recall 1");
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
	{
		double rho = etar_get_level_rho(level, 0);
		double rerank_count = tuning.ef_tables[level].values[0][0];

		EXPECT(choose_parameters(&tuning, 0.99, 10, rho, 0).rerank_count == rerank_count,
			   "level %d", level);
		EXPECT(choose_parameters(&tuning, 0.99, 10, rho + 0.009, 0).rerank_count == rerank_count,
			   "rho above level %d", level);
		EXPECT(choose_parameters(&tuning, 0.99, 10, 0, rerank_count).rho == rho, "level %d", level);
		EXPECT(choose_parameters(&tuning, 0.99, 10, 0, rerank_count - 1).rho ==
				   etar_get_level_rho(level + (level < RHO_LEVEL_COUNT - 1), 0),
			   "rerank_count too low for level %d", level);
		EXPECT(etar_get_level_rho(level, 0.2) == (level == 0 ? 0.2 : rho),
			   "level %d with a configured rho of 0.2", level);
	}
	end_test("a given rho or rerank_count is kept, and the other reaches the target recall");
}

static void
test_automatic_parameters(void)
{
	for (int best_level = 0; best_level < RHO_LEVEL_COUNT; best_level++)
	{
		float rerank_counts[RHO_LEVEL_COUNT];
		Tuning tuning;
		EtarParameters parameters;

		/* Lower levels would rerank every row, and higher levels only read more columns. */
		for (int level = 0; level < RHO_LEVEL_COUNT; level++)
			rerank_counts[level] = level < best_level ? 1e6F : 300;
		tuning = create_calibrated_tuning(1e6, rerank_counts);
		parameters = choose_parameters(&tuning, 0.99, 10, 0, 0);
		EXPECT(parameters.rho == etar_get_level_rho(best_level, 0) &&
				   parameters.rerank_count == 300,
			   "level %d", best_level);
		EXPECT(isinf(choose_parameters(&tuning, 1, 10, 0, 0).rerank_count), "recall 1");

		/* With 100 rows, the time to scan the columns is negligible. */
		tuning.node_count = 100;
		EXPECT(choose_parameters(&tuning, 0.99, 10, 0, 0).rho ==
				   etar_get_level_rho(RHO_LEVEL_COUNT - 1, 0),
			   "level %d", best_level);
	}
	end_test("the fastest level is chosen, or a higher level that is nearly as fast");
}

int
main(void)
{
	run_with_each_kernel_table(test_heads);
	test_shortlists();
	test_default_parameters();
	test_fixed_parameters();
	test_automatic_parameters();
	return finish_tests();
}
