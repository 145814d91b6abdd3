# Concurrent inserts.  The first inserter waits at a pause point while the controller holds advisory
# lock 1.

setup		{ CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off); }
teardown	{ DROP TABLE items; }

session controller
setup				{ SET enable_seqscan = off; }
step create_hnsw	{ CREATE INDEX idx ON items USING hnsw_ps (v); }
step create_vamana	{ CREATE INDEX idx ON items USING vamana_ps (v); }
step lock_pause		{ SELECT pg_advisory_lock(1); }
step unlock_pause	{ SELECT pg_advisory_unlock(1); }
step verify
{
	SELECT live, unreachable, missing,
		   ARRAY(SELECT v <-> ARRAY[0, 0] FROM items ORDER BY 1 LIMIT 3) AS nearest
	FROM vsearch_check('idx');
}

session first_inserter
setup					{ RESET vsearch.pause_at; }
step pause_at_searched	{ SET vsearch.pause_at = 'insert_searched'; }
step pause_at_added		{ SET vsearch.pause_at = 'insert_added'; }
step insert_first		{ INSERT INTO items VALUES (1, ARRAY[3, 4]); }

session second_inserter
step insert_duplicate	{ INSERT INTO items VALUES (2, ARRAY[3, 4]); }
step insert_many		{ INSERT INTO items SELECT i, ARRAY[i, 0] FROM generate_series(4, 303) i; }
step insert_3_dims		{ INSERT INTO items VALUES (3, ARRAY[1, 2, 3]); }
step insert_null		{ INSERT INTO items VALUES (0, NULL); }

# The first row sets the dimensions before it is stored, even for a session that has cached the
# index without dimensions.
permutation create_hnsw insert_null lock_pause pause_at_searched insert_first insert_3_dims unlock_pause verify
permutation create_vamana insert_null lock_pause pause_at_searched insert_first insert_3_dims unlock_pause verify

# Both inserts find the graph empty.
permutation create_hnsw lock_pause pause_at_searched insert_first insert_many unlock_pause verify
permutation create_vamana lock_pause pause_at_searched insert_first insert_many unlock_pause verify
permutation create_hnsw lock_pause pause_at_added insert_first insert_many unlock_pause verify
permutation create_vamana lock_pause pause_at_added insert_first insert_many unlock_pause verify

# Two equal vectors are inserted, and neither insert finds the other's node.
permutation create_hnsw insert_many lock_pause pause_at_searched insert_first insert_duplicate unlock_pause verify
permutation create_vamana insert_many lock_pause pause_at_searched insert_first insert_duplicate unlock_pause verify
permutation create_hnsw insert_many lock_pause pause_at_added insert_first insert_duplicate unlock_pause verify
permutation create_vamana insert_many lock_pause pause_at_added insert_first insert_duplicate unlock_pause verify
