# Sparse vectors that exceed their nodes: parallel builds, crashes, slot reuse and a standby.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

plan skip_all => 'pgvector is not installed' unless Vsearch::Node->init_new('probe')->has_extension('vector');

my $primary = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [ 'wal_consistency_checking = generic', 'wal_keep_size = 1GB', 'max_parallel_maintenance_workers = 2', 'maintenance_work_mem = 96MB' ]);

# A vector has 30, 330 or 1,230 terms, which take no, one or three further slots.
$primary->run_sql(
	q{CREATE EXTENSION vsearch_pgvector CASCADE;
	CREATE FUNCTION make_terms(seed int) RETURNS sparsevec IMMUTABLE
	RETURN (SELECT format('{%s}/1000000', string_agg(
				(100 * n + abs(hashint4(seed * 2000 + n) % 3)) || ':' || 1 + abs(hashint4(-seed * 2000 - n) % 100), ','))::sparsevec
			FROM generate_series(1, 30 + 300 * (seed % 3) * (seed % 3)) n);
	CREATE TABLE items (id int, tenant int, v sparsevec) WITH (parallel_workers = 2);
	INSERT INTO items SELECT i, i % 4, make_terms(i % 280) FROM generate_series(1, 300) i});

my $standby = $primary->start_standby;

# Runs one test for each server: vsearch_check() passes, and the index returns every row in order.
sub check_servers
{
	my ($description) = @_;
	my $format = q{SELECT (v <=> make_terms(1001)) %s AS d FROM items ORDER BY d LIMIT 10000};

	$primary->wait_for_replay($standby);
	for my $node ($primary, $standby)
	{
		is( $node->run_sql(
				"SELECT missing FROM vsearch_check('items_idx'); SET enable_seqscan = off; SET enable_sort = off;
				SET vsearch.target_recall = 1;" . sprintf($format, '')),
			"0\n" . $node->run_sql(sprintf($format, '+ 0')),
			$node->name . ": $description");
	}
	return;
}

sub crash_at
{
	my ($pause_point, $sql) = @_;
	my @sessions = $primary->run_until_blocked("SET vsearch.pause_at = '$pause_point'; $sql");

	$primary->flush_wal;
	$primary->crash_and_recover;
	$_->{run}->kill_kill for @sessions;
	return;
}

my $remainder = 0;

for my $columns ('v sparsevec_cosine_ops', 'v sparsevec_cosine_ops, tenant')
{
	my $first_id = 1000 * ($remainder + 1);
	my $insert = "INSERT INTO items VALUES ($first_id, 0, make_terms(3 * $first_id + 2))";

	is($primary->count_build_workers("CREATE INDEX items_idx ON items USING hnsw_ps ($columns)"),
		2, "($columns) is built in parallel");
	check_servers('after the build');

	# The retried row must not join the node whose vector is incomplete.
	crash_at('insert_vector_written', $insert);
	$primary->run_sql($insert);
	check_servers('after a crash in an insert');

	for my $pause_point (qw(vacuum_marked vacuum_repaired))
	{
		$primary->run_sql('DELETE FROM items WHERE id % 7 = ' . $remainder++);
		crash_at($pause_point, 'VACUUM items');
		$primary->run_sql(
			"INSERT INTO items SELECT 7 * i + 6, i % 4, make_terms(i) FROM generate_series($first_id + 1, $first_id + 20) i;
			VACUUM (INDEX_CLEANUP ON) items");
		$first_id += 20;
		check_servers("after a crash at $pause_point");
	}

	$primary->run_sql('BEGIN; CREATE TABLE saved AS TABLE items; DELETE FROM items; COMMIT; VACUUM items');
	is( $primary->run_sql(
			"SELECT free >= 2 * (pg_relation_size('items_idx') / 8192 - 5) FROM vsearch_check('items_idx')"),
		't', 'VACUUM frees both slots of every page but those of the metadata');
	$primary->run_sql('DROP INDEX items_idx; INSERT INTO items TABLE saved; DROP TABLE saved');
}

done_testing();
