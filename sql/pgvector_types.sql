-- The operator classes for bit and sparsevec, and for the L1 distance on pgvector's dense types.
\	iming on

SET client_min_messages = warning;
CREATE EXTENSION vsearch_pgvector CASCADE;
-- The checks pass ef => 0, for default settings only: baseline_ef applies to dense vectors.
INSERT INTO metrics VALUES ('l1', '<+>'), ('hamming', '<~>'), ('jaccard', '<%>');

-- Both graphs have every class of pgvector's hnsw.
SELECT method, count(*) AS class_count, bool_and(amvalidate(own.oid)) AS is_valid, count(*) - count(own) AS missing_count
FROM pg_opclass c
JOIN pg_am pgvector ON pgvector.oid = c.opcmethod AND pgvector.amname = 'hnsw'
JOIN methods ON is_graph
LEFT JOIN pg_opclass own ON (own.opcname, own.opcintype) = (c.opcname, c.opcintype)
	AND own.opcmethod = (SELECT oid FROM pg_am WHERE amname = method)
GROUP BY 1 ORDER BY 1;

-- Returns a string in which the share of set bits depends on seed, so Hamming and Jaccard disagree.
-- The bits follow a pattern of 24 values.
CREATE FUNCTION pg_temp.make_bits(seed int, dims int) RETURNS varbit IMMUTABLE
RETURN (SELECT string_agg((pattern[1 + n % 24] + 0.3 * sample_normal(0, n) > threshold)::int::text, '' ORDER BY n)::varbit
		FROM make_gaussian(seed, 24) pattern, sample_uniform(seed, 0) threshold, generate_series(1, dims) n);

-- Returns up to term_count terms.  Their indexes come from the vocabulary of one of 20 topics, in
-- which the first words are the most frequent.
CREATE FUNCTION pg_temp.make_sparse(seed int, term_count int, dims int = 1000000000) RETURNS sparsevec IMMUTABLE
RETURN (SELECT format('{%s}/%s', string_agg(index || ':' || value, ','), dims)::sparsevec
		FROM (SELECT DISTINCT ON (index) index, (0.2 + sample_uniform(seed, -n))::real AS value
			  FROM generate_series(1, term_count) n,
				   floor(3 * term_count * sample_uniform(seed, n) ^ 2) word,
				   ceil(dims * sample_uniform(seed % 20, word::int)) index
			  ORDER BY index, n) terms);

-- Returns a vector whose terms have the indexes 1 to term_count, and the value 1 except the last.
CREATE FUNCTION pg_temp.make_prefix(term_count int, last_value real) RETURNS sparsevec IMMUTABLE
RETURN (SELECT format('{%s}/1000000000', string_agg(n || ':' || CASE n WHEN term_count THEN last_value ELSE 1 END, ','))::sparsevec
		FROM generate_series(1, term_count) n);

-- Checks all indexes of "items" with a filter, and after rows have been replaced.
CREATE FUNCTION pg_temp.check_after_vacuum(vector text, OUT after_vacuum text, OUT with_filter text, OUT full_scan text)
LANGUAGE plpgsql AS $$
BEGIN
	CALL add_items(5001, 5100, vector);
	after_vacuum := check_indexes('items', ef => 0);
	with_filter := check_indexes('items', ef => 0, filter => 'id % 4 = 1');
	DELETE FROM queries WHERE ctid > '(0,2)';
	full_scan := check_full_scan('items');
END $$;

-- Returns the violations in what the measurement functions report for the hnsw_ps indexes of
-- "items".  The slow functions run only for slow_metric.
CREATE FUNCTION pg_temp.check_functions(slow_metric name = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	i indexes;
	expected float8;
BEGIN
	FOR i IN SELECT * FROM get_indexes('items') WHERE method = 'hnsw_ps' LOOP
		BEGIN
			CALL drop_indexes('items', i.index);
			SET LOCAL vsearch.ef_search = 10;
			SET LOCAL enable_seqscan = off;
			EXECUTE format('SELECT avg((d <= kth)::int) FROM queries,
							LATERAL (SELECT (v %1$s q) + 0 AS kth FROM items ORDER BY 1 OFFSET 9 LIMIT 1) e,
							LATERAL (SELECT v %1$s q AS d FROM items ORDER BY 1 LIMIT 10) s',
						   i.operator) INTO expected;
			RESET vsearch.ef_search;
			RESET enable_seqscan;
			ASSERT (SELECT abs(recall - expected) < 0.01 FROM vsearch_recall(i.index, 10, '{10}', 'queries')),
				format('%s: vsearch_recall differs from %s', i.index, expected);
			ASSERT (SELECT recall_high >= 0.95 AND short_queries = 0 FROM vsearch_recall(i.index, sample => 50)),
				format('%s: low recall of stored rows', i.index);
			ASSERT (SELECT lid > 1 FROM vsearch_lid('items', 'v', 20, 20, i.metric));
			IF i.metric = slow_metric THEN
				PERFORM vsearch_calibrate(i.index, 'queries');
				ASSERT (measure_recall(i, 10)).recall >= 0.9;
				ASSERT vsearch_scaling_report(i.index, target_recall => 0.9, max_rows => 800) LIKE '%' || i.operator || '%';
			END IF;
			RAISE SQLSTATE 'UNDO0';
		EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
		END;
	END LOOP;
	RETURN 'ok';
END $$;

--
-- L1
--

CALL create_items(1500, 'make_gaussian(i, 9)', type => 'vector(9)', query_count => 30);
SELECT * FROM check_build_and_insert(ef => 0, condition => $$metric = 'l1'$$, reinsert_count => 300);
CALL create_items(1500, 'make_gaussian(i, 9)', type => 'halfvec(9)', query_count => 30);
CALL create_indexes('items', condition => $$metric = 'l1'$$);
SELECT check_indexes('items', ef => 0), pg_temp.check_functions('l1');

-- pgvector's sums round, and overflow to infinity.
CALL create_items(200, 'add_noise(ARRAY[1e4, 1, 1e-3, 1e4], i, 1e-3)', 'make_gaussian(i, 4)', 5, 'vector(4)');
INSERT INTO items VALUES (0, NULL), (-1, '[3e38,3e38,0,0]'), (-2, '[2e38,0,0,0]');
SELECT * FROM check_build_and_insert(1000, 1, 100000, $$metric = 'l1'$$);

--
-- Bit strings
--

CALL create_items(2000, 'pg_temp.make_bits(i, 75)', type => 'bit(75)', query_count => 30);
INSERT INTO items VALUES (0, NULL), (-1, 0::bit(75)), (-2, 0::bit(75));
CALL create_indexes('items');
SELECT check_indexes('items', ef => 0), pg_temp.check_functions('jaccard');
SELECT DISTINCT dimensions, n_rows, advice FROM vsearch_indexes JOIN get_indexes('items') USING (index);
SELECT * FROM compare_plans('items', $$SELECT v <-> 0::bit(75) FROM items ORDER BY 1 LIMIT 2$$);
SELECT try_statement(statement) FROM unnest(ARRAY[
	$$SELECT FROM items ORDER BY v <~> B'101' LIMIT 1$$,
	$$SELECT FROM items ORDER BY v <~> B'' LIMIT 1$$,
	$$SELECT vsearch_lid('items', 'v')$$,
	$$SELECT vsearch_query_lid('items', 'v', '{1}'::real[], metric => 'hamming')$$]) statement;
DELETE FROM items WHERE id % 2 = 0;
VACUUM items;
SELECT * FROM pg_temp.check_after_vacuum('pg_temp.make_bits(i, 75)');

-- Codes of 4 bits, and inserts into an empty index.
CALL create_items(1000, 'pg_temp.make_bits(i, 300)', type => 'bit(300)', query_count => 30);
SELECT * FROM check_build_and_insert(ef => 0, reinsert_count => 500);

-- The longest strings are hashed.  These differ in few bits.
CALL create_items(30, $$set_bit(set_bit(repeat('10', 32000)::varbit, i % 10, 1), 63999 - i % 20, 0)$$,
				  type => 'bit(64000)', query_count => 3);
SELECT * FROM check_build_and_insert(1000, 1, 100000);

-- A column of varying length has the dimensions of its live rows.
CREATE TEMP TABLE strings (v varbit);
CREATE INDEX strings_idx ON strings USING hnsw_ps (v bit_hamming_ops);
SELECT try_statement(format('INSERT INTO strings VALUES %s', row_list))
FROM unnest(ARRAY[$$(repeat('1', 64001)::varbit)$$, $$(B'')$$, $$(B'101'), (B'110')$$,
				  $$(B'101'), (B'1100')$$, $$(B'1100')$$]) row_list;

-- The first stage of a rerank searches an expression.
CALL create_items(1000, 'make_gaussian(i, 16)', type => 'vector(16)');
CREATE INDEX quantized_idx ON items USING hnsw_ps ((binary_quantize(v)::bit(16)) bit_hamming_ops);
SELECT * FROM compare_plans('items', $$SELECT binary_quantize(v)::bit(16) <-> binary_quantize(make_gaussian(7, 16)::vector)
									   FROM items ORDER BY 1 LIMIT 1$$);
SELECT recall_high >= 0.95 AS has_target_recall FROM vsearch_recall('quantized_idx', sample => 50);

--
-- Sparse vectors
--

CALL create_items(1500, 'pg_temp.make_sparse(i, 20)', type => 'sparsevec', query_count => 30);
INSERT INTO items VALUES (0, NULL), (-1, '{}/1000000000'), (-2, '{}/1000000000');
CALL create_indexes('items');
SELECT check_indexes('items', ef => 0), pg_temp.check_functions('ip');
SELECT DISTINCT dimensions, n_rows, advice FROM vsearch_indexes JOIN get_indexes('items') USING (index);
SELECT try_statement($$SELECT FROM items ORDER BY v <-> '{1:1}/3' LIMIT 1$$),
	   try_statement($$INSERT INTO items VALUES (0, '{1:1}/3')$$);
DELETE FROM items WHERE id % 2 = 0;
VACUUM items;
SELECT * FROM pg_temp.check_after_vacuum('pg_temp.make_sparse(i, 20)');

-- Vectors with few dimensions are not hashed.
CALL create_items(1000, 'make_gaussian(i, 5)::vector', type => 'sparsevec(5)', query_count => 30);
SELECT * FROM check_build_and_insert(ef => 0, condition => $$method = 'hnsw_ps'$$, reinsert_count => 500);

-- Multiples of one vector, sums that overflow or underflow, and queries that match no term.
CALL create_items(200, $$format('{%s:%s,7:%s}/9999', 1 + i % 3, i % 20 + 1, 2 * (i % 20 + 1))::sparsevec$$,
				  type => 'sparsevec', query_count => 2);
CREATE TEMP TABLE extremes AS
SELECT format('{%s}/9999', terms)::sparsevec AS v
FROM unnest(ARRAY['', '9:1', '1:3e38,7:3e38', '1:3e38,7:-3e38', '2:1e19', '1:1e-30', '1:1e-44,7:-1e-22']) terms;
INSERT INTO items SELECT -row_number() OVER (), v FROM extremes;
INSERT INTO queries TABLE extremes;
SELECT * FROM check_build_and_insert(1000, 1, 100000);

-- Most of these vectors exceed their nodes.
CALL create_items(920, 'pg_temp.make_sparse(i, CASE i % 8 WHEN 0 THEN 1000 WHEN 1 THEN 20 ELSE 170 END)', type => 'sparsevec', query_count => 20);
CALL create_indexes('items', condition => $$(method = 'hnsw_ps') = (metric IN ('ip', 'l2'))$$);
SELECT check_indexes('items', ef => 0), pg_temp.check_functions('l2');
DELETE FROM items WHERE id % 3 = 0;
VACUUM items;
SELECT * FROM pg_temp.check_after_vacuum('pg_temp.make_sparse(i, CASE i % 8 WHEN 0 THEN 1000 WHEN 1 THEN 20 ELSE 170 END)');

-- Long vectors that differ only in their last term have almost equal projections.  Only the copies
-- share a node.
CALL create_items(24, 'pg_temp.make_prefix(CASE i % 2 WHEN 0 THEN 16000 ELSE 201 END, (1 + i % 12 * 1e-6)::real)',
				  type => 'sparsevec', query_count => 2);
SELECT * FROM check_build_and_insert(1000, 1, 100000, $$method = 'hnsw_ps'$$);
SELECT * FROM check_build_and_insert(1000, 1, 100000, $$method = 'vamana_ps'$$, 'WITH (build = incremental)', 0);

-- The first two vectors have the same first terms, norms and hash_bytes_extended() with seed 1.
TRUNCATE items;
INSERT INTO items (id, v)
SELECT id, replace(pg_temp.make_prefix(120, 1)::text, '}', ',' || terms || '}')::sparsevec
FROM (VALUES (1, '200:1e-20,300:1e-20,400:1e-20'),
			 (2, '200:3.16999992e-18,300:-1.9121764e-29,336823923:-1.49619732e-28'),
			 (3, '200:1e-19')) last_terms (id, terms);
CALL drop_indexes('items');
CREATE INDEX colliding_idx ON items USING hnsw_ps (v sparsevec_ip_ops);
INSERT INTO items (id, v) SELECT id + 10, v FROM items;
SELECT live FROM vsearch_check('colliding_idx');
SET enable_seqscan = off;
SELECT array(SELECT id % 10 FROM items ORDER BY v <#> '{200:1}/1000000000' LIMIT 6);
RESET enable_seqscan;

-- VACUUM frees the whole of a long vector, so new rows need no further pages.
CALL drop_indexes('items');
CREATE INDEX long_idx ON items USING hnsw_ps (v sparsevec_l2_ops);
CALL add_items(1, 40, 'pg_temp.make_prefix(5000, i)');
SELECT pg_relation_size('long_idx') AS initial_size \gset
DELETE FROM items;
VACUUM items;
CALL add_items(1, 39, 'pg_temp.make_prefix(5000, 100 + i)');
SELECT pg_relation_size('long_idx') = :initial_size AS reuses_space, live, missing FROM vsearch_check('long_idx');

-- Long rows are nearly orthogonal, so a larger ef reveals few of a query's misses.  Live feedback
-- must find them all the same.
CREATE FUNCTION pg_temp.make_orthogonal(seed int) RETURNS sparsevec IMMUTABLE
RETURN (SELECT format('{%s}/1000000', string_agg(
			50 * n + abs(hashint4(seed * 1000 + n) % 50) || ':' || 1 + abs(hashint4(-seed * 1000 - n) % 9), ','))::sparsevec
		FROM generate_series(1, 200) n);
CREATE TABLE passages AS SELECT id, pg_temp.make_orthogonal(id) AS v FROM generate_series(1, 1500) id;
CREATE INDEX passages_idx ON passages USING hnsw_ps (v sparsevec_cosine_ops) WITH (target_recall = 0.8);
CREATE TEMP TABLE tenth_distances AS
SELECT q, (SELECT (v <=> q) + 0 FROM passages ORDER BY 1 OFFSET 9 LIMIT 1) AS distance
FROM generate_series(1, 60) n, pg_temp.make_orthogonal(-n) q;
SET enable_seqscan = off;
SELECT avg((SELECT count(*) FILTER (WHERE d <= distance) / 10.0
			FROM (SELECT v <=> q AS d FROM passages ORDER BY d LIMIT 10) nearest)) AS true_recall
FROM tenth_distances \gset
RESET enable_seqscan;
SELECT :true_recall BETWEEN 0.77 AND 0.93 AS is_approximate, abs(recall - :true_recall) < 0.03 AS is_accurate
FROM vsearch_stat_indexes WHERE index = 'passages_idx'::regclass;
DROP TABLE passages;

--
-- Key columns
--

-- Returns the violations in the results of each method and metric, with tag as a key column.
CREATE FUNCTION pg_temp.check_keys(metric_names name[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	class_name name;
	am name;
	column_type regtype := (SELECT pg_typeof(v) FROM items LIMIT 1);
BEGIN
	ALTER TABLE items ALTER tag TYPE int USING CASE WHEN id % 5 = 0 THEN id % 100 ELSE 1 END;
	FOR am, class_name IN SELECT method, opcname FROM opclasses JOIN pg_opclass ON oid = class
					 WHERE is_graph AND metric = ANY (metric_names) AND type = column_type
	LOOP
		EXECUTE format('CREATE INDEX ON items USING %I (v %I, tag)', am, class_name);
	END LOOP;
	INSERT INTO items SELECT -id, v, tag + 5 FROM items WHERE id <= 50;
	RETURN QUERY SELECT DISTINCT check_indexes('items', ef => 0, filter => filter)
				 FROM unnest(ARRAY['tag = 1', 'tag IN (5, 6, 10)', 'true']) filter;
END $$;

CALL create_items(1000, 'make_gaussian(i, 9)', type => 'vector(9)', query_count => 10);
SELECT pg_temp.check_keys('{l1}');
CALL create_items(1000, 'pg_temp.make_bits(i, 75)', type => 'bit(75)', query_count => 10);
SELECT pg_temp.check_keys('{jaccard}');
CALL create_items(1000, 'pg_temp.make_sparse(i, CASE i % 5 WHEN 1 THEN 400 WHEN 0 THEN 400 ELSE 20 END)',
				  type => 'sparsevec', query_count => 10);
SELECT pg_temp.check_keys('{cosine}');

DROP TABLE items, queries, strings, extremes;
DELETE FROM metrics WHERE metric IN ('l1', 'hamming', 'jaccard');
DROP EXTENSION vsearch_pgvector, vector CASCADE;
