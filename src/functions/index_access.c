/*
 * index_access.c
 *		Locking and privilege checks for the SQL functions that read an index and its table.
 *
 * Those functions bypass the executor's permission checks, so this file must make all of them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_authid_d.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "am/callbacks.h"
#include "engine/open_index.h"
#include "functions/index_access.h"
#include "functions/role_switch.h"
#include "functions/timescale_citus.h"
#include "platform/compat.h"

bool
target_is_vsearch_index(Relation index)
{
	return index->rd_indam->ambuild == vsearch_build;
}

/* Return true if the current user has SELECT on table, and no row-level security applies. */
bool
target_can_read_all_rows(Oid table)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(table, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
		   check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
}

/* Return true if the current user may see the figures of the table's indexes in the views. */
bool
target_can_read_statistics(Oid table)
{
	return target_can_read_all_rows(table) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

static void
check_can_read_all_rows(Oid table)
{
	AclResult result = pg_class_aclcheck(table, GetUserId(), ACL_SELECT);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_TABLE, get_rel_name(table));
	if (!target_can_read_all_rows(table))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("row-level security hides rows of table \"%s\" that its index contains",
						get_rel_name(table))));
}

static void
check_index_readable(Relation index)
{
	if (RELATION_IS_OTHER_TEMP(index))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary indexes of other sessions")));
	if (!index->rd_index->indisvalid)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("index \"%s\" is not valid", RelationGetRelationName(index))));
	if (!RelationIsPermanent(index) && RecoveryInProgress())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary or unlogged relations during recovery")));
}

static void
check_index_usable_by_snapshot(Relation index)
{
	if (engine_is_index_too_new(index))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("index \"%s\" is too new for the transaction's snapshot",
							   RelationGetRelationName(index))));
}

/*
 * Require the privileges of the table's owner if index has an expression or predicate.  Those run
 * as the owner, but the session can influence how names in them resolve, and must not gain
 * privileges that way.
 */
static void
check_can_run_expressions(Relation heap, Relation index)
{
	Assert(index->rd_index->indrelid == RelationGetRelid(heap));
	if ((!heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) ||
		 !heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL)) &&
		!has_privs_of_role(GetUserId(), heap->rd_rel->relowner))
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("must be owner of table %s", RelationGetRelationName(heap)),
			 errdetail("Index \"%s\" has an expression or a predicate, which runs as the owner.",
					   RelationGetRelationName(index))));
}

[[noreturn]] static void
report_missing_index(Oid index_oid)
{
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("index with OID %u does not exist", index_oid)));
}

/* Return the table of index_oid, or raise an error if that is not an index.  Takes no lock. */
static Oid
get_index_table(Oid index_oid)
{
	Oid table = IndexGetRelation(index_oid, true);
	const char *name = get_rel_name(index_oid);

	if (name == NULL)
		report_missing_index(index_oid);
	if (!OidIsValid(table))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not an index", name)));
	return table;
}

/*
 * Take AccessShareLock on the table and then on the index, which is PostgreSQL's lock order, and
 * return the open index.  Returns nullptr, holding neither lock, if index_oid is not (or no longer)
 * an index.
 */
Relation
target_try_open_index(Oid index_oid)
{
	Oid table = IndexGetRelation(index_oid, true);

	if (!OidIsValid(table))
		return nullptr;
	LockRelationOid(table, AccessShareLock);

	Relation index = try_relation_open(index_oid, AccessShareLock);

	if (index != nullptr && index->rd_index != nullptr && index->rd_index->indrelid == table)
		return index;
	if (index != nullptr)
		relation_close(index, AccessShareLock);
	UnlockRelationOid(table, AccessShareLock);
	return nullptr;
}

/* Like target_try_open_index(), but raise an error instead of returning nullptr. */
Relation
target_open_index(Oid index_oid)
{
	Relation index = target_try_open_index(index_oid);

	if (index == nullptr)
	{
		get_index_table(index_oid);
		report_missing_index(index_oid);
	}
	return index;
}

/* Return true if the table has inheritance children or foreign partitions, which index omits. */
bool
target_has_unindexed_children(Relation index)
{
	return list_length(find_inheritance_children(index->rd_index->indrelid, NoLock)) >
		   list_length(find_inheritance_children(RelationGetRelid(index), NoLock));
}

static List *lock_index_tree(Oid index_oid, List *leaf_oids);

static List *
lock_index_trees(const List *index_oids, List *leaf_oids) /* NOLINT(misc-no-recursion) */
{
	ListCell *cell;

	foreach (cell, index_oids)
		leaf_oids = lock_index_tree(lfirst_oid(cell), leaf_oids);
	return leaf_oids;
}

/*
 * Lock the index and its partitions until the transaction ends, and append the leaves to
 * leaf_oids.
 */
static List *
lock_index_tree(Oid index_oid, List *leaf_oids) /* NOLINT(misc-no-recursion) */
{
	Relation index = target_try_open_index(index_oid);

	/* A partition may have been dropped since it was listed. */
	if (index == nullptr)
		return leaf_oids;
	check_stack_depth();
	check_index_readable(index);
	if (target_has_unindexed_children(index))
		ereport(
			NOTICE,
			(errmsg("index \"%s\" does not cover every child of table \"%s\"",
					RelationGetRelationName(index), get_rel_name(index->rd_index->indrelid)),
			 errhint(
				 "Inheritance children and foreign partitions are skipped. Call the function on their own indexes.")));
	if (index->rd_rel->relkind == RELKIND_INDEX)
		leaf_oids = lappend_oid(leaf_oids, index_oid);
	else
		leaf_oids = lock_index_trees(find_inheritance_children(index_oid, NoLock), leaf_oids);
	index_close(index, NoLock);
	return leaf_oids;
}

static void
check_can_read_any_column(Oid table)
{
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(table, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
}

/*
 * Hold AccessShareLock on the index and its table until the transaction ends.  Requires SELECT on
 * at least one column of the table.
 */
void
target_lock_index(Oid index_oid)
{
	/* Check before locking too, so that an unprivileged role never joins the lock's wait queue. */
	check_can_read_any_column(get_index_table(index_oid));

	Relation index = target_open_index(index_oid);

	check_can_read_any_column(index->rd_index->indrelid);
	check_index_readable(index);
	index_close(index, NoLock);
}

/* Like target_lock_index(), but also lock the leaf indexes and their tables, and return the OIDs.
 */
List *
target_lock_leaves(Oid index_oid)
{
	target_lock_index(index_oid);

	Relation index = index_open(index_oid, NoLock);
	ExternalStorage storage = timescale_citus_find_storage(index, true);

	index_close(index, NoLock);
	if (storage.error != nullptr)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s", storage.error),
						errhint("%s", storage.hint)));
	if (storage.chunk_indexes != NIL)
		return lock_index_trees(storage.chunk_indexes, NIL);
	return lock_index_tree(index_oid, NIL);
}

void
target_check_owner(Oid index_oid)
{
	get_index_table(index_oid);
	if (!compat_is_relation_owner(index_oid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, get_rel_name(index_oid));
}

void
target_check_vsearch_index(Relation index)
{
	if (!target_is_vsearch_index(index))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a vsearch index", RelationGetRelationName(index))));
}

/* Call visit as the table's owner for one index that target_lock_leaves() returned. */
void
target_visit_leaf(Oid index_oid, LeafIndexVisitor visit, void *arg)
{
	/* A view of queries can run any command, so this session may have dropped the index. */
	Relation index = target_open_index(index_oid);
	Relation heap = table_open(index->rd_index->indrelid, NoLock);

	target_check_vsearch_index(index);
	check_index_usable_by_snapshot(index);
	check_can_run_expressions(heap, index);

	SavedRole saved_role = role_switch_begin(heap->rd_rel->relowner);

	visit(arg, heap, index);
	role_switch_end(saved_role);
	table_close(heap, NoLock);
	index_close(index, NoLock);
}

/* Visit the result of target_lock_leaves(index_oid).  Requires access to all rows of the table. */
void
target_visit_leaves(Oid index_oid, const List *leaf_oids, LeafIndexVisitor visit, void *arg)
{
	ListCell *cell;

	check_can_read_all_rows(get_index_table(index_oid));

	Relation index = index_open(index_oid, NoLock);

	target_check_vsearch_index(index);
	index_close(index, NoLock);
	foreach (cell, leaf_oids)
		target_visit_leaf(lfirst_oid(cell), visit, arg);
}
