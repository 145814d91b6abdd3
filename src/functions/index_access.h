/*
 * index_access.h
 *		Locks and opens the target index of a SQL function, and visits its leaf indexes.
 *
 * A leaf index is one that stores rows: the target itself, or the index of a partition or chunk.
 */
#ifndef VSEARCH_FUNCTIONS_INDEX_ACCESS_H
#define VSEARCH_FUNCTIONS_INDEX_ACCESS_H

#include "utils/rel.h"

/* Called as the table's owner, with AccessShareLock held on heap and index. */
typedef void (*LeafIndexVisitor)(void *arg, Relation heap, Relation index);

extern bool target_is_vsearch_index(Relation index);
extern bool target_can_read_all_rows(Oid table);
extern bool target_can_read_statistics(Oid table);
extern void target_check_vsearch_index(Relation index);
extern void target_check_owner(Oid index_oid);
extern bool target_has_unindexed_children(Relation index);

extern Relation target_try_open_index(Oid index_oid);
extern Relation target_open_index(Oid index_oid);
extern void target_lock_index(Oid index_oid);
extern List *target_lock_leaves(Oid index_oid);
extern void target_visit_leaf(Oid index_oid, LeafIndexVisitor visit, void *arg);
extern void target_visit_leaves(Oid index_oid, const List *leaf_oids, LeafIndexVisitor visit,
								void *arg);

#endif
