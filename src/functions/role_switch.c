/*
 * role_switch.c
 *		Keeps a table owner's code from running with the privileges of a function's caller.
 *
 * Planning a query folds the constants in the expressions and predicates of all the
 * table's indexes, and in its statistics objects, partition keys and check constraints,
 * whether or not the plan uses them.
 * That is safe for a role if the table, or else everything that those expressions
 * call, belongs to the role itself or to a superuser.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator_d.h"
#include "catalog/pg_proc_d.h"
#include "catalog/pg_statistic_ext_d.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "functions/role_switch.h"
#include "platform/compat.h"

/* An expression that the current user must not evaluate. */
typedef struct UntrustedCode
{
	Oid table_owner;
	ObjectAddress dependent;  /* the index or statistics object that contains the expression */
	ObjectAddress referenced; /* the function, operator or type that it uses */
} UntrustedCode;

/*
 * Switch to role in a security-restricted operation, unless role is InvalidOid.  Pass the result to
 * role_switch_end().  Transaction abort also restores the previous role.
 */
SavedRole
role_switch_begin(Oid role)
{
	SavedRole saved = {};

	if (!OidIsValid(role))
		return saved;
	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(role, saved.security_context | SECURITY_RESTRICTED_OPERATION);
	saved.guc_level = NewGUCNestLevel();
	compat_restrict_search_path();
	return saved;
}

/* Restore the previous role, and discard the setting changes made since role_switch_begin(). */
void
role_switch_end(SavedRole saved)
{
	Assert(!OidIsValid(saved.user) || InSecurityRestrictedOperation());
	if (!OidIsValid(saved.user))
		return;
	AtEOXact_GUC(false, saved.guc_level);
	SetUserIdAndSecContext(saved.user, saved.security_context);
}

static bool
is_trusted_role(Oid role)
{
	return role == GetUserId() || superuser_arg(role);
}

/*
 * Return true if using object can call a user-defined function.  A type other than an enum can,
 * because it may contain a domain with constraints.
 */
static bool
can_run_code(ObjectAddress object)
{
	if (object.classId != TypeRelationId)
		return object.classId == ProcedureRelationId || object.classId == OperatorRelationId;

	Oid element_type = get_element_type(object.objectId);

	return !type_is_enum(OidIsValid(element_type) ? element_type : object.objectId);
}

static bool
has_untrusted_owner(ObjectAddress object)
{
	int cache_id = get_object_catcache_oid(object.classId);
	HeapTuple tuple = SearchSysCache1(cache_id, ObjectIdGetDatum(object.objectId));
	bool is_null;

	if (!HeapTupleIsValid(tuple))
		return false;

	Datum owner =
		SysCacheGetAttr(cache_id, tuple, get_object_attnum_owner(object.classId), &is_null);

	ReleaseSysCache(tuple);
	return !is_trusted_role(DatumGetObjectId(owner));
}

/*
 * If the object depends on code with an untrusted owner, describe that in *code and return true.
 * Built-in objects are trusted; pg_depend does not record them.
 */
static bool
find_untrusted_dependency(Oid class_id, Oid object_id, UntrustedCode *code)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	HeapTuple tuple;
	bool found = false;

	ObjectAddressSet(code->dependent, class_id, object_id);
	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class_id));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object_id));

	SysScanDesc scan =
		systable_beginscan(catalog, DependDependerIndexId, true, nullptr, lengthof(keys), keys);

	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		ObjectAddressSet(code->referenced, dependency->refclassid, dependency->refobjid);
		found = dependency->objsubid == 0 && can_run_code(code->referenced) &&
				has_untrusted_owner(code->referenced);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* A partition's constraint contains the key expressions of all its ancestors. */
static bool
find_untrusted_partition_key(Relation table, UntrustedCode *code)
{
	Oid table_oid = RelationGetRelid(table);
	List *parents = table->rd_rel->relispartition ? get_partition_ancestors(table_oid) : NIL;
	ListCell *cell;

	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		parents = lappend_oid(parents, table_oid);
	foreach (cell, parents)
		if (find_untrusted_dependency(RelationRelationId, lfirst_oid(cell), code))
			return true;
	return false;
}

/* By default, the planner reads check constraints only in an inheritance or partition tree. */
static bool
find_untrusted_constraint(Relation table, UntrustedCode *code)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	Oid table_oid = RelationGetRelid(table);

	if (constraints == nullptr || (constraint_exclusion != CONSTRAINT_EXCLUSION_ON &&
								   !table->rd_rel->relhassubclass && !has_superclass(table_oid)))
		return false;
	for (int i = 0; i < constraints->num_check; i++)
		if (find_untrusted_dependency(
				ConstraintRelationId,
				get_relation_constraint_oid(table_oid, constraints->check[i].ccname, false), code))
			return true;
	return false;
}

static bool
find_untrusted_code_in_table(Relation table, UntrustedCode *code)
{
	ListCell *cell;

	code->table_owner = table->rd_rel->relowner;
	if (is_trusted_role(code->table_owner))
		return false;
	foreach (cell, RelationGetIndexList(table))
		if (find_untrusted_dependency(RelationRelationId, lfirst_oid(cell), code))
			return true;
	foreach (cell, RelationGetStatExtList(table))
		if (find_untrusted_dependency(StatisticExtRelationId, lfirst_oid(cell), code))
			return true;
	return find_untrusted_partition_key(table, code) || find_untrusted_constraint(table, code);
}

/*
 * Search relation, which the caller has locked, and its descendants for untrusted code.  Takes
 * AccessShareLock on the descendants until the transaction ends.
 */
static bool
find_untrusted_code(Oid relation, UntrustedCode *code)
{
	ListCell *cell;

	foreach (cell, find_all_inheritors(relation, AccessShareLock, nullptr))
	{
		Relation table = relation_open(lfirst_oid(cell), NoLock);
		bool found = find_untrusted_code_in_table(table, code);

		relation_close(table, NoLock);
		if (found)
			return true;
	}
	return false;
}

/*
 * Return true if the current user has owner's privileges, and both see the same rows of relation.
 */
static bool
can_read_as_owner(Oid relation, Oid owner)
{
	ListCell *cell;

	/* A member of a role does not inherit the role's user mappings. */
	foreach (cell, find_all_inheritors(relation, AccessShareLock, nullptr))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return false;
	return has_privs_of_role(GetUserId(), owner) &&
		   check_enable_rls(relation, InvalidOid, true) != RLS_ENABLED &&
		   check_enable_rls(relation, owner, true) != RLS_ENABLED;
}

/*
 * Return the table's owner if a query on relation, which the caller has locked, must and can run
 * as that role.  Otherwise return InvalidOid, which means the current user.
 */
Oid
role_choose_for_query(Oid relation)
{
	UntrustedCode code;

	if (find_untrusted_code(relation, &code) && can_read_as_owner(relation, code.table_owner))
		return code.table_owner;
	return InvalidOid;
}

/*
 * Raise an error unless the current user can safely plan a query on relation.  Takes
 * AccessShareLock on it and its descendants until the transaction ends.
 */
void
role_check_can_plan(Oid relation)
{
	Relation opened = try_relation_open(relation, AccessShareLock);
	UntrustedCode code;

	if (opened == nullptr)
		return;
	relation_close(opened, NoLock);
	if (!find_untrusted_code(relation, &code))
		return;

	const char *owner_name = GetUserNameFromId(code.table_owner, false);

	ereport(
		ERROR,
		(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		 errmsg(
			 "a query on table \"%s\" would run code of role \"%s\" with the caller's privileges",
			 get_rel_name(relation), owner_name),
		 errdetail("The planner evaluates %s, which uses %s.",
				   getObjectDescription(&code.dependent, true),
				   getObjectDescription(&code.referenced, true)),
		 errhint("Call the function as role \"%s\".", owner_name)));
}
