# On a hypertable, queries meet the target recall, and the functions and views agree with them.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Docs;
use Vsearch::Node;
use Vsearch::Recall;

my $CHUNK_COUNT = 4;

my $node = Vsearch::Node->init_new(
	'main',
	conf => [
		'shared_preload_libraries = timescaledb', 'timescaledb.telemetry_level = off',
		'timescaledb.max_background_workers = 0', 'vsearch.ef_search = 0', 'shared_buffers = 64MB'
	]);

plan skip_all => 'TimescaleDB is not installed' unless $node->has_extension('timescaledb');
$node->start;
$node->run_sql('CREATE EXTENSION timescaledb; CREATE EXTENSION vsearch');
create_reference_tables($node);

# The index precedes the rows, as it does for every new chunk.
$node->run_sql(
	"CREATE TABLE items (id int NOT NULL, tenant int, embedding real[]);
	SELECT create_hypertable('items', 'id', chunk_time_interval => $ROW_COUNT / $CHUNK_COUNT + 1);
	CREATE INDEX items_idx ON items USING hnsw_ps (embedding cosine_ops);
	INSERT INTO items TABLE reference_items;
	ANALYZE items");

my %case = (node => $node, table => 'items');
my $statistics_sql = q{SELECT queries, recall > 0.9 FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass};

check_target_recall("k = $_", 0.95, measure_recall(%case, k => $_)) for 10, 100;
is($node->run_sql($statistics_sql), 2 * $CHUNK_COUNT * $QUERY_COUNT . '|t', 'vsearch_stat_indexes has the totals');
$node->run_sql(q{SELECT vsearch_stat_reset('items_idx')});
is($node->run_sql('SELECT sum(queries) FROM vsearch_stat_indexes'), 0, 'vsearch_stat_reset reaches the chunks');
check_target_recall('one tenant', 0.95, measure_recall(%case, where => $TENANT_FILTER));

my $plan = $node->run_sql(
	substitute_query('EXPLAIN (ANALYZE, COSTS OFF) SELECT id FROM items ORDER BY embedding <=> $1 LIMIT 10', $QUERIES[0]));

is(scalar(grep { $_ <= 10 } $plan =~ /Scan .* on _hyper_\w+ .*rows=(\d+)/g),
	$CHUNK_COUNT, 'each chunk returns at most k rows')
  or diag $plan;

# With a fixed ef_search, vsearch_recall repeats exactly the searches of the real queries.
$node->run_sql('ALTER INDEX items_idx SET (ef_search = 10)');

my ($expected) = measure_recall(%case);

cmp_ok($expected, '<', 1, 'a small ef_search misses rows');
is( $node->run_sql(q{SELECT recall::numeric(4, 3) FROM vsearch_recall('items_idx', queries => 'reference_queries')}),
	sprintf('%.3f', $expected),
	"vsearch_recall equals the recall of real queries, $expected");

$node->run_sql('DROP INDEX items_idx; CREATE INDEX items_idx ON items USING hnsw_ps (embedding cosine_ops, tenant)');
check_target_recall('a key column', 0.95, measure_recall(%case, where => $TENANT_FILTER));

done_testing();
