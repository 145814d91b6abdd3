# Live feedback is shared by all sessions, works in read-only transactions and on a standby, and
# survives REINDEX CONCURRENTLY.  A calibration with given queries also survives a restart.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $primary = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [ 'vsearch.ef_search = 0', 'enable_seqscan = off', 'jit = off', 'wal_keep_size = 1GB' ]);

# The rows lie in 20 clusters, and the queries between them.
$primary->run_sql(
	q{
	SELECT setseed(0.5);
	CREATE FUNCTION make_random(scale float8) RETURNS real[] VOLATILE
	RETURN ARRAY(SELECT scale * (random() - 0.5) FROM generate_series(1, 16));
	CREATE TABLE centers AS SELECT id, make_random(8) c FROM generate_series(0, 19) id;
	CREATE TABLE items AS
	SELECT i AS id, ARRAY(SELECT x + random() - 0.5 FROM unnest(c) x)::real[] v
	FROM generate_series(1, 4000) i JOIN centers ON id = i % 20 ORDER BY i;
	CREATE TABLE queries AS SELECT make_random(2) q FROM generate_series(1, 200);
	CREATE INDEX items_idx ON items USING vamana_ps (v);
	ANALYZE;
});
my $standby = $primary->start_standby;

my $QUERY_SQL = 'SELECT count(*) FROM queries, LATERAL (SELECT FROM items ORDER BY v <-> q LIMIT 10) s;';

sub measure_recall
{
	my ($node) = @_;
	return $node->run_sql("SELECT recall FROM vsearch_recall('items_idx', queries => 'queries')");
}

sub count_queries
{
	my ($node) = @_;
	return $node->run_sql("SELECT queries FROM vsearch_stat_indexes WHERE index = 'items_idx'::regclass");
}

for my $node ($primary, $standby)
{
	my $name = $node->name;

	cmp_ok(measure_recall($node), '<', 0.9, "$name: calibration on the rows misses the target");

	my @sessions = map { $node->run_in_background("BEGIN READ ONLY; $QUERY_SQL ROLLBACK;") } 1 .. 3;
	$_->quit for @sessions;
	is(count_queries($node), 600, "$name: the queries of concurrent sessions are counted");
	cmp_ok(measure_recall($node), '>', 0.92, "$name: another session meets the target");
}

$primary->run_sql('REINDEX INDEX CONCURRENTLY items_idx');
$primary->wait_for_replay($standby);
cmp_ok(measure_recall($_), '>', 0.9, $_->name . ': feedback survives REINDEX CONCURRENTLY') for $primary, $standby;
$standby->stop;

$primary->crash_and_recover;
is(count_queries($primary), 0, 'a restart clears the counters');
cmp_ok(measure_recall($primary), '<', 0.9, 'a restart clears the feedback');

$primary->run_sql("SELECT vsearch_calibrate('items_idx', 'queries')");
$primary->restart;
$primary->run_sql('REINDEX INDEX CONCURRENTLY items_idx');
cmp_ok(measure_recall($primary), '>', 0.92, 'a calibration survives a restart and REINDEX CONCURRENTLY');

# This is the statement that pg_dump writes.
my $definition = $primary->run_sql("SELECT pg_get_indexdef('items_idx'::regclass)");
$primary->run_sql("DROP INDEX items_idx; $definition");
cmp_ok(measure_recall($primary), '>', 0.92, 'a calibration survives a dump and restore');

$primary->stop;
done_testing();
