# The library supports 0.1.0's declarations, and the update keeps their grants and dependent views.

use strict;
use warnings FATAL => 'all';

use Test::More;
use Vsearch::Node;

my $node = Vsearch::Node->init_new('main');

$node->start;
$node->run_sql(
	q{CREATE EXTENSION vsearch VERSION '0.1.0';
	CREATE TABLE items AS SELECT ARRAY[i, i]::real[] AS v FROM generate_series(1, 3) i;
	CREATE INDEX idx ON items USING linf_subset (v);
	CREATE VIEW nearest AS SELECT * FROM vsearch_linf_nearest('idx', '{2,2}');
	CREATE VIEW numbered AS SELECT * FROM vsearch_linf_nearest('idx', '{2,2}') WITH ORDINALITY;
	CREATE ROLE reader;
	REVOKE ALL ON FUNCTION vsearch_linf_nearest(regclass, text, text) FROM PUBLIC;
	GRANT ALL ON FUNCTION vsearch_linf_nearest(regclass, text, text) TO reader});

my $grants_query = q{SELECT proacl FROM pg_proc WHERE proname = 'vsearch_linf_nearest' ORDER BY oid};
my $grants = $node->run_sql($grants_query);
my $view_row = $node->run_sql('TABLE nearest');

like($view_row, qr/^\(0,2\)(\|[^|]+){3}$/, 'the old declaration gives its four columns');
like(
	$node->capture_stderr('ALTER EXTENSION vsearch UPDATE'),
	qr/2BP01: rule _RETURN on view numbered/,
	'a view WITH ORDINALITY stops the update');

$node->run_sql('DROP VIEW numbered; ALTER EXTENSION vsearch UPDATE');
my $table_oid = $node->run_sql(q{SELECT 'items'::regclass::oid});

is($node->run_sql("SELECT * FROM vsearch_linf_nearest('idx', $_)"),
	"$view_row|$table_oid", "the update appends row_tableoid for the query $_")
  for q{'{2,2}'}, 'ARRAY[2, 2]';
is($node->run_sql('TABLE nearest'), $view_row, 'a dependent view is unchanged');
is($node->run_sql($grants_query), $grants, 'the grants are unchanged');

my $dump_path = $node->basedir . '/dump.sql';

$node->command_ok([ 'pg_dump', '--file', $dump_path, 'postgres' ], 'the database is dumped');
$node->run_sql('CREATE DATABASE restored');
$node->safe_psql('restored', "\\i $dump_path");
is($node->safe_psql('restored', 'TABLE nearest'), $view_row, 'the view is restored');
is($node->safe_psql('restored', $grants_query), $grants, 'the grants are unchanged');

done_testing();
