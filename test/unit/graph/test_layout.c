/*
 * test_layout.c
 *		Node layouts fit their pages for all dimensions and degrees.
 */
#include "core/graph/node.h"
#include "unit.h"

/* These match the page format, whose header cannot be included without PostgreSQL. */
#define PAGE_OVERHEAD 32
#define PAGE_SLOTS 16

static void
check_layout(int dims, int bits, int degree, size_t page_space)
{
	Quantizer quantizer = quantizer_create_packed(dims, bits);
	NodeLayout layout =
		layout_fit_to_page(layout_create(quantizer, degree, 1, false), page_space, PAGE_SLOTS);
	size_t edge_count = layout.max_degree;
	int words = layout.sketch_words;

#define EXPECT_LAYOUT(condition) \
	EXPECT(condition, "%d dims of %d bits, degree %d", dims, bits, degree)
	EXPECT_LAYOUT(layout.dims == dims);
	EXPECT_LAYOUT(layout.max_degree >= MIN_DEGREE && layout.max_degree <= degree);
	EXPECT_LAYOUT(8 * layout.max_degree >= 7 * degree);
	EXPECT_LAYOUT(words >= 1 && words <= MAX_SKETCH_WORDS && 64 * words <= dims);
	EXPECT_LAYOUT(layout.sketch_offset >=
				  sizeof(GraphNode) + edge_count * (sizeof(NodeId) + 2 * sizeof(uint16_t)));
	EXPECT_LAYOUT(layout.code_offset >=
				  layout.sketch_offset + edge_count * words * sizeof(uint64_t));
	EXPECT_LAYOUT(layout.size >= layout.code_offset + dims * bits / 8);
	EXPECT_LAYOUT(layout.sketch_offset % 8 == 0 && layout.size % 8 == 0);
	EXPECT_LAYOUT(layout.code_offset <= page_space);

	/* The metapage stores only the bits, max_degree and sketch_words, which must determine the
	 * layout. */
	EXPECT_LAYOUT(layout_create(quantizer, layout.max_degree, words, false).size == layout.size);
}

/* The sizes that the documentation gives, for the default degree of each code width. */
static void
test_default_sizes(void)
{
	static const struct
	{
		int dims;
		int bits;
		int degree;
		size_t nodes_per_page;
	} cases[] = {{384, 16, 32, 4}, {768, 16, 32, 2}, {1536, 16, 32, 1}, {384, 8, 24, 7},
				 {768, 8, 24, 4},  {832, 8, 24, 4},	 {1024, 8, 24, 3},	{1536, 8, 24, 3},
				 {384, 4, 16, 11}, {768, 4, 16, 6},	 {1536, 4, 16, 5},	{3072, 8, 24, 2},
				 {3072, 4, 16, 3}};
	size_t page_space = 8192 - PAGE_OVERHEAD;

	for (int i = 0; i < lengthof(cases); i++)
	{
		NodeLayout layout =
			layout_fit_to_page(layout_create(quantizer_create_packed(cases[i].dims, cases[i].bits),
											 cases[i].degree, 1, false),
							   page_space, PAGE_SLOTS);

		EXPECT(page_space / layout.size == cases[i].nodes_per_page, "%d dims of %d bits: %zu bytes",
			   cases[i].dims, cases[i].bits, layout.size);
	}
	end_test("pages hold the documented number of nodes");
}

int
main(void)
{
	for (int dims = 1; dims <= MAX_DIMS; dims++)
	{
		int rotated = transform_get_rotated_dims(dims);

		EXPECT(rotated >= dims && rotated < dims + 2 * KERNEL_BLOCK_SIZE &&
				   rotated % KERNEL_BLOCK_SIZE == 0,
			   "%d for %d", rotated, dims);
	}
	end_test("dimensions are padded to whole blocks");

	for (size_t page = 4096; page <= 32768; page *= 2)
	{
		for (int dims = KERNEL_BLOCK_SIZE; dims <= MAX_DIMS; dims += KERNEL_BLOCK_SIZE)
			for (int degree = MIN_DEGREE; degree <= MAX_DEGREE; degree++)
				for (int bits = MIN_CODE_BITS; bits <= MAX_CODE_BITS; bits *= 2)
					check_layout(dims, bits, degree, page - PAGE_OVERHEAD);
		end_test("every layout fits pages of %zu bytes", page);
	}
	test_default_sizes();
	return finish_tests();
}
