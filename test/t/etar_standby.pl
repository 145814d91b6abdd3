# A standby replays etar_scan's flushes, merges and compactions, also during a scan.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

my $primary = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [
		'wal_consistency_checking = generic',
		'wal_keep_size = 1GB',
		'max_standby_streaming_delay = -1'
	]);
my ($method) = grep { $_->{method} eq 'etar_scan' } @METHODS;

my $standby = $primary->start_standby;

# If the standby's file ended inside an extent, those blocks would be allocated again after promotion.
sub check_standby_pages
{
	my ($table, $label) = @_;
	my $size_sql = "SELECT pg_relation_size('$table->{name}_idx')";

	$primary->check_standby_matches($standby, $table, $label);
	is($standby->run_sql($size_sql), $primary->run_sql($size_sql), "$table->{name}: same relation size $label");
	return;
}

# Heap pruning is the only part of VACUUM whose replay waits for a standby query.
sub delete_and_prune
{
	my ($table, $condition) = @_;

	$primary->run_sql(
		"DELETE FROM $table->{name} WHERE $condition;
		VACUUM (FREEZE, INDEX_CLEANUP OFF) $table->{name}");
	$primary->wait_for_replay($standby);
	return;
}

sub test_extent_reuse_during_scan
{
	my ($table, $label, $write_sql) = @_;
	my $query = "SELECT v <-> make_vector(-1, 8) FROM $table->{name} ORDER BY 1 LIMIT 20";
	my $expected = $primary->run_sql("SET enable_indexscan = off; $query");
	my @segments = read_segments($primary, $table);
	my ($reader, $lock_holder) = $standby->run_until_blocked(
		"$FORCE_INDEX_SQL SET vsearch.ef_search = 1000; SET vsearch.pause_at = 'directory_read'; $query");

	$primary->run_sql($write_sql);
	ok(count_overwritten_segments($primary, $table, @segments), "$label: a segment's extent is reused");
	$primary->wait_for_replay($standby);
	$_->quit for $lock_holder, $reader;
	is($reader->{stderr} . $reader->{stdout}, "$expected\n", "$label: the scan finds its rows");
	check_standby_pages($table, "after $label");
	return;
}

# The directory of an index without segments is empty.
my $empty = $primary->create_table($method, name => 'zeros', rows => 0);

$primary->run_sql(
	'INSERT INTO zeros (id, v) VALUES (1, array_fill(0, ARRAY[8]));
	DROP INDEX zeros_idx; CREATE INDEX zeros_idx ON zeros USING etar_scan (v cosine_ops)');
$primary->wait_for_replay($standby);
is($standby->count_entries($empty)->{live}, 1, 'an empty directory can be read');

# The remaining rows do not fill their extent, which is the last in the file.
my $large = $primary->create_table($method, name => 'large', rows => 5400);

delete_and_prune($large, 'id % 9 < 2');
$primary->vacuum_table($large);
is_deeply([ map { $_->{dead_count} } read_segments($primary, $large) ], [0], 'VACUUM compacts');
check_standby_pages($large, 'after compaction');
delete_and_prune($large, 'id % 9 < 4');
test_extent_reuse_during_scan($large, 'compaction',
	'VACUUM large;' . format_insert($large, 10_001, 12_100));

my $small = $primary->create_table($method, name => 'small', rows => 500);

test_extent_reuse_during_scan($small, 'merging', format_insert($small, 501, 2700));

$primary->stop;
$standby->promote;
for my $table ($large, $small)
{
	$standby->run_sql(format_insert($table, 20_001, 20_600));
	$standby->check_index($table, 'after promotion');
}

done_testing();
