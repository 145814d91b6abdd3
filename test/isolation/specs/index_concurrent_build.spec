# CREATE INDEX CONCURRENTLY indexes each row exactly once, whenever the row is inserted.
#
# The indexed function waits at row 100 while the controller holds advisory lock 2, which pauses the
# build during its first table scan.

setup
{
	CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);

	-- Distinct, duplicate and NULL vectors are each stored differently.
	CREATE PROCEDURE add_items(first int, last int) LANGUAGE sql AS $$
		INSERT INTO items
		SELECT i, CASE i % 3 WHEN 0 THEN ARRAY[i, 0] WHEN 1 THEN ARRAY[1, 1] END
		FROM generate_series(first, last) i
	$$;

	CREATE FUNCTION wait_at_row_100(id int, v real[]) RETURNS real[] IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF id = 100 THEN
			PERFORM pg_advisory_xact_lock_shared(2);
		END IF;
		RETURN v;
	END $$;

	CALL add_items(1, 300);
}

teardown
{
	DROP TABLE items;
	DROP ROUTINE add_items, wait_at_row_100;
}

session controller
setup				{ SET enable_seqscan = off; }
step lock_pause		{ SELECT pg_advisory_lock(2); }
step unlock_pause	{ SELECT pg_advisory_unlock(2); }

session builder
setup				{ SET enable_seqscan = off; }
step create_hnsw	{ CREATE INDEX CONCURRENTLY idx ON items USING hnsw_ps (wait_at_row_100(id, v)); }
step create_vamana	{ CREATE INDEX CONCURRENTLY idx ON items USING vamana_ps (wait_at_row_100(id, v)); }
step create_etar	{ CREATE INDEX CONCURRENTLY idx ON items USING etar_scan (wait_at_row_100(id, v)); }
step create_linf	{ CREATE INDEX CONCURRENTLY idx ON items USING linf_subset (wait_at_row_100(id, v)); }
step verify_linf
{
	SELECT count(*) AS row_count, count(DISTINCT id) AS distinct_count,
		   (SELECT unreachable + missing FROM vsearch_check('idx')) AS missing_count
	FROM (SELECT id FROM items ORDER BY wait_at_row_100(id, v) <|> ARRAY[0, 0] LIMIT 1000) s;
}
step verify
{
	SELECT count(*) AS row_count, count(DISTINCT id) AS distinct_count,
		   (SELECT unreachable + missing FROM vsearch_check('idx')) AS missing_count
	FROM (SELECT id FROM items ORDER BY wait_at_row_100(id, v) <-> ARRAY[0, 0] LIMIT 1000) s;
}

session writer
step begin	{ BEGIN; }
step insert	{ CALL add_items(301, 600); }
step modify	{ DELETE FROM items WHERE id <= 30; UPDATE items SET v = ARRAY[5, 5] WHERE id BETWEEN 200 AND 229; }
step commit	{ COMMIT; }

# Rows are written before the first table scan, which waits for the writer.
permutation begin insert create_hnsw modify commit verify
permutation begin insert create_vamana modify commit verify
permutation begin insert create_etar modify commit verify
permutation begin insert create_linf modify commit verify_linf

# Rows are written during the first table scan, so the validation phase must add them.
permutation lock_pause create_hnsw insert modify unlock_pause verify
permutation lock_pause create_vamana insert modify unlock_pause verify
permutation lock_pause create_etar insert modify unlock_pause verify
permutation lock_pause create_linf insert modify unlock_pause verify_linf
