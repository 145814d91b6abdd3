/*
 * internal_sql.c
 *		Relation names, index expressions and settings for the SQL that the functions generate.
 *
 * Index expressions are read from pg_index.  RelationGetIndexExpressions(),
 * RelationGetIndexPredicate() and BuildIndexInfo() fold constants, which would run the table
 * owner's functions as the current user.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "functions/internal_sql.h"

/*
 * Take AccessShareLock on relation until the transaction ends, or raise an error if it does not
 * exist.  Catalog data that was read before this call may be stale.
 */
void
sql_lock_relation(Oid relation)
{
	Relation opened = OidIsValid(relation) ? try_relation_open(relation, AccessShareLock) : nullptr;

	if (opened == nullptr)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relation)));
	relation_close(opened, NoLock);
}

/* Return the quoted, schema-qualified name of relation, which the caller has locked. */
char *
sql_get_qualified_name(Oid relation)
{
	Assert(OidIsValid(relation));
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relation)),
									  get_rel_name(relation));
}

/* Return the quoted name of relation, schema-qualified only if it is not in the search path. */
char *
sql_get_display_name(Oid relation)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relation)));
}

/* Set a configuration parameter until the end of the caller's GUC nest level. */
void
sql_override_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Return a pg_node_tree column of the index's pg_index row, or nullptr if it is NULL. */
static void *
read_node_tree(Relation index, AttrNumber column)
{
	bool is_null;
	Datum tree = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &is_null);

	Assert(column == Anum_pg_index_indexprs || column == Anum_pg_index_indpred);
	return is_null ? nullptr : stringToNode(TextDatumGetCString(tree));
}

static char *
deparse_node(Relation index, Node *node)
{
	Oid table = index->rd_index->indrelid;
	List *context = deparse_context_for(get_rel_name(table), table);

	return psprintf("(%s)", deparse_expression(node, context, false, false));
}

/*
 * Return the index's column or expression at position, from 0, as SQL.  Names are qualified as the
 * current search path requires.  The caller has locked the table.
 */
const char *
sql_deparse_index_column(Relation index, int position)
{
	const AttrNumber *columns = index->rd_index->indkey.values;
	int expression_index = 0;

	if (columns[position] != InvalidAttrNumber)
		return quote_identifier(get_attname(index->rd_index->indrelid, columns[position], false));
	for (int i = 0; i < position; i++)
		expression_index += columns[i] == InvalidAttrNumber;
	return deparse_node(index,
						list_nth(read_node_tree(index, Anum_pg_index_indexprs), expression_index));
}

/* Like sql_deparse_index_column(), for the predicate.  Returns "true" if there is none. */
const char *
sql_deparse_index_predicate(Relation index)
{
	Node *predicate = read_node_tree(index, Anum_pg_index_indpred);

	return predicate == nullptr ? "true" : deparse_node(index, predicate);
}

/*
 * Return true if two indexes have the same operator families (and hence access method), columns and
 * predicate.  Columns are compared by name, so the indexes may be on different tables.
 */
bool
sql_is_same_index_definition(Relation left, Relation right)
{
	int column_count = IndexRelationGetNumberOfKeyAttributes(left);

	if (column_count != IndexRelationGetNumberOfKeyAttributes(right))
		return false;
	for (int i = 0; i < column_count; i++)
		if (left->rd_opfamily[i] != right->rd_opfamily[i] ||
			strcmp(sql_deparse_index_column(left, i), sql_deparse_index_column(right, i)) != 0)
			return false;
	return strcmp(sql_deparse_index_predicate(left), sql_deparse_index_predicate(right)) == 0;
}
