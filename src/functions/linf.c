/*
 * linf.c
 *		vsearch_linf_coordinates() and vsearch_linf_nearest(), which expose the coordinate subsets
 *		of a linf_subset index and search with them.
 */
#include "postgres.h"

#include <math.h>

#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "engine/linf/engine.h"
#include "engine/linf/nearest.h"
#include "engine/linf/subset.h"
#include "functions/arguments.h"
#include "functions/index_access.h"
#include "functions/knn_query.h"
#include "functions/result.h"

typedef struct NearestRequest
{
	Vector query;
	bool use_tree;
	bool has_one_leaf;
	LinfNearestRow result; /* the nearest row in the leaves searched so far */
	Oid result_table_oid;  /* the table or partition that contains it */
} NearestRequest;

/* LeafIndexVisitor that adds the index's subset coordinates to arg, a Bitmapset pointer. */
static void
add_leaf_coordinates(void *arg, Relation heap, Relation index)
{
	Bitmapset **coordinates = arg;
	OpenIndex open_index;

	engine_open_index(&open_index, (IndexFile){index});
	if (engine_has_dimensions(&open_index))
		*coordinates = bms_join(*coordinates, linf_get_subset_coordinates(&open_index));
}

PG_FUNCTION_INFO_V1(vsearch_linf_coordinates);

Datum
vsearch_linf_coordinates(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_engine_index(PG_GETARG_OID(0), &linf_engine);
	Bitmapset *coordinates = NULL;

	target_visit_leaves(target.index_oid, target.leaf_oids, add_leaf_coordinates, &coordinates);
	return result_make_int_array(coordinates);
}

/* LeafIndexVisitor that updates arg, a NearestRequest, if index has a nearer visible row. */
static void
search_leaf(void *arg, Relation heap, Relation index)
{
	NearestRequest *request = arg;
	OpenIndex open_index;
	RecheckState recheck = {heap, index, GetActiveSnapshot()};
	LinfNearestRow *result = &request->result;
	double previous_bound = result->bound;
	Datum value;
	bool is_null;

	/* Like an index scan, so that SERIALIZABLE detects the concurrent insertion of a nearer row. */
	PredicateLockRelation(index, GetActiveSnapshot());
	engine_open_index(&open_index, (IndexFile){index});
	if (!engine_has_dimensions(&open_index))
		return;
	engine_check_dimensions(&open_index, request->query.dims, open_index.storage.transform.dims);
	linf_find_nearest(
		&open_index, &recheck,
		(LinfNearestQuery){request->query.values, request->use_tree, request->has_one_leaf},
		result);
	if (result->bound < previous_bound)
		request->result_table_oid = RelationGetRelid(heap);

	/* The index stores the root of a HOT chain; return the ctid of the visible version. */
	if (result->bound < previous_bound &&
		recheck_fetch_value(&recheck, result->heap_tid, &value, &is_null))
		result->heap_tid = recheck.slot->tts_tid;
	recheck_free_state(&recheck);
}

/* Return true for "tree" and false for "subset".  Raises an error for any other method. */
static bool
is_tree_method(const char *method)
{
	if (pg_strcasecmp(method, "subset") != 0 && pg_strcasecmp(method, "tree") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown method \"%s\"", method),
				 errhint("The methods are \"subset\" and \"tree\".")));
	return pg_strcasecmp(method, "tree") == 0;
}

PG_FUNCTION_INFO_V1(vsearch_linf_nearest);

Datum
vsearch_linf_nearest(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_engine_index(PG_GETARG_OID(0), &linf_engine);
	NearestRequest request = {argument_get_query_vector(fcinfo, 1, target.source.type_oid),
							  is_tree_method(text_to_cstring(PG_GETARG_TEXT_PP(2))),
							  list_length(target.leaf_oids) == 1,
							  {.bound = INFINITY, .approximation_factor = 1}};
	ResultWriter writer = result_begin_rows(fcinfo);

	target_visit_leaves(target.index_oid, target.leaf_oids, search_leaf, &request);
	if (!ItemPointerIsValid(&request.result.heap_tid))
		return writer.return_value;
	result_add_datum(&writer, PointerGetDatum(&request.result.heap_tid), false);
	RESULT_ADD_NUMBERS(&writer, request.result.bound, request.result.approximation_factor,
					   request.result.values_read);

	/* Version 0.1.0 declares no row_tableoid, so its row is already complete. */
	if (writer.next_column > 0)
		result_add_datum(&writer, ObjectIdGetDatum(request.result_table_oid), false);
	return writer.return_value;
}
