/*
 * progress.h
 *		The phases that a build reports in pg_stat_progress_create_index.
 */
#ifndef VSEARCH_ENGINE_PROGRESS_H
#define VSEARCH_ENGINE_PROGRESS_H

#include "commands/progress.h"
#include "pgstat.h"

typedef enum BuildPhase
{
	BUILD_PHASE_LOAD_ROWS = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
	BUILD_PHASE_PARTITION,
	BUILD_PHASE_LEAF_KNN,
	BUILD_PHASE_PRUNE,
	BUILD_PHASE_CONNECT,
	BUILD_PHASE_WRITE_PAGES,
	BUILD_PHASE_INSERT_ROWS,
	BUILD_PHASE_CALIBRATE,
	BUILD_PHASE_COMPARE_PAIRS,
	BUILD_PHASE_WRITE_WAL
} BuildPhase;

/* Set the phase and the tuples_done column in one update. */
static inline void
build_report_progress(BuildPhase phase, int64 done_count)
{
	static const int parameters[] = {PROGRESS_CREATEIDX_SUBPHASE, PROGRESS_CREATEIDX_TUPLES_DONE};

	pgstat_progress_update_multi_param(lengthof(parameters), parameters,
									   (int64[]) {phase, done_count});
}

#endif
