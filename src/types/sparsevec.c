/*
 * sparsevec.c
 *		Reads pgvector's sparsevec.
 */
#include "postgres.h"

#include <math.h>

#include "fmgr.h"

#include "core/vector/sparse.h"
#include "platform/compat.h"
#include "types/datum.h"

/* The disk format of sparsevec.  It is stable, since pg_upgrade needs that. */
typedef struct SparsevecDatum
{
	int32 vl_len_;
	int32 dims;
	uint32 term_count;
	int32 unused;
	uint32 indexes[FLEXIBLE_ARRAY_MEMBER]; /* ascending, and followed by the float4 values */
} SparsevecDatum;

static size_t
get_datum_size(size_t term_count)
{
	return sizeof(SparsevecDatum) + term_count * (sizeof(uint32) + sizeof(float));
}

/* Like strchr(), this drops const. */
static float *
get_datum_values(const SparsevecDatum *sparsevec)
{
	return (float *) (sparsevec->indexes + sparsevec->term_count);
}

/* pgvector's input functions reject NaN and infinity, so a value that has one is corrupt. */
static Vector
read_sparsevec(Datum datum)
{
	const SparsevecDatum *sparsevec = (const SparsevecDatum *) PG_DETOAST_DATUM(datum);
	SparseVector *vector;

	if (VARSIZE(sparsevec) < sizeof(SparsevecDatum) || sparsevec->dims < 1 ||
		sparsevec->term_count > MAX_SPARSE_TERMS ||
		VARSIZE(sparsevec) != get_datum_size(sparsevec->term_count))
		vector_report_invalid_format();
	vector = palloc(sparse_get_size(sparsevec->term_count));
	vector->term_count = sparsevec->term_count;
	for (uint32 i = 0; i < sparsevec->term_count; i++)
		vector->terms[i] = (SparseTerm){sparsevec->indexes[i], get_datum_values(sparsevec)[i]};
	sparse_set_norms(vector);
	if (!isfinite(vector->l1_norm))
		vector_report_invalid_format();
	return (Vector){(const float *) vector, sparsevec->dims, VECTOR_KIND_SPARSE};
}

static Datum
make_sparsevec(Vector input)
{
	const SparseVector *vector = sparse_get_vector(input.values);
	SparsevecDatum *sparsevec = palloc(get_datum_size(vector->term_count));

	*sparsevec = (SparsevecDatum){.dims = input.dims, .term_count = (uint32) vector->term_count};
	SET_VARSIZE(sparsevec, get_datum_size(vector->term_count));
	for (uint32 i = 0; i < sparsevec->term_count; i++)
	{
		sparsevec->indexes[i] = vector->terms[i].index;
		get_datum_values(sparsevec)[i] = vector->terms[i].value;
	}
	return PointerGetDatum(sparsevec);
}

/* pgvector sums the terms sequentially. */
const VectorType pgvector_sparsevec_type = {.kind = VECTOR_KIND_SPARSE,
											.read_datum = read_sparsevec,
											.make_datum = make_sparsevec,
											.operator_lanes = 1};

PG_FUNCTION_INFO_V1(vsearch_sparsevec_support);

Datum
vsearch_sparsevec_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&pgvector_sparsevec_type);
}
