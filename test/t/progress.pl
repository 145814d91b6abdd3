# CREATE INDEX reports its phases and its rows in pg_stat_progress_create_index.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new('main');

# Blocks a build at a known row, unless the build is still sampling rows for the center.  It is
# declared immutable so that an index expression can call it.
$node->run_sql(
	q{CREATE FUNCTION pause_at_row(id bigint, v real[]) RETURNS real[] IMMUTABLE LANGUAGE plpgsql
	AS $$
	BEGIN
		IF id = 2501 THEN
			PERFORM pg_stat_clear_snapshot();
			PERFORM pg_advisory_xact_lock_shared(1) FROM pg_stat_progress_create_index
			WHERE pid = pg_backend_pid() AND phase <> 'building index: initializing';
		END IF;
		RETURN v;
	END $$});

for my $method (@METHODS)
{
	my $table = $node->create_table($method, rows => 2600);
	my @cases = ([ '64MB', '', 'loading rows' ], [ '1MB', '', 'loading rows' ]);

	push @cases, [ '1MB', 'WITH (build = incremental)', 'inserting remaining rows' ]
	  if $method->{is_graph};
	for my $case (@cases)
	{
		my ($memory, $options, $phase) = @$case;
		my ($build, $lock_holder) = $node->run_until_blocked(
			"SET maintenance_work_mem = '$memory'; SET client_min_messages = warning;
			CREATE INDEX ON $table->{name} USING $table->{method} (pause_at_row(id, v)) $options");

		is( $node->run_sql(
				'SELECT phase, tuples_done, blocks_done BETWEEN 1 AND blocks_total
				FROM pg_stat_progress_create_index'),
			"building index: $phase|2500|t",
			"$table->{name}: $phase");
		$_->quit for $lock_holder, $build;
		is($build->{stderr}, '', "$table->{name}: the build finishes");
	}
}

done_testing();
