/*
 * key_directory.h
 *		The groups of an index with key columns, and the records and rows that belong to each.
 *
 * A group is the rows whose key columns have the same hashes.  The caller of these functions must
 * have no page locked.
 */
#ifndef VSEARCH_PAGE_KEY_DIRECTORY_H
#define VSEARCH_PAGE_KEY_DIRECTORY_H

#include "page/key_tree.h"
#include "page/metapage.h"
#include "page/posting.h"

/* The hash of each key column of a row. */
typedef struct RowKey
{
	int column_count;
	uint64 hashes[MAX_KEY_COLUMNS];
} RowKey;

/* Iterates over the members of one set of a group, in ascending order. */
typedef struct MemberCursor
{
	uint64 first_member; /* of the current entry */
	uint64 remaining_bits;
	KeyCursor entries;
} MemberCursor;

/*
 * Selects each group of a file in turn.  An index without key columns has the one group
 * ALL_GROUPS.
 */
typedef struct GroupIterator
{
	IndexFile *file;
	bool has_started;
	KeyCursor entries;
} GroupIterator;

/* Adds members to one set of a group, with one update for each run of adjacent ones. */
typedef struct MemberWriter
{
	IndexFile *file;
	KeyEntryKind kind;
	GroupId group_id;
	uint64 number;
	uint64 bits;
} MemberWriter;

extern GroupId row_key_get_group_id(const RowKey *key);

extern KeyGroup key_directory_add_group(IndexFile *file, const RowKey *key);
extern bool key_directory_find_group(IndexFile *file, GroupId id, KeyGroup *group);
extern bool key_directory_has_column(IndexFile *file, int column, uint64 hash, GroupId id);
extern KeyGroup key_directory_decode_group(const IndexFile *file, const KeyEntry *entry);
extern bool key_directory_compare_and_swap_entry(IndexFile *file, GroupId id,
												 IndexEntryPoint expected, IndexEntryPoint entry);
extern void key_directory_mark_rooted(IndexFile *file, GroupId id);
extern void key_directory_set_node_count(IndexFile *file, GroupId id, double node_count);
extern void key_directory_count_new_node(IndexFile *file, const KeyGroup *group, uint32 random);

extern void group_iterator_open(GroupIterator *iterator, IndexFile *file);
extern bool group_iterator_select_next(GroupIterator *iterator);

extern void member_writer_add(MemberWriter *writer, uint64 member);
extern void member_writer_flush(MemberWriter *writer);
extern void key_directory_add_member(IndexFile *file, KeyEntryKind kind, GroupId id, uint64 member);
extern bool key_directory_has_member(IndexFile *file, KeyEntryKind kind, GroupId id, uint64 member);
extern void key_directory_remove_records(IndexFile *file, GroupId id, const IdBitmap *record_ids);
extern void key_directory_vacuum_special_rows(IndexFile *file, const BulkDeleteState *bulk_delete);

extern void member_cursor_open(MemberCursor *cursor, KeyEntryKind kind, GroupId id);
extern bool member_cursor_get_next(IndexFile *file, MemberCursor *cursor, uint64 *member);
extern uint32 member_cursor_get_next_record(IndexFile *file, MemberCursor *cursor);

/* Returns the set that lists a group's rows of the NaN or NULL posting. */
static inline KeyEntryKind
key_directory_get_special_kind(RecordId posting_id)
{
	Assert(posting_id == NAN_POSTING_ID || posting_id == NULL_POSTING_ID);
	return posting_id == NAN_POSTING_ID ? KEY_ENTRY_NAN_ROWS : KEY_ENTRY_NULL_ROWS;
}

static inline uint64
member_from_tid(const ItemPointerData *heap_tid)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck(heap_tid) << 16 |
		   ItemPointerGetOffsetNumberNoCheck(heap_tid);
}

extern ItemPointerData member_get_tid(const IndexFile *file, uint64 member);

#endif
