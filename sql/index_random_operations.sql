-- Random sequences of operations.  The reference is an exact scan of the table.  To test more
-- sequences, add seeds; to print the statements, remove "ECHO none".

-- One vector in five is NULL, zero, a duplicate or a near-duplicate.
CREATE FUNCTION pg_temp.sample_vector(seed int) RETURNS real[]
RETURN CASE floor(20 * sample_uniform(seed, -1))
	WHEN 0 THEN NULL
	WHEN 1 THEN make_zeros(6)
	WHEN 2 THEN make_gaussian(seed % 7, 6)
	WHEN 3 THEN add_noise(make_gaussian(seed % 7, 6), seed, 1e-6)
	ELSE make_gaussian(seed, 6) END;

CREATE FUNCTION pg_temp.generate_change(seed int) RETURNS text
BEGIN ATOMIC
	SELECT (ARRAY[
		insert_statement, insert_statement, insert_statement,
		format('INSERT INTO items SELECT %s + row_number() OVER (ORDER BY id), v
				FROM items WHERE %s ORDER BY id LIMIT 100', first_id, predicate),
		format('UPDATE items SET v = pg_temp.sample_vector(id + %s) WHERE %s', first_id, predicate),
		format('UPDATE items SET tag = tag + 1 WHERE %s', predicate),
		format('DELETE FROM items WHERE %s', predicate),
		format('DELETE FROM items WHERE v <-> make_gaussian(%s, 6) < 2.2', seed % 7)
	])[1 + floor(8 * sample_uniform(seed, 1))]
	FROM (SELECT 1000 * seed, (200 * sample_uniform(seed, 2))::int,
				 format('sample_uniform(%s, id) < %s', seed, sample_uniform(seed, 3) ^ 3)) s (first_id, row_count,
																							  predicate),
		 format('CALL add_items(%s, %s, ''pg_temp.sample_vector(i)'')', first_id,
				first_id + row_count) insert_statement;
END;

CREATE FUNCTION pg_temp.generate_step(seed int) RETURNS text[]
RETURN CASE
	WHEN sample_uniform(seed, 0) < 0.6 THEN ARRAY[pg_temp.generate_change(seed)]
	WHEN sample_uniform(seed, 0) < 0.7 THEN ARRAY['BEGIN', pg_temp.generate_change(seed), 'ROLLBACK']
	WHEN sample_uniform(seed, 0) < 0.97 THEN ARRAY['VACUUM (INDEX_CLEANUP on) items']
	ELSE ARRAY['REINDEX TABLE items'] END;

-- A search with a small ef_search traverses the graph, and a full scan must return every row.
CREATE TEMP TABLE verifications (seed int, step int, row_count int, graph_search text, full_scan text,
								 has_valid_counts boolean);
CREATE PROCEDURE pg_temp.verify_indexes(seed int, step int) LANGUAGE plpgsql AS $$
DECLARE
	row_count int := (SELECT count(*) FROM items);
BEGIN
	INSERT INTO verifications
	SELECT seed, step, row_count, check_indexes('items', recall => 0.8, ef => 16), check_full_scan('items'),
		   bool_and(live >= row_count AND dead = 0)
	FROM count_entries('items');
END $$;

\set ECHO none
SELECT statement
FROM generate_series(1, 3) seed,
	 LATERAL (
		SELECT 0, ARRAY[format('CALL create_items(%s, ''pg_temp.sample_vector(i)'', ''make_gaussian(i %% 14, 6)'', 4,
												  persistence => '''')', 300 * (seed % 3)),
						'CREATE INDEX ON items (tag)', 'CALL create_indexes(''items'')']
		UNION ALL
		SELECT n, pg_temp.generate_step(100 * seed + n) ||
				  CASE WHEN n % 4 = 0 THEN ARRAY[format('CALL pg_temp.verify_indexes(%s, %s)', seed, n)] END
		FROM generate_series(1, 32) n) s (step, statements),
	 unnest(statements) WITH ORDINALITY u (statement, position)
ORDER BY seed, step, position \gexec
\set ECHO all

SELECT seed, count(*) AS verifications, min(row_count), max(row_count) FROM verifications GROUP BY seed ORDER BY seed;
SELECT * FROM verifications WHERE (graph_search, full_scan, has_valid_counts) IS DISTINCT FROM ('ok', 'ok', true);
DROP TABLE items;
