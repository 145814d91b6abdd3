/*
 * test_segment.c
 *		Builds and scores segments in memory, and compares with the ETAR formula in double.
 */
#include "column/reference_head.h"
#include "core/column/etar_score.h"

constexpr int SAMPLE_ROWS = 100;

typedef struct TestCase
{
	Metric metric;
	int bits;
	int dims;
	int row_count;
	double scale;
} TestCase;

#define CASE_FORMAT "%s, %d bits, %d rows of %d at %g"
#define CASE_VALUES(c) metric_names[(c).metric], (c).bits, (c).row_count, (c).dims, (c).scale

typedef struct TestSegment
{
	SegmentReader reader;
	SegmentLayout layout;
	char *blocks;
	int remaining_reads; /* before the segment reports its removal; negative for no limit */

	TestCase test_case;
	CodeScale *scales;
	char *codes;
	int removed_count; /* leading rows that have been removed from the energies */
} TestSegment;

/* Passes each block in a separate buffer, so that ASan detects a read past its end. */
static bool
read_blocks(SegmentReader *reader, const int *block_numbers, int count, int batch_size,
			BlockVisitor visit, void *arg)
{
	TestSegment *segment = (TestSegment *) reader;

	for (int i = 0; i < count; i++)
		EXPECT(block_numbers[i] >= (i > 0 ? block_numbers[i - 1] : 0) &&
				   block_numbers[i] < segment->layout.block_count,
			   "block %d", block_numbers[i]);
	for (int first = 0; first < count; first += batch_size)
	{
		int batch_count = count - first < batch_size ? count - first : batch_size;
		char *blocks[MAX_BLOCKS_PER_VISIT];

		if (segment->remaining_reads-- == 0)
			return false;
		for (int i = 0; i < batch_count; i++)
			blocks[i] =
				memcpy(host_realloc(nullptr, SEGMENT_BLOCK_SIZE),
					   segment->blocks + (size_t) block_numbers[first + i] * SEGMENT_BLOCK_SIZE,
					   SEGMENT_BLOCK_SIZE);
		visit(arg, first, batch_count, (const char *const *) blocks);
		for (int i = 0; i < batch_count; i++)
			free(blocks[i]);
	}
	return true;
}

static VectorCode *
get_code(const TestSegment *segment, int row)
{
	Quantizer quantizer = segment_get_quantizer(segment->test_case.dims);

	return (VectorCode *) (segment->codes + row * quantizer_get_code_size(&quantizer));
}

static RowCode
get_row(const TestSegment *segment, int row)
{
	return (RowCode){&segment->scales[row], get_code(segment, row)};
}

/* The distribution has a nonzero mean, unequal variances per coordinate, and varying norms. */
static TransformedVector
generate_vector(TestCase test_case)
{
	TransformedVector vector = {NEW(float, kernels_pad_dims(test_case.dims))};
	double norm_factor = exp(random_normal() / 2);

	for (int j = 0; j < test_case.dims; j++)
		vector.direction[j] = (float) (0.5 + norm_factor * random_normal() * (j % 3 + 1));
	vector.norm = (double) reference_norm(vector.direction, test_case.dims);
	for (int j = 0; j < test_case.dims; j++)
		vector.direction[j] = (float) (vector.direction[j] / vector.norm);
	vector.norm *= test_case.scale;
	return vector;
}

/* Row r has code ID r + 1, and row 2 is the zero vector. */
static TestSegment
create_segment(TestCase test_case)
{
	int padded_dims = kernels_pad_dims(test_case.dims);
	Quantizer quantizer = segment_get_quantizer(test_case.dims);
	int sample_count = test_case.row_count < SAMPLE_ROWS ? test_case.row_count : SAMPLE_ROWS;
	TestSegment segment = {
		.reader = {read_blocks},
		.layout = segment_compute_layout(test_case.dims, test_case.bits, test_case.row_count),
		.remaining_reads = -1,
		.test_case = test_case,
		.scales = NEW(CodeScale, test_case.row_count),
		.codes = NEW(char, test_case.row_count * quantizer_get_code_size(&quantizer))};
	TransformedVector *vectors = NEW(TransformedVector, test_case.row_count);
	TransformedVector sample[SAMPLE_ROWS];
	float *scratch = NEW(float, padded_dims);
	SegmentBuilder *builder;

	for (int row = 0; row < test_case.row_count; row++)
	{
		vectors[row] = generate_vector(test_case);
		vectors[row].norm *= row != 2;
		segment.scales[row] =
			quantizer_encode_vector(&quantizer, &vectors[row], get_code(&segment, row), scratch);
	}
	for (int i = 0; i < sample_count; i++)
		sample[i] = (TransformedVector){
			test_case.metric == METRIC_IP ? nullptr : vectors[i].direction, vectors[i].norm};
	builder = segment_begin_build(&segment.layout, sample, sample_count);
	for (int row = 0; row < test_case.row_count; row++)
	{
		segment_add_row(builder, row + 1, get_row(&segment, row));
		free(vectors[row].direction);
	}
	segment.blocks = segment_end_build(builder);
	free(vectors);
	free(scratch);
	return segment;
}

static void
free_segment(TestSegment *segment)
{
	free(segment->blocks);
	free(segment->scales);
	free(segment->codes);
}

/* The score is valid for any mean, so the reference uses the one in the segment. */
static double
get_mean_value(const TestSegment *segment, int j)
{
	const SegmentHeader *header = (const SegmentHeader *) segment->blocks;

	return header->mean_scale.step *
		   code_get_value(segment_get_mean_code(header, segment->test_case.dims), j);
}

/* Sets x to the row minus the mean, and returns its squared norm. */
static double
compute_residual(const TestSegment *segment, int row, double *x)
{
	RowCode row_code = get_row(segment, row);
	double squared_norm = 0;

	for (int j = 0; j < segment->test_case.dims; j++)
	{
		x[j] = row_code.scale->step * code_get_value(row_code.code, j) - get_mean_value(segment, j);
		squared_norm += x[j] * x[j];
	}
	return squared_norm;
}

/* omega[j] is the mean of x[j]^2 / |x|^2 over the nonzero residuals x of live rows. */
static double *
compute_omega(const TestSegment *segment)
{
	int dims = segment->test_case.dims;
	double *omega = NEW(double, dims);
	double *x = NEW(double, dims);
	int count = 0;

	for (int row = segment->removed_count; row < segment->test_case.row_count; row++)
	{
		double squared_norm = compute_residual(segment, row, x);

		for (int j = 0; j < dims && squared_norm > 0; j++)
			omega[j] += x[j] * x[j] / squared_norm;
		count += squared_norm > 0;
	}
	for (int j = 0; j < dims && count > 0; j++)
		omega[j] /= count;
	free(x);
	return omega;
}

/* The parts of the score that depend on the query alone. */
typedef struct QueryTerms
{
	double *query; /* minus the mean */
	bool *is_head;
	int head_size;
	double max_abs;
	double squared_norm;
	double gamma;
	double tail_term; /* alpha times the norm of the tail */
} QueryTerms;

static QueryTerms
compute_query_terms(const TestSegment *segment, const EtarQuery *query, const EtarPass *pass)
{
	int dims = segment->test_case.dims;
	QueryTerms terms = {NEW(double, dims), NEW(bool, dims)};
	double *omega = compute_omega(segment);
	double z = sqrt(2 * log(fmax(1, query->row_count / (double) pass->shortlist.limit)));
	double tail_energy = 0;
	double variance = 0;

	for (int j = 0; j < dims; j++)
		terms.query[j] =
			query->vector->norm * query->vector->direction[j] - get_mean_value(segment, j);
	terms.head_size =
		compute_reference_head(terms.query, dims, pass->rho, pass->hmax, terms.is_head);
	for (int j = 0; j < dims; j++)
	{
		double energy = terms.query[j] * terms.query[j];

		terms.max_abs = fmax(terms.max_abs, fabs(terms.query[j]));
		terms.squared_norm += energy;
		tail_energy += terms.is_head[j] ? 0 : energy;
		variance += terms.is_head[j] ? 0 : energy * omega[j];
	}
	terms.gamma =
		query->metric == METRIC_IP ? 1 : terms.squared_norm / (terms.squared_norm - tail_energy);
	if (tail_energy > 0)
		terms.tail_term =
			fmin(fmax(0.75 * z * sqrt(variance / tail_energy), 0.05), 0.5) * sqrt(tail_energy);
	free(omega);
	return terms;
}

/*
 * Returns a row's score.  The implementation quantizes each weight to 8 bits, and may round a
 * value halfway between two codes in either direction; *tolerance is the maximum effect on the
 * score.
 */
static double
compute_reference_score(const TestSegment *segment, const QueryTerms *terms, int row,
						double *tolerance)
{
	TestCase test_case = segment->test_case;
	double *x = NEW(double, test_case.dims);
	double squared_norm = compute_residual(segment, row, x);
	double step = 0;
	double sum = 0;
	double rounding_error = 0;

	for (int j = 0; j < test_case.dims; j++)
		step = fmax(step, fabs(x[j]) / (test_case.bits == 4 ? 7 : 127));
	for (int j = 0; j < test_case.dims && step > 0; j++)
		if (terms->is_head[j])
		{
			double code = round(x[j] / step);

			sum += terms->query[j] * code;
			rounding_error +=
				terms->max_abs / 254 * (fabs(code) + (test_case.bits == 4 ? 1 : 16 * 9));
			rounding_error +=
				is_close(fabs(x[j] / step - code), 0.5, 1e-3) ? fabs(terms->query[j]) : 0;
		}
	free(x);
	*tolerance = terms->gamma * step * rounding_error + 1e-5 * (squared_norm + terms->squared_norm);
	return terms->gamma * step * sum + terms->tail_term * sqrt(squared_norm) -
		   (test_case.metric == METRIC_IP ? 0 : (squared_norm + terms->squared_norm) / 2);
}

/* A cost is a monotonic function of the score, which must be the same for every segment. */
static double
convert_key_to_score(const EtarQuery *query, uint64_t key)
{
	double query_norm = query->vector->norm;

	return query->metric == METRIC_IP ? -key_get_score(key) * query_norm
									  : -(key_get_score(key) + query_norm * query_norm) / 2;
}

/* Checks the scores of the shortlisted rows, and that no other row has a higher score. */
static void
check_pass(const TestSegment *segment, const EtarQuery *query, EtarPass *pass)
{
	TestCase test_case = segment->test_case;
	QueryTerms terms = compute_query_terms(segment, query, pass);
	bool *is_listed = NEW(bool, test_case.row_count);
	double min_listed_score = INFINITY;
	double tolerance;

	shortlist_trim(&pass->shortlist);
	EXPECT((double) pass->shortlist.keys.count ==
			   fmin((double) pass->shortlist.limit, test_case.row_count),
		   CASE_FORMAT, CASE_VALUES(test_case));
	EXPECT(pass->values_read == (double) terms.head_size * segment->layout.row_capacity,
		   CASE_FORMAT, CASE_VALUES(test_case));
	for (size_t i = 0; i < pass->shortlist.keys.count; i++)
	{
		int row = (int) key_get_id(pass->shortlist.keys.items[i]) - 1;
		double actual = convert_key_to_score(query, pass->shortlist.keys.items[i]);
		double expected = compute_reference_score(segment, &terms, row, &tolerance);

		EXPECT(!is_listed[row] && is_close(actual, expected, tolerance),
			   "%g for %g at rho %g, " CASE_FORMAT, actual, expected, pass->rho,
			   CASE_VALUES(test_case));
		is_listed[row] = true;
		min_listed_score = fmin(min_listed_score, actual);
	}
	for (int row = 0; row < test_case.row_count; row++)
		EXPECT(is_listed[row] ||
				   compute_reference_score(segment, &terms, row, &tolerance) - tolerance <=
					   min_listed_score,
			   "row %d at rho %g, " CASE_FORMAT, row, pass->rho, CASE_VALUES(test_case));
	free(terms.query);
	free(terms.is_head);
	free(is_listed);
}

/* The shortlist limits and row_count make alpha minimal, intermediate and maximal. */
static void
check_scores(TestSegment *segment)
{
	TestCase test_case = segment->test_case;
	TransformedVector vector = generate_vector(test_case);
	EtarPass passes[] = {{0.3, 1, shortlist_create(test_case.row_count)},
						 {0.6, 5, shortlist_create(20)},
						 {0.7, 0, shortlist_create((size_t) 10 * test_case.row_count)},
						 {0.9, 0, shortlist_create(1)},
						 {0.999, 0, shortlist_create(100)}};
	EtarQuery query = {test_case.metric, &vector, 10.0 * test_case.row_count, passes,
					   lengthof(passes)};

	EXPECT(etar_score_segment(&query, &segment->layout, &segment->reader), CASE_FORMAT,
		   CASE_VALUES(test_case));
	for (int c = 0; c < lengthof(passes); c++)
	{
		check_pass(segment, &query, &passes[c]);
		free(passes[c].shortlist.keys.items);
	}
	free(vector.direction);
}

static void
test_scores(Metric metric, int bits)
{
	static const TestCase test_cases[] = {{.dims = 1, .row_count = 50, .scale = 1},
										  {.dims = 2, .row_count = 128, .scale = 1},
										  {.dims = 63, .row_count = 129, .scale = 1e30},
										  {.dims = 65, .row_count = 641, .scale = 1e-30},
										  {.dims = 20, .row_count = 8065, .scale = 1},
										  {.dims = 9, .row_count = MAX_SEGMENT_ROWS, .scale = 1},
										  {.dims = 256, .row_count = 700, .scale = 1000},
										  {.dims = 1400, .row_count = 30, .scale = 1}};

	for (int s = 0; s < lengthof(test_cases); s++)
	{
		TestSegment segment = create_segment((TestCase){
			metric, bits, test_cases[s].dims, test_cases[s].row_count, test_cases[s].scale});

		check_scores(&segment);
		free_segment(&segment);
	}
	end_test("%s: %s scores from %d bits", kernels->name, metric_names[metric], bits);
}

static void
test_all_scores(void)
{
	for (int bits = 4; bits <= 8; bits += 4)
	{
		test_scores(METRIC_IP, bits);
		test_scores(METRIC_L2, bits);
	}
}

static void
test_energy_removal(Metric metric)
{
	TestSegment segment = create_segment((TestCase){metric, 4, 30, 200, 1});
	SegmentHeader *header = (SegmentHeader *) segment.blocks;

	for (; segment.removed_count < 200; segment.removed_count++)
	{
		double *omega = compute_omega(&segment);
		int zero_row_count = metric == METRIC_IP && segment.removed_count <= 2;

		EXPECT(header->energy_row_count == 200 - segment.removed_count - zero_row_count, "%g rows",
			   header->energy_row_count);
		for (int j = 0; j < 30; j++)
			EXPECT(is_close(segment_get_energies(header)[j], omega[j] * header->energy_row_count,
							1e-4),
				   "%d after %d rows", j, segment.removed_count);
		segment_remove_row_energy(header, 30, get_row(&segment, segment.removed_count));
		free(omega);
	}
	free_segment(&segment);
	end_test("%s: the energies are those of the live rows", metric_names[metric]);
}

static void
test_mean(void)
{
	TestSegment centered = create_segment((TestCase){METRIC_L2, 4, 64, SAMPLE_ROWS, 1});
	TestSegment uncentered = create_segment((TestCase){METRIC_IP, 4, 64, SAMPLE_ROWS, 1});

	for (int j = 0; j < 64; j++)
	{
		double sum = 0;

		for (int row = 0; row < SAMPLE_ROWS; row++)
			sum += centered.scales[row].step * code_get_value(get_code(&centered, row), j);
		EXPECT(is_close(get_mean_value(&centered, j), sum / SAMPLE_ROWS, 1e-3), "coordinate %d", j);
		EXPECT(get_mean_value(&uncentered, j) == 0, "coordinate %d", j);
	}
	free_segment(&centered);
	free_segment(&uncentered);
	end_test("the mean is the sample's, or zero for inner product");
}

static bool
can_score_with_reads(TestSegment *segment, const TransformedVector *vector, int read_count)
{
	EtarPass pass = {0.9, 0, shortlist_create(10)};
	bool success;

	segment->remaining_reads = read_count;
	success = etar_score_segment(&(EtarQuery){METRIC_L2, vector, 1000, &pass, 1}, &segment->layout,
								 &segment->reader);
	free(pass.shortlist.keys.items);
	return success;
}

static void
test_concurrent_removal(void)
{
	TestSegment segment = create_segment((TestCase){METRIC_L2, 8, 40, 1000, 1});
	TransformedVector vector = generate_vector(segment.test_case);
	int read_count;

	EXPECT(can_score_with_reads(&segment, &vector, 1000), "with enough reads");
	read_count = 1000 - segment.remaining_reads;
	for (int allowed = 0; allowed < read_count; allowed++)
		EXPECT(!can_score_with_reads(&segment, &vector, allowed), "%d of %d reads", allowed,
			   read_count);
	free(vector.direction);
	free_segment(&segment);
	end_test("removal of the segment is reported at any read");
}

/* Extents are allocated for the rounded-up row count, so that they can be reused. */
static void
test_layouts(void)
{
	for (int row_count = 1; row_count <= MAX_SEGMENT_ROWS; row_count++)
	{
		SegmentLayout layout = segment_compute_layout(100, 8, row_count);
		int rounded_count = segment_round_up_row_count(row_count);

		EXPECT(layout.row_capacity >= row_count &&
				   layout.row_block_count * ROW_BLOCK_CAPACITY >= layout.row_capacity,
			   "%d rows", row_count);
		EXPECT(layout.columns_per_block * layout.row_capacity / 2 <= SEGMENT_BLOCK_SIZE, "%d rows",
			   row_count);
		EXPECT(rounded_count >= row_count &&
				   segment_compute_layout(100, 8, rounded_count).block_count >= layout.block_count,
			   "%d rows", row_count);
		EXPECT(segment_choose_row_count(row_count) >= 1 &&
				   segment_choose_row_count(row_count) <= row_count,
			   "%d rows", row_count);
	}
	for (int dims = 1; dims <= MAX_DIMS; dims += 7)
		for (size_t bytes = 1 << 19; bytes <= 1 << 24; bytes *= 2)
		{
			int row_count = segment_compute_capacity(dims, 8, bytes);

			EXPECT(row_count == COLUMN_GROUP_ROWS ||
					   (row_count > 0 && row_count <= MAX_SEGMENT_ROWS &&
						(size_t) row_count * dims <= bytes),
				   "%d rows of %d in %zu bytes", row_count, dims, bytes);
		}
	end_test("layouts hold their rows, and capacities fit their memory");
}

int
main(void)
{
	run_with_each_kernel_table(test_all_scores);
	test_energy_removal(METRIC_IP);
	test_energy_removal(METRIC_L2);
	test_mean();
	test_concurrent_removal();
	test_layouts();
	return finish_tests();
}
