/*
 * top_partition.c
 *		Assigns every node to its nearest pivots, and copies the nodes in pivot order.
 */
#include "core/graph/build/top_partition.h"

#include "core/graph/build/matrix.h"
#include "core/graph/build/partition.h"

/* Rows per assignment task: enough to read sequentially, and few enough for arrays on the stack. */
constexpr int TASK_ROWS = 1024;

/* The number of tasks for adding duplicate rows; enough to balance the load of the workers. */
constexpr int DUPLICATE_BUCKETS = 64;

/* A node's number in the input spool, and the indexes of its pivots by increasing distance. */
typedef struct Assignment
{
	NodeId id;
	uint16_t pivot_indexes[MAX_FANOUT];
} Assignment;

typedef struct PartitionState
{
	WorkerGroup *workers;
	NodeSpool *rows;
	NodeId row_count;
	NodeId node_count;
	BatchProgressCallback report_progress;

	int pivot_count;
	int fanout;
	BucketFile assignments; /* one bucket for each cell */
	TopPartition result;
} PartitionState;

/* Pass 0 assigns the nodes and pass 1 copies them.  Each counts as half of the phase. */
static void
update_progress(const PartitionState *state, int pass, size_t task_count)
{
	size_t done = pass * task_count + worker_group_count_claimed_tasks(state->workers);

	state->report_progress(BATCH_PHASE_PARTITION, state->node_count * done / (2 * task_count),
						   state->node_count);
}

/*
 * Loads a random sample of nodes into pivots, ordered so that consecutive cells are close.  The
 * seed is fixed, so every worker obtains the same pivots.
 */
static void
sample_pivots(const PartitionState *state, PivotSet *pivots)
{
	NodeId ids[MAX_PIVOTS];
	IdSet sampled = idset_create(12);
	uint64_t rng_state = 0;

	assert((NodeId) state->pivot_count <= state->node_count);
	for (int count = 0; count < state->pivot_count;)
	{
		NodeId id = (NodeId) (random_next(&rng_state) % state->row_count) + 1;

		host_check_interrupts();
		if (spool_get_node(state->rows, id)->kind == NODE_LIVE && idset_add(&sampled, id))
			ids[count++] = id;
	}
	host_free(sampled.slots);
	pivot_set_load(pivots, ids, state->pivot_count);
	matrix_sort_by_locality(&pivots->matrix, pivots->origin->dims, ids, state->pivot_count);
	pivot_set_load(pivots, ids, state->pivot_count);
}

/* Assigns the live nodes among count spool records, starting at number first. */
static void
assign_rows(PartitionState *state, const PivotSet *pivots, NodeId first, NodeId count)
{
	NodeId ids[TASK_ROWS];
	uint16_t pivot_indexes[TASK_ROWS * MAX_FANOUT];
	size_t live_count = 0;

	assert(count <= TASK_ROWS);
	spool_load_range(state->rows, first, count);
	for (NodeId id = first; id < first + count; id++)
		if (spool_get_node(state->rows, id)->kind == NODE_LIVE)
			ids[live_count++] = id;
	pivot_set_assign_nodes(pivots, ids, live_count, state->fanout, pivot_indexes);
	for (size_t i = 0; i < live_count; i++)
	{
		Assignment *assignment =
			bucket_file_append(&state->assignments, pivot_indexes[i * state->fanout]);

		*assignment = (Assignment){.id = ids[i]};
		memcpy(assignment->pivot_indexes, pivot_indexes + i * state->fanout,
			   state->fanout * sizeof(uint16_t));
	}
}

static void
assign_all_rows(PartitionState *state)
{
	LocalOrigin origin = local_origin_create(state->rows);
	PivotSet pivots = pivot_set_create(&origin);
	size_t task_count = (state->row_count + TASK_ROWS - 1) / TASK_ROWS;

	spool_cache_window(state->rows, origin.dims, TASK_ROWS);
	sample_pivots(state, &pivots);
	for (size_t task; worker_group_claim_task(state->workers, task_count, &task);)
	{
		NodeId done = (NodeId) (task * TASK_ROWS);

		update_progress(state, 0, task_count);
		assign_rows(state, &pivots, done + 1,
					task + 1 < task_count ? TASK_ROWS : state->row_count - done);
	}
	pivot_set_free(&pivots);
	local_origin_free(&origin);
	bucket_file_flush(&state->assignments);
}

/* Appends a DuplicateRow for each duplicate of owner, whose new number is id. */
static void
collect_duplicates(PartitionState *state, const SpoolRecord *owner, NodeId id)
{
	for (SpoolRecord duplicate = *owner; duplicate.next_duplicate != INVALID_NODE_ID;)
	{
		host_check_interrupts();
		spool_read_record(state->rows, duplicate.next_duplicate, &duplicate, sizeof(duplicate));
		*(DuplicateRow *) bucket_file_append(&state->result.duplicates, id % DUPLICATE_BUCKETS) =
			(DuplicateRow){id, owner->node.hash, duplicate.node.hash, duplicate.node.posting};
	}
}

/* Copies the nodes of cell to the output spool, numbering them from id + 1. */
static void
copy_cell(PartitionState *state, size_t cell, NodeId id)
{
	NodeSpool *nodes = &state->result.nodes;
	BucketReader reader = bucket_reader_open(&state->assignments, cell);

	for (const Assignment *assignment; (assignment = bucket_reader_next(&reader)) != nullptr;)
	{
		SpoolRecord *record = spool_append_record(nodes);

		spool_read_record(state->rows, assignment->id, record, nodes->record_size);
		collect_duplicates(state, record, ++id);
		for (int f = 0; f < state->fanout; f++)
			*(NodeId *) bucket_file_append(&state->result.groups, assignment->pivot_indexes[f]) =
				id;
		if (spool_is_buffer_full(nodes))
			spool_flush_buffer(nodes, id + 1 - nodes->buffered_count);
	}
	spool_flush_buffer(nodes, id + 1 - nodes->buffered_count);
}

static void
copy_all_cells(PartitionState *state)
{
	NodeId preceding_count[MAX_PIVOTS] = {0};

	for (int cell = 1; cell < state->pivot_count; cell++)
		preceding_count[cell] =
			preceding_count[cell - 1] + bucket_file_count_items(&state->assignments, cell - 1);
	for (size_t cell; worker_group_claim_task(state->workers, state->pivot_count, &cell);)
	{
		update_progress(state, 1, state->pivot_count);
		copy_cell(state, cell, preceding_count[cell]);
	}
	bucket_file_flush(&state->result.groups);
	bucket_file_flush(&state->result.duplicates);
}

/* Partitions count nodes.  If they fit in one leaf, they form a single group. */
TopPartition
top_partition_create(BuildSpooler *spooler, NodeId count, BatchProgressCallback report_progress)
{
	WorkerGroup *workers = spooler->workers;
	PartitionState state = {
		.workers = workers,
		.rows = &spooler->spool,
		.row_count = (NodeId) atomic_load(spooler->row_count),
		.node_count = count,
		.report_progress = report_progress,
		.pivot_count = count > MAX_LEAF_NODES ? partition_get_pivot_count(count, MAX_FANOUT) : 1,
		.fanout = count > MAX_LEAF_NODES ? MAX_FANOUT : 1};

	assert(count > 0 && count <= state.row_count);
	state.assignments = bucket_file_create(workers, state.pivot_count, sizeof(Assignment));
	assign_all_rows(&state);
	worker_group_wait_at_barrier(workers);

	state.result.nodes = spool_create(workers, &state.rows->layout);
	spool_set_node_count(&state.result.nodes, count);
	state.result.groups = bucket_file_create(workers, state.pivot_count, sizeof(NodeId));
	state.result.duplicates = bucket_file_create(workers, DUPLICATE_BUCKETS, sizeof(DuplicateRow));
	state.result.overlap = LEAF_OVERLAP / state.fanout;
	copy_all_cells(&state);
	worker_group_wait_at_barrier(workers);
	bucket_file_free(&state.assignments);
	spool_free(state.rows);
	return state.result;
}
