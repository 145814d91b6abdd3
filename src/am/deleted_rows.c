/*
 * deleted_rows.c
 *		Keeps rows that are deleted, but not yet vacuumed, from distorting calibration.
 *
 * After an UPDATE of every vector, half of the index holds old versions.  Queries no longer
 * resemble those, so neither they nor the trials that used them may determine ef.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/snapmgr.h"

#include "am/deleted_rows.h"

/*
 * Each deleted row that a sample skips, from the second to the MAX_AGING_DRAWS-th, adds this to the
 * aging factor.  The mean factor over all trials is then 1.6 if a sixth of the rows are deleted, as
 * is usual before autovacuum, and 9 if half are.
 */
constexpr double AGING_PER_DRAW = 36;
constexpr int MAX_AGING_DRAWS = 4;

/*
 * DeletedSlotCallback.  The dirty snapshot sees the current statement's changes, and counts a row
 * as live while another transaction inserts or deletes it.
 */
static bool
is_slot_deleted(void *arg, uint64_t random)
{
	OpenIndex *open_index = arg;
	RecheckState recheck = {.index = open_index->storage.file.index};
	SnapshotData snapshot;
	ItemPointerData heap_tid;
	bool is_deleted = false;

	if (!open_index->engine->get_sampled_tid(open_index, random, &heap_tid))
		return false;
	InitDirtySnapshot(snapshot);
	recheck.heap = table_open(recheck.index->rd_index->indrelid, NoLock);

	/* Other table access methods may not support a fetch in the middle of an insert. */
	if (recheck.heap->rd_tableam == GetHeapamTableAmRoutine())
	{
		recheck_validate_tid(&recheck, &heap_tid);
		is_deleted = !table_index_fetch_tuple_check(recheck.heap, &heap_tid, &snapshot, NULL);
	}
	table_close(recheck.heap, NoLock);
	return is_deleted;
}

/* Make calibrator sample only live rows as queries.  The caller holds a lock on the table. */
void
deleted_rows_skip_in_trials(Calibrator *calibrator, OpenIndex *open_index)
{
	calibrator->is_slot_deleted = is_slot_deleted;
	calibrator->callback_arg = open_index;
}

/*
 * Return how many times faster than usual the earlier trials must lose weight, given the last trial
 * of calibrator.  The more rows are deleted, the more of those trials describe rows that are gone.
 */
double
deleted_rows_get_aging_factor(const Calibrator *calibrator)
{
	return 1 + AGING_PER_DRAW * Max(Min(calibrator->deleted_draw_count, MAX_AGING_DRAWS) - 1, 0);
}
