/*
 * evaluation.h
 *		Measures the recall and cost of an index by running queries through the executor.
 */
#ifndef VSEARCH_FUNCTIONS_EVALUATION_H
#define VSEARCH_FUNCTIONS_EVALUATION_H

#include "core/tuning/duplicates.h"
#include "core/tuning/scaling.h"
#include "functions/knn_query.h"

/* The exact result of one query. */
typedef struct ExpectedResult
{
	int row_count;			   /* k, or fewer if fewer rows qualify */
	double max_distance;	   /* distance of the last of those rows */
	bool is_unique_vector;	   /* none of those rows equals the query, so leave-one-out applies */
	DuplicateGroup duplicates; /* rows that are excluded together with the query's own */
	uint64 *duplicate_row_ids; /* NULL if there are none */
} ExpectedResult;

/*
 * The distances of each query's k rows, in ascending order and padded with infinity.  Only the
 * evaluation of a Citus shard keeps them; otherwise the pointers are NULL.
 */
typedef struct DistanceLog
{
	double *exact;
	double *result;	   /* of the last measurement */
	double *shortlist; /* of the last measurement, with exact reranking */
} DistanceLog;

typedef struct RecallEvaluation
{
	const KnnIndex *target;
	const char *condition; /* SQL: the index's predicate and the user's filter */
	Oid role;			   /* as in VectorSource */
	int k;
	VectorSample sample;
	bool uses_stored_rows;	  /* the queries were sampled from the indexed rows */
	bool excludes_duplicates; /* of those rows; see core/tuning/duplicates.h */
	bool has_filter;
	ExpectedResult *expected_results; /* one per query */
	int trivial_query_count;		  /* queries whose k nearest rows all equal the query */
	double row_count;				  /* rows that satisfy condition */
	int nonempty_query_count;		  /* queries whose exact result has a row */
	DistanceLog log;
} RecallEvaluation;

/* Results over all queries; costs are means per query.  NaN means not measured. */
typedef struct RecallMetrics
{
	double ef_search;
	double recall;
	ConfidenceInterval recall_interval;
	double recall_min;
	int short_result_count; /* queries that returned fewer rows than expected */
	double distance_count;
	double page_count;
	double latency_ms;
	double shortlist_recall; /* etar_scan: recall of the candidates before reranking */
} RecallMetrics;

/* Sums over the queries of one measurement.  All zeros is the initial state. */
typedef struct RecallSums
{
	int query_count;
	int short_result_count;
	double recall_sum;
	double squared_recall_sum;
	double recall_min;
} RecallSums;

extern RecallEvaluation evaluation_create(const KnnIndex *target, int k, Oid query_relation,
										  const char *filter, int query_count, uint64 seed,
										  bool exclude_duplicates);
extern RecallEvaluation evaluation_create_for_shard(const KnnIndex *target, int k,
													VectorSource *queries, bool are_stored_rows,
													const char *filter);
[[noreturn]] extern void evaluation_report_no_rows(const KnnIndex *target);
extern void evaluation_free(RecallEvaluation *evaluation);
extern void evaluation_add_query(RecallSums *sums, int hit_count, int row_count,
								 int expected_count);
extern void evaluation_set_recall(RecallMetrics *metrics, const RecallSums *sums, int k);
extern RecallMetrics evaluation_measure_recall(const RecallEvaluation *evaluation, int ef_search,
											   bool measure_latency);
extern double evaluation_time_exact_search(const RecallEvaluation *evaluation);
extern bool evaluation_is_index_chosen(const RecallEvaluation *evaluation);
extern EfEstimate evaluation_find_required_ef(const RecallEvaluation *evaluation, double recall);

#endif
