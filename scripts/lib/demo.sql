-- The part of "make demo" that follows the loading of items and queries.

\pset footer off
CREATE EXTENSION vsearch;
VACUUM ANALYZE items, queries;

\echo
\set ECHO queries
SET maintenance_work_mem = '1GB';
\timing on
CREATE INDEX items_idx ON items USING hnsw_ps (embedding);
\timing off
\set ECHO none

SELECT label FROM queries WHERE id = 1 \gset
\echo
\echo 'The nearest neighbors of an unseen image of a' :label:
\echo
\set ECHO queries
SELECT id, label, embedding <-> (SELECT embedding FROM queries WHERE id = 1) AS distance
FROM items ORDER BY distance LIMIT 10;
\set ECHO none

EXPLAIN (COSTS OFF)
SELECT id FROM items ORDER BY embedding <-> (SELECT embedding FROM queries WHERE id = 1) LIMIT 10;

\echo 'Recall and speed on 1,000 unseen images, with default settings:'
\echo
CREATE VIEW unseen AS SELECT embedding FROM queries;
\set ECHO queries
SELECT ef_search, recall::numeric(4, 3), ms::numeric(6, 2), exact_ms::numeric(6, 0)
FROM vsearch_recall('items_idx', queries => 'unseen', sample => 1000);
\set ECHO none

\echo 'A higher target needs no rebuild:'
\echo
\set ECHO queries
ALTER INDEX items_idx SET (target_recall = 0.99);
\pset tuples_only on
\pset format unaligned
SELECT vsearch_scaling_report('items_idx', queries => 'unseen');
