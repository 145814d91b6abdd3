/*
 * basis.c
 *		Applies a principal basis, and bounds its rounding error.
 */
#include "core/vector/basis.h"

#include <math.h>

#include "core/vector/quantizer.h"

/* Allowed for each reflection.  The root mean square error is below FLOAT_ROUNDING. */
constexpr double REFLECTION_ROUNDING = 16 * FLOAT_ROUNDING;

size_t
basis_get_size(int dims, int reflection_count)
{
	return reflection_get_group_size(dims) * (reflection_count / REFLECTION_GROUP_SIZE);
}

/* Map x, which has basis->dims values, in place. */
void
basis_apply(const PrincipalBasis *basis, float *x)
{
	if (basis->reflection_count == 0)
		return;
	kernels->apply_reflections(basis->entries, basis->reflection_count / REFLECTION_GROUP_SIZE,
							   basis->dims, x);
	kernels->rotate_vector(x, basis->head_dims);
}

/*
 * Return how far rounding in basis_apply() can move a vector, as a fraction of its norm.  The
 * errors of the reflections have unrelated directions, so they add in quadrature.
 */
double
basis_get_rounding(const PrincipalBasis *basis)
{
	if (basis->reflection_count == 0)
		return 0;
	return sqrt(basis->reflection_count) * REFLECTION_ROUNDING + TRANSFORM_ROUNDING;
}
