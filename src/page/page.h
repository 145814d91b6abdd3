/*
 * page.h
 *		An open index file: extending it, and locking, reading and modifying its pages.
 *
 * README.md describes the format and the rules of concurrency.
 */
#ifndef VSEARCH_PAGE_PAGE_H
#define VSEARCH_PAGE_PAGE_H

#include "access/generic_xlog.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "page/format.h"
#include "platform/parallel.h"

/* Pages per extension.  ExtendBufferedRelBy() gains from batches, but pins every page of one. */
#define EXTEND_BATCH_PAGES 64

/*
 * The records at which a graph search starts.  All zeros in an empty graph or another engine,
 * except for a group of a column index; see engine/column/groups.h.
 */
typedef struct IndexEntryPoint
{
	RecordId root_id; /* at level 0 */
	RecordId top_id;  /* at top_level, unless that is 0 */
	uint32 top_level;
} IndexEntryPoint;

/* A copy of a group's entry in the key directory. */
typedef struct KeyGroup
{
	GroupId id;
	IndexEntryPoint entry;
	uint32 node_count; /* an estimate */
} KeyGroup;

typedef struct IndexFile
{
	Relation index;

	/* Non-NULL during a build.  Only its processes use the file, and it is logged at the end. */
	ParallelBuild *build;
	bool in_vacuum;
	bool is_for_estimates;		   /* no vector will be transformed, so the basis is not loaded */
	BufferAccessStrategy strategy; /* set by VACUUM */
	Snapshot snapshot;			   /* set by a scan */
	BlockNumber known_block_count; /* a lower bound of the file's size */
	BlockNumber key_root_block;	   /* of the key tree; 0 if the index has no key columns */
	KeyGroup group;				   /* that the engine accesses; all zeros for the whole index */
} IndexFile;

/*
 * Changes to exclusively locked pages that form one WAL record.  Initialize it as {file}, and call
 * page_finish_edit() before unlocking the pages.
 */
typedef struct IndexPageEdit
{
	const IndexFile *file;
	GenericXLogState *xlog_state; /* NULL until the first change, and during a build */
} IndexPageEdit;

[[noreturn]] extern void file_report_corruption(const IndexFile *file, BlockNumber block,
												const char *format, ...) pg_attribute_cold
	pg_attribute_printf(3, 4);

extern BlockNumber file_refresh_block_count(IndexFile *file);
extern void file_check_block_exists(IndexFile *file, BlockNumber block);
extern void file_check_block_limit(const IndexFile *file, BlockNumber block,
								   BlockNumber max_block_count);
extern BlockNumber file_add_pages(IndexFile *file, int page_count);
extern void file_reserve_pages(IndexFile *file, BlockNumber page_count);
extern void file_zero_reserved_buffers(IndexFile *file, BlockNumber first_block, int page_count);

extern size_t file_get_maintenance_memory(const IndexFile *file);
extern void file_check_interrupts(const IndexFile *file);
extern Page page_prefetch_block(const IndexFile *file, BlockNumber block);
extern Buffer page_pin_block(IndexFile *file, BlockNumber block);
extern Buffer page_lock_block(IndexFile *file, BlockNumber block, int mode);

extern void page_initialize_layout(Page page, IndexPageKind kind, int slot_count, size_t slot_size);
extern void page_create_block(Relation index, ForkNumber fork, IndexPageKind kind, int slot_count,
							  size_t slot_size, const void *slots);
extern void page_format_block(IndexFile *file, BlockNumber block, IndexPageKind kind,
							  int slot_count, size_t slot_size);
extern void page_write_bytes(IndexFile *file, BlockNumber block, IndexPageKind kind,
							 const void *data, size_t size);
extern void page_update_bytes(IndexFile *file, BlockNumber block, IndexPageKind kind,
							  const void *data, size_t size);
extern void page_read_bytes(IndexFile *file, BlockNumber block, IndexPageKind kind, void *data,
							size_t size);
extern void *page_get_contents(const IndexFile *file, Buffer buffer, IndexPageKind kind);
extern IndexPageKind page_get_kind(const IndexFile *file, Buffer buffer);

extern const void *page_get_record(const IndexFile *file, Buffer buffer, RecordId id);
extern void *page_modify_record(IndexPageEdit *edit, Buffer buffer, RecordId id);
extern void *page_modify_contents(IndexPageEdit *edit, Buffer buffer);
extern void page_free_all_slots(IndexPageEdit *edit, Buffer buffer);
extern void page_finish_edit(IndexPageEdit *edit);

static inline bool
file_is_building(const IndexFile *file)
{
	return file->build != NULL;
}

static inline bool
file_has_keys(const IndexFile *file)
{
	return file->key_root_block != 0;
}

static inline IndexPageOpaque *
page_get_opaque(Page page)
{
	return (IndexPageOpaque *) ((char *) page + BLCKSZ - MAXALIGN(sizeof(IndexPageOpaque)));
}

static inline char *
page_get_slot(Page page, int slot, size_t slot_size)
{
	return PageGetContents(page) + slot * slot_size;
}

/* Returns the pd_lower that page needs once slot is written: WAL omits the bytes after pd_lower. */
static inline LocationIndex
page_compute_lower(Page page, int slot, size_t slot_size)
{
	return Max(((PageHeader) page)->pd_lower,
			   (char *) page_get_slot(page, slot + 1, slot_size) - (char *) page);
}

/* Returns the group ID that ends the slot of node in an index with key columns.  Drops const. */
static inline GroupId *
record_get_group_id(const void *node, size_t slot_size)
{
	return (GroupId *) ((char *) node + slot_size) - 1;
}

#endif
