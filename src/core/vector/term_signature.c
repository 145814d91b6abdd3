/*
 * term_signature.c
 *		Selects the terms of a signature, and tabulates a query's.
 */
#include "core/vector/term_signature.h"

#include <math.h>

#include "core/util/containers.h"
#include "core/vector/projection.h"

/* Sparse vectors with so few dimensions that they are not hashed often behave like dense ones. */
bool
signature_is_used(Metric metric, int dims)
{
	return metric_get_descriptor(metric)->vector_kind == VECTOR_KIND_SPARSE &&
		   projection_get_dims(metric, dims) < dims;
}

/* Part of the disk format. */
static uint32_t
hash_term(uint32_t index, bool is_negative)
{
	return random_next(&(uint64_t){(uint64_t) index << 32 | is_negative}) % SIGNATURE_HASH_COUNT;
}

static uint8_t
round_fraction(double fraction, int max_value)
{
	return (uint8_t) (fmin(fraction, 1) * max_value + 0.5);
}

TermSignature
signature_create(Metric metric, const SparseVector *vector)
{
	KeyArray largest = key_array_create(SIGNATURE_TERM_COUNT + 1);
	double squared_norm = projection_get_squared_weight(metric, vector);
	TermSignature signature = {edge_pack_length(sqrt(squared_norm))};
	double weights[SIGNATURE_TERM_COUNT];
	double max_weight = 0;
	double covered_sum = 0;

	for (uint32_t i = 0; i < vector->term_count; i++)
	{
		uint64_t key = key_pack(-fabsf(vector->terms[i].value), i);

		if (largest.count < SIGNATURE_TERM_COUNT || key < ~largest.items[0])
			top_k_heap_add(&largest, key, SIGNATURE_TERM_COUNT);
	}
	for (size_t i = 0; i < largest.count; i++)
	{
		SparseTerm term = vector->terms[key_get_id(~largest.items[i])];

		signature.terms[i] = hash_term(term.index, term.value < 0) << SIGNATURE_LEVEL_BITS;
		weights[i] = fabs(projection_get_term_weight(metric, vector, term.value));
		max_weight = fmax(max_weight, weights[i]);
		covered_sum += weights[i] * weights[i];
	}
	for (size_t i = 0; i < largest.count; i++)
		signature.terms[i] |= round_fraction(weights[i] / max_weight, MAX_SIGNATURE_LEVEL);

	/* fmin() turns the 0 / 0 of a zero vector into 1. */
	signature.weight_fraction = round_fraction(max_weight / sqrt(squared_norm), UINT8_MAX);
	signature.coverage = round_fraction(covered_sum / squared_norm, UINT8_MAX);
	host_free(largest.items);
	return signature;
}

static bool
has_negative_term(const SparseVector *vector)
{
	for (size_t i = 0; i < vector->term_count; i++)
		if (vector->terms[i].value < 0)
			return true;
	return false;
}

/*
 * Terms of the opposite sign are entered only if the query has negative values.  Term weights have
 * none, and the entries would double their collisions.  The mean of the sums is subtracted, so
 * that collisions do not bias an estimate.
 */
void
signature_prepare_query(Metric metric, const SparseVector *vector, SignatureQuery *query)
{
	double *sums = host_alloc_zero(SIGNATURE_HASH_COUNT * sizeof(double));
	double opposite_factor = has_negative_term(vector) ? 1 : 0;
	double max_sum = 0;
	double mean = 0;
	double gain;

	for (size_t i = 0; i < vector->term_count; i++)
	{
		SparseTerm term = vector->terms[i];
		double weight = fabs(projection_get_term_weight(metric, vector, term.value));
		double *sum = &sums[hash_term(term.index, term.value < 0)];
		double *opposite_sum = &sums[hash_term(term.index, term.value >= 0)];

		*sum += weight;
		*opposite_sum -= opposite_factor * weight;
		max_sum = fmax(max_sum, fmax(fabs(*sum), fabs(*opposite_sum)));
		mean += (1 - opposite_factor) * weight / SIGNATURE_HASH_COUNT;
	}
	query->squared_norm = projection_get_squared_weight(metric, vector);
	query->step = max_sum / INT16_MAX;
	gain = max_sum > 0 && isfinite(max_sum) ? INT16_MAX / max_sum : 0;
	for (int i = 0; i < SIGNATURE_HASH_COUNT; i++)
		query->sums[i] = (int16_t) (gain > 0 ? (sums[i] - mean) * gain : 0);
	host_free(sums);
}
