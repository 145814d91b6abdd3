# A committed parallel build survives a crash and is replicated to a standby.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

# No page may be written before the crash, because that would hide a page that is missing from WAL.
my $node = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [
		'shared_buffers = 128MB', 'bgwriter_lru_maxpages = 0',
		'checkpoint_timeout = 1d', 'max_wal_size = 1GB',
		'wal_keep_size = 1GB', 'max_parallel_maintenance_workers = 0',
		'max_worker_processes = 16', 'max_parallel_workers = 16'
	]);
my $standby = $node->start_standby;
my $PARALLEL_SQL = 'SET max_parallel_maintenance_workers = 1; SET min_parallel_table_scan_size = 0;';

# The table "wide" has nodes that span pages, and enough pages for both processes to log some.
my @tables = map { $node->create_table($_, rows => 3000, dims => 40) } @METHODS;
push @tables, $node->create_table($GRAPH_METHODS[0], name => 'wide', dims => 4000, rows => 500);

sub rebuild_indexes
{
	my ($reindex) = @_;

	is($node->count_build_workers("$PARALLEL_SQL $reindex $_->{name}_idx"), 1, "$_->{name}: built by two processes")
	  for @tables;
	return;
}

# Returns the file path, calibration and query results of every index.
sub get_index_states
{
	my ($server) = @_;

	return [
		$server->run_sql(
			'SELECT index, pg_relation_filepath(index), n_rows, ef_search, calibrated_rows
			FROM vsearch_indexes ORDER BY index'),
		map { $server->run_knn_queries($_) } @tables
	];
}

sub crash_during_build
{
	my ($pause_point, $format_command) = @_;
	my $before = get_index_states($node);
	my $lock_holder = $node->open_session;

	$lock_holder->query_safe('SELECT pg_advisory_lock(1)');
	my @builds =
	  map { $node->run_in_background("$PARALLEL_SQL SET vsearch.pause_at = '$pause_point'; " . $format_command->($_)) }
	  @tables;
	$node->wait_until(
		"count(*) = 2 * ${\scalar @tables} FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");
	cmp_ok($node->count_temporary_files, '>', 0, "there are temporary files at $pause_point")
	  if $pause_point eq 'build_loaded';
	$node->flush_wal;
	$node->crash_and_recover;
	$_->{run}->kill_kill for $lock_holder, @builds;

	is_deeply(get_index_states($node), $before, "a crash at $pause_point leaves the indexes as they were");
	is($node->count_temporary_files, 0, 'no temporary file is left');
	return;
}

rebuild_indexes('REINDEX INDEX');
$node->stop('immediate');
$node->start;
$node->check_index($_, 'after an immediate shutdown') for @tables;

crash_during_build('build_loaded', sub { "CREATE INDEX ON $_[0]{name} USING $_[0]{method} (v)" });
crash_during_build('build_logged', sub { "REINDEX INDEX $_[0]{name}_idx" });

$node->wait_for_replay($standby);
is_deeply(get_index_states($standby), get_index_states($node), 'a standby has the same indexes');
$standby->check_index($_, 'on the standby') for @tables;
$standby->stop;

# With wal_level = minimal, a commit syncs a new file, or logs it if it is small.  A concurrent build
# logs its pages as usual.
$node->append_conf('postgresql.conf', "wal_level = minimal\nmax_wal_senders = 0");
$node->restart;
for my $reindex (
	'SET wal_skip_threshold = 0; REINDEX INDEX',
	q{SET wal_skip_threshold = '1GB'; REINDEX INDEX},
	'REINDEX INDEX CONCURRENTLY')
{
	rebuild_indexes($reindex);
	my $before = get_index_states($node);

	$node->crash_and_recover;
	is_deeply(get_index_states($node), $before, "wal_level = minimal: $reindex");
	$node->check_index($_, 'after a crash with wal_level = minimal') for @tables;
}

done_testing();
