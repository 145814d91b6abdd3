/*
 * groups.h
 *		The groups of a column index with key columns.  See README.md.
 *
 * These functions access the group that is selected in the store's file.
 */
#ifndef VSEARCH_ENGINE_COLUMN_GROUPS_H
#define VSEARCH_ENGINE_COLUMN_GROUPS_H

#include "engine/column/code_store.h"
#include "page/key_directory.h"

/*
 * A group gets segments at this many rows.  Reading fewer codes takes about as long as a search,
 * which reranks a hundred rows and the pending list.
 */
constexpr uint32 MIN_SEGMENTED_ROWS = 1024;

/* The top_level of a group whose pending list and segments have all its rows. */
constexpr uint32 GROUP_IS_SEGMENTED = 1;

/* Is called with a group selected. */
typedef void (*GroupVisitor)(void *arg, ColumnStore *store);

extern void column_create_group_root(ColumnStore *store);
extern void column_finish_group_segments(ColumnStore *store);
extern void column_insert_group_code(ColumnStore *store, const CodeRecord *code);

extern int column_read_group_ids(ColumnStore *store, MemberCursor *cursor, CodeId *ids,
								 int max_count);
extern void column_visit_group_codes(ColumnStore *store, CodeVisitor visit, void *arg);
extern void column_visit_directories(ColumnStore *store, GroupVisitor visit, void *arg);
extern KeyGroup column_draw_large_group(ColumnStore *store, uint64_t *rng_state);

/*
 * Returns true if a search may use the segments of the selected group, or of an index without
 * keys.
 */
static inline bool
column_has_segments(const IndexFile *file)
{
	return !file_has_keys(file) || file->group.entry.top_level == GROUP_IS_SEGMENTED;
}

#endif
