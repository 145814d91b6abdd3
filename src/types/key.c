/*
 * key.c
 *		Checks an index's key columns, and hashes their values.
 *
 * An index stores no key value, only hashes.  Equal values have equal hashes, under the column's
 * collation and across the types of its operator family.  Unequal values rarely do, so a scan
 * always checks its conditions on the table's rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "types/key.h"

/* Raises an error unless the vector is the first column, and all others can be hashed. */
void
key_check_columns(Relation index)
{
	const char *name = RelationGetRelationName(index);

	if (key_count_columns(index) > MAX_KEY_COLUMNS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("index \"%s\" has %d key columns, but at most %d are allowed", name,
							   key_count_columns(index), MAX_KEY_COLUMNS)));
	for (int attribute = 1; attribute <= key_count_columns(index) + 1; attribute++)
		if (OidIsValid(index_getprocid(index, (AttrNumber) attribute, KEY_HASH_PROC)) !=
			(attribute > 1))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 attribute == 1
					 ? errmsg("the first column of index \"%s\" must be a vector", name)
					 : errmsg("column %d of index \"%s\" cannot be a key column", attribute, name),
				 errdetail("An index has one vector column, followed by its key columns.")));
}

static uint64
hash_value(Relation index, int column, FmgrInfo *function, Datum value)
{
	/* This function folds a value to 32 bits, so keys that combine two numbers would collide. */
	if (function->fn_oid == F_HASHINT8EXTENDED &&
		DatumGetInt64(value) != (int32) DatumGetInt64(value))
		return hash_bytes_extended((const unsigned char *) &(int64){DatumGetInt64(value)},
								   sizeof(int64), 0);
	return DatumGetUInt64(
		FunctionCall2Coll(function, index->rd_indcollation[column + 1], value, UInt64GetDatum(0)));
}

static FmgrInfo *
get_column_function(Relation index, int column)
{
	return index_getprocinfo(index, (AttrNumber) (column + 2), KEY_HASH_PROC);
}

/* values and is_null have all columns of index, starting with the vector. */
RowKey
key_hash_row(Relation index, const Datum *values, const bool *is_null)
{
	RowKey key = {key_count_columns(index)};

	Assert(key.column_count <= MAX_KEY_COLUMNS);
	for (int column = 0; column < key.column_count; column++)
		key.hashes[column] =
			is_null[column + 1]
				? NULL_KEY_HASH
				: hash_value(index, column, get_column_function(index, column), values[column + 1]);
	return key;
}

/* Returns the hash of value, whose type is the right operand's of an operator of column. */
static uint64
hash_operand(Relation index, int column, Oid type, Datum value)
{
	Oid column_type = index->rd_opcintype[column + 1];
	FmgrInfo function;
	Oid function_oid;

	/* The hash function of name ignores the collation. */
	if (type == NAMEOID && column_type == TEXTOID)
		value = CStringGetTextDatum(NameStr(*DatumGetName(value)));
	else if (type != column_type)
	{
		function_oid = get_opfamily_proc(index->rd_opfamily[column + 1], type, type, KEY_HASH_PROC);
		if (!OidIsValid(function_oid))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					 errmsg("operator family of column %d of index \"%s\" cannot hash type %s",
							column + 2, RelationGetRelationName(index), format_type_be(type))));
		fmgr_info(function_oid, &function);
		return hash_value(index, column, &function, value);
	}
	return hash_value(index, column, get_column_function(index, column), value);
}

/*
 * Appends the hash of the rows for which "column = value" can be true, or with is_array, those for
 * "column = ANY (value)".  type is the operator's right operand type.  value is not NULL.
 */
void
key_append_hashes(KeyArray *hashes, Relation index, int column, Oid type, Datum value,
				  bool is_array)
{
	if (!is_array)
	{
		key_array_append(hashes, hash_operand(index, column, type, value));
		return;
	}

	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(value), 0, NULL);

	for (bool is_null; array_iterate(iterator, &value, &is_null);)
	{
		CHECK_FOR_INTERRUPTS();
		if (!is_null)
			key_array_append(hashes, hash_operand(index, column, type, value));
	}
	array_free_iterator(iterator);
}
