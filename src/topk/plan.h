/*
 * plan.h
 *		The plan of the top-k scan node.
 *
 * The node's qual is the table's whole filter.  It has two optional children.  The prefilter is a
 * bitmap index scan of those filter conditions that other indexes support.  The key source returns
 * the values that a join above the node compares with a key column.
 */
#ifndef VSEARCH_TOPK_PLAN_H
#define VSEARCH_TOPK_PLAN_H

#include "nodes/extensible.h"

#include "topk/arithmetic.h"
#include "topk/cost.h"

/* Indexes into custom_exprs. */
typedef enum TopKExprIndex
{
	TOPK_EXPR_OPERAND, /* the indexed column or expression */
	TOPK_EXPR_QUERY,
	TOPK_EXPR_SORT_KEY,			/* used only by EXPLAIN */
	TOPK_EXPR_SHIFT,			/* NULL, or a value that requests an exact scan if it is 0 */
	TOPK_EXPR_PREFILTER_VALUES, /* NULL, or an array SubPlan that the prefilter looks up */
	TOPK_EXPR_FIRST_THRESHOLD
} TopKExprIndex;

/*
 * A threshold is a condition that compares a function of the distance with a value, and so bounds
 * the distance from above.  Each has these entries in custom_exprs.
 */
typedef enum ThresholdExprIndex
{
	THRESHOLD_EXPR_QUERY,
	THRESHOLD_EXPR_BYPASS, /* NULL, or a condition under which the threshold does not apply */
	THRESHOLD_EXPR_VALUE,
	THRESHOLD_EXPR_FIRST_OPERAND /* each step has one entry, which may be NULL */
} ThresholdExprIndex;

/* A function with more steps is not recognized.  LangChain4j's score has five. */
constexpr int MAX_STEPS = 10;

/* The steps of a function, in the order of their application. */
typedef struct StepSequence
{
	int count;
	StepKind kinds[MAX_STEPS];
} StepSequence;

typedef struct ThresholdPlan
{
	StepSequence steps;
	bool is_upper_bound; /* on the function's value */
} ThresholdPlan;

/* Further thresholds only filter rows, and do not end the search. */
constexpr int MAX_THRESHOLDS = 4;

/*
 * A key condition is a disjunction of terms on one key column.  Each term has one entry at the end
 * of custom_exprs, and a KeyTerm in the second element of custom_private.
 */
typedef enum KeyTermKind
{
	KEY_TERM_EQUAL,		   /* column = value */
	KEY_TERM_EQUAL_ANY,	   /* column = ANY (value) */
	KEY_TERM_NOT_DISTINCT, /* column IS NOT DISTINCT FROM value */
	KEY_TERM_BYPASS,	   /* value, which does not depend on the row */
	KEY_TERM_IN_SUBPLAN,   /* column IN (value), which is an uncorrelated SubPlan */
	KEY_TERM_IN_SOURCE	   /* column IN (the key source); value is NULL */
} KeyTermKind;

typedef struct KeyTerm
{
	KeyTermKind kind;
	int column;
	Oid type;		 /* the right operand's of the equality operator */
	bool is_last;	 /* of its condition */
	int plan_column; /* which has the values in the subplan or the key source; from 1 */
} KeyTerm;

/* Stored as a bytea Const in custom_private, so that copyObject() can copy the plan. */
typedef struct TopKPlan
{
	int32 vl_len_;
	Oid index_oid;
	Oid distance_function;
	NullOrdering order;
	bool rejects_null_vectors;
	bool has_prefilter;	 /* as the first child */
	bool has_key_source; /* as the last child */
	TableEstimates estimates;

	/* With TOPK_EXPR_PREFILTER_VALUES, their number replaces the selectivities in estimates. */
	double value_selectivity;
	double other_selectivity; /* of the filter's other conditions */

	bool allow_table_scan;
	bool allow_bitmap_scan;

	/* From vsearch.filter_strategy. */
	bool force_prefilter; /* build the prefilter before searching */
	bool force_search;	  /* never switch to an exact scan */
	bool force_exact;	  /* never search */

	int threshold_count;
	ThresholdPlan thresholds[MAX_THRESHOLDS];
	double min_distance;

	/* A threshold may not act on a row until the row has passed the clauses below this level. */
	Index threshold_security_level;
	int policy_clause_count; /* the leading clauses of the qual that include all of those */
} TopKPlan;

extern const CustomScanMethods topk_scan_methods;

extern List *topk_serialize_plan(const TopKPlan *plan);
extern TopKPlan topk_deserialize_plan(const List *custom_private);
extern List *topk_serialize_key_term(KeyTerm term);

#endif
