# The top-k node with concurrent writers, for each strategy.

setup
{
	CREATE TABLE points (id int, tag int, v real[]);
	INSERT INTO points SELECT i, i % 50, ARRAY[i, 0] FROM generate_series(1, 3000) i;
	CREATE INDEX ON points USING hnsw_ps (v);
	CREATE INDEX ON points (tag);
	CREATE TABLE read_ids (n bigint);
	ANALYZE points;
}

teardown { DROP TABLE points, read_ids; }

session reader
setup { RESET ALL; }
step use_search { SET vsearch.filter_strategy = search; }
step use_bitmap { SET vsearch.filter_strategy = exact; SET enable_seqscan = off; }
step use_seqscan { SET vsearch.filter_strategy = exact; SET enable_bitmapscan = off; }
step lock_rows { SELECT id FROM points WHERE tag = 7 ORDER BY v <-> ARRAY[0, 0] LIMIT 3 FOR UPDATE; }
step read
{
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	INSERT INTO read_ids SELECT id FROM points WHERE tag = 7 ORDER BY v <-> ARRAY[0, 0] LIMIT 1;
}
step r_commit { COMMIT; }

session writer
step update_tag { BEGIN; UPDATE points SET tag = 8 WHERE id = 57; }
step delete_if_unread
{
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	DELETE FROM points WHERE id = 7 AND NOT EXISTS (SELECT FROM read_ids);
}
step w_commit { COMMIT; }

# A row that stops matching the filter during the lock wait is replaced by the next row: 7, 107, 157.
permutation use_search update_tag lock_rows w_commit
permutation use_bitmap update_tag lock_rows w_commit
permutation use_seqscan update_tag lock_rows w_commit

# Each transaction reads what the other writes, so the second to commit must fail.
permutation use_search read delete_if_unread w_commit r_commit
permutation use_bitmap read delete_if_unread w_commit r_commit
permutation use_seqscan read delete_if_unread w_commit r_commit
