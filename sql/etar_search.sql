-- Features specific to etar_scan: options, query heads, the paper's score, and reports.

CREATE FUNCTION pg_temp.get_index() RETURNS indexes LANGUAGE sql
AS $$ SELECT get_indexes(to_regclass('items')) $$;

CREATE PROCEDURE pg_temp.recreate_index(metric text, options text) LANGUAGE plpgsql AS $$
BEGIN
	CALL drop_indexes('items');
	EXECUTE format('CREATE INDEX idx ON items USING etar_scan (v %s_ops) WITH (%s)', metric, options);
END $$;

--
-- Options
--

CALL create_items(50, 'make_gaussian(i, 4)');
SELECT option, try_statement(format('CREATE INDEX ON items USING etar_scan (v) WITH (%s)', option))
FROM unnest(ARRAY['bits = 4', 'bits = 8', 'bits = 6', 'rho = -0.1', 'rho = 0', 'rho = 1e-300', 'rho = 1',
				  'rho = 1.1', 'rho = NaN', 'hmax = -1', 'hmax = 16000', 'hmax = 16001', 'rerank = -1',
				  'rerank = 100000', 'rerank = 100001', 'rerank_from = heap', 'rerank_from = codes',
				  'rerank_from = air', 'target_recall = 0', 'target_recall = 1', 'm = 16',
				  'ef_search = 10']) option;

-- A change of bits takes effect at the next rebuild.  At 8 bits, a column uses one byte per row.
CALL create_items(2688, 'make_gaussian(i, 48)', query_count => 20);
CALL pg_temp.recreate_index('l2', 'bits = 4');
SELECT pg_relation_size('idx') AS size_at_4_bits \gset
ALTER INDEX idx SET (bits = 8);
CALL add_items(2689, 3300, 'make_gaussian(i, 48)');
SELECT check_indexes('items');
DELETE FROM items WHERE id > 2688;
REINDEX INDEX idx;
SELECT check_indexes('items'), (pg_relation_size('idx') - :size_at_4_bits) / 8192 AS added_pages,
	   2688 * 48 / 2 / 8064 AS expected;

--
-- Heads
--

CREATE FUNCTION pg_temp.compute_head(q real[], rho float8, hmax int) RETURNS int[] LANGUAGE sql AS $$
	SELECT coalesce(array_agg(j ORDER BY j), '{}')
	FROM (SELECT j, row_number() OVER w AS energy_rank, sum(e) OVER w - e AS preceding_energy,
				 sum(e) OVER () AS total_energy
		  FROM unnest(q) WITH ORDINALITY u (x, j), LATERAL (SELECT x::float8 * x AS e) energy
		  WINDOW w AS (ORDER BY e DESC, j)) sorted
	WHERE preceding_energy < rho * total_energy AND (hmax = 0 OR energy_rank <= hmax)
$$;

CREATE FUNCTION pg_temp.count_wrong_heads(rho float8, hmax int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('ALTER INDEX idx SET (rho = %s, hmax = %s)', rho, hmax);
	RETURN (SELECT count(*) FROM queries
			WHERE vsearch_etar_head('idx', q) IS DISTINCT FROM pg_temp.compute_head(q, rho, hmax));
END $$;

CALL pg_temp.recreate_index('ip', 'rho = 0.9');
INSERT INTO queries SELECT ARRAY(SELECT round(x) FROM unnest(q) x) FROM queries;
SELECT rho, hmax, pg_temp.count_wrong_heads(rho, hmax)
FROM unnest('{0.001, 0.503, 0.903, 1}'::float8[]) rho, unnest('{0, 1, 12}'::int[]) hmax;

-- Ties select the lower coordinate, an energy fraction equal to rho is sufficient, and a zero query
-- has an empty head.
CALL create_items(50, 'make_gaussian(i, 6)');
CALL pg_temp.recreate_index('ip', 'rho = 0.5');
SELECT q, vsearch_etar_head('idx', q)
FROM unnest(ARRAY['{0,1,-1,0,1,-1}', '{1,1,2,1,2,2}', '{0,0,0,0,0,1e-40}', '{1e38,0,0,0,0,-3e38}',
				  '{0,0,0,0,0,0}']) q;
SELECT try_statement($$SELECT vsearch_etar_head('idx', '{1,2}')$$);
CREATE INDEX graph_idx ON items USING hnsw_ps (v);
SELECT try_statement($$SELECT vsearch_etar_head('graph_idx', '{1,2,3,4,5,6}')$$);

--
-- The paper's score.  With LIMIT equal to rerank (R), a query returns exactly its candidates.
--

CALL create_items(1000, 'make_gaussian(i, 24, exp(sample_normal(i, 0) / 3))', 'make_gaussian(i, 24)', 10);
CALL pg_temp.recreate_index('ip', 'bits = 8, rho = 0.6, hmax = 4, rerank = 30');

CREATE TEMP TABLE elements AS
SELECT id, j, x::float8, max(abs(x::float8)) OVER w / 127 AS scale, sqrt(sum(x::float8 * x) OVER w) AS norm
FROM items, unnest(v) WITH ORDINALITY u (x, j) WINDOW w AS (PARTITION BY id);

CREATE FUNCTION pg_temp.compute_scores(q real[], rho float8, hmax int, r int)
RETURNS TABLE (id int, score float8, without_tail float8) LANGUAGE sql AS $$
	WITH head AS MATERIALIZED (SELECT pg_temp.compute_head(q, rho, hmax) AS h),
	tail AS MATERIALIZED (
		SELECT sqrt(sum(q[j]::float8 ^ 2)) AS tail_norm, sqrt(sum(q[j]::float8 ^ 2 * omega)) AS weighted_norm,
			   sqrt(2 * ln((SELECT count(*)::float8 FROM items) / r)) AS z
		FROM head, (SELECT j, avg((x / norm) ^ 2) AS omega FROM elements GROUP BY j) o WHERE j <> ALL (h))
	SELECT id, dot + least(greatest(0.75 * z * weighted_norm / tail_norm, 0.05), 0.5) * tail_norm * norm, dot
	FROM tail, (SELECT id, norm, sum(scale * q[j] * round(x / scale)) AS dot
				FROM head, elements WHERE j = ANY (h) GROUP BY id, norm) rows
$$;

-- The index quantizes the query to 8 bits, so a row within 1% of the R-th score may or may not be a
-- candidate.  depends_on_tail shows that the test would detect a missing tail term.
SET enable_seqscan = off;
SELECT count(*) FILTER (WHERE is_candidate) AS candidate_count,
	   count(*) FILTER (WHERE is_candidate <> (score >= cutoff) AND abs(score / cutoff - 1) > 0.01) AS mismatch_count,
	   bool_or(is_candidate AND rank_without_tail > 40) AS depends_on_tail
FROM queries,
	 LATERAL (SELECT ARRAY(SELECT id FROM items ORDER BY v <#> q LIMIT 30) AS candidate_ids OFFSET 0) found,
	 LATERAL (SELECT id = ANY (candidate_ids) AS is_candidate, score,
					 nth_value(score, 30) OVER (ORDER BY score DESC ROWS BETWEEN UNBOUNDED PRECEDING
												AND UNBOUNDED FOLLOWING) AS cutoff,
					 rank() OVER (ORDER BY without_tail DESC) AS rank_without_tail
			  FROM pg_temp.compute_scores(q, 0.6, 4, 30)) scored;
RESET enable_seqscan;

-- rerank does not limit the row count, and the minimum options still return k rows in order.
CREATE TEMP VIEW violations AS
SELECT k, unordered_count, duplicate_count, short_count
FROM unnest('{1, 31, 200}'::int[]) k, measure_recall(pg_temp.get_index(), k);
TABLE violations;
ALTER INDEX idx SET (rho = 1e-300, hmax = 1, rerank = 1, rerank_from = codes);
TABLE violations;
DROP VIEW violations;

--
-- Target recall
--

CALL create_items(4000, 'make_gaussian(i, 64)', query_count => 100);

-- target_recall = 1 is exact, also as a setting that overrides options with low recall.
CALL pg_temp.recreate_index('cosine', 'target_recall = 1');
SELECT recall FROM measure_recall(pg_temp.get_index(), 10);
SELECT target_recall, ef_search, advice FROM vsearch_indexes WHERE index = 'idx'::regclass;
ALTER INDEX idx SET (target_recall = 0.5, rho = 0.1, hmax = 2, rerank = 10, rerank_from = codes);
SELECT recall < 0.5 AS has_low_recall FROM measure_recall(pg_temp.get_index(), 10);
SET vsearch.target_recall = 1;
SELECT recall FROM measure_recall(pg_temp.get_index(), 10);
RESET vsearch.target_recall;

-- If some options are set, the index tunes the others to reach the target recall.
CREATE FUNCTION pg_temp.reaches_target(metric text, options text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	CALL pg_temp.recreate_index(metric, options);
	RETURN (SELECT recall >= 0.99 - 2 * standard_error FROM measure_recall(pg_temp.get_index(), 10));
END $$;
DELETE FROM queries WHERE ctid >= '(2,1)';
SELECT metric, options, pg_temp.reaches_target(metric, options)
FROM (VALUES ('ip', 'bits = 8'), ('l2', 'rho = 0.6'), ('cosine', 'rho = 0.3'), ('ip', 'hmax = 16'))
	o (metric, options);

--
-- Reports
--

-- Coverage is the recall that exact reranking would have.
CALL pg_temp.recreate_index('ip', 'bits = 8, rho = 0.9, rerank = 50');
SELECT recall AS heap_recall FROM measure_recall(pg_temp.get_index(), 10) \gset
SELECT ef_search, abs(recall - :heap_recall) < 1e-9 AS is_same_recall, coverage = recall AS is_coverage_valid
FROM vsearch_recall('idx', queries => 'queries');
ALTER INDEX idx SET (rerank_from = codes);
SELECT recall AS code_recall FROM measure_recall(pg_temp.get_index(), 10) \gset
SELECT abs(recall - :code_recall) < 1e-9 AS is_same_recall, abs(coverage - :heap_recall) < 1e-9 AS is_same_coverage,
	   coverage > recall AS has_recall_loss, recall > coverage - 0.05 AS is_loss_small, short_queries
FROM vsearch_recall('idx', queries => 'queries');

-- A stored row is excluded from its own search, and recall increases with the candidate count.
SELECT ef_search, optimistic, coverage >= recall AS is_coverage_valid,
	   recall > lag(recall, 1, 0) OVER (ORDER BY ef_search) AS recall_increases, coverage = 1 AS has_full_coverage
FROM vsearch_recall('idx', ef_search => '{10, 40, 4000}', sample => 40);

SELECT method, operator, dimensions, n_rows, bytes = pg_relation_size(index) AS bytes, target_recall,
	   ef_search, calibrated_rows, advice
FROM vsearch_indexes WHERE index = 'idx'::regclass;

-- Calibration flushes the pending list, for whose rows every search computes a distance.
CALL add_items(4001, 4400, 'make_gaussian(i, 64)');
SELECT distance_computations FROM vsearch_recall('idx', queries => 'queries');
SELECT vsearch_calibrate('idx', 'queries');
SELECT distance_computations FROM vsearch_recall('idx', queries => 'queries');
ALTER INDEX idx RESET (rho, rerank, rerank_from);
SELECT n_rows, calibrated_rows, advice, check_indexes('items') FROM vsearch_indexes WHERE index = 'idx'::regclass;

SELECT function, try_statement(format('SELECT %s(''idx'')', function))
FROM unnest('{vsearch_scaling, vsearch_scaling_fit, vsearch_recommend_ef, vsearch_cost_model,
			  vsearch_advise, vsearch_scaling_report}'::text[]) function;

-- A row with one very large value has a large quantization error, so its distance bounds overlap
-- those of every other row.  That must not cause a recheck of every row.
DROP INDEX idx;
CALL create_items(3000, 'CASE WHEN i = 1 THEN 1e4::real || make_gaussian(i, 31) ELSE make_gaussian(i, 32) END',
				  '0::real || make_gaussian(i, 31)', 10);
CREATE INDEX idx ON items USING etar_scan (v ip_ops) WITH (rho = 0.99);
SELECT recall >= 0.95 AS reaches_recall, distance_computations < 1000 AS has_low_cost
FROM vsearch_recall('idx', queries => 'queries');

-- An index that has never contained a vector.
TRUNCATE items;
SELECT vsearch_calibrate('idx'), vsearch_etar_head('idx', '{1,2}'), * FROM count_entries('items');
