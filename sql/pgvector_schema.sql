-- pgvector in a separate schema, and the empty search_path that a restore uses.

CREATE SCHEMA pgv;
CREATE EXTENSION vector SCHEMA pgv;
CREATE EXTENSION vsearch_pgvector;

CALL create_items(2000, 'add_noise(make_gaussian(i / 2, 4), i, 1e-6)', type => 'pgv.vector');
CALL create_indexes('items');

SET search_path = '';
REINDEX TABLE items;
INSERT INTO items SELECT -id, v FROM items WHERE id <= 100;
DELETE FROM items WHERE id % 7 = 0;
VACUUM items;
SELECT DISTINCT unreachable, missing
FROM public.indexes, public.vsearch_check(index) WHERE tbl = 'items'::regclass;

SET search_path = public;
SET vsearch.target_recall = 0.999;
-- The operator of linf_subset belongs to vsearch, so it is in vsearch's schema.
SELECT is_indexed, result = (run_with_index('items', NULL, query)).result AS is_same
FROM format($$SELECT v <|> '[1,0,1,0]' FROM items ORDER BY 1 LIMIT 10$$) query,
	 run_with_index('items', 'items_linf_subset_linf', query);
BEGIN;
DROP INDEX items_linf_subset_linf;
SELECT * FROM compare_plans('items', $$SELECT v OPERATOR(pgv.<->) '[1,0,1,0]' FROM items ORDER BY 1 LIMIT 10$$);
ROLLBACK;
RESET vsearch.target_recall;

SET search_path = public, pgv;
SELECT check_indexes('items');

DROP TABLE items, queries;
DROP EXTENSION vsearch_pgvector, vector;
DROP SCHEMA pgv;
