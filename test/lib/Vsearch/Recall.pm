# The rows, queries and brute-force results of the tests that measure recall on sharded tables.

package Vsearch::Recall;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util qw(uniq);
use Test::More;
use Vsearch::Docs;
use Vsearch::Node;

our @EXPORT = qw($ROW_COUNT $QUERY_COUNT $TENANT_FILTER @QUERIES
  create_reference_tables run_queries measure_recall check_target_recall);

our ($ROW_COUNT, $QUERY_COUNT) = (20_000, 100);
our $TENANT_FILTER = 'WHERE tenant = 7';
our @QUERIES;

my $DIMS = 24;

# The target recall is a mean over all queries, and a test runs only a sample.
my $SAMPLING_ERROR = 0.01;

my ($reference_node, %ground_truth);

# Creates reference_items and reference_queries, which have no index, and sets @QUERIES.  Coordinates are
# integers below 2,048, which halfvec represents exactly.
sub create_reference_tables
{
	($reference_node) = @_;
	@QUERIES = split /\n/, $reference_node->run_sql(
		"CREATE FUNCTION pg_temp.generate_vector(seed int) RETURNS real[]
			RETURN ARRAY(SELECT round(hashint4(seed * $DIMS + i) / 2 ^ 21)::real FROM generate_series(1, $DIMS) i);
		CREATE TABLE reference_items AS
			SELECT id, abs(hashint4(-id) % 10) tenant, pg_temp.generate_vector(id) embedding
			FROM generate_series(1, $ROW_COUNT) id;
		CREATE TABLE reference_queries AS SELECT pg_temp.generate_vector(-n) FROM generate_series(1, $QUERY_COUNT) n;
		TABLE reference_queries");
	return;
}

# Runs $sql with each of @vectors as $1, in one session, and returns the lines of each result.
sub run_queries
{
	my ($node, $setup_sql, $sql, @vectors) = @_;
	my (undef, @results) = split /^==\n?/m,
	  $node->run_sql(join "\n\\echo ==\n", $setup_sql, map { substitute_query("$sql;", $_) } @vectors);

	return map { [ split /\n/ ] } @results;
}

# Returns the ids of each query's nearest rows.
sub compute_ground_truth
{
	my ($operator, $where, $k) = @_;
	my $sql = "SELECT id FROM reference_items $where ORDER BY embedding $operator \$1 FETCH FIRST $k ROWS WITH TIES";

	return @{ $ground_truth{$sql} //= [ run_queries($reference_node, '', $sql, @QUERIES) ] };
}

# Runs @QUERIES, and returns their recall and a list of violations: each must return k distinct rows in order.
# %params are node, table, k, where and operator.  The others alter how the query is written: query, actual_where,
# use_brackets, and plan_cache_mode with the parameter's type.
sub measure_recall
{
	my %case = (k => 10, where => '', operator => '<=>', query => '$1', @_);
	my $sql = "SELECT id, embedding $case{operator} $case{query} d FROM $case{table}
		@{[ $case{actual_where} // $case{where} ]} ORDER BY d LIMIT $case{k}";
	my $setup_sql = $case{plan_cache_mode}
	  ? "SET plan_cache_mode = $case{plan_cache_mode}; PREPARE knn($case{type}) AS $sql;" : '';
	my @ground_truth = compute_ground_truth(@case{qw(operator where k)});
	my @results = run_queries($case{node}, $setup_sql, $case{plan_cache_mode} ? 'EXECUTE knn($1)' : $sql,
		map { $case{use_brackets} ? tr/{}/[]/r : $_ } @QUERIES);
	my ($hit_count, @violations) = (0);

	for my $result (@results)
	{
		my %is_neighbor = map { $_ => 1 } @{ shift @ground_truth };
		my @ids = uniq map { /(\d+)/ } @$result;

		push @violations, 'a result has too few rows or a duplicate' if @ids != $case{k};
		push @violations, 'rows are out of order' unless is_ordered(@$result);
		$hit_count += grep { $is_neighbor{$_} } @ids;
	}
	return ($hit_count / ($QUERY_COUNT * $case{k}), @violations);
}

# Runs one test: $recall meets $target, and there are no @violations.
sub check_target_recall
{
	my ($label, $target, $recall, @violations) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	push @violations, "recall is only $recall" if $recall < $target - ($target < 1 ? $SAMPLING_ERROR : 0);
	note sprintf 'recall %.3f: %s', $recall, $label;
	return is(join('; ', uniq @violations), '', $label);
}

1;
