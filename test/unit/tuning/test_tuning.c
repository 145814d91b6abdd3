/*
 * test_tuning.c
 *		Tests calibration on a simulated graph whose miss rate follows a known power law.
 */
#include "core/tuning/calibration.h"
#include "unit.h"

constexpr double DEFAULT_MISS_EXPONENT = 1.5;

/* A search misses each of the k nearest neighbors with probability (ef / scale)^-miss_exponent. */
typedef struct MissModel
{
	double scale; /* for 1,000 nodes and k = 10 */
	double growth_exponent;
	double k1_scale_ratio; /* scale for k = 1 / scale for k = 10, or 0 for the default */
	double miss_exponent;  /* 0 for DEFAULT_MISS_EXPONENT */
} MissModel;

typedef struct SimulatedIndex
{
	MissModel model;
	double node_count;
	EfTable ef_table;
	CalibrationHistory history;
} SimulatedIndex;

static const double recalls[] = {0.8, 0.9, 0.95, 0.97, 0.99};

static double
compute_scale(const SimulatedIndex *index, double k)
{
	if (k == 1 && index->model.k1_scale_ratio > 0)
		k = 10 * index->model.k1_scale_ratio * index->model.k1_scale_ratio;
	return index->model.scale * pow(index->node_count / 1000, index->model.growth_exponent) *
		   sqrt(k / 10);
}

static double
get_miss_exponent(const SimulatedIndex *index)
{
	return index->model.miss_exponent > 0 ? index->model.miss_exponent : DEFAULT_MISS_EXPONENT;
}

static double
compute_required_ef(const SimulatedIndex *index, double recall, double k)
{
	return fmax(compute_scale(index, k) * pow(1 - recall, -1 / get_miss_exponent(index)), k);
}

static double
compute_actual_recall(const SimulatedIndex *index, double recall, double k)
{
	return 1 - pow(ef_table_get_ef(&index->ef_table, recall, k) / compute_scale(index, k),
				   -get_miss_exponent(index));
}

/* found_ef_indexes has the point at which each of the k nearest known neighbors was found. */
static void
add_trial(TrialStats *stats, int k_index, const int *found_ef_indexes, TrialPlan plan,
		  double node_count)
{
	HitCounts hits = {k_grid_get_k(k_index)};

	for (int i = 0; i < hits.k; i++)
		hits.counts[found_ef_indexes[i]]++;

	QueryMisses misses =
		hits_compute_misses(&hits, plan, hits_estimate_unknown_misses(&hits, plan));

	trial_sums_add_query(&stats->by_k[k_index], &misses, node_count);
}

/* As in a real trial, a neighbor beyond the planned ef is replaced by a farther node. */
static TrialStats
run_trials(const SimulatedIndex *index, int trial_count)
{
	TrialStats stats = {};

	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
	{
		/* A real trial always measures both k = 1 and k = 10. */
		TrialPlan plan =
			calibration_plan_trial(&index->history, k_index > 0 ? k_index : 1, index->node_count);

		for (int t = 0; t < trial_count; t++)
		{
			int found_ef_indexes[100];

			for (int i = 0; i < k_grid_get_k(k_index);)
			{
				double ef = compute_scale(index, k_grid_get_k(k_index)) *
							pow((1 - random_signed()) / 2, -1 / get_miss_exponent(index));

				found_ef_indexes[i] = ef_grid_count_points(ef) - 1;
				i += found_ef_indexes[i] < plan.ef_count;
			}
			add_trial(&stats, k_index, found_ef_indexes, plan, index->node_count);
		}
	}
	return stats;
}

static void
add_trials(SimulatedIndex *index, int trial_count, double changed_fraction)
{
	TrialStats stats = run_trials(index, trial_count);

	calibration_add_trials(&index->history, &stats, changed_fraction);
	index->ef_table = calibration_compute_ef_table(&index->history, index->node_count);
}

static SimulatedIndex
build_index(MissModel model, double node_count, int trial_count)
{
	SimulatedIndex index = {model, node_count};

	for (int trial_index = 0; trial_index < trial_count; trial_index += 16)
		add_trials(&index, 16, 0);
	return index;
}

/* Adds or replaces percent of the index, and runs the trials that those inserts would run. */
static void
change_index(SimulatedIndex *index, int percent, bool is_growing)
{
	for (int i = 0; i < percent; i++)
	{
		index->node_count *= is_growing ? 1.01 : 1;
		add_trials(index, FULL_CALIBRATION_TRIALS / 100, 0.01);
	}
}

static void
check_recall(const SimulatedIndex *index, double max_ef_ratio)
{
	static const int ks[] = {1, 3, 10, 50, 100};

	for (int r = 0; r < lengthof(recalls); r++)
		for (int i = 0; i < lengthof(ks); i++)
		{
			double actual_recall = compute_actual_recall(index, recalls[r], ks[i]);
			double ef_ratio = ef_table_get_ef(&index->ef_table, recalls[r], ks[i]) /
							  compute_required_ef(index, recalls[r], ks[i]);

			EXPECT(actual_recall >= recalls[r] - fmin(0.01, (1 - recalls[r]) / 2) &&
					   ef_ratio <= max_ef_ratio,
				   "%.0f nodes, target recall %g, k = %d: recall %g at %g times the required ef",
				   index->node_count, recalls[r], ks[i], actual_recall, ef_ratio);
		}
}

static void
test_build(void)
{
	for (int scale = 10; scale <= 250; scale *= 5)
	{
		SimulatedIndex index = build_index((MissModel){scale, 0.3}, 1000, FULL_CALIBRATION_TRIALS);

		check_recall(&index, 1.7);
	}
	end_test("after a build, ef reaches each target recall with little excess");
}

static void
test_hard_k1(void)
{
	SimulatedIndex index = build_index((MissModel){10, 0.3, 2.5}, 1000, FULL_CALIBRATION_TRIALS);

	for (int r = 0; r < lengthof(recalls); r++)
		EXPECT(compute_actual_recall(&index, recalls[r], 1) >= recalls[r] - 0.01, "recall %g: %g",
			   recalls[r], compute_actual_recall(&index, recalls[r], 1));
	end_test("k = 1 has its own ef if it is harder than k = 10");
}

static void
test_few_trials(void)
{
	int below_target_count = 0;

	for (int i = 0; i < 200; i++)
	{
		SimulatedIndex index = build_index((MissModel){10, 0.3}, 1000, 64);

		below_target_count += compute_actual_recall(&index, 0.95, 10) < 0.94;
	}
	EXPECT(below_target_count <= 10, "%d of 200", below_target_count);
	end_test("with few trials, recall is seldom below the target");
}

/* If trials are expensive, a build runs so few that k = 1 has only one or two misses. */
static void
test_k1_with_few_trials(void)
{
	static const MissModel models[] = {{40, 0, 0.75, 3}, {4, 0, 0.6, 1.5}, {1.5, 0, 2, 1}};

	for (int l = 0; l < lengthof(models); l++)
	{
		double mean_log_ef_ratio = 0;
		int excessive_count = 0;
		int below_target_count = 0;

		for (int i = 0; i < 100; i++)
		{
			SimulatedIndex index = build_index(models[l], 1000, 160);
			double ef_ratio =
				ef_table_get_ef(&index.ef_table, 0.99, 1) / compute_required_ef(&index, 0.99, 1);

			mean_log_ef_ratio += log(ef_ratio) / 100;
			excessive_count += ef_ratio > 3;
			below_target_count += compute_actual_recall(&index, 0.99, 1) < 0.985;
		}
		EXPECT(exp(mean_log_ef_ratio) <= 1.6 && excessive_count <= 5 && below_target_count <= 8,
			   "model %d: %g times the required ef; of 100, %d excessive and %d below target", l,
			   exp(mean_log_ef_ratio), excessive_count, below_target_count);
	}
	end_test("with few trials, the ef for k = 1 is close to the required one");
}

/* One query in 40 finds no neighbor until ef = 512. */
static void
test_miss_rate_plateau(void)
{
	SimulatedIndex index = build_index((MissModel){3, 0.3}, 1000, FULL_CALIBRATION_TRIALS);
	TrialStats stats = {};
	int found_ef_indexes[MAX_TRIAL_K];

	for (int i = 0; i < MAX_TRIAL_K; i++)
		found_ef_indexes[i] = ef_grid_count_points(512) - 1;
	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
		for (int t = 0; t < FULL_CALIBRATION_TRIALS / 40; t++)
			add_trial(&stats, k_index, found_ef_indexes, (TrialPlan){EF_GRID_SIZE, 0.5},
					  index.node_count);
	calibration_add_trials(&index.history, &stats, 0);
	index.ef_table = calibration_compute_ef_table(&index.history, index.node_count);
	for (int k = 1; k <= MAX_TRIAL_K; k *= 10)
		EXPECT(ef_table_get_ef(&index.ef_table, 0.99, k) > 362 &&
				   ef_table_get_ef(&index.ef_table, 0.9, k) < 128,
			   "k = %d: %g at 0.99, %g at 0.9", k, ef_table_get_ef(&index.ef_table, 0.99, k),
			   ef_table_get_ef(&index.ef_table, 0.9, k));
	end_test("smoothing preserves a plateau of the miss rate");
}

/* Measured on the benchmark's rand64 and minilm, against searches with a much larger ef. */
static void
test_large_k(void)
{
	static const int ks[] = {200, 500, 1000, 3000, 10000};
	static const struct
	{
		EfTable ef_table;
		double required_efs[lengthof(ks)]; /* for recall 0.99 */
	} graphs[] = {{{{{25, 49, 72, 100, 132, 174, 223, 300},
					 {35, 68, 102, 139, 178, 234, 302, 405},
					 {66, 119, 173, 228, 286, 373, 488, 639}}},
				   {492, 714, 1032, 3000, 10000}},
				  {{{{1, 3, 6, 10, 18, 36, 71, 150},
					 {4, 7, 11, 17, 26, 49, 88, 190},
					 {30, 49, 70, 94, 125, 183, 296, 467}}},
				   {322, 675, 1218, 3235, 10000}}};

	for (int g = 0; g < lengthof(graphs); g++)
		for (int i = 0; i < lengthof(ks); i++)
		{
			double ratio =
				ef_table_get_ef(&graphs[g].ef_table, 0.99, ks[i]) / graphs[g].required_efs[i];

			EXPECT(ratio > 0.9 && ratio < 1.2, "graph %d, k = %d: %g", g, ks[i], ratio);
		}
	end_test("the ef for k above MAX_TRIAL_K is close to that measured on real graphs");
}

/* One of about 100 trials needs a much larger ef for k = 1. */
static void
test_one_hard_trial(void)
{
	SimulatedIndex index = build_index((MissModel){10, 0.3}, 1000, 96);
	int initial_ef_count = calibration_plan_trial(&index.history, 1, index.node_count).ef_count;
	TrialStats stats = {};

	add_trial(&stats, 0, (int[]){EF_GRID_SIZE - 4}, (TrialPlan){EF_GRID_SIZE, 0.5},
			  index.node_count);
	calibration_add_trials(&index.history, &stats, 0);
	EXPECT(calibration_plan_trial(&index.history, 1, index.node_count).ef_count <=
			   initial_ef_count + 1,
		   "ef_count %d, previously %d",
		   calibration_plan_trial(&index.history, 1, index.node_count).ef_count, initial_ef_count);
	end_test("one hard trial among few does not make later trials expensive");
}

static void
test_growth(void)
{
	for (int tenths = 2; tenths <= 5; tenths += 3)
	{
		SimulatedIndex index =
			build_index((MissModel){10, tenths / 10.0}, 1000, FULL_CALIBRATION_TRIALS);
		double initial_ef;
		double growth_exponent;

		for (int doubling = 0; doubling < 5; doubling++)
		{
			change_index(&index, 70, true);
			check_recall(&index, 2);
		}

		initial_ef = ef_table_get_ef(&index.ef_table, 0.95, 10);
		index.node_count *= 10;
		index.ef_table = calibration_compute_ef_table(&index.history, index.node_count);
		growth_exponent = log10(ef_table_get_ef(&index.ef_table, 0.95, 10) / initial_ef);
		EXPECT(is_close(growth_exponent, index.model.growth_exponent, 0.05), "%g for %g",
			   growth_exponent, index.model.growth_exponent);
	}
	end_test("ef follows growth, and is extrapolated by the measured exponent");
}

static void
test_without_trials(void)
{
	SimulatedIndex index = build_index((MissModel){100, 0.3}, 1000, FULL_CALIBRATION_TRIALS);
	double initial_ef = ef_table_get_ef(&index.ef_table, 0.95, 10);

	index.node_count = 10;
	index.ef_table = calibration_compute_ef_table(&index.history, index.node_count);
	EXPECT(ef_table_get_ef(&index.ef_table, 0.95, 10) == initial_ef, "smaller index");
	index.node_count = 10000;
	index.ef_table = calibration_compute_ef_table(&index.history, index.node_count);
	EXPECT(is_close(log10(ef_table_get_ef(&index.ef_table, 0.95, 10) / initial_ef), 0.6, 0.01),
		   "default exponent");
	end_test("without new trials, ef grows by the default exponent and never decreases");
}

static void
test_churn(void)
{
	SimulatedIndex index = build_index((MissModel){10, 0.3}, 1000, FULL_CALIBRATION_TRIALS);

	index.model.scale = 30;
	change_index(&index, 200, false);
	check_recall(&index, 1.6);
	index.model.scale = 10;
	change_index(&index, 300, false);
	check_recall(&index, 1.6);
	end_test("old trials decay, whether the data becomes harder or easier");
}

static void
test_query_ef_ratios(void)
{
	SimulatedIndex index = build_index((MissModel){10, 0.3}, 1000, FULL_CALIBRATION_TRIALS);
	SimulatedIndex hard_queries = build_index((MissModel){40, 0.3}, 1000, FULL_CALIBRATION_TRIALS);

	calibration_set_query_ef_ratios(&index.history, &hard_queries.history.stats);
	change_index(&index, 140, true);
	index.model = hard_queries.model;
	check_recall(&index, 1.8);
	end_test("the ef ratio of harder queries persists as the index grows");
}

static void
check_monotonic(const EfTable *ef_table, const char *name)
{
	for (int k = 1; k <= 100000; k += 1 + k / 2)
	{
		double previous_ef = k;

		for (int i = 1; i < 40; i++)
		{
			double ef = ef_table_get_ef(ef_table, 1 - pow(0.7, i), k);

			EXPECT(isfinite(ef) && ef >= previous_ef, "%s, k = %d: %g after %g", name, k, ef,
				   previous_ef);
			previous_ef = ef;
		}
		EXPECT(isinf(ef_table_get_ef(ef_table, 1, k)), "%s, k = %d: exact", name, k);
	}
}

static void
test_monotonicity(void)
{
	SimulatedIndex index = build_index((MissModel){10, 0.3}, 1000, FULL_CALIBRATION_TRIALS);

	check_monotonic(&(EfTable){}, "uncalibrated");
	check_monotonic(&index.ef_table, "calibrated");

	/* If the table stays too small for trials at k >= 10, their weights underflow. */
	for (int i = 0; i < 200; i++)
	{
		TrialStats stats = {{run_trials(&index, 1).by_k[0]}};

		calibration_add_trials(&index.history, &stats, 0.5);
		index.ef_table = calibration_compute_ef_table(&index.history, index.node_count);
		check_monotonic(&index.ef_table, "decayed");
	}
	end_test("ef is finite, at least k, and nondecreasing in the target recall");
}

static void
test_corruption(void)
{
	static const float values[] = {NAN, INFINITY, -1, 0, 0.5F};
	SimulatedIndex index = build_index((MissModel){10, 0.3}, 1000, FULL_CALIBRATION_TRIALS);

	for (int v = 0; v < lengthof(values); v++)
		for (int i = 0; i < K_GRID_SIZE * RECALL_GRID_SIZE; i++)
		{
			EfTable corrupt_table = index.ef_table;

			corrupt_table.values[i / RECALL_GRID_SIZE][i % RECALL_GRID_SIZE] = values[v];
			EXPECT(isinf(ef_table_get_ef(&corrupt_table, 0.95, 10)), "%g at %d", values[v], i);
		}

	index.history.older_point = index.history.newer_point = (GrowthPoint){NAN, {NAN, NAN}};
	index.model.growth_exponent = 0.6;
	change_index(&index, 140, true);
	EXPECT(index.history.older_point.log_node_count > 0, "%g",
		   index.history.older_point.log_node_count);
	check_recall(&index, 2.5);
	end_test("a corrupt EfTable gives an exact search, and corrupt growth points are replaced");
}

static void
test_trial_rate(void)
{
	EXPECT(tuning_compute_trial_rate(&(Tuning){}, 0) == 1, "empty");
	EXPECT(tuning_compute_trial_rate(&(Tuning){}, 100 * FULL_CALIBRATION_TRIALS) == 0.01, "large");
	EXPECT(tuning_compute_trial_rate(&(Tuning){.trial_cost.read_count = 8000}, 0) ==
			   2 * tuning_compute_trial_rate(&(Tuning){.trial_cost.read_count = 16000}, 0),
		   "expensive trials");
	end_test("the trial rate decreases with the index size and the cost of a trial");
}

static void
test_zero_k(void)
{
	EfTable table = {};

	EXPECT(ef_table_get_ef(&table, 0.9, 0) == ef_table_get_ef(&table, 0.9, 1), "%g",
		   ef_table_get_ef(&table, 0.9, 0));
	end_test("k = 0 has the ef of k = 1");
}

/* arg points to the number of free slots that precede a live one. */
static bool
sample_slot(void *arg, uint64_t)
{
	return (*(int *) arg)-- == 0;
}

static void
test_query_sampling(void)
{
	Calibrator calibrator = {};
	int free_slot_count = 100;

	EXPECT(calibrator_sample_query(&calibrator, sample_slot, &free_slot_count) &&
			   free_slot_count == -1,
		   "%d free slots remain", free_slot_count);
	free_slot_count = 1000000;
	EXPECT(!calibrator_sample_query(&calibrator, sample_slot, &free_slot_count), "no live row");
	end_test("sampling stops at the first live row, or after a limited number of attempts");
}

static void
test_trial_recording(void)
{
	/* Level 0 finds one neighbor at each point, and level 1 finds all at the first. */
	static const HitCounts hits[][2] = {{{1, {1}}, {10, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1}}},
										{{1, {1}}, {10, {10}}}};
	TrialPlan plan = {20, 0.5};
	Calibrator calibrator = {.tuning.node_count = 1000};
	const TrialStats *stats = calibrator.new_stats;

	for (int level = 0; level < lengthof(hits); level++)
	{
		QueryMisses misses[] = {hits_compute_misses(&hits[level][0], plan, 0),
								hits_compute_misses(&hits[level][1], plan, 0)};

		calibrator_record_trial(&calibrator, level, misses, lengthof(misses));
	}
	for (int i = 0; i < EF_GRID_SIZE; i++)
		EXPECT(is_close(stats[0].by_k[1].miss_rates[i], i < 9 ? (9 - i) / 10.0 : 0, 1e-6) &&
				   stats[1].by_k[1].miss_rates[i] == 0,
			   "ef_index %d", i);
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
		EXPECT(stats[level].by_k[1].weight == (level < 2) && stats[level].by_k[2].weight == 0 &&
				   calibrator.histories[level].trial_count == (level < 2),
			   "level %d", level);
	end_test("a trial records the miss rates of its k best results at each level");
}

int
main(void)
{
	test_build();
	test_hard_k1();
	test_few_trials();
	test_k1_with_few_trials();
	test_miss_rate_plateau();
	test_large_k();
	test_one_hard_trial();
	test_growth();
	test_without_trials();
	test_churn();
	test_query_ef_ratios();
	test_monotonicity();
	test_corruption();
	test_trial_rate();
	test_zero_k();
	test_query_sampling();
	test_trial_recording();
	return finish_tests();
}
