/*
 * search_stats.h
 *		Counters of the work that a search or an insertion performs, in any engine.
 */
#ifndef VSEARCH_CORE_UTIL_SEARCH_STATS_H
#define VSEARCH_CORE_UTIL_SEARCH_STATS_H

#include <stdint.h>

typedef struct SearchStats
{
	uint64_t read_count;	 /* graph nodes read */
	uint64_t distance_count; /* distinct vectors that each search scored, even by an estimate */
	uint64_t write_count;	 /* edges written to existing graph nodes */
} SearchStats;

#endif
