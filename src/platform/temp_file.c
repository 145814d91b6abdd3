/*
 * temp_file.c
 *		Temporary files with large reads and writes, which a BufFile would split into blocks.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "utils/wait_event.h"

#include "platform/temp_file.h"

static void
write_file(TempFile *temp_file, uint64 offset, const void *data, size_t size)
{
	File file = ((DiskTempFile *) temp_file)->file;

	Assert(size <= PG_INT32_MAX);
	if (FileWrite(file, (char *) data, (int) size, (off_t) offset, WAIT_EVENT_BUFFILE_WRITE) !=
		(int) size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not write to file \"%s\": %m", FilePathName(file))));
}

static void
read_file(TempFile *temp_file, uint64 offset, void *data, size_t size)
{
	File file = ((DiskTempFile *) temp_file)->file;
	int read_bytes;

	Assert(size <= PG_INT32_MAX);
	read_bytes = (int) FileRead(file, data, (int) size, (off_t) offset, WAIT_EVENT_BUFFILE_READ);
	if (read_bytes < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read file \"%s\": %m", FilePathName(file))));
	if (read_bytes != (int) size)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("could not read file \"%s\": read only %d of %zu bytes",
							   FilePathName(file), read_bytes, size)));
}

/* The close callback must close file. */
DiskTempFile
temp_file_wrap_descriptor(File file, void (*close)(TempFile *temp_file))
{
	Assert(file >= 0);
	return (DiskTempFile){{write_file, read_file, close}, file};
}

static void
close_private_file(TempFile *temp_file)
{
	FileClose(((DiskTempFile *) temp_file)->file);
	pfree(temp_file);
}

/* Creates a file for this process only.  Transaction abort closes and deletes it. */
TempFile *
temp_file_create_on_disk(void)
{
	DiskTempFile *temp_file = palloc(sizeof(DiskTempFile));

	PrepareTempTablespaces();
	*temp_file = temp_file_wrap_descriptor(OpenTemporaryFile(false), close_private_file);
	return &temp_file->base;
}
