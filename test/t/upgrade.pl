# pg_upgrade keeps the files of an index, and the new server must read and write them.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $old_bindir = $ENV{VSEARCH_OLD_BINDIR}
  or plan skip_all => 'no older server: see --upgrade-from in scripts/run-tests';

my $old = Vsearch::Node->start_new('old', install_path => "$old_bindir/..");
my @tables = map {
	(
		$old->create_table($_),
		$old->create_table($_, name => "$_->{method}_empty", rows => 0),
		$old->create_table($_, name => "$_->{method}_wide", dims => $_->{wide_dims}, rows => 200),
		$old->create_table($_, name => "$_->{method}_unlogged", persistence => 'UNLOGGED'))
} @METHODS;
my %counts;

# Leave both free slots and dead rows.
for my $table (@tables)
{
	$old->run_sql(
		"DELETE FROM $table->{name} WHERE id % 10 = 0; VACUUM $table->{name};
		DELETE FROM $table->{name} WHERE id % 10 = 1");
	$counts{ $table->{name} } = $old->count_entries($table);
}

# 15.20 gives every column an option, pg_attver, that the earlier release 18.6 refuses to restore.
$old->run_sql('UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL');
$old->stop;

my $new = Vsearch::Node->init_new('new');

$new->upgrade_from($old);
is($new->run_sql(q{SELECT evtenabled FROM pg_event_trigger WHERE evtname = 'vsearch_load_library'}),
	'A', 'the event trigger is still always enabled');

for my $table (@tables)
{
	is_deeply($new->count_entries($table), $counts{ $table->{name} }, "$table->{name}: not rebuilt");
	$new->check_index($table, 'upgraded');
	$new->vacuum_table($table);
	$new->run_sql(format_insert($table, 5001, $table->{is_graph} ? 5100 : 5600));
	$new->run_sql("ANALYZE $table->{name} (id)");
	$new->check_index($table, 'after VACUUM and inserts');
}

done_testing();
