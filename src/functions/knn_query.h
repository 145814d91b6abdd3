/*
 * knn_query.h
 *		Describes the nearest-neighbor query that a vsearch or pgvector index supports.
 */
#ifndef VSEARCH_FUNCTIONS_KNN_QUERY_H
#define VSEARCH_FUNCTIONS_KNN_QUERY_H

#include "engine/graph/engine.h"
#include "functions/sampler.h"

typedef struct KnnIndex
{
	Oid index_oid;
	const char *index_name;
	const char *table_name; /* quoted for use in SQL */
	const char *method_name;
	List *leaf_oids; /* from target_lock_leaves() */

	VectorSource source;
	Metric metric;
	const char *operator_name; /* OPERATOR(schema.name) */
	const char *ef_setting_name;

	bool is_vsearch;
	IndexOptions options;	   /* if is_vsearch; ignores the session's search settings */
	bool has_session_override; /* the session overrides ef_search or target_recall */
} KnnIndex;

extern KnnIndex knn_open_index(Oid index_oid);
extern KnnIndex knn_open_citus_index(Oid index_oid);
extern KnnIndex knn_open_vsearch_index(Oid index_oid);
extern KnnIndex knn_open_engine_index(Oid index_oid, const IndexEngine *engine);
extern KnnIndex knn_open_graph_index(Oid index_oid);
extern char *knn_build_filter_sql(const char *filter);
extern char *knn_build_alter_sql(const KnnIndex *target, const char *options, bool rebuild);

#endif
