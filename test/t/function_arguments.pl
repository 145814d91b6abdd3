# Every function of the extensions, called by an unprivileged role with NULL, extreme and mistyped
# arguments, returns or raises an error that is not an internal one.  The calls are generated from
# the catalog, so a new function is covered automatically.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;

my $seed = $ENV{VSEARCH_SEED} || 1;
my $random_call_count = $ENV{VSEARCH_RANDOM_CALLS} || 20;

my $node = Vsearch::Node->start_new('main', conf => ['client_min_messages = warning']);

$node->run_sql('CREATE EXTENSION vsearch_pgvector CASCADE') if $node->has_extension('vector');
$node->run_sql(slurp_file('lib/function_arguments.sql'));
is($node->run_sql('SELECT type FROM arguments EXCEPT SELECT type FROM argument_values'),
	'', 'every argument type has values');

$node->run_sql(
	"CREATE TABLE calls AS
	SELECT function, call, NULL::text AS sqlstate
	FROM (TABLE single_value_calls UNION SELECT * FROM generate_random_calls($seed, $random_call_count)) c;
	GRANT ALL ON calls TO caller;
	GRANT EXECUTE ON FUNCTION vsearch_stat_reset TO caller");

# A crash fails the statement, and so does a call that never returns, by the client's timeout.
for my $name (split /\n/, $node->run_sql('SELECT DISTINCT proname FROM functions ORDER BY 1'))
{
	$node->run_sql("SET SESSION AUTHORIZATION caller;
		UPDATE calls SET sqlstate = run_call(call) WHERE starts_with(call, '$name(')");
	is($node->run_sql("SELECT call FROM calls WHERE starts_with(call, '$name(') AND sqlstate LIKE 'XX%'"),
		'', "$name raises no internal error with seed $seed");
}

is( $node->run_sql(
		q{SELECT oid::regprocedure FROM functions
		WHERE 'internal'::regtype <> ALL (proargtypes) AND prorettype <> 'event_trigger'::regtype
			AND oid NOT IN (SELECT function FROM calls WHERE sqlstate = '00000')}),
	'',
	'every function that SQL can call succeeds with some arguments');
note $node->run_sql(
	q{SELECT format('%s calls of %s functions, of which %s succeeded', count(sqlstate),
		count(DISTINCT function), count(*) FILTER (WHERE sqlstate = '00000')) FROM calls});

done_testing();
