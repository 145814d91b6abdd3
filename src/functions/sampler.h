/*
 * sampler.h
 *		Reads vectors through SQL, so that privileges and row-level security apply.
 */
#ifndef VSEARCH_FUNCTIONS_SAMPLER_H
#define VSEARCH_FUNCTIONS_SAMPLER_H

#include "executor/spi.h"
#include "storage/itemptr.h"

#include "core/vector/exact_knn.h"
#include "types/datum.h"

/* Limits of the arguments k and sample, which bound the memory and time of an exact search. */
constexpr int MAX_K = 10000;
constexpr int MAX_QUERIES = 100000;

/* The SQL fragments of SELECT expression FROM from_clause WHERE condition. */
typedef struct VectorSource
{
	const char *name; /* for error messages */
	Oid relation;	  /* locked until the transaction ends */
	Oid role;		  /* to run the query as, or InvalidOid; see role_switch.c */
	const char *from_clause;
	const char *expression;
	const char *condition;
	Oid type_oid;	  /* of the expression */
	bool has_row_ids; /* a row ID encodes tableoid and ctid, instead of the scan position */
	int dims;		  /* 0 until a vector has been read */
} VectorSource;

/* A uniform random sample of a source's vectors, in random order. */
typedef struct VectorSample
{
	QueryBatch batch;
	double population_size; /* number of eligible vectors */
	bool is_memory_limited; /* memory_bytes limited the sample size */
} VectorSample;

/*
 * A sample has at most requested_count vectors, and fits in memory_bytes.  get_bytes_per_vector
 * returns the memory that the caller needs per vector, in addition to the vector itself.
 */
typedef struct SampleLimit
{
	int requested_count;
	size_t (*get_bytes_per_vector)(const void *arg, int dims);
	const void *arg;
	size_t memory_bytes;
} SampleLimit;

extern VectorSource vector_source_create_for_column(Oid table, const char *column);
extern VectorSource vector_source_create_for_queries(Oid relation, Oid type, int dims);

extern SPIPlanPtr vector_source_prepare_query(const VectorSource *source, const char *sql,
											  int parameter_count, Oid *parameter_types,
											  int cursor_options);
extern void vector_source_check_result_type(const VectorSource *source, TupleDesc columns);

extern VectorSample vector_source_sample_vectors(VectorSource *source, Metric metric,
												 SampleLimit limit, uint64 seed);
extern VectorSample vector_source_sample_queries(VectorSource *source, Metric metric,
												 int requested_count, int k, uint64 seed);
extern void vector_sample_free(const VectorSample *sample);
extern double vector_source_run_exact_knn(VectorSource *source, ExactKnn *exact_knn);

extern ItemPointerData row_id_get_ctid(uint64 row_id);
extern uint16 row_id_get_table_tag(uint64 row_id);

#endif
