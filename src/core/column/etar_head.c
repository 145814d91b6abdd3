/*
 * etar_head.c
 *		Selects the head of a query without sorting its coordinates.
 *
 * Each segment has its own mean and hence its own head, so selection must be fast.
 * A binary search finds the energy threshold.  The head receives every coordinate
 * above it, and as many coordinates equal to it as required, lowest index first.
 */
#include "core/column/etar_head.h"

#include <assert.h>
#include <math.h>

#include "core/simd/dispatch.h"
#include "core/util/host.h"

/* Fixed-point energy of a unit vector: the largest power of two whose sums fit in an int32_t. */
constexpr int32_t UNIT_ENERGY = 1 << 30;

/* The remaining distance to the head's two limits.  It is complete when either is at most 0. */
typedef struct HeadDeficit
{
	int64_t energy;		  /* to the fraction rho */
	int coordinate_count; /* to hmax */
} HeadDeficit;

QueryHead
query_head_create(int dims)
{
	size_t padded_dims = kernels_pad_dims(dims);

	return (QueryHead){.dims = dims,
					   .tail = host_alloc(padded_dims * sizeof(float)),
					   .energies = host_alloc(padded_dims * sizeof(int32_t)),
					   .added_coordinates = host_alloc((padded_dims + 1) * sizeof(int)),
					   .added_values = host_alloc(padded_dims * sizeof(float))};
}

void
query_head_free(QueryHead *head)
{
	host_free(head->tail);
	host_free(head->energies);
	host_free(head->added_coordinates);
	host_free(head->added_values);
}

/* Empties the head, and normalizes the query that the caller has stored in head->tail. */
void
query_head_reset(QueryHead *head)
{
	float *tail = head->tail;
	int32_t *energies = head->energies;
	int dims = head->dims;
	double norm = sqrt(kernels->compute_dot(tail, tail, dims));
	double inverse_norm = norm > 0 ? 1 / norm : 0;

	for (int j = 0; j < dims; j++)
	{
		tail[j] = (float) (tail[j] * inverse_norm);
		energies[j] = (int32_t) (tail[j] * tail[j] * (float) UNIT_ENERGY);
	}
	head->total_energy = kernels->sum_at_least(energies, dims, 0);
	head->head_energy = head->size = 0;
}

/* Returns the deficit after adding every tail coordinate whose energy is at least threshold. */
static HeadDeficit
reduce_deficit(const QueryHead *head, HeadDeficit deficit, int32_t threshold)
{
	assert(threshold > 0);
	deficit.energy -= kernels->sum_at_least(head->energies, head->dims, threshold);

	/* Counting is necessary only if hmax can be reached before the tail is empty. */
	if (deficit.coordinate_count < head->dims - head->size)
	{
		int count = 0;

		for (int j = 0; j < head->dims; j++)
			count += head->energies[j] >= threshold;
		return (HeadDeficit){deficit.energy, deficit.coordinate_count - count};
	}
	return deficit;
}

static bool
is_complete(HeadDeficit deficit)
{
	return deficit.energy <= 0 || deficit.coordinate_count <= 0;
}

/* Returns the largest energy threshold that completes the head. */
static int32_t
find_threshold(const QueryHead *head, HeadDeficit deficit)
{
	int32_t threshold = 0;

	assert(!is_complete(deficit));
	for (int32_t step = UNIT_ENERGY; step > 0; step /= 2)
		if (is_complete(reduce_deficit(head, deficit, threshold + step)))
			threshold += step;
	return threshold;
}

/*
 * Extends the head until it has a fraction rho of the energy or, if hmax > 0, hmax coordinates.
 * Returns the number of coordinates added.  query_head_reset() must have been called.
 */
int
query_head_extend(QueryHead *head, double rho, int hmax)
{
	HeadDeficit deficit = {(int64_t) ceil(rho * head->total_energy) - head->head_energy,
						   (hmax > 0 ? hmax : head->dims) - head->size};
	int32_t threshold;
	int added_count = 0;

	if (is_complete(deficit))
		return 0;
	threshold = find_threshold(head, deficit);
	deficit = reduce_deficit(head, deficit, threshold + 1);
	for (int j = 0; j < head->dims; j++)
	{
		bool is_required_tie = head->energies[j] == threshold && !is_complete(deficit);

		if (is_required_tie)
			deficit = (HeadDeficit){deficit.energy - threshold, deficit.coordinate_count - 1};
		head->added_coordinates[added_count] = j;
		added_count += (head->energies[j] > threshold) | is_required_tie;
	}
	for (int i = 0; i < added_count; i++)
	{
		int j = head->added_coordinates[i];

		head->head_energy += head->energies[j];
		head->added_values[i] = head->tail[j];
		head->energies[j] = -1;
		head->tail[j] = 0;
	}
	head->size += added_count;
	assert(head->size <= head->dims);
	return added_count;
}
