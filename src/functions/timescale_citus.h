/*
 * timescale_citus.h
 *		Locates the rows of TimescaleDB hypertables and Citus tables, which are in other
 *		relations.
 */
#ifndef VSEARCH_FUNCTIONS_TIMESCALE_CITUS_H
#define VSEARCH_FUNCTIONS_TIMESCALE_CITUS_H

#include "utils/rel.h"

/* Where an index's rows are stored.  All fields are zero for an ordinary table. */
typedef struct ExternalStorage
{
	List *chunk_indexes; /* OIDs of the corresponding indexes on a hypertable's chunks */
	const char *error;	 /* why no local index covers the table's rows, or NULL */
	const char *hint;	 /* the workaround; set together with error */
} ExternalStorage;

extern bool timescale_citus_is_citus_table(Oid table);
extern List *timescale_citus_list_chunk_indexes(Oid index_oid);
extern ExternalStorage timescale_citus_find_storage(Relation index, bool keep_locks);

#endif
