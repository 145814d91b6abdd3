# Changing an index's dimensions, with concurrent sessions, parallel builds, a crash and a standby.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 'logical',
	conf => [ 'wal_consistency_checking = generic', 'max_wal_senders = 4' ]);
my $standby = $node->start_standby;

sub format_vector_insert
{
	my ($name, $dims, $first_id, $last_id) = @_;
	return "INSERT INTO $name SELECT i, make_vector(i, $dims) FROM generate_series($first_id, $last_id) i;";
}

sub format_search
{
	my ($name, $method, $dims) = @_;
	return "SELECT id FROM $name ORDER BY v $method->{operator} make_vector(7, $dims) LIMIT 3;";
}

sub search_without_index
{
	return $node->run_sql('SET enable_indexscan = off;' . format_search(@_));
}

sub wait_for_lock_waiters
{
	my ($count) = @_;
	return $node->wait_until("count(*) = $count FROM pg_locks WHERE locktype = 'relation' AND NOT granted");
}

sub check_row_count
{
	my ($server, $name, $row_count, $description) = @_;

	is($server->run_sql("SELECT live, unreachable, missing FROM vsearch_check('${name}_idx')"),
		"$row_count|0|0", "$name: $description");
	return;
}

for my $method (@METHODS)
{
	my $name = $method->{method};
	my $create_index = "CREATE INDEX ${name}_idx ON $name USING $name (v);";
	my $settings = "$FORCE_INDEX_SQL $EXACT_SEARCH_SQL";

	$node->run_sql("CREATE TABLE $name (id int, v real[]) WITH (parallel_workers = 2); $create_index");
	$node->run_sql('BEGIN;' . format_vector_insert($name, 2, 1, 50) . 'ROLLBACK');

	# Two inserters wait for the same lock, and the second finds the dimensions that it needs.
	my $reader = $node->open_session;
	$reader->query_safe("BEGIN; SELECT count(*) FROM $name");
	my @inserters = map { $node->run_in_background(format_vector_insert($name, 3, $_, $_ + 99)) } 1, 101;
	wait_for_lock_waiters(2);
	$reader->query_safe('COMMIT');
	$_->quit for @inserters;
	check_row_count($node, $name, 200, 'concurrent inserters both succeed');

	# Another transaction can still roll back its deletion.
	$reader->query_safe("BEGIN; DELETE FROM $name");
	like($node->capture_stderr(format_vector_insert($name, 4, 1, 1)), qr/22000: vector has 4 dimensions/,
		"$name: rows whose deletion is uncommitted are live");
	$reader->query_safe('ROLLBACK');

	# An older snapshot still finds the rows that the new file lacks.
	my $dims = 3;
	my %changes = (
		'an insert' => sub { "DELETE FROM $name; $_[0]" },
		'REINDEX' => sub { "DELETE FROM $name; REINDEX INDEX ${name}_idx; $_[0]" },
		'CREATE INDEX' => sub { "DROP INDEX ${name}_idx; DELETE FROM $name; $_[0] $create_index" });
	for my $change (sort keys %changes)
	{
		my $expected = search_without_index($name, $method, $dims);

		$reader->query_safe("$settings BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
		$node->run_sql('BEGIN;' . $changes{$change}->(format_vector_insert($name, $dims + 1, 1, 200)) . 'COMMIT');
		is($reader->query_safe(format_search($name, $method, $dims)),
			$expected, "$name: an older snapshot's result after $change");
		$reader->query_safe('COMMIT');
		$dims++;
		check_row_count($node, $name, 200, "the index after $change");
	}

	# A cached plan waits for the index's lock only after it has been validated.
	$reader->query_safe("SET plan_cache_mode = force_generic_plan; PREPARE nearest AS "
		  . format_search($name, $method, $dims) . 'EXECUTE nearest');
	my $writer = $node->open_session;
	$writer->query_safe("BEGIN; DELETE FROM $name;" . format_vector_insert($name, 2, 1, 1));
	$reader->query_until(qr/started/, "\\echo started\nEXECUTE nearest;\n");
	wait_for_lock_waiters(1);
	$writer->query_safe("DELETE FROM $name;" . format_vector_insert($name, $dims, 301, 500) . 'COMMIT');
	is($reader->query('\\echo :LAST_ERROR_SQLSTATE'), '40001', "$name: a stale cached plan fails");
	$_->quit for $reader, $writer;

	# Each process of a parallel build reads dead rows first.
	$node->run_sql("DROP INDEX ${name}_idx; TRUNCATE $name;" . format_vector_insert($name, 8, 1, 1500));
	cmp_ok(
		$node->count_build_workers(
			"SET maintenance_work_mem = '256MB';
			BEGIN; UPDATE $name SET v = make_vector(id, 7); $create_index COMMIT"),
		'>', 0,
		"$name: a parallel build after an update");
	check_row_count($node, $name, 1500, 'the build omits the dead rows');
}

# The primary does not know that a standby's snapshot sees the rows which a new file omits.
$node->run_sql('CREATE TABLE replicated (id int PRIMARY KEY, v real[]); CREATE INDEX ON replicated USING hnsw_ps (v);'
	  . format_vector_insert('replicated', 3, 1, 20));
$node->wait_for_replay($standby);
my $old_result = search_without_index('replicated', $METHODS[0], 3);
my $standby_reader = $standby->open_session;
$standby_reader->query_safe("$FORCE_INDEX_SQL BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
$node->run_sql('DELETE FROM replicated;' . format_vector_insert('replicated', 4, 21, 21));
$node->wait_for_replay($standby);
is($standby_reader->query_safe(format_search('replicated', $METHODS[0], 3)),
	$old_result, "a standby's older snapshot keeps its result");
$standby_reader->quit;

# Logical decoding cannot process a new file in the middle of an upsert.
$node->run_sql(q{DELETE FROM replicated; SELECT pg_create_logical_replication_slot('decoder', 'pgoutput')});
like($node->capture_stderr(q{INSERT INTO replicated VALUES (22, '{1,2}') ON CONFLICT DO NOTHING}),
	qr/22000: vector has 2 dimensions/, 'an upsert does not change the dimensions under logical decoding');
$node->run_sql(q{SELECT pg_drop_replication_slot('decoder')});

# A crash keeps the committed changes, and undoes an uncommitted one.
$node->run_sql(
	'CREATE UNLOGGED TABLE unlogged_items (id int, v real[]);
	CREATE INDEX unlogged_items_idx ON unlogged_items USING etar_scan (v);
	BEGIN;' . format_vector_insert('unlogged_items', 2, 1, 5)
	  . 'ROLLBACK;' . format_vector_insert('unlogged_items', 3, 1, 5));
$node->run_sql("INSERT INTO $_->{method} VALUES (0, NULL); DELETE FROM $_->{method} WHERE id > 0;"
	  . format_vector_insert($_->{method}, 9, 1, 300))
  for @METHODS;
my @sessions = $node->run_until_blocked(
	q{SET vsearch.pause_at = 'dimensions_reset'; BEGIN; DELETE FROM hnsw_ps;}
	  . format_vector_insert('hnsw_ps', 2, 1, 1));
$node->flush_wal;
$node->stop('immediate');
$_->{run}->kill_kill for @sessions;
$node->start;

# The standby holds the crashed transaction's lock until it replays a checkpoint after the restart.
$node->run_sql('CHECKPOINT');
$node->wait_for_replay($standby);
for my $method (@METHODS)
{
	my $name = $method->{method};

	check_row_count($node, $name, 301, 'after a crash');
	check_row_count($standby, $name, 301, 'on the standby');
	is($standby->run_sql("$FORCE_INDEX_SQL $EXACT_SEARCH_SQL" . format_search($name, $method, 9)),
		search_without_index($name, $method, 9), "$name: the standby's result");
}
$node->run_sql(format_vector_insert('unlogged_items', 4, 1, 5));
check_row_count($node, 'unlogged_items', 5, 'the new file has an init fork');

done_testing();
