/*
 * key.h
 *		The key columns of an index: all columns after the vector.  They are numbered from 0.
 */
#ifndef VSEARCH_TYPES_KEY_H
#define VSEARCH_TYPES_KEY_H

#include "utils/rel.h"

#include "page/key_directory.h"

/* The support function of a key's operator class, which is an extended hash function. */
constexpr int KEY_HASH_PROC = 2;

/* The strategy number of a key's equality operators.  Lower numbers identify metrics. */
constexpr int KEY_EQUAL_STRATEGY = 100;

/* The hash of a NULL key value.  Part of the disk format. */
constexpr uint64 NULL_KEY_HASH = 0x4E554C4C;

static inline int
key_count_columns(Relation index)
{
	return IndexRelationGetNumberOfKeyAttributes(index) - 1;
}

extern void key_check_columns(Relation index);
extern RowKey key_hash_row(Relation index, const Datum *values, const bool *is_null);
extern void key_append_hashes(KeyArray *hashes, Relation index, int column, Oid type, Datum value,
							  bool is_array);

#endif
