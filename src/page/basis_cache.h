/*
 * basis_cache.h
 *		Each backend's copies of the principal bases of the indexes that it uses.
 */
#ifndef VSEARCH_PAGE_BASIS_CACHE_H
#define VSEARCH_PAGE_BASIS_CACHE_H

#include "page/metapage.h"

extern const ReflectionGroup *basis_cache_get_entries(IndexFile *file, const IndexMetadata *meta,
													  size_t size);

#endif
