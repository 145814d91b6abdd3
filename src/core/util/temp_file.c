/*
 * temp_file.c
 *		A TempFile that starts in private memory, and spills the remainder to another TempFile.
 */
#include "core/util/temp_file.h"

#include <string.h>

#include "core/util/memory.h"

/* The allocation unit: large enough that few records span blocks, small beside work_mem. */
constexpr size_t BLOCK_BYTES = (size_t) 64 * 1024;

typedef struct MemoryFile
{
	TempFile base;
	size_t *available_bytes;
	TempFileOpener open_spill_file;

	char **blocks;
	size_t block_count;
	size_t block_capacity;
	TempFile *spill_file; /* the bytes after the blocks; once it is open, no block is added */
} MemoryFile;

/* Add blocks until they hold size bytes, or open the spill file if memory is exhausted. */
static void
extend_file(MemoryFile *file, uint64_t size)
{
	while (file->spill_file == nullptr && file->block_count * BLOCK_BYTES < size)
	{
		if (*file->available_bytes < BLOCK_BYTES)
		{
			file->spill_file = file->open_spill_file();
			return;
		}
		file->blocks = array_reserve(file->blocks, &file->block_capacity, file->block_count + 1,
									 sizeof(char *));
		file->blocks[file->block_count++] = host_alloc(BLOCK_BYTES);
		*file->available_bytes -= BLOCK_BYTES;
	}
}

/*
 * Set *address to the memory at offset, and return how many of the size bytes from
 * there lie in the same block.  Return 0 if offset is past the last block.
 */
static size_t
locate_range(const MemoryFile *file, uint64_t offset, size_t size, char **address)
{
	size_t bytes_in_block = BLOCK_BYTES - offset % BLOCK_BYTES;

	if (offset / BLOCK_BYTES >= file->block_count)
		return 0;
	*address = file->blocks[offset / BLOCK_BYTES] + offset % BLOCK_BYTES;
	return size < bytes_in_block ? size : bytes_in_block;
}

static uint64_t
get_spill_offset(const MemoryFile *file, uint64_t offset)
{
	assert(file->spill_file != nullptr);
	assert(offset >= file->block_count * BLOCK_BYTES);
	return offset - file->block_count * BLOCK_BYTES;
}

static void
write_range(TempFile *base, uint64_t offset, const void *data, size_t size)
{
	MemoryFile *file = (MemoryFile *) base;
	size_t done = 0;
	size_t length;
	char *address;

	extend_file(file, offset + size);
	for (; (length = locate_range(file, offset + done, size - done, &address)) > 0; done += length)
		memcpy(address, (const char *) data + done, length);
	if (done < size)
		file->spill_file->write(file->spill_file, get_spill_offset(file, offset + done),
								(const char *) data + done, size - done);
}

static void
read_range(TempFile *base, uint64_t offset, void *data, size_t size)
{
	const MemoryFile *file = (MemoryFile *) base;
	size_t done = 0;
	size_t length;
	char *address;

	for (; (length = locate_range(file, offset + done, size - done, &address)) > 0; done += length)
		memcpy((char *) data + done, address, length);
	if (done < size)
		file->spill_file->read(file->spill_file, get_spill_offset(file, offset + done),
							   (char *) data + done, size - done);
}

static void
close_file(TempFile *base)
{
	MemoryFile *file = (MemoryFile *) base;

	for (size_t i = 0; i < file->block_count; i++)
		host_free(file->blocks[i]);
	*file->available_bytes += file->block_count * BLOCK_BYTES;
	if (file->spill_file != nullptr)
		file->spill_file->close(file->spill_file);
	if (file->blocks != nullptr)
		host_free(file->blocks);
	host_free(file);
}

/*
 * Create an empty file.  Its memory is subtracted from *available_bytes, which several
 * files may share, and is added back when the file is closed.
 */
TempFile *
temp_file_create_in_memory(size_t *available_bytes, TempFileOpener open_spill_file)
{
	MemoryFile *file = host_alloc(sizeof(MemoryFile));

	*file = (MemoryFile){.base = {write_range, read_range, close_file},
						 .open_spill_file = open_spill_file};
	file->available_bytes = available_bytes;
	return &file->base;
}
