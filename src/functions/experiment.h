/*
 * experiment.h
 *		The input of a scaling experiment: a sample of an index's rows from which to build sample
 *		graphs, the queries, and their exact results at each doubling of the row count.
 */
#ifndef VSEARCH_FUNCTIONS_EXPERIMENT_H
#define VSEARCH_FUNCTIONS_EXPERIMENT_H

#include "functions/evaluation.h"

/* Graph sizes per experiment.  A line fitted to fewer points has no residual. */
constexpr int MIN_SIZE_STEPS = 3;

/* Rows at the smallest size; twice the LID_NEIGHBOR_COUNT neighbors of a LID estimate. */
constexpr int MIN_STEP_ROWS = 200;

/* Limits of the arguments k and max_rows. */
constexpr int MAX_EXPERIMENT_K = 1000;
constexpr int MIN_EXPERIMENT_ROWS = MIN_STEP_ROWS << (MIN_SIZE_STEPS - 1);
constexpr int MAX_EXPERIMENT_ROWS = 100000000;

/* Neighbors stored per query beyond k, so that rows that tie with the k-th count as hits. */
constexpr int MAX_TIED_NEIGHBORS = 10;

typedef struct ExperimentOptions
{
	int k;
	int max_rows;
	int max_queries;
	Oid query_relation;	 /* or InvalidOid, to hold out sampled rows as queries */
	double max_recall;	 /* highest target recall */
	int max_degree;		 /* largest among the sample graphs */
	bool reference_mode; /* use the published algorithm (the argument textbook) */
	uint64 seed;
} ExperimentOptions;

/* Each query's k nearest rows, and rows tied with the k-th, among the first row_count rows. */
typedef struct GroundTruth
{
	int row_count;
	int *neighbor_indexes; /* ground_truth_get_stride() per query, padded with -1 */
	float *lids;		   /* per query; NaN if undefined */
} GroundTruth;

typedef struct ScalingExperiment
{
	const KnnIndex *target;
	ExperimentOptions options;
	QueryBatch rows;
	QueryBatch queries;
	bool is_memory_limited; /* by maintenance_work_mem */
	int step_count;
	GroundTruth ground_truths[MAX_SIZE_STEPS];
} ScalingExperiment;

extern ExperimentOptions experiment_make_options(const KnnIndex *target, int k, Oid query_relation,
												 uint64 seed);
extern int experiment_get_max_rows_argument(FunctionCallInfo fcinfo, int position);
extern void experiment_add_recall_target(ExperimentOptions *experiment_options, double recall);

/* These measure the actual index, from which forecasts are extrapolated. */
extern RecallEvaluation experiment_create_evaluation(const KnnIndex *target,
													 const ExperimentOptions *experiment_options);
extern EfEstimate experiment_measure_current_ef(const KnnIndex *target,
												const ExperimentOptions *experiment_options);

extern ScalingExperiment experiment_create(const KnnIndex *target,
										   ExperimentOptions experiment_options);
extern NodeLayout experiment_get_node_layout(const ScalingExperiment *experiment,
											 const GraphOptions *options);

static inline int
ground_truth_get_stride(int k)
{
	return k + MAX_TIED_NEIGHBORS;
}

#endif
