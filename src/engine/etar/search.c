/*
 * search.c
 *		Scores the segments of one directory, and reads the shortlisted rows' codes.
 */
#include "postgres.h"

#include "engine/column/segment.h"
#include "engine/etar/search.h"

/* A code's distance from its own decoded vector is at most this fraction of the vector's norm. */
constexpr double MAX_DECODING_ERROR = 1e-6;

typedef struct SegmentScan
{
	ColumnStore *store;
	EtarQuery *query;
} SegmentScan;

static void
reset_passes(void *arg, const SegmentDirectory *directory)
{
	EtarQuery *query = ((SegmentScan *) arg)->query;

	query->row_count = directory_count_live_rows(directory);
	for (int i = 0; i < query->pass_count; i++)
	{
		shortlist_clear(&query->passes[i].shortlist);
		query->passes[i].values_read = 0;
	}
}

static bool
score_segment(void *arg, ExtentReader *reader)
{
	SegmentScan *scan = arg;
	SegmentLayout layout = column_get_segment_layout(scan->store, (int) reader->extent.item_count);

	return etar_score_segment(scan->query, &layout, &reader->base);
}

/*
 * Fill and trim the shortlist of each of query's passes.  Return the directory that was read, or
 * NULL if directory_visit_segments() reached its limit of attempts.
 */
SegmentDirectory *
etar_scan_segments(ColumnStore *store, EtarQuery *query)
{
	SegmentDirectory *directory;

	Assert(query->pass_count >= 1);
	directory = directory_visit_segments(store->file, reset_passes, score_segment,
										 &(SegmentScan){store, query});
	for (int i = 0; i < query->pass_count; i++)
		shortlist_trim(&query->passes[i].shortlist);
	return directory;
}

/*
 * Call visit for the codes of the pending list and of the shortlist entries in keys that are not in
 * seen_ids, and add them to it.  Return their number, including slots that are now free.
 */
int
etar_visit_shortlist(ColumnStore *store, const SegmentDirectory *directory, const KeyArray *keys,
					 IdSet *seen_ids, CodeVisitor visit, void *arg)
{
	size_t pending_count = directory->root.pending_count;
	CodeId *ids = palloc((pending_count + keys->count) * sizeof(CodeId));
	int count = 0;

	for (size_t i = 0; i < pending_count + keys->count; i++)
	{
		ids[count] = i < pending_count ? directory->root.pending_ids[i]
									   : key_get_id(keys->items[i - pending_count]);
		count += ids[count] != 0 && idset_add(seen_ids, ids[count]);
	}
	code_store_visit_ids(store, ids, count, visit, arg);
	pfree(ids);
	return count;
}

/*
 * Return a code's score, as transform_bound_distance() expects.
 */
double
etar_compute_code_distance(const VectorTransform *transform, const TransformedVector *query,
						   const CodeRecord *code)
{
	return quantizer_compute_score(&transform->quantizer,
								   metric_get_descriptor(transform->metric)->score_kind, query,
								   &code->header.scale, code->values);
}

/* Return the vector that code represents, with a palloc'd direction. */
TransformedVector
etar_decode_row(const VectorTransform *transform, const CodeRecord *code)
{
	TransformedVector vector = {palloc(transform->padded_dims * sizeof(float))};

	quantizer_decode_vector(&transform->quantizer, &code->header.scale, code->values, &vector);
	return vector;
}

/*
 * Return the squared L2 distance between code and a result of etar_decode_row(), for any metric.
 * It is exactly 0 for equal codes.
 */
double
etar_compute_row_distance(const VectorTransform *transform, const TransformedVector *row_vector,
						  const CodeRecord *code)
{
	double max_error = MAX_DECODING_ERROR * row_vector->norm;
	double squared_distance = quantizer_compute_score(
		&transform->quantizer, SCORE_SQUARED_L2, row_vector, &code->header.scale, code->values);

	return squared_distance <= max_error * max_error ? 0 : squared_distance;
}
