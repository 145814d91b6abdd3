/*
 * metapage.c
 *		Creates, reads and updates the metapage and the center vector.
 *
 * An index keeps the format version in which it was created, so an update is encoded by the codec
 * that decoded the page.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "core/vector/projection.h"
#include "page/codec.h"
#include "page/metapage.h"

/* The metapage while it is locked. */
typedef struct LockedMetapage
{
	Buffer buffer;
	const void *contents;
	const MetapageCodec *codec;
} LockedMetapage;

/* Kept in rd_amcache.  It saves each scan the center's pages, and a system call for block_count. */
typedef struct CenterCache
{
	uint32 generation;
	uint32 dims;
	BlockNumber block_count;
	float center[FLEXIBLE_ARRAY_MEMBER];
} CenterCache;

/*
 * Writes the metapage and the special postings to fork, which must be empty.  The caller logs the
 * main fork.
 */
void
meta_create_index(Relation index, ForkNumber fork, IndexMetadata meta)
{
	static const PostingHeader special_postings[] = {{.kind = RECORD_POSTING_HEADER},
													 {.kind = RECORD_POSTING_HEADER}};
	const MetapageCodec *codec = codec_find_by_version(FORMAT_VERSION);
	MetapageHeader *contents = palloc0(codec->size);

	Assert(meta.dims == 0 && meta.entry.root_id == INVALID_RECORD_ID);
	if (RelationGetNumberOfBlocksInFork(index, fork) != 0)
		elog(ERROR, "index \"%s\" already contains data", RelationGetRelationName(index));
	*contents = (MetapageHeader){META_MAGIC, FORMAT_VERSION};
	codec->encode_metadata(&meta, contents);
	page_create_block(index, fork, PAGE_META, 1, codec->size, contents);
	page_create_block(index, fork, PAGE_POSTING, lengthof(special_postings), sizeof(PostingHeader),
					  special_postings);
	pfree(contents);
}

/* Locks the metapage in mode, and checks its magic number and version. */
static LockedMetapage
lock_metapage(IndexFile *file, int mode)
{
	LockedMetapage metapage;
	const MetapageHeader *header;

	/* Every index has these blocks, so the file's size need not be requested. */
	file->known_block_count = Max(file->known_block_count, SPECIAL_POSTING_BLOCK + 1);
	metapage.buffer = page_lock_block(file, META_BLOCK, mode);
	metapage.contents = header = page_get_contents(file, metapage.buffer, PAGE_META);
	if (header->magic != META_MAGIC)
		file_report_corruption(file, META_BLOCK,
							   "not a vsearch metapage: magic number is 0x%08X, expected 0x%08X",
							   header->magic, META_MAGIC);
	metapage.codec = codec_find_by_version(header->version);
	if (metapage.codec == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("index \"%s\" has format version %u, and this vsearch reads versions 2 to %d",
					RelationGetRelationName(file->index), header->version, FORMAT_VERSION),
			 errhint("Install the vsearch that wrote it, or REINDEX it.")));
	return metapage;
}

/*
 * Stores meta, and histories unless that is NULL, in one WAL record.  metapage must be locked
 * exclusively.
 */
static void
write_metapage(const IndexFile *file, const LockedMetapage *metapage, const IndexMetadata *meta,
			   const CalibrationHistory *histories)
{
	IndexPageEdit edit = {file};
	void *contents = page_modify_contents(&edit, metapage->buffer);

	metapage->codec->encode_metadata(meta, contents);
	if (histories != NULL)
		metapage->codec->encode_histories(histories, contents);
	page_finish_edit(&edit);
}

/*
 * Of the result's fields, only metric has been validated.  The valid ranges depend on the engine.
 */
IndexMetadata
meta_read_metadata(IndexFile *file)
{
	LockedMetapage metapage = lock_metapage(file, BUFFER_LOCK_SHARE);
	IndexMetadata meta;

	metapage.codec->decode_metadata(file, metapage.contents, &meta);
	UnlockReleaseBuffer(metapage.buffer);
	return meta;
}

static size_t
get_center_size(const IndexMetadata *meta)
{
	return projection_get_dims(meta->metric, (int) meta->dims) * sizeof(float);
}

/* Writes size bytes to new pages, and returns the first block. */
static BlockNumber
write_center_pages(IndexFile *file, const void *data, size_t size)
{
	BlockNumber block =
		file_add_pages(file, (int) ((size + PAGE_USABLE_BYTES - 1) / PAGE_USABLE_BYTES));

	page_write_bytes(file, block, PAGE_CENTER, data, size);
	return block;
}

/*
 * Stores the dims and the record layout of proposed, center unless that is NULL, and basis.  Has no
 * effect if another backend sets the dimensions first, so the caller must read the metapage again.
 */
void
meta_set_dimensions(IndexFile *file, const IndexMetadata *proposed, const float *center,
					const PrincipalBasis *basis)
{
	IndexMetadata meta = meta_read_metadata(file);
	BlockNumber center_block = 0;
	BlockNumber basis_block = 0;
	LockedMetapage metapage;

	Assert(proposed->dims > 0);
	if (meta.dims != 0)
		return;
	if (center != NULL)
		center_block = write_center_pages(file, center, get_center_size(proposed));
	if (basis->reflection_count > 0)
		basis_block = write_center_pages(file, basis->entries,
										 basis_get_size(basis->dims, basis->reflection_count));

	metapage = lock_metapage(file, BUFFER_LOCK_EXCLUSIVE);
	metapage.codec->decode_metadata(file, metapage.contents, &meta);
	if (meta.dims == 0)
	{
		meta.dims = proposed->dims;
		meta.max_degree = proposed->max_degree;
		meta.sketch_words = proposed->sketch_words;
		meta.code_bits = proposed->code_bits;
		meta.center_block = center_block;
		meta.reflection_count = basis->reflection_count;
		meta.basis_block = basis_block;
		meta.generation = pg_prng_uint32(&pg_global_prng_state);
		write_metapage(file, &metapage, &meta, NULL);
	}
	UnlockReleaseBuffer(metapage.buffer);
}

static bool
is_same_entry(IndexEntryPoint left, IndexEntryPoint right)
{
	return left.root_id == right.root_id && left.top_id == right.top_id &&
		   left.top_level == right.top_level;
}

/* If the stored entry point equals expected, replaces it with entry and returns true. */
bool
meta_compare_and_swap_entry(IndexFile *file, IndexEntryPoint expected, IndexEntryPoint entry)
{
	LockedMetapage metapage = lock_metapage(file, BUFFER_LOCK_EXCLUSIVE);
	IndexMetadata meta;
	bool is_expected;

	metapage.codec->decode_metadata(file, metapage.contents, &meta);
	is_expected = is_same_entry(meta.entry, expected);
	if (is_expected && !is_same_entry(entry, expected))
	{
		meta.entry = entry;
		write_metapage(file, &metapage, &meta, NULL);
	}
	UnlockReleaseBuffer(metapage.buffer);
	return is_expected;
}

/* Fills histories, which has RHO_LEVEL_COUNT elements. */
void
meta_read_calibration(IndexFile *file, CalibrationHistory *histories)
{
	LockedMetapage metapage = lock_metapage(file, BUFFER_LOCK_SHARE);

	metapage.codec->decode_histories(metapage.contents, histories);
	UnlockReleaseBuffer(metapage.buffer);
}

/* Applies update to the stored calibration data, atomically. */
void
meta_update_calibration(IndexFile *file, MetaUpdateCallback update, void *arg)
{
	LockedMetapage metapage = lock_metapage(file, BUFFER_LOCK_EXCLUSIVE);
	IndexMetadata meta;
	CalibrationHistory histories[RHO_LEVEL_COUNT];

	metapage.codec->decode_metadata(file, metapage.contents, &meta);
	metapage.codec->decode_histories(metapage.contents, histories);
	update(arg, &meta.tuning, histories);
	write_metapage(file, &metapage, &meta, histories);
	UnlockReleaseBuffer(metapage.buffer);
}

/*
 * Returns the center in the current memory context.  It is a copy, because acquiring any
 * heavyweight lock can invalidate rd_amcache.  meta->dims must have been validated.
 */
float *
meta_read_center(IndexFile *file, const IndexMetadata *meta)
{
	size_t size = get_center_size(meta);
	float *center = palloc(size);
	Relation index = file->index;
	CenterCache *cache = index->rd_amcache;

	Assert(meta->dims > 0);
	if (cache != NULL && cache->generation == meta->generation && cache->dims == meta->dims)
	{
		file->known_block_count = Max(file->known_block_count, cache->block_count);
		return memcpy(center, cache->center, size);
	}

	page_read_bytes(file, meta->center_block, PAGE_CENTER, center, size);
	file_refresh_block_count(file);
	cache = MemoryContextAlloc(index->rd_indexcxt, offsetof(CenterCache, center) + size);
	*cache = (CenterCache){meta->generation, meta->dims, file->known_block_count};
	memcpy(cache->center, center, size);
	if (index->rd_amcache != NULL)
		pfree(index->rd_amcache);
	index->rd_amcache = cache;
	return center;
}
