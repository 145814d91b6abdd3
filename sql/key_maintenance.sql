-- An index with key columns stays complete, and meets its target recall in every group, as rows
-- are inserted, moved between groups and deleted.

CREATE FUNCTION pg_temp.check_groups(VARIADIC tags int[]) RETURNS TABLE (tag int, result text) LANGUAGE sql
AS $$ SELECT t, check_indexes('items'::text::regclass, filter => 'tag = ' || t) FROM unnest(tags) t $$;

-- Tag 0 has half the rows, and the other sizes fall to one row.  Some vectors occur under many tags.
CALL create_items(6000, 'CASE WHEN i % 97 = 0 THEN NULL WHEN i % 13 = 0 THEN make_gaussian(i % 5, 8) ELSE make_gaussian(i, 8) END',
				  'make_gaussian(i, 8)', query_count => 30);
UPDATE items SET tag = floor(1 / sample_uniform(1, id)) - 1;
VACUUM items;
CALL create_key_indexes('items', 'v, tag');
SELECT * FROM pg_temp.check_groups(0, 1, 5, 40);
SELECT check_indexes('items'), check_full_scan('items', 'tag IN (0, 3, 40)');

-- A query reads a fraction of a large group, and nothing of other groups.
CREATE FUNCTION pg_temp.count_reads(i indexes, tag int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	CALL drop_indexes('items', i.index);
	EXECUTE format('EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM items WHERE tag = %s
					ORDER BY v <-> make_gaussian(-1, 8) LIMIT 10', tag) INTO plan;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
	RETURN jsonb_path_query_first(plan, 'strict $.**."Nodes Read"');
END $$;
SELECT bool_and(pg_temp.count_reads(i, 0) < 600) AS searches_large_group,
	   bool_and(pg_temp.count_reads(i, 20) <= (SELECT count(*) FROM items WHERE tag = 20)) AS scans_small_group
FROM get_indexes('items') i;

-- Beside an index without the key, the planner uses the key for a frequent value too.
BEGIN;
CALL drop_indexes('items', 'items_hnsw_ps');
CREATE INDEX items_without_key ON items USING hnsw_ps (v);
CREATE INDEX ON items (tag);
ANALYZE items (tag);
CREATE FUNCTION pg_temp.get_planned_index(filter text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE format('EXPLAIN (FORMAT JSON) SELECT id FROM items WHERE %s ORDER BY v <-> make_gaussian(-1, 8) LIMIT 10', filter)
	INTO plan;
	RETURN jsonb_path_query_first(plan, 'strict $.**."Index Name"') #>> '{}';
END $$;
SELECT filter, pg_temp.get_planned_index(filter) FROM unnest('{"true", "tag = 1", "tag = 40", "tag IN (3, 4)"}'::text[]) filter;
ROLLBACK;

-- A small group grows into a large one, in slots that other groups have used.
DELETE FROM items WHERE tag IN (2, 3) OR (tag = 0 AND id % 3 = 0) OR (tag = 1 AND id % 8 > 0);
VACUUM items;
UPDATE items SET tag = 40 WHERE tag > 3 AND id % 4 > 0;
INSERT INTO items SELECT i, make_gaussian(i % 6900, 8), CASE i % 4 WHEN 0 THEN 2 ELSE 40 END
FROM generate_series(6001, 7000) i;
SELECT * FROM pg_temp.check_groups(0, 1, 2, 3, 40);
VACUUM items;
SELECT * FROM pg_temp.check_groups(0, 2, 40);
SELECT live = (SELECT count(*) FROM items) AS has_all_rows, dead, unreachable, missing FROM count_entries('items');
SELECT bool_and(pg_temp.count_reads(i, 40) < 900) AS searches_grown_group FROM get_indexes('items') i;

-- The report functions accept the index, and a filter on its key.
SET client_min_messages = warning;
SELECT bool_and(r.recall > 0.9) AS meets_recall
FROM get_indexes('items'), unnest('{"true", "tag = 0"}'::text[]) filter, vsearch_recall(index, filter => filter, sample => 20) r;
RESET client_min_messages;
SELECT count(*) = count(vsearch_calibrate(index)::text) AS is_calibrated FROM get_indexes('items');
SELECT * FROM pg_temp.check_groups(0);
SELECT DISTINCT advice FROM vsearch_indexes JOIN get_indexes('items') USING (index);

-- When the dimensions change, the rows with a NULL vector keep their groups.
DELETE FROM items WHERE v IS NOT NULL;
INSERT INTO items SELECT i, make_gaussian(i, 3), i % 2 FROM generate_series(1, 20) i;
SELECT live = (SELECT count(*) FROM items) AS has_all_rows, dead, unreachable, missing FROM count_entries('items');
SELECT is_same FROM compare_plans('items',
	'SELECT sum(id) FROM (SELECT id FROM items WHERE tag = 0 ORDER BY v <-> make_gaussian(1, 3) LIMIT 1000) s');

-- Every row has its own key, which splits pages of the key tree on two levels.
CALL create_items(9000, 'make_gaussian(i, 2)', query_count => 2);
CALL create_key_indexes('items', 'v, id, (-id), (id % 2), (id / 3)');
CALL add_items(9001, 9500, 'make_gaussian(i, 2)');
DELETE FROM items WHERE id % 10 = 0;
VACUUM items;
SELECT filter, check_indexes('items', filter => filter)
FROM unnest('{"true", "id % 2 = 1", "id / 3 IN (7, 3100) AND id % 2 = 1", "id = 9499"}'::text[]) filter;

-- Each group is built by insertion.
CALL create_items(1500, 'make_gaussian(i, 8)', query_count => 20);
UPDATE items SET tag = greatest(id % 8 - 5, 0);
CREATE INDEX ON items USING hnsw_ps (v cosine_ops, tag) WITH (build = incremental, bits = 4);
SELECT * FROM pg_temp.check_groups(0, 1);
INSERT INTO items SELECT i, make_gaussian(i, 8), 3 FROM generate_series(1501, 1560) i;
SELECT * FROM pg_temp.check_groups(3);
DROP TABLE items, queries;
