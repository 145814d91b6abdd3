/*
 * toast.h
 *		Reads many TOASTed values of one table through a single index scan.
 */
#ifndef VSEARCH_SCAN_TOAST_H
#define VSEARCH_SCAN_TOAST_H

#include "access/genam.h"
#include "utils/snapshot.h"

#include "platform/compat.h"

/* Initially zero.  It must not be moved after its first use, and holds no pin between calls. */
typedef struct ToastReader
{
	Relation table; /* the TOAST table; NULL until a value is fetched */
	Relation *indexes;
	int index_count;
	SysScanDesc scan;
	SnapshotData snapshot;
} ToastReader;

extern Datum toast_reader_fetch_external(ToastReader *reader, Datum value,
										 MemoryContext result_context);
extern void toast_reader_close(ToastReader *reader);

static inline bool
toast_is_on_disk(Datum value)
{
	return VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

/*
 * Returns a varlena datum that is equivalent to value, and is usually in memory.  It may still be
 * compressed.  The reader's own state is allocated in the current memory context.
 */
static inline Datum
toast_reader_fetch_value(ToastReader *reader, Datum value, MemoryContext result_context)
{
	return toast_is_on_disk(value) ? toast_reader_fetch_external(reader, value, result_context)
								   : value;
}

#endif
