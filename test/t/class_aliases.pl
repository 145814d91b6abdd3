# With pgvector in another schema, an operator class can be qualified by either schema, or by none.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $source = Vsearch::Node->init_new('source');

plan skip_all => 'pgvector is not installed' unless $source->has_extension('vector');

$source->start;
$source->run_sql(
	q{CREATE SCHEMA "Other schema"; CREATE EXTENSION vector SCHEMA "Other schema";
	CREATE EXTENSION vsearch_pgvector CASCADE;
	CREATE TABLE items AS
		SELECT i AS id, v::"Other schema".vector AS vector, v::"Other schema".halfvec AS halfvec
		FROM generate_series(1, 20) i, LATERAL (SELECT ARRAY[i, 1]::real[] AS v) vectors});

for my $method (@METHODS)
{
	for my $type (qw(vector halfvec))
	{
		for my $metric ($method->{has_subsets} ? 'linf' : qw(l2 ip cosine))
		{
			my @statements = map { "CREATE INDEX ON items USING $method->{method} ($type $_${type}_${metric}_ops);" }
			  '', 'public.', '"Other schema".';

			is($source->capture_stderr("@statements"), '', "$method->{method}: each name of ${type}_${metric}_ops");
		}
	}
}
is($source->run_sql(q{SELECT bool_and(amvalidate(oid)) FROM pg_opclass WHERE opcname ~ '^(vector|halfvec)_'}),
	't', 'the aliases are valid classes');

my $error = $source->capture_stderr('ALTER EXTENSION vector SET SCHEMA public');
like($error,
	qr/0A000: cannot move extension "vector" to schema public/, 'an alias cannot share a schema with its class');

$source->run_sql('CREATE SCHEMA moved; ALTER EXTENSION vector SET SCHEMA moved');
is($source->capture_stderr('DROP SCHEMA "Other schema"'), '', 'the aliases move with pgvector');

my $definitions_sql = q{SELECT indexdef FROM pg_indexes WHERE tablename = 'items' ORDER BY 1};
my $expected = $source->run_sql($definitions_sql);
my $dump = $source->basedir . '/dump';
my $restored = Vsearch::Node->init_new('restored');
my $upgraded = Vsearch::Node->init_new('upgraded');

$source->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'postgres' ], 'pg_dump');
$source->stop;
$restored->start;
$restored->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=postgres', $dump ], 'pg_restore');
$upgraded->upgrade_from($source);

for my $node ($restored, $upgraded)
{
	my $name = $node->name;

	is($node->run_sql($definitions_sql), $expected, "$name: has the same indexes");

	# The rows are [1,1] to [20,1].  Indexes that do not use an alias are dropped, so the plan must use one.
	like(
		$node->run_sql(
			qq{SELECT format('DROP INDEX %I', indexname) FROM pg_indexes
			WHERE tablename = 'items' AND indexdef !~ 'moved' \\gexec
			$FORCE_INDEX_SQL
			PREPARE nearest AS SELECT id FROM items ORDER BY vector OPERATOR(moved.<->) '[7.2,1]' LIMIT 3;
			EXPLAIN EXECUTE nearest; EXECUTE nearest}),
		qr/Scan.* items_vector_idx.*\n7\n8\n6$/s,
		"$name: an index that names an alias is used by a query");

	$node->run_sql('DROP EXTENSION vsearch_pgvector CASCADE');
	is( $node->run_sql(
			q{SELECT string_agg(DISTINCT amname, ' ') FROM pg_opclass JOIN pg_am a ON a.oid = opcmethod
			WHERE opcname ~ '^(vector|halfvec)_'; SELECT count(vector) FROM items}),
		"btree hnsw ivfflat\n20",
		"$name: DROP EXTENSION leaves only pgvector's classes, and the data");
}

done_testing();
