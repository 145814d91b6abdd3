# A subscriber maintains its own indexes, and the publisher needs no vsearch.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils 'slurp_file';
use Test::More;
use Vsearch::Node;

my $publisher = Vsearch::Node->init_new('publisher', allows_streaming => 'logical');
my $subscriber = Vsearch::Node->start_new('subscriber');
my @tables = map { $subscriber->create_table($_, rows => 0) } @METHODS;

$publisher->start;
$publisher->run_sql(slurp_file('lib/vectors.sql'));

# With no primary key, the apply worker searches all indexes for one that can find a row.  It must not choose vsearch's.
for my $table (@tables)
{
	my $name = $table->{name};

	$subscriber->run_sql("ALTER TABLE $name DROP CONSTRAINT ${name}_pkey; DROP INDEX ${name}_update_count_idx");
	$publisher->run_sql(
		"CREATE TABLE $name (id bigint, seed bigint, update_count int DEFAULT 0, v real[]);
		ALTER TABLE $name REPLICA IDENTITY FULL;" . format_insert($table, 1, 1000));
}
$publisher->run_sql('CREATE PUBLICATION vectors FOR ALL TABLES');
$subscriber->run_sql("CREATE SUBSCRIPTION vectors CONNECTION '${\$publisher->connstr} dbname=postgres' PUBLICATION vectors");
$subscriber->wait_until(q{bool_and(srsubstate = 'r') FROM pg_subscription_rel});

for my $table (@tables)
{
	$publisher->run_sql(format_insert($table, 1001, 1500)
		  . "DELETE FROM $table->{name} WHERE id % 29 = 0;
		UPDATE $table->{name} SET seed = id + 5000, v = make_vector(id + 5000, 8) WHERE id % 31 = 0");
}
$publisher->wait_for_catchup('vectors');

for my $table (@tables)
{
	my $rows_sql = "SELECT id, v FROM $table->{name} ORDER BY id";

	ok($subscriber->run_sql($rows_sql) eq $publisher->run_sql($rows_sql), "$table->{name}: every change is applied");
	$subscriber->check_index($table, 'on a subscriber');
}
cmp_ok($subscriber->run_sql(q{SELECT calibrated_rows FROM vsearch_indexes WHERE method = 'hnsw_ps'}),
	'>', 1000, 'replicated rows calibrate the index');

done_testing();
