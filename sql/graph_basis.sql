-- A build trains a principal basis if the rows have one.  It saves reads, and changes neither the
-- order nor the recall, also for rows and queries that it does not suit.

-- Returns 320 dimensions, of which 64 from first_dimension on have nearly all the variance.
CREATE FUNCTION pg_temp.make_low_rank(seed int, first_dimension int) RETURNS real[] IMMUTABLE
RETURN make_zeros(first_dimension) || make_gaussian(seed, 16) || make_gaussian(-seed, 48, 0.4) ||
	   make_zeros(256 - first_dimension);

-- Returns the size of the basis of an index on "items", which is 0 if there is none.
CREATE FUNCTION pg_temp.count_basis_pages(clauses text = '') RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	size bigint;
BEGIN
	EXECUTE format('CREATE INDEX with_basis ON items USING vamana_ps (v) %s', clauses);
	SET LOCAL maintenance_work_mem = '4MB';
	EXECUTE format('CREATE INDEX without_basis ON items USING vamana_ps (v) %s', clauses);
	RESET maintenance_work_mem;
	size := pg_relation_size('with_basis') - pg_relation_size('without_basis');
	DROP INDEX with_basis, without_basis;
	RETURN size / current_setting('block_size')::int;
END $$;

CALL create_items(2400, 'pg_temp.make_low_rank(i, 0)', query_count => 20);

-- 64 reflections of 320 bfloat16 values take 6 pages.
SELECT pg_temp.count_basis_pages() BETWEEN 5 AND 9 AS has_basis;

CALL create_indexes('items', condition => $$method = 'hnsw_ps'$$);
SELECT check_indexes('items'), check_indexes('items', k => 300, recall => 1, ef => 100000) AS full_scan;

-- A connection keeps bases within four times work_mem, but all those that one query uses.
CREATE FUNCTION pg_temp.count_cached_bases() RETURNS bigint
RETURN (SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'vsearch basis');
SET work_mem = '64kB';
CREATE TABLE parts (id int, v real[], part_number int) PARTITION BY LIST (part_number);
DO $$
BEGIN
	FOR part IN 1..8 LOOP
		EXECUTE format('CREATE TABLE parts_%s PARTITION OF parts FOR VALUES IN (%1$s)', part);
		INSERT INTO parts SELECT id, v, part FROM items;
		EXECUTE format('CREATE INDEX ON parts_%s USING hnsw_ps (v)', part);
	END LOOP;
END $$;
SELECT v AS query_vector FROM items WHERE id = 7 \gset
CREATE FUNCTION pg_temp.search_partition(part int, query_vector real[], OUT id int) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT id FROM parts_%s ORDER BY v <-> $1 LIMIT 1', part) INTO id USING query_vector;
END $$;
SELECT DISTINCT pg_temp.search_partition(part, :'query_vector') AS id FROM generate_series(1, 8) part;
SELECT pg_temp.count_cached_bases() BETWEEN 4 AND 6 AS is_within_limit;
SELECT id, count(*) FROM (SELECT id FROM parts ORDER BY v <-> :'query_vector' LIMIT 8) nearest GROUP BY id;
SELECT pg_temp.count_cached_bases() AS cached_basis_count;
DROP TABLE parts;
SELECT pg_temp.count_cached_bases() AS cached_basis_count;
RESET work_mem;

-- A rebuild gets a basis of its own, and a rollback restores the old one.
BEGIN;
CALL drop_indexes('items', 'items_hnsw_ps_l2');
DELETE FROM items WHERE id % 8 = 0;
REINDEX INDEX items_hnsw_ps_l2;
CALL add_items(5001, 5020, 'pg_temp.make_low_rank(i, 0)');
SELECT check_indexes('items');
ROLLBACK;
SELECT find_violations(i, 10, 0.95, 0, 'true') FROM get_indexes('items') i WHERE metric = 'l2';

-- Rows that are inserted later may lie wholly outside the principal subspace.
DELETE FROM items;
VACUUM items;
CALL add_items(2401, 3600, 'pg_temp.make_low_rank(i, 200)');
UPDATE queries SET q = q[121:] || q[:120];
SELECT DISTINCT find_violations(i, 10, 0.95, 0, 'true') FROM get_indexes('items') i;

-- At 16 bits, the order rests on the bound for the basis's rounding.  At 4 bits, the code's error
-- is concentrated in the head.
CALL create_items(2400, 'pg_temp.make_low_rank(i, 0)', query_count => 20);
CALL create_indexes('items', 'WITH (bits = 16)', $$method = 'vamana_ps' AND metric <> 'cosine'$$);
SELECT check_indexes('items'), check_indexes('items', k => 2400, recall => 1, ef => 100000) AS full_scan;
CALL drop_indexes('items');
CALL create_indexes('items', 'WITH (bits = 4)', $$method = 'vamana_ps' AND metric <> 'cosine'$$);
SELECT DISTINCT find_violations(i, 10, 0.95, ef, 'true') FROM get_indexes('items') i, unnest('{0, 40}'::int[]) ef;

-- Rows with the same variance in every direction get no basis.
CALL create_items(2100, 'make_gaussian(i, 192)', query_count => 1);
SELECT pg_temp.count_basis_pages('WITH (bits = 8)') < 3 AS has_no_basis;
