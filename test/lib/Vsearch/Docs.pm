# The SQL examples of the README and the docs.  docs/development.md gives the conventions.

package Vsearch::Docs;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils 'slurp_file';

our @EXPORT = qw(read_examples substitute_query);

# Returns the text of a page's sql blocks, in order.
sub read_examples
{
	my ($page) = @_;
	return slurp_file($page) =~ /^ *```sql\n(.*?)^ *```$/msg;
}

# Replaces $1 in $sql with $vector as an untyped literal.
sub substitute_query
{
	my ($sql, $vector) = @_;
	return $sql =~ s/\$1\b/'$vector'/gr;
}

1;
