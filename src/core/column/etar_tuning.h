/*
 * etar_tuning.h
 *		Chooses rho and rerank_count for an etar_scan search from the index's calibration.
 *
 * Calibration measures RHO_LEVEL_COUNT fixed values of rho.  A lower level reads
 * fewer columns, but must rerank more rows to reach the same recall.  rerank_count
 * is the paper's R, and is what core/tuning calls ef.
 */
#ifndef VSEARCH_CORE_COLUMN_ETAR_TUNING_H
#define VSEARCH_CORE_COLUMN_ETAR_TUNING_H

#include "core/tuning/tuning.h"

/* Approximate nanoseconds to shortlist one row, fetch its code and compute its distance. */
#define ETAR_RERANK_NS(dims) (160 + 0.12 * (dims))

/*
 * Approximate nanoseconds to scan column_bits bits of columns, plus 8 bytes of scale and norm per
 * row, at 30 bytes per nanosecond.
 */
#define ETAR_COLUMN_SCAN_NS(column_bits, row_count) (((column_bits) / 8.0 + 8.0 * (row_count)) / 30)

/*
 * Minimum length of the shortlist that the ground truth is selected from.  The margin over k allows
 * for the columns' quantization error.
 */
#define ETAR_GROUND_TRUTH_ROWS(k) (4 * (k) + 100)

typedef struct EtarTuningInput
{
	const Tuning *tuning;
	int dims;
	int bits;
	double target_recall;
	double k;
	double rho;			 /* set by the user, or 0 to choose automatically */
	double rerank_count; /* set by the user, or 0 to choose automatically */
	double factor;		 /* multiplies a calibrated rerank_count; 0 means 1 */
} EtarTuningInput;

typedef struct EtarParameters
{
	double rho;
	double rerank_count;
	double head_fraction; /* expected head size / dims */
	double time_ns;		  /* expected search time */
	int level;			  /* whose calibration applies */

	/* The least that reaches the target without a safety margin; see etar_stop_rule.h. */
	double min_rerank_count;
} EtarParameters;

extern double etar_get_level_rho(int level, double configured_rho);
extern EtarParameters etar_choose_parameters(const EtarTuningInput *input);

#endif
