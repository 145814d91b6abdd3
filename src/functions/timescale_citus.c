/*
 * timescale_citus.c
 *		Finds the indexes of a hypertable's chunks, and recognizes Citus tables.
 *
 * In both cases the index that the user created is empty, as is its table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace_d.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "functions/index_access.h"
#include "functions/internal_sql.h"
#include "functions/timescale_citus.h"

typedef enum ChunkState
{
	CHUNKS_NONE, /* the table is neither a chunk nor a hypertable that has one */
	CHUNKS_UNCOMPRESSED,
	CHUNKS_COMPRESSED /* at least one chunk is fully or partly compressed */
} ChunkState;

/* Distributed, reference and managed local tables are all listed in pg_dist_partition. */
bool
timescale_citus_is_citus_table(Oid table)
{
	Oid catalog_oid = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	ScanKeyData key;

	if (!OidIsValid(catalog_oid))
		return false;

	Relation catalog = table_open(catalog_oid, AccessShareLock);

	ScanKeyInit(&key, get_attnum(catalog_oid, "logicalrelid"), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));

	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, nullptr, 1, &key);
	bool found = HeapTupleIsValid(systable_getnext(scan));

	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* The error is for the functions that do not use citus_shards.c. */
static ExternalStorage
describe_citus_table(Oid table)
{
	return (ExternalStorage){
		.error = psprintf("the rows of Citus table \"%s\" are in its shards", get_rel_name(table)),
		.hint =
			"Call the function on a shard's node, for the index whose name ends with the shard ID. The view citus_shards lists them."};
}

/*
 * Return the compression state of table if it is a chunk, or of its chunks if it is a hypertable.
 * Reads TimescaleDB's documented view, because its catalog tables differ among versions.
 */
static ChunkState
get_chunk_state(Relation table)
{
	static const char query[] =
		"SELECT pg_catalog.bool_or(is_compressed) FROM timescaledb_information.chunks "
		"WHERE hypertable_schema OPERATOR(pg_catalog.=) $1 AND hypertable_name OPERATOR(pg_catalog.=) $2 "
		"OR chunk_schema OPERATOR(pg_catalog.=) $1 AND chunk_name OPERATOR(pg_catalog.=) $2";
	Oid types[] = {NAMEOID, NAMEOID};
	NameData schema_name;
	NameData table_name = table->rd_rel->relname;
	Datum values[] = {NameGetDatum(&schema_name), NameGetDatum(&table_name)};
	bool is_null;

	if (!OidIsValid(get_extension_oid("timescaledb", true)))
		return CHUNKS_NONE;
	namestrcpy(&schema_name, get_namespace_name(RelationGetNamespace(table)));
	SPI_connect();
	if (SPI_execute_with_args(query, lengthof(types), types, values, nullptr, true, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not read timescaledb_information.chunks");

	bool is_compressed =
		DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null));

	SPI_finish();
	if (is_null)
		return CHUNKS_NONE;
	return is_compressed ? CHUNKS_COMPRESSED : CHUNKS_UNCOMPRESSED;
}

static char *
format_chunk_hint(Relation table)
{
	if (!table->rd_rel->relhassubclass)
		return psprintf("Call decompress_chunk(%s) first.",
						quote_literal_cstr(sql_get_qualified_name(RelationGetRelid(table))));
	return psprintf(
		"Call the function on each uncompressed chunk's index, as in: SELECT index, vsearch_check(index) "
		"FROM vsearch_indexes JOIN pg_index ON indexrelid = index JOIN timescaledb_information.chunks "
		"ON indrelid = format('%%I.%%I', chunk_schema, chunk_name)::regclass "
		"WHERE NOT is_compressed AND hypertable_schema = %s AND hypertable_name = %s;",
		quote_literal_cstr(get_namespace_name(RelationGetNamespace(table))),
		quote_literal_cstr(RelationGetRelationName(table)));
}

/* TimescaleDB names a chunk's index after the chunk and the hypertable's index. */
static bool
has_derived_name(Relation chunk, Relation chunk_index, Relation index)
{
	char *name = psprintf("%s_%s", RelationGetRelationName(chunk), RelationGetRelationName(index));

	return strncmp(name, RelationGetRelationName(chunk_index), NAMEDATALEN - 1) == 0;
}

/*
 * Return the index of chunk that corresponds to the hypertable's index, or InvalidOid if there is
 * no unique match.  No catalog links the two, so they are matched by definition and then by name.
 * The caller has locked chunk.
 */
static Oid
find_chunk_index(Relation chunk, Relation index)
{
	List *matches = NIL;
	Oid named_match = InvalidOid;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(chunk))
	{
		Relation candidate = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (candidate == nullptr)
			continue;
		if (sql_is_same_index_definition(candidate, index))
		{
			matches = lappend_oid(matches, lfirst_oid(cell));
			if (has_derived_name(chunk, candidate, index))
				named_match = lfirst_oid(cell);
		}
		relation_close(candidate, AccessShareLock);
	}
	return list_length(matches) == 1 ? linitial_oid(matches) : named_match;
}

/*
 * List the chunk indexes for index on the hypertable table.  Takes AccessShareLock on each chunk,
 * and releases it unless keep_locks is set.
 */
static ExternalStorage
list_chunk_indexes(Relation table, Relation index, bool keep_locks)
{
	ExternalStorage storage = {};
	ListCell *cell;

	Assert(index->rd_index->indrelid == RelationGetRelid(table));
	foreach (cell, find_inheritance_children(RelationGetRelid(table), NoLock))
	{
		CHECK_FOR_INTERRUPTS();

		Relation chunk = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (chunk == nullptr)
			continue;

		Oid chunk_index = find_chunk_index(chunk, index);

		if (OidIsValid(chunk_index))
			storage.chunk_indexes = lappend_oid(storage.chunk_indexes, chunk_index);
		else
			storage.error =
				psprintf("chunk \"%s\" has no single index that corresponds to \"%s\"",
						 RelationGetRelationName(chunk), RelationGetRelationName(index));
		relation_close(chunk, keep_locks ? NoLock : AccessShareLock);
	}
	return storage;
}

/*
 * If index_oid is on a hypertable, return the corresponding indexes of its chunks, compressed or
 * not.  Takes no lock unless the table has children and TimescaleDB is installed, and keeps none.
 */
List *
timescale_citus_list_chunk_indexes(Oid index_oid)
{
	Oid table_oid = IndexGetRelation(index_oid, true);

	if (get_rel_relkind(index_oid) != RELKIND_INDEX ||
		!OidIsValid(get_extension_oid("timescaledb", true)) ||
		find_inheritance_children(table_oid, NoLock) == NIL)
		return NIL;

	Relation index = target_try_open_index(index_oid);

	if (index == nullptr)
		return NIL;

	Relation table = table_open(index->rd_index->indrelid, NoLock);
	List *chunk_indexes = get_chunk_state(table) == CHUNKS_NONE
							  ? NIL
							  : list_chunk_indexes(table, index, false).chunk_indexes;

	index_close(index, AccessShareLock);
	table_close(table, AccessShareLock);
	return chunk_indexes;
}

/*
 * Return where the rows of index are stored.  The caller has locked the index and its table.  With
 * keep_locks, a hypertable's chunks stay locked, and an index on a compressed chunk yields an
 * error too.  A caller that lists every index passes false, because one query per chunk would take
 * quadratic time.
 */
ExternalStorage
timescale_citus_find_storage(Relation index, bool keep_locks)
{
	if (timescale_citus_is_citus_table(index->rd_index->indrelid))
		return describe_citus_table(index->rd_index->indrelid);

	Relation table = table_open(index->rd_index->indrelid, NoLock);
	bool is_parent = table->rd_rel->relhassubclass;
	ChunkState state = is_parent || keep_locks ? get_chunk_state(table) : CHUNKS_NONE;
	ExternalStorage storage = {};

	if (state == CHUNKS_COMPRESSED)
		storage.error =
			psprintf("table \"%s\" has compressed rows, which index \"%s\" does not contain",
					 RelationGetRelationName(table), RelationGetRelationName(index));
	else if (state == CHUNKS_UNCOMPRESSED && is_parent)
		storage = list_chunk_indexes(table, index, keep_locks);
	if (storage.error != nullptr)
		storage.hint = format_chunk_hint(table);
	table_close(table, NoLock);
	return storage;
}
