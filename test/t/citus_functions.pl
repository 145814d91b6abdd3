# The SQL functions on each kind of Citus table, with their privileges and errors.  citus.pl tests a cluster.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;

# A shard's index gets a truncated name with a hash.
my $LONG_NAME = 'x' x 63;

# Citus connects to its own node by host name.
my $node = Vsearch::Node->init_new(
	'main',
	conf => [
		'shared_preload_libraries = citus', 'citus.enable_statistics_collection = off',
		'citus.shard_count = 4', 'max_connections = 50',
		"listen_addresses = '127.0.0.1'", "citus.local_hostname = '127.0.0.1'",
		"citus.node_conninfo = 'sslmode=disable'"
	]);

plan skip_all => 'Citus is not installed' unless $node->has_extension('citus');
$node->start;
$node->run_sql('CREATE EXTENSION citus; CREATE EXTENSION vsearch;' . slurp_file('lib/vectors.sql'));
$node->run_sql(
	q{CREATE TABLE local_items AS SELECT i AS id, make_vector(i, 8) AS v FROM generate_series(1, 400) i;
	CREATE TABLE "Items" (LIKE local_items);
	CREATE TABLE reference_items (LIKE local_items);
	SELECT create_distributed_table('"Items"', 'id'), create_reference_table('reference_items');
	INSERT INTO "Items" TABLE local_items;
	INSERT INTO reference_items TABLE local_items;
	CREATE INDEX local_idx ON local_items USING hnsw_ps (v);
	CREATE INDEX reference_idx ON reference_items USING hnsw_ps (v);
	CREATE INDEX "100% of 'Items'" ON "Items" USING hnsw_ps (v);
	CREATE INDEX etar_idx ON "Items" USING etar_scan (v);
	CREATE INDEX linf_idx ON "Items" USING linf_subset (v);
	CREATE SCHEMA private;
	CREATE TABLE private.parted (LIKE local_items) PARTITION BY RANGE (id);
	CREATE TABLE private.low PARTITION OF private.parted FOR VALUES FROM (0) TO (200);
	CREATE TABLE private.high PARTITION OF private.parted DEFAULT;
	SELECT create_distributed_table('private.parted', 'id');
	INSERT INTO private.parted TABLE local_items;
	CREATE INDEX parted_idx ON private.parted USING hnsw_ps (v);
	CREATE TABLE managed_items AS TABLE local_items;
	CREATE INDEX managed_idx ON managed_items USING hnsw_ps (v);
	SELECT citus_add_local_table_to_metadata('managed_items');}
	  . qq{CREATE INDEX $LONG_NAME ON "Items" USING vamana_ps (v)});

for my $index (q{"100% of 'Items'"}, $LONG_NAME, qw(etar_idx linf_idx reference_idx private.parted_idx managed_idx))
{
	is( $node->run_sql(
			"SELECT live, missing FROM vsearch_check(\$\$$index\$\$);
			SELECT n_rows FROM vsearch_indexes WHERE index = \$\$$index\$\$::regclass;
			SELECT recall, short_queries FROM vsearch_recall(\$\$$index\$\$, ef_search => '{1000}', sample => 10)"),
		"400|0\n400\n1|0",
		"$index: vsearch_check, the view and vsearch_recall");
}
is($node->run_sql(q{SELECT live, missing FROM vsearch_check('etar_idx', heap => false)}), '400|', 'heap => false');
is( $node->run_sql(
		q{CREATE FUNCTION private.is_odd(id int) RETURNS boolean IMMUTABLE RETURN id % 2 = 1;
		SET search_path = public, private;
		SELECT short_queries FROM vsearch_recall('etar_idx', filter => $$is_odd(id) AND '\' <> '%s'$$, sample => 10)}),
	0,
	"a filter is sent verbatim, and uses the caller's search path");

# Privileges and errors.

$node->run_sql(
	q{CREATE ROLE reader LOGIN; CREATE ROLE monitor LOGIN; GRANT pg_monitor TO monitor;
	GRANT SELECT (id) ON "Items" TO reader; GRANT SELECT ON reference_items TO reader});
is($node->run_sql(q{SET ROLE reader; SELECT live FROM vsearch_check('reference_idx')}), 400, 'SELECT suffices');
like($node->capture_stderr("SET ROLE reader; SELECT vsearch_$_"), qr/42501/, "vsearch_$_ checks privileges")
  for q{check('etar_idx')}, q{recall('etar_idx')}, q{calibrate('reference_idx')}, q{feedback_reset('reference_idx')};
is( $node->run_sql(
		q{SET ROLE monitor;
		SELECT n_rows, queries FROM vsearch_indexes JOIN vsearch_stat_indexes USING (index)
		WHERE index::text = 'private.parted_idx'}),
	'400|0',
	'pg_monitor suffices for the views');
like(
	$node->capture_stderr(q{SELECT vsearch_recall('etar_idx', filter => 'id / 0 = 1')}),
	qr/22012: division by zero\nCONTEXT:  on node /,
	"a shard's error keeps its SQLSTATE");
like(
	$node->capture_stderr(q{BEGIN; TRUNCATE "Items"; SELECT vsearch_check('etar_idx')}),
	qr/25001: the shards of index "etar_idx" cannot be read/,
	"a function does not wait for its own transaction's locks");

my @calls = (
	q{etar_head('etar_idx', make_vector(0, 8))},
	q{linf_nearest('linf_idx', make_vector(0, 8))},
	q{linf_coordinates('linf_idx')},
	map { "$_('reference_idx')" }
	  qw(scaling scaling_fit recommend_ef cost_model advise scaling_report));

like($node->capture_stderr("SELECT vsearch_$_"), qr/0A000: the rows of Citus table/, "vsearch_$_ is an error")
  for @calls;

is( $node->run_sql(q{SELECT lid, duplicate_fraction FROM vsearch_lid('"Items"', 'v', 10)}),
	$node->run_sql(q{SELECT lid, duplicate_fraction FROM vsearch_lid('local_items', 'v', 10)}),
	'vsearch_lid reads every shard');
is($node->run_sql(q{SELECT live FROM vsearch_check('local_idx')}), 400, 'a local table is not affected');

done_testing();
