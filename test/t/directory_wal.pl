# The WAL for each segment of a column index does not grow with the number of segments.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new('primary');

sub measure_wal_bytes
{
	my ($sql) = @_;
	my $start_lsn = $node->lsn('insert');

	$node->run_sql($sql);
	return $node->run_sql("SELECT pg_current_wal_insert_lsn() - '$start_lsn'");
}

# Returns the WAL bytes per segment of each operation that rewrites the directory.
sub measure_operations
{
	my ($segment_count) = @_;
	my $row_count = 4 * $segment_count;
	my $table = "items_$segment_count";
	my %operations = (
		'1 inserts' => "INSERT INTO $table SELECT i, make_vector(i, 2) FROM generate_series(-$row_count, -1) i",
		'2 ANALYZE of new rows' => "ANALYZE $table (id)",
		'3 VACUUM' => "DELETE FROM $table WHERE id > 0 AND id % 4 <> 0; VACUUM $table",
		'4 ANALYZE of mostly dead segments' => "ANALYZE $table (id)");

	$node->run_sql(
		"CREATE TABLE $table AS SELECT id, make_vector(id, 2) AS v FROM generate_series(1, $row_count) id;
		CREATE INDEX ${table}_idx ON $table USING linf_subset (v) WITH (segment_rows = 4)");
	return { map { $_ => measure_wal_bytes($operations{$_}) / $segment_count } sort keys %operations };
}

my $small = measure_operations(300);
my $large = measure_operations(3000);

for my $operation (sort keys %$small)
{
	note "$operation: $small->{$operation} and $large->{$operation} bytes per segment";
	cmp_ok($large->{$operation}, '<', 2 * $small->{$operation}, "$operation: WAL is linear");
}
cmp_ok($large->{'1 inserts'}, '<', 4096, 'a flush logs changes, and no image of a whole page');

$node->stop('immediate');
$node->start;
is($node->run_sql(q{SELECT live, dead, unreachable, missing FROM vsearch_check('items_3000_idx')}),
	'15000|0|0|0', 'replay gives a valid index');

done_testing();
