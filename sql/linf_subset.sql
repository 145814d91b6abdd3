-- linf_subset and <|>: known results, and properties checked by brute force.

SET client_min_messages = warning;

--
-- The operator
--

SELECT a, b, a <|> b AS linf, pg_typeof(a <|> b)
FROM (VALUES ('{3,4}'::real[], '{3,4}'::real[]), ('{3,4}', '{-3,-4}'), ('{1,9,2}', '{3,2,1}'),
			 ('{-2}', '{5}'), ('{-0}', '{0}'), ('{{1,2}}', '[0:1]={4,3}'), ('{1,2}', NULL)) p (a, b);

-- The result is bit-exact over the whole float4 range, and on both sides of every SIMD width.
SELECT count(*) AS pair_count, bool_and(a <|> b = exact AND b <|> a = exact) AS exact
FROM (VALUES (1::float8, 0::float8), (1e20, 0), (1e-25, 0), (5e37, 0), (1e-40, 0),
			 (1, 1e6), (1e31, 3e38)) s (scale, shift),
	 unnest('{1,2,3,4,7,8,9,15,16,17,31,32,33,63,64,65,1000}'::int[]) dims,
	 make_gaussian(1, dims, scale, shift) a, make_gaussian(2, dims, scale, shift) b,
	 LATERAL (SELECT max(abs(x - y)) AS exact FROM unnest(a::float8[], b::float8[]) u (x, y)) e;
SELECT x, ARRAY[x] <|> ARRAY[-x] = 2 * x::float8 AS exact FROM unnest('{3.4028235e38, 1e-45}'::real[]) x;

CREATE FUNCTION pg_temp.check_each_type() RETURNS TABLE (type text, "left" float8, "right" float8,
														 bound float8)
LANGUAGE plpgsql AS $$
BEGIN
	FOREACH type IN ARRAY '{real, float8, numeric, smallint, int, bigint, NULL}'::text[] LOOP
		EXECUTE format('SELECT %1$s <|> v, v <|> %1$s, distance_lower_bound
						FROM items, vsearch_linf_nearest(''idx'', %1$s)',
					   concat('''{1,-2,3}''', '::' || type || '[]'))
			INTO "left", "right", bound;
		RETURN NEXT;
	END LOOP;
END $$;
CALL create_items(0, 'make_zeros(3)');
CREATE INDEX idx ON items USING linf_subset (v);
INSERT INTO items VALUES (1, '{0.5,4.25,3}');
SELECT * FROM pg_temp.check_each_type();

--
-- Known results
--

CREATE PROCEDURE pg_temp.recreate_index(options text) LANGUAGE plpgsql AS $$
BEGIN
	DROP INDEX IF EXISTS idx;
	EXECUTE format('CREATE INDEX idx ON items USING linf_subset (v) WITH (%s)', options);
END $$;

CREATE FUNCTION pg_temp.build_subset(options text) RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
	CALL pg_temp.recreate_index(options);
	RETURN vsearch_linf_coordinates(to_regclass('idx'));
END $$;

-- Inserts a row for each vertex.  Its coordinate for edge (a, b) is its graph distance from a when
-- that edge is removed.
CREATE TEMP TABLE edges (a int, b int);
CREATE PROCEDURE pg_temp.embed_graph() LANGUAGE sql AS $$
	DELETE FROM items;
	WITH RECURSIVE sorted AS (SELECT least(a, b) AS a, greatest(a, b) AS b FROM edges),
	reached (a, b, vertex, path_length) AS (
		SELECT a, b, a, 0 FROM sorted
		UNION
		SELECT r.a, r.b, e.a + e.b - vertex, path_length + 1
		FROM reached r JOIN sorted e ON vertex IN (e.a, e.b) AND (e.a, e.b) <> (r.a, r.b)
		WHERE path_length < 6)
	INSERT INTO items SELECT vertex, array_agg(path_length ORDER BY a, b)
	FROM (SELECT a, b, vertex, min(path_length) AS path_length FROM reached GROUP BY 1, 2, 3) s
	GROUP BY vertex ORDER BY vertex
$$;

-- The Petersen graph needs all 15 coordinates below distortion 4, and 3 at distortion 4.
DROP INDEX idx;
INSERT INTO edges SELECT e.* FROM generate_series(0, 4) i,
	LATERAL (VALUES (i, (i + 1) % 5), (i, i + 5), (5 + i, 5 + (i + 2) % 5)) e;
CALL pg_temp.embed_graph();
SELECT distortion, cardinality(pg_temp.build_subset('distortion = ' || distortion))
FROM unnest('{1, 3, 3.999, 4}'::numeric[]) distortion;

-- The Heawood graph needs all 21 coordinates below distortion 5, and 5 at distortion 5.
DROP INDEX idx;
TRUNCATE edges;
INSERT INTO edges SELECT i, (i + 1) % 14 FROM generate_series(0, 13) i
	UNION ALL SELECT i, (i + 5) % 14 FROM generate_series(0, 13, 2) i;
CALL pg_temp.embed_graph();
SELECT distortion, cardinality(pg_temp.build_subset('distortion = ' || distortion))
FROM unnest('{1, 4, 4.999, 5}'::numeric[]) distortion;

-- Indexes the rows of a matrix, and searches for the origin.
CREATE FUNCTION pg_temp.search_matrix(matrix real[], options text, method text, OUT subset int[],
									  OUT result_id int, OUT ratio float8, OUT reported_guarantee float8,
									  OUT read_count bigint)
LANGUAGE plpgsql AS $$
DECLARE
	origin real[] := make_zeros(array_length(matrix, 2));
BEGIN
	TRUNCATE items;
	INSERT INTO items SELECT i, matrix[i:i] FROM generate_subscripts(matrix, 1) i;
	subset := pg_temp.build_subset(options);
	SELECT id, (v <|> origin) / (SELECT min(v <|> origin) FROM items), guarantee, coordinates_read
	INTO STRICT result_id, ratio, reported_guarantee, read_count
	FROM vsearch_linf_nearest(to_regclass('idx'), origin, method) JOIN items ON ctid = row_ctid;
END $$;

-- The guarantees are tight: the first row is returned, at ratios 2 * distortion + 1, 3 and 5.
SELECT distortion, s.* FROM unnest('{1, 1.5, 2, 3}'::real[]) distortion,
	pg_temp.search_matrix(ARRAY[[-1, 2 * distortion + 1], [1, 1], [100, 0]]::real[],
						  'distortion = ' || distortion, 'subset') s;
SELECT result_id, ratio, reported_guarantee, read_count
FROM pg_temp.search_matrix('{{-1,3}, {1,1}}', 'branching = 2', 'tree');
SELECT result_id, ratio, reported_guarantee, read_count
FROM pg_temp.search_matrix('{{1,-3,5}, {1,-3,5}, {-1,3,3}, {1,1,1}}', 'branching = 2', 'tree');

-- Both differences overflow float4, and only the second is within the distortion.
SELECT subset FROM pg_temp.search_matrix('{{1.8e38,3.4e38}, {-1.8e38,-3.4e38}}', 'distortion = 1.5', 'subset');

--
-- Properties
--

CREATE FUNCTION pg_temp.make_random_walk(seed int, dims int) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT sum(sample_uniform(seed, n) - 0.5) OVER (ORDER BY n) FROM generate_series(1, dims) n);

CREATE FUNCTION pg_temp.project_vector(v real[], subset int[]) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT v[j] FROM unnest(subset) j);

-- Returns the maximum factor by which subset reduces the distance between two rows of one segment.
CREATE FUNCTION pg_temp.compute_distortion(subset int[], segment_rows int = 1000) RETURNS float8
LANGUAGE plpgsql AS $$
BEGIN
	RETURN (WITH rows AS MATERIALIZED (
				SELECT id, v, pg_temp.project_vector(v, subset) AS projection
				FROM items WHERE v IS NOT NULL)
			SELECT max((x.v <|> y.v) / (x.projection <|> y.projection)) FROM rows x, rows y
			WHERE x.id < y.id AND (x.id - 1) / segment_rows = (y.id - 1) / segment_rows);
END $$;

-- The distortion bound holds for all pairs, and the subset is small enough that some pair is near
-- the bound.  The exception is a pair whose difference overflows, which always gets its witness.
CREATE FUNCTION pg_temp.check_distortions(vector text)
RETURNS TABLE (max_distortion float8, is_within_bound boolean, is_near_bound boolean) LANGUAGE plpgsql AS $$
DECLARE
	actual float8;
BEGIN
	CALL create_items(90, vector, query_count => 0);
	FOREACH max_distortion IN ARRAY '{1, 1.5, 2.5}'::float8[] LOOP
		actual := pg_temp.compute_distortion(pg_temp.build_subset('distortion = ' || max_distortion));
		SELECT actual <= max_distortion, actual > 0.8 * max_distortion INTO is_within_bound, is_near_bound;
		RETURN NEXT;
	END LOOP;
END $$;
SELECT vector, d.*
FROM unnest(ARRAY['pg_temp.make_random_walk(i, 150)', 'make_gaussian(i, 150)', 'make_gaussian(i, 150, 1, 1e6)',
				  'make_gaussian(i, 150, 1e-30)', 'make_gaussian(i, 150, 7e37)']) vector,
	 pg_temp.check_distortions(vector) d;

-- Returns, for each method, whether every query gets a visible row within its lower bound and its
-- guarantee, whether any result is not the nearest row, and whether index scans return the same
-- distances as a sequential scan.
CREATE FUNCTION pg_temp.verify_index()
RETURNS TABLE (method text, guarantees float8[], meets_guarantee boolean, is_approximate boolean,
			   are_scans_exact boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
BEGIN
	SELECT bool_and(is_indexed AND is_same) INTO are_scans_exact
	FROM unnest('{1, 10, 10000}'::int[]) k, compare_plans(to_regclass('items'), format(
		'SELECT ARRAY(SELECT v <-> q FROM items ORDER BY 1 LIMIT %s) FROM queries LIMIT %s',
		k, 400 / k + 1));
	RETURN QUERY
	SELECT m, array_agg(DISTINCT guarantee),
		   bool_and(coalesce(actual BETWEEN distance_lower_bound AND guarantee * min_distance, false)),
		   bool_or(actual > min_distance), are_scans_exact
	FROM unnest('{subset, tree}'::text[]) m CROSS JOIN queries
	LEFT JOIN vsearch_linf_nearest(to_regclass('idx'), q, m) ON true,
	LATERAL (SELECT min(v <|> q) FILTER (WHERE ctid = row_ctid) AS actual, min(v <|> q) AS min_distance
			 FROM items) d
	GROUP BY m ORDER BY m;
END $$;

-- Half the queries are so near a row that no other row is within the guarantee.
CALL create_items(243, 'pg_temp.make_random_walk(i, 40)',
				  'CASE i % 2 WHEN 0 THEN pg_temp.make_random_walk(i, 40)
				   ELSE add_noise(pg_temp.make_random_walk(i % 1000 * 7, 40), i, 0.01) END', 100);

-- One segment, with trees of height 1, 5 and 8, and then five segments.
CALL pg_temp.recreate_index('distortion = 1, branching = 243');
SELECT * FROM pg_temp.verify_index();
CALL pg_temp.recreate_index('distortion = 2, branching = 3');
SELECT * FROM pg_temp.verify_index();
CALL pg_temp.recreate_index('distortion = 3, branching = 2');
SELECT * FROM pg_temp.verify_index();
CALL pg_temp.recreate_index('distortion = 3, branching = 4, segment_rows = 60');
SELECT * FROM pg_temp.verify_index();

-- Rows are deleted and vacuumed, and their slots are reused by rows that have no subset.
CALL pg_temp.recreate_index('distortion = 2, branching = 3');
DELETE FROM items WHERE id % 3 = 0;
SELECT * FROM pg_temp.verify_index();
VACUUM items;
SELECT * FROM pg_temp.verify_index();
BEGIN;
UPDATE items SET tag = 1 WHERE id % 7 = 0;
SELECT pg_stat_get_xact_tuples_hot_updated('items'::regclass) > 20 AS has_hot_updates;
SELECT * FROM pg_temp.verify_index();
COMMIT;
BEGIN;
INSERT INTO items SELECT 0, q FROM queries;
DELETE FROM items WHERE id % 2 = 1;
SELECT * FROM pg_temp.verify_index();
ROLLBACK;
CALL add_items(244, 800, 'CASE WHEN i % 50 > 0 THEN pg_temp.make_random_walk(i, 40) END');
SELECT * FROM pg_temp.verify_index();

-- ANALYZE builds one segment from the old and the new rows, some of which are uncommitted.
BEGIN;
CALL add_items(801, 820, 'pg_temp.make_random_walk(i, 40)');
ANALYZE items;
SELECT pg_temp.compute_distortion(vsearch_linf_coordinates('idx')) <= 2 AS is_within_bound;
ROLLBACK;
SELECT * FROM pg_temp.verify_index();
SELECT * FROM count_entries('items');

-- A segment with mostly dead rows is rebuilt, with a tree of lower height.
DELETE FROM items WHERE id > 40;
VACUUM items;
SELECT vsearch_calibrate('idx');
SELECT * FROM pg_temp.verify_index();

-- An index with no visible vector, and one in which all vectors are equal.
DELETE FROM items WHERE id > 0;
INSERT INTO items VALUES (1, NULL);
SELECT * FROM vsearch_linf_nearest('idx', make_zeros(40));
CALL add_items(2, 9, 'make_zeros(40)');
SELECT pg_temp.build_subset('branching = 2');
SELECT * FROM pg_temp.verify_index();

-- Each partition has its own segments.
CALL create_items(0, 'pg_temp.make_random_walk(i, 40)');
DROP TABLE items;
CREATE TEMP TABLE items (id int, v real[]) PARTITION BY RANGE (id);
CREATE TEMP TABLE items_1 PARTITION OF items FOR VALUES FROM (1) TO (100);
CREATE TEMP TABLE items_2 PARTITION OF items FOR VALUES FROM (100) TO (200);
CREATE TEMP TABLE items_3 PARTITION OF items DEFAULT;
CALL add_items(1, 199, 'pg_temp.make_random_walk(i, 40)');
CALL pg_temp.recreate_index('distortion = 1');
SELECT count(*) AS result_count,
	   bool_and(distance_lower_bound IN (SELECT v <|> q FROM items WHERE ctid = row_ctid)) AS is_exact_distance,
	   bool_and(distance_lower_bound <= guarantee * (SELECT min(v <|> q) FROM items)) AS meets_guarantee
FROM queries, vsearch_linf_nearest('idx', q);

--
-- Vectors that are stored as min/max sketches, and read from the table in slices
--

CALL create_items(0, 'pg_temp.make_random_walk(i, 9000)', query_count => 8);
ALTER TABLE items ALTER v SET STORAGE EXTERNAL;
CALL add_items(1, 40, 'pg_temp.make_random_walk(i, 9000)');
CALL pg_temp.recreate_index('distortion = 3, branching = 8, segment_rows = 25');
CALL add_items(41, 60, 'pg_temp.make_random_walk(i, 9000)');
SELECT method, meets_guarantee, are_scans_exact FROM pg_temp.verify_index();

-- Each row differs from the query at changed_index only, and changed_value is between the minimum
-- and the maximum of its block, so all sketches are equal.
CREATE FUNCTION pg_temp.make_spikes(changed_index int = 0, changed_value real = 0) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT CASE WHEN j = changed_index THEN changed_value WHEN j % 10 = 4 THEN 100 WHEN j % 10 = 5 THEN -100
					ELSE 0 END FROM generate_series(1, 10000) j);
CALL create_items(0, 'make_zeros(1)', query_count => 0);
ALTER TABLE items ALTER v SET STORAGE EXTERNAL;
CREATE INDEX idx ON items USING linf_subset (v);

-- The first row is read completely, and the others for one, two and three slices of 4,096 coordinates.
INSERT INTO items SELECT id, pg_temp.make_spikes(changed_index, id)
FROM unnest('{1, 4096, 4097, 10000}'::int[]) WITH ORDINALITY p (changed_index, id);
SELECT distance_lower_bound, guarantee, coordinates_read = 4 * 504 + 10000 + 4096 + 8192 + 10000 AS reads_slices
FROM vsearch_linf_nearest('idx', pg_temp.make_spikes());

-- Longer array headers (two dimensions, a null bitmap), and compressed values, which cannot be sliced.
INSERT INTO items VALUES (6, ARRAY[pg_temp.make_spikes(1, 6)]), (5, ARRAY[pg_temp.make_spikes(10000, 5)]),
	(8, (pg_temp.make_spikes(1, 8) || NULL::real)[:10000]), (7, (pg_temp.make_spikes(8193, 7) || NULL::real)[:10000]);
ALTER TABLE items ALTER v SET STORAGE EXTENDED;
INSERT INTO items VALUES (9, pg_temp.make_spikes(8192, 9)), (0, pg_temp.make_spikes());
SET enable_seqscan = off;
SELECT k, ARRAY(SELECT id FROM items ORDER BY v <|> pg_temp.make_spikes() LIMIT k) FROM unnest('{1, 3, 10}'::int[]) k;

-- A filter makes the scan resume rows whose distance computation it had stopped early.
SELECT id FROM items WHERE id % 2 = 1 AND id > 1 ORDER BY v <|> pg_temp.make_spikes() LIMIT 3;
RESET enable_seqscan;

--
-- target_recall below 1
--

-- Rows form groups of three near-duplicates, and all have the same sketch.  So three neighbors are
-- proved early, and the lower bounds of the other rows are loose.  A quarter of the queries are
-- near no row.
CREATE FUNCTION pg_temp.make_noisy_vector(group_id int, seed int) RETURNS real[] IMMUTABLE
RETURN ARRAY(SELECT CASE j % 5 WHEN 0 THEN 9 WHEN 1 THEN -9
					ELSE sample_uniform(group_id, j) + sample_uniform(-seed, j) / 100 END
					FROM generate_series(1, 630) j);
CALL create_items(180, 'pg_temp.make_noisy_vector(i % 60, i)', 'pg_temp.make_noisy_vector(i * 4 % 80, i)', 20);

-- A partial index on the rows of a segment chooses the same subset as the segment.
CREATE TEMP TABLE subsets (segment int, subset int[]);
DO $$
BEGIN
	FOR s IN 0..2 LOOP
		EXECUTE format('CREATE INDEX partial_idx ON items USING linf_subset (v) WITH (distortion = 3)
						WHERE (id - 1) / 60 = %s', s);
		INSERT INTO subsets VALUES (s, vsearch_linf_coordinates(to_regclass('partial_idx')));
		DROP INDEX partial_idx;
	END LOOP;
END $$;
CALL pg_temp.recreate_index('distortion = 3, segment_rows = 60, target_recall = 0.25');
DELETE FROM items WHERE id % 5 = 0;

-- The first three of ten rows are exact.  No other row is farther than the row of the same rank
-- among the ten nearest projections of each segment, which implies the guarantee.
SET enable_seqscan = off;
WITH projected AS MATERIALIZED (
	SELECT segment, v, pg_temp.project_vector(v, subset) AS projection
	FROM items JOIN subsets ON segment = (id - 1) / 60)
SELECT bool_and(cardinality(actual) = 10 AND actual = ARRAY(SELECT unnest(actual) ORDER BY 1)) AS is_ordered,
	   bool_and(actual[:3] = exact[:3]) AS is_prefix_exact, bool_or(actual <> exact) AS is_approximate,
	   bool_and((SELECT bool_and(g <= f AND g <= 7 * e) FROM unnest(actual, per_segment, exact) u (g, f,
		   e))) AS meets_guarantee
FROM queries, LATERAL (
	SELECT ARRAY(SELECT v <|> q FROM items ORDER BY 1 LIMIT 10) AS actual,
		   ARRAY(SELECT v <|> q FROM projected ORDER BY 1 LIMIT 10) AS exact,
		   ARRAY(SELECT d FROM (SELECT segment,
			   pg_temp.project_vector(q, subset) AS query_projection FROM subsets OFFSET 0) s,
					 LATERAL (SELECT v <|> q AS d FROM projected p WHERE p.segment = s.segment
							  ORDER BY projection <|> query_projection LIMIT 10) nearest
				 ORDER BY 1 LIMIT 10) AS per_segment
	OFFSET 0) a;
RESET enable_seqscan;

-- After the first LIMIT rows, a filtered scan also returns the rows that were deferred.
SELECT check_indexes('items', recall => 0.25), check_indexes('items', recall => 0.5, filter => 'id % 7 = 0');
SET vsearch.target_recall = 1;
SELECT (measure_recall(i, 10)).recall FROM get_indexes('items') i;
RESET vsearch.target_recall;

--
-- Memory, maintenance and advice
--

-- 1 MB holds the pairs of 209 rows, and transposed blocks of 256 of their coordinates.
CALL create_items(450, 'pg_temp.make_random_walk(i, 600)', query_count => 10);
SELECT pg_temp.build_subset('segment_rows = 1000') AS full_subset,
	   pg_temp.build_subset('segment_rows = 209') AS subset_of_209 \gset
SET maintenance_work_mem = '1MB';
SELECT subset = :'subset_of_209' AS is_same, subset = :'full_subset' AS is_single_segment,
	   pg_temp.compute_distortion(subset, 209) <= 1.5 AS is_within_bound
FROM pg_temp.build_subset('branching = 15') subset;
RESET maintenance_work_mem;
SELECT method, guarantees, meets_guarantee, are_scans_exact FROM pg_temp.verify_index();

-- An index that is created empty is exact immediately, and after ANALYZE it has the same subset as
-- a new build.
\set status_query 'SELECT operator, dimensions, target_recall, ef_search, advice FROM vsearch_indexes WHERE index = ''idx''::regclass'
CREATE TEMP TABLE saved_items AS TABLE items;
TRUNCATE items;
CALL pg_temp.recreate_index('branching = 450');
ANALYZE items;
:status_query;
SELECT vsearch_linf_coordinates('idx'), (SELECT count(*) FROM vsearch_linf_nearest('idx', make_zeros(3)));
INSERT INTO items TABLE saved_items;
:status_query;
SELECT * FROM pg_temp.verify_index();
ANALYZE items;
:status_query;
SELECT vsearch_linf_coordinates('idx') = :'full_subset' AS is_same,
	   coordinates_read = 450 * cardinality(:'full_subset'::int[]) AS reads_only_the_subset
FROM vsearch_linf_nearest('idx', make_zeros(600));
SELECT method, guarantees, meets_guarantee, are_scans_exact FROM pg_temp.verify_index();

-- Without new rows, ANALYZE does not extend the index.
SELECT pg_relation_size('idx') AS size \gset
ANALYZE items;
SELECT pg_relation_size('idx') = :size AS is_same_size;

CALL create_items(250, 'make_gaussian(i, 2000)', query_count => 0);
CREATE INDEX idx ON items USING linf_subset (v);
SELECT regexp_replace(advice, '\d+', 'N') AS advice FROM vsearch_indexes WHERE index = 'idx'::regclass;

--
-- Options, limits and errors
--

CALL create_items(5, 'make_gaussian(i, 3)');
SELECT option, try_statement(format('CREATE INDEX ON items USING linf_subset (v) WITH (%s)', option))
FROM unnest(ARRAY['distortion = 0.99', 'distortion = 1000', 'distortion = 1001', 'segment_rows = 1',
				  'segment_rows = 2', 'segment_rows = 16128', 'segment_rows = 16129', 'branching = -1',
				  'branching = 1', 'branching = 16128', 'branching = 16129', 'target_recall = 1.1',
				  'ef_search = 10']) option;

CREATE INDEX idx ON items USING linf_subset (v);
CREATE INDEX graph_idx ON items USING hnsw_ps (v);
SELECT statement, try_statement(statement)
FROM unnest(ARRAY['ALTER INDEX idx SET (branching = 1)',
				  'CREATE INDEX ON items USING linf_subset (v l2_ops)',
				  'CREATE INDEX ON items USING etar_scan (v linf_ops)',
				  $$SELECT vsearch_linf_nearest('idx', make_zeros(3), 'tree')$$,
				  $$SELECT vsearch_linf_nearest('idx', make_zeros(3), 'forest')$$,
				  $$SELECT vsearch_linf_nearest('idx', make_zeros(4))$$,
				  $$SELECT vsearch_linf_nearest('idx', '{1,NaN,3}')$$,
				  $$SELECT vsearch_linf_nearest('idx', 1)$$,
				  $$SELECT vsearch_linf_nearest('graph_idx', make_zeros(3))$$,
				  $$SELECT vsearch_linf_coordinates('graph_idx')$$,
				  $$SELECT vsearch_linf_coordinates('items')$$,
				  $$SELECT vsearch_scaling('idx')$$]) statement;

-- Both functions reveal information about all rows, so the caller must be allowed to read all rows.
CREATE ROLE regress_linf;
CREATE FUNCTION pg_temp.try_as_unprivileged() RETURNS SETOF text LANGUAGE sql SET role = regress_linf AS $$
	SELECT try_statement($q$SELECT vsearch_linf_coordinates('idx')$q$)
	UNION ALL SELECT try_statement($q$SELECT vsearch_linf_nearest('idx', make_zeros(3))$q$)
$$;
SELECT pg_temp.try_as_unprivileged();
GRANT SELECT ON items TO regress_linf;
SELECT pg_temp.try_as_unprivileged();
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
SELECT pg_temp.try_as_unprivileged();
DROP TABLE items;
DROP ROLE regress_linf;

-- An expression index avoids storing these long vectors in the table.
CREATE TEMP TABLE long_vectors (dims int, last real);
CREATE INDEX idx ON long_vectors USING linf_subset ((make_zeros(dims - 1) || last));
SELECT try_statement('INSERT INTO long_vectors VALUES (10000001, 1)');
INSERT INTO long_vectors VALUES (10000000, 7);
SELECT distance_lower_bound, guarantee FROM vsearch_linf_nearest('idx', make_zeros(10000000));
TRUNCATE long_vectors;
INSERT INTO long_vectors VALUES (1000000, 7);
ANALYZE long_vectors;
SELECT vsearch_linf_coordinates('idx'), row_ctid, distance_lower_bound, guarantee, coordinates_read
FROM vsearch_linf_nearest('idx', make_zeros(1000000));
INSERT INTO long_vectors VALUES (1000000, 2);
ANALYZE long_vectors;
SELECT vsearch_linf_coordinates('idx'), row_ctid, distance_lower_bound, guarantee, coordinates_read
FROM vsearch_linf_nearest('idx', make_zeros(1000000));
SET enable_seqscan = off;
SELECT last FROM long_vectors ORDER BY (make_zeros(dims - 1) || last) <|> make_zeros(1000000) LIMIT 2;
