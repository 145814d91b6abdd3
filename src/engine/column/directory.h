/*
 * directory.h
 *		The list of a column index's segments and free extents.
 *
 * A directory is written in full to an extent of its own, and takes effect when the root points to
 * it.  Changing it requires the directory lock; reading it does not.
 */
#ifndef VSEARCH_ENGINE_COLUMN_DIRECTORY_H
#define VSEARCH_ENGINE_COLUMN_DIRECTORY_H

#include "engine/column/extent.h"

/* A private snapshot of the root and of the directory that it points to. */
typedef struct SegmentDirectory
{
	IndexFile *file;
	bool is_locked; /* returned by directory_acquire_lock() */
	ColumnRoot root;
	int extent_count;
	size_t extent_capacity;
	Extent *extents;	 /* segments, oldest first, and free extents */
	List *pending_free;	 /* of Extent; reusable after the next commit */
	uint32 change_count; /* segments changed since the last commit; maintained by callers */
} SegmentDirectory;

/* Receives the directory at the start of each attempt to visit its segments. */
typedef void (*DirectoryVisitor)(void *arg, const SegmentDirectory *directory);

/* Returns false if the segment was replaced or is corrupt. */
typedef bool (*SegmentVisitor)(void *arg, ExtentReader *reader);

extern ColumnRoot *directory_lock_root(IndexFile *file, int mode, Buffer *buffer);

extern SegmentDirectory *directory_read_copy(IndexFile *file);
extern void directory_free_copy(SegmentDirectory *directory);
extern double directory_count_live_rows(const SegmentDirectory *directory);
extern void directory_check_replaced(const SegmentDirectory *directory, Extent unreadable);
extern SegmentDirectory *directory_visit_segments(IndexFile *file, DirectoryVisitor begin,
												  SegmentVisitor visit, void *arg);

extern SegmentDirectory *directory_acquire_lock(IndexFile *file, bool wait);
extern void directory_release_lock(SegmentDirectory *directory);

extern Extent directory_allocate_extent(SegmentDirectory *directory, uint32 page_count);
extern void directory_append_extent(SegmentDirectory *directory, Extent extent);
extern void directory_remove_extent(SegmentDirectory *directory, int index);
extern void directory_commit_changes(SegmentDirectory *directory, int flushed_count);
extern uint32 directory_count_pages(const SegmentDirectory *directory);

extern void directory_initialize_pool(const IndexFile *file);
extern bool directory_has_surplus_extents(const SegmentDirectory *directory);
extern void directory_pool_free_extents(IndexFile *file);

#endif
