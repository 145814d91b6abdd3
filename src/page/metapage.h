/*
 * metapage.h
 *		The in-memory form of the metapage, and access to it and to the center vector.
 */
#ifndef VSEARCH_PAGE_METAPAGE_H
#define VSEARCH_PAGE_METAPAGE_H

#include "core/tuning/calibration.h"
#include "core/vector/transform.h"
#include "page/page.h"

/* Record layouts derive from these fields, and never from options, which ALTER INDEX can change. */
typedef struct IndexMetadata
{
	EngineKind engine;
	Metric metric;

	/* Until dims is set, max_degree and code_bits may be 0, which selects their defaults. */
	uint32 max_degree;	/* of a graph; may be reduced when dims is set, so that nodes fill pages */
	uint32 column_bits; /* per value in a column */
	uint32 code_bits;	/* per dimension of a graph node's code */

	/* Zero until the first vector is inserted, and constant from then on. */
	uint32 dims;
	uint32 sketch_words;
	BlockNumber center_block;
	uint32 reflection_count; /* of a graph's principal basis */
	BlockNumber basis_block;
	uint32 generation; /* random; distinguishes this center from one before a truncation */

	IndexEntryPoint entry;

	Tuning tuning; /* changed only by meta_update_calibration() */

	/* With key columns, tuning is for groups of this size, or for any if it is 0. */
	float calibrated_group_size;
} IndexMetadata;

/* The engine-independent state on which an engine's store is opened. */
typedef struct IndexStorage
{
	IndexFile file;
	IndexMetadata meta; /* as of opening */

	/* Only metric and dims are set if meta.dims is 0, or if the engine stores no center. */
	VectorTransform transform;
} IndexStorage;

/* Runs with the metapage locked exclusively.  histories has RHO_LEVEL_COUNT elements. */
typedef void (*MetaUpdateCallback)(void *arg, Tuning *tuning, CalibrationHistory *histories);

/* These functions lock the metapage, so the caller must have no page locked. */
extern void meta_create_index(Relation index, ForkNumber fork, IndexMetadata meta);
extern IndexMetadata meta_read_metadata(IndexFile *file);
extern float *meta_read_center(IndexFile *file, const IndexMetadata *meta);
extern void meta_set_dimensions(IndexFile *file, const IndexMetadata *proposed, const float *center,
								const PrincipalBasis *basis);
extern bool meta_compare_and_swap_entry(IndexFile *file, IndexEntryPoint expected,
										IndexEntryPoint entry);
extern void meta_read_calibration(IndexFile *file, CalibrationHistory *histories);
extern void meta_update_calibration(IndexFile *file, MetaUpdateCallback update, void *arg);

/* Raises index_corrupted unless the metapage's field has a value from min to max. */
static inline void
meta_check_range(const IndexFile *file, const char *field, uint32 value, uint32 min, uint32 max)
{
	if (value < min || value > max)
		file_report_corruption(file, META_BLOCK, "invalid %s %u, valid range is %u to %u", field,
							   value, min, max);
}

#endif
