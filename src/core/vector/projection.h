/*
 * projection.h
 *		Maps a vector to a dense one, whose L2 distances or inner products approximate its metric.
 *
 * A graph's edges and their sketches describe the projections.  They decide only which node a
 * search reads next: the node then gets its score from the vector itself; see exact_query.h.
 */
#ifndef VSEARCH_CORE_VECTOR_PROJECTION_H
#define VSEARCH_CORE_VECTOR_PROJECTION_H

#include "core/simd/packed_edge.h"
#include "core/vector/metric.h"

/*
 * Return about the tenth root of a packed norm, which is the norm of a hashed vector's projection
 * for an inner product.  The bits of a float are roughly linear in its logarithm, and unlike pow(),
 * they give the same result on every platform.
 *
 * Hashed vectors are nearly orthogonal.  With their true norms, all edges would lead to the largest
 * vectors, whatever their terms.  With unit norms, too few would, although those vectors are the
 * results of most queries.  On TF-IDF weights, either extreme more than doubles a search's reads.
 */
static inline float
projection_compress_norm(uint16_t packed_norm)
{
	constexpr int32_t bits_of_one = 0x3F800000;
	int32_t bits = bits_of_one + ((int32_t) ((packed_norm & INT16_MAX) << 16) - bits_of_one) / 10;
	float norm;

	memcpy(&norm, &bits, sizeof(norm));
	return norm;
}

extern int projection_get_dims(Metric metric, int dims);
extern bool projection_compresses_norms(Metric metric, int dims);
extern double projection_get_compressed_norm(const SparseVector *vector);
extern Metric projection_get_metric(Metric metric);
extern double projection_get_term_weight(Metric metric, const SparseVector *vector, float value);
extern double projection_get_squared_weight(Metric metric, const SparseVector *vector);
extern float *projection_create(Metric metric, const float *vector, int dims);

#endif
