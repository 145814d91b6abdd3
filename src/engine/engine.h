/*
 * engine.h
 *		The interface between the index callbacks and the engines.
 *
 * An engine implements one index structure.  An index method is an engine with a set of
 * reloptions: hnsw_ps and vamana_ps are two methods of the graph engine.
 */
#ifndef VSEARCH_ENGINE_ENGINE_H
#define VSEARCH_ENGINE_ENGINE_H

#include "access/amapi.h"
#include "access/reloptions.h"

#include "core/tuning/calibration.h"
#include "page/metapage.h"
#include "page/verify.h"
#include "scan/parameters.h"
#include "scan/reorder.h"
#include "types/datum.h"

/*
 * The planner cost of reading one index record, in calls of the distance operator.  It is a
 * CPU cost, because the planner also treats the detoasting that it replaces as one.
 */
#define OPERATOR_CALLS_PER_READ 40

/* The same for one record of a full scan, which is scored and sorted. */
#define OPERATOR_CALLS_PER_SCANNED_NODE 25

/* The upper limit of ef_search and rerank, in candidates.  It bounds a search's initial memory. */
#define MAX_EF_SEARCH 100000

/* The dimension limit of the engines that store whole vectors.  It is that of pgvector's types. */
#define MAX_DIMENSIONS 16000

/* The bytes reserved for an engine's options.  Each engine asserts that its struct fits. */
constexpr size_t ENGINE_OPTIONS_SIZE = 64;

typedef struct IndexEngine IndexEngine;
typedef struct OpenIndex OpenIndex;

/* The reloptions of an index, combined with the settings that override them. */
typedef struct IndexOptions
{
	const IndexEngine *engine;
	SearchParameters search;
	const char *query_calibration; /* may be NULL; valid only until the next lock is taken */
	alignas(MAXIMUM_ALIGNOF) char engine_options[ENGINE_OPTIONS_SIZE]; /* opaque */
} IndexOptions;

/* One process's part of a build.  It is created once the index has dimensions. */
typedef struct IndexBuilder IndexBuilder;
struct IndexBuilder
{
	int64 row_count;			 /* rows seen so far by all processes, including NULL vectors */
	double trial_reads_per_node; /* the read budget of calibration, per node built */

	void (*add_row)(IndexBuilder *builder, Vector vector, ItemPointer heap_tid);

	/* Collective, and called after a barrier.  Return the node count of the whole index. */
	int64 (*finish_build)(IndexBuilder *builder);
};

/* The expected work of a search for k neighbors, under the current options and calibration. */
typedef struct SearchEstimate
{
	double ef;					/* NaN if the engine has no such parameter */
	double operator_calls;		/* the cost, in calls of the distance operator */
	double recheck_count;		/* additional distances computed from heap rows */
	bool rechecks_only_results; /* a row that a filter rejects is not rechecked */
	double calls_per_node;		/* by which operator_calls grows with each node of the index */
} SearchEstimate;

/* An engine's contribution to the vsearch_indexes view. */
typedef struct IndexStatus
{
	double required_bytes; /* the size after a rebuild; 0 until the index has dimensions */
	const char *advice;	   /* may be NULL */
} IndexStatus;

/* The random slots that sample_code tries, which finds a live one unless most slots are free. */
constexpr int MAX_SAMPLE_ATTEMPTS = 16;

/* The code of a live record, decoded. */
typedef struct SampledCode
{
	TransformedVector vector; /* the caller allocates its direction */
	CodeScale scale;
	bool has_near_duplicates; /* it represents several rows that are not all equal */
} SampledCode;

/* A callback that is described as optional may be NULL. */
struct IndexEngine
{
	EngineKind kind;
	const char *description; /* completes the message "... is not %s index" */
	int slot_bits;			 /* the low bits of a record ID; the others are its block number */
	int max_dimensions;		 /* of a dense vector */

	/*
	 * True if the engine supports key columns.  Its builder, insert_row, sources and
	 * record_matches_vector then access only storage.file.group.  For ALL_GROUPS, a source is a
	 * full scan.
	 */
	bool supports_keys;

	bool (*supports_metric)(Metric metric);

	/* Optional.  Set the fields of a new metapage that depend on the options. */
	void (*initialize_metadata)(const IndexOptions *options, IndexMetadata *meta);

	/* Optional.  Set the fields of meta that depend on meta->dims, which has just been chosen. */
	void (*choose_layout)(const IndexFile *file, IndexMetadata *meta);

	/* Optional.  Raise index_corrupted if one of the engine's own fields of meta is invalid. */
	void (*check_metadata)(const IndexFile *file, const IndexMetadata *meta);

	/* Optional.  Append the pages that an empty index has after the special postings. */
	void (*create_root)(Relation index, ForkNumber fork);

	/* Optional.  Reset the engine's options that could keep a search below its target recall. */
	void (*clear_recall_limits)(IndexOptions *options);

	/*
	 * Only for an engine that reranks a shortlist.  Return true if the options make it rank by
	 * codes, which SearchParameters.force_heap_rerank overrides.
	 */
	bool (*reranks_from_codes)(const IndexOptions *options);

	/* Initialize engine_state.  Called again when the index gets its dimensions. */
	void (*open_store)(OpenIndex *open_index);

	/* Optional.  Release the pins that engine_state holds. */
	void (*close_store)(OpenIndex *open_index);

	/* Optional.  Compute the center of the vector transform from a sample of rows. */
	void (*choose_center)(Metric metric, const float *const *rows, int row_count, int dims,
						  float *center);

	/* Set if and only if choose_center is.  Create the transform for the stored center. */
	VectorTransform (*create_transform)(const IndexMetadata *meta, const float *center,
										int operator_lanes);

	/* Optional.  Return the rows, of dims dimensions, on which a build should train a basis. */
	int (*get_basis_sample_size)(const IndexOptions *options, Metric metric, int dims);

	/* Set if and only if choose_center is.  Decode a random live record, or return false. */
	bool (*sample_code)(OpenIndex *open_index, uint64_t *rng_state, SampledCode *code);

	/* Collective: every process of storage.file.build must call it. */
	IndexBuilder *(*create_builder)(OpenIndex *open_index);

	/* Return the bytes that each process needs for a parallel build to match a serial one. */
	size_t (*get_min_build_memory)(const IndexOptions *options);

	/* Return true if the row got a new node, and false if it was added to a duplicate's. */
	bool (*insert_row)(OpenIndex *open_index, Vector vector, ItemPointer heap_tid);

	/* Optional.  Do the work that inserts defer.  Called by vsearch_calibrate(). */
	void (*run_maintenance)(OpenIndex *open_index, RecheckState *recheck);

	/* If true, maintenance needs ShareUpdateExclusiveLock on the table, and ANALYZE runs it too. */
	bool maintenance_reads_heap;

	/* Remove dead rows, including those in the NULL and NaN posting lists. */
	VacuumCounts (*bulk_delete)(OpenIndex *open_index, BulkDeleteState *bulk_delete);

	/* Begin a search.  If query is NULL, the source produces every row, in any order. */
	CandidateSource *(*create_source)(OpenIndex *open_index, const float *query,
									  SearchParameters parameters);
	SearchEstimate (*estimate_search)(const OpenIndex *open_index, double k);

	/* True if a search for more rows starts again instead of resuming. */
	bool restarts_search;

	IndexStatus (*get_status)(OpenIndex *open_index);

	/* Optional.  Raise an error if the directory that every scan reads first is corrupt. */
	void (*check_directory)(OpenIndex *open_index);

	/*
	 * Optional.  Run one calibration trial with query, whose scale factor must be nonzero, or
	 * with a stored vector if query is NULL.  Return false if no trial could be run.
	 */
	bool (*run_trial)(OpenIndex *open_index, Calibrator *calibrator, const float *query);

	/*
	 * Set if and only if run_trial is.  If the slot that random selects for a trial has exactly one
	 * row, set *heap_tid and return true.
	 */
	bool (*get_sampled_tid)(OpenIndex *open_index, uint64_t random, ItemPointer heap_tid);

	/* For vsearch_check().  These ignore the NULL and NaN posting lists. */
	IdBitmap (*find_reachable)(OpenIndex *open_index);
	SlotCounts (*verify_pages)(OpenIndex *open_index, HeapTidVisitor visit, void *arg);
	bool (*record_matches_vector)(OpenIndex *open_index, RecordId owner_id, Vector vector);
};

typedef struct IndexMethod
{
	const IndexEngine *engine;

	/* Declare the reloptions.  Called once, when the library is loaded. */
	void (*register_options)(void);

	/* The amoptions callback.  Each method must have its own, since it is the registry's key. */
	amoptions_function parse_options;

	/* Fill in search and engine_options from rd_options, which is NULL for the defaults. */
	void (*read_options)(const void *reloptions, IndexOptions *options);
} IndexMethod;

extern void engine_register_methods(const IndexMethod *const *methods, int method_count);
extern const IndexEngine *engine_get_for_index(Relation index);
extern int engine_get_max_dimensions(const IndexEngine *engine, VectorKind kind);

extern void options_define_settings(void);
extern void options_add_target_recall(relopt_kind kind, double default_recall);
extern void options_add_query_calibration(relopt_kind kind);
extern const char *options_get_string(const void *reloptions, int offset);
extern IndexOptions options_get_effective(Relation index);
extern void options_force_target_recall(IndexOptions *options, double recall);

#endif
