/*
 * group_selection.c
 *		Finds the groups that can have rows which pass a query's conditions on the key columns.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "engine/group_selection.h"
#include "page/key_directory.h"

/*
 * Finding a group's records takes as long as scanning about this many.  A query that selects more
 * groups than the index's nodes divided by this, and more than MIN_GROUP_LIMIT, scans the index.
 */
constexpr double NODES_PER_GROUP_LOOKUP = 8;
constexpr double MIN_GROUP_LIMIT = 4096;

typedef struct GroupCollector
{
	IndexFile *file;
	const KeyFilter *filter;
	int column_count;
	size_t max_group_count;
	size_t capacity;
	GroupSelection selection;
} GroupCollector;

static bool
has_hash(const KeyArray *hashes, uint64 hash)
{
	return bsearch(&hash, hashes->items, hashes->count, sizeof(uint64), compare_keys) != NULL;
}

/* Allows only those of column's hashes that are among hashes, which may be in any order. */
void
key_filter_restrict(KeyFilter *filter, int column, KeyArray hashes)
{
	KeyArray *allowed = &filter->hashes[column];
	size_t count = 0;

	Assert(column >= 0 && column < MAX_KEY_COLUMNS && hashes.items != NULL);
	for (size_t i = 0; i < hashes.count; i++)
		if (allowed->items == NULL || has_hash(allowed, hashes.items[i]))
			hashes.items[count++] = hashes.items[i];
	qsort(hashes.items, count, sizeof(uint64), compare_keys);
	hashes.count = qunique(hashes.items, count, sizeof(uint64), compare_keys);
	*allowed = hashes;
}

/* Returns false if the selection has too many groups. */
static bool
add_group(GroupCollector *collector, KeyGroup group)
{
	GroupSelection *selection = &collector->selection;

	selection->groups = array_reserve(selection->groups, &collector->capacity,
									  selection->group_count + 1, sizeof(KeyGroup));
	selection->groups[selection->group_count++] = group;
	return selection->group_count <= collector->max_group_count;
}

static bool
add_group_if_present(GroupCollector *collector, GroupId id)
{
	KeyGroup group;

	file_check_interrupts(collector->file);
	return !key_directory_find_group(collector->file, id, &group) || add_group(collector, group);
}

static bool
collect_all_groups(GroupCollector *collector)
{
	KeyCursor cursor;

	key_cursor_open(&cursor, KEY_ENTRY_GROUP, 0, PG_UINT64_MAX);
	for (const KeyEntry *entry; (entry = key_cursor_get_next(collector->file, &cursor)) != NULL;)
		if (!add_group(collector, key_directory_decode_group(collector->file, entry)))
			return false;
	return true;
}

/* Looks up each of the key_count combinations of the hashes, which restrict every column. */
static bool
collect_by_whole_keys(GroupCollector *collector, size_t key_count)
{
	for (size_t key_index = 0; key_index < key_count; key_index++)
	{
		RowKey key = {collector->column_count};
		size_t remainder = key_index;

		for (int column = 0; column < key.column_count; column++)
		{
			const KeyArray *hashes = &collector->filter->hashes[column];

			key.hashes[column] = hashes->items[remainder % hashes->count];
			remainder /= hashes->count;
		}
		if (!add_group_if_present(collector, row_key_get_group_id(&key)))
			return false;
	}
	return true;
}

/* Sets *ids to the sorted groups that column allows.  Returns false if they exceed max_count. */
static bool
list_column_groups(const GroupCollector *collector, int column, size_t max_count, KeyArray *ids)
{
	const KeyArray *hashes = &collector->filter->hashes[column];
	KeyCursor cursor;

	*ids = key_array_create(16);
	for (size_t i = 0; i < hashes->count; i++)
	{
		const KeyEntry *entry;

		/* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): each column has a kind */
		key_cursor_open(&cursor, KEY_ENTRY_FIRST_COLUMN + column, hashes->items[i],
						hashes->items[i]);
		while ((entry = key_cursor_get_next(collector->file, &cursor)) != NULL)
		{
			if (ids->count == max_count)
				return false;
			if (entry->number != ALL_GROUPS)
				key_array_append(ids, entry->number);
		}
	}
	qsort(ids->items, ids->count, sizeof(uint64), compare_keys);
	return true;
}

/* Returns true if column allows group id. */
static bool
is_group_allowed(const GroupCollector *collector, int column, GroupId id)
{
	const KeyArray *hashes = &collector->filter->hashes[column];

	for (size_t i = 0; i < hashes->count; i++)
		if (key_directory_has_column(collector->file, column, hashes->items[i], id))
			return true;
	return false;
}

/* Removes the ids that column does not allow, by listing its groups unless lookups are cheaper. */
static void
filter_by_column(const GroupCollector *collector, int column, KeyArray *ids)
{
	size_t lookup_count = ids->count * collector->filter->hashes[column].count;
	KeyArray allowed_ids;
	bool is_listed = list_column_groups(
		collector, column, Min(lookup_count * KEY_PAGE_CAPACITY / 2, collector->max_group_count),
		&allowed_ids);
	size_t count = 0;

	/* The filter on the table's rows makes this step optional. */
	if (!is_listed && lookup_count > collector->max_group_count)
		return;
	for (size_t i = 0; i < ids->count; i++)
		if (is_listed ? has_hash(&allowed_ids, ids->items[i])
					  : is_group_allowed(collector, column, ids->items[i]))
			ids->items[count++] = ids->items[i];
	ids->count = count;
}

/*
 * Returns the restricted column that allows about the fewest groups, and sets *ids to those, or
 * returns -1 if each allows too many.  The limit grows so that a long list is not read needlessly.
 */
static int
list_smallest_column(const GroupCollector *collector, KeyArray *ids)
{
	for (size_t limit = KEY_PAGE_CAPACITY;; limit *= 8)
	{
		for (int column = 0; column < collector->column_count; column++)
			if (collector->filter->hashes[column].items != NULL &&
				list_column_groups(collector, column, Min(limit, collector->max_group_count), ids))
				return column;
		if (limit >= collector->max_group_count)
			return -1;
	}
}

static bool
collect_by_columns(GroupCollector *collector)
{
	KeyArray ids;
	int first_column = list_smallest_column(collector, &ids);

	if (first_column < 0)
		return false;
	for (int column = 0; column < collector->column_count; column++)
		if (column != first_column && collector->filter->hashes[column].items != NULL)
			filter_by_column(collector, column, &ids);
	for (size_t i = 0; i < ids.count; i++)
		if (!add_group_if_present(collector, ids.items[i]))
			return false;
	return true;
}

/* Returns false if there are too many groups. */
static bool
collect_groups(GroupCollector *collector)
{
	double key_count = 1;
	int restricted_count = 0;

	for (int column = 0; column < collector->column_count; column++)
		if (collector->filter->hashes[column].items != NULL)
		{
			restricted_count++;
			key_count *= (double) collector->filter->hashes[column].count;
		}
	collector->selection.is_restricted = restricted_count > 0;
	if (restricted_count == 0)
		return collect_all_groups(collector);

	/* An index with one key column has no entries for columns. */
	if (restricted_count == collector->column_count &&
		(restricted_count == 1 || key_count <= MIN_GROUP_LIMIT))
		return collect_by_whole_keys(collector, (size_t) key_count);
	return collect_by_columns(collector);
}

static int
compare_group_ids(const void *left, const void *right)
{
	return compare_keys(&((const KeyGroup *) left)->id, &((const KeyGroup *) right)->id);
}

static int
compare_group_sizes(const void *left, const void *right)
{
	uint32 left_count = ((const KeyGroup *) left)->node_count;
	uint32 right_count = ((const KeyGroup *) right)->node_count;

	return left_count != right_count ? (left_count < right_count ? 1 : -1)
									 : compare_group_ids(left, right);
}

/*
 * Returns the groups that filter allows.  The snapshot must have been taken: a group that is added
 * later has only rows that are invisible to it.
 */
GroupSelection
group_selection_create(OpenIndex *open_index, const KeyFilter *filter)
{
	IndexFile *file = &open_index->storage.file;
	double node_count = open_index->storage.meta.tuning.node_count;
	GroupCollector collector = {
		.file = file,
		.filter = filter,
		.column_count = key_count_columns(file->index),
		.max_group_count = (size_t) fmin(fmax(node_count / NODES_PER_GROUP_LOOKUP, MIN_GROUP_LIMIT),
										 (double) scan_get_queue_memory_limit() / sizeof(KeyGroup)),
		.selection.groups = palloc(0)};
	GroupSelection *selection = &collector.selection;

	if (!collect_groups(&collector))
		return (GroupSelection){.node_count = node_count};

	/* Different keys can have one group, whose rows must not be returned twice. */
	qsort(selection->groups, selection->group_count, sizeof(KeyGroup), compare_group_ids);
	selection->group_count =
		qunique(selection->groups, selection->group_count, sizeof(KeyGroup), compare_group_ids);
	qsort(selection->groups, selection->group_count, sizeof(KeyGroup), compare_group_sizes);
	for (size_t i = 0; i < selection->group_count; i++)
		selection->node_count += selection->groups[i].node_count;
	selection->is_listed = true;
	return *selection;
}

/*
 * Returns the operator calls of searching a group of node_count nodes, given the index's estimate.
 */
double
group_estimate_search_cost(const OpenIndex *open_index, const SearchEstimate *estimate,
						   double node_count)
{
	return fmax(estimate->operator_calls -
					estimate->calls_per_node * open_index->storage.meta.tuning.node_count,
				0) +
		   estimate->calls_per_node * node_count;
}

/* Returns the work of finding the k nearest rows of selection, if each group is searched for k. */
SearchEstimate
group_selection_estimate_search(const OpenIndex *open_index, const GroupSelection *selection,
								double k)
{
	SearchEstimate estimate = open_index->engine->estimate_search(open_index, k);
	double group_count = (double) selection->group_count;
	double scan_cost = selection->node_count * OPERATOR_CALLS_PER_SCANNED_NODE;
	double cost = scan_cost;

	if (selection->groups == NULL && group_count > 0)
		cost = fmin(scan_cost,
					group_count * group_estimate_search_cost(open_index, &estimate,
															 selection->node_count / group_count));
	for (size_t i = 0; selection->groups != NULL && i < selection->group_count; i++)
	{
		double node_count = selection->groups[i].node_count;
		double saving = node_count * OPERATOR_CALLS_PER_SCANNED_NODE -
						group_estimate_search_cost(open_index, &estimate, node_count);

		if (!(saving > 0))
			break;
		cost -= saving;
	}
	estimate.operator_calls =
		cost + group_count * NODES_PER_GROUP_LOOKUP * OPERATOR_CALLS_PER_SCANNED_NODE;
	return estimate;
}
