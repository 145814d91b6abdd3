/*
 * fallback.h
 *		The plan node that chooses its input by whether any distance is NULL or NaN.
 */
#ifndef VSEARCH_TOPK_FALLBACK_H
#define VSEARCH_TOPK_FALLBACK_H

#include "nodes/extensible.h"

#include "scan/limit.h"

extern const CustomScanMethods fallback_scan_methods;

#endif
