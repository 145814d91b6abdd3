-- etar_scan under inserts, deletes and VACUUM, and at the sizes where its layout changes.

\set etar 'method = ''etar_scan'''

CREATE FUNCTION pg_temp.reaches_target() RETURNS boolean LANGUAGE sql AS $$
	SELECT bool_and(recall >= 0.99 - 2 * standard_error AND unordered_count + duplicate_count + short_count = 0)
	FROM get_indexes(to_regclass('items')) i, measure_recall(i, 10)
$$;

-- An index that is created empty reaches its target recall with all rows in the pending list, after
-- a flush, and after many merges.
CALL create_items(0, 'make_gaussian(i, 32)', query_count => 40);
CALL create_indexes('items', condition => :'etar');
CALL add_items(1, 503, 'make_gaussian(i, 32)');
SELECT pg_temp.reaches_target();
CALL add_items(504, 1600, 'make_gaussian(i, 32)');
SELECT pg_temp.reaches_target();
CALL add_items(1601, 8200, 'make_gaussian(i, 32)');
SELECT pg_temp.reaches_target(), * FROM count_entries('items');

-- 90% of the rows are dead, and VACUUM has not run.
DELETE FROM items WHERE id % 10 <> 0;
SELECT pg_temp.reaches_target();

-- An empty index chooses its center from the first row alone, which may be an outlier.
CREATE FUNCTION pg_temp.reaches_target_after(first_row real[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE items;
	INSERT INTO items VALUES (0, first_row);
	CALL add_items(1, 1100, 'make_gaussian(i, 32)');
	RETURN pg_temp.reaches_target();
END $$;
DELETE FROM queries WHERE ctid > '(0,15)';
SELECT first_row, pg_temp.reaches_target_after(v)
FROM (VALUES ('far', make_gaussian(0, 32, 30)), ('very far', make_gaussian(0, 32, 1e30)),
			 ('offset', make_gaussian(0, 32, 1, 1000)), ('tiny', make_gaussian(0, 32, 1e-30))) f (first_row, v);

--
-- Compaction, which reduces the number of pages that a search reads
--

CREATE FUNCTION pg_temp.count_pages_read() RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
	start_count bigint;
BEGIN
	-- The second search does not read the center, which is cached.
	FOR i IN 1..2 LOOP
		start_count := pg_stat_get_xact_blocks_fetched('idx'::regclass);
		PERFORM FROM items ORDER BY v <-> ARRAY[1, 0] LIMIT 1;
	END LOOP;
	RETURN pg_stat_get_xact_blocks_fetched('idx'::regclass) - start_count;
END $$;

-- With 4,000 rows, compaction requires 1,024 deleted rows, which is more than 10%.
CALL create_items(4000, 'make_gaussian(i, 2)');
CREATE INDEX idx ON items USING etar_scan (v) WITH (rho = 1, rerank = 1);
SELECT pg_temp.count_pages_read() AS initial_pages \gset
DELETE FROM items WHERE id <= 1023;
VACUUM (INDEX_CLEANUP on) items;
SELECT pg_temp.count_pages_read() < :initial_pages AS is_compacted, * FROM count_entries('items');
DELETE FROM items WHERE id = 1024;
VACUUM (INDEX_CLEANUP on) items;
SELECT pg_temp.count_pages_read() < :initial_pages AS is_compacted, * FROM count_entries('items');

-- With 15,000 rows, it requires 10%.
CALL create_items(15000, 'make_gaussian(i, 2)');
CREATE INDEX idx ON items USING etar_scan (v) WITH (rho = 1, rerank = 1);
SELECT pg_temp.count_pages_read() AS initial_pages \gset
DELETE FROM items WHERE id <= 1499;
VACUUM (INDEX_CLEANUP on) items;
SELECT pg_temp.count_pages_read() < :initial_pages AS is_compacted, * FROM count_entries('items');
DELETE FROM items WHERE id = 1500;
VACUUM (INDEX_CLEANUP on) items;
SELECT pg_temp.count_pages_read() < :initial_pages AS is_compacted, * FROM count_entries('items');

-- All rows are replaced five times, a third at a time.  Slots and extents are reused.
CALL create_items(3000, 'make_gaussian(i, 8) || make_zeros(120)', query_count => 20);
CREATE INDEX idx ON items USING etar_scan (v);
CREATE TEMP TABLE sizes AS SELECT 0 AS round, pg_relation_size('idx') AS size;
\set ECHO none
SELECT format('DELETE FROM items WHERE id IN (SELECT id FROM items ORDER BY %s LIMIT 1000)',
			  CASE n % 2 WHEN 0 THEN 'id' ELSE 'hashint4(id)' END),
	   'VACUUM (INDEX_CLEANUP on) items',
	   format('CALL add_items(%s, %s, ''make_gaussian(i, 8) || make_zeros(120)'')', 2001 + 1000 * n, 3000 + 1000 * n),
	   format('INSERT INTO sizes VALUES (%s, pg_relation_size(''idx''))', n)
FROM generate_series(1, 15) n \gexec
\set ECHO all
SELECT pg_temp.reaches_target(), * FROM count_entries('items');

-- The index grows only if no free extent has the size of a new segment, which becomes rare.
SELECT max(size) < 2.5 * min(size) AS is_bounded, count(DISTINCT size) FILTER (WHERE round > 6) <= 3 AS is_stable
FROM sizes;

--
-- Dimensions near the block size of the SIMD kernel, and codes that span pages
--

CREATE FUNCTION pg_temp.make_repeated(seed int, dims int) RETURNS real[] LANGUAGE plpgsql AS $$
DECLARE
	v real[] := make_gaussian(seed, least(dims, 7));
BEGIN
	WHILE cardinality(v) < dims LOOP
		v := v || v;
	END LOOP;
	RETURN v[:dims];
END $$;

-- Some rows come from the build, some are flushed, and some are in the pending list.  40 candidates
-- must include the nearest rows.
CREATE FUNCTION pg_temp.check_dimensions(dims int, bits int, metric text, built_count int, inserted_count int)
RETURNS TABLE (finds_nearest boolean, violation_count bigint) LANGUAGE plpgsql AS $$
DECLARE
	vector text := format('pg_temp.make_repeated(i, %s)', dims);
BEGIN
	CALL create_items(0, vector, query_count => 5);
	ALTER TABLE items ALTER v SET STORAGE external;
	CALL add_items(1, built_count, vector);
	EXECUTE format('CREATE INDEX idx ON items USING etar_scan (v %s_ops) WITH (bits = %s, rho = 0.99, rerank = 40)',
				   metric, bits);
	CALL add_items(built_count + 1, built_count + inserted_count, vector);
	RETURN QUERY SELECT recall = 1, unordered_count + duplicate_count + short_count + unreachable + missing
	FROM get_indexes('items') i, measure_recall(i, 3), vsearch_check(index);
END $$;

SELECT dims, bits, metric, t.*
FROM (VALUES (1, 4, 'l2'), (1, 8, 'ip'), (2, 4, 'ip'), (2, 8, 'cosine'), (63, 4, 'cosine'), (63, 8, 'l2'),
			 (65, 4, 'l2'), (65, 8, 'ip'), (4096, 4, 'cosine'), (8200, 8, 'ip')) c (dims, bits, metric),
	 pg_temp.check_dimensions(dims, bits, metric, 300, 520) t;

-- With low maintenance_work_mem, segments are small and the pending list is flushed in parts.
SET maintenance_work_mem = '1MB';
SELECT * FROM pg_temp.check_dimensions(16000, 4, 'l2', 150, 520);
SELECT * FROM pg_temp.check_dimensions(300, 8, 'ip', 4000, 1100);

-- Segments that were built with more memory can still be compacted.
RESET maintenance_work_mem;
REINDEX INDEX idx;
DELETE FROM items WHERE id % 4 = 0;
SET maintenance_work_mem = '1MB';
VACUUM (INDEX_CLEANUP on) items;
RESET maintenance_work_mem;
SELECT check_indexes('items'), * FROM count_entries('items');
DROP TABLE items;
