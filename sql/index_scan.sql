-- A scan returns rows in order for as long as the executor fetches them.

CALL create_items(2000, 'make_gaussian(i, 16)', query_count => 20);
UPDATE items SET tag = id % 100;
CALL create_indexes('items');

SELECT k, check_indexes('items', k) FROM unnest('{1, 100}'::int[]) k;
SELECT filter, check_indexes('items', filter => filter)
FROM unnest('{tag < 10, tag = 0}'::text[]) filter;

-- These scans reach the end of the index.
DELETE FROM queries WHERE ctid > '(0,5)';
SELECT k, check_indexes('items', k) FROM unnest('{1000, 5000}'::int[]) k;
SELECT filter, check_indexes('items', filter => filter) FROM unnest('{id <= 30, id < 0}'::text[]) filter;

-- With ef_search = 1 the search finds many rows out of order, and must skip them to keep the result
-- sorted.
SELECT check_indexes('items', k => 300, recall => 0.5, ef => 1);

-- A full scan that spills to disk.
SET work_mem = '64kB';
SELECT check_full_scan('items');
RESET work_mem;

-- A row-level security policy acts as a filter.
CREATE ROLE regress_vsearch_tenant;
GRANT SELECT ON items TO regress_vsearch_tenant;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON items USING (tag < 20);
GRANT SELECT ON indexes TO regress_vsearch_tenant;
\set tenant_query 'SELECT tag FROM items ORDER BY v <-> make_gaussian(0, 16) LIMIT 10'
SET ROLE regress_vsearch_tenant;
SELECT uses_index(:'tenant_query'), count(*), bool_and(tag < 20) AS are_all_visible FROM (:tenant_query) s;
RESET ROLE;
DROP OWNED BY regress_vsearch_tenant;
DROP ROLE regress_vsearch_tenant;

-- A cursor without LIMIT uses the index only if approximate_without_limit is on.
CALL create_items(3000, 'ARRAY[i, 0]');
CALL create_indexes('items', condition => $$metric = 'l2'$$);
SET enable_seqscan = off;
\set cursor_query 'SELECT id FROM items ORDER BY v <-> ''{1000.25,0}'''
SELECT uses_index('DECLARE c CURSOR FOR ' || :'cursor_query');
SET vsearch.approximate_without_limit = on;
SELECT uses_index('DECLARE c CURSOR FOR ' || :'cursor_query');
BEGIN;
DECLARE forward NO SCROLL CURSOR FOR :cursor_query;
DECLARE scrolling SCROLL CURSOR FOR :cursor_query;
DECLARE held CURSOR WITH HOLD FOR :cursor_query;
FETCH 3 FROM forward;
FETCH 2 FROM held;

-- The transaction's later changes are not visible to the cursor.
INSERT INTO items VALUES (-1, '{1002,0}'), (-2, '{998.5,0}');
DELETE FROM items WHERE id = 1002;
FETCH 3 FROM forward;
MOVE 2991 IN forward;
FETCH ALL FROM forward;

MOVE 4 IN scrolling;
FETCH BACKWARD 2 FROM scrolling;
FETCH LAST FROM scrolling;
COMMIT;
FETCH 2 FROM held;
CLOSE held;

BEGIN;
DECLARE updating CURSOR FOR :cursor_query FOR UPDATE;
MOVE 2 IN updating;
UPDATE items SET tag = 1 WHERE CURRENT OF updating RETURNING id;
FETCH 1 FROM updating;
COMMIT;
