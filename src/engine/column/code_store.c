/*
 * code_store.c
 *		Allocates, writes and reads the slots that hold the rows' codes.
 */
#include "postgres.h"

#include <math.h>

#include "core/util/memory.h"
#include "engine/column/code_store.h"
#include "engine/column/directory.h"
#include "page/prefetch.h"
#include "page/slot.h"

/*
 * A group has the fewest pages of which its slots fill this fraction.  A higher value saves space,
 * but spreads more codes over several pages.  Part of the disk format.
 */
constexpr double MIN_GROUP_FILL_FRACTION = 0.85;

/* In codes: far enough ahead to hide a cache miss, and near enough to stay in the cache. */
constexpr int PREFETCH_DISTANCE = 6;

/* Pages per PrefetchReader in a full scan: enough for read-ahead, and few enough for the stack. */
constexpr int FULL_SCAN_BATCH_PAGES = 256;

/* The part of a code that is on one page of its group. */
typedef struct CodeFragment
{
	int page_index;		/* in the group */
	size_t page_offset; /* in the page's contents */
	size_t code_offset; /* in the code */
	size_t size;
} CodeFragment;

/* Compute the slot layout.  Call again when the index gets its dimensions. */
void
column_store_open(ColumnStore *store, IndexStorage *storage, const ColumnMethods *methods,
				  size_t code_size, int column_dims)
{
	size_t slot_size;

	*store = (ColumnStore){methods,	  &storage->file, &storage->meta, &storage->transform,
						   code_size, column_dims};
	slot_size =
		Max(sizeof(CodeHeader) + store->code_size, PAGE_USABLE_BYTES / (1 << CODE_SLOT_BITS) + 1);
	do
		store->slots_per_group = (int) (++store->pages_per_group * PAGE_USABLE_BYTES / slot_size);
	while ((double) (store->slots_per_group * slot_size) <
		   MIN_GROUP_FILL_FRACTION * (double) (store->pages_per_group * PAGE_USABLE_BYTES));
	Assert(store->slots_per_group >= 1 && store->slots_per_group <= 1 << CODE_SLOT_BITS);
}

static CodeRecord
allocate_code(const ColumnStore *store)
{
	return (CodeRecord){.values = palloc0(Max(quantizer_get_code_size(&store->transform->quantizer),
											  store->code_size))};
}

/*
 * Return a live, newly allocated code for vector, which must not be a zero vector under cosine
 * distance.  The caller sets header.heap_tid.
 */
CodeRecord
code_store_encode_vector(const ColumnStore *store, const float *vector)
{
	CodeRecord code = allocate_code(store);

	Assert(store->code_size > 0);
	code.header.state = CODE_LIVE;
	store->methods->encode_vector(store->transform, vector, &code);
	return code;
}

/* Return true if two quantized codes have the same step and values. */
bool
code_record_is_equal(const VectorTransform *transform, const CodeRecord *a, const CodeRecord *b)
{
	Assert(transform->padded_dims > 0);
	return a->header.scale.step == b->header.scale.step &&
		   memcmp(a->values, b->values, quantizer_get_code_size(&transform->quantizer)) == 0;
}

/* Return the fragment that starts at code_offset in a slot's code.  Its size is 0 at the end. */
static CodeFragment
get_fragment(const ColumnStore *store, int slot, size_t code_offset)
{
	size_t size = store->code_size;
	size_t group_offset = store->slots_per_group * sizeof(CodeHeader) + slot * size + code_offset;

	Assert(code_offset <= size);
	return (CodeFragment){
		(int) (group_offset / PAGE_USABLE_BYTES), group_offset % PAGE_USABLE_BYTES, code_offset,
		Min(size - code_offset, PAGE_USABLE_BYTES - group_offset % PAGE_USABLE_BYTES)};
}

#define FOREACH_FRAGMENT(fragment, store, slot) \
	for (CodeFragment fragment = get_fragment(store, slot, 0); (fragment).size > 0; \
		 (fragment) = get_fragment(store, slot, (fragment).code_offset + (fragment).size))

/* Return the slot headers of a locked page, or NULL if it is not a PAGE_CODES page. */
const CodeHeader *
code_store_get_headers(const ColumnStore *store, Buffer buffer)
{
	if (page_get_kind(store->file, buffer) != PAGE_CODES)
		return NULL;
	return page_get_contents(store->file, buffer, PAGE_CODES);
}

/* SlotAllocator callback.  The page is unlocked on return, so the caller must recheck the slot. */
static CodeId
find_free_slot(void *arg, BlockNumber block)
{
	ColumnStore *store = arg;
	Buffer buffer = page_lock_block(store->file, block, BUFFER_LOCK_SHARE);
	const CodeHeader *headers = code_store_get_headers(store, buffer);
	CodeId id = 0;

	for (int slot = 0; headers != NULL && slot < store->slots_per_group && id == 0; slot++)
		if (headers[slot].state == CODE_FREE)
			id = MakeCodeId(block, slot);
	UnlockReleaseBuffer(buffer);
	return id;
}

/*
 * SlotAllocator callback.  Overflow pages are logged first, so that no crash leaves a group without
 * them.
 */
static CodeId
format_group(void *arg, BlockNumber block)
{
	ColumnStore *store = arg;

	file_check_block_limit(store->file, block, PG_UINT32_MAX >> CODE_SLOT_BITS);
	for (int page = store->pages_per_group - 1; page >= 0; page--)
		page_format_block(store->file, block + page, page == 0 ? PAGE_CODES : PAGE_OVERFLOW, 1,
						  PAGE_USABLE_BYTES);
	return MakeCodeId(block, 0);
}

static void
write_fragment(const ColumnStore *store, int8 *contents, CodeFragment fragment,
			   const CodeRecord *code)
{
	Assert(fragment.page_offset + fragment.size <= PAGE_USABLE_BYTES);
	if (store->column_dims > 0)
		quantizer_pack_code(&store->transform->quantizer, code->values, fragment.code_offset,
							fragment.size, contents + fragment.page_offset);
	else
		memcpy(contents + fragment.page_offset, code->bytes + fragment.code_offset, fragment.size);
}

/*
 * Write the fragments that are not on the group's first page, with one WAL record each.  The caller
 * holds that page's exclusive lock, and the slot is still free.
 */
static void
write_overflow_pages(ColumnStore *store, CodeId id, const CodeRecord *code)
{
	FOREACH_FRAGMENT(fragment, store, CodeIdGetSlot(id))
	if (fragment.page_index > 0)
	{
		IndexPageEdit edit = {store->file};
		Buffer buffer = page_lock_block(store->file, CodeIdGetBlock(id) + fragment.page_index,
										BUFFER_LOCK_EXCLUSIVE);

		page_get_contents(store->file, buffer, PAGE_OVERFLOW);
		write_fragment(store, page_modify_contents(&edit, buffer), fragment, code);
		page_finish_edit(&edit);
		UnlockReleaseBuffer(buffer);
	}
}

/* Write the header, which makes the slot live, and any fragment on the locked first page. */
static void
write_first_page(ColumnStore *store, IndexPageEdit *edit, Buffer buffer, CodeId id,
				 const CodeRecord *code)
{
	void *contents = page_modify_contents(edit, buffer);
	CodeFragment fragment = get_fragment(store, CodeIdGetSlot(id), 0);

	Assert(BufferGetBlockNumber(buffer) == CodeIdGetBlock(id));
	((CodeHeader *) contents)[CodeIdGetSlot(id)] = code->header;
	if (fragment.page_index == 0)
		write_fragment(store, contents, fragment, code);
}

/*
 * Fill slot id and append it to the pending list in one WAL record, and set *pending_count.  Return
 * false if the list is full.  The caller holds buffer's exclusive lock; this locks the root.  If
 * code is NULL, the slot is already filled, and buffer is not used.
 */
static bool
try_add_to_pending_list(ColumnStore *store, Buffer buffer, CodeId id, const CodeRecord *code,
						int *pending_count)
{
	IndexPageEdit edit = {store->file};
	Buffer root_buffer;
	bool has_space =
		directory_lock_root(store->file, BUFFER_LOCK_EXCLUSIVE, &root_buffer)->pending_count <
		PENDING_LIST_CAPACITY;

	if (has_space)
	{
		ColumnRoot *root;

		if (code != NULL)
			write_first_page(store, &edit, buffer, id, code);
		root = page_modify_contents(&edit, root_buffer);
		root->pending_ids[root->pending_count++] = id;
		*pending_count = (int) root->pending_count;
		page_finish_edit(&edit);
	}
	UnlockReleaseBuffer(root_buffer);
	return has_space;
}

/* Like try_add_to_pending_list(), for a slot that is filled.  The caller holds no page lock. */
bool
code_store_try_add_pending_id(ColumnStore *store, CodeId id, int *pending_count)
{
	return try_add_to_pending_list(store, InvalidBuffer, id, NULL, pending_count);
}

/*
 * Store code in a free slot, add it to the pending list, set *pending_count to the list's length,
 * and return the slot's ID.  Return 0 if the list is full.  If pending_count is NULL, the
 * caller lists the ID itself, in a build's segment or in a group.  The caller holds no page lock.
 */
CodeId
code_store_add_record(ColumnStore *store, const CodeRecord *code, int *pending_count)
{
	Assert(code->header.state == CODE_LIVE && ItemPointerIsValid(&code->header.heap_tid));
	Assert((pending_count == NULL) ==
		   (file_is_building(store->file) || file_has_keys(store->file)));
	for (;;)
	{
		CodeId id = slot_allocator_find_slot(
			store->file,
			&(SlotAllocator){store->pages_per_group, find_free_slot, format_group, store});
		Buffer buffer = page_lock_block(store->file, CodeIdGetBlock(id), BUFFER_LOCK_EXCLUSIVE);
		bool is_free = code_store_get_headers(store, buffer)[CodeIdGetSlot(id)].state == CODE_FREE;

		if (is_free)
		{
			IndexPageEdit edit = {store->file};

			write_overflow_pages(store, id, code);
			if (pending_count == NULL)
				write_first_page(store, &edit, buffer, id, code);
			else if (!try_add_to_pending_list(store, buffer, id, code, pending_count))
				id = 0;
			page_finish_edit(&edit);
		}
		UnlockReleaseBuffer(buffer);
		if (is_free)
			return id;
		file_check_interrupts(store->file);
	}
}

/* Report corruption if the header of a slot that is not free is invalid. */
void
code_store_check_header(const ColumnStore *store, CodeId id, const CodeHeader *header)
{
	if (header->state > CODE_DEAD || !ItemPointerIsValid(&header->heap_tid) ||
		!(header->scale.step >= 0) || !(header->scale.norm >= 0) || !(header->scale.error >= 0) ||
		!isfinite(code_get_norm(&header->scale)))
		file_report_corruption(
			store->file, CodeIdGetBlock(id),
			"invalid code header in slot %d: state %u, heap TID (%u,%u), step %g, norm %g, error %g",
			CodeIdGetSlot(id), header->state, ItemPointerGetBlockNumberNoCheck(&header->heap_tid),
			ItemPointerGetOffsetNumberNoCheck(&header->heap_tid), header->scale.step,
			header->scale.norm, header->scale.error);
}

/* Copy a code, locking each overflow page in turn.  headers is the group's locked first page. */
static void
copy_code(ColumnStore *store, const CodeHeader *headers, CodeId id, CodeRecord *code)
{
	FOREACH_FRAGMENT(fragment, store, CodeIdGetSlot(id))
	{
		Buffer buffer = InvalidBuffer;
		const int8 *contents = (const int8 *) headers;

		if (fragment.page_index > 0)
		{
			buffer = page_lock_block(store->file, CodeIdGetBlock(id) + fragment.page_index,
									 BUFFER_LOCK_SHARE);
			contents = page_get_contents(store->file, buffer, PAGE_OVERFLOW);
		}
		if (store->column_dims > 0)
			quantizer_unpack_code(&store->transform->quantizer, contents + fragment.page_offset,
								  fragment.code_offset, fragment.size, code->values);
		else
			memcpy(code->bytes + fragment.code_offset, contents + fragment.page_offset,
				   fragment.size);
		if (fragment.page_index > 0)
			UnlockReleaseBuffer(buffer);
	}
}

/* Copy slot id from its pinned, unlocked page to *code.  Return false if the slot is free. */
static bool
read_code(ColumnStore *store, Buffer buffer, CodeId id, CodeRecord *code)
{
	const CodeHeader *headers;

	if (CodeIdGetSlot(id) >= store->slots_per_group)
		file_report_corruption(store->file, CodeIdGetBlock(id),
							   "invalid slot number %d, expected 0 to %d", CodeIdGetSlot(id),
							   store->slots_per_group - 1);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	headers = page_get_contents(store->file, buffer, PAGE_CODES);
	code->header = headers[CodeIdGetSlot(id)];
	if (code->header.state != CODE_FREE)
	{
		code_store_check_header(store, id, &code->header);
		copy_code(store, headers, id, code);
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return code->header.state != CODE_FREE;
}

/* Prefetch into the CPU cache what read_code() will read, if the page's buffer is known. */
static void
prefetch_code(const ColumnStore *store, CodeId id)
{
	Page page = page_prefetch_block(store->file, CodeIdGetBlock(id));
	CodeFragment fragment = get_fragment(store, CodeIdGetSlot(id), 0);

	if (page == NULL || fragment.page_index > 0)
		return;
	__builtin_prefetch(page);
	__builtin_prefetch(page_get_opaque(page));
	__builtin_prefetch(page_get_slot(page, CodeIdGetSlot(id), sizeof(CodeHeader)));
	prefetch_bytes(PageGetContents(page) + fragment.page_offset,
				   fragment.size + CACHE_LINE_BYTES - 1);
}

static bool
is_first_on_page(const CodeId *ids, int i)
{
	return i == 0 || CodeIdGetBlock(ids[i]) != CodeIdGetBlock(ids[i - 1]);
}

/*
 * Call visit, in order, for each slot in ids that is not free.  Consecutive IDs of one page share a
 * pin.  The caller holds no page lock.
 */
void
code_store_visit_ids(ColumnStore *store, const CodeId *ids, int count, CodeVisitor visit, void *arg)
{
	BlockNumber *blocks = palloc(count * sizeof(BlockNumber));
	PrefetchReader reader = {store->file, blocks};
	CodeRecord code = allocate_code(store);
	Buffer buffer = InvalidBuffer;

	Assert(count >= 0);
	for (int i = 0; i < count; i++)
		if (is_first_on_page(ids, i))
			blocks[reader.block_count++] = CodeIdGetBlock(ids[i]);
	for (int i = 0; i < count; i++)
	{
		if (i + PREFETCH_DISTANCE < count)
			prefetch_code(store, ids[i + PREFETCH_DISTANCE]);
		if (is_first_on_page(ids, i))
		{
			file_check_interrupts(store->file);
			buffer = prefetch_reader_pin_next(&reader);
		}
		if (read_code(store, buffer, ids[i], &code))
			visit(arg, ids[i], &code);
		if (i + 1 == count || is_first_on_page(ids, i + 1))
			ReleaseBuffer(buffer);
	}
	prefetch_reader_end(&reader);
	pfree(code.values);
	pfree(blocks);
}

/* Return a newly allocated copy of slot id.  Its state is CODE_FREE if the slot is free. */
CodeRecord
code_store_read_record(ColumnStore *store, CodeId id)
{
	CodeRecord code = allocate_code(store);
	Buffer buffer = page_pin_block(store->file, CodeIdGetBlock(id));

	read_code(store, buffer, id, &code);
	ReleaseBuffer(buffer);
	return code;
}

/* The buffer is pinned and not locked. */
static bool
is_code_page(const ColumnStore *store, Buffer buffer)
{
	bool result;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	result = code_store_get_headers(store, buffer) != NULL;
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return result;
}

/* Visit the slots of reader's pages, using *code as a buffer.  Return the number of groups. */
static int
visit_page_batch(ColumnStore *store, PrefetchReader *reader, CodeRecord *code, CodeVisitor visit,
				 void *arg)
{
	int group_count = 0;

	for (int i = 0; i < reader->block_count; i++)
	{
		Buffer buffer = prefetch_reader_pin_next(reader);
		int slot_count = is_code_page(store, buffer) ? store->slots_per_group : 0;

		group_count += slot_count > 0;
		for (int slot = 0; slot < slot_count; slot++)
			if (read_code(store, buffer, MakeCodeId(reader->blocks[i], slot), code))
				visit(arg, MakeCodeId(reader->blocks[i], slot), code);
		ReleaseBuffer(buffer);
		file_check_interrupts(store->file);
	}
	prefetch_reader_end(reader);
	return group_count;
}

/*
 * Call visit for each slot that is not free and has its header in blocks first to end - 1.  Return
 * the number of groups in that range.
 */
int64
code_store_visit_pages(ColumnStore *store, BlockNumber first, BlockNumber end, CodeVisitor visit,
					   void *arg)
{
	CodeRecord code = allocate_code(store);
	int64 group_count = 0;

	while (first < end)
	{
		BlockNumber blocks[FULL_SCAN_BATCH_PAGES];
		PrefetchReader reader = {store->file, blocks};

		while (first < end && reader.block_count < FULL_SCAN_BATCH_PAGES)
			blocks[reader.block_count++] = first++;
		group_count += visit_page_batch(store, &reader, &code, visit, arg);
	}
	pfree(code.values);
	return group_count;
}

/*
 * Read the uniformly chosen slot that random selects.  If it is live, set *code as
 * code_store_read_record() does and return its ID.  Otherwise return 0.
 */
CodeId
code_store_sample_live_record(ColumnStore *store, uint64 random, CodeRecord *code)
{
	BlockNumber block = (uint32) random % file_refresh_block_count(store->file);
	Buffer buffer = page_pin_block(store->file, block);
	bool has_slots = is_code_page(store, buffer);

	ReleaseBuffer(buffer);
	if (!has_slots)
		return 0;

	CodeId id = MakeCodeId(block, (random >> 32) % store->slots_per_group);

	*code = code_store_read_record(store, id);
	if (code->header.state == CODE_LIVE)
		return id;
	pfree(code->values);
	return 0;
}
