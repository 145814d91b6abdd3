# Queries on a hypertable with a partly compressed chunk, with the planner hooks in either order.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->init_new('hypertable');

plan skip_all => 'timescaledb is not installed' unless $node->has_extension('timescaledb');
$node->append_conf('postgresql.conf',
	"shared_preload_libraries = timescaledb\ntimescaledb.max_background_workers = 0\nvsearch.ef_search = 0");
$node->start;

# The first chunk has 2,000 compressed rows and 2,000 others; the second has 4,000 uncompressed.
$node->run_sql(q{
	SET client_min_messages = error;
	CREATE EXTENSION timescaledb;
	CREATE EXTENSION vsearch;
	SELECT setseed(0.5);
	CREATE TABLE reference_items AS
	SELECT timestamptz '2026-06-01 00:00+00' + id % 2 * interval '60 days' + id * interval '1 second' AS created_at,
		   id, ARRAY(SELECT random()::real FROM generate_series(1, 32) WHERE id > 0) AS v
	FROM generate_series(1, 8000) id;
	CREATE TABLE events (created_at timestamptz NOT NULL, id int, v real[]);
	SELECT create_hypertable('events', 'created_at', chunk_time_interval => interval '30 days');
	ALTER TABLE events SET (timescaledb.compress, timescaledb.compress_orderby = 'created_at',
							timescaledb.compress_segmentby = '');
	INSERT INTO events SELECT * FROM reference_items WHERE id % 4 = 0;
	SELECT compress_chunk(chunk) FROM show_chunks('events') chunk;
	INSERT INTO events SELECT * FROM reference_items WHERE id % 4 > 0;});

my $RECENT_FILTER = q{created_at > now() - interval '50 years'};

sub check_queries
{
	my ($table, $label, $setup_sql) = @_;
	my $run_query = sub { $node->run_sql("$setup_sql; $_[0]") };

	for my $id (76, 77, 78)
	{
		my $order = "ORDER BY v $table->{operator} '"
		  . $node->run_sql("SELECT v FROM reference_items WHERE id = $id") . "'";
		my $filtered = "SELECT id FROM events WHERE $RECENT_FILTER AND id % 100 < 3 $order LIMIT 240";

		is($run_query->("SELECT id FROM events $order LIMIT 1"), $id, "$label: row $id is its own nearest");
		is( $run_query->("SELECT string_agg(id::text, ',') FROM ($filtered) s"),
			$node->run_sql("SELECT string_agg(id::text, ',') FROM (" . $filtered =~ s/events/reference_items/r . ') s'),
			"$label: every matching row is returned, in order of distance from row $id");
		next if $id != 78;
		like(
			$run_query->("EXPLAIN (ANALYZE) SELECT id FROM events WHERE $RECENT_FILTER $order LIMIT 10"),
			qr/Target Recall: 0\.900/, "$label: the LIMIT reaches the top-k node");
	}
	return;
}

for my $table (@METHODS)
{
	$node->run_sql("DROP INDEX IF EXISTS events_v;
		CREATE INDEX events_v ON events USING $table->{method} (v) WITH (target_recall = 0.9); ANALYZE events");
	check_queries($table, "$table->{method}, loaded after timescaledb", 'SET enable_seqscan = off');
	{
		local $ENV{PGOPTIONS} = '-c session_preload_libraries=vsearch';
		check_queries($table, "$table->{method}, loaded first", 'SET enable_seqscan = off');
	}
}

done_testing();
