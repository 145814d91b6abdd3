/*
 * host.h
 *		The services that src/core needs from the program that it is linked into.
 *
 * The host is the PostgreSQL backend or a unit test.  No function here returns an
 * error: the host unwinds the stack, and releases memory and locks itself.
 */
#ifndef VSEARCH_CORE_UTIL_HOST_H
#define VSEARCH_CORE_UTIL_HOST_H

#include <assert.h>
#include <stddef.h>

/* The host calls this once, before any other function in this file. */
extern void host_init(void);

[[nodiscard]] extern void *host_alloc(size_t size);
[[nodiscard]] extern void *host_alloc_zero(size_t size);

/* As with repalloc() and pfree(), pointer must not be null. */
[[nodiscard]] extern void *host_realloc(void *pointer, size_t size);
extern void host_free(void *pointer);

/* Report an internal error. */
[[noreturn]] extern void host_raise_error(const char *message);

/* Let the host cancel the operation.  Every long loop calls this, with no node locked. */
extern void host_check_interrupts(void);

/*
 * Check for interrupts, and periodically report that done of total units of the
 * phase are complete.  total is 0 if unknown.
 */
extern void host_report_progress(const char *phase, double done, double total);

/* Wait here if a concurrency test has enabled the injection point with this name. */
extern void host_wait_at_injection_point(const char *name);

#endif
