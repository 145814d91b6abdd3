/*
 * calibrate.h
 *		Schedules calibration trials, and stores their results in the metapage.
 */
#ifndef VSEARCH_AM_CALIBRATE_H
#define VSEARCH_AM_CALIBRATE_H

#include "nodes/execnodes.h"

#include "core/vector/exact_knn.h"
#include "engine/open_index.h"

/* One inserted row's contribution to calibration. */
typedef struct InsertCalibration
{
	double row_weight; /* the number of rows that it represents; 0 if not sampled */
	uint32 seed;
	const Calibrator *calibrator; /* NULL unless it ran a trial */
} InsertCalibration;

extern InsertCalibration calibrate_before_insert(OpenIndex *open_index, IndexInfo *index_info,
												 ItemPointer heap_tid, const float *vector);
extern void calibrate_after_insert(OpenIndex *open_index, const InsertCalibration *calibration,
								   bool added_node);

extern void calibrate_reset_counts(OpenIndex *open_index, IndexCounts counts);
extern bool calibrate_run_build_trial(OpenIndex *open_index, Calibrator *calibrator);
extern void calibrate_after_vacuum(OpenIndex *open_index, IndexCounts counts,
								   double removed_node_count);
extern char *calibrate_on_demand(OpenIndex *open_index, IndexCounts counts,
								 const QueryBatch *queries);

#endif
