/*
 * deleted_rows.h
 *		Keeps rows that are deleted, but not yet vacuumed, from distorting calibration.
 */
#ifndef VSEARCH_AM_DELETED_ROWS_H
#define VSEARCH_AM_DELETED_ROWS_H

#include "engine/open_index.h"

extern void deleted_rows_skip_in_trials(Calibrator *calibrator, OpenIndex *open_index);
extern double deleted_rows_get_aging_factor(const Calibrator *calibrator);

#endif
