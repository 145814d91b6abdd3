/*
 * build.c
 *		The callbacks for CREATE INDEX and REINDEX.
 *
 * The leader and any workers all call run_build().  Each process buffers its first rows as a
 * sample until the dimensions and the center are chosen, and then passes all rows to its own
 * IndexBuilder.  The center normally comes from the leader's sample of the whole table.  No WAL
 * is written until the end.  A function described as collective must be called by every process
 * of the build, in the same order.
 *
 * Only live rows determine the dimensions.  Dead rows read before the dimensions are set are
 * deferred to a temporary file, and dead rows of other dimensions are omitted; see
 * dimensions.c.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xloginsert.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "am/build_workers.h"
#include "am/calibrate.h"
#include "am/callbacks.h"
#include "am/dimensions.h"
#include "am/group_build.h"
#include "engine/progress.h"
#include "page/posting.h"
#include "platform/compat.h"

/* In pages: enough that claiming a task is cheap, and few enough to balance the processes. */
constexpr BlockNumber WAL_PAGES_PER_TASK = 512;

/* What the index stores of a row besides its vector. */
typedef struct RowIdentity
{
	GroupId group_id;
	ItemPointerData heap_tid;
} RowIdentity;

/* Precedes each vector in the temporary file of dead rows. */
typedef struct DeadRowHeader
{
	RowIdentity row;
	int dims;
	size_t size; /* of the vector, in bytes */
} DeadRowHeader;

/* The state of one process of a build. */
typedef struct BuildState
{
	OpenIndex open_index;
	MemoryContext context;
	MemoryContext row_context; /* reset after each row */
	WorkerGroup *workers;
	SharedCounter *row_count; /* rows added by all processes */

	const BuildSample *table_sample; /* see BuildInput */
	BuildSample sample;				 /* this process's first live rows */
	RowIdentity sample_rows[MAX_CENTER_SAMPLE_ROWS];

	BufFile *dead_rows; /* NULL until a dead row is deferred */
	int64 dead_row_count;
	bool has_omitted_rows;

	IndexBuilder *builder; /* NULL until the index has dimensions */
} BuildState;

PGDLLEXPORT void vsearch_build_worker(dsm_segment *segment, shm_toc *toc);

char *
vsearch_get_build_phase_name(int64 phase)
{
	static char *const phase_names[] = {[PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE] = "initializing",
										[BUILD_PHASE_LOAD_ROWS] = "loading rows",
										[BUILD_PHASE_PARTITION] = "grouping rows",
										[BUILD_PHASE_LEAF_KNN] = "pairing neighbours",
										[BUILD_PHASE_PRUNE] = "choosing edges",
										[BUILD_PHASE_CONNECT] = "connecting the graph",
										[BUILD_PHASE_WRITE_PAGES] = "writing pages",
										[BUILD_PHASE_INSERT_ROWS] = "inserting remaining rows",
										[BUILD_PHASE_CALIBRATE] = "calibrating",
										[BUILD_PHASE_COMPARE_PAIRS] = "comparing all pairs",
										[BUILD_PHASE_WRITE_WAL] = "writing WAL"};

	return phase > 0 && phase < (int64) lengthof(phase_names) ? phase_names[phase] : NULL;
}

static void
add_vector(BuildState *build, Vector vector, RowIdentity row)
{
	Assert(build->builder != NULL);
	build->open_index.storage.file.group.id = row.group_id;
	build->builder->row_count = (int64) atomic_load(build->row_count);
	if (!engine_try_insert_zero_vector(&build->open_index, vector, &row.heap_tid))
		build->builder->add_row(build->builder, vector, &row.heap_tid);
}

static void
increment_row_count(BuildState *build)
{
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE,
								 (int64) atomic_fetch_add(build->row_count, 1) + 1);
}

/*
 * Add a dead row, or omit it if its dimensions differ from those of the index.  Call after
 * finish_sample().  If the table has no live vector, the index has 0 dimensions and every dead
 * vector is omitted.
 */
static void
add_dead_vector(BuildState *build, Vector vector, RowIdentity row)
{
	if (vector.dims != build->open_index.storage.transform.dims)
	{
		build->has_omitted_rows = true;
		return;
	}
	add_vector(build, vector, row);
	increment_row_count(build);
}

/* Save a dead row in a temporary file until the dimensions are known. */
static void
defer_dead_vector(BuildState *build, Vector vector, RowIdentity row)
{
	MemoryContext old_context = MemoryContextSwitchTo(build->context);
	DeadRowHeader header = {row, vector.dims, vector_get_size(vector)};

	Assert(build->builder == NULL);
	if (build->dead_rows == NULL)
		build->dead_rows = BufFileCreateTemp(false);
	BufFileWrite(build->dead_rows, &header, sizeof(header));
	BufFileWrite(build->dead_rows, (void *) vector.values, header.size);
	build->dead_row_count++;
	MemoryContextSwitchTo(old_context);
}

/* Add the rows that defer_dead_vector() saved, and close their file. */
static void
add_deferred_vectors(BuildState *build)
{
	Assert(CurrentMemoryContext == build->row_context);
	if (build->dead_rows == NULL)
		return;
	if (BufFileSeek(build->dead_rows, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not rewind temporary file")));
	for (int64 i = 0; i < build->dead_row_count; i++)
	{
		DeadRowHeader header;
		float *values;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(build->row_context);
		compat_read_exact(build->dead_rows, &header, sizeof(header));
		values = palloc(header.size);
		compat_read_exact(build->dead_rows, values, header.size);
		add_dead_vector(build, (Vector){values, header.dims, build->open_index.vector_type->kind},
						header.row);
	}
	BufFileClose(build->dead_rows);
	build->dead_rows = NULL;
}

/*
 * Return this process's best sample for the center.  That is table_sample, unless it is smaller
 * than the sample of first rows, or a concurrent change has made its dimensions obsolete.
 * Collective.
 */
static const BuildSample *
choose_sample(BuildState *build)
{
	const BuildSample *table_sample = build->table_sample;
	uint64 dims = worker_group_reduce_min(
		build->workers, build->sample.count > 0 ? (uint64) build->sample.dims : PG_UINT64_MAX);

	if (table_sample != NULL && table_sample->count >= build->sample.count &&
		(uint64) table_sample->dims == dims)
		return table_sample;
	return &build->sample;
}

/*
 * Set the dimensions and the center from the largest sample of any process, preferring the
 * leader's, free table_sample, and reopen the index.  Return false if all samples are empty.
 * Collective.
 */
static bool
agree_on_dimensions(BuildState *build)
{
	OpenIndex *open_index = &build->open_index;
	const BuildSample *sample = choose_sample(build);
	uint64 priority =
		(uint64) (MAX_BASIS_SAMPLE_ROWS - sample->count) << 32 | build->workers->worker_index;

	Assert(!engine_has_dimensions(open_index));
	if (worker_group_reduce_min(build->workers, priority) == priority && sample->count > 0)
		engine_set_dimensions(open_index, sample->vectors, sample->count, sample->dims);
	worker_group_wait_at_barrier(build->workers);
	if (build->table_sample != NULL)
		MemoryContextReset(GetMemoryChunkContext((void *) build->table_sample));
	build->table_sample = NULL;
	engine_close_index(open_index);
	engine_open_index(open_index, open_index->storage.file);
	if (build->sample.count > 0)
		engine_check_dimensions(open_index, build->sample.dims, open_index->storage.transform.dims);
	return engine_has_dimensions(open_index);
}

/*
 * Create the builder, and add the sampled and deferred rows to it.  Collective, so it waits
 * until every process has a full sample or has finished its scan.
 */
static void
finish_sample(BuildState *build)
{
	MemoryContext old_context = MemoryContextSwitchTo(build->context);

	Assert(build->builder == NULL);
	if (agree_on_dimensions(build))
		build->builder = file_has_keys(&build->open_index.storage.file)
							 ? group_builder_create(&build->open_index)
							 : build->open_index.engine->create_builder(&build->open_index);
	MemoryContextSwitchTo(build->row_context);
	for (int i = 0; i < build->sample.count; i++)
	{
		MemoryContextReset(build->row_context);
		add_vector(build, engine_make_vector(&build->open_index, build->sample.vectors[i]),
				   build->sample_rows[i]);
	}
	add_deferred_vectors(build);
	MemoryContextSwitchTo(old_context);
}

/* Copy a live vector into the sample, and call finish_sample() if that fills it. */
static void
add_to_sample(BuildState *build, Vector vector, RowIdentity row)
{
	Assert(build->sample.count < MAX_CENTER_SAMPLE_ROWS);
	if (build->sample.count > 0)
		engine_check_dimensions(&build->open_index, vector.dims, build->sample.dims);
	build->sample.dims = vector.dims;
	build->sample.size += vector_get_size(vector);
	build->sample.vectors[build->sample.count] = vector_copy_values(vector, build->context);
	build->sample_rows[build->sample.count++] = row;
	if (build_sample_is_full(&build->sample))
		finish_sample(build);
}

static void
add_live_or_null_row(BuildState *build, Datum value, bool is_null, RowIdentity row)
{
	if (is_null)
		engine_insert_special_row(&build->open_index, NULL_POSTING_ID, &row.heap_tid);
	else if (engine_has_dimensions(&build->open_index))
		add_vector(build, engine_read_vector(&build->open_index, value), row);
	else
		add_to_sample(build, engine_read_vector(&build->open_index, value), row);
	increment_row_count(build);
}

/* The IndexBuildCallback. */
static void
add_heap_row(Relation index, ItemPointer heap_tid, Datum *values, bool *is_null, bool is_alive,
			 void *arg)
{
	BuildState *build = arg;
	MemoryContext old_context = MemoryContextSwitchTo(build->row_context);

	engine_select_row_group(&build->open_index, values, is_null);

	RowIdentity row = {build->open_index.storage.file.group.id, *heap_tid};

	if (is_alive || is_null[0])
		add_live_or_null_row(build, values[0], is_null[0], row);
	else if (engine_has_dimensions(&build->open_index))
		add_dead_vector(build, build->open_index.vector_type->read_datum(values[0]), row);
	else
		defer_dead_vector(build, build->open_index.vector_type->read_datum(values[0]), row);

	MemoryContextSwitchTo(old_context);
	MemoryContextReset(build->row_context);
}

/*
 * Scan this process's part of the table, and return the number of rows that all processes
 * scanned.  Also combine ii_BrokenHotChain and has_omitted_rows across the processes.
 * Collective.
 */
static double
load_rows(BuildState *build, BuildInput *input)
{
	double heap_row_count;

	build_report_progress(BUILD_PHASE_LOAD_ROWS, 0);
	heap_row_count = table_index_build_scan(input->heap, input->index, input->index_info, true,
											worker_group_is_leader(build->workers), add_heap_row,
											build, input->heap_scan);
	if (build->builder == NULL)
		finish_sample(build);
	input->index_info->ii_BrokenHotChain =
		worker_group_reduce_sum(build->workers, input->index_info->ii_BrokenHotChain) > 0;
	input->has_omitted_rows = worker_group_reduce_sum(build->workers, build->has_omitted_rows) > 0;
	return (double) worker_group_reduce_sum(build->workers, (uint64) heap_row_count);
}

/*
 * Run calibration trials until the budget that the processes share is used up.  This modifies
 * only the metapage.  Collective.
 */
static void
run_calibration(BuildState *build, int64 node_count)
{
	SharedCounter *shared_trial_count = worker_group_alloc_counters(build->workers, 1);
	SharedCounter *shared_read_count = worker_group_alloc_counters(build->workers, 1);
	Calibrator *calibrator = palloc0(sizeof(Calibrator));
	size_t max_read_count;

	build_report_progress(BUILD_PHASE_CALIBRATE, node_count);
	if (node_count == 0)
		return;
	max_read_count = (size_t) ((double) node_count * build->builder->trial_reads_per_node);
	calibrator->rng_state = (uint64) build->workers->worker_index << 32;
	for (;;)
	{
		size_t previous_read_count = calibrator->read_count = atomic_load(shared_read_count);

		calibrator->trial_count = (int) atomic_fetch_add(shared_trial_count, 1);
		if (!calibrator_has_budget(calibrator, FULL_CALIBRATION_TRIALS, max_read_count) ||
			!calibrate_run_build_trial(&build->open_index, calibrator))
			return;
		atomic_fetch_add(shared_read_count, calibrator->read_count - previous_read_count);
	}
}

/* Write WAL for the pages after the metapage, in ranges that no other process has claimed. */
static void
log_pages(BuildState *build)
{
	Relation index = build->open_index.storage.file.index;
	BlockNumber block_count = RelationGetNumberOfBlocks(index);

	build_report_progress(BUILD_PHASE_WRITE_WAL, 0);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, 0);
	for (size_t task_index; worker_group_claim_task(
			 build->workers, block_count / WAL_PAGES_PER_TASK + 1, &task_index);)
		log_newpage_range(index, MAIN_FORKNUM, Max(task_index * WAL_PAGES_PER_TASK, META_BLOCK + 1),
						  Min((task_index + 1) * WAL_PAGES_PER_TASK, block_count), true);
}

/*
 * Calibrate the index and write its WAL.  Writing WAL waits for the disk and calibration does
 * not, so the workers begin with the WAL and the leader with calibration.  The metapage is
 * logged last, when no trial can modify it.  Collective.
 */
static void
calibrate_and_log(BuildState *build, IndexCounts counts)
{
	Relation index = build->open_index.storage.file.index;
	bool is_leader = worker_group_is_leader(build->workers);
	bool needs_wal;

	if (is_leader)
		calibrate_reset_counts(&build->open_index, counts);

	/* Only the leader knows reliably whether the file is new in this transaction. */
	needs_wal = worker_group_reduce_sum(build->workers, is_leader && RelationNeedsWAL(index)) > 0;
	if (needs_wal && !is_leader)
		log_pages(build);
	run_calibration(build, (int64) counts.node_count);
	if (needs_wal && is_leader)
		log_pages(build);
	worker_group_wait_at_barrier(build->workers);
	if (needs_wal && is_leader)
		log_newpage_range(index, MAIN_FORKNUM, META_BLOCK, META_BLOCK + 1, true);
}

/* Run one process's part of the build.  Return the counts of the whole build.  Collective. */
static IndexBuildResult
run_build(BuildInput *input)
{
	BuildState build = {.workers = &input->build->workers,
						.row_count = worker_group_alloc_counters(&input->build->workers, 1),
						.table_sample = input->table_sample};
	IndexBuildResult result;
	MemoryContext old_context;
	int64 node_count;

	build.context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch build", ALLOCSET_DEFAULT_SIZES);
	build.row_context = AllocSetContextCreate(build.context, "vsearch row", ALLOCSET_DEFAULT_SIZES);
	engine_open_index(&build.open_index, (IndexFile){.index = input->index, .build = input->build});
	result.heap_tuples = load_rows(&build, input);
	result.index_tuples = (double) atomic_load(build.row_count);
	host_wait_at_injection_point("build_loaded");

	old_context = MemoryContextSwitchTo(build.context);
	node_count = build.builder != NULL ? build.builder->finish_build(build.builder) : 0;
	calibrate_and_log(&build, (IndexCounts){result.index_tuples, (double) node_count});
	engine_close_index(&build.open_index);
	host_wait_at_injection_point("build_logged");
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(build.context);
	return result;
}

/* The entry point of a parallel worker. */
void
vsearch_build_worker(dsm_segment *segment, shm_toc *toc)
{
	build_run_worker(segment, toc, run_build);
}

IndexBuildResult *
vsearch_build(Relation heap, Relation index, IndexInfo *index_info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	BuildInput input = {heap, index, index_info};
	IndexOptions options = options_get_effective(index);
	MemoryContext sample_context;
	MemoryContext old_context;
	ParallelState *state;

	engine_create_fork(index, MAIN_FORKNUM);
	sample_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch sample", ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(sample_context);
	if (options.engine->choose_center != NULL)
		input.table_sample = build_sample_table(heap, index, index_info);
	MemoryContextSwitchTo(old_context);
	state = build_launch_workers(&input, options.engine->get_min_build_memory(&options),
								 "vsearch_build_worker");
	*result = run_build(&input);
	Assert((state == NULL) == (input.build->workers.worker_count == 1));
	build_wait_for_workers(state);
	parallel_build_free(input.build);
	MemoryContextDelete(sample_context);
	if (input.has_omitted_rows)
	{
		/* This flag makes CREATE INDEX set indcheckxmin, but REINDEX only preserve it. */
		index_info->ii_BrokenHotChain = true;
		if (ReindexIsProcessingIndex(RelationGetRelid(index)))
			dimensions_exclude_old_snapshots(index);
	}
	return result;
}

void
vsearch_build_empty(Relation index)
{
	engine_create_fork(index, INIT_FORKNUM);
}
