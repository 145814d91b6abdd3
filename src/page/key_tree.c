/*
 * key_tree.c
 *		Searches, updates and splits the pages of the key tree.  See README.md.
 *
 * Entries only move to the right, and no page is deleted.  A backend that reaches a page after it
 * was split therefore follows the right link, and needs no lock between pages.  A leaf's entries
 * are unsorted, so that an update logs few bytes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"

#include "page/key_tree.h"

/* With half-full pages, a tree of this height would exceed MAX_INDEX_BLOCKS. */
constexpr int MAX_TREE_HEIGHT = 8;

/* The root's level is not known before it is read. */
constexpr int UNKNOWN_LEVEL = -1;

typedef struct LockedKeyPage
{
	Buffer buffer;
	const KeyPage *page;
} LockedKeyPage;

static inline int
compare_entries(const KeyEntry *left, const KeyEntry *right)
{
	if (left->kind != right->kind)
		return left->kind < right->kind ? -1 : 1;
	if (left->hash != right->hash)
		return left->hash < right->hash ? -1 : 1;
	return (left->number > right->number) - (left->number < right->number);
}

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE KeyEntry
#define ST_COMPARE(a, b) compare_entries(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Appends the root of an empty tree to fork.  The caller logs the main fork. */
void
key_tree_create_root(Relation index, ForkNumber fork)
{
	static const KeyPage empty_root;

	page_create_block(index, fork, PAGE_KEY_TREE, 1, sizeof(empty_root), &empty_root);
}

/* Locks block in mode, and checks that it is a valid page of level, which may be UNKNOWN_LEVEL. */
static LockedKeyPage
lock_key_page(IndexFile *file, BlockNumber block, int level, int mode)
{
	Buffer buffer = page_lock_block(file, block, mode);
	const KeyPage *page = page_get_contents(file, buffer, PAGE_KEY_TREE);

	if (page->level >= MAX_TREE_HEIGHT || (level != UNKNOWN_LEVEL && page->level != level) ||
		page->entry_count > KEY_PAGE_CAPACITY || (page->level > 0 && page->entry_count == 0) ||
		page_get_opaque(BufferGetPage(buffer))->slot_size != sizeof(KeyPage))
		file_report_corruption(file, block, "invalid key tree page: level %u, entry_count %u",
							   page->level, page->entry_count);
	return (LockedKeyPage){buffer, page};
}

/* Returns the index of the child of an inner page that covers target. */
static int
find_child(const KeyPage *page, const KeyEntry *target)
{
	int low = 0;

	for (int high = page->entry_count; high - low > 1;)
	{
		int middle = (low + high) / 2;

		if (compare_entries(&page->entries[middle], target) <= 0)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Returns the leaf that covers target, locked in mode. */
static LockedKeyPage
lock_leaf(IndexFile *file, const KeyEntry *target, int mode)
{
	BlockNumber block = file->key_root_block;
	int level = UNKNOWN_LEVEL;

	Assert(file_has_keys(file));
	for (uint32 step_count = 0; step_count <= file->known_block_count + MAX_TREE_HEIGHT;
		 step_count++)
	{
		int lock_mode = level == 0 ? mode : BUFFER_LOCK_SHARE;
		LockedKeyPage locked = lock_key_page(
			file, block, block == file->key_root_block ? UNKNOWN_LEVEL : level, lock_mode);
		const KeyPage *page = locked.page;

		level = page->level;
		if (page->right_block != 0 && compare_entries(target, &page->high_key) >= 0)
			block = page->right_block;
		else if (level > 0)
		{
			block = page->entries[find_child(page, target)].child_block;
			level--;
		}
		else if (lock_mode == mode)
			return locked;
		UnlockReleaseBuffer(locked.buffer);
		CHECK_FOR_INTERRUPTS();
	}
	file_report_corruption(file, block, "key tree has a cycle");
}

/* Returns the index of target in leaf, or entry_count if it is absent. */
static int
find_in_leaf(const KeyPage *leaf, const KeyEntry *target)
{
	int index = 0;

	while (index < leaf->entry_count && (leaf->entries[index].hash != target->hash ||
										 compare_entries(&leaf->entries[index], target) != 0))
		index++;
	return index;
}

/* Sets the payload of *entry from the tree, or returns false if the tree has no such entry. */
bool
key_tree_find_entry(IndexFile *file, KeyEntry *entry)
{
	LockedKeyPage leaf = lock_leaf(file, entry, BUFFER_LOCK_SHARE);
	int index = find_in_leaf(leaf.page, entry);
	bool is_found = index < leaf.page->entry_count;

	if (is_found)
		*entry = leaf.page->entries[index];
	UnlockReleaseBuffer(leaf.buffer);
	return is_found;
}

/* Appends page_count empty pages, and returns the first block.  No page may be locked. */
static BlockNumber
add_key_pages(IndexFile *file, int page_count)
{
	BlockNumber block = file_add_pages(file, page_count);

	for (int i = 0; i < page_count; i++)
		page_format_block(file, block + i, PAGE_KEY_TREE, 1, sizeof(KeyPage));
	return block;
}

/* Moves the upper half of left to right, which is at right_block.  Returns right's downlink. */
static KeyEntry
move_upper_half(KeyPage *left, KeyPage *right, BlockNumber right_block)
{
	int kept_count = left->entry_count / 2;
	const KeyEntry *first = &left->entries[kept_count];

	Assert(kept_count > 0);
	sort_entries(left->entries, left->entry_count);
	right->level = left->level;
	right->entry_count = left->entry_count - kept_count;
	right->right_block = left->right_block;
	right->high_key = left->high_key;
	memcpy(right->entries, first, right->entry_count * sizeof(KeyEntry));
	left->entry_count = kept_count;
	left->right_block = right_block;
	left->high_key = (KeyEntry){.hash = first->hash,
								.number = first->number,
								.kind = first->kind,
								.child_block = right_block};
	return left->high_key;
}

/* Inserts downlink in order.  parent is not full. */
static void
insert_downlink(KeyPage *parent, KeyEntry downlink)
{
	int index = find_child(parent, &downlink) + 1;

	Assert(parent->entry_count < KEY_PAGE_CAPACITY);
	memmove(&parent->entries[index + 1], &parent->entries[index],
			(parent->entry_count++ - index) * sizeof(KeyEntry));
	parent->entries[index] = downlink;
}

/*
 * Splits block, whose parent is not full, in one WAL record.  The root never moves, so its entries
 * first move to a new child; for the root, parent_block equals block.
 */
static void
split_page(IndexFile *file, BlockNumber parent_block, BlockNumber block)
{
	bool is_root = block == parent_block;
	BlockNumber right_block = add_key_pages(file, 1 + is_root);
	BlockNumber left_block = is_root ? right_block + 1 : block;
	const BlockNumber blocks[] = {parent_block, left_block, right_block};
	LockedKeyPage locked[lengthof(blocks)];
	IndexPageEdit edit = {file};

	for (size_t i = 0; i < lengthof(blocks); i++)
		locked[i] = lock_key_page(file, blocks[i], UNKNOWN_LEVEL, BUFFER_LOCK_EXCLUSIVE);

	/* VACUUM may have emptied a leaf since it was found full. */
	if (locked[is_root ? 0 : 1].page->entry_count >= 2)
	{
		KeyPage *parent = page_modify_contents(&edit, locked[0].buffer);
		KeyPage *left = page_modify_contents(&edit, locked[1].buffer);
		KeyPage *right = page_modify_contents(&edit, locked[2].buffer);

		if (is_root)
		{
			*left = *parent;
			parent->level++;
			parent->entry_count = 1;
			parent->entries[0] = (KeyEntry){.child_block = left_block};
		}
		insert_downlink(parent, move_upper_half(left, right, right_block));
	}
	page_finish_edit(&edit);
	for (size_t i = 0; i < lengthof(blocks); i++)
		UnlockReleaseBuffer(locked[i].buffer);
}

/*
 * If the leaf that covers target is full, splits it or the highest ancestor that must be split
 * before it.  The caller holds the split lock, so inner pages do not change.
 */
static void
split_on_path(IndexFile *file, const KeyEntry *target)
{
	BlockNumber block = file->key_root_block;
	BlockNumber split_block = block;
	BlockNumber parent_block = block;

	for (int level = UNKNOWN_LEVEL;;)
	{
		LockedKeyPage locked = lock_key_page(file, block, level, BUFFER_LOCK_SHARE);
		const KeyPage *page = locked.page;
		bool is_full = page->entry_count == KEY_PAGE_CAPACITY;
		BlockNumber child_block =
			page->level > 0 ? page->entries[find_child(page, target)].child_block : 0;

		if (page->right_block != 0 && compare_entries(target, &page->high_key) >= 0)
			file_report_corruption(file, block, "key tree page has a right sibling with no parent");
		level = page->level;
		UnlockReleaseBuffer(locked.buffer);
		if (level-- == 0)
		{
			if (is_full)
				split_page(file, parent_block, split_block);
			return;
		}
		if (!is_full)
		{
			parent_block = block;
			split_block = child_block;
		}
		block = child_block;
	}
}

/* Calls split_on_path() under the split lock.  A page lock does not exclude a build's workers. */
static void
split_under_lock(IndexFile *file, const KeyEntry *target)
{
	if (file_is_building(file))
		parallel_build_acquire_lock(file->build);
	else
		LockPage(file->index, file->key_root_block, ExclusiveLock);
	split_on_path(file, target);
	if (file_is_building(file))
		parallel_build_release_lock(file->build);
	else
		UnlockPage(file->index, file->key_root_block, ExclusiveLock);
}

static bool
has_same_payload(const KeyEntry *left, const KeyEntry *right)
{
	return left->top_level == right->top_level && left->node_count == right->node_count &&
		   left->bits == right->bits;
}

/* Implements key_tree_update_entry().  Returns false if a new entry does not fit in its leaf. */
static bool
try_update_entry(IndexFile *file, KeyEntry entry, KeyEntryUpdater update, void *arg)
{
	LockedKeyPage leaf = lock_leaf(file, &entry, BUFFER_LOCK_EXCLUSIVE);
	int index = find_in_leaf(leaf.page, &entry);
	bool is_present = index < leaf.page->entry_count;
	IndexPageEdit edit = {file};

	if (is_present)
		entry = leaf.page->entries[index];

	bool is_kept = update(arg, &entry);
	bool has_space = !is_kept || index < KEY_PAGE_CAPACITY;

	if (has_space && (is_kept != is_present ||
					  (is_present && !has_same_payload(&entry, &leaf.page->entries[index]))))
	{
		KeyPage *page = page_modify_contents(&edit, leaf.buffer);

		page->entry_count += is_kept - is_present;
		page->entries[index] = is_kept ? entry : page->entries[page->entry_count];
	}
	page_finish_edit(&edit);
	UnlockReleaseBuffer(leaf.buffer);
	return has_space;
}

/* Applies update atomically to the entry target, whose payload must be zero. */
void
key_tree_update_entry(IndexFile *file, KeyEntry target, KeyEntryUpdater update, void *arg)
{
	Assert(target.bits == 0 && target.node_count == 0 && target.top_level == 0);
	while (!try_update_entry(file, target, update, arg))
		split_under_lock(file, &target);
}

/* Positions cursor before the entries of kind whose hash is from min_hash to max_hash. */
void
key_cursor_open(KeyCursor *cursor, KeyEntryKind kind, uint64 min_hash, uint64 max_hash)
{
	cursor->start = (KeyEntry){.hash = min_hash, .kind = kind};
	cursor->last = (KeyEntry){.hash = max_hash, .number = PG_UINT64_MAX, .kind = kind};
	cursor->is_at_last_leaf = false;
	cursor->entry_count = cursor->next_index = 0;
}

/* Copies the range's entries from the next leaf.  Its high key exceeds start, so start advances. */
static void
copy_next_leaf(IndexFile *file, KeyCursor *cursor)
{
	LockedKeyPage locked = lock_leaf(file, &cursor->start, BUFFER_LOCK_SHARE);
	const KeyPage *leaf = locked.page;

	cursor->entry_count = cursor->next_index = 0;
	for (int i = 0; i < leaf->entry_count; i++)
		if (compare_entries(&leaf->entries[i], &cursor->start) >= 0 &&
			compare_entries(&leaf->entries[i], &cursor->last) <= 0)
			cursor->entries[cursor->entry_count++] = leaf->entries[i];
	cursor->start = leaf->high_key;
	cursor->is_at_last_leaf =
		leaf->right_block == 0 || compare_entries(&leaf->high_key, &cursor->last) > 0;
	UnlockReleaseBuffer(locked.buffer);
	sort_entries(cursor->entries, cursor->entry_count);
}

/*
 * Returns the next entry, which is valid until the next call, or NULL after the last.  An entry
 * that exists during the whole iteration is returned exactly once.
 */
const KeyEntry *
key_cursor_get_next(IndexFile *file, KeyCursor *cursor)
{
	while (cursor->next_index == cursor->entry_count)
	{
		if (cursor->is_at_last_leaf)
			return NULL;
		file_check_interrupts(file);
		copy_next_leaf(file, cursor);
	}
	return &cursor->entries[cursor->next_index++];
}
