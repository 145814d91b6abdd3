/*
 * build_sample.h
 *		Samples the live vectors of a table for the center and the basis of a new index.
 */
#ifndef VSEARCH_AM_BUILD_SAMPLE_H
#define VSEARCH_AM_BUILD_SAMPLE_H

#include "nodes/execnodes.h"

#include "core/vector/basis.h"
#include "core/vector/center.h"

typedef struct BuildSample
{
	int dims; /* valid if count is not 0 */
	int count;
	size_t size; /* of all vectors, in bytes */
	const float *vectors[MAX_BASIS_SAMPLE_ROWS];
} BuildSample;

extern bool build_sample_is_full(const BuildSample *sample);
extern BuildSample *build_sample_table(Relation heap, Relation index, IndexInfo *index_info);

#endif
