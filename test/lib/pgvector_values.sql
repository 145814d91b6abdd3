-- Converts the vectors of vectors.sql to pgvector's other types, so that near vectors remain near.

CREATE EXTENSION vsearch_pgvector CASCADE;

-- A coordinate becomes 16 bits, of which a greater value sets more.
CREATE FUNCTION convert_to_bits(v real[]) RETURNS varbit IMMUTABLE STRICT
	RETURN (SELECT string_agg((v[i / 16 + 1] > i % 16 / 8.0 - 1)::int::text, '' ORDER BY i)::varbit
		FROM generate_series(0, 16 * cardinality(v) - 1) i);

-- A coordinate becomes a run of terms, whose position depends on its value.  With eight coordinates,
-- a tenth of the vectors have 128 terms, which exceed a node.
CREATE FUNCTION convert_to_terms(v real[]) RETURNS sparsevec IMMUTABLE STRICT
	RETURN (SELECT format('{%s}/1000000', string_agg(1000 * i + round(4 * x) + j || ':' || 2 + x, ','))::sparsevec
		FROM unnest(v) WITH ORDINALITY coordinates (x, i), generate_series(1, 4 + 12 * (v[1] > 0.8)::int) j);
