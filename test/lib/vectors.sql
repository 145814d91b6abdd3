-- The vectors of the TAP tests.

-- Repeats eight coordinates, so that a high-dimensional vector is easy to search and compresses well.
CREATE FUNCTION make_vector(seed bigint, dims int) RETURNS real[] IMMUTABLE STRICT
	RETURN ARRAY(SELECT (hashint8(seed * 8 + i % 8) / 2 ^ 31)::real
		FROM generate_series(1, dims) i);

-- Maps an id to a seed.  Some ids get NULL, and many share the seeds 0 to 2, which gives duplicates.
CREATE FUNCTION get_row_seed(id bigint) RETURNS bigint IMMUTABLE
	RETURN CASE WHEN id % 41 = 0 THEN NULL WHEN id % 11 = 0 THEN id % 3 ELSE id END;
