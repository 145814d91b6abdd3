/*
 * open_index.h
 *		An open index: its engine, options, vector type and storage.
 */
#ifndef VSEARCH_ENGINE_OPEN_INDEX_H
#define VSEARCH_ENGINE_OPEN_INDEX_H

#include "engine/engine.h"
#include "types/key.h"

/*
 * The bytes reserved for an engine's state.  It is inline so that opening an index, which every
 * query and insert does, allocates nothing for it.  Each engine asserts that its struct fits.
 */
constexpr size_t ENGINE_STATE_SIZE = 384;

/* The engine's state points into this struct, so it must not be moved while the index is open. */
struct OpenIndex
{
	const IndexEngine *engine;
	const VectorType *vector_type;
	IndexOptions options;
	IndexStorage storage;
	alignas(MAXIMUM_ALIGNOF) char engine_state[ENGINE_STATE_SIZE]; /* opaque */
};

extern void engine_create_fork(Relation index, ForkNumber fork);
extern void engine_replace_file(Relation index);
extern bool engine_is_index_too_new(Relation index);

extern void engine_open_index(OpenIndex *open_index, IndexFile file);
extern float *engine_compute_center(const IndexEngine *engine, Metric metric,
									const float *const *rows, int row_count, int dims);
extern float *engine_compute_input_center(const IndexEngine *engine, Metric metric,
										  const float *const *rows, int row_count, int dims);
extern void engine_set_dimensions(OpenIndex *open_index, const float *const *rows, int row_count,
								  int dims);
extern Vector engine_read_vector(const OpenIndex *open_index, Datum datum);
extern void engine_check_vector(const OpenIndex *open_index, Vector vector);
extern void engine_check_dimensions(const OpenIndex *open_index, int dims, int expected_dims);
extern void engine_select_row_group(OpenIndex *open_index, const Datum *values,
									const bool *is_null);
extern void engine_insert_special_row(OpenIndex *open_index, RecordId posting_id,
									  ItemPointer heap_tid);
extern bool engine_try_insert_zero_vector(OpenIndex *open_index, Vector vector,
										  ItemPointer heap_tid);
extern const Tuning *engine_get_group_tuning(const IndexFile *file, const IndexMetadata *meta);
extern void engine_run_maintenance(OpenIndex *open_index, Relation heap);
extern SlotCounts engine_verify_index(OpenIndex *open_index, HeapTidVisitor visit, void *arg);
extern void engine_close_index(OpenIndex *open_index);

static inline bool
engine_has_dimensions(const OpenIndex *open_index)
{
	return open_index->storage.meta.dims != 0;
}

/* values is a vector of the index's kind and dimensions. */
static inline Vector
engine_make_vector(const OpenIndex *open_index, const float *values)
{
	return (Vector) {values, open_index->storage.transform.dims, open_index->vector_type->kind};
}

/* Return true if the index has dimensions and they differ from dims. */
static inline bool
engine_has_other_dimensions(const OpenIndex *open_index, int dims)
{
	return engine_has_dimensions(open_index) && open_index->storage.transform.dims != dims;
}

#endif
