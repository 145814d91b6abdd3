-- An invalid vector raises the same error wherever it is used, and corrupts no index.

CREATE TEMP TABLE invalid (n serial, vector text);
INSERT INTO invalid (vector) VALUES
	('{1,NaN,3}'), ('{1,2,Infinity}'), ('{-Infinity,2,3}'), ('{1,NULL,3}'), ('{}'),
	('{{1,2,3},{4,5,6}}'), ('{{1},{2},{3}}'), ('{1,2}'), ('{1,2,3,4}');

-- Returns the distinct results of the statement template over all operator classes.
CREATE FUNCTION pg_temp.get_results(template text, vector text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT DISTINCT try_statement(format(template, vector, method, metric || '_ops', operator))
	FROM opclasses WHERE type = 'real[]'::regtype
$$;

SELECT vector, result AS operator
FROM invalid, pg_temp.get_results('SELECT %1$L::real[] %4$s ''{1,2,3}''', vector) result ORDER BY n;

SELECT DISTINCT n, vector, result AS right_operand
FROM invalid, unnest('{real[], float8[], numeric[]}'::text[]) type,
	 pg_temp.get_results('SELECT ''{1,2,3}''::real[] %4$s %1$L::' || type, vector) result
ORDER BY n;

SELECT try_statement($$SELECT '{1,2}'::real[] <-> '{1,1e39}'::float8[]$$)
UNION ALL SELECT try_statement($$SELECT '{1,2}'::real[] <-> '{-1e400,1}'::numeric[]$$)
UNION ALL SELECT try_statement($$SELECT '{1,2}'::real[] <-> '{1,NULL}'::int[]$$);

-- A NaN after the first block of the SIMD loop, and in its remainder.
SELECT try_statement(format('SELECT make_zeros(101) <-> %L::real[]',
							make_zeros(n - 1) || 'NaN'::real || make_zeros(101 - n)))
FROM unnest('{40, 101}'::int[]) n;

CALL create_items(20, 'make_gaussian(i, 3)', query_count => 3);
SET enable_seqscan = off;

SELECT vector, result AS insert
FROM invalid, pg_temp.get_results('CREATE INDEX idx ON items USING %2$s (v %3$s);
								   INSERT INTO items VALUES (0, %1$L)', vector) result ORDER BY n;

-- No distance is selected, so the index raises the error.
SELECT vector, result AS query
FROM invalid, pg_temp.get_results('CREATE INDEX idx ON items USING %2$s (v %3$s);
								   SELECT id FROM items ORDER BY v %4$s %1$L LIMIT 1', vector) result
ORDER BY n;

RESET enable_seqscan;

-- A build processes its first rows separately from the rest.
SELECT DISTINCT n, vector, result AS create_index
FROM invalid, unnest('{5, 300}'::int[]) valid_row_count,
	 pg_temp.get_results('CREATE TEMP TABLE mixed AS SELECT ARRAY[i, 1, 2]::real[] AS v
						  FROM generate_series(1, ' || valid_row_count || ') i UNION ALL SELECT %1$L;
						  CREATE INDEX idx ON mixed USING %2$s (v %3$s)', vector) result
ORDER BY n;

-- Failed statements leave the indexes valid.
CALL create_indexes('items');
SELECT count(*) AS accepted_count FROM invalid
WHERE try_statement(format('INSERT INTO items VALUES (0, make_gaussian(-%s, 3)), (0, %L)', n, vector)) = 'ok';
SELECT check_full_scan('items');

-- 16,001 dimensions exceed the limit of every method except linf_subset, as the first row both of a
-- build and of an empty index.
CREATE TEMP TABLE oversized (v real[]);
SELECT pg_temp.get_results('INSERT INTO oversized VALUES (%1$s);
							CREATE INDEX idx ON oversized USING %2$s (v %3$s)', 'make_zeros(16001)');
SELECT pg_temp.get_results('CREATE INDEX idx ON oversized USING %2$s (v %3$s);
							INSERT INTO oversized VALUES (%1$s)', 'make_zeros(16001)');

-- A rejected first row does not set the index's dimensions.
CALL create_indexes('oversized');
SELECT try_statement($$INSERT INTO oversized VALUES ('{1,NaN}')$$);
INSERT INTO oversized VALUES ('{1,2,3}');
SELECT * FROM count_entries('oversized');

-- Every operator rejects either operand, even where multiplication by zero would hide the invalid
-- value.
SELECT try_statement(format(form, invalid, op, other)), count(*)
FROM unnest('{"SELECT %L::real[] %s %L::real[]", "SELECT %3$L::real[] %2$s %1$L::real[]"}'::text[]) form,
	 unnest('{<->, <#>, <=>, <|>}'::text[]) op,
	 unnest(ARRAY['{1,NaN}', '{1,Infinity}', '{1,-Infinity}']) invalid,
	 unnest(ARRAY['{0,0}', '{1,0}', '{1,1}']) other
GROUP BY 1 ORDER BY 1;
