/*
 * etar_score.c
 *		Computes the ETAR scores of the rows of one segment.
 */
#include "core/column/etar_score.h"

#include <assert.h>
#include <float.h>
#include <math.h>

/* The ETAR paper's constants for alpha, all dimensionless; see compute_alpha(). */
constexpr double ALPHA_SCALE = 0.75;
constexpr double MIN_ALPHA = 0.05;
constexpr double MAX_ALPHA = 0.5;
constexpr double TAIL_NORM_EPSILON = 1e-12;

static_assert(COLUMN_BATCH_SIZE <= MAX_BLOCKS_PER_VISIT, "each column may be in a different block");

typedef struct SegmentScorer
{
	const EtarQuery *query;
	const SegmentLayout *layout;
	SegmentHeader *header;
	double query_norm; /* of the query minus the segment's mean */
	QueryHead head;

	/* Parallel arrays that describe the columns being added to sums. */
	int *columns;
	int *block_numbers;
	float *weights;

	/* Over the head, <normalized query, row i> = scales[i] * (sums[i] + bias). */
	float *sums;
	double bias;

	/* cost_offset + cost_scale * (value of formula) is comparable across segments. */
	RowCostFormula formula;
	double cost_offset;
	double cost_scale;
	Shortlist *shortlist;
} SegmentScorer;

/*
 * BlockVisitor that adds a batch of weighted columns to scorer->sums.  The weights are quantized
 * to 8 bits, relative to the largest in the batch.  Padding columns have weight 0.
 */
static void
accumulate_columns(void *arg, int first, int count, const char *const *blocks)
{
	SegmentScorer *scorer = arg;
	const uint8_t *columns[COLUMN_BATCH_SIZE];
	int8_t weights[COLUMN_BATCH_SIZE] = {};
	float step = kernels->find_max_abs(scorer->weights + first, count) / INT8_MAX;

	assert(count >= 1 && count <= COLUMN_BATCH_SIZE);
	for (int i = 0; i < COLUMN_BATCH_SIZE; i++)
	{
		int source = i < count ? i : 0;

		columns[i] = (const uint8_t *) blocks[source] +
					 segment_get_column_offset(scorer->layout, scorer->columns[first + source]);
	}
	for (int i = 0; i < count; i++)
	{
		float scaled_weight = scorer->weights[first + i] / step;

		weights[i] = (int8_t) (scaled_weight + copysignf(0.5F, scaled_weight));
		scorer->bias -= (double) step * weights[i] * COLUMN_ZERO_POINT;
	}
	kernels->add_columns(columns, weights, step, scorer->layout->row_capacity, scorer->sums);
}

/* Extends the head and accumulates its new columns.  Returns false if the segment was removed. */
static bool
extend_head(SegmentScorer *scorer, double rho, int hmax, SegmentReader *reader)
{
	const QueryHead *head = &scorer->head;
	int added_count = query_head_extend(&scorer->head, rho, hmax);
	int nibble_count = scorer->layout->bits / 4;
	int column_count = 0;

	for (int i = 0; i < added_count; i++)
	{
		for (int nibble = 0; nibble < nibble_count; nibble++, column_count++)
		{
			scorer->columns[column_count] = head->added_coordinates[i] * nibble_count + nibble;
			scorer->block_numbers[column_count] =
				segment_get_column_block(scorer->layout, scorer->columns[column_count]);
			scorer->weights[column_count] =
				head->added_values[i] * (nibble < nibble_count - 1 ? 16.0F : 1);
		}

		/* A low nibble has no zero point, so cancel the one that accumulate_columns() subtracts. */
		scorer->bias += (double) (nibble_count - 1) * COLUMN_ZERO_POINT * head->added_values[i];
	}
	return reader->read_blocks(reader, scorer->block_numbers, column_count, COLUMN_BATCH_SIZE,
							   accumulate_columns, scorer);
}

/*
 * Returns the weight of the tail term, clamped to [MIN_ALPHA, MAX_ALPHA]:
 *
 *		alpha = ALPHA_SCALE * z * sqrt(sum over the tail of q[j]^2 omega[j]) / tail_norm
 *		z = sqrt(2 ln(row_count / rerank_count))
 *
 * where omega[j] is the mean energy of coordinate j.  Overwrites scorer->weights.
 */
static double
compute_alpha(SegmentScorer *scorer, double tail_norm, double rerank_count)
{
	const float *tail = scorer->head.tail;
	const float *energies = segment_get_energies(scorer->header);
	float *weighted_tail = scorer->weights;
	int dims = scorer->layout->dims;
	double z = sqrt(2 * log(fmax(scorer->query->row_count / rerank_count, 1)));
	double variance;

	for (int j = 0; j < dims; j++)
		weighted_tail[j] = tail[j] * energies[j];
	variance = fmax(kernels->compute_dot(weighted_tail, tail, dims), 0) /
			   fmax(scorer->header->energy_row_count, 1);
	return fmin(fmax(ALPHA_SCALE * z * sqrt(variance) / (tail_norm + TAIL_NORM_EPSILON), MIN_ALPHA),
				MAX_ALPHA);
}

/*
 * Sets the coefficients of the cost.  For inner product, the cost is the negated score of the
 * normalized query.  For other metrics, with q and x centered on the segment's mean, it is
 *
 *		|x|^2 - 2 (gamma <q_H, x_H> + alpha |q_T| |x|) + |q|^2 - |uncentered q|^2
 *
 * which estimates the squared distance, minus a constant.  gamma = |q|^2 / |q_H|^2 extrapolates
 * the head's inner product to the whole query; without it, |x|^2 would dominate.
 */
static void
set_cost_formula(SegmentScorer *scorer, double rerank_count)
{
	const QueryHead *head = &scorer->head;
	double tail_norm = sqrt(kernels->compute_dot(head->tail, head->tail, head->dims));
	double tail_term = compute_alpha(scorer, tail_norm, rerank_count) * tail_norm;
	double query_norm = scorer->query_norm;
	double norm_unit = scorer->header->norm_unit;
	double max_norm = fmax(query_norm, norm_unit); /* keeps the coefficients within float range */
	double uncentered_norm = scorer->query->vector->norm;

	if (metric_ranks_by_dot(scorer->query->metric))
	{
		scorer->formula = (RowCostFormula){0, (float) tail_term, 1, (float) scorer->bias};
		scorer->cost_offset = 0;
		scorer->cost_scale = norm_unit;
		return;
	}
	scorer->formula = (RowCostFormula){
		(float) (norm_unit / max_norm), (float) (2 * tail_term * query_norm / max_norm),
		(float) (2 / fmax(1 - tail_norm * tail_norm, FLT_EPSILON) * query_norm / max_norm),
		(float) scorer->bias};
	scorer->cost_offset = (query_norm - uncentered_norm) * (query_norm + uncentered_norm);
	scorer->cost_scale = norm_unit * max_norm;
}

/*
 * BlockVisitor that adds the rows of a RowBlock whose cost is at most max_score to the shortlist.
 * Few rows qualify, so their code IDs are cache misses, and are all prefetched before the first
 * use.
 */
static void
score_row_block(void *arg, int block_index, int, const char *const *blocks)
{
	SegmentScorer *scorer = arg;
	const RowBlock *block = (const RowBlock *) blocks[0];
	const float *sums = scorer->sums + (size_t) block_index * ROW_BLOCK_CAPACITY;
	int remaining_rows = scorer->layout->row_capacity - block_index * ROW_BLOCK_CAPACITY;
	float costs[ROW_BLOCK_CAPACITY];
	uint16_t selected[ROW_BLOCK_CAPACITY];
	int selected_count = 0;

	assert(remaining_rows > 0 && remaining_rows % KERNEL_BLOCK_SIZE == 0);
	scorer->formula.max_cost =
		(float) ((scorer->shortlist->max_score - scorer->cost_offset) / scorer->cost_scale);
	for (int first = 0; first < ROW_BLOCK_CAPACITY && first < remaining_rows;
		 first += KERNEL_BLOCK_SIZE)
		for (uint64_t mask =
				 kernels->compute_row_costs(&scorer->formula, sums + first, block->scales + first,
											block->norms + first, costs + first);
			 mask != 0; mask &= mask - 1)
		{
			selected[selected_count] = (uint16_t) (first + __builtin_ctzll(mask));
			__builtin_prefetch(&block->code_ids[selected[selected_count++]]);
		}
	for (int i = 0; i < selected_count; i++)
		shortlist_add(scorer->shortlist,
					  scorer->cost_offset + scorer->cost_scale * costs[selected[i]],
					  block->code_ids[selected[i]]);
}

/* Does the work of etar_score_segment(), which allocates and frees the scorer's arrays. */
static bool
run_passes(SegmentScorer *scorer, SegmentReader *reader)
{
	const EtarQuery *query = scorer->query;
	const SegmentLayout *layout = scorer->layout;
	const SegmentHeader *header = scorer->header;
	Quantizer quantizer = segment_get_quantizer(layout->dims);
	double residual_unit;

	if (!segment_read_bytes(reader, 0, scorer->header, layout->header_size))
		return false;
	scorer->query_norm = sqrt(quantizer_compute_squared_l2(
		&quantizer, query->vector, &header->mean_scale, segment_get_mean_code(header, layout->dims),
		scorer->head.tail, &residual_unit));
	if (!isfinite(scorer->query_norm) || !(header->norm_unit > 0))
		return false;
	query_head_reset(&scorer->head);

	for (EtarPass *pass = query->passes; pass < query->passes + query->pass_count; pass++)
	{
		assert(pass == query->passes || pass[-1].rho <= pass->rho);
		if (!extend_head(scorer, pass->rho, pass->hmax, reader))
			return false;
		pass->values_read += (double) scorer->head.size * layout->row_capacity;
		scorer->shortlist = &pass->shortlist;
		set_cost_formula(scorer, (double) pass->shortlist.limit);
		if (!segment_visit_blocks(reader, layout->first_row_block, layout->row_block_count,
								  score_row_block, scorer))
			return false;
	}
	return true;
}

/*
 * Adds the segment's lowest-cost rows to the shortlist of each pass.  Returns false if the segment
 * was removed concurrently or its header is corrupt; the shortlists are then incomplete.
 */
bool
etar_score_segment(const EtarQuery *query, const SegmentLayout *layout, SegmentReader *reader)
{
	size_t column_count = (size_t) layout->dims * layout->bits / 4;
	SegmentScorer scorer = {.query = query,
							.layout = layout,
							.header = host_alloc(layout->header_size),
							.head = query_head_create(layout->dims),
							.columns = host_alloc(column_count * sizeof(int)),
							.block_numbers = host_alloc(column_count * sizeof(int)),
							.weights = host_alloc(column_count * sizeof(float)),
							.sums = host_alloc_zero(layout->row_capacity * sizeof(float))};
	bool success = run_passes(&scorer, reader);

	host_free(scorer.sums);
	host_free(scorer.weights);
	host_free(scorer.block_numbers);
	host_free(scorer.columns);
	query_head_free(&scorer.head);
	host_free(scorer.header);
	return success;
}
