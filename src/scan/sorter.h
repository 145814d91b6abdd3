/*
 * sorter.h
 *		Sorts any number of candidates by lower bound, within work_mem.
 */
#ifndef VSEARCH_SCAN_SORTER_H
#define VSEARCH_SCAN_SORTER_H

#include "scan/candidate.h"

typedef struct CandidateSorter CandidateSorter;

extern CandidateSorter *candidate_sorter_begin(void);
extern void candidate_sorter_put(CandidateSorter *sorter, const Candidate *candidate);
extern void candidate_sorter_sort(CandidateSorter *sorter);
extern bool candidate_sorter_get_next(CandidateSorter *sorter, Candidate *candidate);
extern void candidate_sorter_end(CandidateSorter *sorter);

#endif
