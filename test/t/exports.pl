# The library exports only the symbols that PostgreSQL looks up.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Vsearch::Node;

plan skip_all => 'needs Linux and nm' unless $^O eq 'linux' && run_log([ 'nm', '--version' ]);

my $node = Vsearch::Node->start_new('main');
my $has_pgvector = $node->has_extension('vector');

$node->run_sql('CREATE EXTENSION vsearch_pgvector CASCADE') if $has_pgvector;

my ($listing) = run_command([ 'nm', '--dynamic', '--defined-only', $node->config_data('--pkglibdir') . '/vsearch.so' ]);
my %is_exported = map { $_ => 1 } $listing =~ /(\S+)$/mg;
my @functions = split /\n/, $node->run_sql(q{SELECT DISTINCT prosrc FROM pg_proc WHERE probin ~ 'vsearch$'});

cmp_ok(scalar @functions, '>', scalar @METHODS, 'the catalog has functions besides the handlers');

# Without pgvector, the catalog lacks the functions of vsearch_pgvector.
push @functions, map { /^pg_finfo_(vsearch_\w+)/ } keys %is_exported unless $has_pgvector;

my %is_expected =
  map { $_ => 1 } qw(Pg_magic_func _PG_init vsearch_build_worker), map { ($_, "pg_finfo_$_") } @functions;

is(join(' ', sort grep { !$is_exported{$_} } keys %is_expected), '', 'every entry point is exported');
is(join(' ', sort grep { !$is_expected{$_} } keys %is_exported), '', 'no other symbol is exported');

done_testing();
