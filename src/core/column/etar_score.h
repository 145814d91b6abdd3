/*
 * etar_score.h
 *		Selects candidate rows by the energy-tail-aware (ETAR) score.
 *
 * For a query q with head H and tail T (see etar_head.h), row x has the score
 *
 *		<q_H, x_H> + alpha |q_T| |x|
 *
 * The first term reads only the head's columns.  The second, the tail term, is a
 * heuristic substitute for the rest of the inner product.  Shortlists hold a cost
 * that decreases as the score increases, so that smaller means nearer.
 */
#ifndef VSEARCH_CORE_COLUMN_ETAR_SCORE_H
#define VSEARCH_CORE_COLUMN_ETAR_SCORE_H

#include "core/column/etar_head.h"
#include "core/column/segment.h"
#include "core/util/shortlist.h"

/* One scoring of all rows, with its parameters and its results. */
typedef struct EtarPass
{
	double rho; /* fraction of the query's energy in the head */
	int hmax;	/* maximum head size, or 0 for no limit */
	Shortlist shortlist;
	double values_read; /* sum over the segments of head size * row_capacity */
} EtarPass;

/*
 * A scan has one pass.  A calibration trial has several, in ascending order of rho; each reads
 * only the columns that the previous ones have not.
 */
typedef struct EtarQuery
{
	Metric metric;
	const TransformedVector *vector;
	double row_count; /* in the whole index */
	EtarPass *passes;
	int pass_count;
} EtarQuery;

[[nodiscard]] extern bool etar_score_segment(const EtarQuery *query, const SegmentLayout *layout,
											 SegmentReader *reader);

#endif
