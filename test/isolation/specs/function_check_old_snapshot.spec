# An index built after a HOT update contains only the new vector.  It would appear corrupt to a
# snapshot that sees the old version, so vsearch_check must raise an error instead of reporting a
# missing row.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);
	INSERT INTO items VALUES (1, ARRAY[1, 2]), (2, ARRAY[3, 4]);
}

teardown
{
	DROP TABLE items;
}

session checker
step take_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM items; }
step check			{ SELECT live, missing FROM vsearch_check('idx'); }
step rollback		{ ROLLBACK; }

session builder
step update			{ UPDATE items SET v = ARRAY[9, 9] WHERE id = 1; }
step create_index	{ CREATE INDEX idx ON items USING hnsw_ps (v); }

permutation take_snapshot update create_index check rollback check
