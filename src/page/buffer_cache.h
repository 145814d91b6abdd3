/*
 * buffer_cache.h
 *		A backend-local cache of the shared buffer in which each block was last found.
 */
#ifndef VSEARCH_PAGE_BUFFER_CACHE_H
#define VSEARCH_PAGE_BUFFER_CACHE_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

extern Buffer buffer_cache_pin_block(Relation relation, BlockNumber block,
									 BufferAccessStrategy strategy);
extern void buffer_cache_prefetch_from_disk(Relation relation, BlockNumber block,
											BlockNumber block_count);
extern void buffer_cache_prefetch_entries(Relation relation, const uint32 *ids, int id_count,
										  int slot_bits);
extern Page buffer_cache_prefetch_descriptor(Relation relation, BlockNumber block);
extern void buffer_cache_prefetch_page(Relation relation, BlockNumber block);
extern void buffer_cache_prefetch_tuple(Buffer buffer, OffsetNumber offset, bool is_whole_tuple);

#endif
