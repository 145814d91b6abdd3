/*
 * sampler.c
 *		Streams the vectors of a SQL query, one at a time, to a reservoir sampler or an exact
 *		search.
 */
#include "postgres.h"

#include "access/relation.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "core/util/host.h"
#include "core/vector/transform.h"
#include "functions/internal_sql.h"
#include "functions/role_switch.h"
#include "functions/sampler.h"

/* Rows between progress reports, which keeps their cost negligible. */
constexpr int PROGRESS_INTERVAL_ROWS = 4096;

/* Vectors added to the doubled size when the reservoir grows; also its initial size. */
constexpr int MIN_RESERVOIR_GROWTH = 64;

/* The fraction of maintenance_work_mem for a query sample.  The rest is left for the scan. */
constexpr double QUERY_SAMPLE_MEMORY_FRACTION = 0.75;

/* A row ID consists of the low 16 bits of tableoid, which distinguish partitions, and the ctid. */
constexpr int ROW_ID_TABLE_SHIFT = 48;
constexpr int ROW_ID_BLOCK_SHIFT = 16;

/* A DestReceiver that passes the first column of each row to visit. */
typedef struct VectorReceiver VectorReceiver;
struct VectorReceiver
{
	DestReceiver base;
	VectorSource *source;
	const VectorType *type;
	MemoryContext caller_context;
	MemoryContext row_context;
	uint64 row_count;

	/* Called in row_context for each non-NULL value, which is not yet detoasted. */
	void (*visit)(VectorReceiver *receiver, Datum value, uint64 row_id);
	void *arg;
};

typedef struct ReservoirSampler
{
	Metric metric;
	SampleLimit limit;
	pg_prng_state rng_state;
	int capacity; /* maximum count; 0 until the dimensions are known */
	int allocated_count;
	int count;
	uint64 seen_count;
	char *slots; /* each is a dense vector, or the address of a vector of another kind */
	size_t slot_size;
	size_t used_bytes; /* unless the vectors are dense */
	uint64 *row_ids;
} ReservoirSampler;

/*
 * Return the source of a column's vectors.  Takes AccessShareLock on table until the transaction
 * ends.
 */
VectorSource
vector_source_create_for_column(Oid table, const char *column)
{
	sql_lock_relation(table);

	AttrNumber attribute_number = get_attnum(table, column);
	VectorSource source = {.name = psprintf("column \"%s\" of \"%s\"", column, get_rel_name(table)),
						   .relation = table,
						   .role = role_choose_for_query(table),
						   .from_clause = sql_get_qualified_name(table),
						   .expression = quote_identifier(column),
						   .condition = "true"};

	if (attribute_number == InvalidAttrNumber)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("%s does not exist", source.name)));
	source.type_oid = get_atttype(table, attribute_number);
	if (vector_lookup_type(source.type_oid) == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("%s is of type %s, which does not hold vectors", source.name,
							   format_type_be(source.type_oid))));
	return source;
}

/*
 * Return the source of the queries in the first column of relation, cast to type.  They must have
 * dims dimensions, unless that is 0.  Locks like vector_source_create_for_column().
 */
VectorSource
vector_source_create_for_queries(Oid relation, Oid type, int dims)
{
	sql_lock_relation(relation);

	Relation opened = relation_open(relation, NoLock);
	const char *column = NULL;
	VectorSource source;

	for (int i = opened->rd_att->natts - 1; i >= 0; i--)
		if (!TupleDescAttr(opened->rd_att, i)->attisdropped)
			column = pstrdup(NameStr(TupleDescAttr(opened->rd_att, i)->attname));
	relation_close(opened, NoLock);
	if (column == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("\"%s\" has no columns, expected a column of query vectors",
							   get_rel_name(relation))));

	source = vector_source_create_for_column(relation, column);

	/* Arrays need no cast: reading one rounds it to real, as the distance operator does. */
	if (!type_is_array(type) || !type_is_array(getBaseType(source.type_oid)))
	{
		source.expression = psprintf("%s::%s", source.expression, vector_format_cast_type(type));
		source.type_oid = type;
	}
	source.dims = dims;
	return source;
}

/*
 * Raise an error unless statement reads source->relation.  The lock on the relation does not
 * prevent its schema from being renamed and replaced by another.
 */
static void
check_resolved_relation(const VectorSource *source, const CachedPlanSource *statement)
{
	const Query *query = linitial_node(Query, statement->query_list);

	/* The rewriter replaces a view with a subquery. */
	if (get_rel_relkind(source->relation) == RELKIND_VIEW
			? !list_member_oid(statement->relationOids, source->relation)
			: linitial_node(RangeTblEntry, query->rtable)->relid != source->relation)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("the relation of %s was renamed during the call", source->name)));
}

/*
 * Parse sql, a SELECT from source->from_clause, and check that the current user can safely plan
 * it.  The caller has switched to source->role and connected to SPI.
 */
SPIPlanPtr
vector_source_prepare_query(const VectorSource *source, const char *sql, int parameter_count,
							Oid *parameter_types, int cursor_options)
{
	ListCell *cell;

	/* Even parsing can run code: a constant's input function checks domain constraints. */
	role_check_can_plan(source->relation);

	SPIPlanPtr plan = SPI_prepare_cursor(sql, parameter_count, parameter_types, cursor_options);

	if (plan == nullptr)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));

	const CachedPlanSource *statement = linitial(SPI_plan_get_plan_sources(plan));

	check_resolved_relation(source, statement);
	foreach (cell, statement->relationOids)
		if (lfirst_oid(cell) != source->relation)
			role_check_can_plan(lfirst_oid(cell));
	return plan;
}

/*
 * Raise an error unless the first of columns has the source's type.  Each query resolves the names
 * in source->expression again, and may find different objects.
 */
void
vector_source_check_result_type(const VectorSource *source, TupleDesc columns)
{
	Oid type = TupleDescAttr(columns, 0)->atttypid;

	if (!IsBinaryCoercible(type, getBaseType(source->type_oid)))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("%s now yields type %s, expected %s", source->name,
							   format_type_be(type), format_type_be(source->type_oid))));
}

/* Detoast value, and check its dimensions.  The first vector sets source->dims if that is 0. */
static Vector
read_vector(VectorReceiver *receiver, Datum value)
{
	VectorSource *source = receiver->source;
	Vector vector = receiver->type->read_datum(value);

	if (source->dims != 0 && vector.dims != source->dims)
		ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION),
						errmsg("%s has a vector of %d dimensions, expected %d", source->name,
							   vector.dims, source->dims)));
	source->dims = vector.dims;
	return vector;
}

/* Return the row ID for a slot whose second and third columns are ctid and tableoid. */
static uint64
make_row_id(TupleTableSlot *slot)
{
	Assert(slot->tts_nvalid == 3);
	/* A foreign partition need not have a ctid. */
	if (slot->tts_isnull[1] || slot->tts_isnull[2])
		return 0;

	ItemPointer ctid = (ItemPointer) DatumGetPointer(slot->tts_values[1]);

	return (uint64) DatumGetObjectId(slot->tts_values[2]) << ROW_ID_TABLE_SHIFT |
		   (uint64) ItemPointerGetBlockNumberNoCheck(ctid) << ROW_ID_BLOCK_SHIFT |
		   ItemPointerGetOffsetNumberNoCheck(ctid);
}

ItemPointerData
row_id_get_ctid(uint64 row_id)
{
	ItemPointerData ctid;

	ItemPointerSet(&ctid, (BlockNumber) (row_id >> ROW_ID_BLOCK_SHIFT), (OffsetNumber) row_id);
	return ctid;
}

uint16
row_id_get_table_tag(uint64 row_id)
{
	return (uint16) (row_id >> ROW_ID_TABLE_SHIFT);
}

/*
 * Visit the row unless its vector is NULL.  The query's IS NOT NULL condition is insufficient: the
 * planner may omit it, or evaluate the expression a second time.
 */
static bool
receive_row(TupleTableSlot *slot, DestReceiver *destination)
{
	VectorReceiver *receiver = (VectorReceiver *) destination;

	slot_getallattrs(slot);
	if (slot->tts_isnull[0])
		return true;

	MemoryContext old_context = MemoryContextSwitchTo(receiver->row_context);

	receiver->visit(receiver, slot->tts_values[0],
					receiver->source->has_row_ids ? make_row_id(slot) : receiver->row_count);
	if (++receiver->row_count % PROGRESS_INTERVAL_ROWS == 0)
		host_report_progress("reading rows", (double) receiver->row_count, 0);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(receiver->row_context);
	return true;
}

static void
start_receiver(DestReceiver *destination, int operation, TupleDesc columns)
{
	vector_source_check_result_type(((VectorReceiver *) destination)->source, columns);
}

static void
end_receiver(DestReceiver *destination)
{
}

/* Call visit for each non-NULL vector of source, as source->role.  Returns the number of calls. */
static uint64
read_source(VectorSource *source, void (*visit)(VectorReceiver *, Datum, uint64), void *arg)
{
	VectorReceiver receiver = {
		.base = {receive_row, start_receiver, end_receiver, end_receiver, DestTuplestore},
		.source = source,
		.type = vector_lookup_type(source->type_oid),
		.caller_context = CurrentMemoryContext,
		.row_context =
			AllocSetContextCreate(CurrentMemoryContext, "vsearch source", ALLOCSET_DEFAULT_SIZES),
		.visit = visit,
		.arg = arg};
	char *sql = psprintf("SELECT %s%s FROM %s WHERE %s AND %s IS NOT NULL", source->expression,
						 source->has_row_ids ? ", ctid, tableoid" : "", source->from_clause,
						 source->condition, source->expression);
	SavedRole saved_role = role_switch_begin(source->role);
	int guc_level = NewGUCNestLevel();

	/* Rows must come in the same order every time, for a seed to give the same sample. */
	sql_override_setting("synchronize_seqscans", "off");
	sql_override_setting("max_parallel_workers_per_gather", "0");
	sql_override_setting("jit", "off");

	SPI_connect();
	if (SPI_execute_plan_extended(vector_source_prepare_query(source, sql, 0, nullptr, 0),
								  &(SPIExecuteOptions){.read_only = true, .dest = &receiver.base}) <
		0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
	AtEOXact_GUC(true, guc_level);
	role_switch_end(saved_role);
	MemoryContextDelete(receiver.row_context);
	return receiver.row_count;
}

static bool
has_dense_vectors(const ReservoirSampler *sampler)
{
	return metric_get_descriptor(sampler->metric)->vector_kind == VECTOR_KIND_DENSE;
}

/* Return the memory that the limit counts for vector. */
static size_t
get_entry_bytes(const ReservoirSampler *sampler, Vector vector)
{
	return vector_get_size(vector) + sizeof(uint64) +
		   sampler->limit.get_bytes_per_vector(sampler->limit.arg, vector.dims);
}

/* Enlarge the reservoir's arrays, which are in context.  The first call sets the capacity. */
static void
grow_reservoir(ReservoirSampler *sampler, MemoryContext context, Vector vector)
{
	size_t capacity = sampler->limit.requested_count;

	Assert(sampler->count == sampler->allocated_count);
	if (sampler->capacity == 0)
	{
		if (has_dense_vectors(sampler))
			capacity =
				Min(capacity, sampler->limit.memory_bytes / get_entry_bytes(sampler, vector));
		sampler->capacity = (int) Max(capacity, 1);
		sampler->slot_size = has_dense_vectors(sampler) ? vector_get_size(vector) : sizeof(float *);
		sampler->slots = MemoryContextAlloc(context, 0);
		sampler->row_ids = MemoryContextAlloc(context, 0);
	}
	sampler->allocated_count =
		(int) Min(2 * (int64) sampler->allocated_count + MIN_RESERVOIR_GROWTH, sampler->capacity);
	Assert(sampler->allocated_count > sampler->count);
	sampler->slots = repalloc_huge(sampler->slots, sampler->allocated_count * sampler->slot_size);
	sampler->row_ids = repalloc_huge(sampler->row_ids, sampler->allocated_count * sizeof(uint64));
}

static void *
get_slot(const ReservoirSampler *sampler, uint64 slot_index)
{
	return sampler->slots + slot_index * sampler->slot_size;
}

/* Free the vector whose address is in a slot. */
static void
free_vector(ReservoirSampler *sampler, uint64 slot_index, int dims)
{
	float *values = *(float **) get_slot(sampler, slot_index);

	sampler->used_bytes -=
		get_entry_bytes(sampler, vector_create_for_metric(sampler->metric, values, dims));
	pfree(values);
}

/*
 * Store the address of a copy of vector in a slot.  Vectors may differ in size, so this lowers the
 * capacity if they exceed the memory limit.  The order is random, so any prefix is a sample too.
 */
static void
store_address(ReservoirSampler *sampler, uint64 slot_index, Vector vector, MemoryContext context)
{
	*(float **) get_slot(sampler, slot_index) = vector_copy_values(vector, context);
	sampler->used_bytes += get_entry_bytes(sampler, vector);
	while (sampler->used_bytes > sampler->limit.memory_bytes && sampler->count > 1)
	{
		sampler->capacity = --sampler->count;
		free_vector(sampler, sampler->count, vector.dims);
	}
}

/*
 * Reservoir sampling that keeps the sample in random order: the new vector goes to a random slot
 * and, until the reservoir is full, the vector in that slot moves to the end.
 */
static void
sample_row(VectorReceiver *receiver, Datum value, uint64 row_id)
{
	ReservoirSampler *sampler = receiver->arg;
	uint64 slot_index = pg_prng_uint64_range(&sampler->rng_state, 0, sampler->seen_count);
	Vector vector;

	if (sampler->capacity > 0 && slot_index >= (uint64) sampler->capacity)
	{
		sampler->seen_count++;
		return;
	}
	vector = read_vector(receiver, value);
	if (metric_compute_scale_factor(sampler->metric, vector.values, vector.dims) == 0)
		return;

	sampler->seen_count++;
	if (sampler->capacity == 0 || sampler->count < sampler->capacity)
	{
		if (sampler->count == sampler->allocated_count)
			grow_reservoir(sampler, receiver->caller_context, vector);
		memmove(get_slot(sampler, sampler->count), get_slot(sampler, slot_index),
				sampler->slot_size);
		sampler->row_ids[sampler->count++] = sampler->row_ids[slot_index];
	}
	else if (!has_dense_vectors(sampler))
		free_vector(sampler, slot_index, vector.dims);
	Assert(slot_index < (uint64) sampler->count);
	sampler->row_ids[slot_index] = row_id;
	if (has_dense_vectors(sampler))
		memcpy(get_slot(sampler, slot_index), vector.values, sampler->slot_size);
	else
		store_address(sampler, slot_index, vector, receiver->caller_context);
}

static QueryBatch
get_batch(const ReservoirSampler *sampler, int dims)
{
	QueryBatch batch = {
		.excluded_row_ids = sampler->row_ids, .count = sampler->count, .dims = dims};

	if (has_dense_vectors(sampler))
		batch.vectors = get_slot(sampler, 0);
	else
		batch.addresses = get_slot(sampler, 0);
	return batch;
}

/*
 * Sample the vectors whose distances are defined in metric, or raise an error if there are none.
 * The result is allocated in the current memory context.
 */
VectorSample
vector_source_sample_vectors(VectorSource *source, Metric metric, SampleLimit limit, uint64 seed)
{
	ReservoirSampler sampler = {.metric = metric, .limit = limit};

	Assert(limit.requested_count > 0);
	pg_prng_seed(&sampler.rng_state, seed);
	read_source(source, sample_row, &sampler);
	if (sampler.count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("%s has no vectors to measure with", source->name),
				 errdetail("NULLs are ignored, and so are zero vectors under cosine distance.")));
	return (VectorSample){.batch = get_batch(&sampler, source->dims),
						  .population_size = (double) sampler.seen_count,
						  .is_memory_limited = sampler.count < limit.requested_count &&
											   (uint64) sampler.count < sampler.seen_count};
}

void
vector_sample_free(const VectorSample *sample)
{
	const QueryBatch *batch = &sample->batch;

	for (int i = 0; batch->addresses != NULL && i < batch->count; i++)
		pfree((void *) batch->addresses[i]);
	pfree(batch->addresses != NULL ? (void *) batch->addresses : (void *) batch->vectors);
	pfree((void *) batch->excluded_row_ids);
}

static void
add_row_to_exact_knn(VectorReceiver *receiver, Datum value, uint64 row_id)
{
	exact_knn_add_row(receiver->arg, read_vector(receiver, value).values, row_id);
}

/* Add every vector of source to exact_knn, and return their number.  source->dims must be set. */
double
vector_source_run_exact_knn(VectorSource *source, ExactKnn *exact_knn)
{
	Assert(source->dims > 0);
	return (double) read_source(source, add_row_to_exact_knn, exact_knn);
}

typedef struct SearchRequest
{
	Metric metric;
	int k;
} SearchRequest;

static size_t
get_bytes_per_query(const void *arg, int dims)
{
	const SearchRequest *request = arg;

	return exact_knn_get_bytes_per_query(request->metric, dims, request->k);
}

/* Sample as many queries as an exact search for k neighbors can hold in maintenance_work_mem. */
VectorSample
vector_source_sample_queries(VectorSource *source, Metric metric, int requested_count, int k,
							 uint64 seed)
{
	SampleLimit limit = {requested_count, get_bytes_per_query, &(SearchRequest){metric, k},
						 (size_t) (maintenance_work_mem * 1024.0 * QUERY_SAMPLE_MEMORY_FRACTION)};
	VectorSample sample = vector_source_sample_vectors(source, metric, limit, seed);

	if (sample.is_memory_limited)
		ereport(NOTICE,
				(errmsg("maintenance_work_mem limits the sample to %d of the %d queries requested",
						sample.batch.count, requested_count)));
	return sample;
}
