/*
 * calibrate.c
 *		Runs the calibration trials of an etar_scan index.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/tuning/duplicates.h"
#include "engine/etar/calibrate.h"
#include "engine/etar/search.h"

/* Nanoseconds of reranking that every rho level may use, so that small indexes measure them all. */
constexpr double MIN_RERANK_BUDGET_NS = 100e3;

/* A repeated search allows for this multiple of the duplicates found, since there may be more. */
constexpr int DUPLICATE_GROWTH_FACTOR = 4;

typedef struct EtarTrial
{
	ColumnStore *store;
	TransformedVector query;
	CodeId excluded_id; /* the row that the query was sampled from, or 0 */

	TransformedVector row_vector; /* the query as a row; its direction is NULL for a user's query */
	DuplicateFinder finder;
	KeyArray row_distances;					 /* (squared distance from row_vector, code ID) */
	KeyArray excluded_keys[RHO_LEVEL_COUNT]; /* the shortlists' entries for excluded rows */

	int k;
	TrialPlan plans[RHO_LEVEL_COUNT];
	EtarPass passes[RHO_LEVEL_COUNT + 1]; /* the last is for the ground truth */
	KeyArray ground_truth;				  /* min-heap of (score, code ID) */
	const ColumnRoot *root;				  /* of the directory that the passes read */
} EtarTrial;

/* SampleSlotCallback. */
static bool
sample_query(void *arg, uint64_t random)
{
	EtarTrial *trial = arg;
	const VectorTransform *transform = trial->store->transform;
	CodeRecord code;

	trial->excluded_id = code_store_sample_live_record(trial->store, random, &code);
	if (trial->excluded_id == 0)
		return false;
	transform_decode_query(transform, &code.header.scale, code.values, &trial->query);
	trial->row_vector = etar_decode_row(transform, &code);
	return true;
}

/*
 * Set the trial's k, plans and passes.  Except at the last rho level, rerank_count is measured only
 * up to the value at which reranking would take longer than scanning all columns.  Each shortlist
 * has extra_count more entries, for duplicates.
 */
static void
plan_passes(EtarTrial *trial, const Calibrator *calibrator, const EtarOptions *options,
			int extra_count)
{
	const IndexMetadata *meta = trial->store->meta;
	double row_count = calibrator->tuning.node_count;
	int k_count = calibrator_choose_k_count(calibrator);
	int max_ef_count = ef_grid_count_points(
		fmax(ETAR_COLUMN_SCAN_NS(row_count * meta->dims * meta->column_bits, row_count),
			 MIN_RERANK_BUDGET_NS) /
		ETAR_RERANK_NS(meta->dims));
	int rerank_count = 0;

	trial->k = k_grid_get_k(k_count - 1);
	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
	{
		TrialPlan *plan = &trial->plans[rho_level];

		*plan = calibrator_plan_trial(calibrator, rho_level, k_count);
		if (rho_level < RHO_LEVEL_COUNT - 1)
			plan->ef_count =
				Min(plan->ef_count,
					Max(max_ef_count, ef_grid_count_points(ETAR_GROUND_TRUTH_ROWS(trial->k))));
		rerank_count = ef_grid_get_ef(plan->ef_count - 1);

		/* Add one entry, because the excluded row may be in the shortlist. */
		trial->passes[rho_level] =
			(EtarPass){etar_get_level_rho(rho_level, options->rho), options->hmax,
					   shortlist_create(rerank_count + extra_count + 1)};
	}
	trial->passes[RHO_LEVEL_COUNT] = (EtarPass){
		1, 0, shortlist_create(Max(rerank_count, ETAR_GROUND_TRUTH_ROWS(trial->k)) + extra_count)};
}

static void
add_to_ground_truth(void *arg, CodeId id, const CodeRecord *code)
{
	EtarTrial *trial = arg;
	const VectorTransform *transform = trial->store->transform;
	double distance;

	Assert(code->header.state != CODE_FREE);
	if (code->header.state != CODE_LIVE || id == trial->excluded_id)
		return;
	distance = etar_compute_code_distance(transform, &trial->query, code);
	min_heap_push(&trial->ground_truth, key_pack(distance, id));
	if (trial->row_vector.direction == NULL)
		return;
	distance = etar_compute_row_distance(transform, &trial->row_vector, code);
	duplicate_finder_add(&trial->finder, distance);
	key_array_append(&trial->row_distances, key_pack(distance, id));
}

/* Return a min-heap of the keys for which membership of their ID in ids equals is_member. */
static KeyArray
filter_keys(const KeyArray *keys, const IdSet *ids, bool is_member)
{
	KeyArray result = key_array_create(16);

	for (size_t i = 0; i < keys->count; i++)
		if (idset_contains(ids, key_get_id(keys->items[i])) == is_member)
			min_heap_push(&result, keys->items[i]);
	return result;
}

/* Exclude the sampled row and group from the trial's ground truth and shortlists. */
static void
exclude_rows(EtarTrial *trial, DuplicateGroup group)
{
	IdSet ids = idset_create(8);

	if (trial->excluded_id != 0)
		idset_add(&ids, trial->excluded_id);
	if (group.row_count > 0)
	{
		for (size_t i = 0; i < trial->row_distances.count; i++)
			if (key_get_score(trial->row_distances.items[i]) < group.squared_radius)
				idset_add(&ids, key_get_id(trial->row_distances.items[i]));
		trial->ground_truth = filter_keys(&trial->ground_truth, &ids, false);
	}
	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
		trial->excluded_keys[rho_level] =
			filter_keys(&trial->passes[rho_level].shortlist.keys, &ids, true);
}

/*
 * Return the ef_index of the shortest shortlist at rho_level that contains id, or the plan's
 * ef_count if none does.  Rows in the pending list are always reranked, so they get 0.
 */
static int
get_ef_index(const EtarTrial *trial, int rho_level, CodeId id)
{
	const ColumnRoot *root = trial->root;
	const KeyArray *keys = &trial->passes[rho_level].shortlist.keys;
	const KeyArray *excluded_keys = &trial->excluded_keys[rho_level];
	size_t key_index = 0;
	int rank = 0;

	Assert(rho_level >= 0 && rho_level < RHO_LEVEL_COUNT);
	while (key_index < keys->count && key_get_id(keys->items[key_index]) != id)
		key_index++;
	if (key_index == keys->count)
	{
		for (uint32 i = 0; i < root->pending_count; i++)
			if (root->pending_ids[i] == id)
				return 0;
		return trial->plans[rho_level].ef_count;
	}
	for (size_t i = 0; i < keys->count; i++)
		rank += keys->items[i] <= keys->items[key_index];
	for (size_t i = 0; i < excluded_keys->count; i++)
		rank -= excluded_keys->items[i] <= keys->items[key_index];
	return Min(ef_grid_count_points(rank) - 1, trial->plans[rho_level].ef_count);
}

/* Record the misses of each rho level, for each k of the grid that the ground truth covers. */
static void
record_trial(EtarTrial *trial, Calibrator *calibrator)
{
	CodeId neighbor_ids[MAX_TRIAL_K];
	int neighbor_count = 0;
	int k_count;

	while (neighbor_count < trial->k && trial->ground_truth.count > 0)
		neighbor_ids[neighbor_count++] = key_get_id(min_heap_pop(&trial->ground_truth));
	k_count = k_grid_count_points(neighbor_count);
	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
	{
		QueryMisses misses[K_GRID_SIZE];
		HitCounts hits = {};

		for (int k_index = 0; k_index < k_count; k_index++)
		{
			for (; hits.k < k_grid_get_k(k_index); hits.k++)
				hits.counts[get_ef_index(trial, rho_level, neighbor_ids[hits.k])]++;
			misses[k_index] = hits_compute_misses(&hits, trial->plans[rho_level], 0);
		}
		calibrator_record_trial(calibrator, rho_level, misses, k_count);
	}
}

/* Return the trial's cost in node reads, and each rho level's head size as a fraction of dims. */
static TrialCost
estimate_trial_cost(const EtarTrial *trial, double row_count, size_t reranked_count)
{
	const IndexMetadata *meta = trial->store->meta;
	TrialCost cost = {
		(ETAR_COLUMN_SCAN_NS(trial->passes[RHO_LEVEL_COUNT].values_read * meta->column_bits,
							 row_count * (RHO_LEVEL_COUNT + 1)) +
		 (double) reranked_count * ETAR_RERANK_NS(meta->dims)) /
		NODE_READ_NS};

	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
	{
		cost.read_count +=
			(double) trial->passes[rho_level].shortlist.limit * ETAR_RERANK_NS(0) / NODE_READ_NS;
		cost.head_fractions[rho_level] =
			(float) fmin(trial->passes[rho_level].values_read / row_count / meta->dims, 1);
	}
	return cost;
}

/*
 * Fill the planned shortlists and the ground truth, and add the cost to *cost.  Return false if all
 * rows are in the pending list, or if concurrent changes prevented reading the segments.
 */
static bool
run_passes(EtarTrial *trial, TrialCost *cost)
{
	EtarQuery query = {trial->store->transform->metric, &trial->query, .passes = trial->passes,
					   .pass_count = RHO_LEVEL_COUNT + 1};
	SegmentDirectory *directory = etar_scan_segments(trial->store, &query);
	IdSet seen_ids = idset_create(10);
	double previous_read_count = cost->read_count;

	if (directory == NULL || query.row_count == directory->root.pending_count)
		return false;
	trial->ground_truth = key_array_create(1024);
	trial->row_distances = key_array_create(1024);
	trial->finder = (DuplicateFinder){};
	etar_visit_shortlist(trial->store, directory, &trial->passes[RHO_LEVEL_COUNT].shortlist.keys,
						 &seen_ids, add_to_ground_truth, trial);
	trial->root = &directory->root;
	*cost = estimate_trial_cost(trial, query.row_count, seen_ids.count);
	cost->read_count += previous_read_count;
	return true;
}

/*
 * Search for trial->query and record the result.  If duplicates occupy the shortlists, the search
 * is repeated with longer ones.  Return false if run_passes() does.
 */
static bool
run_trial(EtarTrial *trial, const EtarOptions *options, Calibrator *calibrator)
{
	TrialCost cost = {};
	DuplicateGroup group;
	int extra_count = 0;

	for (;;)
	{
		int duplicate_count;

		plan_passes(trial, calibrator, options, extra_count);
		if (!run_passes(trial, &cost))
			return false;
		group = duplicate_finder_get_group(&trial->finder);
		duplicate_count = Max(group.row_count, trial->finder.exact_count);
		if (duplicate_count <= extra_count || extra_count == MAX_EXACT_DUPLICATES)
			break;
		extra_count = Min(DUPLICATE_GROWTH_FACTOR * duplicate_count, MAX_EXACT_DUPLICATES);
	}
	exclude_rows(trial, group);
	record_trial(trial, calibrator);
	calibrator_record_cost(calibrator, &cost);
	return true;
}

/* Run one trial for query, or for a sampled row if query is NULL.  Return false if none ran. */
bool
etar_run_calibration_trial(ColumnStore *store, const EtarOptions *options, Calibrator *calibrator,
						   const float *query)
{
	MemoryContext trial_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch trial", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(trial_context);
	size_t size = store->transform->padded_dims * sizeof(float);
	EtarTrial trial = {store, {palloc(size)}};
	TransformedQuery transformed_query = {trial.query};
	bool has_run;

	if (query != NULL)
	{
		transform_query(store->transform, query, &transformed_query);
		trial.query = transformed_query.vector;
	}
	if (query != NULL && !calibrator->has_user_queries)
	{
		CodeRecord code = code_store_encode_vector(store, query);

		trial.row_vector = etar_decode_row(store->transform, &code);
	}
	has_run = (query != NULL || calibrator_sample_query(calibrator, sample_query, &trial)) &&
			  run_trial(&trial, options, calibrator);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(trial_context);
	return has_run;
}
