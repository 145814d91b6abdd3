# A client that runs random operations, and records the rows that the server has acknowledged.
#
# Each client writes only its own range of ids, so it knows the exact contents of that range.  For each
# table, expected_rows maps the id of a row to the seed of its vector, which is '' for NULL.

package Vsearch::Client;

use strict;
use warnings FATAL => 'all';

use IO::Select;
use IPC::Open3;
use List::Util qw(pairs shuffle uniq);
use Time::HiRes 'time';
use Vsearch::Node;

my $IDS_PER_CLIENT = 1_000_000_000;

# Large enough that the clients' rows together make a graph search cheaper than a full scan.
my $TARGET_ROW_COUNT = 400;

# Each job is repeated according to its relative frequency.
my @JOBS = map { ($_->[0]) x $_->[1] } pairs(
	\&write_rows => 120,
	\&search_index => 60,
	\&read_own_rows => 8,
	\&vacuum_table => 6,
	\&analyze_table => 4,
	\&roll_back_bulk_insert => 6,
	\&count_missing_rows => 1,
	\&run_checkpoint => 1);

# Clients are numbered from 1.
sub new
{
	my ($class, $number, @tables) = @_;
	return bless {
		number => $number,
		tables => \@tables,
		expected_rows => { map { $_->{name} => {} } @tables },
		last_id => $number * $IDS_PER_CLIENT,
		commit_count => 0,
		violations => []
	}, $class;
}

sub record_violation
{
	my ($self, $message) = @_;
	push @{ $self->{violations} }, "client $self->{number}, $self->{table}{name}: $message";
	return;
}

# Returns the violations recorded since the last call.
sub consume_violations { return splice @{ shift->{violations} } }

sub get_commit_count { return shift->{commit_count} }

sub sample_seed
{
	my $random = rand;
	return $random < 0.03 ? '' : $random < 0.2 ? int rand 5 : int rand 100_000_000;
}

sub format_random_distance
{
	my ($table) = @_;
	return "v $table->{operator} make_vector(" . (sample_seed() || 0) . ", $table->{dims})";
}

# Returns a random write statement, and applies its changes to $expected_rows.
sub generate_random_write
{
	my ($self, $table, $expected_rows) = @_;
	my @ids = grep { defined } (shuffle sort keys %$expected_rows)[ 0 .. rand 8 ];
	my $where = 'WHERE id IN (' . join(', ', @ids) . ')';
	my $random = rand;

	if (@ids && $random < 0.2)
	{
		return "UPDATE $table->{name} SET update_count = update_count + 1 $where;";
	}
	if (@ids && $random < 0.4)
	{
		my $seed = $expected_rows->{ $ids[0] } = sample_seed() || 0;
		return "UPDATE $table->{name} SET seed = $seed, v = make_vector($seed, $table->{dims})
			WHERE id = $ids[0];";
	}
	if (keys %$expected_rows > $TARGET_ROW_COUNT * (0.5 + rand))
	{
		delete @$expected_rows{@ids};
		return "DELETE FROM $table->{name} $where;";
	}
	my @rows = map {
		my $seed = $expected_rows->{ ++$self->{last_id} } = sample_seed();
		$seed = 'NULL' if $seed eq '';
		"($self->{last_id}, $seed, make_vector($seed, $table->{dims}))"
	} 0 .. rand 8;
	return "INSERT INTO $table->{name} (id, seed, v) VALUES " . join(', ', @rows) . ';';
}

# A job returns its SQL, and optionally a callback that receives the lines of the complete output.

sub write_rows
{
	my ($self, $table) = @_;
	my %expected_rows = %{ $self->{expected_rows}{ $table->{name} } };
	my $sql = join ' ', 'BEGIN;', map { $self->generate_random_write($table, \%expected_rows) } 0 .. rand 3;

	return "$sql ROLLBACK;" if rand() < 0.1;
	$self->{unacknowledged}{ $table->{name} } = \%expected_rows;
	return "$sql COMMIT;", sub {
		$self->{expected_rows}{ $table->{name} } = delete $self->{unacknowledged}{ $table->{name} };
		$self->{commit_count}++;
	};
}

# A column index needs thousands of rows to flush, merge and compact, which would be slow in a graph.
sub roll_back_bulk_insert
{
	my ($self, $table) = @_;
	my $first_id = $self->{last_id} + 1;

	$self->{last_id} += $table->{is_graph} ? 10 : 600;
	return 'BEGIN;' . format_insert($table, $first_id, $self->{last_id}) . 'ROLLBACK;';
}

# No client deletes the table's initial rows, so there are always k rows to return.
sub search_index
{
	my ($self, $table) = @_;
	my $k = (1, 10, 10, 100)[ rand 4 ];

	return "${\format_index_settings($table)} SELECT id, ${\format_random_distance($table)} d FROM $table->{name}
		ORDER BY d LIMIT $k; RESET vsearch.ef_search;", sub {
		$self->record_violation("out of order: @_") unless is_ordered(@_);
		$self->record_violation("not $k different rows: @_") if uniq(@_) != $k;
	};
}

sub format_rows
{
	my ($expected_rows) = @_;
	return join ' ', sort map { "$_|$expected_rows->{$_}" } keys %$expected_rows;
}

# A commit that a crash left unacknowledged must be either fully applied or fully absent.
sub read_own_rows
{
	my ($self, $table) = @_;
	my $name = $table->{name};

	return "$EXACT_SEARCH_SQL SELECT id, seed, ${\format_random_distance($table)} d FROM $name
		WHERE id / $IDS_PER_CLIENT = $self->{number} ORDER BY d LIMIT 1000000;
		RESET vsearch.ef_search;", sub {
		my $found = join ' ', sort map { s/\|[^|]*$//r } @_;
		my @allowed =
		  map { format_rows($_) } $self->{expected_rows}{$name}, delete $self->{unacknowledged}{$name} // ();

		$self->record_violation("out of order: @_") unless is_ordered(@_);
		$self->record_violation("the index returned\n$found\nexpected\n$allowed[0]")
		  unless grep { $_ eq $found } @allowed;
		$self->{expected_rows}{$name} = { map { (split /\|/, $_, -1)[ 0, 1 ] } @_ };
	};
}

sub vacuum_table
{
	my ($self, $table) = @_;
	return "VACUUM (INDEX_CLEANUP ON) $table->{name};";
}

sub analyze_table
{
	my ($self, $table) = @_;
	return "ANALYZE $table->{name} (id);";
}

sub count_missing_rows
{
	my ($self, $table) = @_;
	return "SELECT missing FROM vsearch_check('$table->{name}_idx');",
	  sub { $self->record_violation("@_ rows are missing") if "@_" ne '0' };
}

sub run_checkpoint { return 'CHECKPOINT;' }

sub send_job
{
	my ($self, $job, $table) = @_;

	$self->{table} = $table;
	(my $sql, $self->{on_output}) = $self->$job($table);
	print { $self->{stdin} } "$sql\n\\echo done\n";
	return;
}

# Reads the available output, and returns "running", "done" or "disconnected".
sub receive_output
{
	my ($self) = @_;

	sysread $self->{stdout}, $self->{output}, 65536, length $self->{output} or return 'disconnected';
	$self->{output} =~ s/^done\n\z//m or return 'running';
	if ($self->{output} =~ /^psql:/m)
	{
		$self->record_violation($self->{output});
	}
	elsif ($self->{on_output})
	{
		$self->{on_output}->(split /\n/, $self->{output});
	}
	$self->{output} = '';
	return 'done';
}

sub connect_to
{
	my ($self, $node) = @_;

	@$self{qw(stdin stdout output)} = (undef, undef, '');
	$self->{pid} = open3($self->{stdin}, $self->{stdout}, undef, 'psql', '-XAtq', '--file=-',
		'--set=ON_ERROR_STOP=1', $node->connstr('postgres'));
	print { $self->{stdin} } "$FORCE_INDEX_SQL\n";
	return;
}

# psql reports a lost connection without a severity, so a message with a severity is from the server.
sub disconnect
{
	my ($self) = @_;

	close $self->{stdin};
	1 while $self->receive_output ne 'disconnected';
	waitpid $self->{pid}, 0;
	$self->record_violation($self->{output}) if $self->{output} =~ /(WARNING|ERROR|FATAL|PANIC):/;
	return;
}

# Compares expected_rows with the rows that the indexes return.
sub verify_rows
{
	my ($self, $node) = @_;

	$self->connect_to($node);
	for my $table (@{ $self->{tables} })
	{
		my $state;

		$self->send_job(\&read_own_rows, $table);
		1 while ($state = $self->receive_output) eq 'running';
		$self->record_violation("connection lost while verifying rows: $self->{output}") if $state eq 'disconnected';
	}
	$self->disconnect;
	return;
}

sub send_random_job
{
	my ($self) = @_;
	return $self->send_job($JOBS[ rand @JOBS ], $self->{tables}[ rand @{ $self->{tables} } ]);
}

# Runs random jobs on @clients for $seconds, and then kills the server.  The time starts when every
# client has finished one job, so that a slow server is still tested and a hung server is detected.
sub run_until_crash
{
	my ($node, $seconds, @clients) = @_;

	$_->connect_to($node), $_->send_random_job for @clients;
	my %client_by_pipe = map { $_->{stdout} => $_ } @clients;
	my %awaiting_first_job = %client_by_pipe;
	my $select = IO::Select->new(map { $_->{stdout} } @clients);
	my $deadline = time + $TIMEOUT;

	while (time < $deadline && $select->count)
	{
		for my $pipe ($select->can_read(0.01))
		{
			my $client = $client_by_pipe{$pipe};
			my $state = $client->receive_output;

			next if $state eq 'running';
			$deadline = time + $seconds if delete $awaiting_first_job{$pipe} && !%awaiting_first_job;
			$client->send_random_job, next if $state eq 'done';
			$client->record_violation("lost its connection before the crash: $client->{output}");
			$select->remove($pipe);
		}
	}
	$_->record_violation("no job finished within $TIMEOUT seconds") for values %awaiting_first_job;
	$node->kill_processes;
	$_->disconnect for @clients;
	return;
}

1;
