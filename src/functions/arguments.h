/*
 * arguments.h
 *		Reads and validates the arguments of SQL functions.
 */
#ifndef VSEARCH_FUNCTIONS_ARGUMENTS_H
#define VSEARCH_FUNCTIONS_ARGUMENTS_H

#include "fmgr.h"

#include "types/datum.h"

extern Datum argument_get_required(FunctionCallInfo fcinfo, int position, const char *name);
extern Oid argument_get_oid(FunctionCallInfo fcinfo, int position, const char *name);
extern Oid argument_get_relation(FunctionCallInfo fcinfo, int position);
extern int argument_get_int(FunctionCallInfo fcinfo, int position, const char *name, int min_value,
							int max_value);
extern int argument_get_int_array(FunctionCallInfo fcinfo, int position, const char *name,
								  int min_value, int max_value, int **values);
extern int argument_get_float_array(FunctionCallInfo fcinfo, int position, const char *name,
									double **values);
extern double argument_get_row_count(FunctionCallInfo fcinfo, int position);
extern Vector argument_get_query_vector(FunctionCallInfo fcinfo, int position, Oid column_type);
extern uint64 argument_get_seed(FunctionCallInfo fcinfo, int position);

#endif
