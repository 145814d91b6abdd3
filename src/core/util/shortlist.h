/*
 * shortlist.h
 *		Keeps the entries of a stream that have the smallest scores, in no particular order.
 */
#ifndef VSEARCH_CORE_UTIL_SHORTLIST_H
#define VSEARCH_CORE_UTIL_SHORTLIST_H

#include <assert.h>

#include "core/util/containers.h"

typedef struct Shortlist
{
	KeyArray keys;	  /* holds fewer than 2 * limit keys between calls */
	size_t limit;	  /* number of keys that shortlist_trim() keeps */
	double max_score; /* an entry with a greater score would be trimmed, so callers may skip it */
} Shortlist;

extern Shortlist shortlist_create(size_t limit);
extern void shortlist_clear(Shortlist *shortlist);
extern void shortlist_trim(Shortlist *shortlist);

/* Takes amortized constant time, because the list is trimmed only at 2 * limit keys. */
static inline void
shortlist_add(Shortlist *shortlist, double score, uint32_t id)
{
	assert(shortlist->keys.count < shortlist->keys.capacity);
	shortlist->keys.items[shortlist->keys.count++] = key_pack(score, id);
	if (shortlist->keys.count == shortlist->keys.capacity)
		shortlist_trim(shortlist);
}

#endif
