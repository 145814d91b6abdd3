/*
 * clock.h
 *		The monotonic clock that the benchmark's C programs use.
 */
#ifndef VSEARCH_CLOCK_H
#define VSEARCH_CLOCK_H

#include <time.h>

static inline double
get_monotonic_seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + 1e-9 * (double) time.tv_nsec;
}

#endif
