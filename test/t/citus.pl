# Runs the examples of docs/citus.md on a coordinator and two workers, and checks the statements that the page makes.

use strict;
use warnings FATAL => 'all';

use JSON::PP 'decode_json';
use List::Util qw(sum);
use Test::More;
use Vsearch::Docs;
use Vsearch::Node;
use Vsearch::Recall;

my $SHARD_COUNT = 4;

my @nodes = map {
	Vsearch::Node->init_new(
		$_,
		conf => [
			'shared_preload_libraries = citus', 'citus.enable_statistics_collection = off',
			"citus.node_conninfo = 'sslmode=disable'", 'max_connections = 50',
			'vsearch.ef_search = 0', 'shared_buffers = 64MB'
		])
} qw(coordinator worker1 worker2);
my ($coordinator, @workers) = @nodes;

plan skip_all => 'Citus is not installed' unless $coordinator->has_extension('citus');

# The host names are socket directories.
for my $node (@nodes)
{
	$node->append_conf('postgresql.conf', "citus.local_hostname = '${\$node->host}'");
	$node->start;
	$node->run_sql('CREATE EXTENSION citus');
}
$coordinator->run_sql(sprintf "SELECT %s('%s', %d)",
	$_ == $coordinator ? 'citus_set_coordinator_host' : 'citus_add_node', $_->host, $_->port)
  for @nodes;
create_reference_tables($coordinator);

my ($setup_example, $query_example, $setting_example, $function_example) =
  map { substitute_query($_, $QUERIES[0]) } read_examples('docs/citus.md');

$coordinator->run_sql("$setup_example INSERT INTO items SELECT tenant, id, embedding FROM reference_items; ANALYZE items");

sub get_scan_count
{
	return $coordinator->run_sql(q{SELECT queries FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass});
}

# Runs one test: results are complete, recall meets the target, and each query searches the index of every shard
# that it reaches.
sub check_recall
{
	my ($label, %params) = @_;
	my %case = (node => $coordinator, table => 'items', k => 10, where => '', target => 0.95, %params);
	my $expected_scans = get_scan_count() + $QUERY_COUNT * ($case{where} eq $TENANT_FILTER ? 1 : $SHARD_COUNT);
	my ($recall, @violations) = measure_recall(%case);

	push @violations, 'a shard did not use its index' if !$case{allow_seqscan} && get_scan_count() != $expected_scans;
	return check_target_recall("$label, k = $case{k} $case{where}", $case{target}, $recall, @violations);
}

# Runs $sql on every shard's index, which is $1, without vsearch's code for Citus.  Returns the values.
sub query_shards
{
	my ($sql) = @_;

	$sql = $sql =~ s/\$1/indexrelid/r . q{ FROM pg_index WHERE indexrelid::regclass::text ~ '^items_idx_'};
	return map { split /\n/, $_->run_sql($sql) } @workers;
}

sub replace_index
{
	$coordinator->run_sql("DROP INDEX items_idx; CREATE INDEX items_idx ON items USING $_[0]");
	return;
}

# Queries.

is(scalar(split /\n/, $coordinator->run_sql($query_example)), 20, "the page's queries run");
is( $coordinator->run_sql($setting_example),
	$coordinator->run_sql("SELECT id FROM reference_items ORDER BY embedding <=> '$QUERIES[0]' LIMIT 10"),
	'SET LOCAL can reach the shards');
is(sum(query_shards('SELECT (vsearch_index_statistics($1)).exact_scans')) >= $SHARD_COUNT, 1, 'and takes effect there');
is( $coordinator->run_sql("SELECT id FROM items ORDER BY embedding <=> '$QUERIES[0]', id"),
	$coordinator->run_sql("SELECT id FROM reference_items ORDER BY embedding <=> '$QUERIES[0]', id"),
	'a sort with no LIMIT is exact');

for ([ '', $SHARD_COUNT ], [ $TENANT_FILTER, 1 ])
{
	my ($where, $task_count) = @$_;
	my $plan = decode_json $coordinator->run_sql(
		"SET citus.explain_all_tasks = on;
		EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM items $where ORDER BY embedding <=> '$QUERIES[0]' LIMIT 10");
	my $scan = $plan->[0]{Plan};

	$scan = $scan->{Plans}[0] until $scan->{'Distributed Query'};
	is_deeply(
		[
			map { [ $_->{'Node Type'}, 0 + $_->{'Actual Rows'} ] }
			map { $_->{'Remote Plan'}[0][0]{Plan} } @{ $scan->{'Distributed Query'}{Job}{Tasks} }
		],
		[ ([ 'Limit', 10 ]) x $task_count ],
		"each of $task_count shards returns k rows");
}

check_recall('hnsw_ps', k => $_) for 10, 100;
check_recall('hnsw_ps', where => $TENANT_FILTER, k => $_, allow_seqscan => $_ > 10) for 10, 100;
check_recall('a filter on all shards', where => 'WHERE id % 2 = 0');
check_recall('a prepared statement', plan_cache_mode => 'auto', type => 'real[]');
check_recall('through a worker', node => $workers[0]);

# Functions and views.

is($coordinator->capture_stderr($function_example) =~ s/^.*NOTICE.*\n(?:DETAIL|LOCATION).*(?:\nLOCATION.*)?\n?//mgr,
	'', "the page's function calls run");
is($coordinator->run_sql(q{SELECT live, unreachable, missing FROM vsearch_check('items_idx')}),
	"$ROW_COUNT|0|0", 'vsearch_check covers every row');
is( $coordinator->run_sql(
		q{SELECT dimensions, n_rows, bytes, target_recall, calibrated_rows, advice FROM vsearch_indexes}),
	join('|', 24, $ROW_COUNT, sum(query_shards('SELECT pg_relation_size($1)')), 0.95, $ROW_COUNT, 'Nothing to do.'),
	'vsearch_indexes has the totals, and vsearch_calibrate has counted every shard');

$coordinator->run_sql(q{SELECT vsearch_stat_reset('items_idx'), vsearch_feedback_reset('items_idx')});
is(get_scan_count(), 0, 'vsearch_stat_reset reaches the shards');
check_recall('after vsearch_calibrate');
is( $coordinator->run_sql(
		'SELECT queries, nodes_read, recall BETWEEN recall_low AND recall_high, stats_reset < now() FROM vsearch_stat_indexes'),
	join('|', $SHARD_COUNT * $QUERY_COUNT, sum(query_shards('SELECT (vsearch_index_statistics($1)).nodes_read')), 't|t'),
	'vsearch_stat_indexes has the totals');

$coordinator->run_sql(q{SELECT vsearch_calibrate('items_idx', 'reference_queries')});
is( join('', query_shards(q{SELECT pg_get_indexdef($1) ~ 'query_calibration'})),
	't' x $SHARD_COUNT, 'vsearch_calibrate sends its queries to every shard');

# With a fixed ef_search, vsearch_recall repeats exactly the searches of the real queries.
$coordinator->run_sql('ALTER INDEX items_idx SET (ef_search = 10)');
for my $filter ('true', 'id % 2 = 0', 'tenant = 7')
{
	my ($expected) = measure_recall(node => $coordinator, table => 'items', where => "WHERE $filter");

	cmp_ok($expected, '<', 1, "$filter: a small ef_search misses rows");
	is( $coordinator->run_sql(
			"SELECT ef_search, recall::numeric(4, 3), short_queries
			FROM vsearch_recall('items_idx', queries => 'reference_queries', filter => '$filter')"),
		sprintf('10|%.3f|0', $expected),
		"$filter: vsearch_recall equals the recall of real queries, $expected");
}

my ($unseen_recall) = measure_recall(node => $coordinator, table => 'items');
my $stored_sql = q{SELECT recall FROM vsearch_recall('items_idx', ef_search => '{10,1000}')};
my @stored_recalls = split /\n/, $coordinator->run_sql($stored_sql);

cmp_ok(abs($stored_recalls[0] - $unseen_recall), '<', 0.03, "stored rows give a similar recall, $stored_recalls[0]");
is($stored_recalls[1], 1, 'ef_search reaches the shards');
is($coordinator->run_sql($stored_sql), join("\n", @stored_recalls), 'the sample is repeatable');
like(
	$coordinator->capture_stderr(q{SELECT vsearch_recall('items_idx', filter => 'tenant < 0')}),
	qr/55000: index "items_idx" has too few rows/,
	'a filter that no shard satisfies is an error');

# Other methods and types.

replace_index('hnsw_ps (embedding cosine_ops, tenant)');
check_recall('a key column', where => $TENANT_FILTER);
replace_index('vamana_ps (embedding cosine_ops)');
check_recall('vamana_ps');
replace_index('linf_subset (embedding)');
check_recall('linf_subset', operator => '<|>', target => 1, allow_seqscan => 1);
replace_index('etar_scan (embedding cosine_ops)');
check_recall('etar_scan', target => 0.99, where => $_, allow_seqscan => $_) for '', $TENANT_FILTER;
is($coordinator->run_sql(q{SELECT recall > 0.98, coverage >= recall FROM vsearch_recall('items_idx', sample => 50)}),
	't|t', 'vsearch_recall reports the coverage of etar_scan');

if ($coordinator->has_extension('vector'))
{
	$coordinator->run_sql('CREATE EXTENSION vector; CREATE EXTENSION vsearch_pgvector; DROP INDEX items_idx;
		ALTER TABLE items ALTER embedding TYPE vector; ANALYZE items;
		CREATE INDEX items_idx ON items USING hnsw_ps (embedding vector_cosine_ops)');
	check_recall('vector', use_brackets => 1);
	is($coordinator->run_sql(q{SELECT recall > 0.94 FROM vsearch_recall('items_idx', queries => 'reference_queries')}),
		't', 'vsearch_recall casts its queries to vector');

	for my $column ('(binary_quantize(embedding)::bit(24)) bit_hamming_ops', '(embedding::sparsevec) sparsevec_l2_ops')
	{
		is( $coordinator->run_sql(
				"CREATE INDEX typed_idx ON items USING hnsw_ps ($column) WHERE id <= 4000;
				SELECT recall > 0.9, short_queries FROM vsearch_recall('typed_idx', sample => 100);
				DROP INDEX typed_idx"),
			't|0',
			"vsearch_recall sends the values of $column");
	}
}

# A reference table has a copy on every node.

is( $coordinator->run_sql(
		q{CREATE TABLE copied_items AS SELECT * FROM reference_items WHERE id <= 500;
		SELECT FROM create_reference_table('copied_items');
		CREATE INDEX copied_idx ON copied_items USING hnsw_ps (embedding);
		SELECT live, n_rows, recall
		FROM vsearch_check('copied_idx'), vsearch_index_status('copied_idx'),
			vsearch_recall('copied_idx', ef_search => '{1000}', sample => 10);
		DROP TABLE copied_items}),
	'500|500|1',
	'the rows of a reference table count once');

# A worker that is down.

$workers[1]->stop;
like($coordinator->capture_stderr(q{SELECT vsearch_check('items_idx')}),
	qr/08000: failed to connect/, 'a function fails if a worker is down');
like($coordinator->run_sql('SELECT n_rows, advice FROM vsearch_indexes'),
	qr/^\|The shards cannot be read: failed to connect/, 'vsearch_indexes gives the cause');

my (undef, $rows, $warning) = $coordinator->psql('postgres', 'SELECT index, queries FROM vsearch_stat_indexes');

like("$rows $warning", qr/^items_idx\| .*WARNING:  failed to connect/, 'vsearch_stat_indexes warns');

done_testing();
