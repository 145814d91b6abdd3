/*
 * phase.h
 *		The phases of a candidate source.
 */
#ifndef VSEARCH_SCAN_PHASE_H
#define VSEARCH_SCAN_PHASE_H

#include "core/vector/transform.h"

typedef enum ScanPhase
{
	SCAN_PHASE_SEARCH,
	SCAN_PHASE_FULL_SCAN, /* score every entry of the index */
	SCAN_PHASE_UNORDERED, /* every distance is NaN or NULL, so any order is valid */
	SCAN_PHASE_DONE
} ScanPhase;

/*
 * Transforms query, which may be NULL, and returns the initial phase.  That is a full scan if the
 * query's norm is so extreme that the operator's value has no bound.
 */
static inline ScanPhase
scan_prepare_query(const VectorTransform *transform, const float *query,
				   TransformedQuery *transformed_query)
{
	VectorClass class;

	if (query == NULL)
		return SCAN_PHASE_UNORDERED;
	transformed_query->vector.direction = palloc(transform->padded_dims * sizeof(float));
	class = transform_query(transform, query, transformed_query);
	return class == VECTOR_NORMAL			   ? SCAN_PHASE_SEARCH
		   : class == VECTOR_NORM_OUT_OF_RANGE ? SCAN_PHASE_FULL_SCAN
											   : SCAN_PHASE_UNORDERED;
}

#endif
