/*
 * datum.h
 *		Reads and checks the SQL values that hold vectors.
 */
#ifndef VSEARCH_TYPES_DATUM_H
#define VSEARCH_TYPES_DATUM_H

#include "utils/array.h"

#include "core/vector/metric.h"

/* The number of the support function that returns an operator class's VectorType. */
#define VECTOR_TYPE_PROC 1

/*
 * At least one dimension, and only finite values, in the form that kind has in vector.h.  values
 * points into the datum, or to memory allocated in the current context.
 */
typedef struct Vector
{
	const float *values;
	int dims;
	VectorKind kind; /* VECTOR_KIND_DENSE if the initializer omits it */
} Vector;

static_assert(VECTOR_KIND_DENSE == 0);

/* Describes a SQL type that holds vectors. */
typedef struct VectorType
{
	VectorKind kind;
	Vector (*read_datum)(Datum datum);	/* detoasts, converts and checks */
	Datum (*make_datum)(Vector vector); /* its inverse; NULL if there is a cast from real[] */
	int operator_lanes;					/* see VectorTransform */
	int element_size;					/* of a dense type, in bytes; its elements end a datum */
} VectorType;

extern const VectorType pgvector_vector_type;
extern const VectorType pgvector_halfvec_type;
extern const VectorType pgvector_sparsevec_type;
extern const VectorType bit_string_type;

extern Vector vector_read_array(ArrayType *array);
extern Vector vector_read_array_unchecked(ArrayType *array);
extern const VectorType *vector_lookup_type(Oid type);
extern double vector_compute_linf_distance(const void *type, Datum datum, const float *query,
										   int dims, double limit, double *read_value_count);
extern Vector vector_check_finite(Vector vector);
extern void vector_check_dimensions(int dims, int other_dims);
extern uint32 vector_compute_hash(Vector vector);
extern char *vector_format_cast_type(Oid type);
extern size_t vector_estimate_datum_size(const VectorType *type, int dims, int stored_width);
[[noreturn]] extern void vector_report_invalid_format(void);

static inline Vector
vector_create_for_metric(Metric metric, const float *values, int dims)
{
	return (Vector) {values, dims, metric_get_descriptor(metric)->vector_kind};
}

/* Return the bytes at vector.values. */
static inline size_t
vector_get_size(Vector vector)
{
	return vector_kind_get_size(vector.kind, vector.values, vector.dims);
}

static inline bool
vector_is_equal(Vector left, Vector right)
{
	return left.dims == right.dims && vector_get_size(left) == vector_get_size(right) &&
		   memcmp(left.values, right.values, vector_get_size(left)) == 0;
}

/* Return a copy of vector.values in context. */
static inline float *
vector_copy_values(Vector vector, MemoryContext context)
{
	size_t size = vector_get_size(vector);

	return memcpy(MemoryContextAlloc(context, size), vector.values, size);
}

#endif
