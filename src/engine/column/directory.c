/*
 * directory.c
 *		Reads and replaces the directory, and allocates extents.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/lmgr.h"

#include "core/util/host.h"
#include "core/util/memory.h"
#include "engine/column/directory.h"

/*
 * Writers could replace segments as fast as a reader visits them, so a reader falls back to a full
 * scan after this many attempts.
 */
constexpr int MAX_TRAVERSAL_ATTEMPTS = 4;

/*
 * A group keeps up to this many free pages per page of its segments.  Merges free about as many
 * pages as they fill, and a growing group uses them again.
 */
constexpr uint64 MAX_FREE_PAGE_RATIO = 2;

/* With key columns, each large group has its own root, and the index's root is the extent pool. */
static BlockNumber
get_root_block(const IndexFile *file)
{
	return file->group.entry.root_id != 0 ? file->group.entry.root_id : COLUMN_ROOT_BLOCK;
}

/*
 * Lock the root page in mode and return its validated contents, which the caller may read until it
 * releases *buffer.  No other page may be locked while the root is.
 */
ColumnRoot *
directory_lock_root(IndexFile *file, int mode, Buffer *buffer)
{
	ColumnRoot *root;

	*buffer = page_lock_block(file, get_root_block(file), mode);
	root = page_get_contents(file, *buffer, PAGE_COLUMN_ROOT);
	if (root->pending_count > PENDING_LIST_CAPACITY)
		file_report_corruption(file, get_root_block(file),
							   "pending list length %u exceeds capacity %d", root->pending_count,
							   PENDING_LIST_CAPACITY);
	if (root->directory.item_count * sizeof(Extent) >
		(size_t) root->directory.page_count * SEGMENT_BLOCK_SIZE)
		file_report_corruption(file, get_root_block(file),
							   "directory of %u entries does not fit in its %u pages",
							   root->directory.item_count, root->directory.page_count);
	return root;
}

static void
check_extent(IndexFile *file, Extent extent)
{
	if (extent.first_block <= COLUMN_ROOT_BLOCK || extent.first_block >= MAX_INDEX_BLOCKS ||
		extent.page_count == 0 || extent.page_count >= MAX_INDEX_BLOCKS ||
		extent.dead_count > extent.item_count)
		file_report_corruption(
			file, get_root_block(file),
			"invalid extent: first block %u, page count %u, item count %u, dead count %u",
			extent.first_block, extent.page_count, extent.item_count, extent.dead_count);
	file_check_block_exists(file, extent.first_block + extent.page_count - 1);
}

/* Copy the root, and then the entries.  Return false if their extent has been overwritten. */
static bool
try_read_directory(SegmentDirectory *directory)
{
	Buffer buffer;
	const ColumnRoot *root = directory_lock_root(directory->file, BUFFER_LOCK_SHARE, &buffer);
	ExtentReader reader = extent_create_reader(directory->file, root->directory);

	memcpy(&directory->root, root,
		   offsetof(ColumnRoot, pending_ids) + root->pending_count * sizeof(uint32));
	UnlockReleaseBuffer(buffer);
	if (reader.extent.generation == 0)
		return true;
	check_extent(directory->file, reader.extent);
	directory->extent_count = (int) reader.extent.item_count;
	directory->extents = array_reserve(directory->extents, &directory->extent_capacity,
									   directory->extent_count, sizeof(Extent));
	return segment_read_bytes(&reader.base, 0, directory->extents,
							  directory->extent_count * sizeof(Extent));
}

/* Return a validated copy of the current directory.  Does not need the directory lock. */
SegmentDirectory *
directory_read_copy(IndexFile *file)
{
	SegmentDirectory *directory = palloc(sizeof(SegmentDirectory));

	directory->file = file;
	directory->is_locked = false;
	directory->extent_count = 0;
	directory->extent_capacity = 0;
	directory->extents = palloc(0);
	directory->pending_free = NIL;
	directory->change_count = 0;
	while (!try_read_directory(directory))
		directory_check_replaced(directory, directory->root.directory);
	for (int i = 0; i < directory->extent_count; i++)
		check_extent(file, directory->extents[i]);
	return directory;
}

void
directory_free_copy(SegmentDirectory *directory)
{
	list_free_deep(directory->pending_free);
	pfree(directory->extents);
	pfree(directory);
}

/* Rows count as live until VACUUM removes them. */
double
directory_count_live_rows(const SegmentDirectory *directory)
{
	double row_count = directory->root.pending_count;

	for (int i = 0; i < directory->extent_count; i++)
		row_count += directory->extents[i].item_count - directory->extents[i].dead_count;
	return row_count;
}

/*
 * Report corruption unless the directory has been replaced since the copy was made, which is the
 * only valid reason for an extent to be unreadable.  Takes a share lock on the root.
 */
void
directory_check_replaced(const SegmentDirectory *directory, Extent unreadable)
{
	Buffer buffer;

	if (directory_lock_root(directory->file, BUFFER_LOCK_SHARE, &buffer)->directory.generation ==
		directory->root.directory.generation)
		file_report_corruption(
			directory->file, unreadable.first_block,
			"extent of generation %u has a page of another generation or with invalid contents",
			unreadable.generation);
	UnlockReleaseBuffer(buffer);
}

/* Visit the newest segments first, because they are the most likely to be replaced. */
static bool
visit_segments(const SegmentDirectory *directory, SegmentVisitor visit, void *arg)
{
	for (int i = directory->extent_count - 1; i >= 0; i--)
	{
		ExtentReader reader = extent_create_reader(directory->file, directory->extents[i]);

		if (reader.extent.generation != 0 && !visit(arg, &reader))
		{
			directory_check_replaced(directory, reader.extent);
			return false;
		}
	}
	return true;
}

/*
 * Call begin for a copy of the directory and then visit for each of its segments, and start again
 * if a segment was replaced meanwhile.  Return the copy that was visited completely, or NULL after
 * MAX_TRAVERSAL_ATTEMPTS.  Does not take the directory lock.
 */
SegmentDirectory *
directory_visit_segments(IndexFile *file, DirectoryVisitor begin, SegmentVisitor visit, void *arg)
{
	for (int attempt = 0; attempt < MAX_TRAVERSAL_ATTEMPTS; attempt++)
	{
		SegmentDirectory *directory = directory_read_copy(file);

		host_wait_at_injection_point("directory_read");
		begin(arg, directory);
		if (visit_segments(directory, visit, arg))
			return directory;
		directory_free_copy(directory);
	}
	return NULL;
}

/*
 * Take the directory lock, and return a copy of the directory that may be modified.  If wait is
 * false and another backend holds the lock, return NULL.  The caller holds no page lock.
 */
SegmentDirectory *
directory_acquire_lock(IndexFile *file, bool wait)
{
	SegmentDirectory *directory;

	if (file_is_building(file))
		parallel_build_acquire_lock(file->build);
	else if (wait)
		LockPage(file->index, get_root_block(file), ExclusiveLock);
	else if (!ConditionalLockPage(file->index, get_root_block(file), ExclusiveLock))
		return NULL;
	directory = directory_read_copy(file);
	directory->is_locked = true;
	return directory;
}

/* Release the directory lock and free the copy.  All changes must have been committed. */
void
directory_release_lock(SegmentDirectory *directory)
{
	Assert(directory->is_locked);
	Assert(directory->change_count == 0 && directory->pending_free == NIL);
	if (file_is_building(directory->file))
		parallel_build_release_lock(directory->file->build);
	else
		UnlockPage(directory->file->index, get_root_block(directory->file), ExclusiveLock);
	directory_free_copy(directory);
}

/* Add an entry.  A segment must be completely written before the next commit. */
void
directory_append_extent(SegmentDirectory *directory, Extent extent)
{
	Assert(directory->is_locked);
	directory->extents = array_reserve(directory->extents, &directory->extent_capacity,
									   directory->extent_count + 1, sizeof(Extent));
	directory->extents[directory->extent_count++] = extent;
}

static Extent
delete_entry(SegmentDirectory *directory, int index)
{
	Extent extent = directory->extents[index];

	Assert(index >= 0 && index < directory->extent_count);
	memmove(&directory->extents[index], &directory->extents[index + 1],
			(--directory->extent_count - index) * sizeof(Extent));
	return extent;
}

/* Return the index of the smallest free extent of page_count to twice as many pages, or -1. */
static int
find_free_extent(const SegmentDirectory *directory, uint32 page_count)
{
	int best_index = -1;

	for (int i = 0; i < directory->extent_count; i++)
	{
		const Extent *other = &directory->extents[i];

		if (other->generation == 0 && other->page_count >= page_count &&
			other->page_count <= 2 * page_count &&
			(best_index < 0 || other->page_count < directory->extents[best_index].page_count))
			best_index = i;
	}
	return best_index;
}

/* Return a copy of file in which the directory functions access the extent pool. */
static IndexFile
select_pool(const IndexFile *file)
{
	IndexFile pool_file = *file;

	pool_file.group = (KeyGroup){};
	return pool_file;
}

/*
 * Replace *extent by a free one of a similar size from the pool, and return true.  A reader may
 * still expect an earlier owner's generation on its pages, so directory continues after those.
 */
static bool
try_take_pooled_extent(SegmentDirectory *directory, Extent *extent)
{
	IndexFile pool_file = select_pool(directory->file);
	SegmentDirectory *pool;
	int index;

	if (get_root_block(directory->file) == COLUMN_ROOT_BLOCK || file_is_building(directory->file))
		return false;
	pool = directory_acquire_lock(&pool_file, false);
	if (pool == NULL)
		return false;
	index = find_free_extent(pool, extent->page_count);
	if (index >= 0)
	{
		*extent = delete_entry(pool, index);
		directory_commit_changes(pool, 0);
		directory->root.last_generation =
			Max(directory->root.last_generation, pool->root.last_generation);
	}
	directory_release_lock(pool);
	return index >= 0;
}

/*
 * Return an extent of at least page_count pages with a new generation: a free one of the directory
 * or of the pool, or else new pages.  It is not in the directory until it is appended.
 *
 * Callers request few distinct sizes, so extents are neither split nor coalesced.  New pages that
 * are never committed stay unused until REINDEX.
 */
Extent
directory_allocate_extent(SegmentDirectory *directory, uint32 page_count)
{
	int best_index = find_free_extent(directory, page_count);
	Extent extent = {.page_count = page_count};

	Assert(directory->is_locked);
	Assert(page_count > 0);
	if (best_index >= 0)
		extent = delete_entry(directory, best_index);
	else if (!try_take_pooled_extent(directory, &extent))
	{
		/* Log the last page, which may never be written, so that a standby's file is as long. */
		extent.first_block = file_add_pages(directory->file, (int) page_count);
		page_format_block(directory->file, extent.first_block + page_count - 1, PAGE_EXTENT, 0, 0);
	}

	/* Wrap around to 1, because generation 0 marks a free extent. */
	directory->root.last_generation = directory->root.last_generation % PG_UINT32_MAX + 1;
	extent.generation = directory->root.last_generation;
	return extent;
}

static void
free_after_commit(SegmentDirectory *directory, Extent extent)
{
	Extent *copy = palloc(sizeof(Extent));

	*copy = (Extent){.first_block = extent.first_block, .page_count = extent.page_count};
	directory->pending_free = lappend(directory->pending_free, copy);
}

/*
 * Remove a segment, which decrements the index of each later entry.  Its pages are not reused
 * before the next commit.
 */
void
directory_remove_extent(SegmentDirectory *directory, int index)
{
	Assert(directory->is_locked);
	free_after_commit(directory, delete_entry(directory, index));
}

/*
 * Return the number of pages that a commit would write.  A caller that changes many segments
 * commits once per this many segments or pages, which keeps WAL linear in the segment count.
 */
uint32
directory_count_pages(const SegmentDirectory *directory)
{
	return Max(
		segment_count_blocks((directory->extent_count + list_length(directory->pending_free)) *
							 sizeof(Extent)),
		1);
}

/* Write the entries to a newly allocated extent, and return it. */
static Extent
write_directory(SegmentDirectory *directory)
{
	Extent extent;
	ListCell *cell;

	/* The first commit also allocates a spare extent, so that VACUUM works on a full disk. */
	free_after_commit(directory, directory->root.directory.generation != 0
									 ? directory->root.directory
									 : directory_allocate_extent(directory, 1));
	extent =
		directory_allocate_extent(directory, pg_nextpower2_32(directory_count_pages(directory)));
	foreach (cell, directory->pending_free)
		directory_append_extent(directory, *(Extent *) lfirst(cell));
	list_free_deep(directory->pending_free);
	directory->pending_free = NIL;
	extent.item_count = directory->extent_count;

	/* The extent usually holds the directory before last, which differs in a few entries. */
	extent_update_blocks(directory->file, extent, 0, directory->extents,
						 directory->extent_count * sizeof(Extent));
	return extent;
}

/*
 * Write the directory.  Then, in one WAL record, point the root to it and remove the first
 * flushed_count IDs from the pending list.  Refreshes directory->root, and keeps the lock.
 */
void
directory_commit_changes(SegmentDirectory *directory, int flushed_count)
{
	IndexPageEdit edit = {directory->file};
	Extent extent = write_directory(directory);
	Buffer buffer;
	ColumnRoot *root;

	Assert(directory->is_locked);
	Assert(flushed_count >= 0 && (uint32) flushed_count <= directory->root.pending_count);
	directory_lock_root(directory->file, BUFFER_LOCK_EXCLUSIVE, &buffer);
	root = page_modify_contents(&edit, buffer);
	root->last_generation = directory->root.last_generation;
	root->directory = extent;
	root->pending_count -= flushed_count;
	memmove(root->pending_ids, root->pending_ids + flushed_count,
			root->pending_count * sizeof(uint32));
	directory->root = *root;
	directory->change_count = 0;
	page_finish_edit(&edit);
	UnlockReleaseBuffer(buffer);
}

/* Commit the pool once, so that it has the spare extent that VACUUM needs on a full disk. */
void
directory_initialize_pool(const IndexFile *file)
{
	IndexFile pool_file = select_pool(file);
	SegmentDirectory *pool = directory_acquire_lock(&pool_file, true);

	if (pool->root.directory.generation == 0)
		directory_commit_changes(pool, 0);
	directory_release_lock(pool);
}

/* Return true if the entry at index is free, and is not the spare extent for the next commit. */
static bool
is_surplus_extent(const SegmentDirectory *directory, int index, int spare_index)
{
	return directory->extents[index].generation == 0 && index != spare_index;
}

static int
find_spare_extent(const SegmentDirectory *directory)
{
	return find_free_extent(directory, pg_nextpower2_32(directory_count_pages(directory)));
}

/* Return true if a group's directory has many more free pages than its merges need. */
bool
directory_has_surplus_extents(const SegmentDirectory *directory)
{
	int spare_index = find_spare_extent(directory);
	uint64 free_page_count = 0;
	uint64 used_page_count = 0;

	for (int i = 0; i < directory->extent_count; i++)
		if (is_surplus_extent(directory, i, spare_index))
			free_page_count += directory->extents[i].page_count;
		else if (directory->extents[i].generation != 0)
			used_page_count += directory->extents[i].page_count;
	return free_page_count > MAX_FREE_PAGE_RATIO * used_page_count;
}

/*
 * Move the selected group's free extents to the pool.  The group commits first, so no extent ever
 * has two owners.  The caller holds no directory lock.
 */
void
directory_pool_free_extents(IndexFile *file)
{
	IndexFile pool_file = select_pool(file);
	SegmentDirectory *directory = directory_acquire_lock(file, true);
	Extent *extents = palloc(directory->extent_count * sizeof(Extent));
	int spare_index = find_spare_extent(directory);
	int count = 0;
	uint32 last_generation;
	SegmentDirectory *pool;

	Assert(get_root_block(file) != COLUMN_ROOT_BLOCK);
	for (int i = directory->extent_count - 1; i >= 0; i--)
		if (is_surplus_extent(directory, i, spare_index))
			extents[count++] = delete_entry(directory, i);
	directory_commit_changes(directory, 0);
	last_generation = directory->root.last_generation;
	directory_release_lock(directory);

	pool = directory_acquire_lock(&pool_file, true);
	pool->root.last_generation = Max(pool->root.last_generation, last_generation);
	for (int i = 0; i < count; i++)
		directory_append_extent(pool, extents[i]);
	directory_commit_changes(pool, 0);
	directory_release_lock(pool);
	pfree(extents);
}
