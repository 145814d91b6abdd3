/*
 * compat.h
 *		Everything that differs among PostgreSQL 15 to 19.
 */
#ifndef VSEARCH_PLATFORM_COMPAT_H
#define VSEARCH_PLATFORM_COMPAT_H

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/toast_internals.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "nodes/tidbitmap.h"
#include "storage/buffile.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 150000
#error "vsearch requires PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define compat_get_file_locator(relation) ((relation)->rd_locator)
#define compat_is_relation_owner(oid) object_ownercheck(RelationRelationId, oid, GetUserId())
#else
#define compat_get_file_locator(relation) ((relation)->rd_node)
#define compat_is_relation_owner(oid) pg_class_ownercheck(oid, GetUserId())
#endif

#if PG_VERSION_NUM >= 160000
#define compat_set_new_relfile RelationSetNewRelfilenumber
#define compat_read_exact BufFileReadExact
#else
#define compat_set_new_relfile RelationSetNewRelfilenode

static inline void
compat_read_exact(BufFile *file, void *data, size_t size)
{
	if (BufFileRead(file, data, size) != size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read %zu bytes from temporary file", size)));
}
#endif

/* PostgreSQL 15 declares a callback's parameters as (), which means (void) in C23. */
#if PG_VERSION_NUM >= 160000
#define compat_expression_walker expression_tree_walker
#define compat_expression_mutator expression_tree_mutator
#define compat_planstate_walker planstate_tree_walker
#define compat_query_walker query_tree_walker
#else
#define compat_expression_walker(node, walker, context) \
	expression_tree_walker(node, (bool (*)(void))(pg_funcptr_t) (walker), context)
#define compat_expression_mutator(node, mutator, context) \
	expression_tree_mutator(node, (Node * (*) (void) )(pg_funcptr_t) (mutator), context)
#define compat_query_walker(query, walker, context, flags) \
	query_tree_walker(query, (bool (*)(void))(pg_funcptr_t) (walker), context, flags)
#define compat_planstate_walker(state, walker, context) \
	planstate_tree_walker(state, (bool (*)(void))(pg_funcptr_t) (walker), context)
#endif

/* From 19, the planner copies the enable_* settings into a mask that extensions can change. */
#if PG_VERSION_NUM >= 190000
#define compat_is_scan_enabled(table, setting, mask) (((table)->pgs_mask & (mask)) != 0)
#define compat_create_unique_path create_unique_path
#define compat_create_material_path(rel, input) create_material_path(rel, input, true)
#define compat_get_unique_input(path) (((UniquePath *) (path))->subpath)
#else
#define compat_is_scan_enabled(table, setting, mask) (setting)
#define compat_create_unique_path create_upper_unique_path
#define compat_create_material_path create_material_path
#define compat_get_unique_input(path) \
	(IsA(path, UpperUniquePath) ? ((UpperUniquePath *) (path))->subpath : NULL)
#endif

/* From 16, redundant columns are removed from a copy of the GROUP BY clause. */
#if PG_VERSION_NUM >= 160000
#define compat_get_group_clauses(root) ((root)->processed_groupClause)
#define compat_get_sort_eclass(root, expr, families, type) \
	get_eclass_for_sort_expr(root, expr, families, type, InvalidOid, 0, NULL, true)
#define compat_create_subquery_path(root, rel, input, pathkeys) \
	create_subqueryscan_path(root, rel, input, false, pathkeys, NULL)
#else
#define compat_get_group_clauses(root) ((root)->parse->groupClause)
#define compat_get_sort_eclass(root, expr, families, type) \
	get_eclass_for_sort_expr(root, expr, NULL, families, type, InvalidOid, 0, NULL, true)
#define compat_create_subquery_path(root, rel, input, pathkeys) \
	create_subqueryscan_path(root, rel, input, pathkeys, NULL)
#endif

#if PG_VERSION_NUM >= 180000
#define COMPAT_ASCENDING COMPARE_LT
#define COMPAT_DESCENDING COMPARE_GT
#define compat_build_tuple_hash_table(parent, descriptor, ...) \
	BuildTupleHashTable(parent, descriptor, NULL, __VA_ARGS__)
#else
#define COMPAT_ASCENDING BTLessStrategyNumber
#define COMPAT_DESCENDING BTGreaterStrategyNumber
#define compat_build_tuple_hash_table BuildTupleHashTableExt
#endif

#if PG_VERSION_NUM >= 190000
#define compat_has_unique_restriction(root, rel) relation_has_unique_index_for(root, rel, NIL, NULL)
#define compat_cost_nested_loop(root, workspace, type, ...) \
	initial_cost_nestloop(root, workspace, type, PGS_NESTLOOP_PLAIN | PGS_CONSIDER_NONPARTIAL, \
						  __VA_ARGS__)
#else
#define compat_has_unique_restriction(root, rel) \
	relation_has_unique_index_for(root, rel, NIL, NIL, NIL)
#define compat_cost_nested_loop initial_cost_nestloop
#endif

/* PostgreSQL 15 also uses () for IndexOptInfo's amcostestimate. */
#define compat_has_cost_estimator(index, estimator) \
	((pg_funcptr_t) (index)->amcostestimate == (pg_funcptr_t) (estimator))

/*
 * Appends and pins 1 to max_count pages, and returns their number.  The caller holds the extension
 * lock, if one is needed.
 */
static inline int
compat_extend_relation(Relation relation, int max_count, Buffer *buffers)
{
	uint32 added_count = 1;

	Assert(max_count >= 1);
#if PG_VERSION_NUM >= 160000
	ExtendBufferedRelBy(BMR_REL(relation), MAIN_FORKNUM, NULL, EB_SKIP_EXTENSION_LOCK, max_count,
						buffers, &added_count);
#else
	buffers[0] = ReadBuffer(relation, P_NEW);
#endif
	return (int) added_count;
}

/*
 * Appends 1 to max_count zero pages at end_block, bypassing shared buffers.  Returns their number.
 */
static inline int
compat_zero_extend_relation(Relation relation, BlockNumber end_block, int max_count)
{
#if PG_VERSION_NUM >= 160000
	smgrzeroextend(RelationGetSmgr(relation), MAIN_FORKNUM, end_block, max_count, false);
	return max_count;
#else
	static PGAlignedBlock zeroes;

	smgrextend(RelationGetSmgr(relation), MAIN_FORKNUM, end_block, zeroes.data, false);
	return 1;
#endif
}

#if PG_VERSION_NUM >= 170000
#define compat_is_autovacuum_worker() AmAutoVacuumWorkerProcess()
#define compat_restrict_search_path() RestrictSearchPath()
#define compat_test_old_snapshot(snapshot, relation, page) ((void) 0)
#else
#define compat_is_autovacuum_worker() IsAutoVacuumWorkerProcess()
#define compat_restrict_search_path() ((void) 0)
#define compat_test_old_snapshot(snapshot, relation, page) \
	TestForOldSnapshot(snapshot, relation, page)
#endif

/* Read streams.  Before PostgreSQL 17, compat_begin_read_stream() returns NULL. */
#if PG_VERSION_NUM >= 170000
#include "storage/read_stream.h"
#define compat_begin_read_stream(relation, strategy, callback, arg) \
	read_stream_begin_relation(READ_STREAM_FULL, strategy, relation, MAIN_FORKNUM, callback, arg, 0)
#define compat_read_next_buffer(stream) read_stream_next_buffer(stream, NULL)
#define compat_end_read_stream(stream) read_stream_end(stream)
#else
typedef struct ReadStream ReadStream;
#define compat_begin_read_stream(relation, strategy, callback, arg) \
	((void) (callback), (ReadStream *) NULL)
#define compat_read_next_buffer(stream) InvalidBuffer
#define compat_end_read_stream(stream) ((void) 0)
#endif

/*
 * These two functions give a custom scan a buffer heap tuple slot.  Call the first when the state
 * is created, and the second from BeginCustomScan.
 */
static inline void
compat_set_custom_scan_slot_ops(CustomScanState *node)
{
#if PG_VERSION_NUM >= 160000
	node->slotOps = &TTSOpsBufferHeapTuple;
#endif
}

static inline void
compat_init_custom_scan_slot(CustomScanState *node)
{
#if PG_VERSION_NUM < 160000
	PlanState *state = &node->ss.ps;

	/* The expressions were compiled for a virtual slot. */
	state->subPlan = NIL;
	ExecInitScanTupleSlot(state->state, &node->ss, RelationGetDescr(node->ss.ss_currentRelation),
						  &TTSOpsBufferHeapTuple);
	ExecAssignScanProjectionInfo(&node->ss);
	state->qual = ExecInitQual(state->plan->qual, state);
#endif
}

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#define CompatBitmapIterator TBMPrivateIterator
#define compat_begin_bitmap_iteration tbm_begin_private_iterate
#define compat_end_bitmap_iteration tbm_end_private_iterate
#define compat_is_descending(pathkey) ((pathkey)->pk_cmptype == COMPARE_GT)
#else
#define CompatBitmapIterator TBMIterator
#define compat_begin_bitmap_iteration tbm_begin_iterate
#define compat_end_bitmap_iteration tbm_end_iterate
#define compat_is_descending(pathkey) ((pathkey)->pk_strategy == BTGreaterStrategyNumber)
#endif

/*
 * Sets the block and offsets of a TID bitmap's next page, or returns false at the end.
 * *offset_count is negative if the page is lossy.
 */
static inline bool
compat_get_next_bitmap_page(CompatBitmapIterator *iterator, BlockNumber *block,
							OffsetNumber *offsets, int *offset_count)
{
#if PG_VERSION_NUM >= 180000
	TBMIterateResult page;

	if (!tbm_private_iterate(iterator, &page))
		return false;
	*block = page.blockno;
	*offset_count =
		page.lossy ? -1 : tbm_extract_page_tuple(&page, offsets, TBM_MAX_TUPLES_PER_PAGE);
#else
	const TBMIterateResult *page = tbm_iterate(iterator);

	if (page == NULL)
		return false;
	*block = page->blockno;
	*offset_count = page->ntuples;
	memcpy(offsets, page->offsets, Max(page->ntuples, 0) * sizeof(OffsetNumber));
#endif
	return true;
}

#if PG_VERSION_NUM >= 180000

#define compat_vacuum_delay_point() vacuum_delay_point(false)

#define compat_count_index_search(scan) \
	do \
	{ \
		if ((scan)->instrument != NULL) \
			(scan)->instrument->nsearches++; \
	} while (0)

/* disabled_nodes takes precedence over cost, and a disabled scan under a disabled sort has 2. */
#define compat_disable_path(path) ((path)->disabled_nodes += 3)

#else

#define compat_vacuum_delay_point() vacuum_delay_point()
#define compat_count_index_search(scan) ((void) 0)
#define compat_disable_path(path) ((void) 0)

#endif

#if PG_VERSION_NUM >= 190000

#define compat_array_iter_setup array_iter_setup
#define compat_array_iter_next(iterator, is_null, index, length, by_value, align) \
	array_iter_next(iterator, is_null, index)
#define compat_begin_table_scan(table, snapshot) table_beginscan(table, snapshot, 0, NULL, SO_NONE)
#define compat_begin_parallel_scan(table, shared) table_beginscan_parallel(table, shared, SO_NONE)
#define compat_begin_index_fetch(table) table_index_fetch_begin(table, SO_NONE)
#define compat_finalize_tuple_desc(descriptor) TupleDescFinalize(descriptor)
#define compat_read_buffer_state(descriptor) pg_atomic_read_u64(&(descriptor)->state)

/* Whether ReadRecentBuffer() increments the usage count. */
#define COMPAT_RECENT_BUFFER_COUNTS_USAGE true

#else

#define compat_array_iter_setup(iterator, array, length, by_value, align) \
	array_iter_setup(iterator, array)
#define compat_array_iter_next array_iter_next
#define compat_begin_table_scan(table, snapshot) table_beginscan(table, snapshot, 0, NULL)
#define compat_begin_parallel_scan table_beginscan_parallel
#define compat_begin_index_fetch table_index_fetch_begin
#define compat_finalize_tuple_desc(descriptor) ((void) 0)
#define compat_read_buffer_state(descriptor) pg_atomic_read_u32(&(descriptor)->state)
#define COMPAT_RECENT_BUFFER_COUNTS_USAGE false

#endif

/* From 19, the name of an LWLock tranche is shared, rather than registered by each process. */
#if PG_VERSION_NUM >= 190000
#define compat_create_tranche(name) LWLockNewTrancheId(name)
#define compat_register_tranche(tranche_id, name) ((void) 0)
#else
#define compat_create_tranche(name) LWLockNewTrancheId()
#define compat_register_tranche LWLockRegisterTranche
#endif

/* Prunes a pinned, unlocked page if it needs pruning.  Does not mark the page all-visible. */
static inline void
compat_prune_heap_page(Relation heap, Buffer buffer)
{
#if PG_VERSION_NUM >= 190000
	Buffer visibility_map = InvalidBuffer;

	heap_page_prune_opt(heap, buffer, &visibility_map, false);
	if (BufferIsValid(visibility_map))
		ReleaseBuffer(visibility_map);
#else
	heap_page_prune_opt(heap, buffer);
#endif
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of parameters. */
/* The hook that may edit a relation's index list.  From 19 on it is called for all kinds of RTE. */
#if PG_VERSION_NUM >= 190000
#include "optimizer/pathnode.h"
typedef build_simple_rel_hook_type CompatRelationHook;
#define compat_relation_hook build_simple_rel_hook
#define COMPAT_RELATION_HOOK_PARAMETERS(root, relation) \
	PlannerInfo *root, RelOptInfo *relation, RangeTblEntry *entry
#define COMPAT_RELATION_HOOK_ARGUMENTS(root, relation) root, relation, entry
#else
#include "optimizer/plancat.h"
typedef get_relation_info_hook_type CompatRelationHook;
#define compat_relation_hook get_relation_info_hook
#define COMPAT_RELATION_HOOK_PARAMETERS(root, relation) \
	PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *relation
#define COMPAT_RELATION_HOOK_ARGUMENTS(root, relation) root, table, is_parent, relation
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns the snapshot for reading a TOAST table, which may be stored in *storage. */
static inline Snapshot
compat_get_toast_snapshot([[maybe_unused]] SnapshotData *storage)
{
#if PG_VERSION_NUM >= 180000
	return get_toast_snapshot();
#else
	init_toast_snapshot(storage);
	return storage;
#endif
}

#endif
