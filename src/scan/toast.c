/*
 * toast.c
 *		Fetches TOASTed values, and keeps the TOAST table and its index scan open between them.
 *
 * For each value, PostgreSQL locks and opens both relations and creates a scan, which costs about
 * as much as reading the chunks.  If anything is unexpected, the TOAST pointer is returned
 * unchanged, so that PostgreSQL's own code fetches the value or reports the corruption.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "pgstat.h"
#include "utils/fmgroids.h"

#include "page/buffer_cache.h"
#include "scan/toast.h"

/* The columns of a TOAST table.  Its index has the first two. */
constexpr AttrNumber CHUNK_ID_COLUMN = 1;
constexpr AttrNumber CHUNK_SEQ_COLUMN = 2;
constexpr AttrNumber CHUNK_DATA_COLUMN = 3;

/* Opens the TOAST table, and begins a scan for key if that is a heap. */
static void
open_reader(ToastReader *reader, Oid table_oid, ScanKey key)
{
	int valid_index;

	reader->table = table_open(table_oid, AccessShareLock);
	valid_index =
		toast_open_indexes(reader->table, AccessShareLock, &reader->indexes, &reader->index_count);
	if (reader->table->rd_tableam == GetHeapamTableAmRoutine())
		reader->scan =
			systable_beginscan_ordered(reader->table, reader->indexes[valid_index],
									   compat_get_toast_snapshot(&reader->snapshot), 1, key);
}

/*
 * Copies the chunk in tuple to data + offset.  Returns its size, or -1 if it is not the next one.
 */
static int32
copy_chunk(HeapTuple tuple, TupleDesc columns, char *data, int32 offset, int32 total_size)
{
	bool is_seq_null;
	bool is_data_null;
	int32 seq = DatumGetInt32(heap_getattr(tuple, CHUNK_SEQ_COLUMN, columns, &is_seq_null));
	Pointer chunk = DatumGetPointer(heap_getattr(tuple, CHUNK_DATA_COLUMN, columns, &is_data_null));
	int32 size = Min(total_size - offset, (int32) TOAST_MAX_CHUNK_SIZE);

	if (is_seq_null || is_data_null || seq * (int64) TOAST_MAX_CHUNK_SIZE != offset ||
		VARATT_IS_EXTERNAL(chunk) || VARATT_IS_COMPRESSED(chunk) ||
		VARSIZE_ANY_EXHDR(chunk) != (size_t) size)
		return -1;
	memcpy(data + offset, VARDATA_ANY(chunk), size);
	return size;
}

/* Share-locks the page of a chunk, and overlaps the CPU cache misses on the page and the chunk. */
static Buffer
lock_chunk_page(Relation table, ItemPointer tid)
{
	BlockNumber block = ItemPointerGetBlockNumber(tid);

	buffer_cache_prefetch_page(table, block);

	Buffer buffer = buffer_cache_pin_block(table, block, NULL);

	buffer_cache_prefetch_tuple(buffer, ItemPointerGetOffsetNumberNoCheck(tid), true);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	return buffer;
}

/* Reads the scan to its end, which releases its pins.  Returns true if that filled data exactly. */
static bool
read_chunks(ToastReader *reader, char *data, int32 total_size)
{
	IndexScanDesc scan = reader->scan->iscan;
	int32 offset = 0;
	bool is_valid = true;

	for (ItemPointer tid; (tid = index_getnext_tid(scan, ForwardScanDirection)) != NULL;)
	{
		Buffer buffer = lock_chunk_page(reader->table, tid);
		ItemPointerData found_tid = *tid;
		HeapTupleData tuple;

		if (heap_hot_search_buffer(&found_tid, reader->table, buffer, scan->xs_snapshot, &tuple,
								   NULL, true))
		{
			int32 size =
				copy_chunk(&tuple, RelationGetDescr(reader->table), data, offset, total_size);

			pgstat_count_heap_fetch(scan->indexRelation);
			is_valid &= size > 0;
			offset += Max(size, 0);
		}
		UnlockReleaseBuffer(buffer);
	}
	return is_valid && offset == total_size;
}

/* See toast_reader_fetch_value().  value must be an on-disk TOAST pointer. */
Datum
toast_reader_fetch_external(ToastReader *reader, Datum value, MemoryContext result_context)
{
	struct varatt_external pointer;
	struct varlena *result;
	ScanKeyData key;
	int32 size;

	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
	size = (int32) VARATT_EXTERNAL_GET_EXTSIZE(pointer);
	ScanKeyInit(&key, CHUNK_ID_COLUMN, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(pointer.va_valueid));
	if (reader->table == NULL)
		open_reader(reader, pointer.va_toastrelid, &key);
	else if (reader->scan != NULL)
		index_rescan(reader->scan->iscan, &key, 1, NULL, 0);
	if (reader->scan == NULL || RelationGetRelid(reader->table) != pointer.va_toastrelid)
		return value;

	result = MemoryContextAlloc(result_context, (size_t) size + VARHDRSZ);
	if (VARATT_EXTERNAL_IS_COMPRESSED(pointer))
		SET_VARSIZE_COMPRESSED(result, size + VARHDRSZ);
	else
		SET_VARSIZE(result, size + VARHDRSZ);
	return read_chunks(reader, VARDATA(result), size) ? PointerGetDatum(result) : value;
}

void
toast_reader_close(ToastReader *reader)
{
	if (reader->table == NULL)
		return;
	if (reader->scan != NULL)
		systable_endscan_ordered(reader->scan);
	toast_close_indexes(reader->indexes, reader->index_count, AccessShareLock);
	table_close(reader->table, AccessShareLock);
	*reader = (ToastReader){};
}
