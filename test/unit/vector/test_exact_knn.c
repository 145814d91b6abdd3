/*
 * test_exact_knn.c
 *		Tests exact search against a sort of all distances, and LID against its formula.
 */
#include "core/tuning/statistics.h"
#include "core/vector/exact_knn.h"
#include "unit.h"

/* Each exceeds what one matrix product takes, and is not a multiple of it. */
constexpr int ROW_COUNT = 301;
constexpr int QUERY_COUNT = 19;

typedef struct Distribution
{
	const char *name;
	double offset;
	double stddev;
	double query_stddev;	   /* 0 to use rows as the queries */
	int distinct_count;		   /* if not 0, the number of distinct rows */
	bool has_mixed_magnitudes; /* each row has a magnitude of its own */
} Distribution;

static const Distribution distributions[] = {
	{"ordinary", 0, 1, 1},
	{"rows as queries", 0, 1},
	{"far offset", 1e6, 0.5, 0.5},
	{"near ties", 1, 1e-7},
	{"1e37", 0, 1e37, 1e37},
	{"denormal", 0, 1e-43, 1e-43},
	{"far queries", 0, 1, 1e30},
	{"far rows", 0, 1e30, 1},
	{"tiny rows", 0, 1e-30, 1e10},
	{"copies", 0, 1, 0, 7},
	{"equal", 0, 1, 0, 1},
	{"zero", 0, 0},
	{"mixed magnitudes", 0, 1, 1, 0, true},
	{"mixed magnitudes, rows as queries", 0, 1, 0, 0, true},
};

static float *
new_rows(const Distribution *distribution, int dims)
{
	float *rows = NEW(float, ROW_COUNT * dims);

	for (int r = 0; r < ROW_COUNT; r++)
		if (distribution->distinct_count > 0 && r >= distribution->distinct_count)
			memcpy(rows + r * dims, rows + r % distribution->distinct_count * dims,
				   dims * sizeof(float));
		else
			fill_normal(rows + r * dims, dims, distribution->offset,
						distribution->has_mixed_magnitudes ? ldexp(1, random_below(240) - 120)
														   : distribution->stddev);
	return rows;
}

/* Ties may be in any order, so compare distances by rank, and check each row's own distance. */
static void
check_neighbors(ExactKnn *knn, Metric metric, QueryBatch queries, int q, const float *rows,
				int row_count, int k, const char *name)
{
	const float *query = queries.vectors + q * queries.dims;
	double distances[ROW_COUNT];
	double sorted[ROW_COUNT];
	double tolerance = metric == METRIC_COSINE ? 1e-30 : 0; /* between parallel vectors */
	int eligible_count = 0;
	int count;
	const Neighbor *actual = exact_knn_get_neighbors(knn, q, &count);

	for (int r = 0; r < row_count; r++)
	{
		distances[r] =
			queries.excluded_row_ids != nullptr && queries.excluded_row_ids[q] == (uint64_t) r
				? NAN
				: metric_compute_distance(metric, query, rows + r * queries.dims, queries.dims);
		if (!isnan(distances[r]))
			sorted[eligible_count++] = distances[r];
	}
	qsort(sorted, eligible_count, sizeof(double), compare_doubles);

	EXPECT(count == (k < eligible_count ? k : eligible_count), "%s: %d of %d", name, count,
		   eligible_count);
	for (int i = 0; i < count && i < eligible_count; i++)
	{
		EXPECT(is_close(actual[i].distance, sorted[i], tolerance) &&
				   distances[actual[i].row_id] == actual[i].distance,
			   "%s, %d dims, rank %d of %d: %g, expected %g", name, queries.dims, i, k,
			   actual[i].distance, sorted[i]);
		distances[actual[i].row_id] = NAN;
	}
}

static void
check_distribution(Metric metric, const Distribution *distribution, int dims, int k)
{
	float *rows = new_rows(distribution, dims);
	float *query_vectors =
		new_normal_vector(QUERY_COUNT * dims, distribution->offset, distribution->query_stddev);
	uint64_t excluded_row_ids[QUERY_COUNT];
	QueryBatch queries = {query_vectors, nullptr, dims > 100 ? 2 : QUERY_COUNT, dims};
	ExactKnn *knn;

	for (int q = 0; q < QUERY_COUNT; q++)
		excluded_row_ids[q] = q;
	if (distribution->query_stddev == 0)
		queries = (QueryBatch){rows, excluded_row_ids, queries.count, dims};
	knn = exact_knn_create(metric, queries, k);

	/* A scaling experiment reads intermediate results, and then adds more rows. */
	for (int row_count = 1; row_count <= ROW_COUNT; row_count++)
	{
		exact_knn_add_row(knn, rows + (row_count - 1) * dims, row_count - 1);
		for (int q = 0; q < queries.count && (row_count == 5 || row_count == ROW_COUNT); q++)
			check_neighbors(knn, metric, queries, q, rows, row_count, k, distribution->name);
	}
	exact_knn_free(knn);
	free(rows);
	free(query_vectors);
}

static void
test_exact_knn(void)
{
	static const int cases[][2] = {{1, 10}, {3, 1}, {3, ROW_COUNT + 1}, {70, 10}, {1025, 3}};

	for (Metric metric = METRIC_L2; metric <= LAST_DENSE_METRIC; metric++)
	{
		for (int s = 0; s < lengthof(distributions); s++)
			for (int c = 0; c < lengthof(cases); c++)
				check_distribution(metric, &distributions[s], cases[c][0], cases[c][1]);
		end_test("%s: exact neighbors by %s", kernels->name, metric_names[metric]);
	}
}

static void
test_lid(void)
{
	/* The logarithms of the ratios are -2, -1 and 0 times ln 2. */
	Neighbor doubling[] = {{0}, {1}, {2}, {4}};
	Neighbor cosines[] = {{1e-16}, {0.01}, {0.04}, {0.16}};
	Neighbor equidistant[] = {{0}, {3}, {3}};

	EXPECT(is_close(lid_estimate(METRIC_L2, doubling + 1, 3), 1 / M_LN2, 1e-12), "L2");
	EXPECT(is_close(lid_estimate(METRIC_L2, doubling, 4), 1 / M_LN2, 1e-12), "with a duplicate");
	EXPECT(is_close(lid_estimate(METRIC_COSINE, cosines, 4), 1 / M_LN2, 1e-12), "cosine");
	EXPECT(isnan(lid_estimate(METRIC_L2, equidistant, 3)), "equal distances");
	EXPECT(isnan(lid_estimate(METRIC_L2, equidistant, 1)), "only duplicates");
	end_test("LID follows its formula");
}

int
main(void)
{
	run_with_each_kernel_table(test_exact_knn);
	test_lid();
	return finish_tests();
}
