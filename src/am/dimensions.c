/*
 * dimensions.c
 *		Prevents dead rows from determining an index's dimensions.
 *
 * The layout of an index file depends on its dimensions, so an insert that changes them gives
 * the index a new file, with the same lock and atomicity as TRUNCATE.  Dead rows are omitted
 * from that file, and a build omits dead rows of other dimensions.  If a snapshot may still see
 * an omitted row, pg_index.indcheckxmin prevents the planner from using the index under that
 * snapshot.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/indexing.h"
#include "storage/buffile.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/calibrate.h"
#include "am/dimensions.h"
#include "page/posting.h"
#include "platform/compat.h"

/* An unordered scan of all entries of an index.  It must not be moved after it has begun. */
typedef struct EntryScan
{
	RecheckState recheck;
	ReorderState reorder;
} EntryScan;

static void
begin_entry_scan(EntryScan *scan, OpenIndex *open_index, Relation heap)
{
	scan->recheck = (RecheckState){.heap = heap, .index = open_index->storage.file.index};
	reorder_begin_scan(&scan->reorder, &open_index->storage.file, &scan->recheck,
					   (NullOrdering){0});
	scan->reorder.source =
		open_index->engine->create_source(open_index, NULL, open_index->options.search);
}

static bool
is_null_entry(const Candidate *entry)
{
	return entry->tie_order == TIE_ORDER_NULL_LAST;
}

/* Return true if snapshot sees an indexed row whose vector is not NULL. */
static bool
has_visible_vector(OpenIndex *open_index, Relation heap, Snapshot snapshot)
{
	EntryScan scan;
	const Candidate *entry;
	bool is_found = false;

	begin_entry_scan(&scan, open_index, heap);
	while (!is_found && (entry = reorder_get_next(&scan.reorder)) != NULL && !is_null_entry(entry))
	{
		ItemPointerData heap_tid = entry->heap_tid;

		is_found = table_index_fetch_tuple_check(heap, &heap_tid, snapshot, NULL);
	}
	reorder_end_scan(&scan.reorder);
	return is_found;
}

/*
 * A row is live unless its insert aborted, or it was deleted by a committed transaction or by
 * the current one.
 */
static bool
has_live_vector(OpenIndex *open_index, Relation heap)
{
	SnapshotData snapshot;

	InitDirtySnapshot(snapshot);
	return has_visible_vector(open_index, heap, &snapshot);
}

static bool
has_recently_dead_vector(OpenIndex *open_index, Relation heap)
{
	SnapshotData snapshot;

	/* A standby's snapshots are unknown here, and can see any row that has not been pruned. */
	if (RelationIsPermanent(heap) && XLogStandbyInfoActive())
		return has_visible_vector(open_index, heap, SnapshotAny);
	InitNonVacuumableSnapshot(snapshot, GlobalVisTestFor(heap));
	return has_visible_vector(open_index, heap, &snapshot);
}

/*
 * Set indcheckxmin, so that only transactions that see the current one as committed use the
 * index.  The caller holds AccessExclusiveLock on it.
 */
void
dimensions_exclude_old_snapshots(Relation index)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(RelationGetRelid(index)));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for index %u", RelationGetRelid(index));
	((Form_pg_index) GETSTRUCT(tuple))->indcheckxmin = true;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	heap_freetuple(tuple);
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(index->rd_index->indrelid);
	CommandCounterIncrement();
}

/* Return the entries whose vector is NULL, in a sorter that is ready to be read. */
static CandidateSorter *
collect_null_rows(IndexFile *file)
{
	CandidateSorter *null_rows = candidate_sorter_begin();
	PostingCursor *cursor = palloc(sizeof(PostingCursor));
	Candidate entry = {0};

	for (posting_open_cursor(cursor, NULL_POSTING_ID);
		 posting_get_next_tid(file, cursor, &entry.heap_tid);)
		candidate_sorter_put(null_rows, &entry);
	candidate_sorter_sort(null_rows);
	return null_rows;
}

/* Write the entries that lead to the rows whose vector is NULL, and return their number. */
static int64
save_key_entries(IndexFile *file, BufFile *entries)
{
	int64 entry_count = 0;
	KeyCursor cursor;

	for (int kind = KEY_ENTRY_GROUP; kind < KEY_ENTRY_FIRST_COLUMN + MAX_KEY_COLUMNS; kind++)
	{
		if (kind == KEY_ENTRY_RECORDS || kind == KEY_ENTRY_NAN_ROWS)
			continue;
		key_cursor_open(&cursor, kind, 0, PG_UINT64_MAX);
		for (const KeyEntry *entry; (entry = key_cursor_get_next(file, &cursor)) != NULL;
			 entry_count++)
			BufFileWrite(entries, (void *) entry, sizeof(KeyEntry));
	}
	return entry_count;
}

/* A KeyEntryUpdater.  The groups lose their nodes, so only a set keeps its payload. */
static bool
restore_payload(void *saved, KeyEntry *entry)
{
	if (entry->kind == KEY_ENTRY_NULL_ROWS)
		entry->bits = ((const KeyEntry *) saved)->bits;
	return true;
}

static void
restore_key_entries(IndexFile *file, BufFile *entries, int64 entry_count)
{
	if (BufFileSeek(entries, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not rewind temporary file")));
	for (int64 i = 0; i < entry_count; i++)
	{
		KeyEntry saved;

		file_check_interrupts(file);
		compat_read_exact(entries, &saved, sizeof(saved));
		key_tree_update_entry(file, (KeyEntry){saved.hash, saved.number, saved.kind},
							  restore_payload, &saved);
	}
}

/* Give the index an empty file, except for the part of any key directory that NULL vectors need. */
static void
replace_file(OpenIndex *open_index)
{
	IndexFile *file = &open_index->storage.file;
	Relation index = file->index;
	BufFile *entries = file_has_keys(file) ? BufFileCreateTemp(false) : NULL;
	int64 entry_count = entries != NULL ? save_key_entries(file, entries) : 0;

	engine_close_index(open_index);
	engine_replace_file(index);
	engine_open_index(open_index, (IndexFile){index});
	if (entries == NULL)
		return;
	restore_key_entries(file, entries, entry_count);
	BufFileClose(entries);
}

/*
 * Give the index a new file that has no dimensions and only the rows whose vector is NULL, and
 * reopen open_index on it.  The caller holds AccessExclusiveLock on the index.
 */
static void
reset_index(OpenIndex *open_index, Relation heap)
{
	Relation index = open_index->storage.file.index;
	bool omits_visible_rows = has_recently_dead_vector(open_index, heap);
	CandidateSorter *null_rows = collect_null_rows(&open_index->storage.file);
	IndexCounts counts = {0};
	Candidate entry;

	Assert(CheckRelationLockedByMe(index, AccessExclusiveLock, false));
	replace_file(open_index);
	for (; candidate_sorter_get_next(null_rows, &entry); counts.row_count++)
		posting_add_to_special(&open_index->storage.file, NULL_POSTING_ID, &entry.heap_tid);
	candidate_sorter_end(null_rows);
	calibrate_reset_counts(open_index, counts);
	if (omits_visible_rows)
		dimensions_exclude_old_snapshots(index);
	host_wait_at_injection_point("dimensions_reset");
}

/*
 * Take AccessExclusiveLock on the index, and reopen it.  The executor's RowExclusiveLock is
 * released during the wait, so that two plain inserts do not deadlock; the lock on the table
 * prevents DROP INDEX meanwhile.  Two transactions that hold other locks on the index, as after
 * planning an UPDATE, can still deadlock, and one is then aborted.
 */
static void
lock_exclusively(OpenIndex *open_index)
{
	Relation index = open_index->storage.file.index;
	Oid index_oid = RelationGetRelid(index);
	bool is_locked = CheckRelationLockedByMe(index, RowExclusiveLock, false);

	engine_close_index(open_index);
	if (is_locked)
		UnlockRelationOid(index_oid, RowExclusiveLock);
	LockRelationOid(index_oid, AccessExclusiveLock);
	if (is_locked)
		LockRelationOid(index_oid, RowExclusiveLock);
	engine_open_index(open_index, (IndexFile){index});
}

/*
 * Return true if INSERT ... ON CONFLICT is inserting heap_tid into a table that logical decoding
 * can read.  Before PostgreSQL 19, a catalog update between such an insert and its confirmation
 * makes every later read of a replication slot fail.
 */
static bool
is_decoded_speculative_insert(Relation heap, ItemPointer heap_tid)
{
	if (!RelationIsLogicallyLogged(heap))
		return false;

	TupleTableSlot *slot = table_slot_create(heap, NULL);
	bool is_speculative =
		TTS_IS_BUFFERTUPLE(slot) &&
		table_tuple_fetch_row_version(heap, heap_tid, SnapshotAny, slot) &&
		HeapTupleHeaderIsSpeculative(ExecFetchSlotHeapTuple(slot, false, NULL)->t_data);

	ExecDropSingleTupleTableSlot(slot);
	return is_speculative;
}

/* Reset the index if its dimensions differ from dims and it has no live vector. */
static void
try_reset_index(OpenIndex *open_index, Relation heap, ItemPointer heap_tid, int dims)
{
	Relation index = open_index->storage.file.index;

	/* Another reference is an open scan or an outer insert that still uses the old file. */
	if (dims > engine_get_max_dimensions(open_index->engine, open_index->vector_type->kind) ||
		index->rd_refcnt > 1 || IsInParallelMode() ||
		is_decoded_speculative_insert(heap, heap_tid) || has_live_vector(open_index, heap))
		return;
	lock_exclusively(open_index);
	if (engine_has_other_dimensions(open_index, dims) && !has_live_vector(open_index, heap))
		reset_index(open_index, heap); /* the lock is kept until the transaction ends */
	else
		UnlockRelationOid(RelationGetRelid(index), AccessExclusiveLock);
}

/*
 * Like engine_read_vector(), for a row to insert.  If the dimensions differ and the index has
 * no live vector, reset the index instead of raising an error.
 */
Vector
dimensions_read_new_vector(OpenIndex *open_index, Relation heap, ItemPointer heap_tid, Datum value)
{
	Vector vector = open_index->vector_type->read_datum(value);

	if (unlikely(engine_has_other_dimensions(open_index, vector.dims)))
		try_reset_index(open_index, heap, heap_tid, vector.dims);
	engine_check_vector(open_index, vector);
	return vector;
}

/*
 * Like engine_read_vector(), for a query.  If the dimensions differ and the snapshot of
 * open_index sees no vector, return NULL instead of raising an error, because the distance of
 * every visible row is NULL.
 */
const float *
dimensions_read_query(OpenIndex *open_index, Relation heap, Datum value)
{
	Vector vector = open_index->vector_type->read_datum(value);

	if (unlikely(engine_has_other_dimensions(open_index, vector.dims)) &&
		!has_visible_vector(open_index, heap, open_index->storage.file.snapshot))
		return NULL;
	engine_check_vector(open_index, vector);
	return vector.values;
}
