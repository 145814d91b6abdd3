/*
 * calibrate.c
 *		Schedules calibration trials: in builds, in some inserts, after VACUUM and on demand.
 *
 * Trials run on a private copy of the calibration history, without a lock on the metapage.
 * Their results are then merged into the metapage's current contents, under its exclusive lock.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"

#include "am/calibrate.h"
#include "am/deleted_rows.h"
#include "core/tuning/ratio_text.h"

/*
 * The read budget of trials after VACUUM, per remaining node and per removed one.  It keeps their
 * cost linear in index size, and below that of the repair.
 */
constexpr int VACUUM_TRIAL_READS_PER_NODE = 4;
constexpr int VACUUM_TRIAL_READS_PER_REMOVED_NODE = 16;

/*
 * A removed node ages the trials as much as this many inserted ones.  The effect of growth is
 * extrapolated, but only new trials show that of a repair, or of replacing the rows.
 */
constexpr double REMOVED_NODE_WEIGHT = 3;

/*
 * In reads per trial; it bounds the latency of an insert.  If trials cost more, inserts only
 * update the counts, and ef is extrapolated by the growth model's power law.
 */
constexpr int MAX_INSERT_TRIAL_READS = 32768;

/* In trials.  vsearch_calibrate() spends more time than a build, for a more precise estimate. */
constexpr int ON_DEMAND_TRIAL_COUNT = 3 * FULL_CALIBRATION_TRIALS;

/* An increment to the metapage's tuning and calibration history. */
typedef struct CalibrationUpdate
{
	IndexCounts count_delta;
	const Calibrator *calibrator; /* may be NULL */
	double changed_fraction;	  /* see calibration_add_trials() */
	bool has_keys;
} CalibrationUpdate;

/*
 * A graph of version 0.1.0 has trials at level 0 only.  A level gets a table once it has half as
 * many, and uses the query ratios of level 0 unless it has its own.  With key columns, a scan
 * extrapolates to its group's size instead; see engine_get_group_tuning().
 */
static void
compute_ef_tables(Tuning *tuning, const CalibrationHistory *histories, bool has_keys)
{
	double node_count = has_keys ? 1 : tuning->node_count;

	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
	{
		CalibrationHistory history = histories[rho_level];

		if (history.query_ef_ratios.values[0][0] == 0)
			history.query_ef_ratios = histories[0].query_ef_ratios;
		tuning->ef_tables[rho_level] =
			history.stats.by_k[0].weight >= histories[0].stats.by_k[0].weight / 2
				? calibration_compute_ef_table(&history, node_count)
				: (EfTable){};
	}
}

/* A MetaUpdateCallback that adds a CalibrationUpdate to the stored values. */
static void
apply_update(void *arg, Tuning *tuning, CalibrationHistory *histories)
{
	const CalibrationUpdate *update = arg;

	tuning->row_count = fmax(tuning->row_count + update->count_delta.row_count, 0);
	tuning->node_count = fmax(tuning->node_count + update->count_delta.node_count, 0);
	if (update->calibrator != NULL)
	{
		for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
			calibration_add_trials(&histories[rho_level], &update->calibrator->new_stats[rho_level],
								   update->changed_fraction);
		if (update->calibrator->trial_count > 0)
			tuning->calibrated_row_count = tuning->row_count;
		tuning->trial_cost = update->calibrator->tuning.trial_cost;
	}
	compute_ef_tables(tuning, histories, update->has_keys);
}

/* A MetaUpdateCallback that replaces the stored values with those of the update's calibrator. */
static void
replace_calibration(void *arg, Tuning *tuning, CalibrationHistory *histories)
{
	const CalibrationUpdate *update = arg;
	const Calibrator *calibrator = update->calibrator;
	double calibrated_row_count = tuning->calibrated_row_count;

	memcpy(histories, calibrator->histories, sizeof(calibrator->histories));
	*tuning = calibrator->tuning;
	tuning->calibrated_row_count =
		calibrator->trial_count > 0 ? tuning->row_count : calibrated_row_count;
	compute_ef_tables(tuning, histories, update->has_keys);
}

static void
store_update(OpenIndex *open_index, MetaUpdateCallback callback, CalibrationUpdate update)
{
	update.has_keys = file_has_keys(&open_index->storage.file);
	meta_update_calibration(&open_index->storage.file, callback, &update);
}

static Calibrator *
create_calibrator(IndexCounts counts)
{
	Calibrator *calibrator = palloc0(sizeof(Calibrator));

	calibrator->tuning.row_count = counts.row_count;
	calibrator->tuning.node_count = counts.node_count;
	return calibrator;
}

/* Return a calibrator that continues from the history in the metapage. */
static Calibrator *
load_calibrator(OpenIndex *open_index, double node_count, uint64 seed)
{
	Calibrator *calibrator = create_calibrator((IndexCounts){0});

	meta_read_calibration(&open_index->storage.file, calibrator->histories);
	calibrator->tuning = open_index->storage.meta.tuning;
	calibrator->tuning.node_count = node_count;
	calibrator->rng_state = hash_combine64(seed, calibrator->histories[0].trial_count);
	return calibrator;
}

/* Run trials with stored vectors as queries, up to trial_count or max_read_count. */
static void
run_stored_trials(OpenIndex *open_index, Calibrator *calibrator, int trial_count,
				  size_t max_read_count)
{
	Assert(calibrator->trial_count == 0);
	if (calibrator->tuning.node_count == 0 || open_index->engine->run_trial == NULL)
		return;
	while (calibrator_has_budget(calibrator, trial_count, max_read_count))
		if (!open_index->engine->run_trial(open_index, calibrator, NULL))
			return;
}

/*
 * Return true for a fraction sample_rate of a statement's rows.  The sample is systematic, at
 * equal intervals from a random offset, so it also gives an accurate estimate of the row count.
 */
static bool
should_sample_row(IndexInfo *index_info, uint32 seed, double sample_rate)
{
	double *accumulator = index_info->ii_AmCache;

	if (accumulator == NULL)
	{
		accumulator = index_info->ii_AmCache =
			MemoryContextAlloc(index_info->ii_Context, sizeof(double));
		*accumulator = seed / 0x1p32;
	}
	*accumulator += sample_rate;
	if (*accumulator < 1)
		return false;
	*accumulator -= 1;
	return true;
}

/*
 * Decide whether a row is sampled, and if so run a trial.  Call before the row is inserted, and
 * pass the result to calibrate_after_insert().  vector is NULL if the row cannot serve as a
 * query.
 *
 * A new row is a query that the index has never seen, but new rows may be distributed
 * differently from the others, so half of the trials use a stored vector instead.
 */
InsertCalibration
calibrate_before_insert(OpenIndex *open_index, IndexInfo *index_info, ItemPointer heap_tid,
						const float *vector)
{
	const Tuning *tuning = &open_index->storage.meta.tuning;
	double sample_rate = tuning_compute_trial_rate(tuning, tuning->node_count);
	uint32 seed = hash_bytes((const unsigned char *) heap_tid, sizeof(*heap_tid)) ^
				  (vector ? vector_compute_hash(engine_make_vector(open_index, vector)) : 0);
	Calibrator *calibrator;

	if (!should_sample_row(index_info, seed, sample_rate))
		return (InsertCalibration){0};
	if (vector == NULL || open_index->engine->run_trial == NULL ||
		tuning->trial_cost.read_count > MAX_INSERT_TRIAL_READS)
		return (InsertCalibration){1 / sample_rate, seed};

	calibrator = load_calibrator(open_index, fmax(tuning->node_count, 1), seed);
	deleted_rows_skip_in_trials(calibrator, open_index);
	open_index->engine->run_trial(open_index, calibrator, seed % 2 == 0 ? vector : NULL);
	return (InsertCalibration){1 / sample_rate, seed, calibrator};
}

/*
 * Add a sampled row's weight and trial to the metapage.  A row that added no node only updates
 * the row count.  Such rows are sampled again at the rate for the row count, which saves
 * metapage writes if there are many more rows than nodes.
 */
void
calibrate_after_insert(OpenIndex *open_index, const InsertCalibration *calibration, bool added_node)
{
	const Tuning *tuning = &open_index->storage.meta.tuning;
	double weight = calibration->row_weight;
	CalibrationUpdate update = {
		{weight, weight}, calibration->calibrator, weight / fmax(tuning->node_count, 1)};

	if (calibration->calibrator != NULL)
		update.changed_fraction *= deleted_rows_get_aging_factor(calibration->calibrator);
	if (!added_node)
	{
		double row_weight = fmax(1 / tuning_compute_trial_rate(tuning, tuning->row_count), weight);

		weight = murmurhash32(calibration->seed) / 0x1p32 * row_weight < weight ? row_weight : 0;
		update = (CalibrationUpdate){.count_delta.row_count = weight};
	}
	if (weight > 0)
		store_update(open_index, apply_update, update);
}

/* Store counts, and clear the history except for the query_calibration option.  Runs no trials. */
void
calibrate_reset_counts(OpenIndex *open_index, IndexCounts counts)
{
	Calibrator *calibrator = create_calibrator(counts);
	const char *text = options_get_effective(open_index->storage.file.index).query_calibration;

	Assert(counts.row_count >= 0 && counts.node_count >= 0);
	if (text != NULL)
		ratio_text_parse(text, calibrator->histories);
	store_update(open_index, replace_calibration, (CalibrationUpdate){.calibrator = calibrator});
}

/*
 * Run one trial that continues from the history in the metapage, and store its result there for
 * the build's other processes.  Return false if no trial could be run.
 */
bool
calibrate_run_build_trial(OpenIndex *open_index, Calibrator *calibrator)
{
	Assert(open_index->storage.file.build != NULL);
	meta_read_calibration(&open_index->storage.file, calibrator->histories);
	calibrator->tuning = meta_read_metadata(&open_index->storage.file).tuning;
	memset(calibrator->new_stats, 0, sizeof(calibrator->new_stats));
	if (open_index->engine->run_trial == NULL ||
		!open_index->engine->run_trial(open_index, calibrator, NULL))
		return false;
	store_update(open_index, apply_update, (CalibrationUpdate){.calibrator = calibrator});
	return true;
}

/*
 * Correct the stored counts to those that VACUUM found, and run trials according to the
 * fraction of nodes removed.  The correction is relative to the counts when open_index was
 * opened, which preserves the increments of concurrent inserts.
 */
void
calibrate_after_vacuum(OpenIndex *open_index, IndexCounts counts, double removed_node_count)
{
	const Tuning *old_tuning = &open_index->storage.meta.tuning;
	CalibrationUpdate update = {.count_delta = {counts.row_count - old_tuning->row_count,
												counts.node_count - old_tuning->node_count}};

	Assert(open_index->storage.file.in_vacuum);
	if (removed_node_count > 0 && counts.node_count > 0)
	{
		Calibrator *calibrator = load_calibrator(open_index, counts.node_count, 0);

		update.changed_fraction =
			REMOVED_NODE_WEIGHT * log1p(removed_node_count / counts.node_count);
		run_stored_trials(open_index, calibrator,
						  (int) ceil(FULL_CALIBRATION_TRIALS * fmin(update.changed_fraction, 1)),
						  (size_t) (counts.node_count * VACUUM_TRIAL_READS_PER_NODE +
									fmin(removed_node_count, counts.node_count) *
										VACUUM_TRIAL_READS_PER_REMOVED_NODE));
		update.calibrator = calibrator;
	}
	store_update(open_index, apply_update, update);
}

/* Run a trial with each query, and return a new calibrator that holds the results. */
static const Calibrator *
run_query_trials(OpenIndex *open_index, IndexCounts counts, const QueryBatch *queries)
{
	const VectorTransform *transform = &open_index->storage.transform;
	Calibrator *calibrator = create_calibrator(counts);

	Assert(queries->count > 0);
	Assert(open_index->engine->run_trial != NULL);
	calibrator->has_user_queries = true;

	/* Only some trials measure the largest k, so a short list of queries is repeated. */
	for (int i = 0; i < Max(queries->count, MAX_K_TRIAL_PERIOD); i++)
	{
		const float *query = query_batch_get_vector(queries, i % queries->count);

		if (metric_compute_scale_factor(transform->metric, query, transform->dims) != 0)
			open_index->engine->run_trial(open_index, calibrator, query);
	}
	return calibrator;
}

/*
 * Replace the calibration history, except for its growth points, with the results of new
 * trials.  queries has vectors of the index's dimensions, or is empty.
 * Return the new value of the query_calibration option, which may be empty.
 */
char *
calibrate_on_demand(OpenIndex *open_index, IndexCounts counts, const QueryBatch *queries)
{
	Calibrator *calibrator = create_calibrator(counts);
	const Calibrator *query_calibrator = NULL;
	CalibrationHistory old_histories[RHO_LEVEL_COUNT];
	char *text = palloc(MAX_RATIO_TEXT_LENGTH + 1);

	meta_read_calibration(&open_index->storage.file, old_histories);
	deleted_rows_skip_in_trials(calibrator, open_index);
	run_stored_trials(open_index, calibrator, ON_DEMAND_TRIAL_COUNT, SIZE_MAX);
	if (counts.node_count > 0 && queries->count > 0 && open_index->engine->run_trial != NULL)
	{
		query_calibrator = run_query_trials(open_index, counts, queries);
		calibrator->trial_count += query_calibrator->trial_count;
	}
	for (int rho_level = 0; rho_level < RHO_LEVEL_COUNT; rho_level++)
	{
		if (query_calibrator != NULL)
			calibration_set_query_ef_ratios(&calibrator->histories[rho_level],
											&query_calibrator->new_stats[rho_level]);
		calibrator->histories[rho_level].older_point = old_histories[rho_level].older_point;
		calibrator->histories[rho_level].newer_point = old_histories[rho_level].newer_point;
	}
	store_update(open_index, replace_calibration, (CalibrationUpdate){.calibrator = calibrator});
	ratio_text_format(calibrator->histories, text);
	return text;
}
