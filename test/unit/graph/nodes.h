/*
 * nodes.h
 *		Converts test vectors to transformed vectors and graph nodes.
 */
#ifndef VSEARCH_UNIT_GRAPH_NODES_H
#define VSEARCH_UNIT_GRAPH_NODES_H

#include "core/graph/edge.h"
#include "unit.h"

/* The caller frees the direction array of the result. */
static inline TransformedVector
new_transformed_vector(const VectorTransform *transform, const float *vector)
{
	TransformedVector transformed = {.direction = NEW(float, transform->padded_dims)};

	transform_vector(transform, vector, &transformed);
	return transformed;
}

static inline TransformedQuery
new_transformed_query(const VectorTransform *transform, const float *vector)
{
	TransformedQuery transformed = {.vector.direction = NEW(float, transform->padded_dims)};

	transform_query(transform, vector, &transformed);
	return transformed;
}

/* Returns an allocated live level 0 node with one row and no edges. */
static inline GraphNode *
new_node(const VectorTransform *transform, const NodeLayout *layout, const float *vector)
{
	GraphNode *node = host_alloc_zero(layout->size);
	TransformedVector transformed = new_transformed_vector(transform, vector);
	float *scratch = NEW(float, layout->dims);

	node->kind = NODE_LIVE;
	node->posting.row_count = 1;
	node->hash = (uint32_t) random_next(&rng_state);
	node->scale = quantizer_encode_vector(&layout->quantizer, &transformed,
										  node_get_code(layout, node), scratch);
	free(transformed.direction);
	free(scratch);
	return node;
}

static inline DistanceKind
get_query_distance_kind(const VectorTransform *transform)
{
	return transform->metric == METRIC_IP ? DISTANCE_KIND_INNER_PRODUCT : DISTANCE_KIND_L2;
}

#endif
