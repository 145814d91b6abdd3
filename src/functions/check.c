/*
 * check.c
 *		vsearch_check(), which verifies an index's invariants and compares the index with its
 *		table.
 *
 * Rows are compared under the caller's snapshot.  A visible row was completely inserted before the
 * check began and cannot be removed before it ends, so it must be in the index exactly once, in a
 * record that matches its vector.
 *
 * An owner_id identifies the record that lists a heap TID: a node, a code, or the special posting
 * list for NULL or NaN distances.
 */
#include "postgres.h"

#include <math.h>

#include "access/tableam.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/open_index.h"
#include "functions/citus_shards.h"
#include "functions/index_access.h"
#include "functions/result.h"
#include "platform/compat.h"
#include "scan/recheck.h"
#include "scan/sorter.h"

/* The number of OffsetNumber values, by which a heap TID maps to a sort key. */
constexpr double OFFSET_NUMBER_RANGE = PG_UINT16_MAX + 1.0;

typedef struct CheckResult
{
	bool with_heap;
	SlotCounts counts;
	int64 unreachable_count;
	int64 missing_count;
} CheckResult;

typedef struct CheckState
{
	CheckResult *result;
	OpenIndex open_index;
	RecheckState recheck;

	IdBitmap reachable;
	CandidateSorter *tid_sorter; /* index entries, sorted by heap TID */
	int64 visible_row_count;
} CheckState;

static bool
is_special_posting_list(RecordId owner_id)
{
	return owner_id == NAN_POSTING_ID || owner_id == NULL_POSTING_ID;
}

static BlockNumber
get_owner_block(const CheckState *check, RecordId owner_id)
{
	return is_special_posting_list(owner_id) ? SPECIAL_POSTING_BLOCK
											 : owner_id >> check->open_index.engine->slot_bits;
}

static bool
is_unreachable(const CheckState *check, RecordId owner_id)
{
	return !is_special_posting_list(owner_id) && !idbitmap_contains(&check->reachable, owner_id);
}

/* HeapTidVisitor that validates heap_tid, and adds it to the sorter if its row must be fetched. */
static void
collect_entry(void *arg, RecordId owner_id, ItemPointer heap_tid)
{
	CheckState *check = arg;
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(heap_tid);
	double sort_key = block * OFFSET_NUMBER_RANGE + ItemPointerGetOffsetNumberNoCheck(heap_tid);

	recheck_validate_tid(&check->recheck, heap_tid);
	if (check->result->with_heap || is_unreachable(check, owner_id))
		candidate_sorter_put(
			check->tid_sorter,
			&(Candidate){.bound.low = sort_key, .posting_id = owner_id, .heap_tid = *heap_tid});
}

/* Return true if the record owner_id is a valid location for a row with the indexed value. */
static bool
is_owner_consistent(CheckState *check, RecordId owner_id, Datum value, bool is_null)
{
	OpenIndex *open_index = &check->open_index;
	Vector vector;

	if (is_null || !engine_has_dimensions(open_index))
		return is_null && owner_id == NULL_POSTING_ID;
	vector = engine_read_vector(open_index, value);
	if (metric_compute_scale_factor(open_index->storage.transform.metric, vector.values,
									vector.dims) == 0)
		return owner_id == NAN_POSTING_ID;
	return !is_special_posting_list(owner_id) &&
		   open_index->engine->record_matches_vector(open_index, owner_id, vector);
}

/* Return true if the key directory leads from key to entry. */
static bool
is_listed_under_key(IndexFile *file, const RowKey *key, const Candidate *entry)
{
	GroupId group_id = row_key_get_group_id(key);
	KeyGroup group;

	for (int column = 0; key->column_count > 1 && column < key->column_count; column++)
		if (!key_directory_has_column(file, column, key->hashes[column], group_id))
			return false;
	if (!key_directory_find_group(file, group_id, &group))
		return false;
	if (is_special_posting_list(entry->posting_id))
		return key_directory_has_member(file, key_directory_get_special_kind(entry->posting_id),
										group_id, member_from_tid(&entry->heap_tid));
	return key_directory_has_member(file, KEY_ENTRY_RECORDS, group_id, entry->posting_id);
}

/* Select the group of the row that was just fetched for entry, and check that it lists entry. */
static void
check_row_group(CheckState *check, const Candidate *entry)
{
	IndexFile *file = &check->open_index.storage.file;
	RowKey key = key_hash_row(file->index, check->recheck.values, check->recheck.is_null);

	if (!is_listed_under_key(file, &key, entry))
		file_report_corruption(file, get_owner_block(check, entry->posting_id),
							   "heap TID (%u,%u) is not in the group of its key",
							   ItemPointerGetBlockNumber(&entry->heap_tid),
							   ItemPointerGetOffsetNumber(&entry->heap_tid));
	check->open_index.storage.file.group.id = row_key_get_group_id(&key);
}

/*
 * Fetch the row of each collected entry, in heap order, and count those that are visible.  Reports
 * corruption if a visible row has two entries or does not match its record.
 */
static void
compare_entries_with_heap(CheckState *check)
{
	IndexFile *file = &check->open_index.storage.file;
	ItemPointerData previous_tid = {0};
	Candidate entry;

	candidate_sorter_sort(check->tid_sorter);
	while (candidate_sorter_get_next(check->tid_sorter, &entry))
	{
		Datum value;
		bool is_null;
		MemoryContext old_context;

		CHECK_FOR_INTERRUPTS();
		if (!recheck_fetch_value(&check->recheck, entry.heap_tid, &value, &is_null))
			continue;
		if (ItemPointerIsValid(&previous_tid) && ItemPointerEquals(&previous_tid, &entry.heap_tid))
			file_report_corruption(file, get_owner_block(check, entry.posting_id),
								   "heap TID (%u,%u) has more than one index entry",
								   ItemPointerGetBlockNumber(&entry.heap_tid),
								   ItemPointerGetOffsetNumber(&entry.heap_tid));
		previous_tid = entry.heap_tid;
		check->visible_row_count++;
		check->result->unreachable_count += is_unreachable(check, entry.posting_id);

		old_context = MemoryContextSwitchTo(recheck_get_tuple_context(&check->recheck));
		if (file_has_keys(file))
			check_row_group(check, &entry);
		if (!is_owner_consistent(check, entry.posting_id, value, is_null))
			file_report_corruption(file, get_owner_block(check, entry.posting_id),
								   "indexed vector differs from the table's for heap TID (%u,%u)",
								   ItemPointerGetBlockNumber(&entry.heap_tid),
								   ItemPointerGetOffsetNumber(&entry.heap_tid));
		MemoryContextSwitchTo(old_context);
	}
}

static void
count_row(Relation index, ItemPointer heap_tid, Datum *values, bool *is_null, bool is_alive,
		  void *arg)
{
	(*(int64 *) arg)++;
}

/* Return the number of visible rows that satisfy the index's predicate. */
static int64
count_table_rows(const RecheckState *recheck)
{
	IndexInfo *index_info = BuildIndexInfo(recheck->index);
	TableScanDesc scan = compat_begin_table_scan(recheck->heap, recheck->snapshot);
	int64 row_count = 0;

	/* ii_Concurrent makes the scan use its MVCC snapshot.  The callee ends the scan. */
	index_info->ii_Concurrent = true;
	Assert(IsMVCCSnapshot(recheck->snapshot));
	table_index_build_scan(recheck->heap, recheck->index, index_info, true, false, count_row,
						   &row_count, scan);
	return row_count;
}

/*
 * LeafIndexVisitor that checks index and adds its counts to arg, a CheckResult.  AccessShareLock on
 * heap and index suffices, so concurrent writes continue.
 */
static void
check_leaf(void *arg, Relation heap, Relation index)
{
	MemoryContext leaf_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(leaf_context);
	CheckResult *result = arg;
	CheckState check = {.result = result,
						.recheck = {heap, index, GetActiveSnapshot(), .computes_keys = true},
						.tid_sorter = candidate_sorter_begin()};
	SlotCounts counts;

	engine_open_index(&check.open_index, (IndexFile){index});
	if (engine_has_dimensions(&check.open_index))
		check.reachable = check.open_index.engine->find_reachable(&check.open_index);
	counts = engine_verify_index(&check.open_index, collect_entry, &check);
	result->counts.row_count += counts.row_count;
	result->counts.dead_node_count += counts.dead_node_count;
	result->counts.free_slot_count += counts.free_slot_count;
	compare_entries_with_heap(&check);
	if (result->with_heap)
		result->missing_count += count_table_rows(&check.recheck) - check.visible_row_count;

	candidate_sorter_end(check.tid_sorter);
	recheck_free_state(&check.recheck);
	engine_close_index(&check.open_index);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(leaf_context);
}

/* Every placement of a shard is checked, but the rows and slots of only one are counted. */
static const ShardRow *
check_shards(Oid index_oid, bool with_heap)
{
	target_lock_index(index_oid);
	return linitial(citus_call_on_shards((ShardCall){
		index_oid, "vsearch_check", with_heap ? "true" : "false",
		"SELECT sum(live) FILTER (WHERE NOT is_replica)::bigint, sum(dead) FILTER (WHERE NOT is_replica)::bigint,"
		" sum(free) FILTER (WHERE NOT is_replica)::bigint, sum(unreachable)::bigint, sum(missing)::bigint "
		"FROM shard_rows",
		"live bigint, dead bigint, free bigint, unreachable bigint, missing bigint"}));
}

PG_FUNCTION_INFO_V1(vsearch_check);

Datum
vsearch_check(PG_FUNCTION_ARGS)
{
	CheckResult result = {.with_heap = PG_GETARG_BOOL(1)};
	ResultWriter writer = result_begin_rows(fcinfo);

	if (citus_has_shards(PG_GETARG_OID(0)))
	{
		citus_write_row(&writer, check_shards(PG_GETARG_OID(0), result.with_heap));
		return writer.return_value;
	}
	target_visit_leaves(PG_GETARG_OID(0), target_lock_leaves(PG_GETARG_OID(0)), check_leaf,
						&result);
	RESULT_ADD_NUMBERS(&writer, result.counts.row_count, result.counts.dead_node_count,
					   result.counts.free_slot_count, result.unreachable_count,
					   result.with_heap ? (double) result.missing_count : NAN);
	return writer.return_value;
}
