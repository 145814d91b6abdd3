/*
 * group_selection.h
 *		The groups of an index with key columns that a query must read.
 */
#ifndef VSEARCH_ENGINE_GROUP_SELECTION_H
#define VSEARCH_ENGINE_GROUP_SELECTION_H

#include "engine/open_index.h"

/* The hashes that a query's conditions allow in each key column.  All zeros allows every row. */
typedef struct KeyFilter
{
	KeyArray hashes[MAX_KEY_COLUMNS]; /* sorted and distinct; items is NULL if any is allowed */
} KeyFilter;

typedef struct GroupSelection
{
	bool is_restricted; /* if false, all groups are selected */
	bool is_listed;		/* if false, there are too many groups, and the whole index is scanned */
	double node_count;
	size_t group_count;
	KeyGroup *groups; /* largest first; NULL in an estimate of the planner */
} GroupSelection;

extern void key_filter_restrict(KeyFilter *filter, int column, KeyArray hashes);
extern GroupSelection group_selection_create(OpenIndex *open_index, const KeyFilter *filter);
extern double group_estimate_search_cost(const OpenIndex *open_index,
										 const SearchEstimate *estimate, double node_count);
extern SearchEstimate group_selection_estimate_search(const OpenIndex *open_index,
													  const GroupSelection *selection, double k);

/* In group_source.c. */
extern CandidateSource *group_source_create(OpenIndex *open_index, const GroupSelection *selection,
											const float *query, SearchParameters parameters);
extern void group_source_add_special_rows(const void *selection, ReorderState *reorder,
										  const Candidate *posting);

#endif
