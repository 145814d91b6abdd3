/*
 * basis_cache.c
 *		Keeps a principal basis in the memory of its index's relcache entry.
 *
 * A basis is too large to copy for each query, so it cannot be in rd_amcache, which any lock
 * acquisition may free.  rd_indexcxt lasts for at least as long as the index is open.  A connection
 * may use thousands of partitions, so loading a basis evicts those of indexes that are not open.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "page/basis_cache.h"

/* The cache's limit, in multiples of work_mem.  By default it holds 20 of the largest bases. */
constexpr size_t WORK_MEM_MULTIPLIER = 4;

typedef struct CachedBasis
{
	dlist_node node;
	MemoryContextCallback callback;
	MemoryContext context; /* of this struct; a child of the index's rd_indexcxt */
	Relation index;		   /* outlives its rd_indexcxt */
	uint32 generation;
	size_t size;
	alignas(ReflectionGroup) char entries[FLEXIBLE_ARRAY_MEMBER];
} CachedBasis;

/* The most recently used basis is first. */
static dlist_head cached_bases = DLIST_STATIC_INIT(cached_bases);

static void
unlink_basis(void *arg)
{
	dlist_delete(&((CachedBasis *) arg)->node);
}

/* Evicts the least recently used bases of closed indexes, until added_size more bytes fit. */
static void
evict_bases(size_t added_size)
{
	size_t total_size = added_size;
	dlist_mutable_iter iterator;

	dlist_foreach_modify (iterator, &cached_bases)
	{
		CachedBasis *basis = dlist_container(CachedBasis, node, iterator.cur);

		total_size += basis->size;
		if (total_size > WORK_MEM_MULTIPLIER * work_mem * 1024 &&
			RelationHasReferenceCountZero(basis->index))
			MemoryContextDelete(basis->context);
	}
}

/* An error or a cancellation during the read leaves nothing in the cache. */
static CachedBasis *
load_basis(IndexFile *file, const IndexMetadata *meta, size_t size)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch basis", ALLOCSET_SMALL_SIZES);
	CachedBasis *basis = MemoryContextAlloc(context, offsetof(CachedBasis, entries) + size);

	*basis = (CachedBasis){.callback = {unlink_basis, basis},
						   .context = context,
						   .index = file->index,
						   .generation = meta->generation,
						   .size = size};
	page_read_bytes(file, meta->basis_block, PAGE_CENTER, basis->entries, size);
	evict_bases(size);
	MemoryContextSetParent(context, file->index->rd_indexcxt);
	dlist_push_head(&cached_bases, &basis->node);
	MemoryContextRegisterResetCallback(context, &basis->callback);
	return basis;
}

/* Returns the size bytes of the basis of meta, which are valid until the index is closed. */
const ReflectionGroup *
basis_cache_get_entries(IndexFile *file, const IndexMetadata *meta, size_t size)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &cached_bases)
	{
		CachedBasis *basis = dlist_container(CachedBasis, node, iterator.cur);

		if (basis->index == file->index && basis->generation == meta->generation &&
			basis->size == size)
		{
			dlist_move_head(&cached_bases, &basis->node);
			return (const ReflectionGroup *) basis->entries;
		}
	}
	return (const ReflectionGroup *) load_basis(file, meta, size)->entries;
}
