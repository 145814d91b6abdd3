/*
 * open_index.c
 *		Creates and opens index files, and does the operations common to all engines.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/xloginsert.h"
#include "catalog/storage_xlog.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "core/vector/center.h"
#include "core/vector/projection.h"
#include "engine/open_index.h"
#include "page/basis_cache.h"
#include "page/posting.h"
#include "platform/compat.h"
#include "types/opclass.h"

/*
 * The exponents in ef ~ node_count^exponent for groups that are larger and smaller than those of
 * the calibration trials.  Text embeddings have about 0.45, and image descriptors less.
 */
constexpr double LARGER_GROUP_EXPONENT = 0.4;
constexpr double SMALLER_GROUP_EXPONENT = 0.3;

/*
 * The limit of that reduction.  On data of low intrinsic dimensionality, the ef of small groups
 * hardly falls with their size, and they are cheap to search anyway.
 */
constexpr double MIN_GROUP_EF_RATIO = 0.55;

/*
 * A factor on every group's ef.  Trials measure a mean, but groups of equal size differ in
 * difficulty: on text embeddings, one with a narrow topic needs this much more for queries on other
 * topics.
 */
constexpr double GROUP_EF_MARGIN = 1.2;

/*
 * Write an empty index into fork, which must be empty.  The caller must write the WAL for the
 * main fork.  Raise an error if the method does not support the operator class.
 */
void
engine_create_fork(Relation index, ForkNumber fork)
{
	IndexOptions options = options_get_effective(index);

	Assert(fork == MAIN_FORKNUM || fork == INIT_FORKNUM);
	key_check_columns(index);

	Metric metric = opclass_get_metric(index);
	IndexMetadata meta = {.engine = options.engine->kind, .metric = metric};

	if (!options.engine->supports_metric(metric) ||
		metric_get_descriptor(metric)->vector_kind != opclass_get_vector_type(index)->kind)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			 errmsg(
				 "access method of index \"%s\" does not support the metric \"%s\" of its operator class",
				 RelationGetRelationName(index), metric_get_descriptor(metric)->name)));
	if (options.engine->initialize_metadata != NULL)
		options.engine->initialize_metadata(&options, &meta);
	meta_create_index(index, fork, meta);
	if (options.engine->create_root != NULL)
		options.engine->create_root(index, fork);
	if (key_count_columns(index) > 0)
		key_tree_create_root(index, fork);
}

/*
 * Give index a new, empty file, as TRUNCATE does.  A rollback, or a crash before the commit,
 * restores the old file.  The caller holds AccessExclusiveLock on index.
 */
void
engine_replace_file(Relation index)
{
	Assert(CheckRelationLockedByMe(index, AccessExclusiveLock, false));
	compat_set_new_relfile(index, index->rd_rel->relpersistence);
	engine_create_fork(index, MAIN_FORKNUM);
	if (RelationNeedsWAL(index))
		log_newpage_range(index, MAIN_FORKNUM, 0, RelationGetNumberOfBlocks(index), true);
	if (index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED)
	{
		smgrcreate(RelationGetSmgr(index), INIT_FORKNUM, false);
		log_smgrcreate(&compat_get_file_locator(index), INIT_FORKNUM);
		engine_create_fork(index, INIT_FORKNUM);
	}
}

/* Raise index_corrupted unless meta is valid for engine and for vectors of kind. */
static void
check_metadata(const IndexEngine *engine, VectorKind kind, const IndexFile *file,
			   const IndexMetadata *meta)
{
	if (meta->engine != engine->kind)
		file_report_corruption(file, META_BLOCK, "metapage has engine %u, expected %u",
							   (uint32) meta->engine, (uint32) engine->kind);
	if (!engine->supports_metric(meta->metric) ||
		metric_get_descriptor(meta->metric)->vector_kind != kind)
		file_report_corruption(file, META_BLOCK, "the index method does not support metric %s",
							   metric_get_descriptor(meta->metric)->name);
	meta_check_range(file, "dims", meta->dims, 0, engine_get_max_dimensions(engine, kind));
	if (engine->check_metadata != NULL)
		engine->check_metadata(file, meta);
}

/* Return the stored basis for transform.  The engine has validated meta. */
static PrincipalBasis
read_basis(IndexFile *file, const IndexMetadata *meta, const VectorTransform *transform)
{
	PrincipalBasis basis = {transform->padded_dims, (int) meta->sketch_words * KERNEL_BLOCK_SIZE,
							(int) meta->reflection_count};

	basis.entries =
		basis_cache_get_entries(file, meta, basis_get_size(basis.dims, basis.reflection_count));
	return basis;
}

/* Read the metapage, the center and the basis, and initialize the engine's state. */
static void
open_store(OpenIndex *open_index)
{
	const IndexEngine *engine = open_index->engine;
	IndexStorage *storage = &open_index->storage;
	const IndexMetadata *meta = &storage->meta;

	Assert((engine->choose_center == NULL) == (engine->create_transform == NULL));
	storage->meta = meta_read_metadata(&storage->file);
	check_metadata(engine, open_index->vector_type->kind, &storage->file, meta);
	storage->transform = (VectorTransform){meta->metric, (int) meta->dims};
	if (meta->dims != 0 && engine->create_transform != NULL)
		storage->transform = engine->create_transform(meta, meta_read_center(&storage->file, meta),
													  open_index->vector_type->operator_lanes);
	if (meta->reflection_count > 0 && storage->transform.is_rotated &&
		!storage->file.is_for_estimates)
		transform_set_basis(&storage->transform,
							read_basis(&storage->file, meta, &storage->transform));
	engine->open_store(open_index);
}

/* Return true if indcheckxmin forbids using index under snapshot. */
static bool
is_newer_than_snapshot(Relation index, Snapshot snapshot)
{
	return index->rd_index->indcheckxmin &&
		   !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								  snapshot->xmin);
}

/*
 * Read the options and the metapage of file.index, which the caller has locked.  Memory is
 * allocated in the current context.  open_index must not be moved until engine_close_index().
 */
void
engine_open_index(OpenIndex *open_index, IndexFile file)
{
	/* The planner checks this too, but a cached plan locks its indexes only when it starts. */
	if (file.snapshot != NULL && is_newer_than_snapshot(file.index, file.snapshot))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("index \"%s\" was rebuilt after the query's snapshot was taken",
							   RelationGetRelationName(file.index)),
						errhint("Retry the transaction.")));
	open_index->options = options_get_effective(file.index);
	open_index->engine = open_index->options.engine;
	open_index->vector_type = opclass_get_vector_type(file.index);
	if (key_count_columns(file.index) > 0)
		file.key_root_block = SPECIAL_POSTING_BLOCK + 1 + (open_index->engine->create_root != NULL);
	file.group = (KeyGroup){};
	open_index->storage.file = file;
	open_store(open_index);
}

/*
 * Return the center that engine, which must have choose_center, chooses for a sample of rows.  It
 * uses the first MAX_CENTER_SAMPLE_ROWS.
 */
float *
engine_compute_center(const IndexEngine *engine, Metric metric, const float *const *rows,
					  int row_count, int dims)
{
	const float *selected_rows[MAX_CENTER_SAMPLE_ROWS];
	int selected_count = center_select_rows(metric, rows, Min(row_count, MAX_CENTER_SAMPLE_ROWS),
											dims, selected_rows);
	float *center = palloc0(dims * sizeof(float));

	if (selected_count > 0)
		engine->choose_center(metric, selected_rows, selected_count, dims, center);
	return center;
}

/* Like engine_compute_center(), but if metric is projected, for the projections of rows. */
float *
engine_compute_input_center(const IndexEngine *engine, Metric metric, const float *const *rows,
							int row_count, int dims)
{
	float *projections[MAX_CENTER_SAMPLE_ROWS];
	float *center;

	if (!metric_is_projected(metric))
		return engine_compute_center(engine, metric, rows, row_count, dims);
	row_count = Min(row_count, MAX_CENTER_SAMPLE_ROWS);
	for (int i = 0; i < row_count; i++)
		projections[i] = projection_create(metric, rows[i], dims);
	center = engine_compute_center(engine, projection_get_metric(metric),
								   (const float *const *) projections, row_count,
								   projection_get_dims(metric, dims));
	for (int i = 0; i < row_count; i++)
		pfree(projections[i]);
	return center;
}

/*
 * Set the dimensions, the center and the basis of an index from a sample of rows, and reopen its
 * store.  If another backend has set them first, only check that dims is the same.
 */
void
engine_set_dimensions(OpenIndex *open_index, const float *const *rows, int row_count, int dims)
{
	IndexMetadata proposed = open_index->storage.meta;
	float *center = NULL;
	PrincipalBasis basis = {};

	Assert(dims >= 1 &&
		   dims <= engine_get_max_dimensions(open_index->engine, open_index->vector_type->kind));
	Assert(row_count > 0);
	Assert(!engine_has_dimensions(open_index));
	proposed.dims = dims;
	if (open_index->engine->choose_layout != NULL)
		open_index->engine->choose_layout(&open_index->storage.file, &proposed);
	if (open_index->engine->choose_center != NULL)
		center =
			engine_compute_input_center(open_index->engine, proposed.metric, rows, row_count, dims);
	if (open_index->engine->get_basis_sample_size != NULL)
	{
		VectorTransform transform = open_index->engine->create_transform(&proposed, center, 0);

		basis = transform_train_basis(&transform, rows, row_count,
									  (int) proposed.sketch_words * KERNEL_BLOCK_SIZE);
	}
	if (basis.reflection_count > 0)
		elog(DEBUG1, "index \"%s\" has a basis of %d principal components",
			 RelationGetRelationName(open_index->storage.file.index), basis.reflection_count);
	meta_set_dimensions(&open_index->storage.file, &proposed, center, &basis);
	open_store(open_index);
	engine_check_dimensions(open_index, dims, open_index->storage.transform.dims);
}

void
engine_check_dimensions(const OpenIndex *open_index, int dims, int expected_dims)
{
	if (dims != expected_dims)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_EXCEPTION),
				 errmsg("vector has %d dimensions, but those in index \"%s\" have %d", dims,
						RelationGetRelationName(open_index->storage.file.index), expected_dims),
				 errdetail("All live vectors in an index must have the same dimensions.")));
}

/* Read a row's vector or a query, and apply engine_check_vector() to it. */
Vector
engine_read_vector(const OpenIndex *open_index, Datum datum)
{
	Vector vector = open_index->vector_type->read_datum(datum);

	engine_check_vector(open_index, vector);
	return vector;
}

/* Raise an error unless the index can hold a vector of these dimensions. */
void
engine_check_vector(const OpenIndex *open_index, Vector vector)
{
	int max_dims = engine_get_max_dimensions(open_index->engine, vector.kind);

	Assert(vector.kind == open_index->vector_type->kind);
	if (engine_has_dimensions(open_index))
		engine_check_dimensions(open_index, vector.dims, open_index->storage.transform.dims);
	else if (vector.dims > max_dims)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("vector has %d dimensions, but index \"%s\" allows at most %d", vector.dims,
						RelationGetRelationName(open_index->storage.file.index), max_dims)));
}

/*
 * If the index has key columns, select the group of the row with the indexed columns values, after
 * adding it to the key directory if it is new.
 */
void
engine_select_row_group(OpenIndex *open_index, const Datum *values, const bool *is_null)
{
	IndexFile *file = &open_index->storage.file;

	if (!file_has_keys(file))
		return;

	RowKey key = key_hash_row(file->index, values, is_null);

	open_index->storage.file.group = key_directory_add_group(file, &key);
}

/* Add heap_tid to the NaN or NULL posting, and to the selected group's rows of that posting. */
void
engine_insert_special_row(OpenIndex *open_index, RecordId posting_id, ItemPointer heap_tid)
{
	IndexStorage *storage = &open_index->storage;

	posting_add_to_special(&storage->file, posting_id, heap_tid);
	if (file_has_keys(&storage->file))
		key_directory_add_member(&storage->file, key_directory_get_special_kind(posting_id),
								 storage->file.group.id, member_from_tid(heap_tid));
}

static double
compute_group_ef_factor(double node_count, double calibrated_size)
{
	if (!(calibrated_size >= 1))
		return 1;
	return GROUP_EF_MARGIN *
		   fmax(pow(fmax(node_count, 1) / calibrated_size,
					node_count > calibrated_size ? LARGER_GROUP_EXPONENT : SMALLER_GROUP_EXPONENT),
				MIN_GROUP_EF_RATIO);
}

/* Return the tuning for the selected group, which may be in the current memory context. */
const Tuning *
engine_get_group_tuning(const IndexFile *file, const IndexMetadata *meta)
{
	if (file->group.id == ALL_GROUPS)
		return &meta->tuning;

	Tuning *tuning = memcpy(palloc(sizeof(Tuning)), &meta->tuning, sizeof(Tuning));
	float factor =
		(float) compute_group_ef_factor(file->group.node_count, meta->calibrated_group_size);

	tuning->row_count = tuning->node_count = file->group.node_count;
	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
		for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
			for (int i = 0; i < RECALL_GRID_SIZE; i++)
			{
				float *ef = &tuning->ef_tables[rho_level].values[k_index][i];

				/* A valid ef is at least 1, and 0 means that there are no trials. */
				if (*ef >= 1)
					*ef = fmaxf(*ef * factor, 1);
			}
	return tuning;
}

/*
 * If the metric normalizes vectors and vector has zero norm, its distance is always NaN: add
 * heap_tid to the NaN posting list and return true.
 */
bool
engine_try_insert_zero_vector(OpenIndex *open_index, Vector vector, ItemPointer heap_tid)
{
	Assert(ItemPointerIsValid(heap_tid));
	if (metric_compute_scale_factor(open_index->storage.transform.metric, vector.values,
									vector.dims) != 0)
		return false;
	engine_insert_special_row(open_index, NAN_POSTING_ID, heap_tid);
	return true;
}

/*
 * Return true if the active snapshot must not use index.  An index built over broken HOT chains
 * holds vectors that an older snapshot does not see, and one whose dimensions changed lacks
 * rows that it does see.
 */
bool
engine_is_index_too_new(Relation index)
{
	return is_newer_than_snapshot(index, GetActiveSnapshot());
}

/*
 * Run the engine's maintenance, if it has any, under the active snapshot.  If
 * maintenance_reads_heap is set, the caller holds ShareUpdateExclusiveLock on heap.
 */
void
engine_run_maintenance(OpenIndex *open_index, Relation heap)
{
	RecheckState recheck = {heap, open_index->storage.file.index, GetActiveSnapshot()};

	Assert(RelationGetRelid(heap) == recheck.index->rd_index->indrelid);
	if (open_index->engine->run_maintenance == NULL || !engine_has_dimensions(open_index) ||
		engine_is_index_too_new(recheck.index))
		return;
	open_index->engine->run_maintenance(open_index, &recheck);
	recheck_free_state(&recheck);
}

/* Check every page, and call visit, which may be NULL, for each heap TID. */
SlotCounts
engine_verify_index(OpenIndex *open_index, HeapTidVisitor visit, void *arg)
{
	int64 special_row_count = posting_verify_special(&open_index->storage.file, visit, arg);
	SlotCounts counts = {0};

	if (engine_has_dimensions(open_index))
		counts = open_index->engine->verify_pages(open_index, visit, arg);
	counts.row_count += special_row_count;
	return counts;
}

void
engine_close_index(OpenIndex *open_index)
{
	if (open_index->engine->close_store != NULL)
		open_index->engine->close_store(open_index);
}
