-- Windows, groups, unions and joins that need only the nearest rows.  With four dimensions and a high
-- target recall, the search is exact in practice.  @ stands for the distance from a fixed vector.
SET vsearch.target_recall = 0.999;
CALL create_items(3000, 'CASE WHEN i % 1000 <> 0 THEN make_gaussian(i, 4) END');
UPDATE items SET tag = id / 6;
ALTER TABLE items ADD PRIMARY KEY (id);
CREATE INDEX items_v ON items USING hnsw_ps (v);
CREATE TEMP TABLE documents AS SELECT tag, tag % 10 AS kind, 'document ' || tag AS title FROM generate_series(0, 500) tag;
ALTER TABLE documents ADD PRIMARY KEY (tag);
CREATE TEMP TABLE notes AS SELECT n % 2000 AS id, n FROM generate_series(1, 5000) n;
CREATE INDEX ON notes (id);
CREATE TEMP TABLE parts (LIKE items) PARTITION BY RANGE (id);
CREATE TEMP TABLE part_1 PARTITION OF parts FOR VALUES FROM (0) TO (1000);
CREATE TEMP TABLE part_2 PARTITION OF parts DEFAULT PARTITION BY RANGE (tag);
CREATE TEMP TABLE part_3 PARTITION OF part_2 FOR VALUES FROM (0) TO (330);
CREATE TEMP TABLE part_4 PARTITION OF part_2 DEFAULT;
INSERT INTO parts TABLE items;
CREATE INDEX ON parts USING hnsw_ps (v);
ANALYZE parts;
CREATE TEMP VIEW visible_items WITH (security_barrier) AS SELECT * FROM items WHERE tag > 9;
VACUUM FULL ANALYZE items, documents, notes;

CREATE FUNCTION pg_temp.fetch_exact_rows(query text) RETURNS text[] SET enable_indexscan = off
RETURN (run_with_index('items', NULL, query)).result;

-- Runs query.  is_approximate is true if a top-k node searched with the target recall, and did not
-- return a tenth of the table.
CREATE FUNCTION pg_temp.check_shape(shape text, OUT is_approximate boolean, OUT row_count int, OUT is_same boolean)
LANGUAGE plpgsql AS $$
DECLARE
	query text := replace(shape, '@', $q$(v <-> '{0.5,-1,0.25,1}')$q$);
	actual text[] := (run_with_index('items', 'items_v', query)).result;
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || query INTO plan;
	is_approximate := plan @? 'strict $.** ? (@."Target Recall" < 1 && @."Actual Rows" < 300)';
	row_count := cardinality(actual);
	is_same := actual = pg_temp.fetch_exact_rows(query);
END $$;

SELECT name, c.*
FROM (VALUES
	('order in the window', 'SELECT id, row_number() OVER (ORDER BY @) FROM items LIMIT 10'),
	('named window', 'SELECT id, rank() OVER w, lag(id, 2) OVER w, lead(id) OVER w FROM items
					  WINDOW w AS (ORDER BY @) LIMIT 10'),
	('by rank', 'SELECT id, rank() OVER (ORDER BY @) AS r FROM items WHERE tag > 9 ORDER BY r, id LIMIT 10'),
	('by row number', 'SELECT id, row_number() OVER (ORDER BY 1 - @ DESC, id) AS r FROM items ORDER BY r, tag LIMIT 10'),
	('by fusion score', 'SELECT id, 1.0 / (60 + dense_rank() OVER (ORDER BY @)) AS score FROM items
						 ORDER BY score DESC LIMIT 10 OFFSET 10'),
	('by rank, outside', 'SELECT * FROM (SELECT id, row_number() OVER (ORDER BY @) AS r FROM items) s ORDER BY r LIMIT 10'),
	('rank with a bound', 'SELECT * FROM (SELECT id, rank() OVER (ORDER BY @) AS r FROM items) s WHERE r <= 7 LIMIT 10'),
	('rank over a join', 'SELECT id, rank() OVER (ORDER BY @) AS r FROM items JOIN documents USING (tag)
						  WHERE kind < 5 ORDER BY r LIMIT 10'),
	('numbered rows', 'SELECT row_number() OVER () > 0, id FROM items ORDER BY @ LIMIT 10'),
	('numbered subquery', 'SELECT row_number() OVER (), id FROM (SELECT id FROM items ORDER BY @) s LIMIT 10'),
	('running sum', 'SELECT id, sum(tag) OVER (ORDER BY @) FROM items ORDER BY @ LIMIT 10'),
	('fusion', 'WITH a AS (SELECT id, rank() OVER (ORDER BY @) AS r FROM items ORDER BY r LIMIT 20),
					 b AS (SELECT id, id AS r FROM items WHERE id < 20)
				SELECT id FROM a FULL JOIN b USING (id)
				ORDER BY coalesce(1.0 / (60 + a.r), 0) + coalesce(1.0 / (60 + b.r), 0) DESC, id LIMIT 10'),

	('distinct on', 'SELECT * FROM (SELECT DISTINCT ON (tag) tag, id, @ AS d FROM items ORDER BY tag, d) s
					 ORDER BY d LIMIT 40'),
	('distinct on, ties', 'WITH s AS (SELECT DISTINCT ON (tag % 20, id % 2) id, round(@::numeric, 1) AS d FROM items
									  ORDER BY tag % 20, id % 2, d, id DESC)
						   SELECT * FROM s ORDER BY d, id LIMIT 10'),
	('distinct on, joined', 'SELECT * FROM (SELECT DISTINCT ON (title) title, id, @ AS d FROM items JOIN documents USING (tag)
											WHERE kind < 5 ORDER BY title, d) s ORDER BY d LIMIT 10 OFFSET 10'),
	('distinct on, joined outside',
	 'SELECT title, id FROM (SELECT DISTINCT ON (tag) tag, id, 1 - @ AS score FROM items ORDER BY tag, score DESC NULLS LAST) s
	  JOIN documents USING (tag) WHERE kind < 5 ORDER BY score DESC NULLS LAST LIMIT 10'),
	('distinct on, vector outside',
	 'SELECT id FROM (SELECT DISTINCT ON (tag) * FROM items ORDER BY tag, @) s ORDER BY @ LIMIT 10'),
	('min', 'SELECT tag, min(@) FROM items GROUP BY tag ORDER BY 2 LIMIT 40'),
	('min, joined', 'SELECT title, 1 - min(@) FROM items JOIN documents d USING (tag) WHERE kind > 2
					 GROUP BY d.tag ORDER BY min(@), title LIMIT 10'),
	('min, redundant keys', 'SELECT title, kind FROM items JOIN documents d USING (tag) WHERE tag > 9
							 GROUP BY d.tag, title, kind ORDER BY min(@) LIMIT 10'),
	('min, outside', 'SELECT title FROM (SELECT tag, min(@) AS d FROM items GROUP BY tag) s JOIN documents USING (tag)
					  ORDER BY d LIMIT 10'),
	('min, ranked', 'SELECT tag, rank() OVER (ORDER BY min(@)) AS r FROM items GROUP BY tag ORDER BY r LIMIT 10'),
	('min, lateral', 'SELECT s.* FROM generate_series(1, 3) n,
					  LATERAL (SELECT tag, min(@) FROM items WHERE id % 4 <> n GROUP BY tag ORDER BY 2 LIMIT 5) s'),
	('min, partitions', 'SELECT tag, min(@) FROM parts GROUP BY tag ORDER BY 2 LIMIT 10'),
	('distinct on, partitions', 'SELECT * FROM (SELECT DISTINCT ON (tag) id, @ AS d FROM parts ORDER BY tag, d) s
								 ORDER BY d LIMIT 10'),
	('min, union', 'SELECT tag FROM (SELECT * FROM items WHERE id < 1000 UNION ALL SELECT * FROM parts WHERE id > 900) s
					GROUP BY tag ORDER BY min(@) LIMIT 10'),
	('min, threshold', 'SELECT tag FROM items GROUP BY tag HAVING min(@) < 0.6 ORDER BY min(@) LIMIT 20'),
	('distinct on, threshold', 'SELECT id FROM (SELECT DISTINCT ON (tag) id, @ AS d FROM items ORDER BY tag, d) s
								WHERE d < 0.6 AND id % 2 = 0 ORDER BY d LIMIT 20'),
	('min, shifted', 'SELECT tag FROM items GROUP BY tag ORDER BY 1 + min(@) LIMIT 10'),
	('min as similarity', 'SELECT tag, 1 - min(@) FROM items WHERE id % 1000 <> 0 GROUP BY tag ORDER BY 2 DESC LIMIT 10'),
	('distinct on, similarity', 'SELECT * FROM (SELECT DISTINCT ON (tag) id, 1 - @ AS score FROM items WHERE v IS NOT NULL
												ORDER BY tag, @, id) s ORDER BY score DESC LIMIT 10'),
	('similarity outside', 'SELECT id FROM (SELECT DISTINCT ON (tag) id, @ AS d FROM items WHERE v IS NOT NULL ORDER BY tag, d) s
							ORDER BY 1 - d DESC LIMIT 10'),
	('max', 'SELECT tag, max(1 - @) FROM items GROUP BY tag ORDER BY 2 DESC NULLS LAST LIMIT 10'),
	('max, no NULL', 'SELECT tag, max(1 - @) FROM items WHERE v IS NOT NULL GROUP BY tag ORDER BY 2 DESC LIMIT 10'),
	('by primary key', 'SELECT i.id, count(n), array_agg(n ORDER BY n DESC) FROM items i LEFT JOIN notes USING (id)
						GROUP BY i.id HAVING count(n) <> 3 ORDER BY @ LIMIT 10'),
	('by all columns', 'SELECT id FROM items GROUP BY id, tag, v ORDER BY @ LIMIT 10'),
	('by distance', 'SELECT tag, @ AS d FROM items GROUP BY tag, d ORDER BY d LIMIT 10'),

	('union', 'SELECT id, @ AS d FROM items WHERE tag < 200 UNION ALL SELECT -id, @ FROM items WHERE tag > 100
			   ORDER BY d, id LIMIT 10'),
	('union, vector outside',
	 'SELECT id FROM (SELECT * FROM items WHERE tag < 200 UNION ALL SELECT * FROM items WHERE tag > 300) s
	  WHERE id % 2 = 1 ORDER BY 1 - (v <-> (SELECT v FROM items WHERE id = 7)) DESC LIMIT 10'),
	('union of joins',
	 'SELECT id FROM (SELECT id, v FROM items JOIN documents USING (tag) WHERE kind < 4 UNION ALL
					  SELECT id, v FROM items JOIN documents USING (tag) WHERE kind > 6) s ORDER BY @ LIMIT 10 OFFSET 10'),
	('sorted twice', 'SELECT id FROM (SELECT id, @ AS d FROM items ORDER BY d) s ORDER BY d LIMIT 10'),
	('threshold in a join', 'SELECT id FROM items JOIN documents USING (tag) WHERE @ < 0.6 ORDER BY @ LIMIT 200'),
	('threshold, large limit', 'SELECT id FROM items JOIN documents USING (tag) WHERE @ < 0.6 ORDER BY @ LIMIT 5000'),

	('vector by key', 'SELECT i.id FROM items i, items o WHERE o.id = 7 ORDER BY i.v <-> o.v LIMIT 10'),
	('vector and filter by key', 'SELECT i.id FROM items o JOIN items i ON i.id <> o.id AND i.tag > o.tag AND i.v <-> o.v < 0.5
								  WHERE o.id = 7 ORDER BY 1 - (o.v <-> i.v) DESC LIMIT 50'),
	('vector from a CTE', 'WITH o AS MATERIALIZED (SELECT v AS q FROM items WHERE id = 7)
						   SELECT id, title FROM items JOIN documents USING (tag), o ORDER BY v <-> q LIMIT 10'),
	('vector with a LIMIT', 'SELECT id FROM items, (SELECT v AS q FROM items WHERE tag = 7 ORDER BY id LIMIT 1) o
							 ORDER BY v <-> q LIMIT 10 OFFSET 10'),
	('volatile vector', 'SELECT id FROM items, (SELECT ARRAY[1, 0, 1, 0 * random()] AS q) o ORDER BY v <-> q LIMIT 10'),
	('vector for groups', 'SELECT i.tag FROM items i, items o WHERE o.id = 7 GROUP BY i.tag ORDER BY min(i.v <-> o.v) LIMIT 10')
	) q (name, query), pg_temp.check_shape(query) c;

-- These queries depend on other rows than the nearest, have no LIMIT, or hide the order from the scan.
SELECT name, c.*
FROM (VALUES
	('rank, no limit', 'SELECT * FROM (SELECT id, rank() OVER (ORDER BY @) AS r FROM items) s WHERE r <= 7'),
	('last ranks', 'SELECT id, row_number() OVER (ORDER BY @, id) AS r FROM items ORDER BY r DESC LIMIT 10'),
	('rank and total', 'SELECT id, rank() OVER (ORDER BY @) AS r, count(*) OVER () FROM items ORDER BY r LIMIT 10'),
	('number and total', 'SELECT row_number() OVER () > 0, count(*) OVER () FROM items ORDER BY @ LIMIT 10'),
	('by distance, counted', 'SELECT tag, count(*), @ AS d FROM items GROUP BY tag, d ORDER BY d LIMIT 10'),
	('rank in partitions', 'SELECT id, rank() OVER (PARTITION BY tag ORDER BY @) AS r FROM items ORDER BY r, id LIMIT 10'),
	('rank, sorted by id', 'SELECT id, rank() OVER (ORDER BY @) FROM items ORDER BY id LIMIT 10'),
	('by rank, then a set', 'SELECT id, rank() OVER (ORDER BY @) AS r, generate_series(1, 2) AS n FROM items
							 ORDER BY r, n DESC LIMIT 10'),
	('by row number, then a set', 'SELECT id, row_number() OVER (ORDER BY @) AS r, generate_series(1, 2) AS n FROM items
								   ORDER BY r, n DESC LIMIT 10'),
	('later rows', 'SELECT id, lag(id, -2000) OVER (ORDER BY @) FROM items LIMIT 10'),
	('rounded peers', 'SELECT count(*) OVER (ORDER BY floor(@ / 100)) FROM items LIMIT 10'),
	('distinct on, by id', 'SELECT DISTINCT ON (tag) tag, id FROM items ORDER BY tag, @ LIMIT 10'),
	('distinct on, first id', 'SELECT * FROM (SELECT DISTINCT ON (tag) tag, @ AS d FROM items ORDER BY tag, id) s
							   ORDER BY d LIMIT 10'),
	('distinct on, farthest', 'SELECT * FROM (SELECT DISTINCT ON (tag) tag, @ AS d FROM items ORDER BY tag, d DESC) s
							   ORDER BY d LIMIT 10'),
	('distinct on, no limit', 'SELECT * FROM (SELECT DISTINCT ON (tag) tag, @ AS d FROM items ORDER BY tag, d) s ORDER BY d'),
	('min and count', 'SELECT tag, count(*) FROM items GROUP BY tag ORDER BY min(@) LIMIT 10'),
	('min, filtered', 'SELECT tag FROM items GROUP BY tag ORDER BY min(@) FILTER (WHERE id % 2 = 0) LIMIT 10'),
	('min, distinct', 'SELECT tag FROM items GROUP BY tag ORDER BY 1 - min(DISTINCT @) DESC, tag LIMIT 10'),
	('min, ordered', 'SELECT tag FROM items GROUP BY tag ORDER BY 1 - min(@ ORDER BY id) DESC, tag LIMIT 10'),
	('min, having', 'SELECT tag FROM items GROUP BY tag HAVING max(@) < 3 ORDER BY min(@) LIMIT 10'),
	('min, rollup', 'SELECT tag FROM items GROUP BY ROLLUP (tag) ORDER BY min(@), tag LIMIT 10'),
	('min, one group', 'SELECT min(@) FROM items WHERE id % 2 = 0 GROUP BY id % 2 ORDER BY 1 LIMIT 10'),
	('max distance', 'SELECT tag FROM items GROUP BY tag ORDER BY max(@) LIMIT 10'),
	('distinct on, offset', 'SELECT * FROM (SELECT DISTINCT ON (tag) tag, @ AS d FROM items ORDER BY tag, d OFFSET 400) s
							 ORDER BY d LIMIT 10'),
	('offset 0', 'SELECT id FROM (SELECT * FROM items OFFSET 0) s ORDER BY @ LIMIT 10'),
	('security barrier', 'SELECT id FROM visible_items ORDER BY @ LIMIT 10'),
	('union, no limit', 'SELECT @ FROM items WHERE tag < 2 UNION ALL SELECT @ FROM items WHERE tag > 9 ORDER BY 1'),
	('union, nullable side',
	 'SELECT n FROM notes LEFT JOIN (SELECT * FROM items WHERE tag < 200 UNION ALL SELECT * FROM items WHERE tag > 300) s
	  USING (id) ORDER BY @, n LIMIT 10'),
	('union, key not in the output',
	 'SELECT id FROM (SELECT id, @ AS d FROM parts WHERE id < 2000 UNION ALL SELECT id, @ FROM parts WHERE id > 2500) s
	  ORDER BY 1 + d LIMIT 10'),
	('two vectors', 'SELECT i.id, o.id FROM items i, items o WHERE o.id IN (7, 8) ORDER BY i.v <-> o.v, 1 LIMIT 10'),
	('vector without a key', 'SELECT i.id FROM items i, items o WHERE o.id + 0 < 3 ORDER BY i.v <-> o.v, 1 LIMIT 10'),
	('no vector', 'SELECT i.id FROM items i, items o WHERE o.id = 0 ORDER BY i.v <-> o.v LIMIT 10')
	) q (name, query), pg_temp.check_shape(query) c;

-- The genetic optimizer builds each join many times.
SET geqo_threshold = 2;
SELECT * FROM pg_temp.check_shape('SELECT i.id, title FROM items i JOIN documents USING (tag), items o
								   WHERE o.id = 7 AND i.id <> o.id ORDER BY i.v <-> o.v LIMIT 10');
RESET geqo_threshold;

-- A group with only NULL or NaN distances is first in descending order.
CREATE INDEX items_cosine ON items USING hnsw_ps (v cosine_ops);
INSERT INTO items VALUES (-1, make_zeros(4), -1), (-2, make_zeros(4), 7), (-3, NULL, -3);
SELECT filter, bool_and(uses_index(query)) AS is_indexed,
	   bool_and((run_with_index('items', 'items_cosine', query)).result = pg_temp.fetch_exact_rows(query)) AS is_same
FROM unnest(ARRAY['true', 'v IS NOT NULL', 'id % 1000 <> 0 AND id + 0 <> -1', 'id > 0']) filter,
	 unnest(ARRAY['SELECT tag, 1 - min(@) FROM items WHERE %s GROUP BY tag ORDER BY 2 DESC, 1 LIMIT 5',
				  'SELECT tag, max(1 - @) FROM items WHERE %s GROUP BY tag ORDER BY 2 DESC, 1 LIMIT 5',
				  'SELECT * FROM (SELECT DISTINCT ON (tag) tag, 1 - @ AS score FROM items WHERE %s ORDER BY tag, @) s
				   ORDER BY score DESC, tag LIMIT 5']) shape,
	 replace(format(shape, filter), '@', $$(v <=> '{0.5,-1,0.25,1}')$$) query
GROUP BY 1 ORDER BY filter COLLATE "C";

-- The hooks work in the first query of a session, which loads the library.
CREATE TABLE chunks AS TABLE items;
CREATE INDEX ON chunks USING hnsw_ps (v);
ANALYZE chunks;
\c
EXPLAIN (COSTS OFF)
SELECT * FROM (SELECT DISTINCT ON (tag) tag, v <-> '{1,2,3,4}' AS d FROM chunks ORDER BY tag, d) s ORDER BY d LIMIT 10;
DROP TABLE chunks;
