/*
 * datum.c
 *		Reads arrays, and pgvector's vector and halfvec, as vectors of float4 values.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/arrayaccess.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "core/simd/dispatch.h"
#include "platform/compat.h"
#include "types/datum.h"

/*
 * A TOASTed vector is fetched in slices of at least MIN_SLICE_VALUES floats, and in about
 * MAX_SLICE_COUNT slices at most.  Small slices let a comparison stop earlier, but each one
 * costs a lookup in the TOAST index.
 */
constexpr int MIN_SLICE_VALUES = 4096;
constexpr int MAX_SLICE_COUNT = 16;

/* The disk format of pgvector's vector and halfvec.  It is stable, since pg_upgrade needs that. */
typedef struct PgvectorDatum
{
	int32 vl_len_;
	int16 dims;
	int16 unused;
	char values[FLEXIBLE_ARRAY_MEMBER];
} PgvectorDatum;

/* Raise an error if vector contains NaN or infinity, and otherwise return it. */
Vector
vector_check_finite(Vector vector)
{
	const float *values = vector.values;

	Assert(vector.kind == VECTOR_KIND_DENSE);
	if (!isfinite(kernels->find_max_abs(values, vector.dims)))
		for (int i = 0; i < vector.dims; i++)
			if (!isfinite(values[i]))
				ereport(ERROR,
						(errcode(ERRCODE_DATA_EXCEPTION),
						 isnan(values[i]) ? errmsg("vector has NaN at position %d", i + 1)
										  : errmsg("vector has infinity at position %d", i + 1)));
	return vector;
}

/* Return the length of a one-dimensional or 1-by-d array.  Raise an error for any other. */
static int
count_dimensions(ArrayType *array)
{
	int ndim = ARR_NDIM(array);
	int value_count = ArrayGetNItems(ndim, ARR_DIMS(array));

	if (value_count == 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION), errmsg("vector is an empty array")));
	if (value_count != ARR_DIMS(array)[ndim - 1])
		ereport(ERROR, (errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
						errmsg("vector is a %d by %d matrix",
							   value_count / ARR_DIMS(array)[ndim - 1], ARR_DIMS(array)[ndim - 1]),
						errhint("A vector is an array with a single row.")));
	return value_count;
}

/* Round once, like the cast to real, but let a tiny value underflow to zero without an error. */
static float
convert_numeric(Datum datum, bool *is_finite)
{
	Numeric number = DatumGetNumeric(datum);
	char *decimal_text = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)));
	float value = strtof(decimal_text, NULL);

	*is_finite = !numeric_is_inf(number);
	pfree(decimal_text);
	return value;
}

/* position is 1-based, and is used only in the error message. */
static float
convert_element(Oid type, Datum datum, int position)
{
	bool was_finite = false;
	float value;

	switch (type)
	{
		case FLOAT4OID:
			return DatumGetFloat4(datum);
		case INT2OID:
			return DatumGetInt16(datum);
		case INT4OID:
			return (float) DatumGetInt32(datum);
		case INT8OID:
			return (float) DatumGetInt64(datum);
		case FLOAT8OID:
			value = (float) DatumGetFloat8(datum);
			was_finite = !isinf(DatumGetFloat8(datum));
			break;
		case NUMERICOID:
			value = convert_numeric(datum, &was_finite);
			break;
		default:
			elog(ERROR, "an array of %s is not a vector", format_type_be(type));
	}
	if (was_finite && isinf(value))
		ereport(ERROR,
				(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				 errmsg("vector has a value out of range for type real at position %d", position)));
	return value;
}

static const float *
convert_elements(ArrayType *array, int dims)
{
	float *values = palloc_extended(dims * sizeof(float), MCXT_ALLOC_HUGE);
	array_iter iterator;
	int16 element_length;
	bool by_value;
	char align;

	Assert(dims == ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)));
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &element_length, &by_value, &align);
	compat_array_iter_setup(&iterator, (AnyArrayType *) array, element_length, by_value, align);
	for (int i = 0; i < dims; i++)
	{
		bool is_null;
		Datum element =
			compat_array_iter_next(&iterator, &is_null, i, element_length, by_value, align);

		CHECK_FOR_INTERRUPTS();
		if (is_null)
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							errmsg("vector has NULL at position %d", i + 1)));
		values[i] = convert_element(ARR_ELEMTYPE(array), element, i + 1);
	}
	return values;
}

/* Read a detoasted array of any numeric type.  The values may be NaN or infinite. */
Vector
vector_read_array_unchecked(ArrayType *array)
{
	Assert(!VARATT_IS_EXTENDED(array));

	int dims = count_dimensions(array);

	if (ARR_ELEMTYPE(array) == FLOAT4OID && !ARR_HASNULL(array))
		return (Vector){(const float *) ARR_DATA_PTR(array), dims};
	return (Vector){convert_elements(array, dims), dims};
}

Vector
vector_read_array(ArrayType *array)
{
	return vector_check_finite(vector_read_array_unchecked(array));
}

static Vector
read_array(Datum datum)
{
	return vector_read_array(DatumGetArrayTypeP(datum));
}

void
vector_report_invalid_format(void)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("value is not in the format of pgvector's types")));
}

static const PgvectorDatum *
detoast_pgvector(Datum datum, size_t value_size)
{
	const PgvectorDatum *vector = (const PgvectorDatum *) PG_DETOAST_DATUM(datum);

	if (VARSIZE(vector) < sizeof(PgvectorDatum) || vector->dims < 1 ||
		VARSIZE(vector) != sizeof(PgvectorDatum) + vector->dims * value_size)
		vector_report_invalid_format();
	return vector;
}

static Vector
read_pgvector_vector(Datum datum)
{
	const PgvectorDatum *vector = detoast_pgvector(datum, sizeof(float));

	return vector_check_finite((Vector){(const float *) vector->values, vector->dims});
}

/*
 * Shift the bits to their float4 positions, and correct the exponent bias.  half must be
 * finite, as all values of a halfvec are.
 */
static float
convert_half(uint16 half)
{
	uint32 bits = (uint32) (half & 0x8000) << 16 | (uint32) (half & 0x7FFF) << 13;
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value * 0x1p112F;
}

static Vector
read_pgvector_halfvec(Datum datum)
{
	const PgvectorDatum *vector = detoast_pgvector(datum, sizeof(uint16));
	float *values = palloc(vector->dims * sizeof(float));

	for (int i = 0; i < vector->dims; i++)
		values[i] = convert_half(((const uint16 *) vector->values)[i]);
	return (Vector){values, vector->dims};
}

static const VectorType array_type = {.kind = VECTOR_KIND_DENSE,
									  .read_datum = read_array,
									  .operator_lanes = 0,
									  .element_size = sizeof(float)};

/* pgvector's sums are auto-vectorized, and every SIMD unit has at least four float lanes. */
const VectorType pgvector_vector_type = {.kind = VECTOR_KIND_DENSE,
										 .read_datum = read_pgvector_vector,
										 .operator_lanes = 4,
										 .element_size = sizeof(float)};

/* On a CPU without half-precision instructions, pgvector sums the values sequentially. */
const VectorType pgvector_halfvec_type = {.kind = VECTOR_KIND_DENSE,
										  .read_datum = read_pgvector_halfvec,
										  .operator_lanes = 1,
										  .element_size = sizeof(uint16)};

static bool
is_number_type(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID || type == INT2OID ||
		   type == INT4OID || type == INT8OID;
}

/* The name of a type's input function identifies its format, even if the type is renamed. */
static bool
has_input_function(const FormData_pg_type *type, const char *expected_name)
{
	if (type->typtype != TYPTYPE_BASE || type->typlen != -1)
		return false;

	const char *name = get_func_name(type->typinput);

	return name != nullptr && strcmp(name, expected_name) == 0;
}

/* Return the VectorType of a SQL type, or NULL if it has none.  Needs no operator class. */
const VectorType *
vector_lookup_type(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(getBaseType(type)));
	const VectorType *vector_type = NULL;

	if (!HeapTupleIsValid(tuple))
		return nullptr;

	Form_pg_type form = (Form_pg_type) GETSTRUCT(tuple);

	if (IsTrueArrayType(form) && is_number_type(form->typelem))
		vector_type = &array_type;
	else if (has_input_function(form, "vector_in"))
		vector_type = &pgvector_vector_type;
	else if (has_input_function(form, "halfvec_in"))
		vector_type = &pgvector_halfvec_type;
	else if (has_input_function(form, "sparsevec_in"))
		vector_type = &pgvector_sparsevec_type;
	else if (form->oid == BITOID || form->oid == VARBITOID)
		vector_type = &bit_string_type;
	ReleaseSysCache(tuple);
	return vector_type;
}

/* Return the qualified name of type for a cast that keeps any dimensions.  Plain bit is bit(1). */
char *
vector_format_cast_type(Oid type)
{
	return format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

/*
 * Return true if datum holds float4 values in uncompressed TOAST chunks, so that fetching it in
 * slices costs no more than fetching all of it.
 */
static bool
is_sliceable(const VectorType *type, Datum datum, int dims)
{
	struct varatt_external pointer;

	if (type->element_size != sizeof(float) || !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(datum)))
		return false;
	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(datum));
	return !VARATT_EXTERNAL_IS_COMPRESSED(pointer) &&
		   VARATT_EXTERNAL_GET_EXTSIZE(pointer) > dims * sizeof(float);
}

/*
 * A LinfDistanceCallback.  type is a VectorType, and datum a value that an index has accepted.
 * Return the L-infinity distance from query, or a lower bound on it that exceeds limit.  Add
 * the number of values read to *read_value_count.
 */
double
vector_compute_linf_distance(const void *type, Datum datum, const float *query, int dims,
							 double limit, double *read_value_count)
{
	int slice_values = Max(dims / MAX_SLICE_COUNT, MIN_SLICE_VALUES);
	int header_size;
	double distance = 0;

	if (!is_sliceable(type, datum, dims))
	{
		Vector vector = ((const VectorType *) type)->read_datum(datum);

		vector_check_dimensions(vector.dims, dims);
		*read_value_count += dims;
		return kernels->compute_linf_distance(vector.values, query, dims);
	}
	header_size = (int) (toast_raw_datum_size(datum) - VARHDRSZ - dims * sizeof(float));
	for (int first = 0; first < dims && distance <= limit; first += slice_values)
	{
		int value_count = Min(slice_values, dims - first);
		struct varlena *slice = PG_DETOAST_DATUM_SLICE(datum, header_size + first * sizeof(float),
													   value_count * sizeof(float));

		distance = fmax(distance, kernels->compute_linf_distance((const float *) VARDATA(slice),
																 query + first, value_count));
		*read_value_count += value_count;
		pfree(slice);
	}
	return distance;
}

void
vector_check_dimensions(int dims, int other_dims)
{
	if (dims != other_dims)
		ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION),
						errmsg("vectors have different dimensions, %d and %d", dims, other_dims)));
}

/* Graph nodes store this hash, so it is part of the disk format. */
uint32
vector_compute_hash(Vector vector)
{
	return hash_bytes((const unsigned char *) vector.values, (int) vector_get_size(vector));
}

/*
 * Return the typical bytes of a value after detoasting.  stored_width is the column's average
 * width, or 0 if that is unknown.
 */
size_t
vector_estimate_datum_size(const VectorType *type, int dims, int stored_width)
{
	if (type->kind == VECTOR_KIND_DENSE)
		return (size_t) dims * type->element_size;
	if (type->kind == VECTOR_KIND_BITS)
		return dims / BITS_PER_BYTE;

	/* The width of a TOAST pointer shows only that the value is large. */
	if (stored_width > 0 && stored_width <= (int) TOAST_POINTER_SIZE)
		return 2 * TOAST_TUPLE_THRESHOLD;
	return stored_width;
}

PG_FUNCTION_INFO_V1(vsearch_array_support);

Datum
vsearch_array_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&array_type);
}

PG_FUNCTION_INFO_V1(vsearch_vector_support);

Datum
vsearch_vector_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&pgvector_vector_type);
}

PG_FUNCTION_INFO_V1(vsearch_halfvec_support);

Datum
vsearch_halfvec_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&pgvector_halfvec_type);
}
