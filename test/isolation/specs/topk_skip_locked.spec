# LIMIT 10 FOR UPDATE SKIP LOCKED returns the ten rows that are not locked, although an
# approximate scan of this index would skip some of them.

setup
{
	CREATE TABLE points AS
	SELECT id, ARRAY(SELECT hashint4(32 * id + i) / 2e9 FROM generate_series(1, 32) i)::real[] AS v
	FROM generate_series(1, 2000) id;
	CREATE INDEX ON points USING hnsw_ps (v) WITH (m = 4, target_recall = 0.1);
	ANALYZE points;
}

teardown { DROP TABLE points; }

session locker
step lock_most { BEGIN; SELECT count(*) FROM (SELECT FROM points WHERE id % 200 > 0 FOR UPDATE) s; }
step commit { COMMIT; }

session reader
step count_unlocked
{
	SELECT min(row_count), max(row_count)
	FROM points query,
		 LATERAL (SELECT count(*) AS row_count
				  FROM (SELECT FROM points ORDER BY v <-> query.v LIMIT 10 FOR UPDATE SKIP LOCKED) s) c
	WHERE id <= 20;
}

permutation lock_most count_unlocked commit
