/*
 * stop_rule.h
 *		Decides for each query at which ef its search stops.
 *
 * A search for k neighbors raises ef in small steps, starting from k, until its adjusted ef
 *
 *		adjusted_ef = (ef + credit) * (best unread estimate / k-th best score) ^ RATIO_EXPONENT
 *
 * reaches a calibrated value.  The ratio grows quickly if the nearest nodes are much nearer than
 * the others, so an easy query stops at a small ef.  It stays near 1 if many nodes are about
 * equally far, as for a query that resembles no row, and ef must then approach that value.  The
 * credit is 0 unless one row is much nearer than the k-th; see stop_rule.c.
 */
#ifndef VSEARCH_CORE_GRAPH_STOP_RULE_H
#define VSEARCH_CORE_GRAPH_STOP_RULE_H

#include "core/graph/search.h"

/* The calibration level that has a graph's adjusted ef.  Level 0 has its fixed ef. */
constexpr int ADJUSTED_EF_LEVEL = 1;

extern size_t stop_rule_get_next_ef(size_t ef);
extern double stop_rule_compute_adjusted_ef(GraphSearch *search, size_t k);
extern bool stop_rule_run_search(GraphSearch *search, size_t k, double adjusted_ef, double max_ef);

#endif
