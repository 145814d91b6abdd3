/*
 * scalar.c
 *		The kernels for any CPU, against which the other tables are tested.
 */
#include "core/simd/generic.h"

const KernelTable kernels_scalar = {
	.name = "scalar",
	GENERIC_KERNELS,
	.extract_sign_bits = generic_extract_sign_bits,
	.extract_bit_planes = generic_extract_bit_planes,
	.compute_hamming = generic_compute_hamming,
	.compute_plane_hamming = generic_compute_plane_hamming,
	.find_next_key = generic_find_next_key,
	.multiply_matrices = generic_multiply_matrices,
	.add_columns = generic_add_columns,
	.compute_row_costs = generic_compute_row_costs,
	.update_pair_distances = generic_update_pair_distances,
};
