# A cluster that a released vsearch created works with this library, before and after ALTER EXTENSION.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $release_bindir = $ENV{VSEARCH_RELEASE_BINDIR}
  or plan skip_all => 'no released vsearch: see --update-from in scripts/run-tests';

my $old = Vsearch::Node->start_new('old', install_path => "$release_bindir/..");
my $has_pgvector = $old->has_extension('vector');
my @extensions = ('vsearch', $has_pgvector ? 'vsearch_pgvector' : ());
my $create_pgvector_sql =
  'CREATE SCHEMA pgvector; CREATE EXTENSION vector SCHEMA pgvector; CREATE EXTENSION vsearch_pgvector;';
my @tables = map { $old->create_table($_) } @METHODS;

if ($has_pgvector)
{
	$old->run_sql($create_pgvector_sql);
	for my $method (@METHODS)
	{
		my ($metric, $schema) = $method->{has_subsets} ? qw(linf public) : qw(l2 pgvector);

		for my $type (qw(vector halfvec))
		{
			my $name = "$method->{method}_$type";

			$old->run_sql(
				"CREATE TABLE $name AS SELECT id, seed, v::pgvector.$type(8) FROM $method->{method};
				CREATE INDEX ${name}_idx ON $name USING $method->{method} (v ${type}_${metric}_ops)");
			push @tables,
			  { %$method, name => $name, dims => 8, operator => "OPERATOR($schema.$method->{operator})",
				cast => "::pgvector.$type" };
		}
	}
}

# Leave both free slots and dead rows.
my %counts;
for my $table (@tables)
{
	my $name = $table->{name};

	$old->run_sql("DELETE FROM $name WHERE id % 10 = 0; VACUUM $name; DELETE FROM $name WHERE id % 10 = 1");
	$counts{$name} = $old->count_entries($table);
}

my $versions_sql = q{SELECT DISTINCT extversion FROM pg_extension WHERE extname ~ '^vsearch'};
my $old_version = $old->run_sql($versions_sql);

$old->stop;
$old->backup_fs_cold('cluster');

# The same files, under an installation that has this tree's library and scripts.
my $node = Vsearch::Node->new('new');

$node->init_from_backup($old, 'cluster');
$node->start;

my $query = 'make_vector(-1, 8)';
my $nearest_distance = "(SELECT min(v <|> $query) FROM linf_subset)";

# For each function that users call, conditions that its results must meet.
my %function_checks = (
	vsearch_advise => "min(m) > 0 FROM vsearch_advise('hnsw_ps_idx', max_rows => 1000)",
	vsearch_calibrate =>
	  "calibrated_rows > 0 FROM vsearch_calibrate('vamana_ps_idx'), vsearch_index_status('vamana_ps_idx')",
	vsearch_check => "live = (SELECT count(*) FROM etar_scan) FROM vsearch_check('etar_scan_idx')",
	vsearch_cost_model => "r2_build BETWEEN 0 AND 1 FROM vsearch_cost_model('hnsw_ps_idx', max_rows => 1000)",
	vsearch_etar_head => "head <@ '{1,2,3,4,5,6,7,8}' AND head = vsearch_etar_head('etar_scan_idx', ${query}::text)
		FROM vsearch_etar_head('etar_scan_idx', $query) head",
	vsearch_index_status => "count(*) = ${\scalar @tables} AND bool_and(dimensions = 8) FROM vsearch_indexes",
	vsearch_lid => "lid BETWEEN 4 AND 10 FROM vsearch_lid('hnsw_ps', 'v', k => 20, sample => 50)",
	vsearch_linf_coordinates => "vsearch_linf_coordinates('linf_subset_idx') <@ '{1,2,3,4,5,6,7,8}'",
	vsearch_linf_nearest => "count(*) = 2 AND bool_and(v <|> $query <= guarantee * $nearest_distance)
		FROM (SELECT * FROM vsearch_linf_nearest('linf_subset_idx', $query)
			UNION ALL SELECT * FROM vsearch_linf_nearest('linf_subset_idx', ${query}::text)) nearest
		JOIN linf_subset ON ctid = row_ctid",
	vsearch_query_lid => "lid > 0 AND lid = vsearch_query_lid('hnsw_ps', 'v', ${query}::text)
		FROM vsearch_query_lid('hnsw_ps', 'v', $query) lid",
	vsearch_recall => "recall > 0.85 FROM vsearch_recall('hnsw_ps_idx', sample => 50)",
	vsearch_recommend_ef => "ef_search > 0 FROM vsearch_recommend_ef('hnsw_ps_idx')",
	vsearch_scaling => "min(distance_computations) > 0 FROM vsearch_scaling('hnsw_ps_idx', max_rows => 1000)",
	vsearch_scaling_fit => "count(*) = 4 FROM vsearch_scaling_fit('hnsw_ps_idx', max_rows => 1000)",
	vsearch_scaling_report => "vsearch_scaling_report('hnsw_ps_idx', max_rows => 1000) ~ 'hnsw_ps_idx'",
	vsearch_l2_distance => "vsearch_l2_distance('{0,0}'::real[], '{3,4}'::real[]) = 5",
	vsearch_cosine_distance => "vsearch_cosine_distance('{1,0}'::real[], '{0,1}'::real[]) = 1",
	vsearch_negative_inner_product => "vsearch_negative_inner_product('{1,2}'::real[], '{3,4}'::real[]) = -11",
	vsearch_linf_distance => "vsearch_linf_distance('{0,0}'::real[], '{3,4}'::real[]) = 4",
	map { ("vsearch_${_}_linf_distance" => "vsearch_${_}_linf_distance('[0,0]', '[3,4]') = 4") }
	  $has_pgvector ? qw(vector halfvec) : ());

is( $node->run_sql(q{SELECT DISTINCT proname FROM pg_proc WHERE proname ~ '^vsearch_'
	AND proname !~ '_(handler|support)$' ORDER BY 1}),
	join("\n", sort keys %function_checks),
	'every function of the release has a check');

sub test_cluster
{
	my ($stage, $first_id) = @_;

	for my $table (@tables)
	{
		my $name = $table->{name};

		$node->check_index($table, "$stage: queries");

		# Insert enough rows to flush the pending list to a segment.
		$node->run_sql(format_insert($table, $first_id, $first_id + 599)
		  . "DELETE FROM $name WHERE id % 100 = $first_id / 1000");
		$node->vacuum_table($table);
		$node->run_sql("ANALYZE $name (id)");
		$node->check_index($table, "$stage: writes and VACUUM");
	}
	is($node->run_sql("SELECT $function_checks{$_}"), 't', "$stage: $_") for sort keys %function_checks;
	return;
}

is_deeply($node->count_entries($_), $counts{ $_->{name} }, "$_->{name}: has the same rows") for @tables;
is($node->run_sql($versions_sql), $old_version, "the extensions are at version $old_version");
test_cluster('before the update', 5000);

$node->run_sql("ALTER EXTENSION $_ UPDATE") for @extensions;
isnt($node->run_sql($versions_sql), $old_version, 'the extensions are updated');
test_cluster('after the update', 6000);

# Every member of the extensions, with its definition, privileges and comment, and without OIDs.
my $catalog_sql = q{
	SELECT concat_ws(' ', extname, extversion, pg_describe_object(classid, objid, 0),
		(SELECT description FROM pg_description WHERE (classoid, objoid) = (classid, objid)),
		(SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
		(SELECT concat(pg_get_viewdef(oid), relacl) FROM pg_class WHERE (tableoid, oid) = (classid, objid)),
		(SELECT (oprcode::regprocedure, oprcom::regoperator) FROM pg_operator WHERE (tableoid, oid) = (classid, objid)),
		(SELECT (evtevent, evtfoid::regproc, evtenabled, evttags) FROM pg_event_trigger
			WHERE (tableoid, oid) = (classid, objid)),
		(SELECT (opcintype::regtype, opcdefault,
				ARRAY(SELECT pg_describe_object(tableoid, oid, 0) FROM pg_amop WHERE amopfamily = opcfamily
					UNION SELECT pg_describe_object(tableoid, oid, 0) FROM pg_amproc WHERE amprocfamily = opcfamily
					ORDER BY 1))
			FROM pg_opclass WHERE (tableoid, oid) = (classid, objid)))
	FROM pg_extension e JOIN pg_depend ON (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'e')
	WHERE extname ~ '^vsearch' ORDER BY 1};

$node->run_sql('CREATE DATABASE new_installation');
$node->safe_psql('new_installation', 'CREATE EXTENSION vsearch;' . ($has_pgvector ? $create_pgvector_sql : ''));
is_deeply(
	[ split /\n/, $node->run_sql($catalog_sql) ],
	[ split /\n/, $node->safe_psql('new_installation', $catalog_sql) ],
	'the updated catalog equals that of a new installation');

done_testing();
