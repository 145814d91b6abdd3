/*
 * test_linf_subset.c
 *		Tests coordinate subsets and witness trees against reference implementations.
 */
#include "core/column/linf_embed.h"
#include "core/util/memory.h"
#include "unit.h"

constexpr int QUERY_COUNT = 6;

typedef enum DataKind
{
	DATA_WALKS, /* random walks with integer steps, so that differences are exact */
	DATA_TIES,	/* few distinct values, and duplicate rows */
	DATA_HUGE	/* differences that overflow float */
} DataKind;

typedef struct TestCase
{
	DataKind data_kind;
	int row_count;
	int dims;
	size_t max_column_bytes;
	double distortion;
	int branching;
} TestCase;

#define CASE_FORMAT "%d rows of %d dims, %zu column bytes, distortion %g, branching %d"
#define CASE_VALUES(c) (c).row_count, (c).dims, (c).max_column_bytes, (c).distortion, (c).branching

typedef struct MemoryFile
{
	TempFile file;
	char *bytes;
	size_t size;
} MemoryFile;

typedef struct TestSegment
{
	SegmentReader reader;
	char *blocks;
	int block_count;
	bool is_removed;

	TestCase test_case;
	float *values;
	int *witnesses; /* of each ordered pair */
	SubsetSegment subset;
} TestSegment;

typedef struct ReferencePair
{
	double distance;
	int x;
	int y;
} ReferencePair;

static void
write_file(TempFile *base, uint64_t offset, const void *data, size_t size)
{
	MemoryFile *file = (MemoryFile *) base;

	EXPECT(offset == file->size, "a write at %zu", (size_t) offset);
	file->size = offset + size;
	file->bytes = host_realloc(file->bytes, file->size);
	memcpy(file->bytes + offset, data, size);
}

static void
read_file(TempFile *base, uint64_t offset, void *data, size_t size)
{
	const MemoryFile *file = (MemoryFile *) base;

	EXPECT(offset + size <= file->size, "a read at %zu", (size_t) offset);
	memcpy(data, file->bytes + offset, size);
}

static void
append_block(void *arg, const void *block, size_t size)
{
	TestSegment *segment = arg;
	size_t offset = (size_t) segment->block_count++ * SEGMENT_BLOCK_SIZE;

	segment->blocks = host_realloc(segment->blocks, offset + SEGMENT_BLOCK_SIZE);
	memcpy(memset(segment->blocks + offset, 0x7F, SEGMENT_BLOCK_SIZE), block, size);
}

static bool
read_blocks(SegmentReader *reader, const int *block_numbers, int count, int batch_size,
			BlockVisitor visit, void *arg)
{
	const TestSegment *segment = (TestSegment *) reader;

	EXPECT(batch_size == 1, "batch_size %d", batch_size);
	for (int i = 0; i < count && !segment->is_removed; i++)
	{
		const char *block = segment->blocks + (size_t) block_numbers[i] * SEGMENT_BLOCK_SIZE;

		EXPECT(block_numbers[i] < segment->block_count, "block %d", block_numbers[i]);
		visit(arg, i, 1, &block);
	}
	return !segment->is_removed;
}

static void
check_progress(int completed_columns, int dims)
{
	EXPECT(completed_columns < dims, "%d of %d", completed_columns, dims);
}

static const float *
get_row(const TestSegment *segment, int row)
{
	return segment->values + (size_t) row * segment->test_case.dims;
}

static void
fill_row(DataKind data_kind, float *row, int dims)
{
	for (int j = 0; j < dims; j++)
		if (data_kind == DATA_WALKS)
			row[j] = (j > 0 ? row[j - 1] : 0) + (float) (random_below(201) - 100);
		else if (data_kind == DATA_TIES)
			row[j] = (float) random_below(random_below(40) == 0 ? 7 : 2);
		else
			row[j] = (float) (random_below(2001) - 1000) * 0x1p118F;
}

static int
find_reference_witness(const float *x, const float *y, int dims)
{
	double distance = reference_linf_distance(x, y, dims);
	int j = 0;

	while (reference_linf_distance(x + j, y + j, 1) != distance)
		j++;
	return j;
}

static void
generate_rows(TestSegment *segment)
{
	int row_count = segment->test_case.row_count;
	int dims = segment->test_case.dims;

	segment->values = NEW(float, (size_t) row_count * dims);
	segment->witnesses = NEW(int, (size_t) row_count * row_count);
	for (int x = 0; x < row_count; x++)
	{
		float *row = segment->values + (size_t) x * dims;

		fill_row(segment->test_case.data_kind, row, dims);
		if (segment->test_case.data_kind == DATA_TIES && x % 5 == 1)
			memcpy(row, get_row(segment, random_below(x)), dims * sizeof(float));
		for (int y = 0; y < x; y++)
			segment->witnesses[x * row_count + y] = segment->witnesses[y * row_count + x] =
				find_reference_witness(row, get_row(segment, y), dims);
	}
}

static void
build_segment(TestSegment *segment, TestCase test_case)
{
	MemoryFile file = {{write_file, read_file}};
	PairMatrix matrix = {&file.file, test_case.dims};
	SubsetEmbedding embedding;

	*segment = (TestSegment){.reader = {read_blocks},
							 .test_case = test_case,
							 .subset = {&segment->reader, test_case.row_count, test_case.dims}};
	generate_rows(segment);
	for (int x = 0; x < test_case.row_count; x++)
		pair_matrix_add_row(&matrix, get_row(segment, x));
	pair_matrix_compute_distances(&matrix, test_case.max_column_bytes, check_progress);
	embedding = linf_build_embedding(&matrix, test_case.distortion, test_case.branching);
	linf_write_embedding(&embedding, append_block, segment);
	pair_matrix_free(&matrix);
	free(file.bytes);
	EXPECT(linf_count_subset_blocks(&embedding.header, test_case.row_count) ==
				   segment->block_count &&
			   linf_open_subset(&segment->subset, segment->block_count),
		   CASE_FORMAT, CASE_VALUES(test_case));
}

static void
free_segment(TestSegment *segment)
{
	free(segment->blocks);
	free(segment->values);
	free(segment->witnesses);
	free(segment->subset.coordinates);
}

static double
compute_distance_over(const uint32_t *coordinates, uint32_t count, const float *x, const float *y)
{
	double distance = 0;

	for (uint32_t i = 0; i < count; i++)
		distance = max_double(distance,
							  reference_linf_distance(x + coordinates[i], y + coordinates[i], 1));
	return distance;
}

static double
compute_subset_distance(const TestSegment *segment, const float *x, const float *y)
{
	return compute_distance_over(segment->subset.coordinates,
								 segment->subset.header.coordinate_count, x, y);
}

static int
compare_pairs(const void *left, const void *right)
{
	const ReferencePair *a = left;
	const ReferencePair *b = right;

	if (a->distance != b->distance)
		return a->distance > b->distance ? -1 : 1;
	return a->x != b->x ? a->x - b->x : a->y - b->y;
}

/* Visits the pairs by decreasing distance, and adds the witness of each distorted one. */
static uint32_t
select_reference_subset(const TestSegment *segment, uint32_t *selected)
{
	TestCase test_case = segment->test_case;
	ReferencePair *pairs = NEW(ReferencePair, (size_t) test_case.row_count * test_case.row_count);
	int count = 0;
	uint32_t size = 0;

	for (int x = 0; x < test_case.row_count; x++)
		for (int y = x + 1; y < test_case.row_count; y++)
			pairs[count++] = (ReferencePair){
				reference_linf_distance(get_row(segment, x), get_row(segment, y), test_case.dims),
				x, y};
	qsort(pairs, count, sizeof(ReferencePair), compare_pairs);
	for (const ReferencePair *pair = pairs; pair < pairs + count; pair++)
		if (test_case.distortion * compute_distance_over(selected, size, get_row(segment, pair->x),
														 get_row(segment, pair->y)) <
			pair->distance)
			selected[size++] = segment->witnesses[pair->x * test_case.row_count + pair->y];
	free(pairs);
	return size;
}

static void
check_greedy_subset(const TestSegment *segment)
{
	const SubsetSegment *subset = &segment->subset;
	uint32_t *selected = NEW(uint32_t, subset->dims);
	uint32_t size = select_reference_subset(segment, selected);
	IdBitmap expected = idbitmap_create(subset->dims);

	EXPECT(subset->header.coordinate_count == size, "%u for %u, " CASE_FORMAT,
		   subset->header.coordinate_count, size, CASE_VALUES(segment->test_case));
	for (uint32_t i = 0; i < size; i++)
		idbitmap_add(&expected, selected[i]);
	for (uint32_t i = 0; i < subset->header.coordinate_count; i++)
		EXPECT(idbitmap_contains(&expected, subset->coordinates[i]), CASE_FORMAT,
			   CASE_VALUES(segment->test_case));
	free(selected);
	free(expected.words);
}

static void
check_distortion(const TestSegment *segment)
{
	TestCase test_case = segment->test_case;

	for (uint32_t i = 1; i < segment->subset.header.coordinate_count; i++)
		EXPECT(segment->subset.coordinates[i - 1] < segment->subset.coordinates[i], CASE_FORMAT,
			   CASE_VALUES(test_case));
	for (int x = 0; x < test_case.row_count; x++)
		for (int y = 0; y < x; y++)
			EXPECT(test_case.distortion * compute_subset_distance(segment, get_row(segment, x),
																  get_row(segment, y)) >=
					   reference_linf_distance(get_row(segment, x), get_row(segment, y),
											   test_case.dims),
				   "rows %d and %d, " CASE_FORMAT, x, y, CASE_VALUES(test_case));
}

static void
check_approximation_factor(const TestSegment *segment, const float *query, const bool *eligible,
						   SegmentResult result)
{
	double distance =
		reference_linf_distance(get_row(segment, result.row_index), query, segment->test_case.dims);

	EXPECT(result.lower_bound <= distance, CASE_FORMAT, CASE_VALUES(segment->test_case));
	for (int x = 0; x < segment->test_case.row_count; x++)
		EXPECT(!eligible[x] || distance <= result.approximation_factor *
											   reference_linf_distance(get_row(segment, x), query,
																	   segment->test_case.dims),
			   CASE_FORMAT, CASE_VALUES(segment->test_case));
}

static void
check_subset_search(const TestSegment *segment, const float *query, const bool *eligible)
{
	TestCase test_case = segment->test_case;
	double *subset_distances = host_alloc(test_case.row_count * sizeof(double));
	int best_row = -1;
	SegmentResult result;

	EXPECT(linf_compute_subset_distances(&segment->subset, query, subset_distances), CASE_FORMAT,
		   CASE_VALUES(test_case));
	for (int x = 0; x < test_case.row_count; x++)
	{
		EXPECT(subset_distances[x] == compute_subset_distance(segment, get_row(segment, x), query),
			   "row %d, " CASE_FORMAT, x, CASE_VALUES(test_case));
		best_row = eligible[x] && (best_row < 0 || subset_distances[x] < subset_distances[best_row])
					   ? x
					   : best_row;
	}
	EXPECT(linf_search_subset(&segment->subset, query, eligible, &result) &&
			   result.row_index == best_row &&
			   result.approximation_factor == 2 * test_case.distortion + 1,
		   CASE_FORMAT, CASE_VALUES(test_case));
	if (best_row >= 0)
		check_approximation_factor(segment, query, eligible, result);
	free(subset_distances);
}

static double
compute_deciding_distance(const TestSegment *segment, const float *query, int x, int first, int end)
{
	double distance = 0;

	for (int y = first; y < end; y++)
	{
		int j = segment->witnesses[x * segment->test_case.row_count + y];

		if (y != x)
			distance = max_double(distance,
								  reference_linf_distance(get_row(segment, x) + j, query + j, 1));
	}
	return distance;
}

/* Returns the row that the node over leaf_count leaves from first selects, or -1. */
static int /* NOLINTNEXTLINE(misc-no-recursion) */
search_reference_tree(const TestSegment *segment, const float *query, const bool *eligible,
					  int first, int leaf_count)
{
	int end = (int) min_size(first + leaf_count, segment->test_case.row_count);
	int child_leaf_count = leaf_count / segment->test_case.branching;
	int best_row = -1;

	if (leaf_count == 1)
		return eligible[first] ? first : -1;
	for (int child = first; child < end; child += child_leaf_count)
	{
		int x = search_reference_tree(segment, query, eligible, child, child_leaf_count);

		if (x >= 0 &&
			(best_row < 0 || compute_deciding_distance(segment, query, x, first, end) <
								 compute_deciding_distance(segment, query, best_row, first, end)))
			best_row = x;
	}
	return best_row;
}

static void
check_tree_search(const TestSegment *segment, const float *query, const bool *eligible)
{
	TestCase test_case = segment->test_case;
	int leaf_count = 1;
	int height = 0;
	SegmentResult result;

	for (; leaf_count < test_case.row_count; height++)
		leaf_count *= test_case.branching;
	EXPECT(linf_search_witness_tree(&segment->subset, query, eligible, &result) &&
			   result.row_index == search_reference_tree(segment, query, eligible, 0, leaf_count) &&
			   result.approximation_factor == 2 * height + 1 &&
			   result.values_read <= test_case.branching * test_case.row_count * height,
		   CASE_FORMAT, CASE_VALUES(test_case));
	if (result.row_index >= 0)
		check_approximation_factor(segment, query, eligible, result);
}

/* Alternates random queries and ones near a row, with all, some or no rows eligible. */
static void
check_searches(const TestSegment *segment)
{
	TestCase test_case = segment->test_case;
	float *query = NEW(float, test_case.dims);
	bool *eligible = NEW(bool, test_case.row_count);

	for (int q = 0; q < QUERY_COUNT; q++)
	{
		const float *base_row = get_row(segment, random_below(test_case.row_count));

		fill_row(test_case.data_kind, query, test_case.dims);
		for (int j = 0; j < test_case.dims && q % 2 == 1; j++)
			query[j] = base_row[j] * 0.875F + query[j] / 8;
		for (int x = 0; x < test_case.row_count; x++)
			eligible[x] = q < 2 || (q < QUERY_COUNT - 1 && random_below(q) == 0);
		check_subset_search(segment, query, eligible);
		if (test_case.branching > 0)
			check_tree_search(segment, query, eligible);
	}
	free(query);
	free(eligible);
}

/*
 * The sizes are on both sides of the tile sizes.  The column budgets hold one tile, several, or
 * all.
 */
static void
test_data_kind(DataKind data_kind, const char *name)
{
	static const int sizes[][2] = {{1, 70},	 {2, 1},	{3, 64},   {15, 65},
								   {16, 63}, {17, 450}, {50, 200}, {70, 129}};
	static const size_t column_budgets[] = {0, 50000, 1 << 20};
	static const double distortions[] = {1, 1.5, 3};
	static const int branchings[] = {0, 2, 3, 100};
	int case_index = 0;

	for (int s = 0; s < lengthof(sizes); s++)
		for (int b = 0; b < lengthof(column_budgets); b++)
			for (int d = 0; d < lengthof(distortions); d++)
			{
				TestSegment segment;

				build_segment(&segment,
							  (TestCase){data_kind, sizes[s][0], sizes[s][1], column_budgets[b],
										 distortions[d], branchings[case_index++ % 4]});

				/* The witness of an overflowing pair is always added, so the subset may differ. */
				if (data_kind != DATA_HUGE)
					check_greedy_subset(&segment);
				check_distortion(&segment);
				check_searches(&segment);
				free_segment(&segment);
			}
	end_test("%s: subsets and trees of %s", kernels->name, name);
}

static void
test_all_data_kinds(void)
{
	test_data_kind(DATA_WALKS, "random walks");
	test_data_kind(DATA_TIES, "rows with many ties");
	test_data_kind(DATA_HUGE, "rows near the limits of float");
}

static bool
can_open(TestSegment *segment, int max_blocks)
{
	SubsetSegment subset = {&segment->reader, segment->test_case.row_count,
							segment->test_case.dims};
	bool is_open = linf_open_subset(&subset, max_blocks);

	free(subset.coordinates);
	return is_open;
}

/* Returns true if the segment opens with the word at offset in its first block set to value. */
static bool
can_open_with_word(TestSegment *segment, size_t offset, uint32_t value)
{
	uint32_t *word = (uint32_t *) (segment->blocks + offset);
	uint32_t original = *word;
	bool is_open;

	*word = value;
	is_open = can_open(segment, segment->block_count);
	*word = original;
	return is_open;
}

static void
test_failures(void)
{
	float query[40] = {};
	bool eligible[20] = {true, true};
	TestSegment segment;
	SegmentResult result;

	build_segment(&segment, (TestCase){DATA_WALKS, lengthof(eligible), lengthof(query), 0, 1.5, 2});
	EXPECT(!can_open(&segment, segment.block_count - 1), "max_blocks is too small");
	EXPECT(!can_open_with_word(&segment, offsetof(SubsetHeader, coordinate_count), UINT32_MAX),
		   "coordinate_count");
	EXPECT(!can_open_with_word(&segment, offsetof(SubsetHeader, branching), 1), "branching");
	EXPECT(!can_open_with_word(&segment, sizeof(SubsetHeader), lengthof(query)),
		   "a coordinate out of range");
	EXPECT(can_open_with_word(&segment, sizeof(SubsetHeader), lengthof(query) - 1),
		   "the last coordinate");

	memset(segment.blocks + (size_t) (segment.block_count - 1) * SEGMENT_BLOCK_SIZE, 0x7F,
		   SEGMENT_BLOCK_SIZE);
	EXPECT(!linf_search_witness_tree(&segment.subset, query, eligible, &result),
		   "corrupt witnesses");

	segment.is_removed = true;
	EXPECT(!can_open(&segment, segment.block_count), "removed segment");
	EXPECT(!linf_search_subset(&segment.subset, query, eligible, &result), "removed segment");
	free_segment(&segment);
	end_test("a corrupt or removed segment is not searched");
}

int
main(void)
{
	run_with_each_kernel_table(test_all_data_kinds);
	test_failures();
	return finish_tests();
}
