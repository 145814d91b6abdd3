-- vsearch_scaling_report: its values, its advice, and its two formats.

CALL create_items(2000, 'make_gaussian(i, 16)', query_count => 200);
CREATE INDEX idx ON items USING hnsw_ps (v) WITH (m = 6, ef_construction = 16);

CREATE FUNCTION pg_temp.get_max_line_length(report text) RETURNS int
RETURN (SELECT max(length(line)) FROM string_to_table(report, E'\n') line);
CREATE FUNCTION pg_temp.unwrap_lines(report text) RETURNS text RETURN regexp_replace(report, '\s+', ' ', 'g');
CREATE FUNCTION pg_temp.extract_advice(report text) RETURNS text
RETURN pg_temp.unwrap_lines(substring(report FROM 'What to run\n-+\n(.*)'));
CREATE FUNCTION pg_temp.extract_statement(report text) RETURNS text RETURN substring(report FROM '^.*\n\n(.*)$');

-- The limit is 78 characters, because psql adds one on each side.
SELECT vsearch_scaling_report('idx', queries => 'queries') AS report \gset
SELECT pg_temp.get_max_line_length(:'report') <= 78 AS fits_80_columns,
	   :'report' !~* '\m(nan|inf|infinity)\M' AS is_finite;
SELECT heading[1] FROM regexp_matches(:'report', '^(.*)\n[-=]+$', 'gn') heading;
SELECT (string_to_array(:'report', E'\n'))[3] AS index_description;

-- The report contains the values that the other functions return.
CREATE TEMP VIEW expected_phrases AS
SELECT 'recall' AS name, format('Recall@10 is %s (95%% interval %s to %s)', round(recall::numeric, 3),
								round(recall_low::numeric, 3), round(recall_high::numeric, 3)) AS phrase
FROM vsearch_recall('idx', queries => 'queries')
UNION ALL
SELECT 'power law', format('c = %s (%s to %s)', round(c::numeric, 2), round(c_low::numeric, 2),
						   round(c_high::numeric, 2))
FROM vsearch_scaling_fit('idx', '{0.95}', queries => 'queries')
UNION ALL
SELECT 'size ' || n_rows,
	   concat_ws(' ', to_char(n_rows, 'FM999,999'), round(lid::numeric, 1), round(ef_search::numeric, 1),
				 to_char(distance_computations, 'FM999,999'), round(nodes_read))
FROM vsearch_scaling('idx', '{0.95}', queries => 'queries')
UNION ALL
SELECT 'forecast ' || n_rows,
	   concat_ws(' ', to_char(n_rows, 'FM999,999'), ef_search, ef_low, 'to', ef_high,
				 to_char(distance_computations, 'FM999,999'))
FROM unnest('{2000, 20000, 200000}'::int[]) n, vsearch_recommend_ef('idx', n_rows => n, queries => 'queries');
SELECT name, strpos(pg_temp.unwrap_lines(:'report'), phrase) > 0 AS is_reported FROM expected_phrases;
DROP VIEW expected_phrases;
SELECT n, pg_temp.unwrap_lines(:'report') ~ (pg_size_pretty(n * pg_relation_size('idx')) || ' \d+\.\d\d ms') AS has_size_and_time
FROM unnest('{1, 10, 100}'::int[]) n;

-- The report claims a power law only if that fits at least as well as a logarithm.
SET client_min_messages = warning;
SELECT bool_and((pg_temp.unwrap_lines(report) ~ 'follows the power law') = (r2 >= r2_logarithmic)) AS is_consistent,
	   count(DISTINCT r2 >= r2_logarithmic) AS outcome_count
FROM unnest('{0.5, 0.7, 0.9, 0.97}'::float8[]) r, generate_series(1, 2) s,
	 vsearch_scaling_fit('idx', ARRAY[r], max_rows => 800, queries => 'queries', seed => s),
	 vsearch_scaling_report('idx', target_recall => r, max_rows => 800, queries => 'queries', seed => s) report;
RESET client_min_messages;

-- Live recall is that of vsearch_stat_indexes.
SELECT pg_temp.unwrap_lines(:'report') ~ 'Live recall is unknown' AS is_unknown;
SET enable_seqscan = off;
SELECT count(*) FROM (TABLE queries LIMIT 5) q, LATERAL (SELECT FROM items ORDER BY v <-> q LIMIT 10) s;
RESET enable_seqscan;
SELECT pg_temp.unwrap_lines(vsearch_scaling_report('idx', max_rows => 800)) ~
	   format('Live recall is %s .* over the 5 queries', round(recall::numeric, 3)) AS is_reported
FROM vsearch_stat_indexes WHERE index = 'idx'::regclass;

-- The advice for an index that reaches its target recall, for another target, and for a fixed
-- ef_search.
SELECT pg_temp.extract_advice(:'report');
\set small_sample 'max_rows => 800, queries => ''queries'''
SELECT report ~ 'is\sbelow\sthe\starget' AS is_below_target, pg_temp.extract_advice(report)
FROM vsearch_scaling_report('idx', target_recall => 0.999, :small_sample) report;
ALTER INDEX idx SET (ef_search = 10);
SELECT pg_temp.extract_statement(vsearch_scaling_report('idx', :small_sample));

-- The report on an exact index uses target recall 0.99.
ALTER INDEX idx SET (ef_search = 0, target_recall = 1);
SELECT report ~ 'is\sexact' AS is_exact, pg_temp.extract_statement(report)
FROM vsearch_scaling_report('idx', :small_sample) report;
ALTER INDEX idx RESET (target_recall);

-- A session's settings are reported neither as index options nor as a calibration error.
SET vsearch.target_recall = 0.7;
SELECT report ~ 'is\sbelow\sthe\starget' AS is_below_target, pg_temp.extract_advice(report)
FROM vsearch_scaling_report('idx', :small_sample) report;
RESET vsearch.target_recall;

-- Names of the maximum length that contain HTML markup.
\set schema '"<script>alert(1)</script> & a schema with the longest of names."'
\set table '"</p><img src=x onerror=alert(2)> a table with a long name, too."'
\set index '"</title><b>""bold"" & it''s an index of the very greatest length"'
SELECT quote_ident(repeat('"', 45)) AS column \gset
CREATE SCHEMA :schema;
CREATE TABLE :schema.:table AS SELECT v AS :column FROM items;
CREATE INDEX :index ON :schema.:table USING vamana_ps (:column cosine_ops);
SELECT :'schema' || '.' || :'index' AS name \gset

SELECT vsearch_scaling_report(:'name', target_recall => 0.9, :small_sample) AS report \gset
SELECT pg_temp.get_max_line_length(:'report') <= 78 AS fits_80_columns,
	   pg_temp.extract_statement(:'report') AS statement \gset
\echo :fits_80_columns
:statement
SELECT reloptions FROM pg_class WHERE oid = :'name'::regclass;

SELECT vsearch_scaling_report(:'name', 'HTML', :small_sample) AS page \gset
SELECT string_agg(DISTINCT tag[1] COLLATE "C", ' ') AS tags FROM regexp_matches(:'page', '<([^ >/]+)', 'g') tag;
SELECT left(line, 100) AS line FROM string_to_table(:'page', E'\n') line WHERE line ~ 'script|img src|bold';
SELECT regexp_count(:'page', '<svg') AS plot_count, :'page' !~* 'https?:|href|url\(|@import' AS is_self_contained,
	   :'page' !~* '\m(nan|inf|infinity)\M' AS is_finite;

-- Every element is closed, and every point is within the bounds of its plot.
SELECT tag[2] AS unbalanced FROM regexp_matches(:'page', '<(/?)(\w+)(?:[^>]*[^>/])?>', 'g') tag
GROUP BY 1 HAVING count(*) <> 2 * count(nullif(tag[1], ''));
SELECT count(*) >= 12 AS has_points,
	   bool_and(xy[1]::float8 BETWEEN 0 AND 680 AND xy[2]::float8 BETWEEN 0 AND 340) AS is_in_bounds
FROM regexp_matches(:'page', 'cx="([^"]*)" cy="([^"]*)"', 'g') xy;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;

-- The options of a partitioned index must be set on each partition.
CREATE TEMP TABLE partitioned (id int, v real[]) PARTITION BY LIST ((id % 2));
CREATE TEMP TABLE even PARTITION OF partitioned FOR VALUES IN (0);
CREATE TEMP TABLE odd PARTITION OF partitioned FOR VALUES IN (1);
INSERT INTO partitioned SELECT id, v FROM items;
CREATE INDEX partitioned_v ON partitioned USING hnsw_ps (v) WHERE id > 100;
SELECT (string_to_array(report, E'\n'))[3] AS index_description,
	   pg_temp.unwrap_lines(pg_temp.extract_statement(report)) AS statement
FROM vsearch_scaling_report('partitioned_v', target_recall => 0.9, :small_sample) report;
