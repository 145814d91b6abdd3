/*
 * build_sample.c
 *		Samples the live vectors of a table for the center and the basis of a new index.
 *
 * Like ANALYZE, this selects blocks, and keeps a reservoir sample of their rows.  The blocks are
 * spread evenly over the table, so the rows' physical order has little effect.  The same table
 * always gives the same sample.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "am/build_sample.h"
#include "engine/engine.h"
#include "types/opclass.h"

/* Limits the center's sample if the vectors are large. */
constexpr size_t MAX_SAMPLE_BYTES = (size_t) 1024 * 1024;

/*
 * The sample comes from at least this many blocks, because the rows of one block are often similar.
 * An index expression is evaluated for every row of those blocks.
 */
constexpr int MIN_SAMPLE_BLOCKS = 64;

/*
 * If few blocks have a vector to index, sampling ends after this many blocks or this fraction of
 * the table, whichever is more, so that its random reads cost less than the build's scan.
 */
constexpr double MAX_READ_BLOCKS = 2048;
constexpr double MAX_READ_FRACTION = 1.0 / 64;

/* The multiples of the golden ratio, modulo 1, are evenly spread for every number of them. */
constexpr double GOLDEN_RATIO_FRACTION = 0.6180339887498949;

typedef struct TableSampler
{
	BuildSample *sample;
	IndexOptions options;
	const VectorType *vector_type;
	Metric metric;
	MemoryContext sample_context;
	MemoryContext row_context; /* reset after each row */
	pg_prng_state rng_state;
	uint64 seen_count;
	int basis_row_count; /* valid if the sample is not empty */
} TableSampler;

/* Return true if sample is large enough for the center. */
bool
build_sample_is_full(const BuildSample *sample)
{
	return sample->count >= MAX_CENTER_SAMPLE_ROWS || sample->size >= MAX_SAMPLE_BYTES;
}

/*
 * Return true if the sample is large enough for the center, and for any basis.  Sparse vectors can
 * be far larger than the projections for which basis_row_count allows.
 */
static bool
is_reservoir_full(const TableSampler *sampler)
{
	return build_sample_is_full(sampler->sample) &&
		   (sampler->sample->count >= sampler->basis_row_count ||
			sampler->sample->size >= (size_t) maintenance_work_mem * 1024 / 2);
}

/* Copy vector to sample_index, unless its dimensions differ, which the build reports. */
static void
store_vector(TableSampler *sampler, int sample_index, Vector vector)
{
	const IndexEngine *engine = sampler->options.engine;
	BuildSample *sample = sampler->sample;

	Assert(sample_index <= sample->count && sample_index < MAX_BASIS_SAMPLE_ROWS);
	if (sample->count > 0 && vector.dims != sample->dims)
		return;
	if (sample->count == 0 && engine->get_basis_sample_size != NULL &&
		vector.dims <= engine_get_max_dimensions(engine, vector.kind))
		sampler->basis_row_count =
			engine->get_basis_sample_size(&sampler->options, sampler->metric, vector.dims);
	sample->dims = vector.dims;
	if (sample_index == sample->count)
		sample->count++;
	else
	{
		sample->size -=
			vector_kind_get_size(vector.kind, sample->vectors[sample_index], vector.dims);
		pfree((void *) sample->vectors[sample_index]);
	}
	sample->size += vector_get_size(vector);
	sample->vectors[sample_index] = vector_copy_values(vector, sampler->sample_context);
}

/* The IndexBuildCallback.  Only a vector that enters the reservoir is detoasted. */
static void
sample_row(Relation, ItemPointer, Datum *values, bool *is_null, bool is_alive, void *arg)
{
	TableSampler *sampler = arg;
	uint64 sample_index = sampler->sample->count;
	MemoryContext old_context;

	if (!is_alive || is_null[0])
		return;
	sampler->seen_count++;
	if (is_reservoir_full(sampler))
	{
		sample_index = pg_prng_uint64_range(&sampler->rng_state, 0, sampler->seen_count - 1);
		if (sample_index >= (uint64) sampler->sample->count)
			return;
	}
	old_context = MemoryContextSwitchTo(sampler->row_context);
	store_vector(sampler, (int) sample_index, sampler->vector_type->read_datum(values[0]));
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(sampler->row_context);
}

static bool
is_coprime(uint64 a, uint64 b)
{
	while (b != 0)
	{
		uint64 remainder = a % b;

		a = b;
		b = remainder;
	}
	return a == 1;
}

/* Return a step whose multiples, modulo block_count, are evenly spread and include every block. */
static uint64
choose_block_step(BlockNumber block_count)
{
	uint64 step = (uint64) (block_count * GOLDEN_RATIO_FRACTION);

	while (!is_coprime(step, block_count))
		step++;
	return step;
}

/* Make every part of the sample a sample too. */
static void
shuffle_sample(TableSampler *sampler)
{
	const float **vectors = sampler->sample->vectors;

	for (int i = sampler->sample->count - 1; i > 0; i--)
	{
		uint64 j = pg_prng_uint64_range(&sampler->rng_state, 0, i);
		const float *vector = vectors[j];

		vectors[j] = vectors[i];
		vectors[i] = vector;
	}
}

/*
 * Return a sample of the vectors that index will hold, in the current memory context.  Return NULL
 * unless heap uses the heap access method, because others may not support a scan of one block.
 * A concurrent build takes snapshots here, so the caller must not have started parallel workers.
 */
BuildSample *
build_sample_table(Relation heap, Relation index, IndexInfo *index_info)
{
	TableSampler sampler = {.options = options_get_effective(index),
							.vector_type = opclass_get_vector_type(index),
							.metric = opclass_get_metric(index),
							.sample_context = CurrentMemoryContext};
	BlockNumber block_count;
	uint64 max_read_count;
	uint64 step;
	int sampled_block_count = 0;

	if (heap->rd_tableam != GetHeapamTableAmRoutine())
		return NULL;
	block_count = RelationGetNumberOfBlocks(heap);
	max_read_count =
		(uint64) Min(block_count, Max(MAX_READ_BLOCKS, block_count * MAX_READ_FRACTION));
	step = choose_block_step(block_count);
	sampler.sample = palloc0(sizeof(BuildSample));
	sampler.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "vsearch sample row", ALLOCSET_DEFAULT_SIZES);
	pg_prng_seed(&sampler.rng_state, 0);
	for (uint64 i = 0; i < max_read_count; i++)
	{
		uint64 previous_seen_count = sampler.seen_count;

		CHECK_FOR_INTERRUPTS();
		table_index_build_range_scan(heap, index, index_info, false, false, false,
									 (BlockNumber) (i * step % block_count), 1, sample_row,
									 &sampler, NULL);
		sampled_block_count += sampler.seen_count > previous_seen_count;
		if (sampled_block_count >= MIN_SAMPLE_BLOCKS && is_reservoir_full(&sampler))
			break;
	}
	MemoryContextDelete(sampler.row_context);
	shuffle_sample(&sampler);
	return sampler.sample;
}
