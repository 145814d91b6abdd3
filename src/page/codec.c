/*
 * codec.c
 *		The metapage's decoder and encoder for each format version.
 *
 * Every query and insert runs decode_metadata(), so it reads the locked page directly, copies each
 * field once, and omits the calibration histories.
 */
#include "postgres.h"

#include <math.h>

#include "page/codec.h"

/* Fails to compile if a tuning constant has changed the size of an in-memory array. */
#define COPY_ARRAY(destination, source) \
	do \
	{ \
		static_assert(sizeof(destination) == sizeof(source)); \
		memcpy(destination, source, sizeof(destination)); \
	} while (0)

static_assert(RHO_LEVEL_COUNT == 5 && K_GRID_SIZE == 3 && RECALL_GRID_SIZE == 8,
			  "the version 2 codec must convert between the stored and the in-memory grids");

static void
decode_tuning_v2(const TuningV2 *stored, Tuning *tuning)
{
	tuning->row_count = stored->row_count;
	tuning->node_count = stored->node_count;
	tuning->calibrated_row_count = stored->calibrated_row_count;
	tuning->trial_cost.read_count = stored->trial_read_count;
	COPY_ARRAY(tuning->trial_cost.head_fractions, stored->head_fractions);
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
		COPY_ARRAY(tuning->ef_tables[level].values, stored->ef_tables[level]);
}

static void
encode_tuning_v2(const Tuning *tuning, TuningV2 *stored)
{
	stored->row_count = tuning->row_count;
	stored->node_count = tuning->node_count;
	stored->calibrated_row_count = tuning->calibrated_row_count;
	stored->trial_read_count = tuning->trial_cost.read_count;
	COPY_ARRAY(stored->head_fractions, tuning->trial_cost.head_fractions);
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
		COPY_ARRAY(stored->ef_tables[level], tuning->ef_tables[level].values);
}

static void
decode_metadata_v2(const IndexFile *file, const void *contents, IndexMetadata *meta)
{
	const MetapageV2 *stored = contents;

	if (!metric_find_by_disk_value(stored->metric, &meta->metric))
		file_report_corruption(file, META_BLOCK, "unknown metric %u", stored->metric);
	meta->engine = stored->engine;
	meta->max_degree = stored->max_degree;
	meta->column_bits = stored->column_bits;
	meta->code_bits = stored->engine == ENGINE_GRAPH ? 16 : 0;
	meta->dims = stored->dims;
	meta->sketch_words = stored->sketch_words;
	meta->center_block = stored->center_block;
	meta->reflection_count = meta->basis_block = 0;
	meta->generation = stored->generation;
	meta->entry = (IndexEntryPoint){stored->root_id, stored->top_id, stored->top_level};
	decode_tuning_v2(&stored->tuning, &meta->tuning);
	meta->calibrated_group_size = 0;
}

static void
encode_metadata_v2(const IndexMetadata *meta, void *contents)
{
	MetapageV2 *stored = contents;

	Assert(stored->header.version == 2 || stored->header.version == 3);
	stored->engine = meta->engine;
	stored->metric = metric_get_descriptor(meta->metric)->disk_value;
	stored->max_degree = meta->max_degree;
	stored->column_bits = meta->column_bits;
	stored->dims = meta->dims;
	stored->sketch_words = meta->sketch_words;
	stored->center_block = meta->center_block;
	stored->generation = meta->generation;
	stored->root_id = meta->entry.root_id;
	stored->top_id = meta->entry.top_id;
	stored->top_level = meta->entry.top_level;
	encode_tuning_v2(&meta->tuning, &stored->tuning);
}

static void
decode_trial_sums_v2(const TrialSumsV2 *stored, TrialSums *sums)
{
	sums->weight = stored->weight;
	sums->squared_weight = stored->squared_weight;
	sums->log_node_count = stored->log_node_count;
	COPY_ARRAY(sums->miss_rates, stored->miss_rates);
	COPY_ARRAY(sums->squared_miss_rates, stored->squared_miss_rates);
}

static void
encode_trial_sums_v2(const TrialSums *sums, TrialSumsV2 *stored)
{
	stored->weight = sums->weight;
	stored->squared_weight = sums->squared_weight;
	stored->log_node_count = sums->log_node_count;
	COPY_ARRAY(stored->miss_rates, sums->miss_rates);
	COPY_ARRAY(stored->squared_miss_rates, sums->squared_miss_rates);
}

static void
decode_growth_point_v2(const GrowthPointV2 *stored, GrowthPoint *point)
{
	point->log_node_count = stored->log_node_count;
	COPY_ARRAY(point->log_efs, stored->log_efs);
}

static void
encode_growth_point_v2(const GrowthPoint *point, GrowthPointV2 *stored)
{
	stored->log_node_count = point->log_node_count;
	COPY_ARRAY(stored->log_efs, point->log_efs);
}

static void
decode_histories_v2(const void *contents, CalibrationHistory *histories)
{
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
	{
		const CalibrationHistoryV2 *stored = &((const MetapageV2 *) contents)->histories[level];
		CalibrationHistory *history = &histories[level];

		for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
			decode_trial_sums_v2(&stored->sums_by_k[k_index], &history->stats.by_k[k_index]);
		history->trial_count = stored->trial_count;
		decode_growth_point_v2(&stored->older_point, &history->older_point);
		decode_growth_point_v2(&stored->newer_point, &history->newer_point);
		COPY_ARRAY(history->query_ef_ratios.values, stored->query_ef_ratios);
	}
}

static void
encode_histories_v2(const CalibrationHistory *histories, void *contents)
{
	for (int level = 0; level < RHO_LEVEL_COUNT; level++)
	{
		const CalibrationHistory *history = &histories[level];
		CalibrationHistoryV2 *stored = &((MetapageV2 *) contents)->histories[level];

		for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
			encode_trial_sums_v2(&history->stats.by_k[k_index], &stored->sums_by_k[k_index]);
		stored->trial_count = history->trial_count;
		encode_growth_point_v2(&history->older_point, &stored->older_point);
		encode_growth_point_v2(&history->newer_point, &stored->newer_point);
		COPY_ARRAY(stored->query_ef_ratios, history->query_ef_ratios.values);
	}
}

/*
 * Returns the geometric mean of the node counts at which trials were run, or 0 if there are none.
 */
static float
compute_mean_trial_size(const MetapageV3 *stored)
{
	const TrialSumsV2 *sums = &stored->histories[0].sums_by_k[0];

	return sums->weight > 0 ? expf(sums->log_node_count / sums->weight) : 0;
}

static void
decode_metadata_v3(const IndexFile *file, const void *contents, IndexMetadata *meta)
{
	const MetapageV3 *stored = contents;

	decode_metadata_v2(file, contents, meta);
	meta->code_bits = stored->code_bits;
	meta->reflection_count = stored->reflection_count;
	meta->basis_block = stored->basis_block;
	if (file_has_keys(file))
		meta->calibrated_group_size = compute_mean_trial_size(stored);
}

static void
encode_metadata_v3(const IndexMetadata *meta, void *contents)
{
	MetapageV3 *stored = contents;

	encode_metadata_v2(meta, contents);
	stored->code_bits = meta->code_bits;
	stored->reflection_count = meta->reflection_count;
	stored->basis_block = meta->basis_block;
}

static const MetapageCodec codecs[] = {
	{.version = 2,
	 .size = sizeof(MetapageV2),
	 .decode_metadata = decode_metadata_v2,
	 .encode_metadata = encode_metadata_v2,
	 .decode_histories = decode_histories_v2,
	 .encode_histories = encode_histories_v2},
	{.version = 3,
	 .size = sizeof(MetapageV3),
	 .decode_metadata = decode_metadata_v3,
	 .encode_metadata = encode_metadata_v3,
	 .decode_histories = decode_histories_v2,
	 .encode_histories = encode_histories_v2},
};

/* Returns NULL if this library does not support version. */
const MetapageCodec *
codec_find_by_version(uint32 version)
{
	for (size_t i = 0; i < lengthof(codecs); i++)
		if (codecs[i].version == version)
			return &codecs[i];
	return NULL;
}
