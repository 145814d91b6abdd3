# The groups of an index with key columns under parallel builds, concurrent writes, replay and crashes.
# The tests of @STORAGE_VARIANTS cover an index whose few groups do not change.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [ 'wal_consistency_checking = generic', 'wal_keep_size = 1GB', 'max_standby_streaming_delay = -1' ]);
my $standby = $node->start_standby;
my ($graph, $etar) = grep { $_->{key} } @STORAGE_VARIANTS;
my $PARALLEL_SQL = q{SET max_parallel_maintenance_workers = 2; SET min_parallel_table_scan_size = 0;
	SET maintenance_work_mem = '96MB';};

# All processes build the groups 0 and 1.  One process builds each of the others, which have up to 30 rows.
sub test_parallel_build
{
	my ($method) = @_;
	my $table = $node->create_table(
		$method,
		name => "$method->{label}_parallel", rows => 8000,
		key => '(CASE WHEN id % 3 < 2 THEN id % 3 ELSE 2 + id % 97 * (id % 13) END)');

	is($node->count_build_workers("$PARALLEL_SQL REINDEX INDEX CONCURRENTLY $table->{name}_idx"),
		2, "$table->{name}: two workers are launched");
	is($node->count_entries($table)->{live}, $table->{rows}, "$table->{name}: each row is indexed once");
	$node->check_index($table, 'built by three processes');
	$node->check_standby_matches($standby, $table, 'on the standby');
	is($node->count_temporary_files, 0, "$table->{name}: no temporary file is left");
	return;
}

# The rows alternate between group 0, which becomes large, and new groups, which split the key tree.
sub test_concurrent_writes
{
	my ($method) = @_;
	my $table = $node->create_table(
		$method,
		name => "$method->{label}_concurrent", rows => 30,
		key => '(CASE WHEN id % 2 = 0 THEN 0 ELSE id / 2 END)');
	my $name = $table->{name};
	my @writers = map {
		my $first_id = 10_000 * $_;
		$node->run_in_background(
			join '',
			(map { format_insert($table, $first_id + 50 * $_, $first_id + 50 * $_ + 49) } 0 .. 19),
			"CREATE TABLE ${name}_done_$_ ()");
	} 1 .. 3;
	my @violations;

	$node->wait_for_replay($standby);
	until ($node->run_sql("SELECT count(*) FROM pg_class WHERE relname LIKE '${name}_done_%'") == @writers)
	{
		$node->run_sql("DELETE FROM $name WHERE id % 10 < 2; VACUUM (INDEX_CLEANUP ON) $name");
		push @violations, $_->find_result_violations($table) for $node, $standby;
	}
	$_->quit for @writers;
	is(join('; ', (grep { $_ } map { $_->{stderr} } @writers), @violations), '', "$name: correct results during writes");
	$node->check_standby_matches($standby, $table, 'after the writes');
	return;
}

sub create_tenant_table
{
	my ($method, $name) = @_;

	$node->run_sql(
		"CREATE TABLE $name (id int, tenant int, v real[]);
		CREATE INDEX ${name}_idx ON $name USING $method->{method} (v, tenant)");
	return { name => $name };
}

sub list_tenant_rows
{
	my ($table, $tenant) = @_;

	return $node->run_sql(
		"$FORCE_INDEX_SQL SET vsearch.ef_search = 0; SELECT string_agg(id::text, ' ' ORDER BY id)
		FROM (SELECT id FROM $table->{name} WHERE tenant = $tenant ORDER BY v <-> '{0,0}' LIMIT 3) s");
}

# An insert finds a duplicate, whose slot an equal vector of another group takes before the row is added.
sub test_reused_duplicate
{
	my $table = create_tenant_table($graph, 'reused');

	$node->run_sql("INSERT INTO reused VALUES (1, 1, '{1,2}'); DELETE FROM reused; VACUUM (INDEX_CLEANUP OFF) reused");
	my ($insert, $lock_holder) =
	  $node->run_until_blocked("SET vsearch.pause_at = 'insert_searched'; INSERT INTO reused VALUES (2, 1, '{1,2}')");
	$node->vacuum_table($table);
	is($node->count_entries($table)->{live}, 0, 'the duplicate is removed during the insert');
	$node->run_sql("INSERT INTO reused VALUES (3, 2, '{1,2}')");
	$_->quit for $lock_holder, $insert;
	is(list_tenant_rows($table, 1) . ',' . list_tenant_rows($table, 2), '2,3', 'each row is in its own group');
	is("@{ $node->count_entries($table) }{qw(live unreachable missing)}", '2 0 0', 'the index is valid');
	return;
}

# A group of etar_scan gets its segments while an insert is in progress, and after a crash has interrupted that.
sub test_first_segments
{
	my $table = create_tenant_table($etar, 'segmented');
	my $format_rows = sub { "INSERT INTO segmented SELECT i, $_[0], ARRAY[i, 0] FROM generate_series($_[1], $_[2]) i" };

	$node->run_sql($format_rows->(1, 10, 20));
	my ($insert, $lock_holder) =
	  $node->run_until_blocked("SET vsearch.pause_at = 'insert_unlisted'; " . $format_rows->(1, 1, 1));
	$node->run_sql($format_rows->(1, 21, 1500));
	$_->quit for $lock_holder, $insert;
	is(list_tenant_rows($table, 1), '1 10 11', 'a row that is inserted concurrently is found');

	$node->run_sql($format_rows->(2, 10, 600));
	my @sessions = $node->run_until_blocked("SET vsearch.pause_at = 'segment_made'; " . $format_rows->(2, 601, 1500));
	$node->run_sql($format_rows->(2, 2, 2));
	is(list_tenant_rows($table, 2), '2 10 11', 'a group is complete before its segments are');
	$node->flush_wal;
	$node->crash_and_recover;
	$_->{run}->kill_kill for @sessions;
	is(list_tenant_rows($table, 2), '2 10 11', 'it is complete after the crash');
	$node->run_sql($format_rows->(2, 3, 3));
	is(list_tenant_rows($table, 2), '2 3 10', 'the next insert creates the segments');
	$node->vacuum_table($table);
	is("@{ $node->count_entries($table) }{qw(live dead unreachable missing)}", '2085 0 0 0', 'the index is valid');
	return;
}

# Each tenant replaces the previous one, and reuses its extents.
sub test_extent_reuse
{
	my $table = create_tenant_table($etar, 'rotated');
	my $insert_tenant = sub {
		$node->run_sql("INSERT INTO rotated SELECT i, $_[0], ARRAY[i, 0] FROM generate_series(1, 2500) i");
	};
	my @page_counts;

	for my $tenant (1 .. 6)
	{
		$insert_tenant->($tenant);
		$node->run_sql("DELETE FROM rotated WHERE tenant < $tenant");
		$node->vacuum_table($table);
		push @page_counts, $node->run_sql(q{SELECT pg_relation_size('rotated_idx') / 8192});
	}

	# A tenant keeps its root, its directory and a spare directory.  The key tree may gain a page.
	cmp_ok($page_counts[5] - $page_counts[2], '<=', 3 * 3 + 1, "deleted tenants' extents are reused: @page_counts");
	is(list_tenant_rows($table, 6), '1 2 3', 'the last tenant is complete');
	is("@{ $node->count_entries($table) }{qw(live dead unreachable missing)}", '2500 0 0 0', 'the index is valid');
	$node->wait_for_replay($standby);
	is("@{ $standby->count_entries($table) }{qw(live dead unreachable missing)}", '2500 0 0 0', 'on the standby too');
	return;
}

for my $method ($graph, $etar)
{
	test_parallel_build($method);
	test_concurrent_writes($method);
}
test_reused_duplicate();
test_extent_reuse();
test_first_segments();

done_testing();
