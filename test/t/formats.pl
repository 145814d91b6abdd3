# Indexes that were stored in each version of the on-disk format can be searched and written to.

use strict;
use warnings FATAL => 'all';

use Archive::Tar;
use PostgreSQL::Test::Utils 'slurp_file';
use Test::More;
use Vsearch::Node;
use Vsearch::PageLayout;

my $node = Vsearch::Node->start_new('formats');

plan skip_all => 'the stored files are little-endian, with 8-byte alignment and 8 kB blocks'
  unless pack('L', 1) eq pack('V', 1)
  && $node->run_sql('SELECT max_data_alignment, database_block_size FROM pg_control_init()') eq "8|$PAGE_SIZE";

my $has_pgvector = $node->has_extension('vector');

$node->run_sql(slurp_file('lib/pgvector_values.sql')) if $has_pgvector;

# Creates an archive's tables and indexes, and replaces their files with the stored ones.
sub restore_archive
{
	my ($version) = @_;
	my $archive = Archive::Tar->new("formats/version-$version.tar.gz") or die Archive::Tar->error;
	my (@tables, %contents);

	for (split /\n/, $archive->get_content('cases'))
	{
		my ($name, $method, $operator, $dims, $definition, @counts) =
		  /^(\w+)\|(\w+)\|(<.>)\|(\d+)\|(.*)\|(\d+)\|(\d+)\|(\d+)$/;
		my ($function) = $definition =~ /^\((\w+)\(v\)/;

		next if $function && !$has_pgvector;
		my $table = {
			(map { %$_ } grep { $_->{method} eq $method } @METHODS),
			name => "v${version}_$name", operator => $operator, dims => $dims, counts => "@counts",
			version => $version, function => $function
		};

		$node->run_sql(
			"CREATE TABLE $table->{name} (id bigint, seed bigint, v real[]);
			CREATE INDEX $table->{name}_idx ON $table->{name} USING $method $definition");
		$contents{ $node->run_sql("SELECT pg_relation_filepath('$table->{name}$_')") } =
			$archive->get_content("$name$_")
		  for '', '_idx';
		is(get_format_version($archive->get_content("${name}_idx")), $version,
			"$table->{name}: has the archive's version");
		push @tables, $table;
	}

	$node->stop;
	replace_contents($node->data_dir . "/$_", $contents{$_}) for keys %contents;
	$node->start;
	return @tables;
}

my @versions = map { /(\d+)/ } glob 'formats/version-*.tar.gz';
my $new_table = $node->create_table($METHODS[0], rows => 0);

$node->run_sql('CHECKPOINT');
my $current_version = get_format_version(slurp_file($node->get_index_path($new_table)));
ok((grep { $_ == $current_version } @versions), "the current version, $current_version, has an archive");

for my $table (map { restore_archive($_) } @versions)
{
	my $name = $table->{name};

	is("@{ $node->count_entries($table) }{qw(live dead free)}", $table->{counts}, "$name: has the stored entry counts");
	unlike($node->run_sql("SELECT advice FROM vsearch_index_status('${name}_idx')"),
		qr/calibration data is invalid/, "$name: its calibration is valid");
	$node->check_index($table, 'as stored');
	isnt($node->run_sql("SELECT ef_search FROM vsearch_index_status('${name}_idx')"), '',
		"$name: uses graph search, not a full scan")
	  if $table->{is_graph} && $table->{dims} == 8;

	# Insert enough rows to flush a segment and merge it with a stored one.
	$node->vacuum_table($table);
	$node->run_sql(format_insert($table, 5001, $table->{dims} > 8 ? 5020 : 5600) . "ANALYZE $name (id)");
	$node->check_index($table, 'after VACUUM and inserts');
	$node->run_sql('CHECKPOINT');
	is(get_format_version(slurp_file($node->get_index_path($table))), $table->{version}, "$name: keeps its version");
}

done_testing();
