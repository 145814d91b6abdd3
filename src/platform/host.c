/*
 * host.c
 *		Implements core/util/host.h with PostgreSQL's memory contexts, interrupts and messages.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/mman.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "core/util/host.h"

/* The size of a transparent huge page on x86-64, and on AArch64 with 4 kB pages. */
constexpr size_t HUGE_PAGE_BYTES = (size_t) 2 * 1024 * 1024;

/* From 32 MB, glibc always gives an allocation its own mapping, so the advice ends with free(). */
constexpr size_t MIN_HUGE_ALLOCATION_BYTES = 16 * HUGE_PAGE_BYTES;

/* Settings. */
static char *injection_point_name;
static int progress_interval_ms;

/* Large arrays are accessed randomly, so with small pages most accesses would miss the TLB. */
static void
request_huge_pages(char *start, size_t size)
{
#ifdef MADV_HUGEPAGE
	size_t padding_bytes = -(uintptr_t) start % HUGE_PAGE_BYTES;

	if (size >= MIN_HUGE_ALLOCATION_BYTES)
		(void) madvise(start + padding_bytes, TYPEALIGN_DOWN(HUGE_PAGE_BYTES, size - padding_bytes),
					   MADV_HUGEPAGE);
#endif
}

void *
host_alloc(size_t size)
{
	void *pointer = palloc_extended(size, MCXT_ALLOC_HUGE);

	request_huge_pages(pointer, size);
	return pointer;
}

void *
host_alloc_zero(size_t size)
{
	return palloc_extended(size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

void *
host_realloc(void *pointer, size_t size)
{
	return repalloc_huge(pointer, size);
}

void
host_free(void *pointer)
{
	pfree(pointer);
}

void
host_raise_error(const char *message)
{
	elog(ERROR, "%s", message);
}

void
host_check_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

/*
 * Raises a NOTICE at most once per vsearch.progress_interval, because the pg_stat_progress views
 * support only built-in commands.  total is 0 if it is unknown.
 */
void
host_report_progress(const char *phase, double done, double total)
{
	static TimestampTz last_report_time;
	TimestampTz now = GetCurrentTimestamp();

	CHECK_FOR_INTERRUPTS();
	if (progress_interval_ms == 0 ||
		!TimestampDifferenceExceeds(Max(last_report_time, GetCurrentStatementStartTimestamp()), now,
									progress_interval_ms))
		return;
	last_report_time = now;
	ereport(NOTICE, (total > 0 ? errmsg("%s: %.0f of %.0f", phase, done, total)
							   : errmsg("%s: %.0f so far", phase, done),
					 errhidecontext(true)));
}

/* If vsearch.pause_at equals name, waits for advisory lock 1, which a test holds. */
void
host_wait_at_injection_point(const char *name)
{
	if (likely(strcmp(name, injection_point_name) != 0))
		return;
	DirectFunctionCall1(pg_advisory_lock_shared_int8, Int64GetDatum(1));
	DirectFunctionCall1(pg_advisory_unlock_shared_int8, Int64GetDatum(1));
}

void
host_init(void)
{
	DefineCustomIntVariable("vsearch.progress_interval",
							"Sets the time between progress notices of a report function.",
							"0 disables the notices.", &progress_interval_ms, 10000, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomStringVariable(
		"vsearch.pause_at",
		"Sets the injection point at which to wait for advisory lock 1, for tests.", NULL,
		&injection_point_name, "", PGC_SUSET, GUC_NOT_IN_SAMPLE | GUC_NO_SHOW_ALL, NULL, NULL,
		NULL);
}
