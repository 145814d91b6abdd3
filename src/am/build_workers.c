/*
 * build_workers.c
 *		Plans and launches the parallel workers of a build, and sets up their heap scan.
 *
 * PostgreSQL plans workers only for btree before version 17, and later versions ignore the size
 * of the TOAST table, so this file does the planning on every version.  The shared memory is
 * small and of fixed size, because rows and intermediate results are exchanged through
 * temporary files.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "am/build_workers.h"
#include "platform/compat.h"

/* The keys of the shared memory segment's table of contents. */
enum
{
	KEY_WORKER_ARGS = 1,
	KEY_PARALLEL_BUILD,
	KEY_HEAP_SCAN,
	KEY_USAGE
};

/* The leader's description of the build. */
typedef struct WorkerArgs
{
	Oid heap_oid;
	Oid index_oid;
	bool is_concurrent;
	char query_text[FLEXIBLE_ARRAY_MEMBER];
} WorkerArgs;

/* One worker's resource usage, for pg_stat_statements. */
typedef struct WorkerUsage
{
	BufferUsage buffers;
	WalUsage wal;
} WorkerUsage;

struct ParallelState
{
	ParallelContext *context;
	Snapshot snapshot;
	WorkerUsage *usage;
};

static double
count_toast_blocks(Relation heap)
{
	Relation toast;
	BlockNumber block_count;

	if (!OidIsValid(heap->rd_rel->reltoastrelid))
		return 0;
	toast = table_open(heap->rd_rel->reltoastrelid, AccessShareLock);
	block_count = RelationGetNumberOfBlocks(toast);
	table_close(toast, AccessShareLock);
	return block_count;
}

/*
 * Return the number of workers to request, such that each process gets at least min_bytes of
 * maintenance_work_mem.
 *
 * plan_create_index_workers() checks parallel safety and applies the settings.  Scaling
 * min_parallel_table_scan_size by the heap's fraction of the table makes it count the TOAST
 * pages, which hold the vectors.
 */
static int
plan_workers(const BuildInput *input, size_t min_bytes)
{
	double block_count = RelationGetNumberOfBlocks(input->heap);
	size_t max_process_count = (size_t) maintenance_work_mem * 1024 / min_bytes;
	char min_scan_size[16];
	int nest_level;
	int worker_count;

	Assert(min_bytes > 0);
	if (block_count == 0 || max_process_count < 2 || !ActiveSnapshotSet() || IsInParallelMode())
		return 0;
	snprintf(min_scan_size, sizeof(min_scan_size), "%d",
			 (int) (min_parallel_table_scan_size * block_count /
					(block_count + count_toast_blocks(input->heap))));
	nest_level = NewGUCNestLevel();
	set_config_option("min_parallel_table_scan_size", min_scan_size, PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	worker_count =
		plan_create_index_workers(RelationGetRelid(input->heap), RelationGetRelid(input->index));
	AtEOXact_GUC(true, nest_level);
	return (int) Min((size_t) worker_count, max_process_count - 1);
}

static void *
allocate_chunk(ParallelContext *context, uint64 key, size_t size)
{
	void *chunk = shm_toc_allocate(context->toc, size);

	shm_toc_insert(context->toc, key, chunk);
	return chunk;
}

/* Create and fill the shared memory segment.  Return false if no segment is available. */
static bool
initialize_segment(ParallelState *state, const BuildInput *input)
{
	ParallelContext *context = state->context;
	const char *query_text = debug_query_string != NULL ? debug_query_string : "";
	size_t sizes[] = {[KEY_WORKER_ARGS] = sizeof(WorkerArgs) + strlen(query_text) + 1,
					  [KEY_PARALLEL_BUILD] = parallel_build_estimate_shared(),
					  [KEY_HEAP_SCAN] = table_parallelscan_estimate(input->heap, state->snapshot),
					  [KEY_USAGE] = context->nworkers * sizeof(WorkerUsage)};
	WorkerArgs *args;

	Assert(IsInParallelMode());
	for (int key = KEY_WORKER_ARGS; key <= KEY_USAGE; key++)
		shm_toc_estimate_chunk(&context->estimator, sizes[key]);
	shm_toc_estimate_keys(&context->estimator, KEY_USAGE);
	InitializeParallelDSM(context);
	if (context->seg == NULL)
		return false;

	args = allocate_chunk(context, KEY_WORKER_ARGS, sizes[KEY_WORKER_ARGS]);
	*args = (WorkerArgs){RelationGetRelid(input->heap), RelationGetRelid(input->index),
						 input->index_info->ii_Concurrent};
	memcpy(args->query_text, query_text, strlen(query_text) + 1);
	parallel_build_initialize_shared(
		allocate_chunk(context, KEY_PARALLEL_BUILD, sizes[KEY_PARALLEL_BUILD]), context->seg,
		context->nworkers);
	table_parallelscan_initialize(
		input->heap, allocate_chunk(context, KEY_HEAP_SCAN, sizes[KEY_HEAP_SCAN]), state->snapshot);
	state->usage = allocate_chunk(context, KEY_USAGE, sizes[KEY_USAGE]);
	return true;
}

/* Set input->build and input->heap_scan from the shared memory segment. */
static void
attach_to_build(BuildInput *input, dsm_segment *segment, shm_toc *toc)
{
	input->build = parallel_build_attach(shm_toc_lookup(toc, KEY_PARALLEL_BUILD, false), segment);
	input->heap_scan =
		compat_begin_parallel_scan(input->heap, shm_toc_lookup(toc, KEY_HEAP_SCAN, false));
}

/* Enter parallel mode and start the workers.  If none starts, leave it and return NULL. */
static ParallelState *
launch_workers(BuildInput *input, int worker_count, const char *worker_main)
{
	ParallelState *state = palloc0(sizeof(ParallelState));
	ParallelContext *context;

	Assert(worker_count > 0);
	EnterParallelMode();
	context = state->context = CreateParallelContext("vsearch", worker_main, worker_count);
	state->snapshot =
		input->index_info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
	if (initialize_segment(state, input))
		LaunchParallelWorkers(context);
	if (context->nworkers_launched == 0)
	{
		build_wait_for_workers(state);
		return NULL;
	}

	/* Raise an error if a worker fails to start, instead of waiting for it at a barrier. */
	WaitForParallelWorkersToAttach(context);
	parallel_build_set_launched_count(shm_toc_lookup(context->toc, KEY_PARALLEL_BUILD, false),
									  context->nworkers_launched);
	attach_to_build(input, context->seg, context->toc);
	return state;
}

/*
 * Start as many workers as leave each process min_bytes of memory, and set input->build and
 * input->heap_scan.  worker_main names the workers' entry point, which must call
 * build_run_worker().  Return NULL if the build is serial.
 */
ParallelState *
build_launch_workers(BuildInput *input, size_t min_bytes, const char *worker_main)
{
	int worker_count = plan_workers(input, min_bytes);
	ParallelState *state =
		worker_count > 0 ? launch_workers(input, worker_count, worker_main) : NULL;

	if (state == NULL)
		input->build = parallel_build_create_serial();
	ereport(DEBUG1, (errmsg_internal("vsearch builds index \"%s\" with %d parallel workers",
									 RelationGetRelationName(input->index),
									 input->build->workers.worker_count - 1)));
	return state;
}

/* Wait for the workers to exit, and leave parallel mode.  state may be NULL. */
void
build_wait_for_workers(ParallelState *state)
{
	if (state == NULL)
		return;
	Assert(!IsParallelWorker());
	WaitForParallelWorkersToFinish(state->context);
	for (int i = 0; i < state->context->nworkers_launched; i++)
		InstrAccumParallelQuery(&state->usage[i].buffers, &state->usage[i].wal);
	if (state->snapshot != SnapshotAny)
		UnregisterSnapshot(state->snapshot);
	DestroyParallelContext(state->context);
	ExitParallelMode();
}

/* Open the table and the index in the same lock modes as the leader, and call run_build. */
void
build_run_worker(dsm_segment *segment, shm_toc *toc,
				 IndexBuildResult (*run_build)(BuildInput *input))
{
	const WorkerArgs *args = shm_toc_lookup(toc, KEY_WORKER_ARGS, false);
	WorkerUsage *usage =
		(WorkerUsage *) shm_toc_lookup(toc, KEY_USAGE, false) + ParallelWorkerNumber;
	LOCKMODE heap_lock = args->is_concurrent ? ShareUpdateExclusiveLock : ShareLock;
	LOCKMODE index_lock = args->is_concurrent ? RowExclusiveLock : AccessExclusiveLock;
	BuildInput input = {};

	Assert(IsParallelWorker());
	debug_query_string = args->query_text;
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	input.heap = table_open(args->heap_oid, heap_lock);
	input.index = index_open(args->index_oid, index_lock);
	input.index_info = BuildIndexInfo(input.index);
	input.index_info->ii_Concurrent = args->is_concurrent;

	InstrStartParallelQuery();
	attach_to_build(&input, segment, toc);
	run_build(&input);
	InstrEndParallelQuery(&usage->buffers, &usage->wal);

	debug_query_string = NULL;
	index_close(input.index, index_lock);
	table_close(input.heap, heap_lock);
}
