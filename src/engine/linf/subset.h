/*
 * subset.h
 *		Reads the subset headers of a linf_subset index's segments.
 */
#ifndef VSEARCH_ENGINE_LINF_SUBSET_H
#define VSEARCH_ENGINE_LINF_SUBSET_H

#include "core/column/linf_search.h"
#include "engine/column/code_store.h"
#include "engine/column/directory.h"
#include "engine/engine.h"

[[nodiscard]] extern bool linf_open_subset_extent(SubsetSegment *subset, const ColumnStore *store,
												  ExtentReader *reader);
[[nodiscard]] extern bool linf_count_extent_subset_blocks(const ColumnStore *store,
														  ExtentReader *reader, int64 *block_count);
extern Bitmapset *linf_get_subset_coordinates(OpenIndex *open_index);

#endif
