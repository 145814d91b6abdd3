-- Pages of LIMIT n OFFSET 0, n, 2n, ... do not overlap, are full and sorted, and meet the target.
CALL create_items(2000, 'CASE WHEN i % 500 > 0 THEN make_gaussian(i % 1900, 24) END', 'make_gaussian(i, 24)', 20);
UPDATE items SET tag = id % 10;
VACUUM FULL ANALYZE items;
ANALYZE queries;
CALL create_indexes('items', condition => $$metric IN ('l2', 'linf')$$);
CREATE TEMP TABLE tags AS SELECT tag FROM generate_series(0, 9) tag;
ALTER TABLE tags ADD PRIMARY KEY (tag);
ANALYZE tags;

-- Fetches page_count pages for each query, and compares them with a sort of all matching rows.
CREATE FUNCTION pg_temp.check_pages(i indexes, source text, page_size int, page_count int, sort_keys text = 'd',
									OUT repeated_count int, OUT missing_count int, OUT unsorted_count int,
									OUT recall float8)
LANGUAGE plpgsql AS $$
DECLARE
	nearest text := format('SELECT id, v %s q AS d FROM %s', i.operator, source);
	query text := format($q$
		SELECT sum(row_count - distinct_count), sum(cardinality(exact) - row_count), sum(unsorted_count),
			   avg((SELECT count(*) FROM (SELECT unnest(distances) INTERSECT ALL SELECT unnest(exact)) s)::float8
				   / cardinality(exact))
		FROM queries,
			 LATERAL (SELECT count(*) AS row_count, count(DISTINCT id) AS distinct_count,
							 count(*) FILTER (WHERE page.distances <> ARRAY(SELECT unnest(page.distances) ORDER BY 1))
								 AS unsorted_count, array_agg(d) AS distances
					  FROM generate_series(0, %3$s - 1) page_number,
						   LATERAL (SELECT array_agg(id) AS ids, array_agg(d) AS distances
									FROM (%1$s ORDER BY %4$s LIMIT %2$s OFFSET %2$s * page_number) s) page,
						   unnest(ids, page.distances) r (id, d)) pages,
			 LATERAL (SELECT ARRAY(SELECT d FROM (%1$s OFFSET 0) s ORDER BY d LIMIT %2$s * %3$s)) e (exact)
		$q$, nearest, page_size, page_count, sort_keys);
BEGIN
	CALL drop_indexes(i.tbl, i.index);
	ASSERT uses_index(query), format('the plan does not use %s', i.index);
	EXECUTE query INTO repeated_count, missing_count, unsorted_count, recall;
	RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

CREATE FUNCTION pg_temp.is_multiple(id int, divisor int) RETURNS boolean VOLATILE LANGUAGE plpgsql
AS 'BEGIN RETURN id % divisor = 0; END';

-- A low target makes the searches miss many rows.
SET vsearch.target_recall = 0.8;
SELECT strategy, source, sort_keys, sum(repeated_count) AS repeated_count, sum(missing_count) AS missing_count,
	   sum(unsorted_count) AS unsorted_count, min(recall) > 0.75 AS meets_target
FROM (VALUES ('auto', 'items', 'd'), ('auto', 'items WHERE tag < 3', 'd'), ('search', 'items WHERE tag < 3', 'd'),
			 ('exact', 'items', 'd'), ('off', 'items', 'd'), ('search', 'items', 'd, id'),
			 ('search', 'items JOIN tags USING (tag)', 'd'),
			 ('auto', 'items WHERE pg_temp.is_multiple(id, 2)', 'd')) c (strategy, source, sort_keys),
	 set_config('vsearch.filter_strategy', strategy, false) setting,
	 LATERAL (SELECT p.* FROM get_indexes('items') i, pg_temp.check_pages(i, source, 10, 5, sort_keys) p
			  WHERE setting IS NOT NULL OFFSET 0) p
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- The last pages return the rows that earlier ones skipped, so every row appears once.
DELETE FROM queries WHERE ctid > '(0,4)';
SET vsearch.target_recall = 0.3;
SET vsearch.filter_strategy = search;
SELECT page_size, sum(repeated_count) AS repeated_count, sum(missing_count) AS missing_count,
	   sum(unsorted_count) AS unsorted_count, min(recall) AS recall
FROM unnest('{1, 7, 20}'::int[]) page_size, get_indexes('items') i,
	 pg_temp.check_pages(i, 'items WHERE id % 100 = 0', page_size, 20 / page_size + 2)
GROUP BY 1 ORDER BY 1;

-- That also holds with a volatile filter, a second sort key or a join.
SELECT strategy, source, sort_keys, sum(repeated_count) AS repeated_count, sum(missing_count) AS missing_count,
	   sum(unsorted_count) AS unsorted_count, min(recall) AS recall
FROM (VALUES ('search', 'items WHERE pg_temp.is_multiple(id, 100)', 'd'), ('search', 'items WHERE id % 100 = 0', 'd, id'),
			 ('search', 'items JOIN tags USING (tag) WHERE id % 100 = 0', 'd'),
			 ('auto', 'items WHERE id % 100 < 10 AND tag = 0', 'd')) c (strategy, source, sort_keys),
	 set_config('vsearch.filter_strategy', strategy, false) setting,
	 LATERAL (SELECT p.* FROM get_indexes('items') i, pg_temp.check_pages(i, source, 3, 8, sort_keys) p
			  WHERE setting IS NOT NULL OFFSET 0) p
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- A search changes to an exact scan on a later page, and a join keeps its plan at any OFFSET.
SET vsearch.filter_strategy = auto;
DELETE FROM queries WHERE ctid > '(0,1)';
SELECT source, sum(repeated_count) AS repeated_count, sum(missing_count) AS missing_count,
	   sum(unsorted_count) AS unsorted_count, min(recall) AS recall
FROM unnest('{items, items JOIN tags USING (tag)}'::text[]) source, get_indexes('items') i,
	 pg_temp.check_pages(i, source, 30, 68)
GROUP BY 1 ORDER BY 1;
CALL drop_indexes('items', kept_index => 'items_hnsw_ps_l2');
SELECT page_offset, uses_index(format('SELECT id FROM items JOIN tags USING (tag)
									   ORDER BY v <-> make_zeros(24) LIMIT 10 OFFSET %s', page_offset))
FROM unnest('{0, 10, 1900}'::int[]) page_offset;

-- The LIMIT and OFFSET can belong to a query around the sort.
CALL create_items(2000, 'make_gaussian(i, 24)', query_count => 20);
CREATE INDEX ON items USING hnsw_ps (v);
ANALYZE items, queries;
SELECT count(*) AS row_count, count(DISTINCT (q, id)) AS distinct_count
FROM queries, generate_series(0, 40, 10) page_offset,
	 LATERAL (SELECT id FROM (SELECT id FROM items ORDER BY v <-> q, id) s LIMIT 10 OFFSET page_offset) page;

-- Every group is on one page, even if the last page's exact scan finds a nearer row for it.
SET vsearch.filter_strategy = search;
DELETE FROM queries WHERE ctid > '(0,5)';
SELECT count(*) AS row_count, count(DISTINCT (q, id)) AS distinct_count
FROM queries, generate_series(0, 30, 7) page_offset,
	 LATERAL (SELECT id % 30 AS id FROM items GROUP BY 1 ORDER BY min(v <-> q) LIMIT 7 OFFSET page_offset) page;
SELECT count(*) AS row_count, count(DISTINCT (q, id % 30)) AS distinct_count
FROM queries, generate_series(0, 30, 7) page_offset,
	 LATERAL (SELECT id FROM (SELECT DISTINCT ON (id % 30) id, v <-> q AS d FROM items ORDER BY id % 30, d) s
			  ORDER BY d LIMIT 7 OFFSET page_offset) page;
