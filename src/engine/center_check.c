/*
 * center_check.c
 *		Detects that an index's center is so far from its rows that queries are slow.
 *
 * The check decodes a sample of the index's codes, and compares the stored center with the one that
 * a build would choose for them.  It does not read the table, so deleted rows count until VACUUM.
 */
#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "engine/center_check.h"

/* The codes sampled; few, because every row of vsearch_indexes runs the check. */
constexpr int SAMPLE_DRAWS = 32;

/* A sample with fewer codes is inconclusive.  An index with fewer rows is fast with any center. */
constexpr int MIN_SAMPLE_CODES = 8;
constexpr double MIN_INDEX_ROWS = 256;

/*
 * A new center improves a code if it divides the error by MIN_ERROR_RATIO, and the error exceeds
 * MAX_ERROR_FRACTION of the row's distance from that center.  Smaller errors cause few rechecks,
 * but for inner product the center also determines a graph's edges.
 */
constexpr double MIN_ERROR_RATIO = 6;
constexpr double MAX_ERROR_FRACTION = 0.01;

/* The fraction of codes that must improve.  A build already centers on a smaller majority. */
constexpr double MIN_IMPROVED_FRACTION = 0.75;

typedef struct CodeSample
{
	int count;
	SampledCode codes[SAMPLE_DRAWS];
} CodeSample;

static bool
has_equal_code(const CodeSample *sample, const SampledCode *code)
{
	for (int i = 0; i < sample->count; i++)
		if (sample->codes[i].scale.step == code->scale.step &&
			sample->codes[i].scale.error == code->scale.error)
			return true;
	return false;
}

/* Equal rows count once, as in center_select_rows().  A code of merged rows counts every time. */
static void
collect_sample(OpenIndex *open_index, CodeSample *sample)
{
	size_t direction_size = open_index->storage.transform.padded_dims * sizeof(float);
	uint64_t rng_state = 0;

	for (int i = 0; i < SAMPLE_DRAWS; i++)
	{
		SampledCode code = {.vector.direction = palloc(direction_size)};

		if (open_index->engine->sample_code(open_index, &rng_state, &code) &&
			isfinite(code.scale.error) &&
			(code.has_near_duplicates || !has_equal_code(sample, &code)))
			sample->codes[sample->count++] = code;
	}
}

/* Convert the directions to vectors in rows, and return their unit, which is the largest norm. */
static double
scale_directions(CodeSample *sample, int dims, const float **rows)
{
	double unit = DBL_MIN;

	for (int i = 0; i < sample->count; i++)
		unit = fmax(unit, sample->codes[i].vector.norm);
	for (int i = 0; i < sample->count; i++)
	{
		TransformedVector *vector = &sample->codes[i].vector;

		for (int j = 0; j < dims; j++)
			vector->direction[j] *= (float) (vector->norm / unit);
		rows[i] = vector->direction;
	}
	return unit;
}

/* Return the number of sampled codes that the center of a new build would improve. */
static int
count_improved_codes(const OpenIndex *open_index, CodeSample *sample)
{
	const VectorTransform *transform = &open_index->storage.transform;
	int dims = transform->padded_dims;
	const float *rows[SAMPLE_DRAWS];
	double unit = scale_directions(sample, dims, rows);
	int count = 0;

	/* The codes are already normalized, but an inner product center may have to stay at 0. */
	bool is_uncentered_dot = metric_ranks_by_dot(transform->metric) && transform->center_norm == 0;
	float *center = engine_compute_center(
		open_index->engine, is_uncentered_dot ? METRIC_IP : METRIC_L2, rows, sample->count, dims);

	for (int i = 0; i < sample->count; i++)
	{
		const CodeScale *scale = &sample->codes[i].scale;
		double distance = unit * sqrt(kernels->compute_squared_l2(rows[i], center, 1, dims));

		count += code_get_norm(scale) > MIN_ERROR_RATIO * distance &&
				 (metric_ranks_by_dot(transform->metric) ||
				  scale->step * scale->error > MAX_ERROR_FRACTION * distance);
	}
	return count;
}

/* Return true if REINDEX would make most codes much more precise, and queries faster. */
bool
engine_has_distant_center(OpenIndex *open_index)
{
	MemoryContext context;
	MemoryContext old_context;
	CodeSample sample = {};
	bool is_distant;

	if (open_index->engine->sample_code == NULL || !engine_has_dimensions(open_index) ||
		open_index->storage.meta.tuning.row_count < MIN_INDEX_ROWS)
		return false;
	context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch center check", ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(context);
	collect_sample(open_index, &sample);
	is_distant = sample.count >= MIN_SAMPLE_CODES &&
				 count_improved_codes(open_index, &sample) >= MIN_IMPROVED_FRACTION * sample.count;
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
	return is_distant;
}
