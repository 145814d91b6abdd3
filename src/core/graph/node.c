/*
 * node.c
 *		Computes the layout of a graph's node records, and reads their stored vectors.
 */
#include "core/graph/node.h"

#include <string.h>

#include "core/vector/projection.h"

/*
 * The terms of a sparse vector that its node holds.  With the default options, two nodes then fill
 * a page.  Part of the disk format.
 */
constexpr int MAX_INLINE_TERMS = 117;

/* The sketches need no padding to be aligned. */
static_assert(sizeof(GraphNode) % sizeof(uint64_t) == 0 &&
			  EDGE_SCALAR_BYTES % sizeof(uint64_t) == 0);

/* Returns layout with other edge arrays.  The byte offsets are part of the disk format. */
NodeLayout
layout_resize_edges(NodeLayout layout, int max_degree, int sketch_words)
{
	layout.max_degree = max_degree;
	layout.sketch_words = sketch_words;
	layout.sketch_offset = sizeof(GraphNode) + EDGE_SCALAR_BYTES * max_degree;
	layout.signature_offset = layout.sketch_offset + sizeof(uint64_t) * sketch_words * max_degree;
	layout.code_offset = layout.signature_offset + layout.signature_size * max_degree;
	layout.size = layout.code_offset + quantizer_get_code_size(&layout.quantizer) +
				  layout.signature_size + layout_get_stored_vector_size(&layout);
	return layout;
}

/* Returns the layout of nodes that do not store their vectors. */
NodeLayout
layout_create(Quantizer quantizer, int max_degree, int sketch_words, bool is_inner_product)
{
	return layout_resize_edges((NodeLayout){.dims = quantizer.dims,
											.is_inner_product = is_inner_product,
											.quantizer = quantizer},
							   max_degree, sketch_words);
}

/* Returns the layout for input vectors of dims dimensions. */
NodeLayout
layout_create_for_metric(Metric metric, int dims, int code_bits, int max_degree, int sketch_words)
{
	VectorKind kind = metric_get_descriptor(metric)->vector_kind;
	int rotated_dims = transform_get_rotated_dims(projection_get_dims(metric, dims));
	NodeLayout layout = layout_create(quantizer_create_packed(rotated_dims, code_bits), max_degree,
									  sketch_words, metric_ranks_by_dot(metric));

	if (!metric_is_projected(metric))
		return layout;
	layout.has_long_vectors = kind == VECTOR_KIND_SPARSE;
	if (kind == VECTOR_KIND_SPARSE)
		layout.vector_capacity = sparse_get_size(dims < MAX_INLINE_TERMS ? dims : MAX_INLINE_TERMS);
	else
		layout.vector_capacity = (vector_kind_get_size(kind, nullptr, dims) + 7) / 8 * 8;
	if (signature_is_used(metric, dims))
	{
		layout.signature_kind = SIGNATURE_TERMS;
		layout.signature_size = sizeof(TermSignature);
	}
	else if (kind == VECTOR_KIND_BITS && bits_count_words(dims) <= MAX_SIGNATURE_WORDS)
	{
		layout.signature_kind = SIGNATURE_BITS;
		layout.signature_size = layout.vector_capacity;
	}
	return layout_resize_edges(layout, max_degree, sketch_words);
}

static int
clamp_int(int value, int min_value, int max_value)
{
	if (value < min_value)
		value = min_value;
	return value > max_value ? max_value : value;
}

/* Returns the space that a node of layout can use at no further cost in pages. */
static size_t
get_slot_bytes(NodeLayout layout, size_t page_space, int max_slots)
{
	if (layout.size > page_space)
		return (layout.size + page_space - 1) / page_space * page_space;
	return page_space / clamp_int((int) (page_space / layout.size), 1, max_slots);
}

/*
 * Returns layout, reduced so that more nodes fit on a page.  It gives up edges down to min_degree
 * for any gain, but sketch words, down to 4, only if that saves a third of the space, or at 8 bits
 * a quarter while the sketch still covers a third of the dimensions.
 */
static NodeLayout
shrink_layout(NodeLayout layout, int min_degree, size_t page_space, int max_slots)
{
	Quantizer quantizer = layout.quantizer;
	int words = layout.sketch_words;
	size_t slot_bytes =
		get_slot_bytes(layout_resize_edges(layout, min_degree, words), page_space, max_slots);

	for (int fewer_words = words - 1; fewer_words >= 4; fewer_words--)
	{
		size_t bytes = get_slot_bytes(layout_resize_edges(layout, min_degree, fewer_words),
									  page_space, max_slots);

		if (3 * bytes <= 2 * slot_bytes ||
			(quantizer.storage_bits == 8 && 4 * bytes <= 3 * slot_bytes &&
			 3 * fewer_words * KERNEL_BLOCK_SIZE >= quantizer.dims))
		{
			slot_bytes = bytes;
			words = fewer_words;
		}
	}
	layout = layout_resize_edges(layout, layout.max_degree, words);
	while (layout.size > slot_bytes)
		layout = layout_resize_edges(layout, layout.max_degree - 1, words);
	return layout;
}

/* Returns the degree of layout, or the largest whose edges fit in a page with the least sketch. */
static int
limit_degree(NodeLayout layout, size_t page_space)
{
	layout = layout_resize_edges(layout, layout.max_degree, 1);
	while (layout_get_mutable_size(&layout) > page_space)
		layout = layout_resize_edges(layout, layout.max_degree - 1, 1);
	return layout.max_degree;
}

/*
 * Chooses the edge arrays of layout for pages that have page_space usable bytes and at most
 * max_slots slots.
 *
 * The initial sketch covers half the dimensions, within 128 to 384 bits, which keeps a node near
 * the size of its float4 vector.  Packed codes are chosen to save space, so their layout is then
 * shrunk.  That determines the number of nodes per page (or pages per node), and the sketch then
 * grows into the remaining space.  The header and edge arrays always fit in one page.  The
 * resulting max_degree may be up to 1/8 below the requested one, or with signatures, as many as
 * fit.
 */
NodeLayout
layout_fit_to_page(NodeLayout layout, size_t page_space, int max_slots)
{
	Quantizer quantizer = layout.quantizer;
	int max_degree = limit_degree(layout, page_space);
	int max_words = clamp_int(quantizer.dims / KERNEL_BLOCK_SIZE, 1, MAX_SKETCH_WORDS);
	int words = clamp_int(clamp_int(quantizer.dims / KERNEL_BLOCK_SIZE / 2, 2, 6), 1, max_words);
	int min_degree = (max_degree * 7 + 7) / 8;
	size_t slot_bytes;

	/* Only pruning uses the sketch of an edge that has its target's bit string. */
	if (layout.signature_kind == SIGNATURE_BITS)
		words = clamp_int(words, 1, 2);
	layout = layout_resize_edges(layout, max_degree, words);
	while (layout_get_mutable_size(&layout) > page_space)
		layout = layout_resize_edges(layout, max_degree, --words);
	if (quantizer_is_packed(&quantizer))
	{
		layout = shrink_layout(layout, min_degree, page_space, max_slots);
		max_degree = layout.max_degree;
		words = layout.sketch_words;
	}
	slot_bytes = get_slot_bytes(layout, page_space, max_slots);

	/* Below 4 words, one more sketch word improves searches more than the last few edges do. */
	for (int degree = max_degree; words < max_words && words < 4 && degree >= min_degree; degree--)
		if (layout_resize_edges(layout, degree, words + 1).size <= slot_bytes)
		{
			max_degree = degree;
			break;
		}

	while (words < max_words)
	{
		NodeLayout larger = layout_resize_edges(layout, max_degree, ++words);

		if (larger.size <= slot_bytes && layout_get_mutable_size(&larger) <= page_space)
			layout = larger;
	}
	return layout;
}

/*
 * Returns the size of the node's vector if it is long, and otherwise 0.  Returns SIZE_MAX if the
 * stored count of terms is invalid.
 */
size_t
node_get_long_vector_size(const NodeLayout *layout, const GraphNode *node)
{
	if (!layout->has_long_vectors)
		return 0;

	uint64_t term_count = sparse_get_vector(node_get_inline_vector(layout, node))->term_count;
	size_t size = term_count <= MAX_SPARSE_TERMS ? sparse_get_size(term_count) : SIZE_MAX;

	return size > layout->vector_capacity ? size : 0;
}

/*
 * Returns the input vector of a locked node, or nullptr if it is long and not available.  That is
 * so for nodes that are dead or in upper levels, and until the node's insertion is complete.
 */
const float *
node_get_vector(const NodeLayout *layout, const GraphNode *node)
{
	if (node_get_long_vector_size(layout, node) == 0)
		return node_get_inline_vector(layout, node);
	return layout->read_long_vector != nullptr
			   ? layout->read_long_vector(layout->reader_arg,
										  node_get_long_vector_header(layout, node))
			   : nullptr;
}

/*
 * Returns true if row has the vector of owner, and owner's is completely stored.  Different vectors
 * can have equal projections, so only such a row may share a node.
 */
bool
node_has_equal_vector(const NodeLayout *layout, const GraphNode *owner, const GraphNode *row)
{
	if (memcmp(node_get_inline_vector(layout, owner), node_get_inline_vector(layout, row),
			   layout->vector_capacity) != 0)
		return false;
	if (node_get_long_vector_size(layout, owner) == 0)
		return true;

	const LongVectorHeader *header = node_get_long_vector_header(layout, owner);

	return header->location != 0 &&
		   memcmp(header->digest, node_get_long_vector_header(layout, row)->digest,
				  sizeof(header->digest)) == 0;
}
