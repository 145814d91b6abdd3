# A calibration survives a crash and is replicated to a standby, where the report functions run.
# A corrupt calibration makes searches slower without lowering recall, and vsearch_calibrate repairs it.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

my $ROW_COUNT = 2000;

my $primary = Vsearch::Node->start_new(
	'primary',
	allows_streaming => 1,
	conf => [
		'vsearch.ef_search = 0', 'client_min_messages = warning',
		'wal_keep_size = 1GB', 'wal_retrieve_retry_interval = 50ms'
	]);

$primary->run_sql('CREATE TABLE queries AS SELECT make_vector(-n, 8) q FROM generate_series(1, 200) n');
my $standby = $primary->start_standby;

# With a low m, the calibrated ef_search exceeds its lower bound k.
sub create_low_degree_table
{
	my ($method, %params) = @_;
	my $table = $primary->create_table($method, %params);

	$primary->run_sql("ALTER INDEX $table->{name}_idx SET (m = 6); REINDEX INDEX $table->{name}_idx");
	return $table;
}

sub format_status_query
{
	my ($table, $columns) = @_;
	return "SELECT $columns FROM vsearch_indexes WHERE index = '$table->{name}_idx'::regclass;";
}

# Includes high targets, because ef_search for a low target is often k in every calibration.
sub get_calibration
{
	my ($node, $table) = @_;
	my $sql = format_status_query($table, 'n_rows, calibrated_rows, ef_search');

	return $node->run_sql(join '', map { "SET vsearch.target_recall = $_; $sql" } 0.9, 0.99, 0.999, 0.9999);
}

sub measure_recall
{
	my ($node, $table) = @_;
	return $node->run_sql("SELECT recall FROM vsearch_recall('$table->{name}_idx', queries => 'queries')");
}

my @tables = map { create_low_degree_table($_, rows => 0) } @GRAPH_METHODS;

# Each step changes the calibration after a checkpoint, so the change must be recovered from WAL.
for my $step (
	[ INSERT => sub { format_insert($_[0], 1, $ROW_COUNT) } ],
	[ VACUUM => sub { "DELETE FROM $_[0]{name} WHERE id % 3 = 0; VACUUM $_[0]{name}" } ],
	[ REINDEX => sub { "REINDEX INDEX $_[0]{name}_idx" } ],
	[ vsearch_calibrate => sub { "SELECT vsearch_calibrate('$_[0]{name}_idx', 'queries')" } ])
{
	my ($label, $format_sql) = @$step;
	my %expected;

	$primary->run_sql('CHECKPOINT');
	for my $table (@tables)
	{
		my $before = get_calibration($primary, $table);

		$primary->run_sql($format_sql->($table));
		$expected{$table} = get_calibration($primary, $table);
		isnt($expected{$table}, $before, "$table->{name}: $label changes the calibration");
	}
	$primary->wait_for_replay($standby);
	$primary->crash_and_recover;
	for my $table (@tables)
	{
		is(get_calibration($primary, $table), $expected{$table}, "$table->{name}: after a crash");
		is(get_calibration($standby, $table), $expected{$table}, "$table->{name}: on the standby");
		cmp_ok(measure_recall($standby, $table), '>=', 0.93, "$table->{name}: the standby meets the target recall");
	}
}

my $name = $tables[0]{name};
for my $query (
	"vsearch_lid('$name', 'v')",
	"vsearch_query_lid('$name', 'v', make_vector(0, 8))",
	"recall, distance_computations FROM vsearch_recall('${name}_idx')",
	"vsearch_scaling('${name}_idx')",
	"vsearch_scaling_fit('${name}_idx')",
	"vsearch_recommend_ef('${name}_idx', n_rows => 100000)",
	"vsearch_cost_model('${name}_idx', '{4, 8}', '{8, 16}')",
	"vsearch_advise('${name}_idx', max_rows => 800)",
	"regexp_replace(substring(vsearch_scaling_report('${name}_idx') FROM 'LID against.*'), ' +[0-9.]+ ms', '', 'g')")
{
	is($standby->run_sql("SELECT $query"), $primary->run_sql("SELECT $query"), "on the standby: $query");
}
like(
	$standby->capture_stderr("SELECT vsearch_calibrate('${name}_idx')"),
	qr/25006: cannot execute vsearch_calibrate/,
	'a standby cannot calibrate');

my $unlogged = $primary->create_table($GRAPH_METHODS[0], name => 'unlogged', persistence => 'UNLOGGED');
$primary->wait_for_replay($standby);
like($standby->run_sql(format_status_query($unlogged, 'n_rows, advice')),
	qr/^\|.*standby/, 'an unlogged index is listed');
like($standby->capture_stderr("SELECT vsearch_recall('unlogged_idx')"),
	qr/0A000/, 'an unlogged index cannot be measured on a standby');
$standby->stop;

# Each corruption is a file offset and the bytes to write there.
my %corruptions = (
	counts_nan => [ $TUNING_OFFSET, pack 'd*', ('NaN') x 4 ],
	counts_huge => [ $TUNING_OFFSET, pack 'd*', ('Inf') x 4 ],
	ef_nan => [ $EF_TABLES_OFFSET + 4, pack 'f*', ('NaN') x ($EF_TABLES_FLOAT_COUNT - 1) ],
	ef_negative => [ $EF_TABLES_OFFSET, pack 'f*', (-1) x $EF_TABLES_FLOAT_COUNT ],
	ef_huge => [ $EF_TABLES_OFFSET, pack 'f*', (3e38) x $EF_TABLES_FLOAT_COUNT ],
	history_nan => [ $HISTORY_OFFSET, pack 'f*', ('NaN') x $HISTORY_FLOAT_COUNT ],
	all_zero => [ $TUNING_OFFSET, "\0" x ($HISTORY_OFFSET + 4 * $HISTORY_FLOAT_COUNT - $TUNING_OFFSET) ]);
my %corrupt_tables = map { $_ =>
	create_low_degree_table($GRAPH_METHODS[0], name => $_, rows => $ROW_COUNT) } sort keys %corruptions;
my %paths = map { $_ => $primary->get_index_path($corrupt_tables{$_}) } keys %corruptions;

$primary->stop;
for my $kind (keys %corruptions)
{
	read_tuning_row_count($paths{$kind}) == $ROW_COUNT or die "$kind: no row count at offset $TUNING_OFFSET";
	write_bytes($paths{$kind}, @{ $corruptions{$kind} });
}
$primary->start;

like($primary->run_sql(format_status_query($corrupt_tables{$_}, 'advice')),
	qr/calibration data is invalid.*vsearch_calibrate/, "$_: vsearch_indexes reports the corruption")
  for qw(ef_nan ef_negative);
for my $kind (sort keys %corruptions)
{
	my $table = $corrupt_tables{$kind};

	cmp_ok(measure_recall($primary, $table), '>=', 0.93, "$kind: the target recall is met");
	$primary->run_sql(format_insert($table, $ROW_COUNT + 1, $ROW_COUNT + 100) . "DELETE FROM $kind WHERE id <= 50");
	$primary->vacuum_table($table);
	cmp_ok(measure_recall($primary, $table), '>=', 0.93, "$kind: the target recall is met after writes");
	$primary->run_sql("SELECT vsearch_calibrate('${kind}_idx')");
	is( $primary->run_sql(format_status_query($table, 'n_rows, ef_search BETWEEN 10 AND 30, advice')),
		$ROW_COUNT + 50 . '|t|Nothing to do.',
		"$kind: vsearch_calibrate repairs the calibration");
}

done_testing();
