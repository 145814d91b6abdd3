/*
 * matrix.c
 *		Builds the matrices that the batch build multiplies, and orders nodes by their rows.
 */
#include "core/graph/build/matrix.h"

#include <math.h>
#include <stdlib.h>

/*
 * The number of leading coordinates that are compared.  Rotated coordinates have similar
 * variance, so more would rarely change the nearest neighbors.
 */
constexpr int MAX_MATRIX_DIMS = 256;

/*
 * The limit for sparse vectors and bit strings, whose variance a principal basis concentrates less.
 */
constexpr int MAX_SIGNATURE_MATRIX_DIMS = 512;

/* Nodes sampled for the origin, which only needs to lie within the set. */
constexpr int MEAN_SAMPLE_NODES = 16;

/* Limits a norm, in distance units, so that the product of two norms fits in float4. */
constexpr double MAX_RELATIVE_DISTANCE = 1e15;

int
matrix_get_dimensions(const NodeLayout *layout)
{
	int max_dims = layout->signature_size > 0 ? MAX_SIGNATURE_MATRIX_DIMS : MAX_MATRIX_DIMS;

	return layout->dims < max_dims ? layout->dims : max_dims;
}

LocalOrigin
local_origin_create(const NodeSpool *nodes)
{
	int dims = matrix_get_dimensions(&nodes->layout);
	float *floats = aligned_alloc_bytes(sizeof(float) * 2 * dims);

	return (LocalOrigin){.nodes = nodes,
						 .dims = dims,
						 .quantizer = quantizer_truncate(&nodes->layout.quantizer, dims),
						 .mean.direction = floats,
						 .residual = floats + dims};
}

void
local_origin_free(LocalOrigin *origin)
{
	aligned_free(origin->mean.direction);
}

/*
 * Returns the distance from origin->mean to node id.  Stores the mean minus the node in
 * origin->residual, in units of *residual_scale.
 */
static double
compute_residual(const LocalOrigin *origin, NodeId id, double *residual_scale)
{
	const GraphNode *node = spool_get_node(origin->nodes, id);

	return sqrt(quantizer_compute_squared_l2(&origin->quantizer, &origin->mean, &node->scale,
											 node_get_code(&origin->nodes->layout, node),
											 origin->residual, residual_scale));
}

/* Moves origin to the mean of a sample of the nodes in ids. */
void
local_origin_move(LocalOrigin *origin, const NodeId *ids, size_t count)
{
	size_t sample_count = count < MEAN_SAMPLE_NODES ? count : MEAN_SAMPLE_NODES;
	size_t stride;
	double residual_scale;

	assert(count > 0);
	stride = count / sample_count;

	origin->mean.norm = DIVISOR_EPSILON;
	for (size_t i = 0; i < sample_count; i++)
		origin->mean.norm += code_get_norm(&spool_get_node(origin->nodes, ids[i * stride])->scale);

	memset(origin->mean.direction, 0, origin->dims * sizeof(float));
	for (size_t i = 0; i < sample_count; i++)
	{
		const GraphNode *node = spool_get_node(origin->nodes, ids[i * stride]);
		float multiplier =
			node->scale.norm > 0 ? (float) (node->scale.step / origin->mean.norm) : 0;

		quantizer_add_code(&origin->quantizer, node_get_code(&origin->nodes->layout, node),
						   multiplier, origin->mean.direction);
	}
	origin->mean.norm /= (double) sample_count;
	origin->distance_unit = compute_residual(origin, ids[0], &residual_scale) +
							compute_residual(origin, ids[count - 1], &residual_scale) +
							DIVISOR_EPSILON;
}

CodeMatrix
matrix_create(const LocalOrigin *origin, int capacity)
{
	return (CodeMatrix){.rows = aligned_alloc_zero(sizeof(int16_t) * origin->dims * capacity),
						.scales = host_alloc_zero(sizeof(float) * capacity),
						.squared_norms = host_alloc_zero(sizeof(float) * capacity)};
}

void
matrix_free(CodeMatrix *matrix)
{
	aligned_free(matrix->rows);
	host_free(matrix->scales);
	host_free(matrix->squared_norms);
}

/* Fills the first count rows of matrix from the nodes in ids, relative to origin. */
void
matrix_fill(const CodeMatrix *matrix, const LocalOrigin *origin, const NodeId *ids, int count)
{
	assert(count <= MAX_MATRIX_ROWS);
	for (int i = 0; i < count; i++)
	{
		double residual_scale;
		double distance;
		float norm;

		spool_prefetch_nodes(origin->nodes, ids, count, i, origin->dims);
		distance = compute_residual(origin, ids[i], &residual_scale);
		kernels->quantize_vector(origin->residual,
								 distance > residual_scale * 1e-15
									 ? (float) (MATRIX_ROW_NORM * residual_scale / distance)
									 : 0,
								 origin->dims, matrix->rows + (size_t) i * origin->dims);
		norm = (float) (distance < MAX_RELATIVE_DISTANCE * origin->distance_unit
							? distance / origin->distance_unit
							: MAX_RELATIVE_DISTANCE);
		matrix->scales[i] = norm / MATRIX_ROW_NORM;
		matrix->squared_norms[i] = norm * norm;
	}
}

/* The 2-means iterations per bisection.  The order affects only locality, so few suffice. */
constexpr int BISECTION_ROUNDS = 4;

typedef struct LocalitySort
{
	const CodeMatrix *matrix;
	int dims;
	float *axis;
} LocalitySort;

/* The id of key is a row index in the matrix. */
static const int16_t *
get_matrix_row(const LocalitySort *sort, uint64_t key)
{
	return sort->matrix->rows + (size_t) key_get_id(key) * sort->dims;
}

/*
 * Sorts keys by projection on the axis from the mean of their first half to that of their second.
 */
static void
sort_along_axis(const LocalitySort *sort, uint64_t *keys, int count)
{
	memset(sort->axis, 0, sort->dims * sizeof(float));
	for (int i = 0; i < count / 2; i++)
	{
		const int16_t *low = get_matrix_row(sort, keys[i]);
		const int16_t *high = get_matrix_row(sort, keys[count - 1 - i]);

		for (int j = 0; j < sort->dims; j++)
			sort->axis[j] += (float) (high[j] - low[j]);
	}
	for (int i = 0; i < count; i++)
		keys[i] = key_pack(kernels->compute_code_dot(sort->axis, get_matrix_row(sort, keys[i]),
													 MAX_CODE_BITS, sort->dims),
						   key_get_id(keys[i]));
	qsort(keys, count, sizeof(uint64_t), compare_keys);
}

/*
 * Reorders ids, from which matrix was filled, so that close nodes are adjacent.  The set is
 * bisected recursively.  Only the directions of the rows are used, so outliers have no extra
 * weight.
 */
void
matrix_sort_by_locality(const CodeMatrix *matrix, int dims, NodeId *ids, int count)
{
	LocalitySort sort = {matrix, dims, host_alloc(dims * sizeof(float))};
	uint64_t keys[MAX_MATRIX_ROWS];
	NodeId unordered[MAX_MATRIX_ROWS];

	assert(count <= MAX_MATRIX_ROWS);
	for (int i = 0; i < count; i++)
		keys[i] = i;
	for (int parts = 1; 2 * parts < count; parts *= 2)
		for (int part = 0; part < parts; part++)
		{
			int first = count * part / parts;

			for (int round = 0; round < BISECTION_ROUNDS; round++)
				sort_along_axis(&sort, keys + first, count * (part + 1) / parts - first);
		}

	memcpy(unordered, ids, count * sizeof(NodeId));
	for (int i = 0; i < count; i++)
		ids[i] = unordered[key_get_id(keys[i])];
	host_free(sort.axis);
}
