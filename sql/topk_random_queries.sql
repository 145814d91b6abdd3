-- Seeded random queries, each compared with its result under enable_indexscan = off.  The results
-- may differ only in which rows an effective LIMIT selects from a sort by distance.
-- VSEARCH_QUERY_COUNT sets the number of queries, and VSEARCH_SEED the first seed.
\set query_count 1500
\set first_seed 1
\getenv query_count VSEARCH_QUERY_COUNT
\getenv first_seed VSEARCH_SEED

-- With these options and settings, an approximate scan of the whole index omits many rows.
SET vsearch.target_recall = 0.1;
CREATE TEMP TABLE source AS
SELECT id, id % 10 AS tag,
	   CASE WHEN id % 200 = 1 THEN make_zeros(32) WHEN id % 200 > 0 THEN make_gaussian(id % 580, 32) END AS v
FROM generate_series(1, 600) id;
CREATE TEMP TABLE by_hnsw AS TABLE source;
CREATE TEMP TABLE by_vamana AS TABLE source;
CREATE TEMP TABLE by_etar AS TABLE source;
CREATE TEMP TABLE by_linf AS TABLE source;
CREATE TEMP TABLE by_key AS TABLE source;
CREATE TEMP TABLE by_partition (LIKE source) PARTITION BY RANGE (tag);
CREATE TEMP TABLE partition_1 PARTITION OF by_partition FOR VALUES FROM (0) TO (8);
CREATE TEMP TABLE partition_2 PARTITION OF by_partition DEFAULT;
INSERT INTO by_partition TABLE source;
CREATE INDEX ON by_hnsw USING hnsw_ps (v l2_ops) WITH (m = 4);
CREATE INDEX ON by_vamana USING vamana_ps (v cosine_ops) WITH (m = 8);
CREATE INDEX ON by_etar USING etar_scan (v ip_ops) WITH (hmax = 2);
CREATE INDEX ON by_linf USING linf_subset (v) WITH (distortion = 4, segment_rows = 100);
CREATE INDEX ON by_partition USING hnsw_ps (v cosine_ops) WITH (m = 4);
CREATE INDEX ON by_key USING hnsw_ps (v cosine_ops, tag) WITH (m = 4, bits = 4);
CREATE INDEX ON by_hnsw (tag);
ALTER TABLE by_vamana ADD PRIMARY KEY (id);
ALTER TABLE by_partition ADD PRIMARY KEY (id, tag);
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE TEMP TABLE labels (id int PRIMARY KEY, label int);
INSERT INTO labels SELECT id, id % 75 FROM generate_series(1, 600) id;
ANALYZE by_hnsw, by_vamana, by_etar, by_linf, by_key, by_partition, labels;

CREATE FUNCTION pg_temp.choose_option(VARIADIC options text[]) RETURNS text VOLATILE
RETURN options[1 + floor(random() * cardinality(options))];

-- Returns a clause that selects every row or, if allows_offset, possibly all but the first three.
CREATE FUNCTION pg_temp.generate_noop_limit(allows_offset boolean) RETURNS text VOLATILE
RETURN pg_temp.choose_option('', '', 'LIMIT ALL', 'LIMIT NULL', 'LIMIT (SELECT NULL::int)', 'LIMIT $1',
							 'OFFSET 0', 'LIMIT 1000000',
							 CASE WHEN allows_offset THEN 'OFFSET 3' ELSE '' END,
							 CASE WHEN allows_offset THEN 'LIMIT $1 OFFSET 3' ELSE '' END);

-- Returns a sort by distance with the columns id, d and w.  @ stands for the sort key, and # for
-- the distance.  The window frames that permit approximation appear in expressions whose value does
-- not depend on the rows found.  For the same reason, the rows of a group have equal vectors.
CREATE FUNCTION pg_temp.generate_sort(OUT query text, OUT has_threshold boolean, OUT direction text)
LANGUAGE plpgsql AS $$
DECLARE
	source text[] := string_to_array(pg_temp.choose_option('by_hnsw <-> l2_distance',
		'by_vamana <=> cosine_distance', 'by_etar <#> negative_inner_product', 'by_linf <|> linf_distance',
		'by_partition <=> cosine_distance', 'by_key <=> cosine_distance'), ' ');
	vector text := format('%L::real[]', make_gaussian((random() * 1e6)::int, 32));
	origin text := pg_temp.choose_option('', '', '', '', '', '', format('(SELECT %s LIMIT 1) o (v)', vector),
										 '(SELECT v FROM source WHERE id = 77) o',
										 '(SELECT v FROM source WHERE id IN (77, 78)) o');
	distance text := format(pg_temp.choose_option('(i.v %1$s %3$s)', '(i.v %1$s %3$s)', 'vsearch_%2$s(%3$s, i.v)'),
							source[2], source[3], CASE origin WHEN '' THEN vector ELSE 'o.v' END);
	key text := pg_temp.choose_option('#', '#', '#', '#', '1 + #', 'round(#::numeric, 2)::float8',
									  '1 - #', '-#', '1 / (1000 + #)', 'least(#, 0.8)', 'greatest(0.3, 1 - #)');
	filter text := pg_temp.choose_option('true', 'true', 'true', 'i.tag = 3', 'i.id % 67 = 5', 'i.tag < 5',
		'# < 0.9', '# < 7', 'round(#::numeric, 1) <= 0.8', 'least(#, 2) < 0.8', '# > 1', 'i.id % 200 > 1', '($1::bigint IS NULL OR # < 0.5)',
		'i.id IN (SELECT id FROM labels WHERE label = 4)', 'i.tag IN (SELECT label FROM labels WHERE id < 4)',
		'(i.tag = 9 OR EXISTS (SELECT FROM labels WHERE label = i.tag AND labels.id < 3))',
		'NOT EXISTS (SELECT FROM labels WHERE labels.id = i.id AND label > 0)',
		'(SELECT label FROM labels WHERE labels.id = i.id) = 9', 'random() + i.id % 60 < 1');
	tables text := pg_temp.choose_option('% i', '% i', '% i', '% i', '% i', '% i JOIN labels l USING (id)',
		'% i JOIN labels l ON l.id = i.id AND label = 7', '% i LEFT JOIN labels l ON l.id = i.id + 300',
		'% i JOIN labels l ON l.id = i.tag AND label < 3',
		'labels l LEFT JOIN % i ON l.id = i.id', 'labels l FULL JOIN % i ON l.id = i.id',
		'% i, LATERAL (SELECT FROM labels WHERE labels.id = i.id AND label = 2 OFFSET 0) l',
		'(SELECT * FROM % WHERE tag < 5 UNION ALL SELECT * FROM % WHERE tag >= 5) i',
		'(SELECT * FROM % UNION ALL SELECT * FROM source WHERE false) i');
	extra text := pg_temp.choose_option('0', 'count(*) OVER ()', '0 * row_number() OVER ()',
		'count(*) OVER (ORDER BY @ ROWS UNBOUNDED PRECEDING) - row_number() OVER (ORDER BY @)',
		'(count(*) OVER (ORDER BY @) >= rank() OVER (ORDER BY @))::int',
		'count(*) OVER (ORDER BY i.tag)', 'count(*) OVER (PARTITION BY i.tag)',
		'count(*) OVER (ORDER BY @ GROUPS BETWEEN CURRENT ROW AND 900 FOLLOWING)',
		'count(*) OVER (ORDER BY @ RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)',
		'rank() OVER (ORDER BY # DESC)', '(1000 * cume_dist() OVER (ORDER BY @))::int',
		'generate_series(1, 2)', 'generate_series(1, (i.id % 70 = 3)::int)');
	shape text := pg_temp.choose_option(
		'SELECT i.id, %1$s AS d, 0 * row_number() OVER (ORDER BY @) AS w FROM %2$s',
		'SELECT i.id, %1$s AS d, 0::bigint AS w FROM %2$s ORDER BY rank() OVER (ORDER BY @)',
		'SELECT hashtext(i.v::text) AS id, %4$s(%1$s) AS d, 0::bigint AS w FROM %2$s GROUP BY 1 ORDER BY d%3$s',
		'SELECT hashtext(i.v::text) AS id, %4$s(%1$s) AS d, count(*) AS w FROM %2$s GROUP BY 1 ORDER BY d%3$s',
		'SELECT hashtext(i.v::text) AS id, ' || replace(key, '#', 'min(#)') || ' AS d, 0::bigint AS w FROM %2$s
		 GROUP BY 1 ORDER BY d%3$s',
		'SELECT * FROM (SELECT DISTINCT ON (1) hashtext(i.v::text) AS id, %1$s AS d, 0::bigint AS w FROM %2$s
						ORDER BY 1, #) s WHERE id %% 9 <> 0 ORDER BY d%3$s',
		'SELECT i.tag AS id, %1$s AS d, 0::bigint AS w FROM %2$s GROUP BY 1, 2 ORDER BY d%3$s',
		'SELECT i.id, %1$s AS d, count(*) AS w FROM %2$s GROUP BY i.id, i.tag, d ORDER BY @',
		'SELECT * FROM (SELECT DISTINCT ON (1) hashtext(i.v::text) AS id, %1$s AS d, 0::bigint AS w FROM %2$s
						ORDER BY 1, @) s ORDER BY d%3$s');
BEGIN
	direction := CASE WHEN key ~ '^(-|1 [-/]|greatest)' THEN pg_temp.choose_option(' DESC', ' DESC NULLS LAST') ELSE '' END;
	tables := format('%s%s WHERE %s', replace(tables, '%', source[1]), ', ' || nullif(origin, ''), filter);
	IF random() < 0.5 THEN
		extra := '0';
	END IF;
	IF random() < 0.35 THEN
		query := format(shape, key, tables, direction, CASE direction WHEN '' THEN 'min' ELSE 'max' END);
	ELSE
		query := format('SELECT %s i.id, %s AS d, (%s)::bigint AS w FROM %s ORDER BY %s@%s',
						CASE WHEN random() < 0.1 AND filter <> 'i.tag = 3' THEN 'DISTINCT' END, key, extra, tables,
						CASE WHEN filter = 'i.tag = 3' AND random() < 0.5 THEN 'i.tag, ' END,
						pg_temp.choose_option('', '', '', ', i.id'));
	END IF;
	query := replace(query, '@', key || direction);
	query := replace(query, '#', distance);
	has_threshold := filter ~ '^(#|round.*|least.*) <';
END $$;

-- Each wrapper encloses a query, written as %, in one that has the same columns.  row_order is
-- "input" if the rows keep the order of the input, "distance" if they are sorted by d again, "total"
-- if they have another total order, and otherwise "none".  ~ stands for the direction of the sort.
CREATE TEMP TABLE wrappers (number int GENERATED ALWAYS AS IDENTITY, row_order text, query text);
INSERT INTO wrappers (row_order, query) VALUES
	('input', 'SELECT * FROM (%) s'),
	('input', 'SELECT * FROM (%) s'),
	('input', 'SELECT id, d, w + 0 * row_number() OVER () AS w FROM (%) s'),
	('input', 'SELECT id, d, w + 1 AS w FROM (%) s'),
	('input', 'SELECT * FROM (%) s WHERE id % 50 + random() < 1'),
	('input', 'WITH c AS MATERIALIZED (%) SELECT * FROM c'),
	('input', 'WITH c AS NOT MATERIALIZED (%) SELECT * FROM c'),
	('none', 'SELECT id, d, count(*) OVER () AS w FROM (%) s'),
	('none', 'SELECT DISTINCT * FROM (%) s'),
	('none', 'SELECT s.* FROM (%) s JOIN labels USING (id) WHERE label < 2'),
	('none', 'SELECT l.id, d, w FROM labels l LEFT JOIN (%) s USING (id)'),
	('none', 'SELECT s.* FROM generate_series(1, 2) n, LATERAL (SELECT * FROM (%) s WHERE n > 0) s'),
	('none', 'SELECT id % 3 AS id, min(d) AS d, count(*) AS w FROM (%) s GROUP BY 1'),
	('none', 'SELECT count(*)::int AS id, max(d) AS d, sum(w)::bigint AS w FROM (%) s'),
	('none', 'SELECT id, 0::float8 AS d, 0::bigint AS w FROM labels
			  WHERE id NOT IN (SELECT coalesce(id, 0) FROM (%) s)'),
	('none', 'SELECT id, 0::float8 AS d, 0::bigint AS w FROM labels l
			  WHERE NOT EXISTS (SELECT FROM (%) s WHERE s.id = l.id)'),
	('none', 'SELECT cardinality(ARRAY(SELECT id FROM (%) s)) AS id, 0::float8 AS d, 0::bigint AS w'),
	('none', '(%) UNION ALL SELECT 0, 0, 0'),
	('none', '(%) UNION SELECT 0, 0, 0'),
	('none', '(%) INTERSECT ALL (%)'),
	('none', 'SELECT id, 0::float8 AS d, 0::bigint AS w FROM (SELECT id FROM labels EXCEPT SELECT id FROM (%) s) s'),
	('distance', 'SELECT * FROM (%) s ORDER BY d~'),
	('distance', 'SELECT s.* FROM (%) s JOIN labels USING (id) WHERE label < 2 ORDER BY d~'),
	('distance', 'SELECT * FROM (%) s ORDER BY 2 * d~'),
	('distance', '(%) UNION ALL (%) ORDER BY d~'),
	('total', 'SELECT * FROM (%) s ORDER BY id, d, w'),
	('total', 'SELECT * FROM (%) s ORDER BY w DESC, id DESC, d');

-- Returns the rows as text and their distances, directly, through a cursor or by a generic plan.
-- $1 is a parameter that is NULL.
CREATE FUNCTION pg_temp.fetch_rows(query text, mode text, OUT result text[], OUT distances float8[])
LANGUAGE plpgsql AS $$
DECLARE
	portal refcursor;
	r record;
BEGIN
	result := '{}';
	IF mode = 'prepared' THEN
		EXECUTE 'PREPARE generated (bigint) AS ' || query;
		OPEN portal FOR EXECUTE 'EXECUTE generated(NULL)';
	ELSIF mode = 'cursor' THEN
		OPEN portal FOR EXECUTE query USING NULL::bigint;
	ELSE
		EXECUTE 'WITH c AS MATERIALIZED (' || query || ')
				 SELECT coalesce(array_agg(c::text), ''{}''), array_agg(d) FROM c'
			INTO result, distances USING NULL::bigint;
		RETURN;
	END IF;
	LOOP
		FETCH portal INTO r;
		EXIT WHEN NOT FOUND;
		result := result || r::text;
		distances := distances || r.d;
	END LOOP;
	CLOSE portal;
	IF mode = 'prepared' THEN
		DEALLOCATE generated;
	END IF;
END $$;

CREATE FUNCTION pg_temp.fetch_exact_rows(query text) RETURNS text[]
SET enable_indexscan = off SET enable_seqscan = on SET enable_sort = on SET enable_hashjoin = on
RETURN (pg_temp.fetch_rows(query, 'direct')).result;

CREATE FUNCTION pg_temp.is_subset(subset text[], superset text[]) RETURNS boolean
RETURN NOT EXISTS (SELECT unnest(subset) EXCEPT ALL SELECT unnest(superset));

-- Checks the result of the query that seed generates.  violation is NULL if the result is valid.
CREATE FUNCTION pg_temp.check_query(seed int, OUT violation text, OUT has_limit boolean,
									OUT is_approximate boolean)
LANGUAGE plpgsql AS $$
DECLARE
	sort record;
	wrapper record;
	actual record;
	query text;
	row_order text := 'distance';
	limit_clause text;
	expected text[];
	mode text;
BEGIN
	PERFORM setseed(sample_uniform(seed, 0));
	sort := pg_temp.generate_sort();
	query := sort.query;
	FOR depth IN 1 .. pg_temp.choose_option('0', '0', '1', '1', '2', '3')::int LOOP
		-- Tied rows have no defined order, so an OFFSET needs a total order.  A distance threshold
		-- is approximate under any non-null LIMIT.
		limit_clause := pg_temp.generate_noop_limit(row_order = 'total' OR (depth = 1 AND query ~ ', i.id$'
																			AND query !~ 'series|labels l|77, 78'));
		IF sort.has_threshold AND limit_clause = 'LIMIT 1000000' THEN
			limit_clause := '';
		END IF;
		SELECT * INTO wrapper FROM wrappers ORDER BY random() LIMIT 1;
		query := replace(replace(wrapper.query, '~', sort.direction), '(%)', format('(%s %s)', query, limit_clause));
		row_order := CASE WHEN wrapper.row_order <> 'input' THEN wrapper.row_order
						  WHEN row_order = 'distance' AND limit_clause NOT LIKE '%OFFSET 3' THEN row_order
						  ELSE 'none' END;
	END LOOP;
	has_limit := random() < 0.6;
	limit_clause := CASE WHEN has_limit THEN pg_temp.choose_option('LIMIT 1', 'LIMIT 8', 'LIMIT 10',
		'LIMIT 5 OFFSET 4', 'LIMIT 4 OFFSET 8', 'LIMIT (SELECT 9)', 'LIMIT 60', 'LIMIT 590') ELSE pg_temp.generate_noop_limit(false) END;
	has_limit := has_limit OR limit_clause = 'LIMIT 1000000';
	mode := pg_temp.choose_option('direct', 'cursor', 'prepared');
	PERFORM set_config('vsearch.filter_strategy',
					   pg_temp.choose_option('auto', 'auto', 'search', 'search', 'prefilter', 'off'), true);
	PERFORM set_config(name, (random() < 0.3)::text, true)
	FROM unnest('{enable_seqscan, enable_sort, enable_hashjoin}'::text[]) name;

	actual := pg_temp.fetch_rows(query || ' ' || limit_clause, mode);
	expected := pg_temp.fetch_exact_rows(query || ' ' || limit_clause);
	is_approximate := NOT pg_temp.is_subset(expected, actual.result);
	violation := CASE
		WHEN NOT is_approximate AND cardinality(actual.result) = cardinality(expected) THEN NULL
		WHEN NOT has_limit OR row_order = 'total' THEN 'different rows'
		WHEN cardinality(actual.result) <> cardinality(expected)
			 AND NOT (sort.has_threshold AND row_order = 'distance') THEN 'different row count'
		WHEN NOT pg_temp.is_subset(actual.result, pg_temp.fetch_exact_rows(query)) THEN 'invalid row' END;
	IF row_order = 'distance' AND array_remove(actual.distances, NULL) <>
		ARRAY(SELECT d FROM unnest(actual.distances) d WHERE d IS NOT NULL
			  ORDER BY CASE WHEN sort.direction <> '' THEN d END DESC, d) THEN
		violation := 'out of order';
	END IF;
	violation := violation || format(' (%s): %s %s', mode, query, limit_clause);
END $$;

SET plan_cache_mode = force_generic_plan;
CREATE TEMP TABLE results AS
SELECT seed, c.* FROM generate_series(:first_seed, :first_seed + :query_count - 1) seed, pg_temp.check_query(seed) c;
SELECT seed, violation FROM results WHERE violation IS NOT NULL ORDER BY seed LIMIT 10;

-- The comparison would be vacuous if no scan were approximate.
SELECT count(*) = :query_count AS all_ran, count(violation) AS violation_count,
	   avg(is_approximate::int) FILTER (WHERE has_limit) > 0.04 AS are_limits_approximate
FROM results;
