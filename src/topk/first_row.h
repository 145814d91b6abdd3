/*
 * first_row.h
 *		The plan node that returns the first row of each group, in the order of its input.
 */
#ifndef VSEARCH_TOPK_FIRST_ROW_H
#define VSEARCH_TOPK_FIRST_ROW_H

#include "nodes/extensible.h"

#include "scan/limit.h"

/*
 * custom_private has two lists: the numbers of the grouping columns, and their equality operators.
 */
extern const CustomScanMethods first_row_scan_methods;

#endif
