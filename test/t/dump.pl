# pg_dump and pg_restore, which run with an empty search_path, restore every index.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $source = Vsearch::Node->start_new('source');
my @tables = map { $source->create_table($_) } @METHODS;
my @pgvector_tables;

for my $table (@tables)
{
	  my ($altered_options, $create_options) = $table->{is_graph} ? ('ef_construction = 80', 'm = 8')
	  : $table->{has_subsets} ? ('distortion = 2', 'segment_rows = 50, branching = 2')
	  : ('rho = 0.9, hmax = 7', 'bits = 8, rerank = 50, rerank_from = codes');
	my $class = $table->{has_subsets} ? 'linf_ops' : 'cosine_ops';

	$source->run_sql(
		"ALTER INDEX $table->{name}_idx SET ($altered_options);
		CREATE INDEX ON $table->{name} USING $table->{method} ((v[1:4]) $class)
			WITH ($create_options) WHERE id < 100");
}

SKIP:
{
	skip 'pgvector is not installed', 1 unless $source->has_extension('vector');

	$source->run_sql(
		'CREATE SCHEMA pgvector; CREATE EXTENSION vector SCHEMA pgvector;
		CREATE SCHEMA vsearch; CREATE EXTENSION vsearch_pgvector SCHEMA vsearch');
	for my $method (@METHODS)
	{
		for my $type (qw(vector halfvec))
		{
			my $name = "$method->{method}_$type";
			my ($metric, $schema) = $method->{has_subsets} ? qw(linf vsearch) : qw(l2 pgvector);

			$source->run_sql(
				"CREATE TABLE $name AS SELECT id, v::pgvector.$type(8) FROM $method->{method};
				CREATE INDEX ${name}_idx ON $name USING $method->{method} (v vsearch.${type}_${metric}_ops)");
			push @pgvector_tables,
			  { %$method, name => $name, dims => 8, operator => "OPERATOR($schema.$method->{operator})",
				cast => "::pgvector.$type" };
		}
	}
}

my $dump_path = $source->basedir . '/dump';
my $target = Vsearch::Node->init_new('target');
my $definitions_sql = q{SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1};

$target->start;
$source->command_ok([ 'pg_dump', '--format=custom', "--file=$dump_path", 'postgres' ], 'pg_dump');
$target->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=2', '--dbname=postgres', $dump_path ],
	'pg_restore');
is($target->run_sql($definitions_sql), $source->run_sql($definitions_sql), 'the same indexes, with the same options');
$target->check_index($_, 'restored') for @tables, @pgvector_tables;

done_testing();
