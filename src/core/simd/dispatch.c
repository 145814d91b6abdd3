/*
 * dispatch.c
 *		Selects the fastest kernel table that the CPU supports.
 */
#include "core/simd/dispatch.h"

const KernelTable *kernels = &kernels_scalar;

/* Store the tables that the CPU supports in tables, slowest first, and return their number. */
int
kernels_list_supported(const KernelTable *tables[MAX_KERNEL_TABLES])
{
	int count = 0;

	tables[count++] = &kernels_scalar;
#if defined(__x86_64__)
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
		!__builtin_cpu_supports("popcnt"))
		return count;
	tables[count++] = &kernels_avx2;
	if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
		__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni") &&
		__builtin_cpu_supports("avx512vpopcntdq"))
		tables[count++] = &kernels_avx512;
#elif defined(__aarch64__) && defined(__AARCH64EL__)
	tables[count++] = &kernels_neon;
#endif
	return count;
}

void
kernels_select_fastest(void)
{
	const KernelTable *tables[MAX_KERNEL_TABLES];

	kernels = tables[kernels_list_supported(tables) - 1];
}
