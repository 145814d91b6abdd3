/*
 * citus_shards.h
 *		Calls a SQL function for each shard of an index on a Citus table.
 */
#ifndef VSEARCH_FUNCTIONS_CITUS_SHARDS_H
#define VSEARCH_FUNCTIONS_CITUS_SHARDS_H

#include "functions/result.h"
#include "functions/sampler.h"

typedef struct ShardCall
{
	Oid index_oid;
	const char *function;  /* one of the extension's; its first argument is the shard's index */
	const char *arguments; /* SQL for its other arguments, or NULL */

	/*
	 * If not NULL, a query that combines the results.  It reads them from the relation shard_rows,
	 * which has the function's columns that are defined in "columns", and two more: shard_index,
	 * and is_replica, which is false for exactly one placement of each shard.
	 */
	const char *query;
	const char *columns;
} ShardCall;

typedef struct ShardRow
{
	Datum values[MAX_RESULT_COLUMNS];
	bool nulls[MAX_RESULT_COLUMNS];
} ShardRow;

typedef struct ShardResult
{
	List *rows;		  /* of ShardCall.query; each is a ShardRow */
	ErrorData *error; /* if not NULL, the first failure; rows is then empty */
} ShardResult;

/* Query vectors in a form that can be sent to the shards. */
typedef struct ShardQueries
{
	const char *literal; /* a quoted SQL literal */
	bool is_truncated;	 /* its size limited the number of queries */
} ShardQueries;

extern bool citus_has_shards(Oid index_oid);
extern ShardResult citus_try_call_on_shards(ShardCall call);
extern List *citus_call_on_shards(ShardCall call);
extern void citus_write_row(ResultWriter *writer, const ShardRow *row);

extern ShardQueries citus_sample_queries(const VectorSource *source, int count, uint64 seed);
extern VectorSource citus_read_queries(const char *text, Oid type);

#endif
