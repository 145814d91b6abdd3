# If an index cannot be extended, the statement fails, no data is lost, and a later extension succeeds.
#
# A file size limit simulates a full disk: PostgreSQL ignores SIGXFSZ, so it sees a short or failed
# write.  The index must be the only file that reaches the limit.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

plan skip_all => 'needs prlimit' unless run_log([ 'prlimit', '--version' ]);

# Evicting a page beyond the limit would also fail, so shared_buffers holds every page.
my $node =
  Vsearch::Node->start_new('main', extra => ['--wal-segsize=1'], conf => ['shared_buffers = 256MB']);

# Backends started from now on inherit the limit.
sub set_file_size_limit
{
	system_or_bail('prlimit', '--pid=' . $node->get_postmaster_pid, "--fsize=$_[0]:");
	return;
}

for my $method (grep { !$_->{has_subsets} } @METHODS)
{
	# With few dimensions, a column index would be smaller than its table.
	for my $size ($method->{is_graph} ? ([ 8, 2500 ], [ 8200, 200 ]) : ([ 800, 1200 ], [ 4100, 240 ]))
	{
		my ($dims, $row_count) = @$size;
		my $name = "$method->{method}_$dims";
		my $table = $node->create_table($method, name => $name, dims => $dims, rows => $row_count);
		my $file = $node->get_index_path($table);
		my $path = $file =~ s{.*/base/}{base/}r;
		my $large_insert_sql = format_insert($table, 10_001, 10_000 + $row_count);

		# The limit is in the middle of a page, and of the pages of a node that has overflow pages.
		set_file_size_limit((-s $file) + 3.5 * $PAGE_SIZE);
		like($node->capture_stderr($large_insert_sql),
			qr/ERROR: .*could not extend file "$path"/, "$name: INSERT fails")
		  for 1 .. 2;
		is($node->run_sql("SELECT count(*) FROM $name"), $row_count, "$name: no row is lost or gained");
		$node->check_index($table, 'while the disk is full');

		$node->run_sql("DELETE FROM $name WHERE id % 5 = 0");
		$node->vacuum_table($table);
		is($node->capture_stderr(format_insert($table, 5001, 5020)), '', "$name: VACUUM frees slots for inserts");

		set_file_size_limit(1.25 * 2**20);
		like(
			$node->capture_stderr("REINDEX INDEX ${name}_idx"),
			qr/ERROR: .*could not extend file/,
			"$name: REINDEX fails");

		set_file_size_limit('unlimited');
		$node->run_sql(format_insert($table, 10_001, 10_000 + $row_count / 2));
		$node->check_index($table, 'after the limit is removed');
		$node->crash_and_recover;
		$node->check_index($table, 'after recovery');
	}
}

# The rows fit in free slots, so only their segment needs to extend the file.
my ($etar_method) = grep { $_->{method} eq 'etar_scan' } @METHODS;
my $table = $node->create_table($etar_method, name => 'flush_items', dims => 800, rows => 1200);

$node->run_sql('DELETE FROM flush_items WHERE id % 2 = 0');
$node->vacuum_table($table);
set_file_size_limit((-s $node->get_index_path($table)) + 3.5 * $PAGE_SIZE);
like($node->capture_stderr(format_insert($table, 5001, 5560)), qr/could not extend file/, 'the flush fails');
$node->check_index($table, 'while the pending list cannot be flushed');
set_file_size_limit('unlimited');
$node->run_sql(format_insert($table, 6001, 6100));
$node->check_index($table, 'after the limit is removed');

# A linf_subset index is larger than its build's temporary file only if it has a witness tree.
my ($linf_method) = grep { $_->{has_subsets} } @METHODS;

$table = $node->create_table($linf_method, rows => 0);
$node->run_sql('ALTER INDEX linf_subset_idx SET (branching = 2);' . format_insert($table, 1, 900));
set_file_size_limit(1.25 * 2**20);
like($node->capture_stderr('ANALYZE linf_subset'), qr/could not extend file/, 'writing a subset fails');
set_file_size_limit('unlimited');
like(
	$node->capture_stderr(q{SET temp_file_limit = '16kB'; ANALYZE linf_subset}),
	qr/53400: temporary file size exceeds/,
	'comparing the rows exceeds temp_file_limit');
$node->check_index($table, 'while its rows have no subset');
$node->run_sql('ANALYZE linf_subset');
$node->crash_and_recover;
is($node->run_sql(q{SELECT guarantee FROM vsearch_linf_nearest('linf_subset_idx', make_vector(0, 8), 'tree')}),
	21, 'without the limits, ANALYZE builds a tree of ten levels');
$node->check_index($table, 'after recovery');

done_testing();
