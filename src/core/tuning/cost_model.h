/*
 * cost_model.h
 *		Fits query and insertion costs to index options, over graphs built with several values.
 *
 * The equation numbers refer to Faghfoor Maghrebi, Eslami and Dayan, "A Power Law in
 * Logarithm's Clothing".  M is max_degree, and N is the row count.
 */
#ifndef VSEARCH_CORE_TUNING_COST_MODEL_H
#define VSEARCH_CORE_TUNING_COST_MODEL_H

#include "core/tuning/scaling.h"

/* The index options that are the models' independent variables. */
typedef struct CostModelOptions
{
	double max_degree;
	double ef_construction;
} CostModelOptions;

/* The input of cost_model_solve(), which requires at least two values of each option. */
typedef struct CostModelSums
{
	Regression query_exponent; /* Eq. 2 */
	Regression build_cost;	   /* Eq. 4 */
	double beta_sum;		   /* Eq. 3, summed over the graphs */
	double beta_r2_sum;
	int graph_count;
} CostModelSums;

/* The paper's coefficients, where a query's distance_count ~ N^c. */
typedef struct CostModel
{
	/* Eq. 2: c = c0 + alpha ln(1 / (1 - recall)) - gamma1 ln(ef_construction) - gamma2 ln M */
	double c0, alpha, gamma1, gamma2, r2_c;

	/* Eq. 3: a query's distance_count ~ ef_search^beta */
	double beta, r2_beta;

	/*
	 * Eq. 4: ln(distance_count per insert) =
	 *		kappa + beta_build ln(ef_construction) + (c0_build + gamma2_build ln M) ln N
	 */
	double kappa, beta_build, c0_build, gamma2_build, r2_build;
} CostModel;

/*
 * A model of node reads and writes at one target recall.  The logarithm of each quantity is linear
 * in ln M, ln(ef_construction) and ln N, so the exponent of N does not depend on the options.
 */
typedef struct OperationCostModel
{
	Regression ef;
	Regression query_reads;
	Regression insert_reads;
	Regression insert_writes;
} OperationCostModel;

/* A prediction of an OperationCostModel, in nodes per operation. */
typedef struct OperationCosts
{
	double ef;			/* for the target recall */
	double query_reads; /* at that ef */
	double insert_reads;
	double insert_writes;
} OperationCosts;

extern CostModelSums cost_model_create_sums(void);
extern void cost_model_add_series(CostModelSums *sums, CostModelOptions options,
								  const ScalingSeries *series, const double *recalls,
								  int recall_count);
extern CostModel cost_model_solve(const CostModelSums *sums);

extern OperationCostModel operation_cost_create_model(void);
extern void operation_cost_add_series(OperationCostModel *model, CostModelOptions options,
									  const ScalingSeries *series, double recall);
extern OperationCosts operation_cost_predict(const OperationCostModel *model,
											 CostModelOptions options, double row_count);

#endif
