/*
 * verify.c
 *		Checks that the row count of a posting matches its heap TIDs.
 *
 * Only invariants that hold after every WAL record are checked, with one page locked at a time, so
 * a valid index passes regardless of concurrent activity.
 */
#include "postgres.h"

#include "page/verify.h"

/*
 * Concurrent inserts and deletes can make one traversal miscount while row_count ends unchanged.
 * A mismatch that persists through this many further traversals is reported as corruption.
 */
constexpr int MAX_RECOUNTS = 5;

static PostingHeader
read_header(IndexFile *file, RecordId id)
{
	Buffer buffer = page_lock_block(file, RecordIdGetBlock(id), BUFFER_LOCK_SHARE);
	PostingHeader header = *(const PostingHeader *) page_get_record(file, buffer, id);

	UnlockReleaseBuffer(buffer);
	return header;
}

static uint32
count_tids(IndexFile *file, RecordId owner_id, HeapTidVisitor visit, void *arg)
{
	PostingCursor cursor;
	ItemPointerData heap_tid;
	uint32 tid_count = 0;

	posting_open_cursor(&cursor, owner_id);
	for (; posting_get_next_tid(file, &cursor, &heap_tid); tid_count++)
		if (visit != NULL)
			visit(arg, owner_id, &heap_tid);
	return tid_count;
}

/*
 * Visits the heap TIDs of owner_id and returns their number.  Raises index_corrupted if it differs
 * from the row_count in header, an earlier copy of the owner's header, unless the owner has changed
 * since that copy.  The caller must have no page locked.
 */
uint32
posting_verify_owner(IndexFile *file, RecordId owner_id, const PostingHeader *header,
					 HeapTidVisitor visit, void *arg)
{
	uint32 visited_count = count_tids(file, owner_id, visit, arg);
	uint32 tid_count = visited_count;

	for (int recounts = 0; tid_count != header->row_count; recounts++)
	{
		PostingHeader current = read_header(file, owner_id);

		if (current.kind != header->kind || current.level != 0 ||
			current.row_count != header->row_count)
			break;
		if (recounts == MAX_RECOUNTS)
			file_report_corruption(file, RecordIdGetBlock(owner_id),
								   "record %u has row_count %u, but %u heap TIDs", owner_id,
								   header->row_count, tid_count);
		tid_count = count_tids(file, owner_id, NULL, NULL);
	}
	return visited_count;
}

static uint32
verify_special_posting(IndexFile *file, RecordId id, HeapTidVisitor visit, void *arg)
{
	PostingHeader header = read_header(file, id);

	if (header.kind != RECORD_POSTING_HEADER)
		file_report_corruption(file, SPECIAL_POSTING_BLOCK,
							   "NULL or NaN posting list header %u has kind %u, expected %d", id,
							   header.kind, RECORD_POSTING_HEADER);
	return posting_verify_owner(file, id, &header, visit, arg);
}

/* Checks the NaN and NULL postings, and returns their total row count. */
int64
posting_verify_special(IndexFile *file, HeapTidVisitor visit, void *arg)
{
	int64 nan_count = verify_special_posting(file, NAN_POSTING_ID, visit, arg);

	return nan_count + verify_special_posting(file, NULL_POSTING_ID, visit, arg);
}
