# Runs the examples of docs/sharding.md unchanged, and checks the statements that the page makes.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Docs;
use Vsearch::Node;
use Vsearch::Recall;

my ($primary, $coordinator, @shards) = map {
	Vsearch::Node->init_new($_,
		allows_streaming => 1,
		conf => [ 'vsearch.ef_search = 0', 'shared_buffers = 64MB' ])
} qw(primary coordinator shard1 shard2);

plan skip_all => 'postgres_fdw is not installed' unless $primary->has_extension('postgres_fdw');
$_->start for $primary, $coordinator, @shards;

create_reference_tables($_) for $coordinator, $primary;

my %examples;

for (read_examples('docs/sharding.md'))
{
	/\A-- On (.+)/ or die "no server is named for: $_";
	push @{ $examples{$1} }, substitute_query($_, $QUERIES[0]);
}

# Removes and returns the page's next example for the named server.
sub consume_example { return shift @{ $examples{ $_[0] } } }

# Returns the numbers of index scans and sequential scans of $table.  Waits for the other sessions
# to exit, which flushes their statistics.
sub get_scan_counts
{
	my ($node, $table) = @_;

	$node->wait_until(
		q{count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'});
	return split /\|/, $node->run_sql(
		"SELECT sum(idx_scan), (SELECT sum(seq_scan) FROM pg_stat_user_tables WHERE relname ~ '^$table')
		FROM pg_stat_user_indexes WHERE indexrelname ~ '^$table.*_idx'");
}

my %SHARDED_DEFAULTS = (node => $coordinator, table => 'items', storage_nodes => \@shards);

# Runs one test: each query returns k distinct rows in order, recall meets the target, and every storage
# node uses its index.  On small shards a filter can make a sequential scan cheaper: see allow_seqscan.
sub check_recall
{
	my ($label, %params) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my %case = (%SHARDED_DEFAULTS, k => 10, target => 0.95, %params);
	my @before = map { [ get_scan_counts($_, $case{table}) ] } @{ $case{storage_nodes} };
	my ($recall, @violations) = measure_recall(%case);

	for my $storage_node (@{ $case{storage_nodes} })
	{
		my ($index_scans, $table_scans) = @{ shift @before };
		my @after = get_scan_counts($storage_node, $case{table});

		push @violations, $storage_node->name . ' did not use its index'
		  if !$case{allow_seqscan} && ($after[0] < $index_scans + $QUERY_COUNT || $after[1] > $table_scans);
	}
	$label .= ", k = $case{k}" . ($case{where} ? ', a tenth of the rows' : '');
	return check_target_recall($label, $case{target}, $recall, @violations);
}

sub check_recall_with_filters
{
	my ($label, %params) = @_;

	for my $k (10, 100)
	{
		check_recall($label, %params, k => $k);
		check_recall($label, %params, k => $k, where => $TENANT_FILTER, allow_seqscan => 1);
	}

	# The planner would choose the index by itself on larger shards.
	$_->run_sql('ALTER ROLE coordinator SET enable_seqscan = off') for @shards;
	check_recall("$label, index forced", %params, k => $_, where => $TENANT_FILTER) for 10, 100;
	$_->run_sql('ALTER ROLE coordinator RESET enable_seqscan') for @shards;
	return;
}

sub replace_index
{
	my ($definition, $intermediate_sql) = (@_, '');

	$_->run_sql("DROP INDEX items_idx; $intermediate_sql;
		CREATE INDEX items_idx ON items USING $definition") for @shards;
	return;
}

# Partitions, and a replica of them.

$primary->run_sql(consume_example('the primary')
	  . "INSERT INTO events SELECT id, 2026 + (tenant = 7 OR id % 2 = 0)::int, embedding
		FROM reference_items; ANALYZE events");

my %partitioned = (node => $primary, table => 'events', storage_nodes => [$primary]);
my $replica = $primary->start_standby;
my $nearest_sql = 'SELECT id FROM events ORDER BY embedding <=> $1 LIMIT 10';

check_recall('partitions', %partitioned, k => $_) for 10, 100;
$primary->wait_for_replay($replica);
check_recall('a replica', %partitioned, node => $replica, storage_nodes => [$replica]);
is_deeply([ run_queries($replica, '', $nearest_sql, @QUERIES) ], [ run_queries($primary, '', $nearest_sql, @QUERIES) ],
	"a replica returns the primary's results");
is($replica->capture_stderr(consume_example('a replica')), '', "the replica's examples run");
$replica->stop;

# Shards.  The page's host names become the sockets of this test's servers.

my ($on_shards, $on_coordinator) = (consume_example('each shard'), consume_example('the coordinator'));

for my $shard (@shards)
{
	my ($name, $socket, $port) = ($shard->name, $shard->host, $shard->port);

	$on_coordinator =~ s/host '$name', port '5432'/host '$socket', port '$port'/ or die "the page has no $name";
	$shard->run_sql($on_shards);
}
$coordinator->run_sql("$on_coordinator INSERT INTO items SELECT * FROM reference_items");
$_->run_sql('ANALYZE items') for @shards;
like($coordinator->run_sql(consume_example('the coordinator')),
	qr/Merge Append(.*?Remote SQL: [^\n]*tenant = 7[^\n]*ORDER BY){2}/s, 'the filter and the sort are pushed down');

check_recall_with_filters('hnsw_ps');
check_recall('a filter that is not pushed down', where => $TENANT_FILTER,
	actual_where => q{WHERE concat(tenant) = '7'});
check_recall('a sub-select', query => '(SELECT $1::text::real[])',
	plan_cache_mode => 'force_generic_plan', type => 'text');
check_recall("a parameter of type $_", plan_cache_mode => 'force_generic_plan', type => $_)
  for 'real[]', 'float8[]', 'numeric[]', 'int[]';
check_recall("prepared, $_", plan_cache_mode => $_, type => 'real[]') for 'auto', 'force_custom_plan';

# With the page's setting, every sort that is pushed down is approximate, and other queries stay exact.
# A low target recall makes the difference visible.
$_->run_sql('ALTER INDEX items_idx SET (target_recall = 0.5)') for @shards;

my $distance = "embedding <=> '$QUERIES[0]'";

# Returns the sorted rows of $sql, and 'index' or 'table' for the scan that the first shard used.
sub get_rows_and_scan_type
{
	my ($sql) = @_;
	my ($before) = get_scan_counts($shards[0], 'items');
	my @rows = sort split /\n/, $coordinator->run_sql($sql);

	return (\@rows, (get_scan_counts($shards[0], 'items'))[0] > $before ? 'index' : 'table');
}

for ([ 'a sort with no LIMIT', "SELECT id FROM items ORDER BY $distance" ],
	[ 'min(distance)', "SELECT min($distance) FROM items" ])
{
	my ($rows, $scan_type) = get_rows_and_scan_type($_->[1]);

	is($scan_type, 'index', "$_->[0] is pushed down in a cursor, and uses the index");
	note "$_->[0] returns ${\scalar @$rows} rows";
}
for ([ 'a sort on the coordinator', consume_example('the coordinator') ],
	[ 'a count', 'SELECT count(*) FROM items' ],
	[ 'a radius', "SELECT id FROM items WHERE $distance < 0.5" ])
{
	my ($label, $sql) = @$_;

	is_deeply([ get_rows_and_scan_type($sql) ], [ get_rows_and_scan_type($sql =~ s/\bitems\b/reference_items/r) ],
		"$label is exact");
}

$_->run_sql('ALTER ROLE coordinator RESET vsearch.approximate_without_limit') for @shards;
for my $sql ("SELECT id FROM items ORDER BY $distance", "SELECT min($distance) FROM items")
{
	is_deeply([ get_rows_and_scan_type($sql) ], [ get_rows_and_scan_type($sql =~ s/\bitems\b/reference_items/r) ],
		'a sort that is pushed down is exact on default settings');
}
$_->run_sql('ALTER ROLE coordinator SET vsearch.approximate_without_limit = on') for @shards;

replace_index('vamana_ps (embedding cosine_ops)');
check_recall_with_filters('vamana_ps');
replace_index('etar_scan (embedding cosine_ops)');
check_recall_with_filters('etar_scan', target => 0.99);
replace_index('linf_subset (embedding)');
check_recall_with_filters('linf_subset', operator => '<|>', target => 1);

for my $type ($coordinator->has_extension('vector') ? qw(vector halfvec) : ())
{
	my $alter = "CREATE EXTENSION IF NOT EXISTS vsearch_pgvector CASCADE; ALTER TABLE items ALTER embedding TYPE $type";

	replace_index("hnsw_ps (embedding ${type}_cosine_ops)", "$alter; ANALYZE items");
	$coordinator->run_sql(
		"$alter; ALTER SERVER shard1 OPTIONS (SET extensions 'vector, vsearch_pgvector');
		ALTER SERVER shard2 OPTIONS (SET extensions 'vector, vsearch_pgvector'); ANALYZE items");
	check_recall($type, use_brackets => 1, k => $_) for 10, 100;
	check_recall($type, use_brackets => 1, where => $TENANT_FILTER, allow_seqscan => 1);
	check_recall("a parameter of type $type", use_brackets => 1,
		plan_cache_mode => 'force_generic_plan', type => $type);
}

is( $coordinator->run_sql(
		q{SELECT string_agg(DISTINCT concat(provolatile, proparallel, proconfig), ' ')
		FROM pg_operator JOIN pg_proc p ON p.oid = oprcode WHERE proname ~ '^vsearch_'}),
	'is', 'every operator is immutable and parallel safe, and has no settings of its own');
is(join('', map { @$_ } values %examples), '', 'every example has run');

done_testing();
