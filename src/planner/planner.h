/*
 * planner.h
 *		The planner support of vsearch: eligibility, paths and costs.
 */
#ifndef VSEARCH_PLANNER_PLANNER_H
#define VSEARCH_PLANNER_PLANNER_H

#include "nodes/pathnodes.h"

#include "topk/plan.h"
#include "topk/retry.h"

/* The costs of using an index, in the planner's units. */
typedef struct IndexCost
{
	Cost search_cost;
	Cost fetch_cost;	/* for each row found */
	Cost distance_cost; /* for each distance, detoasting included */
} IndexCost;

/* The conditions of a scan on its index's key columns; see KeyTerm. */
typedef struct KeyConditions
{
	List *terms;			   /* serialized KeyTerms */
	List *values;			   /* the expression of each term */
	double selectivity;		   /* of all conditions */
	double group_count;		   /* that they select; 0 if the index has no key columns */
	Path *source;			   /* the key source, or NULL */
	double source_selectivity; /* of the join with it; a factor of selectivity */
} KeyConditions;

/* A prefilter for the condition "column IN (subquery)".  All zeros if there is none. */
typedef struct SubplanPrefilter
{
	BitmapHeapPath *path;
	Expr *values;			   /* an array */
	double value_selectivity;  /* of one value */
	double clause_selectivity; /* that the planner has assumed for the condition */
} SubplanPrefilter;

/* The values of vsearch.filter_strategy. */
typedef enum FilterStrategy
{
	STRATEGY_AUTO,
	STRATEGY_SEARCH,
	STRATEGY_PREFILTER,
	STRATEGY_EXACT,
	STRATEGY_OFF
} FilterStrategy;

extern int filter_strategy;

/* How a query's groups can be formed from rows in order of distance. */
typedef enum GroupingKind
{
	GROUPING_NONE,
	GROUPING_SORTED,	  /* GROUP BY columns that determine the distance */
	GROUPING_FIRST_VALUE, /* GROUP BY, with min(distance) or max(similarity) as its only aggregate
						   */
	GROUPING_DISTINCT_ON  /* DISTINCT ON, which selects the nearest row of each group */
} GroupingKind;

/* What takes a query's first rows in order.  It is zeroed if the result may depend on every row. */
typedef struct RowConsumer
{
	PlannerInfo *limit_root; /* the query that has the LIMIT, or NULL */
	bool is_client;			 /* vsearch.approximate_without_limit takes the place of a LIMIT */

	/* The first sort key that the consumer needs at each stage. */
	PathKey *result_key;
	PathKey *group_key; /* after the grouping, and before the windows */
	PathKey *scan_key;

	GroupingKind grouping;
	bool reads_peers;	 /* a window frame includes the rows that tie with the current one */
	bool needs_fallback; /* scan_key yields group_key only if no distance is NULL or NaN */

	/* Conditions on a group's least distance, rewritten as conditions on a row's distance. */
	List *group_conditions;
} RowConsumer;

/* The arguments of set_join_pathlist_hook. */
typedef struct JoinInput
{
	RelOptInfo *result;
	RelOptInfo *outer;
	RelOptInfo *inner;
	JoinType type;
	JoinPathExtraData *extra;
} JoinInput;

/* hooks.c */
extern void planner_install_hooks(void);

/* cost.c */
extern void vsearch_cost_estimate(PlannerInfo *root, IndexPath *path, double loop_count,
								  Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
								  double *correlation, double *pages);
extern bool planner_is_index_scan_path(const Path *path);
extern bool planner_has_vector_index(const RelOptInfo *table);

/* eligibility.c */
extern bool eligibility_has_vector_index(const PlannerInfo *root);
extern RowConsumer eligibility_find_consumer(PlannerInfo *root);
extern bool eligibility_allows_approximation(PlannerInfo *root, const RowConsumer *consumer,
											 const RelOptInfo *table);
extern bool eligibility_allows_topk(PlannerInfo *root, const RowConsumer *consumer,
									RelOptInfo *table);

/* group_order.c */
extern bool group_trace_distinct(PlannerInfo *root, RowConsumer *consumer);
extern PathKey *group_trace_aggregate(PlannerInfo *root, RowConsumer *consumer);

/* group_path.c */
extern void group_add_aggregate_paths(PlannerInfo *root, const RowConsumer *consumer,
									  const RelOptInfo *input, RelOptInfo *grouped);
extern void group_add_distinct_paths(PlannerInfo *root, const RowConsumer *consumer,
									 RelOptInfo *final);
extern bool group_is_fallback_path(const Path *path);
extern bool group_is_first_row_path(const Path *path);

/* join_path.c */
extern void join_add_ordered_paths(PlannerInfo *root, const RowConsumer *consumer,
								   const JoinInput *join);

/* path.c */
extern Expr *planner_get_key_expr(const PathKey *key);
extern bool planner_has_default_ordering(const PathKey *key);
extern PathKey *planner_make_key(PlannerInfo *root, Expr *expr, NullOrdering order);
extern NullOrdering planner_get_null_ordering(const PathKey *key);
extern bool planner_has_first_key(const Path *path, const PathKey *key);
extern bool planner_is_join_path(const Path *path);
extern bool planner_reads_only_tables(const PlannerInfo *root);
extern RelOptInfo *planner_find_joined_rel(PlannerInfo *root);
extern CustomPath *planner_create_wrapper_path(Path *input, const CustomPathMethods *methods);
extern CustomScan *planner_create_wrapper_plan(const CustomPath *path, List *target_list,
											   List *children, const CustomScanMethods *methods);

/* subplan.c */
extern SubPlan *subplan_find_hashed(PlannerInfo *root, Expr *clause);
extern OpExpr *subplan_get_column_test(const SubPlan *subplan, int column);
extern Expr *subplan_make_reference(const Expr *clause, SubPlan *subplan);
extern SubplanPrefilter subplan_create_prefilter(PlannerInfo *root, RelOptInfo *table);

/* subquery.c */
extern RelOptInfo *subquery_find_current_rel(const PlannerInfo *parent);
extern PathKey *subquery_translate_key(PlannerInfo *root, const RelOptInfo *rel,
									   PlannerInfo *subroot, const PathKey *key);
extern List *subquery_translate_conditions(const RelOptInfo *rel, PlannerInfo *subroot);
extern void subquery_add_ordered_paths(PlannerInfo *root, const RowConsumer *consumer,
									   RelOptInfo *rel);

/* volatility.c */
extern bool planner_is_volatile_expression(PlannerInfo *root, Node *node);

/* window.c */
extern bool window_only_numbers_rows(const PlannerInfo *root);
extern PathKey *window_trace_order(PlannerInfo *root, RowConsumer *consumer);
extern void window_set_rank_order(PlannerInfo *root, const RowConsumer *consumer,
								  RelOptInfo *windowed);

/* retry_path.c */
extern bool retry_has_approximate_scan(Path *path);
extern CustomPath *retry_find_topk_path(Path *path);
extern void retry_save_joins(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *joined);
extern void retry_choose_first_page_path(const RowConsumer *consumer, RelOptInfo *sorted);
extern void retry_insert_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *final);

/* retry_cost.c */
extern bool retry_has_parameterized_scan(const Path *path, const RelOptInfo *table);
extern RetryCosts retry_estimate_costs(Path *ordered_join, const Path *exact_join,
									   double page_size);

/* topk_path.c */
extern void topk_define_settings(void);
extern bool topk_is_own_path(const Path *path);
extern List *topk_create_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *table,
							   Relids outer_relids, const JoinInput *join);
extern void topk_add_paths(PlannerInfo *root, const RowConsumer *consumer, RelOptInfo *table);

/* topk_cost.c */
extern TableEstimates planner_estimate_table(PlannerInfo *root, const IndexOptInfo *index,
											 const KeyConditions *keys, double row_count,
											 const BitmapHeapPath *bitmap);
extern double planner_estimate_distinct_count(PlannerInfo *root, const IndexOptInfo *index,
											  List *exprs);
extern IndexCost planner_cost_index_search(Oid index_oid, const TableEstimates *estimates,
										   double depth);
extern double planner_estimate_page_size(PlannerInfo *limit_root);
extern void planner_cost_topk_path(PlannerInfo *root, const RowConsumer *consumer,
								   CustomPath *path);
extern void planner_add_distance_costs(PlannerInfo *root, const CustomPath *topk);

/* sort_key.c */
extern void sort_key_omit_unselected(PlannerInfo *root, RelOptInfo *final);

#endif
