/*
 * build.c
 *		Supplies vectors to a SubsetBuilder: during a build, and later from the table.
 */
#include "postgres.h"

#include "pgstat.h"

#include "engine/column/engine.h"
#include "engine/linf/engine.h"
#include "engine/progress.h"

/* With less memory, a batch has too few columns to be read from the file efficiently. */
constexpr size_t MIN_BUILD_MEMORY_BYTES = (size_t) 8 * 1024 * 1024;

typedef struct LinfBuilder
{
	IndexBuilder base;
	OpenIndex *open_index;
	SubsetBuilder subset_builder;
	int64 node_count;
} LinfBuilder;

typedef struct LinfMaintenanceState
{
	OpenIndex *open_index;
	RecheckState *recheck;
	SubsetBuilder subset_builder;
} LinfMaintenanceState;

/* While a segment's pairs are compared, the progress view's tuple counters count coordinates. */
static void
report_build_progress(int completed_columns, int dims)
{
	Assert(completed_columns >= 0 && completed_columns <= dims);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL,
								 completed_columns < dims ? dims : 0);
	build_report_progress(completed_columns < dims ? BUILD_PHASE_COMPARE_PAIRS
												   : BUILD_PHASE_LOAD_ROWS,
						  completed_columns < dims ? completed_columns : 0);
}

static void
add_row(IndexBuilder *base, Vector vector, ItemPointer heap_tid)
{
	LinfBuilder *builder = (LinfBuilder *) base;

	subset_builder_add_row(&builder->subset_builder,
						   column_add_build_row(builder->open_index, vector, heap_tid),
						   vector.values);
	builder->node_count++;
}

static int64
finish_build(IndexBuilder *base)
{
	LinfBuilder *builder = (LinfBuilder *) base;

	subset_builder_end(&builder->subset_builder);
	return (int64) worker_group_reduce_sum(&builder->open_index->storage.file.build->workers,
										   builder->node_count);
}

IndexBuilder *
linf_create_builder(OpenIndex *open_index)
{
	LinfBuilder *builder = palloc(sizeof(LinfBuilder));

	*builder = (LinfBuilder){{.add_row = add_row, .finish_build = finish_build},
							 open_index,
							 subset_builder_begin(column_get_store(open_index),
												  *linf_get_options(&open_index->options),
												  report_build_progress)};
	return &builder->base;
}

size_t
linf_get_min_build_memory(const IndexOptions *options)
{
	return Max(subset_builder_estimate_memory(*linf_get_options(options)), MIN_BUILD_MEMORY_BYTES);
}

static void
report_maintenance_progress(int completed_columns, int dims)
{
	host_report_progress("comparing a segment's rows by coordinates", completed_columns, dims);
}

/* CodeVisitor.  A row that the snapshot does not see stays in its list segment. */
static void
add_heap_row(void *arg, CodeId id, const CodeRecord *code)
{
	LinfMaintenanceState *state = arg;
	Datum value;
	bool is_null;
	MemoryContext old_context;

	if (code->header.state != CODE_LIVE ||
		!recheck_fetch_value(state->recheck, code->header.heap_tid, &value, &is_null) || is_null)
		return;
	old_context = MemoryContextSwitchTo(recheck_get_tuple_context(state->recheck));
	subset_builder_add_row(&state->subset_builder, id,
						   engine_read_vector(state->open_index, value).values);
	MemoryContextSwitchTo(old_context);
}

/*
 * Build subsets for the rows that need one.  The caller holds ShareUpdateExclusiveLock on the
 * table.
 */
void
linf_run_maintenance(OpenIndex *open_index, RecheckState *recheck)
{
	LinfMaintenanceState state = {open_index, recheck,
								  subset_builder_begin(column_get_store(open_index),
													   *linf_get_options(&open_index->options),
													   report_maintenance_progress)};
	size_t count;
	CodeId *ids = subset_builder_collect_pending(&state.subset_builder, &count);

	for (size_t i = 0; i < count; i++)
		code_store_visit_ids(column_get_store(open_index), ids + i, 1, add_heap_row, &state);
	subset_builder_end(&state.subset_builder);
}
