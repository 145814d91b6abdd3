-- vsearch_check: its counts, its arguments and its privilege checks.

CALL create_items(1000, $$CASE WHEN i <= 10 THEN NULL WHEN i <= 20 THEN make_zeros(8)
						  WHEN i <= 100 THEN make_gaussian(0, 8) ELSE make_gaussian(i, 8) END$$);
CALL create_indexes('items');
SELECT * FROM count_entries('items');
SELECT DISTINCT live, dead FROM get_indexes('items'), vsearch_check(index, heap => false);

-- Entries remain until VACUUM, which frees the slot of each vector that has no rows left.
CREATE TEMP TABLE initial_counts AS SELECT index, free FROM get_indexes('items'), vsearch_check(index);
DELETE FROM items WHERE id % 2 = 0;
SELECT * FROM count_entries('items');
VACUUM items;
SELECT * FROM count_entries('items');
SELECT bool_and(c.free - b.free >= 450) AS are_slots_freed FROM initial_counts b, vsearch_check(index) c;

-- A predicate that is wrongly declared IMMUTABLE leaves rows out of the index.
CREATE FUNCTION pg_temp.is_included(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
AS 'BEGIN RETURN id > 200; END';
CALL drop_indexes('items');
CALL create_indexes('items', 'WHERE pg_temp.is_included(id)');
SELECT * FROM count_entries('items');
CREATE OR REPLACE FUNCTION pg_temp.is_included(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
AS 'BEGIN RETURN true; END';
SELECT * FROM count_entries('items');
DELETE FROM items WHERE id <= 100;
SELECT * FROM count_entries('items');

-- A partitioned index reports the sums over its partitions.
CREATE TEMP TABLE partitioned (id int, v real[]) PARTITION BY RANGE (id);
CREATE TEMP TABLE low_part PARTITION OF partitioned FOR VALUES FROM (0) TO (100);
CREATE TEMP TABLE high_part PARTITION OF partitioned DEFAULT PARTITION BY HASH (id);
CALL create_indexes('partitioned');
SELECT * FROM count_entries('partitioned');
CREATE TEMP TABLE high_leaf PARTITION OF high_part FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO partitioned SELECT i, make_gaussian(i, 4) FROM generate_series(0, 249) i;
SELECT * FROM count_entries('partitioned');
SELECT * FROM count_entries('low_part');

CREATE TABLE restricted AS SELECT i AS id, make_gaussian(i, 4) AS v FROM generate_series(1, 20) i;
CREATE INDEX restricted_id ON restricted (id);
CREATE INDEX restricted_v ON restricted USING hnsw_ps (v);

SELECT try_statement($$SELECT vsearch_check('restricted')$$);
SELECT try_statement($$SELECT vsearch_check('restricted_id')$$);
SELECT left(try_statement('SELECT vsearch_check(0)'), 2) AS no_such_index;
SELECT live FROM vsearch_check(NULL);

-- The counts reveal information about all rows, so the caller must be allowed to read all rows.
CREATE ROLE regress_vsearch_reader;
\set check 'SET ROLE regress_vsearch_reader; SELECT vsearch_check(''restricted_v'', false)'
SELECT try_statement(:'check');
GRANT SELECT ON restricted TO regress_vsearch_reader;
SELECT try_statement(:'check');
-- Index expressions run as the table's owner, so the SELECT privilege is not sufficient.
CREATE INDEX restricted_partial ON restricted USING hnsw_ps (v) WHERE id > 5;
CREATE INDEX restricted_slice ON restricted USING hnsw_ps ((v[1:2]));
SELECT try_statement($$SET ROLE regress_vsearch_reader; SELECT vsearch_check('restricted_partial')$$);
SELECT try_statement($$SET ROLE regress_vsearch_reader; SELECT vsearch_check('restricted_slice')$$);
ALTER TABLE restricted ENABLE ROW LEVEL SECURITY;
SELECT try_statement(:'check');
ALTER TABLE restricted OWNER TO regress_vsearch_reader;
SELECT try_statement(:'check');
ALTER TABLE restricted FORCE ROW LEVEL SECURITY;
SELECT try_statement(:'check');

-- vsearch.pause_at is restricted, because it can block inserts and VACUUM.
SELECT try_statement($$SET ROLE regress_vsearch_reader; SET vsearch.pause_at = 'insert_added'$$);

BEGIN READ ONLY;
SELECT live, missing FROM vsearch_check(index => 'restricted_v', heap => true);
COMMIT;

DROP TABLE restricted;
DROP ROLE regress_vsearch_reader;
