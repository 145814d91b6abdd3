/*
 * operators.c
 *		The distance operators on arrays, and L-infinity on pgvector's types.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "fmgr.h"

#include "core/vector/metric.h"
#include "platform/compat.h"
#include "types/datum.h"

/*
 * The last operand that was not a real[], and its conversion.  That operand is usually the
 * query, which is the same for every row.
 */
typedef struct OperandCache
{
	ArrayType *array;
	Vector vector;
} OperandCache;

/* Replace the cache in flinfo->fn_extra with copies of array and vector, in one allocation. */
static OperandCache *
cache_operand(FmgrInfo *flinfo, const ArrayType *array, Vector vector)
{
	size_t array_size = MAXALIGN(VARSIZE(array));
	char *memory = MemoryContextAllocHuge(
		flinfo->fn_mcxt, MAXALIGN(sizeof(OperandCache)) + array_size + vector.dims * sizeof(float));
	OperandCache *cache = (OperandCache *) memory;

	Assert(ARR_ELEMTYPE(array) != FLOAT4OID);
	memory += MAXALIGN(sizeof(OperandCache));
	cache->array = memcpy(memory, array, VARSIZE(array));
	cache->vector = vector;
	cache->vector.values = memcpy(memory + array_size, vector.values, vector.dims * sizeof(float));
	if (flinfo->fn_extra != NULL)
		pfree(flinfo->fn_extra);
	flinfo->fn_extra = cache;
	return cache;
}

/*
 * Return an operand's values, which may not be finite.  One cache entry is enough, because
 * every operator has at least one real[] operand.
 */
static Vector
read_operand(FmgrInfo *flinfo, ArrayType *array)
{
	OperandCache *cache = flinfo->fn_extra;

	if (ARR_ELEMTYPE(array) == FLOAT4OID)
		return vector_read_array_unchecked(array);
	if (cache == NULL || VARSIZE(cache->array) != VARSIZE(array) ||
		memcmp(cache->array, array, VARSIZE(array)) != 0)
		cache = cache_operand(flinfo, array, vector_read_array(array));
	return cache->vector;
}

/* If the metric propagates NaN and infinity, a finite result saves checking the operands. */
static Datum
compute_array_distance(FunctionCallInfo fcinfo, Metric metric)
{
	Vector left = read_operand(fcinfo->flinfo, PG_GETARG_ARRAYTYPE_P(0));
	Vector right = read_operand(fcinfo->flinfo, PG_GETARG_ARRAYTYPE_P(1));
	double distance;

	Assert(left.kind == metric_get_descriptor(metric)->vector_kind);
	vector_check_dimensions(left.dims, right.dims);
	distance = metric_compute_distance(metric, left.values, right.values, left.dims);
	if (!metric_get_descriptor(metric)->propagates_nonfinite || !isfinite(distance))
	{
		vector_check_finite(left);
		vector_check_finite(right);
	}
	PG_RETURN_FLOAT8(distance);
}

PG_FUNCTION_INFO_V1(vsearch_l2_distance);

Datum
vsearch_l2_distance(PG_FUNCTION_ARGS)
{
	return compute_array_distance(fcinfo, METRIC_L2);
}

PG_FUNCTION_INFO_V1(vsearch_negative_inner_product);

Datum
vsearch_negative_inner_product(PG_FUNCTION_ARGS)
{
	return compute_array_distance(fcinfo, METRIC_IP);
}

PG_FUNCTION_INFO_V1(vsearch_cosine_distance);

Datum
vsearch_cosine_distance(PG_FUNCTION_ARGS)
{
	return compute_array_distance(fcinfo, METRIC_COSINE);
}

PG_FUNCTION_INFO_V1(vsearch_l1_distance);

Datum
vsearch_l1_distance(PG_FUNCTION_ARGS)
{
	return compute_array_distance(fcinfo, METRIC_L1);
}

PG_FUNCTION_INFO_V1(vsearch_linf_distance);

Datum
vsearch_linf_distance(PG_FUNCTION_ARGS)
{
	return compute_array_distance(fcinfo, METRIC_LINF);
}

static Datum
compute_linf_distance(FunctionCallInfo fcinfo, const VectorType *type)
{
	Vector left = type->read_datum(PG_GETARG_DATUM(0));
	Vector right = type->read_datum(PG_GETARG_DATUM(1));

	vector_check_dimensions(left.dims, right.dims);
	PG_RETURN_FLOAT8(metric_compute_distance(METRIC_LINF, left.values, right.values, left.dims));
}

PG_FUNCTION_INFO_V1(vsearch_vector_linf_distance);

Datum
vsearch_vector_linf_distance(PG_FUNCTION_ARGS)
{
	return compute_linf_distance(fcinfo, &pgvector_vector_type);
}

PG_FUNCTION_INFO_V1(vsearch_halfvec_linf_distance);

Datum
vsearch_halfvec_linf_distance(PG_FUNCTION_ARGS)
{
	return compute_linf_distance(fcinfo, &pgvector_halfvec_type);
}
