/*
 * arguments.c
 *		Reads and validates the arguments of SQL functions.
 *
 * Most of the functions cannot be STRICT, because NULL is the default of some arguments.  Below,
 * position is the zero-based position of an argument, and name its name for error messages.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "functions/arguments.h"
#include "functions/internal_sql.h"

/* Elements of an array argument.  Bounds the run time, because each is measured separately. */
constexpr int MAX_ARRAY_LENGTH = 64;

/* Return the argument, or raise an error if it is NULL. */
Datum
argument_get_required(FunctionCallInfo fcinfo, int position, const char *name)
{
	Assert(position >= 0 && position < PG_NARGS());
	if (PG_ARGISNULL(position))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name)));
	return PG_GETARG_DATUM(position);
}

/* Return a required regclass argument, without locking the relation. */
Oid
argument_get_oid(FunctionCallInfo fcinfo, int position, const char *name)
{
	return DatumGetObjectId(argument_get_required(fcinfo, position, name));
}

/*
 * Return a regclass argument, or InvalidOid for NULL.  Takes AccessShareLock on the relation until
 * the transaction ends.
 */
Oid
argument_get_relation(FunctionCallInfo fcinfo, int position)
{
	if (PG_ARGISNULL(position))
		return InvalidOid;
	sql_lock_relation(PG_GETARG_OID(position));
	return PG_GETARG_OID(position);
}

static int
check_int_range(int value, const char *name, int min_value, int max_value)
{
	Assert(min_value <= max_value);
	if (value < min_value || value > max_value)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("%s must be between %d and %d, not %d", name, min_value, max_value,
							   value)));
	return value;
}

int
argument_get_int(FunctionCallInfo fcinfo, int position, const char *name, int min_value,
				 int max_value)
{
	return check_int_range(DatumGetInt32(argument_get_required(fcinfo, position, name)), name,
						   min_value, max_value);
}

/*
 * Return the number of elements of array.  Raises an error if that is out of range, or an element
 * is NULL.
 */
static int
check_array_length(ArrayType *array, const char *name)
{
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

	if (count == 0 || count > MAX_ARRAY_LENGTH || array_contains_nulls(array))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("%s must contain 1 to %d values, none of them NULL", name,
							   MAX_ARRAY_LENGTH)));
	return count;
}

/* Point *values at the elements of an int[] argument, and return their number, or 0 for NULL. */
int
argument_get_int_array(FunctionCallInfo fcinfo, int position, const char *name, int min_value,
					   int max_value, int **values)
{
	ArrayType *array;
	int count;

	if (PG_ARGISNULL(position))
		return 0;
	array = PG_GETARG_ARRAYTYPE_P(position);
	count = check_array_length(array, name);
	*values = (int *) ARR_DATA_PTR(array);
	for (int i = 0; i < count; i++)
		check_int_range((*values)[i], name, min_value, max_value);
	return count;
}

/* Point *values at the elements of a required float8[] argument, and return their number. */
int
argument_get_float_array(FunctionCallInfo fcinfo, int position, const char *name, double **values)
{
	ArrayType *array = DatumGetArrayTypeP(argument_get_required(fcinfo, position, name));

	*values = (double *) ARR_DATA_PTR(array);
	return check_array_length(array, name);
}

/* Return the argument n_rows, or 0 for NULL. */
double
argument_get_row_count(FunctionCallInfo fcinfo, int position)
{
	if (PG_ARGISNULL(position))
		return 0;
	if (PG_GETARG_INT64(position) < 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("n_rows must be at least 1, not %lld",
							   (long long) PG_GETARG_INT64(position))));
	return (double) PG_GETARG_INT64(position);
}

/*
 * Return the argument query, which has a vector type of column_type's kind, or is text in
 * column_type's input format.
 */
Vector
argument_get_query_vector(FunctionCallInfo fcinfo, int position, Oid column_type)
{
	Datum query = argument_get_required(fcinfo, position, "query");
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, position);

	/* A fast-path call has no expression. */
	if (!OidIsValid(type))
		ereport(ERROR, (errcode(ERRCODE_INDETERMINATE_DATATYPE),
						errmsg("could not determine the type of argument query")));
	if (type == TEXTOID)
	{
		Oid input_function;
		Oid io_parameter;

		/* Parse as the base type: a domain's constraints would run its owner's code. */
		type = getBaseType(column_type);
		getTypeInputInfo(type, &input_function, &io_parameter);
		query = OidInputFunctionCall(input_function, TextDatumGetCString(query), io_parameter, -1);
	}
	if (vector_lookup_type(type) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("query is of type %s, which does not hold vectors", format_type_be(type))));
	if (vector_lookup_type(type)->kind != vector_lookup_type(column_type)->kind)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("query is of type %s, which cannot be compared with type %s",
							   format_type_be(type), format_type_be(column_type))));
	return vector_lookup_type(type)->read_datum(query);
}

uint64
argument_get_seed(FunctionCallInfo fcinfo, int position)
{
	return (uint64) DatumGetInt64(argument_get_required(fcinfo, position, "seed"));
}
