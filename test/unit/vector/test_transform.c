/*
 * test_transform.c
 *		Tests distance bounds, the decoding of codes as queries, and the choice of a center.
 */
#include "core/vector/center.h"
#include "graph/nodes.h"

constexpr int ROW_COUNT = 8;
constexpr int MAX_LANES = 4;

typedef struct Distribution
{
	const char *name;
	double offset;
	double stddev;
	bool is_constant; /* all coordinates are equal, so rounding errors accumulate */
} Distribution;

static const Distribution distributions[] = {
	{"ordinary", 0, 1},		 {"offset", 1000, 1},	 {"far offset", 1e6, 0.1},
	{"1e18", 0, 1e18},		 {"1e20", 0, 1e20},		 {"1e20 offset", 1e20, 1e15},
	{"1e38", 0, 1e38},		 {"1e-15", 0, 1e-15},	 {"1e-21", 0, 1e-21},
	{"1e-25", 0, 1e-25},	 {"denormal", 0, 1e-43}, {"constant", 0, 1, true},
	{"equal", 0.1, 0, true}, {"zero", 0, 0},
};

static int duplicate_count;

static float
sum_in_lanes(const float *x, const float *y, int dims, int lanes, bool use_differences)
{
	float lane[MAX_LANES] = {};

	for (int i = 0; i < dims; i++)
		lane[i % lanes] += use_differences ? (x[i] - y[i]) * (x[i] - y[i]) : x[i] * y[i];
	return (lane[0] + lane[1]) + (lane[2] + lane[3]);
}

/* If operator_lanes > 0, emulate an operator that sums floats and finishes in double. */
static double
compute_operator_value(const VectorTransform *transform, const float *x, const float *y)
{
	int dims = transform->dims;
	int lanes = transform->operator_lanes;
	double sum;

	if (lanes == 0)
		return metric_compute_distance(transform->metric, x, y, dims);
	sum = sum_in_lanes(x, y, dims, lanes, transform->metric == METRIC_L2);
	if (transform->metric != METRIC_COSINE)
		return transform->metric == METRIC_L2 ? sqrt(sum) : -sum;
	sum /= sqrt((double) sum_in_lanes(x, x, dims, lanes, false) *
				sum_in_lanes(y, y, dims, lanes, false));
	return isnan(sum) ? sum : 1 - fmax(-1, fmin(sum, 1));
}

/* NaN is the greatest value, as in SQL. */
static bool
bound_contains(DistanceBound bound, double value)
{
	if (isnan(value))
		return isnan(bound.high);
	return bound.low <= value && (value <= bound.high || isnan(bound.high));
}

/* Scans use no bound for vectors of the other classes. */
static bool
is_normal_vector(const VectorTransform *transform, const float *vector)
{
	TransformedVector transformed = {.direction = NEW(float, transform->padded_dims)};
	VectorClass vector_class = transform_vector(transform, vector, &transformed);

	free(transformed.direction);
	return vector_class == VECTOR_NORMAL;
}

/* This frees transformed.direction. */
static NodeDistance
compute_distance_and_free(const NodeLayout *layout, DistanceKind kind,
						  TransformedVector transformed, const GraphNode *node)
{
	NodeDistance distance = {};

	node_compute_distance(layout, kind, &transformed, node, &distance);
	free(transformed.direction);
	return distance;
}

/* Return true if an insert would add row to node. */
static bool
is_merged(const VectorTransform *transform, const NodeLayout *layout, const GraphNode *node,
		  const float *row)
{
	TransformedVector vector = new_transformed_vector(transform, row);
	GraphNode *row_node = new_node(transform, layout, row);
	CodeScale row_scale = row_node->scale;

	/* A 16-bit code is replaced by the vector itself, which reaches the edge of the radius. */
	if (quantizer_is_packed(&layout->quantizer))
		quantizer_decode_vector(&layout->quantizer, &row_scale, node_get_code(layout, row_node),
								&vector);
	free(row_node);
	return quantizer_should_merge(
		&layout->quantizer, &node->scale, &row_scale,
		compute_distance_and_free(layout, DISTANCE_KIND_L2, vector, node).squared_l2);
}

/*
 * Return row moved directly toward or away from query, as far as a duplicate of node may be;
 * or nullptr if no moved row is a duplicate.
 */
static float *
new_duplicate(const VectorTransform *transform, const NodeLayout *layout, const GraphNode *node,
			  const float *row, const float *query)
{
	int dims = transform->dims;
	float *duplicate = NEW(float, dims);
	double row_weight = transform->metric == METRIC_IP ? 0 : 1;
	double step = (random_below(2) ? 2 : -2) * node->scale.step * node->scale.error /
				  metric_compute_scale_factor(transform->metric, row, dims) /
				  (sqrt(kernels->compute_squared_l2(query, row, row_weight, dims)) + 1e-100);

	for (int attempt = 0; attempt < 6; attempt++)
	{
		for (int i = 0; i < dims; i++)
			duplicate[i] = (float) (row[i] + step * (query[i] - row_weight * row[i]));

		/* A coordinate may have overflowed, and an index accepts only finite ones. */
		if (isfinite(kernels->compute_dot(duplicate, duplicate, dims)) &&
			is_normal_vector(transform, duplicate) && is_merged(transform, layout, node, duplicate))
			return duplicate;
		step *= quantizer_is_packed(&layout->quantizer) ? 0.1 : 0.85;
	}
	free(duplicate);
	return nullptr;
}

static void
check_bound(const VectorTransform *transform, const Distribution *distribution, const float *row,
			const float *query)
{
	NodeLayout layout =
		layout_create(transform->quantizer, MIN_DEGREE, 1, transform->metric == METRIC_IP);
	GraphNode *node = new_node(transform, &layout, row);
	TransformedQuery transformed_query = new_transformed_query(transform, query);
	double score = compute_distance_and_free(&layout, get_query_distance_kind(transform),
											 transformed_query.vector, node)
					   .score;
	float *duplicate = new_duplicate(transform, &layout, node, row, query);
	double typical_distance = transform->metric == METRIC_COSINE ? 1
							  : transform->metric == METRIC_L2	 ? sqrt(transform->dims)
																 : transform->dims;

	duplicate_count += duplicate != nullptr;
	for (int has_duplicates = 0; has_duplicates <= (duplicate != nullptr); has_duplicates++)
	{
		DistanceBound bound = transform_bound_distance(transform, &transformed_query, &node->scale,
													   score, has_duplicates);
		double value = compute_operator_value(transform, has_duplicates ? duplicate : row, query);

		EXPECT(bound_contains(bound, value), "%s%s, %d dims: %.17g in [%.17g, %.17g]",
			   distribution->name, has_duplicates ? " duplicate" : "", transform->dims, value,
			   bound.low, bound.high);

		/* A bound that is valid but very wide would force a recheck of every row. */
		if (distribution == distributions && transform->dims >= 16 &&
			!quantizer_is_packed(&layout.quantizer))
			EXPECT(bound.high - bound.low < 0.001 * typical_distance, "%d dims: [%g, %g]",
				   transform->dims, bound.low, bound.high);
	}
	free(duplicate);
	free(node);
}

static void
check_distribution(Metric metric, int bits, int lanes, const Distribution *distribution, int dims)
{
	float *rows[ROW_COUNT];
	float *center = NEW(float, dims);
	float *unrelated = new_normal_vector(dims, 0, 1);
	VectorTransform transform;

	for (int i = 0; i < ROW_COUNT; i++)
		rows[i] = distribution->is_constant
					  ? new_normal_vector(
							dims, distribution->offset + distribution->stddev * random_normal(), 0)
					  : new_normal_vector(dims, distribution->offset, distribution->stddev);

	/* Any center must work: the origin, one chosen from the rows, and a row itself. */
	for (int round = 0; round < 3; round++)
	{
		if (round > 0)
			center_choose(metric, (const float *const *) rows, round == 1 ? ROW_COUNT : 1, dims,
						  center);
		transform = transform_create_rotated(metric, dims, bits, center, lanes);
		for (int i = 0; i < (dims > 200 ? 1 : ROW_COUNT); i++)
		{
			const float *others[] = {rows[i], rows[(i + 1) % ROW_COUNT], unrelated};

			for (int o = 0; o < lengthof(others); o++)
				if (is_normal_vector(&transform, rows[i]) &&
					is_normal_vector(&transform, others[o]))
					check_bound(&transform, distribution, rows[i], others[o]);
		}
		if (is_normal_vector(&transform, rows[0]))
			check_bound(&transform, distribution, unrelated, rows[0]);
	}
	for (int i = 0; i < ROW_COUNT; i++)
		free(rows[i]);
	free(center);
	free(unrelated);
}

static void
test_bounds(void)
{
	static const int all_dims[] = {1, 3, 33, 777};
	static const int all_lanes[] = {0, 1, MAX_LANES};

	for (Metric metric = METRIC_L2; metric <= METRIC_COSINE; metric++)
		for (int l = 0; l < lengthof(all_lanes); l++)
		{
			duplicate_count = 0;
			for (int s = 0; s < lengthof(distributions); s++)
				for (int d = 0; d < lengthof(all_dims); d++)
					for (int bits = MIN_CODE_BITS; bits <= MAX_CODE_BITS; bits *= 2)
						check_distribution(metric, bits, all_lanes[l], &distributions[s],
										   all_dims[d]);
			EXPECT(duplicate_count > 1500, "%d", duplicate_count);
			end_test("%s: bounds contain %s, operator_lanes = %d", kernels->name,
					 metric_names[metric], all_lanes[l]);
		}
}

/*
 * The true distance is below a confidence interval of two standard deviations in at most 2.3% of
 * cases, also if the query is nearer to the row than the row's code is.
 */
static void
check_estimates(Metric metric, int bits, double query_noise)
{
	constexpr int DIMS = 200;
	constexpr int TRIAL_COUNT = 1000;
	float center[DIMS] = {};
	VectorTransform transform = transform_create_rotated(metric, DIMS, bits, center, 0);
	NodeLayout layout = layout_create(transform.quantizer, MIN_DEGREE, 1, metric == METRIC_IP);
	int below_count = 0;

	for (int trial = 0; trial < TRIAL_COUNT; trial++)
	{
		float *row = new_normal_vector(DIMS, 0, 1);
		float *query = new_normal_vector(DIMS, 0, query_noise);
		GraphNode *node = new_node(&transform, &layout, row);
		TransformedQuery transformed;
		DistanceBound bound;
		DistanceBound estimate;
		double score;

		for (int i = 0; i < DIMS; i++)
			query[i] += row[i];
		transformed = new_transformed_query(&transform, query);
		score = compute_distance_and_free(&layout, get_query_distance_kind(&transform),
										  transformed.vector, node)
					.score;
		bound = transform_bound_distance(&transform, &transformed, &node->scale, score, false);
		estimate =
			transform_estimate_distance(&transform, &transformed, &node->scale, score, false, 2);
		below_count += compute_operator_value(&transform, row, query) < estimate.low;
		EXPECT(estimate.high - estimate.low < (bound.high - bound.low) / 4, "[%g, %g] in [%g, %g]",
			   estimate.low, estimate.high, bound.low, bound.high);
		free(row);
		free(query);
		free(node);
	}
	EXPECT(below_count <= 0.04 * TRIAL_COUNT, "%d bits, noise %g: %d", bits, query_noise,
		   below_count);
}

static void
test_estimates(void)
{
	static const double query_noises[] = {1e-3, 0.03, 0.3, 3};

	for (Metric metric = METRIC_L2; metric <= METRIC_COSINE; metric++)
	{
		for (int bits = MIN_CODE_BITS; bits < MAX_CODE_BITS; bits *= 2)
			for (int n = 0; n < lengthof(query_noises); n++)
				check_estimates(metric, bits, query_noises[n]);
		end_test("confidence intervals are narrow and rarely too high, %s", metric_names[metric]);
	}
}

static void
test_classes(void)
{
	float center[2] = {};
	float direction[KERNEL_BLOCK_SIZE];
	TransformedVector transformed = {direction};
	VectorTransform transform =
		transform_create_rotated(METRIC_COSINE, 2, MAX_CODE_BITS, center, 1);
	CodeScale unbounded = {.step = 1, .norm = 1, .error = INFINITY};
	DistanceBound bound = transform_bound_distance(&transform, &(TransformedQuery){transformed},
												   &unbounded, 1, false);

	EXPECT(transform_vector(&transform, center, &transformed) == VECTOR_ZERO_NORM, "zero");
	EXPECT(transform_vector(&transform, (float[]){1e20F, 0}, &transformed) ==
			   VECTOR_NORM_OUT_OF_RANGE,
		   "overflow");
	EXPECT(transform_vector(&transform, (float[]){1e-25F, 0}, &transformed) ==
			   VECTOR_NORM_OUT_OF_RANGE,
		   "underflow");
	transform.operator_lanes = 0;
	EXPECT(is_normal_vector(&transform, (float[]){FLT_MAX, 0}), "float8");
	EXPECT(is_normal_vector(&transform, (float[]){FLT_TRUE_MIN, 0}), "float8");
	EXPECT(bound_contains(bound, -INFINITY) && bound_contains(bound, NAN), "[%g, %g]", bound.low,
		   bound.high);
	EXPECT(!quantizer_is_duplicate(&transform.quantizer, &unbounded, 0, DUPLICATE_MERGE_RADIUS),
		   "nothing is merged with a row of infinite error");
	end_test("vectors with a zero or out-of-range norm are classified");
}

/* A calibration trial uses a node as its query, so decoding must reproduce transform_query(). */
static void
check_decoding(Metric metric, const Distribution *distribution, int dims, bool is_centered)
{
	float *row = new_normal_vector(dims, distribution->offset, distribution->stddev);
	float *other = new_normal_vector(dims, distribution->offset, distribution->stddev);
	float *center = NEW(float, dims);
	VectorTransform transform;

	if (is_centered)
		center_choose(metric, (const float *[]){other}, 1, dims, center);
	transform = transform_create_rotated(metric, dims, MAX_CODE_BITS, center, 0);
	if (is_normal_vector(&transform, row))
	{
		NodeLayout layout = layout_create(transform.quantizer, MIN_DEGREE, 1, metric == METRIC_IP);
		GraphNode *node = new_node(&transform, &layout, row);
		TransformedVector expected = new_transformed_query(&transform, row).vector;
		TransformedVector actual = {.direction = NEW(float, transform.padded_dims)};
		long double error;

		transform_decode_query(&transform, &node->scale, node_get_code(&layout, node), &actual);
		error = sqrtl(reference_squared_l2(actual.direction, actual.norm, expected.direction,
										   expected.norm, transform.padded_dims));
		EXPECT(error <= 1e-4 * fmax(expected.norm, code_get_norm(&node->scale)),
			   "%s, %d dims: error %Lg, norm %g", distribution->name, dims, error, expected.norm);
		EXPECT(actual.norm == 0 ||
				   is_close(reference_norm(actual.direction, transform.padded_dims), 1, 1e-4),
			   "%s, %d dims: a unit direction", distribution->name, dims);
		free(actual.direction);
		free(expected.direction);
		free(node);
	}
	free(row);
	free(other);
	free(center);
}

static void
test_decoding(void)
{
	static const int all_dims[] = {1, 3, 33, 777};

	for (Metric metric = METRIC_L2; metric <= METRIC_COSINE; metric++)
	{
		for (int s = 0; s < lengthof(distributions); s++)
			for (int d = 0; d < lengthof(all_dims); d++)
				for (int is_centered = 0; is_centered <= 1; is_centered++)
					check_decoding(metric, &distributions[s], all_dims[d], is_centered);
		end_test("%s: a code decodes to its vector as a query, %s", kernels->name,
				 metric_names[metric]);
	}
}

static void
test_center(Metric metric)
{
	static const int counts[] = {3, 4, 9, 100, MAX_CENTER_SAMPLE_ROWS};
	float *rows[MAX_CENTER_SAMPLE_ROWS];
	float center[16];
	int dims = lengthof(center);
	double unit = metric == METRIC_COSINE ? 1 / (100 * sqrt(dims)) : 1;

	for (int c = 0; c < lengthof(counts); c++)
	{
		for (int i = 0; i < counts[c]; i++)
			rows[i] = i == 1 ? new_normal_vector(dims, 0, 1e30) : new_normal_vector(dims, 100, 1);
		center_choose(metric, (const float *const *) rows, counts[c], dims, center);
		for (int j = 0; j < dims; j++)
			EXPECT(is_close(center[j] / unit, 100, 6 / sqrt(counts[c])), "%g from %d rows",
				   center[j], counts[c]);
		for (int i = 0; i < counts[c]; i++)
			free(rows[i]);
	}
	end_test("%s: an outlier does not move the center", metric_names[metric]);
}

int
main(void)
{
	run_with_each_kernel_table(test_bounds);
	run_with_each_kernel_table(test_decoding);
	test_estimates();
	test_classes();
	for (Metric metric = METRIC_L2; metric <= METRIC_COSINE; metric++)
		test_center(metric);
	return finish_tests();
}
