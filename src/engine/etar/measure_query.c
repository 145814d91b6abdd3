/*
 * measure_query.c
 *		Finds a query's true neighbors, and the ones that it would miss at each feedback factor.
 *
 * One scan of the columns fills a shortlist for each rho that some factor would choose, and one
 * from all columns for the ground truth.  The stopping rule is then replayed on the positions of
 * the nearest rows in those shortlists.
 */
#include "postgres.h"

#include "core/column/etar_stop_rule.h"
#include "engine/engine.h"
#include "engine/etar/measure_query.h"
#include "engine/etar/search.h"

/* The position of a row that is not in a shortlist.  A row in the pending list has position 0. */
constexpr size_t NOT_LISTED = SIZE_MAX;

typedef struct EtarMeasurer
{
	ColumnStore *store;
	const EtarSearchOptions *search;
	const TransformedVector *query;
	double k;

	int point_count; /* of the feedback grid, that are measured */
	EtarParameters parameters[EF_GRID_SIZE];
	int pass_count; /* without the last, which is for the ground truth */
	EtarPass passes[EF_GRID_SIZE + 1];

	KeyArray nearest; /* (score, code ID); sorted once complete */
} EtarMeasurer;

/* Return the pass for rho.  A new one is inserted so that the passes stay in ascending order. */
static EtarPass *
find_or_add_pass(EtarMeasurer *measurer, double rho)
{
	EtarPass *end = measurer->passes + measurer->pass_count;
	EtarPass *pass = measurer->passes;

	while (pass < end && pass->rho < rho)
		pass++;
	if (pass < end && pass->rho == rho)
		return pass;
	memmove(pass + 1, pass, (end - pass) * sizeof(EtarPass));
	*pass = (EtarPass){rho, measurer->search->options.hmax};
	measurer->pass_count++;
	return pass;
}

/*
 * Choose the parameters at each factor, and the passes that they need.  The ground truth comes from
 * a shortlist as long as any other, since the columns' error may be what causes the misses.
 */
static void
plan_passes(EtarMeasurer *measurer)
{
	EtarSearchOptions search = *measurer->search;
	float *factor = &search.parameters.feedback_factors[feedback_get_k_index(measurer->k)];
	double max_count = fmin(measurer->store->meta->tuning.node_count + 1, MAX_EF_SEARCH);
	size_t truth_length = ETAR_GROUND_TRUTH_ROWS((size_t) measurer->k);

	measurer->point_count = ef_grid_count_points(FEEDBACK_GRID_UNIT * MAX_MEASURED_FACTOR_RATIO *
												 scan_get_factor(&search.parameters, measurer->k));
	for (int i = 0; i < measurer->point_count; i++)
	{
		EtarParameters *parameters = &measurer->parameters[i];

		*factor = (float) (ef_grid_get_ef(i) / FEEDBACK_GRID_UNIT);
		*parameters = etar_get_scan_parameters(measurer->store, &search, measurer->k);
		parameters->min_rerank_count = fmin(parameters->min_rerank_count, max_count);

		Shortlist *shortlist = &find_or_add_pass(measurer, parameters->rho)->shortlist;

		shortlist->limit = Max(
			shortlist->limit, etar_get_tier_end(parameters->min_rerank_count, ETAR_TIER_COUNT - 1));
		truth_length = Max(truth_length, shortlist->limit);
	}
	measurer->passes[measurer->pass_count] = (EtarPass){1, 0, {.limit = truth_length}};
	for (int i = 0; i <= measurer->pass_count; i++)
		measurer->passes[i].shortlist = shortlist_create(measurer->passes[i].shortlist.limit);
}

/* CodeVisitor. */
static void
add_to_nearest(void *arg, CodeId id, const CodeRecord *code)
{
	EtarMeasurer *measurer = arg;

	if (code->header.state == CODE_LIVE)
		key_array_append(
			&measurer->nearest,
			key_pack(etar_compute_code_distance(measurer->store->transform, measurer->query, code),
					 id));
}

/* Compare the upper halves of two keys. */
static int
compare_ids(const void *left, const void *right)
{
	return compare_keys(&(uint64){*(const uint64 *) left >> 32},
						&(uint64){*(const uint64 *) right >> 32});
}

/* Return the 1-based position in shortlist of each row of nearest.  Sorts shortlist. */
static size_t *
find_positions(const KeyArray *nearest, Shortlist *shortlist, const ColumnRoot *root)
{
	size_t *positions = palloc(nearest->count * sizeof(size_t));
	KeyArray *keys = &shortlist->keys;
	KeyArray by_id = key_array_create(keys->count + root->pending_count + 1);

	qsort(keys->items, keys->count, sizeof(uint64), compare_keys);
	for (size_t i = 0; i < keys->count; i++)
		key_array_append(&by_id, (uint64) key_get_id(keys->items[i]) << 32 | (i + 1));
	for (uint32 i = 0; i < root->pending_count; i++)
		key_array_append(&by_id, (uint64) root->pending_ids[i] << 32);
	qsort(by_id.items, by_id.count, sizeof(uint64), compare_keys);

	for (size_t i = 0; i < nearest->count; i++)
	{
		uint64 id = key_get_id(nearest->items[i]);
		uint64 key = id << 32;
		const uint64 *found = bsearch(&key, by_id.items, by_id.count, sizeof(uint64), compare_ids);

		positions[i] = found != NULL ? key_get_id(*found) : NOT_LISTED;
	}
	return positions;
}

/* Return the number of shortlist entries that the stopping rule would rerank. */
static size_t
replay_stop_rule(const EtarMeasurer *measurer, const size_t *positions, double min_rerank_count)
{
	for (int tier = 1;; tier++)
	{
		size_t start = etar_get_tier_end(min_rerank_count, tier - 1);
		size_t end = etar_get_tier_end(min_rerank_count, tier);
		size_t remaining_count = etar_get_examined_count(measurer->k);
		size_t hit_count = 0;

		for (size_t i = 0; i < measurer->nearest.count && remaining_count > 0; i++)
			if (positions[i] <= end)
			{
				remaining_count--;
				hit_count += positions[i] > start;
			}

		/* The other examined rows are farther than the ground truth, and could be in any tier. */
		if (etar_should_stop(tier, hit_count + remaining_count, measurer->k,
							 measurer->search->parameters.target_recall))
			return end;
	}
}

static double
compute_miss_rate(const EtarMeasurer *measurer, const size_t *positions, double min_rerank_count)
{
	size_t reranked_count = replay_stop_rule(measurer, positions, min_rerank_count);
	size_t miss_count = 0;

	for (size_t rank = 0; rank < (size_t) measurer->k; rank++)
		miss_count += positions[rank] > reranked_count;
	return (double) miss_count / measurer->k;
}

static QueryMisses
compute_misses(EtarMeasurer *measurer, const ColumnRoot *root, double tail_ratio)
{
	QueryMisses misses = {};

	for (EtarPass *pass = measurer->passes; pass < measurer->passes + measurer->pass_count; pass++)
	{
		const size_t *positions = find_positions(&measurer->nearest, &pass->shortlist, root);

		for (int i = 0; i < measurer->point_count; i++)
			if (measurer->parameters[i].rho == pass->rho)
				misses.rates[i] = compute_miss_rate(measurer, positions,
													measurer->parameters[i].min_rerank_count);
	}
	for (int i = measurer->point_count; i < EF_GRID_SIZE; i++)
		misses.rates[i] = misses.rates[i - 1] * tail_ratio;
	return misses;
}

/*
 * Measure a search for the k nearest rows at each factor of the feedback grid.  Return false if
 * the index has fewer rows, or if concurrent changes prevented reading the segments.  The caller
 * must reset the current memory context afterwards.
 */
bool
etar_measure_query(ColumnStore *store, const EtarSearchOptions *search,
				   const TransformedVector *query, double k, double tail_ratio,
				   QuerySampleResult *result)
{
	EtarMeasurer measurer = {store, search, query, k, .nearest = key_array_create(256)};
	IdSet seen_ids = idset_create(10);
	SegmentDirectory *directory;

	plan_passes(&measurer);
	directory = etar_scan_segments(store, &(EtarQuery){store->transform->metric, query,
													   .passes = measurer.passes,
													   .pass_count = measurer.pass_count + 1});
	if (directory == NULL)
		return false;
	result->read_count =
		etar_visit_shortlist(store, directory, &measurer.passes[measurer.pass_count].shortlist.keys,
							 &seen_ids, add_to_nearest, &measurer);
	if ((double) measurer.nearest.count < k)
		return false;
	qsort(measurer.nearest.items, measurer.nearest.count, sizeof(uint64), compare_keys);
	result->is_discontinuous = true; /* the factor also determines rho */
	result->misses = compute_misses(&measurer, &directory->root, tail_ratio);
	return true;
}
