/*
 * build.h
 *		What the batch and incremental builders of a graph share.
 */
#ifndef VSEARCH_ENGINE_GRAPH_BUILD_H
#define VSEARCH_ENGINE_GRAPH_BUILD_H

#include "core/graph/build/node_loader.h"
#include "engine/graph/engine.h"

extern NodeLoader *graph_create_page_loader(GraphStore *store);
extern IndexBuilder *graph_create_incremental_builder(OpenIndex *open_index);

#endif
