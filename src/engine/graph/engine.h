/*
 * engine.h
 *		The engine of hnsw_ps and vamana_ps, and its options.
 */
#ifndef VSEARCH_ENGINE_GRAPH_ENGINE_H
#define VSEARCH_ENGINE_GRAPH_ENGINE_H

#include "core/graph/calibrate.h"
#include "engine/graph/store.h"
#include "engine/open_index.h"

/* The range of ef_construction, in candidates.  It is the same as pgvector's. */
#define MIN_EF_CONSTRUCTION 4
#define MAX_EF_CONSTRUCTION 1000

typedef enum BuildMethod
{
	BUILD_BATCH,
	BUILD_INCREMENTAL
} BuildMethod;

typedef struct GraphOptions
{
	GraphPolicy policy;
	int m;			 /* 0 for the default; see graph_resolve_defaults() */
	int edges_per_m; /* the ratio of the maximum degree to m */
	int code_bits;	 /* per dimension; 0 for the default */
	BuildMethod build_method;
} GraphOptions;

extern const IndexEngine graph_engine;
extern const IndexMethod hnsw_ps_method;
extern const IndexMethod vamana_ps_method;

extern double graph_estimate_recheck_count(Metric metric, int code_bits, double k);

/* In options.c. */
extern int graph_get_default_code_bits(Metric metric, int dims);
extern int graph_get_default_degree(Metric metric, int dims, int code_bits);
extern void graph_resolve_defaults(IndexOptions *options, const IndexMetadata *meta);

/* In build.c. */
extern IndexBuilder *graph_create_builder(OpenIndex *open_index);
extern size_t graph_get_min_build_memory(const IndexOptions *options);

/* In group_trial.c. */
extern bool graph_run_group_trial(OpenIndex *open_index, Calibrator *calibrator, TrialNode query);

/* In scan.c. */
extern double graph_choose_ef(const SearchParameters *parameters, const Tuning *tuning, double k);
extern CandidateSource *graph_create_source(OpenIndex *open_index, const float *query,
											SearchParameters parameters);

static_assert(sizeof(GraphOptions) <= ENGINE_OPTIONS_SIZE);

static inline const GraphOptions *
graph_get_options(const IndexOptions *options)
{
	Assert(options->engine == &graph_engine);
	return (const GraphOptions *) options->engine_options;
}

static inline int
options_get_max_degree(const GraphOptions *options)
{
	return options->m * options->edges_per_m;
}

static_assert(sizeof(GraphStore) <= ENGINE_STATE_SIZE);

static inline GraphStore *
graph_get_store(const OpenIndex *open_index)
{
	Assert(open_index->engine == &graph_engine);
	return (GraphStore *) open_index->engine_state;
}

#endif
