-- Only live rows determine an index's dimensions; dead and rolled-back rows do not.

CREATE FUNCTION pg_temp.get_dimensions() RETURNS int[] LANGUAGE sql AS $$
	SELECT array_agg(DISTINCT dimensions) FROM vsearch_indexes JOIN indexes USING (index)
	WHERE tbl = to_regclass('items')
$$;

-- A rolled-back insert into an empty index.  The NULL rows are kept, and the rolled-back zero
-- vectors do not count as live.
CALL create_items(0, 'make_gaussian(i, 3)', query_count => 5);
CALL create_indexes('items');
CALL add_items(1, 2000, 'NULL::real[]');
BEGIN;
CALL add_items(2001, 2400, 'CASE WHEN i % 50 = 0 THEN make_zeros(2) ELSE make_gaussian(i, 2) END');
ROLLBACK;
SET enable_seqscan = off;
SELECT * FROM compare_plans('items', $$SELECT v <-> '{1,2,3}' FROM items ORDER BY 1 LIMIT 5$$);
RESET enable_seqscan;

-- The change of dimensions is rolled back with its transaction.
SELECT try_statement($$INSERT INTO items VALUES (0, '{1,2,3,4}')$$), pg_temp.get_dimensions();

-- If all earlier rows were aborted, the inserting transaction can use the index immediately.
BEGIN;
CALL add_items(2001, 2300, 'make_gaussian(i, 3)');
SELECT pg_temp.get_dimensions(), check_indexes('items');
COMMIT;
SELECT * FROM count_entries('items');

-- One live row causes an error, even if the same statement inserted it or it is a zero vector.
SELECT try_statement($$INSERT INTO items VALUES (0, '{1,2}')$$);
DELETE FROM items WHERE v IS NOT NULL;
SELECT try_statement($$INSERT INTO items VALUES (0, '{1,2}'), (0, '{1,2,3,4}')$$);
CALL drop_indexes('items');
CALL create_indexes('items', condition => $$metric = 'cosine'$$);
INSERT INTO items VALUES (0, make_zeros(3));
SELECT try_statement($$INSERT INTO items VALUES (0, '{1,2}')$$);

-- The transaction deletes all rows, and then runs INSERT, REINDEX or CREATE INDEX.
CALL create_items(300, 'make_gaussian(i, 2)', 'make_gaussian(i, 3)', 5);
CALL create_indexes('items');
BEGIN;
DELETE FROM items;
CALL add_items(1, 300, 'make_gaussian(i, 4)');
ROLLBACK;
SELECT pg_temp.get_dimensions(), * FROM count_entries('items');

BEGIN;
DELETE FROM items;
CALL add_items(1, 300, 'make_gaussian(i, 4)');
COMMIT;
SELECT pg_temp.get_dimensions(), * FROM count_entries('items');

BEGIN;
DELETE FROM items;
REINDEX TABLE items;
CALL add_items(1, 300, 'make_gaussian(i, 5)');
COMMIT;
SELECT pg_temp.get_dimensions(), * FROM count_entries('items');

BEGIN;
CALL drop_indexes('items');
UPDATE items SET v = make_gaussian(id, 3);
CALL create_indexes('items');
COMMIT;
SELECT pg_temp.get_dimensions(), * FROM count_entries('items');

-- Dead rows of the same dimensions are indexed, so the transaction can use its own index.
BEGIN;
CALL drop_indexes('items');
DELETE FROM items WHERE id <= 200;
CALL create_indexes('items');
SELECT check_indexes('items'), * FROM count_entries('items');
COMMIT;

-- An open scan still reads the old relation file, so the dimensions cannot change.
CALL create_items(300, 'make_gaussian(i, 2)', query_count => 0);
CREATE INDEX idx ON items USING hnsw_ps (v);
BEGIN;
SET LOCAL enable_seqscan = off;
DECLARE nearest CURSOR FOR SELECT id FROM items ORDER BY v <-> '{0,0}' LIMIT 300;
MOVE 1 IN nearest;
DELETE FROM items;
SELECT try_statement($$INSERT INTO items VALUES (0, '{1,2,3}')$$);
MOVE ALL IN nearest;
CLOSE nearest;
SELECT try_statement($$INSERT INTO items VALUES (0, '{1,2,3}')$$);
ROLLBACK;
DROP TABLE items;
