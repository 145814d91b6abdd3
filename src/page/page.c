/*
 * page.c
 *		Reads, formats and modifies pages.  Only this file and record_edit.c write WAL for a live
 *		index.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "storage/lmgr.h"

#include "page/buffer_cache.h"
#include "page/page.h"
#include "platform/compat.h"

/* Pages added between checks for interrupts: 64 MB, a fraction of a second of writing. */
constexpr BlockNumber RESERVE_BATCH_PAGES = 8192;

/* Raises index_corrupted.  format and its arguments describe what is invalid in block. */
void
file_report_corruption(const IndexFile *file, BlockNumber block, const char *format, ...)
{
	char description[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(description, sizeof(description), format, arguments);
	va_end(arguments);
	ereport(ERROR, (errcode(ERRCODE_INDEX_CORRUPTED),
					errmsg("index \"%s\" is corrupt at block %u: %s",
						   RelationGetRelationName(file->index), block, description),
					errhint("Please REINDEX it.")));
}

BlockNumber
file_refresh_block_count(IndexFile *file)
{
	file->known_block_count = RelationGetNumberOfBlocks(file->index);
	return file->known_block_count;
}

/* Raises an error unless block is below max_block_count, the limit that record IDs can address. */
void
file_check_block_limit(const IndexFile *file, BlockNumber block, BlockNumber max_block_count)
{
	if (block >= max_block_count)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("index \"%s\" cannot have more than %u pages",
							   RelationGetRelationName(file->index), max_block_count),
						errhint("Partition the table.")));
}

/*
 * Appends page_count adjacent pages, which only the caller may format, and returns the first block.
 * Takes the relation extension lock, so the caller must have no page locked.
 */
BlockNumber
file_add_pages(IndexFile *file, int page_count)
{
	bool needs_lock = !RELATION_IS_LOCAL(file->index) || IsInParallelMode();
	BlockNumber last_block = InvalidBlockNumber;

	Assert(page_count > 0);
	if (needs_lock)
		LockRelationForExtension(file->index, ExclusiveLock);
	for (int remaining_count = page_count; remaining_count > 0;)
	{
		Buffer buffers[EXTEND_BATCH_PAGES];
		int added_count;

		/* A serial build adds the pages of a whole group at once. */
		CHECK_FOR_INTERRUPTS();
		added_count =
			compat_extend_relation(file->index, Min(remaining_count, EXTEND_BATCH_PAGES), buffers);
		last_block = BufferGetBlockNumber(buffers[added_count - 1]);
		for (int i = 0; i < added_count; i++)
			ReleaseBuffer(buffers[i]);
		remaining_count -= added_count;
	}
	if (needs_lock)
		UnlockRelationForExtension(file->index, ExclusiveLock);

	file_check_block_limit(file, last_block, MAX_INDEX_BLOCKS);
	file->known_block_count = last_block + 1;
	return file->known_block_count - page_count;
}

/*
 * Appends page_count zero pages, bypassing shared buffers.  Only for a build, at a time when no
 * other process extends the file.
 */
void
file_reserve_pages(IndexFile *file, BlockNumber page_count)
{
	BlockNumber end_block = file_refresh_block_count(file) + page_count;

	Assert(file_is_building(file));
	file_check_block_limit(file, end_block - 1, MAX_INDEX_BLOCKS);
	while (file->known_block_count < end_block)
	{
		CHECK_FOR_INTERRUPTS();
		file->known_block_count += compat_zero_extend_relation(
			file->index, file->known_block_count,
			(int) Min(end_block - file->known_block_count, RESERVE_BATCH_PAGES));
	}
}

/* Allocates zeroed buffers for reserved pages, so that formatting them needs no read. */
void
file_zero_reserved_buffers(IndexFile *file, BlockNumber first_block, int page_count)
{
	Assert(file_is_building(file));
	for (BlockNumber block = first_block; block < first_block + page_count; block++)
		UnlockReleaseBuffer(
			ReadBufferExtended(file->index, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, NULL));
}

/* Returns the bytes that this process may use for a build or for maintenance. */
size_t
file_get_maintenance_memory(const IndexFile *file)
{
	bool use_autovacuum_limit = compat_is_autovacuum_worker() && autovacuum_work_mem != -1;

	return (size_t) (use_autovacuum_limit ? autovacuum_work_mem : maintenance_work_mem) * 1024 /
		   (file_is_building(file) ? file->build->process_count : 1);
}

/* Also applies the vacuum cost delay.  The caller must have no page locked. */
void
file_check_interrupts(const IndexFile *file)
{
	if (file->in_vacuum)
		compat_vacuum_delay_point();
	else
		CHECK_FOR_INTERRUPTS();
}

/* Raises index_corrupted if block, which was read from the index, is beyond the end of the file. */
void
file_check_block_exists(IndexFile *file, BlockNumber block)
{
	if (block >= file->known_block_count && block >= file_refresh_block_count(file))
		file_report_corruption(file, block, "block %u exceeds relation size %u", block,
							   file->known_block_count);
}

/* Starts reading block, and returns the result of buffer_cache_prefetch_descriptor(). */
Page
page_prefetch_block(const IndexFile *file, BlockNumber block)
{
	buffer_cache_prefetch_from_disk(file->index, block, file->known_block_count);
	return buffer_cache_prefetch_descriptor(file->index, block);
}

Buffer
page_pin_block(IndexFile *file, BlockNumber block)
{
	file_check_block_exists(file, block);
	return buffer_cache_pin_block(file->index, block, file->strategy);
}

/* Pins block and locks it in mode.  The caller must observe the lock order in README.md. */
Buffer
page_lock_block(IndexFile *file, BlockNumber block, int mode)
{
	Buffer buffer = page_pin_block(file, block);

	Assert(mode == BUFFER_LOCK_SHARE || mode == BUFFER_LOCK_EXCLUSIVE);
	LockBuffer(buffer, mode);
	return buffer;
}

/*
 * Initializes the header and special space of page.  The slots are zeroed, which makes them free.
 */
void
page_initialize_layout(Page page, IndexPageKind kind, int slot_count, size_t slot_size)
{
	Assert(kind != PAGE_NEW && kind <= MAX_PAGE_KIND);
	Assert(slot_count <= MAX_SLOTS_PER_PAGE && slot_count * slot_size <= PAGE_USABLE_BYTES);
	PageInit(page, BLCKSZ, sizeof(IndexPageOpaque));
	*page_get_opaque(page) = (IndexPageOpaque){kind, slot_count, slot_size, VSEARCH_PAGE_ID};
}

/*
 * Appends a page with the given slots to a fork of a new index, which no other process uses yet.
 * The caller logs the main fork.
 */
void
page_create_block(Relation index, ForkNumber fork, IndexPageKind kind, int slot_count,
				  size_t slot_size, const void *slots)
{
	Buffer buffer = ReadBufferExtended(index, fork, P_NEW, RBM_NORMAL, NULL);
	Page page = BufferGetPage(buffer);
	size_t size = slot_count * slot_size;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	START_CRIT_SECTION();
	page_initialize_layout(page, kind, slot_count, slot_size);
	memcpy(PageGetContents(page), slots, size);
	((PageHeader) page)->pd_lower = PageGetContents(page) + size - (char *) page;
	MarkBufferDirty(buffer);

	/* Generic WAL would skip the init fork, since it belongs to an unlogged index. */
	if (fork == INIT_FORKNUM)
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

/*
 * Adds the exclusively locked buffer to edit, and returns the page to write to: the generic WAL
 * record's copy, or during a build the buffer's own page.
 */
static Page
register_buffer(IndexPageEdit *edit, Buffer buffer, int flags)
{
	if (file_is_building(edit->file))
	{
		MarkBufferDirty(buffer);
		return BufferGetPage(buffer);
	}
	if (edit->xlog_state == NULL)
		edit->xlog_state = GenericXLogStart(edit->file->index);

	/* If the record needs a full-page image anyway, do not compute a delta. */
	if (XLogCheckBufferNeedsBackup(buffer))
		flags |= GENERIC_XLOG_FULL_IMAGE;
	return GenericXLogRegisterBuffer(edit->xlog_state, buffer, flags);
}

/* Applies and logs the changes of edit, if any.  Its pages remain locked. */
void
page_finish_edit(IndexPageEdit *edit)
{
	if (edit->xlog_state != NULL)
		GenericXLogFinish(edit->xlog_state);
	edit->xlog_state = NULL;
}

/*
 * Frees every slot of an exclusively locked page that is not yet part of edit.  The caller has
 * validated the page with page_get_kind().  The WAL record is small, since the image of an empty
 * page omits its slots.
 */
void
page_free_all_slots(IndexPageEdit *edit, Buffer buffer)
{
	IndexPageOpaque opaque = *page_get_opaque(BufferGetPage(buffer));

	page_initialize_layout(register_buffer(edit, buffer, GENERIC_XLOG_FULL_IMAGE), opaque.kind,
						   opaque.slot_count, opaque.slot_size);
}

/* Returns the slot's address, and advances pd_lower past it. */
static void *
prepare_slot_write(Page page, int slot)
{
	size_t slot_size = page_get_opaque(page)->slot_size;

	((PageHeader) page)->pd_lower = page_compute_lower(page, slot, slot_size);
	return page_get_slot(page, slot, slot_size);
}

/*
 * Reinitializes block with opaque, and copies data, unless that is NULL, to slot 0.  Locks the page
 * itself.  A formatted page must already be of the same kind, so that a corrupt block number cannot
 * overwrite unrelated data.
 */
static void
replace_page(IndexFile *file, BlockNumber block, IndexPageOpaque opaque, const void *data,
			 bool log_delta)
{
	IndexPageEdit edit = {file};
	Buffer buffer = page_lock_block(file, block, BUFFER_LOCK_EXCLUSIVE);
	Page page;

	if (PageIsNew(BufferGetPage(buffer)))
		log_delta = false;
	else
		page_get_contents(file, buffer, opaque.kind);
	page = register_buffer(&edit, buffer, log_delta ? 0 : GENERIC_XLOG_FULL_IMAGE);

	/* Keep the LSN, because XLogInsert() logs a full image of a page whose LSN is zero. */
	XLogRecPtr lsn = PageGetLSN(page);

	page_initialize_layout(page, opaque.kind, opaque.slot_count, opaque.slot_size);
	PageSetLSN(page, lsn);
	if (data != NULL)
		memcpy(prepare_slot_write(page, 0), data, opaque.slot_size);
	page_finish_edit(&edit);
	UnlockReleaseBuffer(buffer);
}

/* Formats block with slot_count free slots. */
void
page_format_block(IndexFile *file, BlockNumber block, IndexPageKind kind, int slot_count,
				  size_t slot_size)
{
	replace_page(file, block, (IndexPageOpaque){kind, slot_count, slot_size}, NULL, false);
}

/* Writes size bytes to adjacent pages from block on, with one lock and WAL record per page. */
void
page_write_bytes(IndexFile *file, BlockNumber block, IndexPageKind kind, const void *data,
				 size_t size)
{
	for (size_t offset = 0; offset < size; offset += PAGE_USABLE_BYTES)
		replace_page(file, block++,
					 (IndexPageOpaque){kind, 1, Min(size - offset, PAGE_USABLE_BYTES)},
					 (const char *) data + offset, false);
}

/* Replaces the contents of one page, and logs only the bytes that differ. */
void
page_update_bytes(IndexFile *file, BlockNumber block, IndexPageKind kind, const void *data,
				  size_t size)
{
	Assert(size <= PAGE_USABLE_BYTES);
	replace_page(file, block, (IndexPageOpaque){kind, 1, size}, data, true);
}

/* Reads what page_write_bytes() wrote, with one page share-locked at a time. */
void
page_read_bytes(IndexFile *file, BlockNumber block, IndexPageKind kind, void *data, size_t size)
{
	for (size_t offset = 0; offset < size; offset += PAGE_USABLE_BYTES, block++)
	{
		Buffer buffer = page_lock_block(file, block, BUFFER_LOCK_SHARE);

		memcpy((char *) data + offset, page_get_contents(file, buffer, kind),
			   Min(size - offset, PAGE_USABLE_BYTES));
		UnlockReleaseBuffer(buffer);
	}
}

/* Returns the first slot of a locked page, for reading.  The page must be of expected_kind. */
void *
page_get_contents(const IndexFile *file, Buffer buffer, IndexPageKind expected_kind)
{
	IndexPageKind kind = page_get_kind(file, buffer);

	if (kind != expected_kind)
		file_report_corruption(file, BufferGetBlockNumber(buffer), "page has kind %d, expected %d",
							   kind, expected_kind);
	compat_test_old_snapshot(file->snapshot, file->index, BufferGetPage(buffer));
	return PageGetContents(BufferGetPage(buffer));
}

/* Returns the kind of a locked page, after checking that its special space is valid. */
IndexPageKind
page_get_kind(const IndexFile *file, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	const IndexPageOpaque *opaque = page_get_opaque(page);

	if (PageIsNew(page))
		return PAGE_NEW;
	if (opaque->page_id != VSEARCH_PAGE_ID || opaque->kind == PAGE_NEW ||
		opaque->kind > MAX_PAGE_KIND || opaque->slot_count > MAX_SLOTS_PER_PAGE ||
		page + ((PageHeader) page)->pd_upper != (const char *) opaque ||
		(size_t) Max(opaque->slot_count, 1) * opaque->slot_size > PAGE_USABLE_BYTES ||
		((opaque->kind == PAGE_NODES || opaque->kind == PAGE_POSTING) &&
		 (opaque->slot_size < sizeof(PostingHeader) || opaque->slot_size % sizeof(uint64) != 0)))
		file_report_corruption(
			file, BufferGetBlockNumber(buffer),
			"invalid special space: page_id 0x%04X, kind %u, slot_count %u, slot_size %u, pd_upper %u",
			opaque->page_id, opaque->kind, opaque->slot_count, opaque->slot_size,
			((PageHeader) page)->pd_upper);
	return opaque->kind;
}

/*
 * Returns record id, for reading, from the locked buffer of its block.  The record is at least as
 * large as a PostingHeader.
 */
const void *
page_get_record(const IndexFile *file, Buffer buffer, RecordId id)
{
	Page page = BufferGetPage(buffer);
	IndexPageKind kind = page_get_kind(file, buffer);

	Assert(BufferGetBlockNumber(buffer) == RecordIdGetBlock(id));
	compat_test_old_snapshot(file->snapshot, file->index, page);
	if ((kind != PAGE_NODES && kind != PAGE_POSTING) ||
		RecordIdGetSlot(id) >= page_get_opaque(page)->slot_count)
		file_report_corruption(file, RecordIdGetBlock(id),
							   "slot %d does not exist in a page of kind %d with %u slots",
							   RecordIdGetSlot(id), kind, page_get_opaque(page)->slot_count);
	return page_get_slot(page, RecordIdGetSlot(id), page_get_opaque(page)->slot_size);
}

/*
 * Returns record id for writing.  buffer must be locked exclusively, and the caller must have
 * validated the page.  Until page_finish_edit(), page_get_record() may return the old contents.
 */
void *
page_modify_record(IndexPageEdit *edit, Buffer buffer, RecordId id)
{
	Assert(BufferGetBlockNumber(buffer) == RecordIdGetBlock(id));
	return prepare_slot_write(register_buffer(edit, buffer, 0), RecordIdGetSlot(id));
}

/* Like page_modify_record(), for a page that has a single slot. */
void *
page_modify_contents(IndexPageEdit *edit, Buffer buffer)
{
	return prepare_slot_write(register_buffer(edit, buffer, 0), 0);
}
