/*
 * result.c
 *		Builds the result rows of SQL functions.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "functions/result.h"

/* A bound below PG_INT64_MAX that a double represents exactly. */
constexpr double MAX_INT8_RESULT = 9e18;

ResultWriter
result_begin_rows(FunctionCallInfo fcinfo)
{
	ResultWriter writer = {0};

	if (fcinfo->flinfo->fn_retset)
	{
		InitMaterializedSRF(fcinfo, 0);
		writer.set_info = (ReturnSetInfo *) fcinfo->resultinfo;
		writer.tuple_desc = writer.set_info->setDesc;
	}
	else if (get_call_result_type(fcinfo, NULL, &writer.tuple_desc) == TYPEFUNC_COMPOSITE)
		BlessTupleDesc(writer.tuple_desc);
	else
		elog(ERROR, "return type must be a row type");
	Assert(writer.tuple_desc->natts <= MAX_RESULT_COLUMNS);
	return writer;
}

/* Set the next column.  Setting the last column emits the row and starts a new one. */
void
result_add_datum(ResultWriter *writer, Datum value, bool is_null)
{
	Assert(writer->next_column < writer->tuple_desc->natts);
	writer->values[writer->next_column] = value;
	writer->nulls[writer->next_column++] = is_null;
	if (writer->next_column < writer->tuple_desc->natts)
		return;
	writer->next_column = 0;
	if (writer->set_info != NULL)
		tuplestore_putvalues(writer->set_info->setResult, writer->tuple_desc, writer->values,
							 writer->nulls);
	else
		writer->return_value =
			HeapTupleGetDatum(heap_form_tuple(writer->tuple_desc, writer->values, writer->nulls));
}

/* Casting a value outside an integer type's range is undefined behavior. */
static double
round_and_clamp(double value, double max_magnitude)
{
	return rint(fmax(fmin(value, max_magnitude), -max_magnitude));
}

/* Set the next column, of type int4, int8 or float8.  A value that is not finite becomes NULL. */
static void
add_number(ResultWriter *writer, double value)
{
	Oid type = TupleDescAttr(writer->tuple_desc, writer->next_column)->atttypid;

	Assert(type == INT4OID || type == INT8OID || type == FLOAT8OID);
	if (!isfinite(value))
		result_add_datum(writer, 0, true);
	else if (type == INT4OID)
		result_add_datum(writer, Int32GetDatum((int32) round_and_clamp(value, PG_INT32_MAX)),
						 false);
	else if (type == INT8OID)
		result_add_datum(writer, Int64GetDatum((int64) round_and_clamp(value, MAX_INT8_RESULT)),
						 false);
	else
		result_add_datum(writer, Float8GetDatum(value), false);
}

void
result_add_numbers(ResultWriter *writer, const double *values, int count)
{
	for (int i = 0; i < count; i++)
		add_number(writer, values[i]);
}

/* Set the next column, of type text.  A null pointer becomes NULL. */
void
result_add_text(ResultWriter *writer, const char *text)
{
	Assert(TupleDescAttr(writer->tuple_desc, writer->next_column)->atttypid == TEXTOID);
	result_add_datum(writer, text != NULL ? CStringGetTextDatum(text) : 0, text == NULL);
}

void
result_add_bool(ResultWriter *writer, bool value)
{
	Assert(TupleDescAttr(writer->tuple_desc, writer->next_column)->atttypid == BOOLOID);
	result_add_datum(writer, BoolGetDatum(value), false);
}

/* Return the members of set as an int[], in ascending order. */
Datum
result_make_int_array(const Bitmapset *set)
{
	ArrayBuildState *array = initArrayResult(INT4OID, CurrentMemoryContext, false);

	for (int member = -1; (member = bms_next_member(set, member)) >= 0;)
		accumArrayResult(array, Int32GetDatum(member), false, INT4OID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}
