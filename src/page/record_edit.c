/*
 * record_edit.c
 *		Logs the changed words of one record in a generic WAL record.
 *
 * GenericXLogFinish() compares two images of the whole page byte by byte, and a graph insert
 * changes a few words in each of a dozen pages.  This file writes the same kind of WAL record from
 * a copy of one slot.  See platform/README.md.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"

#include "page/record_edit.h"

/* The unit of comparison.  page_get_kind() ensures that it divides the size of a record. */
constexpr size_t WORD_BYTES = sizeof(uint64);

/* In a generic WAL record, this precedes the bytes that replay copies into the page. */
typedef struct FragmentHeader
{
	OffsetNumber page_offset;
	OffsetNumber size;
} FragmentHeader;

/* Fragments are at least a word apart, so together they are smaller than the page. */
typedef struct PageDelta
{
	size_t size;
	char fragments[BLCKSZ];
} PageDelta;

static_assert(sizeof(FragmentHeader) == 4 && sizeof(FragmentHeader) <= WORD_BYTES);

static void
append_fragment(PageDelta *delta, size_t page_offset, const void *bytes, size_t size)
{
	FragmentHeader header = {(OffsetNumber) page_offset, (OffsetNumber) size};

	Assert(delta->size + sizeof(header) + size <= sizeof(delta->fragments));
	memcpy(delta->fragments + delta->size, &header, sizeof(header));
	memcpy(delta->fragments + delta->size + sizeof(header), bytes, size);
	delta->size += sizeof(header) + size;
}

/* Appends a fragment for each run of words in which copy differs from the page at page_offset. */
static void
append_changed_words(PageDelta *delta, Page page, size_t page_offset, const char *copy, size_t size)
{
	const char *stored = (const char *) page + page_offset;

	Assert(size % WORD_BYTES == 0);
	for (size_t end = 0; end < size; end += WORD_BYTES)
	{
		size_t start = end;

		while (end < size && memcmp(stored + end, copy + end, WORD_BYTES) != 0)
			end += WORD_BYTES;
		if (end > start)
			append_fragment(delta, page_offset + start, copy + start, end - start);
	}
}

/* Call in the critical section that has applied delta to buffer and marked that dirty. */
static void
log_delta(Buffer buffer, PageDelta *delta)
{
	XLogBeginInsert();
	XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
	XLogRegisterBufData(0, delta->fragments, (int) delta->size);

	/* In PostgreSQL 15, PageSetLSN() is a macro that evaluates the LSN twice. */
	XLogRecPtr lsn = XLogInsert(RM_GENERIC_ID, 0);

	PageSetLSN(BufferGetPage(buffer), lsn);
}

/*
 * Like page_modify_record(), but every call until record_edit_finish() must be for the same record.
 * An error before then leaves the page unchanged, except in a build.
 */
void *
record_edit_modify(RecordEdit *edit, Buffer buffer, RecordId id)
{
	Page page = BufferGetPage(buffer);
	size_t size = page_get_opaque(page)->slot_size;

	Assert(BufferGetBlockNumber(buffer) == RecordIdGetBlock(id));
	Assert(edit->copy == NULL || (edit->buffer == buffer && edit->id == id));
	if (file_is_building(edit->file))
		return page_modify_record(&(IndexPageEdit){edit->file}, buffer, id);
	if (edit->copy == NULL)
		*edit = (RecordEdit){
			edit->file, buffer, id,
			memcpy(palloc(size), page_get_slot(page, RecordIdGetSlot(id), size), size)};
	return edit->copy;
}

/* Stores edit's copy in its page, and logs the difference. */
static void
store_copy(const RecordEdit *edit)
{
	Page page = BufferGetPage(edit->buffer);
	PageHeader header = (PageHeader) page;
	size_t size = page_get_opaque(page)->slot_size;
	char *record = page_get_slot(page, RecordIdGetSlot(edit->id), size);
	size_t page_offset = record - (char *) page;
	LocationIndex lower = page_compute_lower(page, RecordIdGetSlot(edit->id), size);
	PageDelta delta;

	delta.size = 0;
	if (lower != header->pd_lower)
		append_fragment(&delta, offsetof(PageHeaderData, pd_lower), &lower, sizeof(lower));
	append_changed_words(&delta, page, page_offset, edit->copy, size);
	if (delta.size == 0)
		return;

	START_CRIT_SECTION();
	memcpy(record, edit->copy, size);
	header->pd_lower = lower;
	MarkBufferDirty(edit->buffer);
	if (RelationNeedsWAL(edit->file->index))
		log_delta(edit->buffer, &delta);
	END_CRIT_SECTION();
}

/* Applies and logs the changes of edit, if any.  Its page remains locked. */
void
record_edit_finish(RecordEdit *edit)
{
	if (edit->copy == NULL)
		return;
	store_copy(edit);
	pfree(edit->copy);
	edit->copy = NULL;
}
