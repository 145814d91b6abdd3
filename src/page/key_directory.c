/*
 * key_directory.c
 *		Stores groups and their sets as entries of the key tree.  See README.md.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "page/key_directory.h"

/* The members that one entry of a set can hold: the bits of KeyEntry.bits. */
constexpr int ENTRY_MEMBERS = 64;

/*
 * A group's node_count is updated about this many times while the group grows by a factor of e,
 * which keeps its error near 10% and spares most inserts a WAL record.
 */
constexpr uint32 COUNT_UPDATES = 64;

typedef struct EntrySwap
{
	IndexEntryPoint expected;
	IndexEntryPoint entry;
	bool is_expected;
} EntrySwap;

/* Returns the ID of key's group.  The function is part of the disk format. */
GroupId
row_key_get_group_id(const RowKey *key)
{
	GroupId id = 0;

	for (int column = 0; column < key->column_count; column++)
	{
		uint64_t state = id ^ key->hashes[column];

		id = random_next(&state);
	}
	return id == ALL_GROUPS ? ALL_GROUPS + 1 : id;
}

static KeyEntry
make_group_entry(GroupId id)
{
	Assert(id != ALL_GROUPS);
	return (KeyEntry){.hash = id, .kind = KEY_ENTRY_GROUP};
}

/* Returns the group that a KEY_ENTRY_GROUP entry describes. */
KeyGroup
key_directory_decode_group(const IndexFile *file, const KeyEntry *entry)
{
	if (entry->hash == ALL_GROUPS || entry->top_level > MAX_GROUP_LEVEL)
		file_report_corruption(file, file->key_root_block,
							   "invalid key group " UINT64_FORMAT " with top_level %u", entry->hash,
							   entry->top_level);
	return (KeyGroup){
		entry->hash, {entry->root_id, entry->top_id, entry->top_level}, entry->node_count};
}

/* Sets *group, which is empty if the result is false because no row has had its key. */
bool
key_directory_find_group(IndexFile *file, GroupId id, KeyGroup *group)
{
	KeyEntry entry = make_group_entry(id);
	bool is_found = key_tree_find_entry(file, &entry);

	*group = key_directory_decode_group(file, &entry);
	return is_found;
}

static KeyEntry
make_column_entry(int column, uint64 hash, GroupId id)
{
	Assert(column >= 0 && column < MAX_KEY_COLUMNS);
	return (KeyEntry){.hash = hash, .number = id, .kind = KEY_ENTRY_FIRST_COLUMN + column};
}

/* Returns true if group id has a key with hash in column.  The index has several key columns. */
bool
key_directory_has_column(IndexFile *file, int column, uint64 hash, GroupId id)
{
	KeyEntry entry = make_column_entry(column, hash, id);

	return key_tree_find_entry(file, &entry);
}

static bool
keep_entry(void *, KeyEntry *)
{
	return true;
}

/* Adds entry with a zero payload unless it exists, and returns it.  It usually does exist. */
static KeyEntry
add_entry_if_absent(IndexFile *file, KeyEntry entry)
{
	if (!key_tree_find_entry(file, &entry))
		key_tree_update_entry(file, entry, keep_entry, NULL);
	return entry;
}

/*
 * Returns the group of key, after adding whichever of its entries are absent.  They are never
 * removed.  Keys with different hashes can have one group ID, so the group's own entry does not
 * imply those of key's columns.
 */
KeyGroup
key_directory_add_group(IndexFile *file, const RowKey *key)
{
	GroupId id = row_key_get_group_id(key);
	KeyEntry entry = add_entry_if_absent(file, make_group_entry(id));

	for (int column = 0; key->column_count > 1 && column < key->column_count; column++)
		add_entry_if_absent(file, make_column_entry(column, key->hashes[column], id));
	return key_directory_decode_group(file, &entry);
}

/* Adds group id to those that may have a root page, which can be listed without the others. */
void
key_directory_mark_rooted(IndexFile *file, GroupId id)
{
	add_entry_if_absent(file, (KeyEntry){.hash = id, .kind = KEY_ENTRY_ROOTED});
}

static bool
swap_entry_point(void *arg, KeyEntry *entry)
{
	EntrySwap *swap = arg;

	swap->is_expected = entry->root_id == swap->expected.root_id &&
						entry->top_id == swap->expected.top_id &&
						entry->top_level == swap->expected.top_level;
	if (swap->is_expected)
	{
		entry->root_id = swap->entry.root_id;
		entry->top_id = swap->entry.top_id;
		entry->top_level = swap->entry.top_level;
	}
	return true;
}

/* If the entry point of group id equals expected, replaces it with entry and returns true. */
bool
key_directory_compare_and_swap_entry(IndexFile *file, GroupId id, IndexEntryPoint expected,
									 IndexEntryPoint entry)
{
	EntrySwap swap = {expected, entry};

	key_tree_update_entry(file, make_group_entry(id), swap_entry_point, &swap);
	return swap.is_expected;
}

static bool
set_node_count(void *node_count, KeyEntry *entry)
{
	entry->node_count = (uint32) Min(*(double *) node_count, PG_UINT32_MAX);
	return true;
}

void
key_directory_set_node_count(IndexFile *file, GroupId id, double node_count)
{
	Assert(node_count >= 0);
	key_tree_update_entry(file, make_group_entry(id), set_node_count, &node_count);
}

static bool
increase_node_count(void *increment, KeyEntry *entry)
{
	return set_node_count(&(double){(double) entry->node_count + *(uint32 *) increment}, entry);
}

/* Adds 1 to the expected value of group's node_count.  random must be uniformly distributed. */
void
key_directory_count_new_node(IndexFile *file, const KeyGroup *group, uint32 random)
{
	uint32 increment = group->node_count / COUNT_UPDATES + 1;

	if (random % increment == 0)
		key_tree_update_entry(file, make_group_entry(group->id), increase_node_count, &increment);
}

void
group_iterator_open(GroupIterator *iterator, IndexFile *file)
{
	iterator->file = file;
	iterator->has_started = false;
	key_cursor_open(&iterator->entries, KEY_ENTRY_GROUP, 0, PG_UINT64_MAX);
}

/* Selects the next group, or after the last, selects the whole index and returns false. */
bool
group_iterator_select_next(GroupIterator *iterator)
{
	IndexFile *file = iterator->file;
	bool is_first = !iterator->has_started;
	const KeyEntry *entry =
		file_has_keys(file) ? key_cursor_get_next(file, &iterator->entries) : NULL;

	iterator->has_started = true;
	file->group = entry != NULL ? key_directory_decode_group(file, entry) : (KeyGroup){};
	return file_has_keys(file) ? entry != NULL : is_first;
}

static KeyEntry
make_set_entry(KeyEntryKind kind, GroupId id, uint64 number)
{
	Assert(id != ALL_GROUPS);
	return (KeyEntry){.hash = id, .number = number, .kind = kind};
}

static bool
set_bits(void *bits, KeyEntry *entry)
{
	entry->bits |= *(uint64 *) bits;
	return true;
}

static bool
clear_bits(void *bits, KeyEntry *entry)
{
	entry->bits &= ~*(uint64 *) bits;
	return entry->bits != 0;
}

/* Stores the members that writer has buffered. */
void
member_writer_flush(MemberWriter *writer)
{
	if (writer->bits != 0)
		key_tree_update_entry(writer->file,
							  make_set_entry(writer->kind, writer->group_id, writer->number),
							  set_bits, &writer->bits);
	writer->bits = 0;
}

void
member_writer_add(MemberWriter *writer, uint64 member)
{
	if (member / ENTRY_MEMBERS != writer->number)
		member_writer_flush(writer);
	writer->number = member / ENTRY_MEMBERS;
	writer->bits |= UINT64CONST(1) << member % ENTRY_MEMBERS;
}

/* Adds member to a set of group id.  Writes no WAL if the set has it. */
void
key_directory_add_member(IndexFile *file, KeyEntryKind kind, GroupId id, uint64 member)
{
	MemberWriter writer = {file, kind, id};

	member_writer_add(&writer, member);
	member_writer_flush(&writer);
}

bool
key_directory_has_member(IndexFile *file, KeyEntryKind kind, GroupId id, uint64 member)
{
	KeyEntry entry = make_set_entry(kind, id, member / ENTRY_MEMBERS);

	return key_tree_find_entry(file, &entry) && (entry.bits >> member % ENTRY_MEMBERS & 1);
}

static void
remove_members(IndexFile *file, const KeyEntry *entry, uint64 bits)
{
	if ((entry->bits & bits) != 0)
		key_tree_update_entry(file, make_set_entry(entry->kind, entry->hash, entry->number),
							  clear_bits, &bits);
}

/*
 * Removes record_ids from the records of group id, which may be ALL_GROUPS.  Their slots must not
 * be free yet.  Recounts the records of each group that loses some.
 */
void
key_directory_remove_records(IndexFile *file, GroupId id, const IdBitmap *record_ids)
{
	KeyCursor cursor;
	const KeyEntry *entry;

	key_cursor_open(&cursor, KEY_ENTRY_RECORDS, Max(id, ALL_GROUPS + 1),
					id == ALL_GROUPS ? PG_UINT64_MAX : id);
	for (entry = key_cursor_get_next(file, &cursor); entry != NULL;)
	{
		GroupId group_id = entry->hash;
		double kept_count = 0;
		bool has_removed = false;

		for (; entry != NULL && entry->hash == group_id; entry = key_cursor_get_next(file, &cursor))
		{
			uint64 bits = entry->number <= record_ids->limit / ENTRY_MEMBERS
							  ? record_ids->words[entry->number]
							  : 0;

			has_removed |= (entry->bits & bits) != 0;
			kept_count += pg_popcount64(entry->bits & ~bits);
			remove_members(file, entry, bits);
		}
		if (has_removed)
			key_directory_set_node_count(file, group_id, kept_count);
	}
}

/* Returns the heap TID that a member of KEY_ENTRY_NAN_ROWS or KEY_ENTRY_NULL_ROWS represents. */
ItemPointerData
member_get_tid(const IndexFile *file, uint64 member)
{
	ItemPointerData heap_tid;

	if (member >> 16 > MaxBlockNumber || (OffsetNumber) member == InvalidOffsetNumber)
		file_report_corruption(file, file->key_root_block,
							   "key directory has the invalid heap TID " UINT64_FORMAT, member);
	ItemPointerSet(&heap_tid, (BlockNumber) (member >> 16), (OffsetNumber) member);
	return heap_tid;
}

static uint64
find_dead_rows(const IndexFile *file, const KeyEntry *entry, const BulkDeleteState *bulk_delete)
{
	uint64 dead_bits = 0;

	for (uint64 bits = entry->bits; bits != 0; bits &= bits - 1)
	{
		int bit = pg_rightmost_one_pos64(bits);
		ItemPointerData heap_tid = member_get_tid(file, entry->number * ENTRY_MEMBERS + bit);

		dead_bits |= (uint64) bulk_delete->is_dead(&heap_tid, bulk_delete->callback_state) << bit;
	}
	return dead_bits;
}

/*
 * Removes the dead rows from every group's NaN and NULL rows.  The special postings have the same
 * rows, and count them.  CREATE INDEX CONCURRENTLY accepts that it sees those rows twice.
 */
void
key_directory_vacuum_special_rows(IndexFile *file, const BulkDeleteState *bulk_delete)
{
	KeyCursor cursor;

	for (KeyEntryKind kind = KEY_ENTRY_NAN_ROWS; kind <= KEY_ENTRY_NULL_ROWS; kind++)
	{
		key_cursor_open(&cursor, kind, ALL_GROUPS + 1, PG_UINT64_MAX);
		for (const KeyEntry *entry; (entry = key_cursor_get_next(file, &cursor)) != NULL;)
			remove_members(file, entry, find_dead_rows(file, entry, bulk_delete));
	}
}

void
member_cursor_open(MemberCursor *cursor, KeyEntryKind kind, GroupId id)
{
	cursor->remaining_bits = 0;
	key_cursor_open(&cursor->entries, kind, id, id);
}

/* Sets *member, or returns false after the last. */
bool
member_cursor_get_next(IndexFile *file, MemberCursor *cursor, uint64 *member)
{
	while (cursor->remaining_bits == 0)
	{
		const KeyEntry *entry = key_cursor_get_next(file, &cursor->entries);

		if (entry == NULL)
			return false;
		cursor->first_member = entry->number * ENTRY_MEMBERS;
		cursor->remaining_bits = entry->bits;
	}
	*member = cursor->first_member + pg_rightmost_one_pos64(cursor->remaining_bits);
	cursor->remaining_bits &= cursor->remaining_bits - 1;
	return true;
}

/* Returns the next member of KEY_ENTRY_RECORDS, or 0 after the last. */
uint32
member_cursor_get_next_record(IndexFile *file, MemberCursor *cursor)
{
	uint64 member;

	if (!member_cursor_get_next(file, cursor, &member))
		return 0;
	if (member == 0 || member > PG_UINT32_MAX)
		file_report_corruption(file, file->key_root_block,
							   "key directory has the invalid record ID " UINT64_FORMAT, member);
	return (uint32) member;
}
