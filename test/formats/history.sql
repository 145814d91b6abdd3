-- Creates the indexes that scripts/store-format archives.  Together they contain every page kind.

CREATE EXTENSION vsearch;
\ir ../lib/vectors.sql
\ir ../lib/pgvector_values.sql

-- initial_rows rows exist at CREATE INDEX, and nearly as many are inserted afterwards.
CREATE TABLE cases (name text, method text, operator text, dims int, initial_rows int, definition text);
INSERT INTO cases VALUES
	('hnsw_l2', 'hnsw_ps', '<->', 8, 150, '(v l2_ops) WITH (m = 4)'),
	('hnsw_wide', 'hnsw_ps', '<#>', 4100, 2, '(v ip_ops) WITH (m = 2, bits = 16)'),
	('hnsw_4_bits', 'hnsw_ps', '<=>', 8, 150, '(v cosine_ops) WITH (m = 4, bits = 4)'),
	('hnsw_wide_8_bits', 'hnsw_ps', '<->', 8200, 2, '(v l2_ops) WITH (m = 2, bits = 8)'),
	('hnsw_basis', 'hnsw_ps', '<->', 260, 20, '(v l2_ops) WITH (m = 2)'),
	('vamana_8_bits', 'vamana_ps', '<#>', 8, 150, '(v ip_ops) WITH (m = 8, bits = 8)'),
	('vamana_cosine', 'vamana_ps', '<=>', 8, 150, '(v cosine_ops) WITH (m = 8)'),
	('vamana_ip', 'vamana_ps', '<#>', 8, 150, '(v ip_ops) WITH (m = 8)'),
	('hnsw_l1', 'hnsw_ps', '<+>', 8, 150, '(v l1_ops) WITH (m = 4)'),
	('hnsw_hamming', 'hnsw_ps', '<~>', 8, 150, '(convert_to_bits(v) bit_hamming_ops) WITH (m = 4)'),
	('vamana_jaccard', 'vamana_ps', '<%>', 8, 150, '(convert_to_bits(v) bit_jaccard_ops) WITH (m = 8)'),
	('hnsw_sparse_ip', 'hnsw_ps', '<#>', 8, 150, '(convert_to_terms(v) sparsevec_ip_ops) WITH (m = 12)'),
	('vamana_sparse_l1', 'vamana_ps', '<+>', 8, 150, '(convert_to_terms(v) sparsevec_l1_ops) WITH (m = 8)'),
	('hnsw_keys', 'hnsw_ps', '<->', 8, 150, '(v l2_ops, (id % 2), (id % 3 = 0)) WITH (m = 4)'),
	('etar_keys', 'etar_scan', '<->', 8, 1300, '(v l2_ops, (greatest(id % 20, 17)::text))'),
	('etar_l2', 'etar_scan', '<->', 8, 700, '(v l2_ops)'),
	('etar_ip', 'etar_scan', '<#>', 8, 400, '(v ip_ops) WITH (bits = 8)'),
	('etar_wide', 'etar_scan', '<=>', 8200, 4, '(v cosine_ops)'),
	('linf_tree', 'linf_subset', '<|>', 8, 100, '(v) WITH (segment_rows = 40, branching = 2)'),
	('linf_wide', 'linf_subset', '<|>', 600, 15, '(v)');

CREATE FUNCTION format_insert(c cases, first_id int, last_id int) RETURNS text
	RETURN format('INSERT INTO %I SELECT i, get_row_seed(i), make_vector(get_row_seed(i), %s)
		FROM generate_series(%s, %s) i', c.name, c.dims, first_id, last_id);

-- Rows with negative ids only train a basis.
-- The last VACUUM leaves dead rows in the index, and no transaction id in the table.
SELECT format('CREATE TABLE %I (id bigint, seed bigint, v real[]) WITH (autovacuum_enabled = off)', name),
	format_insert(cases, 1, initial_rows),
	CASE WHEN name = 'hnsw_basis' THEN format(
		'INSERT INTO %I SELECT -i, NULL, make_vector(i, 2) || array_fill(0::real, ARRAY[%s]) FROM generate_series(1, 2100) i',
		name, dims - 2) END,
	format('CREATE INDEX %1$s_idx ON %1$I USING %s %s', name, method, definition),
	format('DELETE FROM %I WHERE id < 0', name),
	format_insert(cases, initial_rows + 1, initial_rows * 7 / 4),
	format('INSERT INTO %I VALUES (0, NULL, array_fill(0, ARRAY[%s]))', name, dims),
	format('ANALYZE %I (id)', name),
	format('DELETE FROM %I WHERE id %% 5 = 1', name),
	format('VACUUM (INDEX_CLEANUP ON) %I', name),
	format_insert(cases, initial_rows * 7 / 4 + 1, initial_rows * 15 / 8),
	format('DELETE FROM %I WHERE id %% 20 = 2', name),
	format('VACUUM (FREEZE, INDEX_CLEANUP OFF) %I', name)
FROM cases \gexec

CHECKPOINT;
