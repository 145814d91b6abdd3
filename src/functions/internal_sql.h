/*
 * internal_sql.h
 *		Relation names, index expressions and settings for the SQL that the functions generate.
 */
#ifndef VSEARCH_FUNCTIONS_INTERNAL_SQL_H
#define VSEARCH_FUNCTIONS_INTERNAL_SQL_H

#include "utils/rel.h"

extern void sql_lock_relation(Oid relation);
extern char *sql_get_qualified_name(Oid relation);
extern char *sql_get_display_name(Oid relation);
extern void sql_override_setting(const char *name, const char *value);

extern const char *sql_deparse_index_column(Relation index, int position);
extern const char *sql_deparse_index_predicate(Relation index);
extern bool sql_is_same_index_definition(Relation left, Relation right);

#endif
