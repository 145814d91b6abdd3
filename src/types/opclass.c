/*
 * opclass.c
 *		Reads and validates operator classes.
 *
 * A vector's operator class has one support function, which returns its VectorType, and ordering
 * operators that all have the same strategy number, which identifies the metric.  A key's has a
 * hash function and equality operators; see key.h.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type_d.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "types/key.h"
#include "types/opclass.h"

/* Return the strategy number of the family's operator on two values of type, or 0 if none. */
static int
find_strategy_number(Oid family, Oid type)
{
	for (int16 strategy_number = 1; strategy_number <= METRIC_COUNT; strategy_number++)
		if (OidIsValid(get_opfamily_member(family, type, type, strategy_number)))
			return strategy_number;
	return 0;
}

Metric
opclass_get_metric(Relation index)
{
	int strategy_number = find_strategy_number(index->rd_opfamily[0], index->rd_opcintype[0]);
	Metric metric;

	if (!metric_find_by_strategy(strategy_number, &metric))
		ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
						errmsg("operator class of index \"%s\" has no distance operator",
							   RelationGetRelationName(index))));
	return metric;
}

const VectorType *
opclass_get_vector_type(Relation index)
{
	FmgrInfo *support_function = index_getprocinfo(index, 1, VECTOR_TYPE_PROC);

	return (const VectorType *) DatumGetPointer(
		FunctionCall1(support_function, PointerGetDatum(NULL)));
}

/* Report problem at level INFO, as amvalidate callbacks do, and return false. */
static bool
report_invalid(Form_pg_opclass opclass_form, const char *problem)
{
	ereport(INFO, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				   errmsg("operator class \"%s\" %s", NameStr(opclass_form->opcname), problem)));
	return false;
}

static bool
validate_operator(Form_pg_opclass opclass_form, Form_pg_amop amop, int strategy_number)
{
	const char *operator_name = format_operator(amop->amopopr);

	if (amop->amopstrategy != strategy_number)
		return report_invalid(
			opclass_form,
			psprintf("has operator %s with another metric's strategy number", operator_name));
	if (amop->amoppurpose != AMOP_ORDER || !opfamily_can_sort_type(amop->amopsortfamily, FLOAT8OID))
		return report_invalid(
			opclass_form,
			psprintf("has operator %s, which is not for ORDER BY a float8", operator_name));
	if (!check_amop_signature(amop->amopopr, FLOAT8OID, amop->amoplefttype, amop->amoprighttype))
		return report_invalid(opclass_form,
							  psprintf("has operator %s with the wrong signature", operator_name));
	return true;
}

static bool
validate_operators(Form_pg_opclass opclass_form)
{
	int strategy_number = find_strategy_number(opclass_form->opcfamily, opclass_form->opcintype);
	CatCList *amop_list;
	bool is_valid = true;

	if (strategy_number == 0)
		return report_invalid(opclass_form, "has no distance operator for its own type");
	amop_list = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(opclass_form->opcfamily));
	for (int i = 0; i < amop_list->n_members; i++)
		is_valid &= validate_operator(
			opclass_form, (Form_pg_amop) GETSTRUCT(&amop_list->members[i]->tuple), strategy_number);
	ReleaseCatCacheList(amop_list);
	return is_valid;
}

static bool
validate_support_function(Form_pg_opclass opclass_form)
{
	Oid support_function = get_opfamily_proc(opclass_form->opcfamily, opclass_form->opcintype,
											 opclass_form->opcintype, VECTOR_TYPE_PROC);

	if (!OidIsValid(support_function))
		return report_invalid(opclass_form, "has no support function");
	if (!check_amproc_signature(support_function, INTERNALOID, true, 1, 1, INTERNALOID))
		return report_invalid(opclass_form, psprintf("has function %s with the wrong signature",
													 format_procedure(support_function)));
	return true;
}

static bool
validate_key_operator(Form_pg_opclass opclass_form, Form_pg_amop amop)
{
	if (amop->amopstrategy == KEY_EQUAL_STRATEGY && amop->amoppurpose == AMOP_SEARCH &&
		check_amop_signature(amop->amopopr, BOOLOID, amop->amoplefttype, amop->amoprighttype))
		return true;
	return report_invalid(opclass_form,
						  psprintf("has operator %s, which is not for equality of keys",
								   format_operator(amop->amopopr)));
}

/* The argument of hash_function may be of any type that has the class's representation. */
static bool
validate_key_class(Form_pg_opclass opclass_form, Oid hash_function)
{
	CatCList *amop_list =
		SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(opclass_form->opcfamily));
	bool is_valid = true;

	for (int i = 0; i < amop_list->n_members; i++)
		is_valid &= validate_key_operator(opclass_form,
										  (Form_pg_amop) GETSTRUCT(&amop_list->members[i]->tuple));
	ReleaseCatCacheList(amop_list);
	if (get_func_rettype(hash_function) != INT8OID || get_func_nargs(hash_function) != 2)
		return report_invalid(opclass_form, psprintf("has function %s with the wrong signature",
													 format_procedure(hash_function)));
	return is_valid;
}

static bool
validate_class(Form_pg_opclass opclass_form)
{
	Oid hash_function = get_opfamily_proc(opclass_form->opcfamily, opclass_form->opcintype,
										  opclass_form->opcintype, KEY_HASH_PROC);

	if (OidIsValid(hash_function))
		return validate_key_class(opclass_form, hash_function);

	bool has_valid_operators = validate_operators(opclass_form);

	return validate_support_function(opclass_form) && has_valid_operators;
}

/* The amvalidate callback. */
bool
opclass_validate(Oid opclass_oid)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass_oid));
	bool is_valid;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclass_oid);
	is_valid = validate_class((Form_pg_opclass) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);
	return is_valid;
}
