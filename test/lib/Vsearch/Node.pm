# A test server with vsearch, and the operations and checks that the TAP tests share.
#
# A table is described by a hash: a method's entry in @METHODS, plus "name", "dims" and, if the
# column is not real[], a "cast" for queries.  If the index is on an expression, "function" computes it.

package Vsearch::Node;

use strict;
use warnings FATAL => 'all';
use parent 'PostgreSQL::Test::Cluster';

use Exporter 'import';
use PostgreSQL::Test::Utils 'slurp_file';
use Test::More;
use Time::HiRes 'sleep';

our @EXPORT = qw(@METHODS @GRAPH_METHODS @STORAGE_VARIANTS $FORCE_INDEX_SQL $EXACT_SEARCH_SQL $TIMEOUT
  format_insert is_ordered format_index_settings);

# The access methods that the tests run on.  Tests of graph internals use @GRAPH_METHODS.  A method with
# has_subsets computes the subsets of new rows in ANALYZE.  The server's vsearch.ef_search is chosen for
# graphs, and "settings" overrides it for a method's searches.  With wide_dims, a graph's node exceeds a page.
our @METHODS = (
	{ method => 'hnsw_ps', operator => '<->', is_graph => 1, wide_dims => 8200 },
	{ method => 'vamana_ps', operator => '<->', is_graph => 1, wide_dims => 8200 },
	{ method => 'etar_scan', operator => '<->', settings => 'SET vsearch.ef_search = 0;', wide_dims => 4100 },
	{ method => 'linf_subset', operator => '<|>', has_subsets => 1, wide_dims => 4100 });
our @GRAPH_METHODS = grep { $_->{is_graph} } @METHODS;

# Each method with its default options, a graph for each narrow code width, and an index with key columns.
# A variant has a unique "label", and may have an "options" clause.  Its "key" is an expression with the
# values 0 to 2, of which 0 is the most frequent.
my $KEY_SQL = '((id % 7 = 0)::int + (id % 7 % 5 = 0)::int)';
our @STORAGE_VARIANTS = (
	(map { +{ %$_, label => $_->{method} } } @METHODS),
	{ %{ $GRAPH_METHODS[0] }, label => 'hnsw_4_bits', options => 'WITH (bits = 4)' },
	{ %{ $GRAPH_METHODS[1] }, label => 'vamana_8_bits', options => 'WITH (bits = 8)' },
	{ %{ $GRAPH_METHODS[0] }, label => 'hnsw_keys', key => $KEY_SQL },
	{ %{ $METHODS[2] }, label => 'etar_keys', key => $KEY_SQL });

our $FORCE_INDEX_SQL = 'SET enable_indexscan = on; SET enable_seqscan = off; SET enable_sort = off;';
our $EXACT_SEARCH_SQL = 'SET vsearch.ef_search = 100000;';
our $TIMEOUT = $PostgreSQL::Test::Utils::timeout_default;

my $AVOID_INDEX_SQL = 'SET enable_indexscan = off; RESET enable_seqscan; RESET enable_sort;';

# Well below the recall of a valid index, and well above that of a broken one.
my $MIN_RECALL = 0.85;

my @SETTINGS = (
	'jit = off', 'log_statement = none', 'max_connections = 20', 'shared_buffers = 16MB',

	# A graph gets a full scan instead of a search unless its node count is far above ef_search.
	'vsearch.ef_search = 20',

	# Whether a function runs long enough to report progress depends on the machine.
	'vsearch.progress_interval = 0',

	# VACUUM keeps dead rows that another process can see, or whose page another process has pinned.
	'autovacuum = off', 'bgwriter_lru_maxpages = 0', 'checkpoint_timeout = 1d', 'max_wal_size = 8GB');

# Returns an initialized, stopped server.  %params are those of new() and init(), plus "conf", a list
# of configuration lines.
sub init_new
{
	my ($class, $name, %params) = @_;
	my $node = $class->new($name, install_path => $params{install_path});
	my @extra = ('--no-locale', '--encoding=UTF8', @{ $params{extra} // [] });

	# Checksums, the default from PostgreSQL 18, would detect corruption before vsearch does.
	push @extra, '--no-data-checksums' if $node->pg_version >= 18;
	$node->init(%params, extra => \@extra);

	$node->append_conf('postgresql.conf', join "\n", @SETTINGS, @{ $params{conf} // [] });
	return $node;
}

# Like init_new(), but starts the server and creates the extension and the functions of vectors.sql.
sub start_new
{
	my $node = shift->init_new(@_);

	$node->start;
	$node->run_sql('CREATE EXTENSION vsearch;' . slurp_file('lib/vectors.sql'));
	return $node;
}

# Runs pg_upgrade from the stopped server $old into this initialized one, as one test.  Starts the server.
sub upgrade_from
{
	my ($self, $old) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->command_ok(
		[
			'pg_upgrade', '--no-sync',
			'--old-bindir=' . $old->config_data('--bindir'), '--new-bindir=' . $self->config_data('--bindir'),
			'--old-datadir=' . $old->data_dir, '--new-datadir=' . $self->data_dir,
			'--old-port=' . $old->port, '--new-port=' . $self->port,
			'--socketdir=' . $self->host
		],
		'pg_upgrade from ' . $old->pg_version . ' to ' . $self->pg_version);
	$self->start;
	return;
}

sub has_extension
{
	my ($self, $name) = @_;
	return -e $self->config_data('--sharedir') . "/extension/$name.control";
}

sub run_sql
{
	my ($self, $sql) = @_;
	return $self->safe_psql('postgres', $sql, timeout => $TIMEOUT);
}

# Runs $sql and returns psql's stderr, which includes SQLSTATEs.
sub capture_stderr
{
	my ($self, $sql) = @_;
	my (undef, undef, $error) =
	  $self->psql('postgres', "\\set VERBOSITY verbose\n$sql", timeout => $TIMEOUT);
	return $error;
}

sub wait_until
{
	my ($self, $condition) = @_;
	$self->poll_query_until('postgres', "SELECT $condition") or die "timed out waiting for $condition";
	return;
}

# Returns the number of workers with which the statements built their last index.
sub count_build_workers
{
	my ($self, $sql) = @_;
	my $messages = $self->capture_stderr("SET client_min_messages = debug1; $sql");

	die $messages if $messages =~ /ERROR/;
	return ($messages =~ /vsearch builds index \S+ with (\d+) parallel workers/g)[-1];
}

sub count_temporary_files
{
	return scalar @{ [ glob shift->data_dir . '/base/pgsql_tmp/*' ] };
}

# A commit flushes the WAL of every backend, including one that is paused or never commits.
sub flush_wal
{
	shift->run_sql(q{SELECT pg_logical_emit_message(true, 'flush', '')});
	return;
}

sub start_standby
{
	my ($self) = @_;
	my $standby = ref($self)->new('standby');

	$self->backup('base');
	$standby->init_from_backup($self, 'base', has_streaming => 1);
	$standby->start;
	return $standby;
}

sub wait_for_replay
{
	my ($self, $standby) = @_;

	$self->flush_wal;
	$self->wait_for_catchup($standby, 'replay', $self->lsn('flush'));
	return;
}

sub open_session
{
	my $session = shift->background_psql('postgres', on_error_stop => 0);

	$session->set_query_timer_restart;
	return $session;
}

# Returns a session that is running $sql.  Its quit() waits for the statements to finish.
sub run_in_background
{
	my ($self, $sql) = @_;
	my $session = $self->open_session;

	$session->query_until(qr/started/, "\\echo started\n$sql;\n");
	return $session;
}

# Runs $sql until it waits for advisory lock 1, as it does at a pause point.  Returns the waiting
# session and the lock holder, whose quit() releases the lock.
sub run_until_blocked
{
	my ($self, $sql) = @_;
	my $lock_holder = $self->open_session;

	$lock_holder->query_safe('SELECT pg_advisory_lock(1)');
	my $session = $self->run_in_background($sql);
	$self->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)});
	return ($session, $lock_holder);
}

# Returns an INSERT of the ids $first_id to $last_id.  The rows include NULLs and duplicate vectors.
sub format_insert
{
	my ($table, $first_id, $last_id) = @_;
	return "INSERT INTO $table->{name} (id, seed, v)
		SELECT i, get_row_seed(i), make_vector(get_row_seed(i), $table->{dims})
		FROM generate_series($first_id, $last_id) i;";
}

# Creates a table and its index, NAME_idx.  %params are name, dims, rows and persistence.
sub create_table
{
	my ($self, $method, %params) = @_;
	my $table = { name => $method->{label} // $method->{method}, options => '', dims => 8, rows => 2000, %$method, %params };
	my $persistence = $table->{persistence} // '';
	my $columns = join ', ', 'v', $table->{key} // ();

	# Updating the indexed column "update_count" prevents a HOT update, so it indexes the same vector again.
	$self->run_sql(
		"CREATE $persistence TABLE $table->{name}
			(id bigint PRIMARY KEY, seed bigint, update_count int DEFAULT 0, v real[])
			WITH (vacuum_truncate = off);
		CREATE INDEX ON $table->{name} (update_count);"
		  . format_insert($table, 1, $table->{rows})
		  . "CREATE INDEX $table->{name}_idx ON $table->{name} USING $table->{method} ($columns) $table->{options};");
	return $table;
}

# Forces index cleanup, which VACUUM skips by default if few rows are dead.
sub vacuum_table
{
	my ($self, $table) = @_;
	$self->run_sql("VACUUM (INDEX_CLEANUP ON) $table->{name}");
	return;
}

sub get_index_path
{
	my ($self, $table) = @_;
	return $self->data_dir . '/' . $self->run_sql("SELECT pg_relation_filepath('$table->{name}_idx')");
}

# Returns the columns of vsearch_check() as a hash reference.
sub count_entries
{
	my ($self, $table) = @_;
	my @columns = qw(live dead free unreachable missing);
	my %counts;

	@counts{@columns} = split /\|/,
	  $self->run_sql('SELECT ' . join(', ', @columns) . " FROM vsearch_check('$table->{name}_idx')");
	return \%counts;
}

# Returns the distance at the end of a line of psql output.  NaN and NULL count as infinite.
sub parse_distance
{
	return $_[0] =~ /(?:^|\|)(-?\d[^|]*)$/ ? $1 : 'Inf';
}

# Returns true if the distances of the given lines are in non-decreasing order.
sub is_ordered
{
	my @distances = map { parse_distance($_) } @_;
	return !grep { $distances[ $_ - 1 ] > $distances[$_] } 1 .. $#distances;
}

# Returns SET statements that make later queries search the index of $table.
sub format_index_settings
{
	my ($table) = @_;
	return $FORCE_INDEX_SQL . ($table->{settings} // '');
}

# Returns SQL that prints "query|id|distance" for the $k nearest rows of $query_count fixed queries.  With a
# key, the first query reads all groups, and each other query reads one.
sub format_knn_queries
{
	my ($table, $query_count, $k) = @_;
	my $cast = $table->{cast} // '';
	my $function = $table->{function} // '';
	my $filter = $table->{key} ? "WHERE n = 1 OR $table->{key} = n % 3" : '';

	return "WITH queries AS MATERIALIZED
			(SELECT n, $function(make_vector(-n, $table->{dims}))$cast q FROM generate_series(1, $query_count) n)
		SELECT n, id, d FROM queries, LATERAL
			(SELECT id, $function(v) $table->{operator} q d FROM $table->{name} $filter ORDER BY d LIMIT $k) found;";
}

sub run_knn_queries
{
	my ($self, $table) = @_;
	return $self->run_sql(format_index_settings($table) . format_knn_queries($table, 20, 10));
}

# Compares index scans with sequential scans in one snapshot, and returns a list of violations.
sub find_result_violations
{
	my ($self, $table) = @_;
	my ($top_k_sql, $all_rows_sql) = (format_knn_queries($table, 20, 10), format_knn_queries($table, 1, 1_000_000));
	my $output = $self->run_sql(
		join "\n\\echo ==\n",
		"BEGIN ISOLATION LEVEL REPEATABLE READ; ${\format_index_settings($table)} EXPLAIN $top_k_sql",
		$top_k_sql, "$EXACT_SEARCH_SQL EXPLAIN $all_rows_sql", $all_rows_sql,
			"$AVOID_INDEX_SQL $top_k_sql", $all_rows_sql);
	my ($top_k_plan, $results, $all_rows_plan, $full_scan_rows, $expected_neighbors, $expected_rows) =
	  map { [ split /\n/ ] } split /^==\n?/m, $output, -1;
	my (%results, %radius, @violations);

	push @{ $results{ (split /\|/)[0] } }, $_ for @$results;
	/^(\d+)/ and $radius{$1} = parse_distance($_) for @$expected_neighbors;
	my $hit_count = grep { /^(\d+)/ && parse_distance($_) <= $radius{$1} } @$results;
	my %distinct = map { $_ => 1 } @$results;

	push @violations, 'the index is not used'
	  if grep { "@$_" !~ /Scan.* $table->{name}_idx/ } $top_k_plan, $all_rows_plan;
	push @violations, 'rows are out of order' if grep { !is_ordered(@$_) } $full_scan_rows, values %results;
	push @violations, 'a result has too few rows or a duplicate' if keys %distinct != @$expected_neighbors;
	push @violations, "only $hit_count of ${\scalar @$expected_neighbors} neighbors are found"
	  if $hit_count < $MIN_RECALL * @$expected_neighbors;
	push @violations, "an exact scan's ${\scalar @$full_scan_rows} rows are not the table's ${\scalar @$expected_rows}"
	  if join(' ', sort @$full_scan_rows) ne join(' ', sort @$expected_rows);
	return @violations;
}

# Runs one test: queries return correct results and vsearch_check() finds no missing or unreachable row.
# With in_vacuum, for a VACUUM that is running or was interrupted, unreachable rows are allowed.
sub check_index
{
	my ($self, $table, $label, %params) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $counts = $self->count_entries($table);
	my @violations = map { $counts->{$_} ? "$counts->{$_} rows are $_" : () } 'missing',
	  $params{in_vacuum} ? () : 'unreachable';

	return is(join('; ', @violations, $self->find_result_violations($table)), '', "$table->{name}: $label");
}

# Waits for replay, then tests that the index is valid on $standby and returns this server's results.
# %params are those of check_index().
sub check_standby_matches
{
	my ($self, $standby, $table, $label, %params) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->wait_for_replay($standby);
	$standby->check_index($table, $label, %params);
	is($standby->run_knn_queries($table), $self->run_knn_queries($table), "$table->{name}: same results $label");
	return;
}

# Returns the state and the parent pid of a process, or an empty list if it does not exist.
sub get_process_status
{
	open my $file, '<', "/proc/$_[0]/stat" or return;
	return (<$file> // '') =~ /.*\) (\S) (\d+)/;
}

sub get_postmaster_pid
{
	return slurp_file(shift->data_dir . '/postmaster.pid') =~ s/\n.*//sr;
}

# Kills every process of the server.  kill9() alone would let the backends finish their work.
sub kill_processes
{
	my ($self) = @_;
	my $postmaster = $self->get_postmaster_pid;

	# A stopped postmaster neither forks nor reaps children, so their pids cannot be reused.
	kill 'STOP', $postmaster or die "the server is not running";
	sleep 0.001 until (get_process_status($postmaster))[0] eq 'T';
	my @children =
	  grep { ((get_process_status($_))[1] // 0) == $postmaster } map { /(\d+)/ } glob '/proc/[0-9]*';
	kill 'KILL', @children;
	$self->kill9;
	for my $pid ($postmaster, @children)
	{
		sleep 0.01 while ((get_process_status($pid))[0] // 'Z') ne 'Z';
	}

	# In a container, no process may reap the postmaster, and its lock files would then appear to be in use.
	unlink $self->data_dir . '/postmaster.pid', $self->host . '/.s.PGSQL.' . $self->port . '.lock';
	return;
}

sub crash_and_recover
{
	my ($self) = @_;

	$self->kill_processes;
	$self->start;
	return;
}

1;
