/*
 * insert.c
 *		Encodes a row as a node, and inserts it on pages.  Used by both INSERT and the build.
 */
#include "postgres.h"

#include "core/graph/insert.h"
#include "engine/graph/insert.h"
#include "engine/graph/long_vector.h"

/* Copies as much of vector as fits to node, which has zeros there, and sets any signature. */
static void
store_vector(const NodeLayout *layout, Metric metric, Vector vector, GraphNode *node)
{
	size_t size = vector_get_size(vector);

	memcpy(node_get_inline_vector(layout, node), vector.values, Min(size, layout->vector_capacity));
	if (size > layout->vector_capacity)
		long_vector_set_digest(node_get_long_vector_header(layout, node), vector.values, size);
	if (layout->signature_kind == SIGNATURE_NONE)
		return;

	void *signature = code_get_signature(layout, node_get_code(layout, node));

	if (layout->signature_kind == SIGNATURE_TERMS)
		*(TermSignature *) signature = signature_create(metric, sparse_get_vector(vector.values));
	else
		memcpy(signature, vector.values, size);
}

/* Allocates the result in the current memory context.  heap_tid is NULL for a query. */
GraphRow
graph_row_encode(const VectorTransform *transform, const NodeLayout *layout, Vector vector,
				 ItemPointer heap_tid)
{
	GraphNode *node = palloc0(layout->size);
	GraphRow row = {.values = vector.values};
	VectorClass vector_class;

	Assert(vector.dims == transform->dims && layout->dims == transform->padded_dims);
	if (heap_tid != NULL)
		row.heap_tid = *heap_tid;
	vector_class = transform_encode_vector(transform, vector.values, &row.vector, &node->scale,
										   node_get_code(layout, node));
	if (vector_class == VECTOR_ZERO_NORM)
	{
		pfree(node);
		return row;
	}

	node->kind = NODE_LIVE;
	node->hash = vector_compute_hash(vector);
	if (layout->vector_capacity > 0)
		store_vector(layout, transform->metric, vector, node);
	posting_initialize_header(node_get_posting_header(node), &row.heap_tid);
	row.node = node;
	row.can_deduplicate = vector_class == VECTOR_NORMAL;
	return row;
}

void
graph_row_free(GraphRow *row)
{
	pfree(row->vector.direction);
	if (row->node != NULL)
		pfree(row->node);
}

/* Returns true if the locked node has all of the vector of row, and its signature. */
bool
graph_row_equals_stored_vector(const OpenIndex *open_index, const GraphRow *row,
							   const GraphNode *node)
{
	const NodeLayout *layout = &graph_get_store(open_index)->graph.layout;
	const float *values = node_get_vector(layout, node);

	if (layout->signature_size > 0 &&
		memcmp(code_get_signature(layout, node_get_code(layout, node)),
			   code_get_signature(layout, node_get_code(layout, row->node)),
			   layout->signature_size) != 0)
		return false;
	return values != NULL && node_has_equal_vector(layout, node, row->node) &&
		   memcmp(values, row->values, node_get_long_vector_size(layout, node)) == 0;
}

/* Returns true if row is as near to the locked node's code as the distance bounds assume. */
bool
graph_row_is_within_bound(const OpenIndex *open_index, const GraphRow *row, const GraphNode *node)
{
	const NodeLayout *layout = &graph_get_store(open_index)->graph.layout;
	NodeDistance distance = {};
	double max_error = quantizer_bound_error(&layout->quantizer, &node->scale, true);

	node_compute_distance(layout, DISTANCE_KIND_L2, &row->vector, node, &distance);
	return distance.squared_l2 <= max_error * max_error && isfinite(max_error);
}

/* Calls graph_insert_node() for row.  With signatures, an exact query saves most of its reads. */
NodeId
graph_row_link(const GraphRow *row, const VectorTransform *transform, NodeLinker *linker)
{
	NodeId duplicate_id;

	if (linker->graph->layout.signature_size > 0)
		linker->vector.exact_query = transform_create_link_query(transform, row->values);
	duplicate_id = graph_insert_node(linker, row->node, row->can_deduplicate);
	transform_free_exact_query(&linker->vector);
	return duplicate_id;
}

/*
 * Inserts row, whose node must not be NULL.  Returns true if it got a new node, and false if it was
 * added to the node of a duplicate.  The caller must have no page locked.
 */
bool
graph_row_insert(OpenIndex *open_index, GraphRow *row)
{
	GraphStore *store = graph_get_store(open_index);
	NodeLinker linker = linker_create(&store->graph);
	NodeId duplicate_id;

	/* Edges depend only on the codes and the signatures. */
	store->skips_long_vectors = true;
	duplicate_id = graph_row_link(row, store->transform, &linker);

	/* VACUUM may have deleted the duplicate since the search found it. */
	if (duplicate_id != INVALID_NODE_ID &&
		!graph_store_add_duplicate(store, duplicate_id, linker.duplicate_hash, &row->heap_tid,
								   row->node->hash))
		duplicate_id = graph_insert_node(&linker, row->node, false);
	store->skips_long_vectors = false;
	if (duplicate_id == INVALID_NODE_ID &&
		node_get_long_vector_size(&store->graph.layout, row->node) > 0)
		long_vector_write(store, linker.node->level == 0 ? linker.id : linker.node->upper.base,
						  row->values);
	linker_free(&linker);
	return duplicate_id == INVALID_NODE_ID;
}
