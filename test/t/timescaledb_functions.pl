# The SQL functions cover a hypertable's chunks, and reject compressed ones.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->init_new(
	'main',
	conf => [
		'shared_preload_libraries = timescaledb', 'timescaledb.telemetry_level = off',
		'timescaledb.max_background_workers = 0'
	]);

plan skip_all => 'TimescaleDB is not installed' unless $node->has_extension('timescaledb');
$node->start;
$node->run_sql('CREATE EXTENSION timescaledb; CREATE EXTENSION vsearch;' . slurp_file('lib/vectors.sql'));

# Because of the dropped column, the attribute numbers of the chunks and the hypertable differ.
$node->run_sql(
	q{CREATE TABLE items (dropped int, id int NOT NULL, v real[]);
	ALTER TABLE items DROP dropped;
	SELECT create_hypertable('items', 'id', chunk_time_interval => 400);
	INSERT INTO items SELECT i, make_vector(i, 8) FROM generate_series(0, 1199) i;
	CREATE INDEX partial_idx ON items USING hnsw_ps (v) WHERE id % 2 = 0;
	CREATE INDEX wide_idx ON items USING hnsw_ps (v) WITH (ef_search = 77);}
	  . join('', map { "CREATE INDEX $_->{method}_idx ON items USING $_->{method} (v);" } @METHODS)
	  . 'ANALYZE items');

for my $index (map { "$_->{method}_idx" } @METHODS)
{
	is($node->run_sql("SELECT live, missing FROM vsearch_check('$index')"), '1200|0', "$index: vsearch_check");
	is( $node->run_sql(
			"SELECT vsearch_calibrate('$index');
			SELECT n_rows FROM vsearch_indexes WHERE index = '$index'::regclass"),
		"\n1200",
		"$index: vsearch_calibrate and the view");
	is( $node->run_sql(
			"SELECT recall, short_queries FROM vsearch_recall('$index', ef_search => '{1000}', sample => 10)"),
		'1|0',
		"$index: vsearch_recall");
}
is($node->run_sql(q{SELECT live FROM vsearch_check('partial_idx')}), 600, 'chunk indexes match by predicate');
is( $node->run_sql(
		q{SET vsearch.ef_search = 0; SELECT ef_search FROM vsearch_indexes WHERE index = 'wide_idx'::regclass}),
	77,
	'and by name among equal definitions');
is( $node->run_sql(
		q{CREATE INDEX parity_idx ON items USING hnsw_ps (v, (id % 2));
		CREATE INDEX id_idx ON items USING hnsw_ps (v, id);
		SELECT format('ALTER INDEX %s RENAME TO renamed_%s', indexrelid::regclass, indexrelid)
		FROM pg_index JOIN show_chunks('items') c ON indrelid = c WHERE indnatts = 2 \gexec
		SELECT live FROM vsearch_check('parity_idx');
		DROP INDEX parity_idx, id_idx}),
	1200,
	'and by key columns');
is( $node->run_sql(
		q{SELECT id FROM items i JOIN vsearch_linf_nearest('linf_subset_idx', make_vector(700, 8))
			ON (i.tableoid, i.ctid) = (row_tableoid, row_ctid)}),
	700,
	'vsearch_linf_nearest names the chunk');
is($node->run_sql(q{SELECT n_rows FROM vsearch_recommend_ef('hnsw_ps_idx', 0.5, k => 1)}),
	1200, 'the scaling functions read every chunk');

my $lid_query = q{SELECT lid, duplicate_fraction FROM vsearch_lid('items', 'v', 10, 1200)};
my $lid = $node->run_sql($lid_query);

$node->run_sql('DROP INDEX partial_idx, wide_idx, vamana_ps_idx, etar_scan_idx');
SKIP:
{
	skip 'this edition of TimescaleDB has no compression', 1
	  if $node->run_sql('SHOW timescaledb.license') eq 'apache';

	my $chunk = $node->run_sql(
		q{ALTER TABLE items SET (timescaledb.compress, timescaledb.compress_segmentby = '');
		SELECT compress_chunk(c) FROM show_chunks('items', older_than => 400) c});
	my $error = $node->capture_stderr(q{SELECT vsearch_check('hnsw_ps_idx')});
	my ($hinted_call) = $error =~ /as in: (.*)/;

	like($error, qr/0A000: table "items" has compressed rows/, 'a compressed chunk is an error');
	is(join(' ', $node->run_sql($hinted_call) =~ /\|\((\d+),/g), '400 400 400 400', 'the hint checks the other chunks');
	like($node->capture_stderr("SELECT $_"), qr/has compressed rows/, "$_ is an error too")
	  for q{vsearch_recall('hnsw_ps_idx')}, q{vsearch_linf_nearest('linf_subset_idx', make_vector(0, 8))},
	  "vsearch_check(index) FROM vsearch_indexes JOIN pg_index ON indexrelid = index AND indrelid = '$chunk'::regclass";
	like(
		$node->run_sql(q{SELECT n_rows, advice FROM vsearch_indexes WHERE index = 'hnsw_ps_idx'::regclass}),
		qr/^\|.*compressed rows.*\Q$hinted_call\E/,
		'the view has the hint as its advice');
	is($node->run_sql($lid_query), $lid, 'vsearch_lid reads compressed rows');
}

done_testing();
