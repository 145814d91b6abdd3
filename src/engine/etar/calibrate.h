/*
 * calibrate.h
 *		Measures the recall of an etar_scan index without reading the table.
 *
 * A calibration trial computes a shortlist at each rho level, and one from all coordinates.  The
 * nearest codes of the latter serve as the ground truth, and their ranks in the other shortlists
 * give the rerank_count that each level needs.
 */
#ifndef VSEARCH_ENGINE_ETAR_CALIBRATE_H
#define VSEARCH_ENGINE_ETAR_CALIBRATE_H

#include "core/tuning/calibration.h"
#include "engine/etar/scan.h"

/* Approximate nanoseconds to read a graph node, which is the unit of a trial's cost. */
#define NODE_READ_NS 1000

extern bool etar_run_calibration_trial(ColumnStore *store, const EtarOptions *options,
									   Calibrator *calibrator, const float *query);

#endif
