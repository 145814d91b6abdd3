/*
 * engine.h
 *		The engine of linf_subset.
 */
#ifndef VSEARCH_ENGINE_LINF_ENGINE_H
#define VSEARCH_ENGINE_LINF_ENGINE_H

#include "engine/column/engine.h"
#include "engine/linf/embed.h"

/* The index stores no whole vectors, so the limit is far above MAX_DIMENSIONS. */
#define MAX_LINF_DIMENSIONS 10000000

extern const IndexEngine linf_engine;
extern const IndexMethod linf_subset_method;

extern IndexBuilder *linf_create_builder(OpenIndex *open_index);
extern size_t linf_get_min_build_memory(const IndexOptions *options);
extern void linf_run_maintenance(OpenIndex *open_index, RecheckState *recheck);

static_assert(sizeof(LinfOptions) <= ENGINE_OPTIONS_SIZE);

static inline const LinfOptions *
linf_get_options(const IndexOptions *options)
{
	Assert(options->engine == &linf_engine);
	return (const LinfOptions *) options->engine_options;
}

#endif
