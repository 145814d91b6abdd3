# Every SQL example of the README and the docs runs.  docs/development.md gives the conventions.

use strict;
use warnings FATAL => 'all';

use File::Basename;
use PostgreSQL::Test::Utils 'slurp_file';
use Test::More;
use Vsearch::Docs;
use Vsearch::Node;

# Matches a function's name and arguments at the start of a line.
my $SIGNATURE = qr/^(vsearch_\w+)\(([^()]*)\)/m;

my $node = Vsearch::Node->init_new('examples', conf => ['vsearch.ef_search = 0']);

$node->start;
$node->safe_psql('template1', slurp_file('examples.sql'));
my $query = $node->safe_psql('template1', 'SELECT make_embedding(0)');

# Returns true if the catalog has a function $name with the argument names and defaults in $arguments.
sub is_declared
{
	my ($name, $arguments) = @_;
	my @arguments = map { [ split / => / ] } split /,\s+/, $arguments;
	my $names = join ',', map { $_->[0] } @arguments;
	my $function = $node->run_sql(
		"SELECT min(oid) FROM pg_proc WHERE proname = '$name' AND proargnames[:pronargs] = '{$names}'")
	  or return 0;

	for my $position (1 .. @arguments)
	{
		my $documented = $arguments[ $position - 1 ][1];
		my $actual = $node->run_sql("SELECT pg_get_function_arg_default($function, $position)");

		return 0 if defined $documented != ($actual ne '');
		return 0 if defined $documented && $node->run_sql("SELECT $actual IS DISTINCT FROM $documented") eq 't';
	}
	return 1;
}

# Recreates the sample database, without the objects that $sql creates.
sub reset_database
{
	my ($sql) = @_;

	$node->safe_psql('template1', 'DROP DATABASE postgres; CREATE DATABASE postgres');
	$node->run_sql("DROP $1 IF EXISTS $2 CASCADE")
	  while $sql =~ /CREATE (EXTENSION|TABLE|INDEX) (?:CONCURRENTLY )?(?!ON |IF )(\w+)/g;
	return;
}

for my $page ('README.md', glob 'docs/*.md')
{
	my $sql = join '', read_examples($page);

	next if $sql eq '' || -e 't/' . basename($page, '.md') . '.pl';
  SKIP:
	{
		skip "$page needs pgvector", 1 if $sql =~ /vsearch_pgvector/ && !$node->has_extension('vector');
		reset_database($sql);
		while ($sql =~ s/$SIGNATURE//)
		{
			my ($name, $arguments) = ($1, $2);

			ok(is_declared($name, $arguments), "$page: the signature of $name");
		}
		my ($status, undef, $messages) = $node->psql('postgres', substitute_query($sql, $query), timeout => $TIMEOUT);

		ok($status == 0 && $messages !~ /WARNING/, "$page: the examples run") or diag $messages;
	}
}

done_testing();
