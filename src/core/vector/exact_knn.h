/*
 * exact_knn.h
 *		Exact k-nearest-neighbor search for a batch of queries, in one pass over the rows.
 */
#ifndef VSEARCH_CORE_VECTOR_EXACT_KNN_H
#define VSEARCH_CORE_VECTOR_EXACT_KNN_H

#include <stddef.h>
#include <stdint.h>

#include "core/vector/metric.h"

typedef struct Neighbor
{
	double distance; /* from metric_compute_distance(); never NaN */
	uint64_t row_id;
} Neighbor;

/* Query vectors.  Dense ones are contiguous, and others have an address each. */
typedef struct QueryBatch
{
	const float *vectors;
	const uint64_t *excluded_row_ids; /* per query, a row to omit from its result; or nullptr */
	int count;
	int dims;
	const float *const *addresses; /* if not nullptr, replaces vectors */
} QueryBatch;

static inline const float *
query_batch_get_vector(const QueryBatch *queries, int index)
{
	return queries->addresses != nullptr ? queries->addresses[index]
										 : queries->vectors + (size_t) index * queries->dims;
}

typedef struct ExactKnn ExactKnn;

extern size_t exact_knn_get_bytes_per_query(Metric metric, int dims, int k);
extern ExactKnn *exact_knn_create(Metric metric, QueryBatch queries, int k);
extern void exact_knn_add_row(ExactKnn *knn, const float *vector, uint64_t row_id);
extern const Neighbor *exact_knn_get_neighbors(ExactKnn *knn, int query_index, int *count);
extern void exact_knn_free(ExactKnn *knn);

#endif
