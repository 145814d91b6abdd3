# Live feedback and the query_calibration option must not make a valid command fail.

use strict;
use warnings FATAL => 'all';

use IO::Socket::UNIX;
use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->start_new('main',
	conf => [ 'vsearch.ef_search = 0', 'enable_seqscan = off', 'enable_sort = off', 'jit = off' ]);

# The queries are large in the coordinates in which the rows hardly differ, and the reverse.
$node->run_sql(
	q{
	SELECT setseed(0.5);
	CREATE FUNCTION make_random(head float8, tail float8) RETURNS real[] VOLATILE
	RETURN ARRAY(SELECT CASE WHEN n <= 12 THEN head ELSE tail END * (random() - 0.5) FROM generate_series(1, 48) n);
	CREATE TABLE items AS SELECT id, make_random(8, 0.1) v FROM generate_series(1, 3000) id;
	CREATE TABLE queries AS SELECT make_random(1, 4) q FROM generate_series(1, 40);
	CREATE INDEX items_idx ON items USING etar_scan (v cosine_ops);
	ANALYZE;
});

my $ORDER_SQL = 'SELECT id FROM items ORDER BY v <=> (SELECT q FROM queries LIMIT 1)';

sub format_message
{
	my ($type, $body) = @_;
	return $type . pack('N', length($body) + 4) . $body;
}

# Sends protocol messages, and returns the SQLSTATE of each error.  libpq cannot suspend a portal.
sub collect_sqlstates
{
	my $socket = IO::Socket::UNIX->new(Peer => $node->host . '/.s.PGSQL.' . $node->port) or die "connect: $!";
	my $user = $node->run_sql('SELECT current_user');

	local $SIG{PIPE} = 'IGNORE';
	print $socket format_message('', pack('nn', 3, 0) . "user\0$user\0database\0postgres\0\0"), @_,
	  format_message('X', '');
	my $response = do { local $/; <$socket> };
	return join ' ', $response =~ /\0V(?:ERROR|FATAL)\0C(\w{5})\0/g;
}

# A driver closes a portal that it has partly read, even if a later subtransaction has failed.
for my $setting ('vsearch.ef_search = 10', 'vsearch.ef_search = 0')
{
	is( collect_sqlstates(
			format_message('Q', "BEGIN; SET $setting\0"),
			format_message('P', "\0$ORDER_SQL LIMIT 10\0" . pack('n', 0)),
			format_message('B', "results\0\0" . pack('nnn', 0, 0, 0)),
			format_message('E', "results\0" . pack('N', 1)),
			format_message('S', ''),
			format_message('Q', "SAVEPOINT s; SELECT 1 / 0\0"),
			format_message('C', "Presults\0"),
			format_message('S', ''),
			format_message('Q', "ROLLBACK TO s; COMMIT\0")),
		'22012',
		"$setting: a portal can be closed in an aborted subtransaction");
}

$node->run_sql('SELECT count(*) FROM queries, LATERAL (SELECT FROM items ORDER BY v <=> q LIMIT 40) s');
cmp_ok($node->run_sql('SELECT feedback_factor FROM vsearch_stat_indexes'), '>', 1, 'feedback enlarges searches');
for my $limit (2147483647, 9223372036854775807)
{
	is( $node->run_sql("SET vsearch.filter_strategy = off; SELECT count(*) FROM ($ORDER_SQL LIMIT $limit) s"),
		3000, "LIMIT $limit returns every row");
}

my $HAS_OPTION_SQL = "SELECT reloptions IS NOT NULL FROM pg_class WHERE relname = 'items_idx';";

is( $node->run_sql(
		"BEGIN; DECLARE results CURSOR FOR $ORDER_SQL LIMIT 200; MOVE 1 IN results;
		DO \$\$ BEGIN PERFORM vsearch_calibrate('items_idx', 'queries'); END \$\$;
		MOVE 100 IN results; COMMIT; $HAS_OPTION_SQL"),
	't',
	'vsearch_calibrate sets the option while a cursor scans the index');

is( $node->run_sql(
		q{
		CREATE TABLE commands (tag text);
		CREATE FUNCTION log_commands() RETURNS event_trigger LANGUAGE plpgsql
		AS 'BEGIN INSERT INTO commands SELECT command_tag FROM pg_event_trigger_ddl_commands(); END';
		CREATE EVENT TRIGGER log_commands ON ddl_command_end EXECUTE FUNCTION log_commands();
		CREATE TABLE result AS SELECT vsearch_calibrate('items_idx')::text;
	} . $HAS_OPTION_SQL),
	'f',
	'vsearch_calibrate resets the option within a command that has an event trigger');

$node->stop;
done_testing();
