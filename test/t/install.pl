# The extension scripts run no code of a schema's owner, and their objects need no preloading.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->init_new('install');
my $has_pgvector = $node->has_extension('vector');

$node->start;
$node->run_sql(
	'CREATE ROLE schema_owner;
	CREATE SCHEMA first AUTHORIZATION schema_owner;
	CREATE SCHEMA second AUTHORIZATION schema_owner');
$node->run_sql('CREATE SCHEMA pgvector; CREATE EXTENSION vector SCHEMA pgvector;
	GRANT USAGE ON SCHEMA pgvector TO PUBLIC')
  if $has_pgvector;

# Returns statements that create overloads which match better than the built-in functions and
# operators, or which come earlier on the search path than pgvector's.  Each raises an error.
sub build_overloads_sql
{
	my ($schema) = @_;
	my $body = q{LANGUAGE plpgsql AS 'BEGIN RAISE ''an overload was called''; END'};
	my @functions = (
		'unnest(text[])', 'string_agg(text, text)',
		'format(text, regnamespace)',
		'format(text, text, regnamespace, regnamespace)',
		'format(text, integer, text, text)',
		'format(text, text, regnamespace, text, text, integer, text)',
		'format(text, regnamespace, regnamespace, name, regtype, name)',
		'format(text, VARIADIC text[])');
	my @operators = map { ([ '=', @$_ ], [ '<>', @$_ ]) } [qw(oid regclass)], [qw(regclass oid)],
	  [qw(oid regnamespace)], [qw(oid integer)], [qw(name text)], [qw(text text)], [qw(oid oid)];
	my $sql = "SET ROLE schema_owner; SET search_path = $schema;";

	if ($has_pgvector)
	{
		for my $type (qw(vector halfvec))
		{
			$sql .= "CREATE DOMAIN $type AS text;";
			push @operators, map { [ $_, ("pgvector.$type") x 2 ] } '<->', '<#>', '<=>',
			  $schema eq 'first' ? '<|>' : ();
		}
	}
	$sql .= "CREATE FUNCTION $_ RETURNS text $body;" for @functions;
	for (@operators)
	{
		my ($name, $left, $right) = @$_;
		my $result = length $name == 3 ? 'float8' : 'boolean';

		$sql .= "CREATE OR REPLACE FUNCTION overload($left, $right) RETURNS $result $body;
			CREATE OPERATOR $name (LEFTARG = $left, RIGHTARG = $right, FUNCTION = overload);";
	}
	return $sql;
}

$node->run_sql(build_overloads_sql($_)) for qw(first second);
is($node->capture_stderr('CREATE EXTENSION vsearch SCHEMA first'), '', 'vsearch calls no overload');
is($node->capture_stderr('CREATE EXTENSION vsearch_pgvector SCHEMA second'), '', 'vsearch_pgvector calls no overload')
  if $has_pgvector;

# A dependency would show a view, a function or an operator class that is bound to an overload.
is( $node->run_sql(
		q{WITH owned AS (SELECT classid, objid FROM pg_shdepend
			WHERE refobjid = 'schema_owner'::regrole AND classid <> 'pg_namespace'::regclass)
		SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
		WHERE (refclassid, refobjid) IN (TABLE owned) AND (classid, objid) NOT IN (TABLE owned) AND deptype <> 'i'}),
	'', "nothing depends on the schema owner's objects");
is($node->run_sql(q{SELECT oid::regoperator FROM pg_operator WHERE oprname = '<|>' AND oprleft = oprright
	AND oprcom NOT IN (0, oid)}),
	'', 'no overload is a commutator');

$node->run_sql('SET client_min_messages = warning; DROP OWNED BY schema_owner CASCADE');
$node->run_sql('CREATE EXTENSION vsearch; CREATE SCHEMA moved; ALTER EXTENSION vsearch SET SCHEMA moved');
$node->run_sql('CREATE TABLE items (v real[])');
$node->run_sql("CREATE INDEX $_->{method} ON items USING $_->{method} (v)") for @METHODS;

# Each call of run_sql() is a new session, which has not loaded the library.
for (
	(map { ([ $_, 'm', 8, 'Access' ], [ $_, 'bits', 8, 'Access' ], [ $_, 'build', 'incremental', 'Access' ]) }
	  qw(hnsw_ps vamana_ps)),
	[ 'etar_scan', 'bits', 8, 'Access' ],
	map { [ $_->{method}, 'target_recall', 0.9, 'ShareUpdate' ] } @METHODS)
{
	my ($index, $option, $value, $mode) = @$_;

	for my $command (
		"ALTER INDEX $index SET ($option = $value)",
		"ALTER INDEX $index RESET ($option)",
		"ALTER TABLE $index SET ($option = $value)",
		"SET session_replication_role = replica; ALTER INDEX $index SET ($option = $value)")
	{
		is($node->run_sql("BEGIN; $command; SELECT mode FROM pg_locks WHERE relation = '$index'::regclass"),
			"${mode}ExclusiveLock", $command);
	}
}

$node->run_sql('DROP EXTENSION vsearch CASCADE');
is($node->run_sql('SELECT count(*) FROM pg_event_trigger'), 0, 'DROP EXTENSION removes the event trigger');

done_testing();
