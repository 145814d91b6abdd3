-- The ef_search that is recommended for an index with key columns suffices for a query of one key.

CALL create_items(6000, 'make_gaussian(i, 16)', query_count => 200);
UPDATE items SET tag = CASE WHEN id <= 1500 THEN 0 ELSE id % 30 + 1 END;
CREATE TYPE pg_temp.size AS ENUM ('small', 'large');
CREATE DOMAIN pg_temp.group_size AS pg_temp.size;
ALTER TABLE items ADD size pg_temp.group_size DEFAULT 'large', ADD owner char(10) DEFAULT 'O''Neil', ADD day date;
CREATE INDEX items_idx ON items USING hnsw_ps (v, (tag + 1), size, owner COLLATE "C", day) WITH (m = 4);
ANALYZE items;
SET client_min_messages = warning;
SELECT n_rows, basis, recall BETWEEN 0.94 AND 0.97 AS meets_target
FROM vsearch_recommend_ef('items_idx', 0.95, queries => 'queries') e,
	 vsearch_recall('items_idx', ef_search => ARRAY[e.ef_search], queries => 'queries', filter => 'tag + 1 = 1');
RESET client_min_messages;
DROP TABLE items, queries;
