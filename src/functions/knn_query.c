/*
 * knn_query.c
 *		Reads from the catalogs the parts of the nearest-neighbor query that an index supports.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_operator.h"
#include "commands/defrem.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "functions/index_access.h"
#include "functions/internal_sql.h"
#include "functions/knn_query.h"
#include "functions/role_switch.h"

/* Makes a statement of a filter, so that it can be parsed. */
constexpr char FILTER_PREFIX[] = "SELECT WHERE ";

/* Return the name of the setting that controls the search size of the index's access method. */
static const char *
get_ef_setting_name(Relation index, const char *method_name)
{
	if (target_is_vsearch_index(index))
		return "vsearch.ef_search";
	if (strcmp(method_name, "hnsw") == 0)
		return "hnsw.ef_search";
	if (strcmp(method_name, "ivfflat") == 0)
		return "ivfflat.probes";
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is a %s index, expected a vsearch or pgvector index",
						   RelationGetRelationName(index), method_name)));
}

/*
 * Set target's metric and operator_name.  Operators are identified by name, because pgvector gives
 * all of them strategy number 1.
 */
static void
find_operator(KnnIndex *target, Relation index)
{
	Oid type = index->rd_opcintype[0];
	Oid operator_oid = InvalidOid;
	const VectorType *vector_type = vector_lookup_type(type);
	HeapTuple tuple;
	Form_pg_operator form;

	Assert(target->metric == 0);
	for (int16 strategy = 1; strategy <= METRIC_COUNT && !OidIsValid(operator_oid); strategy++)
		operator_oid = get_opfamily_member(index->rd_opfamily[0], type, type, strategy);
	for (Metric metric = 1; metric <= METRIC_COUNT && OidIsValid(operator_oid); metric++)
		if (strcmp(get_opname(operator_oid), metric_get_operator_name(metric)) == 0 &&
			vector_type != NULL && vector_type->kind == metric_get_descriptor(metric)->vector_kind)
			target->metric = metric;
	if (target->metric == 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "index \"%s\" has a column type or distance operator that vsearch does not support",
				 target->index_name)));

	tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(operator_oid));
	form = (Form_pg_operator) GETSTRUCT(tuple);
	target->operator_name =
		psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(form->oprnamespace)),
				 NameStr(form->oprname));
	ReleaseSysCache(tuple);
}

/*
 * Return the source of the rows that index covers.  Unless index is itself in leaf_oids, those
 * include the table's partitions or chunks.
 */
static VectorSource
make_indexed_row_source(Relation index, const List *leaf_oids)
{
	Oid table = index->rd_index->indrelid;
	bool is_leaf = list_member_oid(leaf_oids, RelationGetRelid(index));
	VectorSource source = {
		.name = psprintf("index \"%s\"", RelationGetRelationName(index)),
		.relation = table,
		.role = role_choose_for_query(table),
		.from_clause = psprintf("%s%s", is_leaf ? "ONLY " : "", sql_get_qualified_name(table)),
		.type_oid = index->rd_opcintype[0]};

	/* Names must be deparsed under the search path that will resolve them. */
	SavedRole saved_role = role_switch_begin(source.role);

	source.expression = sql_deparse_index_column(index, 0);
	source.condition = sql_deparse_index_predicate(index);
	role_switch_end(saved_role);
	return source;
}

/* Set target's options and has_session_override. */
static void
read_search_options(KnnIndex *target, Relation index)
{
	SearchParameters session_parameters = options_get_effective(index).search;
	int guc_level = NewGUCNestLevel();

	Assert(target->is_vsearch);
	sql_override_setting("vsearch.ef_search", "0");
	sql_override_setting("vsearch.target_recall", "0");
	target->options = options_get_effective(index);
	AtEOXact_GUC(true, guc_level);
	target->has_session_override =
		session_parameters.ef_search != target->options.search.ef_search ||
		session_parameters.target_recall != target->options.search.target_recall;
}

/* The caller has locked the index and its table. */
static KnnIndex
describe_index(Oid index_oid, List *leaf_oids)
{
	KnnIndex target = {.index_oid = index_oid, .leaf_oids = leaf_oids};
	Relation index = index_open(index_oid, NoLock);

	target.index_name = get_rel_name(index_oid);
	target.table_name = sql_get_display_name(index->rd_index->indrelid);
	target.method_name = get_am_name(index->rd_rel->relam);
	target.ef_setting_name = get_ef_setting_name(index, target.method_name);
	target.source = make_indexed_row_source(index, target.leaf_oids);
	target.is_vsearch = target_is_vsearch_index(index);
	if (target.is_vsearch)
		read_search_options(&target, index);
	find_operator(&target, index);
	index_close(index, NoLock);
	return target;
}

/* Describe a vsearch or pgvector index.  Takes the locks of target_lock_leaves(). */
KnnIndex
knn_open_index(Oid index_oid)
{
	return describe_index(index_oid, target_lock_leaves(index_oid));
}

/* Like knn_open_index(), for an index on a Citus table, which has no local leaves. */
KnnIndex
knn_open_citus_index(Oid index_oid)
{
	target_lock_index(index_oid);
	return describe_index(index_oid, NIL);
}

[[noreturn]] static void
report_wrong_method(const KnnIndex *target, const char *expected_method)
{
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is not %s index", target->index_name, expected_method),
					errhint("vsearch_recall accepts all vsearch and pgvector indexes.")));
}

KnnIndex
knn_open_vsearch_index(Oid index_oid)
{
	KnnIndex target = knn_open_index(index_oid);

	if (!target.is_vsearch)
		report_wrong_method(&target, "a vsearch");
	return target;
}

/* Like knn_open_index(), but raise an error unless the index uses engine. */
KnnIndex
knn_open_engine_index(Oid index_oid, const IndexEngine *engine)
{
	KnnIndex target = knn_open_index(index_oid);

	if (target.options.engine != engine)
		report_wrong_method(&target, engine->description);
	return target;
}

/* Return the metadata of the first graph of target that has dimensions, or default values. */
static IndexMetadata
get_stored_metadata(const KnnIndex *target)
{
	ListCell *cell;

	foreach (cell, target->leaf_oids)
	{
		OpenIndex open_index;

		engine_open_index(&open_index, (IndexFile){target_open_index(lfirst_oid(cell)),
												   .is_for_estimates = true});
		engine_close_index(&open_index);
		index_close(open_index.storage.file.index, NoLock);
		if (engine_has_dimensions(&open_index))
			return open_index.storage.meta;
	}
	return (IndexMetadata){.metric = target->metric, .code_bits = MAX_CODE_BITS};
}

/* Like knn_open_engine_index(), and replace the default bits and m by those of the stored graph. */
KnnIndex
knn_open_graph_index(Oid index_oid)
{
	KnnIndex target = knn_open_engine_index(index_oid, &graph_engine);
	IndexMetadata meta = get_stored_metadata(&target);

	graph_resolve_defaults(&target.options, &meta);
	return target;
}

/* Error context callback that makes a syntax error's position relative to filter. */
static void
add_filter_error_context(void *filter)
{
	int position = geterrposition() - (int) strlen(FILTER_PREFIX);

	errposition(0);
	internalerrposition(Max(position, 0));
	internalerrquery(filter);
	errcontext("in the argument filter");
}

/*
 * Return filter in parentheses.  Raises an error unless it is exactly one expression, so that it
 * cannot alter the statement around it.
 */
char *
knn_build_filter_sql(const char *filter)
{
	ErrorContextCallback error_context = {error_context_stack, add_filter_error_context,
										  (void *) filter};
	List *statements;
	const SelectStmt *select;
	SelectStmt *where_only = makeNode(SelectStmt);

	error_context_stack = &error_context;
	statements = raw_parser(psprintf("%s%s", FILTER_PREFIX, filter), RAW_PARSE_DEFAULT);
	error_context_stack = error_context.previous;

	select = castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
	where_only->whereClause = select->whereClause;
	where_only->limitOption = select->limitOption;
	if (list_length(statements) != 1 || linitial_node(RawStmt, statements)->stmt_len != 0 ||
		!equal(select, where_only))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("filter must be a single Boolean expression, as in a WHERE clause")));
	return psprintf("(%s\n)", filter);
}

/*
 * Return statements that set options and, if rebuild is set, reindex.  They name each leaf index,
 * because ALTER INDEX cannot set options on a partitioned index.
 */
char *
knn_build_alter_sql(const KnnIndex *target, const char *options, bool rebuild)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach (cell, target->leaf_oids)
	{
		const char *name = sql_get_display_name(lfirst_oid(cell));

		appendStringInfo(&sql, "%sALTER INDEX %s SET (%s);", sql.len > 0 ? " " : "", name, options);
		if (rebuild)
			appendStringInfo(&sql, " REINDEX INDEX %s;", name);
	}
	return sql.data;
}
