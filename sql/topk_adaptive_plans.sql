-- A plan adapts at run time if the estimate for a join or for a parameter is wrong.
-- Tenant 0 has 12 rows, tenant 1 has half of the table, and 10 others share the rest.
CALL create_items(8000, 'make_gaussian(i, 16)', query_count => 10);
UPDATE items SET tag = CASE WHEN id <= 12 THEN 0 WHEN id % 2 = 0 THEN 1 ELSE 2 + id / 2 % 10 END;
CREATE INDEX ON items (tag);
CREATE INDEX ON items USING hnsw_ps (v);
CREATE TEMP TABLE tenants (tag int PRIMARY KEY, name text UNIQUE);
INSERT INTO tenants SELECT tag, 'tenant ' || tag FROM generate_series(0, 12) tag;
VACUUM FULL ANALYZE items, tenants, queries;
\set distance '(v <-> make_gaussian(0, 16))'

-- Returns the number of rows of "items" that query reads.
CREATE FUNCTION pg_temp.count_rows_read(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || query INTO plan;
	RETURN (SELECT sum(((node -> 'Actual Rows')::numeric + coalesce((node -> 'Rows Removed by Filter')::numeric, 0))
					   * (node -> 'Actual Loops')::numeric)
			FROM jsonb_path_query(plan, 'strict $.** ? (@."Relation Name" == "items")') node);
END $$;

-- A join that rejects most rows switches to the plan that joins first.  Tenant 12 has no rows.  For
-- tenant 1, that plan reads some of the 4,000 rows before it loses to the search.
SET vsearch.target_recall = 0.999;
SELECT tenant, sort_keys, c.*, pg_temp.count_rows_read(query) < CASE tenant WHEN 1 THEN 500 ELSE 250 END AS reads_few_rows
FROM unnest('{0, 1, 12}'::int[]) tenant, unnest(ARRAY['d', 'd, id']) sort_keys,
	 format('SELECT id, %s AS d FROM items WHERE EXISTS (SELECT FROM tenants t WHERE t.tag = items.tag AND name = %L)
			 ORDER BY %s LIMIT 10', :'distance', 'tenant ' || tenant, sort_keys) query,
	 compare_plans('items', query) c
ORDER BY 1, 2;

-- A volatile join condition runs once for each pair of rows, so only one node has it.
BEGIN;
CREATE TEMP TABLE documents AS SELECT id, id % 2000 AS kind FROM generate_series(1, 2000) id;
ALTER TABLE documents ADD PRIMARY KEY (id);
CREATE INDEX ON documents (kind);
ANALYZE documents;
CREATE FUNCTION pg_temp.count_random_calls(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	RETURN regexp_count(plan::text, 'random\(');
END $$;
SET LOCAL enable_sort = off;
SELECT pg_temp.count_random_calls(format(
	'SELECT i.id FROM items i JOIN documents d ON d.id = tag AND random() < d.kind + i.id
	 WHERE kind = 1 ORDER BY %s LIMIT 10', :'distance'));
ROLLBACK;

-- A join that is estimated to be small still uses the search if it is large, as for user 1.
BEGIN;
CREATE TEMP TABLE grants (user_id int, item_id int, PRIMARY KEY (user_id, item_id));
INSERT INTO grants SELECT 1, id FROM items WHERE tag = 1 UNION ALL SELECT 1 + id / 3, id FROM items WHERE id > 2;
CREATE INDEX ON items (id);
ANALYZE grants;
SELECT user_id, sort_keys, c.*, pg_temp.count_rows_read(query) < 400 AS reads_few_rows
FROM unnest('{0, 1, 2}'::int[]) user_id, unnest(ARRAY['d', 'd, id']) sort_keys,
	 format('SELECT id, %s AS d FROM items JOIN grants ON item_id = id WHERE user_id = (SELECT %s)
			 ORDER BY %s LIMIT 10', :'distance', user_id, sort_keys) query,
	 run_with_index('queries', NULL, query) actual, run_with_index('items', NULL, query) expected,
	 LATERAL (SELECT cardinality(actual.result) AS row_count, actual.result = expected.result AS is_same) c
ORDER BY 1, 2;

-- A rescan discards the rows of an unfinished race, and a NULL limit needs no search.  A volatile
-- output is computed above the retry node.
SELECT actual.result = expected.result AS is_same, cardinality(actual.result) AS row_count
FROM unnest('{0, floor(random())}'::text[]) output,
	 format('SELECT * FROM unnest(''{1, 2, 1, 0, 3, 1, 1, 2}''::int[]) n,
			 LATERAL (SELECT id, %s FROM items JOIN grants ON item_id = id WHERE user_id = n
					  ORDER BY %s LIMIT nullif(2 * n, 4)) s', output, :'distance') query,
	 run_with_index('queries', NULL, query) actual, run_with_index('items', NULL, query) expected;

-- A subquery that is not joined, as in a policy, supplies the prefilter.
CREATE ROLE regress_grant_reader;
GRANT SELECT ON items, grants TO regress_grant_reader;
CREATE TEMP VIEW expected_rows AS
SELECT user_id, (array_agg(id ORDER BY :distance))[:10] AS ids FROM items JOIN grants ON item_id = id
WHERE user_id < 3 GROUP BY 1;
GRANT SELECT ON expected_rows TO regress_grant_reader;
CREATE FUNCTION pg_temp.check_policy(condition text, reader_id int, OUT is_same boolean, OUT reads_few_rows boolean)
LANGUAGE plpgsql AS $$
DECLARE
	query text := 'SELECT id FROM items ORDER BY v <-> make_gaussian(0, 16) LIMIT 10';
BEGIN
	EXECUTE format('CREATE POLICY granted ON items USING (%s)', format(condition, reader_id));
	SET LOCAL ROLE regress_grant_reader;
	EXECUTE format('SELECT ARRAY(%s) = coalesce((SELECT ids FROM expected_rows WHERE user_id = $1), ''{}'')', query)
		INTO is_same USING reader_id;
	reads_few_rows := pg_temp.count_rows_read(query) < 100;
	RESET ROLE;
	DROP POLICY granted ON items;
END $$;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
SELECT left(condition, 6) AS form, reader_id, c.*
FROM unnest(ARRAY['id IN (SELECT item_id FROM grants WHERE user_id = (SELECT %s))',
				  'EXISTS (SELECT FROM grants WHERE item_id = id AND user_id = (SELECT %s))']) condition,
	 generate_series(0, 2) reader_id, pg_temp.check_policy(condition, reader_id) c;

-- The filter and the prefilter both follow the parameters of a subquery that they share.
SELECT actual.result = expected.result AS is_same, cardinality(actual.result) AS row_count
FROM format('SELECT n, id FROM unnest(''{2, 3, 0, 1, 4, 1, 5}''::int[]) n,
			 LATERAL (SELECT id FROM items WHERE false OR id IN (SELECT item_id FROM grants WHERE user_id = n)
					  ORDER BY %s LIMIT 5) s', :'distance') query,
	 run_with_index('queries', NULL, query) actual, run_with_index('items', NULL, query) expected;
ROLLBACK;

-- Pages do not overlap, wherever the switch occurs.  Each rescan starts with the search again.
SET vsearch.target_recall = 0.3;
UPDATE items SET tag = 12 WHERE id % 100 = 99;
CREATE FUNCTION pg_temp.count_page_rows(sort_keys text, OUT row_count int, OUT distinct_count int)
LANGUAGE plpgsql AS $$
DECLARE
	page text := format($q$SELECT id, v <-> q AS d FROM items JOIN tenants USING (tag) WHERE name = 'tenant 12'
						   ORDER BY %s LIMIT 2$q$, sort_keys);
BEGIN
	EXECUTE format('SELECT count(*), count(DISTINCT (q, id))
					FROM (SELECT q, id FROM queries, LATERAL (%1$s) s UNION ALL
						  SELECT q, id FROM queries, generate_series(2, 80, 2) n, LATERAL (%1$s OFFSET n) s) s', page)
		INTO row_count, distinct_count;
END $$;
SELECT * FROM unnest(ARRAY['d', 'd, id']) sort_keys, pg_temp.count_page_rows(sort_keys);

-- The switch neither reorders nor splits the rows that tie.  Tenant 13 has the first and last rows
-- of 400 equal vectors, and 40 rows of another vector.
SET vsearch.target_recall = 0.999;
BEGIN;
INSERT INTO tenants VALUES (13, 'tenant 13');
INSERT INTO items SELECT n, make_zeros(16), CASE WHEN n BETWEEN 10005 AND 10396 THEN 1 ELSE 13 END
FROM generate_series(10001, 10400) n;
INSERT INTO items SELECT n, array_fill(9::real, '{16}'), 13 FROM generate_series(10401, 10440) n;
CREATE FUNCTION pg_temp.fetch_pages(sort_keys text) RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
	page text := format($q$SELECT id FROM items JOIN tenants USING (tag) WHERE name = 'tenant 13'
						   ORDER BY %s LIMIT 2$q$, replace(sort_keys, '@', '(v <-> make_zeros(16))'));
BEGIN
	ASSERT uses_index(page);
	RETURN QUERY EXECUTE page;
	FOR page_offset IN 2 .. 46 BY 2 LOOP
		RETURN QUERY EXECUTE page || ' OFFSET ' || page_offset;
	END LOOP;
END $$;
SELECT sort_keys, count(*) AS row_count, count(DISTINCT id) AS distinct_count
FROM unnest(ARRAY['@', '@, id DESC', 'floor(@)', 'floor(@ / 100), id DESC']) sort_keys, pg_temp.fetch_pages(sort_keys) id
GROUP BY 1 ORDER BY sort_keys COLLATE "C";
SELECT ARRAY(SELECT pg_temp.fetch_pages('@, id DESC') LIMIT 10) AS by_distance,
	   ARRAY(SELECT pg_temp.fetch_pages('floor(@ / 100), id DESC') LIMIT 6) AS by_rounded_distance;
ROLLBACK;

-- The top-k node stays in a plan whose filter is estimated to pass few rows, if its value is unknown.
RESET vsearch.target_recall;
UPDATE items SET tag = id WHERE tag <> 1;
CLUSTER items USING items_tag_idx;
ANALYZE items;
SET plan_cache_mode = force_generic_plan;
PREPARE tenant_rows (int) AS SELECT id FROM items WHERE tag = $1 ORDER BY :distance LIMIT 10;
SELECT name, pg_temp.count_rows_read(query) < 100 AS reads_few_rows
FROM (VALUES
	('large tenant', 'EXECUTE tenant_rows(1)'),
	('small tenant', 'EXECUTE tenant_rows(3)'),
	('array', format('SELECT id FROM items WHERE id > 0 AND tag = ANY (ARRAY(SELECT tag FROM tenants))
					  ORDER BY %s LIMIT 10', :'distance'))) q (name, query);
