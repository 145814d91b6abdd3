/*
 * etar.c
 *		vsearch_etar_head(), which returns the coordinates that an etar_scan index reads for a
 *		query.
 */
#include "postgres.h"

#include "engine/etar/engine.h"
#include "engine/etar/scan.h"
#include "functions/arguments.h"
#include "functions/index_access.h"
#include "functions/knn_query.h"
#include "functions/result.h"

typedef struct HeadRequest
{
	Vector query;
	Bitmapset *coordinates;
} HeadRequest;

/* LeafIndexVisitor that adds the coordinates of the query's head to arg, a HeadRequest. */
static void
add_leaf_head(void *arg, Relation heap, Relation index)
{
	HeadRequest *request = arg;
	OpenIndex open_index;

	engine_open_index(&open_index, (IndexFile){index});
	if (!engine_has_dimensions(&open_index))
		return;
	engine_check_dimensions(&open_index, request->query.dims, open_index.storage.transform.dims);
	request->coordinates =
		bms_join(request->coordinates,
				 etar_get_head_coordinates(&open_index, request->query.values, DEFAULT_SCAN_K));
}

PG_FUNCTION_INFO_V1(vsearch_etar_head);

Datum
vsearch_etar_head(PG_FUNCTION_ARGS)
{
	KnnIndex target = knn_open_engine_index(PG_GETARG_OID(0), &etar_engine);
	HeadRequest request = {argument_get_query_vector(fcinfo, 1, target.source.type_oid)};

	target_visit_leaves(target.index_oid, target.leaf_oids, add_leaf_head, &request);
	return result_make_int_array(request.coordinates);
}
