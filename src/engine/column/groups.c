/*
 * groups.c
 *		Lists a group's codes in the key directory, and gives a large group a root and segments.
 */
#include "postgres.h"

#include "core/util/host.h"
#include "engine/column/flush.h"
#include "engine/column/groups.h"

/* Codes per call of code_store_visit_ids(): enough for read-ahead, and few enough for the stack. */
constexpr int VISIT_BATCH_CODES = 1024;

/* A calibration trial searches the largest of this many random groups that have a root. */
constexpr int GROUP_DRAWS = 32;

static void
refresh_group(IndexFile *file)
{
	key_directory_find_group(file, file->group.id, &file->group);
}

/* Give the group an empty root, unless another backend does so first.  That wastes one page. */
void
column_create_group_root(ColumnStore *store)
{
	IndexFile *file = store->file;
	BlockNumber block = file_add_pages(file, 1);

	page_format_block(file, block, PAGE_COLUMN_ROOT, 1, sizeof(ColumnRoot));
	directory_initialize_pool(file);
	key_directory_mark_rooted(file, file->group.id);
	key_directory_compare_and_swap_entry(file, file->group.id, (IndexEntryPoint){},
										 (IndexEntryPoint){.root_id = block});
	refresh_group(file);
}

/* Let searches use the group's segments, which with the pending list must now have all its rows. */
void
column_finish_group_segments(ColumnStore *store)
{
	IndexFile *file = store->file;
	BlockNumber block = file->group.entry.root_id;

	Assert(block != 0);
	key_directory_compare_and_swap_entry(file, file->group.id, (IndexEntryPoint){.root_id = block},
										 (IndexEntryPoint){block, .top_level = GROUP_IS_SEGMENTED});
}

/* Fill ids with up to max_count further codes of cursor's group, and return their number. */
int
column_read_group_ids(ColumnStore *store, MemberCursor *cursor, CodeId *ids, int max_count)
{
	int count = 0;

	while (count < max_count &&
		   (ids[count] = member_cursor_get_next_record(store->file, cursor)) != 0)
		count++;
	return count;
}

/* Call visit for each of the group's slots that is not free. */
void
column_visit_group_codes(ColumnStore *store, CodeVisitor visit, void *arg)
{
	CodeId ids[VISIT_BATCH_CODES];
	MemberCursor cursor;

	member_cursor_open(&cursor, KEY_ENTRY_RECORDS, store->file->group.id);
	for (int count; (count = column_read_group_ids(store, &cursor, ids, lengthof(ids))) > 0;)
		code_store_visit_ids(store, ids, count, visit, arg);
}

/* Replace the locked directory's segments and pending list by segments of all the group's codes. */
static void
rebuild_segments(ColumnStore *store, SegmentDirectory *directory)
{
	int capacity = column_get_segment_capacity(store);
	CodeId *ids = palloc(capacity * sizeof(CodeId));
	MemberCursor cursor;

	for (int i = directory->extent_count - 1; i >= 0; i--)
		if (directory->extents[i].generation != 0)
			directory_remove_extent(directory, i);
	member_cursor_open(&cursor, KEY_ENTRY_RECORDS, store->file->group.id);
	for (int count; (count = column_read_group_ids(store, &cursor, ids, capacity)) > 0;)
		column_add_segment(store, directory, ids, count);
	directory_commit_changes(directory, (int) directory->root.pending_count);
	pfree(ids);
}

/*
 * Give the group segments, unless another backend holds its directory lock.  The root exists before
 * the codes are listed, so an insert whose code is not listed finds the root and its pending list.
 */
static void
try_segment_group(ColumnStore *store)
{
	IndexFile *file = store->file;
	SegmentDirectory *directory;

	if (file->group.entry.root_id == 0)
		column_create_group_root(store);
	directory = directory_acquire_lock(file, false);
	if (directory == NULL)
		return;
	refresh_group(file);
	if (!column_has_segments(file))
		rebuild_segments(store, directory);
	directory_release_lock(directory);
	column_finish_group_segments(store);
}

/* Store code, and add it to the group's codes, and then to its pending list if it has a root. */
void
column_insert_group_code(ColumnStore *store, const CodeRecord *code)
{
	IndexFile *file = store->file;
	CodeId id = code_store_add_record(store, code, NULL);

	host_wait_at_injection_point("insert_unlisted");
	key_directory_add_member(file, KEY_ENTRY_RECORDS, file->group.id, id);
	if (file->group.entry.root_id == 0)
		refresh_group(file);
	if (file->group.entry.root_id != 0)
		column_insert_pending_id(store, id);
	if (!column_has_segments(file) && file->group.node_count >= MIN_SEGMENTED_ROWS)
		try_segment_group(store);
}

/* Call visit for each group that has a root, or once if the index has no key columns. */
void
column_visit_directories(ColumnStore *store, GroupVisitor visit, void *arg)
{
	IndexFile *file = store->file;
	KeyCursor cursor;

	if (!file_has_keys(file))
	{
		visit(arg, store);
		return;
	}
	key_cursor_open(&cursor, KEY_ENTRY_ROOTED, ALL_GROUPS + 1, PG_UINT64_MAX);
	for (const KeyEntry *entry; (entry = key_cursor_get_next(file, &cursor)) != NULL;)
	{
		key_directory_find_group(file, entry->hash, &file->group);
		if (file->group.entry.root_id != 0)
			visit(arg, store);
	}
	file->group = (KeyGroup){};
}

/* Return a large group that has segments, or all zeros if none was found. */
KeyGroup
column_draw_large_group(ColumnStore *store, uint64_t *rng_state)
{
	GroupId ids[GROUP_DRAWS];
	uint64 group_count = 0;
	KeyGroup largest = {};
	KeyCursor cursor;

	key_cursor_open(&cursor, KEY_ENTRY_ROOTED, ALL_GROUPS + 1, PG_UINT64_MAX);
	for (const KeyEntry *entry; (entry = key_cursor_get_next(store->file, &cursor)) != NULL;
		 group_count++)
	{
		uint64 index =
			group_count < GROUP_DRAWS ? group_count : random_next(rng_state) % (group_count + 1);

		if (index < GROUP_DRAWS)
			ids[index] = entry->hash;
	}

	/* A random weight of 1 to 2 lets groups of similar size take turns. */
	double max_weight = 0;

	for (uint64 i = 0; i < Min(group_count, GROUP_DRAWS); i++)
	{
		KeyGroup group;
		double weight;

		key_directory_find_group(store->file, ids[i], &group);
		weight = group.node_count * (1 + (double) random_next(rng_state) / 0x1p64);
		if (group.entry.top_level == GROUP_IS_SEGMENTED && weight > max_weight)
		{
			largest = group;
			max_weight = weight;
		}
	}
	return largest;
}
