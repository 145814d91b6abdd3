/*
 * exact_query.c
 *		Computes scores from whole vectors, and worst-case bounds on the operator's value.
 *
 * All distances from a sparse query follow from the norms and the terms that both vectors have,
 * which a hash table of the query's terms finds.  A stored vector comes from disk, so nothing here
 * relies on the order or the range of its indexes.
 */
#include "core/vector/exact_query.h"

#include <math.h>
#include <string.h>

#include "core/util/memory.h"
#include "core/vector/projection.h"

/* The hash table has about this many buckets per term, so that few lookups follow a chain. */
constexpr size_t BUCKETS_PER_TERM = 16;
constexpr int MIN_BUCKET_BITS = 10;
constexpr int MAX_BUCKET_BITS = 16;

/* Terms are tested against the hash table in batches, without a branch for each. */
constexpr size_t TERM_BATCH_SIZE = UINT8_MAX + 1;

/* Outside this range, the operator's float sum of squares overflows or loses precision. */
constexpr double MIN_SQUARED_NORM = 1e-30;
constexpr double MAX_FLOAT_SUM = FLT_MAX / 2;

/* A term number is 1 more than the term's position in the query.  0 ends a chain. */
typedef uint16_t TermNumber;

static_assert(MAX_SPARSE_TERMS < UINT16_MAX);

struct ExactQuery
{
	Metric metric;
	int dims;
	int operator_lanes;
	double score_offset;

	/* For a sparse query.  The pointers are to objects that follow the vector in one allocation. */
	int bucket_bits;
	NormScale norm_scale;
	double compressed_norm;
	SignatureQuery *signature_query; /* nullptr if the index has no signatures */
	TermNumber *buckets;
	TermNumber *next_terms; /* by position */

	alignas(uint64_t) float vector[];
};

/* Sums over the dimensions in which both the query q and a vector x have a term. */
typedef struct SharedTerms
{
	int count;
	double dot;
	double absolute_dot;
	double l1_reduction; /* |q| + |x| - |q - x| */
} SharedTerms;

static inline uint32_t
get_bucket(const ExactQuery *query, uint32_t index)
{
	return index * UINT32_C(0x9E3779B1) >> (32 - query->bucket_bits);
}

static void
build_hash_table(ExactQuery *query, size_t offset)
{
	const SparseVector *vector = sparse_get_vector(query->vector);

	assert(vector->term_count <= MAX_SPARSE_TERMS);
	query->buckets = (TermNumber *) ((char *) query->vector + offset);
	query->next_terms = query->buckets + ((size_t) 1 << query->bucket_bits);
	for (size_t i = 0; i < vector->term_count; i++)
	{
		TermNumber *bucket = &query->buckets[get_bucket(query, vector->terms[i].index)];

		query->next_terms[i] = *bucket;
		*bucket = (TermNumber) (i + 1);
	}
}

/*
 * Return a query that has a copy of vector, and whose codes' scores exceed the true ones by
 * score_offset.  Unless the index has signatures of terms, its own scores then do too.  See
 * VectorTransform for operator_lanes.  Free the result with host_free().
 */
ExactQuery *
exact_query_create(Metric metric, const float *vector, int dims, int operator_lanes,
				   double score_offset)
{
	VectorKind kind = metric_get_descriptor(metric)->vector_kind;
	size_t vector_size = vector_kind_get_size(kind, vector, dims);
	size_t signature_size = signature_is_used(metric, dims) ? sizeof(SignatureQuery) : 0;
	size_t table_length = 0;
	int bucket_bits = MIN_BUCKET_BITS;
	ExactQuery *query;

	assert(metric_is_projected(metric));
	if (kind == VECTOR_KIND_SPARSE)
	{
		size_t term_count = sparse_get_vector(vector)->term_count;

		while (bucket_bits < MAX_BUCKET_BITS && BUCKETS_PER_TERM * term_count >> bucket_bits > 0)
			bucket_bits++;
		table_length = ((size_t) 1 << bucket_bits) + term_count;
	}
	query = host_alloc_zero(sizeof(ExactQuery) + vector_size + signature_size +
							table_length * sizeof(TermNumber));
	*query = (ExactQuery){metric, dims, operator_lanes, score_offset, bucket_bits};
	memcpy(query->vector, vector, vector_size);
	if (kind == VECTOR_KIND_SPARSE)
	{
		query->norm_scale = metric == METRIC_SPARSE_COSINE ? NORM_SCALE_UNIT : NORM_SCALE_ORIGINAL;
		query->compressed_norm = projection_get_compressed_norm(sparse_get_vector(vector));
		build_hash_table(query, vector_size + signature_size);
	}
	if (signature_size > 0)
	{
		query->signature_query = (SignatureQuery *) ((char *) query->vector + vector_size);
		signature_prepare_query(metric, sparse_get_vector(vector), query->signature_query);
	}
	return query;
}

/*
 * Return a query whose scores are squared distances between sparse vectors with compressed norms.
 * Its bounds are those of the cosine distance.
 */
ExactQuery *
exact_query_create_compressed(const float *vector, int dims)
{
	ExactQuery *query = exact_query_create(METRIC_SPARSE_COSINE, vector, dims, 0, 0);

	query->norm_scale = NORM_SCALE_COMPRESSED;
	return query;
}

Metric
exact_query_get_metric(const ExactQuery *query)
{
	return query->metric;
}

int
exact_query_get_dims(const ExactQuery *query)
{
	return query->dims;
}

const float *
exact_query_get_vector(const ExactQuery *query)
{
	return query->vector;
}

const SignatureQuery *
exact_query_get_signature_query(const ExactQuery *query)
{
	return query->signature_query;
}

NormScale
exact_query_get_norm_scale(const ExactQuery *query)
{
	return query->norm_scale;
}

/* The query must be sparse. */
double
exact_query_get_compressed_norm(const ExactQuery *query)
{
	return query->compressed_norm;
}

double
exact_query_get_score_offset(const ExactQuery *query)
{
	return query->score_offset;
}

/* Add term to shared if the query has a term with the same index. */
static inline void
add_if_shared(const ExactQuery *query, SparseTerm term, SharedTerms *shared)
{
	const SparseTerm *query_terms = sparse_get_vector(query->vector)->terms;
	TermNumber number = query->buckets[get_bucket(query, term.index)];

	while (number != 0 && query_terms[number - 1].index != term.index)
		number = query->next_terms[number - 1];
	if (number == 0)
		return;

	double q = query_terms[number - 1].value;
	double x = term.value;

	shared->count++;
	shared->dot += q * x;
	shared->absolute_dot += fabs(q * x);
	shared->l1_reduction += fabs(q) + fabs(x) - fabs(q - x);
}

static SharedTerms
sum_shared_terms(const ExactQuery *query, const SparseVector *vector)
{
	SharedTerms shared = {};

	for (size_t first = 0; first < vector->term_count; first += TERM_BATCH_SIZE)
	{
		size_t end = min_size(first + TERM_BATCH_SIZE, vector->term_count);
		uint8_t matches[TERM_BATCH_SIZE] = {}; /* positions in the batch */
		size_t match_count = 0;

		for (size_t i = first; i < end; i++)
		{
			matches[match_count] = (uint8_t) (i - first);
			match_count += query->buckets[get_bucket(query, vector->terms[i].index)] != 0;
		}
		for (size_t i = 0; i < match_count; i++)
			add_if_shared(query, vector->terms[first + matches[i]], &shared);
	}
	return shared;
}

/* Return the relative error of a sequential float sum.  The last term is the second-order one. */
static double
get_float_rounding(double term_count)
{
	double rounding = (term_count + 16) * FLOAT_ROUNDING;

	return rounding + rounding * rounding;
}

/*
 * Bound the operator's float sum of term_count values that are not negative.  sum is its value,
 * as computed here by subtracting from magnitude.
 */
static DistanceBound
bound_positive_sum(double sum, double magnitude, double term_count)
{
	double margin = sum * get_float_rounding(term_count) +
					(term_count + 16) * (4 * DBL_EPSILON * magnitude + FLT_TRUE_MIN);

	return (DistanceBound){sum > margin ? sum - margin : 0,
						   sum + margin > MAX_FLOAT_SUM ? INFINITY : sum + margin};
}

static bool
is_norm_in_range(const SparseVector *vector)
{
	return vector->squared_norm >= MIN_SQUARED_NORM && vector->squared_norm <= MAX_FLOAT_SUM;
}

/* Without a shared term the margin is 0, so the many ties at that distance need no rechecks. */
static ExactScore
score_sparse_dot(const SharedTerms *shared)
{
	double distance = 0 - shared->dot;
	double margin = shared->absolute_dot * get_float_rounding(shared->count) +
					shared->count * (double) FLT_TRUE_MIN;

	if (shared->absolute_dot > MAX_FLOAT_SUM)
		return (ExactScore){distance, {-INFINITY, NAN}};
	return (ExactScore){distance, {distance - margin, distance + margin}};
}

/* The operator's relative error counts once for the inner product, and half for each norm. */
static ExactScore
score_sparse_cosine(const SparseVector *q, const SparseVector *x, const SharedTerms *shared)
{
	double inverse_norms = 1 / sqrt(q->squared_norm * x->squared_norm);
	double distance = 1 - shared->dot * inverse_norms;
	double margin =
		(2 * get_float_rounding((double) (q->term_count + x->term_count)) * shared->absolute_dot +
		 shared->count * (double) FLT_TRUE_MIN) *
			inverse_norms +
		shared->count * DBL_EPSILON;
	double score = isfinite(distance) ? fmax(2 * distance, 0) : 2;

	if (!is_norm_in_range(q) || !is_norm_in_range(x))
		return (ExactScore){score, {-INFINITY, NAN}};
	return (ExactScore){score, {distance - margin, distance + margin}};
}

static ExactScore
score_sparse_differences(bool is_l1, const SparseVector *q, const SparseVector *x,
						 const SharedTerms *shared)
{
	double magnitude = is_l1 ? q->l1_norm + x->l1_norm : q->squared_norm + x->squared_norm;
	double sum = fmax(magnitude - (is_l1 ? shared->l1_reduction : 2 * shared->dot), 0);
	DistanceBound bound =
		bound_positive_sum(sum, magnitude, (double) (q->term_count + x->term_count));

	return (ExactScore){sum, is_l1 ? bound : (DistanceBound){sqrt(bound.low), sqrt(bound.high)}};
}

/* Convert score, a squared distance of unit vectors, to that of vectors with these norms. */
static double
apply_norms(double score, double q_norm, double x_norm)
{
	return (q_norm - x_norm) * (q_norm - x_norm) + q_norm * x_norm * score;
}

static ExactScore
score_sparse_vector(const ExactQuery *query, const SparseVector *x)
{
	const SparseVector *q = sparse_get_vector(query->vector);
	SharedTerms shared = sum_shared_terms(query, x);
	ExactScore result;

	if (query->metric == METRIC_SPARSE_IP)
		result = score_sparse_dot(&shared);
	else if (query->metric == METRIC_SPARSE_COSINE)
		result = score_sparse_cosine(q, x, &shared);
	else
		result = score_sparse_differences(query->metric == METRIC_SPARSE_L1, q, x, &shared);
	if (query->norm_scale == NORM_SCALE_COMPRESSED)
		result.score =
			apply_norms(result.score, query->compressed_norm, projection_get_compressed_norm(x));
	result.is_disjoint = shared.count == 0;
	return result;
}

/* An operator that does not sum floats returns exactly the distance that is computed here. */
static ExactScore
score_fixed_size_vector(const ExactQuery *query, const float *vector)
{
	const MetricDescriptor *metric = metric_get_descriptor(query->metric);
	double distance = metric->compute_distance(query->vector, vector, query->dims);
	ExactScore result = {metric->convert_to_score(distance), {distance, distance}};

	if (query->operator_lanes > 0 && distance > 0)
		result.bound =
			bound_positive_sum(distance, distance, (double) query->dims / query->operator_lanes);
	return result;
}

/* vector has the query's kind and dimensions. */
ExactScore
exact_query_score_vector(const ExactQuery *query, const float *vector)
{
	ExactScore result = query->buckets != nullptr
							? score_sparse_vector(query, sparse_get_vector(vector))
							: score_fixed_size_vector(query, vector);

	if (query->signature_query == nullptr)
		result.score += query->score_offset;
	return result;
}
