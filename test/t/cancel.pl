# Long operations can be canceled.  The tests check where an operation stopped, not how soon.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new('main');
my $canceled = qr/canceling statement due to user request/;

# Cancels a build in the first phase that matches pattern, and returns the last phase observed.
$node->run_sql(
	q{CREATE FUNCTION cancel_build(pattern text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		build record;
		last_phase text;
	BEGIN
		LOOP
			PERFORM pg_stat_clear_snapshot(), pg_sleep(0.001);
			SELECT * INTO build FROM pg_stat_progress_create_index;
			IF NOT FOUND AND last_phase IS NOT NULL THEN
				RETURN last_phase;
			ELSIF last_phase IS NOT NULL THEN
				last_phase := build.phase;
			ELSIF build.phase ~ pattern THEN
				last_phase := build.phase;
				PERFORM pg_cancel_backend(build.pid);
			END IF;
			PERFORM pg_advisory_unlock_all();
		END LOOP;
	END $$});

# Polls in the server, which is much faster than polling from a client and does not miss a short VACUUM.
$node->run_sql(
	q{CREATE PROCEDURE cancel_vacuum_delay() LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_unlock_all();
		LOOP
			PERFORM pg_stat_clear_snapshot(), pg_sleep(0.001);
			PERFORM pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'VacuumDelay';
			EXIT WHEN FOUND;
		END LOOP;
	END $$});

# Cancels the session when its pg_stat_activity row meets $condition, and returns its stderr.
sub cancel_when
{
	my ($session, $condition) = @_;

	$node->wait_until(
		"pg_cancel_backend(pid) FROM pg_stat_activity
		WHERE pid <> pg_backend_pid() AND state = 'active' AND $condition");
	$session->quit;
	return $session->{stderr};
}

sub cancel_create_index
{
	my ($method, $build, $phase_pattern) = @_;

	# The options make the build so long that it cannot finish before the cancellation.
	my ($session, $lock_holder) = $node->run_until_blocked(
		"SET maintenance_work_mem = '1GB'; SELECT pg_advisory_lock_shared(1);
		CREATE INDEX ON large USING $method (v)
			WITH (build = $build, m = 100, ef_construction = 1000)");
	my $phase = $lock_holder->query_safe("SELECT cancel_build('$phase_pattern')");

	$_->quit for $lock_holder, $session;
	like($session->{stderr}, $canceled, "$method: the $build build is canceled");
	like($phase, qr/$phase_pattern/, 'the build stops while it links the graph');
	is($node->run_sql(q{SELECT count(*) FROM pg_indexes WHERE tablename = 'large'}), 0, 'no index is left');
	return;
}

sub cancel_vacuum
{
	my ($table) = @_;
	my $name = $table->{name};

	# After the pause point, VACUUM repairs the index and sleeps after every page.
	$node->run_sql("DELETE FROM $name WHERE id % 2 = 0");
	my ($session, $lock_holder) = $node->run_until_blocked(
		"SET vacuum_cost_delay = 1; SET vacuum_cost_limit = 1;
		SET vsearch.pause_at = 'vacuum_marked'; VACUUM $name");
	$lock_holder->query_safe('CALL cancel_vacuum_delay()');
	$_->quit for $lock_holder, $session;
	like(
		$session->{stderr},
		qr/$canceled.*while vacuuming index "${name}_idx"/s,
		"$name: VACUUM is canceled within the index");
	$node->check_index($table, 'after the canceled VACUUM', in_vacuum => 1);
	$node->vacuum_table($table);
	$node->check_index($table, 'after the next VACUUM');
	is($node->count_entries($table)->{dead}, 0, "$name: the next VACUUM removes every dead row");
	return;
}

# The canceled session stays connected, so the next flush would block if the directory lock leaked.
sub cancel_flush
{
	my ($table, $label, $sql, $pause_point) = @_;
	my ($session, $lock_holder) =
	  $node->run_until_blocked("SET vsearch.pause_at = '${\($pause_point // 'segment_made')}'; $sql");

	$node->run_sql(q{SELECT pg_cancel_backend(pid) FROM pg_locks WHERE NOT granted});
	$node->wait_until('NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted)');
	$node->run_sql("SELECT vsearch_calibrate('$table->{name}_idx')");
	$node->check_index($table, "after a canceled $label");
	$_->quit for $lock_holder, $session;
	like($session->{stderr}, $canceled, "$table->{name}: the $label is canceled at a segment");
	return;
}

# The segment is so large that comparing its rows cannot finish before the cancellation.
sub cancel_pair_comparison
{
	my ($session, $lock_holder) = $node->run_until_blocked(
		q{SET maintenance_work_mem = '1GB'; SELECT pg_advisory_lock_shared(1);
		CREATE INDEX ON large USING linf_subset ((array_fill(v[1], '{4000}')))
			WITH (segment_rows = 4000)});
	my $phase = $lock_holder->query_safe(q{SELECT cancel_build('comparing')});

	$_->quit for $lock_holder, $session;
	like($session->{stderr}, $canceled, 'linf_subset: the build is canceled');
	like($phase, qr/comparing all pairs/, 'the build stops while it compares the rows of a segment');
	is($node->run_sql('SELECT count(*) FROM pg_ls_tmpdir()'), 0, 'no temporary file is left');
	return;
}

sub cancel_column_operations
{
	my ($method, $table) = @_;

	cancel_flush($table, 'build', "CREATE INDEX ON large USING $method->{method} (v)",
		$method->{has_subsets} ? 'subset_chosen' : 'segment_made');
	cancel_flush($table, 'insert', format_insert($table, 5001, 5600));
	if ($method->{has_subsets})
	{
		cancel_pair_comparison();
		$node->run_sql(format_insert($table, 6001, 6600));
		cancel_flush($table, 'ANALYZE', "ANALYZE $table->{name}", 'subset_chosen');

		# VACUUM compacts only the segments that have no subset.
		$node->run_sql(format_insert($table, 7001, 9000));
	}
	$node->run_sql("DELETE FROM $table->{name} WHERE id % 3 > 0");
	cancel_flush($table, 'compaction', "VACUUM $table->{name}");

	# VACUUM sleeps only between pages, so high dimensions are needed to fill many pages.
	cancel_vacuum(
		$node->create_table($method, name => "$table->{name}_wide", dims => 800, rows => 1500));
	return;
}

# The executor also checks for interrupts between rows, so only a backtrace shows that the index does.
# A cancellation can arrive between two scans, hence the repeated attempts.
sub cancel_scan
{
	my ($table) = @_;
	my $log_start = -s $node->logfile;
	my $log = '';

	for (my $attempt = 0; $attempt < 10 && $log !~ /vsearch\.so/; $attempt++)
	{
		my $session = $node->run_in_background(
			"SET backtrace_functions = 'ProcessInterrupts'; $FORCE_INDEX_SQL $EXACT_SEARCH_SQL
			SELECT count(*) FROM (SELECT generate_series(1, 1000000000) n) series, LATERAL
				(SELECT FROM $table->{name} ORDER BY v $table->{operator} make_vector(n, 8) LIMIT 1) found");

		like(cancel_when($session, q{query ~ 'LATERAL'}), $canceled, "$table->{name}: scan");
		$log = slurp_file($node->logfile, $log_start);
	}
  SKIP:
	{
		skip 'the server cannot make backtraces', 1 if $log =~ /backtrace generation is not/;
		like($log, qr/vsearch\.so/, "$table->{name}: a scan is canceled within the index");
	}
	return;
}

# $call logs its progress in $phase, which is too long to finish before the cancellation.
sub cancel_report
{
	my ($call, $phase) = @_;
	my $log_start = -s $node->logfile;
	my $plan = 'EXPLAIN SELECT FROM large ORDER BY v <=> make_vector(0, 8) LIMIT 1';
	my $session = $node->run_in_background(
		"SET vsearch.progress_interval = 1; SET log_min_messages = notice;
		SET client_min_messages = warning; SELECT $call;
		$plan; SHOW enable_seqscan; SHOW vsearch.ef_search");

	$node->wait_for_log(qr/NOTICE:  $phase/, $log_start);
	like(cancel_when($session, q{query ~ 'vsearch_'}), $canceled, "$call is canceled");

	my ($done_count, $total_count) = slurp_file($node->logfile, $log_start) =~ /.*$phase: (\d+) of (\d+)/s;
	cmp_ok($done_count, '<', $total_count - 1, "the call stops while $phase");
	like($session->{stdout}, qr/Index Name: large_cosine.*^on\n20$/ms, 'the session state is restored');
	return;
}

$node->run_sql('CREATE TABLE large AS SELECT make_vector(i, 8) v FROM generate_series(1, 30000) i');
for my $method (@METHODS)
{
	my $table = $node->create_table($method);

	cancel_scan($table);
	cancel_column_operations($method, $table), next unless $method->{is_graph};
	cancel_create_index($method->{method}, 'batch', 'pairing|choosing');
	cancel_create_index($method->{method}, 'incremental', 'loading');
	cancel_vacuum($table);
}

$node->run_sql(
	'CREATE INDEX large_l2 ON large USING hnsw_ps (v) WITH (m = 4, ef_construction = 8);
	CREATE INDEX large_cosine ON large USING hnsw_ps (v cosine_ops) WITH (m = 4, ef_construction = 8);
	ALTER INDEX large_l2 SET (m = 100, ef_construction = 1000)');
cancel_report(q{vsearch_recall('large_l2', 1, '{100000}', sample => 10000)}, 'running queries');
cancel_report(q{vsearch_scaling_report('large_l2')}, 'growing a scratch graph by rows');

done_testing();
