/*
 * options.c
 *		The reloptions of hnsw_ps and vamana_ps.
 *
 * This file is the whole difference between the two methods.
 */
#include "postgres.h"

#include "engine/graph/engine.h"

/*
 * The distance ratio for pruning that the Vamana paper recommends.  hnsw_ps has no alpha option,
 * but uses this value to rank the pruned candidates that fill its unused edge slots.
 */
constexpr double DEFAULT_ALPHA = 1.2;

/*
 * The default maximum degree at 16 bits is pgvector's.  Narrower codes are chosen to save space,
 * and at equal size, fewer edges with longer sketches need fewer reads on text embeddings.  Nodes
 * that also store their vectors would save little, and keep the degree of 16 bits.
 */
constexpr int DEFAULT_16_BIT_DEGREE = 32;
constexpr int DEFAULT_8_BIT_DEGREE = 24;
constexpr int DEFAULT_4_BIT_DEGREE = 16;

/*
 * Edges hold bit strings of up to 1,024 bits.  Above 768, only this many leave two nodes per page.
 */
constexpr int LONG_SIGNATURE_DEGREE = 24;
constexpr int MAX_SHORT_SIGNATURE_WORDS = 12;

/*
 * Up to these dimensions, codes have 16 bits by default.  They are then under a third of a node,
 * so narrower ones would not repay their rechecks.
 */
constexpr int MAX_16_BIT_DEFAULT_DIMS = 256;

/* In candidates.  It is pgvector's default. */
constexpr int DEFAULT_EF_CONSTRUCTION = 64;

/* The ef that a graph search needs rises steeply above this recall. */
constexpr double DEFAULT_TARGET_RECALL = 0.95;

typedef struct GraphRelOptions
{
	int32 vl_len_;
	int m;	  /* 0 for the default, which depends on bits */
	int bits; /* 0 for the default, which depends on the dimensions */
	int ef_construction;
	int ef_search;
	int build;
	int query_calibration;
	double target_recall;
	double alpha; /* 0 if the method has no such option */
} GraphRelOptions;

typedef struct GraphVariant
{
	int edges_per_m;
	bool is_layered;
	bool has_alpha;
	relopt_kind kind; /* set by register_options() */
} GraphVariant;

static GraphVariant hnsw_ps = {.edges_per_m = 2, .is_layered = true};
static GraphVariant vamana_ps = {.edges_per_m = 1, .has_alpha = true};

int
graph_get_default_code_bits(Metric metric, int dims)
{
	if (metric_get_descriptor(metric)->vector_kind == VECTOR_KIND_DENSE)
		return dims <= MAX_16_BIT_DEFAULT_DIMS ? MAX_CODE_BITS : 8;

	/* The code of a bit string or a sparse vector only guides the search. */
	if (dims <= KERNEL_BLOCK_SIZE)
		return MAX_CODE_BITS;
	return dims <= MAX_16_BIT_DEFAULT_DIMS ? 8 : MIN_CODE_BITS;
}

int
graph_get_default_degree(Metric metric, int dims, int code_bits)
{
	if (metric_get_descriptor(metric)->vector_kind == VECTOR_KIND_BITS &&
		bits_count_words(dims) > MAX_SHORT_SIGNATURE_WORDS &&
		bits_count_words(dims) <= MAX_SIGNATURE_WORDS)
		return LONG_SIGNATURE_DEGREE;
	if (code_bits == MAX_CODE_BITS || metric_is_projected(metric))
		return DEFAULT_16_BIT_DEGREE;
	return code_bits == MIN_CODE_BITS ? DEFAULT_4_BIT_DEGREE : DEFAULT_8_BIT_DEGREE;
}

/*
 * Replaces the default bits of options by those of meta, and its default m by the one for its bits.
 */
void
graph_resolve_defaults(IndexOptions *options, const IndexMetadata *meta)
{
	GraphOptions *values = (GraphOptions *) options->engine_options;

	Assert(options->engine == &graph_engine);
	if (values->code_bits == 0)
		values->code_bits = (int) meta->code_bits;
	if (values->m == 0)
		values->m = graph_get_default_degree(meta->metric, (int) meta->dims, values->code_bits) /
					values->edges_per_m;
}

static void
register_options(GraphVariant *variant)
{
	static relopt_enum_elt_def build_methods[] = {
		{"batch", BUILD_BATCH}, {"incremental", BUILD_INCREMENTAL}, {NULL}};
	static relopt_enum_elt_def code_widths[] = {{"4", 4}, {"8", 8}, {"16", 16}, {NULL}};

	variant->kind = add_reloption_kind();
	add_int_reloption(variant->kind, "m", "Determines the maximum number of edges per node", 0,
					  MIN_DEGREE / variant->edges_per_m, MAX_DEGREE / variant->edges_per_m,
					  AccessExclusiveLock);
	add_enum_reloption(variant->kind, "bits", "Bits per dimension of each node's vector",
					   code_widths, 0, "Valid values are 4, 8 and 16.", AccessExclusiveLock);
	add_int_reloption(variant->kind, "ef_construction",
					  "Size of the candidate list for a new node's neighbors",
					  DEFAULT_EF_CONSTRUCTION, MIN_EF_CONSTRUCTION, MAX_EF_CONSTRUCTION,
					  ShareUpdateExclusiveLock);
	add_int_reloption(variant->kind, "ef_search",
					  "Initial size of a search's candidate list, or 0 to use target_recall", 0, 0,
					  MAX_EF_SEARCH, ShareUpdateExclusiveLock);
	options_add_target_recall(variant->kind, DEFAULT_TARGET_RECALL);
	options_add_query_calibration(variant->kind);

	/* All processes of a concurrent build read this option, and must see the same value. */
	add_enum_reloption(variant->kind, "build", "Algorithm with which CREATE INDEX builds the graph",
					   build_methods, BUILD_BATCH,
					   "Valid values are \"batch\" and \"incremental\".", AccessExclusiveLock);
	if (variant->has_alpha)
		add_real_reloption(variant->kind, "alpha",
						   "Factor by which a neighbor must be nearer to prune a candidate",
						   DEFAULT_ALPHA, 1, 10, ShareUpdateExclusiveLock);
}

static bytea *
parse_options(const GraphVariant *variant, Datum reloptions, bool validate)
{
	static const relopt_parse_elt table[] = {
		{"m", RELOPT_TYPE_INT, offsetof(GraphRelOptions, m)},
		{"bits", RELOPT_TYPE_ENUM, offsetof(GraphRelOptions, bits)},
		{"ef_construction", RELOPT_TYPE_INT, offsetof(GraphRelOptions, ef_construction)},
		{"ef_search", RELOPT_TYPE_INT, offsetof(GraphRelOptions, ef_search)},
		{"build", RELOPT_TYPE_ENUM, offsetof(GraphRelOptions, build)},
		{"target_recall", RELOPT_TYPE_REAL, offsetof(GraphRelOptions, target_recall)},
		{"query_calibration", RELOPT_TYPE_STRING, offsetof(GraphRelOptions, query_calibration)},
		{"alpha", RELOPT_TYPE_REAL, offsetof(GraphRelOptions, alpha)}, /* must be last */
	};

	return build_reloptions(reloptions, validate, variant->kind, sizeof(GraphRelOptions), table,
							lengthof(table) - !variant->has_alpha);
}

static void
read_options(const GraphVariant *variant, const GraphRelOptions *reloptions, IndexOptions *options)
{
	GraphRelOptions values = {.ef_construction = DEFAULT_EF_CONSTRUCTION,
							  .build = BUILD_BATCH,
							  .target_recall = DEFAULT_TARGET_RECALL};

	if (reloptions != NULL)
		values = *reloptions;
	options->search = (SearchParameters){values.ef_search, values.target_recall};
	options->query_calibration = options_get_string(reloptions, values.query_calibration);
	*(GraphOptions *) options->engine_options =
		(GraphOptions){.policy = {.ef_construction = values.ef_construction,
								  .alpha = values.alpha > 0 ? values.alpha : DEFAULT_ALPHA,
								  .keep_pruned = variant->is_layered,
								  .is_layered = variant->is_layered},
					   .m = values.m,
					   .edges_per_m = variant->edges_per_m,
					   .code_bits = values.bits,
					   .build_method = values.build};
}

static void
register_hnsw_options(void)
{
	register_options(&hnsw_ps);
}

static bytea *
parse_hnsw_options(Datum reloptions, bool validate)
{
	return parse_options(&hnsw_ps, reloptions, validate);
}

static void
read_hnsw_options(const void *reloptions, IndexOptions *options)
{
	read_options(&hnsw_ps, reloptions, options);
}

const IndexMethod hnsw_ps_method = {&graph_engine, register_hnsw_options, parse_hnsw_options,
									read_hnsw_options};

static void
register_vamana_options(void)
{
	register_options(&vamana_ps);
}

static bytea *
parse_vamana_options(Datum reloptions, bool validate)
{
	return parse_options(&vamana_ps, reloptions, validate);
}

static void
read_vamana_options(const void *reloptions, IndexOptions *options)
{
	read_options(&vamana_ps, reloptions, options);
}

const IndexMethod vamana_ps_method = {&graph_engine, register_vamana_options, parse_vamana_options,
									  read_vamana_options};
