# A graph's principal basis reaches standbys and survives a crash, and its corruption is harmless.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils 'slurp_file';
use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

my $primary = Vsearch::Node->start_new('primary', allows_streaming => 1);
my $standby = $primary->start_standby;
my $table = $primary->create_table($GRAPH_METHODS[0], dims => 264, rows => 2200);

$primary->check_standby_matches($standby, $table, 'after the build');
$standby->stop;
$primary->run_sql(format_insert($table, 2201, 2300));
$primary->stop('immediate');
$primary->start;
$primary->check_index($table, 'after a crash');

my $path = $primary->get_index_path($table);

$primary->stop;
my $contents = slurp_file($path);
my $basis_offset = get_contents_offset(unpack 'L', substr $contents, $BASIS_BLOCK_OFFSET);

# The vectors repeat eight coordinates, so the smallest basis suffices.
is(unpack('L', substr $contents, $REFLECTION_COUNT_OFFSET), 64, 'the index has a basis');

my %corruptions = (
	'too many reflections' => [ $REFLECTION_COUNT_OFFSET, pack('L', 100_000), qr/XX002.*invalid reflection_count/ ],
	'a block past the end' => [ $BASIS_BLOCK_OFFSET, pack('L', 100_000), qr/XX002.*exceeds relation size/ ],
	'a block of another kind' => [ $BASIS_BLOCK_OFFSET, pack('L', 1), qr/XX002.*page has kind/ ],
	'a wrong weight' => [ $basis_offset, pack('f', 5), qr/XX002/ ],
	'a NaN weight' => [ $basis_offset, pack('f', 'NaN'), qr/XX002/ ]);

for my $name (sort keys %corruptions)
{
	my ($offset, $bytes, $expected_error) = @{ $corruptions{$name} };

	replace_contents($path, $contents);
	write_bytes($path, $offset, $bytes);
	$primary->start;
	like($primary->capture_stderr("SELECT vsearch_check('$table->{name}_idx')"),
		$expected_error, "$name: vsearch_check raises an error");
	unlike(
		$primary->capture_stderr(
			"\\set ON_ERROR_STOP off\n$FORCE_INDEX_SQL SET statement_timeout = '${\int $TIMEOUT / 6}s';
			SELECT id FROM $table->{name} ORDER BY v <-> make_vector(-1, 264) LIMIT 10;
			BEGIN; @{[ format_insert($table, 5001, 5005) ]} ROLLBACK"),
		qr/57014|53200|connection to server/,
		"$name: no crash or loop");
	$primary->stop;
}

done_testing();
