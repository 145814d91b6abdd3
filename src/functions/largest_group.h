/*
 * largest_group.h
 *		Finds the most frequent key of an index with key columns.
 */
#ifndef VSEARCH_FUNCTIONS_LARGEST_GROUP_H
#define VSEARCH_FUNCTIONS_LARGEST_GROUP_H

#include "functions/knn_query.h"

typedef struct LargestGroup
{
	const char *condition;	/* SQL that selects the indexed rows with that key */
	double row_count;		/* 0 if the index has no key columns or no rows */
	double total_row_count; /* of all groups */
} LargestGroup;

extern LargestGroup largest_group_find(const KnnIndex *target);

#endif
