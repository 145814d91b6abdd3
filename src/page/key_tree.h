/*
 * key_tree.h
 *		The B-link tree that stores the key directory of an index with key columns.
 *
 * These functions lock the tree's pages, so the caller must have no page locked.
 */
#ifndef VSEARCH_PAGE_KEY_TREE_H
#define VSEARCH_PAGE_KEY_TREE_H

#include "page/page.h"

/*
 * Modifies a copy of an entry, whose payload is zero if the tree does not have it.  Returns false
 * if the tree must not have the entry afterwards.  May be called several times for one update.
 */
typedef bool (*KeyEntryUpdater)(void *arg, KeyEntry *entry);

/* Iterates over a range of entries in order.  It holds a copy of one leaf, and no pin or lock. */
typedef struct KeyCursor
{
	KeyEntry start; /* of the part of the range that has not been copied */
	KeyEntry last;	/* the range includes it */
	bool is_at_last_leaf;
	int entry_count;
	int next_index;
	KeyEntry entries[KEY_PAGE_CAPACITY];
} KeyCursor;

extern void key_tree_create_root(Relation index, ForkNumber fork);
extern bool key_tree_find_entry(IndexFile *file, KeyEntry *entry);
extern void key_tree_update_entry(IndexFile *file, KeyEntry target, KeyEntryUpdater update,
								  void *arg);

extern void key_cursor_open(KeyCursor *cursor, KeyEntryKind kind, uint64 min_hash, uint64 max_hash);
extern const KeyEntry *key_cursor_get_next(IndexFile *file, KeyCursor *cursor);

#endif
