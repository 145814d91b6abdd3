/*
 * temp_file.h
 *		Implements TempFile with PostgreSQL's virtual file descriptors.
 */
#ifndef VSEARCH_PLATFORM_TEMP_FILE_H
#define VSEARCH_PLATFORM_TEMP_FILE_H

#include "storage/fd.h"

#include "core/util/temp_file.h"

typedef struct DiskTempFile
{
	TempFile base;
	File file;
} DiskTempFile;

extern DiskTempFile temp_file_wrap_descriptor(File file, void (*close)(TempFile *temp_file));
extern TempFile *temp_file_create_on_disk(void);

#endif
