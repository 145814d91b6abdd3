# Write skew through the index: each transaction reads that no row is near a point, and then inserts
# a row at that point.  One of the transactions must fail.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);
	INSERT INTO items SELECT i, ARRAY[i, 0] FROM generate_series(1, 1000) i;
}

teardown	{ DROP TABLE items; }

session a
setup				{ SET enable_seqscan = off; }
step create_hnsw	{ CREATE INDEX ON items USING hnsw_ps (v); }
step create_vamana	{ CREATE INDEX ON items USING vamana_ps (v); }
step create_etar	{ CREATE INDEX ON items USING etar_scan (v); }
step create_linf	{ CREATE INDEX idx ON items USING linf_subset (v); }
step a_begin		{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read			{ SELECT id FROM items ORDER BY v <-> ARRAY[500, 9] LIMIT 1; }
step a_linf			{ SELECT v <|> ARRAY[500, 9] AS distance FROM items ORDER BY 1 LIMIT 1; }
step a_nearest		{ SELECT guarantee FROM vsearch_linf_nearest('idx', ARRAY[500, 9]); }
step a_write		{ INSERT INTO items VALUES (-1, ARRAY[500, 9]); }
step a_commit		{ COMMIT; }

session b
setup			{ SET enable_seqscan = off; }
step b_begin	{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read		{ SELECT id FROM items ORDER BY v <-> ARRAY[500, 9] LIMIT 1; }
step b_linf		{ SELECT v <|> ARRAY[500, 9] AS distance FROM items ORDER BY 1 LIMIT 1; }
step b_nearest	{ SELECT guarantee FROM vsearch_linf_nearest('idx', ARRAY[500, 9]); }
step b_write	{ INSERT INTO items VALUES (-2, ARRAY[500, 9]); }
step b_commit	{ COMMIT; }

# The writes come after both reads.
permutation create_hnsw a_begin b_begin a_read b_read a_write b_write a_commit b_commit
permutation create_vamana a_begin b_begin a_read b_read a_write b_write a_commit b_commit
permutation create_etar a_begin b_begin a_read b_read a_write b_write a_commit b_commit
permutation create_linf a_begin b_begin a_linf b_linf a_write b_write a_commit b_commit
permutation create_linf a_begin b_begin a_nearest b_nearest a_write b_write a_commit b_commit

# The second read skips the other transaction's uncommitted row.
permutation create_hnsw a_begin b_begin a_read a_write b_read b_write a_commit b_commit
permutation create_vamana a_begin b_begin a_read a_write b_read b_write a_commit b_commit
permutation create_etar a_begin b_begin a_read a_write b_read b_write a_commit b_commit
permutation create_linf a_begin b_begin a_linf a_write b_linf b_write a_commit b_commit
