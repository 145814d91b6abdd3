/*
 * code_error.h
 *		Sizes a search whose codes are too coarse to rank the nearest rows.
 */
#ifndef VSEARCH_CORE_GRAPH_CODE_ERROR_H
#define VSEARCH_CORE_GRAPH_CODE_ERROR_H

#include "core/graph/search.h"

/* The effects of a distant center on the nodes that a query has visited.  Initially zero. */
typedef struct CodeErrors
{
	double best_node_error;	 /* the bound on the quantization error of the best node, or 0 */
	double merge_radius;	 /* the largest of the nodes that merged_row_count includes */
	size_t merged_row_count; /* rows that have only the code of a near duplicate */
	NodeId distant_best_id;	 /* for inner product: the best node, if node_is_far_from_center() */
} CodeErrors;

extern void code_errors_record_node(CodeErrors *errors, const GraphSearch *search, NodeId id,
									const GraphNode *node);
extern double code_errors_compute_rank(const CodeErrors *errors, GraphSearch *search,
									   const VectorTransform *transform, double k,
									   double target_recall);

/* Call from the query's NodeVisitor. */
static inline void
code_errors_visit_node(CodeErrors *errors, const GraphSearch *search, NodeId id,
					   const GraphNode *node)
{
	if (search->distance.score == search->best_score || node->has_near_duplicates)
		code_errors_record_node(errors, search, id, node);
}

#endif
