/*
 * node.h
 *		The node record, which has the same format in memory and on a page.
 *
 * The header (GraphNode) is followed by four arrays with one element for each edge slot (targets,
 * lengths, packed flags, sketches), and then by the node's code, which is its quantized vector.
 * The edge arrays allow a search to estimate the distances of all neighbors without reading any
 * of them.  If the metric is projected, the code is that of the vector's projection, and is
 * followed by the vector itself.  If the layout has signatures, those of the edges' targets follow
 * the sketches, and the node's own follows its code.
 */
#ifndef VSEARCH_CORE_GRAPH_NODE_H
#define VSEARCH_CORE_GRAPH_NODE_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include "core/simd/dispatch.h"
#include "core/vector/term_signature.h"
#include "core/vector/transform.h"

typedef uint32_t NodeId;

#define INVALID_NODE_ID 0

/* The range of NodeLayout.max_degree.  GraphNode.degree has 8 bits. */
#define MIN_DEGREE 4
#define MAX_DEGREE 200

/* Maximum size of an edge sketch, in 64-bit words. */
#define MAX_SKETCH_WORDS 16

/* Maximum size of a signature, in 64-bit words.  Longer bit strings have none.  Part of the disk
 * format. */
#define MAX_SIGNATURE_WORDS 16

/* Highest level.  At MIN_DEGREE, about one node in a billion would reach it. */
#define MAX_LEVEL 15

/* The number of heap TIDs in the node header.  Further TIDs go to a posting list. */
#define MAX_INLINE_TIDS 3

/* Added to a divisor that may be zero.  It is far below the square of any nonzero float4. */
constexpr double DIVISOR_EPSILON = 1e-100;

/* A store may define further record kinds, which this module skips. */
typedef enum NodeKind : uint8_t
{
	NODE_FREE = 0,
	NODE_LIVE = 1,
	NODE_DEAD = 2 /* has no rows and gets no new protected edges, but is still traversed */
} NodeKind;

/* The heap TIDs of a node.  The store manages these fields; this module only copies them. */
typedef struct NodePosting
{
	uint32_t row_count;
	NodeId first_list;
	NodeId insert_list;
	uint16_t inline_tids[MAX_INLINE_TIDS][3];
	uint16_t padding; /* not necessarily zero */
} NodePosting;

static_assert(offsetof(NodePosting, first_list) == 4);
static_assert(offsetof(NodePosting, insert_list) == 8);
static_assert(offsetof(NodePosting, inline_tids) == 12);
static_assert(sizeof(NodePosting) == 32);

/* The header of a node record.  Its size and field offsets are part of the disk format. */
typedef struct GraphNode
{
	uint8_t kind; /* a NodeKind, or a record kind of the store */
	uint8_t level;
	uint8_t degree;				 /* the number of edge slots in use */
	uint8_t has_near_duplicates; /* the vectors of its rows are close but not all equal */
	uint32_t hash;				 /* hash of the first row's vector */
	CodeScale scale;
	union
	{
		NodePosting posting; /* at level 0 only */
		struct
		{
			NodeId down; /* node with the same vector, one level lower */
			NodeId base; /* node with the same vector at level 0 */
		} upper;
	};
} GraphNode;

static_assert(offsetof(GraphNode, level) == 1);
static_assert(offsetof(GraphNode, degree) == 2);
static_assert(offsetof(GraphNode, has_near_duplicates) == 3);
static_assert(offsetof(GraphNode, hash) == 4);
static_assert(offsetof(GraphNode, scale) == 8);
static_assert(offsetof(GraphNode, posting) == 24);
static_assert(offsetof(GraphNode, upper.down) == 24);
static_assert(offsetof(GraphNode, upper.base) == 28);
static_assert(sizeof(GraphNode) == 56);
static_assert(MAX_DEGREE <= UINT8_MAX && MAX_LEVEL <= UINT8_MAX);

/* Bytes per edge slot besides the sketch: a target, a bfloat16 length, and packed flags. */
constexpr size_t EDGE_SCALAR_BYTES = sizeof(NodeId) + sizeof(uint16_t) + sizeof(uint16_t);

static_assert(EDGE_SCALAR_BYTES == 8);

/*
 * A long vector is one that exceeds NodeLayout.vector_capacity.  The node then has only its first
 * bytes, and the store keeps the rest.  If the layout has_long_vectors, this precedes the bytes in
 * every node, and is zero for a vector that is not long.  Part of the disk format.
 */
typedef struct LongVectorHeader
{
	uint64_t location;	/* in a form that the store defines; 0 if the vector has none yet */
	uint8_t digest[32]; /* SHA-256 of the whole vector; rows with equal digests share a node */
} LongVectorHeader;

static_assert(offsetof(LongVectorHeader, digest) == 8 && sizeof(LongVectorHeader) == 40);

/* Returns the whole of the long vector of a locked node, or nullptr if it is not available. */
typedef const float *(*LongVectorReader)(const void *arg, const LongVectorHeader *header);

/* What an edge stores of its target's vector, besides the sketch. */
typedef enum SignatureKind
{
	SIGNATURE_NONE,
	SIGNATURE_TERMS, /* a TermSignature */
	SIGNATURE_BITS	 /* the whole bit string */
} SignatureKind;

/* The sizes and byte offsets that all nodes of one graph have in common. */
typedef struct NodeLayout
{
	int dims; /* dimensions after rotation and padding */
	int max_degree;
	int sketch_words;
	bool is_inner_product;	 /* see layout_get_inversion_weight() */
	bool has_principal_head; /* the sketched coordinates are those of a trained basis */
	Quantizer quantizer;	 /* of the nodes' codes */
	size_t sketch_offset;
	size_t signature_offset;
	size_t code_offset;
	size_t size; /* of the whole record, in bytes */

	size_t vector_capacity; /* in bytes; 0 if nodes do not store their vectors */
	SignatureKind signature_kind;
	size_t signature_size;			   /* a multiple of 8 bytes; 0 for SIGNATURE_NONE */
	bool has_long_vectors;			   /* the vectors are sparse, and some may be long */
	LongVectorReader read_long_vector; /* may be null */
	const void *reader_arg;
} NodeLayout;

extern NodeLayout layout_create(Quantizer quantizer, int max_degree, int sketch_words,
								bool is_inner_product);
extern NodeLayout layout_create_for_metric(Metric metric, int dims, int code_bits, int max_degree,
										   int sketch_words);
extern NodeLayout layout_resize_edges(NodeLayout layout, int max_degree, int sketch_words);
extern NodeLayout layout_fit_to_page(NodeLayout layout, size_t page_space, int max_slots);

extern const float *node_get_vector(const NodeLayout *layout, const GraphNode *node);
extern size_t node_get_long_vector_size(const NodeLayout *layout, const GraphNode *node);
extern bool node_has_equal_vector(const NodeLayout *layout, const GraphNode *owner,
								  const GraphNode *row);

/* Like strchr(), these accessors drop const so that readers and writers can both use them. */
static inline NodeId *
node_get_targets(const GraphNode *node)
{
	return (NodeId *) (node + 1);
}

static inline uint16_t *
node_get_lengths(const NodeLayout *layout, const GraphNode *node)
{
	return (uint16_t *) (node_get_targets(node) + layout->max_degree);
}

static inline uint16_t *
node_get_packed_flags(const NodeLayout *layout, const GraphNode *node)
{
	return node_get_lengths(layout, node) + layout->max_degree;
}

static inline uint64_t *
node_get_sketch(const NodeLayout *layout, const GraphNode *node, int slot)
{
	assert(slot >= 0 && slot <= layout->max_degree);
	return (uint64_t *) ((char *) node + layout->sketch_offset) +
		   (size_t) slot * layout->sketch_words;
}

static inline VectorCode *
node_get_code(const NodeLayout *layout, const GraphNode *node)
{
	return (VectorCode *) ((char *) node + layout->code_offset);
}

/* Returns the signature of the target of an edge. */
static inline void *
node_get_signature(const NodeLayout *layout, const GraphNode *node, int slot)
{
	assert(layout->signature_size > 0 && slot >= 0 && slot < layout->max_degree);
	return (char *) node + layout->signature_offset + slot * layout->signature_size;
}

/* Returns the signature of the node that has code. */
static inline void *
code_get_signature(const NodeLayout *layout, const VectorCode *code)
{
	assert(layout->signature_size > 0);
	return (char *) code + quantizer_get_code_size(&layout->quantizer);
}

static inline size_t
layout_get_stored_vector_size(const NodeLayout *layout)
{
	return (layout->has_long_vectors ? sizeof(LongVectorHeader) : 0) + layout->vector_capacity;
}

/* Returns the part of its vector that node holds, which is padded with zeros to vector_capacity. */
static inline float *
node_get_inline_vector(const NodeLayout *layout, const GraphNode *node)
{
	assert(layout->vector_capacity > 0);
	return (float *) ((char *) node + layout->size - layout->vector_capacity);
}

static inline LongVectorHeader *
node_get_long_vector_header(const NodeLayout *layout, const GraphNode *node)
{
	assert(layout->has_long_vectors);
	return (LongVectorHeader *) node_get_inline_vector(layout, node) - 1;
}

/* Returns the size of the part of a node that may change, which must be on its first page. */
static inline size_t
layout_get_mutable_size(const NodeLayout *layout)
{
	return layout->has_long_vectors ? layout->size : layout->code_offset;
}

static inline int
layout_get_sketch_bits(const NodeLayout *layout)
{
	return layout->sketch_words * KERNEL_BLOCK_SIZE;
}

#endif
