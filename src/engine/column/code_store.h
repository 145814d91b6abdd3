/*
 * code_store.h
 *		Stores one code per row of a column index, in a slot that never changes.
 *
 * A code is an 8-bit quantized vector (etar_scan) or a min-max sketch (linf_subset).  Slots are
 * allocated in groups of consecutive pages, usually one.  A group's first page holds all its
 * headers, and that page's lock protects the group.  The codes follow without padding.
 */
#ifndef VSEARCH_ENGINE_COLUMN_CODE_STORE_H
#define VSEARCH_ENGINE_COLUMN_CODE_STORE_H

#include "engine/column/extent.h"
#include "page/metapage.h"

/* A private copy of a slot.  Quantized values are unpacked to the in-memory code format. */
typedef struct CodeRecord
{
	CodeHeader header;
	union
	{
		VectorCode *values; /* if column_dims > 0 */
		char *bytes;		/* otherwise */
	};
} CodeRecord;

/* Receives a live or dead slot, with no page locked.  code is valid only during the call. */
typedef void (*CodeVisitor)(void *arg, CodeId id, const CodeRecord *code);

typedef struct ColumnStore ColumnStore;

/* The operations that differ between the engines. */
typedef struct ColumnMethods
{
	/* Fill in a zeroed code, except for header.state and header.heap_tid. */
	void (*encode_vector)(const VectorTransform *transform, const float *vector, CodeRecord *code);

	/*
	 * Set *block_count to the size of the subset in reader's extent.  Return false if the segment
	 * was replaced or is corrupt.  NULL if the engine's segments have no subsets.
	 */
	bool (*count_subset_blocks)(const ColumnStore *store, ExtentReader *reader, int64 *block_count);
} ColumnMethods;

struct ColumnStore
{
	const ColumnMethods *methods;
	IndexFile *file;
	const IndexMetadata *meta;
	const VectorTransform *transform;

	/* Valid once the index has dimensions. */
	size_t code_size; /* in bytes, on disk */

	/*
	 * If positive, codes are quantized vectors, and a segment has columns for this many dimensions.
	 * If 0, codes are opaque bytes, and a flushed segment only lists its rows.
	 */
	int column_dims;
	int pages_per_group;
	int slots_per_group;
};

extern void column_store_open(ColumnStore *store, IndexStorage *storage,
							  const ColumnMethods *methods, size_t code_size, int column_dims);

extern CodeRecord code_store_encode_vector(const ColumnStore *store, const float *vector);
extern bool code_record_is_equal(const VectorTransform *transform, const CodeRecord *a,
								 const CodeRecord *b);

extern CodeId code_store_add_record(ColumnStore *store, const CodeRecord *code, int *pending_count);
extern bool code_store_try_add_pending_id(ColumnStore *store, CodeId id, int *pending_count);
extern CodeRecord code_store_read_record(ColumnStore *store, CodeId id);
extern void code_store_visit_ids(ColumnStore *store, const CodeId *ids, int count,
								 CodeVisitor visit, void *arg);
extern int64 code_store_visit_pages(ColumnStore *store, BlockNumber first, BlockNumber end,
									CodeVisitor visit, void *arg);
extern CodeId code_store_sample_live_record(ColumnStore *store, uint64 random, CodeRecord *code);
extern const CodeHeader *code_store_get_headers(const ColumnStore *store, Buffer buffer);
extern void code_store_check_header(const ColumnStore *store, CodeId id, const CodeHeader *header);

static inline RowCode
code_record_get_row_code(const CodeRecord *code)
{
	return (RowCode) {&code->header.scale, code->values};
}

#endif
