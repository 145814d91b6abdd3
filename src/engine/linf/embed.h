/*
 * embed.h
 *		Builds linf_subset segments from rows whose vectors the caller supplies.
 *
 * Comparing all pairs of rows is slow, so no index lock is held meanwhile.  Outside a build, the
 * caller holds ShareUpdateExclusiveLock on the table, which excludes VACUUM and other builders.
 */
#ifndef VSEARCH_ENGINE_LINF_EMBED_H
#define VSEARCH_ENGINE_LINF_EMBED_H

#include "core/column/linf_embed.h"
#include "engine/column/code_store.h"
#include "engine/column/directory.h"

typedef struct LinfOptions
{
	double distortion;
	int segment_rows;
	int branching; /* or 0, for no tree */
} LinfOptions;

typedef struct SubsetBuilder
{
	ColumnStore *store;
	LinfOptions options;
	PairMatrixProgressCallback report_progress;
	MemoryContext context;
	int segment_capacity; /* in rows: options.segment_rows, if memory allows */

	/* The rows of the next segment. */
	PairMatrix pair_matrix;
	CodeId *code_ids;

	/* Finished segments are buffered until they have as many pages as the directory. */
	List *pending_segments; /* of PendingSegment */
	uint32 pending_page_count;
	uint32 directory_page_count; /* as of the last time that it was locked */
} SubsetBuilder;

extern SubsetBuilder subset_builder_begin(ColumnStore *store, LinfOptions options,
										  PairMatrixProgressCallback report_progress);
extern size_t subset_builder_estimate_memory(LinfOptions options);
extern CodeId *subset_builder_collect_pending(SubsetBuilder *builder, size_t *count);
extern void subset_builder_add_row(SubsetBuilder *builder, CodeId id, const float *vector);
extern void subset_builder_end(SubsetBuilder *builder);

#endif
