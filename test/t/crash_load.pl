# kill -9 under a mixed workload loses no acknowledged commit.  "make soak" runs this test for longer.

use strict;
use warnings FATAL => 'all';

use List::Util 'sum';
use Test::More;
use Vsearch::Client;
use Vsearch::Node;

my $crash_count = $ENV{VSEARCH_CRASHES} || 4;
my $mean_seconds = $ENV{VSEARCH_CRASH_SECONDS} || 1.5;

note 'seed ', srand($ENV{VSEARCH_SEED} || 1);

# With few buffers, pages are evicted often, so a crash leaves pages with many different LSNs on disk.
my $node = Vsearch::Node->start_new('main', conf => ['shared_buffers = 4MB']);
my @tables = map { $node->create_table($_, rows => 300) } @STORAGE_VARIANTS;
my @clients = map { Vsearch::Client->new($_, @tables) } 1 .. 8;

for my $crash (1 .. $crash_count)
{
	Vsearch::Client::run_until_crash($node, $mean_seconds * (0.5 + rand), @clients);
	$node->start;
	$_->verify_rows($node) for @clients;
	is(join("\n", map { $_->consume_violations } @clients), '', "crash $crash: no client saw a violation");
	$node->check_index($_, "after crash $crash", in_vacuum => 1) for @tables;

	# Most rounds skip VACUUM, so that the next round runs on the state that the crash left.
	next unless $crash % 10 == 0 || $crash == $crash_count;
	for my $table (@tables)
	{
		$node->vacuum_table($table);
		$node->check_index($table, "after crash $crash and VACUUM");
		is( $node->count_entries($table)->{live},
			$node->run_sql("SELECT count(*) FROM $table->{name}"),
			"$table->{name}: no dead row is left");
	}
	last unless Test::More->builder->is_passing;
}

my $commit_count = sum map { $_->get_commit_count } @clients;
cmp_ok($commit_count, '>', 0, "$commit_count commits were acknowledged");

done_testing();
