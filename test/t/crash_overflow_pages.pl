# Nodes that span pages are built, inserted, freed and reused through WAL.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new('main', allows_streaming => 1);

for my $method (@STORAGE_VARIANTS)
{
	for my $dims ($method->{wide_dims}, 16_000)
	{
		my $name = "$method->{label}_$dims";
		my $table = $node->create_table($method, name => $name, dims => $dims, rows => 200);

		$node->run_sql("DELETE FROM $table->{name} WHERE id % 5 = 0");
		$node->vacuum_table($table);
		$node->run_sql(format_insert($table, 201, 260));

		# Insert enough rows to flush the pending list to a segment.
		$node->run_sql("INSERT INTO $name SELECT id + 1000 * n, seed, 0, v FROM $name, generate_series(1, 3) n")
		  if !$method->{is_graph} && $dims == $method->{wide_dims};
		$node->run_sql("ANALYZE $name (id)") if $method->{has_subsets};
		$node->crash_and_recover;
		$node->check_index($table, 'after a crash');
	}
}

done_testing();
