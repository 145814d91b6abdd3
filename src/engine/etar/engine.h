/*
 * engine.h
 *		The engine of etar_scan.
 */
#ifndef VSEARCH_ENGINE_ETAR_ENGINE_H
#define VSEARCH_ENGINE_ETAR_ENGINE_H

#include "engine/column/engine.h"
#include "engine/etar/scan.h"

extern const IndexEngine etar_engine;
extern const IndexMethod etar_scan_method;

extern IndexBuilder *etar_create_builder(OpenIndex *open_index);
extern size_t etar_get_min_build_memory(const IndexOptions *options);

static_assert(sizeof(EtarOptions) <= ENGINE_OPTIONS_SIZE);

static inline const EtarOptions *
etar_get_options(const IndexOptions *options)
{
	Assert(options->engine == &etar_engine);
	return (const EtarOptions *) options->engine_options;
}

#endif
