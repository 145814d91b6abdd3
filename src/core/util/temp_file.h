/*
 * temp_file.h
 *		The interface to temporary storage for data that may not fit in memory.
 */
#ifndef VSEARCH_CORE_UTIL_TEMP_FILE_H
#define VSEARCH_CORE_UTIL_TEMP_FILE_H

#include <stddef.h>
#include <stdint.h>

/* A random-access file.  Only ranges that have been written may be read. */
typedef struct TempFile TempFile;
struct TempFile
{
	void (*write)(TempFile *file, uint64_t offset, const void *data, size_t size);
	void (*read)(TempFile *file, uint64_t offset, void *data, size_t size);
	void (*close)(TempFile *file);
};

typedef TempFile *(*TempFileOpener)(void);

extern TempFile *temp_file_create_in_memory(size_t *available_bytes,
											TempFileOpener open_spill_file);

#endif
