-- The top-k node passes the distances that it has computed to the target list, and reads TOASTed
-- vectors itself.  Each value must equal the one that a plan without the node computes.

CALL create_items(0, 'make_gaussian(i, 1)');
DROP TABLE queries;

-- The vectors are in line, TOASTed, compressed and TOASTed, or NULL, and span one or more chunks.
CREATE FUNCTION pg_temp.make_row_vector(i int) RETURNS real[] IMMUTABLE
RETURN CASE WHEN i % 50 = 0 THEN NULL
			WHEN i % 97 = 0 THEN make_zeros(1500)
			WHEN i % 3 = 0 THEN make_gaussian(i, 8) || make_zeros(1492)
			WHEN i % 3 = 1 THEN make_gaussian(i, 8) || make_gaussian(i, 692, 0.01) || make_zeros(800)
			ELSE make_gaussian(i, 8) || make_gaussian(i, 1492, 0.01) END;
CALL add_items(1, 300, 'pg_temp.make_row_vector(i)');
ANALYZE items (id, tag);
CREATE TEMP TABLE queries AS SELECT i AS n, make_gaussian(-i, 8) || make_zeros(1492) AS q FROM generate_series(1, 3) i;

-- @ stands for the distance.  The small table makes each scan exact.
CREATE TEMP VIEW differences AS
SELECT name, c.*
FROM (VALUES
	('selected', 'SELECT id, @ FROM items ORDER BY @ LIMIT 10'),
	('in expressions', 'SELECT 1 - @, CASE id % 2 WHEN 0 THEN @ END, v[1] FROM items ORDER BY @ LIMIT 10'),
	('another query vector', 'SELECT v <-> (SELECT q FROM queries WHERE n = 2), @ FROM items ORDER BY @ LIMIT 10'),
	('another operand', 'SELECT (v[2:] || 1::real) <-> $q, @ FROM items ORDER BY @ LIMIT 10'),
	('with a subplan', 'SELECT (SELECT n FROM queries WHERE n = id % 3), @ FROM items ORDER BY @ LIMIT 10'),
	('NULL and NaN', 'SELECT @ FROM items ORDER BY @ LIMIT 300'),
	('NULL and NaN first', 'SELECT -@ FROM items ORDER BY -@ DESC LIMIT 20'),
	('filtered', 'SELECT id, @ FROM items WHERE id % 4 = 1 ORDER BY @ LIMIT 10'),
	('locked', 'SELECT id, @ FROM items ORDER BY @ LIMIT 10 FOR SHARE'),
	('rescanned', 'SELECT n, s.* FROM queries, LATERAL (SELECT id, v <-> q FROM items ORDER BY 2 LIMIT 5) s')
	) q (name, query),
	 compare_plans('items', replace(replace(query, '@', '(v <-> $q)'), '$q',
									'(SELECT q FROM queries WHERE n = 1)')) c;

CALL create_indexes('items', 'WITH (bits = 4, target_recall = 1)', $$method = 'hnsw_ps' AND metric <> 'ip'$$);
CALL create_indexes('items', 'WITH (target_recall = 1)', $$method = 'vamana_ps' AND metric = 'ip'$$);
SET vsearch.filter_strategy = search;
TABLE differences;
SET vsearch.filter_strategy = exact;
TABLE differences;
RESET vsearch.filter_strategy;

-- With narrow codes every returned row is rechecked, so selecting the distance reads no more pages.
CREATE FUNCTION pg_temp.count_buffers(columns text) RETURNS int LANGUAGE plpgsql
SET vsearch.filter_strategy = search AS $$
DECLARE
	plan jsonb;
BEGIN
	FOR i IN 1 .. 2 LOOP
		EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT %s FROM items ORDER BY v <-> $1 LIMIT 20', columns)
		INTO plan USING (SELECT q || '{}' FROM queries WHERE n = 1);
	END LOOP;
	RETURN plan #> '{0, Plan, Local Hit Blocks}';
END $$;
SELECT pg_temp.count_buffers('id, v <-> $1') - pg_temp.count_buffers('id') AS for_distance,
	   pg_temp.count_buffers('id, v[1]') - pg_temp.count_buffers('id') > 20 AS reads_toast;

-- The TOAST table stays open between fetches from a cursor, also across a rollback to a savepoint.
BEGIN;
SET LOCAL vsearch.filter_strategy = search;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_sort = off;
DECLARE nearest CURSOR FOR
	SELECT (v <-> q) = (q <-> v) AS is_same FROM items, (SELECT make_gaussian(-1, 8) || make_zeros(1492)) s (q)
	ORDER BY v <-> q LIMIT 6;
SAVEPOINT s;
FETCH 3 nearest;
ROLLBACK TO s;
FETCH ALL nearest;
COMMIT;
DROP VIEW differences;
