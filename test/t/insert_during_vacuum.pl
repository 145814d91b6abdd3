# Inserts into a graph that VACUUM has marked mostly dead read few buffers and keep the graph connected.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $ROW_COUNT = 12_000;
my $INSERT_COUNT = 60;

# The default ef_construction allows a few hundred reads.  An unbounded search reads most rows.
my $MAX_BUFFERS_PER_INSERT = 1500;

my $node = Vsearch::Node->start_new('primary');

# Returns the mean number of buffers read per inserted row.
sub insert_rows
{
	my ($first_id) = @_;
	my $plan = $node->run_sql(
		"EXPLAIN (ANALYZE, BUFFERS) INSERT INTO items
		SELECT i, make_vector(i, 8) FROM generate_series($first_id, $first_id + $INSERT_COUNT - 1) i");
	my ($hits, $reads) = $plan =~ /Buffers: shared hit=(\d+)(?: read=(\d+))?/ or die $plan;

	return ($hits + ($reads // 0)) / $INSERT_COUNT;
}

sub check_graph
{
	my ($name) = @_;

	is($node->run_sql(q{SELECT unreachable, missing FROM vsearch_check('items_idx')}),
		'0|0', "$name: every row is reachable");
	cmp_ok(
		$node->run_sql(
			"$FORCE_INDEX_SQL SELECT avg(((SELECT v <-> o.v FROM items ORDER BY 1 LIMIT 1) = 0)::int)
			FROM items o WHERE id < 0"),
		'>=', 0.95,
		"$name: searches find the new rows");
	return;
}

my %deletions = (
	'all rows' => 'true',
	'98% of the rows' => 'id % 50 <> 0',
	'a half-space' => 'v[1] < 0.6');

for my $method (map { $_->{method} } @GRAPH_METHODS)
{
	for my $deletion (sort keys %deletions)
	{
		for my $is_canceled (0, 1)
		{
			my $name = "$method, $deletion, " . ($is_canceled ? 'canceled' : 'finished');

			# Rows inserted at the later point are missing from the repair's copy of the live nodes.
			my $pause_point = $is_canceled ? 'vacuum_marked' : 'vacuum_copied';

			$node->run_sql(
				"CREATE UNLOGGED TABLE items AS
				SELECT id, make_vector(id, 8) AS v FROM generate_series(1, $ROW_COUNT) id;
				CREATE INDEX items_idx ON items USING $method (v);
				DELETE FROM items WHERE $deletions{$deletion}");
			my ($vacuum, $lock_holder) = $node->run_until_blocked(
				"SET vsearch.pause_at = '$pause_point'; VACUUM (TRUNCATE off) items");
			my $buffer_count = insert_rows(-1000);

			note "$name: $buffer_count buffers per insert";
			cmp_ok($buffer_count, '<', $MAX_BUFFERS_PER_INSERT, "$name: an insert's work is bounded");
			check_graph("$name, during VACUUM");
			if ($is_canceled)
			{
				$node->run_sql(
					q{SELECT pg_cancel_backend(pid) FROM pg_locks
					WHERE locktype = 'advisory' AND NOT granted});
				$vacuum->quit;
				$lock_holder->quit;
				cmp_ok(insert_rows(-2000), '<', $MAX_BUFFERS_PER_INSERT, "$name: the work stays bounded");
				check_graph("$name, between VACUUMs");
				$node->run_sql('VACUUM (INDEX_CLEANUP on) items');
			}
			else
			{
				$lock_holder->quit;
				$vacuum->quit;
			}
			is($node->run_sql(q{SELECT dead FROM vsearch_check('items_idx')}), 0, "$name: no dead node is left");
			check_graph("$name, after VACUUM");
			$node->run_sql('DROP TABLE items');
		}
	}
}

done_testing();
