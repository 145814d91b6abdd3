/*
 * format.h
 *		The disk structs that all engines share.  See README.md.
 *
 * Every field has a fixed width, all padding is explicit, and array sizes are literals, so no
 * change to a tuning constant can move a stored byte.  A struct that has been released is never
 * edited: a new format version gets new structs.  Structs without a version suffix are the same in
 * all versions so far, and are accessed in place.
 *
 * Version 2 did not clear its padding, so readers must not assume that it is zero.
 */
#ifndef VSEARCH_PAGE_FORMAT_H
#define VSEARCH_PAGE_FORMAT_H

#include "storage/bufpage.h"
#include "storage/itemptr.h"

/* The version in which new indexes are created.  scripts/store-format reads this line. */
#define FORMAT_VERSION 3

#define ASSERT_OFFSET(type, field, offset) static_assert(offsetof(type, field) == (offset))

/* ---- Pages ---- */

#define META_BLOCK 0
#define SPECIAL_POSTING_BLOCK 1

/* A formatted page never changes its kind. */
typedef enum IndexPageKind : uint16
{
	PAGE_NEW = 0, /* added to the file, but not formatted */
	PAGE_META = 1,
	PAGE_CENTER = 2, /* part of the center or of the principal basis */
	PAGE_NODES = 3,
	PAGE_OVERFLOW = 4, /* continues the nearest preceding PAGE_NODES or PAGE_CODES */
	PAGE_POSTING = 5,  /* headers or lists of the special postings */
	PAGE_COLUMN_ROOT = 6,
	PAGE_CODES = 7,
	PAGE_EXTENT = 8, /* part of a segment or of a directory, or free to become one */
	PAGE_KEY_TREE = 9,
	MAX_PAGE_KIND = PAGE_KEY_TREE
} IndexPageKind;

/* The special space of every page. */
typedef struct IndexPageOpaque
{
	uint16 kind; /* an IndexPageKind */
	uint16 slot_count;
	uint16 slot_size; /* in bytes */
	uint16 page_id;	  /* VSEARCH_PAGE_ID */
} IndexPageOpaque;

ASSERT_OFFSET(IndexPageOpaque, kind, 0);
ASSERT_OFFSET(IndexPageOpaque, slot_count, 2);
ASSERT_OFFSET(IndexPageOpaque, slot_size, 4);
ASSERT_OFFSET(IndexPageOpaque, page_id, 6);
static_assert(sizeof(IndexPageOpaque) == 8);

/* Tools such as pg_filedump identify an index method by the last two bytes of a page. */
#define VSEARCH_PAGE_ID 0xFF95

/* The space for slots, between the page header and the special space. */
#define PAGE_USABLE_BYTES \
	(BLCKSZ - MAXALIGN(SizeOfPageHeaderData) - MAXALIGN(sizeof(IndexPageOpaque)))

static_assert(PAGE_USABLE_BYTES == BLCKSZ - 32);

/* ---- Records of PAGE_NODES and PAGE_POSTING pages ---- */

/* A block number and a slot number.  Block 0 has no records, so 0 identifies none. */
typedef uint32 RecordId;

#define INVALID_RECORD_ID 0

#define RECORD_SLOT_BITS 4
#define MAX_SLOTS_PER_PAGE (1 << RECORD_SLOT_BITS)
#define MAX_INDEX_BLOCKS (PG_UINT32_MAX >> RECORD_SLOT_BITS)

#define MakeRecordId(block, slot) ((RecordId) (block) << RECORD_SLOT_BITS | (slot))
#define RecordIdGetBlock(id) ((BlockNumber) (id) >> RECORD_SLOT_BITS)
#define RecordIdGetSlot(id) ((int) ((id) & (MAX_SLOTS_PER_PAGE - 1)))

/* The special postings: rows whose distance is always NaN, and rows whose vector is NULL. */
#define NAN_POSTING_ID MakeRecordId(SPECIAL_POSTING_BLOCK, 0)
#define NULL_POSTING_ID MakeRecordId(SPECIAL_POSTING_BLOCK, 1)

/* Values of the first byte of a record. */
#define RECORD_FREE 0
#define RECORD_LIVE_NODE 1
#define RECORD_DEAD_NODE 2
#define RECORD_POSTING_LIST 3
#define RECORD_POSTING_HEADER 4 /* a special posting: a PostingHeader and nothing else */
#define RECORD_VECTOR_PART 5
#define MAX_RECORD_KIND RECORD_VECTOR_PART

#define POSTING_INLINE_TIDS 3

/* The start of a record that owns heap TIDs: a graph node at level 0, or a special posting. */
typedef struct PostingHeader
{
	uint8 kind;
	uint8 level; /* if this is not 0, the fields from row_count on have another meaning */
	uint8 node_degree;
	uint8 has_near_duplicates; /* some row's vector had a different hash */
	uint32 hash;			   /* of the first row's vector; 0 in a special posting */
	uint8 node_scale[16];
	uint32 row_count;	  /* in inline_tids and all lists */
	RecordId first_list;  /* head of the chain of all lists */
	RecordId insert_list; /* top of the stack of lists that are not full */
	ItemPointerData inline_tids[POSTING_INLINE_TIDS]; /* invalid if unused */
	uint16 padding;
} PostingHeader;

static_assert(sizeof(ItemPointerData) == 6);
ASSERT_OFFSET(PostingHeader, kind, 0);
ASSERT_OFFSET(PostingHeader, level, 1);
ASSERT_OFFSET(PostingHeader, node_degree, 2);
ASSERT_OFFSET(PostingHeader, has_near_duplicates, 3);
ASSERT_OFFSET(PostingHeader, hash, 4);
ASSERT_OFFSET(PostingHeader, node_scale, 8);
ASSERT_OFFSET(PostingHeader, row_count, 24);
ASSERT_OFFSET(PostingHeader, first_list, 28);
ASSERT_OFFSET(PostingHeader, insert_list, 32);
ASSERT_OFFSET(PostingHeader, inline_tids, 36);
ASSERT_OFFSET(PostingHeader, padding, 54);
static_assert(sizeof(PostingHeader) == 56);

/* Further heap TIDs of one owner.  A list fills a slot of any size. */
typedef struct PostingList
{
	uint8 kind;
	uint8 padding;
	uint16 tid_count;
	RecordId owner_id;
	RecordId next_id;		  /* in the chain from first_list */
	RecordId next_nonfull_id; /* in the stack from insert_list */
	ItemPointerData heap_tids[FLEXIBLE_ARRAY_MEMBER];
} PostingList;

ASSERT_OFFSET(PostingList, kind, 0);
ASSERT_OFFSET(PostingList, padding, 1);
ASSERT_OFFSET(PostingList, tid_count, 2);
ASSERT_OFFSET(PostingList, owner_id, 4);
ASSERT_OFFSET(PostingList, next_id, 8);
ASSERT_OFFSET(PostingList, next_nonfull_id, 12);
ASSERT_OFFSET(PostingList, heap_tids, 16);
static_assert(sizeof(PostingList) == 16);

#define PostingListCapacity(slot_size) \
	(((slot_size) - offsetof(PostingList, heap_tids)) / sizeof(ItemPointerData))

/* Further bytes of a graph node's sparse vector, since version 3.  It fills a slot of any size. */
typedef struct VectorPart
{
	uint8 kind;
	uint8 padding[3];
	RecordId owner_id;
	RecordId next_id;
	uint32 hash; /* the owner's */
	uint8 bytes[FLEXIBLE_ARRAY_MEMBER];
} VectorPart;

ASSERT_OFFSET(VectorPart, owner_id, 4);
ASSERT_OFFSET(VectorPart, next_id, 8);
ASSERT_OFFSET(VectorPart, hash, 12);
static_assert(sizeof(VectorPart) == 16);

/* ---- The key directory of an index with key columns, since version 3 ---- */

#define MAX_KEY_COLUMNS 4

/* The hash of a row's whole key. */
typedef uint64 GroupId;

/* No group has this ID.  It stands for the whole index. */
#define ALL_GROUPS 0

/* The limit of a group's top_level, which is that of a graph. */
#define MAX_GROUP_LEVEL 15

/* A set has the member 64 * number + i for each bit i of an entry whose hash is the group's ID. */
typedef enum KeyEntryKind : uint16
{
	KEY_ENTRY_GROUP = 1,	 /* hash is the group's ID, and number is 0 */
	KEY_ENTRY_RECORDS = 2,	 /* the set of the group's record IDs */
	KEY_ENTRY_NAN_ROWS = 3,	 /* the set of its heap TIDs, as block << 16 | offset, in the ... */
	KEY_ENTRY_NULL_ROWS = 4, /* ... NaN or NULL posting */

	/* Plus the key column's number.  Group number has a key whose column has this hash. */
	KEY_ENTRY_FIRST_COLUMN = 5,

	KEY_ENTRY_ROOTED =
		KEY_ENTRY_FIRST_COLUMN + MAX_KEY_COLUMNS /* group hash may have a ColumnRoot */
} KeyEntryKind;

/* Entries are ordered by kind, hash and number.  The other fields are the payload. */
typedef struct KeyEntry
{
	uint64 hash;
	uint64 number;
	uint16 kind;	   /* a KeyEntryKind */
	uint16 top_level;  /* of a group */
	uint32 node_count; /* of a group */
	union
	{
		uint64 bits;			 /* of a set */
		BlockNumber child_block; /* on an inner page */
		struct
		{
			RecordId root_id; /* of a group */
			RecordId top_id;
		};
	};
} KeyEntry;

ASSERT_OFFSET(KeyEntry, hash, 0);
ASSERT_OFFSET(KeyEntry, number, 8);
ASSERT_OFFSET(KeyEntry, kind, 16);
ASSERT_OFFSET(KeyEntry, top_level, 18);
ASSERT_OFFSET(KeyEntry, node_count, 20);
ASSERT_OFFSET(KeyEntry, bits, 24);
ASSERT_OFFSET(KeyEntry, child_block, 24);
ASSERT_OFFSET(KeyEntry, root_id, 24);
ASSERT_OFFSET(KeyEntry, top_id, 28);
static_assert(sizeof(KeyEntry) == 32);

#define KEY_PAGE_CAPACITY 253

/* The contents of a PAGE_KEY_TREE page.  All zeros is an empty tree. */
typedef struct KeyPage
{
	uint16 level; /* 0 for a leaf */
	uint16 entry_count;
	BlockNumber right_block; /* 0 for the last page of a level, which has no high_key */
	KeyEntry high_key;		 /* exceeds all entries of the page */

	/* In any order on a leaf.  An inner page has the least key of each child, in order. */
	KeyEntry entries[KEY_PAGE_CAPACITY];
} KeyPage;

ASSERT_OFFSET(KeyPage, level, 0);
ASSERT_OFFSET(KeyPage, entry_count, 2);
ASSERT_OFFSET(KeyPage, right_block, 4);
ASSERT_OFFSET(KeyPage, high_key, 8);
ASSERT_OFFSET(KeyPage, entries, 40);
static_assert(sizeof(KeyPage) == 8136);

/* ---- The metapage, in every version ---- */

#define META_MAGIC 0x76736368 /* "vsch" */

typedef struct MetapageHeader
{
	uint32 magic;
	uint32 version;
} MetapageHeader;

ASSERT_OFFSET(MetapageHeader, magic, 0);
ASSERT_OFFSET(MetapageHeader, version, 4);
static_assert(sizeof(MetapageHeader) == 8);

typedef enum EngineKind : uint32
{
	ENGINE_GRAPH = 1,
	ENGINE_ETAR = 2,
	ENGINE_LINF = 3
} EngineKind;

/*
 * ---- The metapage, in version 2 ----
 *
 * IndexMetadata and the structs of core/tuning describe the fields.  The arrays have 5 levels of
 * rho, 3 values of k, 8 target recalls and 32 values of ef.
 */

typedef struct TuningV2
{
	float8 row_count;
	float8 node_count;
	float8 calibrated_row_count;
	float8 trial_read_count;
	float4 head_fractions[5];
	uint32 padding;
	float4 ef_tables[5][3][8];
} TuningV2;

ASSERT_OFFSET(TuningV2, row_count, 0);
ASSERT_OFFSET(TuningV2, node_count, 8);
ASSERT_OFFSET(TuningV2, calibrated_row_count, 16);
ASSERT_OFFSET(TuningV2, trial_read_count, 24);
ASSERT_OFFSET(TuningV2, head_fractions, 32);
ASSERT_OFFSET(TuningV2, padding, 52);
ASSERT_OFFSET(TuningV2, ef_tables, 56);
static_assert(sizeof(TuningV2) == 536);

typedef struct TrialSumsV2
{
	float4 weight;
	float4 squared_weight;
	float4 log_node_count;
	float4 miss_rates[32];
	float4 squared_miss_rates[32];
} TrialSumsV2;

ASSERT_OFFSET(TrialSumsV2, weight, 0);
ASSERT_OFFSET(TrialSumsV2, squared_weight, 4);
ASSERT_OFFSET(TrialSumsV2, log_node_count, 8);
ASSERT_OFFSET(TrialSumsV2, miss_rates, 12);
ASSERT_OFFSET(TrialSumsV2, squared_miss_rates, 140);
static_assert(sizeof(TrialSumsV2) == 268);

typedef struct GrowthPointV2
{
	float4 log_node_count;
	float4 log_efs[2];
} GrowthPointV2;

ASSERT_OFFSET(GrowthPointV2, log_node_count, 0);
ASSERT_OFFSET(GrowthPointV2, log_efs, 4);
static_assert(sizeof(GrowthPointV2) == 12);

typedef struct CalibrationHistoryV2
{
	TrialSumsV2 sums_by_k[3];
	uint32 trial_count;
	GrowthPointV2 older_point;
	GrowthPointV2 newer_point;
	float4 query_ef_ratios[3][8];
} CalibrationHistoryV2;

ASSERT_OFFSET(CalibrationHistoryV2, sums_by_k, 0);
ASSERT_OFFSET(CalibrationHistoryV2, trial_count, 804);
ASSERT_OFFSET(CalibrationHistoryV2, older_point, 808);
ASSERT_OFFSET(CalibrationHistoryV2, newer_point, 820);
ASSERT_OFFSET(CalibrationHistoryV2, query_ef_ratios, 832);
static_assert(sizeof(CalibrationHistoryV2) == 928);

typedef struct MetapageV2
{
	MetapageHeader header;
	uint32 engine; /* an EngineKind */
	uint32 metric; /* a MetricDescriptor's disk_value */
	uint32 max_degree;
	uint32 column_bits;
	uint32 dims;
	uint32 sketch_words;
	uint32 center_block;
	uint32 generation;
	RecordId root_id;
	RecordId top_id;
	uint32 top_level;
	uint32 padding;
	TuningV2 tuning;
	CalibrationHistoryV2 histories[5];
} MetapageV2;

ASSERT_OFFSET(MetapageV2, header, 0);
ASSERT_OFFSET(MetapageV2, engine, 8);
ASSERT_OFFSET(MetapageV2, metric, 12);
ASSERT_OFFSET(MetapageV2, max_degree, 16);
ASSERT_OFFSET(MetapageV2, column_bits, 20);
ASSERT_OFFSET(MetapageV2, dims, 24);
ASSERT_OFFSET(MetapageV2, sketch_words, 28);
ASSERT_OFFSET(MetapageV2, center_block, 32);
ASSERT_OFFSET(MetapageV2, generation, 36);
ASSERT_OFFSET(MetapageV2, root_id, 40);
ASSERT_OFFSET(MetapageV2, top_id, 44);
ASSERT_OFFSET(MetapageV2, top_level, 48);
ASSERT_OFFSET(MetapageV2, padding, 52);
ASSERT_OFFSET(MetapageV2, tuning, 56);
ASSERT_OFFSET(MetapageV2, histories, 592);
static_assert(sizeof(MetapageV2) == 5232);
static_assert(sizeof(MetapageV2) <= PAGE_USABLE_BYTES, "vsearch requires pages of at least 8 kB");

/* ---- The metapage, in version 3: version 2, with code_bits in place of its padding ---- */

typedef struct MetapageV3
{
	uint8 leading_fields[52]; /* those of MetapageV2, from header to top_level */
	uint32 code_bits;
	TuningV2 tuning;
	CalibrationHistoryV2 histories[5];
	uint32 reflection_count;
	uint32 basis_block;
} MetapageV3;

ASSERT_OFFSET(MetapageV3, code_bits, 52);
ASSERT_OFFSET(MetapageV3, tuning, 56);
ASSERT_OFFSET(MetapageV3, histories, 592);
ASSERT_OFFSET(MetapageV3, reflection_count, 5232);
ASSERT_OFFSET(MetapageV3, basis_block, 5236);
static_assert(sizeof(MetapageV3) == 5240);

#endif
