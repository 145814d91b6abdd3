/*
 * largest_group.c
 *		Finds the most frequent key of an index with key columns.
 *
 * The index stores only hashes, so the key's values come from the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "functions/internal_sql.h"
#include "functions/largest_group.h"
#include "functions/role_switch.h"
#include "types/key.h"

/* Return a key column as SQL, with the type and collation with which index compares it. */
static char *
deparse_key(Relation index, int column)
{
	Oid type = index->rd_opcintype[column + 1];
	Oid collation = index->rd_indcollation[column + 1];

	if (IsPolymorphicType(type))
		type = getBaseType(TupleDescAttr(RelationGetDescr(index), column + 1)->atttypid);
	return psprintf("(%s::%s%s%s)", sql_deparse_index_column(index, column + 1),
					format_type_with_typemod(type, -1), OidIsValid(collation) ? " COLLATE " : "",
					OidIsValid(collation) ? generate_collation_name(collation) : "");
}

/* Append the condition that a key column equals value, which is NULL for the SQL NULL. */
static void
append_key_condition(StringInfo sql, Relation index, int column, const char *value)
{
	Oid type = index->rd_opcintype[column + 1];

	appendStringInfoString(sql, " AND ");
	if (value == nullptr)
		appendStringInfo(sql, "%s IS NULL", deparse_key(index, column));
	else
		generate_operator_clause(
			sql, deparse_key(index, column), type,
			get_opfamily_member(index->rd_opfamily[column + 1], type, type, KEY_EQUAL_STRATEGY),
			quote_literal_cstr(value), type);
}

/* Query the largest group's key and the row counts.  The caller has connected to SPI. */
static void
run_group_query(const VectorSource *source, Relation index)
{
	const char *keys = deparse_key(index, 0);

	for (int column = 1; column < key_count_columns(index); column++)
		keys = psprintf("%s, %s", keys, deparse_key(index, column));

	char *sql =
		psprintf("SELECT %s, pg_catalog.count(*), pg_catalog.sum(pg_catalog.count(*)) OVER () "
				 "FROM %s WHERE %s AND %s IS NOT NULL GROUP BY %s ORDER BY %d DESC LIMIT 1",
				 keys, source->from_clause, source->condition, source->expression, keys,
				 key_count_columns(index) + 1);

	if (SPI_execute_plan(vector_source_prepare_query(source, sql, 0, nullptr, 0), nullptr, nullptr,
						 true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the largest group of %s", source->name);
}

static char *
get_result_value(int column)
{
	return SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, column + 1);
}

static LargestGroup
query_largest_group(const VectorSource *source, Relation index)
{
	int key_count = key_count_columns(index);
	StringInfo condition = makeStringInfo(); /* outlives the SPI connection */
	SavedRole saved_role = role_switch_begin(source->role);
	LargestGroup group = {};

	appendStringInfoString(condition, source->condition);
	SPI_connect();
	run_group_query(source, index);
	if (SPI_processed > 0)
	{
		for (int column = 0; column < key_count; column++)
			append_key_condition(condition, index, column, get_result_value(column));
		group = (LargestGroup){condition->data, strtod(get_result_value(key_count), nullptr),
							   strtod(get_result_value(key_count + 1), nullptr)};
	}
	SPI_finish();
	role_switch_end(saved_role);
	return group;
}

/* Scans the table if target, a vsearch index, has key columns.  NULL vectors are not counted. */
LargestGroup
largest_group_find(const KnnIndex *target)
{
	Relation index = index_open(target->index_oid, NoLock);
	LargestGroup group = {};

	Assert(target->is_vsearch);
	if (key_count_columns(index) > 0)
		group = query_largest_group(&target->source, index);
	index_close(index, NoLock);
	return group;
}
