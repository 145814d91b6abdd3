/*
 * extent.h
 *		Reads and writes the blocks of an extent, one per page.
 */
#ifndef VSEARCH_ENGINE_COLUMN_EXTENT_H
#define VSEARCH_ENGINE_COLUMN_EXTENT_H

#include "core/column/segment.h"
#include "engine/column/format.h"

/* Its read_blocks() fails if a page's generation differs from the extent's. */
typedef struct ExtentReader
{
	SegmentReader base;
	IndexFile *file;
	Extent extent;
} ExtentReader;

extern ExtentReader extent_create_reader(IndexFile *file, Extent extent);
extern void extent_write_blocks(IndexFile *file, Extent extent, int first, const void *data,
								size_t size);
extern void extent_update_blocks(IndexFile *file, Extent extent, int first, const void *data,
								 size_t size);

#endif
