/*
 * group_build.c
 *		Sorts a build's rows by group, and runs the engine's builder for each group.
 *
 * The vectors go to a temporary file, and their numbers to buckets by group ID.  All processes
 * build each large group together.  Then each process claims buckets, and builds their other groups
 * by itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "am/group_build.h"
#include "core/util/bucket_file.h"
#include "engine/progress.h"
#include "page/key_directory.h"
#include "platform/temp_file.h"

/* The number of tasks for building small groups; enough to balance the load of the processes. */
constexpr int GROUP_BUCKETS = 256;

/*
 * A group is large if it has more than 1 / LARGE_GROUP_DIVISOR of one process's share of the rows,
 * which limits both the idle time at the end and the rows that a process sorts in memory.  Below
 * MIN_LARGE_GROUP_ROWS, the barriers and shared files of a joint build would cost more.
 */
constexpr uint64 LARGE_GROUP_DIVISOR = 12;
constexpr uint64 MIN_LARGE_GROUP_ROWS = 2048;

/* The size of one write to the file of rows; large enough to amortize the system call. */
constexpr size_t WRITE_BUFFER_BYTES = (size_t) 128 * 1024;

/* The processes take turns at this many consecutive rows of a large group. */
constexpr uint64 SHARE_ROWS = 256;

typedef struct SpooledRow
{
	ItemPointerData heap_tid;
	alignas(uint64) float values[FLEXIBLE_ARRAY_MEMBER];
} SpooledRow;

/* A row's location is its offset in the file, followed by this many bits that hold its size. */
constexpr int ROW_SIZE_BITS = 18;

/* The size of a row with the largest sparse vector, which exceeds the largest of any other kind. */
constexpr size_t MAX_ROW_SIZE =
	sizeof(SpooledRow) + sizeof(SparseVector) + MAX_SPARSE_TERMS * sizeof(SparseTerm);

static_assert(MAX_ROW_SIZE < 1 << ROW_SIZE_BITS);

/* An item of the buckets.  Its order is that of the groups, and within each that of the file. */
typedef struct RowReference
{
	GroupId group_id;
	uint64 location;
} RowReference;

typedef struct GroupSize
{
	GroupId group_id;
	uint64 row_count;
} GroupSize;

typedef struct GroupBuilder
{
	IndexBuilder base;
	OpenIndex *open_index;
	WorkerGroup *workers;
	MemoryContext context;
	MemoryContext group_context; /* reset after each group */
	MemoryContext row_context;	 /* reset after each row */

	TempFile *rows;
	SharedCounter *file_size;
	SharedCounter *row_count;
	SharedCounter *built_row_count;
	BucketFile references;

	/* Rows that are not written yet.  Once all are written, the first holds the row last read. */
	char *buffer;
	RowReference *buffered_rows; /* with offsets in buffer */
	size_t buffered_size;
	size_t buffered_count;
} GroupBuilder;

static void
flush_rows(GroupBuilder *builder)
{
	MemoryContext old_context = MemoryContextSwitchTo(builder->context);
	uint64 offset = atomic_fetch_add(builder->file_size, builder->buffered_size);

	atomic_fetch_add(builder->row_count, builder->buffered_count);
	for (size_t i = 0; i < builder->buffered_count; i++)
	{
		RowReference row = builder->buffered_rows[i];

		row.location += offset << ROW_SIZE_BITS;
		*(RowReference *) bucket_file_append(&builder->references, row.group_id % GROUP_BUCKETS) =
			row;
	}
	if (builder->buffered_count > 0)
		builder->rows->write(builder->rows, offset, builder->buffer, builder->buffered_size);
	builder->buffered_count = builder->buffered_size = 0;
	MemoryContextSwitchTo(old_context);
}

static void
add_row(IndexBuilder *base, Vector vector, ItemPointer heap_tid)
{
	GroupBuilder *builder = (GroupBuilder *) base;
	SpooledRow *row = (SpooledRow *) (builder->buffer + builder->buffered_size);
	size_t row_size = sizeof(SpooledRow) + TYPEALIGN(alignof(SpooledRow), vector_get_size(vector));

	Assert(builder->open_index->storage.file.group.id != ALL_GROUPS);
	row->heap_tid = *heap_tid;
	memcpy(row->values, vector.values, vector_get_size(vector));
	builder->buffered_rows[builder->buffered_count++] =
		(RowReference){builder->open_index->storage.file.group.id,
					   builder->buffered_size << ROW_SIZE_BITS | row_size};
	builder->buffered_size += row_size;
	if (builder->buffered_size >= WRITE_BUFFER_BYTES)
		flush_rows(builder);
}

/* Returns the engine's builder for a group.  Collective among the processes of the file's build. */
static IndexBuilder *
begin_group(GroupBuilder *builder, GroupSize size)
{
	OpenIndex *open_index = builder->open_index;
	IndexBuilder *engine_builder;

	MemoryContextSwitchTo(builder->group_context);
	open_index->storage.file.group =
		(KeyGroup){.id = size.group_id, .node_count = (uint32) Min(size.row_count, PG_UINT32_MAX)};
	engine_builder = open_index->engine->create_builder(open_index);
	engine_builder->row_count = (int64) size.row_count;
	builder->base.trial_reads_per_node = engine_builder->trial_reads_per_node;
	return engine_builder;
}

static void
add_row_to_group(GroupBuilder *builder, IndexBuilder *engine_builder, uint64 location)
{
	MemoryContext old_context = MemoryContextSwitchTo(builder->row_context);
	SpooledRow *row = (SpooledRow *) builder->buffer;

	CHECK_FOR_INTERRUPTS();
	builder->rows->read(builder->rows, location >> ROW_SIZE_BITS, row,
						location % (1 << ROW_SIZE_BITS));
	engine_builder->add_row(engine_builder, engine_make_vector(builder->open_index, row->values),
							&row->heap_tid);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(builder->row_context);
}

/* Returns the group's node count in the leader of the file's build, and otherwise 0. */
static int64
finish_group(GroupBuilder *builder, IndexBuilder *engine_builder, GroupSize size)
{
	IndexFile *file = &builder->open_index->storage.file;
	int64 node_count = engine_builder->finish_build(engine_builder);
	bool is_leader = worker_group_is_leader(&file->build->workers);

	if (is_leader)
	{
		key_directory_set_node_count(file, size.group_id, (double) node_count);
		atomic_fetch_add(builder->built_row_count, size.row_count);
	}
	build_report_progress(BUILD_PHASE_PRUNE, (int64) atomic_load(builder->built_row_count));
	MemoryContextSwitchTo(builder->context);
	MemoryContextReset(builder->group_context);
	return is_leader ? node_count : 0;
}

/* Appends the GroupSize of each large group of bucket to large_groups. */
static void
find_large_groups(GroupBuilder *builder, size_t bucket, uint64 min_row_count,
				  BucketFile *large_groups)
{
	HASHCTL control = {
		.keysize = sizeof(GroupId), .entrysize = sizeof(GroupSize), .hcxt = builder->context};
	HTAB *sizes =
		hash_create("vsearch group sizes", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	BucketReader reader = bucket_reader_open(&builder->references, bucket);
	HASH_SEQ_STATUS status;

	for (const RowReference *row; (row = bucket_reader_next(&reader)) != NULL;)
	{
		bool is_found;
		GroupSize *size = hash_search(sizes, &row->group_id, HASH_ENTER, &is_found);

		size->row_count = is_found ? size->row_count + 1 : 1;
	}
	hash_seq_init(&status, sizes);
	for (const GroupSize *size; (size = hash_seq_search(&status)) != NULL;)
		if (size->row_count >= min_row_count)
			*(GroupSize *) bucket_file_append(large_groups, 0) = *size;
	hash_destroy(sizes);
}

/* Returns the GroupSize of each large group, in the same order in every process.  Collective. */
static List *
list_large_groups(GroupBuilder *builder)
{
	WorkerGroup *workers = builder->workers;
	uint64 min_row_count =
		Max(atomic_load(builder->row_count) / workers->worker_count / LARGE_GROUP_DIVISOR,
			MIN_LARGE_GROUP_ROWS);
	BucketFile large_groups = bucket_file_create(workers, 1, sizeof(GroupSize));
	BucketReader reader;
	List *sizes = NIL;

	for (size_t bucket; worker_group_claim_task(workers, GROUP_BUCKETS, &bucket);)
		if (bucket_file_count_items(&builder->references, bucket) >= min_row_count)
			find_large_groups(builder, bucket, min_row_count, &large_groups);
	bucket_file_flush(&large_groups);
	worker_group_wait_at_barrier(workers);
	reader = bucket_reader_open(&large_groups, 0);
	for (const GroupSize *size; (size = bucket_reader_next(&reader)) != NULL;)
		sizes = lappend(sizes, memcpy(palloc(sizeof(GroupSize)), size, sizeof(GroupSize)));
	bucket_file_free(&large_groups);
	return sizes;
}

/* Builds a group with all processes.  Collective.  See finish_group() for the result. */
static int64
build_large_group(GroupBuilder *builder, GroupSize size)
{
	WorkerGroup *workers = builder->workers;
	IndexBuilder *engine_builder = begin_group(builder, size);
	BucketReader reader = bucket_reader_open(&builder->references, size.group_id % GROUP_BUCKETS);
	uint64 row_index = 0;

	for (const RowReference *row; (row = bucket_reader_next(&reader)) != NULL;)
		if (row->group_id == size.group_id &&
			row_index++ / SHARE_ROWS % workers->worker_count == (uint64) workers->worker_index)
			add_row_to_group(builder, engine_builder, row->location);
	worker_group_wait_at_barrier(workers);
	return finish_group(builder, engine_builder, size);
}

/* Builds the group of the row_count rows, with the file's build set to this process alone. */
static int64
build_small_group(GroupBuilder *builder, const RowReference *rows, size_t row_count)
{
	WorkerGroup *workers = &builder->open_index->storage.file.build->workers;
	GroupSize size = {rows[0].group_id, row_count};
	IndexBuilder *engine_builder;

	Assert(workers->worker_count == 1);
	worker_group_release_counters(workers, 0);
	engine_builder = begin_group(builder, size);
	for (size_t i = 0; i < row_count; i++)
		add_row_to_group(builder, engine_builder, rows[i].location);
	return finish_group(builder, engine_builder, size);
}

static bool
is_large_group(const List *large_groups, GroupId id)
{
	ListCell *cell;

	foreach (cell, large_groups)
		if (((const GroupSize *) lfirst(cell))->group_id == id)
			return true;
	return false;
}

static int
compare_references(const void *left, const void *right)
{
	const RowReference *a = left;
	const RowReference *b = right;

	return a->group_id != b->group_id ? compare_keys(&a->group_id, &b->group_id)
									  : compare_keys(&a->location, &b->location);
}

/* Builds the groups of bucket that are not large, and returns their node count. */
static int64
build_bucket(GroupBuilder *builder, size_t bucket, const List *large_groups)
{
	BucketReader reader = bucket_reader_open(&builder->references, bucket);
	RowReference *rows = palloc(0);
	size_t capacity = 0;
	size_t row_count = 0;
	int64 node_count = 0;

	for (const RowReference *row; (row = bucket_reader_next(&reader)) != NULL;)
		if (!is_large_group(large_groups, row->group_id))
		{
			rows = array_reserve(rows, &capacity, row_count + 1, sizeof(RowReference));
			rows[row_count++] = *row;
		}
	qsort(rows, row_count, sizeof(RowReference), compare_references);
	for (size_t first = 0, end = 0; first < row_count; first = end)
	{
		while (end < row_count && rows[end].group_id == rows[first].group_id)
			end++;
		node_count += build_small_group(builder, rows + first, end - first);
	}
	pfree(rows);
	return node_count;
}

/* Builds the small groups of the buckets that this process claims, and returns their node count. */
static int64
build_small_groups(GroupBuilder *builder, const List *large_groups)
{
	IndexFile *file = &builder->open_index->storage.file;
	ParallelBuild *build = file->build;
	int64 node_count = 0;

	file->build = parallel_build_create_private(build);
	for (size_t bucket; worker_group_claim_task(builder->workers, GROUP_BUCKETS, &bucket);)
		node_count += build_bucket(builder, bucket, large_groups);
	parallel_build_free(file->build);
	file->build = build;
	return node_count;
}

static int64
finish_build(IndexBuilder *base)
{
	GroupBuilder *builder = (GroupBuilder *) base;
	MemoryContext old_context = MemoryContextSwitchTo(builder->context);
	int64 node_count = 0;
	size_t counter_count;
	List *large_groups;
	ListCell *cell;

	flush_rows(builder);
	bucket_file_flush(&builder->references);
	worker_group_wait_at_barrier(builder->workers);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL,
								 (int64) atomic_load(builder->row_count));
	build_report_progress(BUILD_PHASE_PRUNE, 0);
	large_groups = list_large_groups(builder);
	counter_count = builder->workers->counter_count;
	foreach (cell, large_groups)
	{
		node_count += build_large_group(builder, *(GroupSize *) lfirst(cell));
		worker_group_release_counters(builder->workers, counter_count);
	}
	node_count += build_small_groups(builder, large_groups);

	builder->open_index->storage.file.group = (KeyGroup){};
	builder->rows->close(builder->rows);
	bucket_file_free(&builder->references);
	MemoryContextSwitchTo(old_context);
	return (int64) worker_group_reduce_sum(builder->workers, node_count);
}

IndexBuilder *
group_builder_create(OpenIndex *open_index)
{
	GroupBuilder *builder = palloc0(sizeof(GroupBuilder));
	WorkerGroup *workers = &open_index->storage.file.build->workers;

	builder->base = (IndexBuilder){.add_row = add_row, .finish_build = finish_build};
	builder->open_index = open_index;
	builder->workers = workers;
	builder->context = CurrentMemoryContext;
	builder->group_context =
		AllocSetContextCreate(builder->context, "vsearch group", ALLOCSET_DEFAULT_SIZES);
	builder->row_context =
		AllocSetContextCreate(builder->context, "vsearch group row", ALLOCSET_DEFAULT_SIZES);

	/* A serial build's temporary files start in memory, which is left to the engine's builders. */
	builder->rows =
		workers->worker_count > 1 ? workers->open_temp_file(workers) : temp_file_create_on_disk();
	builder->file_size = worker_group_alloc_counters(workers, 1);
	builder->row_count = worker_group_alloc_counters(workers, 1);
	builder->built_row_count = worker_group_alloc_counters(workers, 1);
	builder->references = bucket_file_create(workers, GROUP_BUCKETS, sizeof(RowReference));
	builder->buffer = palloc0(WRITE_BUFFER_BYTES + MAX_ROW_SIZE);

	/* A row takes at least twice the size of its header. */
	builder->buffered_rows =
		palloc(WRITE_BUFFER_BYTES / (2 * sizeof(SpooledRow)) * sizeof(RowReference));
	return &builder->base;
}
