/*
 * vsearch.c
 *		Initializes the library, and registers its index methods.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "fmgr.h"
#include "utils/guc.h"

#include "am/callbacks.h"
#include "am/monitor.h"
#include "core/simd/dispatch.h"
#include "core/util/host.h"
#include "engine/etar/engine.h"
#include "engine/graph/engine.h"
#include "engine/linf/engine.h"
#include "functions/forced_index.h"
#include "planner/planner.h"
#include "scan/limit.h"
#include "types/opclass.h"

PG_MODULE_MAGIC;

/* The registry of index methods.  Each also has a handler function below. */
static const IndexMethod *const index_methods[] = {&hnsw_ps_method, &vamana_ps_method,
												   &etar_scan_method, &linf_subset_method};

PGDLLEXPORT void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */

void
_PG_init(void)
{
	kernels_select_fastest();
	host_init();
	engine_register_methods(index_methods, lengthof(index_methods));
	options_define_settings();
	monitor_define_settings();
	planner_install_hooks();
	scan_limit_install_hook();
	forced_index_install_hook();
	MarkGUCPrefixReserved("vsearch");
}

PG_FUNCTION_INFO_V1(vsearch_load_library);

/* An event trigger that does nothing.  Its purpose is that loading it runs _PG_init(). */
Datum
vsearch_load_library(PG_FUNCTION_ARGS)
{
	PG_RETURN_VOID();
}

/* All methods have the same callbacks, except for amoptions. */
static IndexAmRoutine *
create_am_routine(const IndexMethod *method)
{
	IndexAmRoutine *routine = makeNode(IndexAmRoutine);

	routine->amstrategies = KEY_EQUAL_STRATEGY;
	routine->amsupport = KEY_HASH_PROC;
	routine->amcanorderbyop = true;
	routine->amcanmulticol = method->engine->supports_keys;
	routine->amsearcharray = method->engine->supports_keys;
	routine->amoptionalkey = true;
	routine->amusemaintenanceworkmem = true;
	routine->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;

	routine->ambuild = vsearch_build;
	routine->ambuildempty = vsearch_build_empty;
	routine->ambuildphasename = vsearch_get_build_phase_name;
	routine->aminsert = vsearch_insert;
	routine->ambulkdelete = vsearch_bulk_delete;
	routine->amvacuumcleanup = vsearch_vacuum_cleanup;
	routine->amcostestimate = vsearch_cost_estimate;
	routine->amoptions = method->parse_options;
	routine->amvalidate = opclass_validate;
	routine->ambeginscan = vsearch_begin_scan;
	routine->amrescan = vsearch_rescan;
	routine->amgettuple = vsearch_get_tuple;
	routine->amendscan = vsearch_end_scan;

	return routine;
}

PG_FUNCTION_INFO_V1(vsearch_hnsw_ps_handler);

Datum
vsearch_hnsw_ps_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(create_am_routine(&hnsw_ps_method));
}

PG_FUNCTION_INFO_V1(vsearch_vamana_ps_handler);

Datum
vsearch_vamana_ps_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(create_am_routine(&vamana_ps_method));
}

PG_FUNCTION_INFO_V1(vsearch_etar_scan_handler);

Datum
vsearch_etar_scan_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(create_am_routine(&etar_scan_method));
}

PG_FUNCTION_INFO_V1(vsearch_linf_subset_handler);

Datum
vsearch_linf_subset_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(create_am_routine(&linf_subset_method));
}
