/*
 * result.h
 *		Builds the result rows of SQL functions.
 */
#ifndef VSEARCH_FUNCTIONS_RESULT_H
#define VSEARCH_FUNCTIONS_RESULT_H

#include "funcapi.h"
#include "nodes/bitmapset.h"

/* At least the number of output columns of every SQL function. */
constexpr int MAX_RESULT_COLUMNS = 16;

/* Builds result rows column by column.  A function that does not return SETOF has one row. */
typedef struct ResultWriter
{
	ReturnSetInfo *set_info; /* NULL unless the function returns SETOF */
	TupleDesc tuple_desc;
	int next_column;
	Datum values[MAX_RESULT_COLUMNS];
	bool nulls[MAX_RESULT_COLUMNS];
	Datum return_value; /* the value that the SQL function must return */
} ResultWriter;

extern ResultWriter result_begin_rows(FunctionCallInfo fcinfo);
extern void result_add_datum(ResultWriter *writer, Datum value, bool is_null);
extern void result_add_numbers(ResultWriter *writer, const double *values, int count);
extern void result_add_text(ResultWriter *writer, const char *text);
extern void result_add_bool(ResultWriter *writer, bool value);

extern Datum result_make_int_array(const Bitmapset *set);

#define RESULT_ADD_NUMBERS(writer, ...) \
	result_add_numbers(writer, (double[]) {__VA_ARGS__}, lengthof(((double[]) {__VA_ARGS__})))

#endif
