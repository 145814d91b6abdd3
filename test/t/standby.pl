# A standby returns its primary's results, also while VACUUM frees slots and inserts reuse them.

use strict;
use warnings FATAL => 'all';

use List::Util 'uniq';
use Test::More;
use Vsearch::Node;

# Replay waits for standby queries, so no error can come from a recovery conflict.
my $primary = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [
		'wal_consistency_checking = all',
		'wal_keep_size = 1GB',
		'max_standby_streaming_delay = -1'
	]);

my $standby = $primary->start_standby;

sub test_slot_reuse_during_cursors
{
	my ($table, $pause_point, $remainder) = @_;
	my $name = $table->{name};
	my $query = "SELECT id, v $table->{operator} make_vector(1, 8) d FROM $name ORDER BY d LIMIT 1000000";

	# Prune the heap first, because replaying the pruning would wait for a cursor's pin on a heap page.
	$primary->run_sql(
		"DELETE FROM $name WHERE id % 8 = $remainder OR seed = $remainder;
		VACUUM (FREEZE, INDEX_CLEANUP OFF) $name");
	$primary->wait_for_replay($standby);

	my %visible = map { $_ => 1 } split /\n/, $primary->run_sql("SET enable_indexscan = off; $query");
	my $reader = $standby->open_session;
	my %rows;
	my $fetch = sub {
		push @{ $rows{$_} }, split /\n/, $reader->query_safe("FETCH $_[0] $_") for qw(search exact);
	};

	$reader->query_safe(
		"BEGIN; ${\format_index_settings($table)} SET LOCAL vsearch.approximate_without_limit = on;
		DECLARE search CURSOR FOR $query; DECLARE exact CURSOR FOR $query");
	push @{ $rows{search} }, $reader->query_safe('FETCH 1 search');
	push @{ $rows{exact} }, $reader->query_safe("$EXACT_SEARCH_SQL FETCH 1 exact");

	my ($vacuum, $lock_holder) =
	  $primary->run_until_blocked("SET vsearch.pause_at = '$pause_point'; VACUUM $name");
	$primary->check_standby_matches($standby, $table, "at $pause_point", in_vacuum => 1);
	$fetch->(10);
	$_->quit for $lock_holder, $vacuum;

	my $free_count = $primary->count_entries($table)->{free};
	$primary->run_sql(format_insert($table, 10_000 * $remainder, 10_000 * $remainder + 150));

	# ANALYZE could prune pg_statistic, and replaying that would wait for the cursors.
	$primary->run_sql("SELECT vsearch_calibrate('${name}_idx')") if $table->{has_subsets};
	cmp_ok($primary->count_entries($table)->{free}, '<', $free_count - 100, "$name: slots are reused");
	$primary->check_standby_matches($standby, $table, 'after reuse');
	$fetch->('ALL');
	$reader->quit;

	for my $cursor (qw(search exact))
	{
		my @rows = @{ $rows{$cursor} };
		my $min_fraction = $cursor eq 'exact' ? 1 : 0.95;

		ok(is_ordered(@rows), "$name: the $cursor cursor is in order");
		is(scalar(uniq grep { $visible{$_} } @rows), scalar @rows, 'it returns only visible rows, each once');
		cmp_ok(scalar @rows, '>=', $min_fraction * keys %visible, 'it returns enough of the visible rows');
	}
	return;
}

sub test_queries_during_replay
{
	my ($table) = @_;
	my $name = $table->{name};
	my @rounds = map {
		"DELETE FROM $name WHERE id % 16 = $_; VACUUM (INDEX_CLEANUP ON) $name;"
		  . format_insert($table, 100_000 * $_, 100_000 * $_ + 60)
		  . "ANALYZE $name (id);"
	} 3 .. 6;
	my $writer = $primary->run_in_background("@rounds CREATE TABLE ${name}_done ()");
	my @violations;

	push @violations, $standby->find_result_violations($table)
	  until $standby->run_sql("SELECT to_regclass('${name}_done')");
	$writer->quit;
	is($writer->{stderr} . join('; ', @violations), '', "$name: correct results during replay");
	return;
}

my @tables = map { $primary->create_table($_, rows => 1200) } @STORAGE_VARIANTS;

for my $table (@tables)
{
	$primary->check_standby_matches($standby, $table, 'after the build');
	test_slot_reuse_during_cursors($table, 'vacuum_marked', 1);
	test_slot_reuse_during_cursors($table, 'vacuum_repaired', 2);
	test_queries_during_replay($table);
	$primary->check_standby_matches($standby, $table, 'after the writes');
}

my @wide = map { $primary->create_table($_, name => "$_->{label}_wide", dims => $_->{wide_dims}, rows => 0) }
  @STORAGE_VARIANTS;
my @unlogged =
  map { $primary->create_table($_, name => "$_->{label}_unlogged", persistence => 'UNLOGGED') }
  @STORAGE_VARIANTS;

for my $table (@wide)
{
	$primary->run_sql(format_insert($table, 1, 30) . "DELETE FROM $table->{name} WHERE id % 2 = 0");
	$primary->vacuum_table($table);
	$primary->run_sql(format_insert($table, 31, 50) . "ANALYZE $table->{name} (id)");
	$primary->check_standby_matches($standby, $table, 'overflow pages');
}

$primary->stop;
$standby->promote;
for my $table (@tables, @unlogged)
{
	$standby->run_sql(format_insert($table, 5001, 5050));
	$standby->check_index($table, 'after promotion');
}

done_testing();
