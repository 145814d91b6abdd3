/*
 * format.h
 *		The structs that a column index stores on pages, in format version 2.
 *
 * core/column/segment.h and core/column/linf_search.h describe the blocks of a segment.
 */
#ifndef VSEARCH_ENGINE_COLUMN_FORMAT_H
#define VSEARCH_ENGINE_COLUMN_FORMAT_H

#include "core/column/segment.h"
#include "page/page.h"

/* The block number of a group's first page, and a slot number.  0 is not a valid ID. */
typedef uint32 CodeId;

#define CODE_SLOT_BITS 8
#define MakeCodeId(block, slot) ((CodeId) (block) << CODE_SLOT_BITS | (slot))
#define CodeIdGetBlock(id) ((BlockNumber) (id) >> CODE_SLOT_BITS)
#define CodeIdGetSlot(id) ((int) ((id) & ((1 << CODE_SLOT_BITS) - 1)))

typedef enum CodeState : uint16
{
	CODE_FREE = 0,
	CODE_LIVE = 1,
	CODE_DEAD = 2 /* deleted, but a segment or the pending list may still refer to it */
} CodeState;

/* A PAGE_CODES page starts with an array of these, one per slot of its group. */
typedef struct CodeHeader
{
	CodeScale scale; /* zero for a min-max sketch */
	ItemPointerData heap_tid;
	CodeState state;
} CodeHeader;

static_assert(sizeof(CodeHeader) == 24);
ASSERT_OFFSET(CodeHeader, scale, 0);
ASSERT_OFFSET(CodeHeader, heap_tid, 16);
ASSERT_OFFSET(CodeHeader, state, 22);

/*
 * Consecutive pages that hold a segment or a directory, or are free.  A page belongs to the extent
 * only while its generation matches.  A directory is an array of these.
 */
typedef struct Extent
{
	uint32 generation; /* 0 if the extent is free */
	uint32 first_block;
	uint32 page_count;
	uint32 item_count; /* rows of a segment, or entries of a directory */
	uint16 dead_count; /* rows among item_count that are deleted */
	uint16 has_subset; /* nonzero if a subset follows the segment's RowBlocks */
} Extent;

static_assert(sizeof(Extent) == 20);
ASSERT_OFFSET(Extent, generation, 0);
ASSERT_OFFSET(Extent, first_block, 4);
ASSERT_OFFSET(Extent, page_count, 8);
ASSERT_OFFSET(Extent, item_count, 12);
ASSERT_OFFSET(Extent, dead_count, 16);
ASSERT_OFFSET(Extent, has_subset, 18);
static_assert(MAX_SEGMENT_ROWS <= PG_UINT16_MAX, "dead_count must hold any row count");

/* The contents of a PAGE_EXTENT page. */
typedef struct ExtentPageData
{
	uint32 generation;
	uint8 padding[36];
	char block[SEGMENT_BLOCK_SIZE];
} ExtentPageData;

static_assert(sizeof(ExtentPageData) == 8104);
ASSERT_OFFSET(ExtentPageData, generation, 0);
ASSERT_OFFSET(ExtentPageData, block, 40);
static_assert(sizeof(ExtentPageData) <= PAGE_USABLE_BYTES);
static_assert(MAXALIGN(SizeOfPageHeaderData) + offsetof(ExtentPageData, block) == 64,
			  "a block must start at a cache line boundary");

/* Follows the metapage and the special posting page. */
constexpr BlockNumber COLUMN_ROOT_BLOCK = 2;

/* In rows: four times the flush threshold, so that inserts can continue during a merge. */
constexpr int PENDING_LIST_CAPACITY = 2016;

/* The contents of the PAGE_COLUMN_ROOT page.  All zeros is an empty index. */
typedef struct ColumnRoot
{
	uint32 last_generation; /* of the most recently allocated extent that was committed */
	Extent directory;		/* has generation 0 until the first commit */

	/* The pending list: the rows that are in no segment yet, oldest first. */
	uint32 pending_count;
	CodeId pending_ids[PENDING_LIST_CAPACITY];
} ColumnRoot;

static_assert(sizeof(ColumnRoot) == 8092);
ASSERT_OFFSET(ColumnRoot, last_generation, 0);
ASSERT_OFFSET(ColumnRoot, directory, 4);
ASSERT_OFFSET(ColumnRoot, pending_count, 24);
ASSERT_OFFSET(ColumnRoot, pending_ids, 28);
static_assert(sizeof(ColumnRoot) <= PAGE_USABLE_BYTES);

#endif
