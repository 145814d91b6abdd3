-- The tables that the examples in the docs assume.  t/examples.pl runs the examples.

CREATE EXTENSION vsearch;

CREATE FUNCTION make_embedding(seed int) RETURNS real[] IMMUTABLE
	RETURN ARRAY(SELECT (hashint4(seed * 16 + i) / 2 ^ 31)::real FROM generate_series(1, 16) i);

CREATE TABLE items (id bigint PRIMARY KEY, tenant int, embedding real[]);
INSERT INTO items SELECT i, i % 10, make_embedding(i) FROM generate_series(1, 2000) i;
CREATE INDEX items_idx ON items USING hnsw_ps (embedding cosine_ops);

CREATE TABLE questions AS SELECT make_embedding(-i) AS embedding FROM generate_series(1, 200) i;
CREATE TABLE traces AS SELECT id, embedding AS samples FROM items WHERE id <= 200;

SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') AS has_pgvector \gset
\if :has_pgvector
CREATE EXTENSION vector;
CREATE TABLE documents AS SELECT id, embedding::vector(16) FROM items;
CREATE TABLE document_queries AS SELECT embedding::vector FROM questions;
\endif

ANALYZE;
