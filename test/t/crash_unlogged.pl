# Crash recovery of indexes that bypass WAL: unlogged tables, and new files under wal_level = minimal.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

# With wal_skip_threshold = 0, a commit syncs a new file and never logs it.
my $node =
  Vsearch::Node->start_new('main', conf => [ 'wal_level = minimal', 'wal_skip_threshold = 0' ]);

for my $method (@METHODS)
{
	my %table = map {
		$_ => $node->create_table(
			$method,
			name => "$method->{method}_$_",
			rows => 600,
			persistence => /unlogged|promoted/ ? 'UNLOGGED' : '')
	} qw(unlogged promoted built truncated reindexed);

	$node->check_index($table{unlogged}, 'before the crash');
	$node->run_sql("ALTER TABLE $table{promoted}{name} SET LOGGED");
	$node->run_sql(format_insert($table{built}, 601, 700));
	$node->run_sql("BEGIN; TRUNCATE $table{truncated}{name};"
		  . format_insert($table{truncated}, 1, 700)
		  . 'COMMIT');
	$node->run_sql("BEGIN; REINDEX TABLE $table{reindexed}{name};"
		  . format_insert($table{reindexed}, 601, 700)
		  . "ANALYZE $table{reindexed}{name} (id); COMMIT");
	$node->crash_and_recover;

	is($node->count_entries($table{unlogged})->{live}, 0, "$table{unlogged}{name}: emptied");
	$node->check_index($table{$_}, 'after the crash') for sort keys %table;

	# Resetting an unlogged index also resets its dimensions.
	$table{unlogged}{dims} = 16;
	$node->run_sql(format_insert($table{unlogged}, 1, 600));
	$node->check_index($table{unlogged}, 'refilled');
	$node->restart;
	is($node->count_entries($table{unlogged})->{live}, 600, "$table{unlogged}{name}: survives a restart");
}

done_testing();
