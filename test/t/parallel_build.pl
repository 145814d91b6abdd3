# Builds with parallel workers, and with maintenance_work_mem far below the size of the index.

use strict;
use warnings FATAL => 'all';

use List::Util 'sum0';
use Test::More;
use Vsearch::Node;

# With mmap, dynamic shared memory is in files, whose sizes can be measured.
my $node = Vsearch::Node->start_new(
	'main',
	conf => [ 'dynamic_shared_memory_type = mmap', 'max_parallel_maintenance_workers = 0' ]);
my $PARALLEL_SQL = q{SET max_parallel_maintenance_workers = 2; SET min_parallel_table_scan_size = 0;
	SET maintenance_work_mem = '96MB'; SELECT set_config('test.leader', pg_backend_pid()::text, false);};

# Each process waits for the others after its first rows, so every worker evaluates the expression.
$node->run_sql(
	q{CREATE FUNCTION run_action_in_worker(v real[], action text) RETURNS real[]
	IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
	BEGIN
		IF pg_backend_pid() = current_setting('test.leader')::int THEN RETURN v; END IF;
		CASE action
			WHEN 'fail' THEN RAISE 'a worker fails';
			WHEN 'shorten' THEN RETURN v[2:];
			WHEN 'wait' THEN PERFORM pg_advisory_xact_lock_shared(1);
		END CASE;
		RETURN v;
	END $$;
	CREATE FUNCTION copy_parallel_unsafe(v real[]) RETURNS real[] IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN v; END'});

sub measure_shared_bytes
{
	return sum0 map { -s } glob $node->data_dir . '/pg_dynshmem/*';
}

sub test_builds
{
	my ($table) = @_;
	my $name = $table->{name};
	my $reindex = "REINDEX INDEX ${name}_idx";

	is($node->count_build_workers("$PARALLEL_SQL REINDEX INDEX CONCURRENTLY ${name}_idx"),
		2, "$name: concurrently");
	$node->check_index($table, 'built concurrently by three processes');
	is($node->count_build_workers("$PARALLEL_SQL SET max_parallel_workers = 0; $reindex"),
		0, "$name: no worker is available");
	$node->check_index($table, 'built by the leader only');
	is($node->count_build_workers("$PARALLEL_SQL SET max_parallel_workers = 1; $reindex"),
		1, "$name: one worker is available");
	$node->check_index($table, 'built by two processes');

	# The deleted rows are visible to an older snapshot, so the build must index them.
	my $reader = $node->open_session;
	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$node->run_sql("DELETE FROM $name WHERE id % 10 = 0");
	is($node->count_build_workers("$PARALLEL_SQL $reindex"), 2, "$name: two workers are launched");
	$reader->quit;
	is($node->count_entries($table)->{live}, $table->{rows}, "$name: each row is indexed once");
  SKIP:
	{
		skip 'without autovacuum, a build keeps the old count', 1 if $node->pg_version >= 18;
		is($node->run_sql("SELECT reltuples FROM pg_class WHERE relname = '$name'"),
			$table->{rows} * 0.9, "$name: the table's live rows are counted");
	}
	$node->run_sql(format_insert($table, 10_001, 10_700));
	$node->vacuum_table($table);
	$node->check_index($table, 'after inserts and VACUUM');

	is( $node->count_build_workers(
			"$PARALLEL_SQL CREATE INDEX partial_idx ON $name USING $table->{method} (v) WHERE id < 4"),
		2, "$name: an index of three rows");
	is($node->run_sql(q{SELECT live, unreachable, missing FROM vsearch_check('partial_idx'); DROP INDEX partial_idx}),
		'3|0|0', "$name: the three rows are indexed");
	is( $node->count_build_workers(
			"$PARALLEL_SQL CREATE INDEX partial_idx ON $name USING $table->{method} (v) WHERE v IS NULL"),
		2, "$name: an index of NULLs");
	is($node->run_sql(q{SELECT live FROM vsearch_check('partial_idx'); DROP INDEX partial_idx}),
		$node->run_sql("SELECT count(*) FROM $name WHERE v IS NULL"), "$name: the NULLs are indexed");
	return;
}

sub test_failures
{
	my ($table) = @_;
	my $name = $table->{name};
	my $format_create_index = sub {
		"$PARALLEL_SQL CREATE INDEX ON $name USING $table->{method} (run_action_in_worker(v, '@_'))" };

	like($node->capture_stderr($format_create_index->('fail')), qr/a worker fails/, "$name: a worker's error");
	like($node->capture_stderr($format_create_index->('shorten')),
		qr/vector has \d+ dimensions, but/, "$name: processes that disagree on the dimensions");

	for my $case ([ 'pg_cancel_backend(leader_pid)', qr/canceling statement/ ],
		[ 'pg_terminate_backend(pid)', qr/terminating (connection|background worker)/ ])
	{
		my $before = measure_shared_bytes();
		my ($build, $lock_holder) = $node->run_until_blocked($format_create_index->('wait'));

		cmp_ok(measure_shared_bytes() - $before, '<', 1024 * 1024, "$name: little memory is shared");
		$node->run_sql("SELECT $case->[0] FROM pg_stat_activity WHERE wait_event = 'advisory' LIMIT 1");
		$_->quit for $build, $lock_holder;
		like($build->{stderr}, $case->[1], "$name: $case->[0] ends the build");
	}
	is($node->count_temporary_files, 0, "$name: no temporary file is left");
	return;
}

# The graph does not depend on maintenance_work_mem.
sub test_low_memory
{
	my ($table) = @_;
	my $name = $table->{name};
	my $reindex = "REINDEX INDEX ${name}_idx";
	my $low_ef_table = { %$table, settings => 'SET vsearch.ef_search = 1;' };

	$node->run_sql("SET maintenance_work_mem = '1GB'; SET temp_file_limit = 0; $reindex");
	my $expected = $node->run_knn_queries($low_ef_table);
	is($node->capture_stderr("SET maintenance_work_mem = '1MB'; $reindex"), '', "$name: built in 1 MB");
	is($node->run_knn_queries($low_ef_table), $expected, "$name: same results as when built in 1 GB");
	$node->check_index($table, 'built in 1 MB');

	for my $setting (q{SET maintenance_work_mem = '1MB';}, $PARALLEL_SQL)
	{
		like($node->capture_stderr("$setting SET temp_file_limit = '100kB'; $reindex"),
			qr/exceeds "?temp_file_limit/, "$name: temp_file_limit is obeyed");
	}
	is($node->count_temporary_files, 0, "$name: no temporary file is left");
	return;
}

my @tables = map { $node->create_table($_, rows => 6000, dims => 40) } @METHODS;

for my $table (@tables)
{
	test_builds($table);
	test_failures($table);
	test_low_memory($table) if $table->{is_graph};
}

# Nodes that are larger than a page, in a table whose main fork is too small to get a worker.
my $wide = $node->create_table($GRAPH_METHODS[0], name => 'wide', dims => 4000, rows => 0);
$node->run_sql(q{ALTER TABLE wide ALTER v SET STORAGE EXTERNAL;} . format_insert($wide, 1, 700));
is($node->count_build_workers('SET max_parallel_maintenance_workers = 2; REINDEX INDEX wide_idx'),
	1, 'TOAST counts towards the size of a table');
$node->check_index($wide, 'built by two processes');

my $using_clause = "USING $GRAPH_METHODS[0]{method}";
my $table_name = $tables[0]{name};
is($node->count_build_workers("$PARALLEL_SQL CREATE INDEX ON $table_name $using_clause (copy_parallel_unsafe(v))"),
	0, 'an unsafe expression');
is( $node->count_build_workers(
		"$PARALLEL_SQL CREATE INDEX ON $table_name $using_clause ((v[1:4])) WITH (build = incremental)"),
	0, 'an incremental build');
is( $node->count_build_workers(
		"$PARALLEL_SQL CREATE TEMP TABLE temporary_items AS TABLE $table_name;
			CREATE INDEX ON temporary_items $using_clause (v)"),
	0, 'a temporary table');
is( $node->count_build_workers(
		"$PARALLEL_SQL CREATE INDEX ON $table_name USING linf_subset ((v[1:4])) WITH (segment_rows = 2000)"),
	0, 'segments that workers would make smaller');

my $unlogged = $node->create_table($GRAPH_METHODS[0], name => 'unlogged_items', persistence => 'UNLOGGED');
is($node->count_build_workers("$PARALLEL_SQL REINDEX INDEX unlogged_items_idx"), 2, 'an unlogged table');
$node->check_index($unlogged, 'built by three processes');

# Whichever process reads a HOT-updated row, older snapshots must not use the index.
$node->run_sql(
	'CREATE TABLE hot WITH (fillfactor = 50) AS SELECT i id, make_vector(i, 8) v FROM generate_series(1, 2000) i');
for my $id (1, 300, 600, 900)
{
	my $reader = $node->open_session;

	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$node->run_sql("UPDATE hot SET v = make_vector(-id, 8) WHERE id = $id");
	$node->run_sql("$PARALLEL_SQL CREATE INDEX hot_idx ON hot $using_clause (v)");
	$reader->quit;
	is( $node->run_sql(
			q{SELECT indcheckxmin FROM pg_index WHERE indexrelid = 'hot_idx'::regclass;
			DROP INDEX hot_idx}),
		't', "a broken HOT chain at row $id");
}

done_testing();
