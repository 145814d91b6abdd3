/*
 * test_feedback.c
 *		Tests feedback on simulated workloads whose miss rate is a known power of the factor.
 */
#include "core/tuning/feedback.h"
#include "core/tuning/ratio_text.h"
#include "unit.h"

constexpr double MISS_EXPONENT = 1.5;
constexpr double TARGET_RECALL = 0.95;
constexpr int K_INDEX = 1;

typedef struct Workload
{
	double miss_rate; /* at factor 1 */
	double mean_signal;
} Workload;

typedef struct RunCounts
{
	int sample_count;
	int change_count; /* of the factor */
	double recall;
} RunCounts;

static const Workload row_workload = {0.04, 0};
static const Workload hard_workload = {0.3, 3};

static double
compute_recall(Workload workload, double factor)
{
	return 1 - workload.miss_rate * pow(factor, -MISS_EXPONENT);
}

static QuerySampleResult
sample_query(Workload workload)
{
	HitCounts hits = {k_grid_get_k(K_INDEX)};

	for (int i = 0; i < hits.k; i++)
	{
		double factor = pow(workload.miss_rate / ((1 - random_signed()) / 2), 1 / MISS_EXPONENT);

		hits.counts[ef_grid_count_points(factor * FEEDBACK_GRID_UNIT) - 1]++;
	}
	return (QuerySampleResult){hits_compute_misses(&hits, (TrialPlan){EF_GRID_SIZE}, 0)};
}

static RunCounts
run_queries(Feedback *feedback, Workload workload, int query_count)
{
	RunCounts counts = {};

	for (int i = 0; i < query_count; i++)
	{
		double factor = feedback_get_factor(feedback);
		QuerySignals signals = {random_normal(), workload.mean_signal + random_normal(),
								feedback->query_count + 1};

		counts.recall += compute_recall(workload, factor) / query_count;
		if (!feedback_add_query(feedback, signals))
			continue;

		QuerySampleResult result = sample_query(workload);

		feedback_add_sample(feedback, &result, K_INDEX, TARGET_RECALL);
		counts.sample_count++;
		counts.change_count += feedback_get_factor(feedback) != factor;
	}
	return counts;
}

static void
test_hard_workload(void)
{
	int sample_count = 0;

	for (int run = 0; run < 20; run++)
	{
		Feedback feedback = {};
		RunCounts first = run_queries(&feedback, hard_workload, 100);
		RunCounts converged;

		run_queries(&feedback, hard_workload, 900);
		converged = run_queries(&feedback, hard_workload, 20000);
		EXPECT(first.recall >= 0.85, "first recall %g", first.recall);
		EXPECT(converged.recall >= 0.94 && converged.recall <= 0.965, "recall %g",
			   converged.recall);
		EXPECT(fabs(1 - feedback.miss_rate - converged.recall) <= 0.015, "%g", feedback.miss_rate);
		sample_count += converged.sample_count;
		EXPECT(converged.change_count <= 2, "%d changes", converged.change_count);
	}
	EXPECT(sample_count <= 20 * 20000 / 150, "%d samples", sample_count);
	end_test("a hard workload reaches the target within 1,000 queries, and is then rarely sampled");
}

static void
test_easy_workloads(void)
{
	Feedback feedback = {};
	RunCounts counts = run_queries(&feedback, row_workload, 5000);

	EXPECT(counts.change_count == 0 && counts.sample_count < 250, "%d changes, %d samples",
		   counts.change_count, counts.sample_count);
	run_queries(&feedback, (Workload){0.0001, -3}, 5000);
	EXPECT(feedback_get_factor(&feedback) == 1, "factor %g", feedback.factor);
	end_test("a workload that meets the target leaves the factor at 1");
}

static void
test_workload_changes(void)
{
	const Workload workloads[] = {row_workload, hard_workload, {0.07, 2.6}, {0.6, 5}, row_workload};
	Feedback feedback = {};

	for (int i = 0; i < 2 * lengthof(workloads); i++)
	{
		Workload workload = workloads[i % lengthof(workloads)];
		double recall;

		run_queries(&feedback, workload, 1000);
		recall = run_queries(&feedback, workload, 2000).recall;
		EXPECT(fabs(recall - fmax(TARGET_RECALL, compute_recall(workload, 1))) <= 0.01,
			   "workload %d: recall %g", i, recall);
	}
	end_test("the factor follows a change of the workload within 1,000 queries");
}

static void
test_change_without_signal(void)
{
	Feedback feedback = {};
	Workload workload = {0.3, row_workload.mean_signal};
	double recall;

	run_queries(&feedback, row_workload, 2000);
	run_queries(&feedback, workload, 8000);
	recall = run_queries(&feedback, workload, 2000).recall;
	EXPECT(fabs(recall - TARGET_RECALL) <= 0.01, "recall %g", recall);
	end_test("the samples reveal a change that the signals do not");
}

/* At k = 1, a sample has one miss or none, so the samples' own variance is large. */
static void
test_early_increase(void)
{
	QuerySampleResult hit = {};
	QuerySampleResult miss = {};
	Feedback feedback = {};

	for (int i = 0; ef_grid_get_ef(i) < 2 * FEEDBACK_GRID_UNIT; i++)
		miss.misses.rates[i] = 1;
	for (int i = 1; i <= 20; i++)
		feedback_add_sample(&feedback, i % 5 == 0 ? &miss : &hit, 0, TARGET_RECALL);
	EXPECT(feedback_get_factor(&feedback) > 1, "factor %g", feedback.factor);

	feedback = (Feedback){};
	for (int i = 0; i < 90; i++)
		feedback_add_sample(&feedback, i % 20 == 0 ? &miss : &hit, 0, TARGET_RECALL);
	EXPECT(feedback_get_factor(&feedback) == 1, "factor %g", feedback.factor);
	end_test("4 misses in 20 queries raise the factor, and misses at the permitted rate do not");
}

static void
test_repeated_queries(void)
{
	Feedback feedback = {};
	int sample_count = 0;

	run_queries(&feedback, row_workload, 2000);
	for (uint32_t hash = 1; hash <= 500; hash++)
	{
		QuerySignals signals = {random_normal(), random_normal(), hash};

		for (int i = 0; i < 50; i++)
			sample_count += feedback_add_query(&feedback, signals);
	}
	EXPECT(feedback.is_converged && sample_count < 150, "%d samples", sample_count);
	end_test("repetitions of a query are not taken for drift");
}

static void
test_size_change(void)
{
	static const double row_counts[] = {1000, 1400, 1600, 1200, 1000};
	static const bool restarts[] = {false, false, true, false, true};
	Feedback feedback = {};

	for (int i = 0; i < lengthof(row_counts); i++)
	{
		feedback.is_converged = true;
		(void) feedback_add_query(&feedback, (QuerySignals){0, 0, i, row_counts[i]});
		EXPECT(feedback.is_converged == !restarts[i], "%g rows", row_counts[i]);
	}
	end_test("learning restarts when the row count has changed by half");
}

static void
test_limits(void)
{
	Feedback feedback = {};
	int sample_count = 0;

	run_queries(&feedback, (Workload){1e6}, 100);
	EXPECT(feedback.factor == MAX_FEEDBACK_FACTOR, "factor %g", feedback.factor);
	for (int i = 0; i < 4000; i++)
	{
		RunCounts counts = run_queries(&feedback, i % 2 ? row_workload : hard_workload, 100);

		sample_count += i >= 2000 ? counts.sample_count : 0;
	}
	EXPECT(sample_count <= 200000 / 100, "%d samples", sample_count);
	end_test("the factor is limited, and so is the sampling of a workload that never settles");
}

static void
test_drift_detector(void)
{
	DriftDetector detector = {};
	int count = 0;

	for (int i = 0; i < 20000; i++)
		EXPECT(!drift_add_value(&detector, i % 7   ? 5 + random_normal()
										   : i % 2 ? NAN
												   : INFINITY),
			   "value %d", i);
	while (!drift_add_value(&detector, 4.7 + random_normal()))
		count++;
	EXPECT(count < 600, "%d values", count);

	detector = (DriftDetector){};
	for (int i = 0; i < 1000; i++)
		EXPECT(!drift_add_value(&detector, i % 2 ? 1 : -1), "alternating value %d", i);
	for (count = 0; !drift_add_value(&detector, 1.2) && count < 100;)
		count++;
	EXPECT(count < 22, "%d values", count);

	detector = (DriftDetector){};
	for (int i = 0; i < 1000; i++)
		EXPECT(!drift_add_value(&detector, 1e-30), "constant value %d", i);
	for (count = 0; !drift_add_value(&detector, 2e-30) && count < 100;)
		count++;
	EXPECT(count < 20, "%d values", count);
	end_test("drift is detected at any scale, and not in a stationary sequence");
}

static void
test_ratio_text(void)
{
	CalibrationHistory *histories = NEW(CalibrationHistory, RHO_LEVEL_COUNT);
	CalibrationHistory *parsed = NEW(CalibrationHistory, RHO_LEVEL_COUNT);
	char text[MAX_RATIO_TEXT_LENGTH + 1];

	ratio_text_format(histories, text);
	EXPECT(text[0] == '\0', "\"%s\"", text);
	histories[0].query_ef_ratios = (EfTable){{{1, 2, 0, 0.5F, 1e-9F, 1e9F}}};
	ratio_text_format(histories, text);
	EXPECT(strcmp(text, "KQ_E0z") == 0, "\"%s\"", text);

	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
		histories[level].query_ef_ratios.values[2][7] = (float) exp(2 * random_signed());
	ratio_text_format(histories, text);
	ratio_text_parse(text, parsed);
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
		EXPECT(fabsf(parsed[level].query_ef_ratios.values[2][7] /
						 histories[level].query_ef_ratios.values[2][7] -
					 1) < 0.06F &&
				   parsed[level].query_ef_ratios.values[2][6] == 0,
			   "level %d", level);
	EXPECT(ratio_text_is_valid(text) && !ratio_text_is_valid("K'"), "\"%s\"", text);
	free(histories);
	free(parsed);
	end_test("query ratios survive conversion to text within 6%%");
}

int
main(void)
{
	test_hard_workload();
	test_easy_workloads();
	test_workload_changes();
	test_change_without_signal();
	test_early_increase();
	test_repeated_queries();
	test_size_change();
	test_limits();
	test_drift_detector();
	test_ratio_text();
	return finish_tests();
}
