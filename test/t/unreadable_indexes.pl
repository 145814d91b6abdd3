# vsearch_indexes lists an index that cannot be read, with the cause as its advice.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

my $node = Vsearch::Node->start_new('main');

my %corruptions = (
	magic => [ qr/not a vsearch metapage/, sub { write_bytes($_[0], $MAGIC_OFFSET, 'junk') } ],
	header => [ qr/invalid page in block 0/, sub { write_bytes($_[0], 0, "\xff" x $PAGE_HEADER_SIZE) } ],
	version => [ qr/format version 99/, sub { write_bytes($_[0], $VERSION_OFFSET, pack 'L', 99) } ],
	truncated => [ qr/could not read block/, sub { truncate $_[0], 100 or die $! } ],
	missing => [ qr/could not open file/, sub { unlink $_[0] or die $! } ],
	directory => [
		qr/is corrupt at block/,
		sub {
			my (undef, $extent) = parse_extents(slurp_file($_[0]));
			write_bytes($_[0], $extent->{offset} + $EXTENT_FIRST_BLOCK_OFFSET, pack 'L', 0);
		}
	]);

my %paths;
for my $method (@METHODS)
{
	$node->create_table($method, rows => 100);
	for my $kind (grep { $_ ne 'directory' || !$method->{is_graph} } sort keys %corruptions)
	{
		my $table = $node->create_table($method, name => "${kind}_$method->{method}", rows => 100);

		$paths{ $table->{name} } = $node->get_index_path($table);
	}
}
$node->stop;
$corruptions{s/_.*//r}[1]->($paths{$_}) for keys %paths;
$node->start;

my $listing = $node->run_sql(
	'SELECT index, num_nulls(dimensions, n_rows, bytes, ef_search, calibrated_rows), n_rows, advice
	FROM vsearch_indexes');

for my $name (sort keys %paths)
{
	my $cause = $corruptions{ $name =~ s/_.*//r }[0];

	like($listing, qr/^${name}_idx\|5\|\|The index cannot be read: .*$cause.*REINDEX/m,
		"$name: no metrics, and the cause");
}
like($listing, qr/^$_->{method}_idx\|\d\|100\|/m, "$_->{method}: a valid index has its metrics")
  for @METHODS;

is($node->run_sql('BEGIN READ ONLY; SELECT count(n_rows) FROM vsearch_indexes; COMMIT'),
	scalar @METHODS, 'the transaction survives the errors');

# The pause point is inside the subtransaction that catches storage errors.
my ($session, $lock_holder) = $node->run_until_blocked(
	q{SET vsearch.pause_at = 'directory_read';
	SELECT advice FROM vsearch_indexes WHERE index = 'linf_subset_idx'::regclass});
$node->run_sql(q{SELECT pg_cancel_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted});
like(($session->query('\echo :LAST_ERROR_SQLSTATE'))[0], qr/57014/, 'a cancellation is not caught');
$_->quit for $session, $lock_holder;

$node->run_sql("REINDEX INDEX ${_}_idx") for keys %paths;
is($node->run_sql('SELECT DISTINCT n_rows FROM vsearch_indexes'), 100, 'the advice repairs every index');

done_testing();
