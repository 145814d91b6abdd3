/*
 * shared_memory.h
 *		Shared memory for a library that is not preloaded.
 */
#ifndef VSEARCH_PLATFORM_SHARED_MEMORY_H
#define VSEARCH_PLATFORM_SHARED_MEMORY_H

/* Initializes a new, zeroed area.  tranche_id is for the LWLocks in it. */
typedef void (*SharedMemoryInitializer)(void *address, int tranche_id);

extern void *shared_memory_attach(const char *name, size_t size,
								  SharedMemoryInitializer initialize);

#endif
