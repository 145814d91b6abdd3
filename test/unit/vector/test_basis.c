/*
 * test_basis.c
 *		A trained basis is orthogonal, and finds a subspace that is known by construction.
 */
#include "core/vector/basis.h"
#include "unit.h"

constexpr int ROW_COUNT = MIN_BASIS_SAMPLE_ROWS;
constexpr int HEAD_DIMS = 128;

/* Set x to a unit vector whose first rank coordinates, before a rotation, have all but noise. */
static void
fill_direction(float *x, int dims, int rank, double noise)
{
	double norm;

	fill_normal(x, dims, 0, noise);
	fill_normal(x, rank, 0, 1);
	norm = reference_norm(x, dims);
	for (int j = 0; norm > 0 && j < dims; j++)
		x[j] = (float) (x[j] / norm);
	kernels->rotate_vector(x, dims);
}

static PrincipalBasis
train_basis(int dims, int rank, double noise)
{
	float *directions = NEW(float, ROW_COUNT * dims);
	PrincipalBasis basis;

	for (size_t i = 0; i < ROW_COUNT; i++)
		fill_direction(directions + i * dims, dims, rank, noise);
	basis = basis_train(directions, ROW_COUNT, dims, HEAD_DIMS);
	free(directions);
	return basis;
}

/* Map a random vector and a near one, and compare their norms and distance with the originals. */
static void
check_orthogonal(const PrincipalBasis *basis, int rank)
{
	int dims = basis->dims;
	float *x = NEW(float, dims);
	float *y = new_normal_vector(dims, 0, 1e-3);
	double tolerance = basis_get_rounding(basis) / 10;
	double distance;

	fill_direction(x, dims, rank, 0);
	for (int j = 0; j < dims; j++)
		y[j] += x[j];
	distance = sqrt(reference_squared_l2(x, 1, y, 1, dims));
	basis_apply(basis, x);
	basis_apply(basis, y);
	EXPECT(is_close(reference_norm(x, dims), 1, tolerance), "%d dims", dims);
	EXPECT(is_close(sqrt(reference_squared_l2(x, 1, y, 1, dims)), distance, tolerance), "%d dims",
		   dims);
	free(x);
	free(y);
}

/* An index must work with the kernels of another CPU. */
static void
check_tables_agree(const PrincipalBasis *basis)
{
	int dims = basis->dims;
	int group_count = basis->reflection_count / REFLECTION_GROUP_SIZE;
	float *x = new_normal_vector(dims, 0, 1);
	float *y = memcpy(NEW(float, dims), x, dims * sizeof(float));

	kernels->apply_reflections(basis->entries, group_count, dims, x);
	kernels_scalar.apply_reflections(basis->entries, group_count, dims, y);
	EXPECT(sqrt(reference_squared_l2(x, 1, y, 1, dims)) <
			   reference_norm(x, dims) * basis_get_rounding(basis) / 10,
		   "%d dims", dims);
	free(x);
	free(y);
}

static void
test_subspace(int dims, int rank, double noise, int expected_count)
{
	PrincipalBasis basis = train_basis(dims, rank, noise);
	float *x = NEW(float, dims);

	EXPECT(basis.reflection_count == expected_count, "%d", basis.reflection_count);
	for (int i = 0; i < 20 && basis.reflection_count > 0; i++)
	{
		fill_direction(x, dims, rank, 0);
		basis_apply(&basis, x);
		EXPECT(reference_norm(x, HEAD_DIMS) > 0.99, "%Lg", reference_norm(x, HEAD_DIMS));
		check_orthogonal(&basis, i % 2 ? rank : dims);
		check_tables_agree(&basis);
	}
	free(x);
	free((void *) basis.entries);
	end_test("%s: %d reflections for rank %d in %d dims, with noise %g", kernels->name,
			 expected_count, rank, dims, noise);
}

static void
test_sample_size(void)
{
	constexpr size_t memory_bytes = (size_t) 64 << 20;

	EXPECT(basis_get_sample_size(384, 192, memory_bytes) == 4096, "384 dims");
	EXPECT(basis_get_sample_size(1536, 320, memory_bytes) == 2048, "1536 dims");
	EXPECT(basis_get_sample_size(1600, 320, SIZE_MAX) == 0, "too many dims");
	EXPECT(basis_get_sample_size(128, 128, memory_bytes) == 0, "the head has all dims");
	EXPECT(basis_get_sample_size(384, 192, memory_bytes / 8) == 0, "too little memory");
	end_test("the sample's size follows the documented limits");
}

static void
run_tests(void)
{
	test_subspace(320, 100, 0.05, 128);
	test_subspace(192, 2, 0, 64);
	test_subspace(256, 40, 0, 64);
	test_subspace(192, 192, 0, 0);
	test_subspace(192, 0, 0, 0);
}

int
main(void)
{
	run_with_each_kernel_table(run_tests);
	test_sample_size();
	return finish_tests();
}
