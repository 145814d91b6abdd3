/*
 * full_scan.c
 *		Produces all rows of a column index, sorted by distance bound or unordered.
 *
 * The sorted form is the last phase of a scan.  The unordered form serves a query for which all
 * distances are equal.
 */
#include "postgres.h"

#include "engine/column/format.h"
#include "engine/column/full_scan.h"
#include "engine/column/groups.h"

/*
 * Codes that a scan of a group without an order reads at a time, so that a small LIMIT reads few.
 */
constexpr int UNORDERED_BATCH_CODES = 64;

typedef struct FullScanState
{
	ReorderState *reorder;
	CandidateSorter *sorter;
	CodeBoundCallback compute_bound;
	void *arg;
} FullScanState;

typedef struct UnorderedSource
{
	CandidateSource base;
	ColumnStore *store;
	BlockNumber next_block; /* InvalidBlockNumber at the end */
} UnorderedSource;

typedef struct UnorderedGroupSource
{
	CandidateSource base;
	ColumnStore *store;
	MemberCursor cursor;
} UnorderedGroupSource;

static void
add_bounded_candidate(void *arg, CodeId id, const CodeRecord *code)
{
	FullScanState *state = arg;
	Candidate candidate = {.heap_tid = code->header.heap_tid};

	if (code->header.state == CODE_LIVE &&
		state->compute_bound(state->arg, id, code, &candidate.bound))
		reorder_add_scanned_candidate(state->reorder, state->sorter, &candidate);
}

/* Add the live rows to sorter, and pass it and the NULL and NaN posting lists to reorder. */
void
column_run_full_scan(ColumnStore *store, ReorderState *reorder, CandidateSorter *sorter,
					 CodeBoundCallback compute_bound, void *arg)
{
	code_store_visit_pages(store, COLUMN_ROOT_BLOCK + 1, file_refresh_block_count(store->file),
						   add_bounded_candidate,
						   &(FullScanState){reorder, sorter, compute_bound, arg});
	reorder_add_sorter(reorder, sorter);
	reorder_add_special_postings(reorder);
}

/* Add the live rows of the selected group to reorder. */
void
column_scan_group(ColumnStore *store, ReorderState *reorder, CodeBoundCallback compute_bound,
				  void *arg)
{
	column_visit_group_codes(store, add_bounded_candidate,
							 &(FullScanState){reorder, NULL, compute_bound, arg});
}

static void
add_unordered_candidate(void *reorder, CodeId id, const CodeRecord *code)
{
	if (code->header.state == CODE_LIVE)
		reorder_add_candidate(reorder,
							  &(Candidate){.bound = BOUND_NAN, .heap_tid = code->header.heap_tid});
}

/*
 * CandidateSource callback.  Read pages until one has a live row.  If the index had no dimensions
 * when it was opened, all its codes are invisible to the snapshot.
 */
static void
produce_candidates(CandidateSource *base, ReorderState *reorder, uint64 rank)
{
	UnorderedSource *source = (UnorderedSource *) base;
	ColumnStore *store = source->store;

	while (reorder_is_empty(reorder) && source->next_block != InvalidBlockNumber)
	{
		BlockNumber block = source->next_block++;

		if (block < store->file->known_block_count && store->meta->dims != 0)
			code_store_visit_pages(store, block, block + 1, add_unordered_candidate, reorder);
		else
		{
			reorder_add_special_postings(reorder);
			source->next_block = InvalidBlockNumber;
		}
	}
}

/* CandidateSource callback.  Read the selected group's codes until one is live. */
static void
produce_group_candidates(CandidateSource *base, ReorderState *reorder, uint64 rank)
{
	UnorderedGroupSource *source = (UnorderedGroupSource *) base;

	while (reorder_is_empty(reorder) && !base->is_exhaustive)
	{
		CodeId ids[UNORDERED_BATCH_CODES];
		int count = column_read_group_ids(source->store, &source->cursor, ids, lengthof(ids));

		code_store_visit_ids(source->store, ids, count, add_unordered_candidate, reorder);
		base->is_exhaustive = count < UNORDERED_BATCH_CODES;
	}
}

static CandidateSource *
create_unordered_group_source(ColumnStore *store)
{
	UnorderedGroupSource *source = palloc(sizeof(UnorderedGroupSource));

	source->base = (CandidateSource){produce_group_candidates};
	source->store = store;
	member_cursor_open(&source->cursor, KEY_ENTRY_RECORDS, store->file->group.id);
	return &source->base;
}

CandidateSource *
column_create_unordered_source(ColumnStore *store)
{
	if (store->file->group.id != ALL_GROUPS)
		return create_unordered_group_source(store);

	UnorderedSource *source = palloc(sizeof(UnorderedSource));

	file_refresh_block_count(store->file);
	*source = (UnorderedSource){{produce_candidates}, store, COLUMN_ROOT_BLOCK + 1};
	return &source->base;
}
