/*
 * live_stats.c
 *		A set-associative table of LiveStats, with least-recently-used replacement.
 *
 * The table has a fixed size, so it needs no notice of dropped indexes.  It is not written to disk
 * or to WAL, so read-only transactions can update it, and a standby has its own.  Each bucket has
 * an LWLock, which is held briefly and never together with another lock.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "am/live_stats.h"
#include "platform/shared_memory.h"

/* 2,048 entries, in about 3 MB. */
constexpr int BUCKET_COUNT = 128;
constexpr int ENTRIES_PER_BUCKET = 16;

/*
 * An entry is not replaced within this many microseconds of its last use.  If more indexes are in
 * use than fit, some then run without feedback, rather than all of them learning repeatedly.
 */
constexpr int64 MIN_REPLACEMENT_AGE = 10 * USECS_PER_SEC;

/* In microseconds.  Each failure writes to the server log. */
constexpr int64 ATTACH_RETRY_INTERVAL = USECS_PER_MINUTE;

typedef struct EntryKey
{
	Oid database_oid; /* InvalidOid if the entry is free */
	Oid table_oid;
	Oid index_oid; /* InvalidOid in the entry that has a database's reset_time */
	float target_recall;
} EntryKey;

typedef struct Entry
{
	uint32 name_hash; /* of the index's name and method */
	TimestampTz use_time;
	TimestampTz reset_time;
	LiveStats stats;
} Entry;

typedef struct Bucket
{
	LWLock lock;
	EntryKey keys[ENTRIES_PER_BUCKET];
	Entry entries[ENTRIES_PER_BUCKET];
} Bucket;

typedef void (*EntryVisitor)(Entry *entry, void *arg);

static void
initialize_buckets(void *address, int tranche_id)
{
	for (int i = 0; i < BUCKET_COUNT; i++)
		LWLockInitialize(&((Bucket *) address)[i].lock, tranche_id);
}

/*
 * Return NULL if there is no shared memory, which must not make a query fail.  Single-user mode has
 * none before PostgreSQL 16.
 */
static Bucket *
get_buckets(void)
{
	static Bucket *buckets;
	static TimestampTz next_attempt_time;

	if (buckets != NULL || !IsUnderPostmaster ||
		GetCurrentStatementStartTimestamp() < next_attempt_time)
		return buckets;
	buckets = shared_memory_attach("vsearch live statistics", BUCKET_COUNT * sizeof(Bucket),
								   initialize_buckets);
	next_attempt_time = GetCurrentStatementStartTimestamp() + ATTACH_RETRY_INTERVAL;
	return buckets;
}

static uint32
hash_index_name(Relation index)
{
	const char *name = RelationGetRelationName(index);

	return hash_combine(hash_bytes((const unsigned char *) name, (int) strlen(name)),
						index->rd_rel->relam);
}

/*
 * Return a new entry for key, or NULL if the bucket is full.  REINDEX CONCURRENTLY changes an
 * index's OID but not its name, so the entry inherits the factors of an index of the same name.
 */
static Entry *
add_entry(Bucket *bucket, const EntryKey *key, uint32 name_hash)
{
	int oldest = 0;

	for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
	{
		const EntryKey *other = &bucket->keys[i];
		Entry *entry = &bucket->entries[i];

		if (other->database_oid == key->database_oid && other->table_oid == key->table_oid &&
			other->target_recall == key->target_recall && entry->name_hash == name_hash)
		{
			bucket->keys[i] = *key;
			entry->stats.counters = (QueryCounters){};
			for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
				feedback_restart_learning(&entry->stats.feedback[k_index]);
			return entry;
		}
		if (entry->use_time < bucket->entries[oldest].use_time)
			oldest = i;
	}
	if (bucket->entries[oldest].use_time >
		GetCurrentStatementStartTimestamp() - MIN_REPLACEMENT_AGE)
		return NULL;
	bucket->keys[oldest] = *key;
	bucket->entries[oldest] = (Entry){name_hash};
	return &bucket->entries[oldest];
}

/* Like live_stats_lock().  index may be NULL, and is used only for a new entry. */
static Entry *
lock_entry(const EntryKey *key, Relation index, LWLock **lock)
{
	Bucket *bucket = get_buckets();
	Entry *entry = NULL;

	if (bucket == NULL)
		return NULL;
	bucket += murmurhash32(hash_combine(key->database_oid ^ (uint32) (key->target_recall * 0x1p24F),
										key->table_oid)) %
			  BUCKET_COUNT;
	*lock = &bucket->lock;
	LWLockAcquire(*lock, LW_EXCLUSIVE);
	for (int i = 0; i < ENTRIES_PER_BUCKET && entry == NULL; i++)
		if (bucket->keys[i].index_oid == key->index_oid &&
			bucket->keys[i].database_oid == key->database_oid &&
			bucket->keys[i].target_recall == key->target_recall)
			entry = &bucket->entries[i];
	if (entry == NULL)
		entry = add_entry(bucket, key, index != NULL ? hash_index_name(index) : 0);
	if (entry == NULL)
		LWLockRelease(*lock);
	else
		entry->use_time = GetCurrentStatementStartTimestamp();
	return entry;
}

/*
 * Find or create the statistics of index for target_recall, and acquire *lock, which the caller
 * must release.  Return NULL, without a lock, if the table has no space.
 */
LiveStats *
live_stats_lock(Relation index, double target_recall, LWLock **lock)
{
	Entry *entry = lock_entry(&(EntryKey){MyDatabaseId, index->rd_index->indrelid,
										  RelationGetRelid(index), (float) target_recall},
							  index, lock);

	return entry != NULL ? &entry->stats : NULL;
}

/* Call visit, under the bucket's lock, for each entry of index_oid or else of the database. */
static void
visit_entries(Oid index_oid, EntryVisitor visit, void *arg)
{
	Bucket *buckets = get_buckets();

	for (Bucket *bucket = buckets; buckets != NULL && bucket < buckets + BUCKET_COUNT; bucket++)
	{
		LWLockAcquire(&bucket->lock, LW_EXCLUSIVE);
		for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
			if (bucket->keys[i].database_oid == MyDatabaseId &&
				(!OidIsValid(index_oid) || bucket->keys[i].index_oid == index_oid))
				visit(&bucket->entries[i], arg);
		LWLockRelease(&bucket->lock);
	}
}

static void
add_entry_to_totals(Entry *entry, void *arg)
{
	LiveStatsTotals *totals = arg;
	QueryCounters *sums = &totals->counters;
	const QueryCounters *counters = &entry->stats.counters;

	sums->query_count += counters->query_count;
	sums->sample_count += counters->sample_count;
	sums->read_count += counters->read_count;
	sums->exact_scan_count += counters->exact_scan_count;
	sums->measured_count += counters->measured_count;
	sums->miss_rate_sum += counters->miss_rate_sum;
	sums->estimate_error_sum += counters->estimate_error_sum;
	sums->squared_sample_sum += counters->squared_sample_sum;
	for (int k_index = 0; k_index < K_GRID_SIZE; k_index++)
		totals->max_factor =
			Max(totals->max_factor, feedback_get_factor(&entry->stats.feedback[k_index]));
	totals->reset_time = Max(totals->reset_time, entry->reset_time);
}

/* Return the sum of the statistics of the given indexes, over all target recalls. */
LiveStatsTotals
live_stats_sum_indexes(const List *index_oids)
{
	LiveStatsTotals totals = {};
	LWLock *lock;
	const Entry *database_entry = lock_entry(&(EntryKey){MyDatabaseId}, NULL, &lock);
	ListCell *cell;

	if (database_entry != NULL)
	{
		totals.reset_time = database_entry->reset_time;
		LWLockRelease(lock);
	}
	foreach (cell, index_oids)
		visit_entries(lfirst_oid(cell), add_entry_to_totals, &totals);
	return totals;
}

static void
reset_counters(Entry *entry, void *reset_time)
{
	entry->stats.counters = (QueryCounters){};
	entry->reset_time = *(const TimestampTz *) reset_time;
}

/* Reset the counters of a leaf index, or of the whole database if index_oid is invalid. */
void
live_stats_reset_counters(Oid index_oid)
{
	TimestampTz now = GetCurrentTimestamp();
	LWLock *lock;

	/* This entry holds the time even if there has been no query. */
	if (lock_entry(&(EntryKey){MyDatabaseId, index_oid, index_oid}, NULL, &lock) != NULL)
		LWLockRelease(lock);
	visit_entries(index_oid, reset_counters, &now);
}

static void
reset_feedback(Entry *entry, void *)
{
	memset(entry->stats.feedback, 0, sizeof(entry->stats.feedback));
}

void
live_stats_reset_feedback(Oid index_oid)
{
	Assert(OidIsValid(index_oid));
	visit_entries(index_oid, reset_feedback, NULL);
}

/* Return the mean recall of the measured queries with its interval, or NaN if there are none. */
RecallEstimate
live_stats_estimate_recall(const QueryCounters *counters)
{
	double count = (double) counters->measured_count;
	double recall;
	double margin;

	if (count == 0)
		return (RecallEstimate){NAN, {NAN, NAN}};
	recall = fmax(1 - counters->miss_rate_sum / count, 0);
	margin = Z_SCORE_95 *
			 sqrt(counters->estimate_error_sum * counters->estimate_error_sum +
				  counters->squared_sample_sum) /
			 count;
	return (RecallEstimate){recall, {fmax(recall - margin, 0), fmin(recall + margin, 1)}};
}
