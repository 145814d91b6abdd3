/*
 * unit.h
 *		Shared by the unit tests: TAP output, seeded random numbers, reference sums and the host.
 *
 * Each test is a single source file, so this header can define the host's functions.
 */
#ifndef VSEARCH_UNIT_UNIT_H
#define VSEARCH_UNIT_UNIT_H

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/simd/dispatch.h"
#include "core/util/containers.h"
#include "core/util/host.h"
#include "core/vector/metric.h"

#define lengthof(array) ((int) (sizeof(array) / sizeof((array)[0])))

/* Allocate exactly count zeroed elements, so that ASan detects any overrun. */
#define NEW(type, count) ((type *) host_alloc_zero(sizeof(type) * (size_t) (count)))

/* If condition is false, fail the current test.  A printf format identifies the case. */
#define EXPECT(condition, ...) \
	((condition) ? (void) 0 : record_failure(__FILE__, __LINE__, #condition, __VA_ARGS__))

/* Per test, so that one bug does not fill the log. */
constexpr int MAX_FAILURES_SHOWN = 5;

/* The largest vectors that the tests use, and the most that pgvector allows. */
constexpr int MAX_DIMS = 16000;

/* The metrics up to this one are those of dense vectors. */
constexpr Metric LAST_DENSE_METRIC = METRIC_L1;

static int test_count;
static int failed_test_count;
static int failure_count;
static uint64_t rng_state;

static const char *const metric_names[] = {[METRIC_L2] = "L2",
										   [METRIC_IP] = "inner product",
										   [METRIC_COSINE] = "cosine",
										   [METRIC_LINF] = "L-infinity",
										   [METRIC_L1] = "L1"};

[[gnu::format(printf, 4, 5)]] static inline void
record_failure(const char *file, int line, const char *condition, const char *format, ...)
{
	va_list args;

	if (failure_count++ >= MAX_FAILURES_SHOWN)
		return;
	printf("# %s:%d: expected %s: ", file, line, condition);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

/* Report the current test.  Reset rng_state, so that no test depends on earlier ones. */
[[gnu::format(printf, 1, 2)]] static inline void
end_test(const char *format, ...)
{
	va_list args;

	printf("%s %d - ", failure_count > 0 ? "not ok" : "ok", ++test_count);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
	failed_test_count += failure_count > 0;
	failure_count = 0;
	rng_state = 0;
}

/* Print the TAP plan, and return the program's exit status. */
static inline int
finish_tests(void)
{
	printf("1..%d\n", test_count);
	return failed_test_count > 0 || failure_count > 0;
}

static inline void *
check_allocation(void *pointer)
{
	if (pointer == nullptr)
	{
		puts("Bail out! Out of memory");
		exit(1);
	}
	return pointer;
}

void
host_init(void)
{
	kernels_select_fastest();
}

/* Fill the memory with nonzero bytes, so that code which assumes zeros fails. */
void *
host_alloc(size_t size)
{
	return memset(host_realloc(nullptr, size), 0x7F, size);
}

void *
host_alloc_zero(size_t size)
{
	return check_allocation(calloc(size > 0 ? size : 1, 1));
}

void *
host_realloc(void *pointer, size_t size)
{
	return check_allocation(realloc(pointer, size > 0 ? size : 1));
}

void
host_free(void *pointer)
{
	free(pointer);
}

void
host_raise_error(const char *message)
{
	fprintf(stderr, "%s\n", message);
	abort();
}

void
host_check_interrupts(void)
{
}

void
host_wait_at_injection_point(const char *)
{
}

/* Call run_tests once for each kernel table that the CPU supports. */
static inline void
run_with_each_kernel_table(void (*run_tests)(void))
{
	const KernelTable *tables[MAX_KERNEL_TABLES];
	int count = kernels_list_supported(tables);

	for (int i = 0; i < count; i++)
	{
		kernels = tables[i];
		run_tests();
	}
}

static inline int
random_below(int limit)
{
	return (int) (random_next(&rng_state) % (uint64_t) limit);
}

/* Return a uniform value in [-1, 1). */
static inline double
random_signed(void)
{
	return (double) (random_next(&rng_state) >> 11) * 0x1p-52 - 1;
}

/* Return a nearly normal value of variance 1.  It is bounded, and does not depend on libm. */
static inline double
random_normal(void)
{
	double sum = 0;

	for (int i = 0; i < 3; i++)
		sum += random_signed();
	return sum;
}

static inline void
fill_normal(float *x, int dims, double offset, double stddev)
{
	for (int i = 0; i < dims; i++)
		x[i] = (float) (offset + stddev * random_normal());
}

static inline float *
new_normal_vector(int dims, double offset, double stddev)
{
	float *x = NEW(float, dims);

	fill_normal(x, dims, offset, stddev);
	return x;
}

static inline bool
is_close(long double actual, long double expected, long double tolerance)
{
	return fabsl(actual - expected) <= tolerance;
}

static inline long double
reference_dot(const float *x, const float *y, int dims)
{
	long double sum = 0;

	for (int i = 0; i < dims; i++)
		sum += (long double) x[i] * y[i];
	return sum;
}

static inline long double
reference_norm(const float *x, int dims)
{
	return sqrtl(reference_dot(x, x, dims));
}

/* Unlike fmax(), this needs no library call. */
static inline double
max_double(double a, double b)
{
	return a > b ? a : b;
}

/* Use double, not long double, because the operator rounds each difference to double. */
static inline double
reference_linf_distance(const float *x, const float *y, int dims)
{
	double distance = 0;

	for (int i = 0; i < dims; i++)
		distance = max_double(distance, fabs((double) x[i] - y[i]));
	return distance;
}

/* Return |x_scale * x - y_scale * y|^2. */
static inline long double
reference_squared_l2(const float *x, long double x_scale, const float *y, long double y_scale,
					 int dims)
{
	long double sum = 0;

	for (int i = 0; i < dims; i++)
		sum += (x_scale * x[i] - y_scale * y[i]) * (x_scale * x[i] - y_scale * y[i]);
	return sum;
}

#endif
