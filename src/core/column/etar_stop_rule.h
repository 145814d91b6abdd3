/*
 * etar_stop_rule.h
 *		Decides for each query how much of its shortlist is reranked.
 *
 * The shortlist is reranked in tiers, which end at 1/2, 1, 2 and 4 times min_rerank_count.  If a
 * tier contributes few of the nearest rows, later tiers are unlikely to contribute any.
 */
#ifndef VSEARCH_CORE_COLUMN_ETAR_STOP_RULE_H
#define VSEARCH_CORE_COLUMN_ETAR_STOP_RULE_H

#include <assert.h>
#include <math.h>
#include <stddef.h>

constexpr int ETAR_TIER_COUNT = 4;

/*
 * The hits that tier 1 may have per permitted miss.  Misses fall steeply with the rerank count, so
 * a query that meets the target after that tier has several times as many hits in it.
 */
constexpr double ETAR_HITS_PER_MISS = 8;

/* Returns the number of shortlist entries up to the end of tier. */
static inline size_t
etar_get_tier_end(double min_rerank_count, int tier)
{
	assert(tier >= 0 && tier < ETAR_TIER_COUNT);
	return (size_t) ceil(ldexp(min_rerank_count, tier - 1));
}

/* Returns how many of the nearest rows the rule examines.  Fewer than 10 are too noisy. */
static inline size_t
etar_get_examined_count(double k)
{
	return (size_t) fmax(k, 10);
}

/*
 * Returns true if reranking ends with tier, which has contributed hit_count of the examined rows.
 * A single hit justifies one further tier at most.
 */
static inline bool
etar_should_stop(int tier, size_t hit_count, double k, double target_recall)
{
	assert(tier >= 1);

	double max_hit_count = ETAR_HITS_PER_MISS / tier * (1 - target_recall) * k;

	return tier == ETAR_TIER_COUNT - 1 || (double) hit_count <= fmax(max_hit_count, tier - 1);
}

#endif
