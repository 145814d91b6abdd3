-- The measurement functions on pgvector's types, and vsearch_recall on pgvector's indexes.

SET client_min_messages = warning;
CREATE EXTENSION vsearch_pgvector CASCADE;

CALL create_items(2000, 'make_gaussian(i, 16)', type => 'vector(16)');
ALTER TABLE items ADD h halfvec(16);
UPDATE items SET h = v;
VACUUM FULL ANALYZE items;

-- Returns whether vsearch_recall equals the recall of a plain query with setting = ef.  The table
-- has no other index.
CREATE FUNCTION pg_temp.matches_reference(definition text, distance text, setting text, ef int)
RETURNS boolean LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
	expected float8;
	actual record;
BEGIN
	EXECUTE 'CREATE INDEX idx ON items USING ' || definition;
	SELECT * INTO STRICT actual FROM vsearch_recall('idx', 10, ARRAY[ef], 'queries');
	PERFORM set_config(setting, ef::text, true);
	EXECUTE format('SELECT avg((SELECT count(*) / 10.0 FROM (
						(SELECT id FROM items ORDER BY %1$s LIMIT 10)
						INTERSECT (SELECT id FROM items ORDER BY (%1$s) + 0 LIMIT 10)) s)) FROM queries',
				   distance) INTO expected;
	DROP INDEX idx;
	ASSERT expected < 1, 'recall is 1, so the query may not have used the index';

	-- pgvector's float4 sums may swap two rows at the end of a result.
	RETURN abs(actual.recall - expected) < 0.005 AND actual.ef_search = ef AND NOT actual.optimistic;
END $$;

SELECT method, class, pg_temp.matches_reference(format('%s (%s %s) WITH (%s)', method, col, class, options),
												distance, setting, ef)
FROM (VALUES ('hnsw', 'm = 4, ef_construction = 8', 'hnsw.ef_search', 10),
			 ('ivfflat', 'lists = 20', 'ivfflat.probes', 2),
			 ('hnsw_ps', 'm = 4, ef_construction = 8', 'vsearch.ef_search', 10)) m (method, options, setting, ef),
	 (VALUES ('v', 'vector_l2_ops', 'v <-> q'), ('v', 'vector_ip_ops', 'v <#> q'),
			 ('h', 'halfvec_cosine_ops', 'h <=> q::halfvec')) c (col, class, distance)
ORDER BY 1, 2;

-- From pgvector 1.0 on, ivfflat.probes defaults to -1, which must not be reported as ef_search.
CREATE INDEX ivfflat_idx ON items USING ivfflat (v vector_l2_ops) WITH (lists = 4);
DO $$ BEGIN
	ASSERT (SELECT coalesce(ef_search, 1) = 1 FROM vsearch_recall('ivfflat_idx', queries => 'queries'));
END $$;
DROP INDEX ivfflat_idx;
-- Without iterative scans, hnsw returns at most ef_search rows, and each missing row lowers the recall.
DO $$ BEGIN
	PERFORM set_config(name, 'off', false) FROM pg_settings WHERE name = 'hnsw.iterative_scan';
END $$;
CREATE INDEX pgvector_idx ON items USING hnsw (v vector_l2_ops);
SELECT ef_search, recall <= 0.4 AS has_low_recall, short_queries, distance_computations
FROM vsearch_recall('pgvector_idx', 100, queries => 'queries');

-- pgvector cannot exclude a stored row from its own search, so the result is optimistic.
RESET client_min_messages;
SELECT optimistic FROM vsearch_recall('pgvector_idx', sample => 10);
SET client_min_messages = warning;

SELECT try_statement($$SELECT vsearch_scaling('pgvector_idx')$$);
SELECT try_statement($$SELECT vsearch_calibrate('pgvector_idx')$$);
SELECT left(try_statement($$SELECT vsearch_recall('pgvector_idx', ef_search => '{5000}')$$), 5) AS sqlstate;
SELECT count(*) AS status_row_count FROM vsearch_indexes WHERE index = 'pgvector_idx'::regclass;

CREATE INDEX l1_idx ON items USING hnsw (v vector_l1_ops) WHERE id < 10;
CREATE INDEX hamming_idx ON items USING hnsw ((binary_quantize(v)::bit(16)) bit_hamming_ops) WHERE id < 10;
SELECT index, recall FROM unnest('{l1_idx, hamming_idx}'::regclass[]) index, vsearch_recall(index, 3);

-- Equal vectors give equal results, whatever the type of the rows or of the queries.
CREATE TEMP TABLE arrays AS SELECT v::real[], h::real[] FROM items;
CREATE TEMP TABLE array_queries AS SELECT q::real[] FROM queries;
SELECT vsearch_lid('items', 'v') = vsearch_lid('arrays', 'v') AS vector,
	   vsearch_lid('items', 'h') = vsearch_lid('arrays', 'h') AS halfvec,
	   vsearch_query_lid('items', 'v', q) = vsearch_query_lid('arrays', 'v', q::real[]) AS query,
	   vsearch_query_lid('items', 'v', q) = vsearch_query_lid('items', 'v', q::text) AS literal
FROM queries LIMIT 1;
CREATE INDEX vector_idx ON items USING hnsw_ps (v vector_l2_ops);
CREATE INDEX array_idx ON arrays USING hnsw_ps (v);
SELECT count(DISTINCT s) AS result_count
FROM unnest('{vector_idx, array_idx}'::regclass[]) index, unnest('{queries, array_queries}'::regclass[]) query_table,
	 vsearch_scaling_fit(index, '{0.9}', 50, 800, queries => query_table) s;
SELECT method, operator, dimensions, n_rows FROM vsearch_indexes WHERE index = 'vector_idx'::regclass;

DROP TABLE items, queries;
DROP EXTENSION vsearch_pgvector, vector;
