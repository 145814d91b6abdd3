# A crash between the steps of an insert or a VACUUM leaves a usable index, which VACUUM repairs.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new('main');

sub crash_at
{
	my ($pause_point, $sql) = @_;
	my @sessions = $node->run_until_blocked("SET vsearch.pause_at = '$pause_point'; $sql");

	# Without the flush, the crash would undo the completed steps.
	$node->flush_wal;
	$node->crash_and_recover;
	$_->{run}->kill_kill for @sessions;
	return;
}

sub check_recovery
{
	my ($table, $pause_point) = @_;

	$node->vacuum_table($table);
	$node->check_index($table, "VACUUM after a crash at $pause_point");
	is_deeply(
		[ @{ $node->count_entries($table) }{qw(live dead)} ],
		[ $node->run_sql("SELECT count(*) FROM $table->{name}"), 0 ],
		"$table->{name}: nothing is left over from $pause_point");
	return;
}

# The number of rows to insert in order to reach each pause point.
my %graph_points = (insert_searched => 1, insert_added => 1);
my %column_points = (directory_read => 100, segment_made => 600);

# An insert reads the directory only for calibration trials, and linf_subset runs none.
my %subset_points = (segment_made => 600);

# ANALYZE first flushes the pending list, and then chooses subsets.
sub crash_in_analyze
{
	my ($table, $pause_point, $first_id) = @_;
	my $name = $table->{name};

	$node->run_sql(format_insert($table, $first_id, $first_id + 2999));
	crash_at($pause_point, "ANALYZE $name");
	$node->check_index($table, "crash in ANALYZE at $pause_point");
	$node->run_sql("ANALYZE $name");
	$node->flush_wal;

	my $nearest_sql = "SELECT * FROM vsearch_linf_nearest('${name}_idx', make_vector(-1, 8))";
	my $before = $node->run_sql($nearest_sql);

	$node->crash_and_recover;
	is($node->run_sql($nearest_sql), $before, "$name: the subsets of the next ANALYZE survive a crash");
	$node->check_index($table, 'with the recovered subsets');
	return;
}

for my $method (@STORAGE_VARIANTS)
{
	my $table = $node->create_table($method);
	my %points = $method->{is_graph} ? %graph_points
	  : $method->{has_subsets} ? %subset_points
	  :                          %column_points;
	my $last_id = 10_000;

	# Only some of the rows are in the largest group.
	%points = ((map { $_ => int($points{$_} * 1.5) } keys %points), insert_unlisted => 1) if $method->{key};

	for my $pause_point (sort keys %points)
	{
		my $insert = format_insert($table, $last_id + 1, $last_id + $points{$pause_point});

		$last_id += $points{$pause_point};
		crash_at($pause_point, $insert);
		$node->check_index($table, "crash at $pause_point");

		# The retried row must not be merged as a duplicate into a node that the crash left unlinked.
		$node->run_sql($insert);
		$node->check_index($table, "the same row again after $pause_point");
		check_recovery($table, $pause_point);
	}

	my $remainder = 0;
	for my $pause_point (qw(vacuum_marked vacuum_repaired))
	{
		$node->run_sql("DELETE FROM $table->{name} WHERE id % 3 = " . $remainder++);
		crash_at($pause_point, "VACUUM $table->{name}");
		cmp_ok($node->count_entries($table)->{dead}, '>', 0, "$table->{name}: dead nodes survive $pause_point");
		$node->run_sql(format_insert($table, $last_id + 1, $last_id += 300));
		$node->check_index($table, "inserts after a crash at $pause_point", in_vacuum => 1);
		check_recovery($table, $pause_point);
	}
	next if $method->{is_graph};

	# Compaction runs after the index has freed its slots, and before the heap has freed its line pointers.
	$node->run_sql(format_insert($table, 20_001, 23_000) . "DELETE FROM $table->{name} WHERE id % 2 = 0");
	crash_at('segment_made', "VACUUM $table->{name}");
	$node->run_sql(format_insert($table, 30_001, 30_600));
	$node->check_index($table, 'inserts after a crash in compaction');
	check_recovery($table, 'compaction');
	next unless $method->{has_subsets};

	crash_in_analyze($table, 'segment_made', 40_001);
	crash_in_analyze($table, 'subset_chosen', 50_001);
}

done_testing();
