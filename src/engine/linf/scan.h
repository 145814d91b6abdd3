/*
 * scan.h
 *		A linf_subset index as a source of candidates with exact distances.
 */
#ifndef VSEARCH_ENGINE_LINF_SCAN_H
#define VSEARCH_ENGINE_LINF_SCAN_H

#include "engine/linf/search.h"
#include "scan/parameters.h"
#include "scan/reorder.h"

extern CandidateSource *linf_create_source(LinfSearch search, SearchParameters parameters);

#endif
