/*
 * term_signature.h
 *		The largest terms of a sparse vector, in a few bytes.
 *
 * Near sparse vectors share few terms, and their cosine is often not much above the error of an
 * edge's sketch.  A signature gives the part of an inner product that is due to its terms almost
 * exactly.  All quantities here are those of the weights in projection_get_term_weight().
 */
#ifndef VSEARCH_CORE_VECTOR_TERM_SIGNATURE_H
#define VSEARCH_CORE_VECTOR_TERM_SIGNATURE_H

#include "core/simd/packed_edge.h"
#include "core/vector/metric.h"

constexpr int SIGNATURE_TERM_COUNT = 22;

/* A term has a hash of its index and sign, above a level that is proportional to its weight. */
constexpr int SIGNATURE_LEVEL_BITS = 4;
constexpr int MAX_SIGNATURE_LEVEL = (1 << SIGNATURE_LEVEL_BITS) - 1;
constexpr int SIGNATURE_HASH_COUNT = 1 << (16 - SIGNATURE_LEVEL_BITS);

/* Part of the disk format.  The fractions are in units of 1 / UINT8_MAX. */
typedef struct TermSignature
{
	uint16_t packed_norm;	 /* of the whole vector, like an edge's length */
	uint8_t weight_fraction; /* the largest weight, divided by the norm */
	uint8_t coverage;		 /* the fraction of the squared norm that is in terms */
	uint16_t terms[SIGNATURE_TERM_COUNT];
} TermSignature;

static_assert(sizeof(TermSignature) == 48);

/* A query's weights, summed by the hashes of their terms. */
typedef struct SignatureQuery
{
	double squared_norm;
	double step;
	int16_t sums[SIGNATURE_HASH_COUNT]; /* in steps */
} SignatureQuery;

extern bool signature_is_used(Metric metric, int dims);
extern TermSignature signature_create(Metric metric, const SparseVector *vector);
extern void signature_prepare_query(Metric metric, const SparseVector *vector,
									SignatureQuery *query);

/* Estimate the inner product of query and the terms in signature, divided by its norm. */
static inline double
signature_estimate_dot(const SignatureQuery *query, const TermSignature *signature)
{
	int32_t sum = 0;

#pragma GCC unroll 22
	for (int i = 0; i < SIGNATURE_TERM_COUNT; i++)
	{
		uint32_t term = signature->terms[i];

		sum += query->sums[term >> SIGNATURE_LEVEL_BITS] * (int32_t) (term & MAX_SIGNATURE_LEVEL);
	}
	return (double) ((int64_t) sum * signature->weight_fraction) *
		   (query->step * (1.0 / UINT8_MAX / MAX_SIGNATURE_LEVEL));
}

#endif
